//! Cuts small blocks out of large allocations.
//!
//! An allocation from the HSA runtime costs several calls to the kernel driver and one of the
//! process's 65,000 mappings. So a small block is rounded up to a power of two, and shares a
//! *chunk* with others of that size.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use ochre_hsa::{Allocation, HostSpan};

use crate::error::Result;
use crate::lock::Mutex;

/// One of the GPU's large pages.
const CHUNK_SIZE: usize = 2 << 20;
/// The longest cache line of any GPU, so that two blocks never share one.
const SMALLEST_BLOCK: usize = 256;
const LARGEST_BLOCK: usize = 256 << 10;
const SIZES: usize = (LARGEST_BLOCK / SMALLEST_BLOCK).ilog2() as usize + 1;

/// An allocation from the HSA runtime.
pub(super) struct Chunk {
    pub allocation: Allocation,
    /// Whether other GPUs have been allowed to reach it, once that has been tried.
    pub is_shared: OnceLock<bool>,
}

impl Chunk {
    fn new(allocation: Allocation) -> Arc<Self> {
        Arc::new(Self { allocation, is_shared: OnceLock::new() })
    }
}

/// The chunks for one size of block that have room, by address, each with its free offsets.
type OpenChunks = BTreeMap<u64, (Arc<Chunk>, Vec<u32>)>;

struct SizeClass {
    block_size: usize,
    open: Mutex<OpenChunks>,
}

/// The blocks of one kind of memory.
pub(super) struct Heap([SizeClass; SIZES]);

/// Memory from a heap. It is aligned to its size rounded up to a power of two, or to a page.
pub(crate) struct Block {
    pub(super) chunk: Arc<Chunk>,
    offset: usize,
    size: usize,
    /// `None` for a block that has its chunk to itself.
    class: Option<&'static SizeClass>,
}

impl Heap {
    pub fn new() -> Self {
        Self(std::array::from_fn(|index| SizeClass {
            block_size: SMALLEST_BLOCK << index,
            open: Mutex::leaf(OpenChunks::new()),
        }))
    }

    /// `from_pool` gets an allocation of a given size from the HSA runtime.
    pub fn allocate(
        &'static self,
        size: usize,
        from_pool: impl Fn(usize) -> Result<Allocation>,
    ) -> Result<Block> {
        if let Some(class) = self.0.iter().find(|class| size <= class.block_size) {
            if let Some(block) = class.take(size) {
                return Ok(block);
            }
            // A pool that is too full for a chunk may still have room for the block alone.
            if let Ok(allocation) = from_pool(CHUNK_SIZE) {
                return Ok(class.take_from_new(Chunk::new(allocation), size));
            }
        }
        Ok(Block { chunk: Chunk::new(from_pool(size)?), offset: 0, size, class: None })
    }

    /// Frees the empty chunks that were kept for the next blocks.
    pub fn trim(&self) {
        for class in &self.0 {
            let mut open = class.open.lock();
            open.retain(|_, (_, free)| !class.is_whole_chunk(free));
        }
    }
}

impl SizeClass {
    /// The lowest chunk is filled first, which gives the others a chance to empty.
    fn take(&'static self, size: usize) -> Option<Block> {
        let mut open = self.open.lock();
        let mut lowest = open.first_entry()?;
        let (chunk, free) = lowest.get_mut();
        let (chunk, offset) = (chunk.clone(), free.pop()? as usize);
        if free.is_empty() {
            lowest.remove();
        }
        Some(Block { chunk, offset, size, class: Some(self) })
    }

    fn take_from_new(&'static self, chunk: Arc<Chunk>, size: usize) -> Block {
        let others = (1..CHUNK_SIZE / self.block_size).rev();
        let free = others.map(|index| (index * self.block_size) as u32).collect();
        self.open.lock().insert(chunk.allocation.address(), (chunk.clone(), free));
        Block { chunk, offset: 0, size, class: Some(self) }
    }

    fn give_back(&self, chunk: &Arc<Chunk>, offset: usize) {
        let (mut open, address) = (self.open.lock(), chunk.allocation.address());
        let (_, free) = open.entry(address).or_insert_with(|| (chunk.clone(), Vec::new()));
        free.push(offset as u32);
        // The last chunk stays, so that creating and releasing one buffer costs no allocation.
        if self.is_whole_chunk(free) && open.len() > 1 {
            open.remove(&address);
        }
    }

    fn is_whole_chunk(&self, free: &[u32]) -> bool {
        free.len() * self.block_size == CHUNK_SIZE
    }
}

impl Block {
    pub fn address(&self) -> u64 {
        self.chunk.allocation.address() + self.offset as u64
    }

    /// The bytes, if they are in host memory.
    pub fn host_span(&self) -> Option<HostSpan<'_>> {
        Some(self.chunk.allocation.host_span()?.part(self.offset, self.size))
    }

    /// For VRAM that has host pages at its addresses: those pages.
    pub fn host_pages(&self) -> Option<HostSpan<'_>> {
        Some(self.chunk.allocation.host_pages()?.part(self.offset, self.size))
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if let Some(class) = self.class {
            class.give_back(&self.chunk, self.offset);
        }
    }
}
