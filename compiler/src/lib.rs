//! `libochre_compiler.so`: OpenCL C, LLVM IR or assembly in, AMDGPU code object out.
//!
//! A request runs as a [`job::Job`] on a thread of its own, under the [`guard`]. The [`frontend`] or [`input`] makes
//! a module, [`lower`] makes it whole, and the [`backend`] makes it machine code.

mod backend;
mod disassemble;
mod export;
mod frontend;
mod guard;
mod input;
mod job;
mod limits;
mod llvm;
mod lower;
mod report;
mod shim;
mod temps;

use std::ffi::c_void;

use ochre_compiler_interface::{EntryPoint, Reply, Request};

const _: EntryPoint = ochre_compiler_run;

/// See [`EntryPoint`]. A request from another version of Ochre gets an empty reply.
///
/// # Safety
/// `request` points to `length` bytes, and `reply` may be called with `context`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ochre_compiler_run(request: *const u8, length: usize, reply: Reply, context: *mut c_void) {
    // SAFETY: the caller's promise.
    let request = unsafe { std::slice::from_raw_parts(request, length) };
    let answer = || {
        let request: Request = rmp_serde::from_slice(request).ok()?;
        rmp_serde::to_vec(&guard::run(|report| job::run(&request, report))).ok()
    };
    let response = std::panic::catch_unwind(answer).ok().flatten().unwrap_or_default();
    // SAFETY: the caller's promise.
    unsafe { reply(context, response.as_ptr(), response.len()) };
}
