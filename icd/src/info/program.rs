//! Queries of programs and their builds.

use ochre_icd_macros::entry_point;
use ochre_runtime::error::Result;
use ochre_runtime::program::Program;

use super::Answer;
use crate::cl::*;
use crate::handle;

#[entry_point(clGetProgramInfo)]
pub fn query(program: cl_program, name: cl_program_info) -> Result<Answer> {
    let program = handle::get::<Program>(program)?;
    let binaries = || program.builds().into_iter().map(|build| build.binary);
    Ok(match name {
        CL_PROGRAM_REFERENCE_COUNT => Answer::references(&program),
        CL_PROGRAM_CONTEXT => Answer::object(Some(&program.context)),
        CL_PROGRAM_NUM_DEVICES => Answer::uint(program.gpus().len() as u32),
        CL_PROGRAM_DEVICES => Answer::devices(program.gpus()),
        CL_PROGRAM_SOURCE => Answer::text(program.source().unwrap_or_default()),
        CL_PROGRAM_IL => program.il().map_or_else(Answer::none, |il| Answer::list(&il.bytes)),
        CL_PROGRAM_BINARY_SIZES => {
            Answer::list(&binaries().map(|binary| binary.len()).collect::<Vec<_>>())
        }
        CL_PROGRAM_BINARIES => Answer::Binaries(binaries().collect()),
        CL_PROGRAM_NUM_KERNELS => Answer::size(program.kernel_names()?.len()),
        CL_PROGRAM_KERNEL_NAMES => Answer::text(program.kernel_names()?.join(";")),
        CL_PROGRAM_SCOPE_GLOBAL_CTORS_PRESENT | CL_PROGRAM_SCOPE_GLOBAL_DTORS_PRESENT => {
            Answer::boolean(false)
        }
        _ => return Answer::unknown(name),
    })
}

#[entry_point(clGetProgramBuildInfo)]
pub fn query_build(
    program: cl_program,
    device: cl_device_id,
    name: cl_program_build_info,
) -> Result<Answer> {
    let build = handle::get::<Program>(program)?.build_on(handle::device(device)?)?;
    Ok(match name {
        CL_PROGRAM_BUILD_STATUS => Answer::list(&[build.status as cl_build_status]),
        CL_PROGRAM_BUILD_OPTIONS => Answer::text(&build.options),
        CL_PROGRAM_BUILD_LOG => Answer::text(&*build.log),
        CL_PROGRAM_BINARY_TYPE => Answer::uint(build.kind as u32),
        CL_PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE => Answer::size(build.variables_size()),
        _ => return Answer::unknown(name),
    })
}
