//! Queues on the device. Their handles are command queues too, but only kernels can add to them.

use std::sync::Arc;

use ochre_icd_macros::entry_point;
use ochre_runtime::error::Result;
use ochre_runtime::limits;
use ochre_runtime::memory::{Context, DeviceQueue};

use super::queue::SUPPORTED_FLAGS;
use crate::cl::*;
use crate::handle;
use crate::info::Answer;
use crate::raw::Properties;

const REQUIRED_FLAGS: cl_command_queue_properties =
    CL_QUEUE_ON_DEVICE | CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;

pub fn create(
    context: cl_context,
    device: cl_device_id,
    flags: cl_command_queue_properties,
    size: Option<u64>,
    properties: Properties,
) -> Result<cl_command_queue> {
    let (context, device) = (handle::get::<Context>(context)?, handle::device(device)?);
    ensure!(
        flags & !(SUPPORTED_FLAGS | CL_QUEUE_ON_DEVICE_DEFAULT) == CL_QUEUE_ON_DEVICE
            && flags & REQUIRED_FLAGS == REQUIRED_FLAGS,
        CL_INVALID_VALUE,
        "{flags:#x} are not valid properties of a device queue, which must be out of order"
    );
    let size = size.map_or(limits::PREFERRED_DEVICE_QUEUE_SIZE, |size| size as usize);
    let [profiling, is_default] =
        [CL_QUEUE_PROFILING_ENABLE, CL_QUEUE_ON_DEVICE_DEFAULT].map(|flag| flags & flag != 0);
    let queue = DeviceQueue::new(&context, device, size, profiling, is_default)?;
    // It may be the default queue that exists already.
    let handle = handle::lend_with(&queue, properties);
    handle::retain::<DeviceQueue>(handle)?;
    Ok(handle)
}

#[entry_point(clSetDefaultDeviceCommandQueue)]
pub fn set_default(
    context: cl_context,
    device: cl_device_id,
    queue: cl_command_queue,
) -> Result<()> {
    let context = handle::get::<Context>(context)?;
    let gpu = context.gpus()[context.index_of(handle::device(device)?)?];
    let queue = handle::get::<DeviceQueue>(queue)?;
    ensure!(
        Arc::ptr_eq(&queue.context, &context) && queue.gpu == gpu,
        CL_INVALID_COMMAND_QUEUE,
        "the queue is for another context or device"
    );
    queue.make_default()
}

pub fn query(queue: &Arc<DeviceQueue>, name: cl_command_queue_info) -> Result<Answer> {
    let flag = |is_set: bool, flag| if is_set { flag } else { 0 };
    Ok(match name {
        CL_QUEUE_CONTEXT => Answer::object(Some(&queue.context)),
        CL_QUEUE_DEVICE => Answer::devices(&[queue.gpu]),
        CL_QUEUE_REFERENCE_COUNT => Answer::references(queue),
        CL_QUEUE_PROPERTIES => Answer::ulong(
            REQUIRED_FLAGS
                | flag(queue.profiling, CL_QUEUE_PROFILING_ENABLE)
                | flag(queue.began_as_default, CL_QUEUE_ON_DEVICE_DEFAULT),
        ),
        CL_QUEUE_PROPERTIES_ARRAY => Answer::properties(queue),
        CL_QUEUE_DEVICE_DEFAULT => Answer::object(queue.context.default_queue(queue.gpu).as_ref()),
        CL_QUEUE_SIZE => Answer::uint(queue.size as cl_uint),
        _ => return Answer::unknown(name),
    })
}
