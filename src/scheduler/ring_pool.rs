//! The rings and threads that all command queues on one GPU share.

use ochre_hsa::Priority;

use super::ring::Ring;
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
}

impl RingPool {
    pub fn of(gpu: &'static Gpu) -> &'static Self {
        static POOLS: PerGpu<RingPool> = PerGpu::new();
        POOLS.of(gpu).get_or_init(|| Self {
            gpu,
            rings: Mutex::new(Rank::RingPool, Vec::new()),
            transfer_threads: Workers::new("transfer", TRANSFER_THREADS),
        })
    }

    /// Gives a new command queue an unused ring, or else the least shared one. The queue calls
    /// [`Ring::leave`] at its end.
    pub fn join(&'static self, priority: Priority) -> Result<&'static Ring> {
        self.gpu.set_work_in_flight(self);
        self.transfer_threads.start()?;
        let mut rings = self.rings.lock();
        let candidates = || rings.iter().copied().filter(|ring| ring.priority == priority);
        let is_full = candidates().count() == RINGS_PER_PRIORITY;
        let ring = match candidates().min_by_key(|ring| ring.users()) {
            Some(ring) if ring.users() == 0 || is_full => ring,
            least_shared => match Ring::new(self.gpu, priority) {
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
        // Waking sets the signals. Before all rings had stopped, one that waits for a failed
        // command of another would take that as leave to go on.
        for ring in &rings {
            ring.wake_waiters();
        }
        suspects.to_string()
    }
}
