//! Sorts vector ALU instructions into their families, and defines the packed and mixed-precision
//! ones.

use super::kind::{Class, DataKind, ParsedName};
use super::operands::Operands;
use super::{Wave, compare, convert, division, float, integer, lanes, matrix};
use crate::decode::{Instruction, Operand};
use crate::ir::Value;
use crate::ir::register::EXEC;
use crate::{FaultKind, Generation};

pub fn execute(wave: &Wave, instruction: &Instruction, full_name: &str) -> Option<()> {
    let name = ParsedName::parse(full_name);
    let stem = name.stem;
    let operands = |first_source| Operands::new(wave, instruction, first_source);
    // Indexing changes only vector registers, so LLVM may put other instructions in its range.
    let has_vgpr = || instruction.operands.iter().any(|it| matches!(it.value, Operand::Vgpr(_)));
    if wave.mode.get().indexed_operands() != 0 && has_vgpr() {
        return match full_name {
            "mov_b32" => lanes::move_relative(wave, instruction, stem),
            _ => None,
        };
    }
    if let Some(relation) = stem.strip_prefix("cmp_").or(stem.strip_prefix("cmpx_")) {
        let first_source = instruction.operands.len().checked_sub(2)?;
        let operands = operands(first_source);
        let boolean = compare::lanes(&operands, relation, name.source)?;
        if first_source > 0 {
            operands.set_mask(instruction.operand(0), boolean);
        }
        if stem.starts_with("cmpx") {
            operands.set_mask(Operand::Sgpr(EXEC), boolean);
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
        "fma_mix" | "fma_mixlo" | "fma_mixhi" | "mad_mix" | "mad_mixlo" | "mad_mixhi" => {
            mixed(&operands(1), stem)
        }
        _ if stem.starts_with("cvt") || stem == "pack" || stem == "sat_pk" => {
            convert::execute(&operands(1), name)
        }
        "dot2" | "dot2c" | "dot4" | "dot4c" | "dot8" | "dot8c" => dot(&operands(1), name),
        "dot2_f32_bf16" | "dot2c_f32_bf16" | "dot2_bf16_bf16" => bf16_dot(&operands(1), stem),
        "illegal" => {
            wave.fail(FaultKind::IllegalInstruction);
            Some(())
        }
        "pk_mov" => {
            let operands = operands(1);
            let [low, high] = [0, 1].map(|source| operands.for_half(0).bits(source, DataKind::B32));
            operands.set_bits(low.pack(high));
            Some(())
        }
        _ if stem.starts_with("wmma") || stem.starts_with("mfma") => {
            matrix::execute(wave, instruction)
        }
        _ if stem.starts_with("pk_") && (name.source.bits == 16 || name.source.is_float()) => {
            packed(&operands(1), ParsedName { stem: &stem[3..], ..name })
        }
        _ => {
            if lanes::execute(wave, instruction, stem).is_none() {
                let operands = operands(1);
                let (value, kind) = compute(&operands, name)?;
                operands.set(value, kind);
            }
            Some(())
        }
    }
}

fn compute<'a>(operands: &Operands<'a, '_>, name: ParsedName) -> Option<(Value<'a>, DataKind)> {
    if name.source.is_float() {
        Some((float::compute(operands, name)?, name.result))
    } else {
        integer::compute(operands, name)
    }
}

fn packed(operands: &Operands, name: ParsedName) -> Option<()> {
    let half = |half| {
        let operands = operands.for_half(half);
        compute(&operands, name).map(|(value, kind)| operands.narrow(value, kind))
    };
    let (low, high) = (half(0)?, half(1)?);
    operands.set_bits(if name.source.bits == 32 {
        low.pack(high)
    } else {
        low & 0xffff | high << 16
    });
    Some(())
}

/// A multiply-add in `f32`, any of whose sources and result may be halves.
fn mixed(operands: &Operands, stem: &str) -> Option<()> {
    let [a, b, c] = [0, 1, 2].map(|source| {
        operands.get(
            source,
            if operands.flag("op_sel_hi", source) == Some(true) {
                DataKind::F16
            } else {
                DataKind::F32
            },
        )
    });
    let sum = if stem.starts_with("mad") { float::unfused(a, b, c) } else { a.fma(b, c) };
    if stem.ends_with("mix") {
        operands.set(sum, DataKind::F32);
    } else {
        operands.set_half(operands.narrow(sum, DataKind::F16), stem.ends_with("hi"));
    }
    Some(())
}

fn bf16_dot(operands: &Operands, stem: &str) -> Option<()> {
    let short = DataKind { class: Class::Bits, bits: 16 };
    let addend = match stem {
        "dot2_bf16_bf16" => operands.bits(2, short) << 16,
        "dot2c_f32_bf16" => operands.accumulator(DataKind::F32),
        _ if operands.flag("neg_lo", 2) == Some(true) => operands.get(2, DataKind::F32).negate(),
        _ => operands.get(2, DataKind::F32),
    };
    // The generations disagree on which half of an inline float they take.
    let sources = if stem == "dot2_bf16_bf16" { 0..3 } else { 0..2 };
    if sources.into_iter().any(|source| matches!(operands.operand(source), Operand::Float(_))) {
        return None;
    }
    let element = |source, half| (operands.for_half(half).bits(source, short) << 16).flush();
    let sum = (0..2).fold(addend.flush(), |sum, half| element(0, half).fma(element(1, half), sum));
    match stem {
        "dot2_bf16_bf16" => operands.set(sum.flush().to_bf16(), short),
        _ => operands.set(sum.flush(), DataKind::F32),
    }
    Some(())
}

fn dot(operands: &Operands, ParsedName { stem, result, source: kind }: ParsedName) -> Option<()> {
    // From RDNA 3 on, the signed forms have a flag for each source that says whether it is signed.
    let chooses_sign = operands.wave.generation() >= Generation::Gfx11;
    let is_signed = |source| {
        kind.is_signed() && (!chooses_sign || operands.flag("neg_lo", source) == Some(true))
    };
    let element = |source, index: u32| match kind.bits {
        16 => operands.for_half(index as usize).get(source, kind),
        bits => operands.bits(source, DataKind::B32).field(index * bits, bits, is_signed(source)),
    };
    let pairs = (0..32 / kind.bits).map(|index| (element(0, index), element(1, index)));
    let addend =
        if stem.ends_with('c') { operands.accumulator(result) } else { operands.get(2, result) };
    let sum = if kind.is_float() {
        let addend =
            if operands.flag("neg_lo", 2) == Some(true) { addend.negate() } else { addend };
        // Subnormal sums are flushed in every mode.
        pairs.fold(addend.flush(), |sum, (a, b)| a.fma(b, sum)).flush()
    } else {
        integer::saturating(operands, result, |widen| {
            pairs.fold(widen(addend), |sum, (a, b)| sum + widen(a * b))
        })
    };
    operands.set(sum, result);
    Some(())
}
