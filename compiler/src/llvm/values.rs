//! Queries on LLVM's modules, functions and calls.

use std::ffi::{CStr, c_char};

use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::module::Module;
use inkwell::values::{AsValueRef, BasicValueEnum, FunctionValue, GlobalValue, InstructionValue};
use llvm_sys::LLVMCallConv::LLVMAMDGPUKERNELCallConv;
use llvm_sys::bit_writer::LLVMWriteBitcodeToMemoryBuffer;
use llvm_sys::core::*;
use llvm_sys::prelude::{LLVMMemoryBufferRef, LLVMValueRef};

pub trait ModuleExt<'a> {
    /// The functions that have a body.
    fn definitions(&self) -> impl Iterator<Item = FunctionValue<'a>>;
    fn instructions(&self) -> impl Iterator<Item = InstructionValue<'a>>;
    /// Functions and variables.
    fn symbols(&self) -> impl Iterator<Item = GlobalValue<'a>>;
    /// The assembly at file scope, and that of each call.
    fn assembly_texts(&self) -> impl Iterator<Item = &[u8]>;
    fn duplicate(&self) -> Self;
    fn to_text(&self) -> Vec<u8>;
    fn to_bitcode(&self) -> Vec<u8>;
}

impl<'a> ModuleExt<'a> for Module<'a> {
    fn definitions(&self) -> impl Iterator<Item = FunctionValue<'a>> {
        self.get_functions().filter(|function| !function.as_global_value().is_declaration())
    }

    fn instructions(&self) -> impl Iterator<Item = InstructionValue<'a>> {
        self.get_functions().flat_map(FunctionExt::instructions)
    }

    fn symbols(&self) -> impl Iterator<Item = GlobalValue<'a>> {
        self.get_functions().map(FunctionValue::as_global_value).chain(self.get_globals())
    }

    fn assembly_texts(&self) -> impl Iterator<Item = &[u8]> {
        // SAFETY: the module and its context own the texts.
        let at_file_scope =
            unsafe { borrow_text(|length| LLVMGetModuleInlineAsm(self.as_mut_ptr(), length)) };
        // SAFETY: the callee is inline assembly, whose text the context owns.
        let of_call = |call: InstructionValue| unsafe {
            borrow_text(|length| {
                LLVMGetInlineAsmAsmString(LLVMGetCalledValue(call.as_value_ref()), length)
            })
        };
        self.instructions()
            .filter(|&call| is_inline_assembly(call))
            .map(of_call)
            .chain([at_file_scope])
    }

    fn duplicate(&self) -> Self {
        // SAFETY: the copy is new, and in the same context.
        unsafe { Module::new(LLVMCloneModule(self.as_mut_ptr())) }
    }

    fn to_text(&self) -> Vec<u8> {
        self.print_to_string().to_bytes().to_vec()
    }

    fn to_bitcode(&self) -> Vec<u8> {
        // SAFETY: the buffer is new, so nothing else owns it.
        unsafe { take_buffer(LLVMWriteBitcodeToMemoryBuffer(self.as_mut_ptr())) }
    }
}

pub trait FunctionExt<'a>: Copy {
    fn is_kernel(self) -> bool;
    fn is_used(self) -> bool;
    fn instructions(self) -> impl Iterator<Item = InstructionValue<'a>>;
    fn attribute(self, key: &str) -> Option<String>;
    fn set_attribute(self, key: &str, value: &str);
    /// Whether it has an attribute that takes no value, such as `noinline`.
    fn has_flag(self, name: &str) -> bool;
    /// Where it is declared, or an empty string.
    fn location(self) -> String;
    /// Its name in the source, as far as that can be told.
    fn source_name(self) -> String;
}

impl<'a> FunctionExt<'a> for FunctionValue<'a> {
    fn is_kernel(self) -> bool {
        self.get_call_conventions() == LLVMAMDGPUKERNELCallConv as u32
    }

    fn is_used(self) -> bool {
        // SAFETY: the function is alive.
        !unsafe { LLVMGetFirstUse(self.as_value_ref()) }.is_null()
    }

    fn instructions(self) -> impl Iterator<Item = InstructionValue<'a>> {
        self.get_basic_block_iter().flat_map(|block| block.get_instructions())
    }

    fn attribute(self, key: &str) -> Option<String> {
        Some(
            self.get_string_attribute(AttributeLoc::Function, key)?
                .get_string_value()
                .to_string_lossy()
                .into(),
        )
    }

    fn set_attribute(self, key: &str, value: &str) {
        self.add_attribute(
            AttributeLoc::Function,
            self.get_type().get_context().create_string_attribute(key, value),
        );
    }

    fn has_flag(self, name: &str) -> bool {
        self.get_enum_attribute(AttributeLoc::Function, Attribute::get_named_enum_kind_id(name))
            .is_some()
    }

    fn location(self) -> String {
        super::metadata::function_location(self).unwrap_or_default()
    }

    fn source_name(self) -> String {
        let name = self.get_name().to_string_lossy();
        let unmangled = name.strip_prefix("_Z").and_then(|rest| {
            let (length, rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit())?);
            rest.get(..length.parse().ok()?)
        });
        // Clang moves a kernel's body into a function with this prefix.
        unmangled.unwrap_or(&name).trim_start_matches("__clang_ocl_kern_imp_").into()
    }
}

/// What an instruction calls, if it is a call.
fn callee(instruction: InstructionValue) -> Option<LLVMValueRef> {
    let value = instruction.as_value_ref();
    // SAFETY: the instruction is alive, and is asked for its callee only if it is a call.
    unsafe { (!LLVMIsACallInst(value).is_null()).then(|| LLVMGetCalledValue(value)) }
}

pub fn called_function(instruction: InstructionValue<'_>) -> Option<FunctionValue<'_>> {
    let callee = callee(instruction)?;
    // SAFETY: the callee is alive, and is wrapped only if it is a function.
    unsafe { if LLVMIsAFunction(callee).is_null() { None } else { FunctionValue::new(callee) } }
}

pub fn is_inline_assembly(instruction: InstructionValue) -> bool {
    // SAFETY: the callee is alive.
    callee(instruction).is_some_and(|callee| !unsafe { LLVMIsAInlineAsm(callee) }.is_null())
}

/// The constraints of a call of inline assembly, such as `=v,s,~{memory}`.
pub fn assembly_constraints(call: InstructionValue) -> Option<String> {
    if !is_inline_assembly(call) {
        return None;
    }
    let assembly = callee(call)?;
    // SAFETY: it is inline assembly, and its context owns the text.
    let text = unsafe { borrow_text(|length| LLVMGetInlineAsmConstraintString(assembly, length)) };
    Some(String::from_utf8_lossy(text).into())
}

pub fn is_indirect_call(instruction: InstructionValue) -> bool {
    callee(instruction).is_some()
        && called_function(instruction).is_none()
        && !is_inline_assembly(instruction)
}

/// The operands that are values. Inkwell's own list panics on the others, such as metadata and
/// tokens.
pub fn operand_values(
    instruction: InstructionValue<'_>,
) -> impl Iterator<Item = BasicValueEnum<'_>> {
    use llvm_sys::LLVMTypeKind::*;
    // SAFETY: each index is in range, and only a value of a type that inkwell knows is wrapped.
    (0..instruction.get_num_operands()).filter_map(move |index| unsafe {
        let operand = LLVMGetOperand(instruction.as_value_ref(), index);
        match LLVMGetTypeKind(LLVMTypeOf(operand)) {
            LLVMVoidTypeKind
            | LLVMLabelTypeKind
            | LLVMFunctionTypeKind
            | LLVMMetadataTypeKind
            | LLVMTokenTypeKind
            | LLVMX86_AMXTypeKind
            | LLVMTargetExtTypeKind => None,
            _ => Some(BasicValueEnum::new(operand)),
        }
    })
}

pub fn call_arguments(call: InstructionValue<'_>) -> Vec<BasicValueEnum<'_>> {
    let mut operands: Vec<_> = operand_values(call).collect();
    // The callee is the last.
    operands.pop();
    operands
}

/// The text of a constant array of characters, up to its first zero.
pub fn constant_string(pointer: BasicValueEnum) -> Option<Vec<u8>> {
    // SAFETY: each value is alive, and is asked only what its kind can answer.
    let text = unsafe {
        let variable = LLVMIsAGlobalVariable(pointer.as_value_ref());
        if variable.is_null() {
            return None;
        }
        let content = LLVMGetInitializer(variable);
        if content.is_null()
            || LLVMIsGlobalConstant(variable) == 0
            || LLVMIsAConstantDataArray(content).is_null()
            || LLVMIsConstantString(content) == 0
        {
            return None;
        }
        borrow_text(|length| LLVMGetAsString(content, length))
    };
    text.split(|&byte| byte == 0).next().map(<[u8]>::to_vec)
}

/// # Safety
/// `get` returns null, or text of the length that it stores, which lives for `'a`.
unsafe fn borrow_text<'a>(get: impl FnOnce(&mut usize) -> *const c_char) -> &'a [u8] {
    let mut length = 0;
    let text = get(&mut length);
    if text.is_null() {
        return &[];
    }
    // SAFETY: `get` returned text of this length, which lives for `'a`.
    unsafe { std::slice::from_raw_parts(text.cast(), length) }
}

/// # Safety
/// The caller owns the buffer, and gives it up.
pub unsafe fn take_buffer(buffer: LLVMMemoryBufferRef) -> Vec<u8> {
    // SAFETY: the caller gave the buffer up, so it is valid here and freed only here.
    unsafe {
        let bytes = std::slice::from_raw_parts(
            LLVMGetBufferStart(buffer).cast(),
            LLVMGetBufferSize(buffer),
        )
        .to_vec();
        LLVMDisposeMemoryBuffer(buffer);
        bytes
    }
}

/// # Safety
/// The caller owns this message from LLVM, and gives it up.
pub unsafe fn take_message(message: *mut c_char) -> Vec<u8> {
    // SAFETY: the caller gave the message up, so it is valid here and freed only here.
    unsafe {
        let bytes = CStr::from_ptr(message).to_bytes().to_vec();
        LLVMDisposeMessage(message);
        bytes
    }
}
