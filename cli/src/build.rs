//! `ochre build`: compiles a file with no GPU present.

use std::fs;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use ochre_compiler_interface::toolkit::Toolkit;
use ochre_compiler_interface::{Action, Form, Target};
use ochre_runtime::settings;

use crate::Result;
use crate::compile::{self, CompileFlags, Input, LoggingCompiler, print};

/// Compile OpenCL C, SPIR-V, LLVM IR or assembly for any AMD GPU
///
/// No GPU is needed. The code object is what clCreateProgramWithBinary and the HSA runtime load.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ochre build kernel.cl --gpu gfx1030 -o kernel.hsaco
  ochre build kernel.cl --gpu fiji,gfx1100 --emit asm -- -cl-std=CL2.0 -mmax-vgprs=64
  clang-22 $(ochre build --clang-flags --gpu gfx1030) -O3 kernel.cl -o kernel.hsaco")]
pub struct Arguments {
    /// OpenCL C, C++ for OpenCL (.clcpp), SPIR-V, LLVM IR or bitcode, assembly, or an unlinked code
    /// object. - is standard input
    #[arg(required_unless_present_any = ["clang_flags", "list_gpus"])]
    file: Option<PathBuf>,
    /// Where to write, or - for standard output. With several GPUs, each one's name goes before the
    /// extension
    ///
    /// By default a code object goes to the input's name with .hsaco, in the working directory, and
    /// text goes to standard output.
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// What to write
    #[arg(long, value_enum, default_value_t = Emit::Code)]
    emit: Emit,
    /// Print the flags that make stock Clang 22 use Ochre's built-in functions, whose files go in
    /// Ochre's cache folder
    #[arg(long, conflicts_with_all = ["file", "output", "emit", "list_gpus"])]
    clang_flags: bool,
    /// List the processors, with the other names that --gpu takes
    #[arg(long, conflicts_with = "file")]
    list_gpus: bool,
    #[command(flatten)]
    flags: CompileFlags,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Emit {
    /// A code object
    Code,
    /// Assembly
    Asm,
    /// Optimised LLVM IR
    Ir,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    match &arguments.file {
        Some(file) => build(arguments, &Input::read(file)?)?,
        None if arguments.clang_flags => print_clang_flags(&arguments.flags)?,
        None => {
            let line = |name| {
                format!("{name:8} {}", compile::chips_of(name).join(" ")).trim_end().to_owned()
                    + "\n"
            };
            print(compile::processors().map(line).collect::<String>().as_bytes())?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn build(arguments: &Arguments, input: &Input) -> Result<()> {
    let targets = arguments.flags.targets(input.own_target())?;
    let (form, default_output) = match arguments.emit {
        Emit::Code if input.path == Path::new("-") => (Form::CodeObject, "kernel.hsaco".into()),
        Emit::Code => (
            Form::CodeObject,
            Path::new(input.path.file_name().unwrap_or_default()).with_extension("hsaco"),
        ),
        Emit::Asm => (Form::Assembly, "-".into()),
        Emit::Ir => (Form::Ir, "-".into()),
    };
    let output = arguments.output.as_ref().unwrap_or(&default_output);
    if output == Path::new("-") && form == Form::CodeObject && targets.len() > 1 {
        return Err("several code objects cannot share standard output; name a file with -o".into());
    }
    let compiler = LoggingCompiler::load()?;
    for &target in &targets {
        let product = input.translate(&compiler, target, form, &arguments.flags.words())?;
        if output == Path::new("-") {
            print(&product)?;
            continue;
        }
        let path = if targets.len() > 1 { path_for(output, target) } else { output.clone() };
        if is_same_file(&path, &input.path) {
            return Err(
                format!("{} is the input; name another file with -o", path.display()).into()
            );
        }
        fs::write(&path, product)
            .map_err(|error| format!("cannot write {}: {error}", path.display()))?;
    }
    Ok(())
}

/// `kernel.gfx1030.hsaco` for `kernel.hsaco`.
fn path_for(output: &Path, target: Target) -> PathBuf {
    let mut name = output.file_stem().unwrap_or_default().to_owned();
    name.push(format!(".{target}").replace(':', "_"));
    if let Some(extension) = output.extension() {
        name.push(".");
        name.push(extension);
    }
    output.with_file_name(name)
}

fn is_same_file(one: &Path, other: &Path) -> bool {
    let identity =
        |path: &Path| path.metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()));
    identity(one).is_some() && identity(one) == identity(other)
}

fn print_clang_flags(flags: &CompileFlags) -> Result<()> {
    let [target] = flags.targets(None)?[..] else {
        return Err("--clang-flags takes one GPU".into());
    };
    let cache = settings::get()
        .cache_folder
        .as_ref()
        .ok_or("--clang-flags needs a folder; set OCHRE_CACHE_DIR")?;
    let answer = LoggingCompiler::load()?.run(target, &flags.words(), Action::ExportBuiltins)?;
    let toolkit = Toolkit::from_bytes(&answer.ok_or("the built-in functions cannot be exported")?)?;

    let folder = cache.join("ochre-clang");
    let stem = format!("{}-wave{}", target.processor, toolkit.wave_size);
    let library = save(&folder, &format!("{stem}.bc"), &toolkit.library)?;
    let header = save(&folder, "builtins.h", toolkit.header.as_bytes())?;
    let files = ["-Xclang", "-mlink-builtin-bitcode", "-Xclang", &library, "-include", &header];
    let words = toolkit.arguments.iter().map(String::as_str).chain(files);
    // Only a word with white space is quoted. `$(…)` does not remove quotes, so it then works for
    // ordinary paths, and `eval` works for the rest.
    let quoted = words.map(|word| {
        if word.contains(char::is_whitespace) { shlex::try_quote(word) } else { Ok(word.into()) }
    });
    print((quoted.collect::<std::result::Result<Vec<_>, _>>()?.join(" ") + "\n").as_bytes())
}

/// Replaces the file in one step, since a parallel build may be reading it. Returns its path.
fn save(folder: &Path, name: &str, content: &[u8]) -> Result<String> {
    let path = folder.join(name);
    let write = || {
        fs::create_dir_all(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(content)?;
        file.persist(&path).map_err(|failure| failure.error)
    };
    write().map_err(|error| format!("cannot write {}: {error}", path.display()))?;
    Ok(path.to_str().ok_or("the cache folder's path is not UTF-8")?.into())
}
