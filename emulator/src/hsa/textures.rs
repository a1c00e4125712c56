//! Makes the descriptors of images and samplers as ROCr does, but only for linear layouts.

use std::ffi::c_void;

use ochre_hsa_abi::*;
use ochre_shader::{Generation, Number, Processor, format_code};

use super::agents::Agent;
use super::runtime::Runtime;
use super::{Out, Status, require};

const ALIGNMENT: usize = 256;
const LONGEST_SIDE: usize = 16384;
const MOST_SLICES: usize = 8192;

/// ROCr offers no images on Instinct from gfx90a on.
pub fn has_images(processor: &Processor) -> bool {
    !matches!(processor.version, [9, 0, 10] | [9, 4 | 5, _])
}

/// An image that the hardware can have.
struct Image {
    description: hsa_ext_image_descriptor_t,
    processor: &'static Processor,
    /// The hardware's code for the channels' widths and their kind of number.
    format: u32,
    /// Three bits for each of red, green, blue and alpha, which say where it comes from.
    selectors: u32,
    pixel_size: usize,
    row_pitch: usize,
}

/// The number of channels and the selectors. In those, 0 and 1 are constants, and 4 to 7 channels.
fn channels(order: hsa_ext_image_channel_order_t) -> Option<(usize, u32)> {
    Some(match order {
        HSA_EXT_IMAGE_CHANNEL_ORDER_A => (1, 0o4000),
        HSA_EXT_IMAGE_CHANNEL_ORDER_R => (1, 0o1004),
        HSA_EXT_IMAGE_CHANNEL_ORDER_INTENSITY => (1, 0o4444),
        HSA_EXT_IMAGE_CHANNEL_ORDER_LUMINANCE => (1, 0o1444),
        HSA_EXT_IMAGE_CHANNEL_ORDER_DEPTH => (1, 0o0004),
        HSA_EXT_IMAGE_CHANNEL_ORDER_RG => (2, 0o1054),
        HSA_EXT_IMAGE_CHANNEL_ORDER_RA => (2, 0o5004),
        HSA_EXT_IMAGE_CHANNEL_ORDER_RGB => (3, 0o1456),
        HSA_EXT_IMAGE_CHANNEL_ORDER_RGBA | HSA_EXT_IMAGE_CHANNEL_ORDER_SRGBA => (4, 0o7654),
        HSA_EXT_IMAGE_CHANNEL_ORDER_BGRA => (4, 0o7456),
        HSA_EXT_IMAGE_CHANNEL_ORDER_ARGB => (4, 0o4765),
        _ => return None,
    })
}

/// The width of each channel, and the kind of number.
fn numbers(format: hsa_ext_image_format_t, count: usize) -> Option<([u32; 4], Number)> {
    let is_srgb = format.channel_order == HSA_EXT_IMAGE_CHANNEL_ORDER_SRGBA;
    let (width, number) = match format.channel_type {
        HSA_EXT_IMAGE_CHANNEL_TYPE_UNORM_SHORT_101010 if count == 3 => {
            return Some(([10, 10, 10, 2], Number::Unorm));
        }
        HSA_EXT_IMAGE_CHANNEL_TYPE_UNORM_INT8 if is_srgb => (8, Number::Srgb),
        _ if is_srgb => return None,
        HSA_EXT_IMAGE_CHANNEL_TYPE_SNORM_INT8 => (8, Number::Snorm),
        HSA_EXT_IMAGE_CHANNEL_TYPE_SNORM_INT16 => (16, Number::Snorm),
        HSA_EXT_IMAGE_CHANNEL_TYPE_UNORM_INT8 => (8, Number::Unorm),
        HSA_EXT_IMAGE_CHANNEL_TYPE_UNORM_INT16 => (16, Number::Unorm),
        HSA_EXT_IMAGE_CHANNEL_TYPE_SIGNED_INT8 => (8, Number::Sint),
        HSA_EXT_IMAGE_CHANNEL_TYPE_SIGNED_INT16 => (16, Number::Sint),
        HSA_EXT_IMAGE_CHANNEL_TYPE_SIGNED_INT32 => (32, Number::Sint),
        HSA_EXT_IMAGE_CHANNEL_TYPE_UNSIGNED_INT8 => (8, Number::Uint),
        HSA_EXT_IMAGE_CHANNEL_TYPE_UNSIGNED_INT16 => (16, Number::Uint),
        HSA_EXT_IMAGE_CHANNEL_TYPE_UNSIGNED_INT32 => (32, Number::Uint),
        HSA_EXT_IMAGE_CHANNEL_TYPE_HALF_FLOAT => (16, Number::Float),
        HSA_EXT_IMAGE_CHANNEL_TYPE_FLOAT => (32, Number::Float),
        _ => return None,
    };
    Some((std::array::from_fn(|channel| if channel < count { width } else { 0 }), number))
}

fn processor_of(agent: hsa_agent_t) -> Status<&'static Processor> {
    let processor = Agent::gpu_from_handle(Runtime::get()?, agent)?.board.processor;
    require(has_images(processor), HSA_STATUS_ERROR_INVALID_AGENT)?;
    Ok(processor)
}

impl Image {
    /// A pitch of 0 means that rows have no padding.
    fn new(
        agent: hsa_agent_t,
        description: Option<&hsa_ext_image_descriptor_t>,
        layout: hsa_ext_image_data_layout_t,
        [row_pitch, slice_pitch]: [usize; 2],
    ) -> Status<Self> {
        let processor = processor_of(agent)?;
        let description = *description.ok_or(HSA_STATUS_ERROR_INVALID_ARGUMENT)?;
        let hsa_ext_image_descriptor_t { geometry, width, height, format, .. } = description;
        let is_known = geometry <= HSA_EXT_IMAGE_GEOMETRY_1DB;
        require(
            layout == HSA_EXT_IMAGE_DATA_LAYOUT_LINEAR && is_known && width > 0 && height > 0,
            HSA_STATUS_ERROR_INVALID_ARGUMENT,
        )?;
        let (is_buffer, generation) =
            (geometry == HSA_EXT_IMAGE_GEOMETRY_1DB, processor.generation);
        let unsupported = HSA_EXT_STATUS_ERROR_IMAGE_FORMAT_UNSUPPORTED;
        let (count, selectors) = channels(format.channel_order).ok_or(unsupported)?;
        let (widths, number) = numbers(format, count).ok_or(unsupported)?;
        require(!is_buffer || number != Number::Srgb, unsupported)?;
        let format = format_code(widths, number, generation, is_buffer).ok_or(unsupported)?;
        let slices = description.depth.max(description.array_size).max(1);
        let longest_row = if is_buffer { u32::MAX as usize } else { LONGEST_SIDE };
        require(
            width <= longest_row && height <= LONGEST_SIDE && slices <= MOST_SLICES,
            HSA_EXT_STATUS_ERROR_IMAGE_SIZE_UNSUPPORTED,
        )?;

        let pixel_size = widths.iter().sum::<u32>() as usize / 8;
        let smallest = (width * pixel_size).next_multiple_of(ALIGNMENT);
        let row_pitch = if row_pitch == 0 { width * pixel_size } else { row_pitch };
        let is_rdna_1 = matches!(processor.version, [10, 1, _]);
        let may_be_longer = !is_rdna_1 && row_pitch.is_multiple_of(ALIGNMENT);
        require(
            (row_pitch == smallest || row_pitch > smallest && may_be_longer)
                && (slice_pitch == 0 || slice_pitch == row_pitch * height),
            HSA_EXT_STATUS_ERROR_IMAGE_PITCH_UNSUPPORTED,
        )?;
        Ok(Self { description, processor, format, selectors, pixel_size, row_pitch })
    }

    fn words(&self, address: u64) -> ImageWords {
        let hsa_ext_image_descriptor_t { geometry, width, format, .. } = self.description;
        let [a, b, c, d, e, f] = match geometry {
            HSA_EXT_IMAGE_GEOMETRY_1DB => self.buffer_words(address),
            _ => self.texture_words(address),
        };
        [a, b, c, d, e, f, 0, 0, format.channel_type, format.channel_order, width as u32, 0]
    }

    fn buffer_words(&self, address: u64) -> [u32; 6] {
        let stride = self.pixel_size as u32;
        // ROCr gives the size in bytes, even where the hardware counts strides.
        let records = (self.description.width as u32).wrapping_mul(stride);
        let high = (address >> 32) as u32 | stride << 16;
        [address as u32, high, records, self.selectors | self.format << 12, 0, 0]
    }

    fn texture_words(&self, address: u64) -> [u32; 6] {
        const GFX8_LINEAR_TILING: u32 = 8;
        let hsa_ext_image_descriptor_t { geometry, width, height, depth, array_size, .. } =
            self.description;
        let last = |size: usize| size.max(1) as u32 - 1;
        let (x, y, z) = (last(width), last(height), last(depth.max(array_size)));
        let pitch = last(self.row_pitch / self.pixel_size);
        let (kind, has_slices) = match geometry {
            HSA_EXT_IMAGE_GEOMETRY_1D => (8, false),
            HSA_EXT_IMAGE_GEOMETRY_2D => (9, false),
            HSA_EXT_IMAGE_GEOMETRY_3D => (10, true),
            HSA_EXT_IMAGE_GEOMETRY_1DA => (12, true),
            _ => (13, true),
        };
        let (low, high) = ((address >> 8) as u32, (address >> 40) as u32);
        let fourth = self.selectors | kind << 28;
        let generation = self.processor.generation;
        if generation <= Generation::Gfx9 {
            let (tiling, last_layer) = match generation {
                Generation::Gfx8 => (GFX8_LINEAR_TILING << 20, last(array_size) << 13),
                _ => (0, 0),
            };
            let second = high | self.format << 20;
            return [low, second, x | y << 14, fourth | tiling, z | pitch << 13, last_layer];
        }
        let format = self.format << if generation == Generation::Gfx12 { 17 } else { 20 };
        let has_pitch = !has_slices && !matches!(self.processor.version, [10, 1, _]);
        let fifth = if has_pitch { pitch } else { z };
        [low, high | format | x << 30, x >> 2 | y << 14, fourth, fifth, 0]
    }
}

/// The handle points to host memory that, unlike ROCr's, no GPU can read.
///
/// # Safety
/// `description` must be null or valid to read, and `image` null or valid to write.
#[allow(clippy::too_many_arguments, reason = "the C signature")]
pub unsafe fn hsa_ext_image_create_with_layout(
    agent: hsa_agent_t,
    description: *const hsa_ext_image_descriptor_t,
    data: *const c_void,
    _: hsa_access_permission_t,
    layout: hsa_ext_image_data_layout_t,
    row_pitch: usize,
    slice_pitch: usize,
    image: *mut hsa_ext_image_t,
) -> Status {
    // SAFETY: each pointer is null or valid.
    let (description, out) = unsafe { (description.as_ref(), Out::new(image)?) };
    let image = Image::new(agent, description, layout, [row_pitch, slice_pitch])?;
    let is_aligned = !data.is_null() && data.addr().is_multiple_of(ALIGNMENT);
    require(is_aligned, HSA_STATUS_ERROR_INVALID_ARGUMENT)?;
    out.set(hsa_ext_image_t { handle: Box::into_raw(Box::new(image.words(data as u64))) as u64 })
}

/// # Safety
/// The image must not have been destroyed already.
pub unsafe fn hsa_ext_image_destroy(agent: hsa_agent_t, image: hsa_ext_image_t) -> Status {
    // SAFETY: the handle is 0, or came from a box of these words.
    unsafe { destroy::<ImageWords>(agent, image.handle) }
}

/// # Safety
/// `description` must be null or valid to read, and `sampler` null or valid to write.
pub unsafe fn hsa_ext_sampler_create(
    agent: hsa_agent_t,
    description: *const hsa_ext_sampler_descriptor_t,
    sampler: *mut hsa_ext_sampler_t,
) -> Status {
    const HIGHEST_LEVEL: u32 = 4095;
    let is_gfx12 = processor_of(agent)?.generation == Generation::Gfx12;
    // SAFETY: each pointer is null or valid.
    let (description, out) = unsafe { (description.as_ref(), Out::new(sampler)?) };
    let description = description.ok_or(HSA_STATUS_ERROR_INVALID_ARGUMENT)?;
    let edge = match description.address_mode {
        HSA_EXT_SAMPLER_ADDRESSING_MODE_UNDEFINED | HSA_EXT_SAMPLER_ADDRESSING_MODE_REPEAT => 0,
        HSA_EXT_SAMPLER_ADDRESSING_MODE_MIRRORED_REPEAT => 1,
        HSA_EXT_SAMPLER_ADDRESSING_MODE_CLAMP_TO_EDGE => 2,
        HSA_EXT_SAMPLER_ADDRESSING_MODE_CLAMP_TO_BORDER => 6,
        _ => return Err(HSA_STATUS_ERROR_INVALID_ARGUMENT),
    };
    let unnormalized = description.coordinate_mode == HSA_EXT_SAMPLER_COORDINATE_MODE_UNNORMALIZED;
    let filter = u32::from(description.filter_mode == HSA_EXT_SAMPLER_FILTER_MODE_LINEAR);
    let first = edge | edge << 3 | edge << 6 | u32::from(unnormalized) << 15;
    let levels = HIGHEST_LEVEL << if is_gfx12 { 13 } else { 12 };
    let words: SamplerWords = [first, levels, filter << 20 | filter << 22, 0, 0, 0, 0, 0];
    out.set(hsa_ext_sampler_t { handle: Box::into_raw(Box::new(words)) as u64 })
}

/// # Safety
/// The sampler must not have been destroyed already.
pub unsafe fn hsa_ext_sampler_destroy(agent: hsa_agent_t, sampler: hsa_ext_sampler_t) -> Status {
    // SAFETY: the handle is 0, or came from a box of these words.
    unsafe { destroy::<SamplerWords>(agent, sampler.handle) }
}

/// # Safety
/// `handle` must be 0, or own a `Box<Words>`.
unsafe fn destroy<Words>(agent: hsa_agent_t, handle: u64) -> Status {
    processor_of(agent)?;
    require(handle != 0, HSA_STATUS_ERROR_INVALID_ARGUMENT)?;
    // SAFETY: the handle owns the box.
    drop(unsafe { Box::from_raw(handle as *mut Words) });
    Ok(())
}
