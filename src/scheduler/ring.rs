//! A hardware ring or DMA engine that several command queues share, and the commands on it.
//!
//! A ring numbers its commands from 1, and groups them into *batches*. Signals are scarce and cost
//! an interrupt, so only a batch's last packet has one. That packet releases at system scope, and
//! has the barrier bit unless it is the whole batch. So its signal speaks for all of the batch.
//! The commands after the last batch are *open*: they run, but nobody can tell when they are done
//! until a later packet closes them into a batch.

use std::collections::VecDeque;
use std::sync::atomic::{self, AtomicU64, AtomicUsize};
use std::sync::{Arc, mpsc};

use ochre_hsa::Apertures;
use smallvec::SmallVec;

use super::Event;
use super::fence::Fence;
use super::packets::{PacketPlan, PacketWriter};
use super::pending::{Pending, Predecessors, Unblocked};
use super::retire::{Retirement, Watch};
use super::suspects::Suspects;
use crate::command::{ArenaPosition, Command, Output, Refusal};
use crate::device::{Activity, Gpu};
use crate::error::Result;
use crate::lock::{Condvar, Guard, Mutex, Rank};
use crate::memory::Moment;
use crate::workers;

/// Bounds the signals in use, since a process has only 4,096 that can interrupt.
const MOST_BATCHES: usize = 128;
/// A longer batch would hold on to memory that its first commands no longer need.
const LONGEST_BATCH: usize = 64;
/// An enqueue call retires what it can once the ring has more batches than this. Retiring several
/// at once costs less than retiring each by itself.
const BATCHES_BEFORE_RETIRING: usize = 5;
const MOST_REPORTING: usize = 8;

/// A command's place on a ring.
#[derive(Clone, Copy)]
pub(super) struct RingPosition {
    pub ring: &'static Ring,
    pub number: u64,
    /// The host has a part in its end, so nothing can wait for it on the GPU.
    pub ends_on_host: bool,
    /// It, or a command before it on its ring, has output for the host. Only a command on the same
    /// ring is sure to be retired after that.
    pub has_output_pending: bool,
    /// It, or a command that it waits for, writes to the application's memory.
    pub writes_host: bool,
    /// It is a DMA copy, or follows one with no dispatch in between that could have acquired.
    pub needs_acquire: bool,
}

/// A command that has been written to the ring. It holds all that the command's packets name.
pub(super) struct Entry {
    pub event: Arc<Event>,
    pub command: Command,
    pub output: Option<Output<'static>>,
    /// The fences of other rings that it waits for.
    pub awaited: SmallVec<[Arc<Fence>; 1]>,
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
    /// `None` for a DMA engine.
    pub writer: Option<PacketWriter>,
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
    /// The number of entries that have yet to print, or to report on their checks.
    pub reporting: usize,
    /// The number that have yet to print, or to deliver the bytes of a read.
    pub outputs: usize,
    pub watch: Watch,
    /// Once the device is lost: the number of the last command that had completed.
    pub stopped_after: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum RingKind {
    Packets(ochre_hsa::Priority),
    Dma { to_host: bool },
}

pub(super) struct Ring {
    pub gpu: &'static Gpu,
    pub kind: RingKind,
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
    pub fn new(gpu: &'static Gpu, kind: RingKind) -> Result<&'static Self> {
        // The watcher starts first, because a hardware ring cannot be given back if that fails.
        let (to_watcher, new_ring) = mpsc::channel::<&'static Self>();
        workers::spawn("ring", move || {
            if let Ok(ring) = new_ring.recv() {
                ring.keep_watch();
            }
        })?;
        let writer = match kind {
            RingKind::Packets(priority) => Some(PacketWriter::new(gpu, priority)?),
            RingKind::Dma { .. } => None,
        };
        let state = State {
            writer,
            entries: VecDeque::new(),
            batches: VecDeque::new(),
            open_fence: None,
            open_length: 0,
            activity: None,
            submitted: 0,
            overflow: VecDeque::new(),
            reporting: 0,
            outputs: 0,
            watch: Watch::default(),
            stopped_after: None,
        };
        let ring = &*Box::leak(Box::new(Self {
            gpu,
            kind,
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
        self.state.lock().writer().encoder.apertures
    }

    /// The most commands to write at once. The GPU can work on one such run while the next waits
    /// for room.
    pub fn longest_replay(&self) -> usize {
        self.state.lock().writer().queue.size() / 4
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
            _ if predecessors.need_acquire => Moment::ALWAYS,
            _ => pending.command.last_outside_write(pending.queue().device()),
        };
        let mut state = self.state.lock();
        let needs_signal = pending.is_observed || pending.queue().is_timed();
        let now = pending.queue().now();
        let _activity = state.early_activity(self.gpu);
        match state.write(
            self.gpu,
            &pending.command,
            &predecessors,
            last_outside_write,
            needs_signal,
        ) {
            Ok(output) => self.add_entry(state, pending, predecessors, output, now, unblocked),
            Err(Refusal::NoRoom) => self.keep_until_there_is_room(state, pending),
            Err(Refusal::Failed(error)) => {
                drop(state);
                pending.fail(self.gpu.loss().cloned().unwrap_or(error), unblocked);
            }
        }
    }

    pub fn keep_until_there_is_room(&self, mut state: Guard<'_, State>, pending: Pending) {
        state.overflow.push_back(Box::new(pending));
        let latest = state.submitted;
        self.hurry_locked(state, latest);
    }

    /// Takes charge of a command that was given to the GPU at the time `now`, and unlocks the ring.
    pub fn add_entry(
        &'static self,
        mut state: Guard<'_, State>,
        Pending { event, command, .. }: Pending,
        predecessors: Predecessors,
        output: Option<Output<'static>>,
        now: u64,
        unblocked: &mut Unblocked,
    ) {
        state.activity.get_or_insert_with(|| self.gpu.activity());
        state.reporting += usize::from(command.reports());
        state.outputs += usize::from(command.has_output());
        let number = state.submitted;
        let position = RingPosition {
            ring: self,
            number,
            ends_on_host: command.ends_on_host,
            has_output_pending: state.outputs > 0,
            writes_host: predecessors.write_host || command.writes_host(self.gpu),
            needs_acquire: state.writer.is_none()
                || (predecessors.need_acquire && !command.has_dispatches()),
        };
        let has_callbacks = event.submitted(position, now, unblocked);
        let with_callbacks = has_callbacks.then(|| event.clone());
        state.entries.push_back(Entry { event, command, output, awaited: predecessors.fences });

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
        if let Some(writer) = &mut state.writer
            && !self.gpu.may_be_reset()
        {
            writer.queue.stop();
        }
        let done = state.batches.iter().take_while(|batch| batch.fence.signal.value() == 0);
        let completed: usize = done.map(|batch| batch.length).sum();
        state.stopped_after = Some(state.submitted - (state.entries.len() - completed) as u64);
        state.close_through(u64::MAX);
        for entry in state.entries.iter().skip(completed) {
            suspects.add(&entry.command, entry.event.command_queue().device_index);
        }
    }

    /// Ends the sleep of all threads that wait for a stopped ring. Packets and copies wait for 0,
    /// so they never start.
    pub fn wake_waiters(&self) {
        for batch in &self.state.lock().batches {
            batch.fence.signal.store(-1);
        }
    }
}

impl State {
    /// A command can fault before its entry is added, and the fault must count as ours.
    pub fn early_activity(&self, gpu: &'static Gpu) -> Option<Activity> {
        self.activity.is_none().then(|| gpu.activity())
    }

    fn writer(&mut self) -> &mut PacketWriter {
        self.writer.as_mut().expect("a command queue's ring takes packets")
    }

    /// Writes a command's packets, and returns its output. A refusal changes nothing.
    fn write(
        &mut self,
        gpu: &Gpu,
        command: &Command,
        predecessors: &Predecessors,
        last_outside_write: Moment,
        needs_signal: bool,
    ) -> std::result::Result<Option<Output<'static>>, Refusal> {
        if gpu.is_lost() {
            return Err(error!(CL_OUT_OF_RESOURCES, "the device is lost").into());
        }
        let lacks_buffer = self.reporting == MOST_REPORTING && command.reports();
        if self.batches.len() >= MOST_BATCHES || lacks_buffer {
            return Err(Refusal::NoRoom);
        }
        if self.open_fence.is_none() {
            self.open_fence = Some(Fence::new(gpu)?);
        }
        let encoded = self.writer().prepare(command, predecessors)?;

        let is_ordered = predecessors.on_own_ring
            || self.open_length > 0
            || encoded.dispatches.len() > 1
            || self.writer().must_order_next_dispatch();
        // A packet without the barrier bit may finish before earlier ones, so it is a whole batch.
        let closes_batch = needs_signal
            || command.reports()
            || !is_ordered
            || self.open_length + 1 == LONGEST_BATCH;
        let fence = if closes_batch { self.open_fence.take() } else { None };
        self.writer().write(PacketPlan {
            dispatches: &encoded.dispatches,
            predecessors,
            last_outside_write,
            is_ordered,
            completion: fence.as_ref().map(|fence| &*fence.signal),
        });
        self.submitted += 1;
        self.open_length += 1;
        if let Some(fence) = fence {
            self.add_batch(fence, is_ordered);
        }
        Ok(encoded.output)
    }

    /// Counts a command that has been given to the GPU as a batch of its own.
    pub fn add_whole_batch(&mut self, fence: Arc<Fence>) {
        self.submitted += 1;
        self.open_length += 1;
        self.add_batch(fence, false);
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
            arena_end: self.writer.as_ref().map_or(0, |writer| writer.encoder.arena.head),
            was_ordered,
        });
    }

    /// Makes sure that the command with this number is in a batch, so that its end can be seen.
    pub fn close_through(&mut self, number: u64) {
        if self.open_length == 0 || number <= self.submitted - self.open_length as u64 {
            return;
        }
        let Some(fence) = self.open_fence.take() else { return };
        if self.stopped_after.is_none() {
            self.writer().close_batch(&fence.signal);
        }
        self.add_batch(fence, true);
    }

    /// `None` if the command is open, or has begun to retire.
    fn batch_of(&self, number: u64) -> Option<&Batch> {
        let batch = self.batches.get(self.batches.partition_point(|batch| batch.last < number))?;
        (number > batch.last - batch.length as u64).then_some(batch)
    }
}
