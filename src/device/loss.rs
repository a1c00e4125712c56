//! What happens when a GPU faults. It stays lost: AMD's runtime reports only one memory fault to a
//! process.

use std::fmt::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use ochre_hsa::Signal;
use parking_lot::Mutex;

use crate::scheduler::Command;
use crate::weak_list::WeakList;
use crate::{Context, Error, Gpu, Result, workers};

/// A ring's sleepers are woken when the device is lost, and a DMA copy's find out after this long.
const LONGEST_SLEEP: Duration = Duration::from_millis(250);
const MOST_KERNELS_NAMED: usize = 8;
/// Beyond this, a buffer says nothing about a faulting address.
const NEARBY: u64 = 1 << 36;

/// How long work may take before it counts as having faulted, once faults are no longer reported.
const PATIENCE: Duration = Duration::from_secs(10);

/// Whether the process has had its one report of a memory fault.
static FAULTS_GO_UNREPORTED: AtomicBool = AtomicBool::new(false);

#[derive(Default)]
pub(super) struct Loss {
    /// What the HSA runtime reported, and the address if there was one.
    cause: OnceLock<(String, Option<u64>)>,
    /// Set once the rings have been stopped.
    error: OnceLock<Error>,
    contexts: Mutex<WeakList<Context>>,
}

impl Gpu {
    pub fn is_lost(&self) -> bool {
        self.loss.cause.get().is_some()
    }

    /// Why the device is lost, if it is. The caller holds no ring's state.
    pub fn loss(&self) -> Option<&Error> {
        let (cause, address) = self.loss.cause.get()?;
        Some(self.loss.error.get_or_init(|| self.abandon(cause, *address)))
    }

    pub fn check_alive(&self) -> Result<()> {
        self.loss().map_or(Ok(()), |error| Err(error.clone()))
    }

    pub(crate) fn report_loss_to(&self, context: &Arc<Context>) {
        self.loss.contexts.lock().push(context);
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
                && unreported_since.get_or_insert_with(Instant::now).elapsed() > PATIENCE
            {
                let cause = format!(
                    "nothing completed for {PATIENCE:?}, and after another GPU's fault its own go unreported"
                );
                self.lose(cause, None);
            }
        }
    }

    /// Called on the HSA runtime's thread, so it leaves the work to another.
    pub(crate) fn lose(&'static self, cause: String, address: Option<u64>) {
        FAULTS_GO_UNREPORTED.fetch_or(address.is_some(), Ordering::Relaxed);
        if self.loss.cause.set((cause, address)).is_ok() {
            // Should the thread not start, waiters find the loss when their sleep ends.
            let _ = workers::spawn("ochre-fault", || {
                self.loss();
                self.rings().into_iter().for_each(|ring| ring.retire());
            });
        }
    }

    fn abandon(&self, cause: &str, address: Option<u64>) -> Error {
        let rings = self.rings();
        let mut suspects = Suspects { address, kernels: Vec::new(), nearest: None };
        rings.iter().for_each(|ring| {
            ring.stop(|command| command.parts().iter().for_each(|part| suspects.add(part)))
        });
        // Only now, or a ring that waits for a failed one could run on.
        rings.iter().for_each(|ring| ring.wake_waiters());

        let mut message = format!("the device is lost: {cause}");
        if let Some((_, place)) = suspects.nearest {
            let _ = write!(message, "; {place}");
        }
        if !suspects.kernels.is_empty() {
            let _ = write!(message, "; kernels in flight: {}", suspects.kernels.join(", "));
        }
        tracing::error!("{message}");
        let contexts: Vec<_> = self.loss.contexts.lock().live().collect();
        contexts.iter().for_each(|context| context.report_later(message.clone()));
        error!(CL_OUT_OF_RESOURCES, "{message}")
    }
}

/// The kernels that had not completed, and their argument nearest to the faulting address.
struct Suspects {
    address: Option<u64>,
    kernels: Vec<String>,
    nearest: Option<(u64, String)>,
}

impl Suspects {
    fn add(&mut self, command: &Command) {
        let Command::Launch(launch) = command else { return };
        let kernel = &launch.code().metadata.name;
        if self.kernels.len() < MOST_KERNELS_NAMED && !self.kernels.contains(kernel) {
            self.kernels.push(kernel.clone());
        }
        let Some(address) = self.address else { return };
        for (argument, bytes) in launch.memory_addresses() {
            let distance =
                bytes.start.saturating_sub(address).max(address.saturating_sub(bytes.end));
            if distance < self.nearest.as_ref().map_or(NEARBY, |(best, _)| *best) {
                // No distance is given, since hardware reports only the page.
                let place = format!(
                    "the nearest buffer is argument {argument} of `{kernel}`, at {:#x}..{:#x}",
                    bytes.start, bytes.end
                );
                self.nearest = Some((distance, place));
            }
        }
    }
}
