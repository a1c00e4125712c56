//! Creating buffers, and the calls that take any memory object.

use std::sync::Arc;

use ochre_runtime::{Command, Context, Memory, Result};

use super::enqueue::Enqueue;
use super::flags;
use crate::cl::*;
use crate::handle;
use crate::raw::{self, Properties};

pub unsafe fn create_buffer(
    context: cl_context,
    flags: cl_mem_flags,
    size: usize,
    host: *mut c_void,
) -> Result<cl_mem> {
    // SAFETY: the caller's contract.
    unsafe { create_buffer_with_properties(context, std::ptr::null(), flags, size, host) }
}

pub unsafe fn create_buffer_with_properties(
    context: cl_context,
    properties: *const u64,
    flags: cl_mem_flags,
    size: usize,
    host: *mut c_void,
) -> Result<cl_mem> {
    let context = handle::get::<Context>(context)?;
    flags::check(flags)?;
    // SAFETY: the caller's contract.
    let (properties, content) =
        unsafe { (Properties::read(properties), flags::content(flags, host, size)?) };
    let [has_address] =
        properties.values([CL_MEM_DEVICE_PRIVATE_ADDRESS_EXT as u32], CL_INVALID_PROPERTY)?;
    let buffer = Memory::new_buffer(&context, flags, size, content)?;
    if has_address.is_some_and(|flag| flag != 0) {
        buffer.fix_addresses()?;
    }
    Ok(handle::publish_with(buffer, properties))
}

pub unsafe fn create_sub_buffer(
    buffer: cl_mem,
    flags: cl_mem_flags,
    kind: cl_buffer_create_type,
    region: *const c_void,
) -> Result<cl_mem> {
    let buffer = handle::get::<Memory>(buffer)?;
    let is_whole = buffer.image.is_none() && buffer.parent.is_none();
    ensure!(is_whole, CL_INVALID_MEM_OBJECT, "an image or a sub-buffer cannot have sub-buffers");
    let flags = flags::inherit(flags, &buffer)?;
    ensure!(
        kind == CL_BUFFER_CREATE_TYPE_REGION,
        CL_INVALID_VALUE,
        "{kind:#x} is no way to make a sub-buffer"
    );
    // SAFETY: the caller's contract.
    let Some(region) = (unsafe { region.cast::<cl_buffer_region>().as_ref() }) else {
        refuse!(CL_INVALID_VALUE, "the region is null");
    };
    Ok(handle::publish(buffer.new_sub_buffer(flags, region.origin, region.size)?))
}

pub fn release(memory: cl_mem) -> Result<()> {
    if let Some(memory) = handle::release::<Memory>(memory)? {
        // The application may now wait for a destructor callback, and for nothing else.
        let mut family = std::iter::successors(Some(&memory), |memory| memory.parent.as_ref());
        if Arc::strong_count(&memory) > 1
            && family.any(|memory| !handle::record(memory).destructors.lock().is_empty())
        {
            memory.context.retire_in_background();
        }
    }
    Ok(())
}

pub fn unmap(call: Enqueue, memory: cl_mem, mapped: *mut c_void) -> Result<()> {
    call.memory(memory)?
        .unmap(mapped.addr(), |command| call.submit(CL_COMMAND_UNMAP_MEM_OBJECT, command))
}

pub unsafe fn migrate(
    call: Enqueue,
    count: cl_uint,
    memories: *const cl_mem,
    flags: cl_mem_migration_flags,
) -> Result<()> {
    // SAFETY: the caller's contract.
    let memories = unsafe { raw::list(count, memories, "memory objects") }?;
    let memories = memories.iter().map(|memory| call.memory(*memory)).collect::<Result<_>>()?;
    let keeps_content = flags::check_migration(flags)?;
    // The host gets its bytes when it reads or maps them, from wherever they are.
    let stays = flags & CL_MIGRATE_MEM_OBJECT_HOST != 0 || call.queue.context.gpus().len() == 1;
    call.submit(
        CL_COMMAND_MIGRATE_MEM_OBJECTS,
        if stays { Command::Marker } else { Command::Migrate { memories, keeps_content } },
    )
}
