//! `cl_khr_command_buffer`. Its commands are checked by the functions of their `clEnqueue*` twins.

use std::sync::Arc;

use ochre_runtime::{Command, Queue, Recording, Result};

use super::enqueue::Enqueue;
use super::svm;
use crate::cl::*;
use crate::handle::{self, Handle};
use crate::info::Answer;
use crate::raw::{self, Properties};

pub unsafe fn create(
    count: cl_uint,
    queues: *const cl_command_queue,
    properties: *const u64,
) -> Result<Handle> {
    // SAFETY: the caller's contract.
    let (queues, properties) =
        unsafe { (raw::list(count, queues, "queues")?, Properties::read(properties)) };
    let &[queue] = queues else {
        refuse!(CL_INVALID_VALUE, "a command buffer takes one queue, not {count}")
    };
    let queue = handle::get::<Queue>(queue)?;
    let [flags] = properties.values([CL_COMMAND_BUFFER_FLAGS_KHR as u32], CL_INVALID_VALUE)?;
    ensure!(
        flags.is_none_or(|flags| flags == 0),
        CL_INVALID_PROPERTY,
        "Ochre supports no command buffer flags"
    );
    Ok(handle::publish_with(Recording::new(queue), properties))
}

pub fn finalize(buffer: Handle) -> Result<()> {
    handle::get::<Recording>(buffer)?.finalize()
}

pub unsafe fn enqueue(
    count: cl_uint,
    queues: *const cl_command_queue,
    buffer: Handle,
    event_count: cl_uint,
    wait_list: *const cl_event,
    event_ret: *mut cl_event,
) -> Result<()> {
    let recording = handle::get::<Recording>(buffer)?;
    // SAFETY: the caller's contract.
    let queue = match unsafe { raw::optional_list(count, queues) } {
        Some([]) => handle::of(&recording.queue),
        Some(&[queue]) => queue,
        _ => refuse!(CL_INVALID_VALUE, "the list of queues is neither left out nor one long"),
    };
    // SAFETY: the caller's contract.
    let call = unsafe { Enqueue::new(queue, event_count, wait_list, event_ret) }?;
    let is_local = Arc::ptr_eq(&call.queue.context, &recording.queue.context);
    ensure!(
        is_local,
        CL_INVALID_CONTEXT,
        "the queue and the command buffer are from different contexts"
    );
    ensure!(
        call.queue.gpu == recording.queue.gpu,
        CL_INVALID_DEVICE,
        "the command buffer is for another device"
    );
    call.submit_with(CL_COMMAND_COMMAND_BUFFER_KHR, CL_FALSE, |submission| {
        recording.enqueue(&call.queue, submission)
    })
}

/// The parameters that every `clCommand*` call shares.
pub unsafe fn recorder(
    (buffer, queue, properties): (Handle, cl_command_queue, *const u64),
    (count, sync_points): (cl_uint, *const cl_uint),
    (sync_point_ret, mutable_ret): (*mut cl_uint, *mut Handle),
) -> Result<Enqueue> {
    let recording = handle::get::<Recording>(buffer)?;
    ensure!(
        queue.is_null(),
        CL_INVALID_COMMAND_QUEUE,
        "a recorded command takes no queue of its own"
    );
    ensure!(mutable_ret.is_null(), CL_INVALID_VALUE, "recorded commands cannot be changed");
    // SAFETY: the caller's contract.
    let (properties, sync_points) =
        unsafe { (Properties::read(properties), raw::optional_list(count, sync_points)) };
    properties.values([], CL_INVALID_VALUE)?;
    let Some(sync_points) = sync_points else {
        refuse!(
            CL_INVALID_SYNC_POINT_WAIT_LIST_KHR,
            "the list of sync points does not match its length, {count}"
        );
    };
    // SAFETY: the caller's contract.
    Ok(unsafe { Enqueue::recording(recording, sync_points.to_vec(), sync_point_ret) })
}

pub fn barrier(call: Enqueue) -> Result<()> {
    call.submit(CL_COMMAND_BARRIER, Command::Marker)
}

pub unsafe fn copy_svm(
    call: Enqueue,
    to: *mut c_void,
    from: *const c_void,
    size: usize,
) -> Result<()> {
    // SAFETY: the caller's contract.
    unsafe { svm::copy(call, CL_FALSE, to, from, size) }
}

pub fn query(buffer: Handle, name: cl_uint) -> Result<Answer> {
    let recording = handle::get::<Recording>(buffer)?;
    Ok(match name {
        CL_COMMAND_BUFFER_NUM_QUEUES_KHR => Answer::uint(1),
        CL_COMMAND_BUFFER_QUEUES_KHR => Answer::object(Some(&recording.queue)),
        CL_COMMAND_BUFFER_CONTEXT_KHR => Answer::object(Some(&recording.queue.context)),
        CL_COMMAND_BUFFER_REFERENCE_COUNT_KHR => Answer::references(&recording),
        CL_COMMAND_BUFFER_PROPERTIES_ARRAY_KHR => Answer::properties(&recording),
        CL_COMMAND_BUFFER_STATE_KHR if recording.is_final() => {
            Answer::uint(CL_COMMAND_BUFFER_STATE_EXECUTABLE_KHR)
        }
        CL_COMMAND_BUFFER_STATE_KHR => Answer::uint(CL_COMMAND_BUFFER_STATE_RECORDING_KHR),
        _ => return Answer::unknown(name),
    })
}
