//! Contexts: the devices that share objects, and where their errors are reported.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::memory::{AddressedBuffers, Pointers};
use crate::weak_list::WeakList;
use crate::{Attachment, Device, Gpu, Queue, Result};

type ErrorCallback = Box<dyn Fn(&str) + Send + Sync>;

pub struct Context {
    gpus: Vec<&'static Gpu>,
    on_error: Option<ErrorCallback>,
    pub(crate) pointers: Pointers,
    pub(crate) addressed_buffers: AddressedBuffers,
    pub(crate) queues: Mutex<WeakList<Queue>>,
    pub attachment: Attachment,
}

impl Context {
    /// Starts the devices. One that is named twice counts once.
    pub fn new(devices: &[&'static Device], on_error: Option<ErrorCallback>) -> Result<Arc<Self>> {
        let mut gpus = Vec::new();
        for device in devices {
            let gpu = device.gpu()?;
            if let Some(loss) = gpu.loss() {
                refuse!(CL_DEVICE_NOT_AVAILABLE, "{loss}");
            }
            if !gpus.contains(&gpu) {
                gpus.push(gpu);
            }
        }
        let context = Arc::new(Self {
            gpus,
            on_error,
            pointers: Default::default(),
            addressed_buffers: Default::default(),
            queues: Default::default(),
            attachment: Default::default(),
        });
        context.gpus.iter().for_each(|gpu| gpu.report_loss_to(&context));
        Ok(context)
    }

    pub fn gpus(&self) -> &[&'static Gpu] {
        &self.gpus
    }

    /// The device's place in [`Self::gpus`].
    pub fn index_of(&self, device: &Device) -> Result<usize> {
        let index = self.gpus.iter().position(|gpu| std::ptr::eq(gpu.device(), device));
        index.ok_or_else(|| error!(CL_INVALID_DEVICE, "the device is not part of the context"))
    }

    /// The largest memory object that some device can hold.
    pub fn max_allocation(&self) -> usize {
        self.gpus.iter().map(|gpu| gpu.max_allocation()).max().unwrap_or(0)
    }

    /// Calls the application's error callback on this thread, which must hold no lock.
    pub fn report(&self, message: &str) {
        if let Some(on_error) = &self.on_error {
            on_error(message);
        }
    }

    /// Calls the application's error callback on the callback thread.
    pub(crate) fn report_later(self: &Arc<Self>, message: String) {
        if self.on_error.is_some() {
            let context = self.clone();
            crate::call_back(move || context.report(&message));
        }
    }

    /// Waits for every command enqueued so far.
    pub fn wait_for_queues(&self) {
        let queues: Vec<_> = self.queues.lock().live().collect();
        queues.iter().for_each(|queue| queue.wait());
    }

    /// Has finished commands let go of their objects even if the application never waits for them.
    pub fn retire_in_background(&self) {
        self.gpus.iter().flat_map(|gpu| gpu.rings()).for_each(|ring| ring.watch_all());
    }
}
