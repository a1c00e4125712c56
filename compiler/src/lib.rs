//! `libochre_compiler.so`: OpenCL C, LLVM IR or assembly in, AMDGPU code object out.
//!
//! A request runs as a [`job::Job`]. The [`frontend`] or [`input`] makes a module, [`lower`] makes
//! it whole, and the [`backend`] makes it machine code. The shim contains each job, so that a crash
//! only fails it: `shim/job.h` says how.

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
    let limits = shim::Limits {
        memory: limits::MEMORY,
        largest_block: limits::LARGEST_BLOCK,
        stack: limits::STACK,
        log: limits::LOG_SIZE,
        seconds,
    };
    shim::ochre_run_job(initialize, work, request, limits, log, answer);
}

/// Before the first job, and again after each restart.
extern "C" fn initialize() {
    // Unwinding would run LLVM's destructors on whatever state caused the panic.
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
