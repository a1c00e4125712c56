//! How loaders and applications find the entry points.

use std::ffi::{c_char, c_void};

use ochre_icd_macros::entry_point;
use ochre_runtime::error::Result;
use opencl_sys::cl_icd::cl_icd_dispatch;

use crate::api::image::{commands as image_commands, creation as image_creation};
use crate::api::{
    buffer, command_buffer, context, device_queue, event, gl, kernel, launch, memory,
    mutable_dispatch, pipe, platform, program, queue, references, sampler, svm, unsupported, usm,
};
use crate::cl::{cl_int, cl_platform_id, cl_uint};
use crate::handle::{self, Handle};
use crate::info::{
    device as device_info, kernel as kernel_info, memory as memory_info, platform as platform_info,
    program as program_info,
};
use crate::raw;

/// Makes the loader's table, and a look-up by name. The compiler checks each function's types
/// against the table's, and that none is missing.
macro_rules! core_functions {
    ($($module:ident { $($name:ident),* })*) => {
        /// The table that handles point to. It does not announce `cl_khr_icd` 2.0, because Debian
        /// 13's loader, ocl-icd 2.3.3, crashes on such a driver when another is installed.
        pub static DISPATCH: cl_icd_dispatch =
            cl_icd_dispatch { $($($name: Some($module::$name),)*)* };

        fn core_function_named(name: &str) -> Option<*mut c_void> {
            match name {
                $($(stringify!($name) => Some($module::$name as *mut c_void),)*)*
                _ => None,
            }
        }
    };
}

core_functions! {
    platform {
        clGetPlatformIDs, clGetDeviceIDs, clRetainDevice, clReleaseDevice, clGetDeviceAndHostTimer,
        clGetHostTimer, clUnloadPlatformCompiler, clUnloadCompiler, clRetainDeviceEXT,
        clReleaseDeviceEXT
    }
    platform_info { clGetPlatformInfo }
    device_info { clGetDeviceInfo }
    self { clGetExtensionFunctionAddress, clGetExtensionFunctionAddressForPlatform }
    context { clCreateContext, clCreateContextFromType, clGetContextInfo }
    references {
        clRetainContext, clReleaseContext, clSetContextDestructorCallback, clRetainCommandQueue,
        clReleaseCommandQueue, clRetainMemObject, clReleaseMemObject,
        clSetMemObjectDestructorCallback, clRetainSampler, clReleaseSampler, clRetainProgram,
        clReleaseProgram, clRetainKernel, clReleaseKernel, clRetainEvent, clReleaseEvent
    }
    queue {
        clCreateCommandQueue, clCreateCommandQueueWithProperties, clGetCommandQueueInfo, clFlush,
        clFinish, clEnqueueMarkerWithWaitList, clEnqueueBarrierWithWaitList, clEnqueueMarker,
        clEnqueueBarrier, clEnqueueWaitForEvents
    }
    memory {
        clCreateBuffer, clCreateBufferWithProperties, clCreateSubBuffer, clEnqueueUnmapMemObject,
        clEnqueueMigrateMemObjects
    }
    memory_info { clGetMemObjectInfo, clGetImageInfo }
    buffer {
        clEnqueueReadBuffer, clEnqueueWriteBuffer, clEnqueueCopyBuffer, clEnqueueFillBuffer,
        clEnqueueReadBufferRect, clEnqueueWriteBufferRect, clEnqueueCopyBufferRect,
        clEnqueueMapBuffer
    }
    image_creation {
        clCreateImage, clCreateImageWithProperties, clCreateImage2D, clCreateImage3D,
        clGetSupportedImageFormats
    }
    image_commands {
        clEnqueueReadImage, clEnqueueWriteImage, clEnqueueCopyImage, clEnqueueCopyImageToBuffer,
        clEnqueueCopyBufferToImage, clEnqueueFillImage, clEnqueueMapImage
    }
    sampler { clCreateSampler, clCreateSamplerWithProperties, clGetSamplerInfo }
    svm {
        clSVMAlloc, clSVMFree, clEnqueueSVMFree, clEnqueueSVMMemcpy, clEnqueueSVMMemFill,
        clEnqueueSVMMap, clEnqueueSVMUnmap, clEnqueueSVMMigrateMem
    }
    program {
        clCreateProgramWithSource, clCreateProgramWithIL, clSetProgramSpecializationConstant,
        clCreateProgramWithBinary, clCreateProgramWithBuiltInKernels, clBuildProgram,
        clCompileProgram, clLinkProgram
    }
    program_info { clGetProgramInfo, clGetProgramBuildInfo }
    kernel {
        clCreateKernel, clCreateKernelsInProgram, clCloneKernel, clSetKernelArg,
        clSetKernelArgSVMPointer, clSetKernelExecInfo
    }
    kernel_info {
        clGetKernelInfo, clGetKernelArgInfo, clGetKernelWorkGroupInfo, clGetKernelSubGroupInfo,
        clGetKernelSubGroupInfoKHR
    }
    launch { clGetKernelSuggestedLocalWorkSize, clEnqueueNDRangeKernel, clEnqueueTask }
    event {
        clCreateUserEvent, clSetUserEventStatus, clWaitForEvents, clSetEventCallback,
        clGetEventInfo, clGetEventProfilingInfo
    }
    device_queue { clSetDefaultDeviceCommandQueue }
    pipe { clCreatePipe, clGetPipeInfo }
    gl {
        clGetGLContextInfoKHR, clCreateFromGLBuffer, clCreateFromGLTexture, clCreateFromGLTexture2D,
        clCreateFromGLTexture3D, clCreateFromGLRenderbuffer, clCreateEventFromGLsyncKHR,
        clGetGLObjectInfo, clGetGLTextureInfo, clEnqueueAcquireGLObjects, clEnqueueReleaseGLObjects
    }
    unsupported {
        clCreateSubDevices, clCreateSubDevicesEXT, clSetCommandQueueProperty, clEnqueueNativeKernel,
        clSetProgramReleaseCallback,
        clCreateFromEGLImageKHR, clCreateEventFromEGLSyncKHR, clEnqueueAcquireEGLObjectsKHR,
        clEnqueueReleaseEGLObjectsKHR, clGetDeviceIDsFromD3D10KHR, clCreateFromD3D10BufferKHR,
        clCreateFromD3D10Texture2DKHR, clCreateFromD3D10Texture3DKHR,
        clEnqueueAcquireD3D10ObjectsKHR, clEnqueueReleaseD3D10ObjectsKHR,
        clGetDeviceIDsFromD3D11KHR, clCreateFromD3D11BufferKHR, clCreateFromD3D11Texture2DKHR,
        clCreateFromD3D11Texture3DKHR, clEnqueueAcquireD3D11ObjectsKHR,
        clEnqueueReleaseD3D11ObjectsKHR, clGetDeviceIDsFromDX9MediaAdapterKHR,
        clCreateFromDX9MediaSurfaceKHR, clEnqueueAcquireDX9MediaSurfacesKHR,
        clEnqueueReleaseDX9MediaSurfacesKHR
    }
}

macro_rules! extension_functions {
    ($($module:ident { $($name:ident),* })*) => {
        fn extension_function_named(name: &str) -> Option<*mut c_void> {
            match name {
                $($(stringify!($name) => Some($module::$name as *mut c_void),)*)*
                _ => core_function_named(core_name_of(name)?),
            }
        }
    };
}

extension_functions! {
    kernel { clSetKernelArgDevicePointerEXT, clSetKernelArgMemPointerINTEL }
    usm {
        clHostMemAllocINTEL, clDeviceMemAllocINTEL, clSharedMemAllocINTEL, clMemBlockingFreeINTEL,
        clGetMemAllocInfoINTEL, clEnqueueMemcpyINTEL, clEnqueueMemFillINTEL, clEnqueueMemsetINTEL,
        clEnqueueMigrateMemINTEL, clEnqueueMemAdviseINTEL
    }
    svm { clMemFreeINTEL, clCommandSVMMemFillKHR }
    command_buffer {
        clCreateCommandBufferKHR, clFinalizeCommandBufferKHR, clEnqueueCommandBufferKHR,
        clGetCommandBufferInfoKHR, clCommandBarrierWithWaitListKHR, clCommandSVMMemcpyKHR
    }
    references { clRetainCommandBufferKHR, clReleaseCommandBufferKHR }
    buffer {
        clCommandCopyBufferKHR, clCommandCopyBufferRectKHR, clCommandFillBufferKHR,
        clEnqueueCopyBufferP2PAMD
    }
    image_commands {
        clCommandCopyImageKHR, clCommandCopyImageToBufferKHR, clCommandCopyBufferToImageKHR,
        clCommandFillImageKHR
    }
    mutable_dispatch {
        clCommandNDRangeKernelKHR, clUpdateMutableCommandsKHR, clGetMutableCommandInfoKHR
    }
}

/// The core function that an extension offers under this name.
fn core_name_of(name: &str) -> Option<&str> {
    Some(match name {
        "clIcdGetPlatformIDsKHR" => "clGetPlatformIDs",
        "clCreateCommandQueueWithPropertiesKHR" => "clCreateCommandQueueWithProperties",
        "clCreateProgramWithAssemblyAMD" => "clCreateProgramWithSource",
        "clCreateProgramWithILKHR" => "clCreateProgramWithIL",
        "clGetKernelSuggestedLocalWorkSizeKHR" => "clGetKernelSuggestedLocalWorkSize",
        "clGetPlatformInfo" | "clGetKernelSubGroupInfoKHR" => name,
        _ if name.contains("GL") && !name.contains("EGL") => name,
        _ => return None,
    })
}

/// Null for a function that we lack, which is no error.
#[entry_point(clGetExtensionFunctionAddress, works_without_memory, no_error_code)]
unsafe fn extension_function(name: *const c_char) -> Result<*mut c_void> {
    // SAFETY: `name` is null or a C string.
    let name = String::from_utf8_lossy(unsafe { raw::text(name) }.unwrap_or_default());
    Ok(extension_function_named(&name).unwrap_or_default())
}

#[entry_point(clGetExtensionFunctionAddressForPlatform, works_without_memory, no_error_code)]
unsafe fn platform_extension_function(
    platform: cl_platform_id,
    name: *const c_char,
) -> Result<*mut c_void> {
    handle::check_platform(platform)?;
    // SAFETY: `name` is null or a C string.
    unsafe { extension_function(name) }
}

// Loaders find us by the three symbols below. Our tables never point to them, because the dynamic
// linker could put the loader's own functions of those names in their place.

#[unsafe(export_name = "clGetExtensionFunctionAddress")]
unsafe extern "C" fn exported_extension_function(name: *const c_char) -> *mut c_void {
    // SAFETY: this is the same OpenCL call, with the same arguments.
    unsafe { clGetExtensionFunctionAddress(name) }
}

#[unsafe(export_name = "clIcdGetPlatformIDsKHR")]
unsafe extern "C" fn exported_platforms(
    room: cl_uint,
    platforms: *mut Handle,
    count: *mut cl_uint,
) -> cl_int {
    // SAFETY: the extension demands the same of these arguments as `clGetPlatformIDs` does.
    unsafe { platform::clGetPlatformIDs(room, platforms, count) }
}

#[unsafe(export_name = "clGetPlatformInfo")]
unsafe extern "C" fn exported_platform_info(
    platform: Handle,
    name: cl_uint,
    room: usize,
    value: *mut c_void,
    size_ret: *mut usize,
) -> cl_int {
    // SAFETY: this is the same OpenCL call, with the same arguments.
    unsafe { platform_info::clGetPlatformInfo(platform, name, room, value, size_ret) }
}
