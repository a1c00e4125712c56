//! Finds an HSA library that works with this machine's GPUs, and starts it.
//!
//! All versions of ROCr have one soname, and once one is loaded, that name means only it. So the
//! others are named by their paths. A library that fails stays loaded, since its exit handlers and
//! threads may remain.

use std::path::{Path, PathBuf};

use ochre_hsa::library::{loaded_file, search_path};
use ochre_hsa::{Agent, GpuProperties, Runtime};

use super::topology::Node;
use crate::settings;

const SONAME: &str = "libhsa-runtime64.so.1";
const DEFAULT_ROCM_PATH: &str = "/opt/rocm";
/// The file of ROCr 7.0 is `libhsa-runtime64.so.1.18.*`.
const ROCR_7: u32 = 18;

/// A started HSA runtime.
pub(crate) struct Backend {
    pub(super) library: PathBuf,
    pub runtime: &'static Runtime,
    pub gpus: Vec<(Agent, GpuProperties)>,
}

impl Backend {
    pub fn start(library: &Path) -> ochre_hsa::Result<Self> {
        let runtime = Runtime::start(library.as_os_str())?;
        let mut gpus = Vec::new();
        for agent in runtime.gpus()? {
            gpus.push((agent, agent.gpu_properties()?));
        }
        Ok(Self { library: library.into(), runtime, gpus })
    }
}

/// Starts the first library that shows a GPU. Also returns why each one before it did not.
pub(super) fn choose(nodes: &[Node]) -> Result<(Backend, Vec<String>), String> {
    let (mut tried, mut failures) = (Vec::new(), Vec::new());
    for candidate in candidates(nodes) {
        let started = match load(&candidate) {
            Ok(library) if tried.contains(&library) => continue,
            Ok(library) => {
                tried.push(library.clone());
                start(&library, nodes)
            }
            Err(None) => continue,
            Err(Some(failure)) => Err(failure),
        };
        match started {
            Ok(backend) => return Ok((backend, failures)),
            Err(failure) if failures.contains(&failure) => {}
            Err(failure) => failures.push(failure),
        }
    }
    Err(none_works(&failures))
}

/// Checks that one of the libraries can be loaded, and starts none.
pub(super) fn check_one_loads(nodes: &[Node]) -> Result<(), String> {
    let mut failures = Vec::new();
    for candidate in candidates(nodes) {
        match load(&candidate) {
            Ok(_) => return Ok(()),
            Err(failure) => failures.extend(failure),
        }
    }
    Err(none_works(&failures))
}

fn none_works(failures: &[String]) -> String {
    if failures.is_empty() {
        return "an AMD GPU is present, but no HSA runtime is; \
                install libhsa-runtime64-1 or set OCHRE_HSA_RUNTIME"
            .into();
    }
    format!("an AMD GPU is present, but {}", failures.join(". Also, "))
}

/// The libraries to try, best first. Several entries may lead to one file.
fn candidates(nodes: &[Node]) -> Vec<PathBuf> {
    let settings = settings::get();
    if let Some(chosen) = &settings.hsa_runtime {
        return vec![chosen.into()];
    }
    let rocm_paths = settings.rocm_path.as_deref().into_iter().chain([DEFAULT_ROCM_PATH.as_ref()]);
    let rocm_folders = rocm_paths.flat_map(|rocm| [rocm.join("lib"), rocm.join("lib64")]);
    let library_in = |folder: PathBuf| folder.join(SONAME).canonicalize().ok();
    let mut installed: Vec<_> = rocm_folders.filter_map(library_in).collect();
    installed.push(SONAME.into());
    installed.extend(search_path().into_iter().filter_map(library_in));
    // The kernel binds a process to the render node files of the first runtime that starts, even if
    // that one then fails, and may refuse a second. So one that is known to fail comes last.
    if nodes.iter().any(|node| node.is_older_than_vega) {
        installed.sort_by_key(|library| match minor_version(library) {
            Some(..ROCR_7) => 0,
            None => 1,
            Some(_) => 2,
        });
    }
    loaded_file(SONAME.as_ref()).into_iter().chain(installed).collect()
}

fn minor_version(library: &Path) -> Option<u32> {
    library.file_name()?.to_str()?.strip_prefix(SONAME)?.split('.').nth(1)?.parse().ok()
}

/// Returns the library's real path, or else the cause and the cure. It is no failure that the
/// loader finds nothing under the soname.
fn load(candidate: &Path) -> Result<PathBuf, Option<String>> {
    match Runtime::probe(candidate.as_os_str()) {
        Ok(()) => {
            let file = loaded_file(candidate.as_os_str()).unwrap_or_else(|| candidate.into());
            Ok(file.canonicalize().unwrap_or(file))
        }
        Err(error) if settings::get().hsa_runtime.is_some() => {
            Err(Some(format!("OCHRE_HSA_RUNTIME is no HSA runtime ({error}); correct or unset it")))
        }
        Err(_) if candidate == Path::new(SONAME) => Err(None),
        Err(error) => Err(Some(format!(
            "{} cannot be loaded ({error}); install it again",
            candidate.display()
        ))),
    }
}

fn start(library: &Path, nodes: &[Node]) -> Result<Backend, String> {
    let path = library.display();
    let mut backend = Backend::start(library).map_err(|cause| {
        let may_be_rocr_7 = minor_version(library).is_none_or(|minor| minor >= ROCR_7);
        let cure = match nodes.iter().find(|node| node.is_older_than_vega && may_be_rocr_7) {
            Some(Node { name, .. }) => format!(
                "ROCr 7 fails beside a GPU older than Vega, such as this {name}, \
                 so install ROCr 6.4 or older"
            ),
            None => "see what `rocminfo` and `dmesg` say, or install another ROCr".into(),
        };
        format!("{path} did not start ({cause}); {cure}")
    })?;
    // If the user has hidden the GPUs, another library would hide them too.
    if backend.gpus.is_empty() && !settings::get().hsa_hides_devices {
        // SAFETY: nothing was made with the runtime, and its only reference ends here.
        unsafe { backend.runtime.shut_down() };
        return Err(unknown_to(library, &nodes[0]));
    }
    for (_, properties) in &mut backend.gpus {
        properties.is_apu |= nodes.iter().any(|node| node.is(properties) && node.is_apu);
    }
    Ok(backend)
}

/// The cause and the cure for a GPU that the kernel shows and the library does not.
pub(super) fn unknown_to(library: &Path, node: &Node) -> String {
    format!(
        "{} does not know this {}; install a newer ROCr, in {DEFAULT_ROCM_PATH} or $ROCM_PATH",
        library.display(),
        node.name
    )
}
