//! A code object loaded on one device.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ochre_compiler_interface::binary::{Binary, elf, sub_groups};
use ochre_compiler_interface::family::block_number;
use ochre_compiler_interface::image::ImageConvention;
use ochre_compiler_interface::printf::Formats;
use ochre_hsa::Executable;
use ochre_hsa::code_object::{self, Metadata};

use super::code::{Loaded, parameters_of};
use super::twin::AnalysedCode;
use super::{KernelCode, ParameterKind};
use crate::device::Gpu;
use crate::error::Result;
use crate::memory::Moment;

pub(crate) struct Module {
    pub kernels: Vec<Arc<KernelCode>>,
    by_name: HashMap<String, usize>,
    /// The kernels that construct the program's variables. Applications do not see them.
    initializers: Vec<Arc<KernelCode>>,
    is_initialized: AtomicBool,
    pub variables_size: usize,
}

impl Module {
    /// Reads a code object's metadata, and refuses what could not be launched.
    pub fn check(gpu: &Gpu, bytes: &[u8], found: &Binary) -> Result<Metadata> {
        let metadata =
            Self::read(bytes, gpu.has_texture_units || found.images == ImageConvention::Software)?;
        for kernel in &metadata.kernels {
            // Other compilers' code expects the memory that AMD's runtime has for these.
            let takes = |kind| kernel.arguments.iter().any(|argument| argument.kind == kind);
            ensure!(
                found.knows_own_arguments
                    || !(takes("pipe") || takes("queue") || kernel.enqueue_symbol.is_some()),
                CL_INVALID_BINARY,
                "kernel `{}` uses pipes or device-side enqueue, and is not Ochre's own machine \
                 code; build it from source",
                kernel.name
            );
        }
        Ok(metadata)
    }

    fn read(bytes: &[u8], can_pass_images: bool) -> Result<Metadata> {
        let metadata =
            code_object::read(bytes).map_err(|cause| error!(CL_INVALID_BINARY, "{cause}"))?;
        for kernel in &metadata.kernels {
            let uses_images =
                |kind| matches!(kind, ParameterKind::Image(_) | ParameterKind::Sampler);
            ensure!(
                !parameters_of(kernel)?.iter().any(|parameter| uses_images(parameter.kind))
                    || can_pass_images,
                CL_INVALID_BINARY,
                "kernel `{}` needs texture units, which this device does not offer; \
                 build it from source",
                kernel.name
            );
        }
        Ok(metadata)
    }

    pub fn load(gpu: &'static Gpu, bytes: &[u8], found: &Binary) -> Result<Self> {
        gpu.check_alive()?;
        let metadata = Self::check(gpu, bytes, found)?;
        let executable =
            Executable::load(gpu.agent, elf::for_loader(bytes).into()).map_err(|cause| {
                if cause.is_out_of_memory() {
                    cause.into()
                } else {
                    error!(CL_INVALID_BINARY, "{cause}")
                }
            })?;
        let loaded = Arc::new(Loaded {
            executable,
            moment: Moment::of_write(),
            formats: Formats::new(&metadata.printf_formats),
            sub_groups: sub_groups::read(bytes),
            knows_own_arguments: found.knows_own_arguments,
            images: found.images,
            analysed: AnalysedCode::read(bytes),
        });
        let code = |metadata, blocks| KernelCode::new(gpu, &loaded, metadata, blocks).map(Arc::new);
        let (mut blocks, others): (Vec<_>, Vec<_>) =
            metadata.kernels.into_iter().partition(|kernel| block_number(&kernel.name).is_some());
        blocks.sort_by_key(|kernel| block_number(&kernel.name));
        let blocks: Arc<[_]> =
            blocks.into_iter().map(|block| code(block, Arc::default())).collect::<Result<_>>()?;
        let kernel = |metadata| code(metadata, blocks.clone());
        let (mut kernels, mut initializers) = (Vec::new(), Vec::new());
        for metadata in others {
            match metadata.kind.as_deref() {
                Some("init") => initializers.push(kernel(metadata)?),
                Some("fini") => {}
                _ => kernels.push(kernel(metadata)?),
            }
        }
        let by_name = kernels
            .iter()
            .enumerate()
            .map(|(index, kernel)| (kernel.metadata.name.clone(), index))
            .collect();
        Ok(Self {
            kernels,
            by_name,
            initializers,
            is_initialized: AtomicBool::new(false),
            variables_size: metadata.variables_size as usize,
        })
    }

    /// Gives the initializers at the first call only.
    pub fn take_initializers(&self) -> &[Arc<KernelCode>] {
        if self.is_initialized.swap(true, Ordering::Relaxed) { &[] } else { &self.initializers }
    }

    pub fn kernel(&self, name: &str) -> Option<&Arc<KernelCode>> {
        self.by_name.get(name).map(|&index| &self.kernels[index])
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::Index;

    use super::*;
    use crate::memory::blit::CODE_OBJECTS;

    /// The headers and the metadata lie in this much of a small code object.
    const START: usize = 3000;

    proptest! {
        #![proptest_config(proptest::test_runner::Config { cases: 20_000, ..crate::seeded() })]

        #[test]
        fn a_damaged_code_object_is_refused_or_safe_to_launch(
            object: Index,
            edits in prop::collection::vec((0..START, any::<u8>()), 1..4),
            length in prop::option::weighted(0.1, any::<Index>()),
        ) {
            let mut bytes = object.get(CODE_OBJECTS).1.to_vec();
            for (at, byte) in edits {
                bytes[at] = byte;
            }
            bytes.truncate(length.map_or(usize::MAX, |length| length.index(bytes.len())));
            match Module::read(&bytes, true) {
                Err(error) => prop_assert_eq!(error.code, opencl_sys::CL_INVALID_BINARY),
                Ok(metadata) => for kernel in metadata.kernels {
                    prop_assert!(kernel.kernarg_size <= code_object::MAX_KERNARG_SIZE);
                    prop_assert!(kernel.max_work_group_size > 0);
                    for argument in &kernel.arguments {
                        prop_assert!(argument.offset + argument.size <= kernel.kernarg_size);
                    }
                },
            }
        }
    }
}
