//! A DMA ring. Its copies run in order, so one that waits holds up those behind it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::thread;

use ochre_shader::{Budget, Worker};
use parking_lot::Mutex;

use super::scheduler::{self, Task};
use super::signal::Signal;
use super::{CopyGeometry, Failure, Gpu, QueueError, now};
use crate::strict::{self, Operation};

/// The most that is copied under `Budget::Brief`. It takes about as long as handing the copy to a
/// worker and back.
const BRIEF_BYTES: u64 = 256 << 10;
/// Large pieces let `memcpy` bypass the caches, but kernels wait for a worker while it copies one.
const LARGEST_PIECE: u64 = 64 << 20;

pub struct DmaRequest {
    pub geometry: CopyGeometry,
    /// The addresses of the signals that must be seen at zero before the copy starts.
    pub dependencies: Vec<u64>,
    pub completion_signal: u64,
    pub is_profiled: bool,
}

pub struct DmaRing {
    gpu: &'static Gpu,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    waiting: VecDeque<DmaRequest>,
    /// How many requests have left `waiting`.
    taken: u64,
    is_copying: bool,
}

impl DmaRing {
    pub fn new(gpu: &'static Gpu) -> Arc<Self> {
        Arc::new(Self { gpu, state: Mutex::default() })
    }

    pub fn submit(self: &Arc<Self>, request: DmaRequest) {
        let mut state = self.state.lock();
        let operation = self.operation(state.taken + state.waiting.len() as u64);
        if let Some(inspector) = self.gpu.inspector
            && let Err(violation) = inspector.copy_submitted(self.gpu, operation, &request)
        {
            return self.gpu.fail(violation.into());
        }
        state.waiting.push_back(request);
        drop(state);
        if self.gpu.strict { scheduler::submit(self.clone(), 1) } else { scheduler::run_here(self) }
    }

    fn operation(&self, index: u64) -> Operation {
        Operation { ring: self as *const Self as u64, index }
    }

    /// Does small copies on this thread while the budget lasts, and hands the next copy to the
    /// workers.
    fn advance(self: &Arc<Self>, budget: Budget) -> Result<(), Failure> {
        let mut allowance = if budget == Budget::Brief { BRIEF_BYTES } else { 16 * BRIEF_BYTES };
        while let Some(copy) = self.take()? {
            if copy.size > allowance.min(BRIEF_BYTES) {
                let threads = copy.pieces.min(scheduler::threads() as u64);
                scheduler::submit(Arc::new(copy), threads as usize);
                break;
            }
            allowance -= copy.size;
            copy.request.geometry.copy_part(self.gpu.memory(), 0..copy.size)?;
            copy.finish()?;
        }
        Ok(())
    }

    /// Starts the next copy, unless one is running or its dependencies are not yet zero.
    fn take(self: &Arc<Self>) -> Result<Option<RunningCopy>, Failure> {
        let state = &mut *self.state.lock();
        let operation = self.operation(state.taken);
        if state.is_copying {
            return Ok(None);
        }
        let Some(request) = state.waiting.front_mut() else { return Ok(None) };
        while let Some(&address) = request.dependencies.last() {
            if !Signal::open(self.gpu, address)?.passes_or_park(|value| value == 0, self) {
                return Ok(None);
            }
            request.dependencies.pop();
            if let Some(inspector) = self.gpu.inspector {
                inspector.dependency_seen(operation, address);
            }
        }
        if let Some(inspector) = self.gpu.inspector {
            inspector.copy_starting(&request.geometry)?;
        }
        if let Some(meter) = &self.gpu.meter {
            meter.copy(self.gpu.memory(), &request.geometry);
        }
        state.is_copying = true;
        state.taken += 1;
        Ok(state
            .waiting
            .pop_front()
            .map(|request| RunningCopy::new(self.clone(), operation, request)))
    }
}

impl Task for DmaRing {
    fn run(self: &Arc<Self>, _: &mut Worker, budget: Budget) {
        if self.gpu.strict {
            thread::sleep(strict::START_DELAY);
        }
        if let Some(_running) = self.gpu.enter()
            && let Err(failure) = self.advance(budget)
        {
            self.gpu.fail(failure);
        }
    }

    fn abandon(&self) {
        self.gpu.fail(Failure::Queue(QueueError::Exception, "internal error while copying".into()));
    }
}

/// A copy in progress. It is split into pieces, so that several workers can share it.
struct RunningCopy {
    ring: Arc<DmaRing>,
    operation: Operation,
    request: DmaRequest,
    started: Option<u64>,
    size: u64,
    piece_size: u64,
    pieces: u64,
    next_piece: AtomicU64,
    finished_pieces: AtomicU64,
}

impl RunningCopy {
    fn new(ring: Arc<DmaRing>, operation: Operation, request: DmaRequest) -> Self {
        let (size, started) = (request.geometry.size(), request.is_profiled.then(now));
        let piece_size =
            size.div_ceil(scheduler::threads() as u64).clamp(BRIEF_BYTES, LARGEST_PIECE);
        let piece_size = piece_size.next_multiple_of(super::PAGE);
        Self {
            ring,
            operation,
            request,
            started,
            size,
            piece_size,
            pieces: size.div_ceil(piece_size),
            next_piece: AtomicU64::new(0),
            finished_pieces: AtomicU64::new(0),
        }
    }

    fn copy_piece(self: &Arc<Self>, budget: Budget) -> Result<(), Failure> {
        let piece = self.next_piece.fetch_add(1, Relaxed);
        if piece >= self.pieces {
            return Ok(());
        }
        let start = piece * self.piece_size;
        let end = start.saturating_add(self.piece_size).min(self.size);
        self.request.geometry.copy_part(self.ring.gpu.memory(), start..end)?;
        if self.finished_pieces.fetch_add(1, AcqRel) + 1 == self.pieces {
            self.finish()?;
            return self.ring.advance(budget);
        }
        if self.next_piece.load(Relaxed) < self.pieces {
            scheduler::submit(self.clone(), 1);
        }
        Ok(())
    }

    fn finish(&self) -> Result<(), Failure> {
        let gpu = self.ring.gpu;
        if let Some(inspector) = gpu.inspector {
            inspector.copy_finishing(Some(self.operation), &self.request.geometry)?;
        }
        Signal::open(gpu, self.request.completion_signal)?.complete(self.started);
        self.ring.state.lock().is_copying = false;
        Ok(())
    }
}

impl Task for RunningCopy {
    fn run(self: &Arc<Self>, _: &mut Worker, budget: Budget) {
        if budget == Budget::Brief && self.piece_size > BRIEF_BYTES {
            return scheduler::submit(self.clone(), 1);
        }
        if let Some(_running) = self.ring.gpu.enter()
            && let Err(failure) = self.copy_piece(budget)
        {
            self.ring.gpu.fail(failure);
        }
    }

    fn abandon(&self) {
        self.ring.abandon();
    }
}
