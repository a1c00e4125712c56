//! Algebraic simplifications. Most undo what 32-bit registers force on machine code: splitting
//! 64-bit values into halves, and packing booleans into masks.

use super::{Op, Type, Value};

/// A simpler value for `op(inputs)`, if there is one. May reorder the inputs.
pub fn simplify<'a>(op: Op, ty: Type, inputs: &mut [Value<'a>]) -> Option<Value<'a>> {
    match *inputs {
        [a] => unary(op, a),
        [a, b] => {
            let rank = |value: Value| (value.constant().is_some(), !value.is_varying());
            if matches!(op, Op::Add | Op::Mul | Op::And | Op::Or | Op::Xor | Op::Eq)
                && rank(a) > rank(b)
                || op == Op::FMul && a.id > b.id
            {
                inputs.swap(0, 1);
            }
            binary(op, ty, inputs[0], inputs[1])
        }
        [a, b, _] if op == Op::Fma && a.id > b.id => {
            inputs.swap(0, 1);
            None
        }
        [a, b, c] => ternary(op, ty, a, b, c),
        _ => None,
    }
}

fn unary(op: Op, a: Value<'_>) -> Option<Value<'_>> {
    let [x, y, _] = a.inputs();
    match (op, a.op()) {
        (Op::Low, Op::Pack | Op::ZeroExtend | Op::SignExtend) => Some(x),
        (Op::High, Op::Pack) => Some(y),
        (Op::High, Op::ZeroExtend) => Some(x.like(0)),
        (Op::High, Op::SignExtend) => Some(x.shr_signed(31)),
        _ => None,
    }
}

fn binary<'a>(op: Op, ty: Type, a: Value<'a>, b: Value<'a>) -> Option<Value<'a>> {
    let ones = a.ty().ones();
    let [x, y, z] = a.inputs();
    match (op, b.constant()) {
        (
            Op::Add | Op::Sub | Op::Or | Op::Xor | Op::Shl | Op::ShrUnsigned | Op::ShrSigned,
            Some(0),
        ) => Some(a),
        (Op::Mul | Op::And | Op::MulHighUnsigned, Some(0)) => Some(b),
        (Op::Mul, Some(1)) => Some(a),
        (Op::Mul, Some(k)) if k.is_power_of_two() => Some(a << i64::from(k.trailing_zeros())),
        (Op::And, Some(k)) if k == ones => Some(a),
        (Op::Or, Some(k)) if k == ones => Some(b),
        (Op::LessUnsigned, Some(0)) => Some(a.graph.constant(ty, 0)),
        (Op::Add | Op::And | Op::Or | Op::Xor, Some(_))
            if a.op() == op && y.constant().is_some() =>
        {
            Some(a.graph.lanewise(op, ty, [x, a.graph.lanewise(op, ty, [y, b])]))
        }
        (Op::Eq, Some(_))
            if a.op() == Op::Select && y.constant().is_some() && z.constant().is_some() =>
        {
            Some(x.select(y.eq(b), z.eq(b)))
        }
        (Op::And | Op::Or, _) if a.id == b.id => Some(a),
        (Op::LessUnsigned, _) if a.id == b.id => Some(a.graph.constant(ty, 0)),
        (Op::Pack, Some(0)) if a.op() != Op::Low => Some(a.zero_extend()),
        (Op::Pack, _) => rejoin(a, b, 3),
        _ => None,
    }
}

/// Finds the 64-bit value that these halves were split from, looking through up to `depth` selects
/// and bit operations.
fn rejoin<'a>(low: Value<'a>, high: Value<'a>, depth: u32) -> Option<Value<'a>> {
    let ([a, b, c], [x, y, z]) = (low.inputs(), high.inputs());
    match (low.op(), high.op()) {
        (Op::Low, Op::High) if a.id == x.id => Some(a),
        (Op::Constant(_), Op::Constant(_)) => Some(low.pack(high)),
        _ if depth == 0 => None,
        (Op::Select, Op::Select) if a.id == x.id => {
            match (rejoin(b, y, depth - 1), rejoin(c, z, depth - 1)) {
                (None, None) => None,
                (yes, no) => Some(
                    a.select(yes.unwrap_or_else(|| b.pack(y)), no.unwrap_or_else(|| c.pack(z))),
                ),
            }
        }
        (_, op @ (Op::And | Op::Or | Op::Xor)) if y.constant().is_some() => {
            let neutral = y.like(if op == Op::And { -1 } else { 0 });
            Some(low.graph.lanewise(op, Type::B64, [rejoin(low, x, depth - 1)?, neutral.pack(y)]))
        }
        _ => None,
    }
}

fn ternary<'a>(op: Op, ty: Type, a: Value<'a>, b: Value<'a>, c: Value<'a>) -> Option<Value<'a>> {
    match (op, a.constant(), b.constant(), c.constant()) {
        (Op::Select, Some(boolean), ..) => Some(if boolean != 0 { b } else { c }),
        (Op::Select, ..) if b.id == c.id => Some(b),
        (Op::Select, ..) if a.op() == Op::Xor && a.inputs()[1].constant().is_some() => {
            Some(a.inputs()[0].select(c, b))
        }
        (Op::Select, _, Some(_), Some(no)) if ty == Type::Bool => {
            Some(if no == 0 { a } else { !a })
        }
        (Op::Funnel, .., Some(0)) => Some(b),
        (Op::Funnel, Some(0), ..) => Some(b >> c),
        (Op::Funnel, _, Some(0), Some(count @ 1..32)) => Some(a << (32 - count as i64)),
        _ => None,
    }
}
