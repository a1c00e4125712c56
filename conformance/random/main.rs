//! Runs seeded random kernels on every device of the first platform, and compares them with the host's answers.

mod program;

use std::process::ExitCode;

use clap::Parser;
use ochre_conformance::sys::CL_DEVICE_TYPE_ALL;
use ochre_conformance::{Platform, Range, Rig};
use program::{GROUP, ITEMS, RandomKernel, VARIABLES};

#[derive(Parser)]
#[command(about = "Check random kernels of integer arithmetic, control flow and local memory against the host")]
struct Options {
    /// The first seed
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How many kernels to run
    #[arg(long, default_value_t = 100)]
    count: u64,
    /// Work-groups in each launch. The emulator interprets a few, and compiles the kernel for thousands
    #[arg(long, default_value_t = 2)]
    groups: usize,
    /// Build options
    #[arg(long, default_value = "", allow_hyphen_values = true)]
    options: String,
    /// Print each kernel
    #[arg(long)]
    show: bool,
}

/// Describes the first work-item whose results are wrong.
fn difference(rig: &Rig, random: &RandomKernel, options: &Options) -> Option<String> {
    let kernel = rig.kernel_with(&random.source, &format!("-w {}", options.options));
    let (out, input) = (rig.zeros::<[u32; VARIABLES]>(options.groups * ITEMS), rig.upload(&random.input));
    rig.launch(&kernel, &[&out, &input], Range::new([options.groups * GROUP[0], GROUP[1], GROUP[2]]).local(GROUP));
    let results = rig.download::<[u32; VARIABLES]>(&out);
    let (item, (got, want)) =
        results.iter().zip(random.output.iter().cycle()).enumerate().find(|(_, (a, b))| a != b)?;
    Some(format!("item {item} has {got:x?}, not {want:x?}"))
}

fn main() -> ExitCode {
    let options = Options::parse();
    let devices = Platform::first().devices(CL_DEVICE_TYPE_ALL).expect("the platform has a device");
    let rigs: Vec<_> = devices.iter().map(|&device| Rig::on(&[device])).collect();
    let mut failures = 0;
    for seed in (options.seed..).take(options.count as usize) {
        let random = RandomKernel::new(seed);
        if options.show {
            println!("// Seed {seed}\n{}", random.source);
        }
        for rig in &rigs {
            if let Some(difference) = difference(rig, &random, &options) {
                eprintln!("seed {seed} on {}: {difference}", rig.device.name());
                failures += 1;
            }
        }
    }
    eprintln!("{failures} of {} runs were wrong", options.count as usize * rigs.len());
    if failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
