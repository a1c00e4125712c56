//! A lock for a few instructions' work. Letting go of it is a plain store, where a lock with
//! sleepers needs a second atomic operation, and a launch takes a dozen locks.

use std::cell::Cell;
use std::time::Duration;

pub type BriefLock<T> = spin::mutex::SpinMutex<T, Backoff>;

pub struct Backoff;

impl spin::RelaxStrategy for Backoff {
    fn relax() {
        thread_local!(static SPINS: Cell<u16> = const { Cell::new(0) });
        // The holder may have lost its core to this thread, and yielding would not help one of
        // lower priority.
        match SPINS.replace((SPINS.get() + 1) % 4096) {
            4095 => std::thread::sleep(Duration::from_micros(1)),
            _ => std::hint::spin_loop(),
        }
    }
}
