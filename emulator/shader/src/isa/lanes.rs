//! Instructions that move data between lanes or between registers.

use super::Wave;
use crate::decode::{Instruction, Operand};
use crate::ir::register::M0;
use crate::ir::{Op, RegisterSet, Type, Value};
use crate::{FaultKind, Generation};

/// Where each lane takes its first source from.
#[derive(Clone, Copy)]
pub struct Shuffle<'a> {
    source: Value<'a>,
    /// Lanes where this is false read zero.
    valid: Value<'a>,
    /// Lanes where this is false keep their old result.
    pub enabled: Value<'a>,
    fetches_inactive: bool,
}

impl<'a> Shuffle<'a> {
    /// A lane whose source is out of range or inactive reads zero if `zero_fills`, and is otherwise
    /// disabled.
    fn new(
        wave: &Wave<'a>,
        source: Value<'a>,
        in_range: Value<'a>,
        fetches_inactive: bool,
        zero_fills: bool,
    ) -> Self {
        let valid = if fetches_inactive { in_range } else { in_range & wave.exec.bit(source) };
        Self {
            source,
            valid,
            enabled: if zero_fills { wave.boolean(true) } else { valid },
            fetches_inactive,
        }
    }

    pub fn apply(&self, wave: &Wave<'a>, register: u16) -> Value<'a> {
        let value =
            if self.fetches_inactive { wave.whole_vgpr(register) } else { wave.vgpr(register) };
        self.valid.select(value.permute(self.source), 0)
    }
}

/// The element of a table of `width`-bit fields that each lane's `index` names.
fn look_up<'a>(table: Value<'a>, index: Value<'a>, width: i64) -> Value<'a> {
    (table >> (index * width)).low() & ((1 << width) - 1)
}

/// Decodes the DPP controls.
pub fn data_parallel<'a>(wave: &Wave<'a>, instruction: &Instruction) -> Shuffle<'a> {
    let (lane, always) = (wave.lane_id(), wave.boolean(true));
    let fetches_inactive = instruction.has("fi");
    let permutation = |key, count: i64| {
        let width = i64::from(count.ilog2());
        let element =
            |index| instruction.element(key, index as usize).unwrap_or(0) << (index * width);
        lane & -count
            | look_up(wave.constant((0..count).map(element).sum()), lane & (count - 1), width)
    };
    if instruction.has("dpp8") {
        return Shuffle::new(wave, permutation("dpp8", 8), always, fetches_inactive, true);
    }
    let (row, column) = (lane & -16, lane & 15);
    let controls = [
        "quad_perm",
        "row_shl",
        "row_shr",
        "row_ror",
        "row_mirror",
        "row_half_mirror",
        "row_share",
        "row_newbcast",
        "row_xmask",
        "row_bcast",
        "wave_shl",
        "wave_shr",
        "wave_rol",
        "wave_ror",
    ];
    let control = controls.into_iter().find(|control| instruction.has(control)).unwrap_or_default();
    let amount = instruction.number(control).unwrap_or(0);
    let (source, in_range) = match control {
        "quad_perm" => (permutation(control, 4), always),
        "row_shl" => (lane + amount, column.less_signed(16 - amount)),
        "row_shr" => (lane - amount, !column.less_signed(amount)),
        "row_ror" => (row | (column - amount) & 15, always),
        "row_mirror" => (lane ^ 15, always),
        "row_half_mirror" => (lane ^ 7, always),
        "row_share" | "row_newbcast" => (row | amount, always),
        "row_bcast" if amount == 15 => (row - 1, row.ne(0)),
        "row_bcast" => (lane.like(31), !lane.less_unsigned(32)),
        "wave_shl" => (lane + 1, lane.ne(63)),
        "wave_shr" => (lane - 1, lane.ne(0)),
        "wave_rol" => (lane + 1, always),
        "wave_ror" => (lane - 1, always),
        "row_xmask" => (lane ^ amount, always),
        _ => (wave.fail(FaultKind::IllegalInstruction), always),
    };
    let mut shuffle =
        Shuffle::new(wave, source, in_range, fetches_inactive, instruction.has("bound_ctrl"));
    for (key, position) in [("row_mask", lane >> 4), ("bank_mask", column >> 2)] {
        if let Some(mask) = instruction.number(key).filter(|&mask| mask != 15) {
            shuffle.enabled = shuffle.enabled & wave.constant(mask).bit(position);
        }
    }
    shuffle
}

fn vector_register(instruction: &Instruction, index: usize) -> Option<u16> {
    if let Operand::Vgpr(number) = instruction.operand(index) { Some(number) } else { None }
}

pub fn indexes_registers(wave: &Wave, instruction: &Instruction) -> bool {
    let name = instruction.name();
    name.starts_with("v_movrel")
        || name.starts_with("v_swaprel")
        || name.starts_with("v_") && wave.mode.get().indexed_operands() != 0
}

/// Executes a vector ALU instruction that moves data between lanes or registers. Returns `None` for
/// any other.
pub fn execute(wave: &Wave, instruction: &Instruction, stem: &str) -> Option<()> {
    let destination = instruction.operand(0);
    let register = |index| vector_register(instruction, index);
    let uniform = |index| wave.uniform(instruction.operand(index), Type::B32);
    let whole =
        |index| register(index).map_or_else(|| uniform(index), |number| wave.whole_vgpr(number));
    let last_lane = wave.target.lanes as i64 - 1;
    match stem {
        "readlane" => wave.write(destination, whole(1).read_lane(uniform(2))),
        "readfirstlane" => {
            wave.write(destination, whole(1).read_lane(wave.exec.trailing_zeros().low()))
        }
        "writelane" => {
            let chosen = wave.lane_id().eq(uniform(2) & last_lane);
            wave.set_whole_vgpr(register(0)?, chosen.select(uniform(1), whole(0)));
        }
        "swap" if instruction.name().ends_with("b16") => {
            let start = |index| 16 * i64::from(instruction.parsed_operand(index).upper);
            let halves = [wave.vgpr(register(0)?) >> start(0), wave.vgpr(register(1)?) >> start(1)];
            for (index, half) in [(0, halves[1]), (1, halves[0])] {
                let kept = wave.vgpr(register(index)?) & !(0xffff << start(index));
                wave.write(instruction.operand(index), kept | (half & 0xffff) << start(index));
            }
        }
        "permlane64" if wave.target.lanes == 64 => {
            wave.write(destination, whole(1).permute(wave.lane_id() ^ 32))
        }
        "permlane64" => {}
        "swap" => {
            let (a, b) = (wave.vgpr(register(0)?), wave.vgpr(register(1)?));
            wave.write(destination, b);
            wave.write(instruction.operand(1), a);
        }
        "permlane16" | "permlanex16" | "permlane16_var" | "permlanex16_var" => {
            let lane = wave.lane_id();
            let row = if stem.starts_with("permlane16") { lane & -16 } else { lane & -16 ^ 16 };
            let source = row
                | match stem.ends_with("var") {
                    true => wave.dword(instruction.operand(2), 0) & 15,
                    false => look_up(lane.bit(3).select(uniform(3), uniform(2)), lane & 7, 4),
                };
            let flag = |index| instruction.element("op_sel", index) == Some(1);
            let shuffle = Shuffle::new(wave, source, wave.boolean(true), flag(0), flag(1));
            wave.write(
                destination,
                shuffle.enabled.select(shuffle.apply(wave, register(1)?), wave.vgpr(register(0)?)),
            );
        }
        "movrels" | "movreld" | "movrelsd" | "movrelsd_2" | "swaprel" => {
            move_relative(wave, instruction, stem)?
        }
        _ => return None,
    }
    Some(())
}

/// Moves between registers whose numbers are offset by M0.
pub fn move_relative<'a>(wave: &Wave<'a>, instruction: &Instruction, stem: &str) -> Option<()> {
    if instruction.is_dpp() || instruction.is_sdwa() {
        return None;
    }
    wave.read_whole.set(RegisterSet::VECTORS);
    let m0 = wave.sgpr(M0);
    let (source_offset, destination_offset) = match stem {
        "mov" => {
            let offset = |bit: u32| {
                m0 & if wave.mode.get().indexed_operands() >> bit & 1 == 1 { 0xff } else { 0 }
            };
            (offset(0), offset(3))
        }
        "movrels" => (m0, m0.like(0)),
        "movreld" => (m0.like(0), m0),
        "movrelsd" => (m0, m0),
        _ => (m0.field(0, 10, false), m0.field(16, 10, false)),
    };
    let read = |number| wave.graph.unique(Op::ReadIndexed, Type::B32, true, &[number]);
    let write = |number, new: Value<'a>, old| {
        wave.graph.unique(
            Op::WriteIndexed,
            Type::B32,
            false,
            &[number, wave.active.select(new, old)],
        );
    };
    let to = destination_offset + i64::from(vector_register(instruction, 0)?);
    let from = vector_register(instruction, 1).map(|first| source_offset + i64::from(first));
    let (new, old) = (from.map_or_else(|| wave.dword(instruction.operand(1), 0), read), read(to));
    write(to, new, old);
    if stem == "swaprel" {
        write(from?, old, new);
    }
    Some(())
}

/// Executes the DS instructions that move data between lanes without touching local memory.
pub fn exchange<'a>(wave: &Wave<'a>, instruction: &Instruction, name: &str) -> Option<()> {
    let lane = wave.lane_id();
    let half = lane & 32;
    let spans_wave = !matches!(wave.generation(), Generation::Gfx10 | Generation::Gfx11);
    let addressed = || {
        let named =
            (wave.dword(instruction.operand(1), 0) + i64::from(instruction.immediate())) >> 2;
        if spans_wave { named } else { half | named & 31 }
    };
    let fetch = |source, index| {
        let shuffle = Shuffle::new(wave, source, wave.boolean(true), name.contains("_fi_"), true);
        Some(shuffle.apply(wave, vector_register(instruction, index)?))
    };
    let value = match name {
        "swizzle_b32" => fetch(half | swizzle(lane, instruction.immediate().into()) & 31, 1)?,
        "bpermute_b32" | "bpermute_fi_b32" => fetch(addressed(), 2)?,
        "permute_b32" => {
            let inputs = [wave.dword(instruction.operand(2), 0), addressed(), wave.active];
            wave.graph.shared(Op::Scatter, Type::B32, true, &inputs.map(Value::splat))
        }
        _ => return None,
    };
    wave.write(instruction.operand(0), value);
    Some(())
}

fn swizzle(lane: Value, pattern: i64) -> Value {
    let [low, middle, high] = [0, 5, 10].map(|start| pattern >> start & 31);
    match pattern {
        0xe000.. => lane.reverse_bits() >> (27 + i64::from(low.count_ones())) & 31 | lane & low,
        0xc000.. => lane & low | (lane + if high & 1 == 1 { -middle } else { middle }) & !low,
        0x8000.. => lane & -4 | look_up(lane.like(pattern), lane & 3, 2),
        _ => (lane & low | middle) ^ high,
    }
}
