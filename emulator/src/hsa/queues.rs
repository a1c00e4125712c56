//! Creating and destroying AQL queues, and the functions on their indices.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::mem::{self, offset_of};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use ochre_hsa_abi::*;
use ochre_shader::{GROUP_APERTURE, PRIVATE_APERTURE};
use parking_lot::{ReentrantMutex, RwLock};

use super::agents::Agent;
use super::runtime::Runtime;
use super::signal_table::SignalKind;
use super::{Out, Status, UserData, require};
use crate::device::{Failure, Gpu, PAGE, Pages, Queue, QueueError, QueueOwner};

pub use self::{
    add_write_index as hsa_queue_add_write_index_relaxed,
    add_write_index as hsa_queue_add_write_index_screlease,
    add_write_index as hsa_queue_add_write_index_scacq_screl,
    cas_write_index as hsa_queue_cas_write_index_relaxed,
    cas_write_index as hsa_queue_cas_write_index_scacq_screl,
    load_read_index as hsa_queue_load_read_index_relaxed,
    load_read_index as hsa_queue_load_read_index_scacquire,
    load_write_index as hsa_queue_load_write_index_relaxed,
    load_write_index as hsa_queue_load_write_index_scacquire,
    store_write_index as hsa_queue_store_write_index_relaxed,
    store_write_index as hsa_queue_store_write_index_screlease,
};

pub const MAX_QUEUES: u32 = 128;
pub const SMALLEST_RING: u32 = 64;
/// The largest size that the hardware's scratch register can hold.
const MAX_SCRATCH_PER_WAVE: u64 = 8191 << 10;

pub fn largest_ring(gpu: &Gpu) -> u32 {
    if gpu.strict { SMALLEST_RING } else { 1 << 17 }
}

#[derive(Default)]
pub struct Queues {
    by_doorbell: RwLock<BTreeMap<u64, Entry>>,
    made: AtomicU64,
    /// This is held during an error callback, so that none runs after its queue is destroyed.
    reporting: ReentrantMutex<()>,
}

#[derive(Clone)]
struct Entry {
    queue: Arc<Queue>,
    /// The address of the pages that hold the `amd_queue_t` and then the ring.
    address: u64,
    doorbell: hsa_signal_t,
}

impl Queues {
    pub(super) fn ring_doorbell(&self, doorbell: hsa_signal_t, index: u64) {
        if let Some(entry) = self.by_doorbell.read().get(&doorbell.handle) {
            entry.queue.ring_doorbell(index);
        }
    }

    pub(super) fn clear(&self, runtime: &'static Runtime) {
        let entries: Vec<_> = self.by_doorbell.read().values().cloned().collect();
        for entry in &entries {
            self.destroy(runtime, entry);
        }
    }

    fn find(&self, queue: *mut hsa_queue_t) -> Status<Entry> {
        require(!queue.is_null(), HSA_STATUS_ERROR_INVALID_ARGUMENT)?;
        let entry =
            self.by_doorbell.read().values().find(|entry| entry.address == queue as u64).cloned();
        entry.ok_or(HSA_STATUS_ERROR_INVALID_QUEUE)
    }

    fn destroy(&self, runtime: &'static Runtime, entry: &Entry) {
        entry.queue.stop();
        let _reporting = self.reporting.lock();
        self.by_doorbell.write().remove(&entry.doorbell.handle);
        entry.queue.gpu.memory().unmap(entry.address);
        if let Ok(doorbell) = runtime.signals.find(entry.doorbell) {
            doorbell.destroy();
        }
    }
}

struct Owner {
    callback: hsa_queue_callback_t,
    data: UserData,
    doorbell: hsa_signal_t,
}

impl QueueOwner for Owner {
    fn failed(&self, _: &Queue, error: QueueError) {
        let Some(callback) = self.callback else {
            return crate::report(
                "the queue has no error callback, so ROCr would have aborted the process",
            );
        };
        let status = match error {
            QueueError::Dimensions => HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS,
            QueueError::GroupSegment => HSA_STATUS_ERROR_INVALID_ALLOCATION,
            QueueError::Code => HSA_STATUS_ERROR_INVALID_CODE_OBJECT,
            QueueError::PacketFormat => HSA_STATUS_ERROR_INVALID_PACKET_FORMAT,
            QueueError::WorkgroupSize => HSA_STATUS_ERROR_INVALID_ARGUMENT,
            QueueError::IllegalInstruction => HSA_STATUS_ERROR_ILLEGAL_INSTRUCTION,
            QueueError::Exception => HSA_STATUS_ERROR_EXCEPTION,
            QueueError::OutOfScratch => HSA_STATUS_ERROR_OUT_OF_RESOURCES,
        };
        let (runtime, data, doorbell) = (Runtime::started(), self.data, self.doorbell);
        runtime.callbacks.call_soon(move || {
            let _reporting = runtime.queues.reporting.lock();
            let Some(entry) = runtime.queues.by_doorbell.read().get(&doorbell.handle).cloned()
            else {
                return;
            };
            entry.queue.stop();
            // SAFETY: the client gave this callback for this data, and has not destroyed the queue.
            unsafe { callback(status, entry.address as _, data.get()) }
        });
    }

    fn provide_scratch(
        &self,
        _: &Arc<Queue>,
        bytes: u32,
        wave_size: u32,
        _: bool,
    ) -> Result<bool, Failure> {
        if u64::from(bytes) * u64::from(wave_size) > MAX_SCRATCH_PER_WAVE {
            let message =
                format!("a dispatch wants {bytes} bytes of private memory for each work-item");
            return Err(Failure::Queue(QueueError::OutOfScratch, message));
        }
        Ok(true)
    }
}

/// # Safety
/// `queue` must be null or valid to write. `callback` must be safe to call with `data`, on another
/// thread, until the queue is destroyed.
#[expect(clippy::too_many_arguments)]
pub unsafe fn hsa_queue_create(
    agent: hsa_agent_t,
    size: u32,
    kind: hsa_queue_type_t,
    callback: hsa_queue_callback_t,
    data: *mut c_void,
    _private_segment_size: u32,
    _group_segment_size: u32,
    queue: *mut *mut hsa_queue_t,
) -> Status {
    let runtime = Runtime::get()?;
    // SAFETY: `queue` is null or valid to write.
    let out = unsafe { Out::new(queue) }?;
    require(
        size.is_power_of_two() && kind <= HSA_QUEUE_TYPE_COOPERATIVE,
        HSA_STATUS_ERROR_INVALID_ARGUMENT,
    )?;
    let gpu = Agent::from_handle(runtime, agent)?.gpu().ok_or(HSA_STATUS_ERROR)?;
    require(kind != HSA_QUEUE_TYPE_COOPERATIVE, HSA_STATUS_ERROR_INVALID_QUEUE_CREATION)?;
    require(size >= SMALLEST_RING, HSA_STATUS_ERROR_INVALID_ARGUMENT)?;

    let mut entries = runtime.queues.by_doorbell.write();
    let siblings =
        entries.values().filter(|entry| entry.queue.gpu.board.index == gpu.board.index).count();
    require(
        size <= largest_ring(gpu) && siblings < MAX_QUEUES as usize && !gpu.was_reset(),
        HSA_STATUS_ERROR_OUT_OF_RESOURCES,
    )?;
    let pages = Pages::sparse(PAGE + u64::from(size) * AQL_PACKET_BYTES as u64);
    let pages = Arc::new(pages.ok_or(HSA_STATUS_ERROR_OUT_OF_RESOURCES)?);
    let address = pages.address;
    let doorbell = runtime.signals.create(0, SignalKind::Doorbell)?.handle();
    let base_address = (address + PAGE) as *mut c_void;
    let features = HSA_QUEUE_FEATURE_KERNEL_DISPATCH;
    let id = runtime.queues.made.fetch_add(1, Relaxed);
    let hsa_queue = hsa_queue_t {
        r#type: kind,
        features,
        base_address,
        doorbell_signal: doorbell,
        size,
        reserved1: 0,
        id,
    };
    // SAFETY: the pages are new, and have room for the structure and the packets.
    unsafe {
        (address as *mut amd_queue_t).write(describe_queue(gpu, hsa_queue));
        for slot in 0..size as usize {
            base_address
                .byte_add(slot * AQL_PACKET_BYTES)
                .cast::<u32>()
                .write(HSA_PACKET_TYPE_INVALID);
        }
    }
    pages.map_into(gpu.memory());
    let owner = Arc::new(Owner { callback, data: UserData(data), doorbell });
    let queue = Queue::new(gpu, address, owner).map_err(|_| HSA_STATUS_ERROR)?;
    entries.insert(doorbell.handle, Entry { queue, address, doorbell });
    out.set(address as _)
}

fn describe_queue(gpu: &Gpu, hsa_queue: hsa_queue_t) -> amd_queue_t {
    let processor = gpu.board.processor;
    amd_queue_t {
        hsa_queue,
        group_segment_aperture_base_hi: (GROUP_APERTURE >> 32) as u32,
        private_segment_aperture_base_hi: (PRIVATE_APERTURE >> 32) as u32,
        max_cu_id: gpu.board.compute_units() - 1,
        max_wave_id: processor.simds_per_compute_unit * processor.waves_per_simd - 1,
        read_dispatch_id_field_base_byte_offset: offset_of!(amd_queue_t, read_dispatch_id) as u32,
        queue_properties: AMD_QUEUE_PROPERTIES_IS_PTR64,
        // SAFETY: the structure is integers and a raw pointer.
        ..unsafe { mem::zeroed() }
    }
}

pub fn hsa_queue_destroy(queue: *mut hsa_queue_t) -> Status {
    let runtime = Runtime::get()?;
    let entry = runtime.queues.find(queue)?;
    complain_if_reset(&entry.queue);
    runtime.queues.destroy(runtime, &entry);
    Ok(())
}

/// ROCr asserts that the kernel driver removes an active queue without an error, and distributions
/// build it with its assertions.
fn complain_if_reset(queue: &Queue) {
    if queue.gpu.was_reset() && !queue.is_stopped() {
        queue
            .gpu
            .report("a queue was stopped after a reset, so ROCr would have aborted the process");
    }
}

pub fn hsa_queue_inactivate(queue: *mut hsa_queue_t) -> Status {
    let entry = Runtime::get()?.queues.find(queue)?;
    complain_if_reset(&entry.queue);
    entry.queue.stop();
    Ok(())
}

/// Only checks its arguments, as every emulated queue has the same priority.
pub fn hsa_amd_queue_set_priority(
    queue: *mut hsa_queue_t,
    priority: hsa_amd_queue_priority_t,
) -> Status {
    let entry = Runtime::get()?.queues.find(queue)?;
    require(priority <= HSA_AMD_QUEUE_PRIORITY_HIGH, HSA_STATUS_ERROR_INVALID_ARGUMENT)?;
    require(!entry.queue.gpu.was_reset(), HSA_STATUS_ERROR_OUT_OF_RESOURCES)
}

pub fn hsa_amd_profiling_set_profiler_enabled(queue: *mut hsa_queue_t, enable: c_int) -> Status {
    let entry = Runtime::get()?.queues.find(queue)?;
    let profiling = if enable == 0 { 0 } else { AMD_QUEUE_PROPERTIES_ENABLE_PROFILING };
    let properties = entry.queue.fields().u32(offset_of!(amd_queue_t, queue_properties));
    properties.store(AMD_QUEUE_PROPERTIES_IS_PTR64 | profiling, SeqCst);
    Ok(())
}

/// # Safety
/// The queue must outlive the reference.
unsafe fn write_index<'a>(queue: *const hsa_queue_t) -> &'a AtomicU64 {
    // SAFETY: the queue is live, and every `hsa_queue_t` is the head of an `amd_queue_t`.
    unsafe { AtomicU64::from_ptr(&raw mut (*(queue as *mut amd_queue_t)).write_dispatch_id) }
}

/// # Safety
/// `queue` must be live: created by `hsa_queue_create` and not yet destroyed.
pub unsafe fn load_read_index(queue: *const hsa_queue_t) -> u64 {
    // SAFETY: the queue is live, and every `hsa_queue_t` is the head of an `amd_queue_t`.
    unsafe { AtomicU64::from_ptr(&raw mut (*(queue as *mut amd_queue_t)).read_dispatch_id) }
        .load(SeqCst)
}

/// # Safety
/// `queue` must be live.
pub unsafe fn load_write_index(queue: *const hsa_queue_t) -> u64 {
    // SAFETY: the queue is live for the whole call.
    unsafe { write_index(queue) }.load(SeqCst)
}

/// # Safety
/// `queue` must be live.
pub unsafe fn store_write_index(queue: *const hsa_queue_t, value: u64) {
    // SAFETY: the queue is live for the whole call.
    unsafe { write_index(queue) }.store(value, SeqCst);
}

/// # Safety
/// `queue` must be live.
pub unsafe fn add_write_index(queue: *const hsa_queue_t, value: u64) -> u64 {
    // SAFETY: the queue is live for the whole call.
    unsafe { write_index(queue) }.fetch_add(value, SeqCst)
}

/// # Safety
/// `queue` must be live.
pub unsafe fn cas_write_index(queue: *const hsa_queue_t, expected: u64, value: u64) -> u64 {
    // SAFETY: the queue is live for the whole call.
    unsafe { write_index(queue) }
        .compare_exchange(expected, value, SeqCst, SeqCst)
        .unwrap_or_else(|seen| seen)
}
