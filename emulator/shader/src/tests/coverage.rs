//! Every instruction that LLVM knows is modelled, or the documentation lists it as missing.

use std::collections::{BTreeMap, BTreeSet};

use crate::decode::{Decoder, Instruction};
use crate::host::Vectors;
use crate::ir::{Label, Terminator};
use crate::isa::{Target, lower};
use crate::{FaultKind, Processor};

const PAGE: &str = include_str!("../../../../docs/emulator-core.md");

/// Bits for the first and the second dword. One of these gives each instruction usable operands.
const OPERANDS: [(u32, u32); 7] = [
    (0, 0),
    (0, 0x100),
    (0, 0x0402_0100),
    (0x4000, 0x1c02_0100),
    (0x7c, 0x007f_0000),
    (0x100, 0x100),
    (0x9f01, 0),
];

/// The first dwords of instructions, with every opcode of every encoding among them.
fn first_words() -> impl Iterator<Item = u32> {
    let with_top_byte = |top: u32| {
        let lowest_opcode_bit = match top {
            0x7e | 0x7f => 9,
            0xbe => 8,
            0xf4 => 13,
            0xc4 | 0xd0..=0xd3 | 0xdc..=0xdf | 0xe4..=0xee => 14,
            0xc0.. | 0xbf => 16,
            _ => 17,
        };
        let highest = if matches!(top, 0x7e | 0x7f | 0xbe) { 17 } else { 24 };
        let scalar_prefix = if top == 0xbe { 1 << 23 } else { 0 };
        (0..1 << (highest - lowest_opcode_bit))
            .map(move |opcode| top << 24 | scalar_prefix | opcode << lowest_opcode_bit)
    };
    (0..256).flat_map(with_top_byte)
}

fn is_modelled(instruction: &Instruction, target: Target) -> bool {
    let fetch = |address| (address == 0).then_some(Ok(instruction));
    let lowered = lower(target, Label { address: 0, mode: 0 }, None, fetch);
    !matches!(lowered.terminator, Terminator::Fault { kind: FaultKind::Unmodelled(_), .. })
}

/// The mnemonics that are modelled with none of the operands that were tried.
fn missing(processor: &'static Processor) -> impl Iterator<Item = String> {
    let lanes = processor.wave_size as usize;
    let target = Target {
        processor,
        lanes,
        vector_registers: 512,
        entry: 0,
        host: Vectors::Sse2,
        strict: false,
    };
    let (mut decoder, mut found) = (Decoder::new(processor, lanes), BTreeMap::new());
    for first in first_words() {
        for (low, second) in OPERANDS {
            let words = [first | low, second, 0, 0, 0];
            let Some(instruction) = decoder.decode(bytemuck::cast_slice(&words), 0) else {
                continue;
            };
            if instruction.text.contains("/*") {
                continue;
            }
            let modelled = found.entry(instruction.mnemonic().to_owned()).or_insert(false);
            *modelled = *modelled || is_modelled(&instruction, target);
        }
    }
    assert!(found.len() > 1000, "{} has only {} mnemonics", processor.name, found.len());
    found.into_iter().filter(|(_, modelled)| !modelled).map(|(mnemonic, _)| mnemonic)
}

/// A `*` in the pattern stands for any text.
fn matches(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == text };
    text.strip_prefix(start)
        .is_some_and(|text| (0..=text.len()).any(|at| matches(rest, &text[at..])))
}

#[test]
fn the_documentation_lists_exactly_the_missing_instructions() {
    let section =
        PAGE.split("\n## ").find(|part| part.starts_with("What is not modelled")).unwrap();
    let rows = section.lines().filter(|line| line.starts_with('|'));
    let patterns: Vec<_> = rows.flat_map(|row| row.split('`').skip(1).step_by(2)).collect();
    let missing: BTreeSet<_> =
        ["gfx803", "gfx90a", "gfx942", "gfx1010", "gfx1030", "gfx1151", "gfx1201"]
            .into_iter()
            .flat_map(|name| missing(Processor::named(name).unwrap()))
            .collect();
    let is_listed = |mnemonic: &&String| patterns.iter().any(|pattern| matches(pattern, mnemonic));
    let unlisted: Vec<_> = missing.iter().filter(|mnemonic| !is_listed(mnemonic)).collect();
    assert!(unlisted.is_empty(), "neither modelled nor listed: {unlisted:?}");
    let is_stale = |pattern: &&&str| !missing.iter().any(|mnemonic| matches(pattern, mnemonic));
    let stale: Vec<_> = patterns.iter().filter(is_stale).collect();
    assert!(stale.is_empty(), "listed, but modelled: {stale:?}");
}
