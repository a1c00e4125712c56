//! Finds the kernels that make host calls.

use std::cell::LazyCell;

use object::{Object, ObjectSymbol};

use super::Kernel;

/// Sets each kernel's `calls_host`.
///
/// LLVM lists the hidden argument for host calls unless it has proved that the kernel does not use
/// it. Where it proves nothing, as at `-O0`, it lists every such argument. Nothing was inlined
/// there, so the function of AMD's library that makes the calls tells instead.
pub fn mark(kernels: &mut [Kernel], bytes: &[u8]) {
    let has_calling_function = LazyCell::new(|| {
        let is_calling = |name: &str| name.starts_with("__ockl_hostcall");
        object::File::parse(bytes)
            .is_ok_and(|file| file.symbols().any(|symbol| symbol.name().is_ok_and(is_calling)))
    });
    for kernel in kernels {
        let lists = |kind| kernel.arguments.iter().any(|argument| argument.kind == kind);
        kernel.calls_host = lists("hidden_hostcall_buffer")
            && (!lists("hidden_multigrid_sync_arg") || *has_calling_function);
    }
}
