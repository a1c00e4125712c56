//! Lets the API layer keep its own data with a runtime object.

use std::any::Any;
use std::sync::OnceLock;

/// Data that is dropped with its owner.
///
/// An owner declares it after its resources and before the objects that it keeps alive. So a
/// buffer's destructor callback is queued when its memory is free, and before its context's.
#[derive(Default)]
pub struct Attachment(OnceLock<Box<dyn Any + Send + Sync>>);

impl Attachment {
    /// Panics if something of another type is attached.
    pub fn get_or_init<T: Any + Send + Sync>(&self, make: impl FnOnce() -> T) -> &T {
        let attached = self.0.get_or_init(|| Box::new(make()));
        attached.downcast_ref().expect("an object has one type of attachment")
    }
}
