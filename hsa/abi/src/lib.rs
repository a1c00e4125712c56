//! The C interface of AMD's HSA runtime (ROCr), under its C names.
//!
//! This is all that the runtime and the emulator share, and `tests/headers.rs` holds it against
//! AMD's headers. An enumeration is an integer type and constants, since a newer library may return
//! values that we do not know.

#![no_std]
#![allow(non_camel_case_types, non_upper_case_globals)]

/// Declares C enumerations, and lists their constants by name in `CONSTANTS`.
macro_rules! c_enums {
    ($($name:ident { $($constant:ident = $value:expr,)* })*) => {
        $(
            pub type $name = u32;
            $(pub const $constant: $name = $value;)*
        )*
        pub(crate) const CONSTANTS: &[(&core::ffi::CStr, u32)] =
            &[$($((crate::c_string(concat!(stringify!($constant), "\0")), $constant),)*)*];
    };
}

mod amd_enums;
mod core_enums;
mod descriptor;
mod functions;
mod images;
mod packets;
mod types;

use core::ffi::CStr;

pub use amd_enums::*;
pub use core_enums::*;
pub use descriptor::*;
pub use images::*;
pub use packets::*;
pub use types::*;

/// The name and value of every enumeration constant.
pub fn constants() -> impl Iterator<Item = (&'static CStr, u32)> {
    core_enums::CONSTANTS.iter().chain(amd_enums::CONSTANTS).chain(images::CONSTANTS).copied()
}

const fn c_string(terminated: &str) -> &CStr {
    match CStr::from_bytes_with_nul(terminated.as_bytes()) {
        Ok(string) => string,
        Err(_) => panic!("a name has one terminator"),
    }
}
