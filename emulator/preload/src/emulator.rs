//! Loads `libochre_emulator.so` from the directory that holds this library.

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::io::Write;
use std::mem;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::sync::OnceLock;

/// The KFD front's entry points.
pub struct Emulator {
    pub open: unsafe extern "C" fn(path: *const c_char, flags: c_int) -> c_int,
    pub ioctl: unsafe extern "C" fn(request: u32, argument: *mut c_void) -> c_int,
    pub render_ioctl:
        unsafe extern "C" fn(gpu: c_int, request: u32, argument: *mut c_void) -> c_int,
    pub gpu_of: extern "C" fn(descriptor: c_int) -> c_int,
    pub open_gpu: extern "C" fn(gpu: c_int) -> c_int,
    pub gpu_name: extern "C" fn(gpu: c_int) -> *const c_char,
    pub gpu_info: unsafe extern "C" fn(gpu: c_int, info: *mut c_void) -> c_int,
}

static EMULATOR: OnceLock<Option<Emulator>> = OnceLock::new();

pub fn loaded() -> Option<&'static Emulator> {
    EMULATOR.get()?.as_ref()
}

pub fn load() -> Option<&'static Emulator> {
    let load_or_complain = || {
        let emulator = open_library();
        if emulator.is_none() {
            let _ = writeln!(
                std::io::stderr(),
                "ochre: cannot load the libochre_emulator.so beside libochre_kfd.so"
            );
        }
        emulator
    };
    EMULATOR.get_or_init(load_or_complain).as_ref()
}

fn open_library() -> Option<Emulator> {
    // SAFETY: `dladdr` names the file of an address that is in a library. The emulator is built
    // with this library, and has these functions with these signatures.
    unsafe {
        let mut this: libc::Dl_info = mem::zeroed();
        if libc::dladdr(open_library as *const c_void, &mut this) == 0 {
            return None;
        }
        let this = Path::new(OsStr::from_bytes(CStr::from_ptr(this.dli_fname).to_bytes()))
            .canonicalize()
            .ok()?;
        let path =
            CString::new(this.with_file_name("libochre_emulator.so").into_os_string().into_vec())
                .ok()?;
        let library = libc::dlopen(path.as_ptr(), libc::RTLD_NOW);
        if library.is_null() {
            return None;
        }
        Some(Emulator {
            open: function(library, c"ochre_kfd_open")?,
            ioctl: function(library, c"ochre_kfd_ioctl")?,
            render_ioctl: function(library, c"ochre_kfd_render_ioctl")?,
            gpu_of: function(library, c"ochre_kfd_gpu_of")?,
            open_gpu: function(library, c"ochre_kfd_open_gpu")?,
            gpu_name: function(library, c"ochre_kfd_gpu_name")?,
            gpu_info: function(library, c"ochre_kfd_gpu_info")?,
        })
    }
}

/// # Safety
/// The library must be loaded, and `F` must be the type of its function.
pub unsafe fn function<F>(library: *mut c_void, name: &CStr) -> Option<F> {
    // SAFETY: `library` is loaded, and `F` is the type of the function at that address.
    unsafe {
        let address = libc::dlsym(library, name.as_ptr());
        (!address.is_null()).then(|| mem::transmute_copy(&address))
    }
}
