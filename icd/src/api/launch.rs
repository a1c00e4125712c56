//! Launching kernels.

use ochre_icd_macros::entry_point;
use ochre_runtime::command::Command;
use ochre_runtime::error::Result;
use ochre_runtime::kernel::{Grid, Kernel};
use ochre_runtime::scheduler::Queue;

use super::enqueue::Enqueue;
use crate::cl::*;
use crate::{handle, raw};

/// # Safety
/// `offset`, `global` and `local` are null or have `dimensions` values.
pub(super) unsafe fn grid(
    dimensions: cl_uint,
    offset: *const usize,
    global: *const usize,
    local: *const usize,
) -> Result<Grid> {
    ensure!(
        (1..=3).contains(&dimensions),
        CL_INVALID_WORK_DIMENSION,
        "there are {dimensions} dimensions, not 1, 2 or 3"
    );
    let read = |values, unused| {
        // SAFETY: each of the lists is null or has `dimensions` values.
        let values: &[usize] = unsafe { raw::optional_list(dimensions, values) }?;
        Some([0, 1, 2].map(|axis| values.get(axis).copied().unwrap_or(unused)))
    };
    Ok(Grid {
        dimensions: dimensions as usize,
        offset: read(offset, 0).unwrap_or_default(),
        // Since OpenCL 2.1, no size means no work.
        global: read(global, 1).unwrap_or_default(),
        local: read(local, 1),
    })
}

#[entry_point(clEnqueueNDRangeKernel)]
pub unsafe fn range(
    call: Enqueue,
    kernel: cl_kernel,
    dimensions: cl_uint,
    offset: *const usize,
    global: *const usize,
    local: *const usize,
) -> Result<()> {
    let kernel = handle::get::<Kernel>(kernel)?;
    // SAFETY: `offset`, `global` and `local` are null or have `dimensions` values.
    let grid = unsafe { grid(dimensions, offset, global, local) }?;
    call.submit(CL_COMMAND_NDRANGE_KERNEL, Command::launch(call.device(), &kernel, &grid)?)
}

#[entry_point(clEnqueueTask)]
pub fn task(call: Enqueue, kernel: cl_kernel) -> Result<()> {
    let grid = Grid { dimensions: 1, offset: [0; 3], global: [1; 3], local: Some([1; 3]) };
    let kernel = handle::get::<Kernel>(kernel)?;
    call.submit(CL_COMMAND_TASK, Command::launch(call.device(), &kernel, &grid)?)
}

#[entry_point(clGetKernelSuggestedLocalWorkSize, works_without_memory)]
pub unsafe fn suggest_local_size(
    queue: cl_command_queue,
    kernel: cl_kernel,
    dimensions: cl_uint,
    offset: *const usize,
    global: *const usize,
    local_ret: *mut usize,
) -> Result<()> {
    let (queue, kernel) = (handle::get::<Queue>(queue)?, handle::get::<Kernel>(kernel)?);
    // SAFETY: `offset` and `global` are null or have `dimensions` values.
    let grid = unsafe { grid(dimensions, offset, global, std::ptr::null()) }?;
    ensure!(!local_ret.is_null(), CL_INVALID_VALUE, "there is no place for the local size");
    ensure!(
        !grid.global.contains(&0),
        CL_INVALID_GLOBAL_WORK_SIZE,
        "the global size is null or has a 0"
    );
    let local = kernel.suggest_group_size(queue.device(), &grid)?;
    // SAFETY: `local_ret` has room for `dimensions` values.
    unsafe { raw::give_list(&local, dimensions, local_ret, std::ptr::null_mut()) };
    Ok(())
}
