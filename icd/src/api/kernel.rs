//! Creating kernels and setting their arguments.

use std::ffi::c_char;

use ochre_icd_macros::entry_point;
use ochre_runtime::error::{Error, Result};
use ochre_runtime::kernel::{Argument, Kernel, Sampler};
use ochre_runtime::memory::{DeviceQueue, Memory};
use ochre_runtime::program::{ParameterKind, Program};

use crate::cl::*;
use crate::handle::{self, Handle};
use crate::raw;

#[entry_point(clCreateKernel)]
pub unsafe fn create(program: cl_program, name: *const c_char) -> Result<cl_kernel> {
    let program = handle::get::<Program>(program)?;
    // SAFETY: `name` is null or a C string.
    let Some(name) = (unsafe { raw::text(name) }) else {
        refuse!(CL_INVALID_VALUE, "the kernel's name is null")
    };
    Ok(handle::publish(Kernel::new(&program, &String::from_utf8_lossy(name))?))
}

#[entry_point(clCreateKernelsInProgram)]
pub unsafe fn create_all(
    program: cl_program,
    room: cl_uint,
    kernels: *mut cl_kernel,
    count: *mut cl_uint,
) -> Result<()> {
    let program = handle::get::<Program>(program)?;
    let names = program.kernel_names()?;
    let handles = if kernels.is_null() {
        vec![Handle::default(); names.len()]
    } else {
        ensure!(
            names.len() <= room as usize,
            CL_INVALID_VALUE,
            "there is room for {room} of {} kernels",
            names.len()
        );
        let all =
            names.iter().map(|name| Kernel::new(&program, name)).collect::<Result<Vec<_>>>()?;
        all.into_iter().map(handle::publish).collect()
    };
    // SAFETY: `kernels` is null or has `room` entries, and `count` is null or has room.
    unsafe { raw::give_list(&handles, room, kernels, count) };
    Ok(())
}

#[entry_point(clCloneKernel)]
pub fn duplicate(kernel: cl_kernel) -> Result<cl_kernel> {
    Ok(handle::publish(handle::get::<Kernel>(kernel)?.duplicate()?))
}

#[entry_point(clSetKernelArg)]
pub unsafe fn set_argument(
    kernel: cl_kernel,
    index: cl_uint,
    size: usize,
    value: *const c_void,
) -> Result<()> {
    // SAFETY: `value` is null or has `size` bytes.
    unsafe { set_argument_of(&*handle::get(kernel)?, index, size, value) }
}

/// # Safety
/// `value` is null or has `size` bytes.
pub(super) unsafe fn set_argument_of(
    kernel: &Kernel,
    index: cl_uint,
    size: usize,
    value: *const c_void,
) -> Result<()> {
    let index = index as usize;
    let (parameter, name) = (kernel.parameter(index)?, kernel.name());
    if parameter.kind == ParameterKind::Local {
        ensure!(
            value.is_null(),
            CL_INVALID_ARG_VALUE,
            "local argument {index} of `{name}` takes a size and no value"
        );
        return kernel.set_argument(index, Argument::Local(size));
    }
    if value.is_null() && parameter.kind != ParameterKind::Buffer {
        let code = match parameter.kind {
            ParameterKind::Sampler => CL_INVALID_SAMPLER,
            ParameterKind::Image(_) | ParameterKind::Pipe(_) => CL_INVALID_MEM_OBJECT,
            ParameterKind::Queue => CL_INVALID_DEVICE_QUEUE,
            _ => CL_INVALID_ARG_VALUE,
        };
        let message = format!("the value for argument {index} of `{name}` is null");
        return Err(Error { code, message });
    }
    ensure!(
        size == parameter.size,
        CL_INVALID_ARG_SIZE,
        "argument {index} of `{name}` has {} bytes, not {size}",
        parameter.size
    );
    if value.is_null() {
        return kernel.set_argument(index, Argument::Address(0));
    }
    // SAFETY: `value` is null or has `size` bytes.
    let bytes = unsafe { raw::bytes(value, size, "the value") }?;
    let object = || raw::pointer(bytemuck::pod_read_unaligned(bytes));
    match parameter.kind {
        ParameterKind::Buffer if object().is_null() => {
            kernel.set_argument(index, Argument::Address(0))
        }
        ParameterKind::Buffer | ParameterKind::Image(_) | ParameterKind::Pipe(_) => {
            kernel.set_argument(index, Argument::Memory(&handle::get::<Memory>(object())?))
        }
        ParameterKind::Sampler => {
            kernel.set_argument(index, Argument::Sampler(&*handle::get::<Sampler>(object())?))
        }
        ParameterKind::Queue => {
            let Some(queue) = handle::find::<DeviceQueue>(object()) else {
                refuse!(
                    CL_INVALID_DEVICE_QUEUE,
                    "argument {index} of `{name}` takes a device queue"
                )
            };
            kernel.set_argument(index, Argument::Queue(&queue))
        }
        ParameterKind::Value | ParameterKind::Local => {
            kernel.set_argument(index, Argument::Bytes(bytes))
        }
    }
}

#[entry_point(clSetKernelArgMemPointerINTEL)]
pub fn set_pointer_argument(
    kernel: cl_kernel,
    index: cl_uint,
    pointer: *const c_void,
) -> Result<()> {
    handle::get::<Kernel>(kernel)?.set_argument(index as usize, Argument::Address(pointer.addr()))
}

#[entry_point(clSetKernelArgSVMPointer)]
pub fn set_svm_argument(kernel: cl_kernel, index: cl_uint, pointer: *const c_void) -> Result<()> {
    set_svm_argument_of(&*handle::get(kernel)?, index, pointer)
}

/// Refuses ordinary host memory here, where following it would cost the device.
pub(super) fn set_svm_argument_of(
    kernel: &Kernel,
    index: cl_uint,
    pointer: *const c_void,
) -> Result<()> {
    let address = pointer.addr();
    kernel.parameter(index as usize)?;
    let is_shared = address == 0 || kernel.program.context.allocation_near(address).is_some();
    ensure!(
        is_shared,
        CL_INVALID_ARG_VALUE,
        "{pointer:?} is not in the context's shared virtual memory"
    );
    kernel.set_argument(index as usize, Argument::Address(address))
}

#[entry_point(clSetKernelArgDevicePointerEXT)]
pub fn set_device_address_argument(
    kernel: cl_kernel,
    index: cl_uint,
    address: cl_ulong,
) -> Result<()> {
    let kernel = handle::get::<Kernel>(kernel)?;
    let is_pointer = kernel.parameter(index as usize)?.kind == ParameterKind::Buffer;
    ensure!(
        is_pointer,
        CL_INVALID_ARG_INDEX,
        "argument {index} of `{}` is no global pointer",
        kernel.name()
    );
    kernel.set_argument(index as usize, Argument::Address(address as usize))
}

#[entry_point(clSetKernelExecInfo)]
pub unsafe fn set_execution_info(
    kernel: cl_kernel,
    name: cl_kernel_exec_info,
    size: usize,
    value: *const c_void,
) -> Result<()> {
    // SAFETY: `value` is null or has `size` bytes.
    unsafe { set_execution_info_of(&*handle::get(kernel)?, name, size, value) }
}

/// Memory that is held by pointer is always where kernels can reach it, so only buffers need
/// recording.
///
/// # Safety
/// `value` is null or has `size` bytes.
pub(super) unsafe fn set_execution_info_of(
    kernel: &Kernel,
    name: cl_kernel_exec_info,
    size: usize,
    value: *const c_void,
) -> Result<()> {
    // SAFETY: `value` is null or has `size` bytes.
    let bytes = if size == 0 { &[] } else { unsafe { raw::bytes(value, size, "the value") }? };
    let addresses = || {
        ensure!(
            size.is_multiple_of(size_of::<usize>()),
            CL_INVALID_VALUE,
            "{size} bytes are no list of pointers"
        );
        Ok(bytes.chunks_exact(size_of::<usize>()).map(bytemuck::pod_read_unaligned))
    };
    let flag = || {
        ensure!(
            size == size_of::<cl_bool>(),
            CL_INVALID_VALUE,
            "a boolean does not have {size} bytes"
        );
        Ok(bytes.iter().any(|byte| *byte != 0))
    };
    match name {
        CL_KERNEL_EXEC_INFO_DEVICE_PTRS_EXT => {
            kernel.set_indirect_buffers(addresses()?);
            Ok(())
        }
        CL_KERNEL_EXEC_INFO_SVM_PTRS | CL_KERNEL_EXEC_INFO_USM_PTRS_INTEL => addresses().map(drop),
        CL_KERNEL_EXEC_INFO_SVM_FINE_GRAIN_SYSTEM if flag()? => {
            refuse!(CL_INVALID_OPERATION, "Ochre does not support fine-grained system SVM")
        }
        CL_KERNEL_EXEC_INFO_SVM_FINE_GRAIN_SYSTEM
        | CL_KERNEL_EXEC_INFO_INDIRECT_HOST_ACCESS_INTEL
            ..=CL_KERNEL_EXEC_INFO_INDIRECT_SHARED_ACCESS_INTEL => flag().map(drop),
        _ => refuse!(CL_INVALID_VALUE, "{name:#x} is not execution information"),
    }
}
