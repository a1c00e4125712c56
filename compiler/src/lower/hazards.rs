//! Refuses, with a message, instructions on which LLVM would crash or never finish.

use inkwell::module::Module;
use inkwell::types::{AnyTypeEnum, BasicTypeEnum};
use inkwell::values::{FunctionValue, InstructionOpcode, InstructionValue};
use ochre_compiler_interface::Failure;

use crate::job::Job;
use crate::limits::VECTOR_LANES;
use crate::llvm::{
    FunctionExt, ModuleExt, assembly_constraints, assembly_locations, call_arguments,
    called_function, operand_values, space,
};
use crate::report::Outcome;

pub fn check(job: &Job, module: &Module) -> Outcome<()> {
    for function in module.definitions() {
        for instruction in function.instructions() {
            let Some(fault) = hazard(job, instruction) else { continue };
            let line = assembly_locations(job.llvm.context(), instruction).into_iter().next();
            let message = format!("'{}' {fault}", function.source_name());
            job.report.message(&line.unwrap_or_else(|| function.location()), "error", message);
            return Err(Failure::Program);
        }
    }
    Ok(())
}

/// What is wrong with the instruction, as the rest of a sentence about its function.
fn hazard(job: &Job, instruction: InstructionValue) -> Option<String> {
    let accesses_resource = |operand| {
        let pointer = instruction.get_operand(operand)?.value()?.into_pointer_value();
        let is_resource = pointer.get_type().get_address_space() == space::BUFFER_RESOURCE.into();
        is_resource.then(|| "uses a buffer resource as an address".into())
    };
    // Looking at operands is enough: a vector that is nobody's operand is dead code.
    let mut types = operand_values(instruction).map(|value| value.get_type());
    if types.any(
        |ty| matches!(ty, BasicTypeEnum::VectorType(vector) if vector.get_size() > VECTOR_LANES),
    ) {
        return Some(format!("uses a vector of more than {VECTOR_LANES} elements"));
    }
    match instruction.get_opcode() {
        InstructionOpcode::Load => accesses_resource(0),
        InstructionOpcode::Store => accesses_resource(1),
        InstructionOpcode::Call => match called_function(instruction) {
            Some(callee) if callee.get_intrinsic_id() != 0 => {
                let is_gone =
                    callee.get_name().to_bytes().starts_with(b"llvm.amdgcn.buffer.wbinvl1");
                (is_gone && job.target.version()[0] >= 10)
                    .then(|| format!("uses buffer_wbinvl1, which {} lacks", job.target))
            }
            Some(callee) => mismatched_call(instruction, callee),
            None => mismatched_register(job, instruction),
        },
        _ => None,
    }
}

/// SPIR-V passes a structure by its address, and OpenCL C passes a small one in registers. LLVM
/// would link such a call to such a function without complaint.
fn mismatched_call(call: InstructionValue, callee: FunctionValue) -> Option<String> {
    let is_address = |ty| match ty {
        BasicTypeEnum::PointerType(ty) => ty.get_address_space() == space::PRIVATE.into(),
        _ => false,
    };
    let given: Vec<_> =
        call_arguments(call).into_iter().map(|argument| is_address(argument.get_type())).collect();
    let taken: Vec<_> =
        callee.get_param_iter().map(|parameter| is_address(parameter.get_type())).collect();
    let fits = callee.get_type().is_var_arg()
        || given.iter().chain(&taken).all(|is| !is)
        || given == taken;
    if fits {
        return None;
    }
    let advice = "between SPIR-V and OpenCL C, pass a structure by pointer";
    Some(format!(
        "calls '{}', which is defined with other parameters; {advice}",
        callee.source_name()
    ))
}

/// Checks that each register named in inline assembly's constraints can hold its operand. LLVM
/// checks that only for numbered registers that the GPU has.
fn mismatched_register(job: &Job, call: InstructionValue) -> Option<String> {
    let constraints = assembly_constraints(call)?;
    let mut results = match call.get_type() {
        AnyTypeEnum::StructType(results) => results.get_field_types(),
        result => result.try_into().into_iter().collect(),
    }
    .into_iter();
    let mut arguments = call_arguments(call).into_iter().map(|argument| argument.get_type());
    let has_agprs = matches!(job.target.version(), [9, 0, 8 | 10] | [9, 4 | 5, _]);
    constraints.split(',').filter(|constraint| !constraint.starts_with('~')).find_map(
        |constraint| {
            let is_result = constraint.starts_with('=') && !constraint.contains('*');
            let operand = if is_result { results.next() } else { arguments.next() }?;
            let register = constraint.split_once('{')?.1.split_once('}')?.0;
            let width = if matches!(register, "exec" | "vcc" | "flat_scratch") { 64 } else { 32 };
            let fits = match (register.as_bytes(), operand) {
                ([b'v' | b's', b'0'..=b'9' | b'[', ..], _) => true,
                ([b'a', b'0'..=b'9' | b'[', ..], _) => has_agprs,
                (_, BasicTypeEnum::IntType(integer)) => integer.get_bit_width() <= width,
                (_, BasicTypeEnum::FloatType(float)) => float.get_bit_width() <= width,
                _ => false,
            };
            (!fits).then(|| {
                format!("has an assembly operand that '{register}' cannot hold on {}", job.target)
            })
        },
    )
}
