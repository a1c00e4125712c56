//! The devices that applications see, and the HSA runtime behind them.

mod gpu;
mod heap;
mod loss;
mod per_gpu;
mod pools;

use std::ffi::OsString;
use std::sync::{LazyLock, OnceLock};

use ochre_hsa::{Agent, Fault, GpuProperties, Runtime};

pub use gpu::Gpu;
pub(crate) use gpu::{Activity, WorkInFlight};
pub(crate) use heap::Block;
pub(crate) use loss::LossListener;
pub(crate) use per_gpu::{Lease, PerGpu, Spares};
pub(crate) use pools::Placement;

use crate::discovery::{self, Entry};
use crate::error::Result;
use crate::process;
use crate::settings;

/// A listed device. It costs nothing until [`Device::gpu`] starts it.
pub struct Device {
    /// Its place among all the devices of the platform.
    number: usize,
    entry: Entry,
    gpu: OnceLock<Result<Gpu>>,
}

struct Platform {
    hsa_runtime: OsString,
    devices: Vec<Device>,
    backend: OnceLock<Result<Backend>>,
}

/// The started HSA runtime.
struct Backend {
    runtime: &'static Runtime,
    gpus: Vec<(Agent, GpuProperties)>,
}

static PLATFORM: LazyLock<Platform> = LazyLock::new(|| {
    process::start_log();
    let listing = discovery::list().unwrap_or_else(|cause_and_cure| {
        process::advise(&cause_and_cure);
        Default::default()
    });
    let device = |(number, entry)| Device { number, entry, gpu: OnceLock::new() };
    let devices = listing.entries.into_iter().enumerate().map(device).collect();
    Platform { hsa_runtime: listing.hsa_runtime, devices, backend: OnceLock::new() }
});

impl Device {
    pub fn all() -> impl Iterator<Item = &'static Device> {
        // Only the HSA runtime knows which GPUs its own setting hides.
        PLATFORM
            .devices
            .iter()
            .filter(|device| !settings::get().hsa_hides_devices || device.gpu().is_ok())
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
        let backend = PLATFORM.backend.get_or_init(start_backend).as_ref().map_err(Clone::clone)?;
        let Some((agent, properties)) = self.entry.choose(&backend.gpus) else {
            let error = error!(
                CL_DEVICE_NOT_AVAILABLE,
                "the HSA runtime does not offer this GPU; a newer one may"
            );
            if !settings::get().hsa_hides_devices {
                process::advise(&error.message);
            }
            return Err(error);
        };
        let peers = backend.gpus.iter().map(|(agent, _)| *agent).collect();
        Gpu::new(self, backend.runtime, *agent, properties.clone(), peers)
    }
}

fn start_backend() -> Result<Backend> {
    process::watch_for_fork();
    match Backend::start() {
        Ok(backend) => Ok(backend),
        Err(cause) => {
            let message = format!("{} did not start: {cause}", PLATFORM.hsa_runtime.display());
            process::advise(&message);
            refuse!(CL_DEVICE_NOT_AVAILABLE, "{message}")
        }
    }
}

impl Backend {
    fn start() -> ochre_hsa::Result<Self> {
        let runtime = Runtime::start(&PLATFORM.hsa_runtime)?;
        runtime.on_fault(claim_fault)?;
        let mut gpus = Vec::new();
        for agent in runtime.gpus()? {
            gpus.push((agent, agent.gpu_properties()?));
        }
        Ok(Self { runtime, gpus })
    }
}

/// A fault stops every queue that the process has on that GPU, but it is ours only if we had work
/// there.
fn claim_fault(fault: Fault) -> bool {
    let mut started = PLATFORM.devices.iter().filter_map(|device| device.gpu.get()?.as_ref().ok());
    let Some(gpu) = started.find(|gpu| gpu.agent == fault.agent) else { return false };
    let is_ours = gpu.is_lost() || gpu.is_busy();
    gpu.lose(fault.description, fault.address);
    is_ours
}
