//! Doorbells and signals are plain stores under ROCr, so one thread polls them, ever more rarely
//! while nothing happens.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use super::{Outcome, kfd};
use crate::device::scheduler;

/// After any activity the thread stays awake for this long.
const ALERT: Duration = Duration::from_micros(100);
/// Then it sleeps for this share of the quiet time so far.
const NAP_DIVISOR: u32 = 8;
const LONGEST_NAP: Duration = Duration::from_millis(10);

#[derive(Default)]
pub struct Poller {
    started: OnceLock<bool>,
    thread: OnceLock<Thread>,
    is_hurried: AtomicBool,
}

impl Poller {
    pub fn start(&self) -> Outcome {
        if *self.started.get_or_init(|| scheduler::spawn("ochre-doorbell", poll)) {
            Ok(())
        } else {
            Err(libc::ENOMEM)
        }
    }

    /// Ends the thread's nap, as a store has been made or soon will be.
    pub fn hurry(&self) {
        self.is_hurried.store(true, Ordering::Relaxed);
        if let Some(thread) = self.thread.get() {
            thread.unpark();
        }
    }
}

fn poll() {
    kfd().poller.thread.get_or_init(thread::current);
    let mut last_activity = Instant::now();
    loop {
        let is_hurried = &kfd().poller.is_hurried;
        if kfd().queues.poll()
            || is_hurried.load(Ordering::Relaxed) && is_hurried.swap(false, Ordering::Relaxed)
        {
            last_activity = Instant::now();
        }
        scheduler::stand_in();
        match last_activity.elapsed() {
            quiet if quiet < ALERT && scheduler::has_spare_core() => std::hint::spin_loop(),
            quiet => thread::park_timeout(LONGEST_NAP.min(quiet / NAP_DIVISOR)),
        }
    }
}
