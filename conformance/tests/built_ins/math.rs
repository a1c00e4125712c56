//! Accuracy, in units in the last place, over special values and a seeded sample of every
//! magnitude.

use bytemuck::Pod;
use fastrand::Rng;

use crate::support::{Expressions, all_pairs};

unsafe extern "C" {
    safe fn tgamma(x: f64) -> f64;
    safe fn asinh(x: f64) -> f64;
    safe fn acosh(x: f64) -> f64;
    safe fn erf(x: f64) -> f64;
    safe fn erfc(x: f64) -> f64;
    safe fn remainder(x: f64, y: f64) -> f64;
}

/// An expression, the error in ulps that the specification allows it, and its true value.
type Case = (&'static str, f64, fn(f64, f64) -> f64);

const CASES: &[Case] = &[
    ("exp(x)", 3.0, |x, _| x.exp()),
    ("exp2(x)", 3.0, |x, _| x.exp2()),
    ("exp10(x)", 3.0, |x, _| 10f64.powf(x)),
    ("expm1(x)", 3.0, |x, _| x.exp_m1()),
    ("log(x)", 3.0, |x, _| x.ln()),
    ("log2(x)", 3.0, |x, _| x.log2()),
    ("log10(x)", 3.0, |x, _| x.log10()),
    ("log1p(x)", 2.0, |x, _| x.ln_1p()),
    ("pow(x, y)", 16.0, f64::powf),
    ("pown(x, -7)", 16.0, |x, _| x.powf(-7.0)),
    ("rootn(x, 3)", 16.0, |x, _| x.cbrt()),
    ("sqrt(x)", 3.0, |x, _| x.sqrt()),
    ("rsqrt(x)", 2.0, |x, _| 1.0 / x.sqrt()),
    ("hypot(x, y)", 4.0, f64::hypot),
    ("sin(x)", 4.0, |x, _| x.sin()),
    ("cos(x)", 4.0, |x, _| x.cos()),
    ("(sincos(x, &y), y)", 4.0, |x, _| x.cos()),
    ("tan(x)", 5.0, |x, _| x.tan()),
    ("asin(x)", 4.0, |x, _| x.asin()),
    ("acos(x)", 4.0, |x, _| x.acos()),
    ("atan(x)", 5.0, |x, _| x.atan()),
    ("atan2(x, y)", 6.0, f64::atan2),
    ("sinh(x)", 4.0, |x, _| x.sinh()),
    ("cosh(x)", 4.0, |x, _| x.cosh()),
    ("tanh(x)", 5.0, |x, _| x.tanh()),
    ("asinh(x)", 4.0, |x, _| asinh(x)),
    ("acosh(x)", 4.0, |x, _| acosh(x)),
    ("cbrt(x)", 2.0, |x, _| x.cbrt()),
    ("tgamma(x)", 16.0, |x, _| tgamma(x)),
    ("erf(x)", 16.0, |x, _| erf(x)),
    ("erfc(x)", 16.0, |x, _| erfc(x)),
    ("fmod(x, y)", 0.0, |x, y| x % y),
    ("remainder(x, y)", 0.0, |x, y| remainder(x, y)),
    ("fma(x, y, x)", 0.5, |x, y| x.mul_add(y, x)),
];

trait Real: Pod + Into<f64> {
    const NAME: &str;
    const DIGITS: i32;
    const SMALLEST: f64;
    const LARGEST: f64;
    /// The error of the host's own answer, in ulps of this type.
    const HOST_ERROR: f64;
    fn nearest(value: f64) -> Self;
}

impl Real for f32 {
    const NAME: &str = "float";
    const DIGITS: i32 = 24;
    const SMALLEST: f64 = f32::from_bits(1) as f64;
    const LARGEST: f64 = f32::MAX as f64;
    const HOST_ERROR: f64 = 1e-6;
    fn nearest(value: f64) -> Self {
        value as f32
    }
}

impl Real for f64 {
    const NAME: &str = "double";
    const DIGITS: i32 = 53;
    const SMALLEST: f64 = f64::from_bits(1);
    const LARGEST: f64 = f64::MAX;
    const HOST_ERROR: f64 = 1.0;
    fn nearest(value: f64) -> Self {
        value
    }
}

fn error_in_ulps<T: Real>(got: f64, want: f64) -> f64 {
    let rounded: f64 = T::nearest(want).into();
    if got.to_bits() == rounded.to_bits() || (got.is_nan() && want.is_nan()) {
        return 0.0;
    }
    if !got.is_finite() || !want.is_finite() || got == rounded {
        return f64::INFINITY;
    }
    let binade = f64::from_bits(want.to_bits() & f64::INFINITY.to_bits());
    (got - want).abs() / (binade * 2f64.powi(1 - T::DIGITS)).max(T::SMALLEST)
}

fn arguments<T: Real>() -> Vec<[T; 2]> {
    // No float lies nearer to a multiple of pi/2.
    let hard_angle = 16367173.0 * 2f64.powi(72);
    let specials =
        [0.0, T::SMALLEST, 0.5, 1.0, 2.0, 3.0, 10.0, 100.0, T::LARGEST, f64::INFINITY, f64::NAN];
    let signed: Vec<_> =
        specials.into_iter().chain([hard_angle]).flat_map(|x| [x, -x]).map(T::nearest).collect();
    let mut rng = Rng::with_seed(1);
    let mut random = || match rng.u8(0..4) {
        0 => bytemuck::pod_read_unaligned(&rng.u64(..).to_ne_bytes()[..size_of::<T>()]),
        1 => T::nearest(f64::from(rng.u32(..) >> rng.u8(0..32)) * std::f64::consts::FRAC_PI_2),
        _ => T::nearest((rng.f64() - 0.5) * 2f64.powi(rng.i32(-4..12))),
    };
    all_pairs(&signed).into_iter().chain((0..8000).map(|_| [random(), random()])).collect()
}

fn check_accuracy<T: Real>() {
    let expressions = Expressions::new(T::NAME, T::NAME, CASES.iter().map(|case| case.0), "");
    let arguments = arguments::<T>();
    for (number, &(expression, bound, reference)) in CASES.iter().enumerate() {
        for (&[x, y], got) in arguments.iter().zip(expressions.evaluate::<T, T>(number, &arguments))
        {
            let x = x.into();
            let y = y.into();
            let got = got.into();
            let want = reference(x, y);
            let allowed = if bound < 1.0 { 0.0 } else { bound + T::HOST_ERROR };
            assert!(
                error_in_ulps::<T>(got, want) <= allowed,
                "{expression} at {x:e}, {y:e} is {got:e}, not {want:e}"
            );
        }
    }
}

#[test]
fn floats_are_within_the_bounds() {
    check_accuracy::<f32>();
}

#[test]
fn doubles_are_within_the_bounds() {
    check_accuracy::<f64>();
}

#[test]
fn particular_values_are_exact() {
    // x is 1 and y is NaN. They come from memory, so that the compiler cannot fold the call.
    let cases = [
        ("pow(3 * x, 4 * x)", 81.0),
        ("pow(-10 * x, 3 * x)", -1000.0),
        ("log10(1000.0 * x)", 3.0),
        ("cbrt(27 * x)", 3.0),
        ("fract(-INFINITY * x, &y)", -0.0),
        ("fract(-0x1p-40f * x, &y)", 1f32.next_down()),
        ("sinpi(3 * x)", 0.0),
        ("cospi(0.5f * x)", 0.0),
        ("tanpi(x)", -0.0),
        ("tanpi(-0.5 * x)", f32::NEG_INFINITY),
        ("acospi(-x)", 1.0),
        ("lgamma(-INFINITY * x)", f32::INFINITY),
        ("lgamma(x)", 0.0),
        ("round(lgamma(-0x1p-100f * x))", 69.0),
        ("round(exp(lgamma(5 * x)))", 24.0),
        ("round(1000 * lgamma(-1.5f * x))", 860.0),
        // The recurrence takes many steps to these, and their rounding errors must not add up.
        ("fabs(tgamma(-0x1.1aa6ap3f * x) + 2.51235433577e-5) < 3 * 0x1p-39", 1.0),
        ("fabs(tgamma(-0x1.7cbf7aeb3da91p3 * x) - 2.7000273079190841e-8) <= 3 * 0x1p-78", 1.0),
        ("ilogb(0x1p-140f * x)", -140.0),
        ("length((float2)(0x3p100f, 0x4p100f) * x)", 5.0 * 2f32.powi(100)),
        ("length((float3)(0x3p-140f, 0, 0x4p-140f) * x)", f32::from_bits(5 << 9)),
        ("normalize((float2)(-INFINITY, 5) * x).x", -1.0),
        ("normalize((float4)0 * x).y", 0.0),
        ("convert_int_sat(y)", 0.0),
        ("convert_char4_sat_rte((float4)y).z", 0.0),
        ("convert_ulong_sat((double)y)", 0.0),
        ("convert_short_sat_rtn(-1e9f * x)", -32768.0),
        ("convert_uchar_sat_rte(2.5f * x)", 2.0),
        // No double lies nearer to a multiple of pi/2. The host's own cosine is several units out
        // here.
        ("fabs(cos(6381956970095103 * 0x1p797 * x) / -4.6871659242546276e-19 - 1) < 0x1p-51", 1.0),
        ("(vstore_half_rtp(0x1p-63f * x, 0, (private half *)&y), as_ushort2(y).x)", 1.0),
        (
            "(vstorea_half2_rtn((double2)(1e9, -0x1p-200) * x, 0, (private half *)&y), \
                 as_uint(y) == 0x80017bff)",
            1.0,
        ),
        // Rounding this through float would give a tie, and then the even neighbour.
        ("(vstore_half_rte(0x1.002000001p0 * x, 0, (private half *)&y), as_ushort2(y).x)", 15361.0),
        (
            "(vstore_half2_rte((float2)(0x1.002p0f, 65520) * x, 0, (private half *)&y), \
                 as_uint(y) == 0x7c003c00)",
            1.0,
        ),
        ("convert_float_rtz(-1e300 * x)", f32::MIN),
        ("convert_float2_rtp((double2)0x1p-200 * x).y", f32::from_bits(1)),
        ("convert_float_rtn(-0x1.00000001p0 * x)", (-1f32).next_down()),
        ("clamp(y, -2 * x, 3 * x)", -2.0),
        ("clamp((float3)(-5, 1, 5) * x, -2 * x, 3 * x).z", 3.0),
        ("convert_half_rtp(0x1p-63f * x)", 2f32.powi(-24)),
        ("convert_half_rtn(-0x1p-200 * x)", -(2f32.powi(-24))),
        ("exp((half)x)", 2.71875),
    ];
    let expressions = Expressions::new("float", "float", cases.iter().map(|case| case.0), "");
    for (number, (expression, want)) in cases.into_iter().enumerate() {
        let got = expressions.evaluate::<f32, f32>(number, &[[1.0, f32::NAN]])[0];
        assert_eq!(got.to_bits(), want.to_bits(), "{expression} is {got:e}");
    }
}

#[test]
fn flushing_denormals_changes_only_denormals() {
    let cases = ["cbrt(x)", "remainder(x, y)", "({ int n; remquo(-0x1.678d24p2f, y, &n); n; })"];
    let expressions = Expressions::new("float", "float", cases.into_iter(), "-cl-denorms-are-zero");
    // The last remainder is denormal, and decides which way the quotient rounds.
    let arguments = [[f32::from_bits(0x7f_ffff), f32::from_bits(0x8080_9d34)]];
    assert_eq!(
        [0, 1, 2].map(|number| expressions.evaluate::<f32, f32>(number, &arguments)[0]),
        [0.0, 0.0, 102.0]
    );
}
