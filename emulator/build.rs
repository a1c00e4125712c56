//! Makes the emulator, and its code generator, a good guest: it is never unloaded, and its LLVM is private and has no exit destructors.

fn main() {
    // A private libstdc++, packed relocations and constructors that lie together all load faster.
    println!("cargo::rustc-link-lib=static:-bundle=stdc++");
    for argument in [
        "-z,nodelete",
        "--exclude-libs,ALL",
        "--wrap=__cxa_atexit",
        "-z,pack-relative-relocs",
        "-z,keep-text-section-prefix",
    ] {
        println!("cargo::rustc-cdylib-link-arg=-Wl,{argument}");
    }
    println!("cargo::rerun-if-changed=Cargo.toml");
}
