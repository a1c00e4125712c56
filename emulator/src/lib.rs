//! An emulated AMD GPU.
//!
//! [`device`] is the hardware around the shader core: rings, signals, DMA and threads. A *front* is
//! an interface through which a program reaches it. There are two: [`hsa`] has the HSA runtime's C
//! functions, and [`kfd`] has the kernel driver's requests, so that AMD's own runtime (ROCr) can
//! drive the GPU. The program that calls a front is its *client*. [`strict`] checks a client for
//! mistakes that only real hardware would expose.

mod control;
mod counts;
mod device;
mod hsa;
mod kfd;
mod settings;
mod strict;

use std::ffi::{c_int, c_void};
use std::fmt::Display;
use std::io::Write;

/// Writes a message to stderr, for details that an HSA status code cannot carry.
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

/// A GPU does not stop when its host is out of memory, so the emulator keeps some for itself.
#[global_allocator]
static RESERVE: ochre_guest::reserve::Reserve<4> = ochre_guest::reserve::Reserve::empty();
