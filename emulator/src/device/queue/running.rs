//! A dispatch in progress, and its share of the threads.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use ochre_shader::{Budget, Fault, Launch, Progress, Worker};

use super::Queue;
use crate::device::scheduler::{self, Task};
use crate::device::{Failure, Packet};

pub(super) struct Running {
    pub index: u64,
    pub packet: Packet,
    pub started: Option<u64>,
    /// Where its kernel can read the packet.
    pub packet_address: u64,
}

/// One that its finder could not finish.
struct Shared {
    queue: Arc<Queue>,
    running: Running,
    launch: Launch,
    /// How many times it is in the scheduler's hands.
    tickets: AtomicUsize,
}

impl Running {
    pub fn share(self, queue: &Arc<Queue>, launch: Launch) {
        Arc::new(Shared { queue: queue.clone(), running: self, launch, tickets: 0.into() })
            .spread();
    }

    /// Says whether the queue has more packets to look at.
    pub fn retire(
        &self,
        queue: &Queue,
        launch: &Launch,
        result: Result<(), Fault>,
    ) -> Result<bool, Failure> {
        let kernel_object = self.packet.dispatch().kernel_object;
        result.map_err(|fault| queue.gpu.explain(fault, kernel_object))?;
        if queue.gpu.counts_instructions {
            let (count, place) = (launch.instructions(), queue.gpu.place_of(kernel_object));
            queue.gpu.report(&format!("{count} wave instructions{place}"));
        }
        let touched = if queue.gpu.inspector.is_some() { launch.touched() } else { Vec::new() };
        let mut state = queue.state.lock();
        state.unfinished.retain(|index| *index != self.index);
        queue.finish(&mut state, self.index, &self.packet, self.started, &touched)?;
        Ok(state.next < queue.announced.load(SeqCst))
    }
}

impl Shared {
    /// Takes one ticket for work that is left, and more while there are threads and work-groups for
    /// them.
    fn spread(self: Arc<Self>) {
        let idle_threads = scheduler::threads().saturating_sub(self.tickets.load(Relaxed));
        let count = self.launch.available_work().min(idle_threads as u64).max(1) as usize;
        self.tickets.fetch_add(count, Relaxed);
        scheduler::submit(self, count);
    }
}

impl Task for Shared {
    fn run(self: &Arc<Self>, worker: &mut Worker, budget: Budget) {
        let queue = &self.queue;
        let Some(_running) = queue.enter() else { return };
        let progress = self.launch.work(worker, budget);
        self.tickets.fetch_sub(1, Relaxed);
        match progress {
            Progress::Paused => self.clone().spread(),
            Progress::Drained => {}
            Progress::Complete(result) => {
                if let Err(failure) = self
                    .running
                    .retire(queue, &self.launch, result)
                    .and_then(|_| queue.advance(worker, budget))
                {
                    queue.fail(failure);
                }
            }
        }
    }

    fn abandon(&self) {
        self.queue.abandon();
    }
}
