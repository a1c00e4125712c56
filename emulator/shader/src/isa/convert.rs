//! Conversions and packing.

use super::kind::{Class, DataKind, ParsedName};
use super::operands::Operands;
use crate::ir::{Type, Value};

pub fn execute(
    operands: &Operands,
    ParsedName { stem, result, source: kind }: ParsedName,
) -> Option<()> {
    let a = || operands.get(0, kind);
    let value = match stem {
        "cvt" => match (kind.is_float(), result.is_float()) {
            (true, true) => a().float_to_float(result.ty()),
            (true, false) => to_integer(a(), result),
            (false, true) => a().integer_to_float(result.ty(), kind.is_signed()),
            (false, false) => a(),
        },
        "cvt_flr" => saturating_nan(a(), to_integer(a().floor(), result)),
        "cvt_rpi" => {
            let floor = a().floor();
            let nearest = a().fsub(floor).fless(0.5).select(floor, floor.fadd(1.0));
            saturating_nan(a(), to_integer(nearest, result))
        }
        "cvt_off" => a().integer_to_float(Type::B32, true).fmul(1.0 / 16.0),
        "cvt_norm" => normalised(a(), result),
        "cvt_f32_ubyte0" | "cvt_f32_ubyte1" | "cvt_f32_ubyte2" | "cvt_f32_ubyte3" => {
            let byte = a().field(8 * u32::from(stem.as_bytes()[13] - b'0'), 8, false);
            operands.set(byte.integer_to_float(Type::B32, true), DataKind::F32);
            return Some(());
        }
        "sat_pk" => {
            let [low, high] = [0, 16]
                .map(|start| operands.get(0, DataKind::B32).field(start, 16, true).clamp(0, 255));
            operands.set(low | high << 8, DataKind { bits: 16, ..result });
            return Some(());
        }
        _ => {
            operands.set_bits(pack(operands, stem, result, kind)?);
            return Some(());
        }
    };
    operands.set(value, result);
    Some(())
}

fn pack<'a>(
    operands: &Operands<'a, '_>,
    stem: &str,
    result: DataKind,
    kind: DataKind,
) -> Option<Value<'a>> {
    let pair = |convert: &dyn Fn(Value<'a>) -> Value<'a>| {
        convert(operands.get(0, kind)) & 0xffff | convert(operands.get(1, kind)) << 16
    };
    let (least, most) = result.range();
    Some(match stem {
        "pack" => operands.canonical_half(0) | operands.canonical_half(1) << 16,
        "cvt_pkrtz" => pair(&|value| {
            let nearest = value.float_to_half();
            nearest - nearest.half_to_float().abs().fgreater(value.abs()).as_number()
        }),
        "cvt_pknorm" => pair(&|value| normalised(value, result)),
        "cvt_pk" | "cvt_pkaccum" if result.bits == 8 => {
            let byte = to_integer(operands.get(0, kind).round_even(), result);
            let position = (operands.get(1, DataKind::B32) & 3) << 3;
            let others = if stem == "cvt_pk" {
                operands.get(2, DataKind::B32)
            } else {
                operands.accumulator(DataKind::B32)
            };
            others & !(byte.like(0xff) << position) | byte << position
        }
        "cvt_pk" if kind.class == Class::Signed => pair(&|value| value.clamp(least, most)),
        "cvt_pk" if kind.class == Class::Unsigned => pair(&|value| value.min_unsigned(most)),
        "cvt_pk" => pair(&|value| to_integer(value, result)),
        _ => return None,
    })
}

/// Replaces the conversion of a NaN by the limit that has its sign. The manuals say zero, but
/// hardware does this.
fn saturating_nan<'a>(source: Value<'a>, converted: Value<'a>) -> Value<'a> {
    source.is_nan().select(source.shr_signed(31) ^ i64::from(i32::MAX), converted)
}

/// Truncates and saturates.
fn to_integer(value: Value, result: DataKind) -> Value {
    let (least, most) = result.range();
    match (result.bits, result.is_signed()) {
        (32, true) => value.float_to_signed(),
        (32, false) => value.float_to_unsigned(),
        _ => value.float_to_signed().clamp(least, most),
    }
}

/// Spreads [0, 1] or [-1, 1] over an integer's range.
fn normalised(value: Value, result: DataKind) -> Value {
    let limited = value
        .is_nan()
        .select(0.0, value.saturate(if result.is_signed() { -1.0 } else { 0.0 }, 1.0));
    limited.fmul(result.range().1 as f64).round_even().float_to_signed()
}
