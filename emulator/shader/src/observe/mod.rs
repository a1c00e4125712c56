//! What a launch records for `ochre run --check` and `--profile`.
//!
//! A checked kernel describes its accesses and its synchronisation through probes, which a
//! [`Checker`] turns into findings. A profiled launch is interpreted, and a [`Tally`] counts its
//! blocks and its accesses.

mod checker;
mod order;
mod shadow;
mod tally;

use std::sync::Arc;
use std::time::Instant;

use ochre_analysis::Analysis;
use ochre_analysis::journal::Counts;
use parking_lot::Mutex;

pub use checker::Checker;
use checker::LaunchChecks;
pub use tally::Tally;

use crate::run::WaveContext;
use crate::{AddressSpace, Dispatch};

/// The part of a launch that exists only under an analysis.
pub struct Observation {
    checks: Option<Arc<LaunchChecks>>,
    tally: Option<Mutex<Tally>>,
    deadline: Option<Instant>,
}

impl Observation {
    pub fn of(dispatch: &Dispatch) -> Option<Box<Self>> {
        let analysis = dispatch.analysis?;
        Some(Box::new(Self {
            checks: (analysis == Analysis::Check).then(Arc::default),
            tally: (analysis == Analysis::Profile).then(Mutex::default),
            deadline: dispatch.time_limit.and_then(|limit| Instant::now().checked_add(limit)),
        }))
    }

    /// Call it before a thread runs the launch's waves, and [`Self::leave`] afterwards.
    pub fn enter(&self, context: &mut WaveContext) {
        context.checker = self.checks.clone().map(|launch| Box::new(Checker::new(launch)));
        context.tally = self.tally.as_ref().map(|_| Box::default());
    }

    pub fn leave(&self, context: &mut WaveContext) {
        if let Some(checker) = context.checker.take() {
            checker.finish();
        }
        if let (Some(total), Some(part)) = (&self.tally, context.tally.take()) {
            total.lock().absorb(*part);
        }
    }

    pub fn is_overdue(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    /// Writes the findings where the kernel asked for them, once no thread runs the launch.
    pub fn deliver(&self, memory: &AddressSpace) {
        if let Some(checks) = &self.checks {
            checks.deliver(memory);
        }
    }

    pub fn take_counts(&self) -> Option<Counts> {
        Some(std::mem::take(&mut *self.tally.as_ref()?.lock()).into_counts())
    }
}
