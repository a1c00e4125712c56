//! Makes the emulator, and its code generator, a good guest: it is never unloaded, and its LLVM is
//! private and has no exit destructors.

fn main() {
    // A private libstdc++, packed relocations and constructors that lie together all load faster.
    println!("cargo::rustc-link-lib=static:-bundle=stdc++");
    for argument in [
        "-z,nodelete",
        "--exclude-libs,ALL",
        "--wrap=__cxa_atexit",
        // It takes the loader's lock, which a thread that waits for ours may hold. Without it, Rust
        // uses pthread keys.
        "--wrap=__cxa_thread_atexit_impl",
        "-z,pack-relative-relocs",
        "-z,keep-text-section-prefix",
    ] {
        println!("cargo::rustc-cdylib-link-arg=-Wl,{argument}");
    }
    println!("cargo::rerun-if-changed=Cargo.toml");
}
