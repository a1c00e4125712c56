//! The meaning of each operation of the IR, as loops that the compiler vectorises.

use std::array::from_fn;

use half::f16;

use super::slot::{Area, Areas, Primitive, ValueSlot, ValueSlots};
use crate::host::{Vectors, for_each_host};
use crate::ir::{Op, Type};

/// The lanes that one call of a lanewise primitive covers.
pub const LANES: usize = 32;

/// Applies `F`, which captures nothing, to `N` lanes. Every input is read before the result is
/// written.
///
/// # Safety
/// As for [`Primitive`]. The inputs are `N` values each of `A`, `B` and `C`, and the result is `N`
/// of `R`.
#[inline(always)]
unsafe fn apply<const N: usize, A: Copy, B: Copy, C: Copy, R, F: Fn(A, B, C) -> R + Copy>(
    slots: &ValueSlots,
    areas: &Areas,
) {
    const { assert!(size_of::<F>() == 0) };
    // SAFETY: `F` has no bytes, so a zeroed one is valid. The slots have the types that are read
    // and written.
    unsafe {
        let function: F = std::mem::zeroed();
        let (a, b, c): ([A; N], [B; N], [C; N]) =
            (areas.read(slots[1]), areas.read(slots[2]), areas.read(slots[3]));
        let mut result = [const { std::mem::MaybeUninit::<R>::uninit() }; N];
        for lane in 0..N {
            result[lane].write(function(a[lane], b[lane], c[lane]));
        }
        areas.write(slots[0], result);
    }
}

for_each_host! {
    fn [A: Copy, B: Copy, C: Copy, R, F: Fn(A, B, C) -> R + Copy](
        slots: &ValueSlots,
        areas: &Areas
    ) {
        // SAFETY: this function is a `Primitive`, and `apply` has the same contract.
        unsafe { apply::<LANES, A, B, C, R, F>(slots, areas) }
    }
}

/// Turns a closure on single values into a `Primitive`. It holds the host's vectors for a varying
/// node, and `None` for a uniform one.
#[derive(Clone, Copy)]
struct Loop(Option<Vectors>);

impl Loop {
    fn of3<A: Copy, B: Copy, C: Copy, R, F: Fn(A, B, C) -> R + Copy>(self, _: F) -> Primitive {
        match self.0 {
            None => apply::<1, A, B, C, R, F>,
            Some(Vectors::Sse2) => sse2::<A, B, C, R, F>,
            Some(Vectors::Avx2) => avx2::<A, B, C, R, F>,
            Some(Vectors::Avx512) => avx512::<A, B, C, R, F>,
        }
    }

    fn of2<A: Copy, B: Copy, R>(self, function: impl Fn(A, B) -> R + Copy) -> Primitive {
        self.of3(move |a, b, ()| function(a, b))
    }

    fn of1<A: Copy, R>(self, function: impl Fn(A) -> R + Copy) -> Primitive {
        self.of3(move |a, (), ()| function(a))
    }
}

/// A `Type::Bool` as it is stored: all ones or all zeros.
#[inline(always)]
pub fn boolean(holds: bool) -> u32 {
    u32::from(holds).wrapping_neg()
}

/// The operations that exist in both widths.
macro_rules! of_width {
    ($name:ident, $unsigned:ty, $signed:ty, $float:ty) => {
        fn $name(op: Op, each: Loop) -> Primitive {
            type U = $unsigned;
            type I = $signed;
            type F = $float;
            /// The host's rounding instructions quiet a NaN, but its library's functions may not.
            #[inline(always)]
            fn quiet(a: F) -> F {
                F::from_bits(a.to_bits() | U::from(a.is_nan()) << (F::MANTISSA_DIGITS - 2))
            }
            match op {
                Op::Add => each.of2(U::wrapping_add),
                Op::Sub => each.of2(U::wrapping_sub),
                Op::Mul => each.of2(U::wrapping_mul),
                Op::And => each.of2(|a: U, b: U| a & b),
                Op::Or => each.of2(|a: U, b: U| a | b),
                Op::Xor => each.of2(|a: U, b: U| a ^ b),
                Op::Shl => each.of2(|a: U, b: U| a << (b % U::from(U::BITS))),
                Op::ShrUnsigned => each.of2(|a: U, b: U| a >> (b % U::from(U::BITS))),
                Op::ShrSigned => each.of2(|a: I, b: U| a >> (b % U::from(U::BITS))),
                Op::MinUnsigned => each.of2(U::min),
                Op::MaxUnsigned => each.of2(U::max),
                Op::MinSigned => each.of2(I::min),
                Op::MaxSigned => each.of2(I::max),
                Op::LeadingZeros => each.of1(|a: U| U::from(a.leading_zeros())),
                Op::TrailingZeros => each.of1(|a: U| U::from(a.trailing_zeros())),
                Op::CountOnes => each.of1(|a: U| U::from(a.count_ones())),
                Op::ReverseBits => each.of1(U::reverse_bits),
                Op::Eq => each.of2(|a: U, b: U| boolean(a == b)),
                Op::LessUnsigned => each.of2(|a: U, b: U| boolean(a < b)),
                Op::LessSigned => each.of2(|a: I, b: I| boolean(a < b)),
                Op::Select => each.of3(|boolean: i32, a: I, b: I| (a ^ b) & I::from(boolean) ^ b),
                Op::FAdd => each.of2(|a: F, b: F| a + b),
                Op::FSub => each.of2(|a: F, b: F| a - b),
                Op::FMul => each.of2(|a: F, b: F| a * b),
                Op::FDiv => each.of2(|a: F, b: F| a / b),
                Op::Fma => each.of3(F::mul_add),
                Op::Sqrt => each.of1(F::sqrt),
                Op::Floor => each.of1(|a: F| quiet(a).floor()),
                Op::Ceil => each.of1(|a: F| quiet(a).ceil()),
                Op::Trunc => each.of1(|a: F| quiet(a).trunc()),
                Op::RoundEven => each.of1(|a: F| quiet(a).round_ties_even()),
                Op::FEq => each.of2(|a: F, b: F| boolean(a == b)),
                Op::FLess => each.of2(|a: F, b: F| boolean(a < b)),
                Op::FLessEq => each.of2(|a: F, b: F| boolean(a <= b)),
                Op::Unordered => each.of2(|a: F, b: F| boolean(a.is_nan() | b.is_nan())),
                Op::SignedToFloat => each.of1(|a: i32| a as F),
                Op::UnsignedToFloat => each.of1(|a: u32| a as F),
                // `as` means the same, but is not vectorised.
                Op::FloatToSigned => each.of1(|a: F| {
                    let fits = a.abs() < 2147483648.0;
                    // SAFETY: the value is in range.
                    let truncated: i32 = unsafe { (if fits { a } else { 0.0 }).to_int_unchecked() };
                    truncated
                        | (boolean(!fits) & (boolean(a > 0.0) >> 1 | boolean(a < 0.0) << 31)) as i32
                }),
                Op::FloatToUnsigned => each.of1(|a: F| {
                    let fits = (a > 0.0) & (a < 4294967296.0);
                    // SAFETY: the value is in range.
                    let truncated: u32 = unsafe { (if fits { a } else { 0.0 }).to_int_unchecked() };
                    truncated | boolean(a >= 4294967296.0)
                }),
                _ => unreachable!("{op:?} is not lanewise"),
            }
        }
    };
}

of_width!(narrow, u32, i32, f32);
of_width!(wide, u64, i64, f64);

/// The function for an operation that treats each lane alone, given its first input's type and its
/// own.
pub fn lanewise(op: Op, input: Type, result: Type, vectors: Option<Vectors>) -> Primitive {
    let each = Loop(vectors);
    match op {
        Op::MulHighUnsigned => {
            each.of2(|a: u32, b: u32| ((u64::from(a) * u64::from(b)) >> 32) as u32)
        }
        Op::MulHighSigned => {
            each.of2(|a: i32, b: i32| ((i64::from(a) * i64::from(b)) >> 32) as i32)
        }
        Op::Funnel => each.of3(|high: u32, low: u32, count: u32| {
            low >> (count & 31) | high << 1 << (!count & 31)
        }),
        Op::ZeroExtend => each.of1(|a: u32| u64::from(a)),
        Op::SignExtend => each.of1(|a: i32| i64::from(a)),
        Op::Low => each.of1(|a: u64| a as u32),
        Op::High => each.of1(|a: u64| (a >> 32) as u32),
        Op::Pack => each.of2(|low: u32, high: u32| u64::from(low) | u64::from(high) << 32),
        Op::FloatToFloat if result == Type::B64 => each.of1(|a: f32| f64::from(a)),
        Op::FloatToFloat => each.of1(|a: f64| a as f32),
        Op::HalfToFloat => each.of1(|a: u32| f16::from_bits(a as u16).to_f32_const()),
        Op::FloatToHalf => each.of1(|a: f32| u32::from(f16::from_f32_const(a).to_bits())),
        _ if input == Type::B64 || result == Type::B64 => wide(op, each),
        _ => narrow(op, each),
    }
}

/// Copies a 32-bit value.
pub fn copy(vectors: Option<Vectors>) -> Primitive {
    Loop(vectors).of1(|a: u32| a)
}

/// The value of a lanewise operation on constants.
pub fn evaluate(op: Op, input: Type, result: Type, [a, b, c]: [u64; 3]) -> u64 {
    let mut values = [0, a, b, c];
    let mut areas = Areas::EMPTY;
    areas.set(Area::Temporaries, values.as_mut_ptr().cast());
    // SAFETY: each slot is eight bytes of `values`.
    unsafe {
        lanewise(op, input, result, None)(
            &from_fn(|index| ValueSlot::new(Area::Temporaries, 8 * index)),
            &areas,
        )
    };
    values[0]
}
