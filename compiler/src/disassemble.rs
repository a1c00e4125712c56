//! Lists a code object's instructions, with the source lines that they came from.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_void};
use std::ptr::null_mut;

use llvm_sys::disassembler::*;
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};
use ochre_compiler_interface::listing::{Function, Instruction, Line, Listing};
use ochre_compiler_interface::{Failure, Target};

use crate::job::Job;
use crate::llvm::TRIPLE;
use crate::report::Outcome;
use crate::shim::{self, LineRow};

/// Where a kernel descriptor says that its waves have 32 lanes.
const WAVE32_BYTE: usize = 57;
const WAVE32_BIT: u8 = 4;

pub fn list(job: &Job, executable: &[u8]) -> Outcome<Listing> {
    let file = object::File::parse(executable)
        .map_err(|fault| job.report.fail(Failure::InvalidBinary, fault))?;
    let table = if file.symbol_table().is_some() { file.symbols() } else { file.dynamic_symbols() };
    let mut symbols: Vec<_> = table.collect();
    symbols.sort_by_key(|symbol| symbol.address());
    // The bytes from a symbol to the end of its section.
    let bytes_from = |symbol: &object::Symbol| {
        let section = file.section_by_index(symbol.section_index()?).ok()?;
        section.data().ok()?.get(symbol.address().checked_sub(section.address())? as usize..)
    };
    // Whether each kernel has waves of 32, by its name.
    let kernels: BTreeMap<_, _> = symbols
        .iter()
        .filter_map(|symbol| {
            let name = symbol.name().ok()?.strip_suffix(".kd")?;
            Some((name, bytes_from(symbol)?.get(WAVE32_BYTE)? & WAVE32_BIT != 0))
        })
        .collect();
    // Nothing tells the wave size of another function, so it is taken to be that of a kernel.
    let has_wave32 = kernels.values().any(|&is_wave32| is_wave32);
    let disassemblers = [64, 32].map(|size| Disassembler::new(&job.target, size));

    let functions: Vec<_> =
        symbols.iter().filter(|symbol| symbol.kind() == SymbolKind::Text).collect();
    let mut listing = Listing::default();
    for (index, symbol) in functions.iter().enumerate() {
        let (address, code) = (symbol.address(), bytes_from(symbol).unwrap_or_default());
        // Hand-written assembly often gives no size.
        let gap = functions.get(index + 1).map_or(u64::MAX, |next| next.address() - address);
        let size = (code.len() as u64).min(if symbol.size() == 0 { gap } else { symbol.size() });
        let is_wave32 = symbol.name().ok().and_then(|name| kernels.get(name));
        let disassembler = &disassemblers[usize::from(*is_wave32.unwrap_or(&has_wave32))];
        let mut instructions = disassembler.as_ref().map_or(Vec::new(), |disassembler| {
            disassembler.decode(&code[..size as usize], address)
        });
        let lines = read_lines(executable, address, size, &mut listing.sources);
        for instruction in &mut instructions {
            instruction.line =
                lines.range(..=instruction.address).next_back().and_then(|(_, line)| line.clone());
        }
        let name = String::from_utf8_lossy(symbol.name_bytes().unwrap_or_default()).into();
        listing.functions.push(Function { name, size, instructions });
    }
    Ok(listing)
}

struct Disassembler(LLVMDisasmContextRef);

impl Disassembler {
    fn new(target: &Target, wave_size: u32) -> Option<Self> {
        // Before gfx8, LLVM's disassembler ends in a fatal error.
        if target.version()[0] < 8 || !target.wave_sizes().contains(&wave_size) {
            return None;
        }
        let [triple, processor] =
            [TRIPLE, target.processor].map(|name| CString::new(name).expect("it holds no zero"));
        let features = if wave_size == 32 { c"+wavefrontsize32" } else { c"+wavefrontsize64" };
        // SAFETY: the strings outlive the call, and the callbacks are optional.
        let context = unsafe {
            LLVMCreateDisasmCPUFeatures(
                triple.as_ptr(),
                processor.as_ptr(),
                features.as_ptr(),
                null_mut(),
                0,
                None,
                None,
            )
        };
        if context.is_null() { None } else { Some(Self(context)) }
    }

    fn decode(&self, mut code: &[u8], mut address: u64) -> Vec<Instruction> {
        let mut instructions = Vec::new();
        while let Some(&word) = code.first_chunk() {
            let mut text = [0u8; 512];
            // SAFETY: LLVM only reads the code, and writes a C string within the room given.
            let size = unsafe {
                let (bytes, out) = (code.as_ptr().cast_mut(), text.as_mut_ptr().cast());
                LLVMDisasmInstruction(self.0, bytes, code.len() as u64, address, out, text.len())
            };
            let (size, text) = match CStr::from_bytes_until_nul(&text) {
                Ok(text) if size > 0 => (size, text.to_string_lossy().trim().into()),
                _ => (4, format!(".long {:#010x}", u32::from_le_bytes(word))),
            };
            instructions.push(Instruction { address, text, line: None });
            code = &code[size..];
            address += size as u64;
        }
        instructions
    }
}

impl Drop for Disassembler {
    fn drop(&mut self) {
        // SAFETY: `new` created the context, and nothing else frees it.
        unsafe { LLVMDisasmDispose(self.0) };
    }
}

/// The line that starts at each address. Adds the embedded text of their files to `sources`.
fn read_lines(
    executable: &[u8],
    start: u64,
    size: u64,
    sources: &mut BTreeMap<String, String>,
) -> BTreeMap<u64, Option<Line>> {
    /// # Safety
    /// `receiver` points to a `&mut dyn FnMut(LineRow)` that nothing else is using.
    unsafe extern "C" fn receive(receiver: *mut c_void, row: LineRow) {
        // SAFETY: `receiver` points to that type, and this call has it to itself.
        (unsafe { &mut *receiver.cast::<&mut dyn FnMut(LineRow)>() })(row);
    }
    let mut lines = BTreeMap::new();
    let mut receiver: &mut dyn FnMut(LineRow) = &mut |row| {
        let file = String::from_utf8_lossy(row.file.get()).into_owned();
        let source = sources.entry(file.clone()).or_default();
        if source.is_empty() {
            *source = String::from_utf8_lossy(row.source.get()).into();
        }
        lines.insert(row.address, (row.line != 0).then_some(Line { file, number: row.line }));
    };
    // SAFETY: the context points to the closure, as `receive` requires.
    unsafe {
        shim::ochre_read_lines(executable.into(), start, size, (&raw mut receiver).cast(), receive)
    };
    lines
}
