//! `libochre_jit.so` compiles LLVM IR to an x86-64 object file.
//!
//! It is a separate library because LLVM's optimiser and back end take longer to load than all the
//! rest of the emulator, and small kernels never need them.

use std::ffi::{c_int, c_void};
use std::panic::catch_unwind;
use std::sync::Once;

use inkwell::OptimizationLevel;
use inkwell::context::Context;
use inkwell::llvm_sys::support::LLVMParseCommandLineOptions;
use inkwell::llvm_sys::target;
use inkwell::memory_buffer::MemoryBuffer;
use inkwell::passes::PassBuilderOptions;
use inkwell::targets::{CodeModel, FileType, RelocMode, Target, TargetTriple};

/// The code that GPU compilers emit is optimised already. More passes cost time and gain nothing.
const PASSES: &str = "mem2reg,early-cse,adce";

fn initialize() {
    static ONCE: Once = Once::new();
    // Machine sinking moves arithmetic below the checks of later memory accesses, which makes LLVM
    // spill everything that those accesses load.
    let options = [c"ochre".as_ptr(), c"-disable-machine-sink".as_ptr()];
    // SAFETY: nothing compiles until this has run, and the strings are NUL-terminated. This copy of
    // LLVM is ours alone.
    ONCE.call_once(|| unsafe {
        target::LLVMInitializeX86TargetInfo();
        target::LLVMInitializeX86TargetMC();
        target::LLVMInitializeX86Target();
        target::LLVMInitializeX86AsmPrinter();
        LLVMParseCommandLineOptions(options.len() as i32, options.as_ptr(), c"".as_ptr());
    });
}

/// Compiles the text of a module for AVX-512 or AVX2. With `verifies`, LLVM checks the IR first.
pub fn compile(
    module: &[u8],
    has_avx512: bool,
    verifies: bool,
) -> Result<Vec<u8>, Box<dyn std::error::Error>> {
    initialize();
    let triple = TargetTriple::create("x86_64-unknown-linux-gnu");
    let (cpu, features) =
        if has_avx512 { ("x86-64-v4", "") } else { ("x86-64-v3", "+fast-gather") };
    let machine = Target::from_triple(&triple)?
        .create_target_machine(
            &triple,
            cpu,
            features,
            OptimizationLevel::Less,
            RelocMode::PIC,
            CodeModel::Small,
        )
        .ok_or("LLVM has no x86 back end")?;
    let context = Context::create();
    // The parser reads one byte past its input, and expects a NUL there.
    let terminated = [module, &[0]].concat();
    let source = MemoryBuffer::create_from_memory_range(&terminated[..module.len()], "wave");
    let module = context.create_module_from_ir(source)?;
    module.set_triple(&triple);
    module.set_data_layout(&machine.get_target_data().get_data_layout());
    if verifies {
        module.verify()?;
    }
    module.run_passes(PASSES, &machine, PassBuilderOptions::create())?;
    Ok(machine.write_to_memory_buffer(&module, FileType::Object)?.as_slice().to_vec())
}

/// Calls `reply` with the object file, if there is one.
///
/// # Safety
/// `module` points to `length` bytes, and `reply` may be called with `context`.
#[unsafe(no_mangle)]
unsafe extern "C" fn ochre_jit_compile(
    module: *const u8,
    length: usize,
    has_avx512: bool,
    reply: unsafe extern "C" fn(context: *mut c_void, object: *const u8, length: usize),
    context: *mut c_void,
) {
    // SAFETY: `module` points to `length` bytes.
    let module = unsafe { std::slice::from_raw_parts(module, length) };
    if let Ok(Ok(object)) = catch_unwind(|| compile(module, has_avx512, false)) {
        // SAFETY: `reply` may be called with `context`, and the object outlives the call.
        unsafe { reply(context, object.as_ptr(), object.len()) };
    }
}

/// Drops LLVM's exit destructors, which would otherwise run while a worker is still compiling.
#[unsafe(no_mangle)]
extern "C" fn __wrap___cxa_atexit(
    _destructor: *mut c_void,
    _object: *mut c_void,
    _library: *mut c_void,
) -> c_int {
    0
}

/// Drops thread-local destructors too. The threads that compile never exit, so none is needed.
#[unsafe(no_mangle)]
extern "C" fn __wrap___cxa_thread_atexit_impl(
    _destructor: *mut c_void,
    _object: *mut c_void,
    _library: *mut c_void,
) -> c_int {
    0
}
