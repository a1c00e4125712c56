//! The thread that runs a client's callbacks. As in ROCr, one thread runs them all.

use std::collections::VecDeque;
use std::ffi::c_void;
use std::mem;

use ochre_hsa_abi::*;
use ochre_shader::MemoryFault;
use parking_lot::Mutex;

use super::agents::Agent;
use super::runtime::Runtime;
use super::signal_table::{HostSignal, Watch};
use super::{Status, UserData, require};
use crate::device::signal::satisfies;
use crate::device::{Gpu, scheduler};

type Call = Box<dyn FnOnce() + Send>;

#[derive(Default)]
pub struct CallbackThread(Mutex<State>);

#[derive(Default)]
struct State {
    has_thread: bool,
    calls: VecDeque<Call>,
    signal_handlers: VecDeque<SignalHandler>,
    system_handlers:
        Vec<(unsafe extern "C" fn(*const hsa_amd_event_t, *mut c_void) -> hsa_status_t, UserData)>,
    has_reported_fault: bool,
    has_reported_reset: bool,
}

struct SignalHandler {
    watch: Watch,
    awaited: (hsa_signal_condition_t, i64),
    callback: unsafe extern "C" fn(i64, *mut c_void) -> bool,
    data: UserData,
}

impl CallbackThread {
    pub fn add_system_handler(
        &self,
        callback: hsa_amd_system_event_callback_t,
        data: *mut c_void,
    ) -> Status {
        self.0
            .lock()
            .system_handlers
            .push((callback.ok_or(HSA_STATUS_ERROR_INVALID_ARGUMENT)?, UserData(data)));
        Ok(())
    }

    pub fn add_signal_handler(
        &self,
        host_signal: HostSignal,
        awaited: (hsa_signal_condition_t, i64),
        callback: hsa_amd_signal_handler,
        data: *mut c_void,
    ) -> Status {
        let callback = callback.ok_or(HSA_STATUS_ERROR_INVALID_ARGUMENT)?;
        let handler =
            SignalHandler { watch: host_signal.watch(), awaited, callback, data: UserData(data) };
        require(
            self.add_work(|state| state.signal_handlers.push_back(handler)),
            HSA_STATUS_ERROR_OUT_OF_RESOURCES,
        )
    }

    pub fn call_soon(&self, call: impl FnOnce() + Send + 'static) {
        self.add_work(|state| state.calls.push_back(Box::new(call)));
    }

    /// Passes a fault to the system event handlers. Like ROCr, this reports only the first fault in
    /// a process.
    pub fn memory_fault(&self, gpu: &'static Gpu, fault: MemoryFault) {
        if mem::replace(&mut self.0.lock().has_reported_fault, true) {
            return;
        }
        let reason = if fault.read_only {
            HSA_AMD_MEMORY_FAULT_READ_ONLY
        } else {
            HSA_AMD_MEMORY_FAULT_PAGE_NOT_PRESENT
        };
        let memory_fault = hsa_amd_gpu_memory_fault_info_t {
            agent: Agent::Gpu(gpu).handle(),
            // Hardware knows only the page.
            virtual_address: fault.address & !(crate::device::PAGE - 1),
            fault_reason_mask: reason,
        };
        let info = hsa_amd_event_info_t { memory_fault };
        let event = hsa_amd_event_t { event_type: HSA_AMD_GPU_MEMORY_FAULT_EVENT, info };
        self.raise(gpu, event, "fault");
    }

    /// Passes a reset to the system event handlers. Like ROCr, this reports only the first reset in
    /// a process.
    pub fn was_reset(&self, gpu: &'static Gpu) {
        if mem::replace(&mut self.0.lock().has_reported_reset, true) {
            return;
        }
        let hw_exception = hsa_amd_gpu_hw_exception_info_t {
            agent: Agent::Gpu(gpu).handle(),
            reset_type: HSA_AMD_HW_EXCEPTION_RESET_TYPE_OTHER,
            reset_cause: HSA_AMD_HW_EXCEPTION_CAUSE_GPU_HANG,
        };
        let info = hsa_amd_event_info_t { hw_exception };
        let event = hsa_amd_event_t { event_type: HSA_AMD_GPU_HW_EXCEPTION_EVENT, info };
        self.raise(gpu, event, "reset");
    }

    fn raise(&self, gpu: &'static Gpu, event: hsa_amd_event_t, name: &'static str) {
        self.call_soon(move || {
            gpu.wait_until_stopped();
            let handlers = Runtime::started().callbacks.0.lock().system_handlers.clone();
            let mut is_handled = false;
            for (callback, data) in handlers {
                // SAFETY: the client gave this callback for this data.
                is_handled |= unsafe { callback(&event, data.get()) } == HSA_STATUS_SUCCESS;
            }
            if !is_handled {
                crate::report(format_args!(
                    "no system event handler took the {name}, \
                     so ROCr would have aborted the process"
                ));
            }
        });
    }

    pub fn clear(&self) {
        let mut state = self.0.lock();
        state.signal_handlers.clear();
        state.system_handlers.clear();
    }

    /// Adds work and wakes the thread, starting it if need be. Returns false if it could not start.
    fn add_work(&self, add: impl FnOnce(&mut State)) -> bool {
        let mut state = self.0.lock();
        add(&mut state);
        if !state.has_thread {
            state.has_thread = scheduler::spawn("events", serve);
        }
        let has_thread = state.has_thread;
        drop(state);
        Runtime::started().signals.watchers.notify();
        has_thread
    }

    /// Takes a queued call, or else a signal handler whose condition holds. A handler that returns
    /// true is registered again.
    fn next_call(&'static self) -> Option<Call> {
        let mut state = self.0.lock();
        if let Some(call) = state.calls.pop_front() {
            return Some(call);
        }
        let (index, value) =
            state.signal_handlers.iter().enumerate().find_map(|(index, handler)| {
                let (value, (condition, compare_value)) = (handler.watch.0.load(), handler.awaited);
                satisfies(value, condition, compare_value).then_some((index, value))
            })?;
        let handler = state.signal_handlers.remove(index)?;
        Some(Box::new(move || {
            // SAFETY: the client gave this callback for this data.
            if unsafe { (handler.callback)(value, handler.data.get()) } {
                self.0.lock().signal_handlers.push_back(handler);
            }
        }))
    }
}

fn serve() {
    let runtime = Runtime::started();
    while let Some(call) =
        runtime.signals.watchers.sleep_until(|| runtime.callbacks.next_call(), None)
    {
        call();
    }
}
