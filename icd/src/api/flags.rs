//! The rules for memory flags and map flags.

use ochre_runtime::error::Result;
use ochre_runtime::memory::{self, IMMUTABLE, InitialContent, MapAccess, Memory};

use crate::cl::*;
use crate::raw;

const KERNEL_ACCESS: cl_mem_flags = CL_MEM_READ_WRITE | CL_MEM_WRITE_ONLY | CL_MEM_READ_ONLY;
const HOST_ACCESS: cl_mem_flags =
    CL_MEM_HOST_WRITE_ONLY | CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_NO_ACCESS;
const HOST_POINTER: cl_mem_flags =
    CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR | CL_MEM_COPY_HOST_PTR;

pub fn check(flags: cl_mem_flags) -> Result<()> {
    ensure!(
        flags & !(KERNEL_ACCESS | HOST_ACCESS | HOST_POINTER | IMMUTABLE) == 0,
        CL_INVALID_VALUE,
        "{flags:#x} has unknown flags"
    );
    let is_single = |group| (flags & group as cl_mem_flags).count_ones() <= 1;
    let uses_alone = flags & CL_MEM_USE_HOST_PTR == 0 || is_single(HOST_POINTER);
    let agree = is_single(KERNEL_ACCESS) && is_single(HOST_ACCESS) && uses_alone;
    ensure!(agree, CL_INVALID_VALUE, "the flags {flags:#x} contradict each other");
    Ok(())
}

/// The flags of a sub-buffer or derived image, which may narrow its parent's access and not widen
/// it.
pub fn inherit(flags: cl_mem_flags, parent: &Memory) -> Result<cl_mem_flags> {
    check(flags)?;
    ensure!(
        flags & HOST_POINTER == 0,
        CL_INVALID_VALUE,
        "the host pointer flags are inherited and cannot be given"
    );
    let immutability = if memory::is_immutable(parent.flags) { IMMUTABLE } else { 0 };
    ensure!(
        immutability == 0 || memory::is_immutable(flags | parent.flags),
        CL_INVALID_VALUE,
        "the flags {flags:#x} allow writes, and the parent is immutable"
    );
    let narrow = |group: cl_mem_flags, full: cl_mem_flags, none: cl_mem_flags| match (
        flags & group,
        parent.flags & group,
    ) {
        (0, inherited) => Ok(inherited),
        (own, inherited)
            if inherited == 0 || inherited == full || own == inherited || own == none =>
        {
            Ok(own)
        }
        _ => Err(error!(
            CL_INVALID_VALUE,
            "the flags {flags:#x} allow more than the parent's, {:#x}", parent.flags
        )),
    };
    let kernel_access = narrow(KERNEL_ACCESS, CL_MEM_READ_WRITE, 0)?;
    let host_access = narrow(HOST_ACCESS, 0, CL_MEM_HOST_NO_ACCESS)?;
    Ok(kernel_access | host_access | immutability | parent.flags & HOST_POINTER)
}

/// # Safety
/// `host` is null or has `size` bytes, for as long as `flags` says.
pub unsafe fn content(
    flags: cl_mem_flags,
    host: *mut c_void,
    size: usize,
) -> Result<InitialContent<'static>> {
    let needs_pointer = flags & (CL_MEM_USE_HOST_PTR | CL_MEM_COPY_HOST_PTR) != 0;
    ensure!(
        needs_pointer != host.is_null(),
        CL_INVALID_HOST_PTR,
        "a host pointer goes with CL_MEM_USE_HOST_PTR or CL_MEM_COPY_HOST_PTR, and only with those"
    );
    // SAFETY: a span for a copy is used only within the call, and any other only by the object.
    Ok(match unsafe { raw::span(host, size) } {
        Ok(bytes) if flags & CL_MEM_USE_HOST_PTR != 0 => InitialContent::Use(bytes),
        Ok(bytes) => InitialContent::Copy(bytes),
        Err(_) => InitialContent::Undefined,
    })
}

pub fn check_host_read(memory_flags: cl_mem_flags) -> Result<()> {
    let is_allowed = memory_flags & (CL_MEM_HOST_WRITE_ONLY | CL_MEM_HOST_NO_ACCESS) == 0;
    ensure!(
        is_allowed,
        CL_INVALID_OPERATION,
        "the memory object's flags forbid the host to read it"
    );
    Ok(())
}

pub fn check_host_write(memory_flags: cl_mem_flags) -> Result<()> {
    let is_allowed = memory_flags & (CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_NO_ACCESS) == 0;
    ensure!(
        is_allowed,
        CL_INVALID_OPERATION,
        "the memory object's flags forbid the host to write it"
    );
    memory::check_mutable(memory_flags)
}

pub fn map_access(flags: cl_map_flags) -> Result<MapAccess> {
    Ok(match flags {
        CL_MAP_READ => MapAccess::Read,
        CL_MAP_WRITE_INVALIDATE_REGION => MapAccess::Overwrite,
        _ if flags & !(CL_MAP_READ | CL_MAP_WRITE) == 0 => MapAccess::ReadWrite,
        _ => refuse!(CL_INVALID_VALUE, "{flags:#x} are not valid map flags"),
    })
}

pub fn check_map(flags: cl_map_flags, memory: &Memory) -> Result<MapAccess> {
    let access = map_access(flags)?;
    memory.admit_use(false)?;
    if flags & CL_MAP_READ != 0 {
        check_host_read(memory.flags)?;
    }
    if flags & (CL_MAP_WRITE | CL_MAP_WRITE_INVALIDATE_REGION) != 0 {
        check_host_write(memory.flags)?;
    }
    // With no flags a map is for reading and writing, but nothing may change an immutable object.
    Ok(if memory::is_immutable(memory.flags) { MapAccess::Read } else { access })
}

/// Returns whether the content is to be kept.
pub fn check_migration(flags: cl_mem_migration_flags) -> Result<bool> {
    let known = CL_MIGRATE_MEM_OBJECT_HOST | CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED;
    ensure!(flags & !known == 0, CL_INVALID_VALUE, "{flags:#x} are not valid migration flags");
    Ok(flags & CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED == 0)
}
