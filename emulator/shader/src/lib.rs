//! The emulated GPU's execution core. It runs AMDGPU machine code, and knows only what hardware
//! knows: kernel descriptors, instructions and mapped memory.
//!
//! A device model makes one [`ShaderCore`] for each GPU and maps memory into its [`AddressSpace`].
//! For each dispatch packet it calls [`ShaderCore::prepare`], then [`Launch::work`] on as many
//! threads as it likes.

mod access;
mod code;
mod decode;
mod dispatch;
mod fault;
mod host;
mod interpret;
mod ir;
mod isa;
mod jit;
mod memory;
mod observe;
mod processor;
mod run;
#[cfg(test)]
mod tests;
mod texture;

pub use access::Traffic;
pub use dispatch::{Dispatch, GROUP_APERTURE, PRIVATE_APERTURE};
pub use fault::{Fault, FaultKind, FaultLocation};
pub use jit::CodeStore;
pub use memory::{AccessKind, AddressSpace, Mapping, MemoryFault, Overlap, Route, Side, Touched};
pub use processor::{Generation, Processor};
pub use run::{Budget, Launch, Progress, ShaderCore, Worker};
pub use texture::{Number, format_code};
