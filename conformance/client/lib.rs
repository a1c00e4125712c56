//! A small safe layer over the system's ICD loader, for tests and benchmarks that act as an
//! application would.
//!
//! Start with [`Rig`]. The objects that it returns are in [`cl`], and the raw API is in [`sys`].

pub mod child;
pub mod cl;
pub mod counts;
mod rig;
pub mod spirv;
pub mod stage;
pub mod sys;
pub mod table;
// The workloads belong to the benchmark. They are built here so that the self-test has them too.
#[path = "../bench/workloads/mod.rs"]
pub mod workloads;

pub use cl::*;
pub use rig::Rig;
