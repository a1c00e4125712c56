//! Creating and building programs.

use std::ffi::c_char;
use std::sync::Arc;

use ochre_icd_macros::entry_point;
use ochre_runtime::device::Device;
use ochre_runtime::error::Result;
use ochre_runtime::memory::Context;
use ochre_runtime::program::{Build, Program};
use ochre_runtime::scheduler::run_initializers;

use super::{Notify, check_user_data};
use crate::boundary::{self, Created};
use crate::cl::*;
use crate::{handle, raw};

#[entry_point(clCreateProgramWithSource)]
pub unsafe fn create_with_source(
    context: cl_context,
    count: cl_uint,
    strings: *mut *const c_char,
    lengths: *const usize,
) -> Result<cl_program> {
    let context = handle::get::<Context>(context)?;
    // SAFETY: `strings` and `lengths` are null or have `count` entries.
    let (strings, lengths) =
        unsafe { (raw::list(count, strings, "strings")?, raw::optional_list(count, lengths)) };
    let mut source = Vec::new();
    for (index, &string) in strings.iter().enumerate() {
        ensure!(!string.is_null(), CL_INVALID_VALUE, "string {index} is null");
        // SAFETY: the string has its length in bytes or, if that is 0, a terminator.
        let piece = unsafe {
            match lengths.map_or(0, |lengths| lengths[index]) {
                0 => raw::text(string).unwrap_or_default(),
                length => raw::bytes(string.cast(), length, "a string")?,
            }
        };
        source
            .try_reserve(piece.len())
            .map_err(|_| error!(CL_OUT_OF_HOST_MEMORY, "there is no room for the source"))?;
        // Lengths often count the terminator, or all of a buffer that holds a shorter string.
        source.extend_from_slice(
            &piece[..piece.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1)],
        );
    }
    Ok(handle::publish(Program::with_source(&context, source)))
}

#[entry_point(clCreateProgramWithIL)]
pub unsafe fn create_with_il(
    context: cl_context,
    il: *const c_void,
    length: usize,
) -> Result<cl_program> {
    let context = handle::get::<Context>(context)?;
    // SAFETY: `il` is null or has `length` bytes.
    Ok(handle::publish(Program::with_il(&context, unsafe {
        raw::bytes(il, length, "the module")
    }?)?))
}

#[entry_point(clSetProgramSpecializationConstant)]
pub unsafe fn set_constant(
    program: cl_program,
    id: cl_uint,
    size: usize,
    value: *const c_void,
) -> Result<()> {
    let program = handle::get::<Program>(program)?;
    let Some(il) = program.il() else {
        refuse!(CL_INVALID_PROGRAM, "the program was not created from SPIR-V")
    };
    // SAFETY: `value` is null or has `size` bytes.
    il.set_constant(id, unsafe { raw::bytes(value, size, "the value") }?)
}

#[entry_point(clCreateProgramWithBinary)]
pub unsafe fn create_with_binary(
    context: cl_context,
    count: cl_uint,
    devices: *const cl_device_id,
    lengths: *const usize,
    binaries: *mut *const u8,
    statuses: *mut cl_int,
) -> Result<cl_program> {
    let context = handle::get::<Context>(context)?;
    // SAFETY: the three lists are null or have `count` entries.
    let (indices, lengths, binaries) = unsafe {
        (
            indices_in(&context, count, devices)?,
            raw::list(count, lengths, "lengths")?,
            raw::list(count, binaries, "binaries")?,
        )
    };
    let read = |((index, length), binary): ((usize, &usize), &*const u8)| {
        ensure!(*length > 0, CL_INVALID_VALUE, "a binary has a length of 0");
        let gpu = context.gpus()[index];
        // SAFETY: each binary is null or has its length in bytes.
        Ok((
            gpu,
            Build::from_binary(gpu, unsafe { raw::bytes(binary.cast(), *length, "a binary") }?)?,
        ))
    };
    let builds: Vec<Result<_>> = indices.into_iter().zip(lengths).zip(binaries).map(read).collect();
    let codes: Vec<_> = builds
        .iter()
        .map(|build| build.as_ref().map_or_else(|error| error.code, |_| CL_SUCCESS))
        .collect();
    // SAFETY: `statuses` is null or has `count` entries.
    unsafe { raw::give_list(&codes, count, statuses, std::ptr::null_mut()) };
    Ok(handle::publish(Program::with_binaries(
        &context,
        builds.into_iter().collect::<Result<_>>()?,
    )))
}

/// # Safety
/// `devices` is null or has `count` entries.
unsafe fn indices_in(
    context: &Context,
    count: cl_uint,
    devices: *const cl_device_id,
) -> Result<Vec<usize>> {
    // SAFETY: `devices` is null or has `count` entries.
    unsafe { raw::list(count, devices, "devices") }?
        .iter()
        .map(|device| context.index_of(handle::device(*device)?))
        .collect()
}

#[entry_point(clCreateProgramWithBuiltInKernels)]
pub unsafe fn create_with_built_in_kernels(
    context: cl_context,
    count: cl_uint,
    devices: *const cl_device_id,
    _: *const c_char,
) -> Result<cl_program> {
    // SAFETY: `devices` is null or has `count` entries.
    unsafe { indices_in(&*handle::get::<Context>(context)?, count, devices) }?;
    refuse!(CL_INVALID_VALUE, "the device has no built-in kernels")
}

/// What building, compiling and linking all take.
struct Job<'a> {
    devices: Vec<&'static Device>,
    options: &'a [u8],
    notify: Notify,
    data: *mut c_void,
}

impl Job<'_> {
    /// # Safety
    /// `devices` is null or has `count` entries, and `options` is null or a C string.
    unsafe fn new(
        count: cl_uint,
        devices: *const cl_device_id,
        options: *const c_char,
        notify: Notify,
        data: *mut c_void,
    ) -> Result<Self> {
        // SAFETY: `devices` is null or has `count` entries, and `options` is null or a C string.
        let (Some(list), options) =
            (unsafe { (raw::optional_list(count, devices), raw::text(options)) })
        else {
            refuse!(
                CL_INVALID_VALUE,
                "the list of devices is {devices:?}, but its length is {count}"
            );
        };
        check_user_data(&notify, data)?;
        let devices = list.iter().map(|device| handle::device(*device)).collect::<Result<_>>()?;
        Ok(Self { devices, options: options.unwrap_or_default(), notify, data })
    }

    /// The work is done on the caller's thread, so the callback comes before the call returns, if
    /// it began at all.
    fn finish(&self, program: cl_program, outcome: Result<()>) -> Result<()> {
        let began = !outcome
            .as_ref()
            .is_err_and(|error| matches!(error.code, CL_INVALID_DEVICE | CL_INVALID_OPERATION));
        if let Some(notify) = self.notify.filter(|_| began) {
            // SAFETY: the application's callback takes the program and its own data.
            unsafe { notify(program, self.data) };
        }
        outcome
    }
}

#[entry_point(clBuildProgram)]
pub unsafe fn build(
    program: cl_program,
    count: cl_uint,
    devices: *const cl_device_id,
    options: *const c_char,
    notify: Notify,
    data: *mut c_void,
) -> Result<()> {
    let object = handle::get::<Program>(program)?;
    // SAFETY: `devices` is null or has `count` entries, and `options` is null or a C string.
    let job = unsafe { Job::new(count, devices, options, notify, data) }?;
    let outcome = object.build(&job.devices, job.options);
    job.finish(program, outcome.and(run_initializers(&object)))
}

#[entry_point(clCompileProgram)]
pub unsafe fn compile(
    program: cl_program,
    count: cl_uint,
    devices: *const cl_device_id,
    options: *const c_char,
    header_count: cl_uint,
    headers: *const cl_program,
    names: *mut *const c_char,
    notify: Notify,
    data: *mut c_void,
) -> Result<()> {
    let object = handle::get::<Program>(program)?;
    // SAFETY: `devices` is null or has `count` entries, and `options` is null or a C string. The
    // lists of headers are null or have `header_count` entries.
    let (job, lists) = unsafe {
        let lists =
            raw::optional_list(header_count, headers).zip(raw::optional_list(header_count, names));
        (Job::new(count, devices, options, notify, data)?, lists)
    };
    let Some((headers, names)) = lists else {
        refuse!(CL_INVALID_VALUE, "the lists of headers do not match their count")
    };
    let programs = programs(headers)?;
    let are_local = programs.iter().all(|header| Arc::ptr_eq(&header.context, &object.context));
    ensure!(are_local, CL_INVALID_CONTEXT, "a header program is from another context");
    let mut headers = Vec::new();
    for (name, header) in names.iter().zip(&programs) {
        // SAFETY: each name is null or a C string.
        let Some(name) = (unsafe { raw::text(*name) }) else {
            refuse!(CL_INVALID_VALUE, "a header's name is null")
        };
        let Some(text) = header.source() else {
            refuse!(CL_INVALID_OPERATION, "a header program has no source")
        };
        headers.push((name, text));
    }
    job.finish(program, object.compile(&job.devices, job.options, &headers))
}

fn programs(handles: &[cl_program]) -> Result<Vec<Arc<Program>>> {
    handles.iter().map(|program| handle::get(*program)).collect()
}

#[entry_point(clLinkProgram)]
pub unsafe fn link(
    context: cl_context,
    count: cl_uint,
    devices: *const cl_device_id,
    options: *const c_char,
    input_count: cl_uint,
    inputs: *const cl_program,
    notify: Notify,
    data: *mut c_void,
) -> Result<Created> {
    let object = handle::get::<Context>(context)?;
    // SAFETY: `devices` is null or has `count` entries, and `options` is null or a C string.
    // `inputs` is null or has `input_count` entries.
    let (job, inputs) = unsafe {
        (
            Job::new(count, devices, options, notify, data)?,
            raw::list(input_count, inputs, "programs")?,
        )
    };
    let (program, outcome) = Program::link(&object, &job.devices, job.options, &programs(inputs)?)?;
    let outcome = outcome.and(run_initializers(&program));
    if let Some(error) =
        outcome.as_ref().err().filter(|error| error.code != CL_LINK_PROGRAM_FAILURE)
    {
        return Err(error.clone());
    }
    let program = handle::publish(program);
    let outcome = job.finish(program, outcome);
    if let Err(error) = &outcome {
        boundary::report("clLinkProgram", context, error);
    }
    Ok(Created(program, boundary::status(outcome)))
}
