//! A started device, and the memory that it can allocate.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use ochre_compiler_interface::{Target, features};
use ochre_hsa::{Agent, Allocation, GpuProperties, Runtime};

use super::Device;
use super::loss::Loss;
use super::pools::{Placement, Pools};
use crate::error::Result;

/// Before an allocation of this size, it is worth freeing what completed commands still hold.
const LARGE_ALLOCATION: usize = 1 << 20;

pub struct Gpu {
    device: &'static Device,
    pub(crate) runtime: &'static Runtime,
    pub(crate) agent: Agent,
    /// Every GPU of the process: they can all reach our host memory.
    peers: Vec<Agent>,
    pub properties: GpuProperties,
    /// The major, minor and stepping of its instruction set.
    pub version: [u32; 3],
    pools: Pools,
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
        peers: Vec<Agent>,
    ) -> Result<Self> {
        let target = &properties.target;
        let Ok(version) = target.parse().map(|target: Target| target.version()) else {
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
            peers,
            pools: Pools::find(runtime, agent, properties.is_apu)?,
            properties,
            version,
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
        (self.global_memory_size() / 4 * 3) & !0xfff
    }

    /// An old HSA runtime does not say, and nor does any for host memory. Then all of it counts as
    /// free.
    pub fn free_memory(&self) -> usize {
        let is_vram = self.pools.get(Placement::Device).owner == self.agent;
        self.agent
            .free_memory()
            .ok()
            .filter(|_| is_vram)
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

    /// Never waits, so it may be called with a ring locked.
    pub(crate) fn try_allocate(&self, placement: Placement, size: usize) -> Result<Allocation> {
        let pool = self.pools.get(placement);
        let users = if pool.owner == self.agent { &[][..] } else { &self.peers };
        pool.allocate(size, users).map_err(|cause| match cause.is_out_of_memory() {
            true => error!(
                CL_MEM_OBJECT_ALLOCATION_FAILURE,
                "there is no room for {size} bytes: {cause}"
            ),
            false => cause.into(),
        })
    }

    /// When memory is short, waits for submitted commands, which may hold released buffers.
    pub(crate) fn allocate(&self, placement: Placement, size: usize) -> Result<Allocation> {
        let Some(work) = self.work_in_flight() else { return self.try_allocate(placement, size) };
        if size >= LARGE_ALLOCATION {
            work.retire();
        }
        if let Ok(allocation) = self.try_allocate(placement, size) {
            return Ok(allocation);
        }
        work.drain();
        self.try_allocate(placement, size)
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
