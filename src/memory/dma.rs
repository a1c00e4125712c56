//! Moves bytes between host memory and VRAM with the DMA engines. Every function here waits for its
//! copy.

use std::ops::Range;

use ochre_hsa::{Agent, Allocation, HostSpan, Registration, Signal};
use parking_lot::Mutex;

use crate::device::{Activity, Placement};
use crate::{Gpu, Result};

/// The CPU fills or empties one chunk while the engine moves the other.
const CHUNK: usize = 512 << 10;
/// From this size, pinning the application's pages costs less than copying them.
const WORTH_LOCKING: usize = 1 << 20;
/// Bounds the memory that one transfer pins.
const MOST_LOCKED: usize = 64 << 20;
const PAGE: usize = 4096;

/// Two chunks of host memory that every GPU can reach, and a signal for each.
pub(crate) struct Staging {
    memory: Allocation,
    signals: [Signal; 2],
}

/// A GPU's engine, and staging memory that is ours until the transfer ends.
struct Transfer {
    activity: Activity,
    staging: Option<Staging>,
}

impl Transfer {
    fn new(gpu: &'static Gpu) -> Result<Self> {
        gpu.check_alive()?;
        let spare = gpu.spare_staging.lock().pop();
        let staging = match spare {
            Some(staging) => staging,
            None => Staging {
                memory: gpu.try_allocate(Placement::HostCoherent, 2 * CHUNK)?,
                signals: [Signal::new(gpu.runtime)?, Signal::new(gpu.runtime)?],
            },
        };
        Ok(Self { activity: gpu.activity(), staging: Some(staging) })
    }

    fn staging(&self) -> &Staging {
        self.staging.as_ref().expect("the staging memory is held until the transfer is dropped")
    }

    fn chunk(&self, number: usize) -> HostSpan<'_> {
        self.staging()
            .memory
            .host_span()
            .expect("staging memory is the host's")
            .part(number % 2 * CHUNK, CHUNK)
    }

    fn chunk_end(&self, number: usize) -> (u64, Agent) {
        (self.chunk(number).address() as u64, self.staging().memory.owner())
    }

    fn start(
        &self,
        number: usize,
        to: (u64, Agent),
        from: (u64, Agent),
        size: usize,
    ) -> Result<()> {
        let signal = &self.staging().signals[number % 2];
        Ok(signal.start_copy(to, from, size).inspect_err(|_| signal.reset(0))?)
    }

    /// Waits until the copy with this number, and the chunk that it uses, are done with.
    fn wait(&self, number: usize) -> Result<()> {
        let signal = &self.staging().signals[number % 2];
        while signal.value() > 0 {
            self.activity.0.check_alive()?;
            self.activity.0.wait_for(signal);
        }
        if signal.value() < 0 {
            signal.reset(0);
            self.activity.0.check_alive()?;
            refuse!(CL_OUT_OF_RESOURCES, "a DMA copy failed");
        }
        Ok(())
    }

    fn copy(&self, to: (u64, Agent), from: (u64, Agent), size: usize) -> Result<()> {
        self.start(0, to, from, size)?;
        self.wait(0)
    }
}

impl Drop for Transfer {
    fn drop(&mut self) {
        if self.wait(0).is_ok() && self.wait(1).is_ok() {
            self.activity.0.spare_staging.lock().extend(self.staging.take());
        } else {
            // A lost GPU's engine may still write to these.
            std::mem::forget(self.staging.take());
        }
    }
}

/// The pages that transfers have locked. Overlapping locks need not be coherent, and one's end may
/// undo the other.
static LOCKED_PAGES: Mutex<Vec<Range<usize>>> = Mutex::new(Vec::new());

/// Runs `copy` with the bytes' address on the GPU, or returns `None` if they must be staged or are
/// better so.
fn in_place<T>(gpu: &Gpu, bytes: HostSpan<'_>, copy: impl FnOnce(u64) -> T) -> Option<T> {
    match gpu.agent.registration(bytes) {
        Registration::Reachable => return Some(copy(bytes.address() as u64)),
        Registration::Other => return None,
        Registration::None => {}
    }
    let pages = bytes.address() / PAGE..(bytes.address() + bytes.len()).div_ceil(PAGE);
    {
        let mut locked = (bytes.len() >= WORTH_LOCKING).then(|| LOCKED_PAGES.lock())?;
        if locked.iter().any(|other| other.start < pages.end && pages.start < other.end) {
            return None;
        }
        locked.push(pages.clone());
    }
    let result = gpu.agent.lock(bytes).ok().map(|locked| copy(locked.address()));
    LOCKED_PAGES.lock().retain(|other| *other != pages);
    result
}

/// The pieces of a span, each with its offset.
fn cut(bytes: HostSpan<'_>, size: usize) -> impl Iterator<Item = (u64, HostSpan<'_>)> + Clone {
    (0..bytes.len())
        .step_by(size)
        .map(move |at| (at as u64, bytes.part(at, size.min(bytes.len() - at))))
}

pub(super) fn upload(gpu: &'static Gpu, address: u64, from: HostSpan<'_>) -> Result<()> {
    let transfer = Transfer::new(gpu)?;
    cut(from, MOST_LOCKED).try_for_each(|(offset, bytes)| {
        let address = address + offset;
        let copy =
            |on_gpu| transfer.copy((address, gpu.agent), (on_gpu, gpu.host_agent()), bytes.len());
        in_place(gpu, bytes, copy).unwrap_or_else(|| {
            for (number, (offset, piece)) in cut(bytes, CHUNK).enumerate() {
                transfer.wait(number)?;
                transfer.chunk(number).copy_from(piece);
                transfer.start(
                    number,
                    (address + offset, gpu.agent),
                    transfer.chunk_end(number),
                    piece.len(),
                )?;
            }
            transfer.wait(0).and(transfer.wait(1))
        })
    })
}

pub(super) fn download(gpu: &'static Gpu, address: u64, to: HostSpan<'_>) -> Result<()> {
    let transfer = Transfer::new(gpu)?;
    cut(to, MOST_LOCKED).try_for_each(|(offset, bytes)| {
        let address = address + offset;
        let copy =
            |on_gpu| transfer.copy((on_gpu, gpu.host_agent()), (address, gpu.agent), bytes.len());
        in_place(gpu, bytes, copy).unwrap_or_else(|| {
            let pieces = cut(bytes, CHUNK).enumerate();
            let mut starts = pieces.clone().map(|(number, (offset, piece))| {
                transfer.start(
                    number,
                    transfer.chunk_end(number),
                    (address + offset, gpu.agent),
                    piece.len(),
                )
            });
            starts.next().transpose()?;
            for (number, (_, piece)) in pieces {
                starts.next().transpose()?;
                transfer.wait(number)?;
                piece.copy_from(transfer.chunk(number).part(0, piece.len()));
            }
            Ok(())
        })
    })
}

/// The HSA runtime sets up an engine at its first copy, which takes over a millisecond.
pub(crate) fn start_engine(gpu: &'static Gpu) -> Result<()> {
    let target = gpu.try_allocate(Placement::Device, PAGE)?;
    if target.host_span().is_some() {
        return Ok(());
    }
    let transfer = Transfer::new(gpu)?;
    transfer.copy((target.address(), gpu.agent), transfer.chunk_end(0), PAGE)
}

/// Copies from one GPU's VRAM to another's. The second takes one chunk while the first delivers the
/// next.
pub(super) fn relay(to: (&'static Gpu, u64), from: (&'static Gpu, u64), size: usize) -> Result<()> {
    let outbound = Transfer::new(from.0)?;
    // Declared last, so that its copies end before the chunks are given back.
    let inbound = Transfer::new(to.0)?;
    for (number, offset) in (0..size).step_by(CHUNK).enumerate() {
        let (chunk, length) = (outbound.chunk_end(number), CHUNK.min(size - offset));
        inbound.wait(number)?;
        outbound.copy(chunk, (from.1 + offset as u64, from.0.agent), length)?;
        inbound.start(number, (to.1 + offset as u64, to.0.agent), chunk, length)?;
    }
    inbound.wait(0).and(inbound.wait(1))
}
