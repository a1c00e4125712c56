//! Queries of kernels, their arguments, work-groups and sub-groups.

use ochre_icd_macros::entry_point;
use ochre_runtime::error::Result;
use ochre_runtime::kernel::Kernel;
use ochre_runtime::program::{ImageAccess, KernelCode, ParameterKind};
use opencl_sys::{CL_KERNEL_COMPILE_SUB_GROUP_SIZE_INTEL, CL_KERNEL_SPILL_MEM_SIZE_INTEL};

use super::Answer;
use crate::cl::*;
use crate::{handle, raw};

#[entry_point(clGetKernelInfo)]
pub fn query(kernel: cl_kernel, name: cl_kernel_info) -> Result<Answer> {
    let kernel = handle::get::<Kernel>(kernel)?;
    Ok(match name {
        CL_KERNEL_FUNCTION_NAME => Answer::text(kernel.name()),
        CL_KERNEL_NUM_ARGS => Answer::uint(kernel.codes()[0].parameters.len() as u32),
        CL_KERNEL_REFERENCE_COUNT => Answer::references(&kernel),
        CL_KERNEL_CONTEXT => Answer::object(Some(&kernel.program.context)),
        CL_KERNEL_PROGRAM => Answer::object(Some(&kernel.program)),
        CL_KERNEL_ATTRIBUTES if kernel.program.source().is_some() => {
            Answer::text(attributes(&kernel.codes()[0]))
        }
        CL_KERNEL_ATTRIBUTES => Answer::text(""),
        _ => return Answer::unknown(name),
    })
}

fn attributes(code: &KernelCode) -> String {
    let sized = |name, size: Option<[u32; 3]>| size.map(|[x, y, z]| format!("{name}({x},{y},{z})"));
    let attributes = [
        sized("reqd_work_group_size", code.metadata.required_work_group_size),
        sized("work_group_size_hint", code.metadata.work_group_size_hint),
        code.metadata.vector_type_hint.as_ref().map(|hint| format!("vec_type_hint({hint})")),
        code.required_sub_groups.size.map(|size| format!("intel_reqd_sub_group_size({size})")),
    ];
    attributes.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

#[entry_point(clGetKernelArgInfo)]
pub fn query_argument(
    kernel: cl_kernel,
    index: cl_uint,
    name: cl_kernel_arg_info,
) -> Result<Answer> {
    let kernel = handle::get::<Kernel>(kernel)?;
    let kind = kernel.parameter(index as usize)?.kind;
    ensure!(
        kernel.program.offers_argument_info(),
        CL_KERNEL_ARG_INFO_NOT_AVAILABLE,
        "the program was built without -cl-kernel-arg-info"
    );
    let missing = || {
        error!(
            CL_KERNEL_ARG_INFO_NOT_AVAILABLE,
            "the binary of `{}` does not describe its arguments",
            kernel.name()
        )
    };
    let argument =
        kernel.codes()[0].declared_arguments().nth(index as usize).ok_or_else(missing)?;
    let flag = |is_set: bool, flag| if is_set { flag } else { CL_KERNEL_ARG_TYPE_NONE };
    Ok(match name {
        CL_KERNEL_ARG_NAME => Answer::text(argument.name.as_ref().ok_or_else(missing)?),
        CL_KERNEL_ARG_TYPE_NAME => Answer::text(argument.type_name.as_ref().ok_or_else(missing)?),
        CL_KERNEL_ARG_ADDRESS_QUALIFIER => Answer::uint(match kind {
            ParameterKind::Buffer if argument.address_space.as_deref() == Some("constant") => {
                CL_KERNEL_ARG_ADDRESS_CONSTANT
            }
            ParameterKind::Buffer | ParameterKind::Image(_) | ParameterKind::Pipe(_) => {
                CL_KERNEL_ARG_ADDRESS_GLOBAL
            }
            ParameterKind::Local => CL_KERNEL_ARG_ADDRESS_LOCAL,
            ParameterKind::Value | ParameterKind::Sampler | ParameterKind::Queue => {
                CL_KERNEL_ARG_ADDRESS_PRIVATE
            }
        }),
        CL_KERNEL_ARG_ACCESS_QUALIFIER => Answer::uint(match kind {
            ParameterKind::Image(access) | ParameterKind::Pipe(access) => match access {
                ImageAccess::Read => CL_KERNEL_ARG_ACCESS_READ_ONLY,
                ImageAccess::Write => CL_KERNEL_ARG_ACCESS_WRITE_ONLY,
                ImageAccess::ReadWrite => CL_KERNEL_ARG_ACCESS_READ_WRITE,
            },
            _ => CL_KERNEL_ARG_ACCESS_NONE,
        }),
        CL_KERNEL_ARG_TYPE_QUALIFIER => Answer::ulong(
            flag(argument.is_const, CL_KERNEL_ARG_TYPE_CONST)
                | flag(argument.is_restrict, CL_KERNEL_ARG_TYPE_RESTRICT)
                | flag(argument.is_volatile, CL_KERNEL_ARG_TYPE_VOLATILE)
                | flag(matches!(kind, ParameterKind::Pipe(_)), CL_KERNEL_ARG_TYPE_PIPE),
        ),
        _ => return Answer::unknown(name),
    })
}

/// The device may be left out if the kernel's program has only one.
fn code_on(kernel: &Kernel, device: cl_device_id) -> Result<&KernelCode> {
    let code = match (kernel.codes(), kernel.program.gpus()) {
        ([only], [_]) if device.is_null() => Some(only),
        _ => kernel.code_on(handle::device(device)?),
    };
    code.map(|code| &**code).ok_or_else(|| {
        error!(CL_INVALID_DEVICE, "`{}` has not been built for the device", kernel.name())
    })
}

#[entry_point(clGetKernelWorkGroupInfo)]
pub fn query_work_group(
    kernel: cl_kernel,
    device: cl_device_id,
    name: cl_kernel_work_group_info,
) -> Result<Answer> {
    let kernel = handle::get::<Kernel>(kernel)?;
    let code = code_on(&kernel, device)?;
    Ok(match name {
        CL_KERNEL_WORK_GROUP_SIZE => Answer::size(code.max_group_size()),
        CL_KERNEL_COMPILE_WORK_GROUP_SIZE => {
            Answer::list(&code.required_group_size().unwrap_or_default())
        }
        CL_KERNEL_LOCAL_MEM_SIZE => Answer::size(kernel.local_memory_size(code)),
        CL_KERNEL_PRIVATE_MEM_SIZE => Answer::ulong(code.private_segment_size().into()),
        CL_KERNEL_SPILL_MEM_SIZE_INTEL => Answer::ulong(4 * u64::from(code.metadata.vgpr_spills)),
        CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE => {
            Answer::size(code.metadata.wave_size as usize)
        }
        _ => return Answer::unknown(name),
    })
}

#[allow(clippy::too_many_arguments, reason = "the specification sets the parameters")]
#[entry_point(clGetKernelSubGroupInfo, works_without_memory)]
#[entry_point(clGetKernelSubGroupInfoKHR, works_without_memory)]
pub unsafe fn query_sub_group(
    kernel: cl_kernel,
    device: cl_device_id,
    name: cl_kernel_sub_group_info,
    input_size: usize,
    input: *const c_void,
    room: usize,
    value: *mut c_void,
    size_ret: *mut usize,
) -> Result<()> {
    let kernel = handle::get::<Kernel>(kernel)?;
    let code = code_on(&kernel, device)?;
    ensure!(
        code.gpu.has("__opencl_c_subgroups"),
        CL_INVALID_OPERATION,
        "the device does not support sub-groups"
    );
    let (wave, word) = (code.metadata.wave_size as usize, size_of::<usize>());
    // The product of up to `most` sizes.
    let input = |most: usize| {
        let is_valid = input_size.is_multiple_of(word) && (1..=most).contains(&(input_size / word));
        ensure!(
            is_valid,
            CL_INVALID_VALUE,
            "the input has {input_size} bytes, which are not 1 to {most} sizes"
        );
        // SAFETY: `input` is null or has `input_size` bytes.
        let sizes = unsafe { raw::bytes(input, input_size, "the input") }?.chunks_exact(word);
        Ok(sizes.map(bytemuck::pod_read_unaligned).fold(1, usize::saturating_mul))
    };
    let required = code.required_sub_groups;
    let answer = match name {
        CL_KERNEL_MAX_SUB_GROUP_SIZE_FOR_NDRANGE => input(3).map(|_| Answer::size(wave))?,
        CL_KERNEL_SUB_GROUP_COUNT_FOR_NDRANGE => Answer::size(input(3)?.div_ceil(wave)),
        CL_KERNEL_LOCAL_SIZE_FOR_SUB_GROUP_COUNT => {
            let count = input(1)?;
            // The room for the answer says how many dimensions it is to have.
            let dimensions = if value.is_null() { 3 } else { (room / word).clamp(1, 3) };
            let local = code.required_group_size().unwrap_or([count.saturating_mul(wave), 1, 1]);
            let items = local[..dimensions].iter().copied().fold(1, usize::saturating_mul);
            let is_possible = count > 0
                && items <= code.max_group_size()
                && items.div_ceil(wave) == count
                && required.count.is_none_or(|required| required as usize == count);
            Answer::list(&if is_possible { local } else { [0; 3] }[..dimensions])
        }
        CL_KERNEL_MAX_NUM_SUB_GROUPS => Answer::size(code.max_group_size().div_ceil(wave)),
        CL_KERNEL_COMPILE_NUM_SUB_GROUPS => Answer::size(required.count.unwrap_or(0) as usize),
        CL_KERNEL_COMPILE_SUB_GROUP_SIZE_INTEL => Answer::size(required.size.unwrap_or(0) as usize),
        _ => Answer::unknown(name)?,
    };
    // SAFETY: `value` is null or has `room` bytes, and `size_ret` is null or has room for a size.
    unsafe { answer.give(room, value, size_ret) }
}
