//! What a program is on one device.

use std::sync::Arc;

use ochre_compiler_interface::binary::{self, Kind};
use opencl_sys::*;

use super::{Module, twin};
use crate::device::Gpu;
use crate::error::Result;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(i32)]
pub enum BuildStatus {
    #[default]
    None = CL_BUILD_NONE,
    InProgress = CL_BUILD_IN_PROGRESS,
    Error = CL_BUILD_ERROR,
    Success = CL_BUILD_SUCCESS,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u32)]
pub enum BinaryKind {
    #[default]
    None = CL_PROGRAM_BINARY_TYPE_NONE,
    Object = CL_PROGRAM_BINARY_TYPE_COMPILED_OBJECT,
    Library = CL_PROGRAM_BINARY_TYPE_LIBRARY,
    Executable = CL_PROGRAM_BINARY_TYPE_EXECUTABLE,
}

#[derive(Clone, Default)]
pub struct Build {
    pub status: BuildStatus,
    pub options: Arc<[u8]>,
    pub log: Arc<str>,
    pub binary: Arc<[u8]>,
    pub kind: BinaryKind,
    pub(super) module: Option<Arc<Module>>,
}

impl Build {
    /// Checks a binary that an application gave.
    pub fn from_binary(gpu: &Gpu, bytes: &[u8]) -> Result<Self> {
        let invalid = |cause| error!(CL_INVALID_BINARY, "{cause}");
        let found = binary::inspect(bytes).map_err(invalid)?;
        found.check_target(&gpu.properties.target).map_err(invalid)?;
        let kind = match found.kind {
            Kind::Executable => {
                Module::check(gpu, bytes, &found).map(|_| BinaryKind::Executable)?
            }
            Kind::Library => BinaryKind::Library,
            Kind::Object | Kind::Unfinished(_) => BinaryKind::Object,
        };
        Ok(Self { binary: bytes.into(), kind, ..Self::default() })
    }

    pub fn variables_size(&self) -> usize {
        self.module.as_ref().map_or(0, |module| module.variables_size)
    }

    /// Takes the compiler's result, and loads it if it is an executable.
    pub(super) fn accept(&mut self, gpu: &'static Gpu, bytes: Arc<[u8]>) -> Result<()> {
        let found =
            binary::inspect(&bytes).map_err(|cause| error!(CL_INVALID_BINARY, "{cause}"))?;
        self.kind = match found.kind {
            Kind::Executable => {
                let twin = twin::of(&bytes);
                let code = twin.as_deref().unwrap_or(&bytes);
                self.module = Some(Arc::new(Module::load(gpu, code, &found)?));
                BinaryKind::Executable
            }
            Kind::Library => BinaryKind::Library,
            Kind::Object | Kind::Unfinished(_) => BinaryKind::Object,
        };
        (self.binary, self.status) = (bytes, BuildStatus::Success);
        Ok(())
    }
}
