//! Contexts: the devices that share memory, and where their errors and callbacks go.

use std::sync::Arc;

use super::address_space::AddressSpace;
use super::device_queue::DefaultQueues;
use super::gl::Sharing;
use crate::attachment::Attachment;
use crate::callbacks::CallbackQueue;
use crate::device::{Device, Gpu, LossListener};
use crate::error::Result;
use crate::lock;

type ErrorCallback = Box<dyn Fn(&str) + Send + Sync>;

pub struct Context {
    gpus: Vec<&'static Gpu>,
    on_error: Option<ErrorCallback>,
    pub callbacks: Arc<CallbackQueue>,
    pub(crate) address_space: AddressSpace,
    pub(super) default_queues: DefaultQueues,
    pub(crate) gl: Option<Sharing>,
    pub attachment: Attachment,
}

/// One of a context's devices: what a command is made for.
#[derive(Clone, Copy)]
pub struct ContextDevice<'a> {
    pub context: &'a Arc<Context>,
    /// Its place in [`Context::gpus`].
    pub(crate) index: usize,
    pub gpu: &'static Gpu,
}

impl Context {
    /// Starts the devices. One that is named twice counts once.
    pub fn new(
        devices: &[&'static Device],
        on_error: Option<ErrorCallback>,
        gl: Option<Sharing>,
    ) -> Result<Arc<Self>> {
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
            default_queues: DefaultQueues::new(gpus.len()),
            gl,
            gpus,
            on_error,
            callbacks: CallbackQueue::new()?,
            address_space: AddressSpace::new(),
            attachment: Attachment::default(),
        });
        for gpu in &context.gpus {
            gpu.report_loss_to(context.clone());
        }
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
            lock::check_none_held();
            on_error(message);
        }
    }

    /// Adds a call of the application's error callback to the context's callbacks.
    pub(crate) fn report_later(self: &Arc<Self>, message: String) {
        if self.on_error.is_some() {
            let context = self.clone();
            self.callbacks.push(move || context.report(&message));
        }
    }
}

impl LossListener for Context {
    fn device_lost(self: Arc<Self>, message: String) {
        self.report_later(message);
    }
}
