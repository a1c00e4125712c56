//! Loads the compiler library and calls it.

use std::ffi::{CStr, c_void};
use std::mem::ManuallyDrop;
use std::path::Path;

use crate::{Request, Response};

pub const LIBRARY_NAME: &str = "libochre_compiler.so";

/// The library's only exported symbol.
pub const ENTRY_POINT: &CStr = c"ochre_compiler_run";

/// Receives a [`Response`] in MessagePack. The bytes live only for the call.
pub type Reply = unsafe extern "C" fn(context: *mut c_void, response: *const u8, length: usize);

/// Runs a [`Request`] given in MessagePack and calls `reply` once, on the caller's thread.
pub type EntryPoint = unsafe extern "C" fn(request: *const u8, length: usize, reply: Reply, context: *mut c_void);

/// The loaded compiler. Any number of threads may use it at once.
pub struct Compiler {
    entry_point: EntryPoint,
}

impl Compiler {
    /// Loads the library for the life of the process.
    pub fn load(path: &Path) -> Result<Self, libloading::Error> {
        // SAFETY: the library is Ochre's own, and its initialisers touch only its private LLVM.
        let library = ManuallyDrop::new(unsafe { libloading::Library::new(path) }?);
        // SAFETY: the symbol is defined with this type, and the library is never unloaded.
        let entry_point = *unsafe { library.get::<EntryPoint>(ENTRY_POINT) }?;
        Ok(Self { entry_point })
    }

    /// Fails only when the library is from another version of Ochre.
    pub fn run(&self, request: &Request) -> Result<Response, rmp_serde::decode::Error> {
        unsafe extern "C" fn keep(context: *mut c_void, response: *const u8, length: usize) {
            // SAFETY: `context` is the vector below, and the library passes `length` readable bytes.
            unsafe { (*context.cast::<Vec<u8>>()).extend_from_slice(std::slice::from_raw_parts(response, length)) }
        }
        let request = request.to_bytes();
        let mut response = Vec::<u8>::new();
        // SAFETY: the request and the vector outlive the call.
        unsafe { (self.entry_point)(request.as_ptr(), request.len(), keep, (&raw mut response).cast()) };
        rmp_serde::from_slice(&response)
    }
}

impl Request {
    pub fn to_bytes(&self) -> Vec<u8> {
        rmp_serde::to_vec(self).expect("plain data serialises into a vector")
    }
}
