//! A GPU's page table.

use std::any::Any;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::RwLock;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessKind {
    Read,
    Write,
    Execute,
}

/// Which side of the bus some memory is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// The GPU's own memory. To an APU, all memory is.
    Local,
    Host,
    Peer,
}

/// How a GPU reaches some memory, as its page table says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Route {
    pub side: Side,
    /// Whether the GPU's L2 cache may hold the memory, as it may if that is coarse-grained.
    pub is_cached: bool,
    /// Whether the link to the memory carries PCIe's atomics.
    pub has_atomics: bool,
}

impl Route {
    pub const LOCAL: Self = Self { side: Side::Local, is_cached: true, has_atomics: true };
}

/// A range of GPU addresses and the host memory behind it. Every mapping can be read and executed.
#[derive(Clone)]
pub struct Mapping {
    pub address: u64,
    pub size: u64,
    pub host: *mut u8,
    pub writable: bool,
    pub route: Route,
    /// Keeps the host memory alive. It may outlive `unmap`: a running kernel holds the mappings
    /// that it uses, and an idle thread may hold a few small ones.
    pub owner: Option<Arc<dyn Any + Send + Sync>>,
}

impl Mapping {
    pub fn end(&self) -> u64 {
        self.address + self.size
    }

    fn part(&self, addresses: Range<u64>) -> Self {
        Self {
            address: addresses.start,
            size: addresses.end - addresses.start,
            host: self.host.wrapping_add((addresses.start - self.address) as usize),
            ..self.clone()
        }
    }
}

// SAFETY: `host` points to memory that, by `AddressSpace::map`'s contract, any thread may use.
unsafe impl Send for Mapping {}
// SAFETY: a shared mapping gives out only that pointer, and its owner is `Sync`.
unsafe impl Sync for Mapping {}

/// An access to an address that is not mapped, or a write to one that is read-only.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryFault {
    pub address: u64,
    pub access: AccessKind,
    pub read_only: bool,
}

impl fmt::Display for MemoryFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let access = match self.access {
            AccessKind::Read => "read from",
            AccessKind::Write => "write to",
            AccessKind::Execute => "instruction fetch from",
        };
        write!(
            f,
            "{access} {} address {:#x}",
            if self.read_only { "read-only" } else { "unmapped" },
            self.address
        )
    }
}

/// A new mapping is empty, wraps around or overlaps an old one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Overlap;

/// Bytes that a strict launch read or wrote. An atomic counts as a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Touched {
    pub address: u64,
    pub size: u64,
    pub read: bool,
    pub written: bool,
}

/// The memory that one GPU can reach. It may change while kernels run.
#[derive(Default)]
pub struct AddressSpace {
    mappings: RwLock<BTreeMap<u64, Entry>>,
    /// Changes whenever code that has run may have changed.
    code_epoch: AtomicU64,
    unmappings: AtomicU64,
}

struct Entry {
    mapping: Arc<Mapping>,
    executed: AtomicBool,
}

impl Entry {
    fn new(mapping: Mapping) -> Self {
        Self { mapping: Arc::new(mapping), executed: AtomicBool::new(false) }
    }
}

impl AddressSpace {
    /// # Safety
    /// `mapping.host` must be valid for `mapping.size` bytes, from any thread, until its `owner` is
    /// dropped. With no owner, it must be valid until it is unmapped and the launches that use it
    /// have completed.
    pub unsafe fn map(&self, mapping: Mapping) -> Result<(), Overlap> {
        let end = mapping
            .address
            .checked_add(mapping.size)
            .filter(|_| mapping.size > 0)
            .ok_or(Overlap)?;
        let mut mappings = self.mappings.write();
        if mappings
            .range(..end)
            .next_back()
            .is_some_and(|(_, last)| last.mapping.end() > mapping.address)
        {
            return Err(Overlap);
        }
        mappings.insert(mapping.address, Entry::new(mapping));
        Ok(())
    }

    /// Maps a range in one step in place of whatever is there. What older mappings have outside
    /// the range stays mapped.
    ///
    /// # Safety
    /// As for `map`. The mapping must not be empty or wrap around.
    pub unsafe fn map_over(&self, mapping: Mapping) {
        let (start, end) = (mapping.address, mapping.end());
        let mut mappings = self.mappings.write();
        let covered = mappings.range(..end).rev().take_while(|(_, old)| old.mapping.end() > start);
        let covered: Vec<u64> = covered.map(|(address, _)| *address).collect();
        let mut held_code = false;
        for address in &covered {
            let Some(Entry { mapping: old, executed }) = mappings.remove(address) else { continue };
            held_code |= executed.into_inner();
            for rest in [old.address..start, end..old.end()] {
                if !rest.is_empty() {
                    mappings.insert(rest.start, Entry::new(old.part(rest)));
                }
            }
        }
        mappings.insert(start, Entry::new(mapping));
        drop(mappings);
        if !covered.is_empty() {
            self.note_unmapping(held_code);
        }
    }

    fn note_unmapping(&self, held_code: bool) {
        self.unmappings.fetch_add(1, Ordering::AcqRel);
        if held_code {
            self.invalidate_code();
        }
    }

    /// Removes the mapping that starts at `address`, and says whether there was one.
    pub fn unmap(&self, address: u64) -> bool {
        let removed = self.mappings.write().remove(&address);
        self.note_unmapping(
            removed.as_ref().is_some_and(|entry| entry.executed.load(Ordering::Relaxed)),
        );
        removed.is_some()
    }

    /// A number that changes at every `unmap`. While it is unchanged, mappings that were found
    /// after reading it are still mapped.
    pub fn epoch(&self) -> u64 {
        self.unmappings.load(Ordering::Acquire)
    }

    pub(crate) fn invalidate_code(&self) {
        self.code_epoch.fetch_add(1, Ordering::AcqRel);
    }

    pub(crate) fn code_epoch(&self) -> u64 {
        self.code_epoch.load(Ordering::Acquire)
    }

    /// The mapping that holds `address`, if it allows the access.
    pub fn find(&self, address: u64, access: AccessKind) -> Result<Arc<Mapping>, MemoryFault> {
        let mappings = self.mappings.read();
        match mappings
            .range(..=address)
            .next_back()
            .filter(|(start, entry)| address - **start < entry.mapping.size)
        {
            Some((_, entry)) if entry.mapping.writable || access != AccessKind::Write => {
                if access == AccessKind::Execute {
                    entry.executed.store(true, Ordering::Relaxed);
                }
                Ok(entry.mapping.clone())
            }
            found => Err(MemoryFault { address, access, read_only: found.is_some() }),
        }
    }

    pub fn read(&self, address: u64, bytes: &mut [u8]) -> Result<(), MemoryFault> {
        self.copy_out(address, bytes, AccessKind::Read)
    }

    pub(crate) fn copy_out(
        &self,
        address: u64,
        bytes: &mut [u8],
        access: AccessKind,
    ) -> Result<(), MemoryFault> {
        self.for_each_piece(address, bytes.len(), access, |host, done, size| {
            // SAFETY: `host` is valid for `size` bytes, and `done + size` is within `bytes`.
            unsafe { host.copy_to(bytes.as_mut_ptr().add(done), size) }
        })
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> Result<(), MemoryFault> {
        self.for_each_piece(address, bytes.len(), AccessKind::Write, |host, done, size| {
            // SAFETY: `host` is valid for `size` bytes, and `done + size` is within `bytes`.
            unsafe { host.copy_from(bytes.as_ptr().add(done), size) }
        })
    }

    /// Calls `visit(host pointer, bytes before this piece, size)` for each mapping that the range
    /// crosses.
    pub fn for_each_piece(
        &self,
        address: u64,
        size: usize,
        access: AccessKind,
        mut visit: impl FnMut(*mut u8, usize, usize),
    ) -> Result<(), MemoryFault> {
        let mut done = 0;
        while done < size {
            let next = address.wrapping_add(done as u64);
            let mapping = self.find(next, access)?;
            let offset = (next - mapping.address) as usize;
            let piece = (size - done).min(mapping.size as usize - offset);
            visit(mapping.host.wrapping_add(offset), done, piece);
            done += piece;
        }
        Ok(())
    }
}
