//! Recognises code that was linked with stock libclc, whose `get_global_id` is wrong under HSA.
//!
//! libclc reads the first dimension's global offset from byte 4 of the hidden arguments, where Mesa
//! puts it, and reads the group's size from the dispatch packet. Under HSA, byte 4 is the number of
//! groups in the second dimension. Code for HSA that reads it also reads the number in the first
//! dimension, or the real offsets. So a kernel that reads byte 4 and neither of those is taken for
//! libclc's.

use std::collections::HashMap;
use std::ops::Range;

use object::{Object, ObjectSection, ObjectSymbol};
use ochre_hsa::code_object::{self, Kernel};

use super::{Error, elf, refuse};
use crate::Target;

/// The header from `ochre build --clang-flags` defines this symbol, to mark code that stock Clang
/// linked with Ochre's built-ins.
pub const MARKER: &str = "__ochre_builtins";

/// Where Mesa and HSA keep the global offsets, in bytes from the first hidden argument.
const MESA_OFFSET: usize = 4;
const HSA_OFFSETS: usize = 40;

/// Where a kernel descriptor has the bits that ask for preloaded SGPRs.
const PROPERTIES_BYTE: usize = 56;

/// Checks a linked code object that holds another compiler's code.
pub fn check(executable: &[u8], target: &Target) -> Result<(), Error> {
    if recognize(executable, target) != Some(true) {
        return Ok(());
    }
    refuse(
        "was linked with stock libclc, whose get_global_id reads Mesa's arguments and is wrong \
         under HSA; leave libclc out and give Ochre the bitcode, or use the flags that \
         `ochre build --clang-flags` prints",
    )
}

/// Whether the code holds stock libclc, or `None` if the file cannot be read.
fn recognize(executable: &[u8], target: &Target) -> Option<bool> {
    let file = object::File::parse(executable).ok()?;
    let has_symbol = |start: &str| {
        file.symbols().any(|symbol| symbol.name().is_ok_and(|name| name.starts_with(start)))
    };
    if has_symbol(MARKER) || has_symbol("__ockl_") {
        return Some(false);
    }
    // Unoptimised code still has the function itself. If neither Ochre's library nor AMD's supplied
    // it, libclc did.
    if has_symbol("_Z13get_global_idj") && file.section_by_name(elf::NOTE_SECTION).is_none() {
        return Some(true);
    }
    let symbols: HashMap<_, _> =
        file.dynamic_symbols().filter_map(|symbol| Some((symbol.name().ok()?, symbol))).collect();
    let content = |name: &str| {
        let symbol = symbols.get(name)?;
        file.section_by_index(symbol.section_index()?)
            .ok()?
            .data_range(symbol.address(), symbol.size())
            .ok()?
    };
    let metadata = code_object::read_note(&executable[elf::metadata_range(executable)?]).ok()?;
    for kernel in &metadata.kernels {
        if let (Some(descriptor), Some(code)) = (content(&kernel.symbol), content(&kernel.name))
            && reads_mesa_offset(kernel, descriptor, code, target)
        {
            return Some(true);
        }
    }
    Some(false)
}

fn reads_mesa_offset(kernel: &Kernel, descriptor: &[u8], code: &[u8], target: &Target) -> bool {
    let Some(hidden) = kernel.arguments.iter().find(|argument| argument.is_hidden()) else {
        return false;
    };
    let Some(register) = kernarg_register(descriptor) else { return false };
    let loads: Vec<_> = scalar_loads(code, register, target).collect();
    let reads = |offset| loads.iter().any(|load| load.contains(&(hidden.offset + offset)));
    let reads_hsa_offsets = (0..3).any(|dimension| reads(HSA_OFFSETS + 8 * dimension));
    reads(MESA_OFFSET) && !reads(0) && !reads_hsa_offsets
}

/// The first SGPR of the pointer to the arguments, if the kernel also asks for its dispatch packet.
fn kernarg_register(descriptor: &[u8]) -> Option<u32> {
    let properties = descriptor.get(PROPERTIES_BYTE)?;
    let [scratch, dispatch, queue] = [0, 1, 2].map(|bit| u32::from(properties >> bit & 1));
    (dispatch == 1).then_some(4 * scratch + 2 * dispatch + 2 * queue)
}

/// The offsets that `s_load_dword` and its wider forms read from the address in `register` and the
/// SGPR after it. This tries every word of the code as an instruction.
fn scalar_loads(code: &[u8], register: u32, target: &Target) -> impl Iterator<Item = Range<usize>> {
    let (encoding, opcode_shift) = match target.version()[0] {
        ..=9 => (0b110000, 18),
        10 | 11 => (0b111101, 18),
        _ => (0b111101, 13),
    };
    code.as_chunks::<4>().0.windows(2).filter_map(move |words| {
        let [first, second] = [words[0], words[1]].map(u32::from_le_bytes);
        let size = [4, 8, 16, 32, 64, 12].get((first >> opcode_shift & 0x3f) as usize)?;
        let offset = (second & 0xf_ffff) as usize;
        (first >> 26 == encoding && first & 0x3f == register / 2).then_some(offset..offset + size)
    })
}
