//! Functions with which a test or a benchmark controls the emulator, under either front. A program
//! finds them in the loaded library, with `dlopen(RTLD_NOLOAD)` and `dlsym`.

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
