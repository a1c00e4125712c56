//! `ochre selftest`: starts the self-test, which is an OpenCL application like any other.

use std::process::ExitCode;

use ochre_runtime::discovery::Survey;

use crate::Result;
use crate::doctor::real_gpus;
use crate::run::{Devices, become_command, installed};

/// Test Ochre on this machine's GPUs, in about a minute each
///
/// Runs kernels, copies and chains of commands, and checks every result. Prints a verdict, and a
/// report to paste into a bug. Exits with 1 if a check fails, or if there is an AMD GPU that
/// cannot be used.
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    devices: Devices,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    // A verdict on the emulator must never be mistaken for one on the machine's GPU.
    let leaves_gpu_untested = match (real_gpus(), arguments.devices.asks_for_emulator()) {
        (Survey::Unusable(cause_and_cure), false) => {
            println!("FAILED: {cause_and_cure}.");
            return Ok(ExitCode::FAILURE);
        }
        (Survey::NoGpu, _) => false,
        (_, is_emulated) => is_emulated,
    };
    let mut command = arguments.devices.command(installed("ochre-selftest")?)?;
    if leaves_gpu_untested {
        command.arg("--leaves-gpu-untested");
    }
    Ok(become_command(&mut command))
}
