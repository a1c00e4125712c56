//! The threads that all emulated GPUs share. They start when there is work for them and sleep when there is none.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};
use std::thread::Thread;
use std::time::{Duration, Instant};
use std::{hint, iter, mem, ptr, thread};

use ochre_shader::{Budget, Worker};
use parking_lot::{Mutex, MutexGuard};
use smallvec::SmallVec;

/// How long a worker looks for more before it sleeps: about what waking it again would cost.
const LINGER: Duration = Duration::from_micros(100);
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
    /// Each is woken directly. A condition variable would hand them the lock one after another.
    sleeping: Vec<Thread>,
    lingering: usize,
}

static POOL: Mutex<Pool> = Mutex::new(Pool { tasks: VecDeque::new(), started: 0, sleeping: Vec::new(), lingering: 0 });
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
    let awake = pool.lingering + usize::from(IS_WORKER.get());
    wake(pool, times.saturating_sub(awake));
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
}

/// Wakes or starts so many workers, once the lock is free for them.
fn wake(mut pool: MutexGuard<Pool>, count: usize) {
    let left_asleep = pool.sleeping.len().saturating_sub(count);
    let woken: SmallVec<[Thread; 16]> = pool.sleeping.drain(left_asleep..).collect();
    let new = (count - woken.len()).min(threads() - pool.started);
    pool.started += new;
    drop(pool);
    woken.iter().for_each(Thread::unpark);
    for _ in 0..new {
        if !spawn("ochre-gpu", work) {
            POOL.lock().started -= 1;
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
            let is_short_handed = pool.tasks.len() > pool.lingering;
            wake(pool, is_short_handed.into());
            return task;
        }
        // One core stays free for the thread that the finished work is about to wake.
        if mem::take(&mut may_linger) && pool.lingering + 1 < threads() {
            pool.lingering += 1;
            MutexGuard::unlocked(&mut pool, linger);
            pool.lingering -= 1;
        } else {
            let this = thread::current();
            pool.sleeping.push(this.clone());
            while pool.sleeping.iter().any(|sleeper| sleeper.id() == this.id()) {
                MutexGuard::unlocked(&mut pool, thread::park);
            }
            may_linger = true;
        }
    }
}

fn linger() {
    let start = Instant::now();
    while !HAS_TASKS.load(Ordering::Relaxed) && start.elapsed() < LINGER {
        hint::spin_loop();
    }
}
