//! The packet processor of one AQL queue.

mod analysis;
mod running;

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;

use ochre_hsa_abi::*;
use ochre_shader::{Budget, Dispatch, Launch, MemoryFault, Progress, Touched, Worker};
use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use smallvec::SmallVec;

use super::ring::{LOOKAHEAD, Ring};
use super::scheduler::{self, Task};
use super::signal::{self, LastSignal, Signal};
use super::{AtomicView, Failure, Gpu, Packet, QueueError, now};
use crate::strict::{self, Operation};
use running::RunningDispatch;

/// A launch of up to this many work-groups may be over before a worker could wake, so the thread
/// that fetched its packet tries it first.
const SMALL_LAUNCH: u64 = 256;
/// How many launches are started under `Budget::Brief` before the rest are left to the workers.
const BRIEF_LAUNCHES: usize = 4;
/// ROCr's vendor packet that runs PM4 commands. It sends those only to invalidate caches.
const VENDOR_FORMAT_PM4: u32 = 1;
/// Before gfx9 the PM4 commands are in the ring itself, and the low byte of their first header is
/// 0.
const PM4_TYPE_3: u64 = 3 << 30;

/// The front that created a queue. The calls come with the queue's lock held, and must not block.
pub trait QueueOwner: Send + Sync {
    /// The queue has stopped for good.
    fn failed(&self, queue: &Queue, error: QueueError);

    /// Says whether a dispatch has the scratch memory that it needs. If not, the dispatch waits,
    /// and the owner must run the queue again when that may have changed.
    fn provide_scratch(
        &self,
        queue: &Arc<Queue>,
        bytes: u32,
        wave_size: u32,
        is_idle: bool,
    ) -> Result<bool, Failure>;
}

/// An AQL queue and its packet processor.
///
/// The queue is a scheduler task. It runs when its doorbell is rung, when one of its dispatches
/// completes, and when a signal that it waits for changes. Each run fetches packets in order until
/// one cannot start yet. A barrier packet completes as it is fetched. A dispatch becomes a
/// `Launch`, which runs without the queue's lock, so dispatches without the barrier bit overlap.
pub struct Queue {
    pub gpu: &'static Gpu,
    ring: Ring,
    owner: Arc<dyn QueueOwner>,
    /// One more than the highest value that the doorbell has had.
    doorbell_end: AtomicU64,
    stopped: AtomicBool,
    /// Each thread that is working for this queue holds a read lock.
    running: RwLock<()>,
    /// Whether strict mode has already scheduled a delayed run for a doorbell.
    start_is_due: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The index of the next packet to fetch.
    next: u64,
    /// The index of the next packet to show to the inspector.
    inspected: u64,
    /// The indices of the launches in progress, oldest first.
    unfinished: SmallVec<[u64; LOOKAHEAD as usize]>,
    /// A bit for each dependency of the next packet that has been seen at zero.
    satisfied: u8,
    completion_signal: LastSignal,
}

impl State {
    fn oldest(&self) -> u64 {
        self.unfinished.first().copied().unwrap_or(self.next)
    }
}

impl Queue {
    /// Starts to serve the `amd_queue_t` at `address`.
    pub fn new(
        gpu: &'static Gpu,
        address: u64,
        owner: Arc<dyn QueueOwner>,
    ) -> Result<Arc<Self>, MemoryFault> {
        let ring = Ring::open(gpu, address)?;
        Ok(Arc::new(Self {
            gpu,
            ring,
            owner,
            doorbell_end: AtomicU64::new(0),
            stopped: AtomicBool::new(false),
            running: RwLock::new(()),
            start_is_due: AtomicBool::new(false),
            state: Mutex::default(),
        }))
    }

    /// The queue's `amd_queue_t`.
    pub fn fields(&self) -> &AtomicView {
        &self.ring.fields
    }

    pub fn ring_doorbell(self: &Arc<Self>, index: u64) {
        crate::RESERVE.refill();
        let previous = self.doorbell_end.fetch_max(index.wrapping_add(1), SeqCst);
        if !self.gpu.strict {
            return scheduler::run_here(self);
        }
        if let Err(failure) = self.inspect_doorbell(index, previous) {
            return self.fail(failure);
        }
        if !self.start_is_due.swap(true, SeqCst) {
            scheduler::submit(self.clone(), 1);
        }
    }

    /// Abandons the queue's packets, and returns once none of them is touching memory.
    pub fn stop(&self) {
        self.stopped.store(true, SeqCst);
        drop(self.running.write());
        signal::forget(self);
        if let Some(inspector) = self.gpu.inspector {
            inspector.forget_queue(self.ring.address);
        }
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped.load(SeqCst)
    }

    /// Returns guards to hold while touching memory, or `None` if the queue or its GPU has stopped.
    fn enter(&self) -> Option<[RwLockReadGuard<'_, ()>; 2]> {
        let guards = [self.gpu.enter()?, self.running.read_recursive()];
        if self.is_stopped() { None } else { Some(guards) }
    }

    fn fail(&self, failure: Failure) {
        match failure {
            Failure::Memory(..) => self.gpu.fail(failure),
            Failure::Queue(error, message) if !self.stopped.swap(true, SeqCst) => {
                self.gpu.report(&message);
                if let Some(inspector) = self.gpu.inspector {
                    inspector.disable();
                }
                self.owner.failed(self, error);
            }
            Failure::Queue(..) => {}
        }
    }

    fn operation(&self, index: u64) -> Operation {
        Operation { ring: self.ring.address, index }
    }

    fn inspect_doorbell(&self, index: u64, previous_end: u64) -> Result<(), Failure> {
        let ring = &self.ring;
        if self.gpu.inspector.is_some() && self.enter().is_some() {
            let is_single = self.fields().u32(0).load(Relaxed) == HSA_QUEUE_TYPE_SINGLE;
            let floor = if is_single { previous_end.saturating_sub(1) } else { 0 };
            strict::check_doorbell(index, floor, ring.read_index(), ring.write_index(), ring.size)?;
            self.inspect_new_packets(&mut self.state.lock())?;
        }
        Ok(())
    }

    fn inspect_new_packets(&self, state: &mut State) -> Result<(), Failure> {
        let Some(inspector) = self.gpu.inspector else { return Ok(()) };
        while state.inspected < self.doorbell_end.load(SeqCst)
            && let Some(packet) = self.ring.packet(state.inspected)
        {
            inspector.packet_submitted(self.gpu, self.operation(state.inspected), &packet)?;
            state.inspected += 1;
        }
        Ok(())
    }

    /// Starts the dispatches that are ready. Small ones run on this thread, and the workers get the
    /// rest.
    fn advance(self: &Arc<Self>, worker: &mut Worker, budget: Budget) -> Result<(), Failure> {
        if self.gpu.strict {
            return self.advance_in_reverse(worker);
        }
        let mut launches = 0;
        while let Some(running) = self.fetch()? {
            let launch = self.prepare(&running)?;
            if launch.group_count() <= SMALL_LAUNCH
                && let Progress::Complete(result) = launch.work(worker, Budget::Brief)
            {
                let has_more_packets = running.retire(self, &launch, result)?;
                if !has_more_packets {
                    break;
                }
            } else {
                running.share(self, launch);
            }
            launches += 1;
            let limit =
                if budget == Budget::Brief { BRIEF_LAUNCHES } else { self.ring.size as usize };
            if launches == limit {
                scheduler::submit(self.clone(), 1);
                break;
            }
        }
        Ok(())
    }

    /// Strict mode's `advance`. It fetches all the dispatches that may overlap and starts them in
    /// reverse, to expose a client that relies on their order.
    fn advance_in_reverse(self: &Arc<Self>, worker: &mut Worker) -> Result<(), Failure> {
        let mut batch = Vec::new();
        while let Some(running) = self.fetch()? {
            batch.push(running);
        }
        if batch.is_empty() {
            return Ok(());
        }
        for running in batch.into_iter().rev() {
            let launch = self.prepare(&running)?;
            match launch.work(worker, Budget::Slice) {
                Progress::Complete(result) => _ = running.retire(self, &launch, result)?,
                _ => running.share(self, launch),
            }
        }
        scheduler::submit(self.clone(), 1);
        Ok(())
    }

    /// Processes packets up to the next dispatch that may start.
    fn fetch(self: &Arc<Self>) -> Result<Option<RunningDispatch>, Failure> {
        let state = &mut *self.state.lock();
        while let Some(packet) = self.next_packet(state)?
            && self.may_start(state, &packet)?
        {
            let index = state.next;
            let packet_address = self.ring.consume(index, &packet)?;
            state.next += 1;
            state.satisfied = 0;
            if let Some(inspector) = self.gpu.inspector {
                inspector.packet_starting(self.operation(index), &packet)?;
            }
            if let Some(meter) = &self.gpu.meter {
                meter.acquire(packet.acquire());
            }
            let started =
                (packet.completion_signal().is_some() && self.ring.is_profiled()).then(now);
            if packet.kind() == HSA_PACKET_TYPE_KERNEL_DISPATCH {
                state.unfinished.push(index);
                self.ring.advance_read_index(state.oldest(), state.next, false);

                return Ok(Some(RunningDispatch { index, packet, started, packet_address }));
            }
            let is_raw_pm4 = packet.0[0] & PM4_TYPE_3 == PM4_TYPE_3;
            if packet.kind() == HSA_PACKET_TYPE_VENDOR_SPECIFIC
                && (is_raw_pm4 || packet.vendor_format() == VENDOR_FORMAT_PM4)
            {
                self.gpu.core.invalidate_code();
            }
            self.finish(state, index, &packet, started, &[])?;
        }
        self.ring.advance_read_index(state.oldest(), state.next, state.unfinished.is_empty());
        Ok(None)
    }

    fn next_packet(&self, state: &mut State) -> Result<Option<Packet>, Failure> {
        self.inspect_new_packets(state)?;
        let end = if self.gpu.inspector.is_some() {
            state.inspected
        } else {
            self.doorbell_end.load(SeqCst)
        };
        let is_live = !self.stopped.load(Relaxed) && !self.gpu.is_halted();
        Ok(if is_live && state.next < end { self.ring.packet(state.next) } else { None })
    }

    fn may_start(self: &Arc<Self>, state: &mut State, packet: &Packet) -> Result<bool, Failure> {
        let is_idle = state.unfinished.is_empty();
        if (packet.has_barrier_bit() && !is_idle) || state.next - state.oldest() >= LOOKAHEAD {
            return Ok(false);
        }
        match (packet.kind(), packet.vendor_format()) {
            (HSA_PACKET_TYPE_KERNEL_DISPATCH, _) => {
                packet.check_dispatch(&self.gpu.board)?;
                self.has_scratch(&packet.dispatch(), is_idle)
            }
            (HSA_PACKET_TYPE_BARRIER_AND | HSA_PACKET_TYPE_BARRIER_OR, _) => {
                self.barrier_is_open(state, packet)
            }
            (HSA_PACKET_TYPE_VENDOR_SPECIFIC, _) if packet.0[0] & PM4_TYPE_3 == PM4_TYPE_3 => {
                Ok(true)
            }
            (HSA_PACKET_TYPE_VENDOR_SPECIFIC, VENDOR_FORMAT_PM4) => Ok(true),
            (HSA_PACKET_TYPE_VENDOR_SPECIFIC, HSA_AMD_PACKET_TYPE_BARRIER_VALUE) => {
                let barrier: hsa_amd_barrier_value_packet_t = packet.view();
                let test =
                    |value| signal::satisfies(value & barrier.mask, barrier.cond, barrier.value);
                let address = barrier.signal.handle;
                Ok(address == 0 || Signal::open(self.gpu, address)?.passes_or_park(test, self))
            }
            _ => Err(Failure::Queue(
                QueueError::PacketFormat,
                format!("unknown packet {:#010x}", packet.0[0] as u32),
            )),
        }
    }

    fn has_scratch(
        self: &Arc<Self>,
        packet: &hsa_kernel_dispatch_packet_t,
        is_idle: bool,
    ) -> Result<bool, Failure> {
        if packet.private_segment_size == 0 {
            return Ok(true);
        }
        let mut descriptor = kernel_descriptor_t::default();
        self.gpu.memory().read(packet.kernel_object, bytemuck::bytes_of_mut(&mut descriptor))?;
        let is_wave32 =
            descriptor.kernel_code_properties & KERNEL_CODE_PROPERTY_ENABLE_WAVEFRONT_SIZE32 != 0;
        self.owner.provide_scratch(
            self,
            packet.private_segment_size,
            if is_wave32 { 32 } else { 64 },
            is_idle,
        )
    }

    fn barrier_is_open(
        self: &Arc<Self>,
        state: &mut State,
        packet: &Packet,
    ) -> Result<bool, Failure> {
        let mut all = 0;
        for (position, address) in packet.dependencies().enumerate() {
            let bit = 1 << position;
            all |= bit;
            if state.satisfied & bit == 0
                && Signal::open(self.gpu, address)?.passes_or_park(|value| value == 0, self)
            {
                state.satisfied |= bit;
                if let Some(inspector) = self.gpu.inspector {
                    inspector.dependency_seen(self.operation(state.next), address);
                }
            }
        }
        Ok(state.satisfied == all
            || (packet.kind() == HSA_PACKET_TYPE_BARRIER_OR && state.satisfied != 0))
    }

    fn prepare(
        &self,
        &RunningDispatch { index, ref packet, packet_address, .. }: &RunningDispatch,
    ) -> Result<Launch, Failure> {
        let fields = packet.dispatch();
        let dispatch = Dispatch {
            kernel_object: fields.kernel_object,
            kernarg_address: fields.kernarg_address,
            grid_size: packet.grid_size(),
            workgroup_size: packet.workgroup_size(),
            group_segment_size: fields.group_segment_size,
            private_segment_size: fields.private_segment_size,
            packet_address,
            queue_address: self.ring.address,
            dispatch_id: index,
            strict: self.gpu.strict,
            counted: self.gpu.meter.is_some(),
            analysis: ochre_analysis::Analysis::current(),
            time_limit: ochre_analysis::settings().and_then(|run| run.time_limit),
        };
        self.gpu
            .core
            .prepare(&dispatch)
            .map_err(|fault| self.gpu.explain(fault, fields.kernel_object))
    }

    /// Completes a packet. The caller's lock on `state` keeps a later barrier from completing
    /// first.
    fn finish(
        &self,
        state: &mut State,
        index: u64,
        packet: &Packet,
        started: Option<u64>,
        touched: &[Touched],
    ) -> Result<(), Failure> {
        if let Some(inspector) = self.gpu.inspector {
            inspector.packet_finishing(self.operation(index), touched)?;
        }
        if let Some(meter) = &self.gpu.meter {
            meter.release(packet.release());
        }
        self.ring.advance_read_index(state.oldest(), state.next, false);
        if let Some(address) = packet.completion_signal() {
            state.completion_signal.open(self.gpu, address)?.complete(started);
        }
        Ok(())
    }
}

impl Task for Queue {
    fn run(self: &Arc<Self>, worker: &mut Worker, budget: Budget) {
        if self.start_is_due.load(Relaxed) {
            thread::sleep(strict::START_DELAY);
            self.start_is_due.store(false, SeqCst);
        }
        if let Some(_running) = self.enter()
            && let Err(failure) = self.advance(worker, budget)
        {
            self.fail(failure);
        }
    }

    fn abandon(&self) {
        self.fail(Failure::Queue(
            QueueError::Exception,
            "internal error while running a packet".into(),
        ));
    }
}
