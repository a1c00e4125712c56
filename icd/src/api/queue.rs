//! Command queues, markers and barriers.

use std::ptr;

use ochre_icd_macros::entry_point;
use ochre_runtime::command::Command;
use ochre_runtime::error::Result;
use ochre_runtime::memory::{Context, DeviceQueue};
use ochre_runtime::scheduler::{Order, Priority, Queue, QueueOptions};

use super::enqueue::Enqueue;
use super::{device_queue, event};
use crate::cl::*;
use crate::handle;
use crate::info::Answer;
use crate::raw::Properties;

pub const SUPPORTED_FLAGS: cl_command_queue_properties =
    CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE | CL_QUEUE_PROFILING_ENABLE;

#[entry_point(clCreateCommandQueue)]
pub fn create(
    context: cl_context,
    device: cl_device_id,
    flags: cl_command_queue_properties,
) -> Result<cl_command_queue> {
    open(context, device, Properties::default(), || options(flags, Priority::Normal))
}

#[entry_point(clCreateCommandQueueWithProperties)]
pub unsafe fn create_with_properties(
    context: cl_context,
    device: cl_device_id,
    properties: *const cl_queue_properties,
) -> Result<cl_command_queue> {
    // SAFETY: `properties` is null or a property list.
    let properties = unsafe { Properties::read(properties) };
    let values = properties.values(
        [CL_QUEUE_PROPERTIES, CL_QUEUE_PRIORITY_KHR as u32, CL_QUEUE_SIZE],
        CL_INVALID_VALUE,
    );
    if let Ok([Some(flags), priority, size]) = values
        && flags & CL_QUEUE_ON_DEVICE != 0
    {
        ensure!(priority.is_none(), CL_INVALID_QUEUE_PROPERTIES, "a device queue has no priority");
        return device_queue::create(context, device, flags, size, properties);
    }
    open(context, device, properties, || {
        let [flags, priority, size] = values?;
        let flags = flags.unwrap_or(0);
        ensure!(size.is_none(), CL_INVALID_VALUE, "only a device-side queue has a size");
        let priority = match priority.map(u32::try_from) {
            Some(Ok(CL_QUEUE_PRIORITY_LOW_KHR)) => Priority::Low,
            None | Some(Ok(CL_QUEUE_PRIORITY_MED_KHR)) => Priority::Normal,
            Some(Ok(CL_QUEUE_PRIORITY_HIGH_KHR)) => Priority::High,
            Some(_) => refuse!(CL_INVALID_VALUE, "the priority is not low, medium or high"),
        };
        options(flags, priority)
    })
}

fn options(flags: cl_command_queue_properties, priority: Priority) -> Result<QueueOptions> {
    ensure!(
        flags & !SUPPORTED_FLAGS == 0,
        CL_INVALID_VALUE,
        "{flags:#x} are not valid queue properties"
    );
    let has = |flag| flags & flag != 0;
    Ok(QueueOptions {
        out_of_order: has(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE),
        profiling: has(CL_QUEUE_PROFILING_ENABLE),
        priority,
    })
}

fn open(
    context: cl_context,
    device: cl_device_id,
    properties: Properties,
    options: impl FnOnce() -> Result<QueueOptions>,
) -> Result<cl_command_queue> {
    let queue = Queue::new(&handle::get::<Context>(context)?, handle::device(device)?, options()?)?;
    Ok(handle::publish_with(queue, properties))
}

#[entry_point(clGetCommandQueueInfo)]
pub fn query(queue: cl_command_queue, name: cl_command_queue_info) -> Result<Answer> {
    if let Some(queue) = handle::find::<DeviceQueue>(queue) {
        return device_queue::query(&queue, name);
    }
    let queue = handle::get::<Queue>(queue)?;
    let flag = |is_set: bool, flag| if is_set { flag } else { 0 };
    Ok(match name {
        CL_QUEUE_CONTEXT => Answer::object(Some(&queue.context)),
        CL_QUEUE_DEVICE => Answer::devices(&[queue.gpu]),
        CL_QUEUE_REFERENCE_COUNT => Answer::references(&queue),
        CL_QUEUE_PROPERTIES => Answer::ulong(
            flag(queue.options.out_of_order, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)
                | flag(queue.options.profiling, CL_QUEUE_PROFILING_ENABLE),
        ),
        CL_QUEUE_PROPERTIES_ARRAY => Answer::properties(&queue),
        CL_QUEUE_DEVICE_DEFAULT => Answer::object(queue.context.default_queue(queue.gpu).as_ref()),
        CL_QUEUE_SIZE => refuse!(CL_INVALID_COMMAND_QUEUE, "only a device-side queue has a size"),
        _ => return Answer::unknown(name),
    })
}

/// Commands go to the device as soon as they can, so nothing is left to flush.
#[entry_point(clFlush, works_without_memory)]
pub fn flush(queue: cl_command_queue) -> Result<()> {
    handle::get::<Queue>(queue)?.gpu.check_alive()
}

#[entry_point(clFinish, works_without_memory)]
pub fn finish(queue: cl_command_queue) -> Result<()> {
    handle::get::<Queue>(queue)?.finish()
}

#[entry_point(clEnqueueMarkerWithWaitList)]
pub fn marker(mut call: Enqueue) -> Result<()> {
    call.order = Order { after_all: call.wait_list.is_empty(), before_all: false };
    call.submit(CL_COMMAND_MARKER, Command::marker())
}

#[entry_point(clEnqueueBarrierWithWaitList)]
pub fn barrier(mut call: Enqueue) -> Result<()> {
    call.order = Order { after_all: call.wait_list.is_empty(), before_all: true };
    call.submit(CL_COMMAND_BARRIER, Command::marker())
}

#[entry_point(clEnqueueMarker)]
pub unsafe fn marker_after_all(queue: cl_command_queue, event: *mut cl_event) -> Result<()> {
    // SAFETY: `event` is null or has room for a handle.
    let call = unsafe { Enqueue::new(queue, 0, ptr::null(), event) }?;
    ensure!(!event.is_null(), CL_INVALID_VALUE, "there is no place for the event");
    marker(call)
}

fn without_events(queue: cl_command_queue) -> Result<Enqueue> {
    // SAFETY: every pointer is null.
    unsafe { Enqueue::new(queue, 0, ptr::null(), ptr::null_mut()) }
}

#[entry_point(clEnqueueBarrier)]
pub fn barrier_after_all(queue: cl_command_queue) -> Result<()> {
    barrier(without_events(queue)?)
}

#[entry_point(clEnqueueWaitForEvents)]
pub unsafe fn barrier_after(
    queue: cl_command_queue,
    count: cl_uint,
    events: *const cl_event,
) -> Result<()> {
    let mut call = without_events(queue)?;
    // SAFETY: `events` is null or has `count` entries.
    call.wait_list = unsafe { event::list(count, events) }?;
    barrier(call)
}
