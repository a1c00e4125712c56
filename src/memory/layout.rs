//! The geometry of copies: boxes of bytes, and where their rows lie.

use ochre_hsa::HostSpan;

use crate::error::{Error, Result};

/// A box of bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    pub row_bytes: usize,
    pub rows: usize,
    pub slices: usize,
}

/// Where a box lies in linear memory. Rows never overlap, and come in rising order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    pub offset: usize,
    pub row_pitch: usize,
    pub slice_pitch: usize,
}

impl Extent {
    pub fn linear(bytes: usize) -> Self {
        Self { row_bytes: bytes, rows: 1, slices: 1 }
    }

    pub(crate) fn bytes(self) -> usize {
        self.row_bytes * self.rows * self.slices
    }

    pub(crate) fn is_linear(self) -> bool {
        self.rows == 1 && self.slices == 1
    }

    /// Joins the rows and slices that touch in every one of the layouts.
    pub(crate) fn simplify<const N: usize>(
        mut self,
        mut layouts: [Layout; N],
    ) -> (Self, [Layout; N]) {
        // The first round joins rows, and makes slices the new rows. The second joins those.
        for _ in 0..2 {
            if self.rows == 1 || layouts.iter().all(|layout| layout.row_pitch == self.row_bytes) {
                self = Self { row_bytes: self.row_bytes * self.rows, rows: self.slices, slices: 1 };
                for layout in &mut layouts {
                    layout.row_pitch = layout.slice_pitch;
                }
            }
        }
        (self, layouts)
    }

    /// Cuts the box into pieces no larger than `most`, each with the position of its first byte.
    pub(crate) fn pieces(self, most: Extent) -> impl Iterator<Item = ([usize; 3], Extent)> {
        let cuts = |length: usize, step: usize| {
            (0..length).step_by(step).map(move |at| (at, step.min(length - at)))
        };
        cuts(self.slices, most.slices).flat_map(move |(z, slices)| {
            cuts(self.rows, most.rows).flat_map(move |(y, rows)| {
                cuts(self.row_bytes, most.row_bytes)
                    .map(move |(x, row_bytes)| ([x, y, z], Self { row_bytes, rows, slices }))
            })
        })
    }
}

impl Layout {
    pub fn linear(offset: usize) -> Self {
        Self { offset, row_pitch: 0, slice_pitch: 0 }
    }

    /// With no gaps between rows.
    pub fn packed(offset: usize, extent: Extent) -> Self {
        Self { offset, row_pitch: extent.row_bytes, slice_pitch: extent.row_bytes * extent.rows }
    }

    /// Checks pitches as an application gives them, where 0 means packed. `origin` counts bytes,
    /// rows and slices.
    pub fn pitched(
        origin: [usize; 3],
        row_pitch: usize,
        slice_pitch: usize,
        extent: Extent,
    ) -> Result<Self> {
        let Extent { row_bytes, rows, slices } = extent;
        ensure!(
            row_bytes > 0 && rows > 0 && slices > 0,
            CL_INVALID_VALUE,
            "the region has a size of 0"
        );
        let row_pitch = if row_pitch == 0 { row_bytes } else { row_pitch };
        ensure!(
            row_pitch >= row_bytes,
            CL_INVALID_VALUE,
            "the row pitch {row_pitch} is less than a row's {row_bytes} bytes"
        );
        let least = row_pitch.checked_mul(rows).ok_or_else(too_large)?;
        let slice_pitch = if slice_pitch == 0 { least } else { slice_pitch };
        ensure!(
            slice_pitch >= least,
            CL_INVALID_VALUE,
            "the slice pitch {slice_pitch} is less than a slice's {least} bytes"
        );
        let start = Self { offset: 0, row_pitch, slice_pitch };
        Ok(Self { offset: start.distance_to(origin).ok_or_else(too_large)?, ..start })
    }

    fn distance_to(self, [x, y, z]: [usize; 3]) -> Option<usize> {
        z.checked_mul(self.slice_pitch)?.checked_add(y.checked_mul(self.row_pitch)?)?.checked_add(x)
    }

    /// The layout of a piece that starts at this position inside the box.
    pub(crate) fn at(self, [x, y, z]: [usize; 3]) -> Self {
        Self { offset: self.offset + z * self.slice_pitch + y * self.row_pitch + x, ..self }
    }

    /// Bytes from the box's first to its last.
    pub fn span(self, extent: Extent) -> Result<usize> {
        let span = self.distance_to([extent.row_bytes, extent.rows - 1, extent.slices - 1]);
        span.filter(|span| {
            self.offset.checked_add(*span).is_some_and(|end| end <= isize::MAX as usize)
        })
        .ok_or_else(too_large)
    }

    /// The offset of every row.
    pub(crate) fn rows(self, extent: Extent) -> impl Iterator<Item = usize> {
        (0..extent.slices)
            .flat_map(move |z| (0..extent.rows).map(move |y| self.at([0, y, z]).offset))
    }

    /// Pairs the offset of each row here with the same row of a box in host memory. Rows that touch
    /// on both sides come as one.
    pub(crate) fn pair_rows(
        self,
        host: HostSpan<'_>,
        host_layout: Layout,
        extent: Extent,
    ) -> impl Iterator<Item = (usize, HostSpan<'_>)> {
        let (extent, [own, on_host]) = extent.simplify([self, host_layout]);
        own.rows(extent).zip(on_host.rows(extent).map(move |row| host.part(row, extent.row_bytes)))
    }

    /// Whether boxes of this extent at the two layouts have a byte in common.
    pub(crate) fn overlaps(self, other: Layout, extent: Extent) -> bool {
        let (mut own, mut others) = (self.rows(extent).peekable(), other.rows(extent).peekable());
        while let (Some(&a), Some(&b)) = (own.peek(), others.peek()) {
            if a.abs_diff(b) < extent.row_bytes {
                return true;
            }
            if a < b {
                own.next()
            } else {
                others.next()
            };
        }
        false
    }
}

fn too_large() -> Error {
    error!(CL_INVALID_VALUE, "the region reaches past the end of memory")
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    fn extents() -> impl Strategy<Value = Extent> {
        (1..6usize, 1..5usize, 1..4usize).prop_map(|(row_bytes, rows, slices)| Extent {
            row_bytes,
            rows,
            slices,
        })
    }

    fn gaps() -> impl Strategy<Value = [usize; 3]> {
        (0..40usize, 0..3usize, 0..3usize).prop_map(Into::into)
    }

    fn layout([offset, row_gap, slice_gap]: [usize; 3], extent: Extent) -> Layout {
        let row_pitch = extent.row_bytes + row_gap;
        Layout { offset, row_pitch, slice_pitch: row_pitch * extent.rows + slice_gap }
    }

    fn bytes(layout: Layout, extent: Extent) -> Vec<usize> {
        layout.rows(extent).flat_map(|row| row..row + extent.row_bytes).collect()
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn overlap_means_a_byte_in_common(extent in extents(), a in gaps(), b in gaps()) {
            let (a, b) = (layout(a, extent), layout(b, extent));
            let in_a = BTreeSet::from_iter(bytes(a, extent));
            let share_a_byte = bytes(b, extent).iter().any(|byte| in_a.contains(byte));
            prop_assert_eq!(a.overlaps(b, extent), share_a_byte);
        }

        #[test]
        fn simplifying_keeps_every_byte_in_order(extent in extents(), a in gaps(), b in gaps()) {
            let layouts = [layout(a, extent), layout(b, extent)];
            let (simple, simplified) = extent.simplify(layouts);
            let before = layouts.map(|layout| bytes(layout, extent));
            prop_assert_eq!(simplified.map(|layout| bytes(layout, simple)), before);
        }

        #[test]
        fn pieces_cover_the_box_once(extent in extents(), most in extents(), gaps in gaps()) {
            let whole = layout(gaps, extent);
            let mut covered: Vec<_> =
                extent.pieces(most).flat_map(|(at, piece)| bytes(whole.at(at), piece)).collect();
            covered.sort_unstable();
            prop_assert_eq!(covered, bytes(whole, extent));
        }
    }
}
