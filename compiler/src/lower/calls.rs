//! Checks and orders a program's call graph.

use std::collections::{HashMap, HashSet};

use inkwell::module::Module;
use inkwell::values::FunctionValue;
use ochre_compiler_interface::Failure;

use crate::job::Job;
use crate::limits;
use crate::llvm::{FunctionExt, ModuleExt, called_function};
use crate::report::Outcome;

/// Refuses recursion, for which LLVM would silently reserve too little stack. Also refuses a
/// function that would grow too large once its calls are inlined.
pub fn check(job: &Job, module: &Module) -> Outcome<()> {
    let refuse = |function: FunctionValue, fault: &str| {
        job.report.message(
            &function.location(),
            "error",
            format!("'{}' {fault}", function.source_name()),
        );
        Failure::Program
    };
    let order = callees_first(module)
        .map_err(|function| refuse(function, "is recursive, which OpenCL does not allow"))?;
    let mut inlined_sizes = HashMap::new();
    for function in order {
        let cost = |instruction| {
            called_function(instruction).and_then(|callee| inlined_sizes.get(&callee).copied())
        };
        let size: u64 =
            function.instructions().map(|instruction| cost(instruction).unwrap_or(1)).sum();
        if size > limits::KERNEL_SIZE {
            return Err(refuse(
                function,
                &format!("has more than {} instructions once inlined", limits::KERNEL_SIZE),
            ));
        }
        // Before gfx9 a guard inlines every function.
        if function.has_flag("alwaysinline") || job.target.version()[0] < 9 {
            inlined_sizes.insert(function, size);
        }
    }
    Ok(())
}

#[derive(PartialEq)]
enum Visit {
    Open,
    Done,
}

/// Deletes the functions that nothing uses. Programs such as hashcat's include far more than they
/// call. The optimiser would delete them too, but only after the linker and the guards have walked
/// through them many times.
pub fn remove_unused(module: &Module) {
    let mut remaining: HashSet<_> = module.definitions().filter(|it| !it.is_kernel()).collect();
    let mut candidates: Vec<_> = module.definitions().collect();
    while let Some(function) = candidates.pop() {
        if remaining.contains(&function) && !function.is_used() {
            candidates.extend(function.instructions().filter_map(called_function));
            remaining.remove(&function);
            // SAFETY: the module does not use it, and it is no longer in `remaining`.
            unsafe { function.delete() };
        }
    }
}

/// The functions that kernels can reach, each listed after all that it calls. The error is a
/// function that is recursive.
///
/// The search keeps its own stack instead of recursing, since a chain of calls may be long.
pub fn callees_first<'a>(module: &Module<'a>) -> Result<Vec<FunctionValue<'a>>, FunctionValue<'a>> {
    let callees = |function: FunctionValue<'a>| function.instructions().filter_map(called_function);
    let mut visits = HashMap::new();
    let mut order = Vec::new();
    for kernel in module.definitions().filter(|function| function.is_kernel()) {
        visits.insert(kernel, Visit::Open);
        let mut path = vec![(kernel, callees(kernel))];
        while let Some((caller, remaining)) = path.last_mut() {
            let Some(callee) = remaining.next() else {
                visits.insert(*caller, Visit::Done);
                order.push(*caller);
                path.pop();
                continue;
            };
            match visits.get(&callee) {
                Some(Visit::Open) => return Err(callee),
                Some(Visit::Done) => {}
                None => {
                    visits.insert(callee, Visit::Open);
                    path.push((callee, callees(callee)));
                }
            }
        }
    }
    Ok(order)
}
