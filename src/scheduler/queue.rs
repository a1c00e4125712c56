//! Command queues: the order that they add to commands' own dependencies.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Weak};

use ochre_hsa::Priority;
use opencl_sys::CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST;

use super::pending::{Dependencies, Pending};
use super::{Command, Event, HostPlace, Ring};
use crate::trace::{self, Track};
use crate::weak_list::WeakList;
use crate::{Attachment, BriefLock, Context, Device, Error, Gpu, Result};

#[derive(Clone, Copy, Debug, Default)]
pub struct QueueOptions {
    pub out_of_order: bool,
    pub profiling: bool,
    pub priority: Priority,
}

/// What a command adds to the order of an out-of-order queue.
#[derive(Clone, Copy, Debug, Default)]
pub struct Order {
    /// It waits for every earlier command.
    pub after_all: bool,
    /// Every later command waits for it.
    pub before_all: bool,
}

/// How a command is enqueued.
#[derive(Clone, Copy, Default)]
pub struct Submission<'a> {
    /// The `cl_command_type`.
    pub command_type: u32,
    pub wait_list: &'a [Arc<Event>],
    pub order: Order,
    /// Whether the application keeps the event, and so may wait for this very command.
    pub is_observed: bool,
    pub is_blocking: bool,
}

/// Events are held weakly: an unfinished one is kept alive by its ring or by what it is parked on.
#[derive(Default)]
struct State {
    /// What every new command waits for: the last command or, out of order, the last barrier.
    gate: Weak<Event>,
    /// Out of order only: commands whose end implies the end of all so far.
    leaves: WeakList<Event>,
    /// A failure that came after its enqueue call returned.
    unreported: Option<Error>,
}

pub struct Queue {
    pub gpu: &'static Gpu,
    pub options: QueueOptions,
    /// The device's place in the context.
    pub(crate) device: usize,
    pub(super) ring: &'static Ring,
    track: Option<Track>,
    state: BriefLock<State>,
    pub attachment: Attachment,
    pub context: Arc<Context>,
}

fn unfinished(event: &Weak<Event>) -> Option<Arc<Event>> {
    event.upgrade().filter(|event| !event.has_ended())
}

impl Queue {
    pub fn new(
        context: &Arc<Context>,
        device: &Device,
        options: QueueOptions,
    ) -> Result<Arc<Self>> {
        static TRACED_QUEUES: AtomicU32 = AtomicU32::new(0);
        let device = context.index_of(device)?;
        let gpu = context.gpus()[device];
        gpu.check_alive()?;
        let track = trace::is_on().then(|| {
            let number = TRACED_QUEUES.fetch_add(1, Ordering::Relaxed) + 1;
            Track::new(number, &format!("queue {number} on {}", gpu.processor()))
        });
        let queue = Arc::new(Self {
            gpu,
            options,
            device,
            ring: gpu.join_ring(options.priority)?,
            track,
            state: BriefLock::default(),
            attachment: Attachment::default(),
            context: context.clone(),
        });
        context.queues.lock().push(&queue);
        Ok(queue)
    }

    /// Unless it is blocking, this never waits for the device or for another command.
    pub fn enqueue(
        self: &Arc<Self>,
        command: Command,
        submission: Submission<'_>,
    ) -> Result<Arc<Event>> {
        let is_local =
            submission.wait_list.iter().all(|event| Arc::ptr_eq(event.context(), &self.context));
        ensure!(is_local, CL_INVALID_CONTEXT, "an event in the wait list is from another context");
        self.gpu.check_alive()?;
        let command = self.provide_for(command)?;
        let event = Event::new_command(self, submission.command_type);
        let earlier = self.take_turn(&event, submission.order);
        Pending::new(self, event.clone(), command, earlier, &submission)
            .start(submission.is_blocking);
        let failure = if submission.is_blocking { event.wait().err() } else { event.failure() };
        match failure {
            Some(error) if error.code != CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST => {
                self.state.lock().unreported = None;
                Err(error)
            }
            Some(error) if submission.is_blocking => Err(error),
            _ => Ok(event),
        }
    }

    /// Gets the memory and kernels that the command needs on this device, while an error can still
    /// be returned.
    pub(super) fn provide_for(&self, command: Command) -> Result<Command> {
        let command = if command.is_empty() { Command::Marker } else { command };
        // A replay's commands were provided for when they were recorded.
        if !matches!(command, Command::Replay(_)) {
            let is_unmap = matches!(command, Command::Write { from: HostPlace::Mapped, .. });
            command.try_for_each_use(|used| {
                if used.writes && !is_unmap {
                    used.storage.outdate_host_view();
                }
                used.storage.allocate_on(self.device)
            })?;
        }
        if matches!(
            command,
            Command::Copy { .. }
                | Command::Fill { .. }
                | Command::Read { .. }
                | Command::Write { .. }
        ) {
            self.gpu.blit()?;
        }
        Ok(command)
    }

    /// Returns the earlier commands of this queue that `event` must wait for.
    fn take_turn(&self, event: &Arc<Event>, order: Order) -> Dependencies {
        let mut state = self.state.lock();
        let mut earlier: Dependencies = unfinished(&state.gate).into_iter().collect();
        if !self.options.out_of_order || order.before_all {
            state.gate = Arc::downgrade(event);
        }
        if self.options.out_of_order {
            if order.after_all {
                earlier.extend(state.leaves.live().filter(|leaf| !leaf.has_ended()));
                state.leaves.clear();
            }
            state.leaves.push_pruning(event, |leaf| unfinished(leaf).is_some());
        }
        earlier
    }

    /// Waits for every command so far.
    pub(crate) fn wait(&self) {
        let state = self.state.lock();
        let last: Dependencies = state.leaves.live().chain(state.gate.upgrade()).collect();
        drop(state);
        // Latest first, so that one sleep usually covers all.
        last.iter().rev().for_each(|event| drop(event.wait()));
    }

    /// Waits, and reports any command that failed for a reason other than its wait list.
    pub fn finish(&self) -> Result<()> {
        self.wait();
        self.gpu.check_alive()?;
        self.state.lock().unreported.take().map_or(Ok(()), Err)
    }

    /// Has finished commands let go of their objects even if the application never waits for them.
    pub fn retire_in_background(&self) {
        self.ring.watch_all();
    }

    /// Keeps a command's own failure for [`Self::finish`], since the application may hold no event
    /// for it.
    pub(super) fn note_failure(&self, error: &Error) {
        if error.code != CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST && !self.gpu.is_lost() {
            tracing::warn!("a command failed: {error}");
            self.context.report_later(format!("a command failed: {error}"));
            self.state.lock().unreported.get_or_insert_with(|| error.clone());
        }
    }

    /// Whether buffers may have copies on other devices.
    pub(super) fn shares_memory(&self) -> bool {
        self.context.gpus().len() > 1
    }

    pub(super) fn is_timed(&self) -> bool {
        self.options.profiling || self.track.is_some()
    }

    /// The device's clock, or 0 if nobody needs it.
    pub(super) fn now(&self) -> u64 {
        if self.is_timed() { self.gpu.now() } else { 0 }
    }

    pub(super) fn trace(&self, command: &Command, ran: [u64; 2]) {
        if let Some(track) = self.track {
            let (category, name) = command.describe();
            let shift = trace::now().wrapping_sub(self.gpu.now());
            track.record(category, &name, ran.map(|time| time.wrapping_add(shift)));
        }
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.ring.leave();
    }
}
