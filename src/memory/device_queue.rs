//! Queues to which kernels add commands.
//!
//! Each launch that can reach a device queue has room of its own for it, so launches from different
//! host queues never meet there.

use std::sync::{Arc, Weak};

use super::Context;
use crate::attachment::Attachment;
use crate::device::{Block, Device, Gpu};
use crate::error::Result;
use crate::limits::MAX_DEVICE_QUEUE_SIZE;
use crate::lock::Mutex;

pub struct DeviceQueue {
    pub gpu: &'static Gpu,
    /// The most bytes that its commands may take before they have started.
    pub size: usize,
    pub profiling: bool,
    /// Whether it was created as the default queue. It need not still be that.
    pub began_as_default: bool,
    /// The memory of a launch that has ended, for the next, since locking host pages is slow.
    pub(crate) spare: Mutex<Option<Block>>,
    pub attachment: Attachment,
    pub context: Arc<Context>,
}

/// One for each device of a context.
pub(super) struct DefaultQueues(Mutex<Vec<Weak<DeviceQueue>>>);

impl DefaultQueues {
    pub fn new(devices: usize) -> Self {
        Self(Mutex::leaf((0..devices).map(|_| Weak::new()).collect()))
    }
}

impl DeviceQueue {
    /// With `is_default`, this gives the device's default queue if it has one already.
    pub fn new(
        context: &Arc<Context>,
        device: &Device,
        size: usize,
        profiling: bool,
        is_default: bool,
    ) -> Result<Arc<Self>> {
        let index = context.index_of(device)?;
        ensure!(
            (1..=MAX_DEVICE_QUEUE_SIZE).contains(&size),
            CL_INVALID_VALUE,
            "the queue's size is {size}, not from 1 to {MAX_DEVICE_QUEUE_SIZE} bytes"
        );
        let queue = Arc::new(Self {
            gpu: context.gpus()[index],
            size,
            profiling,
            began_as_default: is_default,
            spare: Mutex::leaf(None),
            attachment: Attachment::default(),
            context: context.clone(),
        });
        if is_default {
            let mut defaults = context.default_queues.0.lock();
            if let Some(existing) = defaults[index].upgrade() {
                return Ok(existing);
            }
            defaults[index] = Arc::downgrade(&queue);
        }
        Ok(queue)
    }

    pub fn make_default(self: &Arc<Self>) -> Result<()> {
        let index = self.context.index_of(self.gpu.device())?;
        self.context.default_queues.0.lock()[index] = Arc::downgrade(self);
        Ok(())
    }
}

impl Context {
    pub fn default_queue(&self, gpu: &Gpu) -> Option<Arc<DeviceQueue>> {
        let index = self.index_of(gpu.device()).ok()?;
        self.default_queues.0.lock()[index].upgrade()
    }
}
