//! The environment variables that the driver reads, but for the one with which `discovery` chooses
//! devices.

use std::env::var_os;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::LazyLock;

use crate::limits::{DEFAULT_WORK_GROUP_SIZE, MAX_WORK_GROUP_SIZE};

/// Whose name, vendor and version the platform reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Identity {
    Ochre,
    Rocm,
}

#[derive(Debug)]
pub struct Settings {
    /// `OCHRE_HSA_RUNTIME`.
    pub hsa_runtime: Option<OsString>,
    /// `ROCM_PATH`.
    pub rocm_path: Option<PathBuf>,
    /// `GPU_DEVICE_ORDINAL`.
    pub device_ordinals: Option<String>,
    /// Whether `ROCR_VISIBLE_DEVICES` makes AMD's runtime hide some GPUs.
    pub hsa_hides_devices: bool,
    /// `GPU_SINGLE_ALLOC_PERCENT`, if it is from 1 to 100.
    pub single_allocation_percent: Option<u32>,
    /// `GPU_MAX_WORKGROUP_SIZE` as far as the hardware allows, or the default.
    pub max_work_group_size: usize,
    /// `OCHRE_LOG`.
    pub log: Option<String>,
    /// `OCHRE_CACHE_DIR`, or its default. `None` when the cache is off.
    pub cache_folder: Option<PathBuf>,
    /// `OCHRE_BUILD_OPTIONS` and `AMD_OCL_BUILD_OPTIONS_APPEND`.
    pub extra_build_options: Vec<OsString>,
    /// `OCHRE_IMAGES=software`.
    pub software_images: bool,
    /// `OCHRE_TRACE`.
    pub trace_file: Option<PathBuf>,
    /// `OCHRE_IDENTITY`.
    pub identity: Option<Identity>,
    /// `OCHRE_CHECK_LOCKS`, which the tests set.
    pub checks_locks: bool,
}

/// The settings as they were at the first call.
pub fn get() -> &'static Settings {
    static SETTINGS: LazyLock<Settings> = LazyLock::new(|| Settings {
        hsa_runtime: value("OCHRE_HSA_RUNTIME"),
        rocm_path: value("ROCM_PATH").map(PathBuf::from),
        device_ordinals: text("GPU_DEVICE_ORDINAL"),
        hsa_hides_devices: var_os("ROCR_VISIBLE_DEVICES").is_some(),
        single_allocation_percent: text("GPU_SINGLE_ALLOC_PERCENT")
            .and_then(|percent| percent.trim().parse().ok())
            .filter(|percent| (1..=100).contains(percent)),
        max_work_group_size: text("GPU_MAX_WORKGROUP_SIZE")
            .and_then(|size| size.trim().parse().ok())
            .filter(|size| *size > 0)
            .map_or(DEFAULT_WORK_GROUP_SIZE, |size: usize| size.min(MAX_WORK_GROUP_SIZE)),
        log: text("OCHRE_LOG"),
        cache_folder: ochre_cache::root(),
        extra_build_options: ["AMD_OCL_BUILD_OPTIONS_APPEND", "OCHRE_BUILD_OPTIONS"]
            .into_iter()
            .filter_map(value)
            .collect(),
        software_images: value("OCHRE_IMAGES")
            .is_some_and(|way| way.eq_ignore_ascii_case("software")),
        trace_file: value("OCHRE_TRACE").map(PathBuf::from),
        identity: value("OCHRE_IDENTITY").map(|name| {
            if name.eq_ignore_ascii_case("rocm") { Identity::Rocm } else { Identity::Ochre }
        }),
        checks_locks: value("OCHRE_CHECK_LOCKS").is_some(),
    });
    &SETTINGS
}

fn value(name: &str) -> Option<OsString> {
    var_os(name).filter(|value| !value.is_empty())
}

pub(crate) fn text(name: &str) -> Option<String> {
    value(name).map(|value| value.to_string_lossy().into_owned())
}
