//! A started device, and the memory that it can allocate.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use ochre_compiler_interface::{Target, features};
use ochre_hsa::{Agent, Allocation, GpuProperties, Runtime};

use super::Device;
use super::heap::{Block, Heap};
use super::loss::Loss;
use super::pools::{Placement, Pools};
use crate::error::Result;
use crate::settings;

/// Before an allocation of this size, it is worth freeing what completed commands still hold.
const LARGE_ALLOCATION: usize = 1 << 20;
/// The share of the memory that one buffer may take, unless the user sets it, and at most.
const SINGLE_ALLOCATION_PERCENT: u32 = 95;
const MOST_SINGLE_ALLOCATION_PERCENT: u32 = 98;

/// From ROCr 6.1 on, the runtime sets about 140 MiB of VRAM aside for scratch memory.
const LEFT_FREE: usize = 192 << 20;

pub struct Gpu {
    device: &'static Device,
    pub(crate) runtime: &'static Runtime,
    pub(crate) agent: Agent,
    /// Every GPU of the process: they can all reach our host memory.
    all_agents: Vec<Agent>,
    pub properties: GpuProperties,
    /// The major, minor and stepping of its instruction set.
    pub version: [u32; 3],
    /// Whether images use them, which takes the HSA runtime's help.
    pub has_texture_units: bool,
    pools: Pools,
    /// One for each [`Placement`].
    heaps: [Heap; Placement::COUNT],
    work_in_flight: OnceLock<&'static dyn WorkInFlight>,
    /// The number of rings and DMA engines that are working for us.
    activity: AtomicUsize,
    pub(super) loss: Loss,
}

/// The commands that have been submitted to a GPU. The scheduler implements it.
pub(crate) trait WorkInFlight: Sync {
    /// Ends the commands that have completed, which frees the memory that only they held.
    fn retire(&self);

    /// Waits for all the commands, and ends them.
    fn drain(&self);

    /// Stops the commands of a lost GPU, and wakes whoever waits for them. Returns what they say
    /// about a fault at this address, to be appended to its message.
    fn stop(&self, address: Option<u64>) -> String;
}

impl PartialEq for Gpu {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Gpu {
    pub(super) fn new(
        device: &'static Device,
        runtime: &'static Runtime,
        agent: Agent,
        properties: GpuProperties,
        all_agents: Vec<Agent>,
    ) -> Result<Self> {
        let target = &properties.target;
        let Ok(known) = target.parse::<Target>() else {
            refuse!(
                CL_DEVICE_NOT_AVAILABLE,
                "{target} is newer than this Ochre's compiler; update Ochre"
            );
        };
        tracing::info!("started {properties:?}");
        Ok(Self {
            device,
            runtime,
            agent,
            all_agents,
            pools: Pools::find(runtime, agent, properties.is_apu)?,
            properties,
            version: known.version(),
            has_texture_units: known.has_texture_units()
                && agent.has_images()
                && !settings::get().software_images,
            heaps: std::array::from_fn(|_| Heap::new()),
            work_in_flight: OnceLock::new(),
            activity: 0.into(),
            loss: Loss::new(),
        })
    }

    pub fn device(&self) -> &'static Device {
        self.device
    }

    /// The target without its settings, such as `gfx90a`.
    pub fn processor(&self) -> &str {
        self.properties.target.split(':').next().unwrap_or_default()
    }

    /// Whether it has the extension or OpenCL C feature of this name.
    pub fn has(&self, feature: &str) -> bool {
        features::has(self.processor(), feature)
    }

    pub fn global_memory_size(&self) -> usize {
        self.pools.global_memory_size
    }

    /// The rest is left for code, scratch memory and the display.
    pub fn max_allocation(&self) -> usize {
        let total = self.global_memory_size();
        let share = |percent: u32| total / 100 * percent as usize;
        let most = match settings::get().single_allocation_percent {
            Some(percent) => share(percent.min(MOST_SINGLE_ALLOCATION_PERCENT)),
            None => share(SINGLE_ALLOCATION_PERCENT).min(total - LEFT_FREE.min(total / 4)),
        };
        most & !0xfff
    }

    /// An old HSA runtime does not say, and nor does any for host memory. Then all of it counts as
    /// free.
    pub fn free_memory(&self) -> usize {
        self.agent
            .free_memory()
            .ok()
            .filter(|_| self.has_vram())
            .unwrap_or(usize::MAX)
            .min(self.global_memory_size())
    }

    pub fn local_memory_size(&self) -> usize {
        self.pools.local_memory_size
    }

    /// Whether its atomic operations on coherent host memory are atomic for the CPU too.
    pub fn has_host_atomics(&self) -> bool {
        self.pools.has_host_atomics
    }

    /// Nanoseconds on the clock that events are profiled with.
    pub fn now(&self) -> u64 {
        self.runtime.now()
    }

    pub fn clock_resolution(&self) -> std::time::Duration {
        self.runtime.clock_resolution()
    }

    /// The agent that owns ordinary host memory in a DMA copy.
    pub(crate) fn host_agent(&self) -> Agent {
        self.pools.get(Placement::HostCoherent).owner
    }

    /// Whether buffers live in memory that the CPU does not touch.
    pub(crate) fn has_vram(&self) -> bool {
        self.pools.get(Placement::Device).owner == self.agent
    }

    /// Whether the two GPUs can be allowed to reach each other's VRAM.
    pub fn is_peer_of(&self, other: &Gpu) -> bool {
        let can_reach = |gpu: &Gpu, owner: &Gpu| {
            owner.has_vram() && gpu.agent.can_be_allowed(owner.pools.get(Placement::Device))
        };
        self != other && can_reach(self, other) && can_reach(other, self)
    }

    /// Lets every GPU that can do so reach a block of this one's VRAM. Says whether that worked.
    pub(crate) fn share(&self, block: &Block) -> bool {
        *block.chunk.is_shared.get_or_init(|| {
            let vram = self.pools.get(Placement::Device);
            let mut users = self.all_agents.clone();
            users.retain(|agent| agent.can_be_allowed(vram));
            block.chunk.allocation.allow(&users).is_ok()
        })
    }

    /// An allocation straight from the HSA runtime. This never waits for commands, so it may be
    /// called with a ring locked.
    pub(crate) fn allocate_whole(&self, placement: Placement, size: usize) -> Result<Allocation> {
        let pool = self.pools.get(placement);
        let users = if pool.owner == self.agent { &[][..] } else { &self.all_agents };
        let no_room = |cause: &dyn std::fmt::Display| {
            error!(CL_MEM_OBJECT_ALLOCATION_FAILURE, "there is no room for {size} bytes: {cause}")
        };
        match pool.allocate(size, users) {
            Ok(vram) if placement == Placement::DeviceWithHostPages => {
                vram.with_host_pages().ok_or_else(|| no_room(&"host pages cannot be mapped"))
            }
            Ok(allocation) => Ok(allocation),
            Err(cause) if cause.is_out_of_memory() => Err(no_room(&cause)),
            Err(cause) => Err(cause.into()),
        }
    }

    /// When memory is short, waits for submitted commands, which may hold released buffers.
    pub(crate) fn allocate(&'static self, placement: Placement, size: usize) -> Result<Block> {
        let heap = &self.heaps[placement as usize];
        let attempt = || heap.allocate(size, |size| self.allocate_whole(placement, size));
        if size >= LARGE_ALLOCATION
            && let Some(work) = self.work_in_flight()
        {
            work.retire();
        }
        if let Ok(block) = attempt() {
            return Ok(block);
        }
        if let Some(work) = self.work_in_flight() {
            work.drain();
        }
        for heap in &self.heaps {
            heap.trim();
        }
        attempt()
    }

    pub(crate) fn set_work_in_flight(&self, work: &'static dyn WorkInFlight) {
        self.work_in_flight.get_or_init(|| work);
    }

    pub(super) fn work_in_flight(&self) -> Option<&'static dyn WorkInFlight> {
        self.work_in_flight.get().copied()
    }

    /// Marks the GPU as working for us until the result is dropped.
    pub(crate) fn activity(&'static self) -> Activity {
        self.activity.fetch_add(1, Ordering::Relaxed);
        Activity(self)
    }

    pub(crate) fn is_busy(&self) -> bool {
        self.activity.load(Ordering::Relaxed) > 0
    }
}

/// While one of these exists, a fault of the GPU may be ours.
pub(crate) struct Activity(&'static Gpu);

impl Drop for Activity {
    fn drop(&mut self) {
        self.0.activity.fetch_sub(1, Ordering::Relaxed);
    }
}
