//! Runs a job so that nothing in it can end the host's process.
//!
//! LLVM cannot unwind. When it meets a fatal error or a limit, the shim jumps out of the job, and no destructor in the
//! job runs. So a job holds no lock while it allocates or calls LLVM, and owns all that it changes except its
//! [`Report`].

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Once;
use std::thread;

use ochre_compiler_interface::{Failure, Response};

use crate::report::{Outcome, Report};
use crate::shim::{self, Budget, Sink};
use crate::{backend, limits};

pub fn run(job: impl Fn(&Report) -> Outcome<Vec<u8>> + Send) -> Response {
    static INITIALIZE: Once = Once::new();
    let mut is_first = false;
    INITIALIZE.call_once(|| {
        is_first = true;
        shim::ochre_initialize_guard();
        shim::ochre_initialize_linker();
        backend::initialize();
    });
    // The caller's stack may be small.
    let thread = thread::Builder::new().name("ochre-build".into()).stack_size(limits::STACK);
    let failed = |reason: String| Report::default().to_abandoned(reason.as_bytes());
    thread::scope(|scope| match thread.spawn_scoped(scope, move || run_here(job)) {
        Ok(thread) => {
            if is_first {
                shim::ochre_populate_heap();
            }
            thread.join().unwrap_or_else(|_| failed("the compiler failed".into()))
        }
        Err(error) => failed(format!("cannot start the compiler's thread: {error}")),
    })
}

fn run_here(job: impl Fn(&Report) -> Outcome<Vec<u8>>) -> Response {
    unsafe extern "C" fn call(work: *mut c_void) {
        // SAFETY: the pointer is to the closure below.
        (unsafe { &mut *work.cast::<&mut dyn FnMut()>() })();
    }
    let report = Report::default();
    let mut binary = Err(Failure::Program);
    let mut work: &mut dyn FnMut() = &mut || {
        binary = catch_unwind(AssertUnwindSafe(|| job(&report)))
            .unwrap_or_else(|_| Err(report.fail(Failure::Program, "the compiler failed; this is a bug in Ochre")));
    };
    let budget = Budget { memory: limits::MEMORY, largest_block: limits::LARGEST_BLOCK, stack: limits::STACK / 4 * 3 };
    let mut log = |text: &[u8]| report.write(text);
    let mut abandoned = None;
    let mut abandon = |reason: &[u8]| abandoned = Some(report.to_abandoned(reason));
    // SAFETY: `call` gets the pointer that it expects. Skipping the job's frames only leaks, as this module requires.
    unsafe { shim::ochre_guard(call, (&raw mut work).cast(), budget, Sink::new(&mut log), Sink::new(&mut abandon)) };
    let Some(response) = abandoned else { return report.into_response(binary) };
    // The shim has freed the job's large blocks, and the report's may be among them.
    std::mem::forget(report);
    response
}
