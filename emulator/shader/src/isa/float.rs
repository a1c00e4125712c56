//! Vector float arithmetic. Halves are computed as `f32`, which is wide enough that rounding twice
//! is harmless.

use super::kind::{DataKind, ParsedName};
use super::operands::Operands;
use super::{division, transcendental};
use crate::Generation;
use crate::ir::{Type, Value};

pub fn compute<'a>(
    operands: &Operands<'a, '_>,
    ParsedName { stem, source: kind, .. }: ParsedName,
) -> Option<Value<'a>> {
    let [a, b, c] = [0, 1, 2].map(|source| move || operands.get(source, kind));
    let fma = |a: Value<'a>, b, c| {
        if kind.bits == 16 { fma_rounded_to_odd(a, b, c) } else { a.fma(b, c) }
    };
    let ieee = operands.wave.mode.get().is_ieee();
    let always_quiets = operands.wave.generation() == Generation::Gfx12;
    let pick = |a: Value<'a>, b: Value<'a>, greatest| match extreme(a, b, greatest, ieee) {
        chosen if stem.contains("imum") => a.unordered(b).select(a.fadd(b), chosen),
        chosen if always_quiets => chosen.is_nan().select(chosen.quieted(), chosen),
        chosen => chosen,
    };
    let (min, max) = (|a, b| pick(a, b, false), |a, b| pick(a, b, true));
    let mad = |a: Value<'a>, b, c| match kind.bits {
        16 => a.fmul(b).float_to_half().half_to_float().fadd(c),
        _ => unfused(a, b, c),
    };
    Some(match stem {
        "add" => a().fadd(b()),
        "sub" => a().fsub(b()),
        "subrev" => b().fsub(a()),
        "mul" => a().fmul(b()),
        "fma" | "fmaak" | "fmamk" => fma(a(), b(), c()),
        "fmac" => fma(a(), b(), operands.accumulator(kind)),
        "mad" | "madak" | "madmk" => mad(a(), b(), c()),
        "mac" => mad(a(), b(), operands.accumulator(kind)),
        "mad_legacy" | "mac_legacy" => {
            let addend = if stem == "mad_legacy" { c() } else { operands.accumulator(kind) };
            either_is_zero(a().flush(), b().flush())
                .select(addend.flush().fadd(0.0), mad(a(), b(), addend))
        }
        "mul_legacy" => either_is_zero(a(), b()).select(0.0, a().fmul(b())),
        "fma_legacy" | "fmac_legacy" => {
            let addend = if stem == "fma_legacy" { c() } else { operands.accumulator(kind) };
            either_is_zero(a(), b()).select(addend.fadd(0.0), a().fma(b(), addend))
        }
        "mullit" => {
            let lowest = f64::from(f32::MIN);
            let lit = b().fgreater(lowest) & c().fgreater(0.0);
            lit.select(either_is_zero(a(), b()).select(0.0, a().fmul(b())), lowest)
        }
        "min" | "minimum" => min(a(), b()),
        "max" | "maximum" => max(a(), b()),
        "min3" | "minimum3" => min(min(a(), b()), c()),
        "max3" | "maximum3" => max(max(a(), b()), c()),
        "minmax" | "minimummaximum" => max(min(a(), b()), c()),
        "maxmin" | "maximumminimum" => min(max(a(), b()), c()),
        "med3" => {
            let (lower, upper) = (min(a(), b()), max(a(), b()));
            (a().unordered(b()) | c().is_nan()).select(min(lower, c()), max(lower, min(upper, c())))
        }
        "floor" => a().floor(),
        "ceil" => a().ceil(),
        "trunc" => a().trunc(),
        "rndne" => a().round_even(),
        "fract" => {
            let below_one =
                if kind.bits == 16 { a().like(1.0 - 0.5_f64.powi(11)) } else { a().like(1.0) - 1 };
            let fraction = a().fsub(a().floor());
            fraction.fgreater(below_one).select(below_one, fraction)
        }
        "ldexp" => {
            a().ldexp(operands.get(1, DataKind { bits: kind.bits.min(32), ..DataKind::I32 }))
        }
        "frexp_mant" => a().frexp().0,
        "frexp_exp" => a().frexp().1,
        "div_fmas" => division::scaled_fma(operands, kind),
        // The whole sequence is correctly rounded, so the host's division gives the same result
        // faster. Strict mode still runs every step.
        "div_fixup"
            if !operands.wave.target.strict && division::is_whole_sequence(a(), b(), c(), kind) =>
        {
            c().fdiv(b())
        }
        "div_fixup" => division::fix_up(a(), b(), c()),
        "trig_preop" if kind.ty() == Type::B64 => {
            transcendental::two_over_pi(a(), operands.get(1, DataKind::B32))
        }
        "cubeid" | "cubesc" | "cubetc" | "cubema" => cube_map(stem, a(), b(), c()),
        _ => transcendental::compute(stem, a(), kind)?,
    })
}

/// The older multiply-add, which rounds twice and flushes subnormals in every mode.
pub fn unfused<'a>(a: Value<'a>, b: Value<'a>, c: Value<'a>) -> Value<'a> {
    a.flush().fmul(b.flush()).flush().fadd(c.flush()).flush()
}

fn either_is_zero<'a>(a: Value<'a>, b: Value<'a>) -> Value<'a> {
    a.feq(0.0) | b.feq(0.0)
}

/// `a * b + c` for halves. An inexact sum has its last bit set, so that rounding it to a half is
/// right.
fn fma_rounded_to_odd<'a>(a: Value<'a>, b: Value<'a>, c: Value<'a>) -> Value<'a> {
    let product = a.fmul(b);
    let sum = product.fadd(c);
    let part_of_c = sum.fsub(product);
    let error = product.fsub(sum.fsub(part_of_c)).fadd(c.fsub(part_of_c));
    error.abs().fgreater(0.0).select((sum + (sum ^ error).shr_signed(31)) | 1, sum)
}

/// The minimum or maximum. -0 counts as less than +0. A NaN is ignored, except for a signalling one
/// in IEEE mode.
fn extreme<'a>(a: Value<'a>, b: Value<'a>, greatest: bool, ieee: bool) -> Value<'a> {
    if a.id == b.id {
        return if ieee { a.is_signalling().select(a.quieted(), a) } else { a };
    }
    let (a, b) = if a.constant().is_some() { (b, a) } else { (a, b) };
    let beats = if greatest { b.fless(a) } else { a.fless(b) };
    let mut chosen = (beats | b.is_nan()).select(a, b);
    if b.abs().constant().is_none_or(|magnitude| magnitude == 0) {
        chosen = a.feq(b).select(if greatest { a & b } else { a | b }, chosen);
    }
    if ieee {
        a.is_signalling().select(a.quieted(), b.is_signalling().select(b.quieted(), chosen))
    } else {
        chosen
    }
}

fn cube_map<'a>(stem: &str, x: Value<'a>, y: Value<'a>, z: Value<'a>) -> Value<'a> {
    let flipped_by =
        |value: Value<'a>, axis: Value<'a>| axis.fless(0.0).select(value.negate(), value);
    let face = |axis: Value<'a>, first: f64| axis.fless(0.0).select(first + 1.0, first);
    let [for_x, for_y, for_z] = match stem {
        "cubeid" => [face(x, 0.0), face(y, 2.0), face(z, 4.0)],
        "cubesc" => [flipped_by(z.negate(), x), x, flipped_by(x, z)],
        "cubetc" => [y.negate(), flipped_by(z, y), y.negate()],
        _ => [x, y, z].map(|axis| axis.fmul(2.0)),
    };
    let z_is_major = x.abs().fless_eq(z.abs()) & y.abs().fless_eq(z.abs());
    z_is_major.select(for_z, x.abs().fless_eq(y.abs()).select(for_y, for_x))
}
