//! When a kernel must discard the GPU's caches before it starts.
//!
//! A GPU's caches do not see what the CPU or a DMA engine writes. We call those *outside writes*.
//! A dispatch that reads such bytes must acquire at system scope, which empties the caches, while
//! any other needs only the cheaper agent scope. So all memory remembers the [`Moment`] of its last
//! outside write, and each ring remembers the moment of its last acquire at system scope.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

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
pub(super) struct LastWrite {
    finished: AtomicU64,
    in_flight: AtomicUsize,
}

impl LastWrite {
    /// For new memory. The GPU may have cached what was at its addresses before an outside write.
    pub fn new() -> Arc<Self> {
        Arc::new(Self { finished: Moment::now().0.into(), in_flight: 0.into() })
    }

    /// While a write is in flight, no acquire so far can be known to come after it.
    pub fn get(&self) -> Moment {
        match self.in_flight.load(Ordering::Acquire) {
            0 => Moment(self.finished.load(Ordering::Acquire)),
            _ => Moment::ALWAYS,
        }
    }

    pub fn raise_to(&self, moment: Moment) {
        self.finished.fetch_max(moment.0, Ordering::AcqRel);
    }

    pub fn begin(self: &Arc<Self>) -> OutsideWrite {
        self.in_flight.fetch_add(1, Ordering::AcqRel);
        OutsideWrite(self.clone())
    }
}

/// An outside write in flight. Dropping it records that the write has finished.
pub(crate) struct OutsideWrite(Arc<LastWrite>);

impl Drop for OutsideWrite {
    fn drop(&mut self) {
        self.0.raise_to(Moment::of_write());
        self.0.in_flight.fetch_sub(1, Ordering::AcqRel);
    }
}
