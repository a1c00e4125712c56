//! What the driver does when the host runs out of memory.
//!
//! An allocation that would fail draws on a reserve. While the reserve is low, calls that take
//! memory are refused, so that what is left serves to finish and release what already exists.

use ochre_guest::reserve::{PIECE_SIZE, Reserve};

use crate::error::Result;

const PIECES: usize = 16;

#[global_allocator]
static RESERVE: Reserve<PIECES> = Reserve::empty();

/// Refills the reserve, and fails if less than half of it can be had.
#[inline]
pub fn check() -> Result<()> {
    ensure!(RESERVE.refill() >= PIECES / 2, CL_OUT_OF_HOST_MEMORY, "the host is out of memory");
    Ok(())
}

/// Frees a piece of the reserve if the host is full, for a library that cannot draw on it.
pub(crate) fn make_room() {
    drop(std::hint::black_box(Vec::<u8>::with_capacity(PIECE_SIZE)));
}
