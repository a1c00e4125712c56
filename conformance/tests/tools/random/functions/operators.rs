//! The operators and built-in functions that random functions use, each as OpenCL C and as the
//! host's arithmetic.

use std::cmp::Ordering;

use super::types::{Component, Type};

/// Works on each component of up to three operands, which all have the result's type.
pub struct Operator {
    /// `$0` to `$2` are the operands. `#T` casts to the type, `#U` to an unsigned one in which
    /// arithmetic wraps, and `#M` is the greatest count of a shift.
    pub pattern: &'static str,
    arithmetic: Arithmetic,
}

enum Arithmetic {
    Integer(fn(Type, [i128; 3]) -> Option<i128>),
    Real(fn(Type, [f64; 3]) -> Option<f64>),
}

impl Operator {
    pub fn arity(&self) -> usize {
        ["$0", "$1", "$2"].iter().filter(|operand| self.pattern.contains(*operand)).count()
    }

    pub fn apply(&self, ty: Type, operands: [u64; 3]) -> Component {
        match self.arithmetic {
            Arithmetic::Integer(operate) => {
                operate(ty, operands.map(|bits| ty.integer(bits))).map(|it| ty.wrap(it))
            }
            Arithmetic::Real(operate) => {
                operate(ty, operands.map(|bits| ty.real(bits))).map(|it| ty.round(it))
            }
        }
    }
}

const fn integer(pattern: &'static str, operate: fn(Type, [i128; 3]) -> Option<i128>) -> Operator {
    Operator { pattern, arithmetic: Arithmetic::Integer(operate) }
}

const fn real(pattern: &'static str, operate: fn(Type, [f64; 3]) -> Option<f64>) -> Operator {
    Operator { pattern, arithmetic: Arithmetic::Real(operate) }
}

fn shift_count(ty: Type, number: i128) -> u32 {
    number as u32 % ty.bits
}

fn saturate(ty: Type, number: i128) -> Option<i128> {
    Some(number.clamp(ty.range().0, ty.range().1))
}

fn quotient(ty: Type, a: i128, b: i128) -> Option<i128> {
    a.checked_div(b).filter(|&quotient| quotient <= ty.range().1)
}

fn rotate(ty: Type, a: i128, b: i128) -> i128 {
    let bits = i128::from(ty.wrap(a));
    bits << shift_count(ty, b) | bits >> (ty.bits - shift_count(ty, b))
}

pub const ADD: Operator = integer("#T(#U($0) + #U($1))", |_, [a, b, _]| Some(a + b));
pub const SUBTRACT: Operator = integer("#T(#U($0) - #U($1))", |_, [a, b, _]| Some(a - b));
pub const MULTIPLY: Operator =
    integer("#T(#U($0) * #U($1))", |_, [a, b, _]| Some(a.wrapping_mul(b)));
pub const AND: Operator = integer("#T($0 & $1)", |_, [a, b, _]| Some(a & b));
pub const OR: Operator = integer("#T($0 | $1)", |_, [a, b, _]| Some(a | b));
pub const XOR: Operator = integer("#T($0 ^ $1)", |_, [a, b, _]| Some(a ^ b));
pub const LEFT: Operator =
    integer("#T(#U($0) << #U($1 & #M))", |ty, [a, b, _]| Some(a << shift_count(ty, b)));
pub const RIGHT: Operator =
    integer("#T($0 >> ($1 & #M))", |ty, [a, b, _]| Some(a >> shift_count(ty, b)));
pub const DIVIDE: Operator = integer("#T($0 / $1)", |ty, [a, b, _]| quotient(ty, a, b));
pub const REMAINDER: Operator =
    integer("#T($0 % $1)", |ty, [a, b, _]| Some(a - quotient(ty, a, b)? * b));

pub const COMMON: &[Operator] = &[ADD, ADD, SUBTRACT, MULTIPLY, AND, OR, XOR, LEFT, RIGHT];

pub const INTEGER: &[Operator] = &[
    DIVIDE,
    REMAINDER,
    integer("#T(~$0)", |_, [a, ..]| Some(!a)),
    integer("#T(-#U($0))", |_, [a, ..]| Some(-a)),
    integer("#T(abs($0))", |ty, [a, ..]| (a.abs() <= ty.range().1).then_some(a.abs())),
    integer("#T(abs_diff($0, $1))", |ty, [a, b, _]| {
        ((a - b).abs() <= ty.range().1).then_some((a - b).abs())
    }),
    integer("min($0, $1)", |_, [a, b, _]| Some(a.min(b))),
    integer("max($0, $1)", |_, [a, b, _]| Some(a.max(b))),
    integer("min(max($0, $1), $2)", |_, [a, b, c]| Some(a.max(b).min(c))),
    integer("add_sat($0, $1)", |ty, [a, b, _]| saturate(ty, a + b)),
    integer("sub_sat($0, $1)", |ty, [a, b, _]| saturate(ty, a - b)),
    integer("hadd($0, $1)", |_, [a, b, _]| Some((a + b) >> 1)),
    integer("rhadd($0, $1)", |_, [a, b, _]| Some((a + b + 1) >> 1)),
    integer("mul_hi($0, $1)", |ty, [a, b, _]| Some(a.wrapping_mul(b) >> ty.bits)),
    integer("mad_sat($0, $1, $2)", |ty, [a, b, c]| {
        saturate(ty, a.saturating_mul(b).saturating_add(c))
    }),
    integer("rotate($0, $1)", |ty, [a, b, _]| Some(rotate(ty, a, b))),
    integer("bitselect($0, $1, $2)", |_, [a, b, c]| Some(a & !c | b & c)),
    integer("popcount($0)", |ty, [a, ..]| Some(ty.wrap(a).count_ones().into())),
    integer("clz($0)", |ty, [a, ..]| Some((ty.wrap(a).leading_zeros() + ty.bits - 64).into())),
];

/// Gives `None` for two zeros of different sign, because their order is not specified.
fn extreme(a: f64, b: f64, pick: fn(f64, f64) -> f64) -> Option<f64> {
    (a != b || a.to_bits() == b.to_bits()).then(|| pick(a, b))
}

fn fused(ty: Type, [a, b, c]: [f64; 3]) -> Option<f64> {
    Some(if ty.bits == 32 {
        (a as f32).mul_add(b as f32, c as f32).into()
    } else {
        a.mul_add(b, c)
    })
}

/// Below double precision a result may be a few ulps off, so only those of special operands are
/// known.
fn if_exact(ty: Type, operands: &[f64], result: f64) -> Option<f64> {
    (ty.bits == 64 || operands.iter().any(|&operand| operand == 0.0 || !operand.is_finite()))
        .then_some(result)
}

pub const REAL_SUBTRACT: Operator = real("($0 - $1)", |_, [a, b, _]| Some(a - b));
pub const REAL_MULTIPLY: Operator = real("($0 * $1)", |_, [a, b, _]| Some(a * b));

pub const REAL: &[Operator] = &[
    REAL_SUBTRACT,
    REAL_SUBTRACT,
    REAL_MULTIPLY,
    REAL_MULTIPLY,
    real("($0 + $1)", |_, [a, b, _]| Some(a + b)),
    real("($0 + $1)", |_, [a, b, _]| Some(a + b)),
    real("($0 / $1)", |ty, [a, b, _]| if_exact(ty, &[a, b], a / b)),
    real("sqrt($0)", |ty, [a, ..]| if_exact(ty, &[a], a.sqrt())),
    real("(-$0)", |_, [a, ..]| Some(-a)),
    real("(-$0)", |_, [a, ..]| Some(-a)),
    real("fabs($0)", |_, [a, ..]| Some(a.abs())),
    real("fma($0, $1, $2)", fused),
    real("fmin($0, $1)", |_, [a, b, _]| extreme(a, b, f64::min)),
    real("fmax($0, $1)", |_, [a, b, _]| extreme(a, b, f64::max)),
    real("fmin(fmax($0, $1), $2)", |_, [a, b, c]| extreme(extreme(a, b, f64::max)?, c, f64::min)),
    real("copysign($0, $1)", |_, [a, b, _]| (!b.is_nan()).then(|| a.copysign(b))),
    real("floor($0)", |_, [a, ..]| Some(a.floor())),
    real("ceil($0)", |_, [a, ..]| Some(a.ceil())),
    real("trunc($0)", |_, [a, ..]| Some(a.trunc())),
    real("rint($0)", |_, [a, ..]| Some(a.round_ties_even())),
    real("round($0)", |_, [a, ..]| Some(a.round())),
];

pub struct Relation {
    pub pattern: &'static str,
    holds: fn(Option<Ordering>) -> bool,
}

impl Relation {
    pub fn holds(&self, ty: Type, a: u64, b: u64) -> bool {
        let order = if ty.is_real() {
            ty.real(a).partial_cmp(&ty.real(b))
        } else {
            Some(ty.integer(a).cmp(&ty.integer(b)))
        };
        (self.holds)(order)
    }
}

pub const LESS: Relation =
    Relation { pattern: "$0 < $1", holds: |order| order.is_some_and(Ordering::is_lt) };

pub const RELATIONS: &[Relation] = &[
    LESS,
    Relation { pattern: "$0 <= $1", holds: |order| order.is_some_and(Ordering::is_le) },
    Relation { pattern: "$0 > $1", holds: |order| order.is_some_and(Ordering::is_gt) },
    Relation { pattern: "$0 == $1", holds: |order| order.is_some_and(Ordering::is_eq) },
    Relation { pattern: "$0 != $1", holds: |order| !order.is_some_and(Ordering::is_eq) },
    Relation { pattern: "!($0 < $1)", holds: |order| !order.is_some_and(Ordering::is_lt) },
    Relation { pattern: "($0 < $1 || $0 > $1)", holds: |order| order.is_some_and(Ordering::is_ne) },
];
