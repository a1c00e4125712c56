//! What a launch holds for device-side enqueue: the queues that its kernel can reach.

use std::sync::Arc;

use ochre_compiler_interface::family::MOST_QUEUES;

use crate::error::Result;
use crate::memory::{ContextDevice, DeviceQueue};

/// A family is a kernel that the host launched, and all that it enqueues in turn.
#[derive(Clone, Default)]
pub(crate) struct Family {
    /// Kernels know each by its place here, counted from 1.
    pub queues: Vec<Arc<DeviceQueue>>,
    /// 0 if the device has none.
    pub default_queue: u64,
    /// The address of the family's memory, and of the images' descriptors in it. Each run of the
    /// family has its own.
    pub address: u64,
    pub descriptors: u64,
    /// See `ochre_compiler_interface::hidden::OWNER`.
    pub owner: u32,
}

impl Family {
    pub(super) fn new(device: ContextDevice<'_>) -> Self {
        let queues = Vec::from_iter(device.context.default_queue(device.gpu));
        Self { default_queue: queues.len() as u64, queues, ..Self::default() }
    }

    /// Returns the number by which kernels know the queue.
    pub(super) fn add(
        &mut self,
        device: ContextDevice<'_>,
        queue: Arc<DeviceQueue>,
    ) -> Result<u64> {
        ensure!(queue.gpu == device.gpu, CL_INVALID_KERNEL_ARGS, "a queue is for another device");
        if let Some(index) = self.queues.iter().position(|known| Arc::ptr_eq(known, &queue)) {
            return Ok(index as u64 + 1);
        }
        ensure!(
            self.queues.len() < MOST_QUEUES,
            CL_OUT_OF_RESOURCES,
            "a launch can use at most {MOST_QUEUES} device queues, with the default one"
        );
        self.queues.push(queue);
        Ok(self.queues.len() as u64)
    }
}
