//! Events.

use std::sync::Arc;

use ochre_icd_macros::entry_point;
use ochre_runtime::error::Result;
use ochre_runtime::memory::Context;
use ochre_runtime::scheduler::Event;
use smallvec::SmallVec;

use crate::cl::*;
use crate::handle;
use crate::info::Answer;
use crate::raw::{self, Opaque};

#[entry_point(clCreateUserEvent)]
pub fn create_user(context: cl_context) -> Result<cl_event> {
    Ok(handle::publish(Event::new_user(&handle::get::<Context>(context)?)))
}

#[entry_point(clSetUserEventStatus, works_without_memory)]
pub fn set_user_status(event: cl_event, status: cl_int) -> Result<()> {
    handle::get::<Event>(event)?.set_user_status(status)
}

/// # Safety
/// `events` is null or has `count` entries.
pub(super) unsafe fn list(
    count: cl_uint,
    events: *const cl_event,
) -> Result<SmallVec<[Arc<Event>; 4]>> {
    // SAFETY: `events` is null or has `count` entries.
    unsafe { raw::list(count, events, "events") }?.iter().map(|event| handle::get(*event)).collect()
}

#[entry_point(clWaitForEvents, works_without_memory)]
pub unsafe fn wait(count: cl_uint, events: *const cl_event) -> Result<()> {
    // SAFETY: `events` is null or has `count` entries.
    let events = unsafe { list(count, events) }?;
    let context = events[0].context();
    let is_local = events.iter().all(|event| Arc::ptr_eq(event.context(), context));
    ensure!(is_local, CL_INVALID_CONTEXT, "the events are from different contexts");
    // The latest goes first, so that one sleep usually covers all. The earliest failure is
    // reported.
    let mut failure = None;
    for event in events.iter().rev() {
        failure = event.wait().err().or(failure);
    }
    let Some(cause) = failure else { return Ok(()) };
    let error = error!(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST, "an event failed: {cause}");
    // The first argument is no handle, so the boundary cannot find the context.
    context.report(&format!("clWaitForEvents: {error}"));
    Err(error)
}

#[entry_point(clSetEventCallback)]
pub fn on_status(
    event: cl_event,
    trigger: cl_int,
    notify: Option<unsafe extern "C" fn(cl_event, cl_int, *mut c_void)>,
    data: *mut c_void,
) -> Result<()> {
    let (event, data) = (handle::get::<Event>(event)?, Opaque::new(data));
    let Some(notify) = notify else { refuse!(CL_INVALID_VALUE, "the callback is null") };
    // SAFETY: the application's callback takes the event, which is alive for the call, and its own
    // data.
    event.on_status(trigger, move |event, status| unsafe {
        notify(handle::of(event), status, data.get())
    })
}

#[entry_point(clGetEventInfo)]
pub fn query(event: cl_event, name: cl_event_info) -> Result<Answer> {
    let event = handle::get::<Event>(event)?;
    Ok(match name {
        CL_EVENT_COMMAND_QUEUE => Answer::object(event.queue()),
        CL_EVENT_CONTEXT => Answer::object(Some(event.context())),
        CL_EVENT_COMMAND_TYPE => Answer::uint(event.command_type),
        CL_EVENT_COMMAND_EXECUTION_STATUS => Answer::list(&[event.status()]),
        CL_EVENT_REFERENCE_COUNT => Answer::references(&event),
        _ => return Answer::unknown(name),
    })
}

#[entry_point(clGetEventProfilingInfo)]
pub fn query_times(event: cl_event, name: cl_profiling_info) -> Result<Answer> {
    let times = handle::get::<Event>(event)?.times();
    Ok(Answer::ulong(match name {
        CL_PROFILING_COMMAND_QUEUED => times?.queued,
        CL_PROFILING_COMMAND_SUBMIT => times?.submitted,
        CL_PROFILING_COMMAND_START => times?.started,
        CL_PROFILING_COMMAND_END => times?.ended,
        CL_PROFILING_COMMAND_COMPLETE => times?.completed,
        _ => return Answer::unknown(name),
    }))
}
