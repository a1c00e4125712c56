//! The inspector's list of the client's memory.

use std::collections::BTreeMap;
use std::ops::Range;

use rangemap::RangeMap;

/// When other agents see a GPU's writes to some memory, and it sees theirs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coherence {
    /// Coarse-grained: writes are seen only after a packet's release and another's acquire.
    Coarse,
    /// Fine-grained: a kernel's own fences are enough.
    Fine,
    /// Fine-grained, in the pool that is meant for kernel arguments.
    Kernarg,
}

#[derive(Clone, Copy)]
pub struct ClientRegion {
    /// The GPU address.
    pub address: u64,
    pub size: u64,
    /// The host address. The bytes stay there until `Inspector::freeing` has been called.
    pub host: u64,
    pub coherence: Coherence,
    pub is_cpu_visible: bool,
}

impl ClientRegion {
    pub(super) fn host_range(&self) -> Range<u64> {
        self.host..self.host + self.size
    }
}

/// The part of an access that falls in one region.
pub struct Piece {
    pub address: u64,
    /// The host addresses. The cache model uses these, because two locks of one host buffer have
    /// different GPU addresses.
    pub host: Range<u64>,
    pub is_cpu_visible: bool,
}

#[derive(Default)]
pub struct ClientRegions {
    by_address: BTreeMap<u64, ClientRegion>,
    /// How many regions have each host address. Memory can be locked more than once.
    holders: RangeMap<u64, u32>,
}

impl ClientRegions {
    pub fn insert(&mut self, region: ClientRegion) {
        self.by_address.insert(region.address, region);
        let gaps = self.unlisted(region.host_range());
        self.recount(region.host_range(), |count| count + 1);
        self.holders.extend(gaps.into_iter().map(|gap| (gap, 1)));
    }

    pub fn remove(&mut self, address: u64) -> Option<ClientRegion> {
        let region = self.by_address.remove(&address)?;
        self.recount(region.host_range(), |count| count - 1);
        Some(region)
    }

    fn recount(&mut self, range: Range<u64>, change: impl Fn(u32) -> u32) {
        let within = |held: &Range<u64>| held.start.max(range.start)..held.end.min(range.end);
        let held = self.holders.overlapping(&range).map(|(held, &count)| (within(held), count));
        for (part, count) in held.filter(|(part, _)| !part.is_empty()).collect::<Vec<_>>() {
            match change(count) {
                0 => self.holders.remove(part),
                count => self.holders.insert(part, count),
            }
        }
    }

    /// The parts of a range of host addresses that no region has.
    pub fn unlisted(&self, range: Range<u64>) -> Vec<Range<u64>> {
        self.holders.gaps(&range).collect()
    }

    fn overlapping(&self, range: Range<u64>) -> impl Iterator<Item = &ClientRegion> {
        let before_end = self.by_address.range(..range.end).rev().map(|(_, region)| region);
        before_end.take_while(move |region| region.address + region.size > range.start)
    }

    pub fn coarse_pieces(&self, range: Range<u64>) -> Vec<Piece> {
        let coarse =
            self.overlapping(range.clone()).filter(|region| region.coherence == Coherence::Coarse);
        let piece = |region: &ClientRegion| {
            let address = range.start.max(region.address);
            let end = range.end.min(region.address + region.size);
            let host = region.host + (address - region.address);
            Piece {
                address,
                host: host..host + (end - address),
                is_cpu_visible: region.is_cpu_visible,
            }
        };
        coarse.map(piece).filter(|piece| !piece.host.is_empty()).collect()
    }
}
