//! The thread that polls doorbells and signals.
//!
//! ROCr rings a doorbell or changes a signal with a plain store, which the emulator cannot
//! intercept. The longer nothing happens, the less often the thread looks.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use super::{KfdResult, kfd};
use crate::device::scheduler;

/// The thread spins for this long after any activity.
const SPIN_TIME: Duration = Duration::from_micros(100);
/// After that, each sleep lasts for the time since the last activity, divided by this.
const SLEEP_DIVISOR: u32 = 8;
const LONGEST_SLEEP: Duration = Duration::from_millis(10);

#[derive(Default)]
pub struct Poller {
    started: OnceLock<bool>,
    thread: OnceLock<Thread>,
    was_woken: AtomicBool,
}

impl Poller {
    pub fn start(&self) -> KfdResult {
        if *self.started.get_or_init(|| scheduler::spawn("doorbell", poll)) {
            Ok(())
        } else {
            Err(libc::ENOMEM)
        }
    }

    /// Wakes the thread, because ROCr has just made a store or is likely to make one soon.
    pub fn wake(&self) {
        self.was_woken.store(true, Ordering::Relaxed);
        if let Some(thread) = self.thread.get() {
            thread.unpark();
        }
    }
}

fn poll() {
    kfd().poller.thread.get_or_init(thread::current);
    let mut last_activity = Instant::now();
    loop {
        let was_woken = &kfd().poller.was_woken;
        if kfd().queues.poll()
            || was_woken.load(Ordering::Relaxed) && was_woken.swap(false, Ordering::Relaxed)
        {
            last_activity = Instant::now();
        }
        scheduler::run_tasks_if_no_workers();
        match last_activity.elapsed() {
            quiet if quiet < SPIN_TIME && scheduler::has_spare_core() => std::hint::spin_loop(),
            quiet => thread::park_timeout(LONGEST_SLEEP.min(quiet / SLEEP_DIVISOR)),
        }
    }
}
