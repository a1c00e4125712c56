//! How a ring's commands come to an end.
//!
//! To *retire* a command is to deliver its output, drop what it holds, and end its event. Commands
//! retire in the order in which they were written, a whole batch at a time.
//!
//! Each ring has a *watcher* thread, which is responsible for all of that. While the ring holds
//! commands, the watcher wakes once in each grace period and retires what has completed. If a
//! command from before that period is left, it sleeps on that command's signal. So every command
//! is retired soon after it completes, whatever the application does. After a whole period with
//! no commands the watcher goes to sleep for good, and the next command wakes it.
//!
//! Everything else here only makes that quicker:
//!
//! - A thread that waits for a command, or asks for its status, retires it without a hand-off.
//! - A thread that enqueues on a crowded ring retires what has completed, in passing.
//! - When a callback or a held command depends on a command, the watcher is told to *hurry*, and
//!   skips the grace period.

use std::sync::atomic::Ordering;
use std::time::Duration;

use super::pending::Unblocked;
use super::ring::{Batch, Entry, Ring, RingKind, State};
use super::ring_pool::RingPool;
use crate::error::Error;
use crate::lock::Guard;

/// An application that waits for its commands usually does so within this time. The watcher then
/// stays out of its way, and a stream of launches pays for no wake-ups.
const GRACE_PERIOD: Duration = Duration::from_millis(2);
/// Some GPUs move their read index lazily, so even an empty ring may have no room for a while.
const READ_INDEX_RETRY: Duration = Duration::from_micros(50);
const MOST_RETRIED: usize = 64;

/// What the watcher has been asked to do.
#[derive(Default)]
pub(super) struct Watch {
    /// False while the watcher sleeps with no time limit.
    is_awake: bool,
    /// It skips the grace period until the command with this number has retired.
    hurry_through: u64,
}

#[derive(Default)]
pub(super) struct Retirement {
    /// The batches and entries that are being retired. These are kept only for their capacity.
    batches: Vec<Batch>,
    entries: Vec<Entry>,
    /// The end time of the latest timed command.
    latest_end: u64,
}

impl Ring {
    /// The number of the oldest command that has not been retired.
    fn oldest(&self) -> u64 {
        self.retired.load(Ordering::Acquire) + 1
    }

    /// Makes sure that the watcher is awake, after a command has been added.
    pub fn watch(&self, mut state: Guard<'_, State>) {
        let was_awake = std::mem::replace(&mut state.watch.is_awake, true);
        drop(state);
        if !was_awake {
            self.watcher_needed.notify_one();
        }
    }

    /// Has the command retired as soon as it completes.
    pub fn hurry(&self, number: u64) {
        self.hurry_locked(self.state.lock(), number);
    }

    pub fn hurry_locked(&self, mut state: Guard<'_, State>, number: u64) {
        state.close_through(number);
        state.watch =
            Watch { is_awake: true, hurry_through: state.watch.hurry_through.max(number) };
        drop(state);
        self.watcher_needed.notify_one();
    }

    /// The watcher's whole life.
    pub fn keep_watch(&self) {
        let is_urgent = |state: &State| {
            state.watch.hurry_through >= self.oldest() || !state.overflow.is_empty()
        };
        loop {
            let mut state = self.state.lock();
            self.watcher_needed.wait_while(&mut state, |state| !state.watch.is_awake);
            let submitted_before = state.submitted;
            self.watcher_needed.wait_while_for(&mut state, GRACE_PERIOD, |state| !is_urgent(state));

            let oldest = self.oldest();
            let is_empty = oldest > state.submitted;
            if is_empty && !state.overflow.is_empty() {
                self.retry_overflow(state);
            } else if is_empty {
                state.watch.is_awake = state.submitted > submitted_before;
            } else if is_urgent(&state) || oldest <= submitted_before {
                drop(state);
                self.wait(oldest);
            }
        }
    }

    /// No retirement is coming that would let these commands try again.
    fn retry_overflow(&self, mut state: Guard<'_, State>) {
        let mut unblocked = Unblocked::default();
        state.admit(MOST_RETRIED, &mut unblocked);
        drop(state);
        unblocked.advance_all();
        if self.state.lock().entries.is_empty() && !self.gpu.is_lost() {
            std::thread::sleep(READ_INDEX_RETRY);
        }
    }

    /// Retires the command if it has completed, or makes sure that a later poll can.
    pub fn poll(&self, number: u64) {
        self.state.lock().close_through(number);
        self.retire();
    }

    /// Returns when the command's event has ended.
    pub fn wait(&self, number: u64) {
        let mut awaited = number;
        while self.oldest() <= number {
            if let Some(fence) = self.unfinished_fence_of(awaited) {
                fence.wait(self.gpu);
            }
            self.retire();
            // Without the barrier bit, it may have overtaken commands that must retire first.
            awaited = self.oldest();
        }
    }

    /// Waits for every command written so far.
    pub fn drain(&self) {
        let submitted = self.state.lock().submitted;
        self.wait(submitted);
    }

    /// Retires the batches that have completed, and advances the commands that this unblocks.
    pub fn retire(&self) {
        let mut unblocked = Unblocked::default();
        let loss = self.gpu.loss();
        self.retire_batches(self.retirement.lock(), loss, &mut unblocked);
        unblocked.advance_all();
    }

    /// Gives way to a thread that is retiring already.
    pub fn retire_in_passing(&self, unblocked: &mut Unblocked) {
        if let Some(retirement) = self.retirement.try_lock() {
            self.retire_batches(retirement, None, unblocked);
        }
    }

    fn retire_batches(
        &self,
        mut retirement: Guard<'_, Retirement>,
        loss: Option<&Error>,
        unblocked: &mut Unblocked,
    ) {
        let Retirement { batches, entries, latest_end } = &mut *retirement;
        let mut state = self.state.lock();
        let stopped_after = state.stopped_after;
        let count = match loss {
            Some(_) => state.batches.len(),
            // We set a stopped ring's signals ourselves, so they do not show what completed.
            None if stopped_after.is_some() => 0,
            None => state.batches.iter().take_while(|batch| batch.fence.is_done()).count(),
        };
        let has_failed = |batch: &Batch| batch.fence.signal.value() < 0;
        if loss.is_none()
            && state.writer.is_none()
            && state.batches.iter().take(count).any(has_failed)
        {
            // Packets that wait for that copy would never start.
            return self.gpu.lose("a DMA copy failed".into(), None);
        }
        batches.extend(state.batches.drain(..count));
        let Some(arena_end) = batches.last().map(|batch| batch.arena_end) else { return };
        let length = batches.iter().map(|batch| batch.length).sum();
        entries.extend(state.entries.drain(..length));
        // Other threads may submit while the commands end.
        drop(state);

        RingPool::of(self.gpu).copies.release_completed();
        let reported = entries.iter().filter(|entry| entry.command.reports()).count();
        let delivered = entries.iter().filter(|entry| entry.command.has_output()).count();
        let mut entries = entries.drain(..);
        for batch in batches.drain(..) {
            let has_completed = stopped_after.is_some_and(|completed| batch.last <= completed);
            let failure = loss.filter(|_| !has_completed);
            for entry in entries.by_ref().take(batch.length) {
                self.end(entry, &batch, failure, latest_end, unblocked);
            }
            self.retired.store(batch.last, Ordering::Release);
        }

        let mut state = self.state.lock();
        if let Some(writer) = &mut state.writer {
            writer.encoder.arena.tail = arena_end;
        }
        state.reporting -= reported;
        state.outputs -= delivered;
        if state.entries.is_empty() {
            state.activity = None;
        }
        // Each of the commands that just left makes room for about one.
        state.admit(length, unblocked);
    }

    fn end(
        &self,
        Entry { event, command, output, .. }: Entry,
        batch: &Batch,
        failure: Option<&Error>,
        latest_end: &mut u64,
        unblocked: &mut Unblocked,
    ) {
        let queue = event.command_queue();
        let outcome = match (failure, output) {
            (Some(failure), _) => Err(failure.clone()),
            (None, Some(output)) => command.deliver(output, &queue.context),
            (None, None) => Ok(()),
        };
        let mut ran = None;
        if queue.is_timed() && outcome.is_ok() {
            // A timed command always closes its batch, so the signal's times are its own.
            let times = self.times_of(batch, latest_end);
            queue.trace(&event, &command, times);
            ran = Some(times);
        }
        // An application that sees the event end can count on the command's memory being free.
        drop(command);
        event.end(outcome, ran, unblocked);
    }

    /// When the batch's last packet started and ended. The clock is only fitted to the host's, so
    /// the times are kept from passing the present, or the end of a command that it waited for.
    fn times_of(&self, batch: &Batch, latest_end: &mut u64) -> [u64; 2] {
        let now = self.gpu.now();
        let times = match self.kind {
            RingKind::Packets(_) => batch.fence.signal.packet_times(self.gpu.agent),
            RingKind::Dma { .. } => batch.fence.signal.copy_times(),
        };
        let [start, end] = times.unwrap_or([now; 2]).map(|time| time.min(now));
        let start = if batch.was_ordered { start.max(*latest_end) } else { start };
        *latest_end = end.max(start).max(*latest_end);
        [start, end.max(start)]
    }
}
