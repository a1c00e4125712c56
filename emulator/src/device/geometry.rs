//! Copies between GPU addresses.

use std::ops::Range;

use ochre_shader::{AccessKind, AddressSpace, MemoryFault};

/// The source or the destination of a copy.
#[derive(Clone, Copy, Debug)]
pub struct PitchedAddress {
    pub address: u64,
    pub row_pitch: u64,
    pub slice_pitch: u64,
}

/// Which bytes a copy moves. A linear copy is a rectangle of one row.
#[derive(Clone, Copy, Debug)]
pub struct CopyGeometry {
    pub source: PitchedAddress,
    pub destination: PitchedAddress,
    /// Bytes in a row, rows in a slice, and slices.
    pub extent: [u64; 3],
}

/// Bytes that are contiguous on both sides.
#[derive(Clone, Copy)]
pub struct ContiguousRun {
    pub source: u64,
    pub destination: u64,
    pub size: u64,
}

impl CopyGeometry {
    pub fn linear(destination: u64, source: u64, size: u64) -> Self {
        let side = |address| PitchedAddress { address, row_pitch: 0, slice_pitch: 0 };
        Self { source: side(source), destination: side(destination), extent: [size, 1, 1] }
    }

    pub fn size(&self) -> u64 {
        self.extent.into_iter().fold(1, u64::saturating_mul)
    }

    /// Splits a part of the copy into contiguous runs. `part` counts bytes row by row.
    pub fn runs(&self, part: Range<u64>) -> impl Iterator<Item = ContiguousRun> {
        let [width, height, _] = self.extent;
        (part.start / width..part.end.div_ceil(width)).map(move |row| {
            let start = part.start.max(row * width);
            let end = part.end.min((row + 1).saturating_mul(width));
            let locate = |side: &PitchedAddress| {
                let row_offset = (row % height).wrapping_mul(side.row_pitch);
                let slice_offset = (row / height).wrapping_mul(side.slice_pitch);
                side.address
                    .wrapping_add(slice_offset)
                    .wrapping_add(row_offset)
                    .wrapping_add(start - row * width)
            };
            ContiguousRun {
                source: locate(&self.source),
                destination: locate(&self.destination),
                size: end - start,
            }
        })
    }

    pub fn copy_part(&self, memory: &AddressSpace, part: Range<u64>) -> Result<(), MemoryFault> {
        for mut run in self.runs(part) {
            while run.size > 0 {
                let from = memory.find(run.source, AccessKind::Read)?;
                let to = memory.find(run.destination, AccessKind::Write)?;
                let from_offset = run.source - from.address;
                let to_offset = run.destination - to.address;
                let size = run.size.min(from.size - from_offset).min(to.size - to_offset);
                // SAFETY: each range is inside a mapping that is held.
                unsafe {
                    from.host
                        .add(from_offset as usize)
                        .copy_to(to.host.add(to_offset as usize), size as usize)
                };
                run = ContiguousRun {
                    source: run.source + size,
                    destination: run.destination + size,
                    size: run.size - size,
                };
            }
        }
        Ok(())
    }
}
