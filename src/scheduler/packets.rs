//! Writes commands to a hardware ring as AQL packets, with the narrowest fences that are right.

use std::sync::Arc;

use ochre_hsa::{Dispatch, Ordering, Priority, Scope, Signal};

use super::fence::Fence;
use super::pending::Predecessors;
use crate::command::{ARENA_SIZE, Command, Encoded, Encoder, Refusal};
use crate::device::{Gpu, Placement};
use crate::error::Result;
use crate::memory::Moment;

const RING_SIZE: u32 = 4096;

pub(super) struct PacketWriter {
    pub queue: ochre_hsa::Queue,
    pub encoder: Encoder<'static>,
    /// The ring has acquired, at system scope, every outside write up to this one.
    acquired: Moment,
    /// The lap of the arena in which the GPU's caches were last emptied of the laps before it.
    acquired_lap: Option<usize>,
}

/// How one command's packets are to be written.
pub(super) struct PacketPlan<'a> {
    pub dispatches: &'a [Dispatch],
    pub predecessors: &'a Predecessors,
    pub last_outside_write: Moment,
    /// Whether they have the barrier bit.
    pub is_ordered: bool,
    /// The signal of the last packet, if that closes a batch.
    pub completion: Option<&'a Signal>,
}

impl PacketWriter {
    pub fn new(gpu: &'static Gpu, priority: Priority) -> Result<Self> {
        let kernargs = gpu.allocate_whole(Placement::HostCached, ARENA_SIZE)?;
        let on_error = move |cause| gpu.lose(format!("queue error ({cause})"), None);
        let size = RING_SIZE.min(gpu.properties.max_queue_size);
        let queue = ochre_hsa::Queue::new(gpu.agent, size, priority, on_error)?;
        let kernargs = Box::leak(Box::new(kernargs)).host_span().expect("the arena is the host's");
        let encoder = Encoder::new(kernargs, queue.apertures());
        Ok(Self { queue, encoder, acquired: Moment::NEVER, acquired_lap: None })
    }

    /// Encodes the command, if the ring and the arena have room for it.
    pub fn prepare(
        &mut self,
        command: &Command,
        predecessors: &Predecessors,
    ) -> std::result::Result<Encoded<'static>, Refusal> {
        let arena_head = self.encoder.arena.head;
        let prepared = self.encoder.encode(command).and_then(|encoded| {
            self.check_room(encoded.dispatches.len(), predecessors.fences.len())?;
            Ok(encoded)
        });
        if prepared.is_err() {
            self.encoder.arena.head = arena_head;
        }
        prepared
    }

    fn check_room(
        &mut self,
        dispatches: usize,
        awaited: usize,
    ) -> std::result::Result<(), Refusal> {
        let barriers = awaited.div_ceil(ochre_hsa::Queue::SIGNALS_PER_BARRIER);
        // One more slot stays free, for a packet that closes the batch.
        let packets = barriers + dispatches.max(1) + 1;
        if packets >= self.queue.size() {
            let cause = format!("the command needs {packets} packets, more than a ring holds");
            return Err(error!(CL_OUT_OF_RESOURCES, "{cause}").into());
        }
        if self.queue.has_room(packets) { Ok(()) } else { Err(Refusal::NoRoom) }
    }

    /// Whether the next dispatch uses kernarg memory of which the GPU may have cached an old lap.
    ///
    /// It must then acquire at system scope. Within a lap no cache line is used twice, so one
    /// acquire serves for all of it.
    fn starts_new_lap(&self) -> bool {
        self.acquired_lap != Some(self.encoder.arena.lap())
    }

    /// Whether a packet that is still in flight could bring an old lap back into the caches after
    /// that acquire. The next dispatch must then wait for all earlier packets.
    pub fn must_order_next_dispatch(&self) -> bool {
        self.starts_new_lap() && !self.encoder.arena.is_lap_free()
    }

    /// Writes a command's packets and rings the doorbell.
    pub fn write(&mut self, plan: PacketPlan<'_>) {
        for awaited in plan.predecessors.fences.chunks(ochre_hsa::Queue::SIGNALS_PER_BARRIER) {
            let ordering = Ordering { barrier: false, acquire: Scope::None, release: Scope::None };
            self.push_barrier(awaited, ordering, None);
        }
        let barrier = plan.is_ordered;
        let release = if plan.completion.is_some() { Scope::System } else { Scope::Agent };
        if let Some((last, others)) = plan.dispatches.split_last() {
            for dispatch in others {
                let acquire = self.acquire_scope(plan.last_outside_write);
                let ordering = Ordering { barrier, acquire, release: Scope::Agent };
                self.push_dispatch(dispatch, ordering, None);
            }
            let acquire = self.acquire_scope(plan.last_outside_write);
            self.push_dispatch(last, Ordering { barrier, acquire, release }, plan.completion);
        } else {
            let ordering = Ordering { barrier, acquire: Scope::None, release };
            self.push_barrier(&[], ordering, plan.completion);
        }
        self.queue.ring_doorbell();
    }

    /// Writes a packet that only closes a batch.
    pub fn close_batch(&mut self, completion: &Signal) {
        let ordering = Ordering { barrier: true, acquire: Scope::None, release: Scope::System };
        self.push_barrier(&[], ordering, Some(completion));
        self.queue.ring_doorbell();
    }

    /// The narrowest scope at which the next dispatch sees that write, and its own kernargs.
    ///
    /// A ring's packets make their acquires in order, so later packets can rely on this one's.
    fn acquire_scope(&mut self, last_outside_write: Moment) -> Scope {
        if last_outside_write <= self.acquired && !self.starts_new_lap() {
            return Scope::Agent;
        }
        (self.acquired, self.acquired_lap) = (Moment::now(), Some(self.encoder.arena.lap()));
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
}
