//! Comparisons.

use super::kind::DataKind;
use super::operands::Operands;
use crate::ir::{Type, Value};

pub fn lanes<'a>(operands: &Operands<'a, '_>, relation: &str, kind: DataKind) -> Option<Value<'a>> {
    match relation {
        "f" => Some(operands.wave.boolean(false)),
        "t" | "tru" => Some(operands.wave.boolean(true)),
        "class" => Some(in_classes(operands.bits(0, kind), operands.bits(1, DataKind::B32), kind)),
        _ if kind.is_float() => floats(relation, operands.get(0, kind), operands.get(1, kind)),
        _ => integers(relation, operands.get(0, kind), operands.get(1, kind), kind.is_signed()),
    }
}

pub fn integers<'a>(relation: &str, a: Value<'a>, b: Value<'a>, signed: bool) -> Option<Value<'a>> {
    // The halves of a varying value are in separate registers, and are cheaper to compare than to
    // join.
    let by_halves = a.ty() == Type::B64 && (a.is_varying() || b.is_varying());
    let equal = || if by_halves { a.low().eq(b.low()) & a.high().eq(b.high()) } else { a.eq(b) };
    let less = |a: Value<'a>, b: Value<'a>| match by_halves {
        true => {
            a.high().less(b.high(), signed) | a.high().eq(b.high()) & a.low().less_unsigned(b.low())
        }
        false => a.less(b, signed),
    };
    Some(match relation {
        "eq" => equal(),
        "ne" | "lg" => !equal(),
        "lt" => less(a, b),
        "gt" => less(b, a),
        "le" => !less(b, a),
        "ge" => !less(a, b),
        _ => return None,
    })
}

fn floats<'a>(relation: &str, a: Value<'a>, b: Value<'a>) -> Option<Value<'a>> {
    Some(match relation {
        "eq" => a.feq(b),
        "lt" => a.fless(b),
        "le" => a.fless_eq(b),
        "gt" => b.fless(a),
        "ge" => b.fless_eq(a),
        "lg" => a.fless(b) | b.fless(a),
        "u" => a.unordered(b),
        "o" => !a.unordered(b),
        _ => !floats(relation.strip_prefix('n')?, a, b)?,
    })
}

/// Whether a float is in one of the classes that a mask names: signalling and quiet NaN, then from
/// -∞ up to +∞.
fn in_classes<'a>(bits: Value<'a>, classes: Value<'a>, kind: DataKind) -> Value<'a> {
    let mantissa_bits = if kind.bits == 16 { 10 } else { bits.mantissa_bits() };
    let all = i64::MAX >> (64 - kind.bits);
    let (normal, quiet) = (1 << mantissa_bits, 1 << (mantissa_bits - 1));
    let infinity = all & -normal;
    let (magnitude, negative) = (bits & all, bits.bit(i64::from(kind.bits) - 1));
    let within = |least: i64, most: i64| match most - least {
        0 => magnitude.eq(least),
        span => (magnitude - least).less_unsigned(span + 1),
    };
    let signed = |rank: i64| negative.select(classes.bit(5 - rank), classes.bit(6 + rank));
    let nan = within(infinity + 1, all)
        & magnitude.bit(mantissa_bits - 1).select(classes.bit(1), classes.bit(0));
    let ranges = [(0, 0), (1, 2 * quiet - 1), (normal, infinity - 1), (infinity, infinity)];
    ranges
        .into_iter()
        .zip(0..)
        .fold(nan, |found, ((least, most), rank)| found | within(least, most) & signed(rank))
}
