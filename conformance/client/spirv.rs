//! The outside compilers that make SPIR-V from OpenCL C.

use std::fs;
use std::path::Path;
use std::process::Command;

use clap::ValueEnum;

/// The environment variable that tells the preloaded library which producer to use.
pub const PRODUCER_VARIABLE: &str = "OCHRE_TEST_SPIRV";
/// The library prints this for each program that it sent through SPIR-V.
pub const THROUGH_SPIRV: &str = "[built from SPIR-V]";
/// It prints this for each program that the producer failed on.
pub const LEFT_AS_SOURCE: &str = "[no valid SPIR-V]";

const LIBRARY: &str = "libochre_via_spirv.so";
const EXTENSIONS: &str = "+SPV_KHR_no_integer_wrap_decoration,+SPV_KHR_integer_dot_product,\
    +SPV_KHR_bit_instructions,+SPV_KHR_subgroup_rotate,+SPV_EXT_shader_atomic_float_add,\
    +SPV_EXT_shader_atomic_float_min_max,+SPV_INTEL_subgroups,+SPV_KHR_uniform_group_instructions";

/// These producers often put blocks out of order, or leave variables out of a kernel's interface.
/// Users meet such modules, so they are tested too.
const TOLERATED_FAULTS: [&str; 3] =
    ["has not been defined", "before its dominator", "is not listed as an interface"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Producer {
    /// Clang 15 and Khronos's translator
    #[value(name = "llvm-spirv-15")]
    Translator,
    /// The same, without optimisation
    #[value(name = "llvm-spirv-15-O0")]
    UnoptimisedTranslator,
    /// Clang 22's own back end
    #[value(name = "clang-22")]
    Clang,
    /// The same, without optimisation
    #[value(name = "clang-22-O0")]
    UnoptimisedClang,
}

impl Producer {
    pub fn name(self) -> String {
        self.to_possible_value().unwrap_or_default().get_name().into()
    }

    /// Compiles OpenCL C to SPIR-V. Fails if the producer does, or if `spirv-val` finds a fault
    /// that is not tolerated.
    pub fn compile(self, source: &str, options: &str) -> Result<Vec<u8>, String> {
        let folder = tempfile::tempdir().map_err(|error| error.to_string())?;
        let [text, bitcode, module] =
            ["k.cl", "k.bc", "k.spv"].map(|name| folder.path().join(name));
        fs::write(&text, source).map_err(|error| error.to_string())?;
        let clang = |program, target: &[&str], output: &Path| {
            let level = if matches!(self, Self::Translator | Self::Clang) { "-O2" } else { "-O0" };
            // These Clangs stop at OpenCL C 3.0. How images are read is the driver's choice.
            let options = options.replace("CL3.1", "CL3.0").replace("-fsoftware-images", "");
            let common = [
                level,
                "-c",
                "-w",
                "-Wno-incompatible-pointer-types",
                "-fno-crash-diagnostics",
                "-D__OPENCL_VERSION__=310",
                "-I.",
            ];
            run(Command::new(program)
                .args(target)
                .args(common)
                .args(options.split_whitespace())
                .arg(&text)
                .arg("-o")
                .arg(output))
        };
        match self {
            Self::Translator | Self::UnoptimisedTranslator => {
                clang(
                    "clang-15",
                    &["--target=spir64", "-emit-llvm", "-Xclang", "-no-opaque-pointers"],
                    &bitcode,
                )?;
                let extensions = format!("--spirv-ext={EXTENSIONS}");
                run(Command::new("llvm-spirv-15")
                    .arg(extensions)
                    .arg(&bitcode)
                    .arg("-o")
                    .arg(&module))?;
            }
            Self::Clang | Self::UnoptimisedClang => {
                clang(
                    "clang-22",
                    &[
                        "--target=spirv64",
                        "-mllvm",
                        &format!("-spirv-ext={EXTENSIONS},+SPV_KHR_shader_clock"),
                    ],
                    &module,
                )?;
            }
        }
        let is_tolerated = |fault: &str| TOLERATED_FAULTS.iter().any(|words| fault.contains(words));
        if let Err(fault) = run(Command::new("spirv-val").arg(&module))
            && !is_tolerated(&fault)
        {
            return Err(fault);
        }
        fs::read(module).map_err(|error| error.to_string())
    }

    /// Makes the command build its programs through this producer, by preloading the library that
    /// lies beside the calling program.
    pub fn preload_into(self, command: &mut Command) {
        let this = std::env::current_exe().expect("the program has a path");
        // LD_PRELOAD is split at spaces, so the folder goes into LD_LIBRARY_PATH.
        command.env("LD_LIBRARY_PATH", this.with_file_name("")).env("LD_PRELOAD", LIBRARY);
        command.env(PRODUCER_VARIABLE, self.name());
    }
}

/// Whether a process with this output built programs, and all of them from SPIR-V.
pub fn built_only_spirv(output: &str) -> bool {
    output.contains(THROUGH_SPIRV) && !output.contains(LEFT_AS_SOURCE)
}

/// Runs a tool. The error is the first line of its complaint.
fn run(command: &mut Command) -> Result<(), String> {
    let program = command.get_program().to_string_lossy().into_owned();
    let output =
        command.env_remove("LD_PRELOAD").output().map_err(|error| format!("{program}: {error}"))?;
    if output.status.success() {
        return Ok(());
    }
    let complaint = String::from_utf8_lossy(&output.stderr);
    Err(format!("{program}: {}", complaint.lines().next().unwrap_or("")))
}
