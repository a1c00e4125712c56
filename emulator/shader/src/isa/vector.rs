//! Sorts vector ALU instructions into their families, and defines the packed and mixed-precision ones.

use super::kind::{Kind, Name};
use super::operands::Operands;
use super::{Wave, compare, convert, division, float, integer, lanes};
use crate::decode::{Instruction, Place};
use crate::ir::Value;
use crate::ir::register::EXEC;

pub fn execute(wave: &Wave, instruction: &Instruction, full_name: &str) -> Option<()> {
    let name = Name::parse(full_name);
    let stem = name.stem;
    let operands = |first_source| Operands::new(wave, instruction, first_source);
    if let Some(relation) = stem.strip_prefix("cmp_").or(stem.strip_prefix("cmpx_")) {
        let first_source = instruction.operands.len().checked_sub(2)?;
        let operands = operands(first_source);
        let truth = compare::lanes(&operands, relation, name.source)?;
        if first_source > 0 {
            operands.set_mask(instruction.place(0), truth);
        }
        if stem.starts_with("cmpx") {
            operands.set_mask(Place::Sgpr(EXEC), truth);
        }
        return Some(());
    }
    match stem {
        "nop" | "clrexcp" | "pipeflush" => Some(()),
        "add_co" | "sub_co" | "subrev_co" | "add_co_ci" | "sub_co_ci" | "subrev_co_ci" => {
            integer::with_carry(&operands(2), stem)
        }
        "mad" if name.result.bits == 64 => integer::multiply_add_wide(&operands(2), name.source),
        "div_scale" => division::scale(&operands(2), name.source),
        "fma_mix" | "fma_mixlo" | "fma_mixhi" => mixed(&operands(1), stem),
        _ if stem.starts_with("cvt") || stem == "pack" || stem == "sat_pk" => convert::execute(&operands(1), name),
        _ if stem.starts_with("dot") => dot(&operands(1), name),
        _ if stem.starts_with("pk_") && name.source.bits == 16 => {
            packed(&operands(1), Name { stem: &stem[3..], ..name })
        }
        _ => lanes::execute(wave, instruction, stem).or_else(|| {
            let operands = operands(1);
            let (value, kind) = compute(&operands, name)?;
            operands.set(value, kind);
            Some(())
        }),
    }
}

fn compute<'a>(operands: &Operands<'a, '_>, name: Name) -> Option<(Value<'a>, Kind)> {
    if name.source.is_float() {
        Some((float::compute(operands, name)?, name.result))
    } else {
        integer::compute(operands, name)
    }
}

fn packed(operands: &Operands, name: Name) -> Option<()> {
    let half = |half| {
        let operands = operands.for_half(half);
        compute(&operands, name).map(|(value, kind)| operands.narrow(value, kind))
    };
    operands.set_bits(half(0)? & 0xffff | half(1)? << 16);
    Some(())
}

/// A fused multiply-add in `f32`, any of whose sources and result may be halves.
fn mixed(operands: &Operands, stem: &str) -> Option<()> {
    let [a, b, c] = [0, 1, 2].map(|source| {
        operands.get(source, if operands.flag("op_sel_hi", source) == Some(true) { Kind::F16 } else { Kind::F32 })
    });
    match stem {
        "fma_mix" => operands.set(a.fma(b, c), Kind::F32),
        _ => operands.set_half(operands.narrow(a.fma(b, c), Kind::F16), stem.ends_with("hi")),
    }
    Some(())
}

fn dot(operands: &Operands, Name { stem, result, source: kind }: Name) -> Option<()> {
    if result.bits != 32 {
        return None;
    }
    let element = |source, index: u32| match kind.bits {
        16 => operands.for_half(index as usize).get(source, kind),
        bits => operands.bits(source, Kind::B32).field(index * bits, bits, kind.is_signed()),
    };
    let pairs = (0..32 / kind.bits).map(|index| (element(0, index), element(1, index)));
    let addend = if stem.ends_with('c') { operands.accumulator(result) } else { operands.get(2, result) };
    let sum = if kind.is_float() {
        let addend = if operands.flag("neg_lo", 2) == Some(true) { addend.negate() } else { addend };
        // Subnormal sums are flushed in every mode.
        pairs.fold(addend.flush(), |sum, (a, b)| a.fma(b, sum)).flush()
    } else {
        integer::saturating(operands, result, |widen| pairs.fold(widen(addend), |sum, (a, b)| sum + widen(a * b)))
    };
    operands.set(sum, result);
    Some(())
}
