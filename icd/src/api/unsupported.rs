//! The entry points of features that Ochre lacks. The loader's table must have them all.

use std::ffi::c_void;

use ochre_icd_macros::entry_point;
use ochre_runtime::error::{Error, Result};
use opencl_sys::*;

type Notify = Option<unsafe extern "C" fn(cl_program, *mut c_void)>;
type NativeKernel = Option<unsafe extern "C" fn(*mut c_void)>;
/// An object of EGL or Direct3D.
type Foreign = *mut c_void;

/// Makes entry points that only return an error. As with any entry point, one that returns an
/// object gets a last parameter for its error code.
macro_rules! refuse_with {
    ($error:expr; $($name:ident($($parameter:ty),*) -> $result:ty;)*) => {$(
        #[entry_point($name)]
        fn $name($(_: $parameter),*) -> Result<$result> {
            Err($error)
        }
    )*};
}

fn lacks(feature: &str) -> Error {
    error!(CL_INVALID_OPERATION, "Ochre does not support {feature}")
}

refuse_with! {
    error!(CL_INVALID_VALUE, "the device cannot be partitioned");
    clCreateSubDevices(cl_device_id, *const isize, cl_uint, *mut cl_device_id, *mut cl_uint) -> ();
    clCreateSubDevicesEXT(cl_device_id, *const u64, cl_uint, *mut cl_device_id, *mut cl_uint) -> ();
}

refuse_with! {
    lacks("changing a queue's properties");
    clSetCommandQueueProperty(cl_command_queue, cl_bitfield, cl_bool, *mut cl_bitfield) -> ();
}

refuse_with! {
    lacks("native kernels");
    clEnqueueNativeKernel(
        cl_command_queue, NativeKernel, *mut c_void, usize, cl_uint, *const cl_mem,
        *mut *const c_void, cl_uint, *const cl_event, *mut cl_event
    ) -> ();
}

refuse_with! {
    lacks("destructors of program-scope variables");
    clSetProgramReleaseCallback(cl_program, Notify, *mut c_void) -> ();
}

refuse_with! {
    lacks("EGL's images and sync objects");
    clCreateFromEGLImageKHR(cl_context, Foreign, Foreign, cl_mem_flags, *const isize) -> cl_mem;
    clCreateEventFromEGLSyncKHR(cl_context, Foreign, Foreign) -> cl_event;
}

refuse_with! {
    lacks("Direct3D sharing");
    clGetDeviceIDsFromD3D10KHR(
        cl_platform_id, cl_uint, Foreign, cl_uint, cl_uint, *mut cl_device_id, *mut cl_uint
    ) -> ();
    clGetDeviceIDsFromD3D11KHR(
        cl_platform_id, cl_uint, Foreign, cl_uint, cl_uint, *mut cl_device_id, *mut cl_uint
    ) -> ();
    clGetDeviceIDsFromDX9MediaAdapterKHR(
        cl_platform_id, cl_uint, *mut cl_uint, Foreign, cl_uint, cl_uint, *mut cl_device_id,
        *mut cl_uint
    ) -> ();
}

fn no_direct3d() -> Error {
    error!(CL_INVALID_CONTEXT, "the context was not created from a Direct3D device")
}

refuse_with! {
    no_direct3d();
    clCreateFromD3D10BufferKHR(cl_context, cl_mem_flags, Foreign) -> cl_mem;
    clCreateFromD3D10Texture2DKHR(cl_context, cl_mem_flags, Foreign, cl_uint) -> cl_mem;
    clCreateFromD3D10Texture3DKHR(cl_context, cl_mem_flags, Foreign, cl_uint) -> cl_mem;
    clCreateFromD3D11BufferKHR(cl_context, cl_mem_flags, Foreign) -> cl_mem;
    clCreateFromD3D11Texture2DKHR(cl_context, cl_mem_flags, Foreign, cl_uint) -> cl_mem;
    clCreateFromD3D11Texture3DKHR(cl_context, cl_mem_flags, Foreign, cl_uint) -> cl_mem;
    clCreateFromDX9MediaSurfaceKHR(cl_context, cl_mem_flags, cl_uint, Foreign, cl_uint) -> cl_mem;
}

/// The calls that acquire or release shared objects all have the same parameters.
macro_rules! refuse_handover_with {
    ($error:expr; $($name:ident),*) => {
        refuse_with! {
            $error;
            $($name(
                cl_command_queue, cl_uint, *const cl_mem, cl_uint, *const cl_event, *mut cl_event
            ) -> ();)*
        }
    };
}

refuse_handover_with! {
    lacks("EGL's images and sync objects");
    clEnqueueAcquireEGLObjectsKHR, clEnqueueReleaseEGLObjectsKHR
}

refuse_handover_with! {
    no_direct3d();
    clEnqueueAcquireD3D10ObjectsKHR, clEnqueueReleaseD3D10ObjectsKHR,
    clEnqueueAcquireD3D11ObjectsKHR, clEnqueueReleaseD3D11ObjectsKHR,
    clEnqueueAcquireDX9MediaSurfacesKHR, clEnqueueReleaseDX9MediaSurfacesKHR
}
