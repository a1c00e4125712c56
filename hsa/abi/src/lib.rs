//! The C interface of AMD's HSA runtime (ROCr), under its C names.
//!
//! This is all that the runtime and the emulator share, and `tests/headers.rs` holds it against AMD's headers.
//! An enumeration is an integer type and constants, since a newer library may return values that we do not know.

#![no_std]
#![allow(non_camel_case_types, non_upper_case_globals)]

/// Declares C enumerations, and lists their constants by name in `CONSTANTS`.
macro_rules! c_enums {
    ($($name:ident { $($constant:ident = $value:expr,)* })*) => {
        $(
            pub type $name = u32;
            $(pub const $constant: $name = $value;)*
        )*
        pub(crate) const CONSTANTS: &[(&str, u32)] = &[$($((stringify!($constant), $constant),)*)*];
    };
}

mod amd_enums;
mod core_enums;
mod descriptor;
mod functions;
mod packets;
mod types;

pub use amd_enums::*;
pub use core_enums::*;
pub use descriptor::*;
pub use packets::*;
pub use types::*;

/// The name and value of every enumeration constant.
pub fn constants() -> impl Iterator<Item = (&'static str, u32)> {
    core_enums::CONSTANTS.iter().chain(amd_enums::CONSTANTS).copied()
}
