//! Shared virtual memory. It lives in host memory, the only kind that every CPU and GPU sees at one address.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ochre_hsa::Allocation;
use parking_lot::RwLock;

use crate::device::Placement;
use crate::{Context, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SvmGranularity {
    Coarse,
    Fine,
}

/// A context's allocations, by address.
#[derive(Default)]
pub(crate) struct SvmAllocations {
    live: RwLock<BTreeMap<usize, Arc<Allocation>>>,
    was_used: AtomicBool,
}

impl SvmAllocations {
    /// Whether kernels and the host may share memory that no command names.
    pub fn was_used(&self) -> bool {
        self.was_used.load(Ordering::Relaxed)
    }

    /// The allocation that holds the address, and the offset in it.
    pub fn find(&self, address: usize) -> Option<(Arc<Allocation>, usize)> {
        let live = self.live.read();
        let (start, allocation) = live.range(..=address).next_back()?;
        (address - start < allocation.size()).then(|| (allocation.clone(), address - start))
    }
}

impl Context {
    /// Returns a page-aligned address.
    pub fn allocate_svm(&self, size: usize, granularity: SvmGranularity) -> Result<usize> {
        let limit = self.gpus().iter().map(|gpu| gpu.max_allocation()).min().unwrap_or(0);
        ensure!((1..=limit).contains(&size), CL_INVALID_BUFFER_SIZE, "the size is {size}, not from 1 to {limit} bytes");
        let may_be_cached = granularity == SvmGranularity::Coarse && self.gpus().len() == 1;
        let placement = if may_be_cached { Placement::HostCached } else { Placement::HostCoherent };
        let allocation = self.gpus()[0].allocate(placement, size)?;
        let address = allocation.address() as usize;
        self.svm.was_used.store(true, Ordering::Relaxed);
        self.svm.live.write().insert(address, Arc::new(allocation));
        Ok(address)
    }

    /// The memory lasts until the launches and buffers that name it are done with it.
    pub fn free_svm(&self, address: usize) -> Result<()> {
        let allocation = self.svm.live.write().remove(&address);
        ensure!(allocation.is_some(), CL_INVALID_VALUE, "{address:#x} is no SVM allocation of this context");
        Ok(())
    }

    /// Bytes from the address to the end of its SVM allocation, if it lies in one.
    pub fn svm_bytes_from(&self, address: usize) -> Option<usize> {
        self.svm.find(address).map(|(allocation, offset)| allocation.size() - offset)
    }
}
