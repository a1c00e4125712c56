//! Exports the built-in library as one module, for use with stock Clang.

use inkwell::module::Linkage;
use ochre_compiler_interface::binary::stock_libclc::MARKER;
use ochre_compiler_interface::toolkit::Toolkit;

use crate::backend::Backend;
use crate::frontend;
use crate::job::Job;
use crate::llvm::{ModuleExt, TRIPLE};
use crate::lower::{self, CodeSettings};
use crate::report::Outcome;

/// LLVM's own lowering of `printf` calls `__printf_alloc`, but runs after Clang has linked the
/// library and dropped what is unused. This macro adds a use, so that the function is kept.
const KEEP_PRINTF: &str = "__global char *__printf_alloc(uint);\n\
                           #define printf(...) (__printf_alloc(0), printf(__VA_ARGS__))\n";

pub fn toolkit(job: &Job) -> Outcome<Toolkit> {
    let mut settings = CodeSettings::requested(job);
    settings.is_exported = true;
    let backend = Backend::new(job, &settings);
    let mut parts = vec![lower::printf_support(job, &backend)];
    for bitcode in ochre_builtins::modules() {
        parts.push(job.llvm.parse(bitcode, c"").expect("our own bitcode is valid"));
    }
    // Linking leaves out a `linkonce` definition that nothing uses yet.
    for symbol in parts.iter().flat_map(ModuleExt::symbols) {
        if symbol.get_linkage() == Linkage::LinkOnceODR {
            symbol.set_linkage(Linkage::WeakODR);
        }
    }
    // Each link takes time for everything already in its destination, so the modules are merged in
    // pairs instead of one by one.
    while parts.len() > 1 {
        let second_half = parts.split_off(parts.len().div_ceil(2));
        for (destination, source) in parts.iter().zip(second_half) {
            job.llvm.link(destination, source)?;
        }
    }
    let library = &parts[0];
    lower::define_controls(job, library, &settings);

    let (language, extensions) = frontend::language_arguments(job);
    let mut arguments = vec![format!("--target={TRIPLE}"), format!("-mcpu={}", job.target)];
    arguments
        .extend(["-nogpulib", "-mcode-object-version=5", "-Xclang", &extensions].map(String::from));
    if job.options.wave_size == Some(64) {
        arguments.push("-mwavefrontsize64".into());
    }
    arguments.extend(language);
    arguments.extend(job.options.clang.iter().map(|argument| argument.to_string_lossy().into()));
    let marker = format!("__attribute__((weak)) __constant char {MARKER} = 1;\n");
    let header =
        ["#pragma clang system_header\n", ochre_builtins::EXTENSION_HEADER, KEEP_PRINTF, &marker]
            .concat();
    Ok(Toolkit {
        library: library.to_bitcode().into(),
        wave_size: settings.wave_size,
        header,
        arguments,
    })
}
