//! The built-in kernels that copy and fill. They were compiled with the runtime, for every GPU.

use bytemuck::{Pod, Zeroable};
use ochre_hsa::{Dispatch, Executable};

use super::pattern::MAX_PATTERN_SIZE;
use super::{Extent, Layout, Moment, Pattern};
use crate::device::{Gpu, PerGpu};
use crate::error::Result;
use crate::limits::MOST_GROUPS_IN_Y_OR_Z;

/// The code object for each processor, which `build.rs` compiled from `blit.cl`.
pub(crate) static CODE_OBJECTS: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/blit.rs"));

const BYTES_PER_ITEM: usize = 16;
const GROUP_SIZE: usize = 256;
/// Keeps every dimension of a grid within what all GPUs can count.
const MOST_PER_DISPATCH: Extent =
    Extent { row_bytes: 1 << 34, rows: MOST_GROUPS_IN_Y_OR_Z, slices: MOST_GROUPS_IN_Y_OR_Z };

/// Rows at a GPU address.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Rows {
    address: u64,
    row_pitch: u64,
    slice_pitch: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Shape {
    row_bytes: u64,
    group_width: u32,
    group_height: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub(crate) struct Kernargs {
    to: Rows,
    shape: Shape,
    from: Rows,
    pattern: [u8; MAX_PATTERN_SIZE],
}

/// Where the bytes come from. A layout's offset is a GPU address here.
#[derive(Clone, Copy)]
pub(crate) enum Source<'a> {
    Memory(Layout),
    Pattern(&'a Pattern),
}

/// The kernels as one GPU has loaded them.
pub(crate) struct BlitKernels {
    copy: u64,
    fill: u64,
    fill_wide: u64,
    pub loaded_at: Moment,
    _executable: Executable,
}

impl BlitKernels {
    /// Loads them at the first call.
    pub fn of(gpu: &Gpu) -> Result<&'static Self> {
        static LOADED: PerGpu<BlitKernels> = PerGpu::new();
        if let Some(kernels) = LOADED.of(gpu).get() {
            return Ok(kernels);
        }
        let kernels = Self::load(gpu)?;
        Ok(LOADED.of(gpu).get_or_init(|| kernels))
    }

    fn load(gpu: &Gpu) -> Result<Self> {
        let Some((_, bytes)) =
            CODE_OBJECTS.iter().find(|(processor, _)| *processor == gpu.processor())
        else {
            refuse!(CL_OUT_OF_RESOURCES, "Ochre has no copy kernels for {}", gpu.processor());
        };
        // AMD's runtime needs the GPU in order to load code, and would wait for it for ever.
        gpu.check_alive()?;
        let executable = Executable::load(gpu.agent, (*bytes).into())?;
        Ok(Self {
            copy: executable.kernel_object(c"copy.kd")?,
            fill: executable.kernel_object(c"fill.kd")?,
            fill_wide: executable.kernel_object(c"fill_wide.kd")?,
            loaded_at: Moment::of_write(),
            _executable: executable,
        })
    }

    /// The dispatches for one copy or fill, which lack only their kernarg address. There is rarely
    /// more than one.
    pub(crate) fn dispatches(
        &self,
        to: Layout,
        source: Source<'_>,
        extent: Extent,
    ) -> impl Iterator<Item = (Dispatch, Kernargs)> {
        let (kernel_object, from, pattern) = match source {
            Source::Memory(from) => (self.copy, from, [0; MAX_PATTERN_SIZE]),
            Source::Pattern(pattern) if pattern.size <= BYTES_PER_ITEM => {
                (self.fill, to, pattern.repeated)
            }
            Source::Pattern(pattern) => (self.fill_wide, to, pattern.repeated),
        };
        let (extent, layouts) = extent.simplify([to, from]);
        extent.pieces(MOST_PER_DISPATCH).map(move |(position, piece)| {
            let [to, from] = layouts.map(|layout| Rows {
                address: layout.at(position).offset as u64,
                row_pitch: layout.row_pitch as u64,
                slice_pitch: layout.slice_pitch as u64,
            });
            let columns = piece.row_bytes.div_ceil(BYTES_PER_ITEM);
            let width = columns.min(GROUP_SIZE);
            let height = piece.rows.min(GROUP_SIZE / width);
            let dispatch = Dispatch {
                kernel_object,
                kernarg_address: 0,
                dimensions: 3,
                grid: [columns, piece.rows, piece.slices].map(|size| size as u32),
                group: [width as u16, height as u16, 1],
                group_segment_size: 0,
                private_segment_size: 0,
            };
            let shape = Shape {
                row_bytes: piece.row_bytes as u64,
                group_width: width as u32,
                group_height: height as u32,
            };
            (dispatch, Kernargs { to, shape, from, pattern })
        })
    }
}

#[cfg(test)]
mod tests {
    use std::mem::offset_of;

    use ochre_hsa::code_object;

    use super::*;

    #[test]
    fn every_processor_has_kernels_that_need_only_their_arguments() {
        // No HSA runtime drives gfx6.
        for processor in
            ochre_compiler_interface::Target::processors().filter(|name| !name.starts_with("gfx6"))
        {
            let (_, bytes) =
                CODE_OBJECTS.iter().find(|(name, _)| *name == processor).expect(processor);
            let kernels = code_object::read(bytes).unwrap().kernels;
            assert_eq!(kernels.len(), 3);
            for kernel in kernels {
                let offsets: Vec<_> =
                    kernel.arguments.iter().map(|argument| argument.offset).collect();
                let expected = [
                    offset_of!(Kernargs, to),
                    offset_of!(Kernargs, shape),
                    offset_of!(Kernargs, from),
                    offset_of!(Kernargs, pattern),
                ];
                assert!(
                    offsets.len() >= 3 && expected.starts_with(&offsets),
                    "{processor} {}: {offsets:?}",
                    kernel.name
                );
                assert_eq!((kernel.private_segment_size, kernel.group_segment_size), (0, 0));
                assert!(
                    kernel.kernarg_size <= size_of::<Kernargs>()
                        && kernel.max_work_group_size >= GROUP_SIZE as u32
                );
            }
        }
    }
}
