use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use ochre_conformance::child::output_within;
use ochre_conformance::stage::Stage;
use serde_json::Value;

pub struct Run {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
    pub json: Value,
}

pub fn in_checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// `ochre run FLAGS --json FILE -- PROGRAM`, which `prepare` may add to.
pub fn run(
    gpu: &str,
    flags: &[&str],
    program: impl AsRef<OsStr>,
    prepare: impl FnOnce(&mut Command) -> &mut Command,
) -> Run {
    let file = tempfile::NamedTempFile::new().unwrap();
    let flags = [flags, &["--json", file.path().to_str().unwrap()]].concat();
    let mut command = Stage::new(&in_checkout("target/stage")).run(Some(gpu), &flags, program);
    let (status, output) = output_within(prepare(&mut command), Duration::from_secs(200));
    let status = status.and_then(|status| status.code());
    Run {
        status: status.unwrap_or_else(|| panic!("it did not end:\n{}", output.stderr)),
        stdout: output.stdout,
        stderr: output.stderr,
        json: serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap_or_default(),
    }
}

/// Runs kernels of a file with `examples/run_kernels.c`.
pub fn run_kernels(gpu: &str, flags: &[&str], file: &str, kernel: &str, options: &str) -> Run {
    static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
        let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join("run_kernels");
        let mut cc = Command::new("cc");
        cc.arg(in_checkout("examples/run_kernels.c")).arg("-o").arg(&program).arg("-lOpenCL");
        assert!(cc.status().unwrap().success());
        program
    });
    run(gpu, flags, &*PROGRAM, |command| command.arg(in_checkout(file)).args([kernel, options]))
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap_or_else(|| panic!("{list} is no list"))
}

#[track_caller]
pub fn contains(text: &str, expected: &str) {
    assert!(text.contains(expected), "{expected:?} is not in:\n{text}");
}
