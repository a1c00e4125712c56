//! `libochre_kfd.so`: with this in `LD_PRELOAD`, the emulator takes the place of AMD's kernel
//! driver.
//!
//! Every child process inherits the library, so it does no more than compare paths and request
//! codes. It loads the emulator when one of the driver's files is first opened.
//!
//! Each exported function replaces the C library's function of that name. `open` and `ioctl` are
//! variadic in C. They are declared here with one more fixed argument, which x86-64 and AArch64
//! pass in the same way.

mod directories;
mod drm;
mod emulator;

use std::ffi::{CStr, c_char, c_int, c_ulong, c_void};
use std::ptr;

use libc::{FILE, mode_t};

/// Finds the C library's function of this name, which ours replaces.
macro_rules! next {
    ($name:ident: fn($($argument:tt)*) -> $result:ty) => {{
        static ADDRESS: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(0);
        let address = crate::find_next(&ADDRESS, concat!(stringify!($name), "\0"));
        std::mem::transmute::<usize, unsafe extern "C" fn($($argument)*) -> $result>(address)
    }};
}
pub(crate) use next;

/// Takes no lock, as `open` may be called in a signal handler or after `fork`.
fn find_next(cache: &std::sync::atomic::AtomicUsize, terminated_name: &str) -> usize {
    use std::sync::atomic::Ordering::Relaxed;
    if cache.load(Relaxed) == 0 {
        // SAFETY: the name is terminated.
        let address = unsafe { libc::dlsym(libc::RTLD_NEXT, terminated_name.as_ptr().cast()) };
        cache.store(address as usize, Relaxed);
    }
    cache.load(Relaxed)
}

/// Turns a negated error number, which is how the kernel fails, into -1 and `errno`.
fn with_errno(result: c_int) -> c_int {
    if result < 0 {
        // SAFETY: every thread has an `errno`.
        unsafe { *libc::__errno_location() = -result };
    }
    result.max(-1)
}

/// Opens one of the driver's files. `None` leaves the path to the real system.
///
/// # Safety
/// `path` must be null or a C string.
unsafe fn open_emulated(path: *const c_char, flags: c_int) -> Option<c_int> {
    if path.is_null() {
        return None;
    }
    // SAFETY: `path` is not null, so it is a C string.
    let bytes = unsafe { CStr::from_ptr(path) }.to_bytes();
    // The emulated GPUs' render nodes are numbered from 200, clear of the real ones.
    let prefixes = [
        "/dev/kfd",
        "/dev/dri/renderD2",
        "/sys/class/kfd/",
        "/sys/devices/virtual/kfd/",
        "/sys/module/amdgpu/",
    ];
    if !prefixes.iter().any(|prefix| bytes.starts_with(prefix.as_bytes())) {
        return None;
    }
    // SAFETY: `path` is a C string.
    Some(with_errno(unsafe { (emulator::load()?.open)(path, flags) }))
}

macro_rules! file_openers {
    ($($open:ident $fopen:ident),*) => {$(
        /// # Safety
        /// `path` must be null or a C string.
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $open(path: *const c_char, flags: c_int, mode: mode_t) -> c_int {
            // SAFETY: `path` is null or a C string, and the signature is the C library's.
            unsafe {
                if let Some(descriptor) = open_emulated(path, flags) {
                    return descriptor;
                }
                next!($open: fn(*const c_char, c_int, ...) -> c_int)(path, flags, mode)
            }
        }

        /// # Safety
        /// `path` and `mode` must be C strings.
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $fopen(path: *const c_char, mode: *const c_char) -> *mut FILE {
            // SAFETY: both arguments are C strings, and the signature is the C library's.
            unsafe {
                match open_emulated(path, libc::O_RDONLY) {
                    None => {
                        next!($fopen: fn(*const c_char, *const c_char) -> *mut FILE)(path, mode)
                    }
                    Some(-1) => ptr::null_mut(),
                    Some(descriptor) => libc::fdopen(descriptor, mode),
                }
            }
        }
    )*};
}
file_openers!(open fopen, open64 fopen64);

/// # Safety
/// `argument` must be what the request expects.
#[unsafe(no_mangle)]
unsafe extern "C" fn ioctl(descriptor: c_int, request: c_ulong, argument: *mut c_void) -> c_int {
    // The console's requests have the type `K` too, but their codes hold no argument size.
    let is_for_kfd = (request >> 8) as u8 == b'K' && (request >> 16) as u16 != 0;
    let is_for_drm = (request >> 8) as u8 == b'd';
    // SAFETY: `argument` is what the request expects, whoever handles it.
    unsafe {
        if let Some(emulator) = emulator::loaded().filter(|_| is_for_drm)
            && let gpu @ 0.. = (emulator.gpu_of)(descriptor)
        {
            return with_errno((emulator.render_ioctl)(gpu, request as u32, argument));
        }
        match emulator::loaded().filter(|_| is_for_kfd) {
            Some(emulator) => with_errno((emulator.ioctl)(request as u32, argument)),
            None => next!(ioctl: fn(c_int, c_ulong, ...) -> c_int)(descriptor, request, argument),
        }
    }
}

/// `rocminfo` 5 runs `lsmod` to see whether the driver is loaded, so that one command is replaced.
///
/// # Safety
/// `command` and `mode` must be C strings.
#[unsafe(no_mangle)]
unsafe extern "C" fn popen(command: *const c_char, mode: *const c_char) -> *mut FILE {
    // SAFETY: the command is a C string, and so is what replaces it.
    unsafe {
        let command = if CStr::from_ptr(command) == c"lsmod | grep amdgpu" {
            c"echo amdgpu".as_ptr()
        } else {
            command
        };
        next!(popen: fn(*const c_char, *const c_char) -> *mut FILE)(command, mode)
    }
}
