//! Code objects loaded on a GPU.

use std::ffi::CStr;
use std::ptr;

use ochre_hsa_abi::*;

use crate::runtime::{call, query};
use crate::{Agent, Result};

/// A loaded code object. Its owner keeps it until every dispatch of its kernels has completed.
pub struct Executable {
    gpu: Agent,
    handle: Option<hsa_executable_t>,
    reader: hsa_code_object_reader_t,
    /// The runtime reads these for as long as the reader exists.
    _bytes: Box<[u8]>,
}

impl Executable {
    /// AMD's loader trusts its input: the bytes should have passed [`crate::code_object::read`].
    pub fn load(gpu: Agent, bytes: Box<[u8]>) -> Result<Self> {
        let runtime = gpu.runtime;
        let (mut reader, mut handle) = Default::default();
        // SAFETY: the bytes move into the result, which destroys the reader before it frees them.
        unsafe {
            call!(
                runtime,
                hsa_code_object_reader_create_from_memory(
                    bytes.as_ptr().cast(),
                    bytes.len(),
                    &mut reader
                )
            )?;
            let mut executable = Self { gpu, handle: None, reader, _bytes: bytes };
            let (rounding, options) = (HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, ptr::null());
            call!(
                runtime,
                hsa_executable_create_alt(gpu.profile()?, rounding, options, &mut handle)
            )?;
            executable.handle = Some(handle);
            call!(
                runtime,
                hsa_executable_load_agent_code_object(
                    handle,
                    gpu.handle,
                    reader,
                    options,
                    ptr::null_mut()
                )
            )?;
            call!(runtime, hsa_executable_freeze(handle, options))?;
            Ok(executable)
        }
    }

    /// The address that a dispatch packet gives for the kernel with this descriptor symbol
    /// (`name.kd`).
    pub fn kernel_object(&self, symbol: &CStr) -> Result<u64> {
        let (runtime, handle) = (self.gpu.runtime, self.handle.unwrap_or_default());
        let mut found = hsa_executable_symbol_t::default();
        // SAFETY: the executable is live, and `query` offers room for the address.
        unsafe {
            call!(
                runtime,
                hsa_executable_get_symbol_by_name(
                    handle,
                    symbol.as_ptr(),
                    &self.gpu.handle,
                    &mut found
                )
            )?;
            let attribute = HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT;
            query(|value| call!(runtime, hsa_executable_symbol_get_info(found, attribute, value)))
        }
    }
}

impl Drop for Executable {
    fn drop(&mut self) {
        let functions = &self.gpu.runtime.functions;
        // SAFETY: both handles are live and owned by `self`.
        unsafe {
            if let Some(handle) = self.handle {
                (functions.hsa_executable_destroy)(handle);
            }
            (functions.hsa_code_object_reader_destroy)(self.reader);
        }
    }
}
