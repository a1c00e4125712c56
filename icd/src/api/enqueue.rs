//! What all `clEnqueue*` calls share: the queue, the wait list and the event.

use std::sync::Arc;

use ochre_runtime::{Command, Event, Memory, Order, Queue, Result, Submission};
use smallvec::SmallVec;

use crate::cl::*;
use crate::{handle, raw};

pub struct Enqueue {
    pub queue: Arc<Queue>,
    pub wait_list: SmallVec<[Arc<Event>; 4]>,
    pub order: Order,
    event_ret: *mut cl_event,
}

impl Enqueue {
    /// The result must not outlive the call that it was made for.
    pub unsafe fn new(
        queue: cl_command_queue,
        count: cl_uint,
        wait_list: *const cl_event,
        event_ret: *mut cl_event,
    ) -> Result<Self> {
        let queue = handle::get::<Queue>(queue)?;
        // SAFETY: the caller's contract.
        let Some(handles) = (unsafe { raw::optional_list(count, wait_list) }) else {
            refuse!(CL_INVALID_EVENT_WAIT_LIST, "the wait list is {wait_list:?}, but its length is {count}");
        };
        let event = |event: &cl_event| {
            handle::find(*event)
                .ok_or_else(|| error!(CL_INVALID_EVENT_WAIT_LIST, "{event:?} in the wait list is not an event"))
        };
        Ok(Self {
            queue,
            wait_list: handles.iter().map(event).collect::<Result<_>>()?,
            order: Order::default(),
            event_ret,
        })
    }

    /// A buffer or image of the queue's context.
    pub fn memory(&self, memory: cl_mem) -> Result<Arc<Memory>> {
        let memory = handle::get::<Memory>(memory)?;
        let is_local = Arc::ptr_eq(&memory.context, &self.queue.context);
        ensure!(is_local, CL_INVALID_CONTEXT, "the memory object and the queue are from different contexts");
        Ok(memory)
    }

    pub fn buffer(&self, buffer: cl_mem) -> Result<Arc<Memory>> {
        let buffer = self.memory(buffer)?;
        ensure!(buffer.image.is_none(), CL_INVALID_MEM_OBJECT, "the memory object is an image, not a buffer");
        Ok(buffer)
    }

    pub fn submit(&self, command_type: cl_command_type, command: Command) -> Result<()> {
        self.submit_blocking(command_type, CL_FALSE, command)
    }

    pub fn submit_blocking(&self, command_type: cl_command_type, blocking: cl_bool, command: Command) -> Result<()> {
        let (is_observed, is_blocking) = (!self.event_ret.is_null(), blocking != CL_FALSE);
        let submission =
            Submission { command_type, wait_list: &self.wait_list, order: self.order, is_observed, is_blocking };
        let event = self.queue.enqueue(command, submission)?;
        if is_observed {
            // SAFETY: the contract of `new`.
            unsafe { raw::give(self.event_ret, handle::publish(event)) };
        }
        Ok(())
    }
}
