//! The raw OpenCL API, as the system's ICD loader exports it: `cl-sys`'s functions, and
//! `opencl-sys`'s newer types.

use std::ffi::{CString, c_char, c_void};
use std::sync::LazyLock;

pub use cl_sys::{cl_image_desc, cl_image_format};
pub use cl_sys::{
    clBuildProgram, clCloneKernel, clCompileProgram, clCreateBuffer, clCreateCommandQueue,
    clCreateCommandQueueWithProperties, clCreateContext, clCreateContextFromType, clCreateImage,
    clCreateImage2D, clCreateImage3D, clCreateKernel, clCreateKernelsInProgram, clCreatePipe,
    clCreateProgramWithBinary, clCreateProgramWithIL, clCreateProgramWithSource, clCreateSampler,
    clCreateSamplerWithProperties, clCreateSubBuffer, clCreateSubDevices, clCreateUserEvent,
    clEnqueueBarrier, clEnqueueBarrierWithWaitList, clEnqueueCopyBuffer, clEnqueueCopyBufferRect,
    clEnqueueCopyBufferToImage, clEnqueueCopyImage, clEnqueueCopyImageToBuffer,
    clEnqueueFillBuffer, clEnqueueFillImage, clEnqueueMapBuffer, clEnqueueMapImage,
    clEnqueueMarker, clEnqueueMarkerWithWaitList, clEnqueueMigrateMemObjects,
    clEnqueueNDRangeKernel, clEnqueueNativeKernel, clEnqueueReadBuffer, clEnqueueReadBufferRect,
    clEnqueueReadImage, clEnqueueSVMFree, clEnqueueSVMMap, clEnqueueSVMMemFill, clEnqueueSVMMemcpy,
    clEnqueueSVMMigrateMem, clEnqueueSVMUnmap, clEnqueueTask, clEnqueueUnmapMemObject,
    clEnqueueWaitForEvents, clEnqueueWriteBuffer, clEnqueueWriteBufferRect, clEnqueueWriteImage,
    clFinish, clFlush, clGetCommandQueueInfo, clGetContextInfo, clGetDeviceAndHostTimer,
    clGetDeviceIDs, clGetDeviceInfo, clGetEventInfo, clGetEventProfilingInfo,
    clGetExtensionFunctionAddressForPlatform, clGetHostTimer, clGetImageInfo, clGetKernelArgInfo,
    clGetKernelInfo, clGetKernelSubGroupInfo, clGetKernelWorkGroupInfo, clGetMemObjectInfo,
    clGetPipeInfo, clGetPlatformIDs, clGetPlatformInfo, clGetProgramBuildInfo, clGetProgramInfo,
    clGetSamplerInfo, clGetSupportedImageFormats, clLinkProgram, clReleaseCommandQueue,
    clReleaseContext, clReleaseDevice, clReleaseEvent, clReleaseKernel, clReleaseMemObject,
    clReleaseProgram, clReleaseSampler, clRetainCommandQueue, clRetainContext, clRetainDevice,
    clRetainEvent, clRetainKernel, clRetainMemObject, clRetainProgram, clRetainSampler, clSVMAlloc,
    clSVMFree, clSetDefaultDeviceCommandQueue, clSetEventCallback, clSetKernelArg,
    clSetKernelArgSVMPointer, clSetKernelExecInfo, clSetMemObjectDestructorCallback,
    clSetUserEventStatus, clUnloadCompiler, clWaitForEvents,
};
pub use opencl_sys::*;

// These are newer than `cl-sys`, or are declared wrongly there.
unsafe extern "C" {
    pub fn clCreateBufferWithProperties(
        context: cl_context,
        properties: *const cl_mem_properties,
        flags: cl_mem_flags,
        size: usize,
        host: *mut c_void,
        status: *mut cl_int,
    ) -> cl_mem;
    pub fn clCreateImageWithProperties(
        context: cl_context,
        properties: *const cl_mem_properties,
        flags: cl_mem_flags,
        format: *const cl_image_format,
        description: *const cl_image_desc,
        host: *mut c_void,
        status: *mut cl_int,
    ) -> cl_mem;
    pub fn clCreateProgramWithBuiltInKernels(
        context: cl_context,
        device_count: cl_uint,
        devices: *const cl_device_id,
        names: *const c_char,
        status: *mut cl_int,
    ) -> cl_program;
    pub fn clSetContextDestructorCallback(
        context: cl_context,
        callback: Option<extern "C" fn(cl_context, *mut c_void)>,
        data: *mut c_void,
    ) -> cl_int;
    pub fn clSetProgramReleaseCallback(
        program: cl_program,
        callback: Option<extern "C" fn(cl_program, *mut c_void)>,
        data: *mut c_void,
    ) -> cl_int;
    pub fn clSetProgramSpecializationConstant(
        program: cl_program,
        id: cl_uint,
        size: usize,
        value: *const c_void,
    ) -> cl_int;
    pub fn clUnloadPlatformCompiler(platform: cl_platform_id) -> cl_int;
}

/// Looks up an extension function of the first platform. Panics if the platform lacks it.
fn extension_function(name: &str) -> *mut c_void {
    let platform = crate::Platform::first().raw();
    let c_name = CString::new(name).expect("the name holds no NUL");
    // SAFETY: the name is a C string.
    let function = unsafe { clGetExtensionFunctionAddressForPlatform(platform, c_name.as_ptr()) };
    assert!(!function.is_null(), "the platform has no {name}");
    function
}

/// Defines functions that the loader does not export. Each is looked up at its first call.
macro_rules! extension_functions {
    ($(fn $name:ident($($argument:ident: $type:ty),* $(,)?) -> $result:ty;)*) => {$(
        /// # Safety
        /// The arguments are valid as the extension's specification defines it.
        #[allow(non_snake_case, clippy::too_many_arguments)]
        pub unsafe fn $name($($argument: $type),*) -> $result {
            type Function = unsafe extern "C" fn($($type),*) -> $result;
            static FUNCTION: LazyLock<Function> = LazyLock::new(|| {
                let address = extension_function(stringify!($name));
                // SAFETY: the declaration below is the specification's.
                unsafe { std::mem::transmute::<*mut c_void, Function>(address) }
            });
            // SAFETY: the caller passes valid arguments.
            unsafe { FUNCTION($($argument),*) }
        }
    )*};
}

extension_functions! {
    // cl_amd_copy_buffer_p2p
    fn clEnqueueCopyBufferP2PAMD(
        queue: cl_command_queue, from: cl_mem, to: cl_mem, from_offset: usize, to_offset: usize,
        size: usize, wait_count: cl_uint, wait_list: *const cl_event, event: *mut cl_event,
    ) -> cl_int;

    // cl_ext_buffer_device_address
    fn clSetKernelArgDevicePointerEXT(kernel: cl_kernel, index: cl_uint, address: u64) -> cl_int;

    // cl_khr_command_buffer_mutable_dispatch
    fn clUpdateMutableCommandsKHR(
        buffer: *mut c_void, count: cl_uint, kinds: *const cl_uint, changes: *const *const c_void,
    ) -> cl_int;

    // cl_intel_unified_shared_memory
    fn clHostMemAllocINTEL(
        context: cl_context, properties: *const u64, size: usize, alignment: cl_uint,
        status: *mut cl_int,
    ) -> *mut c_void;
    fn clDeviceMemAllocINTEL(
        context: cl_context, device: cl_device_id, properties: *const u64, size: usize,
        alignment: cl_uint, status: *mut cl_int,
    ) -> *mut c_void;
    fn clSharedMemAllocINTEL(
        context: cl_context, device: cl_device_id, properties: *const u64, size: usize,
        alignment: cl_uint, status: *mut cl_int,
    ) -> *mut c_void;
    fn clMemBlockingFreeINTEL(context: cl_context, pointer: *mut c_void) -> cl_int;
    fn clGetMemAllocInfoINTEL(
        context: cl_context, pointer: *const c_void, name: cl_uint, room: usize,
        value: *mut c_void, size: *mut usize,
    ) -> cl_int;
    fn clSetKernelArgMemPointerINTEL(
        kernel: cl_kernel, index: cl_uint, pointer: *const c_void,
    ) -> cl_int;
    fn clEnqueueMemcpyINTEL(
        queue: cl_command_queue, blocking: cl_bool, to: *mut c_void, from: *const c_void,
        size: usize, wait_count: cl_uint, wait_list: *const cl_event, event: *mut cl_event,
    ) -> cl_int;
    fn clEnqueueMemFillINTEL(
        queue: cl_command_queue, to: *mut c_void, pattern: *const c_void, pattern_size: usize,
        size: usize, wait_count: cl_uint, wait_list: *const cl_event, event: *mut cl_event,
    ) -> cl_int;

    // cl_khr_command_buffer
    fn clCreateCommandBufferKHR(
        queue_count: cl_uint, queues: *const cl_command_queue, properties: *const u64,
        status: *mut cl_int,
    ) -> *mut c_void;
    fn clFinalizeCommandBufferKHR(commands: *mut c_void) -> cl_int;
    fn clReleaseCommandBufferKHR(commands: *mut c_void) -> cl_int;
    fn clEnqueueCommandBufferKHR(
        queue_count: cl_uint, queues: *const cl_command_queue, commands: *mut c_void,
        wait_count: cl_uint, wait_list: *const cl_event, event: *mut cl_event,
    ) -> cl_int;
    fn clCommandNDRangeKernelKHR(
        commands: *mut c_void, queue: cl_command_queue, properties: *const u64,
        kernel: cl_kernel, dimensions: cl_uint, offset: *const usize, global: *const usize,
        local: *const usize,
        wait_count: cl_uint, wait_list: *const u32, point: *mut u32, mutable: *mut *mut c_void,
    ) -> cl_int;
    fn clCommandFillBufferKHR(
        commands: *mut c_void, queue: cl_command_queue, properties: *const u64,
        buffer: cl_mem, pattern: *const c_void, pattern_size: usize, offset: usize, size: usize,
        wait_count: cl_uint, wait_list: *const u32, point: *mut u32, mutable: *mut *mut c_void,
    ) -> cl_int;
    fn clCommandCopyBufferKHR(
        commands: *mut c_void, queue: cl_command_queue, properties: *const u64,
        from: cl_mem, to: cl_mem, from_offset: usize, to_offset: usize, size: usize,
        wait_count: cl_uint, wait_list: *const u32, point: *mut u32, mutable: *mut *mut c_void,
    ) -> cl_int;
    fn clCommandSVMMemcpyKHR(
        commands: *mut c_void, queue: cl_command_queue, properties: *const u64,
        to: *mut c_void, from: *const c_void, size: usize,
        wait_count: cl_uint, wait_list: *const u32, point: *mut u32, mutable: *mut *mut c_void,
    ) -> cl_int;
    fn clCommandSVMMemFillKHR(
        commands: *mut c_void, queue: cl_command_queue, properties: *const u64,
        to: *mut c_void, pattern: *const c_void, pattern_size: usize, size: usize,
        wait_count: cl_uint, wait_list: *const u32, point: *mut u32, mutable: *mut *mut c_void,
    ) -> cl_int;
}
