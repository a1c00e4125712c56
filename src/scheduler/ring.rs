//! A hardware ring that several command queues share, and how commands are written to it.
//!
//! A ring numbers its commands from 1, and groups them into *batches*. Signals are scarce and cost
//! an interrupt, so only a batch's last packet has one. That packet releases at system scope, and
//! has the barrier bit unless it is the whole batch. So its signal speaks for all of the batch.
//! The commands after the last batch are *open*: they run, but nobody can tell when they are done
//! until a later packet closes them into a batch.

use std::collections::VecDeque;
use std::sync::atomic::{self, AtomicU64, AtomicUsize};
use std::sync::{Arc, mpsc};

use ochre_hsa::{Apertures, Dispatch, Ordering, Priority, Scope, Signal};
use smallvec::SmallVec;

use super::Event;
use super::fence::Fence;
use super::pending::{Pending, Predecessors, Unblocked};
use super::retire::{Retirement, Watch};
use super::suspects::Suspects;
use crate::command::{ARENA_SIZE, ArenaPosition, Command, Encoded, Encoder, Output, Refusal};
use crate::device::{Activity, Gpu, Placement};
use crate::error::Result;
use crate::lock::{Condvar, Mutex, Rank};
use crate::memory::Moment;
use crate::workers;

const RING_SIZE: u32 = 4096;
/// Bounds the signals in use, since a process has only 4,096 that can interrupt.
const MOST_BATCHES: usize = 128;
/// A longer batch would hold on to memory that its first commands no longer need.
const LONGEST_BATCH: usize = 64;
/// An enqueue call retires what it can once the ring has more batches than this. Retiring several
/// at once costs less than retiring each by itself.
const BATCHES_BEFORE_RETIRING: usize = 5;
const MOST_PRINTF_BUFFERS: usize = 8;

/// A command's place on a ring.
#[derive(Clone, Copy)]
pub(super) struct RingPosition {
    pub ring: &'static Ring,
    pub number: u64,
    followers: Followers,
}

/// Which commands may wait for one on the GPU. All others wait on the host until it is retired.
#[derive(Clone, Copy)]
enum Followers {
    /// The host has a part in the command's end.
    None,
    /// It, or a command before it, has yet to print. Only this ring is sure to retire them first.
    OnSameRing,
    OnSameGpu,
}

impl RingPosition {
    pub fn can_be_followed_on(self, ring: &Ring) -> bool {
        match self.followers {
            Followers::None => false,
            Followers::OnSameRing => std::ptr::eq(self.ring, ring),
            Followers::OnSameGpu => self.ring.gpu == ring.gpu,
        }
    }
}

/// A command that has been written to the ring. It holds all that the command's packets name.
pub(super) struct Entry {
    pub event: Arc<Event>,
    pub command: Command,
    pub output: Option<Output<'static>>,
    /// The fences of other rings that its barrier packets wait for.
    _awaited: SmallVec<[Arc<Fence>; 1]>,
}

pub(super) struct Batch {
    pub fence: Arc<Fence>,
    /// The number of its last command.
    pub last: u64,
    pub length: usize,
    pub arena_end: ArenaPosition,
    /// Whether its last packet waited for all packets before it.
    pub was_ordered: bool,
}

pub(super) struct State {
    queue: ochre_hsa::Queue,
    pub encoder: Encoder<'static>,
    pub entries: VecDeque<Entry>,
    pub batches: VecDeque<Batch>,
    /// The fence that will close the open commands. It is got beforehand, so closing cannot fail.
    open_fence: Option<Arc<Fence>>,
    open_length: usize,
    /// Held while there are entries.
    pub activity: Option<Activity>,
    /// The number of the last command written.
    pub submitted: u64,
    /// Commands that found no room, and try again when others retire.
    pub overflow: VecDeque<Box<Pending>>,
    /// The number of entries that have yet to print.
    pub printing: usize,
    /// The ring has acquired, at system scope, every outside write up to this one.
    acquired: Moment,
    pub watch: Watch,
    /// Once the device is lost: the number of the last command that had completed.
    pub stopped_after: Option<u64>,
}

pub(super) struct Ring {
    pub gpu: &'static Gpu,
    pub priority: Priority,
    /// The number of command queues that use it.
    users: AtomicUsize,
    pub state: Mutex<State>,
    /// Held while commands retire, so that their events end in order.
    pub retirement: Mutex<Retirement>,
    /// The number of the last command whose event has ended.
    pub retired: AtomicU64,
    pub watcher_needed: Condvar,
}

impl Ring {
    /// Rings last as long as the process: creating one is slow, and there are few.
    pub fn new(gpu: &'static Gpu, priority: Priority) -> Result<&'static Self> {
        // The watcher starts first, because a hardware ring cannot be given back if that fails.
        let (to_watcher, new_ring) = mpsc::channel::<&'static Self>();
        workers::spawn("ring", move || {
            if let Ok(ring) = new_ring.recv() {
                ring.keep_watch();
            }
        })?;
        let kernargs = gpu.try_allocate(Placement::Kernarg, ARENA_SIZE)?;
        let on_error = move |cause| gpu.lose(format!("queue error ({cause})"), None);
        let size = RING_SIZE.min(gpu.properties.max_queue_size);
        let queue = ochre_hsa::Queue::new(gpu.agent, size, priority, on_error)?;
        let state = State {
            encoder: Encoder::new(Box::leak(Box::new(kernargs)), queue.apertures()),
            queue,
            entries: VecDeque::new(),
            batches: VecDeque::new(),
            open_fence: None,
            open_length: 0,
            activity: None,
            submitted: 0,
            overflow: VecDeque::new(),
            printing: 0,
            acquired: Moment::NEVER,
            watch: Watch::default(),
            stopped_after: None,
        };
        let ring = &*Box::leak(Box::new(Self {
            gpu,
            priority,
            users: 0.into(),
            state: Mutex::new(Rank::Ring, state),
            retirement: Mutex::new(Rank::Retirement, Retirement::default()),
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

    pub fn apertures(&self) -> Apertures {
        self.state.lock().encoder.apertures
    }

    /// The most commands to write at once. The GPU can work on one such run while the next waits
    /// for room.
    pub fn longest_replay(&self) -> usize {
        self.state.lock().queue.size() / 4
    }

    /// Writes the command's packets or, if there is no room, keeps it until there is.
    pub fn submit(
        &'static self,
        pending: Pending,
        predecessors: Predecessors,
        unblocked: &mut Unblocked,
    ) {
        let last_outside_write = match self.gpu.version {
            // AMD's own driver acquires at system scope before every dispatch on gfx12.0.
            [12, 0, _] => Moment::ALWAYS,
            _ => pending.command.last_outside_write(pending.queue().device()),
        };
        let mut state = self.state.lock();
        let arena_head = state.encoder.arena.head;
        let encoded = match state.prepare(self.gpu, &pending.command, &predecessors) {
            Ok(encoded) => encoded,
            Err(Refusal::NoRoom) => {
                state.encoder.arena.head = arena_head;
                state.overflow.push_back(Box::new(pending));
                let latest = state.submitted;
                return self.hurry_locked(state, latest);
            }
            Err(Refusal::Failed(error)) => {
                state.encoder.arena.head = arena_head;
                drop(state);
                return pending.fail(self.gpu.loss().cloned().unwrap_or(error), unblocked);
            }
        };

        let Pending { event, command, is_observed, .. } = pending;
        let queue = event.command_queue();
        let needs_signal = is_observed || queue.is_timed() || encoded.output.is_some();
        let now = queue.now();
        state.activity.get_or_insert_with(|| self.gpu.activity());
        state.write(&encoded.dispatches, &predecessors, last_outside_write, needs_signal);
        state.printing += usize::from(command.prints());
        let followers = match state.printing {
            _ if command.ends_on_host => Followers::None,
            0 => Followers::OnSameGpu,
            _ => Followers::OnSameRing,
        };
        let number = state.submitted;
        let position = RingPosition { ring: self, number, followers };
        let has_callbacks = event.submitted(position, now, unblocked);
        let with_callbacks = has_callbacks.then(|| event.clone());
        let (output, _awaited) = (encoded.output, predecessors.on_other_rings);
        state.entries.push_back(Entry { event, command, output, _awaited });

        let should_retire = state.should_retire_in_passing();
        if let Some(event) = with_callbacks {
            self.hurry_locked(state, number);
            event.queue_due_callbacks();
        } else {
            self.watch(state);
        }
        if should_retire {
            self.retire_in_passing(unblocked);
        }
    }

    /// A fence that is done when the command with this number is. `None` if it is done already.
    pub fn unfinished_fence_of(&self, number: u64) -> Option<Arc<Fence>> {
        let mut state = self.state.lock();
        state.close_through(number);
        let batch = state.batch_of(number)?;
        if batch.fence.is_done() { None } else { Some(batch.fence.clone()) }
    }

    /// Stops the ring of a lost device, and shows `suspects` the commands that had not completed.
    pub fn stop(&self, suspects: &mut Suspects) {
        let mut state = self.state.lock();
        state.queue.stop();
        let done = state.batches.iter().take_while(|batch| batch.fence.is_done());
        let completed: usize = done.map(|batch| batch.length).sum();
        state.stopped_after = Some(state.submitted - (state.entries.len() - completed) as u64);
        state.close_through(u64::MAX);
        for entry in state.entries.iter().skip(completed) {
            suspects.add(&entry.command, entry.event.command_queue().device_index);
        }
    }

    /// Ends the sleep of all who wait for a stopped ring.
    pub fn wake_waiters(&self) {
        for batch in &self.state.lock().batches {
            batch.fence.signal.store(0);
        }
    }
}

impl State {
    /// Gets everything that the command needs, so that writing it cannot fail.
    fn prepare(
        &mut self,
        gpu: &Gpu,
        command: &Command,
        predecessors: &Predecessors,
    ) -> std::result::Result<Encoded<'static>, Refusal> {
        if gpu.is_lost() {
            return Err(error!(CL_OUT_OF_RESOURCES, "the device is lost").into());
        }
        let lacks_printf_buffer = self.printing == MOST_PRINTF_BUFFERS && command.prints();
        if self.batches.len() >= MOST_BATCHES || lacks_printf_buffer {
            return Err(Refusal::NoRoom);
        }
        let encoded = self.encoder.encode(command)?;
        let awaited = predecessors.on_other_rings.len();
        let barriers = awaited.div_ceil(ochre_hsa::Queue::SIGNALS_PER_BARRIER);
        // One more slot stays free, for a packet that closes the batch.
        let packets = barriers + encoded.dispatches.len().max(1) + 1;
        if packets >= self.queue.size() {
            let cause = format!("the command needs {packets} packets, more than a ring holds");
            return Err(error!(CL_OUT_OF_RESOURCES, "{cause}").into());
        }
        if !self.queue.has_room(packets) {
            return Err(Refusal::NoRoom);
        }
        if self.open_fence.is_none() {
            self.open_fence = Some(Fence::new(gpu)?);
        }
        Ok(encoded)
    }

    /// Writes a command's packets and rings the doorbell. The caller then adds its entry.
    fn write(
        &mut self,
        dispatches: &[Dispatch],
        predecessors: &Predecessors,
        last_outside_write: Moment,
        needs_signal: bool,
    ) {
        for awaited in predecessors.on_other_rings.chunks(ochre_hsa::Queue::SIGNALS_PER_BARRIER) {
            let ordering = Ordering { barrier: false, acquire: Scope::None, release: Scope::None };
            self.push_barrier(awaited, ordering, None);
        }
        // A packet without the barrier bit may finish before earlier ones, so it is a whole batch.
        let barrier = predecessors.on_own_ring || self.open_length > 0 || dispatches.len() > 1;
        let closes_batch = needs_signal || !barrier || self.open_length + 1 == LONGEST_BATCH;
        let fence = if closes_batch { self.open_fence.take() } else { None };
        let signal = fence.as_ref().map(|fence| &*fence.signal);
        let release = if closes_batch { Scope::System } else { Scope::Agent };

        if let Some((last, others)) = dispatches.split_last() {
            for dispatch in others {
                let acquire = self.acquire_scope(last_outside_write, barrier);
                self.push_dispatch(
                    dispatch,
                    Ordering { barrier, acquire, release: Scope::Agent },
                    None,
                );
            }
            let acquire = self.acquire_scope(last_outside_write, barrier);
            self.push_dispatch(last, Ordering { barrier, acquire, release }, signal);
        } else {
            self.push_barrier(&[], Ordering { barrier, acquire: Scope::None, release }, signal);
        }
        self.submitted += 1;
        self.open_length += 1;
        if let Some(fence) = fence {
            self.add_batch(fence, barrier);
        }
        self.queue.ring_doorbell();
    }

    /// The narrowest scope at which the next dispatch sees that write.
    fn acquire_scope(&mut self, last_outside_write: Moment, has_barrier_bit: bool) -> Scope {
        if last_outside_write <= self.acquired {
            return Scope::Agent;
        }
        // Later packets can rely on this acquire only if no earlier one is still running beside it.
        if has_barrier_bit {
            self.acquired = Moment::now();
        }
        Scope::System
    }

    fn push_dispatch(&mut self, dispatch: &Dispatch, ordering: Ordering, done: Option<&Signal>) {
        tracing::trace!("{dispatch:x?} {ordering:?}");
        // SAFETY: the command's entry holds its kernel and its memory, and its batch holds the
        // signal and its part of the arena. They are retired only when the batch is done or the
        // ring is stopped. Rust reaches that memory only through spans.
        unsafe { self.queue.push_dispatch(dispatch, ordering, done) }
    }

    fn push_barrier(&mut self, awaited: &[Arc<Fence>], ordering: Ordering, done: Option<&Signal>) {
        let awaited = awaited.iter().map(|fence| &*fence.signal);
        // SAFETY: signals are pooled, and never freed.
        unsafe { self.queue.push_barrier(awaited, ordering, done) }
    }

    /// Whether the caller has just closed a batch on a crowded ring, whose oldest batch is done.
    fn should_retire_in_passing(&self) -> bool {
        let is_crowded =
            self.batches.len() > BATCHES_BEFORE_RETIRING || self.entries.len() > LONGEST_BATCH;
        self.open_length == 0 && is_crowded && self.batches[0].fence.is_done()
    }

    /// Lets up to `most` of the commands that found no room try again.
    pub fn admit(&mut self, most: usize, unblocked: &mut Unblocked) {
        if !self.overflow.is_empty() {
            unblocked.extend(self.overflow.drain(..most.min(self.overflow.len())));
        }
    }

    fn add_batch(&mut self, fence: Arc<Fence>, was_ordered: bool) {
        self.batches.push_back(Batch {
            fence,
            last: self.submitted,
            length: std::mem::take(&mut self.open_length),
            arena_end: self.encoder.arena.head,
            was_ordered,
        });
    }

    /// Makes sure that the command with this number is in a batch, so that its end can be seen.
    pub fn close_through(&mut self, number: u64) {
        if number <= self.submitted - self.open_length as u64 {
            return;
        }
        let Some(fence) = self.open_fence.take() else { return };
        if self.stopped_after.is_none() {
            let ordering = Ordering { barrier: true, acquire: Scope::None, release: Scope::System };
            self.push_barrier(&[], ordering, Some(&fence.signal));
            self.queue.ring_doorbell();
        }
        self.add_batch(fence, true);
    }

    /// `None` if the command is open, or has begun to retire.
    fn batch_of(&self, number: u64) -> Option<&Batch> {
        let batch = self.batches.get(self.batches.partition_point(|batch| batch.last < number))?;
        (number > batch.last - batch.length as u64).then_some(batch)
    }
}
