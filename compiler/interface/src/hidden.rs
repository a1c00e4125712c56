//! Ochre's own hidden arguments. They lie in bytes that code object v5 reserves, and zero in each
//! means an ordinary launch. `shim/conventions.cpp` makes kernels read them.
//!
//! The offsets count from the first hidden argument, `hidden_block_count_x`.

/// For a checked kernel, the address of its [buffer](ochre_analysis::buffer).
pub const CHECK_BUFFER: usize = 24;
/// Two `u32`s: the ids in Y and Z of the first group of one piece of a split launch.
pub const FIRST_GROUP: usize = 32;
/// A [`CoherentMemory`].
pub const COHERENT_MEMORY: usize = 68;
/// For a kernel that uses device-side enqueue, the address of its [family's memory](crate::family).
/// This is the place of `hidden_default_queue`, which such a kernel lists.
pub const FAMILY: usize = 104;
/// A `u32`: the event that cannot complete before this kernel's children have, or 0 for the host's.
pub const OWNER: usize = 112;
/// For a piece of a split launch, the 64-byte dispatch packet that the whole range would have had.
pub const WHOLE_PACKET: usize = 128;
/// Where the last of them ends.
pub const END: usize = 192;

/// What fine-grained host memory a launch may meet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum CoherentMemory {
    None = 0,
    /// An APU's, where the floating-point atomic instructions may not work.
    OnChip = 1,
    /// Across PCIe, which carries only an integer add, a swap and a compare-and-swap.
    AcrossBus = 2,
}
