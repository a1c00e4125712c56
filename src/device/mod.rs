//! The devices that applications see, and the HSA runtime behind them.

mod gpu;
mod heap;
mod loss;
mod per_gpu;
mod pools;
mod pulse;

use std::path::PathBuf;
use std::sync::{LazyLock, Once, OnceLock};

use ochre_hsa::Fault;

pub use gpu::Gpu;
pub(crate) use gpu::{Activity, WorkInFlight};
pub(crate) use heap::Block;
pub(crate) use loss::LossListener;
pub(crate) use per_gpu::{Lease, PerGpu, Spares};
pub(crate) use pools::Placement;

use crate::discovery::{self, Backend, Entry};
use crate::error::Result;
use crate::process;
use crate::workers;

/// A listed device. It costs nothing until [`Device::gpu`] starts it.
pub struct Device {
    /// Its place among all the devices of the platform.
    number: usize,
    entry: Entry,
    gpu: OnceLock<Result<Gpu>>,
}

/// All the devices, and what `ochre doctor` tells about how they were found.
pub struct Platform {
    pub devices: Vec<Device>,
    pub hsa_runtime: PathBuf,
    /// The cause and the cure for each GPU that should be among the devices and is not.
    pub obstacles: Vec<String>,
    /// The same for each HSA library that was tried before the one that works.
    pub passed_over: Vec<String>,
    backend: OnceLock<Result<Backend>>,
}

pub static PLATFORM: LazyLock<Platform> = LazyLock::new(|| {
    process::start_log();
    let discovery::Listing { hsa_runtime, backend, entries, obstacles, passed_over } =
        discovery::list();
    let device = |(number, entry)| Device { number, entry, gpu: OnceLock::new() };
    let devices = entries.into_iter().enumerate().map(device).collect();
    let backend = backend.map_or_else(OnceLock::new, |backend| adopt(Ok(backend)).into());
    Platform { devices, hsa_runtime, obstacles, passed_over, backend }
});

impl Platform {
    /// A missing GPU is worth a line on the terminal only if it leaves no device.
    fn explain(&self) {
        for cause_and_cure in self.passed_over.iter().chain(&self.obstacles) {
            if self.devices.is_empty() {
                process::advise(cause_and_cure);
            } else {
                tracing::warn!("{cause_and_cure}");
            }
        }
    }

    fn backend(&self) -> Result<&Backend> {
        let backend = self.backend.get_or_init(|| adopt(Backend::start(&self.hsa_runtime)));
        backend.as_ref().map_err(Clone::clone)
    }
}

impl Device {
    pub fn all() -> impl Iterator<Item = &'static Device> {
        static EXPLAINED: Once = Once::new();
        EXPLAINED.call_once(|| PLATFORM.explain());
        PLATFORM.devices.iter()
    }

    pub fn name(&'static self) -> Result<&'static str> {
        match &self.entry.name {
            Some(name) => Ok(name),
            None => Ok(&self.gpu()?.properties.target),
        }
    }

    /// Whether its type is GPU, not CPU.
    pub fn is_gpu(&self) -> bool {
        self.entry.is_gpu
    }

    pub fn gpu(&'static self) -> Result<&'static Gpu> {
        self.gpu.get_or_init(|| self.start()).as_ref().map_err(Clone::clone)
    }

    fn start(&'static self) -> Result<Gpu> {
        let backend = PLATFORM.backend()?;
        let Some((agent, properties)) = backend.gpus.get(self.entry.agent) else {
            refuse!(CL_DEVICE_NOT_AVAILABLE, "the HSA runtime does not offer this GPU");
        };
        let listed = PLATFORM.devices.iter().filter_map(|peer| backend.gpus.get(peer.entry.agent));
        let peers = listed.map(|(agent, _)| *agent).collect();
        Gpu::new(self, backend.runtime, *agent, properties.clone(), peers)
    }
}

/// From the moment that the HSA runtime has started, forks and faults concern us.
fn adopt(started: ochre_hsa::Result<Backend>) -> Result<Backend> {
    process::watch_for_fork();
    let adopted =
        started.and_then(|backend| backend.runtime.on_fault(claim_fault).map(|()| backend));
    adopted.map_err(|cause| {
        let message = format!("the HSA runtime did not start: {cause}");
        process::advise(&message);
        error!(CL_DEVICE_NOT_AVAILABLE, "{message}")
    })
}

/// A fault stops every queue that the process has on that GPU, but it is ours only if we had work
/// there. A reset is nobody's fault, and no reason to end the process.
fn claim_fault(fault: Fault) -> bool {
    loss::note_report(&fault);
    let gpus = PLATFORM.backend().map_or(&[][..], |backend| &backend.gpus);
    let is_hit = |device: &&Device| {
        gpus.get(device.entry.agent).is_some_and(|(agent, _)| *agent == fault.agent)
    };
    let mut is_ours = fault.is_reset;
    // A device that is not in use yet is started now, so that it is lost when its turn comes.
    if let Some(Ok(gpu)) = PLATFORM.devices.iter().find(is_hit).map(Device::gpu) {
        is_ours |= gpu.is_lost() || gpu.is_busy();
        gpu.lose_to(fault);
    }
    if is_ours {
        // If the thread does not start, the first long wait on each GPU does this.
        let _ = workers::spawn("pulse", prepare_pulses);
    }
    is_ours
}

fn prepare_pulses() {
    let started = PLATFORM.devices.iter().filter_map(|device| device.gpu.get()?.as_ref().ok());
    for gpu in started.filter(|gpu| gpu.work_in_flight().is_some()) {
        gpu.prepare_pulse();
    }
}
