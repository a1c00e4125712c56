//! `cl_khr_command_buffer`. Its commands are checked by the functions of their `clEnqueue*` twins.

use std::sync::Arc;

use ochre_icd_macros::entry_point;
use ochre_runtime::command::Command;
use ochre_runtime::error::Result;
use ochre_runtime::scheduler::{CommandBuffer, CommandBufferOptions, Queue, Stage};

use super::enqueue::Enqueue;
use super::{mutable_dispatch, svm};
use crate::cl::*;
use crate::handle::{self, Handle};
use crate::info::Answer;
use crate::raw::{self, Properties};

// `opencl-sys` lacks the first of these, and has a wrong value for the second.
const CL_COMMAND_BUFFER_STATE_FINALIZED_KHR: cl_uint = 2;
const CL_COMMAND_BUFFER_MUTABLE_DISPATCH_ASSERTS_KHR: cl_uint = 0x12B7;

#[entry_point(clCreateCommandBufferKHR)]
pub unsafe fn create(
    count: cl_uint,
    queues: *const cl_command_queue,
    properties: *const u64,
) -> Result<Handle> {
    // SAFETY: `queues` is null or has `count` entries, and `properties` is null or a property list.
    let (queues, properties) =
        unsafe { (raw::list(count, queues, "queues")?, Properties::read(properties)) };
    let &[queue] = queues else {
        refuse!(CL_INVALID_VALUE, "a command buffer takes one queue, not {count}")
    };
    let queue = handle::get::<Queue>(queue)?;
    let [flags, assertions] = properties.values(
        [CL_COMMAND_BUFFER_FLAGS_KHR as _, CL_COMMAND_BUFFER_MUTABLE_DISPATCH_ASSERTS_KHR],
        CL_INVALID_VALUE,
    )?;
    // Any command buffer may be enqueued while it runs.
    let flags = flags.unwrap_or(0) & !CL_COMMAND_BUFFER_SIMULTANEOUS_USE_KHR;
    let known = CL_COMMAND_BUFFER_MUTABLE_KHR | opencl_sys::CL_COMMAND_BUFFER_DEVICE_SIDE_SYNC_KHR;
    ensure!(flags & !known == 0, CL_INVALID_VALUE, "{flags:#x} has unknown flags");
    ensure!(
        flags & !CL_COMMAND_BUFFER_MUTABLE_KHR == 0,
        CL_INVALID_PROPERTY,
        "Ochre has no command buffers for several devices"
    );
    let keeps_group_counts = mutable_dispatch::keeps_group_counts(assertions)?;
    let options = CommandBufferOptions { is_mutable: flags != 0, keeps_group_counts };
    Ok(handle::publish_with(CommandBuffer::new(queue, options), properties))
}

#[entry_point(clFinalizeCommandBufferKHR)]
pub fn finalize(buffer: Handle) -> Result<()> {
    handle::get::<CommandBuffer>(buffer)?.finalize()
}

#[entry_point(clEnqueueCommandBufferKHR)]
pub unsafe fn enqueue(
    count: cl_uint,
    queues: *const cl_command_queue,
    buffer: Handle,
    event_count: cl_uint,
    wait_list: *const cl_event,
    event_ret: *mut cl_event,
) -> Result<()> {
    let commands = handle::get::<CommandBuffer>(buffer)?;
    // SAFETY: `queues` is null or has `count` entries.
    let queue = match unsafe { raw::optional_list(count, queues) } {
        Some([]) => handle::of(&commands.queue),
        Some(&[queue]) => queue,
        _ => refuse!(CL_INVALID_VALUE, "the list of queues is neither left out nor one long"),
    };
    // SAFETY: `wait_list` is null or has `event_count` entries, and `event_ret` is null or has
    // room.
    let call = unsafe { Enqueue::new(queue, event_count, wait_list, event_ret) }?;
    let is_local = Arc::ptr_eq(&call.queue.context, &commands.queue.context);
    ensure!(
        is_local,
        CL_INVALID_CONTEXT,
        "the queue and the command buffer are from different contexts"
    );
    ensure!(
        call.queue.gpu == commands.queue.gpu,
        CL_INVALID_DEVICE,
        "the command buffer is for another device"
    );
    call.submit_with(CL_COMMAND_COMMAND_BUFFER_KHR, CL_FALSE, |submission| {
        commands.enqueue(&call.queue, submission)
    })
}

#[entry_point(clCommandBarrierWithWaitListKHR, recorded)]
pub fn barrier(call: Enqueue) -> Result<()> {
    call.submit(CL_COMMAND_BARRIER, Command::marker())
}

#[entry_point(clCommandSVMMemcpyKHR, recorded)]
pub unsafe fn copy_svm(
    call: Enqueue,
    to: *mut c_void,
    from: *const c_void,
    size: usize,
) -> Result<()> {
    // SAFETY: `to` and `from` have `size` bytes whenever the command buffer runs.
    unsafe { svm::copy(call, CL_FALSE, to, from, size) }
}

#[entry_point(clGetCommandBufferInfoKHR)]
pub fn query(buffer: Handle, name: cl_uint) -> Result<Answer> {
    let commands = handle::get::<CommandBuffer>(buffer)?;
    Ok(match name {
        CL_COMMAND_BUFFER_NUM_QUEUES_KHR => Answer::uint(1),
        CL_COMMAND_BUFFER_QUEUES_KHR => Answer::object(Some(&commands.queue)),
        CL_COMMAND_BUFFER_CONTEXT_KHR => Answer::object(Some(&commands.queue.context)),
        CL_COMMAND_BUFFER_REFERENCE_COUNT_KHR => Answer::references(&commands),
        CL_COMMAND_BUFFER_PROPERTIES_ARRAY_KHR => Answer::properties(&commands),
        CL_COMMAND_BUFFER_STATE_KHR => Answer::uint(match commands.stage() {
            Stage::Recording => CL_COMMAND_BUFFER_STATE_RECORDING_KHR,
            Stage::Incomplete => CL_COMMAND_BUFFER_STATE_FINALIZED_KHR,
            Stage::Executable => CL_COMMAND_BUFFER_STATE_EXECUTABLE_KHR,
        }),
        _ => return Answer::unknown(name),
    })
}
