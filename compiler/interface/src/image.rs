//! How images and samplers reach a kernel. Stored binaries depend on these layouts.

use bytemuck::{Pod, Zeroable};

/// What a code object does with its images and samplers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ImageConvention {
    /// It is Ochre's, and works on any GPU.
    Software,
    /// It is Ochre's, and needs [`ImageDescriptor::hardware`].
    TextureUnits,
    /// It is another compiler's. It needs those words too, and takes a sampler as a pointer to the
    /// hardware's descriptor.
    Amd,
}

/// What an image argument points to. A launch's descriptors follow its kernarg segment, at the next
/// multiple of 8 bytes and in the order of the arguments. Kernels rely on that, and on this size.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct ImageDescriptor {
    /// What AMD's runtime makes for a texture unit. It is zero where there are none.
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
    pub channels: ChannelLayout,
}

/// Where red, green, blue and alpha lie in a pixel of up to 8 bytes, and what their bits mean.
/// Working this out once spares every read and write a search through the formats. A pixel of 16
/// bytes is always RGBA, and needs none of it.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
pub struct ChannelLayout {
    /// The position of each channel's lowest bit.
    shift: [u32; 4],
    /// Zero for a channel that the pixel lacks.
    read_mask: [u32; 4],
    /// Also zero for a channel that repeats red.
    write_mask: [u32; 4],
    /// The bits of an alpha of 1 when the pixel has no alpha, and otherwise zero.
    opaque: u32,
    /// How far a signed channel's top bit is from bit 31. Zero for other types.
    sign_shift: u32,
    /// The integer that stands for 1.0 in a normalised type. Zero for other types.
    one: f32,
    /// The reciprocal of `one`, or zero.
    step: f32,
}

impl ChannelLayout {
    /// Takes a `cl_channel_order` and a `cl_channel_type`. Where either is unknown, every pixel
    /// reads as zero.
    pub fn new(order: u32, data_type: u32) -> Self {
        let (Some(stored), Some(ChannelType { bits, signed, one, normalized })) =
            (stored_channels(order), channel_type(data_type))
        else {
            return Self::default();
        };
        let mask = u32::MAX >> (32 - bits);
        let position = |channel: usize| {
            stored.iter().position(|holds| holds.as_bytes().contains(&b"rgba"[channel]))
        };
        let positions = [0, 1, 2, 3].map(position);
        Self {
            shift: positions.map(|position| position.unwrap_or(0) as u32 * bits),
            read_mask: positions.map(|position| position.map_or(0, |_| mask)),
            write_mask: std::array::from_fn(|channel| {
                let repeats = positions[..channel].contains(&positions[channel]);
                if positions[channel].is_none() || repeats { 0 } else { mask }
            }),
            opaque: if positions[3].is_none() { one } else { 0 },
            sign_shift: if signed { 32 - bits } else { 0 },
            one: if normalized { one as f32 } else { 0.0 },
            step: if normalized { 1.0 / one as f32 } else { 0.0 },
        }
    }
}

/// The colour channels that each stored channel supplies, in the order of memory.
fn stored_channels(order: u32) -> Option<&'static [&'static str]> {
    Some(match order {
        0x10B0 /* R */ | 0x10BD /* DEPTH */ => &["r"],
        0x10B1 /* A */ => &["a"],
        0x10B2 /* RG */ => &["r", "g"],
        0x10B3 /* RA */ => &["r", "a"],
        0x10B5 /* RGBA */ | 0x10C1 /* sRGBA */ => &["r", "g", "b", "a"],
        0x10B6 /* BGRA */ | 0x10C2 /* sBGRA */ => &["b", "g", "r", "a"],
        0x10B7 /* ARGB */ => &["a", "r", "g", "b"],
        0x10B8 /* INTENSITY */ => &["rgba"],
        0x10B9 /* LUMINANCE */ => &["rgb"],
        _ => return None,
    })
}

struct ChannelType {
    bits: u32,
    /// Whether it is stored as a signed integer.
    signed: bool,
    /// The stored bits of the value 1.
    one: u32,
    normalized: bool,
}

fn channel_type(data_type: u32) -> Option<ChannelType> {
    let (bits, signed, one, normalized) = match data_type {
        0x10D0 /* SNORM_INT8 */ => (8, true, 0x7f, true),
        0x10D1 /* SNORM_INT16 */ => (16, true, 0x7fff, true),
        0x10D2 /* UNORM_INT8 */ => (8, false, 0xff, true),
        0x10D3 /* UNORM_INT16 */ => (16, false, 0xffff, true),
        0x10D7 /* SIGNED_INT8 */ => (8, true, 1, false),
        0x10D8 /* SIGNED_INT16 */ => (16, true, 1, false),
        0x10D9 /* SIGNED_INT32 */ => (32, true, 1, false),
        0x10DA /* UNSIGNED_INT8 */ => (8, false, 1, false),
        0x10DB /* UNSIGNED_INT16 */ => (16, false, 1, false),
        0x10DC /* UNSIGNED_INT32 */ => (32, false, 1, false),
        0x10DD /* HALF_FLOAT */ => (16, false, 0x3c00, false),
        0x10DE /* FLOAT */ => (32, false, 1f32.to_bits(), false),
        _ => return None,
    };
    Some(ChannelType { bits, signed, one, normalized })
}

/// A sampler argument has the type of a pointer, but its 64 bits hold these `CLK_*` constants of
/// OpenCL C, or-ed together.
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
