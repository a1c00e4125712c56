//! The scalar ALU.

use super::Wave;
use super::integer::{bit_field, first_difference_from_sign, or_minus_one};
use super::kind::{DataKind, ParsedName};
use super::operands::Operands;
use crate::decode::{Instruction, Operand};
use crate::ir::register::{EXEC, M0, VCC};
use crate::ir::{Type, Value};

pub fn execute<'a>(wave: &Wave<'a>, instruction: &Instruction, name: &str) -> Option<()> {
    let ParsedName { stem, result, source: kind } = ParsedName::parse(name);
    if kind.is_float() || result.is_float() {
        return float(wave, instruction, name);
    }
    let signed = kind.is_signed();
    let destination = instruction.operand(0);
    let read = |index, kind: DataKind| match instruction.operand(index) {
        Operand::Literal(bits) if kind.bits == 64 && kind.is_signed() => {
            wave.constant(bits as i64).sign_extend()
        }
        operand => wave.uniform(operand, kind.ty()),
    };
    let (a, b) = (|| read(1, kind), || read(2, kind));
    let count = || read(2, DataKind::B32);
    let old = || read(0, result);
    let immediate = || wave.constant(instruction.immediate().into()).field(0, 16, signed);
    let with_scc = |value: Value<'a>, scc| {
        wave.set_scc(scc);
        value
    };
    let tested = |value: Value<'a>| with_scc(value, value.ne(0));

    if let Some((family, relation)) =
        stem.split_once('_').filter(|(family, _)| matches!(*family, "cmp" | "cmpk"))
    {
        let right = if family == "cmp" { a() } else { immediate() };
        wave.set_scc(super::compare::integers(relation, old(), right, signed)?);
        return Some(());
    }
    if let Some((operation, effect @ ("saveexec" | "wrexec"))) = stem.split_once('_') {
        let exec = wave.read(Operand::Sgpr(EXEC), kind.ty());
        let new = tested(logic(operation, a(), exec)?);
        wave.write(destination, if effect == "saveexec" { exec } else { new });
        wave.write(Operand::Sgpr(EXEC), new);
        return Some(());
    }
    let value = match stem {
        "mov" => a(),
        "movk" => immediate(),
        "cmov" => wave.scc().select(a(), old()),
        "cmovk" => wave.scc().select(immediate(), old()),
        "cselect" => wave.scc().select(a(), b()),
        "add" | "addk" => {
            let (a, b) = if stem == "add" { (a(), b()) } else { (old(), immediate()) };
            let sum = a + b;
            with_scc(
                sum,
                if signed { ((sum ^ a) & (sum ^ b)).less_signed(0) } else { sum.less_unsigned(a) },
            )
        }
        "sub" => {
            let (a, b) = (a(), b());
            with_scc(
                a - b,
                if signed { ((a ^ b) & ((a - b) ^ a)).less_signed(0) } else { a.less_unsigned(b) },
            )
        }
        "addc" | "subb" => {
            let (a, change) = (a().zero_extend(), b().zero_extend() + wave.scc().as_number());
            let wide = if stem == "addc" { a + change } else { a - change };
            with_scc(wide.low(), wide.high().ne(0))
        }
        "lshl1_add" | "lshl2_add" | "lshl3_add" | "lshl4_add" => {
            let wide = (a().zero_extend() << i64::from(stem.as_bytes()[4] - b'0')) + b();
            with_scc(wide.low(), wide.high().ne(0))
        }
        "add_nc" => a() + b(),
        "sub_nc" => a() - b(),
        "mul" => a() * b(),
        "mulk" => old() * immediate(),
        "mul_hi" => a().mul_high(b(), signed),
        "min" => with_scc(a().min(b(), signed), a().less(b(), signed)),
        "max" => with_scc(a().max(b(), signed), b().less(a(), signed)),
        "abs" | "absdiff" => {
            let value = if stem == "abs" { a() } else { a() - b() };
            tested(value.max_signed(value.like(0) - value))
        }
        "not" => tested(!a()),
        "lshl" => tested(a() << count()),
        "lshr" | "ashr" => tested(a().shift_right(count(), signed)),
        "bfm" => ((wave.graph.constant(kind.ty(), 1) << read(1, DataKind::B32)) - 1) << count(),
        "bfe" => {
            let (value, bits) = (a(), i64::from(kind.bits));
            let (start, width) = (count() & (bits - 1), count().field(16, 7, false));
            let shifted = value.shift_right(start, signed);
            tested(width.less_unsigned(bits).select(bit_field(shifted, width, signed), shifted))
        }
        "brev" => a().reverse_bits(),
        "bcnt0" => tested((!a()).count_ones().low()),
        "bcnt1" => tested(a().count_ones().low()),
        "ff0" => or_minus_one(!a(), Value::trailing_zeros),
        "ff1" => or_minus_one(a(), Value::trailing_zeros),
        "flbit" if signed => first_difference_from_sign(a()),
        "flbit" => or_minus_one(a(), Value::leading_zeros),
        "sext" => a().field(0, kind.bits, true),
        "bitset0" => old() & !(old().like(1) << read(1, DataKind::B32)),
        "bitset1" => old() | old().like(1) << read(1, DataKind::B32),
        "bitcmp0" | "bitcmp1" => {
            let set = old().bit(read(1, DataKind::B32));
            wave.set_scc(if stem == "bitcmp1" { set } else { !set });
            return Some(());
        }
        "pack_ll" | "pack_lh" | "pack_hl" | "pack_hh" => {
            let half = |value: Value<'a>, at| {
                value.field(if stem.as_bytes()[at] == b'h' { 16 } else { 0 }, 16, false)
            };
            half(a(), 5) | half(b(), 6) << 16
        }
        "wqm" => tested(any_in_quad(a()) * 15),
        "quadmask" => {
            let quads = any_in_quad(a());
            let bits =
                (0..i64::from(kind.bits / 4)).map(|quad| (quads >> (3 * quad)) & (1 << quad));
            tested(bits.reduce(|mask, bit| mask | bit)?)
        }
        "bitreplicate" => {
            let steps =
                [16, 8, 4, 2, 1].map(|shift| (shift, (u64::MAX / ((1 << shift) + 1)) as i64));
            steps
                .iter()
                .fold(a().zero_extend(), |value, &(shift, keep)| (value | value << shift) & keep)
                * 3
        }
        "movrels" | "movreld" | "movrelsd_2" => {
            return move_relative(wave, instruction, stem, kind);
        }
        _ => tested(logic(stem, a(), b())?),
    };
    wave.write(destination, value);
    Some(())
}

/// Floats are computed as the vector ALU computes them.
fn float(wave: &Wave, instruction: &Instruction, name: &str) -> Option<()> {
    let ParsedName { stem, source: kind, .. } = ParsedName::parse(name);
    if let Some(relation) = stem.strip_prefix("cmp_") {
        wave.set_scc(super::compare::lanes(&Operands::new(wave, instruction, 0), relation, kind)?);
    } else if stem == "cvt_hi" {
        let operands = Operands::new(wave, instruction, 1);
        operands.set(operands.for_half(1).get(0, kind), DataKind::F32);
    } else {
        super::vector::execute(wave, instruction, name)?;
    }
    Some(())
}

fn logic<'a>(operation: &str, a: Value<'a>, b: Value<'a>) -> Option<Value<'a>> {
    Some(match operation {
        "and" => a & b,
        "or" => a | b,
        "xor" => a ^ b,
        "nand" => !(a & b),
        "nor" => !(a | b),
        "xnor" => !(a ^ b),
        "andn1" => !a & b,
        "andn2" => a & !b,
        "orn1" => !a | b,
        "orn2" => a | !b,
        _ => return None,
    })
}

/// The lowest bit of each group of four says whether any of them is set.
fn any_in_quad(mask: Value) -> Value {
    let pairs = mask | mask >> 1;
    (pairs | pairs >> 2) & 0x1111_1111_1111_1111
}

/// Moves between registers whose numbers are offset by M0.
fn move_relative(wave: &Wave, instruction: &Instruction, stem: &str, kind: DataKind) -> Option<()> {
    let m0 = wave.sgpr(M0);
    let (source_offset, destination_offset) = match stem {
        "movrels" => (Some(m0), None),
        "movreld" => (None, Some(m0)),
        _ => (Some(m0.field(0, 10, false)), Some(m0.field(16, 10, false))),
    };
    let candidates = |operand, part: u16| match operand {
        Operand::Sgpr(first) => Some((first.saturating_add(part as u8)..VCC).zip(0_i64..)),
        _ => None,
    };
    let source = wave.uniform(instruction.operand(1), kind.ty());
    let mut values = vec![source.low()];
    if kind.ty() == Type::B64 {
        values.push(source.high());
    }
    if let Some(offset) = source_offset {
        for (value, part) in values.iter_mut().zip(0..) {
            for (register, distance) in candidates(instruction.operand(1), part)? {
                *value = offset.eq(distance).select(wave.sgpr(register), *value);
            }
        }
    }
    for (value, part) in values.into_iter().zip(0..) {
        let Some(offset) = destination_offset else {
            wave.set_dword(instruction.operand(0), part, value);
            continue;
        };
        for (register, distance) in candidates(instruction.operand(0), part)? {
            wave.set_sgpr(register, offset.eq(distance).select(value, wave.sgpr(register)));
        }
    }
    Some(())
}
