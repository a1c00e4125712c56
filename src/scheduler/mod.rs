//! The queue scheduler.
//!
//! A command enters through [`Queue::enqueue`] and becomes a [`pending::Pending`], which parks on
//! one unfinished dependency at a time. Once free it is written to a [`Ring`] or, if it needs the
//! CPU, run by [`host`]. All of that happens on whichever thread freed it, which is normally the
//! caller's.

mod arena;
mod blit;
mod command;
mod encode;
mod event;
mod fence;
mod host;
mod pending;
mod queue;
mod recording;
mod retire;
mod ring;

use std::sync::atomic::{AtomicU64, Ordering};

pub(crate) use blit::Blit;
#[cfg(test)]
pub(crate) use blit::CODE_OBJECTS;
pub use blit::Pattern;
pub use command::{Command, HostPlace};
pub use event::{Event, Times};
pub use queue::{Order, Queue, QueueOptions, Submission};
pub use recording::Recording;
pub(crate) use ring::Ring;

/// Counts writes to GPU-visible memory by the CPU and by DMA. A ring that sees it move acquires at
/// system scope.
static OUTSIDE_WRITES: AtomicU64 = AtomicU64::new(1);

/// Call after the write, and before any command that depends on it is released.
pub(crate) fn note_outside_write() {
    OUTSIDE_WRITES.fetch_add(1, Ordering::Release);
}
