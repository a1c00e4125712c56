//! Lets the API layer keep its own data with a runtime object.

use std::any::Any;

use crate::brief::Backoff;

/// Data that is dropped with its owner: after the owner's resources, and before the objects that
/// the owner keeps alive.
#[derive(Default)]
pub struct Attachment(spin::once::Once<Box<dyn Any + Send + Sync>, Backoff>);

impl Attachment {
    /// Panics if something of another type is attached.
    pub fn get_or_init<T: Any + Send + Sync>(&self, make: impl FnOnce() -> T) -> &T {
        self.0
            .call_once(|| Box::new(make()))
            .downcast_ref()
            .expect("an object has one type of attachment")
    }
}
