//! The operand types that mnemonics end with.

use crate::ir::Type;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Bits,
    Unsigned,
    Signed,
    Float,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DataKind {
    pub class: Class,
    pub bits: u32,
}

impl DataKind {
    pub const B32: DataKind = DataKind { class: Class::Bits, bits: 32 };
    pub const B64: DataKind = DataKind { class: Class::Bits, bits: 64 };
    pub const I32: DataKind = DataKind { class: Class::Signed, bits: 32 };
    pub const F16: DataKind = DataKind { class: Class::Float, bits: 16 };
    pub const F32: DataKind = DataKind { class: Class::Float, bits: 32 };

    pub fn parse(text: &str) -> Option<DataKind> {
        let class = match text.as_bytes().first()? {
            b'b' => Class::Bits,
            b'u' => Class::Unsigned,
            b'i' => Class::Signed,
            b'f' => Class::Float,
            _ => return None,
        };
        let bits = text[1..]
            .parse()
            .ok()
            .filter(|bits| matches!(bits, 4 | 8 | 16 | 24 | 32 | 64 | 96 | 128))?;
        Some(DataKind { class, bits })
    }

    pub fn is_signed(self) -> bool {
        self.class == Class::Signed
    }

    pub fn is_float(self) -> bool {
        self.class == Class::Float
    }

    /// The type that it is computed in. Short integers are extended, and halves are converted to
    /// `f32`.
    pub fn ty(self) -> Type {
        if self.bits == 64 { Type::B64 } else { Type::B32 }
    }

    /// The least and the greatest value of an integer of up to 32 bits.
    pub fn range(self) -> (i64, i64) {
        let span = 1_i64 << self.bits.min(32);
        if self.is_signed() { (-span / 2, span / 2 - 1) } else { (0, span - 1) }
    }
}

/// A mnemonic without its prefix, taken apart. For example, `mul_hi_u32_u24` has the stem `mul_hi`,
/// the result `u32` and the source `u24`.
#[derive(Clone, Copy)]
pub struct ParsedName<'a> {
    pub stem: &'a str,
    pub result: DataKind,
    pub source: DataKind,
}

impl<'a> ParsedName<'a> {
    pub fn parse(name: &'a str) -> Self {
        let split = |name: &'a str| {
            name.rsplit_once('_').and_then(|(stem, last)| Some((stem, DataKind::parse(last)?)))
        };
        let (stem, source) = split(name).unwrap_or((name, DataKind::B32));
        let (stem, result) = split(stem).unwrap_or((stem, source));
        Self { stem, result, source }
    }
}
