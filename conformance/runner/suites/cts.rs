//! The Khronos conformance test suite, from a folder of its built programs.

use std::collections::HashMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use ochre_conformance::stage::Peers;

use super::{left_out, listing};
use crate::job::{Evidence, Job, Outcome};
use crate::{Options, Result};

/// These suites are shortened with `-w`. The first three also take a reduction factor.
const LONG_SUITES: [&str; 4] = ["bruteforce", "conversions", "half", "integer_ops"];

const IMAGE_SUITES: [&str; 5] = [
    "cl_copy_images",
    "cl_fill_images",
    "cl_read_write_images",
    "image_streams",
    "samplerless_reads",
];

/// The channel types that AMD's driver has.
const CHANNEL_TYPES: [&str; 13] = [
    "CL_FLOAT",
    "CL_HALF_FLOAT",
    "CL_SIGNED_INT8",
    "CL_SIGNED_INT16",
    "CL_SIGNED_INT32",
    "CL_SNORM_INT8",
    "CL_SNORM_INT16",
    "CL_UNORM_INT8",
    "CL_UNORM_INT16",
    "CL_UNORM_INT_101010",
    "CL_UNSIGNED_INT8",
    "CL_UNSIGNED_INT16",
    "CL_UNSIGNED_INT32",
];

/// For want of an extension, the spir suite ends without a report, and the gl suite reports a pass.
const LEFT_OUT: [&str; 2] = ["cl_khr_spir is not supported on this device", "Test not run because"];

/// The arguments of each run of a suite, and what the run adds to the suite's name.
fn runs(suite: &str, options: &Options) -> Vec<(String, String)> {
    let run = |suffix: &str, arguments: &str| (suffix.to_owned(), arguments.to_owned());
    match (suite, options.reduce) {
        (_, Some(factor)) if LONG_SUITES[..3].contains(&suite) => {
            vec![run("", &format!("-w -[{factor}]"))]
        }
        _ if LONG_SUITES.contains(&suite) => vec![run("", "-w")],
        // One test builds up to 100,000 programs, and AMD's compiler gets slower with each build
        // in a process.
        ("kernel_image_methods", _) if options.amd => CHANNEL_TYPES
            .map(|name| run(&format!("-{name}"), &format!("small_images {name}")))
            .into(),
        // This suite has no option for pitches.
        ("kernel_image_methods", _) => vec![run("", "small_images")],
        _ if IMAGE_SUITES.contains(&suite) => {
            vec![run("", "small_images"), run("-pitched", "small_images use_pitches")]
        }
        ("allocations", _) => vec![run("-single", "single"), run("-multiple", "multiple")],
        _ => vec![run("", "")],
    }
}

/// The arguments that `--brief` puts after the name of a test.
fn brief_arguments(suite: &str, test: &str) -> &'static [&'static str] {
    match suite {
        "c11_atomics" => {
            &["-internalIterations", "100", "-noGlobalVariables", "-noGenericAddressSpace"]
        }
        "image_streams" if test.starts_with("3D") || test.starts_with("2Darray") => &["CL_RGBA"],
        "thread_dimensions" if test == "full_3d_explicit_local" => &["-n", "256"],
        _ => &[],
    }
}

/// The conversions suite lists a single test, which takes the names of conversions as arguments.
/// This splits it into one job for each pair of types.
fn conversions() -> Vec<(String, Vec<String>)> {
    const TYPES: [&str; 11] = [
        "uchar", "char", "ushort", "short", "uint", "int", "ulong", "long", "half", "float",
        "double",
    ];
    let pair = |to: usize, from: &str| {
        let saturations = if to < 8 { &["", "_sat"][..] } else { &[""] };
        let variants = |saturation| {
            ["", "_rte", "_rtp", "_rtn", "_rtz"]
                .map(|mode| format!("{}{saturation}{mode}_{from}", TYPES[to]))
        };
        (format!("{}_{from}", TYPES[to]), saturations.iter().flat_map(variants).collect())
    };
    (0..TYPES.len()).flat_map(|to| TYPES.map(|from| pair(to, from))).collect()
}

/// Each test's name, and the arguments that choose it.
fn tests(suite: &str, program: &Path) -> Result<Vec<(String, Vec<String>)>> {
    if suite == "conversions" {
        return Ok(conversions());
    }
    let listing = listing(Command::new(program).arg("--list"))?;
    Ok(listing
        .lines()
        .filter_map(|line| line.strip_prefix('\t'))
        .map(|name| (name.into(), vec![name.into()]))
        .collect())
}

fn judge(evidence: &Evidence) -> Outcome {
    #[derive(serde::Deserialize)]
    struct Report {
        results: HashMap<String, String>,
    }
    let results = serde_json::from_str::<Report>(&evidence.report)
        .map(|report| report.results)
        .unwrap_or_default();
    let any = |verdict: &str| results.values().any(|result| result == verdict);
    let has_left_out = LEFT_OUT.iter().any(|words| evidence.log.contains(words));
    if !evidence.status.success() || (results.is_empty() && !has_left_out) || any("fail") {
        Outcome::Failed
    } else if any("pass") && !has_left_out {
        Outcome::Passed
    } else {
        Outcome::Skipped
    }
}

fn programs(folder: &Path) -> Result<Vec<PathBuf>> {
    let pattern = format!(
        "{}/**/test_*",
        glob::Pattern::escape(&std::path::absolute(folder)?.to_string_lossy())
    );
    let is_program = |path: &PathBuf| {
        path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o100 != 0)
    };
    let programs: Vec<_> = glob::glob(&pattern)?.flatten().filter(is_program).collect();
    if programs.is_empty() {
        Err(format!("{} holds no CTS program", folder.display()).into())
    } else {
        Ok(programs)
    }
}

/// The command that starts one of the CTS's programs on the driver under test.
fn start(options: &Options, program: &Path) -> Command {
    if program.ends_with("test_gl") {
        let mut command = options.on_ochre(&[], "xvfb-run");
        command.arg("--auto-servernum").arg(program);
        return command;
    }
    let Some(peers) = options.peers.as_deref().filter(|_| options.amd).map(Peers::new) else {
        return options.on_ochre(&[], program);
    };
    // The peer's script chooses AMD's driver only if no other has been chosen.
    let mut command = options.on_ochre(&[], "env");
    command.args(["-u", "OCL_ICD_VENDORS"]).arg(peers.with_rocm7()).arg(program);
    command
}

pub fn jobs(options: &Options) -> Result<Vec<Job>> {
    let Some(folder) = &options.cts else { return left_out("the Khronos CTS", "CTS=DIR") };
    let mut jobs = Vec::new();
    for program in programs(folder)? {
        let file = program.file_name().unwrap_or_default().to_string_lossy();
        let suite = file.trim_start_matches("test_");
        let tests = tests(suite, &program)?;
        for (suffix, flags) in runs(suite, options) {
            jobs.extend(tests.iter().map(|(test, choice)| {
                let mut command = start(options, &program);
                // The compiler suite finds its headers in the working directory.
                command
                    .args(flags.split_whitespace())
                    .args(choice)
                    .current_dir(program.with_file_name("."));
                command.args(if options.brief { brief_arguments(suite, test) } else { &[] });
                let report_variable = Some("CL_CONFORMANCE_RESULTS_FILENAME");
                Job { name: format!("cts/{suite}{suffix}/{test}"), command, report_variable, judge }
            }));
        }
    }
    Ok(jobs)
}
