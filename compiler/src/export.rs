//! The built-in library, whole, for use with stock Clang.

use inkwell::module::Linkage;
use ochre_compiler_interface::binary::stock_libclc::MARKER;
use ochre_compiler_interface::toolkit::Toolkit;

use crate::backend::Machine;
use crate::frontend;
use crate::job::Job;
use crate::llvm::{ModuleExt, TRIPLE};
use crate::lower::{self, Mode};
use crate::report::Outcome;

/// LLVM's own lowering of `printf` calls the allocator, but only after the library has been linked.
const KEEP_PRINTF: &str = "__global char *__printf_alloc(uint);\n\
                           #define printf(...) (__printf_alloc(0), printf(__VA_ARGS__))\n";

pub fn toolkit(job: &Job) -> Outcome<Toolkit> {
    let mode = Mode::requested(job);
    let machine = Machine::new(job, &mode);
    let mut parts = vec![lower::printf_support(job, &machine)];
    for bitcode in ochre_builtins::modules() {
        parts.push(job.llvm.parse(bitcode, c"").expect("our own bitcode is valid"));
    }
    // Linking leaves out a `linkonce` definition that nothing uses yet.
    let definitions = parts.iter().flat_map(ModuleExt::symbols);
    definitions
        .filter(|symbol| symbol.get_linkage() == Linkage::LinkOnceODR)
        .for_each(|symbol| symbol.set_linkage(Linkage::WeakODR));
    // Each link surveys the destination, so they go in pairs.
    while parts.len() > 1 {
        let second_half = parts.split_off(parts.len().div_ceil(2));
        parts
            .iter()
            .zip(second_half)
            .try_for_each(|(destination, source)| job.llvm.link(destination, source))?;
    }
    let library = &parts[0];
    lower::define_controls(job, library, &mode);

    let (language, extensions) = frontend::language_arguments(job);
    let mut arguments = vec![format!("--target={TRIPLE}"), format!("-mcpu={}", job.target)];
    arguments
        .extend(["-nogpulib", "-mcode-object-version=5", "-Xclang", &extensions].map(String::from));
    arguments.extend((job.options.wave_size == Some(64)).then(|| "-mwavefrontsize64".into()));
    arguments.extend(language);
    arguments.extend(job.options.clang.iter().map(|argument| argument.to_string_lossy().into()));
    let marker = format!("__attribute__((weak)) __constant char {MARKER} = 1;\n");
    let header =
        ["#pragma clang system_header\n", ochre_builtins::EXTENSION_HEADER, KEEP_PRINTF, &marker]
            .concat();
    Ok(Toolkit {
        library: library.to_bitcode().into(),
        wave_size: mode.wave_size,
        header,
        arguments,
    })
}
