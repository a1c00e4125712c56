//! Recognises code that was linked with stock libclc, whose `get_global_id` is wrong under HSA.
//!
//! It takes the first dimension's offset from byte 4 of the hidden arguments, where Mesa puts it,
//! and the group's size from the dispatch packet. Code for HSA that reads that byte also reads the
//! first word or the real offsets.

use std::collections::HashMap;
use std::ops::Range;

use object::{Object, ObjectSection, ObjectSymbol};
use serde::Deserialize;

use super::{Error, elf, refuse};
use crate::Target;

/// Stock Clang puts this symbol in code that it links with Ochre's built-ins.
pub const MARKER: &str = "__ochre_builtins";

const MESA_OFFSET: u32 = 4;
const HSA_OFFSETS: u32 = 40;

#[derive(Deserialize)]
struct Metadata {
    #[serde(rename = "amdhsa.kernels")]
    kernels: Vec<Kernel>,
}

#[derive(Deserialize)]
struct Kernel {
    #[serde(rename = ".name")]
    name: String,
    #[serde(rename = ".symbol")]
    descriptor: String,
    #[serde(rename = ".args", default)]
    arguments: Vec<Argument>,
}

#[derive(Deserialize)]
struct Argument {
    #[serde(rename = ".offset")]
    offset: u32,
    #[serde(rename = ".value_kind")]
    kind: String,
}

/// Checks a linked code object that holds another compiler's code.
pub fn check(executable: &[u8], target: &Target) -> Result<(), Error> {
    if recognize(executable, target) != Some(true) {
        return Ok(());
    }
    refuse(
        "was linked with stock libclc, whose get_global_id reads Mesa's arguments and is wrong under HSA; \
         leave libclc out and give Ochre the bitcode, or use the flags that `ochre build --clang-flags` prints",
    )
}

fn recognize(executable: &[u8], target: &Target) -> Option<bool> {
    let file = object::File::parse(executable).ok()?;
    let has_symbol = |start: &str| {
        file.symbols().any(|symbol| symbol.name().is_ok_and(|name| name.starts_with(start)))
    };
    if has_symbol(MARKER) || has_symbol("__ockl_") {
        return Some(false);
    }
    // Without optimisation the function is still there, and neither our library nor AMD's is.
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
    let mut reader =
        rmp_serde::Deserializer::from_read_ref(&executable[elf::metadata_range(executable)?]);
    reader.set_max_depth(32);
    Some(Metadata::deserialize(&mut reader).ok()?.kernels.iter().any(|kernel| {
        let reads_as_mesa = || {
            let hidden = kernel
                .arguments
                .iter()
                .find(|argument| argument.kind.starts_with("hidden_"))?
                .offset;
            let register = kernarg_register(content(&kernel.descriptor)?)?;
            let loads: Vec<_> = scalar_loads(content(&kernel.name)?, register, target).collect();
            let reads =
                |offset| loads.iter().any(|load| load.contains(&hidden.saturating_add(offset)));
            Some(
                reads(MESA_OFFSET)
                    && !reads(0)
                    && !(0..3).any(|dimension| reads(HSA_OFFSETS + 8 * dimension)),
            )
        };
        reads_as_mesa() == Some(true)
    }))
}

/// The first SGPR of the pointer to the arguments, if the kernel also asks for its dispatch packet.
fn kernarg_register(descriptor: &[u8]) -> Option<u32> {
    let properties = descriptor.get(56)?;
    let [scratch, dispatch, queue] = [0, 1, 2].map(|bit| u32::from(properties >> bit & 1));
    (dispatch == 1).then_some(4 * scratch + 2 * dispatch + 2 * queue)
}

/// The bytes that `s_load_dword` and its wider forms read through a pair of registers.
fn scalar_loads(code: &[u8], register: u32, target: &Target) -> impl Iterator<Item = Range<u32>> {
    let (encoding, opcode_shift) = match target.version()[0] {
        ..=9 => (0b110000, 18),
        10 | 11 => (0b111101, 18),
        _ => (0b111101, 13),
    };
    code.as_chunks::<4>().0.windows(2).filter_map(move |words| {
        let [first, second] = [words[0], words[1]].map(u32::from_le_bytes);
        let size = [4, 8, 16, 32, 64, 12].get((first >> opcode_shift & 0x3f) as usize)?;
        let offset = second & 0xf_ffff;
        (first >> 26 == encoding && first & 0x3f == register / 2).then_some(offset..offset + size)
    })
}
