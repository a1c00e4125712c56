//! How a ring's commands come to an end.
//!
//! Whoever waits retires: there is no hand-off. A background thread does it only for commands that
//! something depends on while nobody may be waiting, such as a callback or a command held on the
//! host.

use std::sync::atomic::Ordering;
use std::time::Duration;

use parking_lot::MutexGuard;

use super::pending::Released;
use super::ring::{Batch, Entry, Ring, State};
use crate::Error;

/// How soon a command tries again when the ring is empty but the GPU has not yet moved its read
/// index.
const READ_INDEX_RETRY: Duration = Duration::from_micros(50);
const MOST_RETRIED: usize = 64;

#[derive(Default)]
pub(super) struct Retirement {
    /// These two are kept for their capacity.
    batches: Vec<Batch>,
    entries: Vec<Entry>,
    latest_end: u64,
}

impl Ring {
    /// Makes sure that the command will be seen to complete, and retires what has.
    pub(super) fn poll(&'static self, sequence: u64) {
        if self.gpu.faults_go_unreported() {
            // Only a waiter can tell that nothing completes any more.
            self.watch(sequence);
        }
        self.state.lock().batch_of(sequence);
        self.retire();
    }

    /// Returns when the command's event has ended.
    pub(super) fn wait(&'static self, sequence: u64) {
        // Where a long wait counts as a fault, each batch is timed by itself.
        let mut awaited = if self.gpu.faults_go_unreported() {
            self.retired.load(Ordering::Acquire) + 1
        } else {
            sequence
        };
        while self.retired.load(Ordering::Acquire) < sequence {
            if let Some(fence) = self.fence_after(awaited) {
                fence.wait();
            }
            self.retire();
            // Without the barrier bit, it may have overtaken commands that must retire first.
            awaited = self.retired.load(Ordering::Acquire) + 1;
        }
    }

    /// Waits for every command written so far.
    pub fn drain(&'static self) {
        let submitted = self.state.lock().submitted;
        self.wait(submitted);
    }

    /// Ends the events of the batches that have completed, and submits what that frees. The caller
    /// holds no lock.
    pub fn retire(&'static self) {
        let mut released = Released::default();
        let loss = self.gpu.loss();
        self.retire_batches(self.retirement.lock(), loss, &mut released);
        released.advance_all();
    }

    /// Keeps a busy ring's memory in use low. It gives way to a thread that is retiring already.
    pub(super) fn retire_in_passing(&'static self, released: &mut Released) {
        if let Some(retirement) = self.retirement.try_lock() {
            self.retire_batches(retirement, None, released);
        }
    }

    fn retire_batches(
        &self,
        mut retirement: MutexGuard<'_, Retirement>,
        loss: Option<&Error>,
        released: &mut Released,
    ) {
        let Retirement { batches, entries, latest_end } = &mut *retirement;
        let mut state = self.state.lock();
        let stopped_after = state.stopped_after;
        // A stopped ring's signals were set by us, so only a caller that knows of the loss may go
        // on.
        let has_ended =
            |batch: &&Batch| loss.is_some() || stopped_after.is_none() && batch.fence.is_done();
        let count = state.batches.iter().take_while(has_ended).count();
        batches.extend(state.batches.drain(..count));
        let Some(arena_end) = batches.last().map(|batch| batch.arena_end) else { return };
        let length = batches.iter().map(|batch| batch.length).sum();
        entries.extend(state.entries.drain(..length));
        let printed = entries.iter().filter(|entry| entry.command.prints()).count();
        MutexGuard::unlocked(&mut state, || {
            let mut entries = entries.drain(..);
            for batch in batches.iter() {
                let failure =
                    loss.filter(|_| stopped_after.is_none_or(|completed| batch.last > completed));
                self.end_batch(
                    batch,
                    entries.by_ref().take(batch.length),
                    failure,
                    latest_end,
                    released,
                );
            }
        });
        batches.drain(..).for_each(|batch| state.recycle(batch.fence));
        state.encoder.arena.tail = arena_end;
        state.printf_buffers -= printed;
        if state.entries.is_empty() {
            state.activity = None;
        }
        // Each of the commands that just left makes room for about one.
        state.admit(length, released);
    }

    fn end_batch(
        &self,
        batch: &Batch,
        entries: impl Iterator<Item = Entry>,
        failure: Option<&Error>,
        latest_end: &mut u64,
        released: &mut Released,
    ) {
        for Entry { event, command, output, .. } in entries {
            let Some(queue) = event.queue() else { continue };
            let outcome = failure.cloned().map_or_else(|| output.deliver(&command, queue), Err);
            // A timed command always ends its batch, so the signal's times are its own.
            let ran =
                (queue.is_timed() && outcome.is_ok()).then(|| self.times_of(batch, latest_end));
            if let Some(ran) = ran {
                queue.trace(&command, ran);
            }
            // First, so that an application that sees the event end can count on the memory being
            // free.
            drop(command);
            event.end(outcome, ran, released);
        }
        self.retired.store(batch.last, Ordering::Release);
    }

    fn times_of(&self, batch: &Batch, latest_end: &mut u64) -> [u64; 2] {
        let now = self.gpu.now();
        let [start, end] = batch
            .fence
            .signal()
            .packet_times(self.gpu.agent)
            .unwrap_or([now; 2])
            .map(|time| time.min(now));
        let start = if batch.was_ordered { start.max(*latest_end) } else { start };
        *latest_end = end.max(start).max(*latest_end);
        [start, end.max(start)]
    }

    /// Has the command retired as soon as it completes.
    pub(super) fn watch(&'static self, sequence: u64) {
        self.wake_watcher(self.state.lock(), sequence);
    }

    pub fn watch_all(&'static self) {
        self.watch(u64::MAX);
    }

    pub(super) fn wake_watcher(&'static self, mut state: MutexGuard<'_, State>, sequence: u64) {
        let sequence = sequence.min(state.submitted);
        if state.batch_of(sequence).is_none()
            && state.waiting.is_empty()
            && state.entries.is_empty()
        {
            return;
        }
        state.watched = state.watched.max(sequence);
        drop(state);
        self.watcher_needed.notify_one();
    }

    pub(super) fn keep_watch(&'static self) {
        loop {
            let mut state = self.state.lock();
            let next = || self.retired.load(Ordering::Acquire) + 1;
            self.watcher_needed
                .wait_while(&mut state, |state| state.watched < next() && state.waiting.is_empty());
            let next = next();
            if next <= state.submitted {
                drop(state);
                self.wait(next);
            } else {
                // Nothing in flight will make room for these, so they try again by themselves.
                let mut released = Released::default();
                state.admit(MOST_RETRIED, &mut released);
                drop(state);
                released.advance_all();
                if self.is_stalled() {
                    std::thread::sleep(READ_INDEX_RETRY);
                }
            }
        }
    }

    fn is_stalled(&self) -> bool {
        let state = self.state.lock();
        state.entries.is_empty() && !state.waiting.is_empty() && !self.gpu.is_lost()
    }
}
