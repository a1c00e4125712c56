//! The queue scheduler: when commands run, and when they are done.
//!
//! A command enters through [`Queue::enqueue`] and becomes a `Pending`, which is held by one
//! unfinished dependency at a time. Once free, it is written to a `Ring`, or its host job is run.
//! That happens on whichever thread freed it, which is normally the caller's. `retire.rs` explains
//! how a command on a ring comes to its end.

mod command_buffer;
mod copy_ring;
mod event;
mod fence;
mod initializers;
mod packets;
mod pending;
mod pieces;
mod queue;
mod retire;
mod ring;
mod ring_pool;
mod suspects;

pub use command_buffer::{CommandBuffer, CommandBufferOptions, MutableCommand, Recipe, Stage};
pub use event::{Event, Times};
pub use initializers::run_initializers;
pub use ochre_hsa::Priority;
pub use queue::{Order, Queue, QueueOptions, Submission, wait_for_queues_of};
