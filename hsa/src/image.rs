//! The descriptors that a GPU's texture units take. Images here always have a linear layout.

use ochre_hsa_abi::*;

use crate::runtime::call;
use crate::{Agent, Result};

impl Agent {
    /// Whether the runtime makes descriptors for it. A runtime may be built without that part.
    pub fn has_images(self) -> bool {
        let extensions = self.info::<u8>(HSA_AGENT_INFO_EXTENSIONS).unwrap_or(0);
        extensions >> HSA_EXTENSION_IMAGES & 1 != 0
            && self.info(HSA_EXT_AGENT_INFO_MAX_IMAGE_RORW_HANDLES).is_ok_and(|most: u32| most > 0)
    }

    /// The descriptor of an image at this address. It fails if the address is not aligned. The
    /// pitch must be.
    ///
    /// The words are the same for reading and writing, and work from any address, so the runtime's
    /// own copy of them is not kept.
    pub fn image_words(
        self,
        image: &hsa_ext_image_descriptor_t,
        address: u64,
        row_pitch: usize,
    ) -> Result<ImageWords> {
        let mut made = hsa_ext_image_t::default();
        // SAFETY: the runtime only notes the address. The handle points to the words, in host
        // memory, until it is destroyed.
        unsafe {
            call!(
                self.runtime,
                hsa_ext_image_create_with_layout(
                    self.handle,
                    image,
                    address as *const _,
                    HSA_ACCESS_PERMISSION_RO,
                    HSA_EXT_IMAGE_DATA_LAYOUT_LINEAR,
                    row_pitch,
                    0,
                    &mut made,
                )
            )?;
            let words = *(made.handle as *const ImageWords);
            call!(self.runtime, hsa_ext_image_destroy(self.handle, made))?;
            Ok(words)
        }
    }

    pub fn sampler_words(self, sampler: &hsa_ext_sampler_descriptor_t) -> Result<SamplerWords> {
        let mut made = hsa_ext_sampler_t::default();
        // SAFETY: the handle points to the words, in host memory, until it is destroyed.
        unsafe {
            call!(self.runtime, hsa_ext_sampler_create(self.handle, sampler, &mut made))?;
            let words = *(made.handle as *const SamplerWords);
            call!(self.runtime, hsa_ext_sampler_destroy(self.handle, made))?;
            Ok(words)
        }
    }
}
