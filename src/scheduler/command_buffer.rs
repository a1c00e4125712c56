//! Command buffers: commands that are recorded once and enqueued many times.
//!
//! The commands run in the order in which they were recorded, which satisfies any sync points.

use std::sync::{Arc, OnceLock};

use super::{Event, Queue, Submission};
use crate::attachment::Attachment;
use crate::command::Command;
use crate::error::Result;
use crate::lock::{Mutex, Rank};

pub struct CommandBuffer {
    recorded: Mutex<Vec<Command>>,
    /// What each enqueue call submits. It is set, with `recorded` locked, by finalising.
    steps: OnceLock<Vec<Command>>,
    pub attachment: Attachment,
    pub queue: Arc<Queue>,
}

impl CommandBuffer {
    pub fn new(queue: Arc<Queue>) -> Arc<Self> {
        Arc::new(Self {
            recorded: Mutex::new(Rank::CommandBuffer, Vec::new()),
            steps: OnceLock::new(),
            attachment: Attachment::default(),
            queue,
        })
    }

    pub fn is_final(&self) -> bool {
        self.steps.get().is_some()
    }

    /// Returns the command's sync point. Those that it waits for must have been returned before.
    pub fn record(&self, command: Command, sync_points: &[u32]) -> Result<u32> {
        let mut recorded = self.recorded.lock();
        ensure!(!self.is_final(), CL_INVALID_OPERATION, "the command buffer has been finalised");
        let Ok(own) = u32::try_from(recorded.len() + 1) else {
            refuse!(CL_OUT_OF_RESOURCES, "the command buffer is full")
        };
        ensure!(
            sync_points.iter().all(|point| (1..own).contains(point)),
            CL_INVALID_SYNC_POINT_WAIT_LIST_KHR,
            "a sync point is not from this command buffer"
        );
        recorded.push(command);
        Ok(own)
    }

    pub fn finalize(&self) -> Result<()> {
        let mut recorded = self.recorded.lock();
        ensure!(!self.is_final(), CL_INVALID_OPERATION, "the command buffer was finalised before");
        let ring = self.queue.ring;
        let mut steps =
            Command::join_for_replay(&recorded, ring.longest_replay(), ring.gpu, ring.apertures())?;
        if steps.is_empty() {
            steps.push(Command::marker());
        }
        self.steps.get_or_init(|| steps);
        *recorded = Vec::new();
        Ok(())
    }

    /// `queue` has the context and device of the one that it was recorded for.
    pub fn enqueue(&self, queue: &Arc<Queue>, submission: Submission<'_>) -> Result<Arc<Event>> {
        let Some((last, others)) = self.steps.get().and_then(|steps| steps.split_last()) else {
            refuse!(CL_INVALID_OPERATION, "the command buffer has not been finalised")
        };
        let enqueue_after = |previous: &Option<Arc<Event>>, step: Command, is_observed: bool| {
            let wait_list = previous.as_ref().map_or(submission.wait_list, std::slice::from_ref);
            queue.enqueue(step, Submission { wait_list, is_observed, ..submission })
        };
        // A signal times only its own packet, so a marker gives the start of the whole.
        let mut start = None;
        if queue.options.profiling {
            start = Some(enqueue_after(&None, Command::marker(), false)?);
        }
        let mut previous = start.clone();
        for step in others {
            previous = Some(enqueue_after(&previous, step.clone(), false)?);
        }
        let event = enqueue_after(&previous, last.clone(), submission.is_observed)?;
        if let Some(start) = start {
            event.count_from(start);
        }
        Ok(event)
    }
}
