//! What a GPU's cache could be holding of kernel arguments in coarse-grained memory.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{Violation, span};
use crate::device::{Board, Gpu};

const LINE: u64 = Board::CACHE_LINE_BYTES as u64;
type Line = [u8; LINE as usize];

/// The whole cache lines around one dispatch's kernargs, as they were at its doorbell. A real GPU
/// may fetch them as early as that.
#[derive(Default)]
pub struct KernargLines {
    kernargs: Range<u64>,
    lines: Vec<(u64, Line)>,
}

impl KernargLines {
    pub fn read(gpu: &Gpu, address: u64, size: u64) -> Self {
        let kernargs = span(address, size);
        let read = |start| {
            let mut line = [0; LINE as usize];
            gpu.memory().read(start, &mut line).ok().map(|()| (start, line))
        };
        let starts = (address / LINE * LINE..kernargs.end).step_by(LINE as usize);
        Self { kernargs, lines: starts.filter_map(read).collect() }
    }

    pub fn cover(&self, range: &Range<u64>) -> bool {
        self.kernargs.start <= range.start && range.end <= self.kernargs.end.next_multiple_of(LINE)
    }
}

/// The lines of kernargs that one GPU has fetched since its last system-scope acquire.
///
/// The host writes kernargs while the GPU is busy, which the snapshots of `Caches` would miss. Only
/// a line that the GPU has fetched can be stale. So a client may, as AMD's does, give each dispatch
/// fresh lines, and acquire only when it comes round to the old ones.
#[derive(Default)]
pub struct KernargCache(BTreeMap<u64, Line>);

impl KernargCache {
    pub fn acquire(&mut self) {
        self.0.clear();
    }

    pub fn fetch(
        &mut self,
        KernargLines { kernargs, lines }: &KernargLines,
    ) -> Result<(), Violation> {
        for (start, line) in lines {
            let cached = self.0.entry(*start).or_insert(*line);
            let mut bytes = (*start..).zip(cached.iter().zip(line));
            if let Some((address, _)) =
                bytes.find(|(address, (old, new))| old != new && kernargs.contains(address))
            {
                return Err(Violation::new(
                    "missing-acquire",
                    format!(
                        "kernargs at {address:#x} were written after the GPU had cached their \
                         {LINE}-byte line, with no system-scope acquire since"
                    ),
                ));
            }
        }
        Ok(())
    }

    pub fn forget(&mut self, range: &Range<u64>) {
        while let Some((&start, _)) = self.0.range(range.clone()).next() {
            self.0.remove(&start);
        }
    }
}
