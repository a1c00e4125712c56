//! What a texture unit computes: descriptors, formats and filtering. `access` moves the bytes.

mod format;
mod image;
mod sampler;

pub use format::{Format, Texel};
pub use image::Image;
pub use sampler::Sampler;

/// Names the part of a descriptor that the emulator does not model.
pub type Unmodelled = String;

fn field(word: u32, start: u32, width: u32) -> u32 {
    word >> start & ((1 << width) - 1)
}
