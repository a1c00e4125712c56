//! What a launch holds for its images and samplers.

use std::sync::OnceLock;

use ochre_compiler_interface::image::sampler_bits::*;
use ochre_compiler_interface::image::{ImageConvention, ImageDescriptor};
use ochre_hsa::Dispatch;
use ochre_hsa::abi::*;

use crate::device::{Gpu, PerGpu};
use crate::error::Result;
use crate::memory::blit::{BlitKernels, Kernargs, Source};
use crate::memory::{ContextDevice, Memory, Moment, StandIn};
use crate::program::{KernelCode, ParameterKind};

#[derive(Clone, Default)]
pub(crate) struct ImageArguments {
    /// The descriptors of images and samplers, which follow the kernarg segment.
    descriptors: Vec<u8>,
    pointers: Vec<DescriptorPointer>,
    /// The blits that fill the stand-ins of images, and those that copy them back.
    pub before: Vec<(Dispatch, Kernargs)>,
    pub after: Vec<(Dispatch, Kernargs)>,
    blit_kernels: Option<&'static BlitKernels>,
}

/// An argument that points to a descriptor.
#[derive(Clone, Copy)]
struct DescriptorPointer {
    argument_offset: usize,
    descriptor_offset: usize,
    /// The first pixel, if it is an image.
    pixels: Option<u64>,
}

impl ImageArguments {
    pub fn add_image(
        &mut self,
        device: ContextDevice<'_>,
        code: &KernelCode,
        argument_offset: usize,
        memory: &Memory,
        is_written: bool,
    ) -> Result<()> {
        let (image, texture) = (memory.as_image()?, memory.texture(device)?);
        ensure!(
            !image.format.is_packed() || code.loaded.images != ImageConvention::Software,
            CL_IMAGE_FORMAT_NOT_SUPPORTED,
            "`{}` was built without texture units, and the image's format needs them; \
             build it again from source",
            code.metadata.name
        );
        let descriptor: &ImageDescriptor = &texture.descriptor;
        self.add(argument_offset, bytemuck::bytes_of(descriptor), Some(descriptor.address));
        let address = memory.address(device.index);
        if let Some(StandIn { original, copy, extent }) = texture.stand_in(image, address) {
            let kernels = BlitKernels::of(device.gpu)?;
            // Even a kernel that only writes may leave some pixels as they are.
            self.before.extend(kernels.dispatches(copy, Source::Memory(original), extent));
            if is_written {
                self.after.extend(kernels.dispatches(original, Source::Memory(copy), extent));
            }
            self.blit_kernels = Some(kernels);
        }
        Ok(())
    }

    /// Another compiler's code expects pointers to the hardware's descriptors, where Ochre's takes
    /// a sampler's bits. `arguments` holds those bits.
    pub fn add_samplers(&mut self, code: &KernelCode, arguments: &[u8]) -> Result<()> {
        if code.loaded.images == ImageConvention::Amd {
            for sampler in code.parameters.iter().filter(|it| it.kind == ParameterKind::Sampler) {
                let bits = bytemuck::pod_read_unaligned(&arguments[sampler.offset..][..8]);
                self.add(sampler.offset, bytemuck::bytes_of(&sampler_words(code.gpu, bits)?), None);
            }
        }
        Ok(())
    }

    fn add(&mut self, argument_offset: usize, descriptor: &[u8], pixels: Option<u64>) {
        let descriptor_offset = self.descriptors.len();
        self.pointers.push(DescriptorPointer { argument_offset, descriptor_offset, pixels });
        self.descriptors.extend_from_slice(descriptor);
    }

    pub fn descriptors(&self) -> &[u8] {
        &self.descriptors
    }

    pub fn size(&self) -> usize {
        self.descriptors.len()
    }

    /// The address of the image whose argument is at this offset, if there is one.
    pub fn address_of(&self, argument_offset: usize) -> Option<u64> {
        self.pointers.iter().find(|pointer| pointer.argument_offset == argument_offset)?.pixels
    }

    /// When the code of its blits was written to the GPU's memory.
    pub fn loaded_at(&self) -> Moment {
        self.blit_kernels.map_or(Moment::NEVER, |kernels| kernels.loaded_at)
    }

    /// Puts the descriptors at `start` in a kernarg segment, and has the arguments point to those
    /// at `address`.
    pub fn encode(&self, kernargs: &mut [u8], start: usize, address: u64) {
        kernargs[start..][..self.size()].copy_from_slice(&self.descriptors);
        for pointer in &self.pointers {
            let target = address + pointer.descriptor_offset as u64;
            kernargs[pointer.argument_offset..][..8].copy_from_slice(&target.to_le_bytes());
        }
    }
}

fn sampler_words(gpu: &Gpu, bits: u64) -> Result<SamplerWords> {
    const KINDS: usize = 2 * FILTER_LINEAR as usize;
    static MADE: PerGpu<Vec<OnceLock<SamplerWords>>> = PerGpu::new();
    let slot = &MADE.of(gpu).get_or_init(|| vec![OnceLock::new(); KINDS])[bits as usize];
    if let Some(words) = slot.get() {
        return Ok(*words);
    }
    let description = hsa_ext_sampler_descriptor_t {
        coordinate_mode: match bits & NORMALIZED_COORDS {
            0 => HSA_EXT_SAMPLER_COORDINATE_MODE_UNNORMALIZED,
            _ => HSA_EXT_SAMPLER_COORDINATE_MODE_NORMALIZED,
        },
        filter_mode: match bits & FILTER_LINEAR {
            0 => HSA_EXT_SAMPLER_FILTER_MODE_NEAREST,
            _ => HSA_EXT_SAMPLER_FILTER_MODE_LINEAR,
        },
        address_mode: match bits & !(NORMALIZED_COORDS | FILTER_NEAREST | FILTER_LINEAR) {
            ADDRESS_CLAMP => HSA_EXT_SAMPLER_ADDRESSING_MODE_CLAMP_TO_BORDER,
            ADDRESS_REPEAT => HSA_EXT_SAMPLER_ADDRESSING_MODE_REPEAT,
            ADDRESS_MIRRORED_REPEAT => HSA_EXT_SAMPLER_ADDRESSING_MODE_MIRRORED_REPEAT,
            _ => HSA_EXT_SAMPLER_ADDRESSING_MODE_CLAMP_TO_EDGE,
        },
    };
    gpu.check_alive()?;
    let mut words = gpu.agent.sampler_words(&description)?;
    // The hardware needs only four words. Ochre's built-ins read this one when stock Clang links
    // them.
    words[7] = bits as u32;
    Ok(*slot.get_or_init(|| words))
}
