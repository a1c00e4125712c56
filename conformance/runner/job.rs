//! One test, in a process of its own.

use std::fs::{self, File};
use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use ochre_conformance::spirv::{PRODUCER_VARIABLE, built_only_spirv};
use serde::{Deserialize, Serialize};
use wait_timeout::ChildExt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Passed,
    Failed,
    TimedOut,
    Skipped,
}

/// What a test left behind, from which its suite decides the outcome.
pub struct Evidence {
    pub status: ExitStatus,
    /// Standard output and standard error.
    pub log: String,
    /// The file that [`Job::report_variable`] named, if the test wrote it.
    pub report: String,
}

pub struct Job {
    /// `group/suite/test`.
    pub name: String,
    pub command: Command,
    /// The environment variable that tells the test where to write a report.
    pub report_variable: Option<&'static str>,
    pub judge: fn(&Evidence) -> Outcome,
}

/// The `group/suite` part of a test's name.
pub fn suite_of(name: &str) -> &str {
    name.match_indices('/').take(2).last().map_or(name, |(end, _)| &name[..end])
}

pub fn by_exit_status(evidence: &Evidence) -> Outcome {
    if evidence.status.success() { Outcome::Passed } else { Outcome::Failed }
}

fn read_text(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

impl Job {
    pub fn suite(&self) -> &str {
        suite_of(&self.name)
    }

    fn is_for_spirv(&self) -> bool {
        self.command.get_envs().any(|(name, _)| name == PRODUCER_VARIABLE)
    }

    /// Runs the test with its output in the file `log`. Whatever it started is stopped with it.
    pub fn run(mut self, limit: Duration, log: &Path) -> io::Result<Outcome> {
        let scratch = tempfile::tempdir()?;
        let report = scratch.path().join("report");
        let output = File::create(log)?;
        let command = self.command.envs(self.report_variable.map(|variable| (variable, &report)));
        command
            .env("TMPDIR", scratch.path())
            .stdin(Stdio::null())
            .stdout(output.try_clone()?)
            .stderr(output);
        let die_with_runner = || {
            // SAFETY: the call takes no pointers.
            unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) };
            Ok(())
        };
        // SAFETY: the closure makes one system call, which is safe after a fork.
        let mut child = unsafe { command.process_group(0).pre_exec(die_with_runner) }.spawn()?;
        let status = child.wait_timeout(limit)?;
        // SAFETY: the call takes no pointers.
        unsafe { libc::killpg(child.id() as libc::pid_t, libc::SIGKILL) };
        child.wait()?;
        let Some(status) = status else { return Ok(Outcome::TimedOut) };
        let evidence = Evidence { status, log: read_text(log), report: read_text(&report) };
        let outcome = match (self.judge)(&evidence) {
            Outcome::Passed if self.is_for_spirv() && !built_only_spirv(&evidence.log) => {
                Outcome::Skipped
            }
            outcome => outcome,
        };
        if outcome == Outcome::Failed {
            fs::write(log, format!("{}\n{status}: {:?}\n", evidence.log, self.command))?;
        }
        Ok(outcome)
    }
}
