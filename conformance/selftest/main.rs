//! What `ochre selftest` runs: a verdict on each device, and a report to paste into a bug.
//!
//! Each check has a process of its own, so that a hang or a GPU fault spoils only that check.

mod atomics;
mod families;
mod hardware;
mod images;
mod memory;
mod placement;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::Parser;
use ochre_conformance::child::{output_within, this_program};
use ochre_conformance::sys::*;
use ochre_conformance::table::duration;
use ochre_conformance::workloads::{Benchmark, Session, host, kernels, transfers};
use ochre_conformance::{Device, Platform, Rig};

const CHECK_LIMIT: Duration = Duration::from_secs(20);
/// Once a device has had this long, its remaining checks are not started.
const DEVICE_LIMIT: Duration = Duration::from_secs(120);

#[derive(Parser)]
struct Options {
    /// Run one check in this process, and print its seconds or what it needs
    #[arg(long)]
    check: Option<String>,
    #[arg(long, default_value_t = 0)]
    device: usize,
    /// The devices are emulated, though the machine has an AMD GPU
    #[arg(long)]
    leaves_gpu_untested: bool,
}

/// A check that panics if a result is wrong.
struct Check {
    name: &'static str,
    run: fn(&Rig) -> Coverage,
}

impl Check {
    const fn new(name: &'static str, run: fn(&Rig) -> Coverage) -> Self {
        Self { name, run }
    }
}

enum Coverage {
    Checked,
    /// The check does not apply, because the machine lacks this.
    Needs(&'static str),
}

/// A check prints this, or else its seconds.
const NEEDS: &str = "needs ";

/// Compares long slices, and reports only the first difference.
#[track_caller]
fn same<T: PartialEq + std::fmt::Debug>(got: &[T], expected: &[T]) {
    assert_eq!(got.len(), expected.len(), "lengths");
    for (index, (got, expected)) in got.iter().zip(expected).enumerate() {
        assert_eq!(got, expected, "at {index}");
    }
}

fn own_checks() -> impl Iterator<Item = &'static Check> {
    [hardware::CHECKS, atomics::CHECKS, placement::CHECKS, images::CHECKS, families::CHECKS]
        .into_iter()
        .flatten()
}

fn benchmarks() -> impl Iterator<Item = &'static Benchmark> {
    [host::HOST_COSTS, transfers::TRANSFERS, kernels::KERNELS].into_iter().flatten()
}

/// The names of all the checks, with the simplest first.
fn names() -> impl Iterator<Item = &'static str> {
    let (simplest, others) = (host::HOST_COSTS.len(), || benchmarks().map(|check| check.name));
    let own = own_checks().map(|check| check.name);
    others().take(simplest).chain(own).chain(others().skip(simplest))
}

fn run_here(name: &str, device: usize) {
    let session = Session::new(device, true, false);
    let mut coverage = Coverage::Checked;
    let time = match own_checks().find(|check| check.name == name) {
        Some(check) => session.once(|| coverage = (check.run)(session.rig())),
        None => {
            let benchmark = benchmarks().find(|benchmark| benchmark.name == name);
            (benchmark.expect("there is a check of that name").measure)(&session)
        }
    };
    match coverage {
        Coverage::Checked => println!("{}", time.as_secs_f64()),
        Coverage::Needs(what) => println!("{NEEDS}{what}"),
    }
}

enum Outcome {
    Passed {
        seconds: f64,
    },
    Skipped(String),
    /// How it ended, and the start of what it printed.
    Failed(String),
}

fn run_in_child(name: &str, device: usize) -> Outcome {
    let mut command = this_program();
    command.args(["--check", name, "--device", &device.to_string()]).env("RUST_BACKTRACE", "0");
    command.env("OCHRE_LOG", std::env::var_os("OCHRE_LOG").unwrap_or("warn".into()));
    let (status, output) = output_within(&mut command, CHECK_LIMIT);
    let printed = if name == hardware::PRINTF { hardware::PRINTED } else { "" };
    if status.is_some_and(|status| status.success())
        && let Some(result) = output.stdout.trim_end().strip_prefix(printed)
    {
        if let Ok(seconds) = result.parse() {
            return Outcome::Passed { seconds };
        } else if result.starts_with(NEEDS) {
            return Outcome::Skipped(result.into());
        }
    }
    let ending =
        status.map_or(format!("no end after {CHECK_LIMIT:?}"), |status| status.to_string());
    let lines = output.stdout.lines().chain(output.stderr.lines()).filter(|line| !line.is_empty());
    Outcome::Failed(
        lines.take(12).fold(ending, |report, line| format!("{report}\n      {line:.300}")),
    )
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
        if ["OCHRE_", "HSA_", "ROCR_", "ROCM_", "GPU_"]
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

#[derive(Default)]
struct Tally {
    passed: usize,
    failed: usize,
}

/// Runs and reports every check on one device.
fn test_device(index: usize, device: Device, tally: &mut Tally) {
    println!(
        "\nDevice {index}: {}",
        describe(device).unwrap_or_else(|error| format!("cannot be queried: {error}"))
    );
    let started = Instant::now();
    for name in names() {
        let outcome = if started.elapsed() < DEVICE_LIMIT {
            run_in_child(name, index)
        } else {
            Outcome::Failed("not run, for lack of time".into())
        };
        match outcome {
            Outcome::Passed { seconds } => {
                println!("  ok    {name:<13} {:>9}", duration(seconds));
                tally.passed += 1;
            }
            Outcome::Skipped(reason) => println!("  skip  {name:<13} {reason}"),
            Outcome::Failed(report) => {
                println!("  FAIL  {name:<13} {report}");
                tally.failed += 1;
            }
        }
    }
}

fn main() -> ExitCode {
    let options = Options::parse();
    if let Some(name) = &options.check {
        run_here(name, options.device);
        return ExitCode::SUCCESS;
    }
    describe_system();
    let Ok(devices) =
        Platform::all().and_then(|platforms| platforms[0].devices(CL_DEVICE_TYPE_ALL))
    else {
        println!("\nFAILED: Ochre shows no device. `ochre doctor` says why.");
        return ExitCode::FAILURE;
    };
    let mut tally = Tally::default();
    for (index, device) in devices.into_iter().enumerate() {
        test_device(index, device, &mut tally);
    }
    let (failures, total) = (tally.failed, tally.passed + tally.failed);
    if failures > 0 {
        println!(
            "\nFAILED: {failures} of {total} checks. Please paste all of this report into a bug."
        );
        return ExitCode::FAILURE;
    }
    if options.leaves_gpu_untested {
        println!("\nEMULATED: all {total} checks gave the right results, but not on the real GPU.");
    } else {
        println!("\nPASSED: all {total} checks gave the right results.");
    }
    ExitCode::SUCCESS
}
