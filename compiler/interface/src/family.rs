//! The memory of a *family*: a kernel that the host launched, and all that it enqueues in turn.
//! `builtins/opencl/enqueue.cl` has the same structures.
//!
//! The memory starts with a [`Header`], which is followed by [`MOST_EVENTS`] of [`Event`]. Kernels
//! know queues and events by their places in those tables, counted from 1.

use bytemuck::{Pod, Zeroable};

pub const MOST_QUEUES: usize = 16;
pub const MOST_EVENTS: usize = 4096;
/// The name of a block's kernel starts with this, the block's number and a dot.
const BLOCK_PREFIX: &str = "ochre.block.";

/// The number of the block that the kernel of this name runs, if it is such a kernel.
pub fn block_number(kernel_name: &str) -> Option<u32> {
    kernel_name.strip_prefix(BLOCK_PREFIX)?.split_once('.')?.0.parse().ok()
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Header {
    /// 0 if there is none.
    pub default_queue: u64,
    pub queue_count: u64,
    /// Where the search for an unused event starts.
    pub next_event: u64,
    pub queues: [Queue; MOST_QUEUES],
}

/// Its numbers are in bytes.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Queue {
    /// It also counts the records that found no room.
    pub used: u64,
    /// Where the first of those would have started.
    pub first_refused: u64,
    pub room: u64,
    /// The address of the first [`Record`].
    pub records: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Event {
    /// 0 while it is unused.
    pub references: u32,
    pub status: i32,
    /// Where the durations are to be copied when the command ends, or 0.
    pub capture: u64,
    /// Nanoseconds from the command's start to its end, and to the end of its descendants.
    pub durations: [u64; 2],
}

/// One command. After it come the events that it waits for and the sizes of its local arguments,
/// each as a `u32`, and then the block's literal.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Record {
    /// With all that follows it, and padding.
    pub size: u32,
    /// A block's number, or [`Self::MARKER`].
    pub block: u32,
    /// The [owner](crate::hidden::OWNER) of the kernel that enqueued it.
    pub owner: u32,
    /// 0 if it has none.
    pub event: u32,
    pub awaited_count: u32,
    pub local_count: u32,
    pub literal_size: u32,
    pub dimensions: u32,
    pub offset: [u64; 3],
    pub global_size: [u32; 3],
    pub local_size: [u32; 3],
}

impl Record {
    pub const MARKER: u32 = u32::MAX;
}
