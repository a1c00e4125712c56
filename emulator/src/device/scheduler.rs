//! The threads that all emulated GPUs share. They start when there is work for them and sleep when there is none.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};
use std::{hint, iter, mem, ptr, thread};

use ochre_shader::{Budget, Worker};
use parking_lot::{Condvar, Mutex, MutexGuard};

/// How long a worker looks for more before it sleeps: about what waking it again would cost.
const LINGER: Duration = Duration::from_micros(50);
/// LLVM compiles on the workers.
const STACK_BYTES: usize = 32 << 20;

pub trait Task: Send + Sync + Sized + 'static {
    /// Makes some progress. A task with more to do submits itself again.
    fn run(self: &Arc<Self>, worker: &mut Worker, budget: Budget);

    /// Called when `run` has panicked, so that whoever waits for the task hears of it.
    fn abandon(&self);
}

/// A task of any type.
pub trait AnyTask: Send + Sync {
    fn run_on_worker(self: Arc<Self>, worker: &mut Worker);
    fn run_here(self: Arc<Self>);
}

impl<T: Task> AnyTask for T {
    fn run_on_worker(self: Arc<Self>, worker: &mut Worker) {
        run(&self, worker, Budget::Slice);
    }

    fn run_here(self: Arc<Self>) {
        run_here(&self);
    }
}

struct Pool {
    tasks: VecDeque<Arc<dyn AnyTask>>,
    started: usize,
    sleeping: usize,
    lingering: bool,
}

static POOL: Mutex<Pool> = Mutex::new(Pool { tasks: VecDeque::new(), started: 0, sleeping: 0, lingering: false });
static WORK_ARRIVED: Condvar = Condvar::new();
/// Lets a spinning thread watch the pool without its lock.
static HAS_TASKS: AtomicBool = AtomicBool::new(false);
static BUSY_WORKERS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static IS_WORKER: Cell<bool> = const { Cell::new(false) };
    static VISITOR: RefCell<Worker> = RefCell::default();
}

pub fn threads() -> usize {
    static THREADS: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));
    *THREADS
}

/// Has the workers run a task, `times` times over and at once if they can.
pub fn submit(task: Arc<dyn AnyTask>, times: usize) {
    let mut pool = POOL.lock();
    pool.tasks.extend(iter::repeat_n(task, times));
    HAS_TASKS.store(!pool.tasks.is_empty(), Ordering::Relaxed);
    let awake = usize::from(pool.lingering) + usize::from(IS_WORKER.get());
    pool.wake(times.saturating_sub(awake));
}

/// Runs a task briefly on the calling thread, which saves small work two hand-offs between threads.
pub fn run_here(task: &Arc<impl Task>) {
    // A thread that is exiting has lost its registers, and leaves the task to the workers.
    if VISITOR.try_with(|worker| run(task, &mut worker.borrow_mut(), Budget::Brief)).is_err() {
        submit(task.clone(), 1);
    }
}

/// Lends a thread that would otherwise spin. Says whether there was something to do.
pub fn help() -> bool {
    let task = if HAS_TASKS.load(Ordering::Relaxed) { POOL.lock().take() } else { None };
    task.map(AnyTask::run_here).is_some()
}

/// Whether a thread can spin without taking a core from a worker.
pub fn has_spare_core() -> bool {
    BUSY_WORKERS.load(Ordering::Relaxed) < threads()
}

/// Starts a thread that leaves the application's signals to the application's threads.
pub fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> bool {
    // SAFETY: the sets are plain data, and the caller's mask is put back once the new thread has inherited ours.
    unsafe {
        let (mut all, mut previous) = mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut previous);
        let started = thread::Builder::new().name(name.into()).stack_size(STACK_BYTES).spawn(body);
        libc::pthread_sigmask(libc::SIG_SETMASK, &previous, ptr::null_mut());
        started.inspect_err(|error| crate::report(format_args!("cannot start a thread: {error}"))).is_ok()
    }
}

impl Pool {
    fn take(&mut self) -> Option<Arc<dyn AnyTask>> {
        let task = self.tasks.pop_front();
        HAS_TASKS.store(!self.tasks.is_empty(), Ordering::Relaxed);
        task
    }

    fn wake(&mut self, count: usize) {
        for _ in 0..count {
            if self.sleeping > 0 {
                self.sleeping -= 1;
                WORK_ARRIVED.notify_one();
            } else if self.started < threads() && spawn("ochre-gpu", work) {
                self.started += 1;
            }
        }
    }
}

fn work() {
    IS_WORKER.set(true);
    let mut worker = Worker::default();
    loop {
        let task = next_task();
        BUSY_WORKERS.fetch_add(1, Ordering::Relaxed);
        task.run_on_worker(&mut worker);
        BUSY_WORKERS.fetch_sub(1, Ordering::Relaxed);
    }
}

fn run(task: &Arc<impl Task>, worker: &mut Worker, budget: Budget) {
    if catch_unwind(AssertUnwindSafe(|| task.run(worker, budget))).is_err() {
        *worker = Worker::default();
        task.abandon();
    }
}

fn next_task() -> Arc<dyn AnyTask> {
    let mut pool = POOL.lock();
    let mut may_linger = true;
    loop {
        if let Some(task) = pool.take() {
            // Whoever submitted the rest may have counted on this thread.
            if !pool.tasks.is_empty() && !pool.lingering {
                pool.wake(1);
            }
            return task;
        }
        if mem::take(&mut may_linger) && !pool.lingering && threads() > 1 {
            pool.lingering = true;
            MutexGuard::unlocked(&mut pool, linger);
            pool.lingering = false;
        } else {
            pool.sleeping += 1;
            WORK_ARRIVED.wait(&mut pool);
        }
    }
}

fn linger() {
    let start = Instant::now();
    while !HAS_TASKS.load(Ordering::Relaxed) && start.elapsed() < LINGER {
        hint::spin_loop();
    }
}
