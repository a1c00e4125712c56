//! Operations on the parts of floats, for `f32` and `f64` alike.

use crate::ir::{Op, Type, Value};

impl<'a> Value<'a> {
    pub fn mantissa_bits(self) -> i64 {
        if self.ty() == Type::B64 { 52 } else { 23 }
    }

    pub fn bias(self) -> i64 {
        if self.ty() == Type::B64 { 1023 } else { 127 }
    }

    fn sign_bit(self) -> i64 {
        1 << (self.ty().bits() - 1)
    }

    pub fn smallest_normal(self) -> Self {
        self.like(1 << self.mantissa_bits())
    }

    pub fn sign(self) -> Self {
        self & self.sign_bit()
    }

    pub fn abs(self) -> Self {
        self & !self.sign_bit()
    }

    pub fn negate(self) -> Self {
        self ^ self.sign_bit()
    }

    pub fn is_nan(self) -> Self {
        self.unordered(self)
    }

    pub fn is_infinite(self) -> Self {
        self.abs().feq(f64::INFINITY)
    }

    pub fn is_finite(self) -> Self {
        self.abs().fless(f64::INFINITY)
    }

    /// Whether it is zero or subnormal.
    pub fn is_tiny(self) -> Self {
        self.abs().fless(self.smallest_normal())
    }

    /// A NaN with its quiet bit set.
    pub fn quieted(self) -> Self {
        self | 1 << (self.mantissa_bits() - 1)
    }

    pub fn is_signalling(self) -> Self {
        use Op::*;
        match self.op() {
            FAdd | FSub | FMul | FDiv | Fma | Sqrt | SignedToFloat | UnsignedToFloat => {
                self.graph.constant(Type::Bool, 0)
            }
            _ => self.is_nan() & !self.bit(self.mantissa_bits() - 1),
        }
    }

    /// The biased exponent, in this value's width.
    pub fn exponent(self) -> Self {
        self.abs() >> self.mantissa_bits()
    }

    /// Replaces a subnormal by zero.
    pub fn flush(self) -> Self {
        let flushed = |value: Self| value.is_tiny().select(value.sign(), value);
        let kept = self.inputs()[2];
        if self.op() == Op::Select && flushed(kept).id == self.id { self } else { flushed(self) }
    }

    /// 2 to a 32-bit power in the normal range, in this value's format.
    pub fn power_of_two(self, power: Self) -> Self {
        self.like(power + self.bias()) << self.mantissa_bits()
    }

    /// Multiplies by 2 to any 32-bit power, rounding once.
    pub fn ldexp(self, power: Self) -> Self {
        let (least, most) = (1 - self.bias(), self.bias());
        let in_range = |power: Self| {
            power.constant().is_some_and(|bits| (least..=most).contains(&(bits as i32).into()))
        };
        let [condition, yes, no] = power.inputs();
        if in_range(power) {
            return self.fmul(self.power_of_two(power));
        }
        if power.op() == Op::Select && in_range(yes) && in_range(no) {
            return self.fmul(condition.select(self.power_of_two(yes), self.power_of_two(no)));
        }
        // The power is applied in three steps, the largest last. If an earlier step rounds, the
        // last one gives zero anyway, so no result is rounded twice.
        let last = power.clamp(least, most);
        let middle = (power - last).clamp(least, most);
        let first = (power - last - middle).clamp(least, most);
        [first, middle, last]
            .into_iter()
            .fold(self, |value, step| value.fmul(self.power_of_two(step)))
    }

    /// A mantissa in [0.5, 1) and a 32-bit exponent. Zero, infinity and NaN give themselves and 0.
    pub fn frexp(self) -> (Self, Self) {
        let tiny = self.is_tiny();
        let normal = self.fmul(tiny.select(self.like(2_f64.powi(64)), 1.0));
        let ordinary = self.is_finite() & !self.feq(0.0);
        let fraction = (1 << self.mantissa_bits()) - 1;
        let mantissa = normal & (fraction | self.sign_bit()) | self.like(0.5);
        let exponent = normal.exponent().low() - tiny.select(self.bias() + 63, self.bias() - 1);
        (ordinary.select(mantissa, normal), ordinary.select(exponent, 0))
    }

    /// Evaluates a polynomial whose constant term comes first.
    pub fn polynomial(self, coefficients: &[f64]) -> Self {
        let terms = coefficients.iter().rev().map(|&coefficient| self.like(coefficient));
        terms.reduce(|sum, coefficient| sum.fma(self, coefficient)).unwrap_or(self)
    }

    /// Rounds an `f32` to the nearest `bf16`, in the low half.
    pub fn to_bf16(self) -> Self {
        self.is_nan().select(self.quieted(), self + (self.field(16, 1, false) + 0x7fff)) >> 16
    }

    /// Limits a float to a range. NaN gives the lower bound.
    pub fn saturate(self, least: f64, most: f64) -> Self {
        self.fgreater(least).select(self.fless(most).select(self, most), least)
    }
}
