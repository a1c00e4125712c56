//! An emulated AMD GPU.
//!
//! [`device`] is the hardware around the shader core: rings, signals, DMA and threads. [`hsa`] puts
//! it behind the HSA runtime's C interface, and [`kfd`] behind the kernel driver's, for AMD's own
//! runtime to drive. [`strict`] watches a client for what real hardware would not forgive.

mod device;
mod hsa;
mod kfd;
mod settings;
mod spare_memory;
mod strict;

use std::ffi::{c_int, c_void};
use std::fmt::Display;
use std::io::Write;

/// Tells the user what the HSA interface has no words for.
fn report(message: impl Display) {
    // There is nowhere else to complain if stderr is closed.
    let _ = std::io::stderr().write_all(format!("ochre emulator: {message}\n").as_bytes());
}

/// Drops LLVM's exit destructors, which would otherwise run while a worker is still decoding.
#[unsafe(no_mangle)]
extern "C" fn __wrap___cxa_atexit(
    _destructor: *mut c_void,
    _object: *mut c_void,
    _library: *mut c_void,
) -> c_int {
    0
}
