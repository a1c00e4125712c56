//! Host memory for the GPU to use, and atomic access to structures that the host shares with it.

use std::collections::BTreeMap;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU32, AtomicU64};

use ochre_shader::{AccessKind, AddressSpace, Mapping, MemoryFault, Route};

use super::{Board, Gpu};

pub const PAGE: u64 = 4096;
const HUGE_PAGE: u64 = 2 << 20;
/// This many bytes after each block stay unused, so that a kernel that overruns one buffer faults
/// before it reaches the next.
const GAP: u64 = 64 << 10;

/// A block of the process's addresses, which is committed when it is touched and unmapped when it
/// is dropped.
pub struct Pages {
    reserved_address: u64,
    reserved_size: u64,
    pub address: u64,
    pub size: u64,
}

impl Pages {
    pub fn zeroed(size: u64) -> Option<Self> {
        let pages = Self::reserve(size, libc::PROT_READ | libc::PROT_WRITE)?;
        if pages.size >= HUGE_PAGE {
            pages.advise(libc::MADV_HUGEPAGE);
        }
        Some(pages)
    }

    /// Like `zeroed` but without huge pages, for tables of which only a little is ever used.
    pub fn sparse(size: u64) -> Option<Self> {
        Self::reserve(size, libc::PROT_READ | libc::PROT_WRITE)
    }

    /// Reserves addresses that nothing else in the process will get, and that the CPU cannot touch.
    pub fn inaccessible(size: u64) -> Option<Self> {
        Self::reserve(size, libc::PROT_NONE)
    }

    fn reserve(size: u64, protection: i32) -> Option<Self> {
        crate::RESERVE.refill();
        let size = size.checked_next_multiple_of(PAGE)?;
        let alignment = if size >= HUGE_PAGE { HUGE_PAGE } else { PAGE };
        let reserved_size = size.checked_add(GAP + alignment - PAGE)?;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: a new anonymous mapping disturbs no other.
        let start = unsafe {
            libc::mmap(ptr::null_mut(), reserved_size as usize, protection, flags, -1, 0)
        };
        if start == libc::MAP_FAILED {
            return None;
        }
        let reserved_address = start as u64;
        Some(Self {
            reserved_address,
            reserved_size,
            address: reserved_address.next_multiple_of(alignment),
            size,
        })
    }

    /// Gives the memory back and keeps the addresses.
    pub fn discard(&self) {
        self.advise(libc::MADV_DONTNEED);
    }

    fn advise(&self, advice: i32) {
        // SAFETY: the range is this block's, and no Rust reference depends on its contents.
        unsafe { libc::madvise(self.reserved_address as _, self.reserved_size as usize, advice) };
    }

    /// Makes the block reachable for a GPU, at the address that it has for the CPU. This is for
    /// rings and signals, whose traffic is not counted.
    pub fn map_into(self: &Arc<Self>, memory: &AddressSpace) {
        let (address, size) = (self.address, self.size);
        let mapping = Mapping {
            address,
            size,
            host: address as *mut u8,
            writable: true,
            route: Route::LOCAL,
            owner: Some(self.clone()),
        };
        // SAFETY: the mapping owns the pages.
        unsafe { memory.map(mapping) }.expect("no other mapping has this block's addresses");
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: the range is this block's, and its users hold the block.
        unsafe { libc::munmap(self.reserved_address as _, self.reserved_size as usize) };
    }
}

/// How much is allocated of each GPU's VRAM (by index) and of host memory (`None`). Pages are
/// committed only when touched, so without this count no allocation would ever fail.
#[derive(Default)]
pub struct Usage(BTreeMap<Option<usize>, u64>);

impl Usage {
    /// The bytes that are free in a GPU's VRAM or, for `None`, in host memory.
    pub fn free(&self, gpu: Option<&Gpu>) -> u64 {
        let capacity = if gpu.is_some() { Board::VRAM_BYTES } else { Board::host_memory_bytes() };
        capacity - self.0.get(&gpu.map(|gpu| gpu.board.index)).unwrap_or(&0)
    }

    /// Counts an allocation if there is room for it, and says whether there was.
    pub fn take(&mut self, gpu: Option<&Gpu>, size: u64) -> bool {
        let has_room = size <= self.free(gpu);
        if has_room {
            *self.used(gpu) += size;
        }
        has_room
    }

    pub fn give_back(&mut self, gpu: Option<&Gpu>, size: u64) {
        *self.used(gpu) -= size;
    }

    fn used(&mut self, gpu: Option<&Gpu>) -> &mut u64 {
        self.0.entry(gpu.map(|gpu| gpu.board.index)).or_default()
    }
}

/// Whether the kernel driver would pin a range, which it does not if it is unmapped or read-only.
/// Trying every page would take as long as copying it, so this tries the first and the last.
pub fn can_pin(address: u64, size: u64) -> bool {
    let populate = |page: u64, size: u64| {
        // SAFETY: this advice changes no contents.
        unsafe { libc::madvise(page as _, size as usize, libc::MADV_POPULATE_WRITE) == 0 }
    };
    // Linux before 5.14 lacks this advice and refuses even an empty range. Pinning is then allowed.
    (populate(address, PAGE) && populate(address.wrapping_add(size - PAGE), PAGE))
        || !populate(address, 0)
}

/// A structure in GPU memory. The host may be using it at the same time, so every access is atomic.
pub struct AtomicView {
    mapping: Arc<Mapping>,
    start: usize,
    size: usize,
}

impl AtomicView {
    /// Fails unless the whole range is in one writable mapping and is aligned to its size, or to
    /// eight bytes if that is less.
    pub fn open(memory: &AddressSpace, address: u64, size: usize) -> Result<Self, MemoryFault> {
        let mapping = memory.find(address, AccessKind::Write)?;
        let start = address - mapping.address;
        if size as u64 > mapping.size - start || !address.is_multiple_of(size.min(8) as u64) {
            return Err(MemoryFault { address, access: AccessKind::Write, read_only: false });
        }
        Ok(Self { mapping, start: start as usize, size })
    }

    /// Moves the view to another address in the same mapping. Returns false, and stays where it
    /// was, if the structure does not fit there.
    pub fn move_to(&mut self, address: u64) -> bool {
        let start = address.wrapping_sub(self.mapping.address);
        let fits = start <= self.mapping.size - self.size as u64 && address.is_multiple_of(8);
        if fits {
            self.start = start as usize;
        }
        fits
    }

    pub fn u32(&self, offset: usize) -> &AtomicU32 {
        // SAFETY: `field` checks bounds and alignment, and the mapping lives as long as `self`.
        unsafe { AtomicU32::from_ptr(self.field(offset)) }
    }

    pub fn u64(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: `field` checks bounds and alignment, and the mapping lives as long as `self`.
        unsafe { AtomicU64::from_ptr(self.field(offset)) }
    }

    pub fn i64(&self, offset: usize) -> &AtomicI64 {
        // SAFETY: `field` checks bounds and alignment, and the mapping lives as long as `self`.
        unsafe { AtomicI64::from_ptr(self.field(offset)) }
    }

    fn field<T>(&self, offset: usize) -> *mut T {
        let field = self.mapping.host.wrapping_add(self.start + offset).cast::<T>();
        assert!(offset + size_of::<T>() <= self.size && field.is_aligned());
        field
    }
}
