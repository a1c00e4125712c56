//! Under `ochre run --check`, freed SVM and USM is kept for a while. No new allocation can take its
//! address, so a kernel that still uses it is caught.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use ochre_analysis::Analysis;

use super::Backing;
use crate::lock::Mutex;

const MOST_BYTES: usize = 256 << 20;
const MOST_ALLOCATIONS: usize = 4096;

static FREED: Mutex<VecDeque<Arc<Backing>>> = Mutex::leaf(VecDeque::new());

pub(super) fn keep(backing: &Arc<Backing>) {
    if Analysis::current() != Some(Analysis::Check) || backing.size > MOST_BYTES {
        return;
    }
    // Freeing takes other locks, so these are dropped after ours is released.
    let mut expired = Vec::new();
    let mut freed = FREED.lock();
    freed.push_back(backing.clone());
    let mut bytes: usize = freed.iter().map(|backing| backing.size).sum();
    while (bytes > MOST_BYTES || freed.len() > MOST_ALLOCATIONS)
        && let Some(oldest) = freed.pop_front()
    {
        bytes -= oldest.size;
        expired.push(oldest);
    }
}

/// The freed allocation that holds this address.
pub(crate) fn freed_at(address: u64) -> Option<Range<u64>> {
    FREED.lock().iter().map(|backing| backing.addresses(0)).find(|range| range.contains(&address))
}
