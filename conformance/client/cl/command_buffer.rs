use std::ffi::c_void;
use std::ptr::{null, null_mut};

use bytemuck::Pod;

use super::{
    Buffer, Command, Kernel, Queue, Receipt, Result, check, create, extension_function, list,
};
use crate::extension;
use crate::sys::*;

type Handle = *mut c_void;

/// Records a command with the parameters that all have around the given ones, and gives its sync
/// point.
macro_rules! record {
    ($recording:ident, $after:ident, $name:literal($($argument:expr => $type:ty),*)) => {{
        let ((count, after), mut point) = (list($after), 0);
        check(extension!($name(
            $recording.handle => Handle, null_mut() => Handle, null() => *const u64, $($argument => $type,)*
            count => u32, after => *const u32, &mut point => *mut u32, null_mut() => *mut Handle
        ) -> cl_int))
        .map(|()| point)
    }};
}

type Replay =
    unsafe extern "C" fn(u32, *const Handle, Handle, u32, *const cl_event, *mut cl_event) -> cl_int;

/// A command buffer of the first platform.
pub struct Recording {
    handle: Handle,
    /// Looked up once, since benchmarks time it.
    replay: Replay,
}

impl Recording {
    pub fn new(queue: &Queue) -> Result<Self> {
        let handle = create(|status| {
            extension!(c"clCreateCommandBufferKHR"(
                1 => u32, &queue.raw() => *const Handle, null() => *const u64, status => *mut cl_int
            ) -> Handle)
        })?;
        // SAFETY: that is the function's type.
        let replay = unsafe {
            std::mem::transmute::<Handle, Replay>(extension_function(c"clEnqueueCommandBufferKHR"))
        };
        Ok(Self { handle, replay })
    }

    pub fn launch(&self, after: &[u32], kernel: &Kernel, size: usize) -> Result<u32> {
        record!(self, after, c"clCommandNDRangeKernelKHR"(
            kernel.raw() => Handle, 1 => u32, null() => *const usize, &size => *const usize, null() => *const usize
        ))
    }

    pub fn fill<T: Pod>(&self, after: &[u32], buffer: &Buffer, value: T) -> Result<u32> {
        record!(self, after, c"clCommandFillBufferKHR"(
            buffer.raw() => Handle, &value => *const T, size_of::<T>() => usize, 0 => usize, buffer.size() => usize
        ))
    }

    pub fn copy(&self, after: &[u32], from: &Buffer, to: &Buffer) -> Result<u32> {
        record!(self, after, c"clCommandCopyBufferKHR"(
            from.raw() => Handle, to.raw() => Handle, 0 => usize, 0 => usize, from.size() => usize
        ))
    }

    pub fn finalize(&self) -> Result<()> {
        check(extension!(c"clFinalizeCommandBufferKHR"(self.handle => Handle) -> cl_int))
    }

    pub fn replay<R: Receipt>(&self, command: Command<'_, R>) -> Result<R> {
        // SAFETY: the handles are alive, and `submit` gives a valid wait list and event.
        command.submit(|queue, count, wait_list, event| unsafe {
            (self.replay)(1, &queue, self.handle, count, wait_list, event)
        })
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        let released =
            check(extension!(c"clReleaseCommandBufferKHR"(self.handle => Handle) -> cl_int));
        assert!(
            released.is_ok() || std::thread::panicking(),
            "clReleaseCommandBufferKHR: {released:?}"
        );
    }
}
