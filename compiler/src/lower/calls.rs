//! The call graph.

use std::collections::HashMap;

use inkwell::module::Module;
use inkwell::values::FunctionValue;
use ochre_compiler_interface::Failure;

use crate::job::Job;
use crate::llvm::{FunctionExt, ModuleExt, called_function};
use crate::report::Outcome;

/// LLVM would compile recursion without a word, and give it too little stack.
pub fn refuse_recursion(job: &Job, module: &Module) -> Outcome<()> {
    let Some(function) = find_recursion(module) else { return Ok(()) };
    let message = format!("'{}' is recursive, which OpenCL does not allow", function.source_name());
    job.report.message(&function.location(), "error", message);
    Err(Failure::Program)
}

#[derive(PartialEq)]
enum Visit {
    Open,
    Done,
}

/// Searches depth first from the kernels, with a stack of its own since a chain of calls may be long.
fn find_recursion<'a>(module: &Module<'a>) -> Option<FunctionValue<'a>> {
    let callees = |function: FunctionValue<'a>| function.instructions().filter_map(called_function);
    let mut visits = HashMap::new();
    for kernel in module.definitions().filter(|function| function.is_kernel()) {
        visits.insert(kernel, Visit::Open);
        let mut path = vec![(kernel, callees(kernel))];
        while let Some((caller, remaining)) = path.last_mut() {
            let Some(callee) = remaining.next() else {
                visits.insert(*caller, Visit::Done);
                path.pop();
                continue;
            };
            match visits.get(&callee) {
                Some(Visit::Open) => return Some(callee),
                Some(Visit::Done) => {}
                None => {
                    visits.insert(callee, Visit::Open);
                    path.push((callee, callees(callee)));
                }
            }
        }
    }
    None
}
