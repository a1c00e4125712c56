//! What all calls that make a command share: the queue, what the command waits for, and where it
//! goes.

use std::sync::Arc;

use ochre_runtime::command::Command;
use ochre_runtime::error::Result;
use ochre_runtime::memory::{ContextDevice, Memory};
use ochre_runtime::scheduler::{CommandBuffer, Event, Order, Queue, Submission};
use smallvec::SmallVec;

use crate::cl::*;
use crate::handle::{self, Handle};
use crate::raw::{self, Properties};

/// The shared parameters of one call.
///
/// It must not outlive the call that it was made for, since it holds that call's pointers.
pub struct Enqueue {
    pub queue: Arc<Queue>,
    pub wait_list: SmallVec<[Arc<Event>; 4]>,
    pub order: Order,
    event_ret: *mut cl_event,
    /// Set when the command goes to a command buffer and not to the queue.
    recorder: Option<Box<Recorder>>,
}

struct Recorder {
    buffer: Arc<CommandBuffer>,
    sync_points: Vec<cl_uint>,
    sync_point_ret: *mut cl_uint,
}

impl Enqueue {
    /// # Safety
    /// `wait_list` is null or has `count` entries. `event_ret` is null, or has room for a handle
    /// for as long as the result lives.
    pub unsafe fn new(
        queue: cl_command_queue,
        count: cl_uint,
        wait_list: *const cl_event,
        event_ret: *mut cl_event,
    ) -> Result<Self> {
        let queue = handle::get::<Queue>(queue)?;
        // SAFETY: `wait_list` is null or has `count` entries.
        let Some(handles) = (unsafe { raw::optional_list(count, wait_list) }) else {
            refuse!(
                CL_INVALID_EVENT_WAIT_LIST,
                "the wait list is {wait_list:?}, but its length is {count}"
            );
        };
        let mut wait_list = SmallVec::new();
        for &event in handles {
            let Some(event) = handle::find(event) else {
                refuse!(CL_INVALID_EVENT_WAIT_LIST, "{event:?} in the wait list is not an event");
            };
            wait_list.push(event);
        }
        Ok(Self { queue, wait_list, order: Order::default(), event_ret, recorder: None })
    }

    /// From the parameters that every `clCommand*KHR` call shares.
    ///
    /// # Safety
    /// `properties` is null or a property list, and `sync_points` is null or has `count` entries.
    /// `sync_point_ret` is null, or has room for a value for as long as the result lives.
    pub unsafe fn recorded(
        buffer: Handle,
        queue: cl_command_queue,
        properties: *const u64,
        count: cl_uint,
        sync_points: *const cl_uint,
        sync_point_ret: *mut cl_uint,
        mutable_ret: *mut Handle,
    ) -> Result<Self> {
        let buffer = handle::get::<CommandBuffer>(buffer)?;
        ensure!(
            queue.is_null(),
            CL_INVALID_COMMAND_QUEUE,
            "a recorded command takes no queue of its own"
        );
        ensure!(mutable_ret.is_null(), CL_INVALID_VALUE, "only a recorded launch can be changed");
        // SAFETY: `properties` is null or a property list.
        unsafe { Properties::read(properties) }.values([], CL_INVALID_VALUE)?;
        // SAFETY: `sync_points` is null or has `count` entries.
        let Some(sync_points) = (unsafe { raw::optional_list(count, sync_points) }) else {
            refuse!(
                CL_INVALID_SYNC_POINT_WAIT_LIST_KHR,
                "the list of sync points does not match its length, {count}"
            );
        };
        let sync_points = sync_points.to_vec();
        Ok(Self {
            queue: buffer.queue.clone(),
            wait_list: SmallVec::new(),
            order: Order::default(),
            event_ret: std::ptr::null_mut(),
            recorder: Some(Box::new(Recorder { buffer, sync_points, sync_point_ret })),
        })
    }

    pub fn device(&self) -> ContextDevice<'_> {
        self.queue.device()
    }

    /// A buffer or image of the queue's context.
    pub fn memory(&self, memory: cl_mem) -> Result<Arc<Memory>> {
        let memory = handle::get::<Memory>(memory)?;
        let is_local = Arc::ptr_eq(&memory.context, &self.queue.context);
        ensure!(
            is_local,
            CL_INVALID_CONTEXT,
            "the memory object and the queue are from different contexts"
        );
        Ok(memory)
    }

    pub fn buffer(&self, buffer: cl_mem) -> Result<Arc<Memory>> {
        let buffer = self.memory(buffer)?;
        ensure!(buffer.is_buffer(), CL_INVALID_MEM_OBJECT, "the memory object is not a buffer");
        Ok(buffer)
    }

    pub fn submit(&self, command_type: cl_command_type, command: Command) -> Result<()> {
        self.submit_blocking(command_type, CL_FALSE, command)
    }

    pub fn submit_blocking(
        &self,
        command_type: cl_command_type,
        blocking: cl_bool,
        command: Command,
    ) -> Result<()> {
        let Some(recorder) = &self.recorder else {
            return self.submit_with(command_type, blocking, |submission| {
                self.queue.enqueue(command, submission)
            });
        };
        let sync_point = recorder.buffer.record(command, &recorder.sync_points)?;
        // SAFETY: `recorded` was promised that it is null or has room.
        unsafe { raw::give(recorder.sync_point_ret, sync_point) };
        Ok(())
    }

    pub(super) fn submit_with(
        &self,
        command_type: cl_command_type,
        blocking: cl_bool,
        enqueue: impl FnOnce(Submission<'_>) -> Result<Arc<Event>>,
    ) -> Result<()> {
        let (is_observed, is_blocking) = (!self.event_ret.is_null(), blocking != CL_FALSE);
        let event = enqueue(Submission {
            command_type,
            wait_list: &self.wait_list,
            order: self.order,
            is_observed,
            is_blocking,
        })?;
        if is_observed {
            // SAFETY: `new` was promised that it has room.
            unsafe { raw::give(self.event_ret, handle::publish(event)) };
        }
        Ok(())
    }
}
