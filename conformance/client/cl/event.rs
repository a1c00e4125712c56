use std::ffi::c_void;
use std::ops::Deref;

use super::info::info_method;
use super::{Context, Result, check, create, object};
use crate::sys::*;

object!(shared Event, cl_event, clRetainEvent, clReleaseEvent);

type Callback = Box<dyn FnOnce(cl_int) + Send>;

extern "C" fn run_callback(_: cl_event, status: cl_int, data: *mut c_void) {
    // SAFETY: `data` is a leaked `Box<Callback>`, and OpenCL calls an event callback once.
    let callback = unsafe { Box::from_raw(data.cast::<Callback>()) };
    callback(status);
}

impl Event {
    pub fn wait(&self) -> Result<()> {
        Self::wait_for_all(&[self])
    }

    pub fn wait_for_all(events: &[&Event]) -> Result<()> {
        let handles: Vec<_> = events.iter().map(|event| event.0).collect();
        // SAFETY: the events are alive.
        check(unsafe { clWaitForEvents(handles.len() as u32, handles.as_ptr()) })
    }

    pub fn status(&self) -> cl_int {
        self.info(CL_EVENT_COMMAND_EXECUTION_STATUS).expect("an event has a status").value()
    }

    /// Runs `callback` with the status once the event reaches `status`, or fails.
    pub fn on(&self, status: cl_int, callback: impl FnOnce(cl_int) + Send + 'static) -> Result<()> {
        let data = Box::into_raw(Box::new(Box::new(callback) as Callback));
        // SAFETY: `run_callback` takes the box back.
        check(unsafe { clSetEventCallback(self.0, status, Some(run_callback), data.cast()) })
    }

    info_method!(info, clGetEventInfo);
    info_method!(profiling_info, clGetEventProfilingInfo);
}

#[derive(Clone, Debug)]
pub struct UserEvent(Event);

impl UserEvent {
    pub fn new(context: &Context) -> Result<Self> {
        // SAFETY: the context is alive.
        create(|status| unsafe { clCreateUserEvent(context.raw(), status) })
            .map(|handle| Self(Event(handle)))
    }

    pub fn set(&self, status: cl_int) -> Result<()> {
        // SAFETY: the event is alive.
        check(unsafe { clSetUserEventStatus(self.raw(), status) })
    }

    pub fn complete(&self) {
        self.set(CL_COMPLETE).expect("a user event can be completed");
    }
}

impl Deref for UserEvent {
    type Target = Event;

    fn deref(&self) -> &Event {
        &self.0
    }
}
