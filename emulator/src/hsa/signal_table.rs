//! Where signals live, and how the host sleeps on them.

use std::collections::VecDeque;
use std::mem::offset_of;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicI64, AtomicU32};
use std::time::Instant;

use ochre_hsa_abi::*;
use parking_lot::{Condvar, Mutex};

use super::Status;
use crate::device::{Gpu, Pages, signal};

const MOST_SIGNALS: u32 = 1 << 20;
const SIGNAL_BYTES: u64 = size_of::<amd_signal_t>() as u64;
/// The kernel driver's limit on a process's events. Each interrupt signal needs one.
const MOST_EVENTS: u32 = 4096;
/// A destroyed signal's handle is not reused until this many more have been destroyed, so that a
/// late use is noticed.
const QUARANTINE: usize = 256;

/// The bits of a signal's word of flags. From `WATCHER` up, the word counts the signal's `Watch`es.
const LIVE: u32 = 1;
const DOORBELL: u32 = 2;
const FOR_HOST: u32 = 4;
const HAS_EVENT: u32 = 8;
const TIMED_A_COPY: u32 = 16;
const WATCHER: u32 = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// The host may wait for it. ROCr makes such a signal an interrupt signal.
    ForHost,
    /// Only GPUs are meant to wait for it. ROCr polls such a signal.
    ForGpus,
    Doorbell,
}

/// A condition variable that costs the notifier only one load while no thread sleeps on it.
#[derive(Default)]
pub struct Bell {
    sleepers: AtomicU32,
    lock: Mutex<()>,
    rung: Condvar,
}

impl Bell {
    /// Wakes the sleepers to test their conditions again. The change that they are to see must have
    /// been sequentially consistent, or made under a lock that their test takes.
    pub fn ring(&self) {
        if self.sleepers.load(SeqCst) > 0 {
            // Taking the lock waits for a sleeper that is between its test and its sleep.
            drop(self.lock.lock());
            self.rung.notify_all();
        }
    }

    /// Sleeps until `test` returns something, or until the deadline.
    pub fn sleep_until<T>(
        &self,
        mut test: impl FnMut() -> Option<T>,
        deadline: Option<Instant>,
    ) -> Option<T> {
        self.sleepers.fetch_add(1, SeqCst);
        let mut guard = self.lock.lock();
        let found = loop {
            match (test(), deadline) {
                (Some(found), _) => break Some(found),
                (None, None) => self.rung.wait(&mut guard),
                (None, Some(deadline))
                    if self.rung.wait_until(&mut guard, deadline).timed_out() =>
                {
                    break test();
                }
                (None, Some(_)) => {}
            }
        };
        self.sleepers.fetch_sub(1, SeqCst);
        found
    }
}

/// All the signals of the process.
///
/// The `amd_signal_t`s are in one block that every GPU can reach, and a signal's handle is its
/// address there. Each also has a word of flags in a second block, which no GPU can reach, so a
/// kernel's stray write cannot corrupt the table.
///
/// Every change of a value ends in `wake_host`, whether the host made it or a GPU raised an
/// interrupt. A thread that waits for one signal sleeps on one of `bells`, chosen by the signal's
/// index. A thread that waits for any of several takes a `Watch` on each and sleeps on `watchers`.
pub struct SignalTable {
    signals: Arc<Pages>,
    flags: Pages,
    supply: Mutex<Supply>,
    bells: [Bell; 64],
    /// This is notified whenever a signal with a `Watch` changes.
    pub watchers: Bell,
}

/// Which indices and events are in use.
#[derive(Default)]
struct Supply {
    /// Indices from this one on have never been used.
    used: u32,
    free: VecDeque<u32>,
    events: u32,
}

impl SignalTable {
    pub fn new(gpus: &[&Gpu]) -> Option<Self> {
        let signals = Arc::new(Pages::sparse(u64::from(MOST_SIGNALS) * SIGNAL_BYTES)?);
        for gpu in gpus {
            signals.map_into(gpu.memory());
        }
        let flags = Pages::sparse(u64::from(MOST_SIGNALS) * size_of::<u32>() as u64)?;
        let bells = std::array::from_fn(|_| Bell::default());
        Some(Self { signals, flags, supply: Mutex::default(), bells, watchers: Bell::default() })
    }

    pub fn create(&'static self, value: i64, kind: Kind) -> Status<Slot> {
        let mut supply = self.supply.lock();
        let reused = if supply.free.len() > QUARANTINE { supply.free.pop_front() } else { None };
        let index = reused.unwrap_or(supply.used);
        if index == MOST_SIGNALS {
            return Err(HSA_STATUS_ERROR_OUT_OF_RESOURCES);
        }
        supply.used += u32::from(reused.is_none());
        let (flags, abi_kind) = match kind {
            Kind::ForHost if supply.events < MOST_EVENTS => {
                (FOR_HOST | HAS_EVENT, AMD_SIGNAL_KIND_USER)
            }
            Kind::ForHost => (FOR_HOST, AMD_SIGNAL_KIND_USER),
            Kind::ForGpus => (0, AMD_SIGNAL_KIND_USER),
            Kind::Doorbell => (DOORBELL, AMD_SIGNAL_KIND_DOORBELL),
        };
        supply.events += u32::from(flags & HAS_EVENT != 0);
        let slot = Slot { table: self, index };
        // A GPU raises an interrupt only for a signal with a mailbox. This front never polls, so
        // every signal gets one.
        let signal = amd_signal_t {
            kind: abi_kind,
            value,
            event_mailbox_ptr: 1,
            event_id: index,
            ..Default::default()
        };
        // SAFETY: the index is within the block, and no live signal has it.
        unsafe { (slot.handle().handle as *mut amd_signal_t).write(signal) };
        slot.flags().store(LIVE | flags, SeqCst);
        Ok(slot)
    }

    pub fn slot(&'static self, signal: hsa_signal_t) -> Status<Slot> {
        let offset = signal.handle.wrapping_sub(self.signals.address);
        let is_in_block = offset < self.signals.size && offset.is_multiple_of(SIGNAL_BYTES);
        if !is_in_block {
            return Err(HSA_STATUS_ERROR_INVALID_SIGNAL);
        }
        let slot = Slot { table: self, index: (offset / SIGNAL_BYTES) as u32 };
        if slot.has(LIVE) { Ok(slot) } else { Err(HSA_STATUS_ERROR_INVALID_SIGNAL) }
    }

    pub fn wake_host(&'static self, index: u32) {
        let slot = Slot { table: self, index: index % MOST_SIGNALS };
        slot.bell().ring();
        if slot.flags().load(SeqCst) >= WATCHER {
            self.watchers.ring();
        }
    }
}

/// One signal of the table, as the host sees it. `device::signal::Signal` is the GPU's view.
#[derive(Clone, Copy)]
pub struct Slot {
    table: &'static SignalTable,
    index: u32,
}

impl Slot {
    pub fn handle(self) -> hsa_signal_t {
        hsa_signal_t { handle: self.table.signals.address + u64::from(self.index) * SIGNAL_BYTES }
    }

    fn field(self, offset: usize) -> &'static AtomicI64 {
        // SAFETY: the offset is that of a 64-bit field, in a block that lasts as long as the
        // process.
        unsafe { AtomicI64::from_ptr((self.handle().handle as usize + offset) as _) }
    }

    fn flags(self) -> &'static AtomicU32 {
        // SAFETY: the block has a word for each index, and lasts as long as the process.
        unsafe {
            AtomicU32::from_ptr((self.table.flags.address as *mut u32).add(self.index as usize))
        }
    }

    fn has(self, flag: u32) -> bool {
        self.flags().load(Relaxed) & flag != 0
    }

    fn bell(self) -> &'static Bell {
        &self.table.bells[self.index as usize % self.table.bells.len()]
    }

    pub fn kind(self) -> Kind {
        match (self.has(DOORBELL), self.has(FOR_HOST)) {
            (true, _) => Kind::Doorbell,
            (_, true) => Kind::ForHost,
            _ => Kind::ForGpus,
        }
    }

    /// Whether it was created when all the events were taken, so that ROCr would have to poll it.
    pub fn lacks_its_event(self) -> bool {
        self.has(FOR_HOST) && !self.has(HAS_EVENT)
    }

    pub fn load(self) -> i64 {
        self.field(offset_of!(amd_signal_t, value)).load(SeqCst)
    }

    /// Stores a value. A silent store wakes no host thread. It does wake rings, since hardware
    /// polls and would see it.
    pub fn store(self, value: i64, is_silent: bool) {
        self.field(offset_of!(amd_signal_t, value)).store(value, SeqCst);
        self.announce(is_silent);
    }

    pub fn add(self, amount: i64) {
        self.field(offset_of!(amd_signal_t, value)).fetch_add(amount, SeqCst);
        self.announce(false);
    }

    fn announce(self, is_silent: bool) {
        if !is_silent {
            self.table.wake_host(self.index);
        }
        signal::wake_rings(self.handle().handle);
    }

    /// Returns the value that passed the test, or the last one.
    pub fn sleep_until(self, test: impl Fn(i64) -> bool, deadline: Option<Instant>) -> i64 {
        self.bell()
            .sleep_until(|| Some(self.load()).filter(|&value| test(value)), deadline)
            .unwrap_or_else(|| self.load())
    }

    pub fn times(self) -> hsa_amd_profiling_dispatch_time_t {
        let time = |offset| self.field(offset).load(Relaxed) as u64;
        let (start, end) =
            (time(offset_of!(amd_signal_t, start_ts)), time(offset_of!(amd_signal_t, end_ts)));
        hsa_amd_profiling_dispatch_time_t { start, end }
    }

    pub fn set_times(self, [start, end]: [u64; 2]) {
        self.field(offset_of!(amd_signal_t, start_ts)).store(start as i64, Relaxed);
        self.field(offset_of!(amd_signal_t, end_ts)).store(end as i64, Relaxed);
    }

    pub fn note_copy(self, is_profiled: bool) {
        if is_profiled {
            self.flags().fetch_or(TIMED_A_COPY, Relaxed);
        }
    }

    pub fn has_timed_a_copy(self) -> bool {
        self.has(TIMED_A_COPY)
    }

    /// Until the `Watch` is dropped, each change notifies the table's `watchers`, and the signal's
    /// index is not reused.
    pub fn watch(self) -> Watch {
        self.flags().fetch_add(WATCHER, SeqCst);
        Watch(self)
    }

    pub fn destroy(self) {
        self.field(offset_of!(amd_signal_t, kind)).store(AMD_SIGNAL_KIND_INVALID, Relaxed);
        let flags = self.flags().fetch_and(!LIVE, SeqCst);
        if flags & LIVE != 0 && flags < WATCHER {
            self.recycle();
        }
    }

    fn recycle(self) {
        let mut supply = self.table.supply.lock();
        supply.events -= u32::from(self.has(HAS_EVENT));
        supply.free.push_back(self.index);
    }
}

pub struct Watch(pub Slot);

impl Drop for Watch {
    fn drop(&mut self) {
        let flags = self.0.flags().fetch_sub(WATCHER, SeqCst) - WATCHER;
        if flags & LIVE == 0 && flags < WATCHER {
            self.0.recycle();
        }
    }
}
