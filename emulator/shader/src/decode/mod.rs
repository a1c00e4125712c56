//! Machine code to [`Instruction`]s, by way of LLVM's disassembler: a reading of the encodings that we did not write.

mod syntax;

use std::ffi::{CStr, CString};
use std::sync::Once;

use inkwell::llvm_sys::disassembler::{
    LLVMCreateDisasmCPUFeatures, LLVMDisasmContextRef, LLVMDisasmDispose, LLVMDisasmInstruction,
};
use inkwell::llvm_sys::target;

pub use syntax::{Instruction, Operand, Place};

use crate::{Generation, Processor};

/// The longest encoding, in bytes.
pub const MAX_INSTRUCTION_SIZE: usize = 20;

unsafe extern "C" {
    fn LLVMInitializeAMDGPUDisassembler();
}

/// Registers the parts of LLVM that the decoder and the JIT use, and links no others.
pub fn initialize_llvm() {
    static ONCE: Once = Once::new();
    // SAFETY: nothing else in this crate uses LLVM until this has run.
    ONCE.call_once(|| unsafe {
        target::LLVMInitializeAMDGPUTargetInfo();
        target::LLVMInitializeAMDGPUTargetMC();
        LLVMInitializeAMDGPUDisassembler();
        target::LLVMInitializeX86TargetInfo();
        target::LLVMInitializeX86TargetMC();
        target::LLVMInitializeX86Target();
        target::LLVMInitializeX86AsmPrinter();
    });
}

pub struct Decoder {
    context: LLVMDisasmContextRef,
}

// SAFETY: the context belongs to no thread, and `decode` needs exclusive access.
unsafe impl Send for Decoder {}

impl Decoder {
    pub fn new(processor: &Processor, lanes: usize) -> Self {
        initialize_llvm();
        let name = CString::new(processor.name).expect("processor names hold no NUL");
        let features = match lanes {
            _ if processor.generation < Generation::Gfx10 => c"",
            32 => c"+wavefrontsize32",
            _ => c"+wavefrontsize64",
        };
        let (triple, no_symbols) = (c"amdgcn-amd-amdhsa".as_ptr(), std::ptr::null_mut());
        // SAFETY: the strings are NUL-terminated, and the callbacks are optional.
        let context =
            unsafe { LLVMCreateDisasmCPUFeatures(triple, name.as_ptr(), features.as_ptr(), no_symbols, 0, None, None) };
        assert!(!context.is_null(), "LLVM has no AMDGPU disassembler");
        Self { context }
    }

    /// Decodes the instruction that `bytes` starts with.
    pub fn decode(&mut self, bytes: &[u8], address: u64) -> Option<Instruction> {
        let word = u32::from_le_bytes(*bytes.first_chunk()?);
        let mut text = [0_u8; 320];
        // SAFETY: LLVM only reads `bytes`, and writes at most `text.len()` bytes.
        let size = unsafe {
            let (input, output) = (bytes.as_ptr().cast_mut(), text.as_mut_ptr().cast());
            LLVMDisasmInstruction(self.context, input, bytes.len() as u64, address, output, text.len())
        };
        let text = CStr::from_bytes_until_nul(&text).ok()?.to_str().ok()?.trim();
        (size > 0).then(|| Instruction::parse(text, address, size as u64, word))
    }
}

impl Drop for Decoder {
    fn drop(&mut self) {
        // SAFETY: the context is ours and is not used again.
        unsafe { LLVMDisasmDispose(self.context) }
    }
}
