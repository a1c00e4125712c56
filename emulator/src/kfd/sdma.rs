//! An SDMA ring, with the packets that ROCr writes from gfx9 on.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};

use ochre_shader::{AccessKind, Budget, MemoryFault, Worker};
use parking_lot::Mutex;

use super::ioctl::CreateQueue;
use crate::counts::Count;
use crate::device::scheduler::{self, Task};
use crate::device::{
    AtomicView, CopyGeometry, Failure, Gpu, PitchedAddress, QueueError, now, signal,
};

const NOP: u8 = 0;
const COPY: u8 = 1;
const FENCE: u8 = 5;
const TRAP: u8 = 6;
const POLL: u8 = 8;
const ATOMIC: u8 = 10;
const FILL: u8 = 11;
const TIMESTAMP: u8 = 13;
const CACHE_CONTROL: u8 = 17;

const COPY_LINEAR: u8 = 0;
const COPY_RECTANGLE: u8 = 4;
const ATOMIC_ADD_64: u32 = 47;
const POLL_MEMORY: u32 = 1 << 31;
const POLL_EQUAL: u32 = 3;
const LONGEST_PACKET: usize = 13;

/// How many bytes one run of the ring moves, under `Budget::Slice` and under `Budget::Brief`.
const SLICE_BYTES: u64 = 32 << 20;
const BRIEF_BYTES: u64 = 256 << 10;

enum Command {
    Nothing,
    Copy(CopyGeometry),
    Fill { address: u64, word: u32, size: u64 },
    Poll { address: u64, value: u32, mask: u32 },
    Fence { address: u64, value: u32 },
    Add { address: u64, amount: u64 },
    Timestamp { address: u64 },
    Trap { event_id: u32 },
}

pub struct SdmaRing {
    gpu: &'static Gpu,
    words: AtomicView,
    size: u64,
    /// The read and write offsets count bytes from the ring's creation, and do not wrap around.
    read_offset: AtomicView,
    write_offset: AtomicU64,
    is_scheduled: AtomicBool,
    /// This is locked while the ring runs, so that `stop` waits for the run to end.
    is_stopped: Mutex<bool>,
}

impl SdmaRing {
    pub fn new(gpu: &'static Gpu, request: &CreateQueue) -> Result<Arc<Self>, MemoryFault> {
        let words =
            AtomicView::open(gpu.memory(), request.ring_address, request.ring_size as usize)?;
        let read_offset =
            AtomicView::open(gpu.memory(), request.read_pointer_address, size_of::<u64>())?;
        Ok(Arc::new(Self {
            gpu,
            words,
            size: request.ring_size.into(),
            read_offset,
            write_offset: AtomicU64::new(0),
            is_scheduled: AtomicBool::new(false),
            is_stopped: Mutex::new(false),
        }))
    }

    /// Runs the ring if it has packets left and is not running. This also retries a packet that
    /// waits for a value in memory.
    pub fn poll(self: &Arc<Self>, doorbell: u64) {
        self.write_offset.store(doorbell, Release);
        if self.read_offset.u64(0).load(Acquire) < doorbell && !self.is_scheduled.swap(true, SeqCst)
        {
            scheduler::run_here(self);
        }
    }

    pub fn stop(&self) {
        *self.is_stopped.lock() = true;
    }

    /// Executes packets, and says whether it stopped only because its budget was spent.
    fn advance(&self, budget: Budget) -> Result<bool, Failure> {
        let (read_offset, mut moved) = (self.read_offset.u64(0), 0);
        while read_offset.load(Relaxed) < self.write_offset.load(Acquire) {
            let start = read_offset.load(Relaxed);
            let word = |index| {
                self.words.u32(((start + 4 * index as u64) % self.size) as usize).load(Relaxed)
            };
            let (command, length) = self.decode(std::array::from_fn(word))?;
            let size = match &command {
                Command::Copy(geometry) => geometry.size(),
                Command::Fill { size, .. } => *size,
                _ => 0,
            };
            let is_over_budget = match budget {
                Budget::Brief => moved + size > BRIEF_BYTES,
                Budget::Slice => moved >= SLICE_BYTES,
            };
            if is_over_budget {
                return Ok(true);
            }
            if !self.execute(command)? {
                break;
            }
            moved += size;
            read_offset.store(start + 4 * u64::from(length), Release);
        }
        Ok(false)
    }

    /// Returns a packet's meaning and its length in words.
    fn decode(&self, words: [u32; LONGEST_PACKET]) -> Result<(Command, u32), Failure> {
        let [header, ..] = words;
        let wide = |index: usize| u64::from(words[index]) | u64::from(words[index + 1]) << 32;
        let address = wide(1);
        Ok(match (header as u8, (header >> 8) as u8) {
            (NOP, _) => (Command::Nothing, 1 + (header >> 16 & 0x3fff)),
            (COPY, COPY_LINEAR) => (
                Command::Copy(CopyGeometry::linear(wide(5), wide(3), bits(words[1], 0, 30) + 1)),
                7,
            ),
            (COPY, COPY_RECTANGLE) => {
                (Command::Copy(rectangle(words, self.gpu.board.major_version())), 13)
            }
            (FILL, _) if header >> 30 == 2 => (
                Command::Fill { address, word: words[3], size: (bits(words[4], 0, 30) & !3) + 4 },
                5,
            ),
            (FENCE, _) => (Command::Fence { address, value: words[3] }, 4),
            (TRAP, _) => (Command::Trap { event_id: bits(words[1], 0, 28) as u32 }, 2),
            // Polling a register is how ROCr flushes the host data path.
            (POLL, _) if header & POLL_MEMORY == 0 => (Command::Nothing, 6),
            (POLL, _) if header >> 28 & 7 == POLL_EQUAL => {
                (Command::Poll { address, value: words[3], mask: words[4] }, 6)
            }
            (ATOMIC, _) if header >> 25 == ATOMIC_ADD_64 => {
                (Command::Add { address, amount: wide(3) }, 8)
            }
            (TIMESTAMP, _) => (Command::Timestamp { address }, 3),
            (CACHE_CONTROL, _) => (Command::Nothing, 5),
            _ => {
                return Err(Failure::Queue(
                    QueueError::PacketFormat,
                    format!("unknown SDMA packet {header:#010x}"),
                ));
            }
        })
    }

    /// Executes a command. Returns false if it is a poll that must be tried again.
    fn execute(&self, command: Command) -> Result<bool, MemoryFault> {
        let memory = self.gpu.memory();
        match (&self.gpu.meter, &command) {
            (Some(meter), Command::Copy(geometry)) => meter.copy(memory, geometry),
            (Some(meter), &Command::Fill { address, size, .. }) => {
                meter.fill(memory, address, size)
            }
            (_, Command::Trap { .. }) => Count::Interrupts.add(1),
            _ => {}
        }
        match command {
            Command::Nothing => {}
            Command::Copy(geometry) => geometry.copy_part(memory, 0..geometry.size())?,
            Command::Fill { address, word, size } => {
                memory.for_each_piece(
                    address & !3,
                    size as usize,
                    AccessKind::Write,
                    |host, _, size| {
                        // SAFETY: the piece is mapped, and starts and ends at multiples of four.
                        unsafe { std::slice::from_raw_parts_mut(host.cast::<u32>(), size / 4) }
                            .fill(word)
                    },
                )?
            }
            Command::Poll { address, value, mask } => {
                return Ok(
                    AtomicView::open(memory, address, 4)?.u32(0).load(SeqCst) & mask == value
                );
            }
            Command::Fence { address, value } => {
                AtomicView::open(memory, address, 4)?.u32(0).store(value, SeqCst)
            }
            Command::Add { address, amount } => {
                AtomicView::open(memory, address, 8)?.u64(0).fetch_add(amount, SeqCst);
                // ROCr adds only to the value of a signal. Rounding the address down gives the
                // signal's own.
                signal::wake_rings(
                    address & !(size_of::<ochre_hsa_abi::amd_signal_t>() as u64 - 1),
                );
            }
            Command::Timestamp { address } => {
                AtomicView::open(memory, address, 8)?.u64(0).store(now(), SeqCst)
            }
            Command::Trap { event_id } => self.gpu.driver.interrupt(event_id),
        }
        Ok(true)
    }
}

fn bits(word: u32, shift: u32, width: u32) -> u64 {
    u64::from(word) >> shift & ((1 << width) - 1)
}

/// Decodes a rectangular copy. Widths and pitches count elements, and each size or pitch is stored
/// minus one.
fn rectangle(words: [u32; LONGEST_PACKET], major_version: u32) -> CopyGeometry {
    let (xy_bits, z_bits, pitch_bits, slice_bits) =
        if major_version >= 12 { (16, 14, 16, 32) } else { (14, 11, 19, 28) };
    let element_shift = words[0] >> 29;
    let point = |xy, z| [bits(xy, 0, xy_bits), bits(xy, 16, xy_bits), bits(z, 0, z_bits)];
    let side = |words: &[u32]| {
        let row_pitch = (bits(words[3], 32 - pitch_bits, pitch_bits) + 1) << element_shift;
        let slice_pitch = (bits(words[4], 0, slice_bits) + 1) << element_shift;
        let base = u64::from(words[0]) | u64::from(words[1]) << 32;
        let [x, y, z] = point(words[2], words[3]);
        PitchedAddress {
            address: base.wrapping_add((x << element_shift) + y * row_pitch + z * slice_pitch),
            row_pitch,
            slice_pitch,
        }
    };
    let [width, height, depth] = point(words[11], words[12]).map(|size| size + 1);
    CopyGeometry {
        source: side(&words[1..]),
        destination: side(&words[6..]),
        extent: [width << element_shift, height, depth],
    }
}

impl Task for SdmaRing {
    fn run(self: &Arc<Self>, _: &mut Worker, budget: Budget) {
        let is_stopped = self.is_stopped.lock();
        if *is_stopped {
            return;
        }
        let Some(_running) = self.gpu.enter() else { return };
        match self.advance(budget) {
            Ok(true) => scheduler::submit(self.clone(), 1),
            Ok(false) => self.is_scheduled.store(false, SeqCst),
            Err(failure) => self.gpu.fail(failure),
        }
    }

    fn abandon(&self) {
        self.gpu.fail(Failure::Queue(QueueError::Exception, "internal error while copying".into()));
    }
}
