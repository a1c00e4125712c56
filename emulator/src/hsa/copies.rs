//! Copies and fills.

use std::ffi::c_void;
use std::slice;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ochre_hsa_abi::*;

use super::agents::Agent;
use super::runtime::Runtime;
use super::signal_table::HostSignal;
use super::{Out, Status, list, require};
use crate::counts::Count;
use crate::device::{
    Arrangement, CopyGeometry, DmaRequest, DmaRing, Gpu, PitchedAddress, now, scheduler,
};

/// A GPU's DMA rings. As in ROCr, there is one for each direction.
pub struct Engines {
    inbound: Arc<DmaRing>,
    outbound: Arc<DmaRing>,
    local: Arc<DmaRing>,
}

impl Engines {
    pub fn new(gpu: &'static Gpu) -> Self {
        Self { inbound: DmaRing::new(gpu), outbound: DmaRing::new(gpu), local: DmaRing::new(gpu) }
    }
}

/// The signals of one asynchronous copy.
struct CopySignals {
    dependencies: Vec<HostSignal>,
    completion: HostSignal,
    is_profiled: bool,
}

impl CopySignals {
    fn new(
        runtime: &'static Runtime,
        dependencies: &[hsa_signal_t],
        completion: hsa_signal_t,
    ) -> Status<Self> {
        Ok(Self {
            dependencies: dependencies
                .iter()
                .map(|&signal| runtime.signals.find(signal))
                .collect::<Status<_>>()?,
            completion: runtime.signals.find(completion)?,
            is_profiled: runtime.copies_are_profiled.load(Relaxed),
        })
    }

    fn submit(self, ring: &Arc<DmaRing>, geometry: CopyGeometry) {
        self.completion.note_copy(self.is_profiled);
        let dependencies =
            self.dependencies.iter().map(|host_signal| host_signal.handle().handle).collect();
        let completion_signal = self.completion.handle().handle;
        ring.submit(DmaRequest {
            geometry,
            dependencies,
            completion_signal,
            is_profiled: self.is_profiled,
        });
    }
}

/// # Safety
/// `dependencies` must be null or point to `dependency_count` signals. Both ranges must stay valid
/// until the completion signal is decremented.
#[expect(clippy::too_many_arguments)]
pub unsafe fn hsa_amd_memory_async_copy(
    destination: *mut c_void,
    destination_agent: hsa_agent_t,
    source: *const c_void,
    source_agent: hsa_agent_t,
    size: usize,
    dependency_count: u32,
    dependencies: *const hsa_signal_t,
    completion: hsa_signal_t,
) -> Status {
    let runtime = Runtime::get()?;
    require(!destination.is_null() && !source.is_null(), HSA_STATUS_ERROR_INVALID_ARGUMENT)?;
    // SAFETY: `dependencies` is null or points to `dependency_count` signals.
    let dependencies = unsafe { list(dependencies, dependency_count as usize) }?;
    let from = Agent::from_handle(runtime, source_agent)?;
    let to = Agent::from_handle(runtime, destination_agent)?;
    let signals = CopySignals::new(runtime, dependencies, completion)?;
    if size == 0 {
        // ROCr never completes the signal either.
        return Ok(());
    }
    let engines = |gpu: &Gpu| &runtime.engines[gpu.board.index];
    let ring = match (from, to) {
        (Agent::Cpu, Agent::Cpu) => {
            // SAFETY: both ranges stay valid until the completion signal is decremented.
            return unsafe { copy_on_host(destination as usize, source as usize, size, signals) };
        }
        (Agent::Cpu, Agent::Gpu(gpu)) => &engines(gpu).inbound,
        (Agent::Gpu(gpu), _) if from.node() == to.node() => &engines(gpu).local,
        (Agent::Gpu(gpu), _) => &engines(gpu).outbound,
    };
    signals.submit(ring, CopyGeometry::linear(destination as u64, source as u64, size as u64));
    Ok(())
}

/// # Safety
/// Both ranges must be valid until the completion signal is decremented.
unsafe fn copy_on_host(
    destination: usize,
    source: usize,
    size: usize,
    signals: CopySignals,
) -> Status {
    let CopySignals { dependencies, completion, is_profiled } = signals;
    completion.note_copy(is_profiled);
    let started = scheduler::spawn("copy", move || {
        for dependency in dependencies {
            dependency.sleep_until(|value| value == 0, None);
        }
        let start = now();
        // SAFETY: the completion signal is not yet decremented, so both ranges are valid.
        unsafe { (destination as *mut u8).copy_from(source as *const u8, size) };
        completion.set_times([start, now()]);
        completion.add(-1);
    });
    require(started, HSA_STATUS_ERROR_OUT_OF_RESOURCES)
}

/// # Safety
/// `dependencies` must be null or point to `dependency_count` signals. Each other pointer must be
/// null or point to one value.
#[expect(clippy::too_many_arguments)]
pub unsafe fn hsa_amd_memory_async_copy_rect(
    destination: *const hsa_pitched_ptr_t,
    destination_offset: *const hsa_dim3_t,
    source: *const hsa_pitched_ptr_t,
    source_offset: *const hsa_dim3_t,
    range: *const hsa_dim3_t,
    agent: hsa_agent_t,
    direction: hsa_amd_copy_direction_t,
    dependency_count: u32,
    dependencies: *const hsa_signal_t,
    completion: hsa_signal_t,
) -> Status {
    let runtime = Runtime::get()?;
    // SAFETY: each pointer is null or points to as many values as are read here.
    let (to, from, range, dependencies) = unsafe {
        (
            (list(destination, 1)?[0], list(destination_offset, 1)?[0]),
            (list(source, 1)?[0], list(source_offset, 1)?[0]),
            list(range, 1)?[0],
            list(dependencies, dependency_count as usize)?,
        )
    };
    require(direction != hsaHostToHost, HSA_STATUS_ERROR_INVALID_ARGUMENT)?;
    let gpu = Agent::gpu_from_handle(runtime, agent)?;
    let signals = CopySignals::new(runtime, dependencies, completion)?;
    let extent = [range.x, range.y, range.z].map(u64::from);
    if extent.contains(&0) {
        return Ok(());
    }
    require(gpu.board.major_version() >= 9, HSA_STATUS_ERROR_INVALID_AGENT)?;
    let geometry = CopyGeometry {
        source: rectangle(from, extent)?,
        destination: rectangle(to, extent)?,
        extent,
    };
    let engines = &runtime.engines[gpu.board.index];
    signals.submit(
        if direction == hsaHostToDevice { &engines.inbound } else { &engines.outbound },
        geometry,
    );
    Ok(())
}

fn rectangle(
    (pointer, offset): (hsa_pitched_ptr_t, hsa_dim3_t),
    [width, height, depth]: [u64; 3],
) -> Status<PitchedAddress> {
    let base = pointer.base as u64;
    let row_pitch = pointer.pitch as u64;
    let slice_pitch = pointer.slice as u64;
    let [x, y, z] = [offset.x, offset.y, offset.z].map(u64::from);
    let fits = x + width <= row_pitch
        && if slice_pitch == 0 { depth == 1 } else { y + height <= slice_pitch / row_pitch };
    require(
        fits && (base | row_pitch | slice_pitch).is_multiple_of(4),
        HSA_STATUS_ERROR_INVALID_ARGUMENT,
    )?;
    let address = [x, y.wrapping_mul(row_pitch), z.wrapping_mul(slice_pitch)]
        .into_iter()
        .fold(base, u64::wrapping_add);
    Ok(PitchedAddress { address, row_pitch, slice_pitch })
}

/// Runs a synchronous copy or fill. Strict mode checks it as a DMA copy by the GPU that owns the
/// memory.
fn inspected(
    runtime: &Runtime,
    gpu: Option<&'static Gpu>,
    geometry: CopyGeometry,
    perform: impl FnOnce(),
) {
    let Some(gpu) = gpu else { return perform() };
    runtime.inspect(|inspector| {
        inspector.copy_starting(&geometry).map_err(|violation| (gpu, violation))
    });
    perform();
    runtime.inspect(|inspector| {
        inspector.copy_finishing(None, &geometry).map_err(|violation| (gpu, violation))
    });
}

/// Counts a synchronous copy as DMA. Each side is a GPU's VRAM or, for `None`, host memory.
fn count_copy(to: Option<&Gpu>, from: Option<&Gpu>, size: u64) {
    let discrete = |gpu: Option<&Gpu>| {
        gpu.filter(|gpu| gpu.board.arrangement != Arrangement::Apu).map(|gpu| gpu.board.index)
    };
    match (discrete(to), discrete(from)) {
        (to, from) if to == from => {}
        (_, None) => Count::DmaBytesToDevice.add(size),
        (None, _) => Count::DmaBytesToHost.add(size),
        _ => Count::DmaBytesBetweenPeers.add(size),
    }
}

/// # Safety
/// Each range must lie in one block, or be valid host memory.
pub unsafe fn hsa_memory_copy(
    destination: *mut c_void,
    source: *const c_void,
    size: usize,
) -> Status {
    let runtime = Runtime::get()?;
    require(!destination.is_null() && !source.is_null(), HSA_STATUS_ERROR_INVALID_ARGUMENT)?;
    let locate = |address| match runtime.blocks.locate(address, size as u64) {
        Some(location) => (location.host as *mut u8, location.owner.gpu()),
        None => (address as *mut u8, None),
    };
    let ((to, to_gpu), (from, from_gpu)) = (locate(destination as u64), locate(source as u64));
    if size > 0 {
        count_copy(to_gpu, from_gpu, size as u64);
        let geometry = CopyGeometry::linear(destination as u64, source as u64, size as u64);
        // SAFETY: each range is a block's host memory or, if no block holds it, the client's.
        inspected(runtime, from_gpu.or(to_gpu), geometry, || unsafe { to.copy_from(from, size) });
    }
    Ok(())
}

/// # Safety
/// Nothing else may use or free the range during the call.
pub unsafe fn hsa_amd_memory_fill(pointer: *mut c_void, value: u32, count: usize) -> Status {
    let runtime = Runtime::get()?;
    require(
        !pointer.is_null() && pointer.cast::<u32>().is_aligned(),
        HSA_STATUS_ERROR_INVALID_ARGUMENT,
    )?;
    if count == 0 {
        return Ok(());
    }
    let size = (count as u64).saturating_mul(4);
    let location =
        runtime.blocks.locate(pointer as u64, size).ok_or(HSA_STATUS_ERROR_INVALID_ALLOCATION)?;
    // SAFETY: the range lies in one block, and nothing else is using it.
    let fill =
        || unsafe { slice::from_raw_parts_mut(location.host as *mut u32, count) }.fill(value);
    inspected(runtime, location.owner.gpu(), CopyGeometry::linear(pointer as u64, 0, size), fill);
    Ok(())
}

pub fn hsa_amd_profiling_async_copy_enable(enable: bool) -> Status {
    Runtime::get()?.copies_are_profiled.store(enable, Relaxed);
    Ok(())
}

/// # Safety
/// `time` must be null or valid to write.
pub unsafe fn hsa_amd_profiling_get_async_copy_time(
    signal: hsa_signal_t,
    time: *mut hsa_amd_profiling_async_copy_time_t,
) -> Status {
    let host_signal = Runtime::get()?.signals.find(signal)?;
    // SAFETY: `time` is null or valid to write.
    let out = unsafe { Out::new(time) }?;
    require(host_signal.has_timed_a_copy(), HSA_STATUS_ERROR)?;
    out.set(host_signal.times())
}
