//! Link options that make the emulator and its code generator safe inside any process. The
//! libraries are never unloaded, and their LLVM exports no symbols and runs no destructors at exit.

fn main() {
    // A static libstdc++, packed relocations and adjacent constructors all shorten the load.
    println!("cargo::rustc-link-lib=static:-bundle=stdc++");
    for argument in [
        "-z,nodelete",
        // The keys of cached host code cover this.
        "--build-id",
        "--exclude-libs,ALL",
        "--wrap=__cxa_atexit",
        // This function takes the dynamic loader's lock, which a thread that is waiting for the
        // emulator may hold. When it is missing, Rust uses pthread keys instead.
        "--wrap=__cxa_thread_atexit_impl",
        "-z,pack-relative-relocs",
        "-z,keep-text-section-prefix",
    ] {
        println!("cargo::rustc-cdylib-link-arg=-Wl,{argument}");
    }
    // With a name of its own, a loaded library can be found without its path.
    let name = std::env::var("CARGO_PKG_NAME").expect("cargo names the package").replace('-', "_");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,lib{name}.so");
    println!("cargo::rerun-if-changed=Cargo.toml");
}
