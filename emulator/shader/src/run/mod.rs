//! Scheduling: launches hand out work-groups, work-groups take turns among their waves, and waves
//! run blocks.

mod context;
mod group;
mod launch;
mod wave;

pub use context::{Exit, WaveContext};
pub use launch::{Budget, Launch, Progress, ShaderCore, Worker};
