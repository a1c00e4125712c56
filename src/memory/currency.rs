//! Which copies of a backing hold its current bytes.

use std::ops::Range;

use rangemap::{RangeMap, RangeSet};

use super::{Extent, Layout};

/// A set of a context's devices, with a bit for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Holders(u64);

impl Holders {
    pub fn has(self, device: usize) -> bool {
        self.0 >> device & 1 != 0
    }
}

#[derive(Default)]
pub(super) struct Currency {
    /// The devices whose copy of each range is current. A range that is missing has never been
    /// written. One with no holder is still only in the application's memory.
    devices: RangeMap<usize, Holders>,
    /// Where the host view is at least as new as the devices' copies.
    host_view: RangeSet<usize>,
}

impl Currency {
    /// For a backing whose first bytes are in the application's memory, and nowhere else yet.
    pub fn only_on_host(size: usize) -> Self {
        Self {
            devices: RangeMap::from_iter([(0..size, Holders(0))]),
            host_view: RangeSet::from_iter(std::iter::once(0..size)),
        }
    }

    /// The parts of the range that the device lacks, each with the devices that have it.
    pub fn stale_on(
        &self,
        device: usize,
        range: Range<usize>,
    ) -> impl Iterator<Item = (Range<usize>, Holders)> {
        let Range { start, end } = range;
        (self.devices.overlapping(range))
            .filter(move |(_, holders)| !holders.has(device))
            .map(move |(part, holders)| (part.start.max(start)..part.end.min(end), *holders))
    }

    /// The device has copied a range from one of `holders`.
    pub fn copied_to(&mut self, device: usize, range: Range<usize>, holders: Holders) {
        self.devices.insert(range, Holders(holders.0 | 1 << device));
    }

    /// The device's copy of the range has changed, and so the other devices' are stale.
    pub fn written_on(&mut self, device: usize, range: Range<usize>) {
        self.devices.insert(range, Holders(1 << device));
    }

    pub fn outdate_host_view(&mut self, range: Range<usize>) {
        self.host_view.remove(range);
    }

    /// Counts these rows as current in the host view, and returns the parts that were not.
    pub fn claim_for_host_view(&mut self, layout: Layout, extent: Extent) -> Vec<(Layout, Extent)> {
        let (joined, [joined_layout]) = extent.simplify([layout]);
        let rows = || joined_layout.rows(joined).map(|row| row..row + joined.row_bytes);
        let stale = if rows().any(|row| self.host_view.overlaps(&row)) {
            let mut gaps = Vec::new();
            for row in rows() {
                let as_box = |gap: Range<_>| (Layout::linear(gap.start), Extent::linear(gap.len()));
                gaps.extend(self.host_view.gaps(&row).map(as_box));
            }
            gaps
        } else {
            vec![(layout, extent)]
        };
        self.host_view.extend(rows());
        stale
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_map_copies_exactly_the_bytes_that_the_host_view_lacks(
            steps in prop::collection::vec((any::<bool>(), 0..40usize, 1..9usize, 1..4usize), 1..9),
        ) {
            let (mut currency, mut current) = (Currency::default(), BTreeSet::new());
            let bytes = |(layout, extent): (Layout, Extent)| {
                layout.rows(extent).flat_map(move |row| row..row + extent.row_bytes)
            };
            for (is_map, offset, row_bytes, rows) in steps {
                if is_map {
                    let layout = Layout { offset, row_pitch: 8, slice_pitch: 64 };
                    let extent = Extent { row_bytes, rows, slices: 1 };
                    let stale = currency.claim_for_host_view(layout, extent);
                    let copied: Vec<_> = stale.into_iter().flat_map(bytes).collect();
                    let lacking = bytes((layout, extent)).filter(|byte| current.insert(*byte));
                    prop_assert_eq!(copied, lacking.collect::<Vec<_>>());
                } else {
                    currency.outdate_host_view(offset..offset + row_bytes);
                    current.retain(|byte| !(offset..offset + row_bytes).contains(byte));
                }
            }
        }
    }
}
