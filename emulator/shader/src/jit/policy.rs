//! Decides what to compile, and when.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use parking_lot::Mutex;

use crate::code::{Block, Kernel, Routine};
use crate::host::Vectors;
use crate::ir::Terminator;

/// The estimated nanoseconds of slow work that one sample stands for.
const SAMPLE: u64 = 8191;

/// Estimates of LLVM's time, in nanoseconds.
const COST_PER_REGION: u64 = 8_000_000;
const COST_PER_NODE: u64 = 80_000;
const COST_PER_ACCESS: u64 = 1_500_000;
/// The most that compiling one region should take. A huge kernel is compiled as several regions.
const MAX_REGION_COST: u64 = 600_000_000;
/// Compiling a block this small is cheaper than leaving the region to interpret it.
const SMALL_BLOCK_COST: u64 = 30 * COST_PER_NODE;

/// Samples a thread's slow work: interpreting, and the calls that compiled code makes.
#[derive(Default)]
pub struct TimeSampler {
    until_next: i64,
    pub samples: u64,
}

impl TimeSampler {
    /// Counts `time` nanoseconds of slow work, and says whether that work gets a sample.
    #[inline(always)]
    pub fn spend(&mut self, time: i64) -> bool {
        self.until_next -= time;
        let is_sampled = self.until_next < 0;
        if is_sampled {
            self.until_next += SAMPLE as i64;
            self.samples += 1;
        }
        is_sampled
    }
}

/// How much slow work a kernel has done, which decides when it is compiled.
///
/// Every block starts in the interpreter. Each thread adds up an estimate of the time that it
/// spends there, and gives the running block one sample for every `SAMPLE` nanoseconds. When a
/// kernel has enough new samples, a worker *reviews* it between work-groups. The review compiles a
/// region of blocks if the time spent in them, plus what the launch still has to spend, exceeds an
/// estimate of LLVM's time. The other workers go on interpreting meanwhile.
///
/// A compiled region's entry blocks get a pointer to the new code, and waves switch to it when they
/// next reach one. Compiled code calls the interpreter for an access that does not have a shape
/// that it was compiled for. Those calls are sampled too, so a later review can compile the region
/// again with another shape.
///
/// If the disk cache has code for the kernel, a review is due at once, and only restores that.
#[derive(Default)]
pub struct Profile {
    samples: AtomicU64,
    launches: AtomicU64,
    /// The value of `samples` at the last review.
    reviewed: AtomicU64,
    has_stored_code: AtomicBool,
    /// Held by the thread that is reviewing or compiling.
    busy: Mutex<()>,
}

impl Profile {
    pub fn add(&self, samples: u64) {
        if samples > 0 {
            self.samples.fetch_add(samples, Relaxed);
        }
    }

    /// Whether a review is worthwhile. `expected` is the number of samples that the rest of the
    /// launch should add.
    pub fn is_due(&self, expected: u64) -> bool {
        let (samples, reviewed) = (self.samples.load(Relaxed), self.reviewed.load(Relaxed));
        let fresh = samples.saturating_sub(reviewed);
        let is_hot = fresh > 64 + (reviewed / 8).min(4096)
            && fresh.saturating_add(expected) > COST_PER_REGION / SAMPLE;
        (is_hot || self.has_stored_code.load(Relaxed)) && !self.busy.is_locked()
    }

    pub fn note_stored_code(&self) {
        self.has_stored_code.store(true, Relaxed);
    }

    /// Counts launches up to two. A kernel that is launched a second time is expected to run as
    /// long again, which doubles the value of its samples.
    pub fn note_launch(&self) {
        if self.launches.load(Relaxed) < 2 {
            self.launches.fetch_add(1, Relaxed);
        }
    }

    /// Prevents any further review.
    pub fn close(&self) {
        self.reviewed.store(u64::MAX, Relaxed);
    }

    /// Compiles a region, if one would pay.
    pub fn review(&self, kernel: &Kernel, expected: u64) {
        let Some(_busy) = self.busy.try_lock() else { return };
        let (has_stored_code, mut routines) =
            (self.has_stored_code.swap(false, Relaxed), Vec::new());
        kernel.update_routines(&mut routines);
        if has_stored_code {
            for routine in &routines {
                super::store::restore(routine, kernel.target);
            }
            return;
        }
        let samples = self.samples.load(Relaxed);
        self.reviewed.store(samples, Relaxed);
        if kernel.target.host == Vectors::Sse2 {
            return;
        }
        let sample_value = (SAMPLE as f64
            * (self.launches.load(Relaxed) as f64 + expected as f64 / samples.max(1) as f64))
            .min(1e9) as u64;
        let choices =
            routines.iter().filter_map(|routine| Some((routine, choose(routine, sample_value)?)));
        if let Some((routine, choice)) = choices.max_by_key(|(_, choice)| choice.value) {
            #[cfg(not(test))]
            if !super::generator::is_ready() {
                return;
            }
            for block in choice.blocks.iter().map(|&block| &routine.blocks[block as usize]) {
                for site in &block.sites {
                    site.revise(4 * COST_PER_ACCESS / sample_value);
                }
            }
            // If the host refuses executable memory, the interpreter still gives right results.
            if super::compile(routine, &choice.blocks, kernel.target).is_err() {
                self.close();
            }
            // Samples that other threads took during the compilation say nothing about the new
            // code.
            for block in choice.blocks.iter().map(|&block| &routine.blocks[block as usize]) {
                block.samples.store(0, Relaxed);
            }
        }
    }
}

struct Choice {
    blocks: Vec<u32>,
    value: u64,
}

fn cost(block: &Block) -> u64 {
    block.body.nodes.len() as u64 * COST_PER_NODE + block.sites.len() as u64 * COST_PER_ACCESS
}

/// Chooses a region: every block that has run, if compiling them all pays, and otherwise the hot
/// ones.
fn choose(routine: &Routine, sample_value: u64) -> Option<Choice> {
    let value = |block: &Block| {
        let misses: u64 = block.sites.iter().map(|site| site.avoidable_misses()).sum();
        (u64::from(block.samples.load(Relaxed)) + misses).saturating_mul(sample_value)
    };
    let is_trivial = |block: &Block| block.sites.is_empty() && cost(block) <= SMALL_BLOCK_COST;
    let has_run = |block: &Block| {
        block.was_compiled.load(Relaxed)
            || block.programs.iter().any(|program| program.get().is_some())
    };
    let gather = |wanted: &dyn Fn(usize) -> bool, may_stop_short: bool| {
        let mut choice = Choice { blocks: Vec::new(), value: 0 };
        let mut total_cost = COST_PER_REGION;
        for (number, block) in
            routine.blocks.iter().enumerate().filter(|(number, _)| wanted(*number))
        {
            if total_cost > MAX_REGION_COST {
                return (may_stop_short && choice.value >= total_cost).then_some(choice);
            }
            if !matches!(block.terminator, Terminator::Fault { .. }) {
                choice.blocks.push(number as u32);
                choice.value = choice.value.saturating_add(value(block));
                total_cost += cost(block);
            }
        }
        (choice.value >= total_cost).then_some(choice)
    };
    let blocks = &routine.blocks;
    let is_hot =
        |number: usize| blocks.get(number).is_some_and(|block| value(block) >= cost(block) / 2);
    let is_near_hot = |number: usize| (number.saturating_sub(2)..number + 3).any(is_hot);
    gather(&|number| has_run(&blocks[number]) || is_trivial(&blocks[number]), false).or_else(|| {
        gather(
            &|number| {
                is_hot(number) || cost(&blocks[number]) <= SMALL_BLOCK_COST && is_near_hot(number)
            },
            true,
        )
    })
}
