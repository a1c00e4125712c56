//! Shows images to a GPU's texture units.
//!
//! A texture unit needs an aligned address and pitch. Images that Ochre lays out have them. Where
//! the application's memory or buffer dictates others, kernels work on a *stand-in*, which is
//! copied from the image before each launch, and back after one that may write.

use ochre_compiler_interface::image::ImageDescriptor;
use ochre_hsa::abi::*;
use opencl_sys::*;

use super::{ContextDevice, Extent, Image, ImageKind, Layout, Memory};
use crate::device::{Block, Gpu, Placement};
use crate::error::Result;
use crate::limits;

/// What addresses and pitches must be a multiple of.
const ALIGNMENT: usize = 256;
const HARDWARE_TYPE_3D: u32 = 10;

/// An image as kernels on one device see it.
pub(crate) struct Texture {
    pub descriptor: ImageDescriptor,
    stand_in: Option<Block>,
}

/// Where an image's pixels and those of its stand-in are. The offsets are GPU addresses.
#[derive(Clone, Copy)]
pub(crate) struct StandIn {
    pub original: Layout,
    pub copy: Layout,
    pub extent: Extent,
}

impl Memory {
    /// It must be an image, and allocated on the device.
    pub(crate) fn texture(&self, device: ContextDevice<'_>) -> Result<&Texture> {
        let slot = &self.textures[device.index];
        if let Some(texture) = slot.get() {
            return Ok(texture);
        }
        let texture = Texture::new(device.gpu, self.as_image()?, self.address(device.index))?;
        Ok(slot.get_or_init(|| texture))
    }
}

impl Texture {
    fn new(gpu: &'static Gpu, image: &Image, address: u64) -> Result<Self> {
        if !gpu.has_texture_units {
            return Ok(Self { descriptor: image.descriptor(address), stand_in: None });
        }
        // AMD's runtime allocates a descriptor, and would wait for a lost GPU to map it.
        gpu.check_alive()?;
        let aligned = image.aligned_for(gpu);
        // A descriptor has a field for the pitch only if the image has one slice. RDNA 1 has none
        // even then, and its runtime refuses a longer pitch.
        let may_suit = match image.kind {
            ImageKind::Line | ImageKind::LineBuffer => true,
            ImageKind::Plane => {
                image.row_pitch.is_multiple_of(image.row_alignment(gpu))
                    && image.row_pitch <= limits::MAX_IMAGE_2D_SIZE * image.format.pixel_size()
            }
            _ => image.layout() == aligned.layout(),
        };
        if may_suit && let Ok(descriptor) = image.texture_descriptor(gpu, address) {
            return Ok(Self { descriptor, stand_in: None });
        }
        tracing::warn!(
            "an image of {:?} pixels is copied at each launch, because texture units need its \
             address and its pitch to be multiples of {ALIGNMENT} bytes",
            image.size
        );
        let block = gpu.allocate(Placement::Device, aligned.bytes())?;
        let descriptor = aligned.texture_descriptor(gpu, block.address())?;
        Ok(Self { descriptor, stand_in: Some(block) })
    }

    /// `address` is the image's own.
    pub fn stand_in(&self, image: &Image, address: u64) -> Option<StandIn> {
        let copy = Layout {
            offset: self.stand_in.as_ref()?.address() as usize,
            row_pitch: self.descriptor.row_pitch as usize,
            slice_pitch: self.descriptor.slice_pitch as usize,
        };
        let original = Layout { offset: address as usize, ..image.layout() };
        Some(StandIn { original, copy, extent: image.extent() })
    }
}

impl Image {
    /// The rules for pitches are stated here because the runtime cannot be asked. Debian's build of
    /// it aborts on a pitch that breaks them.
    fn row_alignment(&self, gpu: &Gpu) -> usize {
        if gpu.version[0] < 9 { ALIGNMENT.max(64 * self.format.pixel_size()) } else { ALIGNMENT }
    }

    fn padded_row(&self, gpu: &Gpu) -> usize {
        self.extent().row_bytes.next_multiple_of(self.row_alignment(gpu))
    }

    /// The same image with the smallest pitches that the GPU's texture units take.
    pub(super) fn aligned_for(&self, gpu: &Gpu) -> Self {
        let Extent { row_bytes, rows, .. } = self.extent();
        let padded = self.padded_row(gpu);
        let (row_pitch, slice_pitch) = match self.kind {
            ImageKind::Line | ImageKind::LineBuffer => (row_bytes, row_bytes),
            // RDNA 4 pads these rows half as much, but spaces the slices as if it did not.
            kind if kind.has_slices() && gpu.version[0] >= 12 => {
                (row_bytes.next_multiple_of(ALIGNMENT / 2), padded * rows)
            }
            _ => (padded, padded * rows),
        };
        Self { row_pitch, slice_pitch, ..*self }
    }

    fn texture_descriptor(&self, gpu: &Gpu, address: u64) -> Result<ImageDescriptor> {
        // The runtime checks the pitch even where the descriptor has no use for it.
        let row_pitch = match self.kind {
            ImageKind::Plane => self.row_pitch,
            _ => self.padded_row(gpu),
        };
        // On RDNA 3 the runtime tiles a 3D image that should be linear, or aborts. An array has the
        // same descriptor but for its type, which is the top of the fourth word.
        let poses_as_array = self.kind == ImageKind::Volume && gpu.version[0] == 11;
        let kind = if poses_as_array { ImageKind::PlaneArray } else { self.kind };
        let description = Self { kind, ..*self }.description();
        let mut hardware = gpu.agent.image_words(&description, address, row_pitch)?;
        if poses_as_array {
            hardware[3] = hardware[3] & !(0xf << 28) | HARDWARE_TYPE_3D << 28;
        }
        if self.format.order == CL_sBGRA {
            swap_red_and_blue(&mut hardware);
        }
        // The runtime gives a buffer's size in bytes. From gfx9 on the hardware takes that for a
        // number of pixels, and would let a kernel reach past the end.
        if self.kind == ImageKind::LineBuffer && gpu.version[0] >= 9 {
            hardware[2] = self.size[0] as u32;
        }
        Ok(ImageDescriptor { hardware, ..self.descriptor(address) })
    }

    fn description(&self) -> hsa_ext_image_descriptor_t {
        let [width, height, slices] = self.size;
        let (geometry, depth, array_size) = match self.kind {
            ImageKind::Line => (HSA_EXT_IMAGE_GEOMETRY_1D, 0, 0),
            ImageKind::LineBuffer => (HSA_EXT_IMAGE_GEOMETRY_1DB, 0, 0),
            ImageKind::LineArray => (HSA_EXT_IMAGE_GEOMETRY_1DA, 0, slices),
            ImageKind::Plane => (HSA_EXT_IMAGE_GEOMETRY_2D, 0, 0),
            ImageKind::PlaneArray => (HSA_EXT_IMAGE_GEOMETRY_2DA, 0, slices),
            ImageKind::Volume => (HSA_EXT_IMAGE_GEOMETRY_3D, slices, 0),
        };
        let format = hsa_ext_image_format_t {
            channel_type: hsa_channel_type(self.format.data_type),
            channel_order: hsa_channel_order(self.format.order),
        };
        hsa_ext_image_descriptor_t { geometry, width, height, depth, array_size, format }
    }
}

/// The runtime lacks sBGRA, so that is made from sRGBA. On every GPU, the fourth word starts with
/// three bits for each colour, which say what channel it comes from.
fn swap_red_and_blue(words: &mut ImageWords) {
    let (red, blue) = (words[3] & 0o7, words[3] >> 6 & 0o7);
    words[3] = words[3] & !0o707 | blue | red << 6;
    words[9] = HSA_EXT_IMAGE_CHANNEL_ORDER_SBGRA;
}

#[allow(non_upper_case_globals, reason = "the specification's names")]
fn hsa_channel_order(order: u32) -> hsa_ext_image_channel_order_t {
    match order {
        CL_R => HSA_EXT_IMAGE_CHANNEL_ORDER_R,
        CL_A => HSA_EXT_IMAGE_CHANNEL_ORDER_A,
        CL_RG => HSA_EXT_IMAGE_CHANNEL_ORDER_RG,
        CL_RA => HSA_EXT_IMAGE_CHANNEL_ORDER_RA,
        CL_RGB => HSA_EXT_IMAGE_CHANNEL_ORDER_RGB,
        CL_RGBA => HSA_EXT_IMAGE_CHANNEL_ORDER_RGBA,
        CL_BGRA => HSA_EXT_IMAGE_CHANNEL_ORDER_BGRA,
        CL_ARGB => HSA_EXT_IMAGE_CHANNEL_ORDER_ARGB,
        CL_INTENSITY => HSA_EXT_IMAGE_CHANNEL_ORDER_INTENSITY,
        CL_LUMINANCE => HSA_EXT_IMAGE_CHANNEL_ORDER_LUMINANCE,
        CL_DEPTH => HSA_EXT_IMAGE_CHANNEL_ORDER_DEPTH,
        CL_sRGBA | CL_sBGRA => HSA_EXT_IMAGE_CHANNEL_ORDER_SRGBA,
        _ => unreachable!("an image's format was checked when it was created"),
    }
}

fn hsa_channel_type(data_type: u32) -> hsa_ext_image_channel_type_t {
    match data_type {
        CL_SNORM_INT8 => HSA_EXT_IMAGE_CHANNEL_TYPE_SNORM_INT8,
        CL_SNORM_INT16 => HSA_EXT_IMAGE_CHANNEL_TYPE_SNORM_INT16,
        CL_UNORM_INT8 => HSA_EXT_IMAGE_CHANNEL_TYPE_UNORM_INT8,
        CL_UNORM_INT16 => HSA_EXT_IMAGE_CHANNEL_TYPE_UNORM_INT16,
        CL_UNORM_INT_101010 => HSA_EXT_IMAGE_CHANNEL_TYPE_UNORM_SHORT_101010,
        CL_SIGNED_INT8 => HSA_EXT_IMAGE_CHANNEL_TYPE_SIGNED_INT8,
        CL_SIGNED_INT16 => HSA_EXT_IMAGE_CHANNEL_TYPE_SIGNED_INT16,
        CL_SIGNED_INT32 => HSA_EXT_IMAGE_CHANNEL_TYPE_SIGNED_INT32,
        CL_UNSIGNED_INT8 => HSA_EXT_IMAGE_CHANNEL_TYPE_UNSIGNED_INT8,
        CL_UNSIGNED_INT16 => HSA_EXT_IMAGE_CHANNEL_TYPE_UNSIGNED_INT16,
        CL_UNSIGNED_INT32 => HSA_EXT_IMAGE_CHANNEL_TYPE_UNSIGNED_INT32,
        CL_HALF_FLOAT => HSA_EXT_IMAGE_CHANNEL_TYPE_HALF_FLOAT,
        CL_FLOAT => HSA_EXT_IMAGE_CHANNEL_TYPE_FLOAT,
        _ => unreachable!("an image's format was checked when it was created"),
    }
}
