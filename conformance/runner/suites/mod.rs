//! The suites, each as a list of jobs.

mod applications;
mod cts;
mod own;
mod piglit;

use std::process::Command;

use crate::job::Job;
use crate::{Options, Result};

type Group = fn(&Options) -> Result<Vec<Job>>;

const GROUPS: [(&str, Group); 6] = [
    ("piglit", piglit::jobs),
    ("cts", cts::jobs),
    ("api", own::api_jobs),
    ("soak", own::soak_jobs),
    ("random", own::random_jobs),
    ("applications", applications::jobs),
];

pub fn all(options: &Options) -> Result<Vec<Job>> {
    let wanted = GROUPS.into_iter().filter(|(name, _)| options.wants_some_of(name));
    let groups: Result<Vec<_>> = wanted.map(|(_, jobs)| jobs(options)).collect();
    Ok(groups?.into_iter().flatten().collect())
}

/// Runs a command that lists tests, and returns what it prints.
fn listing(command: &mut Command) -> Result<String> {
    let output = command.output().map_err(|error| format!("cannot start {command:?}: {error}"))?;
    if !output.status.success() {
        return Err(
            format!("{command:?} failed: {}", String::from_utf8_lossy(&output.stderr)).into()
        );
    }
    Ok(String::from_utf8(output.stdout)?)
}

/// Tells the user that a group cannot run, and gives no jobs.
fn left_out(what: &str, needs: &str) -> Result<Vec<Job>> {
    eprintln!("Left out: {what}, for want of {needs}.");
    Ok(Vec::new())
}
