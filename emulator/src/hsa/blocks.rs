//! The table of memory that GPUs can be given: allocations, locked host memory and loaded code.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use ochre_hsa_abi::*;
use ochre_shader::{AccessKind, Mapping};
use parking_lot::Mutex;

use super::agents::Agent;
use super::code_map::CodeMap;
use super::pools::Pool;
use super::runtime::Runtime;
use super::{Status, require};
use crate::counts;
use crate::device::{Gpu, PAGE, Pages, Usage, can_pin};
use crate::strict::{ClientRegion, Coherence};

/// Strict mode keeps this many freed blocks' addresses unused, so that a late access faults.
const QUARANTINE: usize = 1024;
/// Strict mode fills this much of each new block with junk. The rest stays uncommitted.
const JUNK_BYTES: u64 = 16 << 20;
const JUNK: u8 = 0xcd;
/// A fault's message names the nearest block only if it is less than this far away.
const NEAR: u64 = 64 << 20;

pub enum Purpose {
    Allocation,
    /// Locked host memory, with the pointer that the client gave.
    Lock(u64),
    Code(Arc<CodeMap>),
}

struct MemoryBlock {
    purpose: Purpose,
    pool: Pool,
    /// The block's GPU addresses. They are the CPU's too, unless it is locked memory or VRAM that
    /// the CPU cannot reach.
    addresses: Arc<Pages>,
    /// The host address of its bytes.
    host: u64,
    /// The pages at `host`. Locked memory has none, as the client owns it.
    backing: Option<Arc<Pages>>,
    requested_size: u64,
}

impl MemoryBlock {
    fn map(&self, gpu: &Gpu) {
        let address = self.addresses.address;
        let size = self.addresses.size;
        let host = self.host as *mut u8;
        let owner = self.backing.clone().map(|pages| pages as _);
        let home = self.pool.owner().gpu().map(|home| &home.board);
        let route = gpu.board.route_to(home, self.pool.coherence() != Coherence::Coarse);
        let mapping = Mapping { address, size, host, writable: true, route, owner };
        // SAFETY: `owner` keeps an allocation alive, and a client must keep memory that it has
        // locked. The only possible error is that the block is mapped already.
        let _ = unsafe { gpu.memory().map(mapping) };
    }

    fn is_cpu_visible(&self) -> bool {
        self.pool.is_reachable(Agent::Cpu)
    }
}

/// Where some bytes of a block are.
pub struct BlockLocation {
    pub owner: Agent,
    pub host: u64,
}

#[derive(Default)]
pub struct MemoryBlocks(Mutex<Table>);

#[derive(Default)]
struct Table {
    by_address: BTreeMap<u64, MemoryBlock>,
    /// The GPU addresses of the locks of each host address, oldest first.
    locks: BTreeMap<u64, Vec<u64>>,
    usage: Usage,
    freed: VecDeque<Arc<Pages>>,
}

impl Table {
    fn holding(&self, address: u64) -> Option<&MemoryBlock> {
        let (start, block) = self.by_address.range(..=address).next_back()?;
        (address - start < block.addresses.size).then_some(block)
    }
}

impl MemoryBlocks {
    /// Returns the block's address. No GPU can reach it yet.
    pub fn allocate(
        &self,
        runtime: &Runtime,
        pool: Pool,
        size: u64,
        purpose: Purpose,
    ) -> Status<u64> {
        require(size <= pool.largest_allocation(), HSA_STATUS_ERROR_INVALID_ALLOCATION)?;
        let reserve =
            |pages: Option<Pages>| pages.map(Arc::new).ok_or(HSA_STATUS_ERROR_OUT_OF_RESOURCES);
        let backing = reserve(Pages::zeroed(size))?;
        let is_visible = pool.is_reachable(Agent::Cpu);
        let addresses =
            if is_visible { backing.clone() } else { reserve(Pages::inaccessible(size))? };
        require(
            self.0.lock().usage.take(pool.owner().gpu(), backing.size),
            HSA_STATUS_ERROR_OUT_OF_RESOURCES,
        )?;
        let host = backing.address;
        if runtime.is_strict() && matches!(purpose, Purpose::Allocation) {
            // SAFETY: the pages are new.
            unsafe { (host as *mut u8).write_bytes(JUNK, backing.size.min(JUNK_BYTES) as usize) };
        }
        Ok(self.insert(
            runtime,
            MemoryBlock {
                purpose,
                pool,
                addresses,
                host,
                backing: Some(backing),
                requested_size: size,
            },
        ))
    }

    /// Maps the pages that hold some host memory at new GPU addresses, and returns the GPU address
    /// of `pointer`.
    pub fn lock(
        &self,
        runtime: &Runtime,
        pointer: u64,
        size: u64,
        coherence: Coherence,
        gpus: &[&Gpu],
    ) -> Status<u64> {
        let (host, offset) = (pointer / PAGE * PAGE, pointer % PAGE);
        let addresses = Pages::inaccessible(size.saturating_add(offset))
            .ok_or(HSA_STATUS_ERROR_OUT_OF_RESOURCES)?;
        require(can_pin(host, addresses.size), HSA_STATUS_ERROR)?;
        let purpose = Purpose::Lock(pointer);
        let pool = Pool::Host(coherence);
        let addresses = Arc::new(addresses);
        let block = MemoryBlock {
            purpose,
            pool,
            addresses,
            host,
            backing: None,
            requested_size: offset + size,
        };
        for gpu in gpus {
            block.map(gpu);
        }
        Ok(self.insert(runtime, block) + offset)
    }

    fn insert(&self, runtime: &Runtime, block: MemoryBlock) -> u64 {
        let (address, size, host) = (block.addresses.address, block.addresses.size, block.host);
        if let Some(inspector) = runtime.inspector {
            let (coherence, is_cpu_visible) = (block.pool.coherence(), block.is_cpu_visible());
            inspector.allocated(ClientRegion { address, size, host, coherence, is_cpu_visible });
        }
        // ROCr locks the pages of a host pool's allocation too.
        if matches!(block.pool, Pool::Host(_)) {
            counts::page_lock(size);
        }
        let mut table = self.0.lock();
        if let Purpose::Lock(pointer) = block.purpose {
            table.locks.entry(pointer).or_default().push(address);
        }
        table.by_address.insert(address, block);
        address
    }

    /// Replaces the list of GPUs that can reach a block. Its owner always can.
    pub fn set_access(&self, runtime: &Runtime, address: u64, gpus: &[&'static Gpu]) -> Status {
        let table = self.0.lock();
        let block = table.by_address.get(&address).ok_or(HSA_STATUS_ERROR_INVALID_ALLOCATION)?;
        require(
            gpus.iter().all(|gpu| block.pool.is_reachable(Agent::Gpu(gpu))),
            HSA_STATUS_ERROR_OUT_OF_RESOURCES,
        )?;
        for gpu in &runtime.gpus {
            let node = gpu.board.node();
            if node == block.pool.owner().node()
                || gpus.iter().any(|listed| listed.board.node() == node)
            {
                block.map(gpu);
            } else {
                gpu.memory().unmap(address);
            }
        }
        Ok(())
    }

    pub fn is_allocation(&self, address: u64) -> bool {
        self.0
            .lock()
            .by_address
            .get(&address)
            .is_some_and(|block| matches!(block.purpose, Purpose::Allocation))
    }

    /// Finds the block that unlocking `pointer` removes. Like libhsakmt, this refuses to choose
    /// among locks of different sizes.
    pub fn lock_at(&self, pointer: u64) -> Option<u64> {
        let table = self.0.lock();
        let Some(locks) = table.locks.get(&pointer) else {
            let block =
                table.holding(pointer).filter(|block| matches!(block.purpose, Purpose::Lock(_)));
            return block.map(|block| block.addresses.address);
        };
        let size = |address| table.by_address[address].requested_size;
        locks.iter().all(|lock| size(lock) == size(&locks[0])).then(|| locks[0])
    }

    pub fn remove(&self, runtime: &Runtime, address: u64) {
        runtime.inspect(|inspector| inspector.freeing(address));
        let mut table = self.0.lock();
        let Some(block) = table.by_address.remove(&address) else { return };
        for gpu in &runtime.gpus {
            gpu.memory().unmap(address);
        }
        if let Some(backing) = &block.backing {
            table.usage.give_back(block.pool.owner().gpu(), backing.size);
        }
        if let Purpose::Lock(pointer) = block.purpose {
            let mut locks = table.locks.remove(&pointer).unwrap_or_default();
            locks.retain(|&lock| lock != address);
            if !locks.is_empty() {
                table.locks.insert(pointer, locks);
            }
        }
        if runtime.is_strict() {
            block.addresses.discard();
            table.freed.push_back(block.addresses.clone());
            if table.freed.len() > QUARANTINE {
                table.freed.pop_front();
            }
        }
        // Unlock before `block` is dropped, because unmapping a large block is slow.
        drop(table);
    }

    pub fn clear(&self, runtime: &Runtime) {
        let addresses: Vec<_> = self.0.lock().by_address.keys().copied().collect();
        for address in addresses {
            self.remove(runtime, address);
        }
    }

    /// Finds a range that lies in one block.
    pub fn locate(&self, address: u64, size: u64) -> Option<BlockLocation> {
        let table = self.0.lock();
        let block = table.holding(address)?;
        let offset = address - block.addresses.address;
        (size <= block.addresses.size - offset)
            .then(|| BlockLocation { owner: block.pool.owner(), host: block.host + offset })
    }

    /// Describes the block that holds an address. Locked memory is found by its host address too.
    pub fn pointer_info(&self, address: u64) -> Option<hsa_amd_pointer_info_t> {
        let table = self.0.lock();
        let locks_below = table.locks.range(..=address).flat_map(|(_, locks)| locks);
        let mut locked = locks_below.map(|lock| &table.by_address[lock]);
        let block = table
            .holding(address)
            .or_else(|| locked.rfind(|block| address - block.host < block.requested_size))?;
        let (kind, host, offset) = match block.purpose {
            Purpose::Lock(pointer) => (HSA_EXT_POINTER_TYPE_LOCKED, pointer, pointer % PAGE),
            _ => (HSA_EXT_POINTER_TYPE_HSA, if block.is_cpu_visible() { block.host } else { 0 }, 0),
        };
        Some(hsa_amd_pointer_info_t {
            r#type: kind,
            agentBaseAddress: block.addresses.address + offset,
            hostBaseAddress: host,
            sizeInBytes: (block.requested_size - offset) as usize,
            agentOwner: block.pool.owner().handle(),
            global_flags: block.pool.global_flags(),
            ..Default::default()
        })
    }

    pub fn free_vram(&self, gpu: &Gpu) -> u64 {
        self.0.lock().usage.free(Some(gpu))
    }

    /// Says what is at an address, or why a GPU cannot reach it.
    pub fn describe(&self, gpu: &Gpu, address: u64) -> Option<String> {
        let table = self.0.lock();
        let rule = |name: &str| {
            if gpu.strict { format!("strict rule `{name}` broken: ") } else { String::new() }
        };
        if let Some(block) = table.holding(address) {
            let is_mapped = gpu.memory().find(address, AccessKind::Read).is_ok();
            return match &block.purpose {
                Purpose::Code(code) if is_mapped => {
                    code.describe(address - block.addresses.address)
                }
                Purpose::Code(_) => {
                    Some("that is code of an executable that is not frozen for this GPU".into())
                }
                _ if is_mapped => None,
                _ => {
                    Some(rule("no-access") + "this GPU has not been allowed access to that memory")
                }
            };
        }
        if table.freed.iter().any(|pages| address.wrapping_sub(pages.address) < pages.size) {
            return Some(rule("memory-freed") + "that memory has been freed or unlocked");
        }
        if table
            .by_address
            .values()
            .any(|block| address.wrapping_sub(block.host) < block.addresses.size)
        {
            return Some(
                rule("locked-address")
                    + "that is the host's address of locked memory, not the GPU's",
            );
        }
        let is_data = |(_, block): &(_, &MemoryBlock)| !matches!(block.purpose, Purpose::Code(_));
        let below = table.by_address.range(..address).rfind(is_data);
        let below = below.map(|(start, block)| {
            (address - start - block.requested_size, "past the end of", block)
        });
        let above = table.by_address.range(address..).find(is_data);
        let above = above.map(|(start, block)| (start - address, "before", block));
        let (distance, side, block) =
            below.into_iter().chain(above).min_by_key(|(distance, ..)| *distance)?;
        let (size, start) = (block.requested_size, block.addresses.address);
        (distance < NEAR).then(|| {
            format!("that is {distance} bytes {side} the {size}-byte allocation at {start:#x}")
        })
    }
}
