//! What a texture unit computes: descriptors, formats and filtering. `access` moves the bytes.
//!
//! Every step works on a whole wave, and is inlined so that it gets the host's widest vectors.

mod decoded;
mod format;
mod image;
mod sampler;

pub use decoded::DecodedDescriptors;
pub use format::{Format, Number, format_code};
pub use image::Image;
pub use sampler::Sampler;

/// Names the part of a descriptor that the emulator does not model.
pub type Unmodelled = String;

/// Four values in each lane: the words of a texel in memory, its channels, or its components.
pub type Texels<const N: usize> = [[u32; N]; 4];

/// `array::from_fn`, which cannot be relied on to be inlined.
#[inline(always)]
pub fn each<T: Copy + Default, const N: usize>(value: impl Fn(usize) -> T) -> [T; N] {
    let mut values = [T::default(); N];
    for (lane, place) in values.iter_mut().enumerate() {
        *place = value(lane);
    }
    values
}

/// Rounds to the nearest integer, which must be below 2^51 in size, and keeps its low 32 bits.
/// Unlike a cast, this works on vectors.
#[inline(always)]
fn to_integer(value: f64) -> u32 {
    (value + (3_u64 << 51) as f64).to_bits() as u32
}

fn field(word: u32, start: u32, width: u32) -> u32 {
    word >> start & ((1 << width) - 1)
}
