//! Events: the state of a command as applications and later commands see it.

use std::sync::atomic::{AtomicI32, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use opencl_sys::{CL_COMMAND_USER, CL_COMPLETE, CL_QUEUED, CL_RUNNING, CL_SUBMITTED};
use smallvec::SmallVec;

use super::pending::{Pending, Released};
use super::{Queue, Ring};
use crate::{Attachment, BriefLock, Context, Error, Result};

/// Profiling times, in nanoseconds on the device's clock.
#[derive(Clone, Copy, Debug, Default)]
pub struct Times {
    pub queued: u64,
    pub submitted: u64,
    pub started: u64,
    pub ended: u64,
}

/// A command's place on a ring.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub ring: &'static Ring,
    pub sequence: u64,
    /// Whether a command on the same device may be submitted before this one completes.
    pub may_be_followed: bool,
}

/// A status, and what to call with the event and the status to report once it is reached.
type Callback = (i32, Box<dyn FnOnce(&Arc<Event>, i32) + Send>);

#[derive(Default)]
struct State {
    /// The commands that are held back by this one.
    parked: SmallVec<[Box<Pending>; 1]>,
    callbacks: Vec<Callback>,
    times: Times,
    error: Option<Box<Error>>,
    /// The earlier command with which this one is profiled as a whole.
    first: Option<Arc<Event>>,
    /// What threads sleep on until it gets a slot or ends.
    moved: Option<Arc<OnceLock<()>>>,
}

enum Owner {
    User(Arc<Context>),
    Queue(Arc<Queue>),
}

pub struct Event {
    /// The `cl_command_type`.
    pub command_type: u32,
    /// The execution status. It only falls, and only with `state` locked.
    status: AtomicI32,
    /// Its number on its queue's ring, doubled, plus 1 if it may be followed. 0 until it has one.
    slot: AtomicU64,
    state: BriefLock<State>,
    pub attachment: Attachment,
    owner: Owner,
}

impl Event {
    fn new(command_type: u32, status: i32, times: Times, owner: Owner) -> Arc<Self> {
        Arc::new(Self {
            command_type,
            status: status.into(),
            slot: 0.into(),
            state: BriefLock::new(State { times, ..State::default() }),
            attachment: Attachment::default(),
            owner,
        })
    }

    pub fn new_user(context: &Arc<Context>) -> Arc<Self> {
        Self::new(CL_COMMAND_USER, CL_SUBMITTED, Times::default(), Owner::User(context.clone()))
    }

    pub(super) fn new_command(queue: &Arc<Queue>, command_type: u32) -> Arc<Self> {
        Self::new(
            command_type,
            CL_QUEUED,
            Times { queued: queue.now(), ..Times::default() },
            Owner::Queue(queue.clone()),
        )
    }

    pub fn context(&self) -> &Arc<Context> {
        match &self.owner {
            Owner::User(context) => context,
            Owner::Queue(queue) => &queue.context,
        }
    }

    /// `None` for a user event.
    pub fn queue(&self) -> Option<&Arc<Queue>> {
        match &self.owner {
            Owner::User(_) => None,
            Owner::Queue(queue) => Some(queue),
        }
    }

    /// The status as last recorded, which may lag behind the device.
    pub(super) fn known_status(&self) -> i32 {
        self.status.load(Ordering::Acquire)
    }

    pub(super) fn has_ended(&self) -> bool {
        self.known_status() <= CL_COMPLETE
    }

    pub(super) fn slot(&self) -> Option<Slot> {
        let packed = self.slot.load(Ordering::Acquire);
        let ring = self.queue().filter(|_| packed != 0)?.ring;
        Some(Slot { ring, sequence: packed >> 1, may_be_followed: packed & 1 != 0 })
    }

    /// Asks the device. Polling this is enough to see the command complete.
    pub fn status(&self) -> i32 {
        if let Some(slot) = self.slot().filter(|_| !self.has_ended()) {
            slot.ring.poll(slot.sequence);
        }
        self.known_status()
    }

    /// Waits for the end. If that is a failure, the result says why.
    pub fn wait(&self) -> Result<()> {
        let is_held = || !self.has_ended() && self.slot().is_none();
        if is_held() {
            let mut state = self.state.lock();
            let moved = is_held().then(|| state.moved.get_or_insert_default().clone());
            drop(state);
            moved.inspect(|moved| *moved.wait());
        }
        if let Some(slot) = self.slot().filter(|_| !self.has_ended()) {
            slot.ring.wait(slot.sequence);
        }
        self.failure().map_or(Ok(()), Err)
    }

    pub(super) fn failure(&self) -> Option<Error> {
        (self.known_status() < CL_COMPLETE).then(|| self.state.lock().error.as_deref().cloned())?
    }

    pub fn times(&self) -> Result<Times> {
        let is_profiled = self.queue().is_some_and(|queue| queue.options.profiling);
        ensure!(
            is_profiled,
            CL_PROFILING_INFO_NOT_AVAILABLE,
            "the event is not from a queue with profiling enabled"
        );
        ensure!(
            self.status() == CL_COMPLETE,
            CL_PROFILING_INFO_NOT_AVAILABLE,
            "the command has not completed"
        );
        let state = self.state.lock();
        let (times, first) = (state.times, state.first.clone());
        drop(state);
        let first = first.map_or(Ok(times), |first| first.times())?;
        Ok(Times { ended: times.ended.max(first.ended), ..first })
    }

    pub(super) fn count_from(&self, first: Arc<Event>) {
        self.state.lock().first = Some(first);
    }

    /// Runs `callback` on the callback thread when the status is `trigger` or past it.
    pub fn on_status(
        self: &Arc<Self>,
        trigger: i32,
        callback: impl FnOnce(&Arc<Event>, i32) + Send + 'static,
    ) {
        let mut state = self.state.lock();
        state.callbacks.push((trigger, Box::new(callback)));
        self.call_back(&mut state);
        let is_waiting = !state.callbacks.is_empty();
        drop(state);
        if let Some(slot) = self.slot().filter(|_| is_waiting) {
            slot.ring.watch(slot.sequence);
        }
    }

    /// Hands the callbacks that are due to their thread, earliest status first.
    fn call_back(self: &Arc<Self>, state: &mut State) {
        if state.callbacks.is_empty() {
            return;
        }
        let status = self.known_status();
        let mut due: Vec<_> =
            state.callbacks.extract_if(.., |(trigger, _)| status <= *trigger).collect();
        due.sort_by_key(|(trigger, _)| -trigger);
        for (trigger, callback) in due {
            let event = self.clone();
            crate::call_back(move || {
                callback(&event, if status < CL_COMPLETE { status } else { trigger })
            });
        }
    }

    pub fn set_user_status(self: &Arc<Self>, status: i32) -> Result<()> {
        ensure!(self.queue().is_none(), CL_INVALID_EVENT, "the event is not a user event");
        ensure!(
            status <= CL_COMPLETE,
            CL_INVALID_VALUE,
            "the status {status} is neither CL_COMPLETE nor negative"
        );
        let message = || format!("a user event was set to {status}");
        let outcome = if status == CL_COMPLETE {
            Ok(())
        } else {
            Err(Error { code: status, message: message() })
        };
        let mut released = Released::default();
        ensure!(
            self.end(outcome, None, &mut released),
            CL_INVALID_OPERATION,
            "the user event's status was set before"
        );
        released.advance_all();
        Ok(())
    }

    /// Holds `pending` here until this event gets a slot or ends. If `can_go` has come true, gives
    /// it back.
    pub(super) fn park(
        &self,
        pending: Box<Pending>,
        can_go: impl FnOnce(&Pending) -> bool,
    ) -> Option<Box<Pending>> {
        let mut state = self.state.lock();
        if self.has_ended() || can_go(&pending) {
            return Some(pending);
        }
        state.parked.push(pending);
        drop(state);
        if let Some(slot) = self.slot() {
            slot.ring.watch(slot.sequence);
        }
        None
    }

    /// Records the slot, with the ring still locked. Returns whether a callback needs someone to
    /// watch it.
    pub(super) fn place(
        self: &Arc<Self>,
        slot: Slot,
        submitted: u64,
        released: &mut Released,
    ) -> bool {
        let mut state = self.state.lock();
        self.slot.store(slot.sequence << 1 | u64::from(slot.may_be_followed), Ordering::Release);
        state.times.submitted = submitted;
        self.move_to(CL_SUBMITTED, &mut state, released);
        !state.callbacks.is_empty()
    }

    /// Records that the CPU is carrying the command out.
    pub(super) fn start_on_host(self: &Arc<Self>, now: u64) {
        let mut state = self.state.lock();
        state.times.submitted = now;
        self.status.store(CL_RUNNING, Ordering::Release);
        self.call_back(&mut state);
    }

    /// Ends the event, with the times at which the command started and ended. False if it had ended
    /// before.
    pub(super) fn end(
        self: &Arc<Self>,
        outcome: Result<()>,
        ran: Option<[u64; 2]>,
        released: &mut Released,
    ) -> bool {
        let mut state = self.state.lock();
        if self.has_ended() {
            return false;
        }
        if let Some([started, ended]) = ran {
            // The GPU's clock is only fitted to the host's, so the order is enforced.
            let times = &mut state.times;
            times.submitted = times.submitted.max(times.queued);
            times.started = started.max(times.submitted);
            times.ended = times.started + ended.saturating_sub(started);
        }
        state.error = outcome.err().map(Box::new);
        self.move_to(
            state.error.as_ref().map_or(CL_COMPLETE, |error| error.code),
            &mut state,
            released,
        );
        true
    }

    fn move_to(self: &Arc<Self>, status: i32, state: &mut State, released: &mut Released) {
        self.status.store(status, Ordering::Release);
        self.call_back(state);
        if !state.parked.is_empty() {
            released.extend(state.parked.drain(..));
        }
        if let Some(moved) = state.moved.take() {
            moved.get_or_init(|| ());
        }
    }
}
