//! Tells a GPU that has stopped from one that is only busy.

use std::time::{Duration, Instant};

use ochre_hsa::{Ordering, Priority, Queue, Scope, Signal};

use super::Gpu;
use crate::error::Result;

/// The smallest ring that AMD's runtime makes.
const RING_SIZE: u32 = 64;

/// A ring of its own, which carries one empty packet at a time.
///
/// After a fault or a reset, the kernel takes all of the process's rings off that GPU, and new
/// ones too. A healthy GPU runs the packet at once however long its kernels are, because the packet
/// needs no compute unit.
pub(super) struct Pulse {
    ring: Queue,
    /// It is never freed, since the packet that names it may never end.
    signal: &'static Signal,
    sent: Instant,
}

impl Pulse {
    /// The kernel also takes rings away while it moves memory, but for far less time than this.
    pub const LIMIT: Duration = Duration::from_secs(10);

    /// Makes the ring, and sends the first packet.
    pub fn new(gpu: &'static Gpu) -> Result<Self> {
        let signal = Signal::new(gpu.runtime)?;
        let on_error = move |cause| gpu.lose(format!("queue error ({cause})"), None);
        let ring = Queue::new(gpu.agent, RING_SIZE, Priority::High, on_error)?;
        let mut pulse = Self { ring, signal: Box::leak(Box::new(signal)), sent: Instant::now() };
        pulse.send();
        Ok(pulse)
    }

    /// Whether the last packet is overdue. If it has been run, this sends the next.
    pub fn has_stopped(&mut self) -> bool {
        let is_overdue = self.sent.elapsed() > Self::LIMIT;
        if self.signal.value() > 0 {
            return is_overdue;
        }
        self.send();
        false
    }

    fn send(&mut self) {
        if !self.ring.has_room(1) {
            return;
        }
        self.signal.reset(1);
        let ordering = Ordering { barrier: false, acquire: Scope::None, release: Scope::None };
        // SAFETY: the signal is never freed.
        unsafe { self.ring.push_barrier([], ordering, Some(self.signal)) };
        self.ring.ring_doorbell();
        self.sent = Instant::now();
    }
}

impl Gpu {
    /// Checks that it runs a packet. Each call costs a ring, so this is not for applications.
    pub fn check_pulse(&'static self) -> Result<()> {
        let pulse = Pulse::new(self)?;
        while pulse.signal.wait(Pulse::LIMIT) > 0 {
            self.check_alive()?;
            ensure!(
                pulse.sent.elapsed() < Pulse::LIMIT,
                CL_OUT_OF_RESOURCES,
                "it has not run an empty packet in {:?}",
                Pulse::LIMIT
            );
        }
        Ok(())
    }
}
