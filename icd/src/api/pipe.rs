//! Pipes.

use ochre_compiler_interface::pipe::Pipe;
use ochre_icd_macros::entry_point;
use ochre_runtime::error::Result;
use ochre_runtime::memory::{Context, Memory};

use crate::cl::*;
use crate::handle;
use crate::info::Answer;

#[entry_point(clCreatePipe)]
pub fn create(
    context: cl_context,
    flags: cl_mem_flags,
    packet_size: cl_uint,
    capacity: cl_uint,
    properties: *const opencl_sys::cl_pipe_properties,
) -> Result<cl_mem> {
    let context = handle::get::<Context>(context)?;
    let allowed = CL_MEM_READ_WRITE | CL_MEM_HOST_NO_ACCESS;
    ensure!(flags & !allowed == 0, CL_INVALID_VALUE, "a pipe cannot have the flags {flags:#x}");
    ensure!(properties.is_null(), CL_INVALID_VALUE, "a pipe has no properties");
    let flags = if flags == 0 { allowed } else { flags };
    Ok(handle::publish(Memory::new_pipe(&context, flags, Pipe { packet_size, capacity })?))
}

#[entry_point(clGetPipeInfo)]
pub fn query(pipe: cl_mem, name: cl_pipe_info) -> Result<Answer> {
    let Some(pipe) = handle::get::<Memory>(pipe)?.pipe else {
        refuse!(CL_INVALID_MEM_OBJECT, "the memory object is not a pipe")
    };
    Ok(match name {
        CL_PIPE_PACKET_SIZE => Answer::uint(pipe.packet_size),
        CL_PIPE_MAX_PACKETS => Answer::uint(pipe.capacity),
        opencl_sys::CL_PIPE_PROPERTIES => Answer::none(),
        _ => return Answer::unknown(name),
    })
}
