//! Runs part of a test in a process of its own. A test needs that to change the driver's settings,
//! to lose a device, or to see what is printed.
//!
//! The child is the same test program, started again with the name of the current test. The test
//! begins with [`in_child`], which tells the two processes apart.

use std::ffi::OsStr;
use std::io::{Read, Seek};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use wait_timeout::ChildExt;

const CHILD_VARIABLE: &str = "OCHRE_TEST_CHILD";
const TIME_LIMIT: Duration = Duration::from_secs(300);
/// Separates the test harness's own output from the child's.
const START: &str = "\n[the child's part starts]\n";

/// The command that starts this program again. If it was started as `ld.so OPTIONS PROGRAM`, as it
/// is under the peers' ROCr, the command keeps that prefix.
pub fn this_program() -> Command {
    let line = std::fs::read("/proc/self/cmdline").expect("reading this process's command line");
    let words: Vec<_> = line.split(|byte| *byte == 0).map(OsStr::from_bytes).collect();
    let mut command = Command::new(std::env::current_exe().expect("finding this program"));
    command.args(&words[1..words.len() - std::env::args_os().len()]);
    command
}

/// The current test, run again in another process.
pub struct Child(Command);

/// What a child printed.
pub struct Output {
    pub stdout: String,
    pub stderr: String,
}

/// Runs a command and collects its output. The status is `None` if it was killed at the time limit.
pub fn output_within(command: &mut Command, limit: Duration) -> (Option<ExitStatus>, Output) {
    let files = [(); 2].map(|()| tempfile::tempfile().expect("creating a temporary file"));
    let [stdout, stderr] = files.each_ref().map(|file| file.try_clone().expect("sharing a file"));
    let mut child = command.stdout(stdout).stderr(stderr).spawn().expect("starting a process");
    let status = child.wait_timeout(limit).expect("waiting for a process");
    child.kill().expect("stopping a process");
    child.wait().expect("waiting for a stopped process");
    let [stdout, stderr] = files.map(|mut file| {
        let mut bytes = Vec::new();
        file.rewind().expect("rewinding a file");
        file.read_to_end(&mut bytes).expect("reading a process's output");
        String::from_utf8_lossy(&bytes).into_owned()
    });
    (status, Output { stdout, stderr })
}

/// Call this first in a test that starts a [`Child`]. In the child, it runs `body` and exits.
pub fn in_child(body: impl FnOnce()) {
    if std::env::var_os(CHILD_VARIABLE).is_some() {
        print!("{START}");
        body();
        std::process::exit(0);
    }
}

/// Runs the whole of a test in a process of its own, with these environment variables.
#[track_caller]
pub fn isolated(environment: &[(&str, &str)], body: impl FnOnce()) -> Output {
    in_child(body);
    let mut child = Child::default();
    for (name, value) in environment {
        child = child.env(name, value);
    }
    child.run()
}

impl Default for Child {
    fn default() -> Self {
        let thread = std::thread::current();
        let mut command = this_program();
        command
            .args(["--exact", "--nocapture", thread.name().expect("a test's thread has its name")])
            .env(CHILD_VARIABLE, "1");
        Self(command)
    }
}

impl Child {
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.0.env(name, value);
        self
    }

    /// Gives the child these emulated GPUs. If this process runs under ROCr, so does the child.
    pub fn gpus(self, list: &str) -> Self {
        self.env(if under_rocr() { "OCHRE_KFD_GPUS" } else { "OCHRE_EMULATE" }, list)
    }

    /// Panics unless the child succeeds.
    #[track_caller]
    pub fn run(mut self) -> Output {
        let (status, Output { stdout, stderr }) = output_within(&mut self.0, TIME_LIMIT);
        match stdout.split_once(START) {
            Some((_, stdout)) if status.is_some_and(|status| status.success()) => {
                Output { stdout: stdout.into(), stderr }
            }
            _ => panic!(
                "the child {}\n{stdout}\n{stderr}",
                status.map_or("hung".into(), |it| format!("ended with {it}"))
            ),
        }
    }
}

/// Whether the emulated GPUs stand under AMD's HSA runtime (`ochre run --rocr`).
pub fn under_rocr() -> bool {
    std::env::var_os("OCHRE_KFD_GPUS").is_some()
}

/// The file of a library in this process, by the start of its name.
pub fn loaded_library(name: &str) -> Option<PathBuf> {
    let maps = std::fs::read_to_string("/proc/self/maps").expect("reading this process's mappings");
    let line = maps.lines().find(|line| line.contains(&format!("/{name}")))?;
    Some(line[line.find('/')?..].into())
}

/// A version of AMD's HSA runtime, as the second number after `.so` in its file's name.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Rocr(u32);

impl Rocr {
    pub const V6_0: Self = Self(12);
    pub const V6_3: Self = Self(14);
    pub const V7_0: Self = Self(18);

    /// The one that this process runs under.
    pub fn version() -> Option<Self> {
        under_rocr().then(|| {
            let path = Self::library().display().to_string();
            let minor = path.rsplit('.').nth(1).and_then(|minor| minor.parse().ok());
            Self(minor.expect("the library's name has its version"))
        })
    }

    pub fn library() -> PathBuf {
        crate::Platform::first().devices(crate::sys::CL_DEVICE_TYPE_ALL).expect("listing devices");
        loaded_library("libhsa-runtime64.so").expect("listing devices loads ROCr")
    }
}
