//! Works around a miscompile on gfx8.
//!
//! To fold a literal into a saturating 32-bit add or subtract, LLVM 22 picks an encoding that cannot saturate. Passing
//! the operands through empty assembly leaves it no literal to fold.

use inkwell::module::Module;
use inkwell::types::BasicType;

use crate::llvm::{ModuleExt, call_arguments, called_function};

fn is_affected(name: &[u8]) -> bool {
    (name.starts_with(b"llvm.uadd.sat.") || name.starts_with(b"llvm.usub.sat.")) && name.ends_with(b"i32")
}

pub fn hide_operands(module: &Module) {
    let context = module.get_context();
    let builder = context.create_builder();
    let calls: Vec<_> = module
        .instructions()
        .filter(|&call| called_function(call).is_some_and(|callee| is_affected(callee.get_name().to_bytes())))
        .collect();
    for call in calls {
        builder.position_before(&call);
        for (position, operand) in (0..).zip(call_arguments(call)) {
            let signature = operand.get_type().fn_type(&[operand.get_type().into()], false);
            let nothing = context.create_inline_asm(signature, String::new(), "=v,0".into(), false, false, None, false);
            let hidden = builder.build_indirect_call(signature, nothing, &[operand.into()], "");
            call.set_operand(position, hidden.expect("the builder has a position").try_as_basic_value().unwrap_basic());
        }
    }
}
