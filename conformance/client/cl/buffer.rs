use std::ptr::null_mut;

use bytemuck::Pod;

use super::context::{Destructor, run_destructor};
use super::info::info_method;
use super::{Context, Result, check, create, object};
use crate::sys::*;

object!(shared Buffer, cl_mem, clRetainMemObject, clReleaseMemObject);

impl Buffer {
    pub fn new(context: &Context, flags: cl_mem_flags, size: usize) -> Result<Self> {
        // SAFETY: there is no host pointer.
        create(|status| unsafe { clCreateBuffer(context.raw(), flags, size, null_mut(), status) })
            .map(Self)
    }

    /// A buffer that starts as a copy of `values`.
    pub fn copy_of<T: Pod>(context: &Context, flags: cl_mem_flags, values: &[T]) -> Result<Self> {
        let flags = flags | CL_MEM_COPY_HOST_PTR;
        let host = values.as_ptr().cast_mut().cast();
        // SAFETY: the values are only read, during the call.
        create(|status| unsafe {
            clCreateBuffer(context.raw(), flags, size_of_val(values), host, status)
        })
        .map(Self)
    }

    pub fn pipe(context: &Context, packet_size: u32, capacity: u32) -> Result<Self> {
        // SAFETY: there are no properties.
        create(|status| unsafe {
            clCreatePipe(context.raw(), 0, packet_size, capacity, std::ptr::null(), status)
        })
        .map(Self)
    }

    /// A buffer whose storage is `host` (`CL_MEM_USE_HOST_PTR`).
    pub fn over<T: Pod>(
        context: &Context,
        flags: cl_mem_flags,
        host: &'static mut [T],
    ) -> Result<Self> {
        let flags = flags | CL_MEM_USE_HOST_PTR;
        let size = size_of_val(host);
        let host = host.as_mut_ptr().cast();
        // SAFETY: the memory is borrowed for ever, so it outlives the buffer and nothing else uses
        // it.
        create(|status| unsafe { clCreateBuffer(context.raw(), flags, size, host, status) })
            .map(Self)
    }

    /// A 2D image that starts as a copy of `pixels`. The format is an order and a data type.
    pub fn image_2d<T: Pod>(
        context: &Context,
        flags: cl_mem_flags,
        (image_channel_order, image_channel_data_type): (u32, u32),
        [width, height]: [usize; 2],
        pixels: &[T],
    ) -> Result<Self> {
        let mut format = cl_image_format { image_channel_order, image_channel_data_type };
        let (flags, pitch) = (flags | CL_MEM_COPY_HOST_PTR, size_of_val(pixels) / height);
        let host = pixels.as_ptr().cast_mut().cast();
        // SAFETY: the driver reads that many rows of that pitch, during the call.
        create(|status| unsafe {
            clCreateImage2D(context.raw(), flags, &mut format, width, height, pitch, host, status)
        })
        .map(Self)
    }

    pub fn sub_buffer(&self, flags: cl_mem_flags, origin: usize, size: usize) -> Result<Self> {
        let region = cl_buffer_region { origin, size };
        let kind = CL_BUFFER_CREATE_TYPE_REGION;
        // SAFETY: this kind of sub-buffer takes a pointer to a `cl_buffer_region`.
        create(|status| unsafe {
            clCreateSubBuffer(self.0, flags, kind, (&raw const region).cast(), status)
        })
        .map(Self)
    }

    pub fn size(&self) -> usize {
        self.info(CL_MEM_SIZE).expect("a buffer has a size").value()
    }

    /// Runs `callback` when the buffer is destroyed.
    pub fn on_destruction(&self, callback: impl FnOnce() + Send + 'static) -> Result<()> {
        let data = Box::into_raw(Box::new(Box::new(callback) as Destructor));
        // SAFETY: `run_destructor` takes the box back.
        check(unsafe {
            clSetMemObjectDestructorCallback(self.0, Some(run_destructor), data.cast())
        })
    }

    info_method!(info, clGetMemObjectInfo);
}
