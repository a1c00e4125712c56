//! From a kernel descriptor to blocks that are ready to run, and the cache that keeps them.

mod cache;
mod descriptor;
mod kernel;
mod listing;
mod liveness;
mod routine;
mod waits;

pub use cache::CodeCache;
pub use kernel::{BlockId, Kernel};
pub use routine::{Block, Routine};
