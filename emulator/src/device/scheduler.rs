//! The threads that all emulated GPUs share. All but one start only when there is work, and they
//! sleep without it.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Once};
use std::thread::Thread;
use std::time::{Duration, Instant};
use std::{hint, iter, mem, ptr, thread};

use ochre_shader::{BriefLock, Budget, Worker};
use smallvec::SmallVec;

/// How long a worker looks for more before it sleeps. That spans the gap between two launches with
/// a wait between them.
const LINGER: Duration = Duration::from_micros(500);
const SPINS_BETWEEN_YIELDS: usize = 20;
/// How long a worker that lost its core while it lingered sleeps at once instead. A sleeper gets a
/// busy core back sooner.
const SHYNESS: Duration = Duration::from_millis(100);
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

static POOL: BriefLock<Pool> =
    BriefLock::new(Pool { tasks: VecDeque::new(), started: 0, sleeping: Vec::new(), lingering: 0 });
/// Lets a spinning thread watch the pool without its lock.
static WAITING_TASKS: AtomicUsize = AtomicUsize::new(0);
static BUSY_WORKERS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static IS_WORKER: Cell<bool> = const { Cell::new(false) };
    static SHY_UNTIL: Cell<Option<Instant>> = const { Cell::new(None) };
    static VISITOR: RefCell<Worker> = RefCell::default();
}

pub fn threads() -> usize {
    static THREADS: LazyLock<usize> =
        LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));
    *THREADS
}

/// For the application's thread to call. Rust takes the dynamic loader's lock to start its first
/// thread, and the application may hold that lock while it waits for one of ours.
pub fn start_first_worker() {
    let recruits = POOL.lock().recruit(1);
    recruits.wake();
}

/// Has the workers run a task, `times` times over and at once if they can.
pub fn submit(task: Arc<dyn AnyTask>, times: usize) {
    let mut pool = POOL.lock();
    pool.tasks.extend(iter::repeat_n(task, times));
    WAITING_TASKS.store(pool.tasks.len(), Ordering::Relaxed);
    let awake = pool.lingering + usize::from(IS_WORKER.get());
    let recruits = pool.recruit(times.saturating_sub(awake));
    drop(pool);
    recruits.wake();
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
    let task = has_tasks()
        .then(|| POOL.lock())
        .filter(|pool| pool.is_short_handed())
        .and_then(|mut pool| pool.take());
    task.map(AnyTask::run_here).is_some()
}

/// Does the workers' tasks if the host could not start even one of them.
pub fn stand_in() {
    while has_tasks() && POOL.lock().started == 0 && help() {}
}

/// Whether a thread can spin without taking a core from a worker.
pub fn has_spare_core() -> bool {
    BUSY_WORKERS.load(Ordering::Relaxed) + WAITING_TASKS.load(Ordering::Relaxed) < threads()
}

fn has_tasks() -> bool {
    WAITING_TASKS.load(Ordering::Relaxed) > 0
}

/// Starts a thread that leaves the application's signals to the application's threads.
pub fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> bool {
    // SAFETY: the sets are plain data, and the caller's mask is put back once the new thread has
    // inherited ours.
    unsafe {
        let (mut all, mut previous) = mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut previous);
        let started = thread::Builder::new().name(name.into()).stack_size(STACK_BYTES).spawn(body);
        libc::pthread_sigmask(libc::SIG_SETMASK, &previous, ptr::null_mut());
        static REPORTED: Once = Once::new();
        let report = |error: &_| {
            REPORTED.call_once(|| crate::report(format_args!("cannot start a thread: {error}")))
        };
        started.inspect_err(report).is_ok()
    }
}

impl Pool {
    fn take(&mut self) -> Option<Arc<dyn AnyTask>> {
        let task = self.tasks.pop_front();
        WAITING_TASKS.store(self.tasks.len(), Ordering::Relaxed);
        task
    }

    fn is_short_handed(&self) -> bool {
        self.tasks.len() > self.lingering
    }

    fn recruit(&mut self, count: usize) -> Recruits {
        let left_asleep = self.sleeping.len().saturating_sub(count);
        let sleeping: SmallVec<_> = self.sleeping.drain(left_asleep..).collect();
        let new = (count - sleeping.len()).min(threads() - self.started);
        self.started += new;
        Recruits { sleeping, new }
    }
}

/// Workers to wake or start, once the pool's lock is free for them.
struct Recruits {
    sleeping: SmallVec<[Thread; 16]>,
    new: usize,
}

impl Recruits {
    fn wake(self) {
        self.sleeping.iter().for_each(Thread::unpark);
        for _ in 0..self.new {
            if !spawn("ochre-gpu", work) {
                POOL.lock().started -= 1;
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
            let count = pool.is_short_handed().into();
            let recruits = pool.recruit(count);
            drop(pool);
            recruits.wake();
            return task;
        }
        if mem::take(&mut may_linger) && SHY_UNTIL.get().is_none_or(|end| end < Instant::now()) {
            pool.lingering += 1;
            drop(pool);
            linger();
            pool = POOL.lock();
            pool.lingering -= 1;
        } else {
            let this = thread::current();
            pool.sleeping.push(this.clone());
            while pool.sleeping.iter().any(|sleeper| sleeper.id() == this.id()) {
                drop(pool);
                thread::park();
                pool = POOL.lock();
            }
            may_linger = true;
        }
    }
}

fn linger() {
    let start = Instant::now();
    while start.elapsed() < LINGER {
        // The thread that the finished work has woken may be queued on this core.
        thread::yield_now();
        if start.elapsed() > 2 * LINGER {
            return SHY_UNTIL.set(Some(start + SHYNESS));
        }
        for _ in 0..SPINS_BETWEEN_YIELDS {
            if has_tasks() {
                return;
            }
            hint::spin_loop();
        }
    }
}
