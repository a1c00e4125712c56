//! One job for the compiler, and its answer.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

/// One job. Its serialised form is also the kernel cache's key.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    /// The processor and its settings, such as `gfx1030` or `gfx90a:sramecc+:xnack-`.
    pub target: String,
    /// The option string as the application gave it.
    pub options: ByteBuf,
    pub action: Action,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Action {
    /// Source to code object, as `clBuildProgram` does.
    Build { source: ByteBuf },
    /// Source to compiled object, as `clCompileProgram` does.
    Compile { source: ByteBuf, headers: Vec<Header> },
    /// Compiled objects and libraries to a code object or, with `-create-library`, a library.
    Link { inputs: Vec<ByteBuf> },
    /// Bitcode, IR text, assembly or an unlinked object to a code object, as `clBuildProgram` does
    /// for a program made from a binary.
    Finish { binary: ByteBuf },
    /// SPIR-V to code object. Each constant is a specialisation id and its value.
    BuildIl { il: ByteBuf, constants: Vec<(u32, ByteBuf)> },
    /// SPIR-V to compiled object.
    CompileIl { il: ByteBuf, constants: Vec<(u32, ByteBuf)> },
    /// Any input to IR, assembly or a code object, as `ochre build` does.
    Translate { input: ByteBuf, language: Language, form: Form },
    /// A code object to a [`Listing`](crate::listing::Listing), which takes the place of the
    /// response's binary.
    Disassemble { executable: ByteBuf },
    /// Gives a [`Toolkit`](crate::toolkit::Toolkit) in place of the response's binary.
    ExportBuiltins,
}

/// What [`Action::Translate`] reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Language {
    /// OpenCL C or assembly.
    Source,
    Spirv,
    /// What [`binary::inspect`](crate::binary::inspect) recognises.
    Binary,
}

/// What [`Action::Translate`] writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Form {
    /// LLVM IR as text, after optimisation.
    Ir,
    Assembly,
    CodeObject,
}

/// A header that the application supplied from memory.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Header {
    pub name: ByteBuf,
    pub text: ByteBuf,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Response {
    pub log: String,
    /// The program binary, with its checksum.
    pub binary: Result<ByteBuf, Failure>,
    /// Every path that the job looked at. A cached response holds only while all are unchanged.
    pub dependencies: Vec<Dependency>,
    /// False when running the job again would do something else, as with `__TIME__`.
    pub cacheable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Failure {
    InvalidOptions,
    InvalidBinary,
    /// The program is at fault; the log says how.
    Program,
}

/// A path that a job read, or searched without success.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dependency {
    /// As the job spelled it, so a relative path follows the working directory.
    #[serde(with = "path_as_bytes")]
    pub path: PathBuf,
    /// The BLAKE3 hash of the content, or `None` when there was no file to read.
    pub content: Option<[u8; 32]>,
}

impl Dependency {
    pub fn is_unchanged(&self) -> bool {
        std::fs::read(&self.path).ok().map(|bytes| *blake3::hash(&bytes).as_bytes()) == self.content
    }
}

/// Serde's own form of a path refuses names that are not UTF-8.
mod path_as_bytes {
    use std::ffi::OsString;
    use std::path::{Path, PathBuf};

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        path.as_os_str().serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
        OsString::deserialize(deserializer).map(PathBuf::from)
    }
}
