//! Loads the compiler library and calls it.

use std::ffi::CStr;
use std::mem::ManuallyDrop;
use std::path::Path;

use crate::foreign::{Bytes, Sink, collect};
use crate::{Failure, Request, Response};

pub const LIBRARY_NAME: &str = "libochre_compiler.so";

/// The library's only exported symbol.
const ENTRY_POINT: &CStr = c"ochre_compiler_run_job";

/// The processor time that one build may take, unless `OCHRE_BUILD_SECONDS` says otherwise.
const DEFAULT_SECONDS: u64 = 1800;

/// Runs a [`Request`] that is given in MessagePack, for at most `seconds` of processor time.
///
/// `log` receives the build log, and `answer` the rest of the [`Response`] in MessagePack. Both are
/// called on the caller's thread. If the job crashes or meets a limit, the answer is empty.
pub type EntryPoint = extern "C" fn(request: Bytes, seconds: u64, log: Sink, answer: Sink);

/// The loaded compiler. Any number of threads may use it at once.
#[derive(Clone, Copy)]
pub struct Compiler {
    entry_point: EntryPoint,
    /// The limit on a job's processor time.
    pub seconds: u64,
}

impl Compiler {
    /// Loads the library for the life of the process.
    pub fn load(path: &Path) -> Result<Self, libloading::Error> {
        // SAFETY: the library is Ochre's own, and its initialisers touch only its private LLVM.
        let library = ManuallyDrop::new(unsafe { libloading::Library::new(path) }?);
        // SAFETY: the symbol is defined with this type, and the library is never unloaded.
        let entry_point = *unsafe { library.get::<EntryPoint>(ENTRY_POINT) }?;
        let seconds =
            std::env::var("OCHRE_BUILD_SECONDS").ok().and_then(|text| text.trim().parse().ok());
        Ok(Self {
            entry_point,
            seconds: seconds.filter(|&seconds| seconds > 0).unwrap_or(DEFAULT_SECONDS),
        })
    }

    pub fn run(&self, request: &Request) -> Response {
        let request = request.to_bytes();
        let ((_, answer), log) = collect(|log| {
            collect(|answer| (self.entry_point)(request[..].into(), self.seconds, log, answer))
        });
        // Applications read the log as a C string.
        let log = String::from_utf8_lossy(&log).replace('\0', "\u{fffd}");
        match rmp_serde::from_slice(&answer) {
            Ok(response) => Response { log, ..response },
            Err(_) => Response {
                log,
                binary: Err(Failure::Program),
                dependencies: Vec::new(),
                cacheable: false,
            },
        }
    }
}

impl Request {
    pub fn to_bytes(&self) -> Vec<u8> {
        rmp_serde::to_vec(self).expect("plain data serialises into a vector")
    }
}
