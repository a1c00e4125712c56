//! The completion signal of a batch.

use std::sync::Arc;

use ochre_hsa::Signal;

use crate::device::{Gpu, Lease, Spares};
use crate::error::Result;
use crate::lock::Mutex;

/// Packets that wait for a fence hold it too, so its signal is reused only after they have seen it.
pub(super) struct Fence {
    pub signal: Lease<Signal>,
    /// On older kernels, a second thread that waits for a signal never sleeps. So it waits here.
    only_sleeper: Mutex<()>,
}

impl Fence {
    pub fn new(gpu: &Gpu) -> Result<Arc<Self>> {
        static SPARE_SIGNALS: Spares<Signal> = Spares::new();
        let signal = SPARE_SIGNALS.lease(gpu, || Ok(Signal::new(gpu.runtime)?))?;
        signal.reset(1);
        Ok(Arc::new(Self { signal, only_sleeper: Mutex::leaf(()) }))
    }

    pub fn is_done(&self) -> bool {
        self.signal.value() <= 0
    }

    /// Returns when it is done or the device is lost.
    pub fn wait(&self, gpu: &'static Gpu) {
        let _only_sleeper = self.only_sleeper.lock();
        gpu.wait_for(&self.signal);
    }
}
