//! Compiles the C++ shim, and links Clang and LLD so that they keep to themselves in the host's process.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const SHIM: &[&str] = &["assembler", "frontend", "guard", "heap", "ir", "lines", "linker", "tuning"];

/// Written by `make layout`.
const BUSY_FUNCTIONS: &str = "layout/functions.gz";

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
    let output = Command::new(program.as_ref()).arg(argument).output().expect("the build's tools are installed");
    String::from_utf8(output.stdout).expect("the answer is text").trim().to_owned()
}

fn main() {
    let llvm_config = env::var("DEP_LLVM_22_CONFIG_PATH").expect("llvm-sys found LLVM 22");
    let clang = Path::new(&output(&llvm_config, "--bindir")).join("clang++");
    println!("cargo::rustc-env=CLANG_RESOURCE_DIR={}", output(&clang, "-print-resource-dir"));
    println!("cargo::rerun-if-changed=shim");

    let sources = SHIM.iter().map(|name| PathBuf::from(format!("shim/{name}.cpp")));
    let mut build = cc::Build::new();
    build.compiler(&clang).cpp(true).cpp_link_stdlib(None).opt_level(2).flag("-fvisibility=hidden");
    build.flag("-isystem").flag(output(&llvm_config, "--includedir"));
    build.flags(output(&llvm_config, "--cxxflags").split_whitespace());
    build.files(sources.clone()).file(stand_ins(&output(&llvm_config, "--targets-built")));
    build.link_lib_modifier("+whole-archive").compile("shim");

    println!("cargo::rustc-link-search=native={}", output(&llvm_config, "--libdir"));
    for library in LIBRARIES {
        println!("cargo::rustc-link-lib=static:-bundle={library}");
    }
    // A private libstdc++ loads faster, works whichever one the host has, and allocates through the shim.
    println!("cargo::rustc-link-lib=static:-bundle=stdc++");

    let link = |argument: &str| println!("cargo::rustc-link-arg-cdylib=-Wl,{argument}");
    for source in sources {
        wrapped_symbols(&fs::read_to_string(source).expect("the shim is readable"))
            .for_each(|symbol| link(&format!("--wrap={symbol}")));
    }
    ["--build-id", "--exclude-libs=ALL", "-Bsymbolic", "-z,nodelete", "-z,defs"].into_iter().for_each(link);
    // Loading then touches fewer pages.
    ["-z,pack-relative-relocs", "-z,keep-text-section-prefix"].into_iter().for_each(link);
    // And so does a build, with the functions that it runs side by side. Only LLD can order them.
    println!("cargo::rustc-link-arg-cdylib=-B{}", output(&llvm_config, "--bindir"));
    println!("cargo::rustc-link-arg-cdylib=-fuse-ld=lld");
    link("--no-warn-symbol-ordering");
    let order = generate("order", &output("zcat", BUSY_FUNCTIONS));
    println!("cargo::rustc-link-arg-cdylib=-Xlinker");
    println!("cargo::rustc-link-arg-cdylib=--symbol-ordering-file={}", order.display());
    println!("cargo::rerun-if-changed={BUSY_FUNCTIONS}");
}

fn generate(name: &str, text: &str) -> PathBuf {
    let path = Path::new(&env::var_os("OUT_DIR").expect("Cargo sets it")).join(name);
    fs::write(&path, text).expect("the build folder is writable");
    path
}

/// Every `SYMBOL` that the shim replaces with a `__wrap_SYMBOL`.
fn wrapped_symbols(source: &str) -> impl Iterator<Item = &str> {
    source.split("__wrap_").skip(1).filter_map(|rest| rest.split(|c: char| c != '_' && !c.is_alphanumeric()).next())
}

/// LLD initialises every target, and would load Polly to link bitcode. Empty functions keep their code out.
fn stand_ins(targets: &str) -> PathBuf {
    let parts = ["Target", "TargetInfo", "TargetMC", "AsmPrinter", "AsmParser", "Disassembler"];
    let others = targets.split_whitespace().filter(|&target| target != "AMDGPU");
    let text: String = others
        .flat_map(|target| parts.map(|part| format!("extern \"C\" void LLVMInitialize{target}{part}() {{}}\n")))
        .chain(["void getPollyPluginInfo() {}\n".into()])
        .collect();
    generate("stand_ins.cpp", &text)
}
