//! Owned OpenCL objects. Each is released when dropped, and retained when cloned.

mod buffer;
mod command;
mod command_buffer;
mod context;
mod device;
mod error;
mod event;
mod info;
mod kernel;
mod program;
mod queue;

pub use buffer::Buffer;
pub use command::{Command, Mapping, Range, Receipt, Rectangle, Transfer};
pub use command_buffer::CommandBuffer;
pub use context::Context;
pub use device::{Device, Platform};
pub use error::{Error, Result, check, create};
pub use event::{Event, UserEvent};
pub use info::Info;
pub use kernel::{Argument, Kernel, Local, Value};
pub use program::Program;
pub use queue::Queue;

/// Declares a type that owns one reference to an OpenCL object. With `shared`, several threads may
/// use it at once.
macro_rules! object {
    ($name:ident, $handle:ty, $retain:ident, $release:ident) => {
        #[derive(Debug, PartialEq, Eq)]
        #[repr(transparent)]
        pub struct $name($handle);

        // SAFETY: OpenCL objects may be used from any thread.
        unsafe impl Send for $name {}

        impl $name {
            /// # Safety
            /// The caller gives up one reference to a live object.
            pub unsafe fn from_raw(handle: $handle) -> Self {
                Self(handle)
            }

            pub fn raw(&self) -> $handle {
                self.0
            }
        }

        impl Clone for $name {
            fn clone(&self) -> Self {
                // SAFETY: `self` keeps the object alive.
                super::check(unsafe { $retain(self.0) }).expect("a live object can be retained");
                Self(self.0)
            }
        }

        impl Drop for $name {
            fn drop(&mut self) {
                // SAFETY: `self` owns this reference.
                let released = super::check(unsafe { $release(self.0) });
                assert!(
                    released.is_ok() || std::thread::panicking(),
                    "{}: {released:?}",
                    stringify!($release)
                );
            }
        }
    };
    (shared $name:ident, $handle:ty, $retain:ident, $release:ident) => {
        super::object!($name, $handle, $retain, $release);

        // SAFETY: every call on an object other than a kernel is thread-safe.
        unsafe impl Sync for $name {}
    };
}
use object;

/// Gives the length and the pointer of a list. OpenCL requires the pointer of an empty list to be
/// null.
fn list<T>(items: &[T]) -> (u32, *const T) {
    (items.len() as u32, if items.is_empty() { std::ptr::null() } else { items.as_ptr() })
}

fn c_string(text: &str) -> std::ffi::CString {
    std::ffi::CString::new(text).expect("the text holds no NUL")
}
