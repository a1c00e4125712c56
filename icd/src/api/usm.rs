//! `cl_intel_unified_shared_memory`.

use ochre_icd_macros::entry_point;
use ochre_runtime::command::Command;
use ochre_runtime::error::Result;
use ochre_runtime::memory::{Context, PointerKind};
use ochre_runtime::scheduler::wait_for_queues_of;
use opencl_sys::*;

use super::enqueue::Enqueue;
use super::{flags, svm};
use crate::cl::c_void;
use crate::handle;
use crate::info::Answer;
use crate::raw::{self, Properties};

const PLACEMENTS: u64 =
    CL_MEM_ALLOC_INITIAL_PLACEMENT_DEVICE_INTEL | CL_MEM_ALLOC_INITIAL_PLACEMENT_HOST_INTEL;

#[entry_point(clHostMemAllocINTEL)]
pub unsafe fn allocate_host(
    context: cl_context,
    properties: *const u64,
    size: usize,
    alignment: cl_uint,
) -> Result<*mut c_void> {
    // SAFETY: `properties` is null or a property list.
    unsafe { allocate(PointerKind::Host, context, None, properties, size, alignment) }
}

#[entry_point(clDeviceMemAllocINTEL)]
pub unsafe fn allocate_device(
    context: cl_context,
    device: cl_device_id,
    properties: *const u64,
    size: usize,
    alignment: cl_uint,
) -> Result<*mut c_void> {
    // SAFETY: `properties` is null or a property list.
    unsafe { allocate(PointerKind::Device, context, Some(device), properties, size, alignment) }
}

#[entry_point(clSharedMemAllocINTEL)]
pub unsafe fn allocate_shared(
    context: cl_context,
    device: cl_device_id,
    properties: *const u64,
    size: usize,
    alignment: cl_uint,
) -> Result<*mut c_void> {
    // SAFETY: `properties` is null or a property list.
    unsafe {
        allocate(
            PointerKind::Shared,
            context,
            Some(device).filter(|device| !device.is_null()),
            properties,
            size,
            alignment,
        )
    }
}

/// # Safety
/// `properties` is null or a property list.
unsafe fn allocate(
    kind: PointerKind,
    context: cl_context,
    device: Option<cl_device_id>,
    properties: *const u64,
    size: usize,
    alignment: cl_uint,
) -> Result<*mut c_void> {
    let context = handle::get::<Context>(context)?;
    let index = device.map(|device| context.index_of(handle::device(device)?)).transpose()?;
    svm::check_alignment(alignment)?;
    // SAFETY: `properties` is null or a property list.
    let [flags] = unsafe { Properties::read(properties) }
        .values([CL_MEM_ALLOC_FLAGS_INTEL as u32], CL_INVALID_PROPERTY)?;
    let (flags, placements) =
        (flags.unwrap_or(0), if kind == PointerKind::Shared { PLACEMENTS } else { 0 });
    let are_valid = flags & !(CL_MEM_ALLOC_WRITE_COMBINED_INTEL | placements) == 0
        && flags & PLACEMENTS != PLACEMENTS;
    ensure!(
        are_valid,
        CL_INVALID_PROPERTY,
        "{flags:#x} are not valid flags for this kind of allocation"
    );
    context
        .allocate_pointer(
            kind,
            index.map(|index| context.gpus()[index]),
            flags,
            size,
            alignment as usize,
        )
        .map(raw::pointer)
}

#[entry_point(clMemBlockingFreeINTEL, works_without_memory)]
pub fn free_when_idle(context: cl_context, pointer: *mut c_void) -> Result<()> {
    let object = handle::get::<Context>(context)?;
    if object.allocation_at(pointer.addr()).is_some() {
        wait_for_queues_of(&object);
    }
    svm::free(context, pointer)
}

#[entry_point(clGetMemAllocInfoINTEL)]
pub fn query(context: cl_context, pointer: *const c_void, name: cl_uint) -> Result<Answer> {
    let found =
        handle::get::<Context>(context)?.allocation_at(pointer.addr()).and_then(|allocation| {
            let kind = match allocation.kind {
                PointerKind::Host => CL_MEM_TYPE_HOST_INTEL,
                PointerKind::Device => CL_MEM_TYPE_DEVICE_INTEL,
                PointerKind::Shared => CL_MEM_TYPE_SHARED_INTEL,
                PointerKind::CoarseSvm | PointerKind::FineSvm | PointerKind::AtomicSvm => {
                    return None;
                }
            };
            Some((kind, allocation))
        });
    let (kind, allocation) =
        (found.as_ref().map(|(kind, _)| *kind), found.as_ref().map(|(_, allocation)| allocation));
    Ok(match name {
        CL_MEM_ALLOC_TYPE_INTEL => Answer::uint(kind.unwrap_or(CL_MEM_TYPE_UNKNOWN_INTEL)),
        CL_MEM_ALLOC_BASE_PTR_INTEL => {
            Answer::size(allocation.map_or(0, |allocation| allocation.start()))
        }
        CL_MEM_ALLOC_SIZE_INTEL => {
            Answer::size(allocation.map_or(0, |allocation| allocation.size()))
        }
        CL_MEM_ALLOC_DEVICE_INTEL => allocation
            .and_then(|allocation| allocation.gpu)
            .map_or(Answer::size(0), |gpu| Answer::devices(&[gpu])),
        _ if u64::from(name) == CL_MEM_ALLOC_FLAGS_INTEL => {
            Answer::ulong(allocation.map_or(0, |allocation| allocation.flags))
        }
        _ => return Answer::unknown(name),
    })
}

#[entry_point(clEnqueueMemcpyINTEL)]
pub unsafe fn copy(
    call: Enqueue,
    blocking: cl_bool,
    to: *mut c_void,
    from: *const c_void,
    size: usize,
) -> Result<()> {
    // SAFETY: `to` and `from` have `size` bytes until the command completes.
    call.submit_blocking(CL_COMMAND_MEMCPY_INTEL, blocking, unsafe {
        svm::copy_command(&call, to, from, size)
    }?)
}

#[entry_point(clEnqueueMemFillINTEL)]
pub unsafe fn fill(
    call: Enqueue,
    to: *mut c_void,
    pattern: *const c_void,
    pattern_size: usize,
    size: usize,
) -> Result<()> {
    // SAFETY: `to` has `size` bytes until the command completes, and `pattern` has `pattern_size`.
    call.submit(CL_COMMAND_MEMFILL_INTEL, unsafe {
        svm::fill_command(&call, to, pattern, pattern_size, size)
    }?)
}

#[entry_point(clEnqueueMemsetINTEL)]
pub unsafe fn set(call: Enqueue, to: *mut c_void, value: cl_int, size: usize) -> Result<()> {
    // SAFETY: the pattern is one byte, and `to` has `size` bytes until the command completes.
    unsafe { fill(call, to, std::ptr::from_ref(&(value as u8)).cast(), 1, size) }
}

/// Every allocation has one home, so this hint changes nothing.
#[entry_point(clEnqueueMigrateMemINTEL)]
pub fn migrate(
    call: Enqueue,
    _: *const c_void,
    _: usize,
    flags: cl_mem_migration_flags,
) -> Result<()> {
    flags::check_migration(flags)?;
    call.submit(CL_COMMAND_MIGRATEMEM_INTEL, Command::marker())
}

#[entry_point(clEnqueueMemAdviseINTEL)]
pub fn advise(call: Enqueue, _: *const c_void, _: usize, advice: cl_uint) -> Result<()> {
    ensure!(advice == 0, CL_INVALID_VALUE, "{advice:#x} is no advice that the extension defines");
    call.submit(CL_COMMAND_MEMADVISE_INTEL, Command::marker())
}
