//! A model of what the GPUs' caches could be holding of coarse-grained memory.

use std::ops::Range;
use std::slice;

use ochre_hsa_abi::*;
use rangemap::RangeSet;

use super::Violation;
use super::regions::Piece;
use crate::device::PAGE;

/// How much CPU-visible memory a GPU's cache holds. Each dispatch may copy and compare this much.
const CAPACITY: u64 = 1 << 20;
const JUNK: u8 = 0xd1;

/// The ranges that an operation must not touch, each with the fence that is missing.
pub struct Hazards(Vec<(RangeSet<u64>, Missing)>);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Missing {
    AgentRelease,
    SystemRelease,
    AgentAcquire,
    SystemAcquire,
}

impl Hazards {
    pub fn check(
        &self,
        piece: &Piece,
        read: bool,
        written: bool,
        who: &str,
    ) -> Result<(), Violation> {
        // Any missing fence makes a read wrong. A write is wrong only over unreleased bytes in
        // another agent's cache, which may later write them back on top of it.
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
            return Err(Violation::new(
                rule,
                format!("{who} {verb} {address:#x}, which {history}"),
            ));
        }
        Ok(())
    }
}

/// One GPU's cache. The ranges are host addresses.
#[derive(Default)]
struct Cache {
    /// What this GPU's kernels have written since its last release of any scope.
    unreleased_to_agent: RangeSet<u64>,
    /// What they have written since its last system-scope release.
    unreleased_to_system: RangeSet<u64>,
    /// What they have written since its last acquire of any scope.
    unacquired_from_agent: RangeSet<u64>,
    /// What the host, DMA or another GPU has written since its last system-scope acquire.
    unacquired_from_system: RangeSet<u64>,
    /// The CPU-visible bytes that its kernels have touched, and that it may still hold.
    held: RangeSet<u64>,
    held_bytes: u64,
    packets_running: usize,
    /// While the GPU is idle, a copy of the `held` bytes.
    snapshot: Vec<SavedBytes>,
}

struct SavedBytes {
    host: u64,
    bytes: Vec<u8>,
    /// Whether the bytes are unreleased, so that memory holds junk in their place.
    is_hidden: bool,
}

impl SavedBytes {
    fn range(&self) -> Range<u64> {
        self.host..self.host + self.bytes.len() as u64
    }
}

/// Runs `visit` on a range of a listed region. It does nothing if the client has unmapped the
/// memory without unlocking it, which `msync` detects.
fn with_memory(range: Range<u64>, visit: impl FnOnce(&mut [u8])) {
    let page = range.start / PAGE * PAGE;
    // SAFETY: `msync` succeeds only on mapped memory, and the range is coarse-grained memory that
    // no kernel is running on.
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
                    self.snapshot.push(SavedBytes {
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
    fn compare_snapshot(&mut self) -> Result<(), Violation> {
        let mut result = Ok(());
        for saved in self.snapshot.drain(..) {
            with_memory(saved.range(), |memory| {
                if !saved.is_hidden {
                    if *memory != saved.bytes {
                        self.unacquired_from_system.extend(differences(
                            saved.host,
                            memory,
                            &saved.bytes,
                        ));
                    }
                    return;
                }
                for (now, hidden) in memory.iter_mut().zip(&saved.bytes) {
                    if *now == JUNK {
                        *now = *hidden;
                    } else if result.is_ok() {
                        let detail =
                            "the host overwrote what a kernel wrote with no system-scope release";
                        result = Err(Violation::new(
                            "missing-release",
                            format!("{detail}, near {:#x}", saved.host),
                        ));
                    }
                }
            });
        }
        result
    }
}

/// Returns the 64-byte blocks that differ, each trimmed to its first and last difference.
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

/// The caches of all the GPUs.
///
/// The emulator's memory is coherent, so a missing fence would never show. This model therefore
/// tracks, byte by byte, which writes no fence has yet made visible. A kernel's write goes into its
/// GPU's `unreleased` and `unacquired` sets, and a packet's release or acquire empties the sets of
/// its scope. When a packet starts it gets a copy of the sets, as `Hazards`. When it ends, the
/// bytes that its kernel touched are checked against that copy.
///
/// Kernels and copies report what they touch, but the CPU does not. So when a GPU goes idle, the
/// model takes a snapshot of the CPU-visible bytes in its cache, and overwrites the unreleased ones
/// with junk for the CPU to read. When the GPU next starts a packet, the real bytes are put back,
/// and any difference from the snapshot counts as a write by the CPU.
pub struct Caches(Vec<Cache>);

impl Caches {
    pub fn new(gpu_count: usize) -> Self {
        Self((0..gpu_count).map(|_| Cache::default()).collect())
    }

    /// Applies the acquire fence of a packet that starts, and returns what its kernel must not
    /// touch.
    pub fn begin(&mut self, gpu: usize, acquire: hsa_fence_scope_t) -> Result<Hazards, Violation> {
        let mut hazards = self.unreleased(Some(gpu));
        let cache = &mut self.0[gpu];
        cache.packets_running += 1;
        if acquire == HSA_FENCE_SCOPE_SYSTEM {
            cache.snapshot.retain(|saved| saved.is_hidden);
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

    /// Records memory that a kernel touched. Call it before `end` for the kernel's packet.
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

    /// Applies the release fence of a packet that ends.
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

    /// DMA bypasses the caches, so it needs no acquire. It only must not touch unreleased bytes.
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

    /// Forgets memory that is about to be unmapped, as unmapping flushes it from a real GPU's
    /// caches.
    pub fn forget(&mut self, range: Range<u64>) {
        for cache in &mut self.0 {
            let must_retake = cache.held.overlaps(&range) && cache.packets_running == 0;
            if must_retake {
                // An overwrite is not reported here, as the memory is going away.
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

    /// Puts all hidden bytes back, for when the inspector is disabled.
    pub fn abandon(&mut self) {
        for cache in &mut self.0 {
            cache.snapshot.retain(|saved| saved.is_hidden);
            // A failure has been reported already, so a further violation is ignored.
            let _ = cache.compare_snapshot();
        }
    }
}
