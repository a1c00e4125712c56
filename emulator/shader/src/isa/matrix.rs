//! The matrix instructions: RDNA's WMMA and Instinct's MFMA. Each computes `A × B + C`, with the
//! matrices spread over the lanes. They read every lane, active or not.

use super::Wave;
use super::kind::{Class, DataKind};
use crate::Generation;
use crate::decode::{Instruction, Operand};
use crate::ir::{Type, Value};

/// What a mnemonic such as `v_mfma_f32_16x16x4_4b_f16` says. The result is square.
struct Product {
    size: i64,
    depth: i64,
    result: DataKind,
    source: DataKind,
    /// Whether 16-bit floats are `bf16`, the upper halves of `f32`s.
    is_bf16: bool,
}

impl Product {
    fn parse(name: &str) -> Option<Self> {
        let mut words = name.splitn(4, '_').skip(2);
        let result = DataKind::parse(words.next()?.trim_start_matches('b'))?;
        let rest = words.next()?.trim_end_matches("_1k");
        let mut numbers = rest.split(|c: char| !c.is_ascii_digit());
        let (size, depth) = (numbers.next()?.parse().ok()?, numbers.nth(1)?.parse().ok()?);
        let is_bf16 = rest.ends_with("bf16");
        let endings =
            ["f16", "f32", "f64", "i8", "i4"].into_iter().filter(|_| !rest.ends_with("xf32"));
        let source = DataKind::parse(endings.into_iter().find(|ending| rest.ends_with(ending))?)?;
        Some(Self { size, depth, result, source, is_bf16 })
    }
}

/// For each lane of one result register, which row of A and which column of B make its element.
struct Layout<'a> {
    /// The lanes that hold the first elements of the row of A and of the column of B.
    row: Value<'a>,
    column: Value<'a>,
}

pub fn execute(wave: &Wave, instruction: &Instruction) -> Option<()> {
    let product = Product::parse(instruction.name())?;
    let Product { size, depth, result, source, .. } = product;
    if ["cbsz", "abid", "blgp", "neg", "neg_hi"].iter().any(|key| instruction.has(key))
        || source.is_float() && instruction.has("neg_lo")
    {
        return None;
    }
    let (lane, lanes, generation) = (wave.lane_id(), wave.target.lanes as i64, wave.generation());
    // Before RDNA 4, a 16-bit result has a register to itself.
    let spacing = if generation == Generation::Gfx11 { 32 } else { result.bits };
    let items = i64::from(instruction.parsed_operand(0).count) * 32 / i64::from(spacing);
    let blocks = items * lanes / (size * size);
    // One lane holds `together` consecutive elements of a row of A. The next ones are `distance`
    // lanes further on.
    let (together, distance) = match generation {
        Generation::Gfx11 => (depth, 0),
        Generation::Gfx12 if lanes == 64 => return None,
        _ => (depth * size * blocks / lanes, size * blocks),
    };
    let (group, column) = (lane >> i64::from(size.ilog2()), lane & (size - 1));
    let layout = |item: i64| match generation {
        Generation::Gfx11 => Layout { row: group + item * (lanes / 16), column },
        Generation::Gfx12 => Layout { row: group * 8 + item, column },
        // With one result for each lane, the rows are the quarters of the wave and the blocks lie
        // within them.
        _ if items == 1 => Layout { row: lane & 12 | lane >> 4, column: lane & 15 },
        _ if size == 4 => Layout { row: lane & !3 | item, column: lane },
        _ => {
            let (height, per_block) = (if result.bits == 64 { 1 } else { 4 }, items / blocks);
            let (first, within) = (item / per_block * size, item % per_block);
            let row = group * height
                + (first + within % height + within / height * height * (lanes / size));
            Layout { row, column: column + first }
        }
    };
    let skip = if instruction.element("op_sel", 2) == Some(1) { 16 } else { 0 };
    let sums: Vec<_> = (0..items)
        .map(|item| {
            let Layout { row, column } = layout(item);
            let addend = match instruction.operand(3) {
                Operand::Float(value) if result.bits == 16 && product.is_bf16 => {
                    wave.constant(0).like(value).to_bf16()
                }
                operand => element(wave, operand, item as u32 * spacing + skip, result, None),
            };
            let start = widen(addend, result, product.is_bf16, true);
            let sum = (0..depth).fold(
                if result.is_float() { start } else { start.sign_extend() },
                |sum, k| {
                    let [a, b] = [(0, row), (1, column)].map(|(index, holder)| {
                        let position = (k % together) as u32 * source.bits;
                        let bits = element(
                            wave,
                            instruction.operand(index + 1),
                            position,
                            source,
                            Some(holder + k / together * distance),
                        );
                        let is_signed = generation == Generation::Gfx9
                            || instruction.element("neg_lo", index) == Some(1);
                        widen(bits, source, product.is_bf16, is_signed)
                    });
                    if result.is_float() { a.fma(b, sum) } else { sum + (a * b).sign_extend() }
                },
            );
            match result.class {
                Class::Float if result.bits == 16 && product.is_bf16 => sum.to_bf16(),
                Class::Float if result.bits == 16 => sum.float_to_half(),
                Class::Float => sum,
                _ if instruction.has("clamp") => sum.clamp(i32::MIN.into(), i32::MAX.into()).low(),
                _ => sum.low(),
            }
        })
        .collect();
    let Operand::Vgpr(first) = instruction.operand(0) else { return None };
    for (sum, item) in sums.into_iter().zip(0..) {
        let position = item * spacing + skip;
        let register = Operand::Vgpr(first + (position / 32) as u16);
        let shift = i64::from(position % 32);
        wave.write(
            register,
            if result.bits == 16 {
                wave.dword(register, 0) & !(0xffff << shift) | sum << shift
            } else {
                sum
            },
        );
    }
    Some(())
}

/// The bits from `position` on in an operand, taken from the lane `holder`. A constant stands for
/// every element.
fn element<'a>(
    wave: &Wave<'a>,
    operand: Operand,
    position: u32,
    kind: DataKind,
    holder: Option<Value<'a>>,
) -> Value<'a> {
    let dword = |index: u32| match (operand, holder) {
        (Operand::Vgpr(first), Some(holder)) => {
            wave.whole_vgpr(first + index as u16).permute(holder)
        }
        _ => wave.dword(operand, index as u16),
    };
    match operand {
        Operand::Vgpr(_) if kind.ty() == Type::B64 => {
            dword(position / 32).pack(dword(position / 32 + 1))
        }
        Operand::Vgpr(_) => dword(position / 32) >> i64::from(position % 32),
        Operand::Float(_) if kind == DataKind::F16 => dword(0).float_to_half(),
        _ => wave.read(operand, kind.ty()),
    }
}

fn widen(bits: Value, kind: DataKind, is_bf16: bool, is_signed: bool) -> Value {
    match kind.bits {
        32.. => bits,
        16 if is_bf16 => bits << 16,
        16 => bits.half_to_float(),
        width => bits.field(0, width, is_signed),
    }
}
