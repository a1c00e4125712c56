//! Makes the library a good guest: it is never unloaded, and its LLVM is private and has no exit destructors.

fn main() {
    // A private libstdc++ and packed relocations load faster.
    println!("cargo::rustc-link-lib=static:-bundle=stdc++");
    for argument in ["-z,nodelete", "--exclude-libs,ALL", "--wrap=__cxa_atexit", "-z,pack-relative-relocs"] {
        println!("cargo::rustc-cdylib-link-arg=-Wl,{argument}");
    }
    println!("cargo::rerun-if-changed=build.rs");
}
