//! Shared virtual memory.

use ochre_icd_macros::entry_point;
use ochre_runtime::command::Command;
use ochre_runtime::device::Gpu;
use ochre_runtime::error::Result;
use ochre_runtime::memory::{Context, PointerAllocation, PointerKind};

use super::enqueue::Enqueue;
use super::{buffer, flags};
use crate::cl::*;
use crate::handle;
use crate::raw::{self, Opaque};

/// A page.
const MAX_ALIGNMENT: cl_uint = 4096;

pub fn capabilities(gpu: &Gpu) -> cl_device_svm_capabilities {
    let atomics = if gpu.has_host_atomics() && gpu.has("__opencl_c_atomic_scope_all_devices") {
        CL_DEVICE_SVM_ATOMICS
    } else {
        0
    };
    CL_DEVICE_SVM_COARSE_GRAIN_BUFFER | CL_DEVICE_SVM_FINE_GRAIN_BUFFER | atomics
}

#[entry_point(clSVMAlloc, no_error_code)]
pub fn allocate(
    context: cl_context,
    flags: cl_svm_mem_flags,
    size: usize,
    alignment: cl_uint,
) -> Result<*mut c_void> {
    let context = handle::get::<Context>(context)?;
    let (is_fine, has_atomics) =
        (flags & CL_MEM_SVM_FINE_GRAIN_BUFFER != 0, flags & CL_MEM_SVM_ATOMICS != 0);
    let access = flags & !(CL_MEM_SVM_FINE_GRAIN_BUFFER | CL_MEM_SVM_ATOMICS);
    let is_valid = matches!(access, 0 | CL_MEM_READ_WRITE | CL_MEM_WRITE_ONLY | CL_MEM_READ_ONLY)
        && (is_fine || !has_atomics);
    ensure!(is_valid, CL_INVALID_VALUE, "{flags:#x} are not valid SVM flags");
    let allows_atomics =
        context.gpus().iter().all(|gpu| capabilities(gpu) & CL_DEVICE_SVM_ATOMICS != 0);
    ensure!(
        allows_atomics || !has_atomics,
        CL_INVALID_VALUE,
        "the link to a device does not carry SVM atomics"
    );
    check_alignment(alignment)?;
    let kind = match (is_fine, has_atomics) {
        (false, _) => PointerKind::CoarseSvm,
        (true, false) => PointerKind::FineSvm,
        (true, true) => PointerKind::AtomicSvm,
    };
    context.allocate_pointer(kind, None, flags, size, alignment as usize).map(raw::pointer)
}

pub(super) fn check_alignment(alignment: cl_uint) -> Result<()> {
    let is_valid = alignment == 0 || (alignment.is_power_of_two() && alignment <= MAX_ALIGNMENT);
    ensure!(
        is_valid,
        CL_INVALID_VALUE,
        "the alignment {alignment} is not a power of two up to {MAX_ALIGNMENT}"
    );
    Ok(())
}

#[entry_point(clSVMFree, works_without_memory, no_error_code)]
#[entry_point(clMemFreeINTEL, works_without_memory)]
pub fn free(context: cl_context, pointer: *mut c_void) -> Result<()> {
    let context = handle::get::<Context>(context)?;
    if pointer.is_null() { Ok(()) } else { context.free_pointer(pointer.addr()) }
}

type FreeCallback =
    Option<unsafe extern "C" fn(cl_command_queue, cl_uint, *mut *mut c_void, *mut c_void)>;

#[entry_point(clEnqueueSVMFree, works_without_memory)]
pub unsafe fn enqueue_free(
    call: Enqueue,
    count: cl_uint,
    pointers: *mut *mut c_void,
    notify: FreeCallback,
    data: *mut c_void,
) -> Result<()> {
    // SAFETY: `pointers` is null or has `count` entries.
    let Some(pointers) = (unsafe { raw::optional_list(count, pointers) }) else {
        refuse!(
            CL_INVALID_VALUE,
            "the list of pointers is {pointers:?}, but its length is {count}"
        );
    };
    let addresses: Vec<_> = pointers.iter().map(|pointer| pointer.expose_provenance()).collect();
    let Some(notify) = notify else {
        let command = Command::free_pointers(&call.queue.context, addresses);
        return call.submit(CL_COMMAND_SVM_FREE, command);
    };
    let (queue, data) = (call.queue.clone(), Opaque::new(data));
    let command = Command::callback(move || {
        let mut pointers: Vec<_> = addresses.iter().copied().map(raw::pointer).collect();
        // SAFETY: the application's callback takes the list, which outlives the call, and its own
        // data.
        unsafe { notify(handle::of(&queue), count, pointers.as_mut_ptr(), data.get()) }
    });
    call.submit(CL_COMMAND_SVM_FREE, command)
}

/// The allocation that holds the range, if a map of it must copy. Refuses a range that starts in an
/// allocation and leaves it. Other host memory is the application's affair.
fn allocation_to_copy(
    call: &Enqueue,
    pointer: *const c_void,
    size: usize,
) -> Result<Option<PointerAllocation>> {
    ensure!(!pointer.is_null(), CL_INVALID_VALUE, "the pointer is null");
    call.queue.context.check_host_pointer(pointer.addr())?;
    let allocation = call.queue.context.allocation_of(pointer.addr(), size)?;
    Ok(allocation.filter(|allocation| !allocation.maps_in_place()))
}

/// # Safety
/// `to` and `from` have `size` bytes until the command completes.
pub(super) unsafe fn copy_command(
    call: &Enqueue,
    to: *mut c_void,
    from: *const c_void,
    size: usize,
) -> Result<Command> {
    // SAFETY: only the command uses the spans.
    let (to, from) = unsafe { (raw::span(to, size)?, raw::span(from, size)?) };
    Command::copy_pointers(call.device(), from, to)
}

/// # Safety
/// `to` has `size` bytes until the command completes, and `pattern` has `pattern_size`.
pub(super) unsafe fn fill_command(
    call: &Enqueue,
    to: *mut c_void,
    pattern: *const c_void,
    pattern_size: usize,
    size: usize,
) -> Result<Command> {
    // SAFETY: only the command uses the span, and `pattern` has `pattern_size` bytes.
    let (to, pattern) =
        unsafe { (raw::span(to, size)?, buffer::pattern(pattern, pattern_size, to.addr(), size)?) };
    Command::fill_pointer(call.device(), to, pattern)
}

#[entry_point(clEnqueueSVMMemcpy)]
pub unsafe fn copy(
    call: Enqueue,
    blocking: cl_bool,
    to: *mut c_void,
    from: *const c_void,
    size: usize,
) -> Result<()> {
    // SAFETY: `to` and `from` have `size` bytes until the command completes.
    call.submit_blocking(CL_COMMAND_SVM_MEMCPY, blocking, unsafe {
        copy_command(&call, to, from, size)
    }?)
}

#[entry_point(clEnqueueSVMMemFill)]
#[entry_point(clCommandSVMMemFillKHR, recorded)]
pub unsafe fn fill(
    call: Enqueue,
    to: *mut c_void,
    pattern: *const c_void,
    pattern_size: usize,
    size: usize,
) -> Result<()> {
    // SAFETY: `to` has `size` bytes until the command completes, and `pattern` has `pattern_size`.
    call.submit(CL_COMMAND_SVM_MEMFILL, unsafe {
        fill_command(&call, to, pattern, pattern_size, size)
    }?)
}

#[entry_point(clEnqueueSVMMap)]
pub fn map(
    call: Enqueue,
    blocking: cl_bool,
    flags: cl_map_flags,
    pointer: *mut c_void,
    size: usize,
) -> Result<()> {
    let allocation = allocation_to_copy(&call, pointer, size)?;
    ensure!(size > 0, CL_INVALID_VALUE, "the size to map is 0");
    let access = flags::map_access(flags)?;
    let submit = |command| call.submit_blocking(CL_COMMAND_SVM_MAP, blocking, command);
    let Some(allocation) = allocation else { return submit(Command::map_in_place()) };
    allocation
        .map(pointer.addr(), size, access, |mapping| submit(Command::map(call.device(), mapping)?))
}

#[entry_point(clEnqueueSVMUnmap, works_without_memory)]
pub fn unmap(call: Enqueue, pointer: *mut c_void) -> Result<()> {
    let submit = |command| call.submit(CL_COMMAND_SVM_UNMAP, command);
    match allocation_to_copy(&call, pointer, 0)? {
        Some(allocation) if allocation.has_open_maps() => allocation
            .unmap(pointer.addr(), |mapping| submit(Command::unmap(call.device(), mapping)?)),
        _ => submit(Command::unmap_svm()),
    }
}

/// Shared memory has one home, so nothing moves.
#[entry_point(clEnqueueSVMMigrateMem)]
pub unsafe fn migrate(
    call: Enqueue,
    count: cl_uint,
    pointers: *mut *const c_void,
    sizes: *const usize,
    flags: cl_mem_migration_flags,
) -> Result<()> {
    // SAFETY: `pointers` and `sizes` are null or have `count` entries.
    let (pointers, sizes) =
        unsafe { (raw::list(count, pointers, "pointers")?, raw::optional_list(count, sizes)) };
    flags::check_migration(flags)?;
    for (index, pointer) in pointers.iter().enumerate() {
        let allocation = call
            .queue
            .context
            .allocation_of(pointer.addr(), sizes.map_or(0, |sizes| sizes[index]))?;
        ensure!(allocation.is_some(), CL_INVALID_VALUE, "{pointer:?} is not in an SVM allocation");
    }
    call.submit(CL_COMMAND_SVM_MIGRATE_MEM, Command::marker())
}
