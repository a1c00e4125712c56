//! The three instructions that surround Newton's iteration in a correctly rounded division.

use super::kind::DataKind;
use super::operands::Operands;
use super::transcendental;
use crate::decode::Operand;
use crate::ir::register::VCC;
use crate::ir::{Type, Value};

/// The exponent of the power of two by which operands are scaled.
fn step(value: Value) -> i32 {
    if value.ty() == Type::B64 { 128 } else { 64 }
}

/// `v_div_scale`: scales the numerator or the denominator away from subnormals, and says whether
/// the quotient must be scaled back.
pub fn scale<'a>(operands: &Operands<'a, '_>, kind: DataKind) -> Option<()> {
    let [value, denominator, numerator] = [0, 1, 2].map(|source| operands.get(source, kind));
    let (value, must_undo) = scaled(value, denominator, numerator);
    operands.set(value, kind);
    operands.set_mask(operands.instruction.operand(1), must_undo);
    Some(())
}

fn scaled<'a>(
    value: Value<'a>,
    denominator: Value<'a>,
    numerator: Value<'a>,
) -> (Value<'a>, Value<'a>) {
    let far = if value.ty() == Type::B64 { 768 } else { 96 };
    let (up, down) = (value.like(2_f64.powi(step(value))), value.like(0.5_f64.powi(step(value))));
    let gap = numerator.exponent() - denominator.exponent();
    let (huge_quotient, tiny_quotient) = (!gap.less_signed(far), gap.less_signed(1 - far));
    let huge_denominator = !denominator.exponent().less_signed(2 * value.bias() - 1);
    let tiny_operand =
        denominator.is_tiny() | numerator.exponent().less_signed(value.mantissa_bits() + 2);
    let only = |chosen: Value<'a>, factor| value.eq(chosen).select(factor, 1.0);
    let factor = huge_quotient.select(
        only(denominator, up),
        tiny_quotient.select(
            huge_denominator.select(only(denominator, down), only(numerator, up)),
            huge_denominator.select(down, tiny_operand.select(up, 1.0)),
        ),
    );
    let has_zero = numerator.feq(0.0) | denominator.feq(0.0);
    let invalid = value.like(f64::NEG_INFINITY).quieted();
    (has_zero.select(invalid, value.fmul(factor)), huge_quotient | tiny_quotient)
}

/// `v_div_fmas`: `a * b + c`, scaled back where VCC says so, and rounded once.
pub fn scaled_fma<'a>(operands: &Operands<'a, '_>, kind: DataKind) -> Value<'a> {
    let wave = operands.wave;
    unscaled(
        [0, 1, 2].map(|source| operands.bits(source, kind)),
        wave.booleans_of(wave.mask(Operand::Sgpr(VCC))),
    )
}

fn unscaled<'a>([a, b, c]: [Value<'a>; 3], must_undo: Value<'a>) -> Value<'a> {
    let (up, down) = (2_f64.powi(step(a)), 0.5_f64.powi(step(a)));
    let sum = a.fma(b, c);

    // Scaling down to a subnormal rounds a second time. That is wrong only if the sum lies exactly
    // halfway, and then the first rounding's error breaks the tie.
    let small = sum.fmul(down);
    let (lost, error) = (small.fma(-up, sum), a.fma(b, c.fsub(sum)));
    let halfway = lost.abs().feq(a.like(1).fmul(up / 2.0));
    let beyond = halfway & !error.feq(0.0) & (lost ^ error).sign().eq(0);
    let small = beyond.select(small.fadd(lost.sign() | 1), small);

    let scaled = c.abs().fless(2.0).select(small, sum.fmul(up));
    must_undo.select(scaled, sum)
}

/// Whether `quotient` was computed from these operands by the sequence that compilers emit for a
/// division. Equal expressions share one node, so this builds the sequence again and compares.
pub fn is_whole_sequence<'a>(
    quotient: Value<'a>,
    denominator: Value<'a>,
    numerator: Value<'a>,
    kind: DataKind,
) -> bool {
    let (divisor, _) = scaled(denominator, denominator, numerator);
    let (dividend, must_undo) = scaled(numerator, denominator, numerator);
    let refine = |inverse: Value<'a>| divisor.negate().fma(inverse, 1.0).fma(inverse, inverse);
    let remainder = |estimate| divisor.negate().fma(estimate, dividend);
    let Some(reciprocal) = transcendental::compute("rcp", divisor, kind) else { return false };
    let inverse = refine(reciprocal);
    let inverse = if kind.bits == 64 { refine(inverse) } else { inverse };
    let estimate = dividend.fmul(inverse);
    let estimate =
        if kind.bits == 64 { estimate } else { remainder(estimate).fma(inverse, estimate) };
    unscaled([remainder(estimate), inverse, estimate], must_undo).id == quotient.id
}

/// `v_div_fixup`: gives the quotient its sign, and replaces it where the iteration cannot work.
pub fn fix_up<'a>(quotient: Value<'a>, denominator: Value<'a>, numerator: Value<'a>) -> Value<'a> {
    let gap = numerator.exponent() - denominator.exponent();
    let infinite = denominator.feq(0.0) | numerator.is_infinite();
    let zero = numerator.feq(0.0)
        | denominator.is_infinite()
        | gap.less_signed(-(quotient.bias() + quotient.mantissa_bits()));
    let finite = quotient.is_nan().select(f64::INFINITY, quotient.abs());
    let magnitude = infinite.select(f64::INFINITY, zero.select(0.0, finite));
    let invalid = numerator.abs().feq(denominator.abs()) & infinite;
    let result = invalid.select(
        quotient.like(f64::NEG_INFINITY).quieted(),
        magnitude | (numerator ^ denominator).sign(),
    );
    numerator
        .is_nan()
        .select(numerator.quieted(), denominator.is_nan().select(denominator.quieted(), result))
}
