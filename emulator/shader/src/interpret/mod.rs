//! The first tier: runs a block's nodes one by one, each across all lanes.

mod across;
mod primitives;
mod program;
mod slot;

pub use primitives::evaluate;
pub use program::Program;
pub use slot::{Area, Areas, Slot};
