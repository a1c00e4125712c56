use std::ptr::{null, null_mut};

use super::info::info_method;
use super::{Context, Device, Error, Kernel, Result, c_string, check, create, list, object};
use crate::sys::*;

object!(shared Program, cl_program, clRetainProgram, clReleaseProgram);

impl Program {
    pub fn from_source(context: &Context, source: impl AsRef<[u8]>) -> Result<Self> {
        // A length of zero would mean that the string ends in NUL.
        let source = [source.as_ref(), &[0]].concat();
        let text = source.as_ptr().cast();
        let length = source.len() - 1;
        // SAFETY: there is one string, of that length.
        create(|status| unsafe {
            clCreateProgramWithSource(context.raw(), 1, &text, &length, status)
        })
        .map(Self)
    }

    pub fn from_il(context: &Context, il: &[u8]) -> Result<Self> {
        // SAFETY: the module has that length.
        create(|status| unsafe {
            clCreateProgramWithIL(context.raw(), il.as_ptr().cast(), il.len(), status)
        })
        .map(Self)
    }

    /// Panics if the status that the driver gives for the binary differs from that of the call.
    pub fn from_binary(context: &Context, device: Device, binary: &[u8]) -> Result<Self> {
        let device = device.raw();
        let length = binary.len();
        let bytes = binary.as_ptr();
        let mut loaded = cl_int::MIN;
        // SAFETY: there is one binary, of that length.
        let program = create(|status| unsafe {
            clCreateProgramWithBinary(
                context.raw(),
                1,
                &device,
                &length,
                &bytes,
                &mut loaded,
                status,
            )
        });
        if matches!(program, Ok(_) | Err(Error(CL_INVALID_BINARY))) {
            assert_eq!(check(loaded), program.map(drop), "the binary's own status");
        }
        program.map(Self)
    }

    /// Builds for every device of the program.
    pub fn build(&self, options: &str) -> Result<()> {
        self.build_for(&[], options)
    }

    pub fn build_for(&self, devices: &[Device], options: &str) -> Result<()> {
        let (count, devices) = list(devices);
        // SAFETY: a `Device` is a device handle, and the options outlive the call.
        check(unsafe {
            clBuildProgram(
                self.0,
                count,
                devices.cast(),
                c_string(options).as_ptr(),
                None,
                null_mut(),
            )
        })
    }

    /// Compiles to an object. Each header comes with the name that includes it.
    pub fn compile(&self, options: &str, headers: &[(&str, &Program)]) -> Result<()> {
        let options = c_string(options);
        let names: Vec<_> = headers.iter().map(|(name, _)| c_string(name)).collect();
        let names: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
        let programs: Vec<_> = headers.iter().map(|(_, program)| program.0).collect();
        let (count, programs) = list(&programs);
        let (_, names) = list(&names);
        // SAFETY: both lists hold `count` entries, which outlive the call.
        check(unsafe {
            clCompileProgram(
                self.0,
                0,
                null(),
                options.as_ptr(),
                count,
                programs,
                names,
                None,
                null_mut(),
            )
        })
    }

    pub fn link(context: &Context, options: &str, inputs: &[&Program]) -> Result<Self> {
        let options = c_string(options);
        let inputs: Vec<_> = inputs.iter().map(|program| program.0).collect();
        let (count, inputs) = list(&inputs);
        let mut status = cl_int::MIN;
        // SAFETY: the inputs and options outlive the call.
        let handle = unsafe {
            clLinkProgram(
                context.raw(),
                0,
                null(),
                options.as_ptr(),
                count,
                inputs,
                None,
                null_mut(),
                &mut status,
            )
        };
        // A failed link may still return a program, which must be released.
        let program = (!handle.is_null()).then(|| Self(handle));
        check(status)?;
        Ok(program.expect("a link that succeeds returns a program"))
    }

    pub fn log(&self, device: Device) -> String {
        self.build_info(device, CL_PROGRAM_BUILD_LOG).expect("a program has a log").text()
    }

    /// One binary for each device of the program.
    pub fn binaries(&self) -> Result<Vec<Vec<u8>>> {
        let sizes = self.info(CL_PROGRAM_BINARY_SIZES)?.values::<usize>();
        let mut binaries: Vec<_> = sizes.into_iter().map(|size| vec![0u8; size]).collect();
        let mut places: Vec<_> = binaries.iter_mut().map(Vec::as_mut_ptr).collect();
        let size = size_of_val(&*places);
        let places = places.as_mut_ptr().cast();
        // SAFETY: each pointer has room for its binary.
        check(unsafe { clGetProgramInfo(self.0, CL_PROGRAM_BINARIES, size, places, null_mut()) })?;
        Ok(binaries)
    }

    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        // SAFETY: the name outlives the call, and the new reference is ours.
        unsafe {
            create(|status| clCreateKernel(self.0, c_string(name).as_ptr(), status))
                .map(|it| Kernel::from_raw(it))
        }
    }

    pub fn kernels(&self) -> Result<Vec<Kernel>> {
        let mut count = 0;
        // SAFETY: the second call has room for every kernel, and the new references are ours.
        unsafe {
            check(clCreateKernelsInProgram(self.0, 0, null_mut(), &mut count))?;
            let mut handles = vec![null_mut(); count as usize];
            check(clCreateKernelsInProgram(self.0, count, handles.as_mut_ptr(), null_mut()))?;
            Ok(handles.into_iter().map(|handle| Kernel::from_raw(handle)).collect())
        }
    }

    info_method!(info, clGetProgramInfo);
    info_method!(build_info, clGetProgramBuildInfo, device: Device => device.raw());
}
