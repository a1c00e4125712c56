//! What the GPUs' caches could be holding of coarse-grained memory, byte by byte.
//!
//! The emulator's memory is coherent, so this keeps the books instead. Kernels and copies say what
//! they touch. The CPU does not: its writes are found by comparing memory with a snapshot that is
//! taken whenever a GPU goes idle, and for as long as the GPU stays idle the CPU is shown junk in
//! place of what has not been released to it.

use std::ops::Range;
use std::slice;

use ochre_hsa_abi::*;
use rangemap::RangeSet;

use super::Breach;
use super::regions::Piece;
use crate::device::PAGE;

/// How much CPU-visible memory a GPU's cache holds. Snapshots cost this much for each dispatch.
const CAPACITY: u64 = 1 << 20;
const JUNK: u8 = 0xd1;

/// Ranges that an operation must keep away from, each with the fence that is missing.
pub struct Hazards(Vec<(RangeSet<u64>, Missing)>);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Missing {
    AgentRelease,
    SystemRelease,
    AgentAcquire,
    SystemAcquire,
}

impl Hazards {
    pub fn check(&self, piece: &Piece, read: bool, written: bool, who: &str) -> Result<(), Breach> {
        // A cache that holds unreleased bytes may write them back over anybody else's.
        let applies = |missing: Missing| read || (written && missing == Missing::SystemRelease);
        for (ranges, missing) in self.0.iter().filter(|(_, missing)| applies(*missing)) {
            let Some(hazard) = ranges.overlapping(&piece.host).next() else { continue };
            let (rule, history) = match missing {
                Missing::AgentRelease => ("missing-release", "a kernel wrote with no release"),
                Missing::SystemRelease => {
                    ("missing-release", "a kernel wrote with no system-scope release")
                }
                Missing::AgentAcquire => {
                    ("missing-acquire", "a kernel wrote, with no acquire since")
                }
                Missing::SystemAcquire => (
                    "missing-acquire",
                    "the host, a copy or another GPU wrote, with no system-scope acquire since",
                ),
            };
            let address = piece.address + hazard.start.saturating_sub(piece.host.start);
            let verb = if read { "read" } else { "overwrote" };
            return Err(Breach::new(rule, format!("{who} {verb} {address:#x}, which {history}")));
        }
        Ok(())
    }
}

#[derive(Default)]
struct Cache {
    unreleased_to_agent: RangeSet<u64>,
    unreleased_to_system: RangeSet<u64>,
    unacquired_from_agent: RangeSet<u64>,
    unacquired_from_system: RangeSet<u64>,
    /// The CPU-visible bytes that it holds.
    held: RangeSet<u64>,
    held_bytes: u64,
    packets_running: usize,
    /// While the GPU is idle, what it holds.
    snapshot: Vec<Line>,
}

struct Line {
    host: u64,
    bytes: Vec<u8>,
    /// Whether memory has junk in its place.
    is_hidden: bool,
}

impl Line {
    fn range(&self) -> Range<u64> {
        self.host..self.host + self.bytes.len() as u64
    }
}

/// Runs `visit` on host memory of a listed region, unless its owner has unmapped it while it is
/// still locked.
fn with_memory(range: Range<u64>, visit: impl FnOnce(&mut [u8])) {
    let page = range.start / PAGE * PAGE;
    // SAFETY: the range is mapped, and is coarse-grained memory that no kernel is running on.
    unsafe {
        if libc::msync(page as _, (range.end - page) as usize, libc::MS_ASYNC) == 0 {
            visit(slice::from_raw_parts_mut(
                range.start as *mut u8,
                (range.end - range.start) as usize,
            ));
        }
    }
}

impl Cache {
    fn take_snapshot(&mut self) {
        for held in self.held.iter() {
            let dirty = self.unreleased_to_system.overlapping(held);
            let dirty =
                dirty.map(|dirty| (dirty.start.max(held.start)..dirty.end.min(held.end), true));
            for (range, is_hidden) in
                dirty.chain(self.unreleased_to_system.gaps(held).map(|clean| (clean, false)))
            {
                with_memory(range.clone(), |memory| {
                    self.snapshot.push(Line {
                        host: range.start,
                        bytes: memory.to_vec(),
                        is_hidden,
                    });
                    if is_hidden {
                        memory.fill(JUNK);
                    }
                });
            }
        }
    }

    /// Puts hidden bytes back and notes what the CPU has changed. Fails if that includes hidden
    /// bytes.
    fn compare_snapshot(&mut self) -> Result<(), Breach> {
        let mut result = Ok(());
        for line in self.snapshot.drain(..) {
            with_memory(line.range(), |memory| {
                if !line.is_hidden {
                    if *memory != line.bytes {
                        self.unacquired_from_system.extend(differences(
                            line.host,
                            memory,
                            &line.bytes,
                        ));
                    }
                    return;
                }
                for (now, hidden) in memory.iter_mut().zip(&line.bytes) {
                    if *now == JUNK {
                        *now = *hidden;
                    } else if result.is_ok() {
                        let detail =
                            "the host overwrote what a kernel wrote with no system-scope release";
                        result = Err(Breach::new(
                            "missing-release",
                            format!("{detail}, near {:#x}", line.host),
                        ));
                    }
                }
            });
        }
        result
    }
}

/// The 64-byte blocks that differ, each trimmed to its first and last difference.
fn differences(start: u64, left: &[u8], right: &[u8]) -> impl Iterator<Item = Range<u64>> {
    left.chunks(64).zip(right.chunks(64)).zip((start..).step_by(64)).filter_map(
        |((left, right), start)| {
            let differs = || left.iter().zip(right).map(|(left, right)| left != right);
            Some(
                start + differs().position(|it| it)? as u64
                    ..start + differs().rposition(|it| it)? as u64 + 1,
            )
        },
    )
}

pub struct Caches(Vec<Cache>);

impl Caches {
    pub fn new(gpu_count: usize) -> Self {
        Self((0..gpu_count).map(|_| Cache::default()).collect())
    }

    /// A packet starts, with its acquire fence.
    pub fn begin(&mut self, gpu: usize, acquire: hsa_fence_scope_t) -> Result<Hazards, Breach> {
        let mut hazards = self.unreleased(Some(gpu));
        let cache = &mut self.0[gpu];
        cache.packets_running += 1;
        if acquire == HSA_FENCE_SCOPE_SYSTEM {
            cache.snapshot.retain(|line| line.is_hidden);
        }
        cache.compare_snapshot()?;
        if acquire != HSA_FENCE_SCOPE_NONE {
            cache.unacquired_from_agent.clear();
        }
        if acquire == HSA_FENCE_SCOPE_SYSTEM {
            cache.unacquired_from_system.clear();
            cache.held = &cache.held & &cache.unreleased_to_system;
            cache.held_bytes = cache.held.iter().map(|range| range.end - range.start).sum();
        }
        hazards.0.extend([
            (cache.unreleased_to_agent.clone(), Missing::AgentRelease),
            (cache.unacquired_from_agent.clone(), Missing::AgentAcquire),
            (cache.unacquired_from_system.clone(), Missing::SystemAcquire),
        ]);
        Ok(hazards)
    }

    /// A kernel that is about to end has touched some memory.
    pub fn record(&mut self, gpu: usize, piece: &Piece, written: bool) {
        let cache = &mut self.0[gpu];
        if written {
            cache.unreleased_to_agent.insert(piece.host.clone());
            cache.unreleased_to_system.insert(piece.host.clone());
            cache.unacquired_from_agent.insert(piece.host.clone());
            cache.unacquired_from_system.remove(piece.host.clone());
        }
        if piece.is_cpu_visible && cache.held_bytes < CAPACITY {
            for gap in cache.held.gaps(&piece.host).collect::<Vec<_>>() {
                let size = (gap.end - gap.start).min(CAPACITY.saturating_sub(cache.held_bytes));
                if size > 0 {
                    cache.held.insert(gap.start..gap.start + size);
                    // However little of a line is used, it takes a line's room.
                    cache.held_bytes += size.max(64);
                }
            }
        }
    }

    /// A packet ends, with its release fence.
    pub fn end(&mut self, gpu: usize, release: hsa_fence_scope_t) {
        if release != HSA_FENCE_SCOPE_NONE {
            self.0[gpu].unreleased_to_agent.clear();
        }
        if release == HSA_FENCE_SCOPE_SYSTEM {
            let released = std::mem::take(&mut self.0[gpu].unreleased_to_system);
            for (_, peer) in self.0.iter_mut().enumerate().filter(|(peer, _)| *peer != gpu) {
                peer.unacquired_from_system.extend(released.iter().cloned());
            }
        }
        let cache = &mut self.0[gpu];
        cache.packets_running -= 1;
        if cache.packets_running == 0 {
            cache.take_snapshot();
        }
    }

    /// DMA goes around the caches.
    pub fn hazards_for_dma(&self) -> Hazards {
        self.unreleased(None)
    }

    fn unreleased(&self, except: Option<usize>) -> Hazards {
        let others = self.0.iter().enumerate().filter(|(gpu, _)| Some(*gpu) != except);
        Hazards(
            others
                .map(|(_, cache)| (cache.unreleased_to_system.clone(), Missing::SystemRelease))
                .collect(),
        )
    }

    pub fn written_from_outside(&mut self, range: Range<u64>) {
        for cache in &mut self.0 {
            cache.unacquired_from_system.insert(range.clone());
        }
    }

    /// Memory is about to be unmapped, which flushes it.
    pub fn forget(&mut self, range: Range<u64>) {
        for cache in &mut self.0 {
            let must_retake = cache.held.overlaps(&range) && cache.packets_running == 0;
            if must_retake {
                // Nobody is harmed by an overwrite in memory that is going away.
                let _ = cache.compare_snapshot();
            }
            for set in [
                &mut cache.unreleased_to_agent,
                &mut cache.unreleased_to_system,
                &mut cache.unacquired_from_agent,
                &mut cache.unacquired_from_system,
                &mut cache.held,
            ] {
                set.remove(range.clone());
            }
            if must_retake {
                cache.take_snapshot();
            }
        }
    }

    /// Shows what is hidden, and stops keeping the books.
    pub fn abandon(&mut self) {
        for cache in &mut self.0 {
            cache.snapshot.retain(|line| line.is_hidden);
            // One breach is enough.
            let _ = cache.compare_snapshot();
        }
    }
}
