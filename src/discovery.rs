//! Decides which devices appear. This is the only part of the driver that knows about emulation.
//!
//! The ICD loader lists devices in every OpenCL process, so nothing here starts an HSA runtime.

use std::ffi::OsString;
use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use ochre_compiler_interface::Target;
use ochre_hsa::{GpuProperties, Runtime};

use crate::installation;
use crate::limits;
use crate::settings;

const TOPOLOGY: &str = "/sys/class/kfd/kfd/topology/nodes";
const HSA_LIBRARIES: [&str; 2] = ["libhsa-runtime64.so.1", "/opt/rocm/lib/libhsa-runtime64.so.1"];
const AMD_VENDOR_ID: u64 = 0x1002;
pub const DEFAULT_EMULATED_GPU: &str = "gfx1030";
pub const EMULATOR: &str = "libochre_emulator.so";

/// What `OCHRE_EMULATE` asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Emulate {
    /// Only where there is no AMD GPU.
    Unset,
    Off,
    /// One device for each entry, such as `gfx1030` or `gfx1030:apu`.
    List(Vec<String>),
}

impl Emulate {
    pub fn from_environment() -> Self {
        match settings::text("OCHRE_EMULATE").as_deref() {
            None => Self::Unset,
            Some("off") => Self::Off,
            Some(list) => {
                Self::List(list.split(',').map(|entry| entry.trim().to_owned()).collect())
            }
        }
    }
}

/// The real AMD GPUs of this machine.
#[derive(Clone, Debug)]
pub enum Survey {
    NoGpu,
    /// There is one, but it cannot be used: the cause and the cure, in one line.
    Unusable(String),
    Usable {
        gpus: Vec<RealGpu>,
        hsa_runtime: OsString,
    },
}

#[derive(Clone, Debug)]
pub struct RealGpu {
    /// Such as `gfx1030`. Old kernels do not say.
    pub processor: Option<String>,
    /// The PCI domain, and the bus, device and function.
    pub pci_address: (u32, u32),
}

/// Looks for real GPUs, whatever `OCHRE_EMULATE` says.
pub fn survey() -> Survey {
    let mut nodes: Vec<u32> = fs::read_dir(TOPOLOGY)
        .into_iter()
        .flatten()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .collect();
    nodes.sort_unstable();
    let (mut gpus, mut obstacle) = (Vec::new(), None);
    for found in nodes.into_iter().filter_map(|node| read_node(node).transpose()) {
        match found {
            Ok(gpu) => gpus.push(gpu),
            Err(cause) => obstacle = obstacle.or(Some(cause)),
        }
    }
    if gpus.is_empty() {
        return obstacle.map_or(Survey::NoGpu, Survey::Unusable);
    }
    find_hsa_runtime()
        .map_or_else(Survey::Unusable, |hsa_runtime| Survey::Usable { gpus, hsa_runtime })
}

/// `Ok(None)` for a node that is no AMD GPU.
fn read_node(node: u32) -> Result<Option<RealGpu>, String> {
    let properties = match fs::read_to_string(format!("{TOPOLOGY}/{node}/properties")) {
        Ok(properties) => properties,
        // The kernel hides a GPU's properties from a container that was not given the GPU.
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            return Err(
                "an AMD GPU is hidden from this container; pass /dev/kfd and /dev/dri into it"
                    .into(),
            );
        }
        Err(_) => return Ok(None),
    };
    let property = |name: &str| {
        let value = properties.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
        value.and_then(|value| value.trim().parse::<u64>().ok()).unwrap_or(0)
    };
    if property("simd_count") == 0 || property("vendor_id") != AMD_VENDOR_ID {
        return Ok(None);
    }
    check_access("/dev/kfd")?;
    check_access(&format!("/dev/dri/renderD{}", property("drm_render_minor")))?;
    let version = property("gfx_target_version");
    Ok(Some(RealGpu {
        processor: (version != 0)
            .then(|| format!("gfx{}{:x}{:x}", version / 10000, version / 100 % 100, version % 100)),
        pci_address: (property("domain") as u32, property("location_id") as u32),
    }))
}

fn check_access(path: &str) -> Result<(), String> {
    let Err(error) = fs::File::options().read(true).write(true).open(path) else { return Ok(()) };
    let cure = match error.kind() {
        ErrorKind::PermissionDenied => {
            "join its group (`sudo usermod -aG render $USER`) and log in again"
        }
        _ => "load the amdgpu module or, in a container, pass /dev/kfd and /dev/dri into it",
    };
    Err(format!("an AMD GPU is present, but {path} cannot be opened ({}); {cure}", error.kind()))
}

fn find_hsa_runtime() -> Result<OsString, String> {
    if let Some(chosen) = &settings::get().hsa_runtime {
        return Runtime::probe(chosen).map(|()| chosen.clone()).map_err(|error| {
            format!(
                "an AMD GPU is present, but OCHRE_HSA_RUNTIME is no HSA runtime ({error}); \
                 correct or unset it"
            )
        });
    }
    HSA_LIBRARIES
        .into_iter()
        .map(OsString::from)
        .find(|library| Runtime::probe(library).is_ok())
        .ok_or_else(|| {
            "an AMD GPU is present, but no HSA runtime is; \
         install libhsa-runtime64-1 or set OCHRE_HSA_RUNTIME"
                .into()
        })
}

/// The devices to show, and the HSA library that drives them.
#[derive(Debug, Default)]
pub(crate) struct Listing {
    pub hsa_runtime: OsString,
    pub entries: Vec<Entry>,
}

#[derive(Debug)]
pub(crate) struct Entry {
    /// `None` leaves the name to the HSA runtime.
    pub name: Option<String>,
    /// A device that nobody asked for claims to be a CPU, so as not to lure applications.
    pub is_gpu: bool,
    pci_address: Option<(u32, u32)>,
    /// Its place among the agents at that address: a partitioned GPU has several.
    rank: usize,
}

impl Entry {
    /// Picks this entry's agent from all that the HSA runtime shows.
    pub fn choose<'a, T>(
        &self,
        agents: &'a [(T, GpuProperties)],
    ) -> Option<&'a (T, GpuProperties)> {
        let is_here = |gpu: &GpuProperties| {
            self.pci_address.is_none_or(|at| at == (gpu.pci_domain, gpu.pci_location))
        };
        agents.iter().filter(|(_, gpu)| is_here(gpu)).nth(self.rank)
    }
}

/// Fails with the cause and the cure when there should be a device and is none.
pub(crate) fn list() -> Result<Listing, String> {
    let emulate = Emulate::from_environment();
    if let Emulate::List(gpus) = &emulate {
        return list_emulated(gpus, true);
    }
    match survey() {
        Survey::Usable { gpus, hsa_runtime } => {
            let entry = |(index, gpu): (usize, &RealGpu)| Entry {
                name: None,
                is_gpu: true,
                pci_address: Some(gpu.pci_address),
                rank: gpus[..index]
                    .iter()
                    .filter(|other| other.pci_address == gpu.pci_address)
                    .count(),
            };
            Ok(Listing {
                hsa_runtime,
                entries: gpus.iter().enumerate().map(entry).take(limits::MAX_DEVICES).collect(),
            })
        }
        Survey::Unusable(cause_and_cure) => Err(cause_and_cure),
        Survey::NoGpu if emulate == Emulate::Off => Ok(Listing::default()),
        // The emulator is optional, so its absence is no fault.
        Survey::NoGpu => {
            Ok(list_emulated(&[DEFAULT_EMULATED_GPU.into()], false).unwrap_or_default())
        }
    }
}

fn list_emulated(gpus: &[String], was_asked_for: bool) -> Result<Listing, String> {
    let library = installation::library(EMULATOR);
    if !Path::exists(&library) {
        return Err(format!(
            "OCHRE_EMULATE is set, but {} is missing; install Ochre's emulator",
            library.display()
        ));
    }
    if gpus.len() > limits::MAX_DEVICES {
        return Err(format!(
            "OCHRE_EMULATE lists {} GPUs; list at most {}",
            gpus.len(),
            limits::MAX_DEVICES
        ));
    }
    let entry = |(rank, gpu): (usize, &String)| {
        let processor = gpu.split(':').next().unwrap_or_default();
        if !Target::processors().any(|known| known == processor) {
            return Err(format!(
                "OCHRE_EMULATE names `{gpu}`, which is no AMD GPU; \
                 try {DEFAULT_EMULATED_GPU} or off"
            ));
        }
        Ok(Entry {
            name: Some(format!("{processor} (emulated)")),
            is_gpu: was_asked_for,
            pci_address: None,
            rank,
        })
    };
    Ok(Listing {
        hsa_runtime: library.into(),
        entries: gpus.iter().enumerate().map(entry).collect::<Result<_, _>>()?,
    })
}
