//! A safe wrapper over a loaded HSA runtime, and the code object reader.
//!
//! GPU addresses are plain integers here. A GPU reaches only memory that was allocated or locked
//! for it, and Rust touches that memory only through [`HostSpan`], so a wrong address costs the
//! device and not the process.

mod agent;
pub mod code_object;
mod executable;
mod memory;
mod prefetch;
mod queue;
mod runtime;
mod signal;
mod span;

pub use agent::{Agent, GpuProperties, Pool, PoolKind};
pub use executable::Executable;
pub use memory::{Allocation, LockedMemory, Registration};
pub use prefetch::prefetch;
pub use queue::{Apertures, Dispatch, Ordering, Priority, Queue, Scope};
pub use runtime::{Error, Fault, Result, Runtime};
pub use signal::Signal;
pub use span::{HostBuffer, HostSpan};
