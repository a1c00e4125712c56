//! Reads the source locations and the numbers that front ends store as metadata. This uses LLVM's C
//! interface, because inkwell panics on some kinds of operand.

use std::ptr::null_mut;

use inkwell::context::Context;
use inkwell::values::{AsValueRef, FunctionValue, InstructionValue};
use llvm_sys::core::*;
use llvm_sys::prelude::LLVMValueRef;

/// The shim attaches `FILE:LINE:COLUMN` strings under this name: one to a function, one for each
/// line of assembly.
const LOCATIONS: &str = "ochre.locations";

/// A node, string or constant that belongs to a live module. It never leaves this file.
#[derive(Clone, Copy)]
struct MetadataRef(LLVMValueRef);

impl MetadataRef {
    fn attached(context: &Context, instruction: InstructionValue, kind: &str) -> Option<Self> {
        instruction.get_metadata(context.get_kind_id(kind)).map(|node| Self(node.as_value_ref()))
    }

    /// The operands of a node. Anything else has none.
    fn operands(self) -> Vec<Self> {
        // SAFETY: only a node is asked for operands, and the vector has room for them.
        unsafe {
            if LLVMIsAMDNode(self.0).is_null() {
                return Vec::new();
            }
            let mut operands = vec![null_mut(); LLVMGetMDNodeNumOperands(self.0) as usize];
            LLVMGetMDNodeOperands(self.0, operands.as_mut_ptr());
            operands.into_iter().filter(|operand| !operand.is_null()).map(Self).collect()
        }
    }

    fn text(self) -> Option<String> {
        let mut length = 0;
        // SAFETY: LLVM returns null unless it is a string, and else text of that length.
        unsafe {
            let text = LLVMGetMDString(self.0, &mut length);
            if text.is_null() {
                return None;
            }
            Some(
                String::from_utf8_lossy(std::slice::from_raw_parts(text.cast(), length as usize))
                    .into(),
            )
        }
    }
}

pub(super) fn function_location(function: FunctionValue) -> Option<String> {
    first_operand(function, LOCATIONS)?.text()
}

/// The integer in a function's metadata of this kind.
pub fn function_number(function: FunctionValue, kind: &str) -> Option<u32> {
    let operand = first_operand(function, kind)?.0;
    // SAFETY: the operand is alive, and is asked for its value only if it is an integer of 32 bits.
    unsafe {
        let is_number = !LLVMIsAConstantInt(operand).is_null()
            && LLVMGetIntTypeWidth(LLVMTypeOf(operand)) == 32;
        is_number.then(|| LLVMConstIntGetZExtValue(operand) as u32)
    }
}

fn first_operand(function: FunctionValue, kind: &str) -> Option<MetadataRef> {
    let context = function.get_type().get_context();
    let mut count = 0;
    // SAFETY: the function is alive, the indices are below the count, and the copy is freed after
    // its last use.
    let node = unsafe {
        let entries = LLVMGlobalCopyAllMetadata(function.as_value_ref(), &mut count);
        let is_ours = |&index: &u32| {
            LLVMValueMetadataEntriesGetKind(entries, index) == context.get_kind_id(kind)
        };
        let node = (0..count as u32)
            .find(is_ours)
            .map(|index| LLVMValueMetadataEntriesGetMetadata(entries, index));
        LLVMDisposeValueMetadataEntries(entries);
        MetadataRef(LLVMMetadataAsValue(context.raw(), node?))
    };
    node.operands().first().copied()
}

pub fn assembly_locations(context: &Context, call: InstructionValue) -> Vec<String> {
    let lines =
        MetadataRef::attached(context, call, LOCATIONS).map_or(Vec::new(), MetadataRef::operands);
    lines.into_iter().filter_map(MetadataRef::text).collect()
}
