//! Compiles the copy and fill kernels for every GPU, so that no application waits for a compiler to
//! use them.

use std::fmt::Write;
use std::path::PathBuf;
use std::process::Command;

const SOURCE: &str = "src/memory/blit.cl";

fn clang() -> Command {
    let mut clang = Command::new("clang-22");
    clang.arg("--target=amdgcn-amd-amdhsa");
    clang
}

/// The processors that HSA runtimes drive: gfx7 and later.
fn processors() -> Vec<String> {
    let listing =
        clang().arg("-print-supported-cpus").output().expect("clang-22 runs; `make` installs it");
    String::from_utf8_lossy(&listing.stderr)
        .split_whitespace()
        .filter(|word| {
            word.starts_with("gfx") && !word.starts_with("gfx6") && !word.contains("generic")
        })
        .map(str::to_owned)
        .collect()
}

fn main() {
    println!("cargo::rerun-if-changed={SOURCE}");
    let folder = PathBuf::from(std::env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR"));
    let mut table = String::new();
    for processor in processors() {
        let object = folder.join(&processor);
        let status = clang()
            .args([
                &format!("-mcpu={processor}"),
                "-mcode-object-version=5",
                "-O2",
                "-Werror",
                "-nogpulib",
            ])
            .args(["-cl-no-stdinc", "-Wl,--strip-debug", SOURCE, "-o"])
            .arg(&object)
            .status();
        assert!(
            status.is_ok_and(|status| status.success()),
            "{SOURCE} does not compile for {processor}"
        );
        writeln!(table, "({processor:?}, include_bytes!({object:?})),").expect("strings grow");
    }
    std::fs::write(folder.join("blit.rs"), format!("&[\n{table}]")).expect("OUT_DIR is writable");
}
