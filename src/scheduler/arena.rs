//! A ring's kernarg memory. It is handed out in order and taken back in order.

use ochre_hsa::{Allocation, HostSpan};

use crate::device::Placement;
use crate::{Gpu, Result};

pub(super) const ARENA_SIZE: usize = 1 << 20;
/// A cache line, so that the CPU never writes to one that a running kernel has read.
const MIN_ALIGNMENT: usize = 128;

/// A count of all bytes ever handed out, which wraps around the memory.
pub(super) type Position = usize;

pub(super) struct Arena {
    memory: &'static Allocation,
    pub head: Position,
    /// Everything before this is free again.
    pub tail: Position,
}

impl Arena {
    pub fn new(gpu: &Gpu) -> Result<Self> {
        Ok(Self { memory: Box::leak(Box::new(gpu.try_allocate(Placement::Kernarg, ARENA_SIZE)?)), head: 0, tail: 0 })
    }

    /// The bytes have the same address on the GPU. `None` until earlier commands retire.
    pub fn take(&mut self, size: usize, alignment: usize) -> Option<HostSpan<'static>> {
        let mut start = self.head.next_multiple_of(alignment.max(MIN_ALIGNMENT));
        if start % ARENA_SIZE + size > ARENA_SIZE {
            start = start.next_multiple_of(ARENA_SIZE);
        }
        if start + size - self.tail > ARENA_SIZE {
            return None;
        }
        self.head = start + size;
        Some(self.memory.host_span()?.part(start % ARENA_SIZE, size))
    }
}
