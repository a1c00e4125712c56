//! The functions of libdrm_amdgpu that ROCr calls on a render node. Calls for a real GPU are passed
//! on to the real library.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr;

use crate::emulator::{self, Emulator};

/// A real GPU's handle is a pointer. An emulated GPU's is its index plus one, which is too small to
/// be a pointer.
type Handle = usize;
const LOWEST_POINTER: Handle = 4096;

fn emulated(handle: Handle) -> Option<(&'static Emulator, c_int)> {
    if (1..LOWEST_POINTER).contains(&handle) {
        Some((emulator::loaded()?, handle as c_int - 1))
    } else {
        None
    }
}

/// Finds a function of the real libdrm_amdgpu. `RTLD_NEXT` would miss that library when it was
/// loaded privately, as it usually is.
///
/// # Safety
/// `F` must be the type of the function.
unsafe fn real<F>(name: &CStr) -> Option<F> {
    // SAFETY: the library is loaded and never closed, and `F` is the function's type.
    unsafe {
        let library = libc::dlopen(c"libdrm_amdgpu.so.1".as_ptr(), libc::RTLD_LAZY);
        if library.is_null() { None } else { emulator::function(library, name) }
    }
}

/// # Safety
/// `major`, `minor` and `handle` must be valid to write.
#[unsafe(no_mangle)]
unsafe extern "C" fn amdgpu_device_initialize(
    descriptor: c_int,
    major: *mut u32,
    minor: *mut u32,
    handle: *mut Handle,
) -> c_int {
    type Real = unsafe extern "C" fn(c_int, *mut u32, *mut u32, *mut Handle) -> c_int;
    // SAFETY: the three pointers are valid to write, and `Real` is libdrm's signature.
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

/// Defines a function whose first argument is a handle. `emulated` answers for an emulated GPU, and
/// `without_libdrm` is the result for any other handle if the real library is missing.
macro_rules! on_handle {
    (
        $name:literal,
        fn $rust:ident($($argument:ident: $type:ty)?) -> $result:ty,
        without_libdrm: $failure:expr,
        emulated: $emulated:expr
    ) => {
        /// # Safety
        /// The handle must be from `amdgpu_device_initialize`, and a pointer to a result must be
        /// valid to write.
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $rust(handle: Handle $(, $argument: $type)?) -> $result {
            let on_emulated: &dyn Fn(&Emulator, c_int) -> $result = &$emulated;
            match emulated(handle) {
                Some((emulator, gpu)) => on_emulated(emulator, gpu),
                // SAFETY: the handle is the real library's, and the signature is libdrm's.
                None => unsafe {
                    match real::<unsafe extern "C" fn(Handle $(, $type)?) -> $result>($name) {
                        Some(real) => real(handle $(, $argument)?),
                        None => $failure,
                    }
                },
            }
        }
    };
}

on_handle!(
    c"amdgpu_device_deinitialize",
    fn amdgpu_device_deinitialize() -> c_int,
    without_libdrm: -libc::ENODEV,
    emulated: |_, _| 0
);
on_handle!(
    c"amdgpu_device_get_fd",
    fn amdgpu_device_get_fd() -> c_int,
    without_libdrm: -1,
    emulated: |emulator, gpu| (emulator.open_gpu)(gpu)
);
on_handle!(
    c"amdgpu_get_marketing_name",
    fn amdgpu_get_marketing_name() -> *const c_char,
    without_libdrm: ptr::null(),
    emulated: |emulator, gpu| (emulator.gpu_name)(gpu)
);
on_handle!(
    c"amdgpu_query_gpu_info",
    fn amdgpu_query_gpu_info(info: *mut c_void) -> c_int,
    without_libdrm: -libc::ENODEV,
    // SAFETY: `info` is valid to write, and points to an `amdgpu_gpu_info`.
    emulated: |emulator, gpu| unsafe { (emulator.gpu_info)(gpu, info) }
);
