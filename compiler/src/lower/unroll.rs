//! LLVM obeys the count of a `#pragma unroll` however large it is.

use inkwell::module::Module;
use ochre_compiler_interface::Failure;

use crate::job::Job;
use crate::limits::UNROLL_COUNT;
use crate::llvm::{FunctionExt, ModuleExt, loop_hint};
use crate::report::Outcome;

pub fn refuse_excess(job: &Job, module: &Module) -> Outcome<()> {
    for function in module.definitions() {
        let branches = function.get_basic_block_iter().filter_map(|block| block.get_terminator());
        let mut counts = branches.filter_map(|branch| loop_hint(job.llvm.context(), branch, "llvm.loop.unroll.count"));
        if let Some(count) = counts.find(|&count| count > UNROLL_COUNT) {
            let name = function.source_name();
            let message = format!("'{name}' asks to unroll a loop {count} times, and the limit is {UNROLL_COUNT}");
            job.report.message(&function.location(), "error", message);
            return Err(Failure::Program);
        }
    }
    Ok(())
}
