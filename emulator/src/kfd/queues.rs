//! The queues that ROCr makes, their doorbells, and the command processor's side of ROCr's scratch
//! and error protocol.

use std::collections::{BTreeMap, btree_map};
use std::mem::offset_of;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};

use ochre_hsa_abi::*;
use ochre_shader::MemoryFault;
use parking_lot::Mutex;

use super::ioctl::CreateQueue;
use super::memory::View;
use super::sdma::SdmaRing;
use super::{Kfd, KfdResult};
use crate::device::signal::{self, Signal};
use crate::device::{Failure, Gpu, PAGE, Queue, QueueError, QueueOwner};

const SDMA: u32 = 1;
const COMPUTE_AQL: u32 = 2;
const MAX_QUEUES: u32 = 1024;
const DOORBELL_PAGE_BYTES: u64 = 2 * PAGE;

/// The codes that the command processor writes to a queue's inactive signal, for ROCr to act on.
const NEEDS_SCRATCH: i64 = 1;
const FOR_WAVE32: i64 = 0x400;
const DONE_WITH_SCRATCH: i64 = 0x200;

/// Where a GPU's doorbell page lies in the device file. ROCr 5.2 needs the low 32 bits to be zero.
pub fn doorbell_page_offset(gpu: &Gpu) -> u64 {
    u64::from(gpu.board.node()) << 32
}

#[derive(Default)]
pub struct Queues(Mutex<Table>);

#[derive(Default)]
struct Table {
    by_id: BTreeMap<u32, Entry>,
    /// The doorbell page of each GPU, by the GPU's index.
    doorbell_pages: BTreeMap<usize, View>,
}

struct Entry {
    gpu: &'static Gpu,
    doorbell: &'static AtomicU64,
    /// The doorbell's value at the last poll. Before gfx9 doorbells are 32 bits wide, so two queues
    /// share this word. Ringing one then runs both, which is harmless.
    last_rung: u64,
    engine: Engine,
}

enum Engine {
    Compute(Arc<Queue>, Arc<Owner>),
    Sdma(Arc<SdmaRing>),
}

impl Queues {
    pub fn create(&self, kfd: &Kfd, request: &mut CreateQueue) -> KfdResult {
        let (gpu, mut table) = (kfd.gpu(request.gpu_id)?, self.0.lock());
        check_not_reset(gpu)?;
        let id = (0..MAX_QUEUES).find(|id| !table.by_id.contains_key(id)).ok_or(libc::ENOMEM)?;
        let has_wide_doorbells = gpu.board.major_version() >= 9;
        let engine = match request.queue_type {
            COMPUTE_AQL => {
                let address = request
                    .read_pointer_address
                    .wrapping_sub(offset_of!(amd_queue_t, read_dispatch_id) as u64);
                let owner = Arc::new(Owner::default());
                Queue::new(gpu, address, owner.clone()).map(|queue| Engine::Compute(queue, owner))
            }
            SDMA if has_wide_doorbells => SdmaRing::new(gpu, request).map(Engine::Sdma),
            _ => return Err(libc::EINVAL),
        };
        let engine = engine.map_err(|_| libc::EFAULT)?;
        kfd.poller.start()?;

        let page_offset = doorbell_page_offset(gpu);
        let page = match table.doorbell_pages.entry(gpu.board.index) {
            btree_map::Entry::Occupied(page) => page.get().address,
            btree_map::Entry::Vacant(entry) => {
                entry.insert(View::new(&kfd.file, page_offset, DOORBELL_PAGE_BYTES)?).address
            }
        };
        let offset_in_page = u64::from(if has_wide_doorbells { id } else { id / 2 }) * 8;
        // SAFETY: the offset is within the page, which is never unmapped.
        let doorbell = unsafe { AtomicU64::from_ptr((page + offset_in_page) as _) };
        // A doorbell must start with a value that differs from the first one that ROCr writes. ROCr
        // writes 0 first to a 64-bit AQL doorbell, and more than 0 to the other kinds.
        match (has_wide_doorbells, &engine) {
            (true, Engine::Compute(..)) => doorbell.store(u64::MAX, SeqCst),
            (true, Engine::Sdma(_)) => doorbell.store(0, SeqCst),
            (false, _) => {
                _ = doorbell.fetch_and(u64::from(u32::MAX) << (32 * (1 - id % 2)), SeqCst)
            }
        }
        table.by_id.insert(id, Entry { gpu, doorbell, last_rung: doorbell.load(SeqCst), engine });
        (request.queue_id, request.doorbell_offset) =
            (id, page_offset + if has_wide_doorbells { offset_in_page } else { 0 });

        Ok(())
    }

    /// Only checks the request, as every emulated queue has the same priority.
    pub fn update(&self, id: u32) -> KfdResult {
        check_not_reset(self.0.lock().by_id.get(&id).ok_or(libc::EFAULT)?.gpu)
    }

    /// As in the kernel, the queue is gone even if the request fails because of a reset.
    pub fn destroy(&self, id: u32) -> KfdResult {
        let entry = self.0.lock().by_id.remove(&id).ok_or(libc::EINVAL)?;
        match entry.engine {
            Engine::Compute(queue, _) => queue.stop(),
            Engine::Sdma(ring) => ring.stop(),
        }
        check_not_reset(entry.gpu)
    }

    /// Looks at every doorbell and awaited signal, and says whether a doorbell had been rung.
    pub fn poll(&self) -> bool {
        let mut was_rung = false;
        for entry in self.0.lock().by_id.values_mut() {
            let value = entry.doorbell.load(Acquire);
            let is_new = std::mem::replace(&mut entry.last_rung, value) != value;
            was_rung |= is_new;
            match &entry.engine {
                // With several producers, a lower value may overwrite the highest before a poll
                // sees it. So the write index is used instead of the doorbell's value.
                Engine::Compute(queue, _) if is_new => {
                    queue.ring_doorbell(write_index(queue).wrapping_sub(1))
                }
                Engine::Compute(queue, owner) => owner.return_scratch(queue),
                Engine::Sdma(ring) => ring.poll(value),
            }
        }
        signal::poll_rings();
        was_rung
    }
}

fn check_not_reset(gpu: &Gpu) -> KfdResult {
    if gpu.was_reset() { Err(libc::EIO) } else { Ok(()) }
}

fn write_index(queue: &Queue) -> u64 {
    queue.fields().u64(offset_of!(amd_queue_t, write_dispatch_id)).load(Acquire)
}

fn inactive_signal(queue: &Queue) -> Result<Signal, MemoryFault> {
    Signal::open(
        queue.gpu,
        queue.fields().u64(offset_of!(amd_queue_t, queue_inactive_signal)).load(Relaxed),
    )
}

/// Asks something of ROCr, unless it is still busy with the last request.
fn request(signal: &Signal, code: i64) {
    signal.change(|value| _ = value.compare_exchange(0, code, SeqCst, SeqCst));
}

#[derive(Default)]
struct Owner {
    /// Whether ROCr has lent a large scratch area, which it wants back.
    owes_scratch: AtomicBool,
}

impl Owner {
    fn return_scratch(&self, queue: &Queue) {
        let read_index = queue.fields().u64(offset_of!(amd_queue_t, read_dispatch_id));
        if self.owes_scratch.load(Relaxed)
            && read_index.load(Acquire) == write_index(queue)
            && self.owes_scratch.swap(false, SeqCst)
            && let Ok(signal) = inactive_signal(queue)
        {
            request(&signal, DONE_WITH_SCRATCH);
        }
    }
}

impl QueueOwner for Owner {
    fn failed(&self, queue: &Queue, error: QueueError) {
        let code = match error {
            QueueError::Dimensions => 2,
            QueueError::GroupSegment | QueueError::OutOfScratch => 4,
            QueueError::Code => 8,
            QueueError::PacketFormat => 32,
            QueueError::WorkgroupSize => 64,
            QueueError::IllegalInstruction => 0x4000_0000,
            QueueError::Exception => 0x8000_0000,
        };
        match inactive_signal(queue) {
            Ok(signal) => signal.change(|value| value.store(code, SeqCst)),
            Err(fault) => queue.gpu.fail(fault.into()),
        }
    }

    /// The shader core supplies private memory itself. ROCr is still asked for scratch, as hardware
    /// would ask, so that its limits apply.
    fn provide_scratch(
        &self,
        queue: &Arc<Queue>,
        bytes: u32,
        wave_size: u32,
        is_idle: bool,
    ) -> Result<bool, Failure> {
        let signal = inactive_signal(queue)?;
        if !signal.passes_or_park(|value| value == 0, queue) {
            return Ok(false);
        }
        let field = |offset| queue.fields().u32(offset).load(Acquire);
        let wave_bytes =
            64 * u64::from(field(offset_of!(amd_queue_t, scratch_wave64_lane_byte_size)));
        if wave_bytes >= u64::from(bytes) * u64::from(wave_size) {
            let is_lent = field(offset_of!(amd_queue_t, queue_properties))
                & AMD_QUEUE_PROPERTIES_USE_SCRATCH_ONCE
                != 0;
            self.owes_scratch.store(is_lent, SeqCst);
            return Ok(true);
        }
        // ROCr sizes the area for the packet at the read index, so that must be this one.
        if is_idle {
            request(&signal, NEEDS_SCRATCH | if wave_size == 32 { FOR_WAVE32 } else { 0 });
            // The test never passes, so this parks the queue until ROCr answers.
            signal.passes_or_park(|_| false, queue);
        }
        Ok(false)
    }
}
