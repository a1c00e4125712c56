//! One launch: a snapshot of a kernel's arguments, and the kernarg segment and dispatch made of it.

use std::ops::Range;
use std::sync::{Arc, Weak};

use ochre_compiler_interface::hidden::{self, CoherentMemory};
use ochre_hsa::{Apertures, Dispatch};
use smallvec::SmallVec;

use super::grid::Shape;
use super::images::ImageArguments;
use super::{Arguments, Binding, Family, Grid, Kernel, Reach};
use crate::error::Result;
use crate::limits;
use crate::memory::{
    Context, ContextDevice, DeviceQueue, Memory, Owner, Use, Uses, kernels_may_write,
};
use crate::program::{Hidden, KernelCode, Parameter, ParameterKind};

/// What `long16` needs, for a local argument whose metadata does not say.
const DEFAULT_LOCAL_ALIGNMENT: u32 = 128;

#[derive(Clone)]
pub(crate) struct Launch {
    pub code: Arc<KernelCode>,
    pub context: Arc<Context>,
    /// For a checked kernel, one for each argument.
    pub reaches: Vec<Reach>,
    /// The whole range, even for a piece.
    shape: Shape,
    /// Where it starts, if it is one piece of a split launch.
    first_group: Option<[u32; 3]>,
    local_memory_size: u32,
    /// The declared arguments, complete but for the addresses of descriptors.
    bytes: SmallVec<[u8; 96]>,
    pub images: ImageArguments,
    /// Only for a kernel that uses device queues or events, and for its descendants.
    pub family: Option<Box<Family>>,
}

/// The addresses that a launch learns only when it gets its place on a ring.
pub(crate) struct DispatchAddresses {
    pub kernargs: u64,
    pub printf_buffer: u64,
    pub apertures: Apertures,
}

/// The memory that a kernel's arguments name, held for one launch.
#[derive(Default)]
struct NamedMemory {
    /// Buffers and images, each with the index of its parameter.
    objects: SmallVec<[(usize, Arc<Memory>); 4]>,
    /// Memory that the kernel has only an address in.
    by_address: Vec<Owner>,
    queues: Vec<(usize, Arc<DeviceQueue>)>,
}

impl Kernel {
    /// The local size that a launch of this grid would get, if there could be one.
    pub fn suggest_group_size(&self, device: ContextDevice<'_>, grid: &Grid) -> Result<[usize; 3]> {
        let launch = self.launch(device, grid, &mut Uses::new())?;
        Ok(launch.map_or([1; 3], |launch| launch.shape.local.map(usize::from)))
    }

    /// Checks what a launch can be checked for before its arguments are set.
    pub(crate) fn check_grid(&self, device: ContextDevice<'_>, grid: &Grid) -> Result<()> {
        self.code_for(device)?.shape(grid).map(drop)
    }

    fn code_for(&self, device: ContextDevice<'_>) -> Result<&Arc<KernelCode>> {
        let name = self.name();
        let is_local = Arc::ptr_eq(device.context, &self.program.context);
        ensure!(is_local, CL_INVALID_CONTEXT, "`{name}` is from another context");
        self.code_on(device.gpu.device()).ok_or_else(|| {
            error!(
                CL_INVALID_PROGRAM_EXECUTABLE,
                "`{name}` has not been built for the queue's device"
            )
        })
    }

    /// Takes a snapshot of the arguments, and adds the memory that they name to `uses`. Returns
    /// `None` for an empty grid.
    pub(crate) fn launch(
        &self,
        device: ContextDevice<'_>,
        grid: &Grid,
        uses: &mut Uses,
    ) -> Result<Option<Box<Launch>>> {
        let code = self.code_for(device)?;
        let arguments = self.arguments.lock();
        let mut bytes = SmallVec::from_slice(&arguments.bytes);
        let named = self.hold_memory(&arguments)?;
        let local_memory_size = place_locals(code, &arguments.bindings, |offset, start| {
            put(&mut bytes, offset, (start as u32).to_le_bytes())
        });
        let checked =
            if code.check_table().is_some() { arguments.bindings.to_vec() } else { vec![] };
        drop(arguments);

        let Some(shape) = code.shape(grid)? else { return Ok(None) };
        check_resources(code, local_memory_size)?;
        let is_writable = |memory: &Memory| kernels_may_write(memory.flags);
        let mut images = ImageArguments::default();
        images.add_samplers(code, &bytes)?;
        for (index, memory) in named.objects {
            memory.backing.allocate_on(device.index)?;
            let offset = code.parameters[index].offset;
            let writes = code.may_write[index] && is_writable(&memory);
            if memory.image.is_some() {
                images.add_image(device, code, offset, &memory, writes)?;
            } else {
                put(&mut bytes, offset, memory.address(device.index).to_le_bytes());
            }
            uses.push(Use::whole(Owner::Object(memory), writes));
        }
        for owner in named.by_address {
            let writes = !matches!(&owner, Owner::Object(memory) if !is_writable(memory));
            uses.push(Use::whole(owner, writes));
        }
        let mut family = code.enqueues.then(|| Box::new(Family::new(device)));
        for (index, queue) in named.queues {
            let number = family.get_or_insert_default().add(device, queue)?;
            put(&mut bytes, code.parameters[index].offset, number.to_le_bytes());
        }
        code.introduce();
        let reach = |(binding, parameter)| Reach::of(parameter, binding, &bytes, device);
        Ok(Some(Box::new(Launch {
            reaches: checked.iter().zip(&code.parameters).map(reach).collect(),
            code: code.clone(),
            context: device.context.clone(),
            shape,
            first_group: None,
            local_memory_size: local_memory_size as u32,
            bytes,
            images,
            family: family.filter(|_| code.enqueues),
        })))
    }

    /// Fails if an argument is not set, or names memory that is gone.
    fn hold_memory(&self, arguments: &Arguments) -> Result<NamedMemory> {
        let mut named = NamedMemory::default();
        let indirect = arguments.indirect.iter().filter_map(Weak::upgrade);
        named.by_address.extend(indirect.map(Owner::Object));
        for (index, binding) in arguments.bindings.iter().enumerate() {
            let invalid = |fault| {
                error!(CL_INVALID_KERNEL_ARGS, "argument {index} of `{}` {fault}", self.name())
            };
            let released = || invalid("was released after it was set");
            match binding {
                Binding::Unset => return Err(invalid("has not been set")),
                Binding::Memory(memory) => {
                    named.objects.push((index, memory.upgrade().ok_or_else(released)?));
                }
                Binding::Inside(buffer) => {
                    named.by_address.push(Owner::Object(buffer.upgrade().ok_or_else(released)?));
                }
                Binding::Pointer(address, backing) => {
                    // A new allocation may have taken the place of the one that was freed.
                    let successor = || Some(self.program.context.allocation_at(*address)?.backing);
                    let backing = backing.upgrade().or_else(successor).ok_or_else(released)?;
                    named.by_address.push(Owner::Pointer(backing));
                }
                Binding::Queue(queue) => {
                    named.queues.push((index, queue.upgrade().ok_or_else(released)?));
                }
                Binding::Bytes | Binding::Local(_) => {}
            }
        }
        Ok(named)
    }
}

fn check_resources(code: &KernelCode, local_memory_size: usize) -> Result<()> {
    let (name, available) = (&code.metadata.name, code.gpu.local_memory_size());
    ensure!(
        local_memory_size <= available,
        CL_OUT_OF_RESOURCES,
        "`{name}` needs {local_memory_size} bytes of local memory, and the device has {available}"
    );
    let private = code.private_segment_size() as usize;
    let most = limits::MAX_PRIVATE_MEMORY_PER_WAVE / code.metadata.wave_size as usize;
    ensure!(
        private <= most,
        CL_OUT_OF_RESOURCES,
        "`{name}` needs {private} bytes of private memory, and the limit is {most}"
    );
    Ok(())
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
                let alignment = argument.pointee_alignment.unwrap_or(DEFAULT_LOCAL_ALIGNMENT);
                let start = end.checked_next_multiple_of(alignment as usize).unwrap_or(usize::MAX);
                place(argument.offset, start);
                end = start.saturating_add(*size);
            }
        }
    }
    end
}

fn put<const N: usize>(bytes: &mut [u8], offset: usize, value: [u8; N]) {
    bytes[offset..offset + N].copy_from_slice(&value);
}

impl Launch {
    /// A launch of a block that this kernel, or a descendant, has enqueued. `None` if the arguments
    /// do not suit the block, or the grid is empty.
    pub fn child(
        &self,
        device: ContextDevice<'_>,
        code: &Arc<KernelCode>,
        (literal, local_sizes): (&[u8], &[u32]),
        grid: &Grid,
        owner: u32,
    ) -> Result<Option<Self>> {
        let locals = local_sizes.iter().map(|size| Binding::Local(*size as usize));
        let bindings: Vec<_> = std::iter::once(Binding::Bytes).chain(locals).collect();
        let fits =
            code.parameters.len() == bindings.len() && code.parameters[0].size == literal.len();
        let Some(shape) = code.shape(grid)?.filter(|_| fits) else { return Ok(None) };
        let mut bytes = SmallVec::from_slice(literal);
        bytes.resize(code.parameters.last().map_or(0, |last| last.offset + last.size), 0);
        let local_memory_size = place_locals(code, &bindings, |offset, start| {
            put(&mut bytes, offset, (start as u32).to_le_bytes())
        });
        check_resources(code, local_memory_size)?;
        code.introduce();
        let mut reaches = Vec::new();
        if code.check_table().is_some() {
            let own = code.parameters.iter().zip(&bindings);
            reaches.extend(
                own.map(|(parameter, binding)| Reach::of(parameter, binding, &bytes, device)),
            );
            // The pointers that it captured lead to its ancestor's arguments.
            reaches.extend_from_slice(&self.reaches);
        }
        let address = self.family.as_ref().map_or(0, |family| family.address);
        Ok(Some(Self {
            code: code.clone(),
            context: self.context.clone(),
            reaches,
            shape,
            first_group: None,
            local_memory_size: local_memory_size as u32,
            bytes,
            images: ImageArguments::default(),
            family: Some(Box::new(Family { address, owner, ..Family::default() })),
        }))
    }

    /// Whether only its [pieces](Self::pieces) can be dispatched.
    pub fn must_be_split(&self) -> bool {
        self.code.must_split(&self.shape)
    }

    /// Launches that run the range between them. Each shows the kernel the whole range's sizes and
    /// ids.
    pub fn pieces(&self) -> impl Iterator<Item = Self> {
        self.shape.piece_starts().map(|start| Self { first_group: Some(start), ..self.clone() })
    }

    /// Tells the kernel which atomic instructions it may use. This changes at most once, when the
    /// context gets its first coherent memory.
    pub fn coherent_memory(&self) -> CoherentMemory {
        match (self.context.address_space.has_coherent_memory(), self.code.gpu.properties.is_apu) {
            (false, _) => CoherentMemory::None,
            (true, true) => CoherentMemory::OnChip,
            (true, false) => CoherentMemory::AcrossBus,
        }
    }

    /// Its global and local sizes, in the dimensions that it has, and its bytes of local memory.
    pub fn sizes(&self) -> (Vec<u32>, Vec<u32>, u32) {
        let Shape { dimensions, global, local, .. } = self.shape;
        let used = |sizes: [u32; 3]| sizes[..dimensions.into()].to_vec();
        (used(global), used(local.map(u32::from)), self.local_memory_size)
    }

    /// The global id and the group's id of the work-item with these linear ids.
    pub fn ids_of(&self, group: u32, local: u32) -> (Vec<u64>, Vec<u64>) {
        self.shape.ids_of(group, local)
    }

    /// The name or number of the argument that points into these addresses, if one does.
    pub fn argument_in(&self, addresses: &Range<u64>) -> Option<String> {
        let address_in = |parameter: &Parameter| match parameter.kind {
            ParameterKind::Buffer | ParameterKind::Pipe(_) => {
                Some(bytemuck::pod_read_unaligned(&self.bytes[parameter.offset..][..8]))
            }
            _ => self.images.address_of(parameter.offset),
        };
        let mut pointers = self.code.parameters.iter().map(address_in);
        let index = pointers.position(|found| found.is_some_and(|at| addresses.contains(&at)))?;
        Some(match &self.code.declared_arguments().nth(index)?.name {
            Some(name) => format!("`{name}`"),
            None => index.to_string(),
        })
    }

    /// The descriptors of images and samplers follow the kernarg segment. Ochre's code expects them
    /// there.
    fn descriptors_offset(&self) -> usize {
        self.code.metadata.kernarg_size.next_multiple_of(8)
    }

    /// The size and alignment of the bytes that [`Self::encode`] fills.
    pub fn kernarg_layout(&self) -> (usize, usize) {
        let size = self.descriptors_offset() + self.images.size();
        (size, self.code.metadata.kernarg_alignment)
    }

    /// Fills `kernargs`, which is zeroed.
    pub fn encode(&self, kernargs: &mut [u8], addresses: &DispatchAddresses) -> Dispatch {
        kernargs[..self.bytes.len()].copy_from_slice(&self.bytes);
        let descriptors = match &self.family {
            // A block may capture an image, and run when this kernarg segment is gone.
            Some(family) => family.descriptors,
            None => addresses.kernargs + self.descriptors_offset() as u64,
        };
        self.images.encode(kernargs, self.descriptors_offset(), descriptors);
        self.encode_hidden_arguments(kernargs, addresses);
        let whole = self.dispatch(self.shape.global, addresses);
        if let Some(start) = self.code.hidden_start {
            self.encode_own_arguments(&mut kernargs[start..], &whole);
        }
        match self.first_group {
            Some(first_group) => self.dispatch(self.shape.piece_size(first_group), addresses),
            None => whole,
        }
    }

    fn dispatch(&self, grid: [u32; 3], addresses: &DispatchAddresses) -> Dispatch {
        let Shape { dimensions, local, .. } = self.shape;
        Dispatch {
            kernel_object: self.code.object,
            kernarg_address: addresses.kernargs,
            dimensions,
            grid,
            // A packet's group may not exceed its grid. The hidden arguments keep the size that was
            // asked for.
            group: [0, 1, 2].map(|axis| grid[axis].min(local[axis].into()) as u16),
            group_segment_size: self.local_memory_size,
            private_segment_size: self.code.private_segment_size(),
        }
    }

    /// `bytes` start at the first hidden argument.
    fn encode_own_arguments(&self, bytes: &mut [u8], whole: &Dispatch) {
        put(bytes, hidden::COHERENT_MEMORY, (self.coherent_memory() as u32).to_le_bytes());
        if let Some(family) = &self.family {
            put(bytes, hidden::FAMILY, family.address.to_le_bytes());
            put(bytes, hidden::OWNER, family.owner.to_le_bytes());
        }
        let Some([_, y, z]) = self.first_group else { return };
        put::<8>(bytes, hidden::FIRST_GROUP, bytemuck::cast([y, z]));
        // These are the offsets in `hsa_kernel_dispatch_packet_t`.
        let packet = &mut bytes[hidden::WHOLE_PACKET..];
        put(packet, 2, whole.dimensions.to_le_bytes());
        put::<6>(packet, 4, bytemuck::cast(whole.group));
        put::<12>(packet, 12, bytemuck::cast(whole.grid));
        put(packet, 24, whole.private_segment_size.to_le_bytes());
        put(packet, 28, whole.group_segment_size.to_le_bytes());
        put(packet, 32, whole.kernel_object.to_le_bytes());
        put(packet, 40, whole.kernarg_address.to_le_bytes());
    }

    fn encode_hidden_arguments(&self, kernargs: &mut [u8], addresses: &DispatchAddresses) {
        let Shape { dimensions, offset, global, local } = self.shape;
        let full_groups = |axis: usize| global[axis] / u32::from(local[axis]);
        let remainder = |axis: usize| (global[axis] % u32::from(local[axis])) as u16;
        let dynamic_local_size = self.local_memory_size - self.code.metadata.group_segment_size;
        let Apertures { queue_address, shared_base, private_base } = addresses.apertures;
        for &(hidden, at) in &self.code.hidden {
            match hidden {
                Hidden::GlobalOffset(axis) => put(kernargs, at, offset[axis].to_le_bytes()),
                Hidden::FullGroups(axis) => put(kernargs, at, full_groups(axis).to_le_bytes()),
                Hidden::GroupSize(axis) => put(kernargs, at, local[axis].to_le_bytes()),
                Hidden::Remainder(axis) => put(kernargs, at, remainder(axis).to_le_bytes()),
                Hidden::Dimensions => put(kernargs, at, dimensions.to_le_bytes()),
                Hidden::PrintfBuffer => put(kernargs, at, addresses.printf_buffer.to_le_bytes()),
                Hidden::DynamicLocalSize => put(kernargs, at, dynamic_local_size.to_le_bytes()),
                Hidden::PrivateBase => put(kernargs, at, private_base.to_le_bytes()),
                Hidden::SharedBase => put(kernargs, at, shared_base.to_le_bytes()),
                Hidden::Queue => put(kernargs, at, queue_address.to_le_bytes()),
            }
        }
    }
}
