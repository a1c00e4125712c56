//! Creating images, and listing their formats.

use std::ptr;

use ochre_icd_macros::entry_point;
use ochre_runtime::error::Result;
use ochre_runtime::memory::{
    Context, Format, FormatNeeds, IMMUTABLE, Image, ImageKind, Memory, kernels_may_write,
};

use crate::api::flags;
use crate::cl::*;
use crate::handle;
use crate::raw::{self, Properties};

pub fn check_support(context: &Context) -> Result<()> {
    let has_images = context.gpus().iter().any(|gpu| gpu.has("__opencl_c_images"));
    ensure!(has_images, CL_INVALID_OPERATION, "no device of the context supports images");
    Ok(())
}

#[entry_point(clCreateImage)]
pub unsafe fn create(
    context: cl_context,
    flags: cl_mem_flags,
    format: *const cl_image_format,
    description: *const cl_image_desc,
    host: *mut c_void,
) -> Result<cl_mem> {
    // SAFETY: this is the same call, with no properties.
    unsafe { create_with_properties(context, ptr::null(), flags, format, description, host) }
}

#[entry_point(clCreateImageWithProperties)]
pub unsafe fn create_with_properties(
    context: cl_context,
    properties: *const u64,
    flags: cl_mem_flags,
    format: *const cl_image_format,
    description: *const cl_image_desc,
    host: *mut c_void,
) -> Result<cl_mem> {
    let context = handle::get::<Context>(context)?;
    check_support(&context)?;
    flags::check(flags)?;
    // SAFETY: each pointer is null, or points to what its name says.
    let (properties, format, description) =
        unsafe { (Properties::read(properties), format.as_ref(), description.as_ref()) };
    properties.values([], CL_INVALID_PROPERTY)?;
    let Some(format) = format else {
        refuse!(CL_INVALID_IMAGE_FORMAT_DESCRIPTOR, "the format is null")
    };
    let Some(description) = description else {
        refuse!(CL_INVALID_IMAGE_DESCRIPTOR, "the description is null")
    };
    let mut image = describe(format, description)?;

    let memory = if description.buffer.is_null() {
        ensure!(
            image.kind != ImageKind::LineBuffer,
            CL_INVALID_IMAGE_DESCRIPTOR,
            "a 1D buffer image needs a buffer"
        );
        let has_pitch = image.row_pitch != 0 || image.slice_pitch != 0;
        // SAFETY: this only checks `host` against the flags, and the span is empty.
        unsafe { flags::content(flags, host, 0) }?;
        ensure!(
            !host.is_null() || !has_pitch,
            CL_INVALID_IMAGE_DESCRIPTOR,
            "there is a pitch but no host pointer"
        );
        let image = image.checked(&context, kernels_may_write(flags))?;
        // SAFETY: `host` is null or holds the pixels, for as long as `flags` says.
        Memory::new_image(&context, flags, image, unsafe {
            flags::content(flags, host, image.span())
        }?)?
    } else {
        let parent = handle::find::<Memory>(description.buffer)
            .filter(|parent| ptr::eq(&*parent.context, &*context));
        let Some(parent) = parent else {
            refuse!(CL_INVALID_IMAGE_DESCRIPTOR, "mem_object is no memory object of the context")
        };
        let flags = flags::inherit(flags, &parent)?;
        ensure!(
            host.is_null(),
            CL_INVALID_HOST_PTR,
            "an image that shows another memory object takes no host pointer"
        );
        if let Some(shown) = parent.image.filter(|_| image.row_pitch == 0) {
            image.row_pitch = shown.declared_pitches[0];
        }
        parent.new_derived_image(flags, image.checked(&context, kernels_may_write(flags))?)?
    };
    Ok(handle::publish_with(memory, properties))
}

fn describe(format: &cl_image_format, description: &cl_image_desc) -> Result<Image> {
    let Some(kind) = ImageKind::from_type(description.image_type) else {
        refuse!(CL_INVALID_IMAGE_DESCRIPTOR, "{:#x} is no type of image", description.image_type);
    };
    let is_plain = description.num_mip_levels == 0 && description.num_samples == 0;
    ensure!(is_plain, CL_INVALID_IMAGE_DESCRIPTOR, "Ochre has no mipmapped or multisampled images");
    let depth = match kind {
        ImageKind::Volume => description.image_depth,
        _ if kind.is_array() => description.image_array_size,
        _ => 1,
    };
    Ok(Image {
        kind,
        format: Format {
            order: format.image_channel_order,
            data_type: format.image_channel_data_type,
        },
        size: [
            description.image_width,
            if kind.has_rows() { description.image_height } else { 1 },
            depth,
        ],
        row_pitch: description.image_row_pitch,
        slice_pitch: if kind.has_slices() { description.image_slice_pitch } else { 0 },
        declared_pitches: [0; 2],
    })
}

#[entry_point(clCreateImage2D)]
pub unsafe fn create_2d(
    context: cl_context,
    flags: cl_mem_flags,
    format: *const cl_image_format,
    width: usize,
    height: usize,
    row_pitch: usize,
    host: *mut c_void,
) -> Result<cl_mem> {
    // SAFETY: `format` is null or a format, and `host` is null or holds the pixels.
    unsafe {
        create_sized(
            context,
            flags,
            format,
            CL_MEM_OBJECT_IMAGE2D,
            [width, height, 1],
            [row_pitch, 0],
            host,
        )
    }
}

#[entry_point(clCreateImage3D)]
pub unsafe fn create_3d(
    context: cl_context,
    flags: cl_mem_flags,
    format: *const cl_image_format,
    width: usize,
    height: usize,
    depth: usize,
    row_pitch: usize,
    slice_pitch: usize,
    host: *mut c_void,
) -> Result<cl_mem> {
    // This call, unlike clCreateImage, refuses a depth of 1.
    let size = [width, height, if depth > 1 { depth } else { 0 }];
    // SAFETY: `format` is null or a format, and `host` is null or holds the pixels.
    unsafe {
        create_sized(
            context,
            flags,
            format,
            CL_MEM_OBJECT_IMAGE3D,
            size,
            [row_pitch, slice_pitch],
            host,
        )
    }
}

/// The calls of OpenCL 1.0 have no description, so its faults are faults of the size.
///
/// # Safety
/// `format` is null or a format, and `host` is null or holds the pixels.
unsafe fn create_sized(
    context: cl_context,
    flags: cl_mem_flags,
    format: *const cl_image_format,
    image_type: cl_mem_object_type,
    [image_width, image_height, image_depth]: [usize; 3],
    [image_row_pitch, image_slice_pitch]: [usize; 2],
    host: *mut c_void,
) -> Result<cl_mem> {
    let description = cl_image_desc {
        image_type,
        image_width,
        image_height,
        image_depth,
        image_array_size: 0,
        image_row_pitch,
        image_slice_pitch,
        num_mip_levels: 0,
        num_samples: 0,
        buffer: ptr::null_mut(),
    };
    // SAFETY: the description is ours, `format` is null or a format, and `host` is null or holds
    // the pixels.
    unsafe { create(context, flags, format, &description, host) }.map_err(|error| {
        match error.code {
            CL_INVALID_IMAGE_DESCRIPTOR => error!(CL_INVALID_IMAGE_SIZE, "{error}"),
            _ => error,
        }
    })
}

#[entry_point(clGetSupportedImageFormats, works_without_memory)]
pub unsafe fn list_formats(
    context: cl_context,
    flags: cl_mem_flags,
    image_type: cl_mem_object_type,
    room: cl_uint,
    formats: *mut cl_image_format,
    count: *mut cl_uint,
) -> Result<()> {
    let context = handle::get::<Context>(context)?;
    flags::check(flags & !CL_MEM_KERNEL_READ_AND_WRITE)?;
    let Some(kind) = ImageKind::from_type(image_type) else {
        refuse!(CL_INVALID_VALUE, "{image_type:#x} is no type of image");
    };
    ensure!(room > 0 || formats.is_null(), CL_INVALID_VALUE, "the list has room for 0 entries");
    let found: Vec<_> =
        FormatNeeds::new(&context, kind, flags & CL_MEM_READ_ONLY == 0 && flags != IMMUTABLE)
            .formats()
            .filter(|_| check_support(&context).is_ok())
            .map(|format| cl_image_format {
                image_channel_order: format.order,
                image_channel_data_type: format.data_type,
            })
            .collect();
    // SAFETY: `formats` is null or has `room` entries, and `count` is null or has room.
    unsafe { raw::give_list(&found, room, formats, count) };
    Ok(())
}
