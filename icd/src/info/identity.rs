//! Chooses whose name the platform gives. Nothing else depends on that, and no build does.

use std::sync::LazyLock;

use ochre_runtime::device::Device;
use ochre_runtime::settings::{self, Identity};

/// Programs that ignore every platform that is not on a list of their own, by the names of their
/// files. docs/applications.md lists them too.
const NEED_ROCM: &[&str] = &[
    // darktable goes by the platform's name.
    "darktable",
    "darktable-cli",
    "darktable-cltest",
    "darktable-generate-cache",
    // LibreOffice goes by the platform's vendor, and first tries the device in another process.
    "opencltest",
    "soffice.bin",
];

pub(super) fn get() -> Identity {
    static IDENTITY: LazyLock<Identity> = LazyLock::new(|| {
        // A device that is no GPU is the emulator that nobody asked for, which must lure no one.
        let is_needed = || is_listed() && Device::all().any(Device::is_gpu);
        let fallback = || if is_needed() { Identity::Rocm } else { Identity::Ochre };
        settings::get().identity.unwrap_or_else(fallback)
    });
    *IDENTITY
}

fn is_listed() -> bool {
    let program = std::env::current_exe().unwrap_or_default();
    NEED_ROCM.iter().any(|name| program.ends_with(name))
}
