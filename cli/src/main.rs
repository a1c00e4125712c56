//! The `ochre` command.

mod analysis;
mod build;
mod compile;
mod doctor;
mod documentation;
mod inspect;
mod run;
mod selftest;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// An error is one sentence for the user.
type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Tools for Ochre, an OpenCL driver for AMD GPUs
#[derive(Parser)]
#[command(name = "ochre", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Arguments),
    Build(build::Arguments),
    Inspect(inspect::Arguments),
    Doctor(doctor::Arguments),
    Selftest(selftest::Arguments),
    #[command(hide = true)]
    Documentation(documentation::Arguments),
}

fn main() -> ExitCode {
    let outcome = match Arguments::parse().command {
        Command::Run(arguments) => run::run(&arguments),
        Command::Build(arguments) => build::run(&arguments),
        Command::Inspect(arguments) => inspect::run(&arguments),
        Command::Doctor(arguments) => doctor::run(&arguments),
        Command::Selftest(arguments) => selftest::run(&arguments),
        Command::Documentation(arguments) => documentation::run(&arguments),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("ochre: {error}");
        ExitCode::FAILURE
    })
}
