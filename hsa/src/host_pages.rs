//! Host memory at the addresses of a VRAM allocation.

use std::ffi::c_void;
use std::ptr::{self, NonNull};

use libc::{MAP_ANONYMOUS, MAP_FAILED, MAP_NORESERVE, MAP_PRIVATE, PROT_NONE};

use crate::HostSpan;

/// Pages that the CPU finds at the addresses where a GPU finds VRAM.
///
/// The HSA runtime reserves a VRAM allocation's addresses in the process, and maps either nothing
/// there or the slow window of the PCI BAR. We move that mapping aside, and put it back before the
/// allocation is freed. The runtime takes those addresses to mean VRAM, so the same pages are also
/// mapped at an *alias*, by which they can be locked for DMA.
#[derive(Debug)]
pub(crate) struct HostPages {
    address: usize,
    size: usize,
    alias: usize,
    /// Where the runtime's own mapping is kept meanwhile.
    aside: usize,
}

/// Why a range got no host pages.
pub(crate) enum Failure {
    NothingChanged,
    /// Another thread mapped something there at the wrong moment. The runtime must never unmap it.
    AddressesLost,
}

fn pointer(address: usize) -> *mut c_void {
    ptr::with_exposed_provenance_mut(address)
}

/// Maps new anonymous memory. It cannot disturb another mapping, since it is never `MAP_FIXED`.
fn map(address: usize, size: usize, protection: i32, flags: i32) -> Option<usize> {
    let flags = flags | MAP_ANONYMOUS | MAP_NORESERVE;
    // SAFETY: without `MAP_FIXED`, the kernel uses only addresses that are free.
    let start = unsafe { libc::mmap(pointer(address), size, protection, flags, -1, 0) };
    (start != MAP_FAILED).then(|| start.expose_provenance())
}

/// Moves a mapping over another or, if `from_size` is 0, maps the same shared pages there too.
///
/// # Safety
/// Both ranges must be the caller's, with no references to them.
unsafe fn remap(from: usize, from_size: usize, to: usize, size: usize) -> bool {
    let flags = libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED;
    // SAFETY: the call changes only the two ranges.
    unsafe { libc::mremap(pointer(from), from_size, size, flags, pointer(to)) != MAP_FAILED }
}

/// # Safety
/// The range must be the caller's, with no references to it.
unsafe fn unmap(address: usize, size: usize) {
    // SAFETY: the call changes only that range.
    unsafe { libc::munmap(pointer(address), size) };
}

impl HostPages {
    /// # Safety
    /// The range must be whole pages of a VRAM allocation that nothing uses yet, and that outlives
    /// the result.
    pub unsafe fn cover(address: usize, size: usize) -> Result<Self, Failure> {
        let alias = map(0, size, libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED);
        let aside = map(0, size, PROT_NONE, MAP_PRIVATE);
        // SAFETY: the allocation's range is the caller's, and the other two were just mapped. While
        // the range is a hole it is anyone's, so it is taken back with a call that replaces
        // nothing.
        unsafe {
            let (Some(alias), Some(aside)) = (alias, aside) else {
                for mapped in alias.into_iter().chain(aside) {
                    unmap(mapped, size);
                }
                return Err(Failure::NothingChanged);
            };
            if !remap(address, size, aside, size) {
                unmap(alias, size);
                unmap(aside, size);
                return Err(Failure::NothingChanged);
            }
            let flags = MAP_PRIVATE | libc::MAP_FIXED_NOREPLACE;
            if map(address, size, PROT_NONE, flags) != Some(address) {
                unmap(alias, size);
                return Err(Failure::AddressesLost);
            }
            let pages = Self { address, size, alias, aside };
            if remap(alias, 0, address, size) { Ok(pages) } else { Err(Failure::NothingChanged) }
        }
    }

    pub fn alias(&self) -> HostSpan<'_> {
        let start = NonNull::new(pointer(self.alias).cast()).expect("no mapping is at 0");
        // SAFETY: the alias is readable and writable until `self` is dropped.
        unsafe { HostSpan::new(start, self.size) }
    }
}

impl Drop for HostPages {
    fn drop(&mut self) {
        // SAFETY: all three ranges are ours, and every span borrowed `self`.
        unsafe {
            remap(self.aside, self.size, self.address, self.size);
            unmap(self.alias, self.size);
        }
    }
}
