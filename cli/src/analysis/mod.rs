//! `ochre run --check` and `ochre run --profile`: runs the command, reads its journal, and reports.

mod check;
mod child;
mod kernels;
mod profile;
mod table;

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use ochre_analysis::journal::{Entry, Record};
use ochre_analysis::{Analysis, TIME_LIMIT_VARIABLE};

use crate::Result;
use check::Check;
use kernels::Kernels;
use profile::Profile;

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("analysis").args(["check", "profile"])))]
pub struct AnalysisFlags {
    /// Report the kernels' mistakes, such as bad accesses and races, and fail if there are any
    #[arg(long)]
    check: bool,
    /// End with a table of the kernels and transfers and, on the emulator, of their source lines
    #[arg(long)]
    profile: bool,
    /// With --check on the emulator, stop a launch after this time and say where its waves are
    #[arg(long, value_name = "SECONDS", requires = "check", conflicts_with = "profile")]
    #[arg(value_parser = seconds)]
    time_limit: Option<f64>,
    /// Also write the report of --check or --profile as JSON
    #[arg(long, value_name = "FILE", requires = "analysis")]
    json: Option<PathBuf>,
}

fn seconds(text: &str) -> std::result::Result<f64, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| *seconds > 0.0 && *seconds <= 1e9);
    seconds.ok_or("it is not a number of seconds above 0 and up to 1e9")
}

/// What an analysis makes of the journal.
trait Reader {
    fn read(&mut self, process: u32, entry: Entry, kernels: &mut Kernels);
    fn report(self: Box<Self>, kernels: &mut Kernels) -> Result<Report>;
}

struct Report {
    text: String,
    json: serde_json::Value,
    is_failure: bool,
}

impl AnalysisFlags {
    pub fn chosen(&self) -> Option<Analysis> {
        self.check.then_some(Analysis::Check).or(self.profile.then_some(Analysis::Profile))
    }

    pub fn run(
        &self,
        analysis: Analysis,
        mut command: Command,
        is_emulated: bool,
    ) -> Result<ExitCode> {
        if self.time_limit.is_some() && !is_emulated {
            return Err("--time-limit needs the emulator; add --gpu".into());
        }
        let create = |path: &PathBuf| {
            File::create(path).map_err(|error| format!("cannot write {}: {error}", path.display()))
        };
        let json_file = self.json.as_ref().map(create).transpose()?;
        let folder = tempfile::Builder::new().prefix("ochre-run-").tempdir();
        let folder = folder.map_err(|error| format!("cannot make a temporary folder: {error}"))?;
        for variable in
            Analysis::ALL.map(Analysis::variable).into_iter().chain([TIME_LIMIT_VARIABLE])
        {
            command.env_remove(variable);
        }
        command.env(analysis.variable(), std::path::absolute(folder.path())?);
        command.envs(self.time_limit.map(|limit| (TIME_LIMIT_VARIABLE, limit.to_string())));

        let mut kernels = Kernels::new(folder.path());
        let mut reader: Box<dyn Reader> = match analysis {
            Analysis::Check => Box::new(Check::new(self.time_limit, is_emulated)),
            Analysis::Profile => Box::<Profile>::default(),
        };
        let status = child::run(&mut command, folder.path(), |line| match Record::parse(line) {
            Ok(Record { process, entry: Entry::Kernel { kernel, name, code, base } }) => {
                kernels.add((process, kernel), name, code, base)
            }
            Ok(Record { process, entry }) => reader.read(process, entry, &mut kernels),
            Err(_) => {
                reader.read(0, Entry::Gap("part of the report is damaged".into()), &mut kernels)
            }
        })?;
        let status = match status {
            Ok(status) => status,
            Err(error) => return Ok(crate::run::failure_to_start(&command, &error)),
        };

        let Report { text, json, is_failure } = reader.report(&mut kernels)?;
        // Names and source lines come from the program, so control characters must not reach the
        // terminal.
        let text = text.replace(|c: char| c.is_control() && c != '\n' && c != '\t', "\u{fffd}");
        let _ = std::io::stderr().write_all(text.as_bytes());
        if let Some(mut file) = json_file {
            writeln!(file, "{json:#}")
                .map_err(|error| format!("cannot write the JSON: {error}"))?;
        }
        Ok(ExitCode::from(if status == 0 { is_failure.into() } else { status }))
    }
}

/// Such as "1 launch" or "2 launches".
fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}
