//! A pooled completion signal.

use std::sync::Arc;

use ochre_hsa::Signal;
use parking_lot::Mutex;

use crate::{Gpu, Result};

/// The signal of one batch. Packets that wait for it hold it too, so it is reused only after they
/// have seen it.
pub(super) struct Fence {
    signal: Option<Signal>,
    /// On older kernels, a second thread that waits for a signal never sleeps. So it waits here.
    sleeper: Mutex<()>,
    gpu: &'static Gpu,
}

impl Fence {
    pub fn new(gpu: &'static Gpu) -> Result<Arc<Self>> {
        let spare = gpu.spare_signals.lock().pop();
        let signal = spare.map_or_else(|| Signal::new(gpu.runtime), Ok)?;
        Ok(Arc::new(Self { signal: Some(signal), sleeper: Mutex::new(()), gpu }))
    }

    pub fn signal(&self) -> &Signal {
        self.signal.as_ref().expect("the signal is held until the fence is dropped")
    }

    pub fn is_done(&self) -> bool {
        self.signal().value() <= 0
    }

    /// Returns when it is done or the device is lost.
    pub fn wait(&self) {
        let _only_sleeper = self.sleeper.lock();
        self.gpu.wait_for(self.signal());
    }
}

impl Drop for Fence {
    fn drop(&mut self) {
        self.gpu.spare_signals.lock().extend(self.signal.take());
    }
}
