//! The HSA front's state, and its implementation of the GPUs' `Driver`.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use ochre_hsa_abi::*;
use ochre_shader::MemoryFault;

use super::blocks::MemoryBlocks;
use super::callbacks::CallbackThread;
use super::copies::Engines;
use super::executables::Executables;
use super::queues::Queues;
use super::signal_table::SignalTable;
use super::{Status, require};
use crate::device::{Driver, Gpu};
use crate::settings::Settings;
use crate::strict::{CallCheck, Inspector, Violation};

pub struct Runtime {
    pub gpus: Vec<&'static Gpu>,
    pub inspector: Option<&'static Inspector>,
    pub blocks: MemoryBlocks,
    pub engines: Vec<Engines>,
    pub signals: SignalTable,
    pub callbacks: CallbackThread,
    pub queues: Queues,
    pub executables: Executables,
    pub copies_are_profiled: AtomicBool,
}

static RUNTIME: OnceLock<Status<Runtime>> = OnceLock::new();
static REFERENCES: AtomicU32 = AtomicU32::new(0);

impl Runtime {
    /// The runtime, if `hsa_init` has been called more often than `hsa_shut_down`.
    pub fn get() -> Status<&'static Self> {
        require(REFERENCES.load(Ordering::Relaxed) > 0, HSA_STATUS_ERROR_NOT_INITIALIZED)?;
        Ok(Self::started())
    }

    /// The runtime, even after `hsa_shut_down`. This is for callers that hold one of its objects,
    /// which proves that it was once initialised.
    pub fn started() -> &'static Self {
        RUNTIME.get().and_then(|runtime| runtime.as_ref().ok()).expect("hsa_init was called")
    }

    pub fn open() -> Status {
        RUNTIME.get_or_init(Self::new).as_ref().map_err(|status| *status)?;
        REFERENCES.fetch_add(1, Ordering::SeqCst);
        Ok(())
    }

    pub fn close() -> Status {
        let released = REFERENCES
            .fetch_update(Ordering::SeqCst, Ordering::SeqCst, |count| count.checked_sub(1));
        if released.map_err(|_| HSA_STATUS_ERROR_NOT_INITIALIZED)? == 1 {
            let runtime = Self::started();
            runtime.queues.clear(runtime);
            runtime.callbacks.clear();
            runtime.executables.clear();
            runtime.blocks.clear(runtime);
        }
        Ok(())
    }

    fn new() -> Status<Self> {
        let settings = match Settings::for_hsa_front() {
            Ok(settings) => settings,
            Err(why) => {
                crate::report(why);
                return Err(HSA_STATUS_ERROR);
            }
        };
        let inspector =
            settings.strict.then(|| &*Box::leak(Box::new(Inspector::new(settings.boards.len()))));
        let gpus: Vec<_> = settings
            .boards
            .iter()
            .map(|&board| Gpu::new(board, &Front, &settings, inspector))
            .collect();
        crate::device::scheduler::start_first_worker();
        // AMD's runtime has threads that take signals, and this front has none. Everything else
        // works without the watch, so a failure to start it is no error.
        let _ = ochre_guest::termination::watch();
        Ok(Self {
            inspector,
            blocks: MemoryBlocks::default(),
            engines: gpus.iter().map(|gpu| Engines::new(gpu)).collect(),
            signals: SignalTable::new(&gpus).ok_or(HSA_STATUS_ERROR_OUT_OF_RESOURCES)?,
            callbacks: CallbackThread::default(),
            queues: Queues::default(),
            executables: Executables::default(),
            copies_are_profiled: AtomicBool::new(false),
            gpus,
        })
    }

    pub fn is_strict(&self) -> bool {
        self.inspector.is_some()
    }

    /// Reports a mistake that belongs to no particular GPU. In strict mode it halts the first GPU,
    /// so that the client hears of it.
    pub fn report_violation(&self, rule: &'static str, detail: String) {
        match self.gpus.first().filter(|_| self.is_strict()) {
            Some(gpu) => gpu.fail(Violation::new(rule, detail).into()),
            None => crate::report(detail),
        }
    }

    /// In strict mode, checks one of the client's calls. A violation halts the GPU whose work it
    /// affects.
    pub fn inspect(&self, check: impl FnOnce(&Inspector) -> CallCheck) {
        if let Some(inspector) = self.inspector
            && let Err((gpu, violation)) = check(inspector)
        {
            gpu.fail(violation.into());
        }
    }
}

struct Front;

impl Driver for Front {
    fn interrupt(&self, event_id: u32) {
        Runtime::started().signals.wake_host(event_id);
    }

    fn memory_fault(&self, gpu: &'static Gpu, fault: MemoryFault) {
        Runtime::started().callbacks.memory_fault(gpu, fault);
    }

    fn was_reset(&self, gpu: &'static Gpu) {
        Runtime::started().callbacks.was_reset(gpu);
    }

    fn describe(&self, gpu: &Gpu, address: u64) -> Option<String> {
        Runtime::started().blocks.describe(gpu, address)
    }
}
