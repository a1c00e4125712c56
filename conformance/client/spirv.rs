//! The outside compilers that make SPIR-V from OpenCL C.

use std::fs;
use std::path::Path;
use std::process::Command;

use clap::ValueEnum;

/// Names the producer for the preloaded library.
pub const PRODUCER_VARIABLE: &str = "OCHRE_TEST_SPIRV";
/// What that library prints for each program.
pub const THROUGH_SPIRV: &str = "[built from SPIR-V]";
pub const LEFT_AS_SOURCE: &str = "[no valid SPIR-V]";

const LIBRARY: &str = "libochre_via_spirv.so";
const EXTENSIONS: &str = "+SPV_KHR_no_integer_wrap_decoration,+SPV_KHR_integer_dot_product,+SPV_KHR_bit_instructions,\
                          +SPV_KHR_subgroup_rotate,+SPV_EXT_shader_atomic_float_add,+SPV_EXT_shader_atomic_float_min_max";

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
    PlainTranslator,
    /// Clang 22's own back end
    #[value(name = "clang-22")]
    Clang,
    /// The same, without optimisation
    #[value(name = "clang-22-O0")]
    PlainClang,
}

impl Producer {
    pub fn name(self) -> String {
        self.to_possible_value().unwrap_or_default().get_name().into()
    }

    /// A module in which `spirv-val` finds no serious fault, or why there is none.
    pub fn compile(self, source: &str, options: &str) -> Result<Vec<u8>, String> {
        let folder = tempfile::tempdir().map_err(|error| error.to_string())?;
        let [text, bitcode, module] =
            ["k.cl", "k.bc", "k.spv"].map(|name| folder.path().join(name));
        fs::write(&text, source).map_err(|error| error.to_string())?;
        let clang = |program, target: &[&str], output: &Path| {
            let level = if matches!(self, Self::Translator | Self::Clang) { "-O2" } else { "-O0" };
            // These Clangs stop at OpenCL C 3.0.
            let options = options.replace("CL3.1", "CL3.0");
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
            Self::Translator | Self::PlainTranslator => {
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
            Self::Clang | Self::PlainClang => {
                clang(
                    "clang-22",
                    &["--target=spirv64", "-mllvm", &format!("-spirv-ext={EXTENSIONS}")],
                    &module,
                )?;
            }
        }
        let is_tolerated = |fault: &str| TOLERATED_FAULTS.iter().any(|words| fault.contains(words));
        run(Command::new("spirv-val").arg(&module))
            .or_else(|fault| is_tolerated(&fault).then_some(()).ok_or(fault))?;
        fs::read(module).map_err(|error| error.to_string())
    }

    /// Has the command build its programs through this producer. The library lies beside the
    /// calling program.
    pub fn impose_on(self, command: &mut Command) {
        let this = std::env::current_exe().expect("the program has a path");
        // LD_PRELOAD is split at spaces, so the folder is given apart.
        command.env("LD_LIBRARY_PATH", this.with_file_name("")).env("LD_PRELOAD", LIBRARY);
        command.env(PRODUCER_VARIABLE, self.name());
    }
}

/// Whether a process with this output built programs, and all of them from SPIR-V.
pub fn built_only_spirv(output: &str) -> bool {
    output.contains(THROUGH_SPIRV) && !output.contains(LEFT_AS_SOURCE)
}

fn run(command: &mut Command) -> Result<(), String> {
    let program = command.get_program().to_string_lossy().into_owned();
    let output =
        command.env_remove("LD_PRELOAD").output().map_err(|error| format!("{program}: {error}"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    output
        .status
        .success()
        .then_some(())
        .ok_or_else(|| format!("{program}: {}", complaint.lines().next().unwrap_or("")))
}
