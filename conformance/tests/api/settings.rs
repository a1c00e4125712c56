//! The environment variables, and which devices appear.

use std::os::unix::ffi::OsStrExt;

use crate::support::*;

#[test]
fn build_options_are_appended() {
    let environment =
        [("OCHRE_BUILD_OPTIONS", "-DTENS=20"), ("AMD_OCL_BUILD_OPTIONS_APPEND", "-DONES=3")];
    isolated(&environment, || {
        let rig = Rig::default();
        let program = rig.program(
            "kernel void k(global int *p) { *p = HUNDREDS + TENS + ONES; }",
            "-DHUNDREDS=100",
        );
        assert_eq!(answer(&rig, &program), 123);
        assert_eq!(
            program.build_info(rig.device, CL_PROGRAM_BUILD_OPTIONS).unwrap().text(),
            "-DHUNDREDS=100"
        );
    });
}

#[test]
fn the_platform_can_answer_as_rocm() {
    isolated(&[("OCHRE_IDENTITY", "rocm")], || {
        assert_eq!(Platform::first().name(), "AMD Accelerated Parallel Processing");
        let driver = Rig::default().device.info(CL_DRIVER_VERSION).unwrap().text();
        assert!(driver.split('.').next().unwrap().parse::<u32>().unwrap() > 3000, "{driver}");
    });
}

#[test]
fn the_log_gives_the_reason_for_an_error_once_unless_it_is_to_be_full() {
    in_child(|| {
        let rig = Rig::default();
        for size in [0, usize::MAX, 0, 0] {
            refused(Buffer::new(&rig.context, 0, size), CL_INVALID_BUFFER_SIZE);
        }
    });
    for (level, times) in [("warn", 1), ("debug", 3)] {
        let log = Child::default().env("OCHRE_LOG", level).run().stderr;
        assert_eq!(log.matches("clCreateBuffer: the size is 0").count(), times, "{log}");
        assert_eq!(log.matches("clCreateBuffer").count(), times + 1, "{log}");
    }
}

#[test]
fn a_trace_holds_calls_builds_copies_and_kernels_in_order() {
    in_child(|| {
        let rig = Rig::default();
        assert_eq!(rig.output::<u32, 1>(&rig.kernel(INCREMENT), 8, 8), [1; 8]);
    });
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(std::ffi::OsStr::from_bytes(b"a \"trace\" \xe9.json"));
    Child::default().env("OCHRE_TRACE", &path).env("OCHRE_CACHE_DIR", "off").run();

    let text = std::fs::read_to_string(path).unwrap();
    let events: Vec<serde_json::Value> =
        serde_json::from_str(&format!("{}]", text.trim_end_matches(",\n"))).unwrap();
    let start = |category: &str, name: &str| {
        let event = events.iter().find(|event| event["cat"] == category && event["name"] == name);
        event.unwrap_or_else(|| panic!("no {category} {name} in {text}"))["ts"].as_f64().unwrap()
    };
    let order = [
        ("api", "clBuildProgram"),
        ("build", "build"),
        ("kernel", "increment"),
        ("copy", "read 32 bytes"),
        ("api", "clReleaseContext"),
    ];
    assert!(order.map(|(category, name)| start(category, name)).is_sorted(), "{text}");
}

#[test]
fn a_device_that_nobody_asked_for_is_a_cpu() {
    isolated(&[("OCHRE_EMULATE", ""), ("LD_PRELOAD", "")], || {
        let device = Rig::default().device;
        // A real GPU, where there is one, is a GPU.
        let expected = if device.name().ends_with("(emulated)") {
            CL_DEVICE_TYPE_CPU
        } else {
            CL_DEVICE_TYPE_GPU
        };
        assert_eq!(device.info(CL_DEVICE_TYPE).unwrap().value::<u64>(), expected);
    });
}

#[test]
fn an_unusable_gpu_gives_the_cause_and_the_cure_and_no_device() {
    in_child(|| refused(Platform::first().devices(CL_DEVICE_TYPE_ALL), CL_DEVICE_NOT_FOUND));
    let child = Child::default().env("OCHRE_LOG", "warn");
    let (child, cause, cure) = if ochre_conformance::child::under_rocr() {
        // The GPU looks real there, so no emulated one may take its place.
        let child = child.env("OCHRE_EMULATE", "").env("OCHRE_HSA_RUNTIME", "/no/such/library.so");
        (child, "an AMD GPU is present", "unset it")
    } else {
        (
            child.env("OCHRE_EMULATE", "gfx1030,voodoo"),
            "`voodoo`, which is no AMD GPU",
            "try gfx1030",
        )
    };
    let stderr = child.run().stderr;
    assert!(stderr.lines().any(|line| line.contains(cause) && line.contains(cure)), "{stderr}");
}

#[test]
fn listing_devices_loads_no_llvm() {
    isolated(&[], || {
        let platform = Platform::first();
        for name in (CL_PLATFORM_PROFILE..=CL_PLATFORM_EXTENSIONS_WITH_VERSION)
            .chain([CL_PLATFORM_ICD_SUFFIX_KHR])
        {
            platform.info(name).unwrap();
        }
        let device = platform.devices(CL_DEVICE_TYPE_ALL).unwrap()[0];
        let is_loaded =
            |library| std::fs::read_to_string("/proc/self/maps").unwrap().contains(library);
        assert!(is_loaded("libochre.so") && !is_loaded("libochre_compiler.so"));
        // Under AMD's runtime, opening /dev/kfd is what loads the emulator.
        if !ochre_conformance::child::under_rocr() {
            assert!(device.name().starts_with("gfx") && !is_loaded("libochre_emulator.so"));
        }
    });
}
