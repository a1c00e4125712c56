//! Links the built-in functions that a program uses.

use std::collections::HashSet;

use inkwell::module::{Linkage, Module};

use super::Mode;
use crate::job::Job;
use crate::llvm::{FunctionExt, ModuleExt};
use crate::report::Outcome;

/// LLVM's intrinsics that the GPU lacks, or has only as a rough approximation.
const NEVER_NATIVE: &[&str] =
    &["acos", "asin", "atan", "atan2", "cos", "cosh", "pow", "sin", "sinh", "tan", "tanh"];
/// Those that it lacks only in double precision.
const NATIVE_BELOW_DOUBLE: &[&str] = &["exp", "exp10", "exp2", "log", "log10", "log2"];

/// Marks the program's functions for the guards. One that overloads a built-in with the same
/// parameters is renamed, or the library's functions would call it too.
pub fn set_own_functions_apart(module: &Module) {
    for function in module.definitions() {
        function.set_attribute("ochre-own", "");
        let name = function.get_name().to_string_lossy().into_owned();
        if !function.is_kernel() && ochre_builtins::find(&name).is_some() {
            function.as_global_value().set_name(&format!("{name}.own"));
        }
    }
}

pub fn link(job: &Job, module: &Module, mode: &Mode) -> Outcome<()> {
    replace_math_intrinsics(module);
    // Each module may need more, from itself or from another.
    let mut tried = HashSet::new();
    loop {
        let declared = module.symbols().filter(|symbol| symbol.is_declaration());
        let names =
            declared.filter_map(|symbol| symbol.get_name().to_str().ok().map(str::to_owned));
        let new_names = names.filter(|name| tried.insert(name.clone()));
        let mut seen = HashSet::new();
        let needed: Vec<_> = new_names
            .filter_map(|name| ochre_builtins::find(&name))
            .filter(|part| seen.insert(part.as_ptr()))
            .collect();
        if needed.is_empty() {
            break;
        }
        for part in needed {
            job.llvm.link(module, job.llvm.open_lazily(part)?)?;
        }
    }
    define_controls(job, module, mode);
    Ok(())
}

pub fn define_controls(job: &Job, module: &Module, mode: &Mode) {
    for variable in module.get_globals().filter(|variable| variable.is_declaration()) {
        if let Some(value) = mode.control(variable.get_name().to_bytes(), &job.target) {
            variable.set_initializer(&job.llvm.context().i32_type().const_int(value.into(), false));
            variable.set_constant(true);
            variable.set_linkage(Linkage::Internal);
        }
    }
}

/// This comes before linking, since the library's `native_` functions want the approximations.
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
