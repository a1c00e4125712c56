//! The approximate instructions. These err about as far as RDNA 3 and 4 were measured to, so code
//! that needs more than hardware gives fails here too. They do not give the hardware's bits.

use super::kind::DataKind;
use crate::ir::{Type, Value};

/// `(2^x - 1) / x` on [-½, ½].
const EXP2: [f64; 6] =
    [std::f64::consts::LN_2, 0.24022643, 0.055503584, 0.009618982, 0.0013391487, 0.00015206051];
/// `log2(1 + x) / x` on [√½ - 1, √2 - 1], less the nearest `f32` to log2(e).
const LOG2: [f64; 11] = [
    1.925963e-8,
    -0.7213475,
    0.48089802,
    -0.36067358,
    0.28857112,
    -0.24048647,
    0.20513189,
    -0.17866826,
    0.17129071,
    -0.17009144,
    0.099768326,
];
/// `sin(2πx) / x` in x², for x up to ¼, less the nearest `f32` to 2π.
const SINE: [f64; 6] = [-1.7489138e-07, -41.3417, 81.60523, -76.7044, 42.011784, -14.406098];
/// Below this many turns, the hardware's sine is a product with `TINY_SINE_SLOPE`, which is 6 ulp
/// short of 2π.
const TINY_TURN: f64 = 3.0 / 8192.0;
const TINY_SINE_SLOPE: f64 = f32::from_bits(0x40c9_0fd5) as f64;

const F32_EPSILON: f64 = f32::EPSILON as f64;

pub fn compute<'a>(stem: &str, x: Value<'a>, kind: DataKind) -> Option<Value<'a>> {
    let one = x.like(1.0);
    if kind.bits == 64 {
        return Some(match stem {
            "rcp" => roughly(one.fdiv(x), x),
            "rsq" => roughly(one.fdiv(x.sqrt()), x),
            "sqrt" => roughly(x.sqrt(), x),
            _ => return None,
        });
    }
    // In single precision these flush subnormals whatever the mode.
    let flush = |value: Value<'a>| if kind.bits == 32 { value.flush() } else { value };
    let turn = || x.fsub(x.round_even());
    Some(match stem {
        "rcp" | "rcp_iflag" => flush(reciprocal(flush(x))),
        "sqrt" => square_root(flush(x)),
        "rsq" => reciprocal_square_root(flush(x)),
        "exp" => exp2(x),
        "log" => log2(x),
        "sin" => x.abs().fless(TINY_TURN).select(
            x.fmul(TINY_SINE_SLOPE),
            sine(turn().abs().folded_to_quarter_turn() ^ turn().sign()),
        ),
        "cos" => sine(x.like(0.25).fsub(turn().abs())),
        _ => return None,
    })
}

impl Value<'_> {
    /// Maps [0, ½] onto [0, ¼], keeping the sine.
    fn folded_to_quarter_turn(self) -> Self {
        self.fgreater(0.25).select(self.like(0.5).fsub(self), self)
    }
}

fn has_full_mantissa(x: Value) -> Value {
    let fraction = (1 << x.mantissa_bits()) - 1;
    (x & fraction).eq(fraction)
}

/// Keeps 25 bits of a double. If the mantissa of `x` is all ones the result stays exact, because
/// Newton's iteration could not recover that reciprocal.
fn roughly<'a>(exact: Value<'a>, x: Value<'a>) -> Value<'a> {
    has_full_mantissa(x).select(exact, exact & (-1 << 28))
}

/// A relative error between these multiples of `f32::EPSILON`, to add before a result is rounded.
///
/// The low bits of `x` choose it. It is never negative for a mantissa of all ones, whose reciprocal
/// must round up for Newton's iteration to recover it. It is too small to spoil an exact result.
fn deliberate_error(x: Value, least: f64, most: f64) -> Value {
    let (middle, spread) = ((most + least) / 2.0 * F32_EPSILON, (most - least) * F32_EPSILON);
    (x << 26).integer_to_float(Type::B32, true).fma(-spread / 2_f64.powi(32), middle)
}

fn reciprocal(x: Value) -> Value {
    let nearest = x.like(1.0).fdiv(x);
    let shortfall = x.negate().fma(nearest, 1.0);
    let erring = nearest.fma(shortfall.fadd(deliberate_error(x, -0.17, 0.18)), nearest);
    shortfall.is_finite().select(erring, nearest)
}

fn square_root(x: Value) -> Value {
    let nearest = x.sqrt();
    let shortfall = nearest.negate().fma(nearest, x);
    // This is within 5% of `0.5 / nearest`.
    let slope = x.like(0x7e73_11c7) - nearest;
    let erring = x.fma(deliberate_error(x, -0.4, 0.02), shortfall).fma(slope, nearest);
    // The shortfall of a smaller number would be subnormal.
    (x.fgreater(0.5_f64.powi(100)) & x.is_finite()).select(erring, nearest)
}

fn reciprocal_square_root(x: Value) -> Value {
    let estimate = x.like(1.0).fdiv(x.sqrt());
    let root = x.fmul(estimate);
    let root_error = x.fma(estimate, root.negate());
    let residue = root_error.negate().fma(estimate, root.negate().fma(estimate, 1.0));
    let refined = estimate.fma(residue.fma(0.5, deliberate_error(x, -0.18, 0.15)), estimate);
    refined.is_nan().select(estimate, refined)
}

fn exp2(x: Value) -> Value {
    let limited = x.fgreater(129.0).select(129.0, x);
    // Adding this leaves the nearest integer in the low bits.
    let shifted = limited.fadd(1.5 / F32_EPSILON);
    let fraction = limited.fsub(shifted.fsub(1.5 / F32_EPSILON));
    let half_scale = (shifted + 126) << 23;
    let power = fraction.polynomial(&EXP2).fma(fraction, 1.0);
    // The scale is applied in two steps at the top of the range, where it is not a float itself.
    let result = x
        .fgreater(0.0)
        .select(power.fadd(power).fmul(half_scale), power.fmul(half_scale + (1 << 23)));
    x.fless(-126.0).select(0.0, result)
}

fn log2(x: Value) -> Value {
    let exponent = (x - x.like(std::f64::consts::FRAC_1_SQRT_2)).shr_signed(23);
    let excess = (x - (exponent << 23)).fsub(1.0);
    let of_mantissa = excess.fma(std::f64::consts::LOG2_E, excess.fmul(excess.polynomial(&LOG2)));
    let ordinary = exponent.integer_to_float(Type::B32, true).fadd(of_mantissa);
    let special = x.fless(0.0).select(x.like(f64::NEG_INFINITY).quieted(), x.fadd(x));
    x.is_tiny()
        .select(f64::NEG_INFINITY, (x.fgreater(0.0) & x.is_finite()).select(ordinary, special))
}

/// The sine of up to a quarter turn either way.
fn sine(turns: Value) -> Value {
    let value = turns.fma(std::f64::consts::TAU, turns.fmul(turns).polynomial(&SINE).fmul(turns));
    let at_peak = value.abs().fgreater(1.0) | turns.abs().feq(0.25);
    at_peak.select(value.sign() | value.like(1.0), value)
}

/// The first 1,201 bits of 2/π.
const TWO_OVER_PI: [u64; 19] = [
    0xa2f9836e4e441529,
    0xfc2757d1f534ddc0,
    0xdb6295993c439041,
    0xfe5163abdebbc561,
    0xb7246e3a424dd2e0,
    0x06492eea09d1921c,
    0xfe1deb1cb129a73e,
    0xe88235f52ebb4484,
    0xe99c7026b45f7e41,
    0x3991d639835339f4,
    0x9c845f8bbdf9283b,
    0x1ff897ffde05980f,
    0xef2f118b5a0a6d1f,
    0x6d367ecf27cb09b7,
    0x4f463f669e5fea2d,
    0x7527bac7ebe5f17b,
    0x3d0739f78a5292ea,
    0x6bfb5fb11f8d5d08,
    0x56033046fc7b0000,
];

/// A 53-bit segment of 2/π, counted from the first bit that matters for reducing `x`.
pub fn two_over_pi<'a>(x: Value<'a>, segment: Value<'a>) -> Value<'a> {
    let exponent = x.exponent().low();
    let start = (segment & 31) * 53 + (exponent - 1077).max_signed(0);
    let word = |skip: usize| {
        let words = TWO_OVER_PI[skip..].iter().zip(0_i64..);
        words.fold(x.like(0), |found, (&word, index)| {
            (start >> 6).eq(index).select(word as i64, found)
        })
    };
    let bits = (word(0) << start | (word(1) >> 1) >> !start) >> 11;
    let [low, high] = [bits.low(), bits.high()].map(|half| half.integer_to_float(Type::B64, false));
    high.fma(2_f64.powi(32), low).ldexp(exponent.less_signed(1968).select(-53, 128 - 53) - start)
}
