//! Converts between a texel's bits in memory and its four components in registers.

use half::f16;

use super::{Unmodelled, field};
use crate::Generation;

/// Four floats or four integers, as registers hold them.
pub type Texel = [u32; 4];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Number {
    Unorm,
    Snorm,
    Uscaled,
    Sscaled,
    Uint,
    Sint,
    Float,
    Srgb,
}

use Number::*;

const ALL: &[Number] = &[Unorm, Snorm, Uscaled, Sscaled, Uint, Sint, Float];
const FIXED: &[Number] = &[Unorm, Snorm, Uscaled, Sscaled, Uint, Sint];
const WIDE: &[Number] = &[Uint, Sint, Float];

/// The channels' widths from the lowest bit up, and the kinds of number that they may hold. Then
/// DATA_FORMAT before RDNA, and the FORMAT of the first kind on gfx10 and from gfx11 on. The other
/// kinds have the codes that follow.
const FORMATS: &[([u32; 4], &[Number], [u32; 3])] = &[
    ([8, 0, 0, 0], FIXED, [1, 1, 1]),
    ([16, 0, 0, 0], ALL, [2, 7, 7]),
    ([8, 8, 0, 0], FIXED, [3, 14, 14]),
    ([32, 0, 0, 0], WIDE, [4, 20, 20]),
    ([16, 16, 0, 0], ALL, [5, 23, 23]),
    ([10, 10, 10, 2], FIXED, [9, 50, 36]),
    ([8, 8, 8, 8], FIXED, [10, 56, 42]),
    ([32, 32, 0, 0], WIDE, [11, 62, 48]),
    ([16, 16, 16, 16], ALL, [12, 65, 51]),
    ([32, 32, 32, 32], WIDE, [14, 75, 61]),
    ([8, 0, 0, 0], &[Srgb], [1, 128, 64]),
    ([8, 8, 0, 0], &[Srgb], [3, 129, 65]),
    ([8, 8, 8, 8], &[Srgb], [10, 130, 66]),
    ([5, 6, 5, 0], &[Unorm], [16, 133, 68]),
    ([5, 5, 5, 1], &[Unorm], [17, 134, 69]),
    ([1, 5, 5, 5], &[Unorm], [18, 135, 70]),
    ([4, 4, 4, 4], &[Unorm], [19, 136, 71]),
];

/// The selector for the constant one, and the one for the first channel.
const SELECT_ONE: u32 = 1;
const SELECT_X: u32 = 4;

#[derive(Clone, Copy)]
pub struct Format {
    widths: [u32; 4],
    number: Number,
    /// Which channel or constant each component comes from.
    selectors: [u32; 4],
}

impl Format {
    /// The format in a buffer descriptor's last word.
    pub fn of_buffer(word: u32, generation: Generation) -> Result<Self, Unmodelled> {
        match generation {
            Generation::Gfx8 | Generation::Gfx9 => {
                Self::split(field(word, 15, 4), field(word, 12, 3), word)
            }
            Generation::Gfx10 => Self::unified(field(word, 12, 7), word, generation),
            _ => Self::unified(field(word, 12, 6), word, generation),
        }
    }

    pub fn of_image(words: &[u32; 8], generation: Generation) -> Result<Self, Unmodelled> {
        let (word, selectors) = (words[1], words[3]);
        match generation {
            Generation::Gfx8 | Generation::Gfx9 => {
                Self::split(field(word, 20, 6), field(word, 26, 4), selectors)
            }
            Generation::Gfx10 => Self::unified(field(word, 20, 9), selectors, generation),
            Generation::Gfx11 => Self::unified(field(word, 20, 8), selectors, generation),
            Generation::Gfx12 => Self::unified(field(word, 17, 8), selectors, generation),
        }
    }

    fn split(data: u32, number: u32, selectors: u32) -> Result<Self, Unmodelled> {
        let kind = match number {
            0..=5 => Some(FIXED[number as usize]),
            7 => Some(Float),
            9 => Some(Srgb),
            _ => None,
        };
        let found = FORMATS.iter().find_map(|&(widths, kinds, codes)| {
            Some((widths, kind.filter(|kind| codes[0] == data && kinds.contains(kind))?))
        });
        let (widths, number) =
            found.ok_or_else(|| format!("data format {data} and number format {number}"))?;
        Self::new(widths, number, selectors)
    }

    fn unified(code: u32, selectors: u32, generation: Generation) -> Result<Self, Unmodelled> {
        let column = if generation == Generation::Gfx10 { 1 } else { 2 };
        let found = FORMATS.iter().find_map(|&(widths, kinds, codes)| {
            Some((widths, *kinds.get(code.checked_sub(codes[column])? as usize)?))
        });
        let (widths, number) = found.ok_or_else(|| format!("texel format {code}"))?;
        Self::new(widths, number, selectors)
    }

    fn new(widths: [u32; 4], number: Number, word: u32) -> Result<Self, Unmodelled> {
        let selectors = [0, 3, 6, 9].map(|start| field(word, start, 3));
        if selectors.iter().any(|selector| matches!(selector, 2 | 3)) {
            return Err("a reserved channel selector".into());
        }
        Ok(Self { widths, number, selectors })
    }

    /// Bytes in a texel.
    pub fn size(&self) -> usize {
        self.widths.iter().sum::<u32>() as usize / 8
    }

    pub fn is_integer(&self) -> bool {
        matches!(self.number, Uint | Sint)
    }

    pub fn is_srgb(&self) -> bool {
        self.number == Srgb
    }

    pub fn one(&self) -> u32 {
        if self.is_integer() { 1 } else { 1_f32.to_bits() }
    }

    /// The channels, in memory's order.
    pub fn decode(&self, mut bits: u128) -> Texel {
        let mut channels = [0, 0, 0, self.one()];
        for (index, &width) in self.widths.iter().enumerate().filter(|(_, width)| **width != 0) {
            let most = u32::MAX >> (32 - width);
            let unsigned = bits as u32 & most;
            let signed = (unsigned << (32 - width)) as i32 >> (32 - width);
            bits >>= width;
            channels[index] = match self.number {
                Srgb if index < 3 => srgb_to_linear(f64::from(unsigned) / 255.0).to_bits(),
                Unorm | Srgb => (unsigned as f32 / most as f32).to_bits(),
                Snorm => (signed as f32 / (most / 2) as f32).max(-1.0).to_bits(),
                Uscaled => (unsigned as f32).to_bits(),
                Sscaled => (signed as f32).to_bits(),
                Float if width == 16 => f16::from_bits(unsigned as u16).to_f32().to_bits(),
                Uint | Float => unsigned,
                Sint => signed as u32,
            };
        }
        channels
    }

    /// Turns channels into components.
    pub fn swizzle(&self, channels: Texel) -> Texel {
        self.selectors.map(|selector| match selector {
            SELECT_X.. => channels[(selector - SELECT_X) as usize],
            SELECT_ONE => self.one(),
            _ => 0,
        })
    }

    /// A store undoes the swizzle: each channel takes the first component that selects it.
    pub fn encode(&self, components: Texel) -> u128 {
        let (mut bits, mut start) = (0, 0);
        for (&width, channel) in self.widths.iter().zip(SELECT_X..).filter(|(w, _)| **w != 0) {
            let source = self.selectors.iter().position(|&selector| selector == channel);
            let value = source.map_or(0, |source| components[source]);
            let (float, most) = (f64::from(f32::from_bits(value)), u32::MAX >> (32 - width));
            let (top, signed_top) = (f64::from(most), (most / 2) as i32);
            // A cast turns NaN into zero.
            let encoded = match self.number {
                Unorm | Srgb => (float.clamp(0.0, 1.0) * top).round_ties_even() as u32,
                Snorm => {
                    (float.clamp(-1.0, 1.0) * f64::from(signed_top)).round_ties_even() as i32 as u32
                }
                Uscaled => (float as u32).min(most),
                Sscaled => (float as i32).clamp(!signed_top, signed_top) as u32,
                Uint => value.min(most),
                Sint => (value as i32).clamp(!signed_top, signed_top) as u32,
                Float if width == 16 => half_toward_zero(f32::from_bits(value)).into(),
                Float => value,
            };
            bits |= u128::from(encoded & most) << start;
            start += width;
        }
        bits
    }

    /// A component as a `d16` load returns it.
    pub fn narrow(&self, component: u32) -> u32 {
        if self.is_integer() {
            component & 0xffff
        } else {
            f16::from_f32(f32::from_bits(component)).to_bits().into()
        }
    }

    /// The component that the low half of a `d16` store's operand stands for.
    pub fn widen(&self, half: u32) -> u32 {
        match self.number {
            Uint => half & 0xffff,
            Sint => half as i16 as u32,
            _ => f16::from_bits(half as u16).to_f32().to_bits(),
        }
    }
}

fn srgb_to_linear(value: f64) -> f32 {
    (if value <= 0.04045 { value / 12.92 } else { ((value + 0.055) / 1.055).powf(2.4) }) as f32
}

fn half_toward_zero(value: f32) -> u16 {
    let nearest = f16::from_f32(value);
    nearest.to_bits() - u16::from(nearest.to_f32().abs() > value.abs())
}
