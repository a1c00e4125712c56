//! Signals as the GPU sees them, and the rings that are waiting for one.

use std::mem::offset_of;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI64};

use ochre_hsa_abi::*;
use ochre_shader::MemoryFault;
use parking_lot::Mutex;

use super::scheduler::{self, AnyTask, Task};
use super::{AtomicView, Gpu, now};
use crate::counts::Count;

/// Marks a signal that ROCr would poll. The driver hears of its changes, but they do not count as
/// interrupts.
pub const MAILBOX_OF_POLLED_SIGNAL: u64 = u64::MAX;

/// An `amd_signal_t` in GPU memory.
///
/// Hardware polls the signals that its rings wait for. To use no CPU while idle, the emulator
/// *parks* a waiting ring instead: it lists the ring in `PARKED` with the signal's address. Whoever
/// changes a signal then calls `wake_rings`, which submits the rings that are parked on it.
///
/// No wake-up is lost, because a ring reads the value again after it has parked, and both sides use
/// sequentially consistent operations. Either the ring sees the new value, or the writer sees the
/// parked ring. ROCr changes signals without telling the emulator, so the KFD front calls
/// `poll_rings` instead.
pub struct Signal {
    gpu: &'static Gpu,
    address: u64,
    fields: AtomicView,
}

impl Signal {
    pub fn open(gpu: &'static Gpu, address: u64) -> Result<Self, MemoryFault> {
        Ok(Self {
            gpu,
            address,
            fields: AtomicView::open(gpu.memory(), address, size_of::<amd_signal_t>())?,
        })
    }

    pub fn value(&self) -> &AtomicI64 {
        self.fields.i64(offset_of!(amd_signal_t, value))
    }

    /// Says whether the value passes a test. If not, `waiter` is run again when the value changes.
    pub fn passes_or_park(&self, test: impl Fn(i64) -> bool, waiter: &Arc<impl Task>) -> bool {
        if test(self.value().load(SeqCst)) {
            return true;
        }
        park(self.address, waiter.clone());
        test(self.value().load(SeqCst))
    }

    /// Decrements the signal for a finished operation. A profiled operation gives the time at which
    /// it `started`, and gets its timestamps stored first.
    pub fn complete(&self, started: Option<u64>) {
        if let Some(started) = started {
            self.fields.u64(offset_of!(amd_signal_t, start_ts)).store(started, Relaxed);
            self.fields.u64(offset_of!(amd_signal_t, end_ts)).store(now(), Relaxed);
        }
        self.change(|value| _ = value.fetch_sub(1, SeqCst));
    }

    /// Changes the value, and tells the host and the waiting rings.
    pub fn change(&self, change: impl FnOnce(&AtomicI64)) {
        // These are read first, because the client may destroy the signal as soon as its value
        // changes.
        let mailbox = self.fields.u64(offset_of!(amd_signal_t, event_mailbox_ptr)).load(Relaxed);
        let event_id = self.fields.u32(offset_of!(amd_signal_t, event_id)).load(Relaxed);
        Count::Interrupts.add((mailbox != 0 && mailbox != MAILBOX_OF_POLLED_SIGNAL).into());
        change(self.value());
        if mailbox != 0 {
            self.gpu.driver.interrupt(event_id);
        }
        wake_rings(self.address);
    }
}

/// The completion signal that a queue used last, with the address space's epoch at that time. The
/// next signal is usually in the same mapping, and then needs no look-up in the page table.
#[derive(Default)]
pub struct LastSignal(Option<(u64, Signal)>);

impl LastSignal {
    pub fn open(&mut self, gpu: &'static Gpu, address: u64) -> Result<&Signal, MemoryFault> {
        let epoch = gpu.memory().epoch();
        let signal = if let Some((last_epoch, mut last)) = self.0.take()
            && last_epoch == epoch
            && last.fields.move_to(address)
        {
            Signal { address, ..last }
        } else {
            Signal::open(gpu, address)?
        };
        let (_, signal) = self.0.insert((epoch, signal));
        Ok(signal)
    }
}

pub fn satisfies(value: i64, condition: hsa_signal_condition_t, compare_value: i64) -> bool {
    match condition {
        HSA_SIGNAL_CONDITION_EQ => value == compare_value,
        HSA_SIGNAL_CONDITION_NE => value != compare_value,
        HSA_SIGNAL_CONDITION_LT => value < compare_value,
        _ => value >= compare_value,
    }
}

/// The waiting rings, each with the address of the signal that it waits for.
static PARKED: Mutex<Vec<(u64, Arc<dyn AnyTask>)>> = Mutex::new(Vec::new());
static ANY_PARKED: AtomicBool = AtomicBool::new(false);

fn park(address: u64, waiter: Arc<dyn AnyTask>) {
    let mut parked = PARKED.lock();
    if !parked.iter().any(|(other, task)| *other == address && Arc::ptr_eq(task, &waiter)) {
        parked.push((address, waiter));
    }
    ANY_PARKED.store(true, SeqCst);
}

fn unpark(chosen: impl Fn(u64, &Arc<dyn AnyTask>) -> bool) -> Vec<Arc<dyn AnyTask>> {
    let mut parked = PARKED.lock();
    let tasks = parked
        .extract_if(.., |(address, task)| chosen(*address, task))
        .map(|(_, task)| task)
        .collect();
    ANY_PARKED.store(!parked.is_empty(), SeqCst);
    tasks
}

/// Submits the rings that wait for the signal at `address`. Call it after each change of the value,
/// which must be sequentially consistent.
pub fn wake_rings(address: u64) {
    if ANY_PARKED.load(SeqCst) {
        for task in unpark(|awaited, _| awaited == address) {
            scheduler::submit(task, 1);
        }
    }
}

/// Runs every waiting ring, for a front that is not told when a signal changes.
pub fn poll_rings() {
    if ANY_PARKED.load(SeqCst) {
        for task in unpark(|_, _| true) {
            task.run_here();
        }
    }
}

pub(super) fn forget(waiter: &dyn AnyTask) {
    unpark(|_, task| std::ptr::addr_eq(Arc::as_ptr(task), waiter));
}
