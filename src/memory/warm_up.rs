//! Prepares a GPU for transfers while the host is busy with something slow.

use std::sync::mpsc;

use super::blit::BlitKernels;
use super::dma;
use crate::device::{Gpu, PerGpu};
use crate::workers;

/// Runs `work`. The first time, another thread meanwhile loads the copy kernels and starts the DMA
/// engine, which the application's first transfers would otherwise wait for.
pub(crate) fn warm_up_during<T>(gpu: &'static Gpu, work: impl FnOnce() -> T) -> T {
    static WARMED: PerGpu<()> = PerGpu::new();
    if WARMED.of(gpu).set(()).is_err() || gpu.is_busy() || gpu.is_lost() {
        return work();
    }
    let (running, ended) = mpsc::channel::<()>();
    // Failures can be ignored: a transfer that needs these tries again, and reports what is wrong.
    let _ = workers::spawn("warm-up", move || {
        if BlitKernels::of(gpu).is_ok() {
            let _ = dma::start_engine(gpu);
        }
        drop(running);
    });
    let result = work();
    // The application may exit once its call returns, and the HSA runtime must not be in use then.
    let _ = ended.recv();
    result
}
