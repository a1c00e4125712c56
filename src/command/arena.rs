//! Kernarg memory that is handed out in order and taken back in order.

use ochre_hsa::{Allocation, HostSpan};

/// The size of a ring's arena.
pub(crate) const ARENA_SIZE: usize = 1 << 20;
/// A cache line, so that the CPU never writes to one that a running kernel has read.
const MIN_ALIGNMENT: usize = 128;

/// A count of all the bytes ever handed out. It wraps around the arena's memory.
pub(crate) type ArenaPosition = usize;

pub(crate) struct Arena<'a> {
    memory: HostSpan<'a>,
    /// Where the next piece may start.
    pub head: ArenaPosition,
    /// Everything before this is free again.
    pub tail: ArenaPosition,
}

impl<'a> Arena<'a> {
    /// The memory is the host's, and its size is a power of two.
    pub fn new(memory: &'a Allocation) -> Self {
        Self { memory: memory.host_span().expect("kernarg memory is the host's"), head: 0, tail: 0 }
    }

    /// The bytes have the same address on the GPU. Returns `None` if they are all in use.
    pub fn take(&mut self, size: usize, alignment: usize) -> Option<HostSpan<'a>> {
        let capacity = self.memory.len();
        let offset_of = |position: ArenaPosition| position & (capacity - 1);
        let mut start = self.head.next_multiple_of(alignment.max(MIN_ALIGNMENT));
        if offset_of(start) + size > capacity {
            start = start.next_multiple_of(capacity);
        }
        if start + size - self.tail > capacity {
            return None;
        }
        self.head = start + size;
        Some(self.memory.part(offset_of(start), size))
    }
}
