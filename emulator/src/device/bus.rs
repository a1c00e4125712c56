//! Counts the fences of one GPU, and the bytes that cross its bus.

use ochre_hsa_abi::*;
use ochre_shader::{AccessKind, AddressSpace, Side, Traffic};
use parking_lot::Mutex;
use rangemap::RangeSet;

use super::{Board, CopyGeometry};
use crate::counts::Count;

const L2_BYTES: u64 = Board::CACHE_BYTES[1] as u64;

#[derive(Default)]
pub struct BusMeter(Mutex<FarLines>);

/// The lines of the host's and the peers' memory that are in the GPU's L2 cache.
#[derive(Default)]
struct FarLines {
    /// Reading these is free until the next system-scope acquire.
    held: RangeSet<u64>,
    held_bytes: u64,
    /// Writing these is free until the next system-scope release, as their write-back is paid for.
    dirty: RangeSet<u64>,
}

impl BusMeter {
    pub fn acquire(&self, scope: hsa_fence_scope_t) {
        if scope == HSA_FENCE_SCOPE_SYSTEM {
            Count::SystemAcquires.add(1);
            let lines = &mut *self.0.lock();
            lines.held.clear();
            lines.held_bytes = 0;
        }
    }

    pub fn release(&self, scope: hsa_fence_scope_t) {
        if scope == HSA_FENCE_SCOPE_SYSTEM {
            Count::SystemReleases.add(1);
            self.0.lock().dirty.clear();
        }
    }

    pub fn kernel(&self, traffic: [Traffic; 2]) {
        let lines = &mut *self.0.lock();
        for Traffic { side, mut read, mut written, cached } in traffic {
            for touched in cached {
                let range = touched.address..touched.address + touched.size;
                let missing = |set: &RangeSet<u64>| -> u64 {
                    set.gaps(&range).map(|gap| gap.end - gap.start).sum()
                };
                let new_bytes = missing(&lines.held);
                if touched.written {
                    written += missing(&lines.dirty);
                    lines.dirty.insert(range.clone());
                } else {
                    read += new_bytes;
                }
                lines.held.insert(range);
                lines.held_bytes += new_bytes;
            }
            if side == Side::Peer {
                Count::KernelBytesBetweenPeers.add(read + written);
            } else {
                Count::KernelBytesToDevice.add(read);
                Count::KernelBytesToHost.add(written);
            }
        }
        // A stream that is larger than the cache leaves nothing of use in it.
        if lines.held_bytes > L2_BYTES {
            *lines = FarLines::default();
        }
    }

    pub fn copy(&self, memory: &AddressSpace, geometry: &CopyGeometry) {
        let size = geometry.size();
        count_dma(side_of(memory, geometry.source.address), Count::DmaBytesToDevice, size);
        self.fill(memory, geometry.destination.address, size);
    }

    pub fn fill(&self, memory: &AddressSpace, address: u64, size: u64) {
        count_dma(side_of(memory, address), Count::DmaBytesToHost, size);
    }
}

/// An address that is not mapped costs nothing, as the copy faults.
fn side_of(memory: &AddressSpace, address: u64) -> Side {
    memory.find(address, AccessKind::Read).map_or(Side::Local, |mapping| mapping.route.side)
}

fn count_dma(side: Side, with_host: Count, size: u64) {
    match side {
        Side::Local => {}
        Side::Host => with_host.add(size),
        Side::Peer => Count::DmaBytesBetweenPeers.add(size),
    }
}
