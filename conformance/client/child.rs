//! Runs part of a test in a process of its own: for other settings, for faults, and to see its
//! output.

use std::ffi::OsStr;
use std::io::{Read, Seek};
use std::os::unix::ffi::OsStrExt;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use wait_timeout::ChildExt;

const ROLE: &str = "OCHRE_TEST_CHILD";
const TIME_LIMIT: Duration = Duration::from_secs(300);
const START: &str = "\n[the child's part starts]\n";

/// The command that starts this program again, through the same dynamic linker if one was named.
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

/// Runs a command, and stops it at the time limit. It then has no status.
pub fn output_within(command: &mut Command, limit: Duration) -> (Option<ExitStatus>, Output) {
    let files = [(); 2].map(|()| tempfile::tempfile().expect("creating a temporary file"));
    let [stdout, stderr] = files.each_ref().map(|file| file.try_clone().expect("sharing a file"));
    let mut child = command.stdout(stdout).stderr(stderr).spawn().expect("starting a process");
    let status = child.wait_timeout(limit).expect("waiting for a process");
    child.kill().and_then(|()| child.wait()).expect("stopping a process");
    let [stdout, stderr] = files.map(|mut file| {
        let mut bytes = Vec::new();
        file.rewind()
            .and_then(|()| file.read_to_end(&mut bytes))
            .expect("reading a process's output");
        String::from_utf8_lossy(&bytes).into_owned()
    });
    (status, Output { stdout, stderr })
}

/// Call this first in a test that starts a [`Child`]. In the child, it runs `body` and exits.
pub fn in_child(body: impl FnOnce()) {
    if std::env::var_os(ROLE).is_some() {
        print!("{START}");
        body();
        std::process::exit(0);
    }
}

/// Runs the whole of a test in a process of its own, with these environment variables.
#[track_caller]
pub fn isolated(environment: &[(&str, &str)], body: impl FnOnce()) -> Output {
    in_child(body);
    environment.iter().fold(Child::default(), |child, (name, value)| child.env(name, value)).run()
}

impl Default for Child {
    fn default() -> Self {
        let thread = std::thread::current();
        let mut command = this_program();
        command
            .args(["--exact", "--nocapture", thread.name().expect("a test's thread has its name")])
            .env(ROLE, "1");
        Self(command)
    }
}

impl Child {
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.0.env(name, value);
        self
    }

    /// Gives the child these emulated GPUs, under the front that this process uses.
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
