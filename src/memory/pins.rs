//! Host memory that GPUs can reach where it is.
//!
//! A GPU reaches only host memory that the HSA runtime allocated or locked. Locking costs several
//! calls to the kernel driver, and the runtime cannot tell overlapping locks apart. So every lock
//! is listed here, and all who need bytes within one share it.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use ochre_hsa::{HostSpan, LockedMemory, Registration};

use crate::device::Gpu;
use crate::lock::Mutex;

/// Each lock takes one of the process's mappings.
const MOST_LOCKS: usize = 16384;

/// The end of each lock, under its start.
static LOCKS: Mutex<BTreeMap<usize, (usize, Weak<Lock>)>> = Mutex::leaf(BTreeMap::new());

struct Lock {
    memory: LockedMemory,
    gpus: Vec<&'static Gpu>,
    /// Declared last, so that the range is listed until it has been unlocked.
    listing: Listing,
}

/// An entry of [`LOCKS`], by its start.
struct Listing(usize);

impl Drop for Listing {
    fn drop(&mut self) {
        LOCKS.lock().remove(&self.0);
    }
}

/// Some host memory's address on the GPU, which is valid for as long as this is held.
pub(crate) struct Pin {
    pub address: u64,
    _lock: Option<Arc<Lock>>,
}

enum Found {
    Pinned(Pin),
    /// Part of the range is locked, or is someone else's to lock.
    Unavailable,
    NotLocked,
}

impl Pin {
    /// For bytes that the GPU can reach already.
    pub fn existing(gpu: &'static Gpu, bytes: HostSpan<'_>) -> Option<Self> {
        match find(&[gpu], bytes) {
            Found::Pinned(pin) => Some(pin),
            Found::Unavailable | Found::NotLocked => None,
        }
    }

    /// Locks the bytes if need be. That fails for some memory, such as read-only pages.
    pub fn new(gpus: &[&'static Gpu], bytes: HostSpan<'_>) -> Option<Self> {
        match find(gpus, bytes) {
            Found::Pinned(pin) => return Some(pin),
            Found::Unavailable => return None,
            Found::NotLocked => {}
        }
        let (start, end) = (bytes.address(), bytes.address() + bytes.len());
        let mut locks = LOCKS.lock();
        if overlapping(&locks, bytes).is_some() || locks.len() >= MOST_LOCKS {
            return None;
        }
        locks.insert(start, (end, Weak::new()));
        // Locking is slow, so the range is only claimed meanwhile.
        drop(locks);
        let listing = Listing(start);
        let agents: Vec<_> = gpus.iter().map(|gpu| gpu.agent).collect();
        let memory = gpus[0].runtime.lock(bytes, &agents).ok()?;
        let lock = Arc::new(Lock { memory, gpus: gpus.to_vec(), listing });
        LOCKS.lock().insert(start, (end, Arc::downgrade(&lock)));
        Some(Self { address: lock.memory.address(), _lock: Some(lock) })
    }
}

/// The end of the last lock that has any of the bytes, and that lock.
fn overlapping(
    locks: &BTreeMap<usize, (usize, Weak<Lock>)>,
    bytes: HostSpan<'_>,
) -> Option<(usize, Weak<Lock>)> {
    let (_, last) = locks.range(..bytes.address() + bytes.len()).next_back()?;
    (last.0 > bytes.address()).then(|| last.clone())
}

fn find(gpus: &[&'static Gpu], bytes: HostSpan<'_>) -> Found {
    let listed = overlapping(&LOCKS.lock(), bytes);
    if let Some((end, lock)) = listed {
        let Some(lock) = lock.upgrade() else { return Found::Unavailable };
        let holds_all = lock.listing.0 <= bytes.address() && bytes.address() + bytes.len() <= end;
        if !holds_all || !gpus.iter().all(|gpu| lock.gpus.contains(gpu)) {
            return Found::Unavailable;
        }
        let address = lock.memory.address() + (bytes.address() - lock.listing.0) as u64;
        return Found::Pinned(Pin { address, _lock: Some(lock) });
    }
    match gpus[0].agent.registration(bytes) {
        Registration::Reachable => {
            Found::Pinned(Pin { address: bytes.address() as u64, _lock: None })
        }
        Registration::Other => Found::Unavailable,
        Registration::None => Found::NotLocked,
    }
}
