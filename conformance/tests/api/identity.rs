//! Who the platform says it is, and to whom.

use std::process::Command;

use crate::support::*;

const ROCM: &str = "AMD Accelerated Parallel Processing";

/// What `clinfo -l` prints when its file has this name.
fn listing_for(program: &str, environment: &[(&str, &str)]) -> String {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(program);
    // A copy by this process could still be open in another test's fork, and would not start.
    assert!(Command::new("cp").arg("/usr/bin/clinfo").arg(&path).status().unwrap().success());
    let output = Command::new(path).arg("-l").envs(environment.iter().copied()).output().unwrap();
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn only_listed_applications_see_rocm_and_the_user_has_the_last_word() {
    let on_gpu = ("OCHRE_EMULATE", "gfx1030");
    for (program, setting, expected) in [
        ("clinfo", "", "Ochre"),
        ("not-darktable", "", "Ochre"),
        ("darktable-cli", "", ROCM),
        ("soffice.bin", "", ROCM),
        ("soffice.bin", "ochre", "Ochre"),
        ("clinfo", "rocm", ROCM),
    ] {
        let listing = listing_for(program, &[on_gpu, ("OCHRE_IDENTITY", setting)]);
        assert!(listing.contains(expected), "{program} with {setting:?}: {listing}");
    }
}

#[test]
fn the_emulator_that_nobody_asked_for_keeps_its_own_name() {
    let listing = listing_for("soffice.bin", &[("OCHRE_EMULATE", ""), ("LD_PRELOAD", "")]);
    // Where there is a real GPU, that is listed instead.
    assert_eq!(listing.contains("Ochre"), listing.contains("(emulated)"), "{listing}");
}

#[test]
fn the_driver_version_is_recent_in_amds_numbering() {
    let version = Rig::default().device.info(CL_DRIVER_VERSION).unwrap().text();
    let major: u32 = version.split('.').next().unwrap().parse().unwrap();
    assert!(major > 3000 && version.contains(env!("CARGO_PKG_VERSION")), "{version}");
}

#[test]
fn the_platforms_extensions_fit_in_a_small_buffer() {
    let extensions = Platform::first().info(CL_PLATFORM_EXTENSIONS).unwrap().text();
    assert!(extensions.len() < 1024 && extensions.contains("cl_khr_icd"), "{extensions}");
    let device = Rig::default().device;
    assert!(extensions.split_whitespace().all(|name| device.has_extension(name)), "{extensions}");
}
