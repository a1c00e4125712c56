//! `ochre inspect`: what each kernel takes, what it uses, and its machine code.

mod occupancy;
mod report;
mod text;

use std::path::PathBuf;
use std::process::ExitCode;

use ochre_compiler_interface::listing::Listing;
use ochre_compiler_interface::{Action, Form, Target};

use crate::Result;
use crate::compile::{CompileFlags, Input, LoggingCompiler, print};
pub use occupancy::Occupancy;
use report::ProgramReport;

/// Show each kernel's arguments, registers, memory, occupancy and instructions
///
/// Several files or GPUs stand side by side. No GPU is needed.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ochre inspect kernel.cl --gpu gfx906,gfx1030,gfx1100
  ochre inspect before.hsaco after.hsaco --kernel multiply
  ochre inspect kernel.cl --asm -- -cl-fast-relaxed-math")]
pub struct Arguments {
    /// Code objects, or anything that `ochre build` takes
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Show only this kernel
    #[arg(long, short, value_name = "NAME")]
    kernel: Option<String>,
    /// Also show the machine code, interleaved with the source lines that it came from
    #[arg(long, short = 'S')]
    asm: bool,
    /// Write JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    flags: CompileFlags,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let compiler = LoggingCompiler::load()?;
    let mut programs = Vec::new();
    for file in &arguments.files {
        let input = Input::read(file)?;
        // Machine code is for one GPU, whatever the other files are compiled for.
        let targets = input
            .own_target()
            .map_or_else(|| arguments.flags.targets(None), |own| Ok(vec![own]))?;
        for target in targets {
            programs.push(examine(arguments, &compiler, &input, target)?);
        }
    }
    if let Some(name) = &arguments.kernel
        && programs.iter().all(|program| program.kernels.is_empty())
    {
        return Err(format!("there is no kernel `{name}`").into());
    }
    let output = if arguments.json {
        serde_json::to_string_pretty(&programs)? + "\n"
    } else {
        text::render(&programs)
    };
    print(output.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

fn examine(
    arguments: &Arguments,
    compiler: &LoggingCompiler,
    input: &Input,
    target: Target,
) -> Result<ProgramReport> {
    let mut options = arguments.flags.words();
    if arguments.asm {
        options.push(b"-g");
    }
    let executable = input.translate(compiler, target, Form::CodeObject, &options)?;
    let mut metadata = ochre_hsa::code_object::read(&executable)?;
    let answer =
        compiler.run(target, &[], Action::Disassemble { executable: executable.into() })?;
    let mut listing =
        Listing::from_bytes(&answer.ok_or("the code object cannot be disassembled")?)?;
    if let Some(name) = &arguments.kernel {
        let is_other_kernel = |function: &str| {
            function != name && metadata.kernels.iter().any(|k| k.name == function)
        };
        listing.functions.retain(|function| !is_other_kernel(&function.name));
        metadata.kernels.retain(|kernel| kernel.name == *name);
    }
    Ok(ProgramReport::new(&input.path, target, &metadata.kernels, &listing, arguments.asm))
}
