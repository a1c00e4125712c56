use std::marker::PhantomData;
use std::ptr::{null, null_mut};

use bytemuck::Pod;

use super::{Buffer, Event, Kernel, Queue, Result, check, list};
use crate::sys::*;

/// What an enqueue returns: an [`Event`], or `()` if it asks for none. Tests need both, because a
/// driver takes shortcuts for a command whose event nobody holds.
pub trait Receipt {
    const WANTS_EVENT: bool;

    /// # Safety
    /// If an event is wanted, the caller gives up one reference to it.
    unsafe fn from_event(event: cl_event) -> Self;
}

impl Receipt for () {
    const WANTS_EVENT: bool = false;

    unsafe fn from_event(_: cl_event) {}
}

impl Receipt for Event {
    const WANTS_EVENT: bool = true;

    unsafe fn from_event(event: cl_event) -> Self {
        // SAFETY: the caller gives up one reference to the event.
        unsafe { Event::from_raw(event) }
    }
}

/// The work-items of a launch.
#[derive(Clone, Copy, Debug)]
pub struct Range<const N: usize> {
    global: [usize; N],
    local: Option<[usize; N]>,
    offset: Option<[usize; N]>,
}

impl<const N: usize> Range<N> {
    pub fn new(global: [usize; N]) -> Self {
        Self { global, local: None, offset: None }
    }

    pub fn local(self, local: [usize; N]) -> Self {
        Self { local: Some(local), ..self }
    }

    pub fn offset(self, offset: [usize; N]) -> Self {
        Self { offset: Some(offset), ..self }
    }
}

impl From<usize> for Range<1> {
    fn from(items: usize) -> Self {
        Self::new([items])
    }
}

/// Where one side of a rectangular copy lies. A pitch of zero means tightly packed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Rectangle {
    pub origin: [usize; 3],
    pub row_pitch: usize,
    pub slice_pitch: usize,
}

impl Rectangle {
    /// The offset of every byte of `region`, in the order in which a copy pairs them.
    pub fn offsets(self, region: [usize; 3]) -> impl Iterator<Item = usize> {
        let row = if self.row_pitch == 0 { region[0] } else { self.row_pitch };
        let slice = if self.slice_pitch == 0 { row * region[1] } else { self.slice_pitch };
        let along = move |axis: usize| self.origin[axis]..self.origin[axis] + region[axis];
        along(2).flat_map(move |z| {
            along(1).flat_map(move |y| along(0).map(move |x| z * slice + y * row + x))
        })
    }
}

/// A non-blocking read or write, which owns its host memory until the command ends.
#[derive(Debug)]
pub struct Transfer<T> {
    pub event: Event,
    values: Vec<T>,
}

impl<T> Transfer<T> {
    pub fn wait(mut self) -> Result<Vec<T>> {
        self.event.wait()?;
        Ok(std::mem::take(&mut self.values))
    }
}

impl<T> Drop for Transfer<T> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            // Waiting could hang on a user event that nobody will now set, so leak the memory.
            std::mem::forget(std::mem::take(&mut self.values));
        } else {
            let _ = self.event.wait();
        }
    }
}

/// A mapped part of a buffer. Give it to [`Command::unmap`].
#[derive(Debug)]
pub struct Mapping {
    buffer: Buffer,
    bytes: *mut [u8],
    pub event: Event,
}

impl Mapping {
    pub fn address(&self) -> usize {
        self.bytes.addr()
    }

    /// Waits until the memory may be used.
    pub fn bytes(&mut self) -> &mut [u8] {
        self.event.wait().expect("the map command succeeds");
        // SAFETY: the map has completed, and the unmap consumes `self`.
        unsafe { &mut *self.bytes }
    }
}

/// A command about to be enqueued. Offsets and sizes are in bytes.
pub struct Command<'a, R> {
    queue: &'a Queue,
    wait_list: Vec<cl_event>,
    receipt: PhantomData<R>,
}

/// Calls a `clEnqueue...` function with the queue first, and the wait list and event after the
/// given arguments.
macro_rules! enqueue {
    ($command:ident, $function:ident($($argument:expr),*)) => {
        // SAFETY: the handles are alive, and each method passes host memory that is large enough
        // and outlives the command.
        $command.submit(|queue, count, events, event| unsafe {
            $function(queue, $($argument,)* count, events, event)
        })
    };
}

/// As `enqueue`, spreading two rectangles and a region over the seven arguments that describe them.
macro_rules! enqueue_rectangle {
    ($command:ident, $function:ident(
        $($before:expr),*; $first:expr, $second:expr, $region:expr $(; $host:expr)?
    )) => {
        enqueue!($command, $function(
            $($before,)* $first.origin.as_ptr(), $second.origin.as_ptr(), $region.as_ptr(),
            $first.row_pitch, $first.slice_pitch, $second.row_pitch, $second.slice_pitch $(, $host)?
        ))
    };
}

impl<'a, R: Receipt> Command<'a, R> {
    pub(super) fn new(queue: &'a Queue, events: &[&Event]) -> Self {
        Self {
            queue,
            wait_list: events.iter().map(|event| event.raw()).collect(),
            receipt: PhantomData,
        }
    }

    /// Enqueues any command. `call` takes the queue and the last three arguments of a
    /// `clEnqueue...` function.
    pub fn submit(
        self,
        call: impl FnOnce(cl_command_queue, u32, *const cl_event, *mut cl_event) -> i32,
    ) -> Result<R> {
        let (count, events) = list(&self.wait_list);
        let mut event = null_mut();
        let event_out = if R::WANTS_EVENT { &raw mut event } else { null_mut() };
        check(call(self.queue.raw(), count, events, event_out))?;
        // SAFETY: the call succeeded, so any event that was asked for is ours.
        Ok(unsafe { R::from_event(event) })
    }

    pub fn launch<const N: usize>(self, kernel: &Kernel, range: impl Into<Range<N>>) -> Result<R> {
        let Range { global, local, offset } = range.into();
        let optional =
            |sizes: &Option<[usize; N]>| sizes.as_ref().map_or(null(), |sizes| sizes.as_ptr());
        let (offset, local) = (optional(&offset), optional(&local));
        enqueue!(
            self,
            clEnqueueNDRangeKernel(kernel.raw(), N as u32, offset, global.as_ptr(), local)
        )
    }

    /// A blocking read.
    pub fn read<T: Pod>(self, buffer: &Buffer, offset: usize, values: &mut [T]) -> Result<R> {
        let size = size_of_val(values);
        let host = values.as_mut_ptr().cast();
        enqueue!(self, clEnqueueReadBuffer(buffer.raw(), CL_TRUE, offset, size, host))
    }

    /// A blocking write.
    pub fn write<T: Pod>(self, buffer: &Buffer, offset: usize, values: &[T]) -> Result<R> {
        let (size, host) = (size_of_val(values), values.as_ptr().cast());
        enqueue!(self, clEnqueueWriteBuffer(buffer.raw(), CL_TRUE, offset, size, host))
    }

    pub fn copy(self, from: (&Buffer, usize), to: (&Buffer, usize), size: usize) -> Result<R> {
        enqueue!(self, clEnqueueCopyBuffer(from.0.raw(), to.0.raw(), from.1, to.1, size))
    }

    pub fn fill<T: Pod>(
        self,
        buffer: &Buffer,
        pattern: &[T],
        offset: usize,
        size: usize,
    ) -> Result<R> {
        let pattern_size = size_of_val(pattern);
        let pattern = pattern.as_ptr().cast();
        enqueue!(self, clEnqueueFillBuffer(buffer.raw(), pattern, pattern_size, offset, size))
    }

    /// A blocking rectangular read.
    pub fn read_rectangle(
        self,
        from: (&Buffer, Rectangle),
        to: (&mut [u8], Rectangle),
        region: [usize; 3],
    ) -> Result<R> {
        assert!(to.1.offsets(region).all(|offset| offset < to.0.len()));
        let host = to.0.as_mut_ptr().cast();
        enqueue_rectangle!(self, clEnqueueReadBufferRect(
            from.0.raw(), CL_TRUE; from.1, to.1, region; host
        ))
    }

    /// A blocking rectangular write.
    pub fn write_rectangle(
        self,
        from: (&[u8], Rectangle),
        to: (&Buffer, Rectangle),
        region: [usize; 3],
    ) -> Result<R> {
        assert!(from.1.offsets(region).all(|offset| offset < from.0.len()));
        let host = from.0.as_ptr().cast();
        enqueue_rectangle!(self, clEnqueueWriteBufferRect(
            to.0.raw(), CL_TRUE; to.1, from.1, region; host
        ))
    }

    pub fn copy_rectangle(
        self,
        from: (&Buffer, Rectangle),
        to: (&Buffer, Rectangle),
        region: [usize; 3],
    ) -> Result<R> {
        enqueue_rectangle!(self, clEnqueueCopyBufferRect(
            from.0.raw(), to.0.raw(); from.1, to.1, region
        ))
    }

    pub fn unmap(self, mapping: Mapping) -> Result<R> {
        enqueue!(self, clEnqueueUnmapMemObject(mapping.buffer.raw(), mapping.bytes.cast()))
    }

    pub fn migrate(self, buffer: &Buffer, flags: cl_mem_migration_flags) -> Result<R> {
        enqueue!(self, clEnqueueMigrateMemObjects(1, &buffer.raw(), flags))
    }

    pub fn marker(self) -> Result<R> {
        enqueue!(self, clEnqueueMarkerWithWaitList())
    }

    pub fn barrier(self) -> Result<R> {
        enqueue!(self, clEnqueueBarrierWithWaitList())
    }
}

impl Command<'_, Event> {
    pub fn start_read<T: Pod>(
        self,
        buffer: &Buffer,
        offset: usize,
        count: usize,
    ) -> Result<Transfer<T>> {
        let mut values = vec![T::zeroed(); count];
        let size = size_of_val(&*values);
        let host = values.as_mut_ptr().cast();
        let event =
            enqueue!(self, clEnqueueReadBuffer(buffer.raw(), CL_FALSE, offset, size, host))?;
        Ok(Transfer { event, values })
    }

    pub fn start_write<T: Pod>(
        self,
        buffer: &Buffer,
        offset: usize,
        values: Vec<T>,
    ) -> Result<Transfer<T>> {
        let size = size_of_val(&*values);
        let host = values.as_ptr().cast();
        let event =
            enqueue!(self, clEnqueueWriteBuffer(buffer.raw(), CL_FALSE, offset, size, host))?;
        Ok(Transfer { event, values })
    }

    /// A non-blocking map.
    pub fn map(
        self,
        buffer: &Buffer,
        flags: cl_map_flags,
        offset: usize,
        size: usize,
    ) -> Result<Mapping> {
        let mut host = null_mut();
        let event = self.submit(|queue, count, events, event| {
            let mut status = cl_int::MIN;
            // SAFETY: the handles are alive.
            host = unsafe {
                clEnqueueMapBuffer(
                    queue,
                    buffer.raw(),
                    CL_FALSE,
                    flags,
                    offset,
                    size,
                    count,
                    events,
                    event,
                    &mut status,
                )
            };
            status
        })?;
        Ok(Mapping {
            buffer: buffer.clone(),
            bytes: std::ptr::slice_from_raw_parts_mut(host.cast(), size),
            event,
        })
    }
}
