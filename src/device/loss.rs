//! What happens when a GPU faults, or is reset.
//!
//! A lost GPU stays lost, since the kernel never runs the process's rings on it again. Losing it
//! takes two steps. [`Gpu::lose`] records the cause, and may be called on any thread. The first
//! call of [`Gpu::loss`] after that stops the rings, wakes their waiters and tells the contexts.
//!
//! AMD's runtime reports only one memory fault and one reset to a process. After either, a thread
//! that has waited long for another GPU takes its [`Pulse`].

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use ochre_hsa::{Fault, Signal};

use ochre_analysis::journal::{self, Entry};

use super::Gpu;
use super::pulse::Pulse;
use crate::error::{Error, Result};
use crate::lock::Mutex;
use crate::weak_list::WeakList;
use crate::workers;

/// Nothing wakes a thread that waits for a lost GPU's DMA copy, so it looks this often.
const LONGEST_SLEEP: Duration = Duration::from_millis(250);

/// Whether the process has had its one report of a memory fault, or of a reset.
static HAD_REPORT: AtomicBool = AtomicBool::new(false);
static HAD_RESET: AtomicBool = AtomicBool::new(false);

/// Must hear of every report, whichever GPU it names.
pub(super) fn note_report(fault: &Fault) {
    HAD_RESET.fetch_or(fault.is_reset, Ordering::Relaxed);
    HAD_REPORT.store(true, Ordering::Release);
}

/// Wants to hear that a GPU is lost. Contexts implement it.
pub(crate) trait LossListener: Send + Sync {
    fn device_lost(self: Arc<Self>, message: String);
}

pub(super) struct Loss {
    /// What the HSA runtime reported, and the address if there was one.
    cause: OnceLock<(String, Option<u64>)>,
    /// Set once the rings have been stopped.
    error: OnceLock<Error>,
    may_be_reset: AtomicBool,
    pulse: Mutex<Option<Pulse>>,
    listeners: Mutex<WeakList<dyn LossListener>>,
}

impl Loss {
    pub fn new() -> Self {
        Self {
            cause: OnceLock::new(),
            error: OnceLock::new(),
            may_be_reset: false.into(),
            pulse: Mutex::leaf(None),
            listeners: Mutex::leaf(WeakList::new()),
        }
    }
}

impl Gpu {
    pub fn is_lost(&self) -> bool {
        self.loss.cause.get().is_some()
    }

    /// Why the device is lost, if it is. It may lock the rings, so the caller holds none of them.
    pub fn loss(&self) -> Option<&Error> {
        let (cause, address) = self.loss.cause.get()?;
        Some(self.loss.error.get_or_init(|| self.abandon_work(cause, *address)))
    }

    pub fn check_alive(&self) -> Result<()> {
        self.loss().map_or(Ok(()), |error| Err(error.clone()))
    }

    pub(crate) fn report_loss_to(&self, listener: Arc<dyn LossListener>) {
        self.loss.listeners.lock().push(&listener);
    }

    /// Whether a reset may have taken its rings. The kernel can then refuse to stop them, and AMD's
    /// runtime asserts that it does not.
    pub(crate) fn may_be_reset(&self) -> bool {
        self.loss.may_be_reset.load(Ordering::Acquire)
    }

    /// Sleeps until the signal is done or the device is lost.
    pub(crate) fn wait_for(&'static self, signal: &Signal) {
        while !self.is_lost() && signal.wait(LONGEST_SLEEP) > 0 {
            if HAD_REPORT.load(Ordering::Acquire) && self.has_no_pulse() {
                let cause = format!(
                    "it has not run an empty packet in {:?}, so it has faulted or was reset, \
                     which the HSA runtime reports only once",
                    Pulse::LIMIT
                );
                let may_be_reset = HAD_RESET.load(Ordering::Relaxed);
                self.loss.may_be_reset.fetch_or(may_be_reset, Ordering::Release);
                self.lose(cause, None);
            }
        }
    }

    /// Never waits. If no ring can be had for the pulse, a later call tries again.
    fn has_no_pulse(&'static self) -> bool {
        self.prepare_pulse();
        let Some(mut pulse) = self.loss.pulse.try_lock() else { return false };
        pulse.as_mut().is_some_and(Pulse::has_stopped)
    }

    /// This is best done before it is needed: the kernel refuses new rings during a reset.
    pub(super) fn prepare_pulse(&'static self) {
        if let Some(mut pulse) = self.loss.pulse.try_lock()
            && pulse.is_none()
            && !self.is_lost()
        {
            *pulse = Pulse::new(self).ok();
        }
    }

    pub(super) fn lose_to(&'static self, fault: Fault) {
        self.loss.may_be_reset.fetch_or(fault.is_reset, Ordering::Release);
        self.lose(fault.description, fault.address);
    }

    /// The HSA runtime calls this on a thread that must not block, so another does the work.
    pub(crate) fn lose(&'static self, cause: String, address: Option<u64>) {
        if self.loss.cause.set((cause, address)).is_ok() {
            // If the thread does not start, waiters find the loss when their sleep ends.
            let _ = workers::spawn("fault", || _ = self.loss());
        }
    }

    fn abandon_work(&self, cause: &str, address: Option<u64>) -> Error {
        let suspects = self.work_in_flight().map(|work| work.stop(address)).unwrap_or_default();
        let message = format!("the device is lost: {cause}{suspects}");
        tracing::error!("{message}");
        journal::write(Entry::Loss(message.clone()));
        let listeners: Vec<_> = self.loss.listeners.lock().live().collect();
        for listener in listeners {
            listener.device_lost(message.clone());
        }
        error!(CL_OUT_OF_RESOURCES, "{message}")
    }
}
