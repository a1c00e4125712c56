//! Runs seeded random code on every device of the first platform, and compares it with the host's
//! answers.

mod functions;
mod kernels;

use std::process::ExitCode;

use clap::Parser;
use functions::Hunter;
use kernels::{GROUP, ITEMS, RandomKernel, VARIABLES};
use ochre_conformance::sys::CL_DEVICE_TYPE_ALL;
use ochre_conformance::{Platform, Range, Rig};

#[derive(Parser)]
#[command(about = "Check random OpenCL C against the host's arithmetic")]
struct Options {
    /// The first seed
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How many large kernels to run, of integer arithmetic, control flow and local memory
    #[arg(long, default_value_t = 100)]
    count: u64,
    /// Run this many small functions instead, of every arithmetic type, and reduce those that are
    /// wrong
    #[arg(long, conflicts_with_all = ["count", "groups"])]
    functions: Option<u64>,
    /// How many of the wrong functions to reduce
    #[arg(long, default_value_t = 10)]
    reduce: usize,
    /// Work-groups in each launch. The emulator interprets a few, and compiles the kernel for
    /// thousands
    #[arg(long, default_value_t = 2)]
    groups: usize,
    /// Build options
    #[arg(long, default_value = "", allow_hyphen_values = true)]
    options: String,
    /// Print each program
    #[arg(long)]
    show: bool,
}

/// Describes the first work-item whose results are wrong.
fn difference(rig: &Rig, random: &RandomKernel, options: &Options) -> Option<String> {
    let kernel = rig.kernel_with(&random.source, &format!("-w {}", options.options));
    let out = rig.zeros::<[u32; VARIABLES]>(options.groups * ITEMS);
    let input = rig.upload(&random.input);
    rig.launch(
        &kernel,
        &[&out, &input],
        Range::new([options.groups * GROUP[0], GROUP[1], GROUP[2]]).local(GROUP),
    );
    let results = rig.download::<[u32; VARIABLES]>(&out);
    let (item, (got, want)) =
        results.iter().zip(random.output.iter().cycle()).enumerate().find(|(_, (a, b))| a != b)?;
    Some(format!("item {item} has {got:x?}, not {want:x?}"))
}

/// Returns how many runs were wrong.
fn run_kernels(rigs: &[Rig], options: &Options) -> usize {
    let mut failures = 0;
    for seed in (options.seed..).take(options.count as usize) {
        let random = RandomKernel::new(seed);
        if options.show {
            println!("// Seed {seed}\n{}", random.source);
        }
        for rig in rigs {
            if let Some(difference) = difference(rig, &random, options) {
                eprintln!("seed {seed} on {}: {difference}", rig.device.name());
                failures += 1;
            }
        }
    }
    failures
}

/// Returns how many runs were wrong.
fn run_functions(rigs: &[Rig], options: &Options, count: u64) -> usize {
    const FUNCTIONS_PER_PROGRAM: usize = 100;
    let hunters: Vec<_> =
        rigs.iter().map(|rig| (rig.device.name(), Hunter::new(rig, &options.options))).collect();
    let mut failures = 0;
    let end = options.seed + count;
    for first in (options.seed..end).step_by(FUNCTIONS_PER_PROGRAM) {
        let batch: Vec<_> =
            (first..end).take(FUNCTIONS_PER_PROGRAM).map(functions::function).collect();
        if options.show {
            println!("// Seeds from {first}\n{}", functions::program(&batch));
        }
        for (device, hunter) in &hunters {
            for ((seed, function), fault) in (first..).zip(&batch).zip(hunter.faults(&batch)) {
                let Some(fault) = fault else { continue };
                eprintln!("seed {seed} on {device}: {fault}");
                failures += 1;
                if failures <= options.reduce {
                    let (source, fault) = hunter.reduce(function.clone());
                    let fault = fault.unwrap_or("it is wrong only among other kernels".into());
                    println!("/* Seed {seed} on {device}, reduced: {fault} */\n{source}");
                }
            }
        }
    }
    failures
}

fn main() -> ExitCode {
    let options = Options::parse();
    let devices = Platform::first().devices(CL_DEVICE_TYPE_ALL).expect("the platform has a device");
    let rigs: Vec<_> = devices.iter().map(|&device| Rig::on(&[device])).collect();
    let failures = match options.functions {
        Some(count) => run_functions(&rigs, &options, count),
        None => run_kernels(&rigs, &options),
    };
    eprintln!(
        "{failures} of {} runs were wrong",
        options.functions.unwrap_or(options.count) as usize * rigs.len()
    );
    if failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
