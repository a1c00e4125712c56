//! Loads and calls the code generator, `libochre_jit.so`, which lies beside the emulator's library.

use std::ffi::c_void;
use std::io::Write;
use std::sync::{LazyLock, OnceLock, mpsc};
use std::thread;
use std::time::Duration;

use super::GENERATOR_LIBRARY as LIBRARY;
use super::native::Error;
use crate::host::Vectors;

/// LLVM ends the process if it runs out of memory, so it is called only if this much can be
/// allocated.
const WORKING_MEMORY: usize = 128 << 20;
/// How long a worker waits for the library. Loading takes far less, unless another thread holds the
/// dynamic loader's lock.
const LOAD_TIMEOUT: Duration = Duration::from_millis(200);

static ENTRY_POINT: OnceLock<Option<EntryPoint>> = OnceLock::new();

type Reply = unsafe extern "C" fn(context: *mut c_void, object: *const u8, length: usize);
type EntryPoint =
    unsafe extern "C" fn(*const u8, length: usize, has_avx512: bool, Reply, context: *mut c_void);

fn load() -> Result<EntryPoint, Error> {
    let this = process_path::get_dylib_path().ok_or("the emulator has no path")?.canonicalize()?;
    // SAFETY: the library is built with this one, so its function has this type. It is never
    // unloaded.
    unsafe {
        Ok(*Box::leak(Box::new(libloading::Library::new(this.with_file_name(LIBRARY))?))
            .get(c"ochre_jit_compile")?)
    }
}

/// Starts to load the library, and says whether loading has ended, in success or failure.
///
/// A library's constructor may be waiting for the running kernel while it holds the dynamic
/// loader's lock. So another thread does the loading, and kernels are interpreted until it has
/// finished.
pub fn is_ready() -> bool {
    fn load_once() {
        ENTRY_POINT.get_or_init(|| match load() {
            Ok(entry_point) => Some(entry_point),
            Err(cause) => {
                _ = writeln!(
                    std::io::stderr(),
                    "ochre emulator: kernels will be slow without {LIBRARY}: {cause}"
                );
                None
            }
        });
    }
    static STARTED: LazyLock<()> = LazyLock::new(|| {
        let (finished, finish) = mpsc::channel();
        let work = move || {
            load_once();
            finished.send(())
        };
        match thread::Builder::new().name("ochre-load".into()).spawn(work) {
            Ok(_) => _ = finish.recv_timeout(LOAD_TIMEOUT),
            Err(_) => load_once(),
        }
    });
    LazyLock::force(&STARTED);
    ENTRY_POINT.get().is_some()
}

/// Compiles LLVM IR to an object file.
pub fn generate(module: &str, host: Vectors) -> Result<Vec<u8>, Error> {
    /// # Safety
    /// `context` must point to an `Option<Vec<u8>>`, and `object` to `length` bytes.
    unsafe extern "C" fn keep(context: *mut c_void, object: *const u8, length: usize) {
        // SAFETY: `context` points to the option, and `object` to `length` bytes.
        unsafe { *context.cast() = Some(std::slice::from_raw_parts(object, length).to_vec()) }
    }
    std::hint::black_box(&mut Vec::<u8>::new()).try_reserve_exact(WORKING_MEMORY)?;
    let compile = ENTRY_POINT.get().copied().flatten().ok_or("there is no code generator")?;
    let mut object = None::<Vec<u8>>;
    // SAFETY: the module and the option outlive the call.
    unsafe {
        compile(
            module.as_ptr(),
            module.len(),
            host == Vectors::Avx512,
            keep,
            (&raw mut object).cast(),
        )
    };
    Ok(object.ok_or("the code generator failed")?)
}
