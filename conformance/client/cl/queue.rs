use bytemuck::Pod;

use super::info::info_method;
use super::{Buffer, Command, Context, Device, Event, Result, check, create, object};
use crate::sys::*;

object!(shared Queue, cl_command_queue, clRetainCommandQueue, clReleaseCommandQueue);

impl Queue {
    /// A queue for kernels to enqueue on.
    pub fn on_device(context: &Context, device: Device, flags: u64, size: u64) -> Result<Self> {
        let flags = flags | CL_QUEUE_ON_DEVICE | CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;
        let properties = [CL_QUEUE_PROPERTIES.into(), flags, CL_QUEUE_SIZE.into(), size];
        Self::with_properties(context, device, &properties)
    }

    pub fn new(
        context: &Context,
        device: Device,
        properties: cl_command_queue_properties,
    ) -> Result<Self> {
        Self::with_properties(context, device, &[CL_QUEUE_PROPERTIES.into(), properties])
    }

    /// `properties` are names and values, without the closing zero.
    pub fn with_properties(context: &Context, device: Device, properties: &[u64]) -> Result<Self> {
        let properties = [properties, &[0, 0]].concat();
        let context = context.raw();
        let device = device.raw();
        let properties = properties.as_ptr().cast();
        // SAFETY: the list is terminated.
        create(|status| unsafe {
            clCreateCommandQueueWithProperties(context, device, properties, status)
        })
        .map(Self)
    }

    /// Starts a command that waits for `events` and yields an event of its own.
    pub fn after(&self, events: &[&Event]) -> Command<'_, Event> {
        Command::new(self, events)
    }

    /// Starts a command with no wait list that asks for no event.
    pub fn enqueue(&self) -> Command<'_, ()> {
        Command::new(self, &[])
    }

    /// Reads a whole buffer, blocking.
    pub fn download<T: Pod>(&self, buffer: &Buffer) -> Result<Vec<T>> {
        let mut values = vec![T::zeroed(); buffer.size() / size_of::<T>()];
        self.enqueue().read(buffer, 0, &mut values)?;
        Ok(values)
    }

    pub fn flush(&self) -> Result<()> {
        // SAFETY: the queue is alive.
        check(unsafe { clFlush(self.0) })
    }

    pub fn finish(&self) -> Result<()> {
        // SAFETY: the queue is alive.
        check(unsafe { clFinish(self.0) })
    }

    info_method!(info, clGetCommandQueueInfo);
}
