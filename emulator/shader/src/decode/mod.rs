//! Decodes machine code to [`Instruction`]s with LLVM's disassembler, so that the emulator needs no
//! tables of encodings of its own.

mod aliases;
mod syntax;
mod unused;

use std::ffi::{CStr, CString};
use std::sync::Once;

use llvm_sys::disassembler::{
    LLVMCreateDisasmCPUFeatures, LLVMDisasmContextRef, LLVMDisasmDispose, LLVMDisasmInstruction,
};
use llvm_sys::target;

pub use syntax::{FIRST_ACCUMULATOR, Instruction, Operand, ParsedOperand};

use crate::{Generation, Processor};

/// The longest encoding, in bytes.
pub const MAX_INSTRUCTION_SIZE: usize = 20;

type Encoding = [u8; MAX_INSTRUCTION_SIZE];

unsafe extern "C" {
    fn LLVMInitializeAMDGPUDisassembler();
}

fn initialize_llvm() {
    static ONCE: Once = Once::new();
    // SAFETY: nothing else in this crate uses LLVM until this has run.
    ONCE.call_once(|| unsafe {
        target::LLVMInitializeAMDGPUTargetInfo();
        target::LLVMInitializeAMDGPUTargetMC();
        LLVMInitializeAMDGPUDisassembler();
    });
}

pub struct Decoder {
    context: LLVMDisasmContextRef,
    generation: Generation,
}

// SAFETY: the context belongs to no thread, and `decode` needs exclusive access.
unsafe impl Send for Decoder {}

impl Decoder {
    pub fn new(processor: &Processor, lanes: usize) -> Self {
        initialize_llvm();
        let name = CString::new(processor.name).expect("processor names hold no NUL");
        let features = match lanes {
            // Without this feature LLVM reads at most eight bytes, and crashes if they call for a
            // literal.
            _ if processor.generation < Generation::Gfx10 => c"+vop3-literal",
            32 => c"+wavefrontsize32",
            _ => c"+wavefrontsize64",
        };
        let (triple, no_symbols) = (c"amdgcn-amd-amdhsa".as_ptr(), std::ptr::null_mut());
        // SAFETY: the strings are NUL-terminated, and the callbacks are optional.
        let context = unsafe {
            LLVMCreateDisasmCPUFeatures(
                triple,
                name.as_ptr(),
                features.as_ptr(),
                no_symbols,
                0,
                None,
                None,
            )
        };
        assert!(!context.is_null(), "LLVM has no AMDGPU disassembler");
        Self { context, generation: processor.generation }
    }

    /// Decodes the instruction that `bytes` starts with.
    pub fn decode(&mut self, bytes: &[u8], address: u64) -> Option<Instruction> {
        let word = u32::from_le_bytes(*bytes.first_chunk()?);
        // LLVM crashes on an instruction that is cut short.
        let padded: Encoding = std::array::from_fn(|index| bytes.get(index).copied().unwrap_or(0));
        let (text, size) = self
            .with_small_addend(padded)
            .or_else(|| self.disassemble(&padded))
            .or_else(|| self.without_unused_fields(padded))?;
        let longest = if self.generation < Generation::Gfx10 { 8 } else { MAX_INSTRUCTION_SIZE };
        (size <= bytes.len().min(longest))
            .then(|| Instruction::parse(&text, address, size as u64, word, self.generation))
    }

    /// Works around a fault in LLVM. If the constant of `v_fmaak` or a similar instruction is from
    /// 128 to 255, LLVM takes it for an operand's code, and prints another number or crashes. Such
    /// an instruction is disassembled with a stand-in constant, which is then replaced in the text.
    fn with_small_addend(&mut self, mut bytes: Encoding) -> Option<(String, usize)> {
        const STAND_IN: u32 = 0x7654;
        let is_dual = self.generation >= Generation::Gfx11 && bytes[3] >> 2 == 0x32;
        let start = if is_dual { 8 } else { 4 };
        let &[constant @ 128..=255, 0, 0, 0] = bytes.get(start..start + 4)? else { return None };
        bytes[start..start + 4].copy_from_slice(&STAND_IN.to_le_bytes());
        let (text, size) = self.disassemble(&bytes)?;
        let has_addend = ["ak_f", "mk_f"].iter().any(|ending| text.contains(ending));
        has_addend
            .then(|| (text.replace(&format!("{STAND_IN:#x}"), &format!("{constant:#x}")), size))
    }

    fn without_unused_fields(&mut self, bytes: Encoding) -> Option<(String, usize)> {
        let starting_with = |bits: u128| {
            let mut changed = bytes;
            changed[..16].copy_from_slice(&bits.to_le_bytes());
            changed
        };
        let (bits, generation) = (u128::from_le_bytes(*bytes.first_chunk()?), self.generation);
        let decodes = |bits| self.disassemble(&starting_with(bits)).is_some();
        let tidied = unused::tidy(bits, generation, decodes)?;
        self.disassemble(&starting_with(tidied))
    }

    fn disassemble(&mut self, bytes: &Encoding) -> Option<(String, usize)> {
        if crashes_llvm(bytes, self.generation) {
            return None;
        }
        let mut text = [0_u8; 320];
        // SAFETY: LLVM only reads `bytes`, and writes at most `text.len()` bytes.
        let size = unsafe {
            let (input, output) = (bytes.as_ptr().cast_mut(), text.as_mut_ptr().cast());
            LLVMDisasmInstruction(self.context, input, bytes.len() as u64, 0, output, text.len())
        };
        let text = CStr::from_bytes_until_nul(&text).ok()?.to_str().ok()?;
        // Some image instructions are printed with two spaces after the mnemonic.
        (size > 0).then(|| (text.trim().replace("  ", " "), size))
    }
}

/// Recognises the meaningless encodings that LLVM accepts and then crashes on.
fn crashes_llvm(bytes: &Encoding, generation: Generation) -> bool {
    let &[a, b, c, top, _, destination, first, second, ..] = bytes;
    if generation >= Generation::Gfx11 {
        // A barrier named by a literal.
        return a == 0xff && (0x4e..=0x57).contains(&b) && c >= 0x80 && top == 0xbe;
    }
    // An SDWA selector that is reserved.
    let (is_sdwa, is_comparison) = (top < 0x80 && a == 0xf9 && b & 1 == 0, top >> 1 == 0x3e);
    let bad_destination = destination & 7 == 7 || destination >> 3 & 3 == 3;
    is_sdwa && (first & 7 == 7 || second & 7 == 7 || !is_comparison && bad_destination)
}

impl Drop for Decoder {
    fn drop(&mut self) {
        // SAFETY: the context is ours and is not used again.
        unsafe { LLVMDisasmDispose(self.context) }
    }
}
