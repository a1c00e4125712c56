//! Disassembled code: the answer to [`Action::Disassemble`](crate::Action::Disassemble).

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Listing {
    /// Kernels, and the functions that they call.
    pub functions: Vec<Function>,
    /// The text of each file that a [`Line`] names. It is empty unless the compiler embedded it.
    pub sources: BTreeMap<String, String>,
}

impl Listing {
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, rmp_serde::decode::Error> {
        rmp_serde::from_slice(bytes)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Function {
    pub name: String,
    /// Bytes of machine code.
    pub size: u64,
    /// Empty before gfx8, which LLVM cannot disassemble.
    pub instructions: Vec<Instruction>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Instruction {
    /// From the start of the loaded code object.
    pub address: u64,
    pub text: String,
    pub line: Option<Line>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Line {
    pub file: String,
    pub number: u32,
}
