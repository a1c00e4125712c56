//! Compiles the C++ shim, the guards and the checks, and links Clang and LLD into the library so
//! that none of their symbols can clash with the application's.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// Every `.cpp` file in these is compiled.
const FOLDERS: [&str; 3] = ["shim", "guards", "checks"];

/// In link order: each library comes before those that it uses.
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
    for folder in FOLDERS {
        println!("cargo::rerun-if-changed={folder}");
    }

    let files = FOLDERS
        .iter()
        .flat_map(|folder| fs::read_dir(folder).expect("the folder is readable").flatten());
    let sources: BTreeSet<_> = files
        .map(|file| file.path())
        .filter(|path| path.extension() == Some("cpp".as_ref()))
        .collect();
    let texts: Vec<_> = sources.iter().map(|source| read_with_strings_joined(source)).collect();
    let wrapped: BTreeSet<_> = texts.iter().flat_map(|text| wrapped_symbols(text)).collect();

    let mut build = cc::Build::new();
    build.compiler(&clang).cpp(true).cpp_link_stdlib(None).opt_level(2).flag("-fvisibility=hidden");
    build.flag("-isystem").flag(output(&llvm_config, "--includedir"));
    build.flags(output(&llvm_config, "--cxxflags").split_whitespace());
    // The linker may give LLVM our copy of one of its inline functions. LLVM was built without
    // assertions, so our copies must be too.
    build.define("NDEBUG", None);
    build
        .files(&sources)
        .file(empty_targets(&output(&llvm_config, "--targets-built")))
        .file(required_symbols(&wrapped));
    build.link_lib_modifier("+whole-archive").compile("shim");

    println!("cargo::rustc-link-search=native={}", output(&llvm_config, "--libdir"));
    for library in LIBRARIES {
        println!("cargo::rustc-link-lib=static:-bundle={library}");
    }
    // A private libstdc++ loads faster, works whichever one the host has, and allocates through the
    // shim.
    println!("cargo::rustc-link-lib=static:-bundle=stdc++");

    let link = |argument: &str| println!("cargo::rustc-link-arg-cdylib=-Wl,{argument}");
    for symbol in &wrapped {
        link(&format!("--wrap={symbol}"));
    }
    for argument in ["--build-id", "--exclude-libs=ALL", "-Bsymbolic", "-z,nodelete", "-z,defs"] {
        link(argument);
    }
    // With these two, loading the library touches fewer pages.
    link("-z,pack-relative-relocs");
    link("-z,keep-text-section-prefix");
    // The linker must be LLD. Others do not wrap a symbol's uses in the file that defines it, such
    // as its entry in a table of virtual functions.
    println!("cargo::rustc-link-arg-cdylib=-B{}", output(&llvm_config, "--bindir"));
    println!("cargo::rustc-link-arg-cdylib=-fuse-ld=lld");
}

fn generate(name: &str, text: &str) -> PathBuf {
    let path = Path::new(&env::var_os("OUT_DIR").expect("Cargo sets it")).join(name);
    fs::write(&path, text).expect("the build folder is writable");
    path
}

/// A long mangled name is written as several string literals, one to a line. This rejoins them.
fn read_with_strings_joined(source: &Path) -> String {
    let text = fs::read_to_string(source).expect("the source is readable");
    text.lines().map(str::trim).collect::<Vec<_>>().join("\n").replace("\"\n\"", "")
}

/// Every `SYMBOL` that the shim replaces with a `__wrap_SYMBOL`.
fn wrapped_symbols(source: &str) -> impl Iterator<Item = &str> {
    source
        .split("__wrap_")
        .skip(1)
        .filter_map(|rest| rest.split(|c: char| c != '_' && !c.is_alphanumeric()).next())
}

/// Refers to each wrapped function of LLVM's, so that the link fails if LLVM renames one.
fn required_symbols(wrapped: &BTreeSet<&str>) -> PathBuf {
    let of_llvm = wrapped.iter().filter(|symbol| symbol.starts_with("_Z"));
    let require = |symbol| {
        format!(
            "extern \"C\" void __real_{symbol}();\n\
             [[gnu::used, gnu::retain]] static auto *{symbol}_ = __real_{symbol};\n"
        )
    };
    generate("required_symbols.cpp", &of_llvm.map(require).collect::<String>())
}

/// LLD refers to every LLVM target and to Polly. Defining those functions as empty ones keeps their
/// code out of the library.
fn empty_targets(targets: &str) -> PathBuf {
    let parts = ["Target", "TargetInfo", "TargetMC", "AsmPrinter", "AsmParser", "Disassembler"];
    let others = targets.split_whitespace().filter(|&target| target != "AMDGPU");
    let text: String = others
        .flat_map(|target| {
            parts.map(|part| format!("extern \"C\" void LLVMInitialize{target}{part}() {{}}\n"))
        })
        .chain(["void getPollyPluginInfo() {}\n".into()])
        .collect();
    generate("empty_targets.cpp", &text)
}
