//! Kernarg memory that is handed out in order and taken back in order.

use ochre_hsa::{Allocation, HostSpan, prefetch};

/// The size of a ring's arena.
pub(super) const ARENA_SIZE: usize = 1 << 20;
/// A cache line, so that the CPU never writes to one that a running kernel has read.
const MIN_ALIGNMENT: usize = 128;
const MOST_PREFETCHED: usize = 512;

/// A count of all bytes ever handed out, which wraps around the memory.
pub(super) type Position = usize;

pub(super) struct Arena<'a> {
    memory: HostSpan<'a>,
    pub head: Position,
    /// Everything before this is free again.
    pub tail: Position,
}

impl<'a> Arena<'a> {
    /// The memory is the host's, and its size a power of two.
    pub fn new(memory: &'a Allocation) -> Self {
        Self { memory: memory.host_span().expect("kernarg memory is the host's"), head: 0, tail: 0 }
    }

    /// The bytes have the same address on the GPU. `None` until earlier commands retire.
    pub fn take(&mut self, size: usize, alignment: usize) -> Option<HostSpan<'a>> {
        let capacity = self.memory.len();
        let mut start = round_up(self.head, alignment.max(MIN_ALIGNMENT));
        if (start & (capacity - 1)) + size > capacity {
            start = round_up(start, capacity);
        }
        if start + size - self.tail > capacity {
            return None;
        }
        self.head = start + size;
        // The next launch is probably like this one.
        let next = round_up(self.head, MIN_ALIGNMENT);
        for line in (next..next + size.min(MOST_PREFETCHED)).step_by(64) {
            prefetch((self.memory.address() + (line & (capacity - 1))) as *const u8);
        }
        Some(self.memory.part(start & (capacity - 1), size))
    }
}

/// With a mask: a division would be the slowest instruction of a launch.
fn round_up(position: Position, power_of_two: usize) -> Position {
    (position + power_of_two - 1) & !(power_of_two - 1)
}
