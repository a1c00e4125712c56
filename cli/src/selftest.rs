//! `ochre selftest`: starts the self-test, which is an OpenCL application like any other.

use std::process::ExitCode;

use crate::Result;
use crate::run::{Devices, become_command, installed};

/// Test Ochre on this machine's GPUs, in about a minute each
///
/// Runs kernels, copies and chains of commands, and checks every result. Prints a verdict, and a
/// report to paste into a bug. Exits with 1 if a check fails.
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    devices: Devices,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    Ok(become_command(&mut arguments.devices.command(installed("ochre-selftest")?)?))
}
