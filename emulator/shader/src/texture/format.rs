//! Converts between a texel's bits in memory and its four components in registers.

use half::f16;

use super::{Texels, Unmodelled, each, field, to_integer};
use crate::Generation;

/// What a channel's bits stand for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Number {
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

/// NUM_FORMAT before RDNA.
const NUMBER_CODES: &[(Number, u32)] = &[
    (Unorm, 0),
    (Snorm, 1),
    (Uscaled, 2),
    (Sscaled, 3),
    (Uint, 4),
    (Sint, 5),
    (Float, 7),
    (Srgb, 9),
];

/// The bits that name a format in the descriptor of an image or a buffer, if the hardware has it.
pub fn format_code(
    widths: [u32; 4],
    number: Number,
    generation: Generation,
    is_buffer: bool,
) -> Option<u32> {
    let (position, codes) = FORMATS.iter().find_map(|(known, kinds, codes)| {
        let position = kinds.iter().position(|kind| *kind == number && *known == widths)?;
        Some((position as u32, codes))
    })?;
    let (_, number_code) = NUMBER_CODES.iter().find(|(known, _)| *known == number)?;
    Some(match generation {
        Generation::Gfx8 | Generation::Gfx9 if is_buffer => codes[0] << 3 | number_code,
        Generation::Gfx8 | Generation::Gfx9 => codes[0] | number_code << 6,
        Generation::Gfx10 => codes[1] + position,
        _ => codes[2] + position,
    })
}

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
        let kind = NUMBER_CODES.iter().find(|(_, code)| *code == number).map(|(kind, _)| *kind);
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

    /// Each channel's word, its first bit there, and its width.
    #[inline(always)]
    fn places(&self) -> impl Iterator<Item = (usize, u32, u32)> {
        self.widths.into_iter().take_while(|width| *width != 0).scan(0, |start, width| {
            let first = std::mem::replace(start, *start + width);
            Some((first as usize / 32, first % 32, width))
        })
    }

    /// Turns words into channels, which are in memory's order.
    #[inline(always)]
    pub fn decode<const N: usize>(&self, words: &Texels<N>) -> Texels<N> {
        let mut channels = [[0; N], [0; N], [0; N], [self.one(); N]];
        for (index, (word, start, width)) in self.places().enumerate() {
            let (bits, most) = (&words[word], u32::MAX >> (32 - width));
            let unsigned = |lane: usize| bits[lane] >> start & most;
            let signed = |lane: usize| (unsigned(lane) << (32 - width)) as i32 >> (32 - width);
            // The formats that convert are at most 16 bits wide.
            let real = |lane: usize| unsigned(lane) as i32 as f32;
            channels[index] = match self.number {
                Srgb if index < 3 => each(|lane| srgb_to_linear(real(lane).into()).to_bits()),
                Unorm | Srgb => each(|lane| (real(lane) / most as f32).to_bits()),
                Snorm => each(|lane| (signed(lane) as f32 / (most / 2) as f32).max(-1.0).to_bits()),
                Uscaled => each(|lane| real(lane).to_bits()),
                Sscaled => each(|lane| (signed(lane) as f32).to_bits()),
                Float if width == 16 => {
                    each(|lane| f16::from_bits(unsigned(lane) as u16).to_f32().to_bits())
                }
                Uint | Float => each(unsigned),
                Sint => each(|lane| signed(lane) as u32),
            };
        }
        channels
    }

    /// The channel or the constant that a component comes from.
    #[inline(always)]
    pub fn component<const N: usize>(&self, channels: &Texels<N>, component: usize) -> [u32; N] {
        match self.selectors[component] {
            selector @ SELECT_X.. => channels[(selector - SELECT_X) as usize],
            SELECT_ONE => [self.one(); N],
            _ => [0; N],
        }
    }

    /// Turns components into words. A store undoes the swizzle: each channel takes the first
    /// component that selects it.
    #[inline(always)]
    pub fn encode<const N: usize>(&self, components: &Texels<N>) -> Texels<N> {
        let mut words = [[0; N]; 4];
        for ((word, start, width), channel) in self.places().zip(SELECT_X..) {
            let source = self.selectors.iter().position(|&selector| selector == channel);
            let Some(values) = source.map(|source| &components[source]) else { continue };
            let most = u32::MAX >> (32 - width);
            let signed_top = (most / 2) as i32;
            let float = |lane: usize| f32::from_bits(values[lane]);
            let scaled = |lane: usize, lowest: f32, top: u32| {
                let value = if float(lane).is_nan() { 0.0 } else { float(lane).clamp(lowest, 1.0) };
                to_integer(f64::from(value) * f64::from(top))
            };
            let encoded: [u32; N] = match self.number {
                Unorm | Srgb => each(|lane| scaled(lane, 0.0, most)),
                Snorm => each(|lane| scaled(lane, -1.0, most / 2)),
                // A cast turns NaN into zero.
                Uscaled => each(|lane| (float(lane) as u32).min(most)),
                Sscaled => each(|lane| (float(lane) as i32).clamp(!signed_top, signed_top) as u32),
                Uint => each(|lane| values[lane].min(most)),
                Sint => each(|lane| (values[lane] as i32).clamp(!signed_top, signed_top) as u32),
                Float if width == 16 => each(|lane| half_toward_zero(float(lane)).into()),
                Float => *values,
            };
            words[word] = each(|lane| words[word][lane] | (encoded[lane] & most) << start);
        }
        words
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

fn srgb_to_linear(byte: f64) -> f32 {
    let value = byte / 255.0;
    (if value <= 0.04045 { value / 12.92 } else { ((value + 0.055) / 1.055).powf(2.4) }) as f32
}

fn half_toward_zero(value: f32) -> u16 {
    let nearest = f16::from_f32(value);
    nearest.to_bits() - u16::from(nearest.to_f32().abs() > value.abs())
}
