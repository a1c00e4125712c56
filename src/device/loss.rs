//! What happens when a GPU faults.
//!
//! A lost GPU stays lost, since AMD's runtime reports only one memory fault to a process. Losing it
//! takes two steps. [`Gpu::lose`] records the cause, and may be called on any thread. The first
//! call of [`Gpu::loss`] after that stops the rings, wakes their waiters and tells the contexts.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use ochre_hsa::Signal;

use super::Gpu;
use crate::error::{Error, Result};
use crate::lock::Mutex;
use crate::weak_list::WeakList;
use crate::workers;

/// Nothing wakes a thread that waits for a lost GPU's DMA copy, so it looks this often.
const LONGEST_SLEEP: Duration = Duration::from_millis(250);
/// Once faults are no longer reported, work that takes longer than this counts as having faulted.
const UNREPORTED_FAULT_TIMEOUT: Duration = Duration::from_secs(10);

/// Whether the process has had its one report of a memory fault.
static FAULTS_GO_UNREPORTED: AtomicBool = AtomicBool::new(false);

/// Wants to hear that a GPU is lost. Contexts implement it.
pub(crate) trait LossListener: Send + Sync {
    fn device_lost(self: Arc<Self>, message: String);
}

pub(super) struct Loss {
    /// What the HSA runtime reported, and the address if there was one.
    cause: OnceLock<(String, Option<u64>)>,
    /// Set once the rings have been stopped.
    error: OnceLock<Error>,
    listeners: Mutex<WeakList<dyn LossListener>>,
}

impl Loss {
    pub fn new() -> Self {
        Self {
            cause: OnceLock::new(),
            error: OnceLock::new(),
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

    /// Whether a fault here would only show as work that never ends.
    pub(crate) fn faults_go_unreported(&self) -> bool {
        FAULTS_GO_UNREPORTED.load(Ordering::Relaxed)
    }

    /// Sleeps until the signal is done or the device is lost.
    pub(crate) fn wait_for(&'static self, signal: &Signal) {
        let mut unreported_since = None;
        while !self.is_lost() && signal.wait(LONGEST_SLEEP) > 0 {
            if self.faults_go_unreported()
                && unreported_since.get_or_insert_with(Instant::now).elapsed()
                    > UNREPORTED_FAULT_TIMEOUT
            {
                let cause = format!(
                    "nothing completed for {UNREPORTED_FAULT_TIMEOUT:?}, \
                     and after another GPU's fault its own go unreported"
                );
                self.lose(cause, None);
            }
        }
    }

    /// The HSA runtime calls this on a thread that must not block, so another does the work.
    pub(crate) fn lose(&'static self, cause: String, address: Option<u64>) {
        FAULTS_GO_UNREPORTED.fetch_or(address.is_some(), Ordering::Relaxed);
        if self.loss.cause.set((cause, address)).is_ok() {
            // If the thread does not start, waiters find the loss when their sleep ends.
            let _ = workers::spawn("fault", || _ = self.loss());
        }
    }

    fn abandon_work(&self, cause: &str, address: Option<u64>) -> Error {
        let suspects = self.work_in_flight().map(|work| work.stop(address)).unwrap_or_default();
        let message = format!("the device is lost: {cause}{suspects}");
        tracing::error!("{message}");
        let listeners: Vec<_> = self.loss.listeners.lock().live().collect();
        for listener in listeners {
            listener.device_lost(message.clone());
        }
        error!(CL_OUT_OF_RESOURCES, "{message}")
    }
}
