//! Reaches the code generator, which is a library beside this one.

use std::ffi::c_void;
use std::io::Write;
use std::sync::LazyLock;

use super::native::Error;
use crate::host::Vectors;

const LIBRARY: &str = "libochre_jit.so";
/// LLVM ends the process if it runs out of memory, so it is called only while this much can be had.
const WORKING_MEMORY: usize = 128 << 20;

type Reply = unsafe extern "C" fn(context: *mut c_void, object: *const u8, length: usize);
type EntryPoint = unsafe extern "C" fn(*const u8, length: usize, has_avx512: bool, Reply, context: *mut c_void);

fn load() -> Result<EntryPoint, Error> {
    let this = process_path::get_dylib_path().ok_or("the emulator has no path")?.canonicalize()?;
    // SAFETY: the library is built with this one, so its function has this type. It is never unloaded.
    unsafe {
        Ok(*Box::leak(Box::new(libloading::Library::new(this.with_file_name(LIBRARY))?)).get(c"ochre_jit_compile")?)
    }
}

/// Makes an object file of LLVM IR.
pub fn generate(module: &str, host: Vectors) -> Result<Vec<u8>, Error> {
    unsafe extern "C" fn keep(context: *mut c_void, object: *const u8, length: usize) {
        // SAFETY: `context` is the option below, and the library passes `length` readable bytes.
        unsafe { *context.cast() = Some(std::slice::from_raw_parts(object, length).to_vec()) }
    }
    static ENTRY_POINT: LazyLock<Option<EntryPoint>> = LazyLock::new(|| {
        let complain = |cause: &Error| {
            _ = writeln!(std::io::stderr(), "ochre emulator: kernels will be slow without {LIBRARY}: {cause}");
        };
        load().inspect_err(complain).ok()
    });
    std::hint::black_box(&mut Vec::<u8>::new()).try_reserve_exact(WORKING_MEMORY)?;
    let (compile, mut object) = (ENTRY_POINT.ok_or("there is no code generator")?, None::<Vec<u8>>);
    // SAFETY: the module and the option outlive the call.
    unsafe { compile(module.as_ptr(), module.len(), host == Vectors::Avx512, keep, (&raw mut object).cast()) };
    Ok(object.ok_or("the code generator failed")?)
}
