//! Command buffers: commands that are recorded once and replayed many times.
//!
//! Finalising turns runs of commands into ready dispatches with kernarg segments of their own, so a
//! replay only copies packets to the ring and rings the doorbell once. They run in the order
//! recorded, which satisfies any sync points.

use std::sync::{Arc, OnceLock};

use ochre_hsa::{Allocation, Dispatch};
use parking_lot::Mutex;

use super::encode::{Encoder, Refusal};
use super::{Command, Event, Queue, Submission, host, note_outside_write};
use crate::device::Placement;
use crate::{Attachment, Result};

const SMALLEST_KERNARGS: usize = 4096;

pub struct Recording {
    /// Taken when it is finalised.
    commands: Mutex<Option<Vec<Command>>>,
    steps: OnceLock<Vec<Command>>,
    pub attachment: Attachment,
    pub queue: Arc<Queue>,
}

/// Consecutive commands that go to a ring in one piece.
pub struct Replay {
    pub(super) dispatches: Vec<Dispatch>,
    pub(super) reads_host_memory: bool,
    pub(crate) commands: Vec<Command>,
    _kernargs: Allocation,
}

impl Recording {
    pub fn new(queue: Arc<Queue>) -> Arc<Self> {
        Arc::new(Self {
            commands: Some(Vec::new()).into(),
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
        let command = self.queue.provide_for(command)?;
        let mut commands = self.commands.lock();
        let Some(commands) = commands.as_mut() else {
            refuse!(CL_INVALID_OPERATION, "the command buffer has been finalised")
        };
        let Ok(own) = u32::try_from(commands.len() + 1) else {
            refuse!(CL_OUT_OF_RESOURCES, "the command buffer is full")
        };
        let are_known = sync_points.iter().all(|point| (1..own).contains(point));
        ensure!(
            are_known,
            CL_INVALID_SYNC_POINT_WAIT_LIST_KHR,
            "a sync point is not from this command buffer"
        );
        commands.push(command);
        Ok(own)
    }

    pub fn finalize(&self) -> Result<()> {
        let mut guard = self.commands.lock();
        let Some(commands) = guard.as_ref() else {
            refuse!(CL_INVALID_OPERATION, "the command buffer was finalised before")
        };
        // A `printf` buffer cannot be shared between replays, and the CPU's work cannot be a
        // packet.
        let is_fixed =
            |command: &Command| !command.prints() && !host::must_run(command, &self.queue);
        let mut steps = Vec::new();
        for run in commands.chunk_by(|a, b| is_fixed(a) && is_fixed(b)) {
            for part in run.chunks(self.queue.ring.longest_replay()) {
                steps.push(if is_fixed(&part[0]) {
                    Command::Replay(Replay::new(&self.queue, part)?)
                } else {
                    part[0].clone()
                });
            }
        }
        *guard = None;
        let _ = self.steps.set(steps);
        Ok(())
    }

    /// `queue` has the context and device of the one that it was recorded for.
    pub fn enqueue(&self, queue: &Arc<Queue>, submission: Submission<'_>) -> Result<Arc<Event>> {
        let Some(steps) = self.steps.get() else {
            refuse!(CL_INVALID_OPERATION, "the command buffer has not been finalised")
        };
        // A signal times only its own packet, so a marker gives the start.
        let start = queue.options.profiling.then_some(&Command::Marker);
        let mut steps = start.into_iter().chain(steps).peekable();
        let (mut first, mut previous) = (None::<Arc<Event>>, None);
        loop {
            let step = steps.next().cloned().unwrap_or(Command::Marker);
            let is_last = steps.peek().is_none();
            let wait_list = previous.as_ref().map_or(submission.wait_list, std::slice::from_ref);
            let event = queue.enqueue(
                step,
                Submission {
                    wait_list,
                    is_observed: submission.is_observed && is_last,
                    ..submission
                },
            )?;
            if is_last {
                first
                    .into_iter()
                    .filter(|_| start.is_some())
                    .for_each(|first| event.count_from(first));
                return Ok(event);
            }
            first.get_or_insert_with(|| event.clone());
            previous = Some(event);
        }
    }
}

impl Replay {
    fn new(queue: &Queue, commands: &[Command]) -> Result<Arc<Self>> {
        let mut size = SMALLEST_KERNARGS;
        loop {
            let kernargs = queue.gpu.allocate(Placement::Kernarg, size)?;
            match Self::encode(queue, commands, &kernargs) {
                Ok((dispatches, reads_host_memory)) => {
                    note_outside_write();
                    return Ok(Arc::new(Self {
                        dispatches,
                        reads_host_memory,
                        commands: commands.to_vec(),
                        _kernargs: kernargs,
                    }));
                }
                Err(Refusal::NoRoom) => size *= 4,
                Err(Refusal::Failed(error)) => return Err(error),
            }
        }
    }

    fn encode(
        queue: &Queue,
        commands: &[Command],
        kernargs: &Allocation,
    ) -> std::result::Result<(Vec<Dispatch>, bool), Refusal> {
        let mut encoder = Encoder::new(kernargs, queue.ring.apertures());
        let (mut dispatches, mut reads_host_memory) = (Vec::new(), false);
        for command in commands {
            let encoded = encoder.encode(command, queue)?;
            dispatches.extend(encoded.dispatches);
            reads_host_memory |= encoded.reads_host_memory;
        }
        Ok((dispatches, reads_host_memory))
    }
}
