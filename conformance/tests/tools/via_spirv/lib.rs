//! Makes any test of OpenCL C a test of SPIR-V. Each program that builds from source gets a twin,
//! built from what an outside producer makes of that source, and its kernels come from the twin.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_void};
use std::mem::ManuallyDrop;
use std::sync::Mutex;

use clap::ValueEnum;
use ochre_conformance::spirv::{LEFT_AS_SOURCE, PRODUCER_VARIABLE, Producer, THROUGH_SPIRV};
use ochre_conformance::sys::*;
use ochre_conformance::{Context, Platform, Program, Result};

/// Each twin, by the address of the application's program.
static TWINS: Mutex<BTreeMap<usize, Program>> = Mutex::new(BTreeMap::new());

/// Defines an entry point, in whose body `$next` is the loader's function of the same name. The
/// body may rely on the arguments being valid for that function.
macro_rules! interpose {
    (fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty, |$next:ident| $body:expr) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            type Function = unsafe extern "C" fn($($type),*) -> $result;
            let name = concat!(stringify!($name), "\0");
            // SAFETY: the loader's function has this type, and the application passes arguments
            // that are valid for it.
            unsafe {
                let address = libc::dlsym(libc::RTLD_NEXT, name.as_ptr().cast());
                let $next = std::mem::transmute::<*mut c_void, Function>(address);
                $body
            }
        }
    };
}

interpose! {
    fn clBuildProgram(
        program: cl_program,
        count: cl_uint,
        devices: *const cl_device_id,
        options: *const c_char,
        callback: *const c_void,
        data: *mut c_void
    ) -> cl_int,
    |next| {
        let status = next(program, count, devices, options, callback, data);
        if status != CL_SUCCESS {
            return status;
        }
        let options = if options.is_null() { c"" } else { CStr::from_ptr(options) };
        let program = ManuallyDrop::new(Program::from_raw(program));
        match build_twin(&program, &options.to_string_lossy()) {
            Ok(()) => CL_SUCCESS,
            Err(error) => error.0,
        }
    }
}

interpose! {
    fn clCreateKernel(program: cl_program, name: *const c_char, status: *mut cl_int) -> cl_kernel,
    |next| next(twin_of(program), name, status)
}

interpose! {
    fn clCreateKernelsInProgram(
        program: cl_program,
        room: cl_uint,
        kernels: *mut cl_kernel,
        count: *mut cl_uint
    ) -> cl_int,
    |next| next(twin_of(program), room, kernels, count)
}

interpose! {
    fn clReleaseProgram(program: cl_program) -> cl_int,
    |next| {
        let borrowed = ManuallyDrop::new(Program::from_raw(program));
        let references = borrowed.info(CL_PROGRAM_REFERENCE_COUNT);
        if references.is_ok_and(|count| count.value::<cl_uint>() == 1) {
            drop(take_twin(program));
        }
        next(program)
    }
}

fn twin_of(program: cl_program) -> cl_program {
    TWINS.lock().unwrap().get(&program.addr()).map_or(program, Program::raw)
}

/// The caller drops the twin once the lock is free, because that calls `clReleaseProgram` above.
fn take_twin(program: cl_program) -> Option<Program> {
    TWINS.lock().unwrap().remove(&program.addr())
}

fn build_twin(program: &Program, options: &str) -> Result<()> {
    drop(take_twin(program.raw()));
    let source = program.info(CL_PROGRAM_SOURCE)?.text();
    if source.is_empty() {
        return Ok(());
    }
    let name = std::env::var(PRODUCER_VARIABLE).expect("the producer is named");
    let producer = Producer::from_str(&name, false).expect("a known producer");
    let il = match producer.compile(&source, options) {
        Ok(il) => il,
        Err(reason) => {
            eprintln!("{LEFT_AS_SOURCE} {reason}");
            return Ok(());
        }
    };
    eprintln!("{THROUGH_SPIRV}");
    // SAFETY: the program keeps its context alive, and this reference is never released.
    let context = ManuallyDrop::new(unsafe {
        Context::from_raw(program.info(CL_PROGRAM_CONTEXT)?.handle().cast())
    });
    let twin = Program::from_il(&context, &il)?;
    let device = Platform::first().devices(CL_DEVICE_TYPE_ALL)?[0];
    if let Err(error) = twin.build(options) {
        eprintln!("{}", twin.log(device));
        return Err(error);
    }
    TWINS.lock().unwrap().insert(program.raw().addr(), twin);
    Ok(())
}
