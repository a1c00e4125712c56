//! Runs part of a test in a process of its own: for other settings, for faults, and to see its output.

use std::ffi::OsStr;
use std::io::{Read, Seek};
use std::os::unix::ffi::OsStrExt;
use std::process::Command;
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
        command.args(["--exact", "--nocapture", thread.name().expect("a test's thread has its name")]).env(ROLE, "1");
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
        let files = [(); 2].map(|()| tempfile::tempfile().expect("creating a temporary file"));
        let [stdout, stderr] = files.each_ref().map(|file| file.try_clone().expect("sharing a file"));
        let mut child = self.0.stdout(stdout).stderr(stderr).spawn().expect("starting the child");
        if child.wait_timeout(TIME_LIMIT).expect("waiting for the child").is_none() {
            child.kill().expect("stopping a child that hangs");
        }
        let status = child.wait().expect("waiting for the child");
        let [stdout, stderr] = files.map(|mut file| {
            let mut bytes = Vec::new();
            file.rewind().and_then(|()| file.read_to_end(&mut bytes)).expect("reading the child's output");
            String::from_utf8_lossy(&bytes).into_owned()
        });
        match stdout.split_once(START) {
            Some((_, stdout)) if status.success() => Output { stdout: stdout.into(), stderr },
            _ => panic!("the child ended with {status}\n{stdout}\n{stderr}"),
        }
    }
}

/// Whether the emulated GPUs stand under AMD's HSA runtime (`ochre run --rocr`).
pub fn under_rocr() -> bool {
    std::env::var_os("OCHRE_KFD_GPUS").is_some()
}
