//! The process's totals of what would cost time on hardware. docs/emulator.md says what each holds.

use std::ffi::CStr;
use std::process;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

#[derive(Clone, Copy)]
pub enum Count {
    KernelBytesToDevice,
    KernelBytesToHost,
    KernelBytesBetweenPeers,
    DmaBytesToDevice,
    DmaBytesToHost,
    DmaBytesBetweenPeers,
    SystemAcquires,
    SystemReleases,
    Interrupts,
    PageLocks,
    LockedBytes,
    DriverCalls,
    DriverWaits,
}

/// These are in the order of `Count`.
const NAMES: [&CStr; Count::DriverWaits as usize + 1] = [
    c"kernel bytes to device",
    c"kernel bytes to host",
    c"kernel bytes between peers",
    c"DMA bytes to device",
    c"DMA bytes to host",
    c"DMA bytes between peers",
    c"system acquires",
    c"system releases",
    c"interrupts",
    c"page locks",
    c"locked bytes",
    c"driver calls",
    c"driver waits",
];

static TOTALS: [AtomicU64; NAMES.len()] = [const { AtomicU64::new(0) }; NAMES.len()];
/// The id of the process that is counting, or zero.
static PROCESS: AtomicU32 = AtomicU32::new(0);

pub fn start() {
    PROCESS.store(process::id(), Relaxed);
}

pub fn are_on() -> bool {
    PROCESS.load(Relaxed) != 0
}

impl Count {
    pub fn add(self, amount: u64) {
        if are_on() {
            TOTALS[self as usize].fetch_add(amount, Relaxed);
        }
    }
}

pub fn page_lock(bytes: u64) {
    Count::PageLocks.add(1);
    Count::LockedBytes.add(bytes);
}

/// Each count's name and total. There are none unless counting is on.
pub fn totals() -> impl Iterator<Item = (&'static CStr, u64)> {
    NAMES.into_iter().zip(TOTALS.iter().map(|total| total.load(Relaxed))).filter(|_| are_on())
}

/// The library's link options drop whatever is given to `atexit`, so the loader calls this.
#[used]
#[unsafe(link_section = ".fini_array")]
static REPORT_AT_EXIT: extern "C" fn() = report;

extern "C" fn report() {
    // A forked child has a copy of the totals, which are not its own.
    if PROCESS.load(Relaxed) == process::id() {
        for (name, total) in totals() {
            crate::report(format_args!("total {}: {total}", name.to_string_lossy()));
        }
    }
}
