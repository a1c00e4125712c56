//! Image formats: the one table of which exist, which work, and how a colour becomes a pixel.

use opencl_sys::*;

use super::{Context, ImageKind, Pattern};
use crate::error::Result;

/// A `cl_image_format`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    pub order: u32,
    pub data_type: u32,
}

const ANY_TYPE: &[u32] = &[
    CL_SNORM_INT8,
    CL_SNORM_INT16,
    CL_UNORM_INT8,
    CL_UNORM_INT16,
    CL_SIGNED_INT8,
    CL_SIGNED_INT16,
    CL_SIGNED_INT32,
    CL_UNSIGNED_INT8,
    CL_UNSIGNED_INT16,
    CL_UNSIGNED_INT32,
    CL_HALF_FLOAT,
    CL_FLOAT,
];
const BYTE_TYPES: &[u32] = &[CL_SNORM_INT8, CL_UNORM_INT8, CL_SIGNED_INT8, CL_UNSIGNED_INT8];
const REAL_TYPES: &[u32] =
    &[CL_SNORM_INT8, CL_SNORM_INT16, CL_UNORM_INT8, CL_UNORM_INT16, CL_HALF_FLOAT, CL_FLOAT];
const PACKED_TYPES: &[u32] = &[CL_UNORM_SHORT_565, CL_UNORM_SHORT_555, CL_UNORM_INT_101010];

/// A supported channel order.
struct Order {
    name: u32,
    /// Which of red, green, blue and alpha each stored channel is.
    channels: &'static [usize],
    types: &'static [u32],
}

const ORDERS: &[Order] = &[
    Order { name: CL_R, channels: &[0], types: ANY_TYPE },
    Order { name: CL_A, channels: &[3], types: ANY_TYPE },
    Order { name: CL_RG, channels: &[0, 1], types: ANY_TYPE },
    Order { name: CL_RA, channels: &[0, 3], types: ANY_TYPE },
    Order { name: CL_RGB, channels: &[2, 1, 0], types: &[CL_UNORM_INT_101010] },
    Order { name: CL_RGBA, channels: &[0, 1, 2, 3], types: ANY_TYPE },
    Order { name: CL_BGRA, channels: &[2, 1, 0, 3], types: BYTE_TYPES },
    Order { name: CL_ARGB, channels: &[3, 0, 1, 2], types: BYTE_TYPES },
    Order { name: CL_INTENSITY, channels: &[0], types: REAL_TYPES },
    Order { name: CL_LUMINANCE, channels: &[0], types: REAL_TYPES },
    Order { name: CL_DEPTH, channels: &[0], types: &[CL_UNORM_INT16, CL_FLOAT] },
    Order { name: CL_sRGBA, channels: &[0, 1, 2, 3], types: &[CL_UNORM_INT8] },
    Order { name: CL_sBGRA, channels: &[2, 1, 0, 3], types: &[CL_UNORM_INT8] },
];

/// What decides which formats an image can have.
#[derive(Clone, Copy)]
pub struct FormatNeeds {
    kind: ImageKind,
    kernels_write: bool,
    has_texture_units: bool,
}

impl FormatNeeds {
    pub fn new(context: &Context, kind: ImageKind, kernels_write: bool) -> Self {
        let has_texture_units = context.gpus().iter().all(|gpu| gpu.has_texture_units);
        Self { kind, kernels_write, has_texture_units }
    }

    pub fn formats(self) -> impl Iterator<Item = Format> {
        let all = ORDERS.iter().flat_map(|order| {
            order.types.iter().map(|&data_type| Format { order: order.name, data_type })
        });
        all.filter(move |format| match format.order {
            CL_DEPTH => matches!(self.kind, ImageKind::Plane | ImageKind::PlaneArray),
            // Texture units decode sRGB only when they read a real image.
            _ if format.is_srgb() => !self.kernels_write && self.kind != ImageKind::LineBuffer,
            _ => self.has_texture_units || !format.is_packed(),
        })
    }
}

impl Format {
    /// Refuses what is no format at all, and then what this type of image cannot have.
    pub(super) fn check(self, needs: FormatNeeds) -> Result<()> {
        let Self { order, data_type } = self;
        #[allow(non_upper_case_globals, reason = "the specification's names")]
        let exists = match order {
            CL_RGB | CL_RGBx => PACKED_TYPES.contains(&data_type),
            CL_RGBA if data_type == CL_UNORM_INT_101010_2 => true,
            CL_R..=CL_ABGR => ANY_TYPE.contains(&data_type),
            _ => false,
        };
        ensure!(
            exists,
            CL_INVALID_IMAGE_FORMAT_DESCRIPTOR,
            "order {order:#x} with type {data_type:#x} is no image format"
        );
        ensure!(
            needs.formats().any(|format| format == self),
            CL_IMAGE_FORMAT_NOT_SUPPORTED,
            "order {order:#x} with type {data_type:#x} is not supported \
             for this type of image and access"
        );
        Ok(())
    }

    fn is_srgb(self) -> bool {
        self.order == CL_sRGBA || self.order == CL_sBGRA
    }

    /// Whether its channels share one word, from the lowest bit up.
    pub(crate) fn is_packed(self) -> bool {
        self.data_type == CL_UNORM_INT_101010
    }

    fn channels(self) -> &'static [usize] {
        ORDERS.iter().find(|order| order.name == self.order).map_or(&[], |order| order.channels)
    }

    fn channel_size(self) -> usize {
        match self.data_type {
            CL_SNORM_INT8 | CL_UNORM_INT8 | CL_SIGNED_INT8 | CL_UNSIGNED_INT8 => 1,
            CL_SIGNED_INT32 | CL_UNSIGNED_INT32 | CL_FLOAT => 4,
            _ => 2,
        }
    }

    pub fn pixel_size(self) -> usize {
        if self.is_packed() { 4 } else { self.channels().len() * self.channel_size() }
    }

    /// Whether an image of this format may show the pixels of one of the other.
    pub(super) fn can_view(self, other: Format) -> bool {
        let pairs = [[CL_RGBA, CL_sRGBA], [CL_BGRA, CL_sBGRA], [CL_R, CL_DEPTH]];
        let are_related =
            pairs.iter().any(|pair| pair.contains(&self.order) && pair.contains(&other.order));
        self.data_type == other.data_type && (self.order == other.order || are_related)
    }

    /// The 32-bit components in a fill colour: a depth is given alone.
    pub fn color_components(self) -> usize {
        if self.order == CL_DEPTH { 1 } else { 4 }
    }

    /// The pixel for a colour whose components are floats or integers, as the data type implies.
    pub fn encode(self, color: &[u32]) -> Result<Pattern> {
        if self.is_packed() {
            let level = |component: usize| {
                (f32::from_bits(color[component]).clamp(0.0, 1.0) * 1023.0).round_ties_even() as u32
            };
            let word = self.channels().iter().rfold(0, |word, &next| word << 10 | level(next));
            return Pattern::new(&word.to_le_bytes());
        }
        let channel = |&component: &usize| {
            let bits = self.encode_channel(color[component], self.is_srgb() && component < 3);
            bits.to_le_bytes().into_iter().take(self.channel_size())
        };
        Pattern::new(&self.channels().iter().flat_map(channel).collect::<Vec<u8>>())
    }

    fn encode_channel(self, bits: u32, needs_gamma: bool) -> u32 {
        let real =
            if needs_gamma { linear_to_srgb(f32::from_bits(bits)) } else { f32::from_bits(bits) };
        // Casts from floats saturate, and turn NaN into 0.
        match self.data_type {
            CL_UNORM_INT8 => ((real * 255.0).round_ties_even() as u8).into(),
            CL_UNORM_INT16 => ((real * 65535.0).round_ties_even() as u16).into(),
            CL_SNORM_INT8 => (real * 127.0).round_ties_even() as i8 as u32,
            CL_SNORM_INT16 => (real * 32767.0).round_ties_even() as i16 as u32,
            CL_SIGNED_INT8 => (bits as i32).clamp(i8::MIN.into(), i8::MAX.into()) as u32,
            CL_SIGNED_INT16 => (bits as i32).clamp(i16::MIN.into(), i16::MAX.into()) as u32,
            CL_UNSIGNED_INT8 => bits.min(u8::MAX.into()),
            CL_UNSIGNED_INT16 => bits.min(u16::MAX.into()),
            CL_HALF_FLOAT => half::f16::from_f32(real).to_bits().into(),
            _ => bits,
        }
    }
}

fn linear_to_srgb(linear: f32) -> f32 {
    if linear < 0.0031308 { 12.92 * linear } else { 1.055 * linear.powf(1.0 / 2.4) - 0.055 }
}
