//! How images and samplers reach a kernel. Stored binaries depend on these layouts.

use bytemuck::{Pod, Zeroable};

/// What an image argument points to, in constant memory.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct ImageDescriptor {
    /// Room for a texture unit's descriptor. Zero.
    pub hardware: [u32; 12],
    /// The first pixel. It and both pitches are multiples of the pixel size.
    pub address: u64,
    pub row_pitch: u64,
    /// Bytes between slices of a 3D image, or between layers of either kind of array.
    pub slice_pitch: u64,
    pub width: u32,
    /// 1 for one-dimensional images and arrays.
    pub height: u32,
    /// The depth of a 3D image, the layer count of an array, and otherwise 1.
    pub depth: u32,
    /// `cl_channel_order`.
    pub channel_order: u32,
    /// `cl_channel_type`.
    pub channel_type: u32,
    /// Bytes in a pixel.
    pub pixel_size: u32,
}

/// A sampler argument is no real pointer: its 64 bits hold OpenCL C's `CLK_*` constants, or-ed together.
pub mod sampler_bits {
    pub const NORMALIZED_COORDS: u64 = 1;
    pub const ADDRESS_NONE: u64 = 0;
    pub const ADDRESS_CLAMP_TO_EDGE: u64 = 2;
    pub const ADDRESS_CLAMP: u64 = 4;
    pub const ADDRESS_REPEAT: u64 = 6;
    pub const ADDRESS_MIRRORED_REPEAT: u64 = 8;
    pub const FILTER_NEAREST: u64 = 0x10;
    pub const FILTER_LINEAR: u64 = 0x20;
}
