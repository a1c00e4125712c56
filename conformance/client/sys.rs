//! The raw OpenCL API, as the system's ICD loader exports it: `cl-sys`'s functions, and
//! `opencl-sys`'s newer types.

use std::ffi::{c_char, c_void};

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

// Newer than `cl-sys`, or declared wrongly there.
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
