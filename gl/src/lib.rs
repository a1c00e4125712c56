//! Reads and writes an application's OpenGL objects.
//!
//! Each [`ShareGroup`] has a GL context of its own, which shares the application's objects and is
//! current on a thread of its own. So the application's GL state and current context never change,
//! and any thread may call. The GL libraries are loaded when an application first names a context.

/// Returns an [`Error`] with the code of this name.
macro_rules! refuse {
    ($code:ident, $($message:tt)+) => {
        return Err($crate::Error { code: opencl_sys::$code, message: format!($($message)+) })
    };
}

/// Declares a table of C functions, which `load` finds by name.
macro_rules! functions {
    ($table:ident { $($name:ident($($parameter:ty),*) $(-> $result:ty)?;)* }) => {
        #[allow(non_snake_case, reason = "the C names")]
        pub struct $table {
            $(pub $name: unsafe extern "C" fn($($parameter),*) $(-> $result)?,)*
        }

        impl $table {
            /// # Safety
            /// `find` gives null, or the function of that name, which stays loaded.
            #[allow(clippy::missing_transmute_annotations, reason = "the field has the type")]
            pub unsafe fn load(
                find: impl Fn(&std::ffi::CStr) -> $crate::Pointer,
            ) -> $crate::Result<Self> {
                Ok(Self {$($name: {
                    let name = concat!(stringify!($name), "\0").as_bytes();
                    let name = std::ffi::CStr::from_bytes_with_nul(name).unwrap_or_default();
                    let address = find(name);
                    if address.is_null() {
                        refuse!(CL_INVALID_OPERATION, "the GL driver lacks {}", stringify!($name));
                    }
                    // SAFETY: it is the function of this name, whose C type the table states.
                    unsafe { std::mem::transmute(address) }
                },)*})
            }
        }
    };
}

mod api;
mod copy;
mod describe;
mod egl;
mod exit;
mod formats;
mod glx;
mod group;

use std::ffi::{CStr, c_void};

pub use describe::{Content, Object, Source};
pub use group::{ContextName, ShareGroup};

type Pointer = *mut c_void;

/// An OpenCL error code with the sentence that explains it.
#[derive(Clone, Debug)]
pub struct Error {
    pub code: i32,
    pub message: String,
}

pub type Result<T> = std::result::Result<T, Error>;

/// Loads a library for good, and returns a look-up of its symbols.
fn open(name: &str) -> Result<impl Fn(&CStr) -> Pointer + use<>> {
    // SAFETY: these are the system's libraries, which an application with a GL context has loaded.
    let library = match unsafe { libloading::Library::new(name) } {
        Ok(library) => &*Box::leak(Box::new(library)),
        Err(cause) => refuse!(CL_INVALID_OPERATION, "{name} could not be loaded: {cause}"),
    };
    // SAFETY: only the symbol's address is taken.
    Ok(|name: &CStr| unsafe { library.get::<Pointer>(name) }.map_or(Pointer::default(), |it| *it))
}
