//! Creating buffers, and the calls that take any memory object.

use ochre_icd_macros::entry_point;
use ochre_runtime::command::Command;
use ochre_runtime::error::Result;
use ochre_runtime::memory::{Context, Memory};

use super::enqueue::Enqueue;
use super::flags;
use crate::cl::*;
use crate::handle;
use crate::raw::{self, Properties};

#[entry_point(clCreateBuffer)]
pub unsafe fn create_buffer(
    context: cl_context,
    flags: cl_mem_flags,
    size: usize,
    host: *mut c_void,
) -> Result<cl_mem> {
    // SAFETY: this is the same call, with no properties.
    unsafe { create_buffer_with_properties(context, std::ptr::null(), flags, size, host) }
}

#[entry_point(clCreateBufferWithProperties)]
pub unsafe fn create_buffer_with_properties(
    context: cl_context,
    properties: *const u64,
    flags: cl_mem_flags,
    size: usize,
    host: *mut c_void,
) -> Result<cl_mem> {
    let context = handle::get::<Context>(context)?;
    flags::check(flags)?;
    // SAFETY: `properties` is null or a property list. `host` is null or has `size` bytes, for as
    // long as `flags` says.
    let (properties, content) =
        unsafe { (Properties::read(properties), flags::content(flags, host, size)?) };
    let [has_address] =
        properties.values([CL_MEM_DEVICE_PRIVATE_ADDRESS_EXT as u32], CL_INVALID_PROPERTY)?;
    let is_addressed = has_address.is_some_and(|flag| flag != 0);
    let buffer = Memory::new_buffer(&context, flags, size, content, is_addressed)?;
    Ok(handle::publish_with(buffer, properties))
}

#[entry_point(clCreateSubBuffer)]
pub unsafe fn create_sub_buffer(
    buffer: cl_mem,
    flags: cl_mem_flags,
    kind: cl_buffer_create_type,
    region: *const c_void,
) -> Result<cl_mem> {
    let buffer = handle::get::<Memory>(buffer)?;
    let is_whole = buffer.is_buffer() && buffer.parent.is_none();
    ensure!(is_whole, CL_INVALID_MEM_OBJECT, "only a whole buffer can have sub-buffers");
    let flags = flags::inherit(flags, &buffer)?;
    ensure!(
        kind == CL_BUFFER_CREATE_TYPE_REGION,
        CL_INVALID_VALUE,
        "{kind:#x} is no way to make a sub-buffer"
    );
    // SAFETY: for this kind of sub-buffer, `region` is null or a `cl_buffer_region`.
    let Some(region) = (unsafe { region.cast::<cl_buffer_region>().as_ref() }) else {
        refuse!(CL_INVALID_VALUE, "the region is null");
    };
    Ok(handle::publish(buffer.new_sub_buffer(flags, region.origin, region.size)?))
}

#[entry_point(clEnqueueUnmapMemObject, works_without_memory)]
pub fn unmap(call: Enqueue, memory: cl_mem, mapped: *mut c_void) -> Result<()> {
    call.memory(memory)?.unmap(mapped.addr(), |mapping| {
        call.submit(CL_COMMAND_UNMAP_MEM_OBJECT, Command::unmap(call.device(), mapping)?)
    })
}

#[entry_point(clEnqueueMigrateMemObjects)]
pub unsafe fn migrate(
    call: Enqueue,
    count: cl_uint,
    memories: *const cl_mem,
    flags: cl_mem_migration_flags,
) -> Result<()> {
    // SAFETY: `memories` is null or has `count` entries.
    let memories = unsafe { raw::list(count, memories, "memory objects") }?;
    let memories = memories.iter().map(|memory| call.memory(*memory)).collect::<Result<_>>()?;
    let keeps_content = flags::check_migration(flags)?;
    let command = if flags & CL_MIGRATE_MEM_OBJECT_HOST != 0 {
        // The host gets its bytes when it reads or maps them, from wherever they are.
        Command::marker()
    } else {
        Command::migrate(call.device(), memories, keeps_content)?
    };
    call.submit(CL_COMMAND_MIGRATE_MEM_OBJECTS, command)
}
