//! `ochre doctor`: checks each thing that an application needs in order to reach a GPU through
//! Ochre.

use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use ochre_runtime::device::{Device, PLATFORM};
use ochre_runtime::discovery::{DEFAULT_EMULATED_GPU, EMULATOR, Emulate, Survey, survey};
use ochre_runtime::installation::{self, COMPILER, DRIVER};
use ochre_runtime::settings;

use crate::Result;

const LOADER: &str = "libOpenCL.so.1";
const EMULATOR_JIT: &str = "libochre_jit.so";
const VENDORS: &str = "/etc/OpenCL/vendors";

/// Check the set-up, and name the cure for each fault
///
/// Looks at the ICD loader, the ICD file, Ochre's libraries, the kernel cache, /dev/kfd and the HSA
/// runtime, and starts each device. Exits with 1 if anything is wrong.
#[derive(clap::Args)]
pub struct Arguments {}

/// What was found, or the fault and its cure.
type Finding = std::result::Result<String, String>;

fn load(library: impl AsRef<std::ffi::OsStr>) -> std::result::Result<(), String> {
    // SAFETY: any OpenCL application would load these libraries, and they are never unloaded.
    let loaded = unsafe { libloading::Library::new(library.as_ref()) };
    let library =
        loaded.map_err(|error| std::error::Error::source(&error).unwrap_or(&error).to_string())?;
    std::mem::forget(library);
    Ok(())
}

fn loader() -> Finding {
    match load(LOADER) {
        Ok(()) => Ok(LOADER.into()),
        Err(_) if wheels_icd_file().is_some() => {
            Ok("only PyOpenCL's own; other programs need ocl-icd-libopencl1".into())
        }
        Err(error) => Err(format!("{error}; install ocl-icd-libopencl1")),
    }
}

/// The file through which PyOpenCL finds Ochre, if this is the tree that pip installed.
fn wheels_icd_file() -> Option<PathBuf> {
    installation::library_folder().join("../../../pyopencl/.libs/ochre.icd").canonicalize().ok()
}

fn own_library(name: &str) -> Finding {
    let path = installation::library(name);
    load(&path)
        .map(|()| path.display().to_string())
        .map_err(|error| format!("{error}; install Ochre again"))
}

/// Whether this is the tree that `make` leaves, which has its own folder of vendors, or an unpacked
/// archive, which has an installer.
fn is_staged() -> bool {
    let root = installation::library_folder().join("../..");
    root.join("vendors/ochre.icd").exists() || root.join("libexec/install").exists()
}

fn icd_file() -> Finding {
    let driver = installation::library(DRIVER);
    let chosen =
        std::env::var_os("OCL_ICD_VENDORS").filter(|value| !value.is_empty()).map(PathBuf::from);
    let place = chosen.as_deref().unwrap_or(Path::new(VENDORS));
    let is_icd_file = |path: &PathBuf| path.extension().is_some_and(|extension| extension == "icd");
    let files: Vec<PathBuf> = match fs::read_dir(place) {
        Ok(entries) => entries.flatten().map(|entry| entry.path()).collect(),
        Err(_) if place.ends_with(DRIVER) && place.exists() => {
            return Ok(format!("OCL_ICD_VENDORS is {}", place.display()));
        }
        Err(_) => vec![Path::new(VENDORS).join(place)],
    };
    let named =
        |file: PathBuf| Some((PathBuf::from(fs::read_to_string(&file).ok()?.trim_end()), file));
    let ours: Vec<_> = files
        .into_iter()
        .filter(is_icd_file)
        .filter_map(named)
        .filter(|(library, _)| library.ends_with(DRIVER))
        .collect();
    match &ours[..] {
        [] if chosen.is_some() => {
            Err(format!("OCL_ICD_VENDORS is {}, which hides Ochre; unset it", place.display()))
        }
        [] if is_staged() => {
            Ok("none, as Ochre is not installed; start programs with `ochre run`".into())
        }
        [] => wheels_icd_file()
            .map(|file| format!("{}, which only PyOpenCL reads", file.display()))
            .ok_or_else(|| format!("none in {VENDORS} names Ochre; install Ochre again")),
        [(library, file)] => match load(library) {
            Ok(()) if library.canonicalize().is_ok_and(|library| library == driver) => {
                Ok(file.display().to_string())
            }
            Ok(()) => Ok(format!(
                "{}, which names another copy of Ochre: {}",
                file.display(),
                library.display()
            )),
            Err(error) => Err(format!(
                "{} is stale ({error}); run `make install`, or delete it",
                file.display()
            )),
        },
        [(_, first), (_, second), ..] => {
            Err(format!("{} and {} both name Ochre; delete one", first.display(), second.display()))
        }
    }
}

/// The machine's own AMD GPUs, with those that the kernel offers no compute on.
pub fn real_gpus() -> Survey {
    match survey() {
        Survey::NoGpu if has_amd_display_controller() => Survey::Unusable(
            "there is an AMD GPU, but the kernel offers no compute on it; load the amdgpu module"
                .into(),
        ),
        survey => survey,
    }
}

/// Where the devices come from.
fn gpus() -> Finding {
    let emulated = |what: String| -> Finding {
        own_library(EMULATOR)?;
        own_library(EMULATOR_JIT)?;
        Ok(what)
    };
    // This comes first, because the survey loads a library that the driver might not choose.
    let platform = &*PLATFORM;
    if let ([], [obstacle, ..]) = (&platform.devices[..], &platform.obstacles[..]) {
        return Err(obstacle.clone());
    }
    let source = match (Emulate::from_environment(), real_gpus()) {
        (Emulate::List(gpus), _) => {
            emulated(format!("emulated {}, as OCHRE_EMULATE asks", gpus.join(", ")))
        }
        (_, Survey::Reachable) => {
            Ok(format!("through /dev/kfd and {}", platform.hsa_runtime.display()))
        }
        (_, Survey::Unusable(cause_and_cure)) => Err(cause_and_cure),
        (Emulate::Off, Survey::NoGpu) => {
            Err("there is no AMD GPU, and OCHRE_EMULATE is off; unset it".into())
        }
        (Emulate::Unset, Survey::NoGpu) if !installation::library(EMULATOR).exists() => {
            Err("there is no AMD GPU, and no emulator; install ochre-emulator".into())
        }
        (Emulate::Unset, Survey::NoGpu) => {
            emulated(format!("no AMD GPU, so an emulated {DEFAULT_EMULATED_GPU} of type CPU"))
        }
    }?;
    if platform.devices.is_empty() {
        return Err("GPU_DEVICE_ORDINAL or ROCR_VISIBLE_DEVICES hides them all; unset it".into());
    }
    Ok(source)
}

/// Starts the device, and has it run a packet.
fn device(device: &'static Device) -> Finding {
    let start = || {
        let gpu = device.gpu()?;
        gpu.check_pulse()?;
        let kind = if gpu.properties.is_apu { "memory shared with the host" } else { "VRAM" };
        Ok(format!("{}, with {} MiB of {kind}", device.name()?, gpu.global_memory_size() >> 20))
    };
    start().map_err(|error: ochre_runtime::error::Error| {
        format!("{}; see what `dmesg` says, or try another ROCr", error.message)
    })
}

fn has_amd_display_controller() -> bool {
    fs::read_dir("/sys/bus/pci/devices").into_iter().flatten().flatten().any(|device| {
        let starts = |file, prefix| {
            fs::read_to_string(device.path().join(file)).is_ok_and(|text| text.starts_with(prefix))
        };
        starts("vendor", "0x1002") && starts("class", "0x03")
    })
}

fn cache() -> Finding {
    let Some(folder) = &settings::get().cache_folder else {
        return Ok("off, so every build compiles".into());
    };
    let try_writing = || {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        tempfile::tempfile_in(folder)
    };
    match try_writing() {
        Ok(_) => Ok(folder.display().to_string()),
        Err(error) => Err(format!(
            "{} cannot be written ({}); set OCHRE_CACHE_DIR to a folder of yours",
            folder.display(),
            error.kind()
        )),
    }
}

pub fn run(_: &Arguments) -> Result<ExitCode> {
    // Each line is printed at once, in case the HSA runtime ends the process.
    let mut status = ExitCode::SUCCESS;
    let mut report = |subject: &str, finding: Finding| match finding {
        Ok(found) => println!("ok     {subject:<11} {found}"),
        Err(fault) => {
            println!("FAULT  {subject:<11} {fault}");
            status = ExitCode::FAILURE;
        }
    };
    report("ICD loader", loader());
    report("ICD file", icd_file());
    report("Driver", own_library(DRIVER));
    report("Compiler", own_library(COMPILER));
    report("Cache", cache());
    report("GPUs", gpus());
    for cause_and_cure in &PLATFORM.passed_over {
        println!("note   {:<11} {cause_and_cure}", "Passed over");
    }
    for (number, listed) in PLATFORM.devices.iter().enumerate() {
        report(&format!("Device {number}"), device(listed));
    }
    // Where there is no device, `gpus` has given the first obstacle.
    for obstacle in PLATFORM.obstacles.iter().skip(PLATFORM.devices.is_empty().into()) {
        report("Missing GPU", Err(obstacle.clone()));
    }
    Ok(status)
}
