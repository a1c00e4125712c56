//! Machines that people own: several GPUs of different ages, and several versions of ROCr.
//!
//! Most of these tests need the emulated kernel driver, and so do nothing without `--rocr`.

use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use ochre_conformance::child::{Rocr, loaded_library, under_rocr};
use tempfile::TempDir;

use crate::support::*;

const SONAME: &str = "libhsa-runtime64.so.1";

/// A folder laid out as `$ROCM_PATH` is.
struct Rocm(TempDir);

impl Rocm {
    fn with_library(file: &Path, version: &str) -> Self {
        let rocm = Self(tempfile::tempdir().unwrap());
        let versioned = rocm.library().with_extension(version);
        std::fs::create_dir(rocm.path().join("lib")).unwrap();
        std::fs::copy(file, &versioned).unwrap();
        std::os::unix::fs::symlink(versioned, rocm.library()).unwrap();
        rocm
    }

    /// It has a copy of the ROCr that this test runs under.
    fn working() -> Self {
        Self::with_library(&Rocr::library(), "1.0.0")
    }

    /// It has a stand-in for ROCr 7, which knows no GPU. Its `hsa_init` says that it was called,
    /// and returns `status`.
    fn stand_in(status: u32) -> Self {
        macro_rules! names {
            ($(fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {
                [$(stringify!($name)),*]
            };
        }
        let define = |name: &str| match name {
            "hsa_init" => format!("int hsa_init() {{ puts(\"stand-in\"); return {status}; }}\n"),
            _ => format!("int {name}() {{ return 0; }}\n"),
        };
        let functions = ochre_hsa_abi::for_each_hsa_function!(names).map(define).concat();
        let flags = ["-shared", "-fPIC", &format!("-Wl,-soname,{SONAME}")];
        Self::with_library(
            &compile_c(&format!("#include <stdio.h>\n{functions}"), &flags),
            "1.18.0",
        )
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn library(&self) -> PathBuf {
        self.path().join("lib").join(SONAME)
    }

    /// A child that may choose among the libraries, and logs why it passes one over.
    fn child(&self, gpus: &str) -> Child {
        let child = Child::default().gpus(gpus).env("ROCM_PATH", self.path());
        child.env("OCHRE_HSA_RUNTIME", "").env("OCHRE_LOG", "warn")
    }
}

/// Runs a kernel on each device, and prints the processors' names.
fn use_every_device() {
    let devices = Platform::first().devices(CL_DEVICE_TYPE_ALL).unwrap_or_default();
    let use_device = |device: Device| {
        let rig = Rig::on(&[device]);
        assert_eq!(rig.output::<u32, 1>(&rig.kernel(INCREMENT), 4, 4), [1; 4]);
        processor(&rig)
    };
    println!("{}", Vec::from_iter(devices.into_iter().map(use_device)).join(","));
}

/// What `use_every_device` printed. A stand-in's line comes later, when C's `stdout` is flushed.
fn devices_of(output: &child::Output) -> &str {
    output.stdout.lines().find(|line| *line != "stand-in").unwrap()
}

#[track_caller]
fn assert_explains(output: &child::Output, cause: &str, cure: &str) {
    let log = &output.stderr;
    assert!(log.lines().any(|line| line.contains(cause) && line.contains(cure)), "{log}");
}

#[test]
fn device_ordinal_chooses_and_orders_the_devices() {
    in_child(use_every_device);
    for (ordinals, expected) in [
        ("2,0", "gfx1030,gfx900"),
        ("1,1,0", "gfx906,gfx900"),
        ("1,3,0", "gfx906"),
        ("0,01,2", "gfx900"),
        ("-1", ""),
        ("", "gfx900,gfx906,gfx1030"),
    ] {
        let child = Child::default().gpus("gfx900,gfx906,gfx1030");
        let output = child.env("GPU_DEVICE_ORDINAL", ordinals).run();
        assert_eq!(devices_of(&output), expected, "{ordinals}");
    }
}

#[test]
fn devices_are_the_runtimes_agents_in_its_order() {
    in_child(use_every_device);
    if !under_rocr() {
        return;
    }
    let child = |visible| {
        Child::default().gpus("gfx900,gfx906,gfx1030").env("ROCR_VISIBLE_DEVICES", visible)
    };
    assert_eq!(devices_of(&child("2,0").run()), "gfx1030,gfx900");
    assert_eq!(devices_of(&child("2,0").env("GPU_DEVICE_ORDINAL", "1").run()), "gfx900");
    assert_eq!(devices_of(&child("2,0").env("GPU_DEVICE_ORDINAL", "GPU-").run()), "gfx1030");
    assert_eq!(devices_of(&child("7").run()), "");
}

#[test]
fn gpu_that_the_runtime_does_not_know_leaves_the_other_usable() {
    in_child(use_every_device);
    if Rocr::version().is_none_or(|version| version >= Rocr::V6_3) {
        return;
    }
    let output = Child::default().gpus("gfx1201,gfx1030").env("OCHRE_LOG", "warn").run();
    assert_eq!(devices_of(&output), "gfx1030");
    assert_explains(&output, "does not know this gfx1201", "install a newer ROCr");
}

#[test]
fn only_an_apu_shares_the_hosts_memory() {
    in_child(|| {
        let devices = Platform::first().devices(CL_DEVICE_TYPE_ALL).unwrap();
        let is_unified =
            |device: &Device| device.info(CL_DEVICE_HOST_UNIFIED_MEMORY).unwrap().value::<u32>();
        assert_eq!(Vec::from_iter(devices.iter().map(is_unified)), [CL_FALSE, CL_TRUE]);
    });
    Child::default().gpus("gfx1030:large-bar,gfx90c:apu").run();
}

#[test]
fn rocm_path_comes_before_the_systems_runtime() {
    in_child(|| {
        use_every_device();
        assert!(Rocr::library().starts_with(std::env::var_os("ROCM_PATH").unwrap()));
    });
    if under_rocr() {
        assert_eq!(devices_of(&Rocm::working().child("gfx1030").run()), "gfx1030");
    }
}

#[test]
fn runtime_that_is_in_the_process_comes_first() {
    in_child(|| {
        let theirs = CString::new(std::env::var_os("THEIRS").unwrap().as_bytes()).unwrap();
        // SAFETY: the path is a C string, and names a copy of ROCr.
        assert!(!unsafe { libc::dlopen(theirs.as_ptr(), libc::RTLD_NOW) }.is_null());
        use_every_device();
    });
    if under_rocr() {
        let (theirs, installed) = (Rocm::working(), Rocm::stand_in(0));
        let output = installed.child("gfx1030").env("THEIRS", theirs.library()).run();
        assert_eq!(output.stdout, "gfx1030\n");
    }
}

#[test]
fn runtime_that_fails_or_shows_no_gpu_gives_way_to_the_next() {
    in_child(use_every_device);
    if !under_rocr() {
        return;
    }
    for (status, cause, cure) in [
        (0x1000, "did not start", "install another ROCr"),
        (0, "does not know this gfx1030", "install a newer ROCr"),
    ] {
        let output = Rocm::stand_in(status).child("gfx1030").run();
        assert_eq!(devices_of(&output), "gfx1030");
        assert_explains(&output, cause, cure);
    }
}

#[test]
fn rocr_7_is_not_started_beside_polaris_while_there_is_another() {
    in_child(use_every_device);
    if !under_rocr() {
        return;
    }
    let rocm = Rocm::stand_in(0x1000);
    assert_eq!(rocm.child("gfx803,gfx1030").run().stdout, "gfx803,gfx1030\n");

    let output = rocm.child("gfx803,gfx1030").env("OCHRE_HSA_RUNTIME", rocm.library()).run();
    assert_eq!(devices_of(&output), "");
    assert_explains(&output, "such as this gfx803", "install ROCr 6.4 or older");
}

#[test]
fn machine_with_no_amd_gpu_starts_nothing_to_list_its_devices() {
    isolated(&[("OCHRE_EMULATE", ""), ("LD_PRELOAD", "")], || {
        let devices = Platform::first().devices(CL_DEVICE_TYPE_ALL);
        if devices.is_ok_and(|devices| devices[0].name().ends_with("(emulated)")) {
            assert_eq!([SONAME, "libochre_emulator.so"].map(loaded_library), [None, None]);
        }
    });
}
