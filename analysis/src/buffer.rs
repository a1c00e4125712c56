//! The memory that one checked launch shares with the runtime. `compiler/src/lower/checks.ll` and
//! `compiler/checks/origins.cpp` use the same layout.

use bytemuck::{Pod, Zeroable};

/// The start of the buffer. A [`Bounds`] for each of the kernel's arguments follows it.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Header {
    /// The address of the [`Allocation`]s, which are in order and do not overlap.
    pub allocations: u64,
    pub allocation_count: u64,
    /// The address of a `u64` for each site, which counts its bad accesses.
    pub counts: u64,
    /// The address of a [`BadAccess`] that takes the later ones, and then each site's first.
    pub examples: u64,
    /// The address of the [`Findings`].
    pub findings: u64,
}

/// The memory that a pointer argument may reach.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Bounds {
    /// How far into that memory the argument points.
    pub offset: i64,
    pub size: u64,
    /// The size, or 0 if it may only be read.
    pub writable_size: u64,
    /// The argument's index, perhaps with [`NEVER_WRITTEN`].
    pub object: u64,
}

/// Marks an object that the launch does not write to, so that its reads cannot race.
pub const NEVER_WRITTEN: u32 = 1 << 31;

/// Memory that a pointer of unknown origin may reach.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Allocation {
    pub start: u64,
    pub end: u64,
    /// The end, or the start if it may only be read.
    pub writable_end: u64,
}

/// A work-item, by linear ids.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub struct WorkItem {
    pub group: u32,
    pub local: u32,
}

/// An access that failed the kernel's own test.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct BadAccess {
    pub item: WorkItem,
    pub object: u32,
    pub size: u32,
    /// The address, if the object is unknown.
    pub offset: i64,
    pub object_size: u64,
}

/// What the emulator has found. A real GPU leaves it empty.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Findings {
    pub count: u32,
    /// Not zero if the emulator met one of its limits, and so may have missed something.
    pub is_incomplete: u32,
    pub list: [Finding; MOST_FINDINGS],
}

pub const MOST_FINDINGS: usize = 256;

/// One place's mistake, with the first time that it was made.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Finding {
    pub kind: u32,
    pub site: u32,
    pub item: WorkItem,
    /// For a race, the earlier access. For a barrier, a work-item that did not come.
    pub other_item: WorkItem,
    pub other_site: u32,
    pub object: u32,
    /// For a barrier, how many work-items came.
    pub offset: u32,
    pub is_local: u32,
    pub address: u64,
    pub count: u64,
}

impl Finding {
    pub const RACE: u32 = 0;
    pub const UNWRITTEN_READ: u32 = 1;
    pub const PARTIAL_BARRIER: u32 = 2;
}
