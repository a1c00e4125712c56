//! Remembers who last touched each piece of memory.

use std::ops::Range;

use super::order::{Stamp, View};

pub const PAGE_SIZE: u64 = 4096;
const WORD: usize = 4;

#[derive(Clone, Copy, Default)]
struct LastWrite {
    stamp: Stamp,
    hash: u32,
}

/// The records for one page. A *cell* is a word, until something touches only part of one; from
/// then on it is a byte. Each list is empty until it is needed.
#[derive(Default)]
pub struct Page {
    has_byte_cells: bool,
    writes: Vec<LastWrite>,
    /// Since the last plain write: the latest read or atomic, and another work-item's before it.
    sharers: Vec<[Stamp; 2]>,
}

/// What one lane's access met.
#[derive(Clone, Copy, Default)]
pub struct Encounter {
    pub rival: Option<Stamp>,
    /// Whether any of its bytes had been written.
    pub was_written: bool,
}

fn fill<T: Clone + Default>(list: &mut Vec<T>, cells: usize) {
    if list.is_empty() {
        *list = vec![T::default(); cells];
    }
}

fn split<T: Copy>(list: &mut Vec<T>) {
    *list = list.iter().flat_map(|&entry| [entry; WORD]).collect();
}

impl Page {
    /// The host memory that it takes.
    pub fn bytes(&self) -> usize {
        size_of_val(&self.writes[..]) + size_of_val(&self.sharers[..])
    }

    /// Checks an access to these bytes of the page, and records it.
    #[inline(always)]
    pub fn touch(
        &mut self,
        bytes: Range<usize>,
        now: Stamp,
        hash: u32,
        view: &View,
        encounter: &mut Encounter,
    ) {
        if !self.has_byte_cells && !(bytes.start | bytes.end).is_multiple_of(WORD) {
            split(&mut self.writes);
            split(&mut self.sharers);
            self.has_byte_cells = true;
        }
        let shift = if self.has_byte_cells { 0 } else { WORD.ilog2() };
        let cell_count = PAGE_SIZE as usize >> shift;
        let is_plain_write = now.has(Stamp::WRITES) && !now.has(Stamp::IS_ATOMIC);
        let initializes = view.is_local && now.has(Stamp::WRITES);
        if is_plain_write || initializes {
            fill(&mut self.writes, cell_count);
        }
        if !is_plain_write {
            fill(&mut self.sharers, cell_count);
        }
        for cell in bytes.start >> shift..bytes.end >> shift {
            if let Some(last) = self.writes.get_mut(cell) {
                let was_written = view.counts(last.stamp);
                encounter.was_written |= was_written;
                // Work-items that all set a flag to one value cannot disagree about the result.
                let repeats =
                    is_plain_write && last.hash == hash && !last.stamp.has(Stamp::IS_ATOMIC);
                if !repeats && view.races(last.stamp, now) {
                    encounter.rival.get_or_insert(last.stamp);
                }
                if is_plain_write || initializes && !was_written {
                    *last = LastWrite { stamp: now, hash };
                }
            }
            let Some(sharers) = self.sharers.get_mut(cell) else { continue };
            let [latest, older] = *sharers;
            for sharer in [latest, older] {
                if view.races(sharer, now) {
                    encounter.rival.get_or_insert(sharer);
                }
            }
            *sharers = if is_plain_write {
                Default::default()
            } else {
                // No barrier can excuse another group's access, so that is the one to keep.
                let keeps_older = !view.counts(latest)
                    || view.is_plainly_before(latest, now)
                    || view.counts(older) && !older.shares_group_with(now);
                [now, if keeps_older { older } else { latest }]
            };
        }
    }
}
