//! A dispatch in progress, and how the workers share it.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use ochre_shader::{Budget, Fault, Launch, Progress, Worker};

use super::Queue;
use crate::device::scheduler::{self, Task};
use crate::device::{Failure, Packet};

pub(super) struct RunningDispatch {
    pub index: u64,
    pub packet: Packet,
    pub started: Option<u64>,
    /// The GPU address at which the kernel can read its packet.
    pub packet_address: u64,
}

/// A dispatch that has been handed to the workers.
struct SharedDispatch {
    queue: Arc<Queue>,
    running: RunningDispatch,
    launch: Launch,
    /// How many of its submissions to the scheduler are waiting or running.
    submissions: AtomicUsize,
}

impl RunningDispatch {
    /// Hands the rest of the launch to the workers.
    pub fn share(self, queue: &Arc<Queue>, launch: Launch) {
        Arc::new(SharedDispatch {
            queue: queue.clone(),
            running: self,
            launch,
            submissions: 0.into(),
        })
        .spread();
    }

    /// Completes the dispatch's packet, and says whether the queue has more packets to fetch.
    pub fn retire(
        &self,
        queue: &Queue,
        launch: &Launch,
        result: Result<(), Fault>,
    ) -> Result<bool, Failure> {
        let kernel_object = self.packet.dispatch().kernel_object;
        super::analysis::record(launch, kernel_object, &result);
        result.map_err(|fault| queue.gpu.explain(fault, kernel_object))?;
        if let Some(meter) = &queue.gpu.meter {
            meter.kernel(launch.traffic());
        }
        if queue.gpu.reports_instructions {
            let (count, kernel) = (launch.instructions(), queue.gpu.describe_code(kernel_object));
            queue.gpu.report(&format!("{count} wave instructions{kernel}"));
        }
        let touched = if queue.gpu.inspector.is_some() { launch.touched() } else { Vec::new() };
        let mut state = queue.state.lock();
        state.unfinished.retain(|index| *index != self.index);
        queue.finish(&mut state, self.index, &self.packet, self.started, &touched)?;
        Ok(state.next < queue.doorbell_end.load(SeqCst))
    }
}

impl SharedDispatch {
    /// Submits the dispatch at least once, and more often while there are both idle workers and
    /// work-groups for them.
    fn spread(self: Arc<Self>) {
        let idle_threads = scheduler::threads().saturating_sub(self.submissions.load(Relaxed));
        let count = self.launch.available_work().min(idle_threads as u64).max(1) as usize;
        self.submissions.fetch_add(count, Relaxed);
        scheduler::submit(self, count);
    }
}

impl Task for SharedDispatch {
    fn run(self: &Arc<Self>, worker: &mut Worker, budget: Budget) {
        let queue = &self.queue;
        let Some(_running) = queue.enter() else { return };
        let progress = self.launch.work(worker, budget);
        self.submissions.fetch_sub(1, Relaxed);
        match progress {
            Progress::Paused => self.clone().spread(),
            Progress::Drained => {}
            Progress::Complete(result) => {
                let outcome = match self.running.retire(queue, &self.launch, result) {
                    Ok(_) => queue.advance(worker, budget),
                    Err(failure) => Err(failure),
                };
                if let Err(failure) = outcome {
                    queue.fail(failure);
                }
            }
        }
    }

    fn abandon(&self) {
        self.queue.abandon();
    }
}
