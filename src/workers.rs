//! Ochre's own threads. They sleep when idle, and are never joined.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use crate::error::Result;
use crate::lock::{Condvar, Mutex};

pub(crate) type Job = Box<dyn FnOnce() + Send>;

/// As much as a main thread gets, since applications' callbacks run on these threads.
const STACK_SIZE: usize = 8 << 20;
/// How long a pool keeps an idle thread, other than its last.
const IDLE_LIFETIME: Duration = Duration::from_secs(1);

pub(crate) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<()> {
    ochre_guest::thread::spawn(name, STACK_SIZE, work)
        .map_err(|cause| error!(CL_OUT_OF_HOST_MEMORY, "a thread could not be started: {cause}"))
}

/// Runs a job, and keeps a bug in it from ending the thread.
pub(crate) fn run_contained(job: Job) {
    let _ = catch_unwind(AssertUnwindSafe(job));
}

/// A pool of threads that take jobs in order. It grows while all of them are busy.
///
/// Jobs arrive at moments when no error can be returned, and must never run on the thread that
/// brings them. So the first thread is started beforehand, and stays. If the host refuses more
/// threads, jobs wait for those that exist.
pub(crate) struct Workers {
    name: &'static str,
    limit: usize,
    state: Mutex<State>,
    job_added: Condvar,
}

struct State {
    jobs: VecDeque<Job>,
    threads: usize,
    busy_threads: usize,
}

impl Workers {
    pub const fn new(name: &'static str, limit: usize) -> Self {
        let state = State { jobs: VecDeque::new(), threads: 0, busy_threads: 0 };
        Self { name, limit, state: Mutex::leaf(state), job_added: Condvar::new() }
    }

    /// Makes sure that the pool has its first thread.
    pub fn start(&'static self) -> Result<()> {
        let mut state = self.state.lock();
        if state.threads == 0 { self.add_thread(&mut state) } else { Ok(()) }
    }

    /// The pool must have been started.
    pub fn run(&'static self, job: impl FnOnce() + Send + 'static) {
        let mut state = self.state.lock();
        state.jobs.push_back(Box::new(job));
        self.grow_if_all_are_busy(&mut state);
        drop(state);
        self.job_added.notify_one();
    }

    fn grow_if_all_are_busy(&'static self, state: &mut State) {
        let needs_thread = !state.jobs.is_empty() && state.busy_threads == state.threads;
        if needs_thread
            && state.threads < self.limit
            && let Err(error) = self.add_thread(state)
        {
            tracing::warn!("{error}");
        }
    }

    fn add_thread(&'static self, state: &mut State) -> Result<()> {
        spawn(self.name, || self.work())?;
        state.threads += 1;
        Ok(())
    }

    fn work(&'static self) {
        let mut state = self.state.lock();
        loop {
            let has_no_jobs = |state: &mut State| state.jobs.is_empty();
            if state.threads == 1 {
                self.job_added.wait_while(&mut state, has_no_jobs);
            } else {
                self.job_added.wait_while_for(&mut state, IDLE_LIFETIME, has_no_jobs);
            }
            if let Some(job) = state.jobs.pop_front() {
                state.busy_threads += 1;
                self.grow_if_all_are_busy(&mut state);
                drop(state);
                run_contained(job);
                state = self.state.lock();
                state.busy_threads -= 1;
            } else if state.threads > 1 {
                state.threads -= 1;
                return;
            }
        }
    }
}
