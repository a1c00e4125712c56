//! Links the built-in functions that a program uses.

use std::collections::HashSet;

use inkwell::module::{Linkage, Module};

use super::CodeSettings;
use crate::job::Job;
use crate::llvm::{FunctionExt, ModuleExt};
use crate::report::Outcome;

/// LLVM's intrinsics that the GPU lacks, or has only as a rough approximation.
const NEVER_NATIVE: &[&str] =
    &["acos", "asin", "atan", "atan2", "cos", "cosh", "pow", "sin", "sinh", "tan", "tanh"];
/// Those that it lacks only in double precision.
const NATIVE_BELOW_DOUBLE: &[&str] = &["exp", "exp10", "exp2", "log", "log10", "log2"];

/// Marks the program's own functions, so that the guards can tell them from the library's.
///
/// A function with the same name and parameters as a built-in is also renamed. Otherwise the
/// library's functions would call it in place of the built-in.
pub fn mark_own_functions(module: &Module) {
    for function in module.definitions() {
        function.set_attribute("ochre-own", "");
        let name = function.get_name().to_string_lossy().into_owned();
        if !function.is_kernel() && ochre_builtins::find(&name).is_some() {
            function.as_global_value().set_name(&format!("{name}.own"));
        }
    }
}

pub fn link(job: &Job, module: &Module, settings: &CodeSettings) -> Outcome<()> {
    replace_math_intrinsics(module);
    // A module of the library may itself call other built-ins, so repeat until nothing is new.
    let mut tried = HashSet::new();
    loop {
        let mut needed: Vec<&[u8]> = Vec::new();
        for symbol in module.symbols().filter(|symbol| symbol.is_declaration()) {
            if let Ok(name) = symbol.get_name().to_str()
                && tried.insert(name.to_owned())
                && let Some(part) = ochre_builtins::find(name)
                && !needed.iter().any(|&other| std::ptr::eq(other, part))
            {
                needed.push(part);
            }
        }
        if needed.is_empty() {
            break;
        }
        for part in needed {
            job.llvm.link(module, job.llvm.open_lazily(part)?)?;
        }
    }
    define_controls(job, module, settings);
    Ok(())
}

/// Defines the constants that `builtins/opencl/include/controls.h` declares.
pub fn define_controls(job: &Job, module: &Module, settings: &CodeSettings) {
    for variable in module.get_globals().filter(|variable| variable.is_declaration()) {
        if let Some(value) = settings.control(variable.get_name().to_bytes(), &job.target) {
            variable.set_initializer(&job.llvm.context().i32_type().const_int(value.into(), false));
            variable.set_constant(true);
            variable.set_linkage(Linkage::Internal);
        }
    }
}

/// Replaces the math intrinsics that the GPU lacks with built-in functions. This must come before
/// linking, because the library's `native_` functions use those intrinsics for their rough results.
fn replace_math_intrinsics(module: &Module) {
    for intrinsic in module
        .get_functions()
        .filter(|function| function.get_intrinsic_id() != 0)
        .collect::<Vec<_>>()
    {
        if let Some(name) =
            builtin_for(&intrinsic.get_name().to_string_lossy(), intrinsic.count_params())
        {
            let declare = || module.add_function(&name, intrinsic.get_type(), None);
            intrinsic.replace_all_uses_with(module.get_function(&name).unwrap_or_else(declare));
        }
    }
}

/// `_Z3powDv4_dS_` for `llvm.pow.v4f64`.
fn builtin_for(intrinsic: &str, arity: u32) -> Option<String> {
    let (name, suffix) = intrinsic.strip_prefix("llvm.")?.split_once('.')?;
    let (lanes, bits) = suffix.split_once('f')?;
    if !(NEVER_NATIVE.contains(&name) || NATIVE_BELOW_DOUBLE.contains(&name) && bits == "64") {
        return None;
    }
    let scalar = match bits {
        "16" => "Dh",
        "32" => "f",
        "64" => "d",
        _ => return None,
    };
    let (first, again) = match lanes {
        "" => (scalar.to_owned(), scalar),
        _ => (format!("Dv{}_{scalar}", lanes.strip_prefix('v')?), "S_"),
    };
    Some(format!("_Z{}{name}{first}{}", name.len(), again.repeat(arity as usize - 1)))
}
