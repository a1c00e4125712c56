//! Helpers that inkwell lacks, written over LLVM's C interface.

mod context;
mod metadata;
mod values;

pub use context::LlvmContext;
pub use metadata::{assembly_locations, function_number};
pub use values::{
    FunctionExt, ModuleExt, assembly_constraints, call_arguments, called_function, constant_string,
    is_indirect_call, operand_values,
};

pub const TRIPLE: &str = "amdgcn-amd-amdhsa";

/// AMDGPU's address spaces.
pub mod space {
    pub const FLAT: u16 = 0;
    pub const GLOBAL: u16 = 1;
    pub const LOCAL: u16 = 3;
    pub const CONSTANT: u16 = 4;
    pub const PRIVATE: u16 = 5;
    pub const BUFFER_RESOURCE: u16 = 8;
}
