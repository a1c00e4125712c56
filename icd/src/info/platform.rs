//! Who Ochre says it is.

use ochre_compiler_interface::features::{self, Feature};
use ochre_compiler_interface::options::Analysis;
use ochre_icd_macros::entry_point;
use ochre_runtime::error::Result;
use ochre_runtime::settings::{self, Identity};
use ochre_runtime::{installation, limits};

use super::{Answer, identity};
use crate::cl::*;
use crate::handle;

pub(super) const OPENCL_VERSION: [u32; 3] =
    [features::OPENCL_VERSION[0], features::OPENCL_VERSION[1], 0];
pub(super) const AMD: &str = "Advanced Micro Devices, Inc.";
const VERSION: &str = env!("CARGO_PKG_VERSION");
/// ROCm 6.1's. Applications read the driver version of any AMD device in AMD's numbering, and take
/// a low number for an ancient driver.
const ROCM_BUILD: &str = "3614.0";

/// The extensions that bring API functions or queries of the platform. Like AMD's driver, Ochre
/// leaves the others to the devices' lists, because some applications have only 1,024 bytes for
/// this one.
const PLATFORM_EXTENSIONS: &[&str] = &[
    "cl_amd_assembly_program",
    "cl_amd_copy_buffer_p2p",
    "cl_ext_buffer_device_address",
    "cl_intel_unified_shared_memory",
    "cl_khr_command_buffer",
    "cl_khr_command_buffer_mutable_dispatch",
    "cl_khr_create_command_queue",
    "cl_khr_extended_versioning",
    "cl_khr_gl_event",
    "cl_khr_gl_sharing",
    "cl_khr_icd",
    "cl_khr_il_program",
    "cl_khr_subgroups",
    "cl_khr_suggested_local_work_size",
];

/// Changes with the compiler and with the largest work-group, since applications key their caches
/// on it.
pub(super) fn driver_version() -> String {
    let compiler: String = installation::compiler_build_id()
        .unwrap_or_default()
        .iter()
        .take(6)
        .map(|byte| format!("{byte:02x}"))
        .collect();
    // Applications store binaries by this version, and an analysis needs them to build from source.
    let compiler = match Analysis::current() {
        Some(Analysis::Check) => compiler + ", checking",
        Some(Analysis::Profile) => compiler + ", profiling",
        None => compiler,
    };
    let build = match settings::get().max_work_group_size {
        limits::DEFAULT_WORK_GROUP_SIZE => compiler,
        size => format!("{compiler}, groups of {size}"),
    };
    match identity::get() {
        Identity::Rocm => format!("{ROCM_BUILD} (HSA1.1,LC) Ochre {VERSION} ({build})"),
        Identity::Ochre => format!("{ROCM_BUILD} Ochre {VERSION} ({build})"),
    }
}

pub(super) fn opencl_version() -> String {
    let [major, minor, _] = OPENCL_VERSION;
    match identity::get() {
        Identity::Rocm => format!("OpenCL {major}.{minor} AMD-APP ({ROCM_BUILD})"),
        Identity::Ochre => format!("OpenCL {major}.{minor} Ochre {VERSION}"),
    }
}

/// Those of every GPU that Ochre can drive, which is known without starting one.
fn extensions() -> impl Iterator<Item = Feature> {
    let processors = ochre_compiler_interface::Target::processors;
    let any = processors().next().unwrap_or_default();
    features::extensions(any).filter(move |extension| {
        PLATFORM_EXTENSIONS.contains(&extension.name)
            && processors().all(|processor| features::has(processor, extension.name))
    })
}

#[entry_point(clGetPlatformInfo)]
pub fn query(platform: cl_platform_id, name: cl_platform_info) -> Result<Answer> {
    handle::check_platform(platform)?;
    let identity =
        |own, rocm| Answer::text(if identity::get() == Identity::Rocm { rocm } else { own });
    Ok(match name {
        CL_PLATFORM_PROFILE => Answer::text("FULL_PROFILE"),
        CL_PLATFORM_VERSION => Answer::text(opencl_version()),
        CL_PLATFORM_NUMERIC_VERSION => Answer::version(OPENCL_VERSION),
        CL_PLATFORM_NAME => identity("Ochre", "AMD Accelerated Parallel Processing"),
        CL_PLATFORM_VENDOR => identity("The Ochre project", AMD),
        CL_PLATFORM_ICD_SUFFIX_KHR => identity("OCHRE", "AMD"),
        CL_PLATFORM_EXTENSIONS => Answer::names(extensions()),
        CL_PLATFORM_EXTENSIONS_WITH_VERSION => Answer::names_with_versions(extensions()),
        // The HSA runtime's system clock counts nanoseconds. Asking it would start it in a mere
        // `clinfo -l`.
        CL_PLATFORM_HOST_TIMER_RESOLUTION => Answer::ulong(1),
        _ => return Answer::unknown(name),
    })
}
