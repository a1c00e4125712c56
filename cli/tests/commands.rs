//! `ochre run`, `ochre doctor` and the installer, used as a person would use them on the tree that
//! `make` staged.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

const SETTINGS: [&str; 4] =
    ["OCHRE_EMULATE", "OCHRE_STRICT", "OCL_ICD_VENDORS", "OCL_ICD_FILENAMES"];

fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn command(program: impl AsRef<std::ffi::OsStr>, arguments: &[&str]) -> Command {
    let mut command = Command::new(program);
    for name in SETTINGS {
        command.env_remove(name);
    }
    command.args(arguments).current_dir(checkout());
    command
}

fn ochre(arguments: &[&str]) -> Command {
    command(checkout().join("target/stage/bin/ochre"), arguments)
}

/// Standard output and standard error of a command that must end with `status`.
#[track_caller]
fn ends_with(status: i32, command: &mut Command) -> String {
    let Output { status: got, stdout, stderr } = command.output().unwrap();
    let text = String::from_utf8([stdout, stderr].concat()).unwrap();
    assert_eq!(got.code(), Some(status), "{command:?}\n{text}");
    text
}

#[track_caller]
fn prints(expected: &str, status: i32, command: &mut Command) {
    let text = ends_with(status, command);
    assert!(text.contains(expected), "{expected:?} is not in:\n{text}");
}

fn files_under(folder: &Path) -> String {
    ends_with(0, Command::new("find").arg(folder).args(["!", "-type", "d"]))
}

/// Runs the script behind `make install` and `make uninstall`. Returns the prefix.
fn installer(action: &str, root: &Path) -> PathBuf {
    let prefix = root.join("the prefix");
    let mut script = command(checkout().join("vendors/install"), &[action, ""]);
    ends_with(0, script.arg(&prefix).arg(root.join("the vendors")));
    prefix
}

#[test]
fn run_shows_ochre_alone_with_the_chosen_gpus() {
    let listing =
        ends_with(0, &mut ochre(&["run", "--gpu", "gfx1030,gfx1030:apu", "--", "clinfo", "-l"]));
    assert_eq!(listing.matches("Platform #").count(), 1, "{listing}");
    assert_eq!(listing.matches("gfx1030 (emulated)").count(), 2, "{listing}");
}

#[test]
fn run_chooses_the_identity() {
    prints("AMD Accelerated", 0, &mut ochre(&["run", "--identity", "rocm", "clinfo", "-l"]));
    let mut own = ochre(&["run", "--identity", "ochre", "clinfo", "-l"]);
    prints("#0: Ochre", 0, own.env("OCHRE_IDENTITY", "rocm"));
    prints("ochre, rocm", 2, &mut ochre(&["run", "--identity", "mesa", "true"]));
}

#[test]
fn clinfo_meets_no_failed_query() {
    let report = ends_with(0, &mut ochre(&["run", "--gpu", "gfx1030", "clinfo"]));
    let failed: Vec<_> = report
        .lines()
        .filter(|line| line.contains(": error ") || line.contains("size mismatch"))
        .collect();
    assert!(
        failed.is_empty() && report.contains("Preferred work group size multiple"),
        "{failed:?}"
    );
}

#[test]
fn run_passes_arguments_and_status_through() {
    let script = [
        "run",
        "--quiet",
        "--",
        "sh",
        "-c",
        r#"printf '<%s>' "$@"; exit 42"#,
        "sh",
        "a b",
        "--gpu",
        "$HOME",
    ];
    assert_eq!(ends_with(42, &mut ochre(&script)), "<a b><--gpu><$HOME>");
    prints("no-such-program", 127, &mut ochre(&["run", "no-such-program"]));
}

#[test]
fn run_refuses_a_gpu_that_does_not_exist() {
    prints("`gfx1` is no AMD GPU", 2, &mut ochre(&["run", "--gpu", "gfx1030,gfx1", "true"]));
    prints("small-bar, large-bar, apu", 2, &mut ochre(&["run", "--gpu", "gfx1030:huge", "true"]));
}

#[test]
fn rocr_leaves_another_driver_chosen() {
    let mut run = ochre(&["run", "--rocr", "printenv", "OCL_ICD_VENDORS"]);
    assert_eq!(ends_with(0, run.env("OCL_ICD_VENDORS", "theirs.icd")), "theirs.icd\n");
}

#[test]
fn trace_holds_the_calls_builds_copies_and_kernels_of_one_run() {
    let trace = tempfile::NamedTempFile::new().unwrap();
    fs::write(&trace, "an earlier trace").unwrap();
    let mut run =
        ochre(&["run", "--trace", trace.path().to_str().unwrap(), "target/release/ochre-demo"]);
    ends_with(0, &mut run);
    // The format lets the array stay open.
    let text = fs::read_to_string(&trace).unwrap().trim_end_matches([',', '\n']).to_owned() + "]";
    let events: Vec<serde_json::Value> = serde_json::from_str(&text).unwrap();
    let has = |key: &str, value: &str| {
        events.iter().any(|event| event[key] == value && event["dur"].is_number())
    };
    assert!(has("name", "clEnqueueNDRangeKernel") && has("name", "mandelbrot"), "{text}");
    assert!(has("cat", "build") && has("cat", "kernel") && has("cat", "copy"), "{text}");
}

#[test]
fn doctor_names_the_cure_for_each_fault() {
    let folder = tempfile::tempdir().unwrap();
    let icd_file = folder.path().join("ochre.icd");
    let doctor = || {
        let mut doctor = ochre(&["doctor"]);
        doctor
            .env("OCL_ICD_VENDORS", folder.path())
            .env("OCHRE_EMULATE", "gfx1030")
            .env("OCHRE_CACHE_DIR", "off");
        doctor
    };
    prints("hides Ochre; unset it", 1, &mut doctor());
    fs::write(&icd_file, "/gone/libochre.so\n").unwrap();
    prints("is stale", 1, &mut doctor());
    fs::copy(checkout().join("target/stage/vendors/ochre.icd"), &icd_file).unwrap();
    assert!(!ends_with(0, &mut doctor()).contains("FAULT"));
    prints("set OCHRE_CACHE_DIR", 1, doctor().env("OCHRE_CACHE_DIR", &icd_file));
    fs::copy(&icd_file, folder.path().join("again.icd")).unwrap();
    prints("delete one", 1, &mut doctor());
}

#[test]
fn doctor_finds_no_fault_in_a_tree_that_is_not_installed() {
    let mut doctor = ochre(&["doctor"]);
    doctor.env("OCHRE_EMULATE", "gfx1030,gfx90c:apu").env("OCHRE_CACHE_DIR", "off");
    prints("ok     Device 1    gfx90c (emulated), with", 0, &mut doctor);
    prints("GPU_DEVICE_ORDINAL", 1, doctor.env("GPU_DEVICE_ORDINAL", "2"));
}

/// Runs `ochre ARGUMENTS` where the kernel shows these GPUs, and with this HSA library.
fn on_machine(gpus: &str, library: &str, arguments: &[&str]) -> Command {
    let mut run = ochre(&["run", "--rocr", "--gpu", gpus, "--", "env", "-u", "OCHRE_EMULATE"]);
    run.arg("target/stage/bin/ochre").args(arguments);
    run.env("OCHRE_HSA_RUNTIME", library).env("OCHRE_CACHE_DIR", "off");
    run
}

const SYSTEMS_ROCR: &str = "libhsa-runtime64.so.1";

#[test]
fn doctor_starts_each_gpu_and_names_one_that_the_runtime_does_not_know() {
    prints("Device 0    gfx1030", 0, &mut on_machine("gfx1030", SYSTEMS_ROCR, &["doctor"]));
    let report = on_machine("gfx1201,gfx1030", SYSTEMS_ROCR, &["doctor"]).output().unwrap();
    let text = String::from_utf8(report.stdout).unwrap();
    // A newer system's ROCr knows both.
    if !text.contains("Device 1") {
        assert!(text.contains("ok     Device 0    gfx1030") && !report.status.success(), "{text}");
        assert!(text.contains("does not know this gfx1201"), "{text}");
        prints("install a newer ROCr", 1, &mut on_machine("gfx1201", SYSTEMS_ROCR, &["doctor"]));
        prints("FAILED", 1, &mut on_machine("gfx1201", SYSTEMS_ROCR, &["selftest"]));
    }
}

#[test]
fn selftest_does_not_pass_the_emulator_for_an_unusable_gpu() {
    for command in ["doctor", "selftest"] {
        let text = ends_with(1, &mut on_machine("gfx1030", "/no/such/library.so", &[command]));
        assert!(text.contains("correct or unset it") && !text.contains("PASSED"), "{text}");
    }
}

#[test]
fn the_archives_installer_takes_the_tree_that_it_lies_in() {
    let root = tempfile::tempdir().unwrap();
    let [tree, target] = ["the archive", "the system"].map(|name| root.path().join(name));
    for file in ["bin/ochre", "lib/ochre/libochre.so", "share/man/man1/ochre.1", "libexec/install"]
    {
        fs::create_dir_all(tree.join(file).parent().unwrap()).unwrap();
        fs::write(tree.join(file), file).unwrap();
    }
    for (from, to) in [("archive/install", "install"), ("install", "libexec/install")] {
        let from = checkout().join("vendors").join(from);
        ends_with(0, Command::new("install").arg(from).arg(tree.join(to)));
    }
    let installer = |arguments| {
        let mut installer = command(tree.join("install"), arguments);
        installer.env("PREFIX", &target).env("ICD_DIR", &target);
        installer
    };
    prints("Usage", 2, &mut installer(&["--help"]));
    ends_with(0, &mut installer(&[]));
    let driver = fs::read_to_string(target.join("ochre.icd")).unwrap();
    assert_eq!(fs::read_to_string(driver.trim_end()).unwrap(), "lib/ochre/libochre.so");
    ends_with(0, &mut installer(&["--uninstall"]));
    assert_eq!(files_under(&target), "");
}

#[test]
fn install_works_from_a_path_with_spaces_and_uninstall_leaves_nothing() {
    let root = tempfile::tempdir().unwrap();
    let prefix = installer("add", root.path());
    let files = files_under(&prefix);
    for file in ["man1/ochre-run.1", "completions/ochre", "_ochre", "ochre.fish"] {
        assert!(files.contains(file), "{files}");
    }
    let mut demo = command(checkout().join("target/release/ochre-demo"), &[]);
    prints(
        "Ochre ran the kernel",
        0,
        demo.env("OCL_ICD_VENDORS", root.path().join("the vendors")).env("OCHRE_CACHE_DIR", "off"),
    );
    let installed = |arguments| command(prefix.join("bin/ochre"), arguments);
    prints(
        "Ochre ran the kernel",
        0,
        &mut installed(&["run", "--rocr", "target/release/ochre-demo"]),
    );

    fs::remove_file(prefix.join("lib/ochre/libochre_jit.so")).unwrap();
    prints("libochre_jit.so", 1, installed(&["doctor"]).env("OCHRE_EMULATE", "gfx1030"));
    fs::remove_file(prefix.join("lib/ochre/libochre_emulator.so")).unwrap();
    prints(
        "libochre_emulator.so is missing",
        1,
        &mut installed(&["run", "--gpu", "gfx1030", "true"]),
    );
    installer("remove", root.path());
    assert_eq!(files_under(root.path()), "");
}
