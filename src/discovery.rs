//! Decides which devices appear. This is the only part of the driver that knows about emulation.
//!
//! The ICD loader lists devices in every OpenCL process, so an HSA runtime is started here only if
//! the kernel shows an AMD GPU. Then nothing else can tell which GPUs work, or in what order.

mod backend;
mod topology;

use std::path::PathBuf;

use ochre_compiler_interface::Target;

pub(crate) use backend::Backend;

use crate::installation;
use crate::limits;
use crate::settings;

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

/// The real AMD GPUs of this machine, as far as can be told without starting an HSA runtime.
#[derive(Clone, Debug)]
pub enum Survey {
    NoGpu,
    /// There is one, but it cannot be used: the cause and the cure, in one line.
    Unusable(String),
    /// There is one that this process may open, and an HSA runtime to try.
    Reachable,
}

/// Looks for real GPUs, whatever `OCHRE_EMULATE` says.
pub fn survey() -> Survey {
    match topology::gpus() {
        Ok(nodes) if nodes.is_empty() => Survey::NoGpu,
        nodes => nodes
            .and_then(|nodes| backend::check_one_loads(&nodes))
            .map_or_else(Survey::Unusable, |()| Survey::Reachable),
    }
}

/// The devices to show, and the HSA library that drives them.
#[derive(Default)]
pub(crate) struct Listing {
    pub hsa_runtime: PathBuf,
    /// That library, if it had to be started in order to list the devices.
    pub backend: Option<Backend>,
    pub entries: Vec<Entry>,
    /// The cause and the cure for each GPU that should be listed and is not.
    pub obstacles: Vec<String>,
    /// The same for each library that was tried before the one that works.
    pub passed_over: Vec<String>,
}

#[derive(Debug)]
pub(crate) struct Entry {
    /// `None` leaves the name to the HSA runtime.
    pub name: Option<String>,
    /// A device that nobody asked for claims to be a CPU, so as not to lure applications.
    pub is_gpu: bool,
    /// Its place among the HSA runtime's GPUs.
    pub agent: usize,
}

pub(crate) fn list() -> Listing {
    let mut listing = list_all()
        .unwrap_or_else(|obstacle| Listing { obstacles: vec![obstacle], ..Listing::default() });
    if let Some(ordinals) = &settings::get().device_ordinals {
        let gpus = listing.backend.iter().flat_map(|backend| &backend.gpus);
        let uuids: Vec<_> = gpus.map(|(_, gpu)| gpu.uuid.as_str()).collect();
        let chosen = choose(ordinals, listing.entries.len(), &uuids);
        let place = |entry: &Entry| chosen.iter().position(|agent| *agent == entry.agent);
        listing.entries.retain(|entry| place(entry).is_some());
        listing.entries.sort_by_key(place);
    }
    if let Some(backend) = &listing.backend {
        listing.entries.retain(|entry| {
            let target = &backend.gpus[entry.agent].1.target;
            let is_known = target.parse::<Target>().is_ok();
            if !is_known {
                let obstacle =
                    format!("{target} is newer than this Ochre's compiler; update Ochre");
                listing.obstacles.push(obstacle);
            }
            is_known
        });
    }
    listing.entries.truncate(limits::MAX_DEVICES);
    listing
}

/// Reads `GPU_DEVICE_ORDINAL` as AMD's driver does. Each item is a GPU's index or the start of its
/// UUID, a repeated one does not count, and the first that is neither ends the list.
fn choose(ordinals: &str, count: usize, uuids: &[&str]) -> Vec<usize> {
    let index_of = |item: &str| match item.starts_with("GPU-") {
        true => uuids.iter().position(|uuid| uuid.starts_with(item)),
        false => (0..count).find(|index| index.to_string() == item),
    };
    ordinals.split(',').map_while(index_of).collect()
}

/// Fails with the cause and the cure when there should be a device and is none.
fn list_all() -> Result<Listing, String> {
    let emulate = Emulate::from_environment();
    if let Emulate::List(gpus) = &emulate {
        return list_emulated(gpus, true);
    }
    let nodes = topology::gpus()?;
    if !nodes.is_empty() {
        list_real(&nodes)
    } else if emulate == Emulate::Off {
        Ok(Listing::default())
    } else {
        // The emulator is optional, so its absence is no fault.
        Ok(list_emulated(&[DEFAULT_EMULATED_GPU.into()], false).unwrap_or_default())
    }
}

fn list_real(nodes: &[topology::Node]) -> Result<Listing, String> {
    let (backend, passed_over) = backend::choose(nodes)?;
    let is_unknown = |node: &&topology::Node| {
        !settings::get().hsa_hides_devices && !backend.gpus.iter().any(|(_, gpu)| node.is(gpu))
    };
    let unknown = nodes.iter().filter(is_unknown);
    let entry = |agent| Entry { name: None, is_gpu: true, agent };
    Ok(Listing {
        hsa_runtime: backend.library.clone(),
        entries: (0..backend.gpus.len()).map(entry).collect(),
        obstacles: unknown.map(|node| backend::unknown_to(&backend.library, node)).collect(),
        passed_over,
        backend: Some(backend),
    })
}

fn list_emulated(gpus: &[String], was_asked_for: bool) -> Result<Listing, String> {
    let library = installation::library(EMULATOR);
    if !library.exists() {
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
    let entry = |(agent, gpu): (usize, &String)| {
        let processor = gpu.split(':').next().unwrap_or_default();
        if !Target::processors().any(|known| known == processor) {
            return Err(format!(
                "OCHRE_EMULATE names `{gpu}`, which is no AMD GPU; \
                 try {DEFAULT_EMULATED_GPU} or off"
            ));
        }
        Ok(Entry { name: Some(format!("{processor} (emulated)")), is_gpu: was_asked_for, agent })
    };
    Ok(Listing {
        hsa_runtime: library,
        entries: gpus.iter().enumerate().map(entry).collect::<Result<_, _>>()?,
        ..Listing::default()
    })
}
