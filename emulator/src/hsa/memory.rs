//! Allocating, locking and sharing memory.

use std::ffi::{c_int, c_void};

use ochre_hsa_abi::*;
use ochre_shader::AccessKind;

use super::agents::Agent;
use super::blocks::Purpose;
use super::pools::Pool;
use super::runtime::Runtime;
use super::{Out, Status, list, require};
use crate::device::{Gpu, PAGE};
use crate::strict::Coherence;

/// # Safety
/// `pointer` must be null or valid to write.
pub unsafe fn hsa_amd_memory_pool_allocate(
    pool: hsa_amd_memory_pool_t,
    size: usize,
    _flags: u32,
    pointer: *mut *mut c_void,
) -> Status {
    let runtime = Runtime::get()?;
    // SAFETY: `pointer` is null or valid to write.
    let out = unsafe { Out::new(pointer) }?;
    require(size > 0, HSA_STATUS_ERROR_INVALID_ARGUMENT)?;
    let address = runtime.blocks.allocate(
        runtime,
        Pool::from_handle(runtime, pool)?,
        size as u64,
        Purpose::Allocation,
    )?;
    runtime.blocks.set_access(runtime, address, &[])?;
    out.set(address as _)
}

pub fn hsa_amd_memory_pool_free(pointer: *mut c_void) -> Status {
    let runtime = Runtime::get()?;
    if !pointer.is_null() {
        require(runtime.blocks.is_allocation(pointer as u64), HSA_STATUS_ERROR_INVALID_ALLOCATION)?;
        runtime.blocks.remove(runtime, pointer as u64);
    }
    Ok(())
}

fn gpus_among(runtime: &Runtime, agents: &[hsa_agent_t]) -> Status<Vec<&'static Gpu>> {
    agents
        .iter()
        .filter_map(|&agent| Agent::from_handle(runtime, agent).map(Agent::gpu).transpose())
        .collect()
}

/// # Safety
/// `agents` must be null or point to `count` agents.
pub unsafe fn hsa_amd_agents_allow_access(
    count: u32,
    agents: *const hsa_agent_t,
    flags: *const u32,
    pointer: *const c_void,
) -> Status {
    let runtime = Runtime::get()?;
    require(count > 0 && flags.is_null() && !pointer.is_null(), HSA_STATUS_ERROR_INVALID_ARGUMENT)?;
    // SAFETY: `agents` is null or points to `count` agents.
    let gpus = gpus_among(runtime, unsafe { list(agents, count as usize) }?)?;
    require(runtime.blocks.is_allocation(pointer as u64), HSA_STATUS_ERROR_INVALID_ALLOCATION)?;
    runtime.blocks.set_access(runtime, pointer as u64, &gpus)
}

fn lock(
    pointer: *mut c_void,
    size: usize,
    agents: &[hsa_agent_t],
    coherence: Coherence,
) -> Status<*mut c_void> {
    let runtime = Runtime::get()?;
    require(size > 0 && !pointer.is_null(), HSA_STATUS_ERROR_INVALID_ARGUMENT)?;
    let gpus = if agents.is_empty() { runtime.gpus.clone() } else { gpus_among(runtime, agents)? };
    if gpus.is_empty() {
        return Ok(pointer);
    }
    if runtime.blocks.is_allocation(pointer as u64 / PAGE * PAGE) {
        if runtime.is_strict() {
            runtime.report_violation(
                "locked-allocation",
                "pool memory was locked; ROCr 5 unmaps it at the unlock".into(),
            );
        }
        return Err(HSA_STATUS_ERROR);
    }
    runtime
        .blocks
        .lock(runtime, pointer as u64, size as u64, coherence, &gpus)
        .map(|address| address as _)
}

/// # Safety
/// The memory must stay valid until it is unlocked. Unless they are null, `agents` must point to
/// `count` agents and `agent_pointer` must be valid to write.
pub unsafe fn hsa_amd_memory_lock(
    pointer: *mut c_void,
    size: usize,
    agents: *mut hsa_agent_t,
    count: c_int,
    agent_pointer: *mut *mut c_void,
) -> Status {
    // SAFETY: `agent_pointer` is null or valid to write, and `agents` null or `count` long.
    let (out, agents) = unsafe { (Out::new(agent_pointer)?, list(agents, count.max(0) as usize)?) };
    out.set(lock(pointer, size, agents, Coherence::Coarse)?)
}

/// # Safety
/// As for [`hsa_amd_memory_lock`].
pub unsafe fn hsa_amd_memory_lock_to_pool(
    pointer: *mut c_void,
    size: usize,
    agents: *mut hsa_agent_t,
    count: c_int,
    pool: hsa_amd_memory_pool_t,
    flags: u32,
    agent_pointer: *mut *mut c_void,
) -> Status {
    // SAFETY: `agent_pointer` is null or valid to write, and `agents` null or `count` long.
    let (out, agents) = unsafe { (Out::new(agent_pointer)?, list(agents, count.max(0) as usize)?) };
    require(flags == 0, HSA_STATUS_ERROR_INVALID_ARGUMENT)?;
    let Pool::Host(coherence) = Pool::from_handle(Runtime::get()?, pool)? else {
        return Err(HSA_STATUS_ERROR_INVALID_MEMORY_POOL);
    };
    out.set(lock(pointer, size, agents, coherence)?)
}

/// # Safety
/// Each output pointer must be null or valid to write, and `info` must start with its own size.
/// `allocate` must behave like `malloc`.
pub unsafe fn hsa_amd_pointer_info(
    pointer: *const c_void,
    info: *mut hsa_amd_pointer_info_t,
    allocate: hsa_allocator_t,
    count: *mut u32,
    agents: *mut *mut hsa_agent_t,
) -> Status {
    let runtime = Runtime::get()?;
    require(!pointer.is_null() && !info.is_null(), HSA_STATUS_ERROR_INVALID_ARGUMENT)?;
    let found = runtime.blocks.pointer_info(pointer as u64).unwrap_or_default();
    // SAFETY: no more of `info` is written than its size allows. `count` and `agents` are null or
    // valid to write, and `allocate` returns null or as much memory as it is asked for.
    unsafe {
        let size = info.cast::<u32>().read().min(size_of_val(&found) as u32);
        require(size > 0, HSA_STATUS_ERROR_INVALID_ARGUMENT)?;
        let found = hsa_amd_pointer_info_t { size, ..found };
        info.cast::<u8>().copy_from((&raw const found).cast(), size as usize);

        let (Some(allocate), Ok(count), Ok(agents)) = (allocate, Out::new(count), Out::new(agents))
        else {
            return Ok(());
        };
        let reaching = runtime
            .gpus
            .iter()
            .filter(|gpu| gpu.memory().find(found.agentBaseAddress, AccessKind::Read).is_ok());
        let reaching: Vec<_> = reaching.map(|gpu| Agent::Gpu(gpu).handle()).collect();
        let list = allocate(size_of_val(&*reaching).max(1));
        Out::new(list)
            .map_err(|_| HSA_STATUS_ERROR_OUT_OF_RESOURCES)?
            .put_bytes(bytemuck::cast_slice(&reaching))?;
        count.set(reaching.len() as u32)?;
        agents.set(list.cast())
    }
}

/// Succeeds whatever it is given, as ROCr's does.
pub fn hsa_amd_memory_unlock(pointer: *mut c_void) -> Status {
    let runtime = Runtime::get()?;
    if let Some(address) = runtime.blocks.lock_at(pointer as u64) {
        runtime.blocks.remove(runtime, address);
    }
    Ok(())
}
