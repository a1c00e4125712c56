//! Ochre's runtime: devices, memory, programs, kernels, events and the queue scheduler.
//!
//! # Lock order
//!
//! A thread takes these from left to right, and none is held while an application's callback runs:
//! a ring's retirement, a device's rings, a ring's state, an event's state. All other locks are
//! leaves.

#[macro_use]
mod error;

mod attachment;
mod brief;
mod context;
mod device;
pub mod discovery;
pub mod installation;
mod kernel;
pub mod limits;
mod memory;
pub mod process;
mod program;
pub mod reserve;
mod scheduler;
pub mod settings;
pub mod trace;
mod weak_list;
mod workers;

pub use attachment::Attachment;
pub use brief::BriefLock;
pub use context::Context;
pub use device::{Device, Gpu};
pub use error::{Error, Result};
pub use kernel::{
    Access, Argument, Grid, Kernel, KernelCode, Launch, Parameter, ParameterKind, Sampler,
};
pub use memory::{
    BufferContent, Extent, Format, Image, ImageKind, Layout, MapAccess, Memory, Place,
    PointerAllocation, PointerKind, supported_formats,
};
pub use ochre_hsa::{HostSpan, Priority, prefetch};
pub use program::{BinaryKind, Build, BuildStatus, Program};
pub use scheduler::{
    Command, Event, HostPlace, Order, Pattern, Queue, QueueOptions, Recording, Submission, Times,
};
pub use workers::call_back;

#[doc(hidden)]
pub use opencl_sys as codes;

/// Makes a property test repeatable.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}
