//! Vector integer and bit operations.

use super::kind::{Class, DataKind, ParsedName};
use super::operands::Operands;
use crate::decode::Operand;
use crate::ir::register::VCC;
use crate::ir::{High, Linear, Op, Type, Value};

/// Returns the instruction's result, and the kind to write it as.
pub fn compute<'a>(operands: &Operands<'a, '_>, name: ParsedName) -> Option<(Value<'a>, DataKind)> {
    let ParsedName { stem, result, source: kind } = name;
    let signed = kind.is_signed();
    let [a, b, c] = [0, 1, 2].map(|source| move || operands.get(source, kind));
    let dword = |source| operands.get(source, DataKind::B32);
    let value = match stem {
        "mov" => a(),
        "cndmask" => {
            let wave = operands.wave;
            // A dual-issue instruction has no operand for the mask, and uses VCC.
            let mask = if operands.instruction.operands.len() > 3 {
                operands.operand(2)
            } else {
                Operand::Sgpr(VCC)
            };
            wave.booleans_of(wave.mask(mask)).select(b(), a())
        }
        "add" | "add_nc" => saturating(operands, result, |widen| widen(a()) + widen(b())),
        "sub" | "sub_nc" => saturating(operands, result, |widen| widen(a()) - widen(b())),
        "subrev" | "subrev_nc" => saturating(operands, result, |widen| widen(b()) - widen(a())),
        "mul" => saturating(operands, result, |widen| widen(a()) * widen(b())),
        "mad" => saturating(operands, result, |widen| {
            widen(a()) * widen(b()) + widen(operands.get(2, result))
        }),
        "mul_lo" => a() * b(),
        "mul_hi" => a().mul_high(b(), signed),
        "add3" => a() + b() + c(),
        "add_lshl" => (a() + b()) << c(),
        "lshl_add" if kind.bits == 32 => (a() << b()) + c(),
        "lshl_add" => add_wide(shift(a(), dword(1) & 7, true, false), c()),
        "xad" => (a() ^ b()) + c(),
        "min" => a().min(b(), signed),
        "max" => a().max(b(), signed),
        "min3" => a().min(b(), signed).min(c(), signed),
        "max3" => a().max(b(), signed).max(c(), signed),
        "minmax" => a().min(b(), signed).max(c(), signed),
        "maxmin" => a().max(b(), signed).min(c(), signed),
        "med3" => a().min(b(), signed).max(a().max(b(), signed).min(c(), signed), signed),

        "not" => !a(),
        "and" => a() & b(),
        "or" => a() | b(),
        "xor" => a() ^ b(),
        "xnor" => !(a() ^ b()),
        "or3" => a() | b() | c(),
        "xor3" => a() ^ b() ^ c(),
        "and_or" => a() & b() | c(),
        "lshl_or" => a() << b() | c(),
        "lshlrev" | "lshrrev" | "ashrrev" => {
            let count = operands.bits(0, if kind.bits == 16 { kind } else { DataKind::B32 });
            let count = if kind.bits == 32 { count } else { count & i64::from(kind.bits - 1) };
            shift(b(), count, stem == "lshlrev", signed)
        }
        "alignbit" => a().funnel(b(), c()),
        "alignbyte" => a().funnel(b(), c() << 3),
        "bfe" => bit_field(a().shift_right(b(), signed), c() & 31, signed),
        "bfi" => (b() ^ c()) & a() ^ c(),
        "bfm" => ((a().like(1) << a()) - 1) << b(),
        "bfrev" => a().reverse_bits(),
        "bcnt" => a().count_ones() + b(),
        "ffbl" => or_minus_one(a(), Value::trailing_zeros),
        "ffbh" if signed => first_difference_from_sign(a()),
        "ffbh" => or_minus_one(a(), Value::leading_zeros),
        "mbcnt_lo" | "mbcnt_hi" => {
            let lane = operands.wave.lane_id();
            let below = (lane.like(1) << lane) - 1;
            let first_half = lane.less_unsigned(32);
            let below = if stem == "mbcnt_lo" {
                first_half.select(below, -1)
            } else {
                first_half.select(0, below)
            };
            (a() & below).count_ones() + b()
        }
        "perm" => join_bytes(|byte| permuted_byte(a(), b(), c().field(8 * byte, 8, false))),
        "lerp" => {
            let [a, b, c] = [0, 1, 2].map(dword);
            let average =
                |at| (a.field(at, 8, false) + b.field(at, 8, false) + c.field(at, 1, false)) >> 1;
            return Some((join_bytes(|byte| average(8 * byte)), DataKind::B32));
        }
        "sad" | "sad_hi" | "msad" => {
            let sum = sum_of_differences(dword(0), dword(1), kind.bits, stem == "msad");
            let sum = if stem == "sad_hi" { sum << 16 } else { sum };
            return Some((
                saturating(operands, DataKind::B32, |widen| widen(sum) + widen(dword(2))),
                DataKind::B32,
            ));
        }
        "qsad_pk" | "mqsad_pk" | "mqsad" => return Some(sliding_differences(operands, name)),
        _ => return None,
    };
    Some((value, result))
}

/// Evaluates an expression with or without the instruction's `clamp`. The expression must pass each
/// term through the function that it is given. With `clamp`, that function widens the term to 64
/// bits, and the outcome is limited to the range of `result`.
pub fn saturating<'a>(
    operands: &Operands<'a, '_>,
    result: DataKind,
    expression: impl FnOnce(&dyn Fn(Value<'a>) -> Value<'a>) -> Value<'a>,
) -> Value<'a> {
    if !operands.clamps() {
        return expression(&|term| term);
    }
    let (least, most) = result.range();
    expression(&|term| term.extend(result.is_signed())).clamp(least, most).low()
}

/// The low `width` bits, extended. The width is less than the value's.
pub fn bit_field<'a>(value: Value<'a>, width: Value<'a>, signed: bool) -> Value<'a> {
    if !signed {
        return value & ((value.like(1) << width) - 1);
    }
    let unused = width.like(i64::from(value.ty().bits())) - width;
    width.eq(0).select(0, (value << unused).shr_signed(unused))
}

/// The position that `find` gives, or -1 if no bit is set.
pub fn or_minus_one<'a>(value: Value<'a>, find: fn(Value<'a>) -> Value<'a>) -> Value<'a> {
    value.eq(0).select(-1, find(value).low())
}

pub fn first_difference_from_sign(value: Value) -> Value {
    or_minus_one(value ^ value.shr_signed(i64::from(value.ty().bits()) - 1), Value::leading_zeros)
}

fn shift<'a>(value: Value<'a>, count: Value<'a>, left: bool, signed: bool) -> Value<'a> {
    let Some(count) = count.constant().filter(|_| value.ty() == Type::B64 && value.is_varying())
    else {
        return if left { value << count } else { value.shift_right(count, signed) };
    };
    let (graph, count) = (value.graph, count as i64);
    let (low, high) = (value.low(), value.high());
    let (new_low, new_high) = match (left, count) {
        (_, 0) => (low, high),
        (true, ..32) => (low << count, high.funnel(low, 32 - count)),
        (true, _) => (low.like(0), low << (count - 32)),
        (false, ..32) => (high.funnel(low, count), high.shift_right(count, signed)),
        (false, _) => (
            high.shift_right(count - 32, signed),
            if signed { high.shr_signed(31) } else { low.like(0) },
        ),
    };
    if left {
        graph.note_linear(new_low, new_high, graph.linear(low, high).times(1 << count));
    } else if low.constant() == Some(0) && count < 32 {
        graph.note_linear(new_low, new_high, extended(high, signed).times(1 << (32 - count)));
    }
    new_low.pack(new_high)
}

fn add_wide<'a>(a: Value<'a>, b: Value<'a>) -> Value<'a> {
    let low = a.low() + b.low();
    let carry = low.less_unsigned(a.low());
    let high = a.high() + b.high() + carry.as_number();
    note_wide_sum(carry, [a.high(), b.high()], high);
    low.pack(high)
}

fn extended(index: Value, signed: bool) -> Linear<Value> {
    let high = if signed { High::Sign } else { High::Zero };
    Linear { base: index.graph.constant(Type::B64, 0), scale: 1, index, high }
}

pub fn with_carry(operands: &Operands, stem: &str) -> Option<()> {
    let wave = operands.wave;
    let (a, b) = (operands.get(0, DataKind::B32), operands.get(1, DataKind::B32));
    let (a, b) = if stem.starts_with("subrev") { (b, a) } else { (a, b) };
    let carry_in = if stem.ends_with("ci") {
        wave.booleans_of(wave.mask(operands.operand(2)))
    } else {
        wave.boolean(false)
    };
    let adds = stem.starts_with("add");
    let (value, carry_out) = if adds {
        let (partial, sum) = (a + b, a + b + carry_in.as_number());
        note_wide_sum(carry_in, [a, b], sum);
        (sum, partial.less_unsigned(a) | carry_in & sum.eq(0))
    } else {
        (a - b - carry_in.as_number(), a.less_unsigned(b) | carry_in & a.eq(b))
    };
    operands.set_bits(if operands.clamps() {
        carry_out.select(if adds { -1 } else { 0 }, value)
    } else {
        value
    });
    operands.set_mask(operands.instruction.operand(1), carry_out);
    Some(())
}

/// Recognises the upper half of a 64-bit addition of a uniform value, and records the sum's linear
/// form. Such a sum is usually an address.
fn note_wide_sum<'a>(carry: Value<'a>, mut highs: [Value<'a>; 2], high_sum: Value<'a>) {
    let [low_sum, term, _] = carry.inputs();
    if carry.op() != Op::LessUnsigned || low_sum.op() != Op::Add {
        return;
    }
    let [varying, uniform, _] = low_sum.inputs();
    highs.sort_by_key(|high| (high.is_varying(), high.constant().is_some()));
    if (term.id == varying.id || term.id == uniform.id)
        && !uniform.is_varying()
        && !highs[0].is_varying()
    {
        let graph = carry.graph;
        graph.note_linear(
            low_sum,
            high_sum,
            graph.linear(varying, highs[1]).plus(uniform.pack(highs[0])),
        );
    }
}

/// Multiplies two 32-bit values and adds a 64-bit one.
pub fn multiply_add_wide(operands: &Operands, kind: DataKind) -> Option<()> {
    let (graph, signed) = (operands.wave.graph, kind.is_signed());
    let mut factors = [0, 1].map(|source| operands.get(source, kind));
    factors.sort_by_key(|factor| !factor.is_varying());
    let [a, b] = factors;
    let addend = operands.get(2, DataKind { bits: 64, ..kind });
    let (product_low, product_high) = (a * b, a.mul_high(b, signed));
    let low = product_low + addend.low();
    let carry = low.less_unsigned(addend.low());
    let high = product_high + addend.high() + carry.as_number();
    if !a.is_varying() {
        graph.note_linear(
            low,
            high,
            graph.linear(addend.low(), addend.high()).plus(product_low.pack(product_high)),
        );
    } else if let Some(factor) = b.extend(signed).constant().filter(|_| !addend.is_varying()) {
        graph.note_linear(low, high, extended(a, signed).times(factor).plus(addend));
    }
    let carry_out = high.less_unsigned(product_high) | carry & high.eq(product_high);
    let overflow = ((high ^ product_high) & (high ^ addend.high())).less_signed(0);
    let (out_of_range, limit, top_bit) = match kind.class {
        Class::Signed => {
            let limit =
                high.less_signed(0).select(graph.constant(Type::B64, i64::MAX as u64), i64::MIN);
            (overflow, limit, overflow ^ high.less_signed(0))
        }
        _ => (carry_out, graph.constant(Type::B64, u64::MAX), carry_out),
    };
    operands.set_bits(if operands.clamps() {
        out_of_range.select(limit, low.pack(high))
    } else {
        low.pack(high)
    });
    operands.set_mask(operands.instruction.operand(1), top_bit);
    Some(())
}

fn join_bytes<'a>(byte: impl Fn(u32) -> Value<'a>) -> Value<'a> {
    (1..4).fold(byte(0), |joined, position| joined | byte(position) << i64::from(8 * position))
}

fn permuted_byte<'a>(high: Value<'a>, low: Value<'a>, selector: Value<'a>) -> Value<'a> {
    let byte = selector.bit(2).select(high, low) >> ((selector & 3) << 3);
    let sign = (selector.bit(1).select(high, low) << selector.bit(0).select(0, 16)).shr_signed(31);
    let filler = selector.less_unsigned(12).select(sign, selector.eq(12).select(0, -1));
    selector.less_unsigned(8).select(byte, filler) & 0xff
}

fn sum_of_differences<'a>(
    a: Value<'a>,
    reference: Value<'a>,
    width: u32,
    skip_zeros: bool,
) -> Value<'a> {
    (0..32).step_by(width as usize).fold(a.like(0), |sum, start| {
        let (a, reference) = (a.field(start, width, false), reference.field(start, width, false));
        let difference = a.max_unsigned(reference) - a.min_unsigned(reference);
        sum + if skip_zeros { reference.eq(0).select(0, difference) } else { difference }
    })
}

/// Four sums of differences, each a byte further along the first source.
fn sliding_differences<'a>(
    operands: &Operands<'a, '_>,
    ParsedName { stem, result, .. }: ParsedName,
) -> (Value<'a>, DataKind) {
    let (bytes, reference) = (operands.get(0, DataKind::B64), operands.get(1, DataKind::B32));
    let sums = [0, 1, 2, 3].map(|index: u32| {
        let window = bytes.high().funnel(bytes.low(), i64::from(8 * index));
        let sum = sum_of_differences(window, reference, 8, stem.starts_with('m'));
        let addend = match result.bits {
            16 => operands.get(2, DataKind::B64).field(16 * index, 16, false).low(),
            _ => operands.wave.dword(operands.operand(2), index as u16),
        };
        saturating(operands, result, |widen| widen(sum) + widen(addend))
    });
    if result.bits == 16 {
        return (
            (sums[0] & 0xffff | sums[1] << 16).pack(sums[2] & 0xffff | sums[3] << 16),
            DataKind::B64,
        );
    }
    for index in [2, 3] {
        operands.wave.set_dword(operands.instruction.operand(0), index, sums[usize::from(index)]);
    }
    (sums[0].pack(sums[1]), DataKind::B64)
}
