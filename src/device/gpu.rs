//! A started device, with the resources that all contexts share on it.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use crossbeam::sync::WaitGroup;
use ochre_compiler_interface::{Target, features};
use ochre_hsa::{Agent, Allocation, GpuProperties, Priority, Runtime, Signal};
use parking_lot::Mutex;

use super::loss::Loss;
use super::pools::{Placement, Pools};
use crate::memory::{Staging, start_engine};
use crate::scheduler::{Blit, Ring};
use crate::workers::{self, Workers};
use crate::{Device, Result, limits};

/// One for each direction of the bus.
const TRANSFER_THREADS: usize = 2;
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
    rings: Mutex<Vec<&'static Ring>>,
    blit: OnceLock<Blit>,
    is_warm: AtomicBool,
    pub(crate) spare_signals: Mutex<Vec<Signal>>,
    pub(crate) spare_staging: Mutex<Vec<Staging>>,
    pub(crate) spare_printf_buffers: Mutex<Vec<Allocation>>,
    pub(crate) transfer_threads: Workers,
    /// Rings and DMA transfers in flight.
    activity: AtomicUsize,
    pub(super) loss: Loss,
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
            rings: Default::default(),
            blit: OnceLock::new(),
            is_warm: false.into(),
            spare_signals: Default::default(),
            spare_staging: Default::default(),
            spare_printf_buffers: Default::default(),
            transfer_threads: Workers::new("ochre-transfer", TRANSFER_THREADS),
            activity: 0.into(),
            loss: Loss::default(),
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

    /// When memory is short, waits for submitted commands, which may hold buffers that were
    /// released.
    pub(crate) fn allocate(&self, placement: Placement, size: usize) -> Result<Allocation> {
        if size >= LARGE_ALLOCATION {
            // Commands that have completed may still hold released buffers.
            self.rings().into_iter().for_each(Ring::retire);
        }
        self.try_allocate(placement, size).or_else(|_| {
            self.rings().into_iter().for_each(Ring::drain);
            self.try_allocate(placement, size)
        })
    }

    pub(crate) fn blit(&self) -> Result<&Blit> {
        match self.blit.get() {
            Some(blit) => Ok(blit),
            None => Blit::load(self).map(|blit| self.blit.get_or_init(|| blit)),
        }
    }

    /// Runs slow work of the host's. The first time, another thread meanwhile does what the
    /// device's first transfers would wait for.
    pub(crate) fn warm_up_during<T>(&'static self, work: impl FnOnce() -> T) -> T {
        if self.is_warm.swap(true, Ordering::Relaxed) || self.is_busy() || self.is_lost() {
            return work();
        }
        let warming = WaitGroup::new();
        let unfinished = warming.clone();
        // Nothing is lost by a failure: a transfer that needs these tries again, and reports what
        // is wrong.
        let _ = workers::spawn("ochre-warm-up", move || {
            let _ = self.blit().and_then(|_| start_engine(self));
            drop(unfinished);
        });
        let result = work();
        // The application may exit once its call returns, and the HSA runtime must not be in use
        // then.
        warming.wait();
        result
    }

    pub(crate) fn rings(&self) -> Vec<&'static Ring> {
        self.rings.lock().clone()
    }

    /// Gives a new command queue an unused ring, or else the least shared one. It calls
    /// [`Ring::leave`] at its end.
    pub(crate) fn join_ring(&'static self, priority: Priority) -> Result<&'static Ring> {
        let mut rings = self.rings.lock();
        let candidates = || rings.iter().copied().filter(|ring| ring.priority == priority);
        let ring = match candidates().min_by_key(|ring| ring.users()) {
            Some(ring)
                if ring.users() == 0 || candidates().count() == limits::RINGS_PER_PRIORITY =>
            {
                ring
            }
            shared => match Ring::new(self, priority) {
                Ok(ring) => {
                    rings.push(ring);
                    ring
                }
                Err(error) => shared.ok_or(error)?,
            },
        };
        ring.join();
        Ok(ring)
    }

    /// Marks the GPU as working for us until the result is dropped.
    pub(crate) fn activity(&'static self) -> Activity {
        self.activity.fetch_add(1, Ordering::Relaxed);
        Activity(self)
    }

    pub(super) fn is_busy(&self) -> bool {
        self.activity.load(Ordering::Relaxed) > 0
    }
}

pub(crate) struct Activity(pub &'static Gpu);

impl Drop for Activity {
    fn drop(&mut self) {
        self.0.activity.fetch_sub(1, Ordering::Relaxed);
    }
}
