//! The driver's shared virtual memory, as ROCr uses it to lock host memory on a GPU with `:hmm`.
//!
//! The GPU reaches a range at the host's own address. Nobody gives the range back: the real driver
//! drops it when the process unmaps the pages. The emulator cannot see that, so a range lasts until
//! something else is mapped in its place.

use std::collections::HashSet;

use ochre_shader::Mapping;
use parking_lot::Mutex;

use super::ioctl::{HostRange, RangeAttribute};
use super::{Kfd, KfdResult};
use crate::counts;
use crate::device::{PAGE, can_pin};

const SET_ATTRIBUTES: u32 = 0;

const PREFERRED_LOCATION: u32 = 0;
const PREFETCH_LOCATION: u32 = 1;
const ACCESS: u32 = 2;
const ACCESS_IN_PLACE: u32 = 3;
const SET_FLAGS: u32 = 5;
const CLEAR_FLAGS: u32 = 6;
const GRANULARITY: u32 = 7;

const FLAG_COHERENT: u32 = 2;

#[derive(Default)]
pub struct HostRanges {
    /// The starts of the ranges that are not coherent. ROCr says so in a request of its own, before
    /// it asks for access.
    coarse_grained: Mutex<HashSet<u64>>,
}

impl HostRanges {
    pub fn set(&self, kfd: &Kfd, range: HostRange, attributes: &[RangeAttribute]) -> KfdResult {
        let HostRange { address, size, operation, .. } = range;
        if !kfd.gpus.iter().all(|gpu| gpu.board.has_hmm) {
            return Err(libc::EPERM);
        }
        if operation != SET_ATTRIBUTES || size == 0 || (address | size) % PAGE != 0 {
            return Err(libc::EINVAL);
        }
        // SAFETY: this call changes nothing. It fails if a part of the range is not mapped.
        if unsafe { libc::msync(address as _, size as usize, libc::MS_ASYNC) } != 0 {
            return Err(libc::EFAULT);
        }
        if kfd.memory.overlaps(address, size) {
            return Err(libc::EADDRINUSE);
        }
        for &RangeAttribute { kind, value } in attributes {
            let names_coherence = value & FLAG_COHERENT != 0;
            match kind {
                ACCESS | ACCESS_IN_PLACE => self.give_access(kfd, value, range)?,
                SET_FLAGS if names_coherence => _ = self.coarse_grained.lock().remove(&address),
                CLEAR_FLAGS if names_coherence => _ = self.coarse_grained.lock().insert(address),
                // The pages always stay on the host, so hints about their place change nothing.
                SET_FLAGS | CLEAR_FLAGS | PREFERRED_LOCATION | PREFETCH_LOCATION | GRANULARITY => {}
                _ => return Err(libc::EINVAL),
            }
        }
        Ok(())
    }

    fn give_access(&self, kfd: &Kfd, gpu_id: u32, range: HostRange) -> KfdResult {
        let (gpu, HostRange { address, size, .. }) = (kfd.gpu(gpu_id)?, range);
        let is_fine_grained = !self.coarse_grained.lock().contains(&address);
        let mapping = Mapping {
            address,
            size,
            host: address as *mut u8,
            // Read-only pages cannot be pinned, but they can be shared in this way.
            writable: can_pin(address, size),
            route: gpu.board.route_to(None, is_fine_grained),
            owner: None,
        };
        // SAFETY: the pages exist, and a client must keep them for as long as the GPU uses them.
        unsafe { gpu.memory().map_over(mapping) };
        counts::page_lock(size);
        Ok(())
    }
}
