//! Ochre's own threads. They start on first need, sleep when idle and are never joined.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use crossbeam::channel::{self, Receiver, Sender};

use crate::Result;

type Job = Box<dyn FnOnce() + Send>;

/// As much as a main thread gets, since applications' callbacks run here.
const STACK_SIZE: usize = 8 << 20;

/// Starts a thread that takes none of the application's signals.
pub(crate) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<()> {
    let thread = std::thread::Builder::new().name(name.into()).stack_size(STACK_SIZE);
    // SAFETY: the sets are plain data. The new thread inherits the mask, and this one gets its own
    // back.
    let started = unsafe {
        let (mut blocked, mut own) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut blocked);
        for raised_by_the_thread_itself in
            [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGTRAP]
        {
            libc::sigdelset(&mut blocked, raised_by_the_thread_itself);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, &mut own);
        let started = thread.spawn(work);
        libc::pthread_sigmask(libc::SIG_SETMASK, &own, std::ptr::null_mut());
        started
    };
    started
        .map(drop)
        .map_err(|cause| error!(CL_OUT_OF_HOST_MEMORY, "a thread could not be started: {cause}"))
}

/// Threads that take jobs in order, and grow in number up to a limit while all are busy.
pub(crate) struct Workers {
    name: &'static str,
    limit: usize,
    jobs: (Sender<Job>, Receiver<Job>),
    threads: AtomicUsize,
    unfinished: AtomicUsize,
}

impl Workers {
    pub fn new(name: &'static str, limit: usize) -> Self {
        Self { name, limit, jobs: channel::unbounded(), threads: 0.into(), unfinished: 0.into() }
    }

    pub fn run(&'static self, job: impl FnOnce() + Send + 'static) {
        let wanted = (self.unfinished.fetch_add(1, Ordering::Relaxed) + 1).min(self.limit);
        let _ = self.jobs.0.send(Box::new(job));
        let grow = |threads| (threads < wanted).then_some(threads + 1);
        if self.threads.fetch_update(Ordering::Relaxed, Ordering::Relaxed, grow).is_ok()
            && let Err(error) =
                spawn(self.name, || self.jobs.1.iter().for_each(|job| self.work(job)))
        {
            tracing::warn!("{error}");
            // With no thread at all, late is better than never.
            if self.threads.fetch_sub(1, Ordering::Relaxed) == 1 {
                self.jobs.1.try_iter().for_each(|job| self.work(job));
            }
        }
    }

    fn work(&self, job: Job) {
        let _ = catch_unwind(AssertUnwindSafe(job));
        self.unfinished.fetch_sub(1, Ordering::Relaxed);
    }
}

/// Runs an application's callback soon, after all earlier ones, with no lock held.
pub fn call_back(callback: impl FnOnce() + Send + 'static) {
    static CALLBACKS: LazyLock<Workers> = LazyLock::new(|| Workers::new("ochre-callbacks", 1));
    CALLBACKS.run(callback);
}
