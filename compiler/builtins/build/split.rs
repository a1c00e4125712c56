//! Cuts a module into small pieces. Opening a module takes time for each of its symbols, used or
//! not, so a build should open only the pieces that it needs.

use std::ptr;

use inkwell::attributes::AttributeLoc;
use inkwell::context::Context;
use inkwell::llvm_sys::bit_reader::{LLVMGetBitcodeModuleInContext2, LLVMParseBitcodeInContext2};
use inkwell::llvm_sys::core::{LLVMCreateMemoryBufferWithMemoryRangeCopy, LLVMDisposeMemoryBuffer};
use inkwell::module::{Linkage, Module};
use inkwell::values::{FunctionValue, GlobalValue};

use crate::Result;

const SYMBOLS_PER_PIECE: usize = 32;

/// A large module is cut in stages, into this many parts at a time. Cutting out each piece directly
/// would open the whole module once for each.
const FAN_OUT: usize = 16;

pub struct Piece {
    pub symbols: Vec<String>,
    pub bitcode: Vec<u8>,
}

/// The names of the functions that the module offers, sorted.
pub fn exports(bitcode: &[u8]) -> Result<Vec<String>> {
    let context = Context::create();
    let module = read_lazily(&context, bitcode)?;
    let name = |function: FunctionValue| function.get_name().to_string_lossy().into_owned();
    let mut names: Vec<_> =
        module.get_functions().filter(|f| is_export(f.as_global_value())).map(name).collect();
    names.sort();
    Ok(names)
}

/// Pieces that between them define every export that `keep` accepts.
pub fn cut(bitcode: &[u8], keep: impl Fn(&String) -> bool) -> Result<Vec<Piece>> {
    let mut symbols = exports(bitcode)?;
    symbols.retain(keep);
    let mut pieces = Vec::new();
    cut_into(&mut pieces, bitcode, &symbols)?;
    Ok(pieces)
}

fn cut_into(pieces: &mut Vec<Piece>, bitcode: &[u8], symbols: &[String]) -> Result<()> {
    let part_size = symbols.len().div_ceil(FAN_OUT).next_multiple_of(SYMBOLS_PER_PIECE);
    for part in symbols.chunks(part_size) {
        let bitcode = extract(bitcode, part)?;
        if part.len() <= SYMBOLS_PER_PIECE {
            pieces.push(Piece { symbols: part.to_vec(), bitcode });
        } else {
            cut_into(pieces, &bitcode, part)?;
        }
    }
    Ok(())
}

/// A module of these functions and what they use. The linker does the work: it copies a
/// `linkonce_odr` definition only when something asks for it.
fn extract(bitcode: &[u8], symbols: &[String]) -> Result<Vec<u8>> {
    let context = Context::create();
    let source = read_lazily(&context, bitcode)?;
    for global in
        source.get_functions().map(FunctionValue::as_global_value).chain(source.get_globals())
    {
        if is_export(global) {
            global.set_linkage(Linkage::LinkOnceODR);
        }
    }
    let piece = context.create_module("built-ins");
    for symbol in symbols {
        let function =
            source.get_function(symbol).ok_or_else(|| format!("{symbol} went missing"))?;
        piece.add_function(symbol, function.get_type(), None);
    }
    piece.link_in_module(source)?;
    for function in piece.get_functions() {
        forget_target(function);
    }
    Ok(write(&piece))
}

/// String attributes name a processor, a floating-point mode, or hardware inputs that a function
/// does without. The program being built decides all of those.
fn forget_target(function: FunctionValue) {
    for attribute in
        function.attributes(AttributeLoc::Function).into_iter().filter(|found| found.is_string())
    {
        function.remove_string_attribute(
            AttributeLoc::Function,
            &attribute.get_string_kind_id().to_string_lossy(),
        );
    }
}

fn is_export(global: GlobalValue) -> bool {
    !global.is_declaration()
        && !matches!(global.get_linkage(), Linkage::Internal | Linkage::Private)
}

pub fn read<'c>(context: &'c Context, bitcode: &[u8]) -> Result<Module<'c>> {
    let mut module = ptr::null_mut();
    // SAFETY: LLVM copies the bytes, and has no use for the copy once it has parsed them.
    unsafe {
        let buffer = LLVMCreateMemoryBufferWithMemoryRangeCopy(
            bitcode.as_ptr().cast(),
            bitcode.len(),
            c"".as_ptr(),
        );
        let failed = LLVMParseBitcodeInContext2(context.raw(), buffer, &mut module);
        LLVMDisposeMemoryBuffer(buffer);
        if failed == 0 { Ok(Module::new(module)) } else { Err("unreadable bitcode".into()) }
    }
}

/// Leaves each function's body unread until the linker wants it.
fn read_lazily<'c>(context: &'c Context, bitcode: &[u8]) -> Result<Module<'c>> {
    let mut module = ptr::null_mut();
    // SAFETY: LLVM copies the bytes, the module owns the copy, and nothing else owns the module.
    unsafe {
        let buffer = LLVMCreateMemoryBufferWithMemoryRangeCopy(
            bitcode.as_ptr().cast(),
            bitcode.len(),
            c"".as_ptr(),
        );
        let failed = LLVMGetBitcodeModuleInContext2(context.raw(), buffer, &mut module);
        if failed == 0 { Ok(Module::new(module)) } else { Err("unreadable bitcode".into()) }
    }
}

pub fn write(module: &Module) -> Vec<u8> {
    module.write_bitcode_to_memory().as_slice().to_vec()
}
