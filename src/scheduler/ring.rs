//! A hardware ring that several command queues share, and how commands are written to it.
//!
//! Commands are numbered in order, and grouped into batches. Only a batch's last packet has a
//! signal. It releases at system scope, and has the barrier bit unless it is the whole batch, so
//! its signal speaks for all of the batch.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{self, AtomicU64, AtomicUsize};

use ochre_hsa::{Apertures, Ordering, Priority, Scope};
use parking_lot::{Condvar, Mutex};
use smallvec::SmallVec;

use super::arena::{ARENA_SIZE, Position};
use super::encode::{Encoded, Encoder, Output, Refusal};
use super::event::Slot;
use super::fence::Fence;
use super::pending::{Pending, Predecessors, Released};
use super::{Command, Event, OUTSIDE_WRITES};
use crate::device::{Activity, Placement};
use crate::{Gpu, Result, workers};

const RING_SIZE: u32 = 4096;
/// Bounds the signals in use: a process has 4,096 that can interrupt.
const MOST_BATCHES: usize = 128;
/// A longer batch would hold on to memory that its first commands no longer need.
const LONGEST_BATCH: usize = 64;
/// So many batches retire together on a ring that nobody waits for, which costs less than one by
/// one.
const RETIRED_IN_PASSING: usize = 5;
const MOST_PRINTF_BUFFERS: usize = 8;

/// A command that has been written to the ring.
pub(super) struct Entry {
    pub event: Arc<Event>,
    pub command: Command,
    pub output: Output<'static>,
    /// Kept until the packets that wait for them have run.
    _awaited: SmallVec<[Arc<Fence>; 1]>,
}

pub(super) struct Batch {
    pub fence: Arc<Fence>,
    /// The number of its last command.
    pub last: u64,
    pub length: usize,
    pub arena_end: Position,
    /// Whether its last packet waited for all before it.
    pub was_ordered: bool,
}

pub(super) struct State {
    queue: ochre_hsa::Queue,
    pub encoder: Encoder<'static>,
    pub entries: VecDeque<Entry>,
    pub batches: VecDeque<Batch>,
    /// The fence for the commands after the last batch. It is got beforehand, so that closing them
    /// cannot fail.
    open_fence: Option<Arc<Fence>>,
    open_length: usize,
    /// Fences of retired batches, which cost less to use again than the device's pooled signals.
    spare_fences: Vec<Arc<Fence>>,
    /// Held while there are entries.
    pub activity: Option<Activity>,
    /// The number of the last command written.
    pub submitted: u64,
    /// Commands that found no room.
    pub waiting: VecDeque<Box<Pending>>,
    pub printf_buffers: usize,
    outside_writes_acquired: u64,
    /// The background thread retires commands up to this number.
    pub watched: u64,
    /// Once the device is lost: the number of the last command that had completed.
    pub stopped_after: Option<u64>,
}

pub(crate) struct Ring {
    pub gpu: &'static Gpu,
    pub priority: Priority,
    users: AtomicUsize,
    pub(super) state: Mutex<State>,
    /// Held while commands retire, so that their events end in order.
    pub(super) retirement: Mutex<super::retire::Retirement>,
    /// The number of the last command whose event has ended.
    pub(super) retired: AtomicU64,
    pub(super) watcher_needed: Condvar,
}

impl Ring {
    /// Rings last as long as the process: creating one is slow, and there are few.
    pub fn new(gpu: &'static Gpu, priority: Priority) -> Result<&'static Self> {
        // Now, while a failure can still be an error code. Held commands would never run without
        // this thread.
        let (to_watcher, new_ring) = crossbeam::channel::bounded(1);
        workers::spawn("ochre-ring", move || new_ring.recv().map_or((), Self::keep_watch))?;
        let kernargs = gpu.try_allocate(Placement::Kernarg, ARENA_SIZE)?;
        let on_error = move |cause| gpu.lose(format!("queue error ({cause})"), None);
        let queue = ochre_hsa::Queue::new(
            gpu.agent,
            RING_SIZE.min(gpu.properties.max_queue_size),
            priority,
            on_error,
        )?;
        let state = State {
            encoder: Encoder::new(Box::leak(Box::new(kernargs)), queue.apertures()),
            queue,
            entries: VecDeque::new(),
            batches: VecDeque::new(),
            open_fence: None,
            open_length: 0,
            spare_fences: Vec::new(),
            activity: None,
            submitted: 0,
            waiting: VecDeque::new(),
            printf_buffers: 0,
            outside_writes_acquired: 0,
            watched: 0,
            stopped_after: None,
        };
        let ring = &*Box::leak(Box::new(Self {
            gpu,
            priority,
            users: 0.into(),
            state: state.into(),
            retirement: Mutex::default(),
            retired: 0.into(),
            watcher_needed: Condvar::new(),
        }));
        let _ = to_watcher.send(ring);
        Ok(ring)
    }

    pub fn users(&self) -> usize {
        self.users.load(atomic::Ordering::Relaxed)
    }

    pub fn join(&self) {
        self.users.fetch_add(1, atomic::Ordering::Relaxed);
    }

    pub fn leave(&self) {
        self.users.fetch_sub(1, atomic::Ordering::Relaxed);
    }

    pub(super) fn apertures(&self) -> Apertures {
        self.state.lock().encoder.apertures
    }

    /// The most commands to write at once. The GPU can work on one such piece while the next waits
    /// for room.
    pub(super) fn longest_replay(&self) -> usize {
        self.state.lock().queue.size() / 4
    }

    /// Writes the command's packets or, if there is no room, keeps it until there is.
    pub(super) fn submit(
        &'static self,
        pending: Pending,
        predecessors: Predecessors,
        released: &mut Released,
    ) {
        let mut state = self.state.lock();
        let arena_head = state.encoder.arena.head;
        let encoded = match state.prepare(self.gpu, &pending, &predecessors) {
            Ok(encoded) => encoded,
            Err(refusal) => {
                state.encoder.arena.head = arena_head;
                return match refusal {
                    Refusal::NoRoom => {
                        state.waiting.push_back(Box::new(pending));
                        self.wake_watcher(state, u64::MAX);
                    }
                    Refusal::Failed(error) => {
                        drop(state);
                        pending.fail(self.gpu.loss().cloned().unwrap_or(error), released);
                    }
                };
            }
        };

        state.activity.get_or_insert_with(|| self.gpu.activity());
        let has_output = !matches!(encoded.output, Output::None);
        let (is_timed, now) = (pending.queue().is_timed(), pending.queue().now());
        let closed =
            state.write(&encoded, &predecessors, pending.is_observed || is_timed || has_output);
        state.printf_buffers += usize::from(pending.command.prints());
        let sequence = state.submitted;
        let slot = Slot { ring: self, sequence, may_be_followed: !pending.command.ends_on_host() };
        let has_callbacks = pending.event.place(slot, now, released);
        let Pending { event, command, is_observed, .. } = pending;
        state.entries.push_back(Entry {
            event,
            command,
            output: encoded.output,
            _awaited: predecessors.on_other_rings,
        });

        // Output should arrive even if the application never waits; one that holds the event is
        // trusted to.
        if has_callbacks || (has_output && !is_observed) {
            self.wake_watcher(state, sequence);
        } else if state.is_worth_retiring(closed) {
            drop(state);
            self.retire_in_passing(released);
        }
    }

    /// A fence that is done when the command with this number is. `None` if it is known to be done.
    pub(super) fn fence_after(&self, sequence: u64) -> Option<Arc<Fence>> {
        self.state
            .lock()
            .batch_of(sequence)
            .filter(|batch| !batch.fence.is_done())
            .map(|batch| batch.fence.clone())
    }

    /// Stops the ring of a lost device, and shows the commands that had not completed.
    pub fn stop(&self, visit: impl FnMut(&Command)) {
        let mut state = self.state.lock();
        state.queue.stop();
        let completed: usize = state
            .batches
            .iter()
            .take_while(|batch| batch.fence.is_done())
            .map(|batch| batch.length)
            .sum();
        state.stopped_after = Some(state.submitted - (state.entries.len() - completed) as u64);
        state.close_batch();
        state.entries.iter().skip(completed).map(|entry| &entry.command).for_each(visit);
    }

    /// Ends the sleep of all who wait for a stopped ring.
    pub fn wake_waiters(&self) {
        self.state.lock().batches.iter().for_each(|batch| batch.fence.signal().store(0));
    }
}

impl State {
    /// Gets everything that the command needs, so that writing it cannot fail.
    fn prepare(
        &mut self,
        gpu: &'static Gpu,
        pending: &Pending,
        predecessors: &Predecessors,
    ) -> std::result::Result<Encoded<'static>, Refusal> {
        if gpu.is_lost() {
            return Err(error!(CL_OUT_OF_RESOURCES, "the device is lost").into());
        }
        let barriers =
            predecessors.on_other_rings.len().div_ceil(ochre_hsa::Queue::SIGNALS_PER_BARRIER);
        let lacks_printf_buffer =
            self.printf_buffers == MOST_PRINTF_BUFFERS && pending.command.prints();
        if self.batches.len() >= MOST_BATCHES || lacks_printf_buffer {
            return Err(Refusal::NoRoom);
        }
        let encoded = self.encoder.encode(&pending.command, pending.queue())?;
        // One slot more stays free, for the packet that closes the batch.
        let packets = barriers + encoded.dispatches.len().max(1) + 1;
        if packets >= self.queue.size() {
            return Err(error!(
                CL_OUT_OF_RESOURCES,
                "the command needs {packets} packets, more than a ring holds"
            )
            .into());
        }
        if !self.queue.has_room(packets) {
            return Err(Refusal::NoRoom);
        }
        if self.open_fence.is_none() {
            let fence = self.spare_fences.pop().map_or_else(|| Fence::new(gpu), Ok)?;
            fence.signal().reset(1);
            self.open_fence = Some(fence);
        }
        Ok(encoded)
    }

    /// Writes a command's packets and rings the doorbell. Returns whether it ended a batch.
    fn write(
        &mut self,
        encoded: &Encoded<'_>,
        predecessors: &Predecessors,
        needs_signal: bool,
    ) -> bool {
        for fences in predecessors.on_other_rings.chunks(ochre_hsa::Queue::SIGNALS_PER_BARRIER) {
            let unordered = Ordering { barrier: false, acquire: Scope::None, release: Scope::None };
            self.queue.push_barrier(fences.iter().map(|fence| fence.signal()), unordered, None);
        }
        let barrier =
            predecessors.on_own_ring || self.open_length > 0 || encoded.dispatches.len() > 1;
        let closes = needs_signal || !barrier || self.open_length + 1 == LONGEST_BATCH;
        let fence = if closes { self.open_fence.take() } else { None };
        let signal = fence.as_deref().map(Fence::signal);
        let release = if closes { Scope::System } else { Scope::Agent };

        if let Some((last, others)) = encoded.dispatches.split_last() {
            let outside_writes = OUTSIDE_WRITES.load(atomic::Ordering::Acquire);
            let is_stale =
                encoded.reads_host_memory || outside_writes != self.outside_writes_acquired;
            if barrier {
                self.outside_writes_acquired = outside_writes;
            }
            let scope = |is_system| if is_system { Scope::System } else { Scope::Agent };
            let mut acquire = scope(is_stale);
            for dispatch in others {
                self.queue.push_dispatch(
                    dispatch,
                    Ordering { barrier, acquire, release: Scope::Agent },
                    None,
                );
                acquire = scope(encoded.reads_host_memory);
            }
            let ordering = Ordering { barrier, acquire, release };
            self.queue.push_dispatch(last, ordering, signal);
            tracing::trace!("{last:x?} {ordering:?}");
        } else {
            self.queue.push_barrier(
                [],
                Ordering { barrier, acquire: Scope::None, release },
                signal,
            );
        }
        self.submitted += 1;
        self.open_length += 1;
        if let Some(fence) = fence {
            self.add_batch(fence, barrier);
        }
        self.queue.ring_doorbell();
        closes
    }

    fn is_worth_retiring(&self, has_closed_a_batch: bool) -> bool {
        let is_crowded =
            self.batches.len() > RETIRED_IN_PASSING || self.entries.len() > LONGEST_BATCH;
        has_closed_a_batch && is_crowded && self.batches[0].fence.is_done()
    }

    /// Keeps a retired batch's fence for another, unless a thread or a packet still waits for it.
    pub fn recycle(&mut self, fence: Arc<Fence>) {
        if Arc::strong_count(&fence) == 1 && self.spare_fences.len() < 2 * RETIRED_IN_PASSING {
            atomic::fence(atomic::Ordering::Acquire);
            self.spare_fences.push(fence);
        }
    }

    /// Lets up to that many of the commands that found no room try again.
    pub fn admit(&mut self, most: usize, released: &mut Released) {
        if !self.waiting.is_empty() {
            released.extend(self.waiting.drain(..most.min(self.waiting.len())));
        }
    }

    fn add_batch(&mut self, fence: Arc<Fence>, was_ordered: bool) {
        let (last, length) = (self.submitted, std::mem::take(&mut self.open_length));
        self.batches.push_back(Batch {
            fence,
            last,
            length,
            arena_end: self.encoder.arena.head,
            was_ordered,
        });
    }

    /// Gives the commands after the last batch a signal.
    fn close_batch(&mut self) {
        let Some(fence) = self.open_fence.take() else { return };
        if self.stopped_after.is_none() {
            let ordering = Ordering { barrier: true, acquire: Scope::None, release: Scope::System };
            self.queue.push_barrier([], ordering, Some(fence.signal()));
            self.queue.ring_doorbell();
        }
        self.add_batch(fence, true);
    }

    /// The batch of the command with this number, closed now if need be. `None` once it has begun
    /// to retire.
    pub fn batch_of(&mut self, sequence: u64) -> Option<&Batch> {
        if sequence > self.submitted - self.open_length as u64 {
            self.close_batch();
        }
        let batch =
            self.batches.get(self.batches.partition_point(|batch| batch.last < sequence))?;
        (sequence > batch.last - batch.length as u64).then_some(batch)
    }
}
