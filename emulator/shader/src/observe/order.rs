//! Decides whether one access happens before another, by OpenCL's rules.
//!
//! Each work-group has a *clock*, which advances at each barrier and release, and an access is
//! stamped with it. A barrier orders all that was stamped before it.
//!
//! A *release* publishes what its wave has done so far, and what barriers have ordered before it.
//! An *acquire* takes in the releases of every work-group that had made one by then. Which atomic
//! variable carried the news is not recorded. So the order here is never weaker than OpenCL's: a
//! race may be missed, but none is made up.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use ochre_analysis::buffer::WorkItem;
use ochre_analysis::probe::{ITEM_BITS, ORDERS_GLOBAL, ORDERS_LOCAL, REACHES_DEVICE};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

const MOST_WAVES: usize = 32;

/// Who made an access, when, where in the source, and of what kind.
#[derive(Clone, Copy, Default)]
pub struct Stamp {
    /// One more than the work-group's number, so that zero is no access.
    group: u32,
    clock: u32,
    /// The local id, then the flags, then the site.
    details: u32,
}

impl Stamp {
    pub const WRITES: u32 = 1 << ITEM_BITS;
    pub const IS_ATOMIC: u32 = 2 << ITEM_BITS;
    pub const REACHES_DEVICE: u32 = 4 << ITEM_BITS;
    const SITE_SHIFT: u32 = ITEM_BITS + 4;

    pub fn has(self, flag: u32) -> bool {
        self.details & flag != 0
    }

    pub fn site(self) -> u32 {
        self.details >> Self::SITE_SHIFT
    }

    fn local_id(self) -> u32 {
        self.details % (1 << ITEM_BITS)
    }

    pub fn item(self) -> WorkItem {
        WorkItem { group: self.group.wrapping_sub(1), local: self.local_id() }
    }

    pub fn shares_group_with(self, other: Self) -> bool {
        self.group == other.group
    }

    pub fn exists(self) -> bool {
        self.group != 0
    }
}

/// A value for each of the two scopes that matter here.
#[derive(Clone, Copy, Default)]
struct Scopes<T> {
    group: T,
    device: T,
}

/// A value for local memory and one for global memory.
#[derive(Clone, Copy, Default)]
struct Spaces([u32; 2]);

impl Spaces {
    fn advance(&mut self, flags: u32, clock: u32) {
        for (entry, flag) in self.0.iter_mut().zip([ORDERS_LOCAL, ORDERS_GLOBAL]) {
            if flags & flag != 0 {
                *entry = clock;
            }
        }
    }

    fn of(self, is_local: bool) -> u32 {
        self.0[usize::from(!is_local)]
    }
}

/// The clocks before which accesses are covered: any work-item's, and the wave's own.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Coverage {
    group: u32,
    wave: u32,
}

/// What one work-group has published at one scope.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Published {
    /// The launch's time at its first release, or 0.
    since: u64,
    group: u32,
    waves: [u32; MOST_WAVES],
}

impl Published {
    fn add(&mut self, wave: usize, coverage: Coverage) {
        self.group = self.group.max(coverage.group);
        self.waves[wave] = self.waves[wave].max(coverage.wave);
    }

    fn covers(&self, earlier: Stamp, lanes: u32, acquired_at: u64) -> bool {
        let clock = self.group.max(self.waves[(earlier.local_id() / lanes) as usize]);
        // The atomic that follows a fence is the very one that the acquiring side has seen.
        (1..=acquired_at).contains(&self.since)
            && (earlier.clock < clock || earlier.has(Stamp::IS_ATOMIC))
    }
}

/// What the work-groups of a launch have published to one another.
#[derive(Default)]
pub struct LaunchOrder {
    /// Counts first releases.
    time: AtomicU64,
    published: Mutex<FxHashMap<u32, Published>>,
}

#[derive(Clone, Copy, Default)]
struct WaveOrder {
    /// The clocks of its last sub-group barriers.
    ordered: Spaces,
    /// What its next atomic write publishes.
    fenced: Scopes<Coverage>,
    /// A fence acquires only after an atomic.
    has_used_atomic: Scopes<bool>,
    /// The launch's time at its last acquire.
    acquired: Scopes<u64>,
}

#[derive(Default)]
pub struct GroupOrder {
    group: u32,
    lanes: u32,
    clock: u32,
    /// The clocks of the last barriers.
    ordered: Spaces,
    waves: Vec<WaveOrder>,
    published: Scopes<Published>,
    /// What releases within the group pass on of their waves' acquires from other groups.
    passed_on: u64,
    has_fenced_device: bool,
}

impl GroupOrder {
    pub fn restart(&mut self, group: u32, size: u32, lanes: u32) {
        let mut waves = std::mem::take(&mut self.waves);
        waves.clear();
        waves.resize(size.div_ceil(lanes) as usize, WaveOrder::default());
        *self = Self { group: group.wrapping_add(1), lanes, waves, ..Self::default() };
    }

    fn tick(&mut self) -> u32 {
        self.clock = self.clock.saturating_add(1);
        self.clock
    }

    pub fn stamp(&self, local_id: u32, flags: u32, site: u32) -> Stamp {
        let details = local_id | flags | site << Stamp::SITE_SHIFT;
        Stamp { group: self.group, clock: self.clock, details }
    }

    pub fn pass_sub_group_barrier(&mut self, wave: usize, flags: u32) {
        let clock = self.tick();
        self.waves[wave].ordered.advance(flags, clock);
    }

    /// The waves share all that any of them has acquired or fenced.
    pub fn pass_barrier(&mut self, flags: u32, launch: &LaunchOrder) {
        let clock = self.tick();
        self.ordered.advance(flags, clock);
        let mut acquired = Scopes::<u64>::default();
        for wave in 0..self.waves.len() {
            // OpenCL 1 has no acquire, and its programs rely on a barrier after the atomic.
            self.acquire(wave, true, launch);
            acquired.group = acquired.group.max(self.waves[wave].acquired.group);
            acquired.device = acquired.device.max(self.waves[wave].acquired.device);
        }
        let fences = std::mem::take(&mut self.has_fenced_device) || flags & REACHES_DEVICE != 0;
        for wave in &mut self.waves {
            wave.acquired = acquired;
            if fences {
                wave.fenced.device = Coverage { group: clock, wave: clock };
            }
        }
    }

    /// The releasing half of a fence or of an atomic.
    pub fn fence(&mut self, wave: usize, reaches_device: bool) {
        let coverage =
            Coverage { group: self.ordered.0[0].max(self.ordered.0[1]), wave: self.tick() };
        self.waves[wave].fenced.group = coverage;
        if reaches_device {
            self.waves[wave].fenced.device = coverage;
            self.has_fenced_device = true;
        }
    }

    pub fn acquire(&mut self, wave: usize, reaches_device: bool, launch: &LaunchOrder) {
        let wave = &mut self.waves[wave];
        if std::mem::take(&mut wave.has_used_atomic.group) {
            wave.acquired.group = launch.time.load(SeqCst);
            wave.acquired.device = wave.acquired.device.max(self.passed_on);
        }
        if reaches_device && std::mem::take(&mut wave.has_used_atomic.device) {
            wave.acquired.device = launch.time.load(SeqCst);
        }
    }

    /// An atomic that writes publishes what the wave's fences cover.
    pub fn use_atomic(&mut self, wave: usize, atomic: Stamp, launch: &LaunchOrder) {
        let reaches_device = atomic.has(Stamp::REACHES_DEVICE);
        let state = &mut self.waves[wave];
        state.has_used_atomic.group = true;
        state.has_used_atomic.device |= reaches_device;
        let WaveOrder { fenced, acquired, .. } = *state;
        if !atomic.has(Stamp::WRITES) {
            return;
        }
        let publish = |published: &mut Published, coverage| {
            if published.since == 0 {
                published.since = launch.time.fetch_add(1, SeqCst) + 1;
            }
            published.add(wave, coverage);
        };
        if fenced.group != Coverage::default() {
            publish(&mut self.published.group, fenced.group);
            self.passed_on = self.passed_on.max(acquired.device);
        }
        if reaches_device && fenced.device != Coverage::default() {
            let Scopes { group: inner, device: outer } = &mut self.published;
            let before = *outer;
            publish(outer, fenced.device);
            if acquired.group != 0 {
                for (other, &clock) in inner.waves.iter().enumerate() {
                    outer.add(other, Coverage { group: inner.group, wave: clock });
                }
            }
            if *outer != before {
                launch.published.lock().insert(self.group, *outer);
            }
        }
    }

    /// How things look to one wave, in one kind of memory.
    pub fn view<'a>(&'a self, wave: usize, is_local: bool, launch: &'a LaunchOrder) -> View<'a> {
        View {
            group: self,
            launch,
            is_local,
            wave: wave as u32,
            group_ordered: self.ordered.of(is_local),
            wave_ordered: self.waves[wave].ordered.of(is_local),
            acquired: self.waves[wave].acquired,
        }
    }
}

pub struct View<'a> {
    group: &'a GroupOrder,
    launch: &'a LaunchOrder,
    pub is_local: bool,
    wave: u32,
    group_ordered: u32,
    wave_ordered: u32,
    acquired: Scopes<u64>,
}

impl View<'_> {
    /// Records of local memory are not cleared between work-groups, so the others' must be ignored.
    #[inline(always)]
    pub fn counts(&self, stamp: Stamp) -> bool {
        if self.is_local { stamp.group == self.group.group } else { stamp.exists() }
    }

    /// Whether the work-item's own order, or a barrier, puts `earlier` before `now`.
    #[inline(always)]
    pub fn is_plainly_before(&self, earlier: Stamp, now: Stamp) -> bool {
        earlier.group == now.group
            && (earlier.clock < self.group_ordered || earlier.local_id() == now.local_id())
    }

    #[inline(always)]
    pub fn races(&self, earlier: Stamp, now: Stamp) -> bool {
        (earlier.details | now.details) & Stamp::WRITES != 0
            && self.counts(earlier)
            && !self.is_plainly_before(earlier, now)
            && !self.is_excused(earlier, now)
    }

    fn is_excused(&self, earlier: Stamp, now: Stamp) -> bool {
        let both = |flag| earlier.has(flag) && now.has(flag);
        let lanes = self.group.lanes;
        if earlier.group == now.group {
            let Scopes { group, device } = &self.group.published;
            return both(Stamp::IS_ATOMIC)
                || earlier.clock < self.wave_ordered && earlier.local_id() / lanes == self.wave
                || group.covers(earlier, lanes, self.acquired.group)
                || device.covers(earlier, lanes, self.acquired.group);
        }
        let is_published = || {
            let published = self.launch.published.lock();
            published
                .get(&earlier.group)
                .is_some_and(|published| published.covers(earlier, lanes, self.acquired.device))
        };
        both(Stamp::IS_ATOMIC) && both(Stamp::REACHES_DEVICE)
            || self.acquired.device != 0 && is_published()
    }
}
