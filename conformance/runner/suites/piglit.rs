//! piglit's `cl` profile, from Debian's package.

use std::path::Path;
use std::process::Command;

use super::{left_out, listing};
use crate::job::{Evidence, Job, Outcome};
use crate::{Options, Result};

const PIGLIT: &str = "/usr/bin/piglit";

fn judge(evidence: &Evidence) -> Outcome {
    let verdict =
        evidence.log.lines().rev().find_map(|line| line.strip_prefix(r#"PIGLIT: {"result": ""#));
    match verdict
        .and_then(|verdict| verdict.split('"').next())
        .filter(|_| evidence.status.success())
    {
        Some("pass") => Outcome::Passed,
        Some("skip") => Outcome::Skipped,
        _ => Outcome::Failed,
    }
}

pub fn jobs(options: &Options) -> Result<Vec<Job>> {
    if !Path::new(PIGLIT).exists() {
        return left_out("piglit", "the piglit package");
    }
    let format = ["print-cmd", "cl", "--format", "{name}\t{command}"];
    let listing = listing(Command::new("/usr/bin/python3").arg(PIGLIT).args(format))?;
    let job = |line: &str| {
        let (name, command) = line.split_once('\t')?;
        let mut words = command.split(' ');
        let program = Path::new(PIGLIT).with_file_name(words.next()?);
        let root = program.parent()?.parent()?;
        let mut command = options.on_ochre(&[], &program);
        command.args(words).current_dir(root).env("PIGLIT_SOURCE_DIR", root);
        Some(Job {
            name: format!("piglit/{}", name.replace('@', "/")),
            command,
            report_variable: None,
            judge,
        })
    };
    let mut jobs: Vec<_> = listing.lines().filter_map(job).collect();
    jobs.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(jobs)
}
