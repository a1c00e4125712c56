//! The rings and threads that all command queues on one GPU share.

use std::sync::Arc;

use ochre_hsa::Priority;

use super::Queue;
use super::copy_ring::CopiesInFlight;
use super::ring::{Ring, RingKind};
use super::suspects::Suspects;
use crate::device::{Gpu, PerGpu, WorkInFlight};
use crate::error::Result;
use crate::limits::RINGS_PER_PRIORITY;
use crate::lock::{Mutex, Rank};
use crate::workers::Workers;

/// One for each direction of the bus.
const TRANSFER_THREADS: usize = 2;

pub(super) struct RingPool {
    gpu: &'static Gpu,
    rings: Mutex<Vec<&'static Ring>>,
    pub transfer_threads: Workers,
    pub copies: CopiesInFlight,
}

impl RingPool {
    pub fn of(gpu: &'static Gpu) -> &'static Self {
        static POOLS: PerGpu<RingPool> = PerGpu::new();
        POOLS.of(gpu).get_or_init(|| Self {
            gpu,
            rings: Mutex::new(Rank::RingPool, Vec::new()),
            transfer_threads: Workers::new("transfer", TRANSFER_THREADS),
            copies: CopiesInFlight::new(),
        })
    }

    /// Gives a new command queue an unused ring, or else the least shared one. The queue calls
    /// [`Ring::leave`] at its end.
    pub fn join(&'static self, priority: Priority) -> Result<&'static Ring> {
        self.gpu.set_work_in_flight(self);
        self.transfer_threads.start()?;
        let mut rings = self.rings.lock();
        let kind = RingKind::Packets(priority);
        let candidates = || rings.iter().copied().filter(|ring| ring.kind == kind);
        let is_full = candidates().count() == RINGS_PER_PRIORITY;
        let ring = match candidates().min_by_key(|ring| ring.users()) {
            Some(ring) if ring.users() == 0 || is_full => ring,
            least_shared => match Ring::new(self.gpu, kind) {
                Ok(ring) => {
                    rings.push(ring);
                    ring
                }
                Err(error) => least_shared.ok_or(error)?,
            },
        };
        ring.join();
        Ok(ring)
    }

    /// The ring of the DMA engine for one direction, which is made at its first use.
    pub fn dma_ring(&self, to_host: bool) -> Result<&'static Ring> {
        let (mut rings, kind) = (self.rings.lock(), RingKind::Dma { to_host });
        if let Some(ring) = rings.iter().find(|ring| ring.kind == kind) {
            return Ok(ring);
        }
        let ring = Ring::new(self.gpu, kind)?;
        rings.push(ring);
        Ok(ring)
    }

    /// See [`Ring::is_held_up_for`].
    pub fn is_engine_held_up(&self, to_host: bool, queue: &Arc<Queue>) -> bool {
        let rings = self.rings.lock();
        let mut engine = rings.iter().filter(|ring| ring.kind == RingKind::Dma { to_host });
        engine.any(|ring| ring.is_held_up_for(queue))
    }

    fn rings(&self) -> Vec<&'static Ring> {
        self.rings.lock().clone()
    }
}

impl WorkInFlight for RingPool {
    fn retire(&self) {
        for ring in self.rings() {
            ring.retire();
        }
    }

    fn drain(&self) {
        for ring in self.rings() {
            ring.drain();
        }
    }

    fn stop(&self, address: Option<u64>) -> String {
        let (rings, mut suspects) = (self.rings(), Suspects::of_fault_at(address));
        for ring in &rings {
            ring.stop(&mut suspects);
        }
        // Waking changes signals that every ring needed to tell what had completed.
        for ring in &rings {
            ring.wake_waiters();
        }
        suspects.to_string()
    }
}
