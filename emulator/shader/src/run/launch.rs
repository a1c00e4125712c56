//! Running a dispatch on any number of threads.

use std::collections::{BTreeMap, VecDeque};
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use ochre_analysis::Analysis;
use ochre_analysis::journal::{Counts, StoppedWaves};
use parking_lot::Mutex;

use super::context::WaveContext;
use super::group::{Grid, Group};
use super::wave::WaveRunner;
use crate::access::{Footprint, Traffic, TrafficLog};
use crate::code::CodeCache;
use crate::host::{DefaultFloatMode, Vectors, real_time};
use crate::jit::CodeStore;
use crate::observe::Observation;
use crate::{AddressSpace, Dispatch, Fault, FaultKind, Processor, Touched};

/// The fuel for one turn, in estimated nanoseconds. The clock is read each time that it runs out.
const QUANTUM: i64 = 20_000;
/// How many waves may be unfinished at once. The largest GPU holds this many, so waves that wait
/// for one another make progress wherever they would on hardware.
const RESIDENT_WAVES: usize = 5120;
/// Fewer waves are resident if their private memory would be more than this. Hardware too holds
/// back waves when it runs out of scratch memory.
const RESIDENT_PRIVATE_BYTES: usize = 256 << 20;
/// How long the work-groups that a thread claims at once should take, in ticks of 10 ns.
const SHORTEST_CLAIM: u64 = 4_000;
const LONGEST_CLAIM: u64 = 20_000;
/// In a launch this small, work-groups are claimed one by one, without reading the clock.
const FEW_GROUPS: u64 = 16;

/// One GPU's execution units, with their memory and their instruction cache.
pub struct ShaderCore {
    processor: &'static Processor,
    memory: Arc<AddressSpace>,
    code: CodeCache,
    pub(crate) host: Vectors,
    interrupt_handler: InterruptHandler,
}

/// Takes the value that a wave had in M0 when it raised an interrupt. It runs on the wave's thread.
pub type InterruptHandler = &'static (dyn Fn(u32) + Sync);

impl ShaderCore {
    pub fn new(processor: &'static Processor) -> Self {
        Self {
            processor,
            memory: Arc::default(),
            code: CodeCache::default(),
            host: Vectors::detect(),
            interrupt_handler: &|_| {},
        }
    }

    /// Keeps compiled code in the disk cache, and looks for it there.
    pub fn keep_code_in(&mut self, store: Arc<CodeStore>) {
        self.code.store = Some(store);
    }

    /// Leaves AVX-512 unused, even if the host has it.
    pub fn avoid_avx512(&mut self) {
        self.host = self.host.min(Vectors::Avx2);
    }

    pub fn on_interrupt(&mut self, handler: InterruptHandler) {
        self.interrupt_handler = handler;
    }

    /// Sets up the decoder for a wave size now, so that the first dispatch does not take that time.
    pub fn warm_up(&self, wave_size: u32) {
        self.code.warm_up(self.processor, wave_size as usize);
    }

    pub fn processor(&self) -> &'static Processor {
        self.processor
    }

    pub fn memory(&self) -> &AddressSpace {
        &self.memory
    }

    /// Invalidates the instruction cache, so that code that was written since it last ran takes
    /// effect. This is cheap.
    pub fn invalidate_code(&self) {
        self.memory.invalidate_code();
    }

    /// Reads the kernel descriptor and checks the dispatch. The first time, it also decodes the
    /// kernel.
    pub fn prepare(&self, dispatch: &Dispatch) -> Result<Launch, Fault> {
        let _mode = DefaultFloatMode::enter();
        let kernel = self.code.kernel(dispatch, &self.memory, self.processor, self.host)?;
        kernel.profile.note_launch();
        let grid = Grid::new(kernel, dispatch)?;
        let state = State { unclaimed: 0..grid.group_count(), ..State::default() };
        Ok(Launch {
            grid,
            state: Mutex::new(state),
            expected_samples: AtomicU64::new(0),
            counted: dispatch.counted || dispatch.analysis == Some(Analysis::Profile),
            observation: Observation::of(dispatch),
            interrupt_handler: self.interrupt_handler,
        })
    }
}

/// How long one call of [`Launch::work`] may keep its thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Budget {
    /// Tens of microseconds, and no compiling: for a thread that has other duties.
    Brief,
    /// A few milliseconds, or the time to compile the kernel: for a worker thread.
    Slice,
}

impl Budget {
    /// The budget in ticks of 10 ns.
    fn ticks(self) -> u64 {
        match self {
            Budget::Brief => 3_000,
            Budget::Slice => 200_000,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Progress {
    /// The budget is spent and work is left. This thread or another must call again.
    Paused,
    /// Nothing is left for this thread. Others hold the rest, and will see `Paused` or `Complete`.
    Drained,
    /// The launch is over and no thread is running it. Exactly one call returns this.
    Complete(Result<(), Fault>),
}

/// A thread's reusable registers, local and private memory. It may serve any launch of any GPU.
#[derive(Default)]
pub struct Worker {
    context: Box<WaveContext>,
    runner: WaveRunner,
    group: Box<Group>,
}

/// A dispatch in progress, which any number of threads may work on. Dropping it abandons the rest.
///
/// Each call of [`Launch::work`] *claims* some work-groups and runs them one after another, until
/// none is left or its budget ends. A work-group that is unfinished then is *parked* with all its
/// state, for any thread to resume.
///
/// Parked work-groups are normally resumed before new ones start. But one that used a whole budget
/// may be spinning on a work-group that has not started, so the next claim then takes a new one, up
/// to `RESIDENT_WAVES` and `RESIDENT_PRIVATE_BYTES`.
pub struct Launch {
    pub(crate) grid: Grid,
    state: Mutex<State>,
    /// How many samples of slow work the rest of the launch will add, at the latest rate.
    expected_samples: AtomicU64,
    counted: bool,
    interrupt_handler: InterruptHandler,
    observation: Option<Box<Observation>>,
}

#[derive(Default)]
struct State {
    unclaimed: Range<u64>,
    /// Ranges of work-groups that were claimed and handed back unstarted. Each maps its start to
    /// its end.
    returned: BTreeMap<u64, u64>,
    /// Work-groups that were running when a budget ended.
    parked: VecDeque<Box<Group>>,
    /// Whether one of the parked work-groups used a whole budget.
    stalled: bool,
    /// Whether a `Budget::Brief` call has already left the launch to a worker, which can compile
    /// it.
    deferred: bool,
    threads: usize,
    most_threads: usize,
    fault: Option<Fault>,
    complete: bool,
    footprint: Footprint,
    /// Only a counted launch has one.
    traffic: Option<Box<TrafficLog>>,
    instructions: u64,
}

enum Claim {
    Resume(Box<Group>),
    Start(Range<u64>),
}

impl State {
    fn available(&self) -> u64 {
        let returned: u64 = self.returned.iter().map(|(start, end)| end - start).sum();
        let count = self.unclaimed.end - self.unclaimed.start + returned + self.parked.len() as u64;
        if self.fault.is_some() { 0 } else { count }
    }

    /// Hands out a parked work-group, or new ones, the earliest first. Their number shrinks within
    /// `wanted` as the launch nears its end, so that the threads finish together.
    fn claim(&mut self, wanted: RangeInclusive<u64>, grid: &Grid) -> Option<Claim> {
        if self.fault.is_some() {
            return None;
        }
        let waves = self.parked.len() * grid.waves_per_group;
        let has_room = waves < RESIDENT_WAVES && waves * grid.private_size < RESIDENT_PRIVATE_BYTES;
        if self.parked.is_empty() || std::mem::take(&mut self.stalled) {
            // Hardware starts work-groups in order, so later ones must never keep an earlier one
            // out.
            let is_overdue = |start: u64| self.parked.iter().all(|group| group.number > start);
            if let Some(first) = self.returned.first_entry()
                && (has_room || is_overdue(*first.key()))
            {
                let (start, end) = first.remove_entry();
                let split = end.min(start + wanted.end());
                if split < end {
                    self.returned.insert(split, end);
                }
                return Some(Claim::Start(start..split));
            }
            if has_room && !self.unclaimed.is_empty() {
                let Range { start, end } = self.unclaimed;
                let share = (end - start) / (2 * self.most_threads as u64);
                self.unclaimed.start +=
                    share.clamp(*wanted.start(), *wanted.end()).min(end - start);
                return Some(Claim::Start(start..self.unclaimed.start));
            }
        }
        self.parked.pop_front().map(Claim::Resume)
    }
}

/// One call of [`Launch::work`].
struct WorkCall<'a> {
    launch: &'a Launch,
    worker: &'a mut Worker,
    budget: Budget,
    /// When the budget ends. This is set after the first quantum, so a tiny launch never reads the
    /// clock.
    deadline: Option<u64>,
    /// When the first claim was finished, and how many work-groups it had.
    first_claim_done: Option<(u64, u64)>,
    groups_finished: u64,
}

impl Launch {
    /// Runs work-groups until none is left or the budget ends.
    pub fn work(&self, worker: &mut Worker, budget: Budget) -> Progress {
        if !self.counted && !self.compile_if_due(budget) {
            return Progress::Paused;
        }
        let mut groups_finished = 0;
        let claim = {
            let mut state = self.state.lock();
            state.threads += 1;
            state.most_threads = state.most_threads.max(state.threads);
            state.claim(1..=1, &self.grid)
        };
        let mut outcome = Ok(());
        if let Some(claim) = claim {
            let _mode = DefaultFloatMode::enter();
            self.grid.enter(&mut worker.context);
            worker.context.is_counted = self.counted;
            worker.context.interrupt_handler = self.interrupt_handler;
            worker.context.fuel = QUANTUM;
            if let Some(observation) = &self.observation {
                observation.enter(&mut worker.context);
            }
            worker.runner.switch_to(&self.grid.kernel);
            let mut call = WorkCall {
                launch: self,
                worker,
                budget,
                deadline: None,
                first_claim_done: None,
                groups_finished: 0,
            };
            outcome = call.run(claim);
            call.leave_observation();
            groups_finished = call.groups_finished;
            worker.context.translator.leave();
        }
        let samples = std::mem::take(&mut worker.context.sampler.samples);
        self.grid.kernel.profile.add(samples);
        let mut state = self.state.lock();
        if let Some(expected) =
            samples.saturating_mul(state.available()).checked_div(groups_finished)
        {
            self.expected_samples.store(expected, Ordering::Relaxed);
        }
        state.threads -= 1;
        state.instructions += std::mem::take(&mut worker.context.instructions_interpreted);
        if self.grid.kernel.target.strict {
            state.footprint.absorb(&mut worker.context.footprint);
        }
        if self.counted {
            state.traffic.get_or_insert_default().absorb(&mut worker.context.traffic);
        }
        if let Err(fault) = outcome {
            state.fault.get_or_insert(fault);
        }
        if self.observation.as_ref().is_some_and(|it| it.is_overdue() && state.available() > 0) {
            state.fault = Some(FaultKind::TimeLimit.into());
        }
        if state.available() > 0 {
            Progress::Paused
        } else if state.threads > 0 || std::mem::replace(&mut state.complete, true) {
            Progress::Drained
        } else {
            if let Some(observation) = &self.observation {
                observation.deliver(&self.grid.kernel.memory);
            }
            Progress::Complete(state.fault.clone().map_or(Ok(()), Err))
        }
    }

    /// Compiles the kernel if that is due. This thread holds no work-group meanwhile, so others can
    /// finish the launch. Returns false if the budget is too short, and a worker should take over.
    fn compile_if_due(&self, budget: Budget) -> bool {
        let (kernel, expected) = (&self.grid.kernel, self.expected_samples.load(Ordering::Relaxed));
        if kernel.profile.is_due(expected) {
            if budget == Budget::Slice {
                let _mode = DefaultFloatMode::enter();
                kernel.profile.review(kernel, expected);
            } else {
                let mut state = self.state.lock();
                return state.available() == 0 || std::mem::replace(&mut state.deferred, true);
            }
        }
        true
    }

    pub fn group_count(&self) -> u64 {
        self.grid.group_count()
    }

    /// How many more threads could find something to do now.
    pub fn available_work(&self) -> u64 {
        self.state.lock().available()
    }

    /// How many instructions a counted launch's waves have executed.
    pub fn instructions(&self) -> u64 {
        self.state.lock().instructions
    }

    /// What a profiled launch has counted.
    pub fn take_counts(&self) -> Option<Counts> {
        self.observation.as_ref()?.take_counts()
    }

    /// Where the waves of a launch that met its time limit are.
    pub fn stopped_waves(&self) -> Vec<StoppedWaves> {
        let mut routines = Vec::new();
        self.grid.kernel.update_routines(&mut routines);
        let state = self.state.lock();
        let mut waves: Vec<_> = state.parked.iter().flat_map(|it| it.unfinished_waves()).collect();
        waves.sort_by_key(|(.., ids)| *ids);
        let mut places = BTreeMap::new();
        for (id, are_at_barrier, [group, local_id]) in waves {
            let address = routines[id.routine as usize].blocks[id.block as usize].label.address;
            let first = StoppedWaves { address, are_at_barrier, count: 0, group, local_id };
            places.entry((address, are_at_barrier)).or_insert(first).count += 1;
        }
        places.into_values().collect()
    }

    /// What a counted launch has done to the host's memory, and to its GPU's peers'.
    pub fn traffic(&self) -> [Traffic; 2] {
        self.state.lock().traffic.get_or_insert_default().traffic()
    }

    /// The bytes that a strict launch has read, then those that it has written, in order and
    /// coalesced.
    pub fn touched(&self) -> Vec<Touched> {
        self.state.lock().footprint.touched()
    }
}

impl WorkCall<'_> {
    fn run(&mut self, mut claim: Claim) -> Result<(), Fault> {
        let Launch { grid, state, .. } = self.launch;
        loop {
            let mut unstarted = 0..0;
            let mut finished = true;
            match claim {
                Claim::Resume(group) => {
                    self.worker.group = group;
                    finished = self.finish_group()?;
                }
                Claim::Start(numbers) => {
                    self.worker.group.reserve(grid)?;
                    unstarted = numbers.clone();
                    while finished && let Some(number) = unstarted.next() {
                        self.worker.group.start(grid, number, number != numbers.start);
                        finished = self.finish_group()?;
                    }
                }
            }
            if finished && self.groups_finished == grid.group_count() {
                return Ok(());
            }
            let wanted = self.next_claim_size();
            let mut state = state.lock();
            if !finished {
                // Another thread may resume the work-group as soon as it is parked.
                self.leave_observation();
                state.parked.push_back(std::mem::take(&mut self.worker.group));
                state.stalled |= self.groups_finished == 0 && self.budget == Budget::Slice;
                if !unstarted.is_empty() {
                    state.returned.insert(unstarted.start, unstarted.end);
                }
                return Ok(());
            }
            match state.claim(wanted, grid) {
                Some(next) => claim = next,
                None => return Ok(()),
            }
        }
    }

    fn leave_observation(&mut self) {
        if let Some(observation) = &self.launch.observation {
            observation.leave(&mut self.worker.context);
        }
    }

    /// How many work-groups to claim next. At the pace so far, they should take long enough to be
    /// worth taking the lock for.
    fn next_claim_size(&mut self) -> RangeInclusive<u64> {
        if self.launch.grid.group_count() <= FEW_GROUPS {
            return 1..=1;
        }
        let now = real_time();
        let (since, finished_then) =
            *self.first_claim_done.get_or_insert((now, self.groups_finished));
        // A few quick work-groups say little about the rest.
        let most = 8 * self.groups_finished + 1;
        let groups_in = |ticks: u64| {
            ((self.groups_finished - finished_then) * ticks / (now - since).max(1)).clamp(1, most)
        };
        groups_in(SHORTEST_CLAIM)..=groups_in(LONGEST_CLAIM)
    }

    /// Runs the worker's work-group to its end. Returns false if the budget ended first.
    #[inline(always)]
    fn finish_group(&mut self) -> Result<bool, Fault> {
        let Worker { context, runner, group } = &mut *self.worker;
        // SAFETY: the group was reserved and started for this grid, and the context has entered it.
        while !unsafe { group.run(&self.launch.grid, runner, context) }? {
            let now = real_time();
            if now >= *self.deadline.get_or_insert(now + self.budget.ticks()) {
                return Ok(false);
            }
            context.fuel = QUANTUM;
        }
        self.groups_finished += 1;
        Ok(true)
    }
}
