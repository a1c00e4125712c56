//! The table that says what a checked program's numbers stand for. `compiler/checks/table.cpp`
//! writes it.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

/// The section of the code object that holds the table, as JSON.
pub const SECTION: &str = ".ochre.sites";

/// An *object* is what a pointer was derived from. Numbers below this are a kernel's arguments.
pub const NULL_OBJECT: u32 = 1 << 20;
pub const UNKNOWN_OBJECT: u32 = NULL_OBJECT + 1;
pub const FIRST_VARIABLE: u32 = NULL_OBJECT + 2;

#[derive(Deserialize)]
pub struct Table {
    pub sites: Vec<Site>,
    pub variables: Vec<Variable>,
    /// The arguments that each kernel may write through. A kernel that may write anywhere has no
    /// entry.
    pub written_arguments: HashMap<String, Vec<usize>>,
}

/// An access or a barrier in the source.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Site {
    pub file: String,
    /// 0 if the program came without lines.
    pub line: u32,
    /// `read`, `write`, `atomic read`, `atomic write` or `barrier`.
    pub action: String,
}

#[derive(Deserialize)]
pub struct Variable {
    pub name: String,
    /// Its address space, as OpenCL C spells it.
    pub space: String,
}

impl Table {
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        serde_json::from_slice(bytes).ok()
    }
}
