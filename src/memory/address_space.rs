//! Memory that applications name by address: SVM, USM, and buffers with device addresses.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use ochre_hsa::HostSpan;
use opencl_sys::CL_MEM_READ_ONLY;

use super::mapping::Mappings;
use super::visibility::LastWrite;
use super::{Backing, Context, Layout, Memory, Moment, Owner, Region, quarantine};
use crate::device::{Gpu, Placement};
use crate::error::Result;
use crate::lock::Mutex;

const PAGE: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PointerKind {
    CoarseSvm,
    FineSvm,
    /// Fine-grained, with atomic operations that the host sees while a kernel runs.
    AtomicSvm,
    Host,
    Shared,
    /// For one device alone.
    Device,
}

/// An SVM or USM allocation.
#[derive(Clone)]
pub struct PointerAllocation {
    pub kind: PointerKind,
    /// The device that it was made for, if any.
    pub gpu: Option<&'static Gpu>,
    /// Only kept for the application to ask about.
    pub flags: u64,
    pub(crate) backing: Arc<Backing>,
    pub(super) mappings: Arc<Mappings>,
}

impl PointerAllocation {
    pub fn start(&self) -> usize {
        self.backing.address(0) as usize
    }

    pub fn size(&self) -> usize {
        self.backing.size
    }

    /// Only SVM can be read-only. USM's flags mean other things.
    pub(crate) fn is_writable(&self) -> bool {
        use PointerKind::*;
        !matches!(self.kind, CoarseSvm | FineSvm | AtomicSvm) || self.flags & CL_MEM_READ_ONLY == 0
    }

    fn is_in_vram(&self) -> bool {
        self.backing.host_span(0).is_none()
    }

    /// The bytes from this address on.
    pub(super) fn region_from(&self, address: usize) -> Region {
        let layout = Layout::linear(address - self.start());
        Region { owner: Owner::Pointer(self.backing.clone()), layout }
    }
}

/// All that a context's kernels can reach by following a pointer.
pub(crate) struct AddressSpace {
    allocations: Mutex<BTreeMap<usize, PointerAllocation>>,
    /// Spares the look-up of every host pointer in the many contexts that never allocate.
    has_allocations: AtomicBool,
    has_coherent_memory: AtomicBool,
    /// With their sizes, under their address on each device. Addresses are unique across devices.
    buffers: Mutex<BTreeMap<u64, (Weak<Memory>, usize)>>,
    /// One for all of this memory, since no command says which of it a kernel reads.
    last_write: Arc<LastWrite>,
}

impl AddressSpace {
    pub(super) fn new() -> Self {
        Self {
            allocations: Mutex::leaf(BTreeMap::new()),
            has_allocations: false.into(),
            has_coherent_memory: false.into(),
            buffers: Mutex::leaf(BTreeMap::new()),
            last_write: LastWrite::new(),
        }
    }

    /// Every kernel of the context must acquire at system scope once after this moment.
    pub fn last_outside_write(&self) -> Moment {
        self.last_write.get()
    }

    /// Whether kernels may meet uncached host memory, where atomic operations cross the bus.
    pub fn has_coherent_memory(&self) -> bool {
        self.has_coherent_memory.load(Ordering::Relaxed)
    }

    pub(super) fn last_write(&self) -> Arc<LastWrite> {
        self.last_write.clone()
    }

    pub(super) fn add_buffer(&self, buffer: &Arc<Memory>) {
        let entries =
            buffer.addresses().map(|address| (address, (Arc::downgrade(buffer), buffer.size())));
        self.buffers.lock().extend(entries);
    }

    pub(super) fn remove_buffer(&self, buffer: &Memory) {
        let mut buffers = self.buffers.lock();
        for address in buffer.addresses() {
            // Two buffers over the same SVM have one address.
            if buffers.get(&address).is_some_and(|(known, _)| std::ptr::eq(known.as_ptr(), buffer))
            {
                buffers.remove(&address);
            }
        }
    }

    /// The addresses of all of it, each range with whether kernels may write there.
    pub fn reachable(&self) -> Vec<(Range<u64>, bool)> {
        let of_allocation = |it: &PointerAllocation| (it.backing.addresses(0), it.is_writable());
        let mut ranges: Vec<_> = self.allocations.lock().values().map(of_allocation).collect();
        let buffers = self.buffers.lock();
        ranges
            .extend(buffers.iter().map(|(&start, (_, size))| (start..start + *size as u64, true)));
        ranges
    }

    /// The buffer with device addresses that holds this address, or ends just before it.
    pub fn buffer_at(&self, address: usize) -> Option<Arc<Memory>> {
        let buffers = self.buffers.lock();
        let (&start, (buffer, _)) = buffers.range(..=address as u64).next_back()?;
        let buffer = buffer.upgrade()?;
        // This may be the last hold on the buffer, whose drop takes the lock.
        drop(buffers);
        (address - start as usize <= buffer.size()).then_some(buffer)
    }
}

impl Context {
    /// A device allocation names its device. The alignment is a power of two up to a page, or 0.
    pub fn allocate_pointer(
        &self,
        kind: PointerKind,
        gpu: Option<&'static Gpu>,
        flags: u64,
        size: usize,
        alignment: usize,
    ) -> Result<usize> {
        let users = gpu.as_ref().map_or(self.gpus(), std::slice::from_ref);
        let limit = users.iter().map(|gpu| gpu.max_allocation()).min().unwrap_or(0);
        ensure!(
            (1..=limit).contains(&size),
            CL_INVALID_BUFFER_SIZE,
            "the size is {size}, not from 1 to {limit} bytes"
        );
        let (space, owner) = (&self.address_space, users[0]);
        // The extra byte keeps a pointer just past the end out of the next allocation.
        let allocate = |placement| owner.allocate(placement, (size + 1).max(alignment));
        let block = match kind {
            PointerKind::Device => allocate(Placement::Device)?,
            // With several devices, no one VRAM would serve them all.
            PointerKind::CoarseSvm
                if self.gpus().len() == 1 && owner.has_vram() && !owner.properties.is_apu =>
            {
                match allocate(Placement::DeviceWithHostPages) {
                    Ok(block) => block,
                    Err(_) => allocate(Placement::HostCached)?,
                }
            }
            PointerKind::CoarseSvm | PointerKind::FineSvm => allocate(Placement::HostCached)?,
            PointerKind::AtomicSvm | PointerKind::Host | PointerKind::Shared => {
                space.has_coherent_memory.store(true, Ordering::Relaxed);
                allocate(Placement::HostCoherent)?
            }
        };
        let backing = Arc::new(Backing::for_pointer(self, owner, block, size, space.last_write()));
        let allocation =
            PointerAllocation { kind, gpu, flags, backing, mappings: Arc::new(Mappings::new()) };
        if !allocation.is_in_vram() {
            space.last_write.raise_to(Moment::ALWAYS);
        }
        let address = allocation.start();
        space.has_allocations.store(true, Ordering::Relaxed);
        space.allocations.lock().insert(address, allocation);
        Ok(address)
    }

    /// The memory lasts until the commands and buffers that name it are done with it.
    pub fn free_pointer(&self, address: usize) -> Result<()> {
        let Some(allocation) = self.address_space.allocations.lock().remove(&address) else {
            refuse!(CL_INVALID_VALUE, "{address:#x} is no allocation of this context");
        };
        quarantine::keep(&allocation.backing);
        Ok(())
    }

    pub fn allocation_at(&self, address: usize) -> Option<PointerAllocation> {
        if !self.address_space.has_allocations.load(Ordering::Relaxed) {
            return None;
        }
        let allocations = self.address_space.allocations.lock();
        let (start, allocation) = allocations.range(..=address).next_back()?;
        (address - start < allocation.size()).then(|| allocation.clone())
    }

    /// The allocation that a kernel's pointer argument was derived from.
    ///
    /// Like C, we allow a pointer just past the end. We also allow one before the start, as for an
    /// array that is indexed from 1 or has ghost rows, by less than a page or half the allocation.
    pub fn allocation_near(&self, address: usize) -> Option<PointerAllocation> {
        if let Some(allocation) = self.allocation_at(address) {
            return Some(allocation);
        }
        let allocations = self.address_space.allocations.lock();
        let mut before = allocations.range(..address).map(|(_, allocation)| allocation);
        let mut after = allocations.range(address..).map(|(_, allocation)| allocation);
        let ends_here = before.next_back().filter(|found| found.start() + found.size() == address);
        let starts_soon =
            after.next().filter(|found| found.start() - address < PAGE.max(found.size() / 2));
        ends_here.or(starts_soon).cloned()
    }

    /// The allocation that holds the range, if any. Refuses a range that runs out of one.
    pub fn allocation_of(&self, address: usize, size: usize) -> Result<Option<PointerAllocation>> {
        let Some(allocation) = self.allocation_at(address) else { return Ok(None) };
        ensure!(
            size <= allocation.start() + allocation.size() - address,
            CL_INVALID_VALUE,
            "{size} bytes at {address:#x} run past the end of their allocation"
        );
        Ok(Some(allocation))
    }

    /// Refuses a device allocation where the CPU would have to read or write it.
    pub fn check_host_pointer(&self, address: usize) -> Result<()> {
        let is_for_device =
            |found: PointerAllocation| found.kind == PointerKind::Device && found.is_in_vram();
        ensure!(
            !self.allocation_at(address).is_some_and(is_for_device),
            CL_INVALID_VALUE,
            "{address:#x} is in a device allocation, which the host cannot reach"
        );
        Ok(())
    }

    /// Where the bytes that an application names by pointer are, if they are in VRAM at present.
    /// Coarse-grained SVM is, except while it is mapped.
    pub(crate) fn region_in_vram(&self, bytes: HostSpan<'_>) -> Result<Option<Region>> {
        let Some(allocation) = self.allocation_of(bytes.address(), bytes.len())? else {
            return Ok(None);
        };
        let region = allocation.region_from(bytes.address());
        let is_in_vram =
            allocation.is_in_vram() && !allocation.backing.is_mapped_at(region.layout.offset);
        Ok(is_in_vram.then_some(region))
    }
}
