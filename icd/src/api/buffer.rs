//! Reading, writing, copying, filling and mapping buffers.

use ochre_icd_macros::entry_point;
use ochre_runtime::command::Command;
use ochre_runtime::error::Result;
use ochre_runtime::memory::{Extent, HostSpan, Layout, Memory, Pattern, Region};

use super::enqueue::Enqueue;
use super::flags;
use crate::cl::*;
use crate::{handle, raw};

/// Rows in the application's memory.
pub(super) type HostRows = (HostSpan<'static>, Layout);

/// # Safety
/// `host` is null, or holds these rows until the command has completed.
pub(super) unsafe fn host_rows(
    host: *const c_void,
    layout: Layout,
    extent: Extent,
) -> Result<HostRows> {
    // SAFETY: the span ends with the last row, and only the command uses it.
    Ok((unsafe { raw::span(host, layout.offset + layout.span(extent)?) }?, layout))
}

pub(super) fn read_command(
    call: &Enqueue,
    from: Region,
    to: HostRows,
    extent: Extent,
) -> Result<Command> {
    flags::check_host_read(from.flags())?;
    Command::read(call.device(), from, to, extent)
}

pub(super) fn write_command(
    call: &Enqueue,
    from: HostRows,
    to: Region,
    extent: Extent,
) -> Result<Command> {
    flags::check_host_write(to.flags())?;
    Command::write(call.device(), from, to, extent)
}

fn range(call: &Enqueue, buffer: cl_mem, offset: usize, size: usize) -> Result<Region> {
    Region::new(call.buffer(buffer)?, Layout::linear(offset), Extent::linear(size))
}

#[entry_point(clEnqueueReadBuffer)]
pub unsafe fn read(
    call: Enqueue,
    buffer: cl_mem,
    blocking: cl_bool,
    offset: usize,
    size: usize,
    host: *mut c_void,
) -> Result<()> {
    let (from, extent) = (range(&call, buffer, offset, size)?, Extent::linear(size));
    // SAFETY: `host` has `size` bytes until the command completes.
    let to = unsafe { host_rows(host, Layout::linear(0), extent) }?;
    call.submit_blocking(CL_COMMAND_READ_BUFFER, blocking, read_command(&call, from, to, extent)?)
}

#[entry_point(clEnqueueWriteBuffer)]
pub unsafe fn write(
    call: Enqueue,
    buffer: cl_mem,
    blocking: cl_bool,
    offset: usize,
    size: usize,
    host: *const c_void,
) -> Result<()> {
    let (to, extent) = (range(&call, buffer, offset, size)?, Extent::linear(size));
    // SAFETY: `host` has `size` bytes until the command completes.
    let from = unsafe { host_rows(host, Layout::linear(0), extent) }?;
    call.submit_blocking(CL_COMMAND_WRITE_BUFFER, blocking, write_command(&call, from, to, extent)?)
}

#[entry_point(clEnqueueCopyBuffer)]
#[entry_point(clCommandCopyBufferKHR, recorded)]
pub fn copy(
    call: Enqueue,
    from: cl_mem,
    to: cl_mem,
    from_offset: usize,
    to_offset: usize,
    size: usize,
) -> Result<()> {
    let (from, to) = (range(&call, from, from_offset, size)?, range(&call, to, to_offset, size)?);
    call.submit(
        CL_COMMAND_COPY_BUFFER,
        Command::copy(call.device(), &from, &to, Extent::linear(size))?,
    )
}

/// A pattern that divides both where the fill starts and its size.
///
/// # Safety
/// `pattern` is null or has `pattern_size` bytes.
pub(super) unsafe fn pattern(
    pattern: *const c_void,
    pattern_size: usize,
    start: usize,
    size: usize,
) -> Result<Pattern> {
    Pattern::check_size(pattern_size)?;
    let divides = start.is_multiple_of(pattern_size) && size.is_multiple_of(pattern_size);
    ensure!(
        divides,
        CL_INVALID_VALUE,
        "the start and size of the fill are no multiples of the pattern's {pattern_size} bytes"
    );
    // SAFETY: `pattern` is null or has `pattern_size` bytes.
    Pattern::new(unsafe { raw::bytes(pattern, pattern_size, "the pattern") }?)
}

#[entry_point(clEnqueueFillBuffer)]
#[entry_point(clCommandFillBufferKHR, recorded)]
pub unsafe fn fill(
    call: Enqueue,
    buffer: cl_mem,
    bytes: *const c_void,
    pattern_size: usize,
    offset: usize,
    size: usize,
) -> Result<()> {
    let to = range(&call, buffer, offset, size)?;
    // SAFETY: `bytes` is null or has `pattern_size` bytes.
    let pattern = unsafe { pattern(bytes, pattern_size, offset, size) }?;
    call.submit(
        CL_COMMAND_FILL_BUFFER,
        Command::fill(call.device(), &to, Extent::linear(size), &pattern)?,
    )
}

#[entry_point(clEnqueueMapBuffer)]
pub fn map(
    call: Enqueue,
    buffer: cl_mem,
    blocking: cl_bool,
    flags: cl_map_flags,
    offset: usize,
    size: usize,
) -> Result<*mut c_void> {
    let (buffer, extent) = (call.buffer(buffer)?, Extent::linear(size));
    let region = Region::new(buffer.clone(), Layout::linear(offset), extent)?;
    ensure!(size > 0, CL_INVALID_VALUE, "the size to map is 0");
    let access = flags::check_map(flags, &buffer)?;
    let address = buffer.map(region, extent, access, |mapping| {
        call.submit_blocking(CL_COMMAND_MAP_BUFFER, blocking, Command::map(call.device(), mapping)?)
    })?;
    Ok(raw::pointer(address))
}

/// One end of a rectangular copy: an origin, a row pitch and a slice pitch.
type End = (*const usize, usize, usize);

/// # Safety
/// The origins and `region` are null or have three values.
unsafe fn rectangle(region: *const usize, ends: [End; 2]) -> Result<(Extent, [Layout; 2])> {
    // SAFETY: it is given only `region` and the origins.
    let triple = |values, what| unsafe { raw::triple(values, what) };
    let [row_bytes, rows, slices] = triple(region, "the region")?;
    let extent = Extent { row_bytes, rows, slices };
    let [first, second] = ends.map(|(origin, row_pitch, slice_pitch)| {
        let layout = Layout::pitched(triple(origin, "an origin")?, row_pitch, slice_pitch, extent)?;
        let is_even = layout.slice_pitch.is_multiple_of(layout.row_pitch);
        ensure!(
            is_even,
            CL_INVALID_VALUE,
            "the slice pitch {slice_pitch} is no multiple of the row pitch"
        );
        Ok(layout)
    });
    Ok((extent, [first?, second?]))
}

/// # Safety
/// As for [`rectangle`] and [`host_rows`].
unsafe fn host_rectangle(
    call: &Enqueue,
    buffer: cl_mem,
    region: *const usize,
    ends: [End; 2],
    host: *const c_void,
) -> Result<(Region, HostRows, Extent)> {
    let buffer = call.buffer(buffer)?;
    // SAFETY: the origins and `region` are null or have three values, and `host` holds the rows
    // until the command completes.
    unsafe {
        let (extent, [on_device, on_host]) = rectangle(region, ends)?;
        Ok((Region::new(buffer, on_device, extent)?, host_rows(host, on_host, extent)?, extent))
    }
}

#[entry_point(clEnqueueReadBufferRect)]
pub unsafe fn read_rectangle(
    call: Enqueue,
    buffer: cl_mem,
    blocking: cl_bool,
    origin: *const usize,
    host_origin: *const usize,
    region: *const usize,
    row_pitch: usize,
    slice_pitch: usize,
    host_row_pitch: usize,
    host_slice_pitch: usize,
    host: *mut c_void,
) -> Result<()> {
    let ends = [(origin, row_pitch, slice_pitch), (host_origin, host_row_pitch, host_slice_pitch)];
    // SAFETY: the origins and `region` are null or have three values, and `host` holds the rows
    // until the command completes.
    let (from, to, extent) = unsafe { host_rectangle(&call, buffer, region, ends, host) }?;
    call.submit_blocking(
        CL_COMMAND_READ_BUFFER_RECT,
        blocking,
        read_command(&call, from, to, extent)?,
    )
}

#[entry_point(clEnqueueWriteBufferRect)]
pub unsafe fn write_rectangle(
    call: Enqueue,
    buffer: cl_mem,
    blocking: cl_bool,
    origin: *const usize,
    host_origin: *const usize,
    region: *const usize,
    row_pitch: usize,
    slice_pitch: usize,
    host_row_pitch: usize,
    host_slice_pitch: usize,
    host: *const c_void,
) -> Result<()> {
    let ends = [(origin, row_pitch, slice_pitch), (host_origin, host_row_pitch, host_slice_pitch)];
    // SAFETY: the origins and `region` are null or have three values, and `host` holds the rows
    // until the command completes.
    let (to, from, extent) = unsafe { host_rectangle(&call, buffer, region, ends, host) }?;
    call.submit_blocking(
        CL_COMMAND_WRITE_BUFFER_RECT,
        blocking,
        write_command(&call, from, to, extent)?,
    )
}

#[entry_point(clEnqueueCopyBufferRect)]
#[entry_point(clCommandCopyBufferRectKHR, recorded)]
pub unsafe fn copy_rectangle(
    call: Enqueue,
    from: cl_mem,
    to: cl_mem,
    from_origin: *const usize,
    to_origin: *const usize,
    region: *const usize,
    from_row_pitch: usize,
    from_slice_pitch: usize,
    to_row_pitch: usize,
    to_slice_pitch: usize,
) -> Result<()> {
    let (source, target) = (call.buffer(from)?, call.buffer(to)?);
    let ends = [
        (from_origin, from_row_pitch, from_slice_pitch),
        (to_origin, to_row_pitch, to_slice_pitch),
    ];
    // SAFETY: the origins and `region` are null or have three values.
    let (extent, [read, written]) = unsafe { rectangle(region, ends) }?;
    ensure!(
        from != to
            || read.row_pitch == written.row_pitch
            || read.slice_pitch == written.slice_pitch,
        CL_INVALID_VALUE,
        "a copy within one buffer cannot change both pitches"
    );
    let (from, to) = (Region::new(source, read, extent)?, Region::new(target, written, extent)?);
    call.submit(CL_COMMAND_COPY_BUFFER_RECT, Command::copy(call.device(), &from, &to, extent)?)
}

/// `cl_amd_copy_buffer_p2p`: one of the two buffers may be from another context.
#[entry_point(clEnqueueCopyBufferP2PAMD)]
pub fn copy_between_peers(
    call: Enqueue,
    from: cl_mem,
    to: cl_mem,
    from_offset: usize,
    to_offset: usize,
    size: usize,
) -> Result<()> {
    let extent = Extent::linear(size);
    let end = |buffer, offset| {
        let buffer = handle::get::<Memory>(buffer)?;
        ensure!(buffer.is_buffer(), CL_INVALID_MEM_OBJECT, "the memory object is not a buffer");
        Ok((buffer.context.clone(), Region::new(buffer, Layout::linear(offset), extent)?))
    };
    let command = Command::copy_across_contexts(
        call.device(),
        end(from, from_offset)?,
        end(to, to_offset)?,
        size,
    )?;
    call.submit(CL_COMMAND_COPY_BUFFER, command)
}
