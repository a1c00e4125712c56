//! A wrapper over a loaded HSA runtime, and the code object reader.
//!
//! Everything here is safe, except for telling a GPU to do something: a packet or a DMA copy names
//! memory by its address, and uses it after the call has returned.

mod agent;
pub mod code_object;
mod executable;
mod host_pages;
mod image;
pub mod library;
mod memory;
mod queue;
mod runtime;
mod signal;
mod span;

pub use agent::{Agent, GpuProperties, Pool, PoolKind};
pub use executable::Executable;
pub use memory::{Allocation, CopyEnd, LockedMemory, Registration};
pub use ochre_hsa_abi as abi;
pub use queue::{Apertures, Dispatch, Ordering, Priority, Queue, Scope};
pub use runtime::{Error, Fault, Result, Runtime};
pub use signal::Signal;
pub use span::{HostBuffer, HostSpan};
