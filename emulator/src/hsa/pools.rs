//! Memory pools, and who may reach them.

use std::ffi::c_void;

use ochre_hsa_abi::*;

use super::agents::Agent;
use super::runtime::Runtime;
use super::{Out, Status, iterate};
use crate::device::{Board, Gpu, PAGE};
use crate::strict::Coherence;

const FIRST_POOL: u64 = 0x9001_0000;
const HANDLES_PER_AGENT: u64 = 4;

#[derive(Clone, Copy)]
pub enum Pool {
    Host(Coherence),
    Vram(&'static Gpu),
    /// Local memory, which is listed but cannot be allocated.
    Group(&'static Gpu),
}

impl Pool {
    fn of(agent: Agent) -> Vec<Self> {
        match agent {
            Agent::Cpu => {
                [Coherence::Fine, Coherence::Kernarg, Coherence::Coarse].map(Self::Host).into()
            }
            Agent::Gpu(gpu) => vec![Self::Vram(gpu), Self::Group(gpu)],
        }
    }

    pub fn from_handle(runtime: &Runtime, pool: hsa_amd_memory_pool_t) -> Status<Self> {
        let number = pool.handle.wrapping_sub(FIRST_POOL);
        Agent::from_node(runtime, number / HANDLES_PER_AGENT)
            .and_then(|agent| Self::of(agent).get((number % HANDLES_PER_AGENT) as usize).copied())
            .ok_or(HSA_STATUS_ERROR_INVALID_MEMORY_POOL)
    }

    pub fn owner(self) -> Agent {
        match self {
            Self::Host(_) => Agent::Cpu,
            Self::Vram(gpu) | Self::Group(gpu) => Agent::Gpu(gpu),
        }
    }

    pub fn coherence(self) -> Coherence {
        if let Self::Host(coherence) = self { coherence } else { Coherence::Coarse }
    }

    pub fn global_flags(self) -> u32 {
        match self.coherence() {
            Coherence::Coarse => HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED,
            Coherence::Fine => HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED,
            Coherence::Kernarg => {
                HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED
                    | HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT
            }
        }
    }

    pub fn largest_allocation(self) -> u64 {
        match self {
            Self::Host(_) => Board::host_memory_bytes(),
            Self::Vram(_) => Board::VRAM_BYTES,
            Self::Group(_) => 0,
        }
    }

    pub fn access(self, agent: Agent) -> hsa_amd_memory_pool_access_t {
        if agent.node() == self.owner().node() {
            return HSA_AMD_MEMORY_POOL_ACCESS_ALLOWED_BY_DEFAULT;
        }
        let has_link = match (self, agent) {
            (Self::Host(_), _) => true,
            (Self::Vram(owner), Agent::Cpu) => owner.board.vram_is_visible(),
            (Self::Vram(owner), Agent::Gpu(peer)) => owner.board.shares_with(&peer.board),
            (Self::Group(_), _) => false,
        };
        if has_link {
            HSA_AMD_MEMORY_POOL_ACCESS_DISALLOWED_BY_DEFAULT
        } else {
            HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED
        }
    }

    pub fn is_reachable(self, agent: Agent) -> bool {
        self.access(agent) != HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED
    }
}

/// # Safety
/// `callback` must be safe to call with `data`.
pub unsafe fn hsa_amd_agent_iterate_memory_pools(
    agent: hsa_agent_t,
    callback: hsa_iterate_callback_t<hsa_amd_memory_pool_t>,
    data: *mut c_void,
) -> Status {
    let agent = Agent::from_handle(Runtime::get()?, agent)?;
    let first = FIRST_POOL + u64::from(agent.node()) * HANDLES_PER_AGENT;
    let pools =
        (first..).take(Pool::of(agent).len()).map(|handle| hsa_amd_memory_pool_t { handle });
    // SAFETY: `callback` is safe to call with `data`.
    unsafe { iterate(pools, callback, data) }
}

/// # Safety
/// `value` must be null, or have room for the attribute.
pub unsafe fn hsa_amd_memory_pool_get_info(
    pool: hsa_amd_memory_pool_t,
    attribute: hsa_amd_memory_pool_info_t,
    value: *mut c_void,
) -> Status {
    let pool = Pool::from_handle(Runtime::get()?, pool)?;
    // SAFETY: `value` is null or has room for the attribute.
    let out = unsafe { Out::new(value) }?;
    let is_global = !matches!(pool, Pool::Group(_));
    match (attribute, pool) {
        (HSA_AMD_MEMORY_POOL_INFO_SEGMENT, Pool::Group(_)) => out.put(HSA_AMD_SEGMENT_GROUP),
        (HSA_AMD_MEMORY_POOL_INFO_SEGMENT, _) => out.put(HSA_AMD_SEGMENT_GLOBAL),
        (HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS, Pool::Group(_)) => out.put(0u32),
        (HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS, _) => out.put(pool.global_flags()),
        (HSA_AMD_MEMORY_POOL_INFO_SIZE, Pool::Group(gpu)) => {
            out.put(gpu.board.processor.group_segment_size as usize)
        }
        (HSA_AMD_MEMORY_POOL_INFO_SIZE | HSA_AMD_MEMORY_POOL_INFO_ALLOC_MAX_SIZE, _) => {
            out.put(pool.largest_allocation())
        }
        (HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALLOWED, _) => out.put(is_global),
        (
            HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_GRANULE
            | HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_REC_GRANULE
            | HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALIGNMENT,
            _,
        ) => out.put(if is_global { PAGE } else { 0 }),
        (HSA_AMD_MEMORY_POOL_INFO_ACCESSIBLE_BY_ALL, _) => out.put(matches!(pool, Pool::Host(_))),
        (HSA_AMD_MEMORY_POOL_INFO_LOCATION, Pool::Host(_)) => {
            out.put(HSA_AMD_MEMORY_POOL_LOCATION_CPU)
        }
        (HSA_AMD_MEMORY_POOL_INFO_LOCATION, Pool::Vram(_)) => {
            out.put(HSA_AMD_MEMORY_POOL_LOCATION_GPU)
        }
        _ => Err(HSA_STATUS_ERROR_INVALID_ARGUMENT),
    }
}

/// # Safety
/// `value` must be null, or have room for the attribute.
pub unsafe fn hsa_amd_agent_memory_pool_get_info(
    agent: hsa_agent_t,
    pool: hsa_amd_memory_pool_t,
    attribute: hsa_amd_agent_memory_pool_info_t,
    value: *mut c_void,
) -> Status {
    let runtime = Runtime::get()?;
    // SAFETY: `value` is null or has room for the attribute.
    let out = unsafe { Out::new(value) }?;
    let (agent, pool) = (Agent::from_handle(runtime, agent)?, Pool::from_handle(runtime, pool)?);
    let is_linked = pool.access(agent) == HSA_AMD_MEMORY_POOL_ACCESS_DISALLOWED_BY_DEFAULT;
    match attribute {
        HSA_AMD_AGENT_MEMORY_POOL_INFO_ACCESS => out.put(pool.access(agent)),
        HSA_AMD_AGENT_MEMORY_POOL_INFO_NUM_LINK_HOPS => out.put(u32::from(is_linked)),
        HSA_AMD_AGENT_MEMORY_POOL_INFO_LINK_INFO if is_linked => {
            // Only a GPU's links have atomics, and only the one to host memory is coherent.
            let peer = pool.owner().gpu().map(|peer| &peer.board);
            let has_atomics = agent.gpu().is_some_and(|gpu| gpu.board.has_atomics_to(peer));
            out.put(hsa_amd_memory_pool_link_info_t {
                atomic_support_32bit: has_atomics,
                atomic_support_64bit: has_atomics,
                coherent_support: peer.is_none(),
                link_type: HSA_AMD_LINK_INFO_TYPE_PCIE,
                numa_distance: 20,
                ..Default::default()
            })
        }
        HSA_AMD_AGENT_MEMORY_POOL_INFO_LINK_INFO => {
            out.put(hsa_amd_memory_pool_link_info_t::default())
        }
        _ => Err(HSA_STATUS_ERROR_INVALID_ARGUMENT),
    }
}
