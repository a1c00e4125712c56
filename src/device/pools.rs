//! Chooses the memory pools that a GPU's allocations come from.

use ochre_hsa::{Agent, Pool, PoolKind, Runtime};

use crate::error::Result;

/// Where an allocation should live.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Placement {
    /// Wherever kernels reach it fastest.
    Device,
    /// In VRAM, with host pages at the same addresses.
    DeviceWithHostPages,
    /// In host memory that the GPU may cache, where every atomic operation works.
    HostCached,
    /// In host memory that is coherent while kernels run.
    HostCoherent,
}

impl Placement {
    pub(super) const COUNT: usize = 4;
}

pub(super) struct Pools {
    device: Pool,
    host_cached: Pool,
    host_coherent: Pool,
    pub local_memory_size: usize,
    pub global_memory_size: usize,
    pub has_host_atomics: bool,
}

impl Pools {
    pub fn find(runtime: &'static Runtime, gpu: Agent, is_apu: bool) -> Result<Self> {
        let own = gpu.pools()?;
        let mut host = Vec::new();
        for cpu in runtime.cpus()? {
            host.extend(cpu.pools()?.into_iter().filter(|pool| pool.size > 0));
        }
        host.sort_by_cached_key(|pool| gpu.distance_to(pool).unwrap_or(u32::MAX));
        let pick = |pools: &[Pool], kinds: &[PoolKind]| {
            let found = kinds.iter().find_map(|kind| pools.iter().find(|pool| pool.kind == *kind));
            found.copied().ok_or_else(|| {
                error!(CL_DEVICE_NOT_AVAILABLE, "the HSA runtime offers no {:?} pool", kinds[0])
            })
        };
        let host_coherent = pick(&host, &[PoolKind::FineGrained, PoolKind::Kernarg])?;
        let host_cached = pick(&host, &[PoolKind::CoarseGrained]).unwrap_or(host_coherent);
        let (device, global_memory_size) = match pick(&own, &[PoolKind::CoarseGrained]) {
            // An APU's VRAM is usually a small cut of the same memory, and the kernel lets it pin
            // about half the rest.
            Ok(vram) if !is_apu || vram.size > host_cached.size / 2 => (vram, vram.size),
            _ => (host_cached, host_cached.size / 2),
        };
        Ok(Self {
            device,
            host_cached,
            host_coherent,

            local_memory_size: pick(&own, &[PoolKind::Group])?.size,
            global_memory_size,
            has_host_atomics: is_apu || gpu.has_atomics_in(&host_coherent).unwrap_or(false),
        })
    }

    pub fn get(&self, placement: Placement) -> &Pool {
        match placement {
            Placement::Device | Placement::DeviceWithHostPages => &self.device,
            Placement::HostCached => &self.host_cached,
            Placement::HostCoherent => &self.host_coherent,
        }
    }
}
