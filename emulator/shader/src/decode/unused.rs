//! The fields that an encoding has and some of its instructions do not use.
//!
//! Hardware ignores such a field. LLVM's disassembler insists on the value that its own assembler
//! puts there, and other assemblers, LLVM 15 among them, choose differently.

use crate::Generation;

/// A field that names an operand.
#[derive(Clone, Copy)]
pub struct Field {
    start: u32,
    width: u32,
    /// What LLVM expects when the field is unused.
    idle: u128,
}

impl Field {
    const fn new(start: u32, width: u32) -> Self {
        Self { start, width, idle: 0 }
    }

    fn with(self, bits: u128, value: u128) -> u128 {
        let mask = ((1 << self.width) - 1) << self.start;
        bits & !mask | value << self.start & mask
    }
}

/// A comparison that writes only EXEC has the code of EXEC in place of a destination.
const EXEC_DESTINATION: Field = Field { idle: 0x7e, ..Field::new(0, 8) };
const VOP3: &[Field] = &[EXEC_DESTINATION, Field::new(41, 9), Field::new(50, 9)];
const SOP1: &[Field] = &[Field::new(0, 8), Field::new(16, 7)];
const SOPP: &[Field] = &[Field::new(0, 16)];
const VOP1: &[Field] = &[Field::new(0, 9), Field::new(17, 8)];
const DS: &[Field] = &[Field::new(32, 8), Field::new(40, 8), Field::new(48, 8), Field::new(56, 8)];
const FLAT: &[Field] = &[Field::new(32, 8), Field::new(40, 8), Field::new(56, 8)];
const GFX12_FLAT: &[Field] = &[Field::new(32, 8), Field::new(55, 8), Field::new(64, 8)];
const BUFFER: &[Field] = &[Field::new(32, 8), Field::new(40, 8), Field::new(48, 5)];
const GFX12_BUFFER: &[Field] = &[Field::new(64, 8)];

fn optional_fields(word: u32, generation: Generation) -> &'static [Field] {
    let (is_rdna, is_gfx12) = (generation >= Generation::Gfx10, generation == Generation::Gfx12);
    match word >> 26 {
        _ if word >> 23 == 0x17d => SOP1,
        _ if word >> 23 == 0x17f => SOPP,
        _ if word >> 25 == 0x3f => VOP1,
        0x34 if !is_rdna => VOP3,
        0x33 | 0x35 if is_rdna => VOP3,
        0x36 => DS,
        0x37 if !is_gfx12 => FLAT,
        0x38 if !is_gfx12 => BUFFER,
        0x3b if is_gfx12 => GFX12_FLAT,
        0x31 if is_gfx12 => GFX12_BUFFER,
        _ => &[],
    }
}

/// Gives the unused fields of an instruction the values that LLVM expects. `decodes` says whether
/// LLVM takes some bits.
///
/// A field is in use if LLVM also takes it with a register in it. Such a field keeps its value, so
/// a bad operand is still illegal.
pub fn tidy(
    bits: u128,
    generation: Generation,
    mut decodes: impl FnMut(u128) -> bool,
) -> Option<u128> {
    /// The codes of s8 and v8. A narrower field drops the top bit.
    const REGISTERS: [u128; 2] = [8, 256 + 8];
    let fields = optional_fields(bits as u32, generation);
    let idle = fields.iter().fold(bits, |bits, field| field.with(bits, field.idle));
    if idle == bits || !decodes(idle) {
        return None;
    }
    let mut tidied = bits;
    for field in fields {
        if !REGISTERS.iter().any(|&register| decodes(field.with(idle, register))) {
            tidied = field.with(tidied, field.idle);
        }
    }
    Some(tidied)
}
