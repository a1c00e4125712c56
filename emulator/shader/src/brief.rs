//! The lock on a dispatch's path, which is held for a few instructions and released by a plain store.

use std::sync::atomic::{AtomicU8, Ordering};
use std::time::Duration;

pub type BriefLock<T> = spin::mutex::SpinMutex<T, Backoff>;

pub struct Backoff;

impl spin::RelaxStrategy for Backoff {
    fn relax() {
        thread_local!(static SPINS: AtomicU8 = const { AtomicU8::new(1) });
        // With more threads than cores, the holder may not be running.
        if SPINS.with(|spins| spins.fetch_add(1, Ordering::Relaxed)) == 0 {
            std::thread::sleep(Duration::from_micros(1));
        }
        std::hint::spin_loop();
    }
}
