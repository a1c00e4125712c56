//! What higher layers keep for each GPU, for the life of the process.

use std::ops::Deref;
use std::sync::OnceLock;

use super::Gpu;
use crate::error::Result;
use crate::limits::MAX_DEVICES;
use crate::lock::Mutex;

/// One value for each GPU, made at its first use.
pub(crate) struct PerGpu<T>([OnceLock<T>; MAX_DEVICES]);

impl<T> PerGpu<T> {
    pub const fn new() -> Self {
        Self([const { OnceLock::new() }; MAX_DEVICES])
    }

    pub fn of(&self, gpu: &Gpu) -> &OnceLock<T> {
        &self.0[gpu.device().number]
    }
}

/// Resources that are slow to create, and so are used again.
pub(crate) struct Spares<T>(PerGpu<Mutex<Vec<T>>>);

impl<T> Spares<T> {
    pub const fn new() -> Self {
        Self(PerGpu::new())
    }

    /// Lends a spare one, or else a new one.
    pub fn lease(&'static self, gpu: &Gpu, make: impl FnOnce() -> Result<T>) -> Result<Lease<T>> {
        let home = self.0.of(gpu).get_or_init(|| Mutex::leaf(Vec::new()));
        let spare = home.lock().pop();
        Ok(Lease { item: Some(spare.map_or_else(make, Ok)?), home })
    }
}

/// A resource that goes back to its [`Spares`] when it is dropped.
pub(crate) struct Lease<T: 'static> {
    item: Option<T>,
    home: &'static Mutex<Vec<T>>,
}

impl<T> Lease<T> {
    /// Keeps the resource from ever being used again or freed.
    pub fn leak(&mut self) {
        std::mem::forget(self.item.take());
    }
}

impl<T> Deref for Lease<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.item.as_ref().expect("a lease is not used after it is leaked")
    }
}

impl<T> Drop for Lease<T> {
    fn drop(&mut self) {
        self.home.lock().extend(self.item.take());
    }
}
