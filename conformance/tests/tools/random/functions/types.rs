//! OpenCL C's arithmetic types, and their values on the host.

use std::fmt;

use half::f16;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Class {
    Signed,
    Unsigned,
    Real,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Type {
    pub class: Class,
    /// The width of one component.
    pub bits: u32,
    pub components: usize,
}

/// The bits of one component, or `None` where OpenCL leaves the value unspecified.
pub type Component = Option<u64>;

pub const MAX_COMPONENTS: usize = 4;
pub type Value = [Component; MAX_COMPONENTS];

impl Type {
    pub const UINT: Self = Self::scalar(Class::Unsigned, 32);

    pub const fn scalar(class: Class, bits: u32) -> Self {
        Self { class, bits, components: 1 }
    }

    pub fn with_components(self, components: usize) -> Self {
        Self { components, ..self }
    }

    pub fn is_real(self) -> bool {
        self.class == Class::Real
    }

    pub fn size(self) -> usize {
        self.bits as usize / 8 * self.components
    }

    /// The least and the greatest integer.
    pub fn range(self) -> (i128, i128) {
        let least = if self.class == Class::Signed { -(1 << (self.bits - 1)) } else { 0 };
        (least, least + (1 << self.bits) - 1)
    }

    pub fn integer(self, bits: u64) -> i128 {
        let number = i128::from(bits);
        if number > self.range().1 { number - (1 << self.bits) } else { number }
    }

    /// Wraps an integer to the width of the type.
    pub fn wrap(self, number: i128) -> u64 {
        number as u64 & u64::MAX >> (64 - self.bits)
    }

    pub fn real(self, bits: u64) -> f64 {
        match self.bits {
            16 => f16::from_bits(bits as u16).to_f64(),
            32 => f32::from_bits(bits as u32).into(),
            _ => f64::from_bits(bits),
        }
    }

    /// Rounds to the nearest even.
    pub fn round(self, number: f64) -> u64 {
        match self.bits {
            16 => {
                // The library may round twice, so it is given a number that needs no rounding.
                let power = f64::from_bits(number.to_bits() & f64::INFINITY.to_bits());
                let step =
                    power.clamp(f16::MIN_POSITIVE.to_f64(), f16::MAX.to_f64() + 32.0) / 1024.0;
                f16::from_f64((number / step).round_ties_even() * step).to_bits().into()
            }
            32 => (number as f32).to_bits().into(),
            _ => number.to_bits(),
        }
    }

    pub fn is_nan(self, bits: u64) -> bool {
        self.is_real() && self.real(bits).is_nan()
    }

    /// Reads a value from memory. A signalling NaN counts as unspecified, because OpenCL need not
    /// support it.
    pub fn read(self, bytes: &[u8]) -> Value {
        let mut value = [None; MAX_COMPONENTS];
        for (component, bytes) in
            value.iter_mut().zip(bytes[..self.size()].chunks(self.bits as usize / 8))
        {
            let bits = bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
            *component = (!self.is_nan(bits) || bits & self.quiet_bit() != 0).then_some(bits);
        }
        value
    }

    fn quiet_bit(self) -> u64 {
        match self.bits {
            16 => 1 << 9,
            32 => 1 << 22,
            _ => 1 << 51,
        }
    }

    /// What `convert_T` gives for one component, with `_sat` if `saturates`.
    pub fn convert(self, from: Self, bits: u64, saturates: bool) -> Component {
        let (least, greatest) = self.range();
        Some(match (from.is_real(), self.is_real()) {
            (true, true) => self.round(from.real(bits)),
            (false, true) if self.bits == 32 => (from.integer(bits) as f32).to_bits().into(),
            (false, true) => self.round(from.integer(bits) as f64),
            (true, false) => {
                let whole = from.real(bits) as i128;
                if !saturates && (from.is_nan(bits) || !(least..=greatest).contains(&whole)) {
                    return None;
                }
                self.wrap(whole.clamp(least, greatest))
            }
            (false, false) if saturates => self.wrap(from.integer(bits).clamp(least, greatest)),
            (false, false) => self.wrap(from.integer(bits)),
        })
    }

    /// A component as OpenCL C.
    pub fn literal(self, bits: u64) -> String {
        let scalar = self.with_components(1);
        let suffix = if self.bits == 64 { "ul" } else { "u" };
        match self.class {
            Class::Real if self.bits == 16 => format!("as_half((ushort){bits:#x})"),
            Class::Real => format!("as_{scalar}({bits:#x}{suffix})"),
            Class::Unsigned if self.bits >= 32 => format!("{bits:#x}{suffix}"),
            _ => format!("({scalar}){bits:#x}{suffix}"),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let names = if self.is_real() {
            ["", "half", "float", "double"]
        } else {
            ["char", "short", "int", "long"]
        };
        let prefix = if self.class == Class::Unsigned { "u" } else { "" };
        write!(f, "{prefix}{}", names[self.bits.ilog2() as usize - 3])?;
        if self.components > 1 { write!(f, "{}", self.components) } else { Ok(()) }
    }
}
