//! Follows a checked kernel's probes, and finds races, reads of unwritten local memory, and
//! barriers that only part of a work-group reaches.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use bytemuck::Zeroable;
use ochre_analysis::buffer::{Finding, Findings, MOST_FINDINGS, WorkItem};
use ochre_analysis::probe::{Event, ITEM_BITS, Probe, operand};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::order::{GroupOrder, LaunchOrder, Stamp};
use super::shadow::{Encounter, PAGE_SIZE, Page};
use crate::access::lanes_of;
use crate::{AddressSpace, GROUP_APERTURE, PRIVATE_APERTURE};

/// The most host memory for one launch's records of global memory.
const MOST_SHADOW_BYTES: usize = 4 << 30;
/// More than any GPU has.
const LOCAL_MEMORY_SIZE: u64 = 512 << 10;
const MOST_ITEMS: u32 = 1 << ITEM_BITS;

type SharedPage = Arc<Mutex<Page>>;
/// Each operand of a probe, lane by lane.
type Operands<const N: usize> = [[u32; N]; operand::COUNT];

/// One finding for each kind and pair of sites.
#[derive(Default)]
struct FindingSet(BTreeMap<(u32, u32, u32), Finding>);

impl FindingSet {
    fn add(&mut self, new: Finding) {
        let key = (new.kind, new.site.min(new.other_site), new.site.max(new.other_site));
        let kept = self.0.entry(key).or_insert(Finding { count: 0, ..new });
        // Threads finish in any order. The example should not depend on that.
        let example = if new.item.group < kept.item.group { new } else { *kept };
        *kept = Finding { count: kept.count + new.count, ..example };
    }
}

/// What the threads of one launch share.
#[derive(Default)]
pub struct LaunchChecks {
    order: LaunchOrder,
    pages: Mutex<FxHashMap<u64, SharedPage>>,
    shadow_bytes: AtomicUsize,
    is_incomplete: AtomicBool,
    /// The unfinished work-groups that no thread is running.
    parked: Mutex<FxHashMap<u32, GroupChecks>>,
    /// The records of finished work-groups, kept for their memory.
    spare: Mutex<Vec<GroupChecks>>,
    findings: Mutex<FindingSet>,
    /// Where the kernel wants them, or 0 if it has no probes.
    findings_address: AtomicU64,
}

impl LaunchChecks {
    /// `None` for a new page when the records have reached their limit.
    fn page(&self, number: u64) -> Option<SharedPage> {
        let mut pages = self.pages.lock();
        if self.shadow_bytes.load(Relaxed) < MOST_SHADOW_BYTES {
            return Some(pages.entry(number).or_default().clone());
        }
        self.is_incomplete.store(true, Relaxed);
        pages.get(&number).cloned()
    }

    pub fn deliver(&self, memory: &AddressSpace) {
        let (address, found) = (self.findings_address.load(Relaxed), self.findings.lock());
        let is_incomplete = self.is_incomplete.load(Relaxed) || found.0.len() > MOST_FINDINGS;
        if address == 0 || found.0.is_empty() && !is_incomplete {
            return;
        }
        let mut findings = Findings { is_incomplete: is_incomplete.into(), ..Findings::zeroed() };
        for (slot, finding) in findings.list.iter_mut().zip(found.0.values()) {
            *slot = *finding;
            findings.count += 1;
        }
        // A kernel that names unmapped memory gets no findings.
        let _ = memory.write(address, bytemuck::bytes_of(&findings));
    }
}

/// The work-items that have come to one barrier, as a mask for each wave.
struct Arrivals {
    site: u32,
    flags: u32,
    lanes: [u64; 32],
}

#[derive(Default)]
struct GroupChecks {
    number: u32,
    size: u32,
    ended: u32,
    sees_all_local_writes: bool,
    order: GroupOrder,
    local: Vec<Page>,
    /// Normally one. There are more if waves wait at different barriers.
    arrivals: Vec<Arrivals>,
    /// A bit for each wave that has come to a barrier.
    waiting: u32,
}

/// The part of one lane's access that lies in one page.
#[derive(Clone, Copy)]
struct Piece {
    lane: u8,
    is_local: bool,
    start: u16,
    end: u16,
    page: u64,
}

/// One thread's checks, for as long as it works on one launch.
pub struct Checker {
    launch: Arc<LaunchChecks>,
    /// The work-group of the latest probe, unless that has ended.
    group: Option<GroupChecks>,
    spare: Option<GroupChecks>,
    pages: FxHashMap<u64, Option<SharedPage>>,
    pieces: Vec<Piece>,
    findings: FindingSet,
}

impl Checker {
    pub(super) fn new(launch: Arc<LaunchChecks>) -> Self {
        let spare = launch.spare.lock().pop();
        let (pages, pieces, findings) = Default::default();
        Self { launch, group: None, spare, pages, pieces, findings }
    }

    /// Hands everything back to the launch, since another thread may resume the work-group.
    pub(super) fn finish(mut self) {
        self.park();
        self.launch.spare.lock().extend(self.spare);
        let mut findings = self.launch.findings.lock();
        for finding in self.findings.0.into_values() {
            findings.add(finding);
        }
    }

    fn park(&mut self) {
        if let Some(group) = self.group.take() {
            self.launch.parked.lock().insert(group.number, group);
        }
    }

    /// Follows a probe by the lanes of `mask`, which is not empty.
    pub fn probe<const N: usize>(&mut self, probe: Probe, mask: u64, operands: &Operands<N>) {
        let of_wave = |operand: usize| operands[operand][mask.trailing_zeros() as usize % N];
        let (number, value) = (of_wave(operand::GROUP), of_wave(operand::VALUE));
        let local_id = of_wave(operand::ITEM_AND_SIZE) % MOST_ITEMS;
        if self.group.as_ref().is_none_or(|group| group.number != number) {
            self.park();
            self.group = self.launch.parked.lock().remove(&number);
        }
        if self.group.is_none() && probe.event == Event::Start {
            let address = address_of(operands, mask.trailing_zeros() as usize % N);
            self.launch.findings_address.store(address, Relaxed);
            let mut group = self.spare.take().unwrap_or_default();
            let size = (of_wave(operand::ITEM_AND_SIZE) >> ITEM_BITS).min(MOST_ITEMS);
            (group.number, group.size, group.ended) = (number, size, 0);
            group.sees_all_local_writes = value != 0;
            group.order.restart(number, size, N as u32);
            self.group = Some(group);
        }
        let Some(group) = self.group.as_mut().filter(|group| local_id < group.size) else { return };
        let (wave, order) = (local_id as usize / N, &self.launch.order);
        // A wave that waited can only be running because the barrier has opened.
        if group.waiting >> wave & 1 != 0 {
            group.open_barrier(N as u32, order, &mut self.findings);
        }
        match probe.event {
            Event::Start => {}
            Event::End => {
                group.ended += mask.count_ones();
                if group.ended >= group.size {
                    self.spare = self.group.take();
                }
            }
            Event::Barrier => group.arrive(probe.site, value, wave, mask),
            Event::SubGroupBarrier => group.order.pass_sub_group_barrier(wave, value),
            Event::Fence => {
                if probe.acquires {
                    group.order.acquire(wave, probe.reaches_device, order);
                }
                if probe.releases {
                    group.order.fence(wave, probe.reaches_device);
                }
            }
            _ => self.access(probe, wave, mask, operands),
        }
    }

    fn access<const N: usize>(
        &mut self,
        probe: Probe,
        wave: usize,
        mask: u64,
        operands: &Operands<N>,
    ) {
        let Self { launch, group: Some(group), pages, pieces, findings, .. } = self else { return };
        let local_lanes = cut_into_pieces(probe, mask, operands, pieces);
        let is_atomic = !matches!(probe.event, Event::Read | Event::Write);
        let flag = |is_set: bool, flag: u32| if is_set { flag } else { 0 };
        let flags = flag(!matches!(probe.event, Event::Read | Event::AtomicRead), Stamp::WRITES)
            | flag(is_atomic, Stamp::IS_ATOMIC)
            | flag(probe.reaches_device && local_lanes != mask, Stamp::REACHES_DEVICE);
        let local_id = |lane: usize| operands[operand::ITEM_AND_SIZE][lane % N] % MOST_ITEMS;

        let mut encounters = [Encounter::default(); N];
        for run in pieces.chunk_by(|a, b| (a.page, a.is_local) == (b.page, b.is_local)) {
            let view = group.order.view(wave, run[0].is_local, &launch.order);
            let mut touch = |page: &mut Page| {
                for piece in run {
                    let lane = usize::from(piece.lane) % N;
                    let now = group.order.stamp(local_id(lane), flags, probe.site);
                    let (bytes, hash) =
                        (piece.start.into()..piece.end.into(), operands[operand::VALUE][lane]);
                    page.touch(bytes, now, hash, &view, &mut encounters[lane]);
                }
            };
            let number = run[0].page;
            if run[0].is_local {
                if group.local.len() <= number as usize {
                    group.local.resize_with(number as usize + 1, Page::default);
                }
                touch(&mut group.local[number as usize]);
            } else if let Some(page) = pages.entry(number).or_insert_with(|| launch.page(number)) {
                let mut page = page.lock();
                let before = page.bytes();
                touch(&mut page);
                if page.bytes() > before {
                    launch.shadow_bytes.fetch_add(page.bytes() - before, Relaxed);
                }
            }
        }

        let reads = !matches!(probe.event, Event::Write | Event::AtomicWrite);
        let must_be_written = if reads && group.sees_all_local_writes { local_lanes } else { 0 };
        for lane in lanes_of(mask).map(|lane| lane % N) {
            let (kind, other) = match encounters[lane] {
                Encounter { rival: Some(rival), .. } => (Finding::RACE, rival),
                Encounter { was_written: false, .. } if must_be_written >> lane & 1 != 0 => {
                    (Finding::UNWRITTEN_READ, Stamp::default())
                }
                _ => continue,
            };
            findings.add(Finding {
                kind,
                site: probe.site,
                item: WorkItem { group: group.number, local: local_id(lane) },
                other_item: other.item(),
                other_site: other.site(),
                object: operands[operand::OBJECT][lane],
                offset: operands[operand::OFFSET][lane],
                is_local: (local_lanes >> lane & 1) as u32,
                address: address_of(operands, lane),
                count: 1,
            });
        }
        if probe.releases {
            group.order.fence(wave, probe.reaches_device);
        }
        if is_atomic {
            group.order.use_atomic(wave, group.order.stamp(0, flags, 0), &launch.order);
        }
    }
}

fn address_of<const N: usize>(operands: &Operands<N>, lane: usize) -> u64 {
    u64::from(operands[operand::ADDRESS_HIGH][lane]) << 32
        | u64::from(operands[operand::ADDRESS_LOW][lane])
}

/// Lists what the lanes touch, other than private memory. Returns the lanes that are in local
/// memory.
fn cut_into_pieces<const N: usize>(
    probe: Probe,
    mask: u64,
    operands: &Operands<N>,
    pieces: &mut Vec<Piece>,
) -> u64 {
    pieces.clear();
    let mut local_lanes = 0;
    for lane in lanes_of(mask).map(|lane| lane % N) {
        let address = address_of(operands, lane);
        let is_local = probe.is_local || address >> 32 == GROUP_APERTURE >> 32;
        let mut start = if is_local { address & u64::from(u32::MAX) } else { address };
        let size = operands[operand::ITEM_AND_SIZE][lane] >> ITEM_BITS;
        let end = start.saturating_add(size.into());
        let is_nowhere = size == 0 || is_local && end > LOCAL_MEMORY_SIZE;
        if is_nowhere || address >> 32 == PRIVATE_APERTURE >> 32 {
            continue;
        }
        local_lanes |= u64::from(is_local) << lane;
        while start < end {
            let within = start % PAGE_SIZE;
            let length = (end - start).min(PAGE_SIZE - within);
            pieces.push(Piece {
                lane: lane as u8,
                is_local,
                start: within as u16,
                end: (within + length) as u16,
                page: start / PAGE_SIZE,
            });
            start += length;
        }
    }
    local_lanes
}

impl GroupChecks {
    fn arrive(&mut self, site: u32, flags: u32, wave: usize, mask: u64) {
        self.waiting |= 1 << wave;
        let known = self.arrivals.iter().position(|arrivals| arrivals.site == site);
        let index = known.unwrap_or_else(|| {
            self.arrivals.push(Arrivals { site, flags, lanes: [0; 32] });
            self.arrivals.len() - 1
        });
        self.arrivals[index].lanes[wave] |= mask;
    }

    fn open_barrier(&mut self, lanes: u32, launch: &LaunchOrder, findings: &mut FindingSet) {
        self.waiting = 0;
        let mut flags = 0;
        for arrivals in self.arrivals.drain(..) {
            flags |= arrivals.flags;
            let came: u32 = arrivals.lanes.iter().map(|mask| mask.count_ones()).sum();
            if came >= self.size {
                continue;
            }
            let has_come = |id: u32| arrivals.lanes[(id / lanes) as usize] >> (id % lanes) & 1 != 0;
            let first = |wanted: bool| WorkItem {
                group: self.number,
                local: (0..self.size).find(|&id| has_come(id) == wanted).unwrap_or(0),
            };
            findings.add(Finding {
                kind: Finding::PARTIAL_BARRIER,
                site: arrivals.site,
                item: first(true),
                other_item: first(false),
                offset: came,
                count: 1,
                ..Finding::default()
            });
        }
        self.order.pass_barrier(flags, launch);
    }
}
