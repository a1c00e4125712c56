//! Unmodified applications, each driven by a script.
//!
//! `SCRIPT --list` names its tests and `SCRIPT TEST` runs one. Either exits with 77 if the
//! application is absent.

use std::process::Command;

use super::left_out;
use crate::job::{Evidence, Job, Outcome};
use crate::{Options, Result};

const SKIPPED: i32 = 77;

/// Several applications fall back to their own CPU code without a word, so Ochre's trace must show
/// a kernel.
fn judge(evidence: &Evidence) -> Outcome {
    match evidence.status.code() {
        Some(0) if evidence.report.contains(r#""cat":"kernel""#) => Outcome::Passed,
        Some(SKIPPED) => Outcome::Skipped,
        _ => Outcome::Failed,
    }
}

pub fn jobs(options: &Options) -> Result<Vec<Job>> {
    let Ok(scripts) = std::fs::read_dir(&options.applications) else {
        return left_out("the applications", "their scripts");
    };
    let mut jobs = Vec::new();
    for script in scripts {
        let script = script?.path();
        let application = script.file_stem().unwrap_or_default().to_string_lossy();
        let listing = Command::new(&script).arg("--list").output()?;
        if !listing.status.success() {
            left_out(
                &application,
                String::from_utf8_lossy(&listing.stderr).lines().last().unwrap_or_default(),
            )?;
            continue;
        }
        for test in String::from_utf8(listing.stdout)?.split_whitespace() {
            let mut command = options.on_ochre(&[], &script);
            command.arg(test);
            let name = format!("applications/{application}/{test}");
            jobs.push(Job { name, command, report_variable: Some("OCHRE_TRACE"), judge });
        }
    }
    Ok(jobs)
}
