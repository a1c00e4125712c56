//! The one list of entry points. It makes their C wrappers and the table that the loader calls
//! through.

use std::ffi::{c_char, c_void};
use std::sync::LazyLock;

use ochre_runtime::{
    Context, Error, Event, Kernel, Memory, Program, Queue, Recording, Result, Sampler,
};
use opencl_sys::cl_icd::cl_icd_dispatch;

use crate::api::enqueue::Enqueue;
use crate::api::{
    buffer, command_buffer, context, event, image, kernel, launch, memory, platform, program,
    queue, sampler, svm, usm,
};
use crate::boundary::{c_function, created, entry_point, run, status};
use crate::cl::*;
use crate::handle::{self, Handle, release_plain, retain};
use crate::info::{self, Answer};
use crate::raw;

macro_rules! entry_points {
    ($($shape:ident $name:ident($($parameter:ident),*) = $function:expr;)*) => {
        static DISPATCH: cl_icd_dispatch = cl_icd_dispatch {
            $($name: entry_point!($shape $name($($parameter),*) = $function),)*
        };

        fn core_function_named(name: &str) -> Option<*mut c_void> {
            match name {
                $(stringify!($name) => DISPATCH.$name.map(|function| function as *mut c_void),)*
                _ => None,
            }
        }
    };
}

/// The table that handles point to. Two entries that no loader calls hold the tag that announces
/// `cl_khr_icd` 2.0.
pub static LOADER_TABLE: LazyLock<cl_icd_dispatch> = LazyLock::new(|| {
    const TAG: usize = u64::from_be_bytes(*b"OPENCL31") as usize;
    let mut table = DISPATCH;
    // SAFETY: both entries are the size of a pointer, and are only ever compared.
    unsafe {
        (&raw mut table.clGetPlatformIDs).cast::<usize>().write(TAG);
        (&raw mut table.clUnloadCompiler).cast::<usize>().write(TAG);
    }
    table
});

fn lacks(feature: &str) -> Error {
    error!(CL_INVALID_OPERATION, "Ochre does not support {feature}")
}

fn no_sharing() -> Error {
    error!(
        CL_INVALID_CONTEXT,
        "the context was not created from a graphics context: Ochre cannot share with one"
    )
}

fn not_shared() -> Error {
    error!(CL_INVALID_GL_OBJECT, "the memory object is not shared with OpenGL")
}

entry_points! {
    status clGetPlatformIDs(room, platforms, count) = platform::list;
    query clGetPlatformInfo(platform, name) = info::platform::query;
    status clGetDeviceIDs(platform, kind, room, devices, count) = platform::list_devices;
    query clGetDeviceInfo(device, name) = info::device::query;
    status clRetainDevice(device) = platform::check_device;
    status clReleaseDevice(device) = platform::check_device;
    status clGetDeviceAndHostTimer(device, device_time, host_time) = platform::read_timers;
    status clGetHostTimer(device, host_time) = platform::read_host_timer;
    status clUnloadPlatformCompiler(platform) = handle::check_platform;
    succeed clUnloadCompiler() = CL_SUCCESS;
    pointer clGetExtensionFunctionAddress(name) = extension_function;
    pointer clGetExtensionFunctionAddressForPlatform(platform, name) = platform_extension_function;

    create clCreateContext(properties, count, devices, notify, data) = context::create;
    create clCreateContextFromType(properties, kind, notify, data) = context::create_from_type;
    status clRetainContext(context) = retain::<Context>;
    status clReleaseContext(context) = context::release;
    query clGetContextInfo(context, name) = context::query;
    status clSetContextDestructorCallback(context, notify, data) = context::on_destruction::<Context>;

    create clCreateCommandQueue(context, device, flags) = queue::create;
    create clCreateCommandQueueWithProperties(context, device, properties) = queue::create_with_properties;
    status clRetainCommandQueue(queue) = retain::<Queue>;
    status clReleaseCommandQueue(queue) = queue::release;
    query clGetCommandQueueInfo(queue, name) = queue::query;
    status clFlush(queue) = queue::flush;
    status clFinish(queue) = queue::finish;
    enqueue clEnqueueMarkerWithWaitList(queue) = queue::marker;
    enqueue clEnqueueBarrierWithWaitList(queue) = queue::barrier;
    status clEnqueueMarker(queue, event) = queue::marker_after_all;
    status clEnqueueBarrier(queue) = queue::barrier_after_all;
    status clEnqueueWaitForEvents(queue, length, events) = queue::barrier_after;

    create clCreateBuffer(context, flags, size, host) = memory::create_buffer;
    create clCreateBufferWithProperties(context, properties, flags, size, host) = memory::create_buffer_with_properties;
    create clCreateSubBuffer(buffer, flags, kind, region) = memory::create_sub_buffer;
    status clRetainMemObject(memory) = retain::<Memory>;
    status clReleaseMemObject(memory) = memory::release;
    query clGetMemObjectInfo(memory, name) = info::memory::query;
    status clSetMemObjectDestructorCallback(memory, notify, data) = context::on_destruction::<Memory>;
    enqueue clEnqueueUnmapMemObject(queue, memory, mapped) = memory::unmap;
    enqueue clEnqueueMigrateMemObjects(queue, length, memories, flags) = memory::migrate;

    enqueue clEnqueueReadBuffer(queue, buffer, blocking, offset, size, host) = buffer::read;
    enqueue clEnqueueWriteBuffer(queue, buffer, blocking, offset, size, host) = buffer::write;
    enqueue clEnqueueCopyBuffer(queue, from, to, from_offset, to_offset, size) = buffer::copy;
    enqueue clEnqueueFillBuffer(queue, buffer, pattern, pattern_size, offset, size) = buffer::fill;
    enqueue clEnqueueReadBufferRect(
        queue, buffer, blocking, origin, host_origin, region, row, slice, host_row, host_slice, host
    ) = buffer::read_rectangle;
    enqueue clEnqueueWriteBufferRect(
        queue, buffer, blocking, origin, host_origin, region, row, slice, host_row, host_slice, host
    ) = buffer::write_rectangle;
    enqueue clEnqueueCopyBufferRect(
        queue, from, to, from_origin, to_origin, region, from_row, from_slice, to_row, to_slice
    ) = buffer::copy_rectangle;
    map clEnqueueMapBuffer(queue, buffer, blocking, flags, offset, size) = buffer::map;

    create clCreateImage(context, flags, format, description, host) = image::create;
    create clCreateImageWithProperties(context, properties, flags, format, description, host) = image::create_with_properties;
    create clCreateImage2D(context, flags, format, width, height, row, host) = image::create_2d;
    create clCreateImage3D(context, flags, format, width, height, depth, row, slice, host) = image::create_3d;
    status clGetSupportedImageFormats(context, flags, kind, room, formats, count) = image::list_formats;
    query clGetImageInfo(image, name) = info::memory::query_image;
    enqueue clEnqueueReadImage(queue, image, blocking, origin, region, row, slice, host) = image::read;
    enqueue clEnqueueWriteImage(queue, image, blocking, origin, region, row, slice, host) = image::write;
    enqueue clEnqueueCopyImage(queue, from, to, from_origin, to_origin, region) = image::copy;
    enqueue clEnqueueCopyImageToBuffer(queue, image, buffer, origin, region, offset) = image::copy_to_buffer;
    enqueue clEnqueueCopyBufferToImage(queue, buffer, image, offset, origin, region) = image::copy_from_buffer;
    enqueue clEnqueueFillImage(queue, image, color, origin, region) = image::fill;
    map clEnqueueMapImage(queue, image, blocking, flags, origin, region, row_ret, slice_ret) = image::map;

    create clCreateSampler(context, normalized, addressing, filter) = sampler::create;
    create clCreateSamplerWithProperties(context, properties) = sampler::create_with_properties;
    status clRetainSampler(sampler) = retain::<Sampler>;
    status clReleaseSampler(sampler) = release_plain::<Sampler>;
    query clGetSamplerInfo(sampler, name) = sampler::query;

    pointer clSVMAlloc(context, flags, size, alignment) = svm::allocate;
    void clSVMFree(context, pointer) = svm::free;
    enqueue clEnqueueSVMFree(queue, length, pointers, notify, data) = svm::enqueue_free;
    enqueue clEnqueueSVMMemcpy(queue, blocking, to, from, size) = svm::copy;
    enqueue clEnqueueSVMMemFill(queue, pointer, pattern, pattern_size, size) = svm::fill;
    enqueue clEnqueueSVMMap(queue, blocking, flags, pointer, size) = svm::map;
    enqueue clEnqueueSVMUnmap(queue, pointer) = svm::unmap;
    enqueue clEnqueueSVMMigrateMem(queue, length, pointers, sizes, flags) = svm::migrate;

    create clCreateProgramWithSource(context, count, strings, lengths) = program::create_with_source;
    create clCreateProgramWithIL(context, il, length) = program::create_with_il;
    status clSetProgramSpecializationConstant(program, id, size, value) = program::set_constant;
    create clCreateProgramWithBinary(context, count, devices, lengths, binaries, statuses) = program::create_with_binary;
    create clCreateProgramWithBuiltInKernels(context, count, devices, names) = program::create_with_built_in_kernels;
    status clRetainProgram(program) = retain::<Program>;
    status clReleaseProgram(program) = release_plain::<Program>;
    status clBuildProgram(program, count, devices, options, notify, data) = program::build;
    status clCompileProgram(program, count, devices, options, header_count, headers, names, notify, data) = program::compile;
    create clLinkProgram(context, count, devices, options, input_count, inputs, notify, data) = program::link;
    query clGetProgramInfo(program, name) = info::program::query;
    query clGetProgramBuildInfo(program, device, name) = info::program::query_build;

    create clCreateKernel(program, name) = kernel::create;
    status clCreateKernelsInProgram(program, room, kernels, count) = kernel::create_all;
    create clCloneKernel(kernel) = kernel::duplicate;
    status clRetainKernel(kernel) = retain::<Kernel>;
    status clReleaseKernel(kernel) = release_plain::<Kernel>;
    status clSetKernelArg(kernel, index, size, value) = kernel::set_argument;
    status clSetKernelArgSVMPointer(kernel, index, pointer) = kernel::set_svm_argument;
    status clSetKernelExecInfo(kernel, name, size, value) = kernel::set_execution_info;
    query clGetKernelInfo(kernel, name) = info::kernel::query;
    query clGetKernelArgInfo(kernel, index, name) = info::kernel::query_argument;
    query clGetKernelWorkGroupInfo(kernel, device, name) = info::kernel::query_work_group;
    status clGetKernelSubGroupInfo(kernel, device, name, size, input, room, value, size_ret) = info::kernel::query_sub_group;
    status clGetKernelSubGroupInfoKHR(kernel, device, name, size, input, room, value, size_ret) = info::kernel::query_sub_group;
    status clGetKernelSuggestedLocalWorkSize(queue, kernel, dimensions, offset, global, local) = launch::suggest_local_size;
    enqueue clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global, local) = launch::range;
    enqueue clEnqueueTask(queue, kernel) = launch::task;

    create clCreateUserEvent(context) = event::create_user;
    status clSetUserEventStatus(event, value) = event::set_user_status;
    status clRetainEvent(event) = retain::<Event>;
    status clReleaseEvent(event) = release_plain::<Event>;
    status clWaitForEvents(count, events) = event::wait;
    status clSetEventCallback(event, trigger, notify, data) = event::on_status;
    query clGetEventInfo(event, name) = event::query;
    query clGetEventProfilingInfo(event, name) = event::query_times;

    refuse clCreateSubDevices(a, b, c, d, e) = error!(CL_INVALID_VALUE, "the device cannot be partitioned");
    refuse clCreateSubDevicesEXT(a, b, c, d, e) = error!(CL_INVALID_VALUE, "the device cannot be partitioned");
    status clRetainDeviceEXT(device) = platform::check_device;
    status clReleaseDeviceEXT(device) = platform::check_device;
    refuse clSetCommandQueueProperty(a, b, c, d) = lacks("changing a queue's properties");
    refuse clSetDefaultDeviceCommandQueue(a, b, c) = lacks("device-side enqueue");
    refuse clEnqueueNativeKernel(a, b, c, d, e, f, g, h, i, j) = lacks("native kernels");
    refuse_create clCreatePipe(a, b, c, d, e) = lacks("pipes");
    refuse clGetPipeInfo(a, b, c, d, e) = error!(CL_INVALID_MEM_OBJECT, "Ochre has no pipes, so this is none");
    refuse clSetProgramReleaseCallback(a, b, c) = lacks("destructors of program-scope variables");

    refuse clGetGLContextInfoKHR(a, b, c, d, e) = lacks("OpenGL sharing");
    refuse_create clCreateFromGLBuffer(a, b, c) = no_sharing();
    refuse_create clCreateFromGLTexture(a, b, c, d, e) = no_sharing();
    refuse_create clCreateFromGLTexture2D(a, b, c, d, e) = no_sharing();
    refuse_create clCreateFromGLTexture3D(a, b, c, d, e) = no_sharing();
    refuse_create clCreateFromGLRenderbuffer(a, b, c) = no_sharing();
    refuse_create clCreateEventFromGLsyncKHR(a, b) = no_sharing();
    refuse clGetGLObjectInfo(a, b, c) = not_shared();
    refuse clGetGLTextureInfo(a, b, c, d, e) = not_shared();
    refuse clEnqueueAcquireGLObjects(a, b, c, d, e, f) = no_sharing();
    refuse clEnqueueReleaseGLObjects(a, b, c, d, e, f) = no_sharing();
    refuse_create clCreateFromEGLImageKHR(a, b, c, d, e) = lacks("EGL sharing");
    refuse_create clCreateEventFromEGLSyncKHR(a, b, c) = lacks("EGL sharing");
    refuse clEnqueueAcquireEGLObjectsKHR(a, b, c, d, e, f) = lacks("EGL sharing");
    refuse clEnqueueReleaseEGLObjectsKHR(a, b, c, d, e, f) = lacks("EGL sharing");
    refuse clGetDeviceIDsFromD3D10KHR(a, b, c, d, e, f, g) = lacks("Direct3D sharing");
    refuse_create clCreateFromD3D10BufferKHR(a, b, c) = no_sharing();
    refuse_create clCreateFromD3D10Texture2DKHR(a, b, c, d) = no_sharing();
    refuse_create clCreateFromD3D10Texture3DKHR(a, b, c, d) = no_sharing();
    refuse clEnqueueAcquireD3D10ObjectsKHR(a, b, c, d, e, f) = no_sharing();
    refuse clEnqueueReleaseD3D10ObjectsKHR(a, b, c, d, e, f) = no_sharing();
    refuse clGetDeviceIDsFromD3D11KHR(a, b, c, d, e, f, g) = lacks("Direct3D sharing");
    refuse_create clCreateFromD3D11BufferKHR(a, b, c) = no_sharing();
    refuse_create clCreateFromD3D11Texture2DKHR(a, b, c, d) = no_sharing();
    refuse_create clCreateFromD3D11Texture3DKHR(a, b, c, d) = no_sharing();
    refuse clEnqueueAcquireD3D11ObjectsKHR(a, b, c, d, e, f) = no_sharing();
    refuse clEnqueueReleaseD3D11ObjectsKHR(a, b, c, d, e, f) = no_sharing();
    refuse clGetDeviceIDsFromDX9MediaAdapterKHR(a, b, c, d, e, f, g, h) = lacks("Direct3D sharing");
    refuse_create clCreateFromDX9MediaSurfaceKHR(a, b, c, d, e) = no_sharing();
    refuse clEnqueueAcquireDX9MediaSurfacesKHR(a, b, c, d, e, f) = no_sharing();
    refuse clEnqueueReleaseDX9MediaSurfacesKHR(a, b, c, d, e, f) = no_sharing();
}

macro_rules! extension_functions {
    (aliases { $($alias:ident = $entry:ident;)* } $($shape:ident $name:ident($($parameter:ident),*) = $function:expr;)*) => {
        fn extension_function_named(name: &str) -> Option<*mut c_void> {
            match name {
                $(stringify!($alias) => DISPATCH.$entry.map(|function| function as *mut c_void),)*
                $(stringify!($name) => entry_point!($shape $name($($parameter),*) = $function).map(|function| function as *mut c_void),)*
                _ => None,
            }
        }
    };
}

extension_functions! {
    aliases {
        clIcdGetPlatformIDsKHR = clGetPlatformIDs;
        clGetPlatformInfo = clGetPlatformInfo;
        clCreateCommandQueueWithPropertiesKHR = clCreateCommandQueueWithProperties;
        clCreateProgramWithAssemblyAMD = clCreateProgramWithSource;
        clCreateProgramWithILKHR = clCreateProgramWithIL;
        clGetKernelSubGroupInfoKHR = clGetKernelSubGroupInfoKHR;
        clGetKernelSuggestedLocalWorkSizeKHR = clGetKernelSuggestedLocalWorkSize;
    }

    pointer clIcdGetFunctionAddressForPlatformKHR(platform, name) = core_function;
    status clIcdSetPlatformDispatchDataKHR(platform, data) = handle::set_dispatch_data;

    status clSetKernelArgDevicePointerEXT(kernel, index, address) = kernel::set_device_address_argument;

    create clHostMemAllocINTEL(context, properties, size, alignment) = usm::allocate_host;
    create clDeviceMemAllocINTEL(context, device, properties, size, alignment) = usm::allocate_device;
    create clSharedMemAllocINTEL(context, device, properties, size, alignment) = usm::allocate_shared;
    status clMemFreeINTEL(context, pointer) = svm::free;
    status clMemBlockingFreeINTEL(context, pointer) = usm::free_when_idle;
    query clGetMemAllocInfoINTEL(context, pointer, name) = usm::query;
    status clSetKernelArgMemPointerINTEL(kernel, index, pointer) = kernel::set_pointer_argument;
    enqueue clEnqueueMemcpyINTEL(queue, blocking, to, from, size) = usm::copy;
    enqueue clEnqueueMemFillINTEL(queue, pointer, pattern, pattern_size, size) = usm::fill;
    enqueue clEnqueueMemsetINTEL(queue, pointer, value, size) = usm::set;
    enqueue clEnqueueMigrateMemINTEL(queue, pointer, size, flags) = usm::migrate;
    enqueue clEnqueueMemAdviseINTEL(queue, pointer, size, advice) = usm::advise;

    create clCreateCommandBufferKHR(count, queues, properties) = command_buffer::create;
    status clRetainCommandBufferKHR(commands) = retain::<Recording>;
    status clReleaseCommandBufferKHR(commands) = release_plain::<Recording>;
    status clFinalizeCommandBufferKHR(commands) = command_buffer::finalize;
    status clEnqueueCommandBufferKHR(count, queues, commands, length, wait_list, event) = command_buffer::enqueue;
    query clGetCommandBufferInfoKHR(commands, name) = command_buffer::query;
    record clCommandBarrierWithWaitListKHR(commands) = command_buffer::barrier;
    record clCommandCopyBufferKHR(commands, from, to, from_offset, to_offset, size) = buffer::copy;
    record clCommandCopyBufferRectKHR(
        commands, from, to, from_origin, to_origin, region, from_row, from_slice, to_row, to_slice
    ) = buffer::copy_rectangle;
    record clCommandFillBufferKHR(commands, buffer, pattern, pattern_size, offset, size) = buffer::fill;
    record clCommandCopyImageKHR(commands, from, to, from_origin, to_origin, region) = image::copy;
    record clCommandCopyImageToBufferKHR(commands, image, buffer, origin, region, offset) = image::copy_to_buffer;
    record clCommandCopyBufferToImageKHR(commands, buffer, image, offset, origin, region) = image::copy_from_buffer;
    record clCommandFillImageKHR(commands, image, color, origin, region) = image::fill;
    record clCommandSVMMemcpyKHR(commands, to, from, size) = command_buffer::copy_svm;
    record clCommandSVMMemFillKHR(commands, pointer, pattern, pattern_size, size) = svm::fill;
    record clCommandNDRangeKernelKHR(commands, kernel, dimensions, offset, global, local) = launch::range;
}

/// Null for a function that we lack, which is no error.
unsafe fn extension_function(name: *const c_char) -> Result<*mut c_void> {
    // SAFETY: the caller's contract.
    Ok(unsafe { function_name(name) }.and_then(extension_function_named).unwrap_or_default())
}

/// For a loader that makes a dispatch table of its own.
unsafe fn core_function(platform: cl_platform_id, name: *const c_char) -> Result<*mut c_void> {
    handle::check_platform(platform)?;
    // SAFETY: the caller's contract.
    Ok(unsafe { function_name(name) }.and_then(core_function_named).unwrap_or_default())
}

unsafe fn function_name<'a>(name: *const c_char) -> Option<&'a str> {
    // SAFETY: the caller's contract.
    str::from_utf8(unsafe { raw::text(name) }?).ok()
}

unsafe fn platform_extension_function(
    platform: cl_platform_id,
    name: *const c_char,
) -> Result<*mut c_void> {
    handle::check_platform(platform)?;
    // SAFETY: the caller's contract.
    unsafe { extension_function(name) }
}

/// The symbols by which loaders find us. The table never points to them: the loader's own could
/// take their place.
macro_rules! exports {
    ($(fn $name:ident($($parameter:ident: $type:ty),*) -> $result:ty = $entry:ident;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($parameter: $type),*) -> $result {
            // SAFETY: the entry has the same contract.
            DISPATCH.$entry.map(|entry| unsafe { entry($($parameter),*) }).unwrap_or_default()
        }
    )*};
}

exports! {
    fn clGetExtensionFunctionAddress(name: *const c_char) -> *mut c_void = clGetExtensionFunctionAddress;
    fn clIcdGetPlatformIDsKHR(room: cl_uint, platforms: *mut Handle, count: *mut cl_uint) -> cl_int = clGetPlatformIDs;
    fn clGetPlatformInfo(
        platform: Handle, name: cl_uint, room: usize, value: *mut c_void, size_ret: *mut usize
    ) -> cl_int = clGetPlatformInfo;
}
