//! When a kernel must discard the GPU's caches before it starts.
//!
//! A GPU's caches do not see what the CPU or a DMA engine writes. We call those *outside writes*.
//! A dispatch that reads such bytes must acquire at system scope, which empties the caches, while
//! any other needs only the cheaper agent scope. So all memory remembers the [`Moment`] of its last
//! outside write, and each ring remembers the moment of its last acquire at system scope.
//!
//! A write gets its moment when it has finished. A dispatch that is submitted before that, and
//! waits for the DMA copy on the GPU, always acquires at system scope.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// A place in the order of all outside writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Moment(u64);

static CLOCK: AtomicU64 = AtomicU64::new(0);

impl Moment {
    /// Before every write.
    pub const NEVER: Self = Self(0);
    /// For memory that the host may write at any time, without a command.
    pub const ALWAYS: Self = Self(u64::MAX);

    /// No earlier than any write that has been recorded.
    pub fn now() -> Self {
        Self(CLOCK.load(Ordering::Acquire))
    }

    /// The moment of an outside write that has just finished.
    pub fn of_write() -> Self {
        Self(CLOCK.fetch_add(1, Ordering::AcqRel) + 1)
    }
}

/// The moment of the last outside write to some memory.
pub(super) struct LastWrite(AtomicU64);

impl LastWrite {
    /// For new memory. The GPU may have cached what was at its addresses before an outside write.
    pub fn new() -> Arc<Self> {
        Arc::new(Self(Moment::now().0.into()))
    }

    pub fn get(&self) -> Moment {
        Moment(self.0.load(Ordering::Acquire))
    }

    pub fn raise_to(&self, moment: Moment) {
        self.0.fetch_max(moment.0, Ordering::AcqRel);
    }

    pub fn begin(self: &Arc<Self>) -> OutsideWrite {
        OutsideWrite(self.clone())
    }
}

/// An outside write in flight. Dropping it records that the write has finished.
pub(crate) struct OutsideWrite(Arc<LastWrite>);

impl Drop for OutsideWrite {
    fn drop(&mut self) {
        self.0.raise_to(Moment::of_write());
    }
}
