//! Completion signals.

use std::ptr;
use std::time::Duration;

use ochre_hsa_abi::*;

use crate::runtime::call;
use crate::{Agent, Result, Runtime};

/// A counter that a GPU decrements. Its owner keeps it until no packet or copy names it.
pub struct Signal {
    pub(crate) runtime: &'static Runtime,
    pub(crate) handle: hsa_signal_t,
}

impl Signal {
    /// Takes one of the process's 4,096 interrupt events, so signals should be pooled.
    pub fn new(runtime: &'static Runtime) -> Result<Self> {
        let mut handle = hsa_signal_t::default();
        // SAFETY: `handle` is a place for the result. No consumer list lets any agent wait.
        unsafe { call!(runtime, hsa_signal_create(0, 0, ptr::null(), &mut handle)) }?;
        Ok(Self { runtime, handle })
    }

    pub fn value(&self) -> i64 {
        // SAFETY: the handle is live.
        unsafe { (self.runtime.functions.hsa_signal_load_scacquire)(self.handle) }
    }

    /// Sets the value and wakes nobody, which saves a system call.
    pub fn reset(&self, value: i64) {
        // SAFETY: the handle is live.
        unsafe { (self.runtime.functions.hsa_signal_silent_store_relaxed)(self.handle, value) }
    }

    /// Sets the value and wakes whoever waits.
    pub fn store(&self, value: i64) {
        // SAFETY: the handle is live.
        unsafe { (self.runtime.functions.hsa_signal_store_screlease)(self.handle, value) }
    }

    /// Spins briefly, then sleeps until the value is below 1. It may return early; the result is
    /// the value seen.
    pub fn wait(&self, limit: Duration) -> i64 {
        let wait = self.runtime.functions.hsa_signal_wait_scacquire;
        // SAFETY: the handle is live.
        unsafe {
            wait(
                self.handle,
                HSA_SIGNAL_CONDITION_LT,
                1,
                self.runtime.ticks(limit),
                HSA_WAIT_STATE_BLOCKED,
            )
        }
    }

    /// When the packet that completed this signal started and ended, on the clock of
    /// [`Runtime::now`].
    pub fn packet_times(&self, gpu: Agent) -> Result<[u64; 2]> {
        let mut time = hsa_amd_profiling_dispatch_time_t::default();
        // SAFETY: the handles are live, and `time` is a place for the result.
        unsafe {
            call!(
                self.runtime,
                hsa_amd_profiling_get_dispatch_time(gpu.handle, self.handle, &mut time)
            )
        }?;
        Ok([time.start, time.end].map(|ticks| self.runtime.nanoseconds(ticks)))
    }

    /// The same for a DMA copy that was started after [`Runtime::time_copies`].
    pub fn copy_times(&self) -> Result<[u64; 2]> {
        let mut time = hsa_amd_profiling_async_copy_time_t::default();
        // SAFETY: the handle is live, and `time` is a place for the result.
        unsafe {
            call!(self.runtime, hsa_amd_profiling_get_async_copy_time(self.handle, &mut time))
        }?;
        Ok([time.start, time.end].map(|ticks| self.runtime.nanoseconds(ticks)))
    }
}

impl Runtime {
    /// Has DMA engines record when each copy starts and ends, from now on.
    pub fn time_copies(&self) -> Result<()> {
        // SAFETY: this only sets a flag.
        unsafe { call!(self, hsa_amd_profiling_async_copy_enable(true)) }
    }
}

impl Drop for Signal {
    fn drop(&mut self) {
        // SAFETY: the handle is live, and nobody borrows it.
        unsafe { (self.runtime.functions.hsa_signal_destroy)(self.handle) };
    }
}
