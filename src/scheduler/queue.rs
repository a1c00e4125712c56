//! Command queues, and the order that they add to commands' own wait lists.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Weak};

use ochre_hsa::Priority;
use opencl_sys::{
    CL_COMMAND_ACQUIRE_GL_OBJECTS, CL_COMMAND_GL_FENCE_SYNC_OBJECT_KHR,
    CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST,
};

use super::Event;
use super::pending::{Dependencies, PIECE, Pending};
use super::ring::Ring;
use super::ring_pool::RingPool;
use crate::attachment::Attachment;
use crate::command::Command;
use crate::device::{Device, Gpu};
use crate::error::{Error, Result};
use crate::lock::{Mutex, Rank};
use crate::memory::{Context, ContextDevice};
use crate::trace::{self, Track};
use crate::weak_list::WeakList;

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

/// Events are held weakly. One that has not ended is kept alive by its ring, or by the event that
/// holds its command.
struct State {
    /// What every new command waits for: the last command or, out of order, the last barrier.
    gate: Weak<Event>,
    /// Out of order only: the last command that waits for all before it, and every one since.
    unordered: WeakList<Event>,
    /// A failure that came after its enqueue call had returned.
    unreported: Option<Error>,
}

pub struct Queue {
    pub gpu: &'static Gpu,
    pub options: QueueOptions,
    /// The device's place in the context.
    pub(super) device_index: usize,
    pub(super) ring: &'static Ring,
    track: Option<Track>,
    state: Mutex<State>,
    pub attachment: Attachment,
    pub context: Arc<Context>,
}

static ALL_QUEUES: Mutex<WeakList<Queue>> = Mutex::leaf(WeakList::new());

/// Waits for every command that has been enqueued in the context so far.
pub fn wait_for_queues_of(context: &Arc<Context>) {
    let queues: Vec<_> = ALL_QUEUES.lock().live().collect();
    for queue in queues.iter().filter(|queue| Arc::ptr_eq(&queue.context, context)) {
        queue.wait();
    }
}

impl Queue {
    pub fn new(
        context: &Arc<Context>,
        device: &Device,
        options: QueueOptions,
    ) -> Result<Arc<Self>> {
        let device_index = context.index_of(device)?;
        let gpu = context.gpus()[device_index];
        gpu.check_alive()?;
        if options.profiling || trace::is_on() || ochre_analysis::settings().is_some() {
            gpu.runtime.time_copies()?;
        }
        let state = State { gate: Weak::new(), unordered: WeakList::new(), unreported: None };
        let queue = Arc::new(Self {
            gpu,
            options,
            device_index,
            ring: RingPool::of(gpu).join(options.priority)?,
            track: new_track(gpu),
            state: Mutex::new(Rank::Queue, state),
            attachment: Attachment::default(),
            context: context.clone(),
        });
        ALL_QUEUES.lock().push(&queue);
        Ok(queue)
    }

    /// What this queue's commands are made for.
    pub fn device(&self) -> ContextDevice<'_> {
        ContextDevice { context: &self.context, index: self.device_index, gpu: self.gpu }
    }

    /// Unless it is blocking, this never waits for the device or for another command.
    pub fn enqueue(
        self: &Arc<Self>,
        command: Command,
        submission: Submission<'_>,
    ) -> Result<Arc<Event>> {
        ensure!(
            submission.wait_list.iter().all(|event| Arc::ptr_eq(event.context(), &self.context)),
            CL_INVALID_CONTEXT,
            "an event in the wait list is from another context"
        );
        self.gpu.check_alive()?;
        if self.context.gl.is_some() && submission.command_type != CL_COMMAND_ACQUIRE_GL_OBJECTS {
            let is_fence =
                |event: &Arc<Event>| event.command_type == CL_COMMAND_GL_FENCE_SYNC_OBJECT_KHR;
            ensure!(
                !submission.wait_list.iter().any(is_fence),
                CL_INVALID_EVENT,
                "only clEnqueueAcquireGLObjects can wait for an OpenGL sync object"
            );
            command.admit_shared_uses()?;
        }
        let event = Event::new_command(self, submission.command_type);
        let earlier = self.take_turn(&event, submission.order);
        Pending::new(event.clone(), command, earlier, &submission).start(submission.is_blocking);
        let failure = if submission.is_blocking { event.wait().err() } else { event.failure() };
        match failure {
            Some(error) if error.code != CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST => {
                self.state.lock().unreported = None;
                Err(error)
            }
            // The specification lets only a blocking call return a failure of its wait list.
            Some(error) if submission.is_blocking => Err(error),
            _ => Ok(event),
        }
    }

    /// Adds `event` to the queue's order. Returns the earlier commands that it must wait for.
    fn take_turn(&self, event: &Arc<Event>, order: Order) -> Dependencies {
        let mut state = self.state.lock();
        let gate = state.gate.upgrade().filter(|gate| !gate.has_ended());
        let mut earlier: Dependencies = gate.into_iter().collect();
        if !self.options.out_of_order || order.before_all {
            state.gate = Arc::downgrade(event);
        }
        if self.options.out_of_order {
            if order.after_all {
                earlier.extend(state.unordered.live().filter(|event| !event.has_ended()));
                state.unordered.clear();
            }
            state.unordered.push(event);
        }
        earlier
    }

    /// Waits for every command so far.
    fn wait(&self) {
        let mut state = self.state.lock();
        state.unordered.retain(|event| !event.has_ended());
        let gate = state.gate.upgrade();
        let unfinished: Dependencies = state.unordered.live().chain(gate).collect();
        drop(state);
        // The latest goes first, so that one sleep usually covers all. Failures are in
        // `unreported`.
        for event in unfinished.iter().rev() {
            let _ = event.wait();
        }
    }

    /// Waits, and reports any command that failed for a reason other than its wait list.
    pub fn finish(&self) -> Result<()> {
        self.wait();
        self.gpu.check_alive()?;
        self.state.lock().unreported.take().map_or(Ok(()), Err)
    }

    /// Keeps a command's own failure for [`Self::finish`], since nobody may hold its event.
    pub(super) fn note_failure(&self, error: &Error) {
        if error.code != CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST && !self.gpu.is_lost() {
            tracing::warn!("a command failed: {error}");
            self.context.report_later(format!("a command failed: {error}"));
            self.state.lock().unreported.get_or_insert_with(|| error.clone());
        }
    }

    /// Whether the start and end of each command are needed.
    pub(super) fn is_timed(&self) -> bool {
        self.options.profiling || self.track.is_some() || ochre_analysis::settings().is_some()
    }

    /// The device's clock, or 0 if nobody needs it.
    pub(super) fn now(&self) -> u64 {
        if self.is_timed() { self.gpu.now() } else { 0 }
    }

    pub(super) fn trace(&self, event: &Event, command: &Command, ran: [u64; 2]) {
        if let Some(track) = self.track {
            let (category, name) = command.describe();
            let shift = trace::now().wrapping_sub(self.gpu.now());
            track.record(
                category,
                &name,
                ran.map(|time| time.wrapping_add(shift)),
                command.sizes(),
            );
        }
        if ochre_analysis::settings().is_some() {
            command.add_to_journal(ran[1].saturating_sub(ran[0]), event.command_type == PIECE);
        }
    }
}

/// A row of the trace for a new queue, if there is a trace.
fn new_track(gpu: &Gpu) -> Option<Track> {
    static TRACED_QUEUES: AtomicU32 = AtomicU32::new(0);
    if !trace::is_on() {
        return None;
    }
    let number = TRACED_QUEUES.fetch_add(1, Ordering::Relaxed) + 1;
    Some(Track::new(number, &format!("queue {number} on {}", gpu.processor())))
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.ring.leave();
    }
}
