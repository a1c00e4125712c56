fn main() {
    // Our threads and the HSA runtime's callbacks outlive any `dlclose`.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    // libc registers thread-local destructors under the loader's lock, which a caller in a
    // library's constructor holds while it waits for our threads. With the function hidden, Rust
    // uses pthread keys.
    println!("cargo::rustc-cdylib-link-arg=-Wl,--wrap=__cxa_thread_atexit_impl");
    println!("cargo::rerun-if-changed=build.rs");
}
