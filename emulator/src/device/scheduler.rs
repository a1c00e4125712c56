//! The worker threads that all emulated GPUs share.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Once};
use std::thread::Thread;
use std::time::{Duration, Instant};
use std::{hint, iter, mem, thread};

use ochre_shader::{Budget, Worker};
use parking_lot::Mutex;
use smallvec::SmallVec;

/// How long an idle worker spins before it sleeps. This covers the gap between two launches when
/// the application waits for the first.
const SPIN_TIME: Duration = Duration::from_micros(500);
const SPINS_BETWEEN_YIELDS: usize = 20;
/// A worker that was preempted while it spun does not spin again for this long. On a busy core,
/// Linux runs a thread that wakes from sleep sooner than one that has yielded.
const NO_SPIN_TIME: Duration = Duration::from_millis(100);
/// The stack is large because LLVM compiles on the workers.
const STACK_BYTES: usize = 32 << 20;
/// The least stack on which an application's thread runs a task itself.
const CALLER_STACK_BYTES: usize = 256 << 10;

/// Work for the scheduler: a queue, a DMA ring, or a share of a dispatch or a copy.
pub trait Task: Send + Sync + Sized + 'static {
    /// Makes some progress. A task with more to do submits itself again.
    fn run(self: &Arc<Self>, worker: &mut Worker, budget: Budget);

    /// Called when `run` has panicked, so that whoever waits for the task hears of it.
    fn abandon(&self);
}

/// A `Task` with its type erased.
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

/// The waiting tasks and the workers that run them.
///
/// There is at most one worker for each core. The first starts with the HSA runtime, and the others
/// when there are tasks for them. A worker takes the oldest task and runs it for one
/// `Budget::Slice`. A task that has more to do submits itself again, so a kernel that never ends
/// starves no other.
///
/// A worker that finds no task spins for `SPIN_TIME` and then sleeps. `submit` wakes sleepers only
/// for the tasks that the spinning workers will not cover. That count can be too low, so a worker
/// that takes a task wakes one more if tasks still outnumber the spinning workers.
///
/// An application's thread runs tasks too, under `Budget::Brief`: in `run_here` when it rings a
/// doorbell, and in `run_waiting_task` when it waits for a signal.
struct ThreadPool {
    tasks: VecDeque<Arc<dyn AnyTask>>,
    started: usize,
    /// Sleepers are unparked directly. A condition variable would wake them one after another, as
    /// each got the lock.
    sleeping: Vec<Thread>,
    /// How many workers are spinning.
    spinning: usize,
}

static POOL: Mutex<ThreadPool> = Mutex::new(ThreadPool {
    tasks: VecDeque::new(),
    started: 0,
    sleeping: Vec::new(),
    spinning: 0,
});
/// The length of the pool's `tasks`, which a spinning thread can read without the lock.
static WAITING_TASKS: AtomicUsize = AtomicUsize::new(0);
static BUSY_WORKERS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static IS_WORKER: Cell<bool> = const { Cell::new(false) };
    static NO_SPIN_UNTIL: Cell<Option<Instant>> = const { Cell::new(None) };
    static CALLER_WORKER: RefCell<Worker> = RefCell::default();
}

pub fn threads() -> usize {
    static THREADS: LazyLock<usize> =
        LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));
    *THREADS
}

/// Starts one worker. Call this on the application's thread: Rust takes the dynamic loader's lock
/// to start its first thread, and the application may hold that lock while it waits for one of
/// ours.
pub fn start_first_worker() {
    let workers = POOL.lock().pick_workers(1);
    workers.wake();
}

/// Queues a task `times` times, so that as many workers can run it at once.
pub fn submit(task: Arc<dyn AnyTask>, times: usize) {
    let mut pool = POOL.lock();
    pool.tasks.extend(iter::repeat_n(task, times));
    WAITING_TASKS.store(pool.tasks.len(), Ordering::Relaxed);
    // A worker that submits a task will soon look for one itself.
    let awake = pool.spinning + usize::from(IS_WORKER.get());
    let workers = pool.pick_workers(times.saturating_sub(awake));
    drop(pool);
    workers.wake();
}

/// Runs a task briefly on the calling thread, which saves small work two hand-offs between threads.
pub fn run_here(task: &Arc<impl Task>) {
    // A thread that is exiting has lost its thread-local `Worker`, so it leaves the task to the
    // pool. So does one with little stack left.
    let run = |worker: &RefCell<Worker>| run(task, &mut worker.borrow_mut(), Budget::Brief);
    if ochre_guest::thread::stack_left() < CALLER_STACK_BYTES
        || CALLER_WORKER.try_with(run).is_err()
    {
        submit(task.clone(), 1);
    }
}

/// Runs one waiting task on a thread that would otherwise spin, unless a spinning worker is about
/// to take it. Says whether it ran one.
pub fn run_waiting_task() -> bool {
    if !has_tasks() {
        return false;
    }
    let mut pool = POOL.lock();
    if !pool.needs_more_workers() {
        return false;
    }
    let Some(task) = pool.take() else { return false };
    drop(pool);
    task.run_here();
    true
}

/// Runs the waiting tasks on the calling thread, if the host could not start even one worker.
pub fn run_tasks_if_no_workers() {
    while has_tasks() && POOL.lock().started == 0 && run_waiting_task() {}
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
    static REPORTED: Once = Once::new();
    let Err(error) = ochre_guest::thread::spawn(name, STACK_BYTES, body) else { return true };
    REPORTED.call_once(|| crate::report(format_args!("cannot start a thread: {error}")));
    false
}

impl ThreadPool {
    fn take(&mut self) -> Option<Arc<dyn AnyTask>> {
        let task = self.tasks.pop_front();
        WAITING_TASKS.store(self.tasks.len(), Ordering::Relaxed);
        task
    }

    fn needs_more_workers(&self) -> bool {
        self.tasks.len() > self.spinning
    }

    /// Picks up to `count` workers: sleeping ones first, then new ones.
    fn pick_workers(&mut self, count: usize) -> WorkersToWake {
        let left_asleep = self.sleeping.len().saturating_sub(count);
        let sleeping: SmallVec<_> = self.sleeping.drain(left_asleep..).collect();
        let new = (count - sleeping.len()).min(threads() - self.started);
        self.started += new;
        WorkersToWake { sleeping, new }
    }
}

/// Workers to wake or start. That is done after unlocking the pool, as they need its lock at once.
struct WorkersToWake {
    sleeping: SmallVec<[Thread; 16]>,
    new: usize,
}

impl WorkersToWake {
    fn wake(self) {
        for thread in &self.sleeping {
            thread.unpark();
        }
        for _ in 0..self.new {
            if !spawn("gpu", work) {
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
    let mut may_spin = true;
    loop {
        if let Some(task) = pool.take() {
            // `submit` may have counted on this thread for one of the tasks that are left.
            let count = pool.needs_more_workers().into();
            let workers = pool.pick_workers(count);
            drop(pool);
            workers.wake();
            return task;
        }
        if mem::take(&mut may_spin) && NO_SPIN_UNTIL.get().is_none_or(|end| end < Instant::now()) {
            pool.spinning += 1;
            drop(pool);
            spin_for_task();
            pool = POOL.lock();
            pool.spinning -= 1;
        } else {
            let this = thread::current();
            pool.sleeping.push(this.clone());
            // `park` may return early. Only `pick_workers` takes a thread off the list.
            while pool.sleeping.iter().any(|sleeper| sleeper.id() == this.id()) {
                drop(pool);
                thread::park();
                pool = POOL.lock();
            }
            may_spin = true;
        }
    }
}

/// Spins until there is a task, or for `SPIN_TIME`.
fn spin_for_task() {
    let start = Instant::now();
    while start.elapsed() < SPIN_TIME {
        // The thread that the finished work has woken may be queued on this core.
        thread::yield_now();
        if start.elapsed() > 2 * SPIN_TIME {
            // Another thread had the core for a long time.
            NO_SPIN_UNTIL.set(Some(start + NO_SPIN_TIME));
            return;
        }
        for _ in 0..SPINS_BETWEEN_YIELDS {
            if has_tasks() {
                return;
            }
            hint::spin_loop();
        }
    }
}
