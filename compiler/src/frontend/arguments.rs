//! The command line of `clang -cc1`.

use std::ffi::CString;

use ochre_compiler_interface::features;
use ochre_compiler_interface::options::Analysis;

use super::files::{HEADER_FOLDER, PRELUDE_PATH};
use crate::job::Job;
use crate::llvm::TRIPLE;
use crate::lower::CodeSettings;

const ALWAYS: &[&str] = &[
    "-triple",
    TRIPLE,
    "-mcode-object-version=5",
    "-pic-level",
    "2",
    "-fvisibility=hidden",
    "-fapply-global-visibility-to-externs",
    // This only makes Clang annotate the IR for the optimiser. The back end decides later how much
    // to optimise.
    "-O3",
    "-cl-kernel-arg-info",
    "-nostdsysteminc",
    "-nobuiltininc",
    "-ferror-limit",
    "19",
    "-disable-pragma-debug-crash",
    // Kernels written for other drivers rely on these.
    "-Wno-error=incompatible-pointer-types",
    "-Wno-error=int-conversion",
    "-Wno-error=implicit-int",
];

/// Kernels written for other drivers expect every `inline` function to have a definition.
const FOR_C: &[&str] = &["-xcl", "-fgnu89-inline"];

const FOR_CXX: &[&str] = &[
    "-xclcpp",
    "-fdeclare-opencl-builtins",
    // A GPU has no runtime library for these.
    "-fno-rtti",
    "-fno-threadsafe-statics",
    "-fc++-static-destructors=none",
];

const DEBUG: &[&str] = &["-dwarf-version=5", "-gembed-source", "-fdebug-compilation-dir=."];

pub fn for_clang(job: &Job) -> Vec<CString> {
    let options = &job.options;
    let for_language = if options.cxx_standard.is_some() { FOR_CXX } else { FOR_C };
    let mut arguments: Vec<String> =
        for_language.iter().chain(ALWAYS).map(|&argument| argument.into()).collect();
    arguments.extend(["-target-cpu".into(), job.target.processor.into()]);
    for feature in CodeSettings::requested(job).target_features(&job.target) {
        arguments.extend(["-target-feature".into(), feature]);
    }
    let (language, extensions) = language_arguments(job);
    arguments.extend(language.into_iter().chain([extensions]));
    arguments.extend([format!("-include{PRELUDE_PATH}"), format!("-I{HEADER_FOLDER}")]);
    // A check's reports name private arrays.
    if options.analysis != Some(Analysis::Check) {
        arguments.push("-discard-value-names".into());
    }
    if options.debug || options.analysis.is_some() {
        let kind = if options.debug { "constructor" } else { "line-tables-only" };
        arguments.push(format!("-debug-info-kind={kind}"));
        arguments.extend(DEBUG.iter().map(|&argument| argument.into()));
    }
    let ours =
        arguments.into_iter().map(|argument| CString::new(argument).expect("it holds no zero"));
    let name = [c"-main-file-name".into(), options.source_name.clone()];
    // Other drivers search the working directory for headers, and applications rely on it.
    ours.chain(name).chain(options.clang.iter().cloned()).chain([c"-I.".into()]).collect()
}

/// The arguments that describe the device's OpenCL C. The first result suits both `clang` and
/// `clang -cc1`. The second is the `-cl-ext` argument, which only `-cc1` takes.
///
/// The features' macros are defined here, because Clang defines only those that it knows, and some
/// of them only for later versions of the language.
pub fn language_arguments(job: &Job) -> (Vec<String>, String) {
    let (processor, standard) = (job.target.processor, job.options.standard);
    let extensions = || features::extensions(processor).map(|feature| feature.name);
    let language = || features::language_features(processor).map(|feature| feature.name);
    let enabled: String = extensions().chain(language()).map(|name| format!(",+{name}")).collect();
    let macros = extensions()
        .chain(language().filter(|_| standard >= "CL2.0"))
        .chain(features::has(processor, "__opencl_c_images").then_some("__IMAGE_SUPPORT__"));
    let [major, minor] = features::OPENCL_VERSION;
    let mut arguments: Vec<_> = macros.map(|name| format!("-D{name}=1")).collect();
    arguments
        .extend([format!("-D__OPENCL_VERSION__={major}{minor}0"), "-DCL_VERSION_3_1=310".into()]);
    if standard >= "CL2.0" {
        arguments.push(format!(
            "-DCL_DEVICE_MAX_GLOBAL_VARIABLE_SIZE={}",
            features::MAX_GLOBAL_VARIABLE_SIZE
        ));
    }
    // Versions 1.0 and 1.1 are parsed as 1.2, because other drivers let programs use its additions.
    // Version 3.1 is parsed as 3.0, the newest that Clang 22 knows. It adds only functions that
    // extensions already declare.
    let parsed_as = standard.clamp("CL1.2", "CL3.0");
    arguments.push(format!("-cl-std={}", job.options.cxx_standard.unwrap_or(parsed_as)));
    if standard != parsed_as {
        let number = standard.trim_start_matches("CL").replace('.', "");
        arguments
            .extend(["-U__OPENCL_C_VERSION__".into(), format!("-D__OPENCL_C_VERSION__={number}0")]);
    }
    (arguments, format!("-cl-ext=-all{enabled}"))
}
