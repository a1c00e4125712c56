//! Checks SPIR-V for OpenCL, and translates it to LLVM IR for AMDGPU. This crate links no LLVM.
//!
//! The IR is written as text. LLVM's parser and verifier then check that a module's types agree,
//! which its builders would only assume. Each line ends in a comment that names the SPIR-V
//! instruction, so LLVM's error messages show it too.
//!
//! Built-in functions become calls under OpenCL C's mangled names, so that both languages share one
//! library.

#![forbid(unsafe_code)]

/// The attribute of a kernel that forbids contraction. Stored objects hold it.
pub const CONTRACTION_OFF: &str = "ochre-contraction-off";
/// The metadata that holds the size that a kernel's sub-groups must have. It is Clang's name.
pub const SUB_GROUP_SIZE: &str = "intel_reqd_sub_group_size";
/// The metadata that holds how many sub-groups a kernel's work-groups must have.
pub const SUB_GROUP_COUNT: &str = "ochre.sub_group_count";

/// Returns early with an [`Error`].
macro_rules! refuse {
    ($($message:tt)*) => { return Err($crate::Error(format!($($message)*))) };
}

mod body;
mod builtins;
mod constants;
mod functions;
mod module;
mod support;
mod types;
mod words;

use std::fmt;

pub use support::{
    CAPABILITIES, EXTENSIONS, INSTRUCTION_SETS, NEWEST_MINOR_VERSION, Summary, check,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(String);

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

type Result<T> = std::result::Result<T, Error>;

#[derive(Default)]
pub struct TranslationOptions<'a> {
    /// Values for specialisation constants, by id, in little-endian bytes.
    pub constants: Vec<(u32, &'a [u8])>,
    pub correctly_rounded: bool,
    pub unsafe_math: bool,
    pub uniform_work_groups: bool,
}

/// Translates a module to LLVM IR text, without a target triple.
pub fn translate(bytes: &[u8], settings: &TranslationOptions) -> Result<String> {
    check(bytes)?;
    module::Translator::new(settings).translate(&words::read(bytes)?)
}
