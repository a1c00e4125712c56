use std::ffi::{CStr, c_void};

use super::Platform;
use crate::sys::clGetExtensionFunctionAddressForPlatform;

/// The first platform's extension function of this name, which it must have.
pub fn extension_function(name: &CStr) -> *mut c_void {
    // SAFETY: the name is a C string.
    let function = unsafe {
        clGetExtensionFunctionAddressForPlatform(Platform::first().raw(), name.as_ptr().cast_mut())
    };
    assert!(!function.is_null(), "the platform has no {name:?}");
    function
}

/// Calls an extension function whose parameters have the types given with the arguments.
#[macro_export]
macro_rules! extension {
    ($name:literal($($argument:expr => $type:ty),*) -> $result:ty) => {{
        let function = $crate::extension_function($name);
        // SAFETY: the caller gives the extension's types, and arguments that are valid or must be
        // refused.
        #[allow(clippy::macro_metavars_in_unsafe)]
        unsafe {
            std::mem::transmute::<*mut std::ffi::c_void, unsafe extern "C" fn($($type),*) -> $result>(function)($($argument),*)
        }
    }};
}
