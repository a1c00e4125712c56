//! Reading, writing, copying, filling and mapping images.

use ochre_icd_macros::entry_point;
use ochre_runtime::command::Command;
use ochre_runtime::error::Result;
use ochre_runtime::memory::{Extent, Image, ImageKind, Layout, Region};

use crate::api::buffer::{HostRows, host_rows, read_command, write_command};
use crate::api::enqueue::Enqueue;
use crate::api::flags;
use crate::cl::*;
use crate::raw;

/// # Safety
/// `origin` and `region` are null or have three values.
unsafe fn locate(
    call: &Enqueue,
    image: cl_mem,
    origin: *const usize,
    region: *const usize,
) -> Result<(Region, Extent, Image)> {
    let memory = call.memory(image)?;
    let image = *memory.as_image()?;
    // SAFETY: `origin` and `region` are null or have three values.
    let (pixels, extent) = unsafe {
        memory.locate(raw::triple(origin, "the origin")?, raw::triple(region, "the region")?)
    }?;
    Ok((pixels, extent, image))
}

/// # Safety
/// `host` is null, or holds these rows until the command has completed.
unsafe fn host_pixels(
    host: *const c_void,
    image: &Image,
    row_pitch: usize,
    slice_pitch: usize,
    extent: Extent,
) -> Result<HostRows> {
    let slice_pitch = match image.kind {
        ImageKind::LineArray | ImageKind::PlaneArray | ImageKind::Volume => slice_pitch,
        // Applications pass the image's whole size here, which other drivers let pass.
        ImageKind::Line | ImageKind::LineBuffer | ImageKind::Plane => 0,
    };
    // SAFETY: `host` holds the rows until the command completes.
    unsafe { host_rows(host, Layout::pitched([0; 3], row_pitch, slice_pitch, extent)?, extent) }
}

#[entry_point(clEnqueueReadImage)]
pub unsafe fn read(
    call: Enqueue,
    image: cl_mem,
    blocking: cl_bool,
    origin: *const usize,
    region: *const usize,
    row_pitch: usize,
    slice_pitch: usize,
    host: *mut c_void,
) -> Result<()> {
    // SAFETY: `origin` and `region` are null or have three values, and `host` holds the rows until
    // the command completes.
    let command = unsafe {
        let (from, extent, image) = locate(&call, image, origin, region)?;
        read_command(
            &call,
            from,
            host_pixels(host, &image, row_pitch, slice_pitch, extent)?,
            extent,
        )?
    };
    call.submit_blocking(CL_COMMAND_READ_IMAGE, blocking, command)
}

#[entry_point(clEnqueueWriteImage)]
pub unsafe fn write(
    call: Enqueue,
    image: cl_mem,
    blocking: cl_bool,
    origin: *const usize,
    region: *const usize,
    row_pitch: usize,
    slice_pitch: usize,
    host: *const c_void,
) -> Result<()> {
    // SAFETY: `origin` and `region` are null or have three values, and `host` holds the rows until
    // the command completes.
    let command = unsafe {
        let (to, extent, image) = locate(&call, image, origin, region)?;
        write_command(
            &call,
            host_pixels(host, &image, row_pitch, slice_pitch, extent)?,
            to,
            extent,
        )?
    };
    call.submit_blocking(CL_COMMAND_WRITE_IMAGE, blocking, command)
}

#[entry_point(clEnqueueCopyImage)]
#[entry_point(clCommandCopyImageKHR, recorded)]
pub unsafe fn copy(
    call: Enqueue,
    from: cl_mem,
    to: cl_mem,
    from_origin: *const usize,
    to_origin: *const usize,
    region: *const usize,
) -> Result<()> {
    let formats = [call.memory(from)?.as_image()?.format, call.memory(to)?.as_image()?.format];
    ensure!(
        formats[0] == formats[1],
        CL_IMAGE_FORMAT_MISMATCH,
        "the images have different formats"
    );
    // SAFETY: the origins and `region` are null or have three values.
    let ((from, extent, _), (to, to_extent, _)) = unsafe {
        (locate(&call, from, from_origin, region)?, locate(&call, to, to_origin, region)?)
    };
    // The layers of a 1D array pair with the rows of any other image.
    let (from, to, extent) = match extent == to_extent {
        true => (from, to, extent),
        false if extent.rows == 1 => (from.with_slices_as_rows(), to, to_extent),
        false => (from, to.with_slices_as_rows(), extent),
    };
    call.submit(CL_COMMAND_COPY_IMAGE, Command::copy(call.device(), &from, &to, extent)?)
}

fn packed_in(call: &Enqueue, buffer: cl_mem, offset: usize, extent: Extent) -> Result<Region> {
    Region::new(call.buffer(buffer)?, Layout::packed(offset, extent), extent)
}

#[entry_point(clEnqueueCopyImageToBuffer)]
#[entry_point(clCommandCopyImageToBufferKHR, recorded)]
pub unsafe fn copy_to_buffer(
    call: Enqueue,
    image: cl_mem,
    buffer: cl_mem,
    origin: *const usize,
    region: *const usize,
    offset: usize,
) -> Result<()> {
    // SAFETY: `origin` and `region` are null or have three values.
    let (from, extent, _) = unsafe { locate(&call, image, origin, region) }?;
    call.submit(
        CL_COMMAND_COPY_IMAGE_TO_BUFFER,
        Command::copy(call.device(), &from, &packed_in(&call, buffer, offset, extent)?, extent)?,
    )
}

#[entry_point(clEnqueueCopyBufferToImage)]
#[entry_point(clCommandCopyBufferToImageKHR, recorded)]
pub unsafe fn copy_from_buffer(
    call: Enqueue,
    buffer: cl_mem,
    image: cl_mem,
    offset: usize,
    origin: *const usize,
    region: *const usize,
) -> Result<()> {
    // SAFETY: `origin` and `region` are null or have three values.
    let (to, extent, _) = unsafe { locate(&call, image, origin, region) }?;
    call.submit(
        CL_COMMAND_COPY_BUFFER_TO_IMAGE,
        Command::copy(call.device(), &packed_in(&call, buffer, offset, extent)?, &to, extent)?,
    )
}

#[entry_point(clEnqueueFillImage)]
#[entry_point(clCommandFillImageKHR, recorded)]
pub unsafe fn fill(
    call: Enqueue,
    image: cl_mem,
    color: *const c_void,
    origin: *const usize,
    region: *const usize,
) -> Result<()> {
    // SAFETY: `origin` and `region` are null or have three values.
    let (to, extent, Image { format, .. }) = unsafe { locate(&call, image, origin, region) }?;
    // SAFETY: `color` has four components, or one for a depth image.
    let color = unsafe { raw::bytes(color, 4 * format.color_components(), "the colour") }?;
    let components: Vec<u32> = color.chunks_exact(4).map(bytemuck::pod_read_unaligned).collect();
    call.submit(
        CL_COMMAND_FILL_IMAGE,
        Command::fill(call.device(), &to, extent, &format.encode(&components)?)?,
    )
}

#[entry_point(clEnqueueMapImage)]
pub unsafe fn map(
    call: Enqueue,
    memory: cl_mem,
    blocking: cl_bool,
    flags: cl_map_flags,
    origin: *const usize,
    region: *const usize,
    row_pitch_ret: *mut usize,
    slice_pitch_ret: *mut usize,
) -> Result<*mut c_void> {
    // SAFETY: `origin` and `region` are null or have three values.
    let (pixels, extent, image) = unsafe { locate(&call, memory, origin, region) }?;
    let has_places =
        !row_pitch_ret.is_null() && (!slice_pitch_ret.is_null() || !image.kind.has_slices());
    let memory = call.memory(memory)?;
    let access = flags::check_map(flags, &memory)?;
    ensure!(has_places, CL_INVALID_VALUE, "there is no place for the pitches of the map");
    let address = memory.map(pixels, extent, access, |mapping| {
        call.submit_blocking(CL_COMMAND_MAP_IMAGE, blocking, Command::map(call.device(), mapping)?)
    })?;
    // SAFETY: each of the two is null or has room for a pitch.
    unsafe {
        raw::give(row_pitch_ret, image.row_pitch);
        raw::give(slice_pitch_ret, if image.kind.has_slices() { image.slice_pitch } else { 0 });
    }
    Ok(raw::pointer(address))
}
