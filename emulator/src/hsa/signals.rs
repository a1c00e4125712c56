//! The signal functions. Every memory order is sequentially consistent here.

use std::collections::HashSet;
use std::ffi::c_void;
use std::hint;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use ochre_hsa_abi::*;

use super::agents::Agent;
use super::runtime::Runtime;
use super::signal_table::{HostSignal, SignalKind};
use super::{Out, Status, list, require};
use crate::device::scheduler;
use crate::device::signal::satisfies;

pub use self::{
    add as hsa_signal_add_relaxed, add as hsa_signal_add_screlease,
    add as hsa_signal_add_scacq_screl, load as hsa_signal_load_relaxed,
    load as hsa_signal_load_scacquire, silent_store as hsa_signal_silent_store_relaxed,
    silent_store as hsa_signal_silent_store_screlease, store as hsa_signal_store_relaxed,
    store as hsa_signal_store_screlease, subtract as hsa_signal_subtract_relaxed,
    subtract as hsa_signal_subtract_screlease, subtract as hsa_signal_subtract_scacq_screl,
    wait as hsa_signal_wait_relaxed, wait as hsa_signal_wait_scacquire,
};

/// How long a wait spins, and runs the GPU's tasks, before it sleeps. ROCr's blocked waits spin for
/// as long.
const LONGEST_SPIN: Duration = Duration::from_micros(200);

/// # Safety
/// As for [`hsa_amd_signal_create`].
pub unsafe fn hsa_signal_create(
    value: i64,
    count: u32,
    consumers: *const hsa_agent_t,
    signal: *mut hsa_signal_t,
) -> Status {
    // SAFETY: `consumers` and `signal` are passed on unchanged, under the same contract.
    unsafe { hsa_amd_signal_create(value, count, consumers, 0, signal) }
}

/// # Safety
/// Unless they are null, `consumers` must point to `count` agents and `signal` must be valid to
/// write.
pub unsafe fn hsa_amd_signal_create(
    value: i64,
    count: u32,
    consumers: *const hsa_agent_t,
    attributes: u64,
    signal: *mut hsa_signal_t,
) -> Status {
    let runtime = Runtime::get()?;
    // SAFETY: `signal` is null or valid to write, and `consumers` null or `count` long.
    let (out, consumers) = unsafe {
        (Out::new(signal)?, if count == 0 { &[] } else { list(consumers, count as usize)? })
    };
    require(
        HashSet::<_>::from_iter(consumers).len() == consumers.len(),
        HSA_STATUS_ERROR_INVALID_ARGUMENT,
    )?;
    let is_polled = attributes & u64::from(HSA_AMD_SIGNAL_AMD_GPU_ONLY | HSA_AMD_SIGNAL_IPC) != 0
        || !(consumers.is_empty() || consumers.contains(&Agent::Cpu.handle()));
    out.set(
        runtime
            .signals
            .create(value, if is_polled { SignalKind::ForGpus } else { SignalKind::ForHost })?
            .handle(),
    )
}

pub fn hsa_signal_destroy(signal: hsa_signal_t) -> Status {
    let runtime = Runtime::get()?;
    require(signal.handle != 0, HSA_STATUS_ERROR_INVALID_ARGUMENT)?;
    let host_signal = runtime.signals.find(signal)?;
    require(host_signal.kind() != SignalKind::Doorbell, HSA_STATUS_ERROR_INVALID_SIGNAL)?;
    runtime.inspect(|inspector| inspector.destroying_signal(signal.handle));
    host_signal.destroy();
    Ok(())
}

/// Finds a signal for a function that has no status to return, and reports a bad handle. ROCr would
/// use whatever memory the handle points to.
fn live(signal: hsa_signal_t) -> Option<HostSignal> {
    let runtime = Runtime::started();
    let host_signal = runtime.signals.find(signal).ok();
    if host_signal.is_none() {
        runtime.report_violation(
            "signal-freed",
            format!("the host used {:#x}, which is not a signal", signal.handle),
        );
    }
    host_signal
}

pub fn load(signal: hsa_signal_t) -> i64 {
    live(signal).map_or(-1, HostSignal::load)
}

pub fn store(signal: hsa_signal_t, value: i64) {
    set(signal, value, false);
}

pub fn silent_store(signal: hsa_signal_t, value: i64) {
    set(signal, value, true);
}

fn set(signal: hsa_signal_t, value: i64, is_silent: bool) {
    let (runtime, Some(host_signal)) = (Runtime::started(), live(signal)) else { return };
    if host_signal.kind() == SignalKind::Doorbell {
        return runtime.queues.ring_doorbell(signal, value as u64);
    }
    runtime.inspect(|inspector| {
        inspector.changing_signal(signal.handle, host_signal.load(), value, true)
    });
    host_signal.store(value, is_silent);
}

pub fn add(signal: hsa_signal_t, amount: i64) {
    let Some(host_signal) = live(signal) else { return };
    Runtime::started().inspect(|inspector| {
        let old = host_signal.load();
        inspector.changing_signal(signal.handle, old, old.wrapping_add(amount), false)
    });
    host_signal.add(amount);
}

pub fn subtract(signal: hsa_signal_t, amount: i64) {
    add(signal, amount.wrapping_neg());
}

fn check_has_event(runtime: &Runtime, host_signal: HostSignal) {
    if runtime.is_strict() && host_signal.lacks_event() {
        let detail =
            "the host sleeps on a signal that was made when all 4096 interrupts were taken";
        runtime.report_violation("interrupt-signals", detail.into());
    }
}

/// When a wait should end. HSA allows a wait to return early, so in strict mode every other one
/// does.
fn deadline(runtime: &Runtime, start: Instant, ticks: u64) -> Option<Instant> {
    static WAITS: AtomicU32 = AtomicU32::new(0);
    let is_cut_short =
        runtime.is_strict() && WAITS.fetch_add(1, Ordering::Relaxed).is_multiple_of(2);
    if is_cut_short {
        Some(start)
    } else {
        (ticks < i64::MAX as u64).then(|| start + Duration::from_nanos(ticks))
    }
}

pub fn wait(
    signal: hsa_signal_t,
    condition: hsa_signal_condition_t,
    compare_value: i64,
    timeout: u64,
    state: hsa_wait_state_t,
) -> i64 {
    let (runtime, Some(host_signal)) = (Runtime::started(), live(signal)) else { return -1 };
    let test = |value| satisfies(value, condition, compare_value);
    let mut value = host_signal.load();
    if test(value) {
        return value;
    }
    let start = Instant::now();
    let deadline = deadline(runtime, start, timeout);
    if state == HSA_WAIT_STATE_BLOCKED {
        check_has_event(runtime, host_signal);
    }
    let end = deadline.into_iter().fold(start + LONGEST_SPIN, Instant::min);
    while !runtime.is_strict()
        && !test(value)
        && Instant::now() < end
        && (scheduler::run_waiting_task() || scheduler::has_spare_core())
    {
        hint::spin_loop();
        value = host_signal.load();
    }
    if test(value) || deadline.is_some_and(|deadline| deadline <= Instant::now()) {
        return value;
    }
    scheduler::run_tasks_if_no_workers();
    host_signal.sleep_until(test, deadline)
}

/// # Safety
/// Unless they are null, `signals`, `conditions` and `values` must each point to `count` items, and
/// `satisfying_value` must be valid to write.
pub unsafe fn hsa_amd_signal_wait_any(
    count: u32,
    signals: *mut hsa_signal_t,
    conditions: *mut hsa_signal_condition_t,
    values: *mut i64,
    timeout: u64,
    _state: hsa_wait_state_t,
    satisfying_value: *mut i64,
) -> u32 {
    let (runtime, count) = (Runtime::started(), count as usize);
    // SAFETY: each of the three is null or points to `count` items.
    let lists = unsafe { (list(signals, count), list(conditions, count), list(values, count)) };
    let (Ok(signals), Ok(conditions), Ok(values)) = lists else { return u32::MAX };
    let watches: Option<Vec<_>> =
        signals.iter().map(|&signal| live(signal).map(HostSignal::watch)).collect();
    let Some(watches) = watches else { return u32::MAX };
    for watch in &watches {
        check_has_event(runtime, watch.0);
    }
    let first_satisfied = || {
        let mut now = watches.iter().map(|watch| watch.0.load()).enumerate();
        now.find(|&(index, value)| satisfies(value, conditions[index], values[index]))
    };
    let found = runtime
        .signals
        .watchers
        .sleep_until(first_satisfied, deadline(runtime, Instant::now(), timeout));
    let Some((index, value)) = found else { return u32::MAX };
    // SAFETY: `satisfying_value` is null or valid to write.
    if let Ok(out) = unsafe { Out::new(satisfying_value) } {
        let _ = out.set(value);
    }
    index as u32
}

pub fn hsa_amd_signal_async_handler(
    signal: hsa_signal_t,
    condition: hsa_signal_condition_t,
    value: i64,
    handler: hsa_amd_signal_handler,
    data: *mut c_void,
) -> Status {
    let runtime = Runtime::get()?;
    let host_signal = runtime.signals.find(signal)?;
    require(host_signal.kind() == SignalKind::ForHost, HSA_STATUS_ERROR_INVALID_SIGNAL)?;
    check_has_event(runtime, host_signal);
    runtime.callbacks.add_signal_handler(host_signal, (condition, value), handler, data)
}

/// # Safety
/// `time` must be null or valid to write.
pub unsafe fn hsa_amd_profiling_get_dispatch_time(
    agent: hsa_agent_t,
    signal: hsa_signal_t,
    time: *mut hsa_amd_profiling_dispatch_time_t,
) -> Status {
    let runtime = Runtime::get()?;
    // SAFETY: `time` is null or valid to write.
    let out = unsafe { Out::new(time) }?;
    Agent::gpu_from_handle(runtime, agent)?;
    out.set(runtime.signals.find(signal)?.times())
}
