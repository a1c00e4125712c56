//! What a library must mind inside someone else's process.
//!
//! The driver and the emulator both use this crate. It knows nothing about GPUs.

pub mod file;
pub mod float_mode;
pub mod reserve;
pub mod termination;
pub mod thread;
