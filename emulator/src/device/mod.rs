//! The GPU around its shader core. It reaches rings, signals and data only through its page table.
//!
//! Locks are taken in this order: the state of a queue or DMA ring, then the strict inspector, then
//! the scheduler's or a driver's own locks.

mod board;
mod bus;
mod dma;
mod geometry;
mod gpu;
mod memory;
mod packet;
mod queue;
mod ring;
pub mod scheduler;
pub mod signal;

pub use board::{Arrangement, Board};
pub use dma::{DmaRequest, DmaRing};
pub use geometry::{CopyGeometry, PitchedAddress};
pub use gpu::{Driver, Failure, Gpu, QueueError};
pub use memory::{AtomicView, PAGE, Pages, Usage, can_pin};
pub use packet::Packet;
pub use queue::{Queue, QueueOwner};

/// The GPU's and the system's clock, in nanoseconds.
pub fn now() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid to write.
    unsafe { libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut time) };
    time.tv_sec as u64 * TICKS_PER_SECOND + time.tv_nsec as u64
}

pub const TICKS_PER_SECOND: u64 = 1_000_000_000;
