//! Compiles the C++ shim and the guards, and links Clang and LLD so that they keep to themselves in
//! the host's process.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// Every `.cpp` file in these is compiled.
const FOLDERS: [&str; 2] = ["shim", "guards"];

/// Users before what they use.
const LIBRARIES: &[&str] = &[
    "clangCodeGen",
    "clangFrontend",
    "clangDriver",
    "clangOptions",
    "clangParse",
    "clangSerialization",
    "clangSema",
    "clangAPINotes",
    "clangAnalysisLifetimeSafety",
    "clangAnalysis",
    "clangASTMatchers",
    "clangEdit",
    "clangAST",
    "clangLex",
    "clangSupport",
    "clangBasic",
    "lldELF",
    "lldCommon",
];

fn output(program: impl AsRef<Path>, argument: &str) -> String {
    let output = Command::new(program.as_ref())
        .arg(argument)
        .output()
        .expect("the build's tools are installed");
    String::from_utf8(output.stdout).expect("the answer is text").trim().to_owned()
}

fn main() {
    let llvm_config = env::var("DEP_LLVM_22_CONFIG_PATH").expect("llvm-sys found LLVM 22");
    let clang = Path::new(&output(&llvm_config, "--bindir")).join("clang++");
    println!("cargo::rustc-env=CLANG_RESOURCE_DIR={}", output(&clang, "-print-resource-dir"));
    FOLDERS.iter().for_each(|folder| println!("cargo::rerun-if-changed={folder}"));

    let files = FOLDERS
        .iter()
        .flat_map(|folder| fs::read_dir(folder).expect("the folder is readable").flatten());
    let sources: BTreeSet<_> = files
        .map(|file| file.path())
        .filter(|path| path.extension() == Some("cpp".as_ref()))
        .collect();
    let texts =
        sources.iter().map(|source| fs::read_to_string(source).expect("the source is readable"));
    let texts: Vec<_> = texts.collect();
    let wrapped: BTreeSet<_> = texts.iter().flat_map(|text| wrapped_symbols(text)).collect();

    let mut build = cc::Build::new();
    build.compiler(&clang).cpp(true).cpp_link_stdlib(None).opt_level(2).flag("-fvisibility=hidden");
    build.flag("-isystem").flag(output(&llvm_config, "--includedir"));
    build.flags(output(&llvm_config, "--cxxflags").split_whitespace());
    // The link may pick our copy of an inline function for LLVM's own use, so ours must lack
    // assertions as LLVM's do.
    build.define("NDEBUG", None);
    build
        .files(&sources)
        .file(stand_ins(&output(&llvm_config, "--targets-built")))
        .file(requirements(&wrapped));
    build.link_lib_modifier("+whole-archive").compile("shim");

    println!("cargo::rustc-link-search=native={}", output(&llvm_config, "--libdir"));
    for library in LIBRARIES {
        println!("cargo::rustc-link-lib=static:-bundle={library}");
    }
    // A private libstdc++ loads faster, works whichever one the host has, and allocates through the
    // shim.
    println!("cargo::rustc-link-lib=static:-bundle=stdc++");

    let link = |argument: &str| println!("cargo::rustc-link-arg-cdylib=-Wl,{argument}");
    wrapped.iter().for_each(|symbol| link(&format!("--wrap={symbol}")));
    ["--build-id", "--exclude-libs=ALL", "-Bsymbolic", "-z,nodelete", "-z,defs"]
        .into_iter()
        .for_each(link);
    // Loading then touches fewer pages.
    ["-z,pack-relative-relocs", "-z,keep-text-section-prefix"].into_iter().for_each(link);
    // Only LLD also wraps the uses of a symbol in the file that defines it, such as a virtual
    // function's table.
    println!("cargo::rustc-link-arg-cdylib=-B{}", output(&llvm_config, "--bindir"));
    println!("cargo::rustc-link-arg-cdylib=-fuse-ld=lld");
}

fn generate(name: &str, text: &str) -> PathBuf {
    let path = Path::new(&env::var_os("OUT_DIR").expect("Cargo sets it")).join(name);
    fs::write(&path, text).expect("the build folder is writable");
    path
}

/// Every `SYMBOL` that the shim replaces with a `__wrap_SYMBOL`.
fn wrapped_symbols(source: &str) -> impl Iterator<Item = &str> {
    source
        .split("__wrap_")
        .skip(1)
        .filter_map(|rest| rest.split(|c: char| c != '_' && !c.is_alphanumeric()).next())
}

/// Refers to each wrapped function of LLVM's, so that the link fails if LLVM renames one.
fn requirements(wrapped: &BTreeSet<&str>) -> PathBuf {
    let of_llvm = wrapped.iter().filter(|symbol| symbol.starts_with("_Z"));
    let require = |symbol| {
        format!(
            "extern \"C\" void __real_{symbol}();\n[[gnu::used, gnu::retain]] static auto *{symbol}_ = __real_{symbol};\n"
        )
    };
    generate("requirements.cpp", &of_llvm.map(require).collect::<String>())
}

/// LLD initialises every target, and would load Polly to link bitcode. Empty functions keep their
/// code out.
fn stand_ins(targets: &str) -> PathBuf {
    let parts = ["Target", "TargetInfo", "TargetMC", "AsmPrinter", "AsmParser", "Disassembler"];
    let others = targets.split_whitespace().filter(|&target| target != "AMDGPU");
    let text: String = others
        .flat_map(|target| {
            parts.map(|part| format!("extern \"C\" void LLVMInitialize{target}{part}() {{}}\n"))
        })
        .chain(["void getPollyPluginInfo() {}\n".into()])
        .collect();
    generate("stand_ins.cpp", &text)
}
