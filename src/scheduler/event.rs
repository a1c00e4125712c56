//! Events: the state of a command, as applications and later commands see it.

use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use opencl_sys::{
    CL_COMMAND_GL_FENCE_SYNC_OBJECT_KHR, CL_COMMAND_USER, CL_COMPLETE, CL_QUEUED, CL_RUNNING,
    CL_SUBMITTED,
};
use smallvec::SmallVec;

use super::Queue;
use super::pending::{Pending, Unblocked};
use super::ring::RingPosition;
use crate::attachment::Attachment;
use crate::error::{Error, Result};
use crate::lock::{Condvar, Guard, Mutex, Rank};
use crate::memory::Context;

/// Profiling times, in nanoseconds on the device's clock.
#[derive(Clone, Copy, Debug, Default)]
pub struct Times {
    pub queued: u64,
    pub submitted: u64,
    pub started: u64,
    pub ended: u64,
    /// When the kernels that it enqueued had ended too.
    pub completed: u64,
}

/// It gets the event and the status to report.
type Callback = Box<dyn FnOnce(&Arc<Event>, i32) + Send>;

/// The statuses that a callback may wait for, in the order in which they are reached.
const TRIGGERS: [i32; 3] = [CL_SUBMITTED, CL_RUNNING, CL_COMPLETE];

#[derive(Default)]
struct State {
    /// The commands that this one holds back.
    held: SmallVec<[Box<Pending>; 1]>,
    /// Those not yet called, for each of the [`TRIGGERS`].
    callbacks: Option<Box<[Vec<Callback>; 3]>>,
    times: Times,
    error: Option<Box<Error>>,
    /// The earlier command with which this one is profiled as a whole.
    first: Option<Arc<Event>>,
    /// The dependency that last held its command back.
    obstacle: Weak<Event>,
}

enum Origin {
    User(Arc<Context>),
    Queue(Arc<Queue>),
}

pub struct Event {
    /// The `cl_command_type`.
    pub command_type: u32,
    /// The execution status. It only falls, and only while `state` is locked.
    status: AtomicI32,
    /// Set when the command is written to a ring, also while `state` is locked.
    position: OnceLock<RingPosition>,
    state: Mutex<State>,
    /// Notified when the status changes.
    progress: Condvar,
    pub attachment: Attachment,
    origin: Origin,
}

impl Event {
    fn new(command_type: u32, status: i32, times: Times, origin: Origin) -> Arc<Self> {
        Arc::new(Self {
            command_type,
            status: status.into(),
            position: OnceLock::new(),
            state: Mutex::new(Rank::Event, State { times, ..State::default() }),
            progress: Condvar::new(),
            attachment: Attachment::default(),
            origin,
        })
    }

    pub fn new_user(context: &Arc<Context>) -> Arc<Self> {
        Self::new(CL_COMMAND_USER, CL_SUBMITTED, Times::default(), Origin::User(context.clone()))
    }

    /// An event that completes when a sync object of the context's OpenGL is signalled.
    pub fn from_gl_fence(context: &Arc<Context>, fence: usize) -> Result<Arc<Self>> {
        let group = context.sharing()?.group.clone();
        group.follow(fence)?;
        let origin = Origin::User(context.clone());
        let event =
            Self::new(CL_COMMAND_GL_FENCE_SYNC_OBJECT_KHR, CL_SUBMITTED, Times::default(), origin);
        let awaited = event.clone();
        context.callbacks.run_beside(move || {
            let mut unblocked = Unblocked::default();
            awaited.end(group.finish().map_err(Error::from), None, &mut unblocked);
            unblocked.advance_all();
        });
        Ok(event)
    }

    pub(super) fn new_command(queue: &Arc<Queue>, command_type: u32) -> Arc<Self> {
        let times = Times { queued: queue.now(), ..Times::default() };
        Self::new(command_type, CL_QUEUED, times, Origin::Queue(queue.clone()))
    }

    pub fn context(&self) -> &Arc<Context> {
        match &self.origin {
            Origin::User(context) => context,
            Origin::Queue(queue) => &queue.context,
        }
    }

    /// `None` for a user event, and for one of OpenGL's.
    pub fn queue(&self) -> Option<&Arc<Queue>> {
        match &self.origin {
            Origin::User(_) => None,
            Origin::Queue(queue) => Some(queue),
        }
    }

    /// For an event that is known to be a command's.
    pub(super) fn command_queue(&self) -> &Arc<Queue> {
        self.queue().expect("a command's event has a queue")
    }

    /// The status as last recorded, which may lag behind the device.
    pub(super) fn known_status(&self) -> i32 {
        self.status.load(Ordering::Acquire)
    }

    pub(super) fn has_ended(&self) -> bool {
        self.known_status() <= CL_COMPLETE
    }

    /// Its place on a ring, from when it is written there until it ends.
    pub(super) fn position(&self) -> Option<RingPosition> {
        self.position.get().copied().filter(|_| !self.has_ended())
    }

    /// Asks the device, so that an application that polls sees the end as soon as it happens.
    pub fn status(&self) -> i32 {
        if let Some(position) = self.position() {
            position.ring.poll(position.number);
        }
        self.known_status()
    }

    /// Waits for the end. If that is a failure, the result says why.
    pub fn wait(&self) -> Result<()> {
        let is_on_host = || self.position.get().is_none() && !self.has_ended();
        if is_on_host() {
            self.progress.wait_while(&mut self.state.lock(), |_| is_on_host());
        }
        if let Some(position) = self.position() {
            position.ring.wait(position.number);
        }
        self.failure().map_or(Ok(()), Err)
    }

    /// Waits for the end, but not while that depends on a user event. The caller may be the very
    /// thread that is to set it.
    pub fn wait_unless_held_by_user(self: &Arc<Self>) {
        const RECHECK: Duration = Duration::from_millis(2);
        let is_on_host = || self.position.get().is_none() && !self.has_ended();
        while is_on_host() {
            let obstacle = |event: &Arc<Self>| event.state.lock().obstacle.upgrade();
            let chain = std::iter::successors(Some(self.clone()), obstacle);
            if chain.take_while(|it| !it.has_ended()).any(|it| it.command_type == CL_COMMAND_USER) {
                return;
            }
            self.progress.wait_while_for(&mut self.state.lock(), RECHECK, |_| is_on_host());
        }
        // A failure shows in the event's status.
        let _ = self.wait();
    }

    pub(super) fn note_obstacle(&self, obstacle: &Arc<Self>) {
        self.state.lock().obstacle = Arc::downgrade(obstacle);
    }

    pub(super) fn failure(&self) -> Option<Error> {
        if self.known_status() >= CL_COMPLETE {
            return None;
        }
        self.state.lock().error.as_deref().cloned()
    }

    pub fn times(&self) -> Result<Times> {
        ensure!(
            self.queue().is_some_and(|queue| queue.options.profiling),
            CL_PROFILING_INFO_NOT_AVAILABLE,
            "the event is not from a queue with profiling enabled"
        );
        let is_complete = self.status() == CL_COMPLETE;
        ensure!(is_complete, CL_PROFILING_INFO_NOT_AVAILABLE, "the command has not completed");
        let state = self.state.lock();
        let (times, first) = (state.times, state.first.clone());
        drop(state);
        let first = first.map_or(Ok(times), |first| first.times())?;
        let (ended, completed) =
            (times.ended.max(first.ended), times.completed.max(first.completed));
        Ok(Times { ended, completed, ..first })
    }

    /// When its command started and ended, if its queue is timed.
    pub(super) fn ran(&self) -> [u64; 2] {
        let times = self.state.lock().times;
        [times.started, times.ended]
    }

    /// Says when its kernel itself ran. The time that its job takes then counts as the children's.
    pub(super) fn set_own_run(&self, [started, ended]: [u64; 2]) {
        let times = &mut self.state.lock().times;
        (times.started, times.ended) = (started, ended);
    }

    /// Makes its profiling times start with those of an earlier command.
    pub(super) fn count_from(&self, first: Arc<Event>) {
        self.state.lock().first = Some(first);
    }

    /// Adds `callback` to the context's callbacks when the status is `trigger` or past it.
    pub fn on_status(
        self: &Arc<Self>,
        trigger: i32,
        callback: impl FnOnce(&Arc<Event>, i32) + Send + 'static,
    ) -> Result<()> {
        let Some(index) = TRIGGERS.iter().position(|known| *known == trigger) else {
            refuse!(CL_INVALID_VALUE, "{trigger} is not CL_SUBMITTED, CL_RUNNING or CL_COMPLETE");
        };
        self.state.lock().callbacks.get_or_insert_default()[index].push(Box::new(callback));
        if self.known_status() <= trigger {
            self.queue_due_callbacks();
        } else {
            self.hurry();
        }
        Ok(())
    }

    /// Call it with the event and its ring unlocked, after a change of status.
    ///
    /// Which callbacks are due is decided on the callback thread. So they run in the order of their
    /// triggers, even when two threads change the status in quick succession.
    pub(super) fn queue_due_callbacks(self: &Arc<Self>) {
        let event = self.clone();
        self.context().callbacks.push(move || {
            let status = event.known_status();
            for (index, trigger) in TRIGGERS.into_iter().enumerate() {
                for callback in event.take_callbacks(index, status) {
                    callback(&event, if status < CL_COMPLETE { status } else { trigger });
                }
            }
        });
    }

    fn take_callbacks(&self, index: usize, status: i32) -> Vec<Callback> {
        match &mut self.state.lock().callbacks {
            Some(callbacks) if status <= TRIGGERS[index] => std::mem::take(&mut callbacks[index]),
            _ => Vec::new(),
        }
    }

    /// Has the command retired as soon as it completes, if it is on a ring.
    fn hurry(&self) {
        if let Some(position) = self.position() {
            position.ring.hurry(position.number);
        }
    }

    pub fn set_user_status(self: &Arc<Self>, status: i32) -> Result<()> {
        ensure!(
            self.command_type == CL_COMMAND_USER,
            CL_INVALID_EVENT,
            "the event is not a user event"
        );
        let outcome = match status {
            CL_COMPLETE => Ok(()),
            ..CL_COMPLETE => {
                Err(Error { code: status, message: format!("a user event was set to {status}") })
            }
            _ => {
                refuse!(CL_INVALID_VALUE, "the status {status} is neither CL_COMPLETE nor negative")
            }
        };
        let mut unblocked = Unblocked::default();
        let is_first = self.end(outcome, None, &mut unblocked);
        ensure!(is_first, CL_INVALID_OPERATION, "the user event's status was set before");
        unblocked.advance_all();
        Ok(())
    }

    /// Holds `pending` until this event's status changes. Gives it back if it need not wait any
    /// more, since the status may have changed after the caller looked.
    pub(super) fn hold(&self, pending: Box<Pending>) -> Option<Box<Pending>> {
        let mut state = self.state.lock();
        if self.has_ended() || pending.can_follow(self) {
            return Some(pending);
        }
        state.held.push(pending);
        drop(state);
        self.hurry();
        None
    }

    /// Records that the command is on its ring, which is still locked. Returns whether there are
    /// callbacks, which the caller must queue after unlocking.
    pub(super) fn submitted(
        &self,
        position: RingPosition,
        now: u64,
        unblocked: &mut Unblocked,
    ) -> bool {
        let mut state = self.state.lock();
        self.position.get_or_init(|| position);
        state.times.submitted = now;
        self.change_status(CL_SUBMITTED, state, unblocked)
    }

    /// Records that the host is carrying the command out.
    pub(super) fn start_on_host(self: &Arc<Self>, now: u64) {
        let mut state = self.state.lock();
        state.times.submitted = now;
        self.status.store(CL_RUNNING, Ordering::Release);
        let has_callbacks = state.callbacks.is_some();
        drop(state);
        if has_callbacks {
            self.queue_due_callbacks();
        }
    }

    /// Ends the event. `ran` is when the command started and ended. Returns false, and does
    /// nothing, if the event had ended before.
    pub(super) fn end(
        self: &Arc<Self>,
        outcome: Result<()>,
        ran: Option<[u64; 2]>,
        unblocked: &mut Unblocked,
    ) -> bool {
        let mut state = self.state.lock();
        if self.has_ended() {
            return false;
        }
        if let Some(whole) = ran {
            let times = &mut state.times;
            let [started, ended] =
                if times.ended > 0 { [times.started, times.ended] } else { whole };
            // The GPU's clock is only fitted to the host's, so the order must be enforced.
            times.submitted = times.submitted.max(times.queued);
            times.started = started.max(times.submitted);
            times.ended = times.started + ended.saturating_sub(started);
            times.completed = times.ended + whole[1].saturating_sub(ended);
        }
        state.error = outcome.err().map(Box::new);
        let status = state.error.as_ref().map_or(CL_COMPLETE, |error| error.code);
        if self.change_status(status, state, unblocked) {
            self.queue_due_callbacks();
        }
        true
    }

    /// Lets go of the held commands, the waiting threads and the lock. Returns whether there are
    /// callbacks.
    fn change_status(
        &self,
        status: i32,
        mut state: Guard<'_, State>,
        unblocked: &mut Unblocked,
    ) -> bool {
        self.status.store(status, Ordering::Release);
        if !state.held.is_empty() {
            unblocked.extend(std::mem::take(&mut state.held));
        }
        let has_callbacks = state.callbacks.is_some();
        drop(state);
        self.progress.notify_all();
        has_callbacks
    }
}
