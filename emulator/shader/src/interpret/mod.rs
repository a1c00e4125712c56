//! The interpreter, which is the first tier. It runs a block's nodes one by one, each across all
//! lanes.

mod across;
mod primitives;
mod program;
mod slot;

pub use across::across_lanes;
pub use primitives::evaluate;
pub use program::{BlockProgram, Step};
pub use slot::{Area, Areas, ValueSlot};
