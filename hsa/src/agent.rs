//! CPUs and GPUs, and their memory pools.

use std::fmt;

use bytemuck::Pod;
use ochre_hsa_abi::*;

use crate::runtime::{call, collect, query};
use crate::{Result, Runtime};

#[derive(Clone, Copy)]
pub struct Agent {
    pub(crate) runtime: &'static Runtime,
    pub(crate) handle: hsa_agent_t,
}

impl PartialEq for Agent {
    fn eq(&self, other: &Self) -> bool {
        self.handle == other.handle
    }
}

impl fmt::Debug for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Agent({:#x})", self.handle.handle)
    }
}

/// What a GPU says about itself.
#[derive(Clone, Debug)]
pub struct GpuProperties {
    /// The processor and its settings, such as `gfx90a:sramecc+:xnack-`.
    pub target: String,
    pub product_name: String,
    /// `GPU-` and 16 hexadecimal digits, or `GPU-XX` if it has no serial number.
    pub uuid: String,
    pub chip_id: u32,
    pub pci_domain: u32,
    /// Bus, device and function in 8, 5 and 3 bits.
    pub pci_location: u32,
    pub compute_units: u32,
    pub simds_per_compute_unit: u32,
    pub wave_size: u32,
    pub clock_mhz: u32,
    pub memory_bus_bits: u32,
    pub cache_line_size: u32,
    /// Data cache sizes from level 1 up; zero where there is none.
    pub cache_sizes: [u32; 4],
    pub max_queue_size: u32,
    /// Whether it shares its memory with the CPU. Older runtimes miss some APUs, which only the
    /// kernel can tell.
    pub is_apu: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PoolKind {
    /// Coherent only at synchronisation points, and for one writer at a time.
    CoarseGrained,
    FineGrained,
    /// Fine-grained, and fit for kernel arguments.
    Kernarg,
    /// A work-group's local memory. It cannot be allocated.
    Group,
}

#[derive(Clone, Copy, Debug)]
pub struct Pool {
    pub(crate) handle: hsa_amd_memory_pool_t,
    pub(crate) is_host: bool,
    pub owner: Agent,
    pub kind: PoolKind,
    pub size: usize,
}

impl Runtime {
    pub fn cpus(&'static self) -> Result<Vec<Agent>> {
        self.agents(HSA_DEVICE_TYPE_CPU)
    }

    pub fn gpus(&'static self) -> Result<Vec<Agent>> {
        self.agents(HSA_DEVICE_TYPE_GPU)
    }

    fn agents(&'static self, kind: hsa_device_type_t) -> Result<Vec<Agent>> {
        // SAFETY: `collect` passes a callback and the data that it expects.
        let handles = collect(|push, data| unsafe { call!(self, hsa_iterate_agents(push, data)) })?;
        let agents = handles.into_iter().map(|handle| Agent { runtime: self, handle });
        Ok(agents.filter(|agent| agent.is(kind)).collect())
    }
}

impl Agent {
    pub fn runtime(self) -> &'static Runtime {
        self.runtime
    }

    pub(crate) fn is(self, kind: hsa_device_type_t) -> bool {
        self.info::<u32>(HSA_AGENT_INFO_DEVICE).is_ok_and(|found| found == kind)
    }

    pub(crate) fn info<T: Pod>(self, attribute: u32) -> Result<T> {
        // SAFETY: `query` offers more room than any agent attribute needs.
        query(|value| unsafe {
            call!(self.runtime, hsa_agent_get_info(self.handle, attribute, value))
        })
    }

    pub fn gpu_properties(self) -> Result<GpuProperties> {
        // Runtimes before 6.1 lack this query; there, only APUs of the full profile can be told.
        let memory_flags = self.info::<u64>(HSA_AMD_AGENT_INFO_MEMORY_PROPERTIES).unwrap_or(0);
        Ok(GpuProperties {
            target: self.target()?,
            product_name: text::<64>(self.info(HSA_AMD_AGENT_INFO_PRODUCT_NAME)?),
            uuid: self.info(HSA_AMD_AGENT_INFO_UUID).map(text::<32>).unwrap_or_default(),
            chip_id: self.info(HSA_AMD_AGENT_INFO_CHIP_ID)?,
            pci_domain: self.info(HSA_AMD_AGENT_INFO_DOMAIN)?,
            pci_location: self.info(HSA_AMD_AGENT_INFO_BDFID)?,
            compute_units: self.info(HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT)?,
            simds_per_compute_unit: self.info(HSA_AMD_AGENT_INFO_NUM_SIMDS_PER_CU)?,
            wave_size: self.info(HSA_AGENT_INFO_WAVEFRONT_SIZE)?,
            clock_mhz: self.info(HSA_AMD_AGENT_INFO_MAX_CLOCK_FREQUENCY)?,
            memory_bus_bits: self.info(HSA_AMD_AGENT_INFO_MEMORY_WIDTH).unwrap_or(0),
            cache_line_size: self.info(HSA_AMD_AGENT_INFO_CACHELINE_SIZE)?,
            cache_sizes: self.info(HSA_AGENT_INFO_CACHE_SIZE)?,
            max_queue_size: self.info(HSA_AGENT_INFO_QUEUE_MAX_SIZE)?,
            // The flag's value is the index of its bit.
            is_apu: memory_flags >> HSA_AMD_MEMORY_PROPERTY_AGENT_IS_APU & 1 != 0
                || self.profile()? == HSA_PROFILE_FULL,
        })
    }

    /// Bytes of VRAM that could still be allocated. Runtimes before 5.3 do not say.
    pub fn free_memory(self) -> Result<usize> {
        self.info(HSA_AMD_AGENT_INFO_MEMORY_AVAIL)
    }

    pub(crate) fn profile(self) -> Result<hsa_profile_t> {
        self.info(HSA_AGENT_INFO_PROFILE)
    }

    /// The first instruction set is the exact one; any others are generic.
    fn target(self) -> Result<String> {
        // SAFETY: `collect` passes a callback and the data that it expects.
        let isas = collect(|push, data| unsafe {
            call!(self.runtime, hsa_agent_iterate_isas(self.handle, push, data))
        })?;
        let isa = isas.first().copied().unwrap_or_default();
        // SAFETY: `query` offers 256 bytes, and names are a few dozen long.
        let name = query(|value| unsafe {
            call!(self.runtime, hsa_isa_get_info_alt(isa, HSA_ISA_INFO_NAME, value))
        })?;
        Ok(text::<256>(name).trim_start_matches("amdgcn-amd-amdhsa--").to_owned())
    }

    /// The pools that can be allocated from, and the group pool.
    pub fn pools(self) -> Result<Vec<Pool>> {
        let runtime = self.runtime;
        // SAFETY: `collect` passes a callback and the data that it expects.
        let handles = collect(|push, data| unsafe {
            call!(runtime, hsa_amd_agent_iterate_memory_pools(self.handle, push, data))
        })?;
        handles.into_iter().filter_map(|handle| self.pool(handle).transpose()).collect()
    }

    fn pool(self, handle: hsa_amd_memory_pool_t) -> Result<Option<Pool>> {
        let info = |attribute| {
            // SAFETY: `query` offers more room than any pool attribute needs.
            query::<u64>(|value| unsafe {
                call!(self.runtime, hsa_amd_memory_pool_get_info(handle, attribute, value))
            })
        };
        let kind = match info(HSA_AMD_MEMORY_POOL_INFO_SEGMENT)? as u32 {
            HSA_AMD_SEGMENT_GROUP => PoolKind::Group,
            HSA_AMD_SEGMENT_GLOBAL
                if info(HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALLOWED)? != 0 =>
            {
                match info(HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS)? as u32 {
                    flags if flags & HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT != 0 => {
                        PoolKind::Kernarg
                    }
                    flags if flags & HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED != 0 => {
                        PoolKind::FineGrained
                    }
                    flags if flags & HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED != 0 => {
                        PoolKind::CoarseGrained
                    }
                    _ => return Ok(None),
                }
            }
            _ => return Ok(None),
        };
        let size = info(HSA_AMD_MEMORY_POOL_INFO_SIZE)? as usize;
        Ok(Some(Pool { handle, is_host: self.is(HSA_DEVICE_TYPE_CPU), owner: self, kind, size }))
    }

    /// Whether this agent can reach a pool's allocations, at once or when it is allowed to.
    pub fn can_be_allowed(self, pool: &Pool) -> bool {
        // SAFETY: `query` offers more room than the attribute needs.
        query::<u32>(|value| unsafe {
            call!(
                self.runtime,
                hsa_amd_agent_memory_pool_get_info(
                    self.handle,
                    pool.handle,
                    HSA_AMD_AGENT_MEMORY_POOL_INFO_ACCESS,
                    value
                )
            )
        })
        .is_ok_and(|access| access != HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED)
    }

    /// The links between this agent and a pool: none for its own pools, and for those that it
    /// cannot reach.
    fn links(self, pool: &Pool) -> Result<Vec<hsa_amd_memory_pool_link_info_t>> {
        let get = |attribute, value| {
            // SAFETY: both callers below offer the room that their attribute needs.
            unsafe {
                call!(
                    self.runtime,
                    hsa_amd_agent_memory_pool_get_info(self.handle, pool.handle, attribute, value)
                )
            }
        };
        let hops: u32 = query(|value| get(HSA_AMD_AGENT_MEMORY_POOL_INFO_NUM_LINK_HOPS, value))?;
        let mut links = vec![hsa_amd_memory_pool_link_info_t::default(); hops as usize];
        if hops > 0 {
            get(HSA_AMD_AGENT_MEMORY_POOL_INFO_LINK_INFO, links.as_mut_ptr().cast())?;
        }
        Ok(links)
    }

    /// How far away a pool is, in the units of the kernel's NUMA tables.
    pub fn distance_to(self, pool: &Pool) -> Result<u32> {
        Ok(self.links(pool)?.iter().map(|link| link.numa_distance).sum())
    }

    /// Whether the link to a pool carries atomic operations.
    pub fn has_atomics_in(self, pool: &Pool) -> Result<bool> {
        let links = self.links(pool)?;
        Ok(!links.is_empty()
            && links.iter().all(|link| link.atomic_support_32bit && link.atomic_support_64bit))
    }
}

fn text<const N: usize>(bytes: [u8; N]) -> String {
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default())
        .trim()
        .to_owned()
}
