//! What `ochre selftest` runs: a verdict on each device, and a report to paste into a bug.
//!
//! Each check has a process of its own, so that a hang or a GPU fault spoils only that check.

mod hardware;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::Parser;
use ochre_conformance::child::{output_within, this_program};
use ochre_conformance::sys::*;
use ochre_conformance::table::duration;
use ochre_conformance::workloads::{Benchmark, Session, host, kernels, transfers};
use ochre_conformance::{Device, Platform};

const CHECK_LIMIT: Duration = Duration::from_secs(20);
/// Once a device has had this long, its remaining checks are not started.
const DEVICE_LIMIT: Duration = Duration::from_secs(60);

#[derive(Parser)]
struct Options {
    /// Run one check in this process, and print its seconds
    #[arg(long)]
    check: Option<String>,
    #[arg(long, default_value_t = 0)]
    device: usize,
}

/// All the checks, with the simplest first.
fn checks() -> impl Iterator<Item = &'static Benchmark> {
    [host::HOST_COSTS, hardware::CHECKS, transfers::TRANSFERS, kernels::KERNELS]
        .into_iter()
        .flatten()
}

/// Runs one check in a new process. Returns its seconds, or the start of what it printed.
fn run_check(name: &str, device: usize) -> Result<f64, String> {
    let mut command = this_program();
    command.args(["--check", name, "--device", &device.to_string()]).env("RUST_BACKTRACE", "0");
    command.env("OCHRE_LOG", std::env::var_os("OCHRE_LOG").unwrap_or("warn".into()));
    let (status, output) = output_within(&mut command, CHECK_LIMIT);
    let printed = if name == hardware::PRINTF { hardware::PRINTED } else { "" };
    let seconds = output.stdout.strip_prefix(printed).and_then(|rest| rest.trim_end().parse().ok());
    seconds.filter(|_| status.is_some_and(|status| status.success())).ok_or_else(|| {
        let ending =
            status.map_or(format!("no end after {CHECK_LIMIT:?}"), |status| status.to_string());
        let lines =
            output.stdout.lines().chain(output.stderr.lines()).filter(|line| !line.is_empty());
        lines.take(12).fold(ending, |report, line| format!("{report}\n      {line:.300}"))
    })
}

fn describe_system() {
    let read = |path| std::fs::read_to_string(path).unwrap_or_default();
    let field = |path, name: &str| {
        read(path).lines().find_map(|line| Some(line.strip_prefix(name)?.to_owned()))
    };
    let system = field("/etc/os-release", "PRETTY_NAME=").unwrap_or_default();
    let processor = field("/proc/cpuinfo", "model name\t: ").unwrap_or_default();
    println!(
        "System: {}, Linux {}, {processor}",
        system.trim_matches('"'),
        read("/proc/sys/kernel/osrelease").trim()
    );
    for (name, value) in std::env::vars_os() {
        if ["OCHRE_", "HSA_", "ROCR_"]
            .iter()
            .any(|prefix| name.to_string_lossy().starts_with(prefix))
        {
            println!("Setting: {}={}", name.display(), value.display());
        }
    }
}

fn describe(device: Device) -> ochre_conformance::Result<String> {
    Ok(format!(
        "{}, {} compute units, {} MiB, driver {}",
        device.info(CL_DEVICE_NAME)?.text(),
        device.info(CL_DEVICE_MAX_COMPUTE_UNITS)?.value::<u32>(),
        device.info(CL_DEVICE_GLOBAL_MEM_SIZE)?.value::<u64>() >> 20,
        device.info(CL_DRIVER_VERSION)?.text(),
    ))
}

/// Runs and reports every check on one device. Returns the number that did not pass.
fn test_device(index: usize, device: Device) -> usize {
    println!(
        "\nDevice {index}: {}",
        describe(device).unwrap_or_else(|error| format!("cannot be queried: {error}"))
    );
    let started = Instant::now();
    let mut failures = 0;
    for check in checks() {
        let outcome = if started.elapsed() < DEVICE_LIMIT {
            run_check(check.name, index)
        } else {
            Err("not run, for lack of time".into())
        };
        match outcome {
            Ok(seconds) => println!("  ok    {:<13} {:>9}", check.name, duration(seconds)),
            Err(report) => {
                println!("  FAIL  {:<13} {report}", check.name);
                failures += 1;
            }
        }
    }
    failures
}

fn main() -> ExitCode {
    let options = Options::parse();
    if let Some(check) = checks().find(|check| Some(check.name) == options.check.as_deref()) {
        println!("{}", (check.measure)(&Session::new(options.device, true, false)).as_secs_f64());
        return ExitCode::SUCCESS;
    }
    describe_system();
    let Ok(devices) =
        Platform::all().and_then(|platforms| platforms[0].devices(CL_DEVICE_TYPE_ALL))
    else {
        println!("\nFAILED: Ochre shows no device. `ochre doctor` says why.");
        return ExitCode::FAILURE;
    };
    let failures: usize =
        devices.iter().enumerate().map(|(index, device)| test_device(index, *device)).sum();
    let total = devices.len() * checks().count();
    if failures > 0 {
        println!(
            "\nFAILED: {failures} of {total} checks. Please paste all of this report into a bug."
        );
        return ExitCode::FAILURE;
    }
    println!("\nPASSED: all {total} checks gave the right results.");
    ExitCode::SUCCESS
}
