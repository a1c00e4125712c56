//! One launch: a snapshot of a kernel's arguments, and how it becomes a kernarg segment and a
//! dispatch.

use std::ops::Range;
use std::sync::{Arc, Weak};

use ochre_compiler_interface::image::ImageDescriptor;
use ochre_hsa::{Allocation, Apertures, Dispatch};
use opencl_sys::CL_MEM_READ_ONLY;
use smallvec::SmallVec;

use super::code::Hidden;
use super::grid::Shape;
use super::{Binding, Grid, Kernel, KernelCode};
use crate::{Command, Memory, Queue, Result, limits};

/// What `long16` needs, for a local argument whose metadata does not say.
const DEFAULT_LOCAL_ALIGNMENT: u32 = 128;
const DESCRIPTOR_SIZE: usize = size_of::<ImageDescriptor>();

#[derive(Clone)]
pub struct Launch {
    code: Arc<KernelCode>,
    shape: Shape,
    local_memory_size: u32,
    /// The declared arguments, complete but for images.
    bytes: SmallVec<[u8; 96]>,
    /// Each with the index of its parameter.
    memories: SmallVec<[(Arc<Memory>, usize); 4]>,
    /// Buffers that it has only an address in.
    indirect: Vec<Arc<Memory>>,
    _pointees: Vec<Arc<Allocation>>,
    /// The device's place in the context.
    device: usize,
    images: usize,
}

/// What a launch learns only when it gets its place on a ring.
pub(crate) struct Surroundings {
    pub kernarg_address: u64,
    pub printf_buffer: u64,
    pub apertures: Apertures,
}

impl Kernel {
    /// The local size that a launch of this grid would get, if there could be one.
    pub fn suggest_group_size(&self, queue: &Queue, grid: &Grid) -> Result<[usize; 3]> {
        match self.launch(queue, grid)? {
            Command::Launch(launch) => Ok(launch.shape.local.map(usize::from)),
            _ => Ok([1; 3]),
        }
    }

    /// The command that runs this kernel with its present arguments.
    pub fn launch(&self, queue: &Queue, grid: &Grid) -> Result<Command> {
        let name = self.name();
        ensure!(
            Arc::ptr_eq(&queue.context, &self.program.context),
            CL_INVALID_CONTEXT,
            "`{name}` is from another context"
        );
        let Some(code) = self.code_on(queue.gpu.device()) else {
            refuse!(
                CL_INVALID_PROGRAM_EXECUTABLE,
                "`{name}` has not been built for the queue's device"
            );
        };
        let arguments = self.arguments.lock();
        let mut bytes = SmallVec::from_slice(&arguments.bytes);
        let (mut memories, mut pointees) =
            (SmallVec::<[(Arc<Memory>, usize); 4]>::new(), Vec::new());
        let mut indirect: Vec<_> = arguments.indirect.iter().filter_map(Weak::upgrade).collect();
        for (index, binding) in arguments.bindings.iter().enumerate() {
            let released = || {
                error!(
                    CL_INVALID_KERNEL_ARGS,
                    "argument {index} of `{name}` was released after it was set"
                )
            };
            match binding {
                Binding::Unset => {
                    refuse!(CL_INVALID_KERNEL_ARGS, "argument {index} of `{name}` has not been set")
                }
                Binding::Memory(memory) => {
                    memories.push((memory.upgrade().ok_or_else(released)?, index))
                }
                Binding::Pointer(allocation) => pointees.extend(allocation.upgrade()),
                Binding::Inside(buffer) => indirect.extend(buffer.upgrade()),
                Binding::Bytes | Binding::Local(_) => {}
            }
        }
        let local_memory_size = place_locals(code, &arguments.bindings, |offset, start| {
            put(&mut bytes, offset, (start as u32).to_le_bytes())
        });
        drop(arguments);

        let Some(shape) = code.shape(grid)? else { return Ok(Command::Marker) };
        let available = queue.gpu.local_memory_size();
        ensure!(
            local_memory_size <= available,
            CL_OUT_OF_RESOURCES,
            "`{name}` needs {local_memory_size} bytes of local memory, and the device has {available}"
        );
        let (private, most) = (
            code.private_segment_size() as usize,
            limits::MAX_PRIVATE_MEMORY_PER_WAVE / code.metadata.wave_size as usize,
        );
        ensure!(
            private <= most,
            CL_OUT_OF_RESOURCES,
            "`{name}` needs {private} bytes of private memory, and the limit is {most}"
        );
        for (memory, index) in &memories {
            memory.storage.allocate_on(queue.device)?;
            put(
                &mut bytes,
                code.parameters[*index].offset,
                address_of(memory, queue.device).to_le_bytes(),
            );
        }
        Ok(Command::Launch(Box::new(Launch {
            code: code.clone(),
            shape,
            local_memory_size: local_memory_size as u32,
            bytes,
            images: memories.iter().filter(|(memory, _)| memory.image.is_some()).count(),
            memories,
            indirect,
            _pointees: pointees,
            device: queue.device,
        })))
    }
}

/// Lays the local arguments out after the kernel's own local memory, and returns the total.
///
/// `place` gets each argument's offset in the kernarg segment and its start in local memory.
pub(super) fn place_locals(
    code: &KernelCode,
    bindings: &[Binding],
    mut place: impl FnMut(usize, usize),
) -> usize {
    let mut end = code.metadata.group_segment_size as usize;
    if bindings.iter().any(|binding| matches!(binding, Binding::Local(_))) {
        for (argument, binding) in code.declared_arguments().zip(bindings) {
            if let Binding::Local(size) = binding {
                let alignment =
                    argument.pointee_alignment.unwrap_or(DEFAULT_LOCAL_ALIGNMENT) as usize;
                let start = end.checked_next_multiple_of(alignment).unwrap_or(usize::MAX);
                place(argument.offset, start);
                end = start.saturating_add(*size);
            }
        }
    }
    end
}

fn address_of(memory: &Memory, device: usize) -> u64 {
    memory.storage.address(device) + memory.origin as u64
}

fn put<const N: usize>(bytes: &mut [u8], offset: usize, value: [u8; N]) {
    bytes[offset..offset + N].copy_from_slice(&value);
}

impl Launch {
    pub(crate) fn code(&self) -> &KernelCode {
        &self.code
    }

    pub(crate) fn prints(&self) -> bool {
        self.code.prints
    }

    pub(crate) fn has_images(&self) -> bool {
        self.images > 0
    }

    pub(crate) fn render_printf(&self, buffer: &[u8]) -> Vec<u8> {
        self.code.loaded.formats.render(buffer)
    }

    /// Each memory object that it uses, and whether the kernel may write to it.
    pub(crate) fn memories(&self) -> impl Iterator<Item = (&Memory, bool)> {
        let may_write = |memory: &Memory, index: usize| {
            self.code.may_write[index] && memory.flags & CL_MEM_READ_ONLY == 0
        };
        let arguments =
            self.memories.iter().map(move |(memory, index)| (&**memory, may_write(memory, *index)));
        arguments.chain(
            self.indirect.iter().map(|memory| (&**memory, memory.flags & CL_MEM_READ_ONLY == 0)),
        )
    }

    /// The name of each memory argument, and its GPU addresses.
    pub(crate) fn memory_addresses(&self) -> impl Iterator<Item = (String, Range<u64>)> {
        self.memories.iter().map(|(memory, index)| {
            let name = self
                .code
                .declared_arguments()
                .nth(*index)
                .and_then(|argument| argument.name.as_ref());
            let start = address_of(memory, self.device);
            (
                name.map_or_else(|| index.to_string(), |name| format!("`{name}`")),
                start..start + memory.size() as u64,
            )
        })
    }

    /// Image descriptors follow the segment.
    fn descriptors_offset(&self) -> usize {
        self.code.metadata.kernarg_size.next_multiple_of(16)
    }

    /// The size and alignment of the bytes that [`Self::encode`] fills.
    pub(crate) fn kernarg_layout(&self) -> (usize, usize) {
        (
            self.descriptors_offset() + self.images * DESCRIPTOR_SIZE,
            self.code.metadata.kernarg_alignment,
        )
    }

    /// Fills `kernargs`, which is zeroed.
    pub(crate) fn encode(&self, kernargs: &mut [u8], surroundings: &Surroundings) -> Dispatch {
        let (code, Shape { dimensions, offset, global, local }) = (&*self.code, self.shape);
        kernargs[..self.bytes.len()].copy_from_slice(&self.bytes);
        if self.has_images() {
            self.encode_images(kernargs, surroundings.kernarg_address);
        }
        let apertures = &surroundings.apertures;
        for &(hidden, at) in &code.hidden {
            match hidden {
                Hidden::GlobalOffset(axis) => put(kernargs, at, offset[axis].to_le_bytes()),
                Hidden::FullGroups(axis) => {
                    put(kernargs, at, (global[axis] / u32::from(local[axis])).to_le_bytes())
                }
                Hidden::GroupSize(axis) => put(kernargs, at, local[axis].to_le_bytes()),
                Hidden::Remainder(axis) => put(
                    kernargs,
                    at,
                    ((global[axis] % u32::from(local[axis])) as u16).to_le_bytes(),
                ),
                Hidden::Dimensions => put(kernargs, at, dimensions.to_le_bytes()),
                Hidden::PrintfBuffer => put(kernargs, at, surroundings.printf_buffer.to_le_bytes()),
                Hidden::DynamicLocalSize => {
                    put(
                        kernargs,
                        at,
                        (self.local_memory_size - code.metadata.group_segment_size).to_le_bytes(),
                    );
                }
                Hidden::PrivateBase => put(kernargs, at, apertures.private_base.to_le_bytes()),
                Hidden::SharedBase => put(kernargs, at, apertures.shared_base.to_le_bytes()),
                Hidden::Queue => put(kernargs, at, apertures.queue_address.to_le_bytes()),
            }
        }
        Dispatch {
            kernel_object: code.object,
            kernarg_address: surroundings.kernarg_address,
            dimensions,
            grid: global,
            // A packet's group may not exceed its grid. The hidden arguments keep the size that was
            // asked for.
            group: [0, 1, 2].map(|axis| global[axis].min(local[axis].into()) as u16),
            group_segment_size: self.local_memory_size,
            private_segment_size: code.private_segment_size(),
        }
    }

    fn encode_images(&self, kernargs: &mut [u8], kernarg_address: u64) {
        let images = self
            .memories
            .iter()
            .filter_map(|(memory, index)| Some((memory, memory.image.as_ref()?, *index)));
        for ((memory, image, index), at) in
            images.zip((self.descriptors_offset()..).step_by(DESCRIPTOR_SIZE))
        {
            let descriptor = image.descriptor(address_of(memory, self.device));
            kernargs[at..at + DESCRIPTOR_SIZE].copy_from_slice(bytemuck::bytes_of(&descriptor));
            put(
                kernargs,
                self.code.parameters[index].offset,
                (kernarg_address + at as u64).to_le_bytes(),
            );
        }
    }
}
