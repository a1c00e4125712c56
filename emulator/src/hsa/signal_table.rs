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
use crate::device::signal::MAILBOX_OF_POLLED_SIGNAL;
use crate::device::{Gpu, Pages, signal};

const MAX_SIGNALS: u32 = 1 << 20;
const SIGNAL_BYTES: u64 = size_of::<amd_signal_t>() as u64;
/// The kernel driver's limit on a process's events. Each interrupt signal needs one.
const MAX_EVENTS: u32 = 4096;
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
pub enum SignalKind {
    /// The host may wait for it. ROCr makes such a signal an interrupt signal.
    ForHost,
    /// Only GPUs are meant to wait for it. ROCr polls such a signal.
    ForGpus,
    Doorbell,
}

/// A condition variable that costs the notifier only one load while no thread sleeps on it.
#[derive(Default)]
pub struct WaitList {
    sleepers: AtomicU32,
    lock: Mutex<()>,
    changed: Condvar,
}

impl WaitList {
    /// Wakes the sleepers to test their conditions again. The change that they are to see must have
    /// been sequentially consistent, or made under a lock that their test takes.
    pub fn notify(&self) {
        if self.sleepers.load(SeqCst) > 0 {
            // Taking the lock waits for a sleeper that is between its test and its sleep.
            drop(self.lock.lock());
            self.changed.notify_all();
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
                (None, None) => self.changed.wait(&mut guard),
                (None, Some(deadline))
                    if self.changed.wait_until(&mut guard, deadline).timed_out() =>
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
/// Every change of a value, except a silent store, ends in `wake_host`: the host calls it directly,
/// and a GPU through an interrupt. A thread that waits for one signal sleeps on one of
/// `wait_lists`, chosen by the signal's index. A thread that waits for any of several takes a
/// `Watch` on each and sleeps on `watchers`.
pub struct SignalTable {
    signals: Arc<Pages>,
    flags: Pages,
    allocator: Mutex<IndexAllocator>,
    wait_lists: [WaitList; 64],
    /// This is notified whenever a signal with a `Watch` changes.
    pub watchers: WaitList,
}

/// Which indices and events are in use.
#[derive(Default)]
struct IndexAllocator {
    /// Indices from this one on have never been used.
    used: u32,
    free: VecDeque<u32>,
    events: u32,
}

impl SignalTable {
    pub fn new(gpus: &[&Gpu]) -> Option<Self> {
        let signals = Arc::new(Pages::sparse(u64::from(MAX_SIGNALS) * SIGNAL_BYTES)?);
        for gpu in gpus {
            signals.map_into(gpu.memory());
        }
        let flags = Pages::sparse(u64::from(MAX_SIGNALS) * size_of::<u32>() as u64)?;
        let wait_lists = std::array::from_fn(|_| WaitList::default());
        Some(Self {
            signals,
            flags,
            allocator: Mutex::default(),
            wait_lists,
            watchers: WaitList::default(),
        })
    }

    pub fn create(&'static self, value: i64, kind: SignalKind) -> Status<HostSignal> {
        let mut allocator = self.allocator.lock();
        let reused =
            if allocator.free.len() > QUARANTINE { allocator.free.pop_front() } else { None };
        let index = reused.unwrap_or(allocator.used);
        if index == MAX_SIGNALS {
            return Err(HSA_STATUS_ERROR_OUT_OF_RESOURCES);
        }
        allocator.used += u32::from(reused.is_none());
        let (flags, abi_kind) = match kind {
            SignalKind::ForHost if allocator.events < MAX_EVENTS => {
                (FOR_HOST | HAS_EVENT, AMD_SIGNAL_KIND_USER)
            }
            SignalKind::ForHost => (FOR_HOST, AMD_SIGNAL_KIND_USER),
            SignalKind::ForGpus => (0, AMD_SIGNAL_KIND_USER),
            SignalKind::Doorbell => (DOORBELL, AMD_SIGNAL_KIND_DOORBELL),
        };
        allocator.events += u32::from(flags & HAS_EVENT != 0);
        let host_signal = HostSignal { table: self, index };
        // A GPU raises an interrupt only for a signal with a mailbox. This front never polls, so
        // every signal gets one.
        let signal = amd_signal_t {
            kind: abi_kind,
            value,
            event_mailbox_ptr: if flags & HAS_EVENT != 0 { 1 } else { MAILBOX_OF_POLLED_SIGNAL },
            event_id: index,
            ..Default::default()
        };
        // SAFETY: the index is within the block, and no live signal has it.
        unsafe { (host_signal.handle().handle as *mut amd_signal_t).write(signal) };
        host_signal.flags().store(LIVE | flags, SeqCst);
        Ok(host_signal)
    }

    pub fn find(&'static self, signal: hsa_signal_t) -> Status<HostSignal> {
        let offset = signal.handle.wrapping_sub(self.signals.address);
        let is_in_block = offset < self.signals.size && offset.is_multiple_of(SIGNAL_BYTES);
        if !is_in_block {
            return Err(HSA_STATUS_ERROR_INVALID_SIGNAL);
        }
        let host_signal = HostSignal { table: self, index: (offset / SIGNAL_BYTES) as u32 };
        if host_signal.has(LIVE) { Ok(host_signal) } else { Err(HSA_STATUS_ERROR_INVALID_SIGNAL) }
    }

    pub fn wake_host(&'static self, index: u32) {
        let host_signal = HostSignal { table: self, index: index % MAX_SIGNALS };
        host_signal.wait_list().notify();
        if host_signal.flags().load(SeqCst) >= WATCHER {
            self.watchers.notify();
        }
    }
}

/// One signal of the table, as the host sees it. `device::signal::Signal` is the GPU's view.
#[derive(Clone, Copy)]
pub struct HostSignal {
    table: &'static SignalTable,
    index: u32,
}

impl HostSignal {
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

    fn wait_list(self) -> &'static WaitList {
        &self.table.wait_lists[self.index as usize % self.table.wait_lists.len()]
    }

    pub fn kind(self) -> SignalKind {
        match (self.has(DOORBELL), self.has(FOR_HOST)) {
            (true, _) => SignalKind::Doorbell,
            (_, true) => SignalKind::ForHost,
            _ => SignalKind::ForGpus,
        }
    }

    /// Whether it was created when all the events were taken, so that ROCr would have to poll it.
    pub fn lacks_event(self) -> bool {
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
        self.wait_list()
            .sleep_until(|| Some(self.load()).filter(|&value| test(value)), deadline)
            .unwrap_or_else(|| self.load())
    }

    pub fn times(self) -> hsa_amd_profiling_dispatch_time_t {
        let time = |offset| self.field(offset).load(Relaxed) as u64;
        let start = time(offset_of!(amd_signal_t, start_ts));
        let end = time(offset_of!(amd_signal_t, end_ts));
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
        let mut allocator = self.table.allocator.lock();
        allocator.events -= u32::from(self.has(HAS_EVENT));
        allocator.free.push_back(self.index);
    }
}

pub struct Watch(pub HostSignal);

impl Drop for Watch {
    fn drop(&mut self) {
        let flags = self.0.flags().fetch_sub(WATCHER, SeqCst) - WATCHER;
        if flags & LIVE == 0 && flags < WATCHER {
            self.0.recycle();
        }
    }
}
