//! `libochre_compiler.so`: OpenCL C, LLVM IR or assembly in, AMDGPU code object out.
//!
//! Each request runs as a [`job::Job`], in three steps:
//!
//! 1. [`frontend`] (for OpenCL C) or [`input`] (for IR and SPIR-V) makes an LLVM module.
//! 2. [`lower`] checks it, and links in `printf` and the built-in functions.
//! 3. [`backend`] optimises it, and makes a code object.
//!
//! The C++ under `shim/` supplies what LLVM's C interface lacks. It also runs each job on a thread
//! and a heap of its own, so that a crash fails only that job: `shim/job.h` says how. The C++ under
//! `guards/` works around LLVM's miscompiles, and that under `checks/` adds the code for
//! `ochre run --check`.

mod backend;
mod disassemble;
mod export;
mod frontend;
mod input;
mod job;
mod limits;
mod llvm;
mod lower;
mod report;
mod shim;
mod temps;

use ochre_compiler_interface::foreign::{Bytes, Sink};
use ochre_compiler_interface::{EntryPoint, Failure, Request};

use crate::report::Report;

const _: EntryPoint = ochre_compiler_run_job;

/// See [`EntryPoint`].
///
/// This runs on the application's thread, perhaps while the library restarts. So it must not
/// allocate, panic or use a static variable.
#[unsafe(no_mangle)]
pub extern "C" fn ochre_compiler_run_job(request: Bytes, seconds: u64, log: Sink, answer: Sink) {
    let limits = shim::JobLimits {
        memory: limits::MEMORY,
        largest_block: limits::LARGEST_BLOCK,
        stack: limits::STACK,
        log: limits::LOG_SIZE,
        seconds,
    };
    shim::ochre_run_job(initialize, work, request, limits, log, answer);
}

/// Runs before the first job, and again after each restart of the library.
extern "C" fn initialize() {
    // A panic abandons the job. Unwinding would run LLVM's destructors on the state that caused it.
    std::panic::set_hook(Box::new(|panic| {
        shim::ochre_abandon(
            format!("the compiler failed, which is a bug in Ochre: {panic}").as_bytes().into(),
        )
    }));
    shim::ochre_initialize_process();
    backend::initialize();
}

extern "C" fn work(request: Bytes, mut answer: Sink) {
    let report = Report::default();
    let binary = match rmp_serde::from_slice::<Request>(request.get()) {
        Ok(request) => job::run(&request, &report),
        Err(_) => {
            Err(report.fail(Failure::Program, "the compiler is from another version of Ochre"))
        }
    };
    answer.send(&job::serialize(&report.into_response(binary)));
}
