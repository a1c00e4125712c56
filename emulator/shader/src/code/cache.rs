//! A GPU's instruction cache.

use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::kernel::{Decoders, Kernel};
use crate::decode::Decoder;
use crate::host::Vectors;
use crate::jit::CodeStore;
use crate::{AddressSpace, Dispatch, FaultKind, Processor};

#[derive(Default)]
pub struct CodeCache {
    entries: Mutex<Entries>,
    decoders: Arc<Decoders>,
    pub store: Option<Arc<CodeStore>>,
}

#[derive(Default)]
struct Entries {
    /// The kernels, by descriptor address and strictness. Each has the code epoch in which it was
    /// last compared with memory.
    kernels: FxHashMap<(u64, bool), (Arc<Kernel>, u64)>,
    /// Stale kernels are dropped when the count reaches this.
    sweep_at: usize,
}

impl CodeCache {
    pub fn warm_up(&self, processor: &'static Processor, lanes: usize) {
        self.decoders.lock()[lanes / 64].get_or_insert_with(|| Decoder::new(processor, lanes));
    }

    /// Finds or decodes a dispatch's kernel. An invalidation keeps the kernels whose bytes are
    /// unchanged, so loading other code does not discard what has been compiled.
    pub fn kernel(
        &self,
        dispatch: &Dispatch,
        memory: &Arc<AddressSpace>,
        processor: &'static Processor,
        host: Vectors,
    ) -> Result<Arc<Kernel>, FaultKind> {
        let (key, epoch) = ((dispatch.kernel_object, dispatch.strict), memory.code_epoch());
        let is_current = |(kernel, checked): &mut (Arc<Kernel>, u64)| {
            let current = *checked == epoch || kernel.is_current();
            if current {
                *checked = epoch;
            }
            current
        };
        if let Some(entry) = self.entries.lock().kernels.get_mut(&key)
            && is_current(entry)
        {
            return Ok(entry.0.clone());
        }
        let (address, strict) = key;
        let kernel = Arc::new(Kernel::load(
            address,
            memory,
            processor,
            host,
            strict,
            self.decoders.clone(),
            self.store.clone(),
        )?);
        let mut entries = self.entries.lock();
        if entries.kernels.len() >= entries.sweep_at {
            entries.kernels.retain(|_, entry| is_current(entry));
            entries.sweep_at = 2 * entries.kernels.len() + 8;
        }
        entries.kernels.insert(key, (kernel.clone(), epoch));
        Ok(kernel)
    }
}
