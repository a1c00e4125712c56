//! Functions with which a test or a benchmark controls the emulator, under either front. A program
//! finds them in the loaded library, with `dlopen(RTLD_NOLOAD)` and `dlsym`.

use std::ffi::c_char;
use std::ptr;

use crate::counts;
use crate::device::Gpu;

/// Resets the GPU at this position in the list, as the kernel driver does when any process has hung
/// it. The GPU's work has stopped when the call returns.
#[unsafe(no_mangle)]
extern "C" fn ochre_emulator_reset_gpu(index: u32) {
    match Gpu::started(index as usize) {
        Some(gpu) => gpu.reset(),
        None => crate::report(format_args!("cannot reset GPU {index}, as none such has started")),
    }
}

/// Stores the total of one count, and returns its name. Returns null if `index` is past the last
/// count, or if counting is off.
///
/// # Safety
/// `total` must be null or valid to write.
#[unsafe(no_mangle)]
unsafe extern "C" fn ochre_emulator_count(index: u32, total: *mut u64) -> *const c_char {
    let Some((name, value)) = counts::totals().nth(index as usize) else { return ptr::null() };
    // SAFETY: `total` is null or valid to write.
    if let Some(total) = unsafe { total.as_mut() } {
        *total = value;
    }
    name.as_ptr()
}
