//! Moves bytes between host memory and VRAM with the DMA engines.
//!
//! Every function here waits for its copy. A large transfer locks the application's pages, and a
//! small one goes through staging memory.

use ochre_hsa::{Allocation, CopyEnd, HostSpan, Signal};

use super::pins::Pin;
use crate::device::{Activity, Gpu, Lease, Placement, Spares};
use crate::error::Result;

/// The CPU fills or empties one staging chunk while the engine moves the other.
const CHUNK: usize = 512 << 10;
/// From this size, locking the application's pages costs less than copying them.
pub(crate) const WORTH_LOCKING: usize = 1 << 20;
/// Bounds the memory that one transfer locks at a time.
pub(crate) const MOST_LOCKED: usize = 64 << 20;
const PAGE: usize = 4096;

/// An address in a GPU's own memory. Whoever passes it keeps that memory allocated for the call.
#[derive(Clone, Copy)]
pub(super) struct Vram {
    pub gpu: &'static Gpu,
    pub address: u64,
}

impl Vram {
    fn at(self, offset: usize) -> CopyEnd {
        CopyEnd { address: self.address + offset as u64, owner: self.gpu.agent }
    }
}

/// Two chunks of host memory that every GPU can reach, and a signal for each.
struct Staging {
    memory: Allocation,
    signals: [Signal; 2],
}

/// One transfer's use of a GPU's DMA engine.
///
/// Its copies are numbered, and take turns with the two chunks and signals. Dropping it waits for
/// those still running.
struct Engine {
    gpu: &'static Gpu,
    staging: Lease<Staging>,
    _activity: Activity,
}

impl Engine {
    fn new(gpu: &'static Gpu) -> Result<Self> {
        static SPARE_STAGING: Spares<Staging> = Spares::new();
        gpu.check_alive()?;
        let staging = SPARE_STAGING.lease(gpu, || {
            Ok(Staging {
                memory: gpu.allocate_whole(Placement::HostCoherent, 2 * CHUNK)?,
                signals: [Signal::new(gpu.runtime)?, Signal::new(gpu.runtime)?],
            })
        })?;
        Ok(Self { gpu, staging, _activity: gpu.activity() })
    }

    fn chunk(&self, number: usize) -> HostSpan<'_> {
        let both = self.staging.memory.host_span().expect("staging memory is the host's");
        both.part(number % 2 * CHUNK, CHUNK)
    }

    fn chunk_end(&self, number: usize) -> CopyEnd {
        CopyEnd { address: self.chunk(number).address() as u64, owner: self.staging.memory.owner() }
    }

    fn start(&self, number: usize, to: CopyEnd, from: CopyEnd, size: usize) -> Result<()> {
        let signal = &self.staging.signals[number % 2];
        // SAFETY: each end is VRAM, staging memory or locked pages, and is held until the copy has
        // been waited for, at the latest when `self` is dropped. Rust reaches none of them but
        // through spans.
        let started = unsafe { signal.start_copy(to, from, size, []) };
        if started.is_err() {
            signal.reset(0);
        }
        Ok(started?)
    }

    /// Waits until the copy with this number is done, and its chunk is free.
    fn wait(&self, number: usize) -> Result<()> {
        let signal = &self.staging.signals[number % 2];
        while signal.value() > 0 {
            self.gpu.check_alive()?;
            self.gpu.wait_for(signal);
        }
        if signal.value() < 0 {
            signal.reset(0);
            self.gpu.check_alive()?;
            refuse!(CL_OUT_OF_RESOURCES, "a DMA copy failed");
        }
        Ok(())
    }

    fn wait_for_all(&self) -> Result<()> {
        self.wait(0).and(self.wait(1))
    }

    fn copy(&self, to: CopyEnd, from: CopyEnd, size: usize) -> Result<()> {
        self.start(0, to, from, size)?;
        self.wait(0)
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        if self.wait_for_all().is_err() {
            // A lost GPU's engine may still write to the chunks and the signals.
            self.staging.leak();
        }
    }
}

/// Runs `copy` on the host's bytes where they are. Returns `None` if they should be staged instead.
fn in_place<T>(
    gpu: &'static Gpu,
    bytes: HostSpan<'_>,
    copy: impl FnOnce(CopyEnd) -> T,
) -> Option<T> {
    let pin = if bytes.len() >= WORTH_LOCKING {
        Pin::new(&[gpu], bytes)?
    } else {
        Pin::existing(gpu, bytes)?
    };
    Some(copy(CopyEnd { address: pin.address, owner: gpu.host_agent() }))
}

/// Cuts a span into pieces of this size, each with its offset.
fn pieces(bytes: HostSpan<'_>, size: usize) -> impl Iterator<Item = (usize, HostSpan<'_>)> {
    let piece = move |offset| (offset, bytes.part(offset, size.min(bytes.len() - offset)));
    (0..bytes.len()).step_by(size).map(piece)
}

pub(super) fn upload(to: Vram, from: HostSpan<'_>) -> Result<()> {
    let engine = Engine::new(to.gpu)?;
    for (start, bytes) in pieces(from, MOST_LOCKED) {
        let copy = |from| engine.copy(to.at(start), from, bytes.len());
        if let Some(outcome) = in_place(to.gpu, bytes, copy) {
            outcome?;
            continue;
        }
        for (number, (offset, piece)) in pieces(bytes, CHUNK).enumerate() {
            engine.wait(number)?;
            engine.chunk(number).copy_from(piece);
            engine.start(number, to.at(start + offset), engine.chunk_end(number), piece.len())?;
        }
        engine.wait_for_all()?;
    }
    Ok(())
}

pub(super) fn download(from: Vram, to: HostSpan<'_>) -> Result<()> {
    let engine = Engine::new(from.gpu)?;
    for (start, bytes) in pieces(to, MOST_LOCKED) {
        let copy = |to| engine.copy(to, from.at(start), bytes.len());
        if let Some(outcome) = in_place(from.gpu, bytes, copy) {
            outcome?;
            continue;
        }
        let start_chunk = |number: usize| {
            let offset = number * CHUNK;
            let size = CHUNK.min(bytes.len() - offset);
            engine.start(number, engine.chunk_end(number), from.at(start + offset), size)
        };
        start_chunk(0)?;
        for (number, (offset, piece)) in pieces(bytes, CHUNK).enumerate() {
            if offset + CHUNK < bytes.len() {
                start_chunk(number + 1)?;
            }
            engine.wait(number)?;
            piece.copy_from(engine.chunk(number).part(0, piece.len()));
        }
    }
    Ok(())
}

/// Copies within one GPU, or between two that can each reach both ends.
pub(super) fn copy_directly(to: Vram, from: Vram, size: usize) -> Result<()> {
    to.gpu.check_alive()?;
    let _receiving = to.gpu.activity();
    Engine::new(from.gpu)?.copy(to.at(0), from.at(0), size)
}

/// Copies between any two GPUs. The second takes one chunk while the first delivers the next.
pub(super) fn copy_through_host(to: Vram, from: Vram, size: usize) -> Result<()> {
    let outbound = Engine::new(from.gpu)?;
    // Declared last, so that its copies end before the other's chunks are given back.
    let inbound = Engine::new(to.gpu)?;
    for (number, offset) in (0..size).step_by(CHUNK).enumerate() {
        let (chunk, length) = (outbound.chunk_end(number), CHUNK.min(size - offset));
        inbound.wait(number)?;
        outbound.copy(chunk, from.at(offset), length)?;
        inbound.start(number, to.at(offset), chunk, length)?;
    }
    inbound.wait_for_all()
}

/// The HSA runtime sets an engine up at its first copy, which takes over a millisecond.
pub(super) fn start_engine(gpu: &'static Gpu) -> Result<()> {
    let target = gpu.allocate_whole(Placement::Device, PAGE)?;
    if target.host_span().is_some() {
        return Ok(());
    }
    let engine = Engine::new(gpu)?;
    engine.copy(Vram { gpu, address: target.address() }.at(0), engine.chunk_end(0), PAGE)
}
