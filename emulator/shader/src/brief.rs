//! The lock on a dispatch's path, which is held for a few instructions and released by a plain
//! store.

use std::cell::Cell;
use std::time::Duration;

pub type BriefLock<T> = spin::mutex::SpinMutex<T, Backoff>;

pub struct Backoff;

impl spin::RelaxStrategy for Backoff {
    fn relax() {
        thread_local!(static SPINS: Cell<u16> = const { Cell::new(1) });
        // With more threads than cores, the holder may not be running. With many cores, it usually
        // is.
        if SPINS.replace((SPINS.get() + 1) % 4096) == 0 {
            std::thread::sleep(Duration::from_micros(1));
        }
        std::hint::spin_loop();
    }
}
