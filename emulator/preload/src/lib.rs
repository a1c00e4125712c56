//! `libochre_kfd.so`: with this in `LD_PRELOAD`, the emulator plays AMD's kernel driver.
//!
//! Every child process inherits it, so it only compares paths and request codes. The emulator is
//! loaded when one of the driver's files is first opened. Each function here has the contract of
//! the C function that it stands before. Those that are variadic in C pass their one extra argument
//! as x86-64 and AArch64 pass a fixed one.

mod directories;
mod drm;
mod emulator;

use std::ffi::{CStr, c_char, c_int, c_ulong, c_void};
use std::ptr;

use libc::{FILE, mode_t};

/// The function of this name that ours hides.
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
        cache.store(
            unsafe { libc::dlsym(libc::RTLD_NEXT, terminated_name.as_ptr().cast()) } as usize,
            Relaxed,
        );
    }
    cache.load(Relaxed)
}

/// Turns the kernel's way of failing into the C library's.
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
    // SAFETY: by this function's contract.
    let bytes = (!path.is_null()).then(|| unsafe { CStr::from_ptr(path) })?.to_bytes();
    // The emulated GPUs' render nodes are numbered from 200, clear of the real ones.
    let prefixes = [
        "/dev/kfd",
        "/dev/dri/renderD2",
        "/sys/class/kfd/",
        "/sys/devices/virtual/kfd/",
        "/sys/module/amdgpu/",
    ];
    prefixes.iter().find(|prefix| bytes.starts_with(prefix.as_bytes()))?;
    // SAFETY: by this function's contract.
    Some(with_errno(unsafe { (emulator::load()?.open)(path, flags) }))
}

macro_rules! file_openers {
    ($($open:ident $fopen:ident),*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $open(path: *const c_char, flags: c_int, mode: mode_t) -> c_int {
            // SAFETY: the arguments are passed on as they came.
            unsafe {
                open_emulated(path, flags)
                    .unwrap_or_else(|| next!($open: fn(*const c_char, c_int, ...) -> c_int)(path, flags, mode))
            }
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $fopen(path: *const c_char, mode: *const c_char) -> *mut FILE {
            // SAFETY: the arguments are passed on as they came.
            unsafe {
                match open_emulated(path, libc::O_RDONLY) {
                    None => next!($fopen: fn(*const c_char, *const c_char) -> *mut FILE)(path, mode),
                    Some(-1) => ptr::null_mut(),
                    Some(descriptor) => libc::fdopen(descriptor, mode),
                }
            }
        }
    )*};
}
file_openers!(open fopen, open64 fopen64);

#[unsafe(no_mangle)]
unsafe extern "C" fn ioctl(descriptor: c_int, request: c_ulong, argument: *mut c_void) -> c_int {
    // The console shares the driver's letter, but its requests give no size.
    let is_for_kfd = (request >> 8) as u8 == b'K' && (request >> 16) as u16 != 0;
    // SAFETY: the arguments are passed on as they came.
    unsafe {
        match emulator::loaded().filter(|_| is_for_kfd) {
            Some(emulator) => with_errno((emulator.ioctl)(request as u32, argument)),
            None => next!(ioctl: fn(c_int, c_ulong, ...) -> c_int)(descriptor, request, argument),
        }
    }
}

/// `rocminfo` 5 asks the shell whether the driver is loaded.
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
