//! Kernarg memory that is handed out in order and taken back in order.

use ochre_hsa::HostSpan;

/// The size of a ring's arena.
pub(crate) const ARENA_SIZE: usize = 1 << 20;
/// The longest cache line, so that the CPU never writes to one that a running kernel has read.
const MIN_ALIGNMENT: usize = 256;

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
    /// The memory's size is a power of two.
    pub fn new(memory: HostSpan<'a>) -> Self {
        Self { memory, head: 0, tail: 0 }
    }

    /// Counts the times that the head has entered one of the memory's two halves.
    pub fn lap(&self) -> usize {
        self.head.saturating_sub(1) / (ARENA_SIZE / 2)
    }

    /// Whether all that was handed out of the head's half, the last time round, has come back.
    pub fn is_lap_free(&self) -> bool {
        self.tail >= self.lap().saturating_sub(1) * (ARENA_SIZE / 2)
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
