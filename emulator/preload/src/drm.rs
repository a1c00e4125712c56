//! The functions of libdrm_amdgpu that ROCr calls on a render node. A real GPU's go to the real
//! library.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr;

use crate::emulator::{self, Emulator};

/// An emulated GPU's handle is its index plus one, which no pointer is.
type Handle = usize;
const LOWEST_POINTER: Handle = 4096;

fn emulated(handle: Handle) -> Option<(&'static Emulator, c_int)> {
    emulator::loaded().zip((1..LOWEST_POINTER).contains(&handle).then(|| handle as c_int - 1))
}

/// `RTLD_NEXT` would miss a library that was loaded privately, as this one usually is.
///
/// # Safety
/// `F` must be the type of the function.
unsafe fn real<F>(name: &CStr) -> Option<F> {
    // SAFETY: by this function's contract.
    unsafe {
        let library = libc::dlopen(c"libdrm_amdgpu.so.1".as_ptr(), libc::RTLD_LAZY);
        if library.is_null() { None } else { emulator::function(library, name) }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn amdgpu_device_initialize(
    descriptor: c_int,
    major: *mut u32,
    minor: *mut u32,
    handle: *mut Handle,
) -> c_int {
    type Real = unsafe extern "C" fn(c_int, *mut u32, *mut u32, *mut Handle) -> c_int;
    // SAFETY: the pointers are places for the results.
    unsafe {
        let Some(gpu) =
            emulator::loaded().map(|it| (it.gpu_of)(descriptor)).filter(|gpu| *gpu >= 0)
        else {
            let real = real::<Real>(c"amdgpu_device_initialize");
            return real.map_or(-libc::ENODEV, |real| real(descriptor, major, minor, handle));
        };
        (*major, *minor, *handle) = (3, 49, gpu as Handle + 1);
    }
    0
}

/// Defines a function whose first argument is a handle.
macro_rules! on_handle {
    ($name:literal, fn $rust:ident($($argument:ident: $type:ty)?) -> $result:ty = $failure:expr, $emulated:expr) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $rust(handle: Handle $(, $argument: $type)?) -> $result {
            let on_emulated: &dyn Fn(&Emulator, c_int) -> $result = &$emulated;
            match emulated(handle) {
                Some((emulator, gpu)) => on_emulated(emulator, gpu),
                // SAFETY: the arguments are passed on as they came.
                None => unsafe {
                    real::<unsafe extern "C" fn(Handle $(, $type)?) -> $result>($name)
                        .map_or($failure, |real| real(handle $(, $argument)?))
                },
            }
        }
    };
}

on_handle!(c"amdgpu_device_deinitialize", fn amdgpu_device_deinitialize() -> c_int = -libc::ENODEV, |_, _| 0);
on_handle!(c"amdgpu_device_get_fd", fn amdgpu_device_get_fd() -> c_int = -1, |emulator, gpu| (emulator.open_gpu)(gpu));
on_handle!(
    c"amdgpu_get_marketing_name",
    fn amdgpu_get_marketing_name() -> *const c_char = ptr::null(),
    |emulator, gpu| (emulator.gpu_name)(gpu)
);
on_handle!(
    c"amdgpu_query_gpu_info",
    fn amdgpu_query_gpu_info(info: *mut c_void) -> c_int = -libc::ENODEV,
    // SAFETY: the caller gives a place for an `amdgpu_gpu_info`.
    |emulator, gpu| unsafe { (emulator.gpu_info)(gpu, info) }
);
