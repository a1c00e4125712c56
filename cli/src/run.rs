//! `ochre run`: sets up the environment for a command, and then executes it in place of this
//! process. Only an analysis stays behind, to report.

use std::env::var_os;
use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use ochre_compiler_interface::Target;
use ochre_runtime::discovery::{DEFAULT_EMULATED_GPU, EMULATOR, Emulate, Survey, survey};
use ochre_runtime::installation::{self, DRIVER};

use crate::Result;
use crate::analysis::AnalysisFlags;

const KERNEL_DRIVER: &str = "libochre_kfd.so";
const SUFFIXES: [&str; 5] = ["small-bar", "large-bar", "apu", "no-atomics", "hmm"];

/// Run a command with Ochre as its only OpenCL driver
///
/// Ochre need not be installed. The command gets this machine's AMD GPUs or, if none is usable, an
/// emulated one.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ochre run -- clinfo -l
  ochre run --gpu gfx1030,gfx1030:apu --strict -- ./my-program
  ochre run --check --time-limit 10 -- ./my-program
  ochre run --profile -- ./my-program
  ochre run --rocr -- rocminfo")]
pub struct Arguments {
    #[command(flatten)]
    devices: Devices,
    /// Whose name the platform gives. By default it is Ochre's, except to the few applications that
    /// would ignore it
    #[arg(long, value_name = "NAME", value_parser = ["ochre", "rocm"])]
    identity: Option<String>,
    #[command(flatten)]
    analysis: AnalysisFlags,
    /// Write a timeline of API calls, builds, copies and kernels, which ui.perfetto.dev opens
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    #[arg(value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

/// The options that choose what a command runs on.
#[derive(clap::Args)]
pub struct Devices {
    /// Emulate these GPUs, such as gfx1030. Each may end in :small-bar, :large-bar or :apu, and in
    /// :no-atomics or :hmm
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = emulated_gpu)]
    gpu: Vec<String>,
    /// Put the emulated GPUs under AMD's HSA runtime. An OCL_ICD_VENDORS that is already set is
    /// left alone
    #[arg(long)]
    rocr: bool,
    /// Make the emulated GPUs as unforgiving as hardware may be
    #[arg(long)]
    strict: bool,
    /// Do not say when an emulated GPU stands in for a real one
    #[arg(long, short)]
    quiet: bool,
}

fn emulated_gpu(entry: &str) -> std::result::Result<String, String> {
    let mut words = entry.split(':');
    let processor = words.next().unwrap_or_default();
    if !Target::processors().any(|known| known == processor) {
        Err(format!("`{processor}` is no AMD GPU; try {DEFAULT_EMULATED_GPU}"))
    } else if let Some(suffix) = words.find(|suffix| !SUFFIXES.contains(suffix)) {
        Err(format!("`{suffix}` is not one of {}", SUFFIXES.join(", ")))
    } else {
        Ok(entry.into())
    }
}

/// The path of one of Ochre's files, which must exist.
pub fn installed(name: &str) -> Result<PathBuf> {
    let path = installation::library(name);
    if path.exists() {
        return Ok(path);
    }
    Err(format!("{} is missing; run `make`, or install all of Ochre's packages", path.display())
        .into())
}

fn prepend(command: &mut Command, variable: &str, first: &OsStr) {
    let list: Vec<_> = [first.into()]
        .into_iter()
        .chain(var_os(variable).filter(|rest| !rest.is_empty()))
        .collect();
    command.env(variable, list.join(OsStr::new(":")));
}

fn preload(command: &mut Command, library: &Path) {
    // LD_PRELOAD is split at spaces, and LD_LIBRARY_PATH is not.
    match (library.parent(), library.file_name()) {
        (Some(folder), Some(name)) if folder.to_string_lossy().contains(' ') => {
            prepend(command, "LD_LIBRARY_PATH", folder.as_os_str());
            prepend(command, "LD_PRELOAD", name);
        }
        _ => prepend(command, "LD_PRELOAD", library.as_os_str()),
    }
}

impl Devices {
    /// Whether an option or `OCHRE_EMULATE` asks for emulated GPUs.
    pub fn asks_for_emulator(&self) -> bool {
        let is_in_environment = matches!(Emulate::from_environment(), Emulate::List(_));
        !self.gpu.is_empty() || self.rocr || self.strict || is_in_environment
    }

    /// The list of GPUs to emulate, or `None` for the real ones.
    fn emulated(&self) -> Option<String> {
        let stand_in = |why: &str| {
            if !self.quiet {
                eprintln!("ochre: {why}. Using an emulated {DEFAULT_EMULATED_GPU}.");
            }
            Some(DEFAULT_EMULATED_GPU.into())
        };
        match Emulate::from_environment() {
            _ if !self.gpu.is_empty() => Some(self.gpu.join(",")),
            Emulate::List(gpus) => Some(gpus.join(",")),
            _ if self.rocr || self.strict => Some(DEFAULT_EMULATED_GPU.into()),
            Emulate::Off => None,
            Emulate::Unset => match survey() {
                Survey::Reachable => None,
                Survey::Unusable(cause_and_cure) => stand_in(&cause_and_cure),
                Survey::NoGpu => stand_in("this machine has no AMD GPU"),
            },
        }
    }

    /// A command that starts `program` on the chosen devices.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Result<Command> {
        let mut command = Command::new(program);
        if !self.rocr || var_os("OCL_ICD_VENDORS").is_none() {
            // ocl-icd accepts a library's path in the first variable. Khronos's loader expects a
            // folder there, finds none, and reads the second.
            let driver = installed(DRIVER)?;
            command.env("OCL_ICD_VENDORS", &driver).env("OCL_ICD_FILENAMES", &driver);
        }
        match self.emulated() {
            Some(gpus) if self.rocr => {
                preload(&mut command, &installed(KERNEL_DRIVER)?);
                command.env("OCHRE_KFD_GPUS", gpus).env("OCHRE_EMULATE", "off");
            }
            Some(gpus) => {
                installed(EMULATOR)?;
                command.env("OCHRE_EMULATE", gpus);
            }
            None => {}
        }
        if self.strict {
            command.env("OCHRE_STRICT", "1");
        }
        Ok(command)
    }
}

/// Replaces this process with the command. If that fails, returns the status that a shell would.
pub fn become_command(command: &mut Command) -> ExitCode {
    let error = command.exec();
    failure_to_start(command, &error)
}

pub fn failure_to_start(command: &Command, error: &std::io::Error) -> ExitCode {
    eprintln!("ochre: cannot run {}: {error}", command.get_program().display());
    ExitCode::from(if error.kind() == ErrorKind::NotFound { 127 } else { 126 })
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let mut command = arguments.devices.command(&arguments.command[0])?;
    if let Some(identity) = &arguments.identity {
        command.env("OCHRE_IDENTITY", identity);
    }
    if let Some(trace) = &arguments.trace {
        // The driver appends, so that several processes can share one timeline.
        std::fs::File::create(trace)
            .map_err(|error| format!("cannot write {}: {error}", trace.display()))?;
        command.env("OCHRE_TRACE", std::path::absolute(trace)?);
    }
    command.args(&arguments.command[1..]);
    let Some(analysis) = arguments.analysis.chosen() else {
        return Ok(become_command(&mut command));
    };
    let is_emulated = command.get_envs().any(|(name, _)| name == "OCHRE_EMULATE");
    arguments.analysis.run(analysis, command, is_emulated)
}
