//! Memory that applications hold by pointer: shared virtual memory and unified shared memory.
//!
//! Whatever the host may touch lives in host memory, the only kind that every CPU and GPU sees at
//! one address.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ochre_hsa::{Allocation, HostSpan};
use parking_lot::RwLock;

use super::{Extent, Layout, Memory, Place, Storage, dma};
use crate::device::Placement;
use crate::{Command, Context, Gpu, HostPlace, Pattern, Queue, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PointerKind {
    CoarseSvm,
    FineSvm,
    Host,
    Shared,
    /// For one device alone.
    Device,
}

#[derive(Clone)]
pub struct PointerAllocation {
    pub kind: PointerKind,
    /// The device that it was made for, if any.
    pub gpu: Option<&'static Gpu>,
    /// Only kept for the application to ask about.
    pub flags: u64,
    pub(crate) memory: Arc<Allocation>,
}

impl PointerAllocation {
    pub fn start(&self) -> usize {
        self.memory.address() as usize
    }

    pub fn size(&self) -> usize {
        self.memory.size()
    }

    /// The GPU whose VRAM it is in. `None` if the host can reach it.
    fn vram_owner(&self) -> Option<&'static Gpu> {
        self.gpu.filter(|_| self.memory.host_span().is_none())
    }
}

/// A context's allocations, by address.
#[derive(Default)]
pub(crate) struct Pointers {
    live: RwLock<BTreeMap<usize, PointerAllocation>>,
    shares_host_memory: AtomicBool,
    has_vram: AtomicBool,
}

impl Pointers {
    /// Whether kernels and the host may share memory that no command names.
    pub fn shares_host_memory(&self) -> bool {
        self.shares_host_memory.load(Ordering::Relaxed)
    }
}

impl Context {
    /// Returns a page-aligned address. A device allocation names its device.
    pub fn allocate_pointer(
        &self,
        kind: PointerKind,
        gpu: Option<&'static Gpu>,
        flags: u64,
        size: usize,
    ) -> Result<usize> {
        let users = gpu.as_ref().map_or(self.gpus(), std::slice::from_ref);
        let limit = users.iter().map(|gpu| gpu.max_allocation()).min().unwrap_or(0);
        ensure!(
            (1..=limit).contains(&size),
            CL_INVALID_BUFFER_SIZE,
            "the size is {size}, not from 1 to {limit} bytes"
        );
        let placement = match kind {
            PointerKind::Device => Placement::Device,
            PointerKind::CoarseSvm if self.gpus().len() == 1 => Placement::HostCached,
            _ => Placement::HostCoherent,
        };
        let allocation = PointerAllocation {
            kind,
            gpu,
            flags,
            memory: Arc::new(users[0].allocate(placement, size)?),
        };
        let (pointers, address) = (&self.pointers, allocation.start());
        let mark = if allocation.vram_owner().is_some() {
            &pointers.has_vram
        } else {
            &pointers.shares_host_memory
        };
        mark.store(true, Ordering::Relaxed);
        pointers.live.write().insert(address, allocation);
        Ok(address)
    }

    /// The memory lasts until the launches and buffers that name it are done with it.
    pub fn free_pointer(&self, address: usize) -> Result<()> {
        let allocation = self.pointers.live.write().remove(&address);
        ensure!(
            allocation.is_some(),
            CL_INVALID_VALUE,
            "{address:#x} is no allocation of this context"
        );
        Ok(())
    }

    pub fn allocation_at(&self, address: usize) -> Option<PointerAllocation> {
        let live = self.pointers.live.read();
        let (start, allocation) = live.range(..=address).next_back()?;
        (address - start < allocation.size()).then(|| allocation.clone())
    }

    /// The allocation that holds the range, if any. Refuses a range that starts in one and leaves
    /// it.
    pub fn allocation_of(&self, address: usize, size: usize) -> Result<Option<PointerAllocation>> {
        let allocation = self.allocation_at(address);
        let fits =
            allocation.as_ref().is_none_or(|found| size <= found.start() + found.size() - address);
        ensure!(
            fits,
            CL_INVALID_VALUE,
            "{size} bytes at {address:#x} run past the end of their allocation"
        );
        Ok(allocation)
    }

    /// Refuses a device allocation where the CPU would have to read or write it.
    pub fn check_host_pointer(&self, address: usize) -> Result<()> {
        let is_in_vram = self.pointers.has_vram.load(Ordering::Relaxed)
            && self
                .allocation_at(address)
                .is_some_and(|allocation| allocation.vram_owner().is_some());
        ensure!(
            !is_in_vram,
            CL_INVALID_VALUE,
            "{address:#x} is in a device allocation, which the host cannot reach"
        );
        Ok(())
    }
}

/// One end of a copy or fill.
#[derive(Clone)]
enum End {
    Host(HostSpan<'static>),
    Vram { gpu: &'static Gpu, memory: Arc<Allocation>, address: u64 },
}

impl End {
    /// `bytes` is touched only if it proves to be host memory.
    fn of(bytes: HostSpan<'static>, context: &Context) -> Result<Self> {
        let allocation = context.allocation_of(bytes.address(), bytes.len())?;
        let in_vram =
            allocation.and_then(|allocation| Some((allocation.vram_owner()?, allocation.memory)));
        Ok(in_vram.map_or(Self::Host(bytes), |(gpu, memory)| Self::Vram {
            gpu,
            memory,
            address: bytes.address() as u64,
        }))
    }

    /// The same bytes as part of a buffer, if they are in the VRAM of the queue's device.
    fn place(&self, queue: &Queue) -> Option<Place> {
        let Self::Vram { gpu, memory, address } = self else { return None };
        (*gpu == queue.gpu).then(|| Place {
            memory: Memory::over(
                &queue.context,
                0,
                None,
                Storage::over(&queue.context, memory, 0, memory.size()),
            ),
            layout: Layout::linear((address - memory.address()) as usize),
        })
    }
}

impl Queue {
    /// The command that copies between two pointers of any kinds.
    pub fn copy_pointers(&self, to: HostSpan<'static>, from: HostSpan<'static>) -> Result<Command> {
        let (size, extent) = (to.len(), Extent::linear(to.len()));
        let (target, source) = (End::of(to, &self.context)?, End::of(from, &self.context)?);
        ensure!(
            to.address().abs_diff(from.address()) >= size,
            CL_MEM_COPY_OVERLAP,
            "the source and the destination overlap"
        );
        let on_host = |bytes| HostPlace::Application(bytes, Layout::linear(0));
        Ok(match (target.place(self), source.place(self), &target, &source) {
            (Some(to), Some(from), ..) => Command::Copy { from, to, extent },
            (Some(to), _, _, End::Host(from)) => {
                Command::Write { from: on_host(*from), to, extent }
            }
            (_, Some(from), End::Host(to), _) => Command::Read { from, to: on_host(*to), extent },
            (.., End::Host(to), End::Host(from)) => Command::HostCopy { from: *from, to: *to },
            _ => Command::Transfer(Arc::new(move || transfer(&target, &source, size))),
        })
    }

    pub fn fill_pointer(&self, to: HostSpan<'static>, pattern: Pattern) -> Result<Command> {
        let end = End::of(to, &self.context)?;
        match (end.place(self), end) {
            (Some(place), _) => {
                Ok(Command::Fill { to: place, extent: Extent::linear(to.len()), pattern })
            }
            (None, End::Host(to)) => Ok(Command::HostFill { to, pattern }),
            (None, End::Vram { .. }) => {
                refuse!(CL_INVALID_VALUE, "the allocation is another device's")
            }
        }
    }
}

/// For memory that the queue's device cannot reach.
fn transfer(to: &End, from: &End, size: usize) -> Result<()> {
    match (to, from) {
        (End::Vram { gpu, address, .. }, End::Host(bytes)) => dma::upload(gpu, *address, *bytes),
        (End::Host(bytes), End::Vram { gpu, address, .. }) => dma::download(gpu, *address, *bytes),
        (End::Vram { gpu, address, .. }, End::Vram { gpu: source, address: start, .. }) => {
            dma::relay((gpu, *address), (source, *start), size)
        }
        (End::Host(to), End::Host(from)) => {
            to.copy_from(*from);
            Ok(())
        }
    }
}
