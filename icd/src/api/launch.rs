//! Launching kernels.

use ochre_runtime::{Grid, Kernel, Queue, Result};

use super::enqueue::Enqueue;
use crate::cl::*;
use crate::{handle, raw};

unsafe fn grid(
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
        // SAFETY: the caller's contract.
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

pub unsafe fn range(
    call: Enqueue,
    kernel: cl_kernel,
    dimensions: cl_uint,
    offset: *const usize,
    global: *const usize,
    local: *const usize,
) -> Result<()> {
    let kernel = handle::get::<Kernel>(kernel)?;
    // SAFETY: the caller's contract.
    let grid = unsafe { grid(dimensions, offset, global, local) }?;
    call.submit(CL_COMMAND_NDRANGE_KERNEL, kernel.launch(&call.queue, &grid)?)
}

pub fn task(call: Enqueue, kernel: cl_kernel) -> Result<()> {
    let grid = Grid { dimensions: 1, offset: [0; 3], global: [1; 3], local: Some([1; 3]) };
    call.submit(CL_COMMAND_TASK, handle::get::<Kernel>(kernel)?.launch(&call.queue, &grid)?)
}

pub unsafe fn suggest_local_size(
    queue: cl_command_queue,
    kernel: cl_kernel,
    dimensions: cl_uint,
    offset: *const usize,
    global: *const usize,
    local_ret: *mut usize,
) -> Result<()> {
    let (queue, kernel) = (handle::get::<Queue>(queue)?, handle::get::<Kernel>(kernel)?);
    // SAFETY: the caller's contract.
    let grid = unsafe { grid(dimensions, offset, global, std::ptr::null()) }?;
    ensure!(!local_ret.is_null(), CL_INVALID_VALUE, "there is no place for the local size");
    ensure!(
        !grid.global.contains(&0),
        CL_INVALID_GLOBAL_WORK_SIZE,
        "the global size is null or has a 0"
    );
    let local = kernel.suggest_group_size(&queue, &grid)?;
    // SAFETY: the caller's contract.
    unsafe { raw::give_list(&local, dimensions, local_ret, std::ptr::null_mut()) };
    Ok(())
}
