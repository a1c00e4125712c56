//! Reads bitcode, IR text and SPIR-V.

use inkwell::module::Module;
use ochre_compiler_interface::Failure;
use serde_bytes::ByteBuf;

use crate::job::Job;
use crate::llvm::{FunctionExt, ModuleExt, TRIPLE};
use crate::report::Outcome;

/// Reads a compiled object or a library. It needs no verifying, since its seal has been checked.
pub fn read_own<'a>(job: &'a Job, bytes: &[u8]) -> Outcome<Module<'a>> {
    job.llvm.parse(bytes, &job.options.source_name).map_err(|fault| {
        job.report.write(fault.as_bytes());
        Failure::InvalidBinary
    })
}

/// Reads what another compiler made, and checks that it suits the device.
pub fn read_foreign<'a>(job: &'a Job, bytes: &[u8]) -> Outcome<Module<'a>> {
    let module = read_own(job, bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes))?;
    check(job, &module).map_err(|fault| job.report.fail(Failure::InvalidBinary, fault))?;
    Ok(module)
}

pub fn read_spirv<'a>(
    job: &'a Job,
    il: &[u8],
    constants: &[(u32, ByteBuf)],
) -> Outcome<Module<'a>> {
    let invalid = |fault: &str| {
        job.report.fail(Failure::Program, format!("the SPIR-V is not valid: {}", fault.trim_end()))
    };
    let options = ochre_spirv::TranslationOptions {
        constants: constants.iter().map(|(id, value)| (*id, &value[..])).collect(),
        correctly_rounded: job.options.correctly_rounded,
        unsafe_math: job.options.unsafe_math,
        uniform_work_groups: job.options.uniform_work_groups,
    };
    let text = ochre_spirv::translate(il, &options).map_err(|fault| invalid(&fault.to_string()))?;
    let text = format!("target triple = \"{TRIPLE}\"\n{text}");
    let module =
        job.llvm.parse(text.as_bytes(), c"<translation>").map_err(|fault| invalid(&fault))?;
    module.verify().map_err(|fault| invalid(&fault.to_string_lossy()))?;
    Ok(module)
}

fn check(job: &Job, module: &Module) -> Result<(), String> {
    let triple = module.get_triple().as_str().to_string_lossy().into_owned();
    if !triple.is_empty() && !triple.starts_with(TRIPLE) {
        return Err(format!("the IR is for {triple}; build it with --target={TRIPLE}"));
    }
    module
        .verify()
        .map_err(|fault| format!("the IR is not valid: {}", fault.to_string_lossy().trim_end()))?;
    let device = job.target.processor;
    let mut processors =
        module.definitions().filter_map(|function| function.attribute("target-cpu"));
    if let Some(other) =
        processors.find(|name| name != device && !name.is_empty() && !name.contains("generic"))
    {
        return Err(format!(
            "the IR is for {other}, but the device is {device}; build it with -mcpu={device}"
        ));
    }
    Ok(())
}
