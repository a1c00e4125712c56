//! One GPU, and how it fails.

use std::sync::atomic::{AtomicBool, Ordering};

use ochre_shader::{AccessKind, AddressSpace, Fault, FaultKind, MemoryFault, ShaderCore};
use parking_lot::{Mutex, RwLock, RwLockReadGuard};

use super::Board;
use super::bus::BusMeter;
use crate::settings::Settings;
use crate::strict::{Inspector, Violation};

/// The part of a kernel driver that the GPU calls. Each front implements it.
///
/// The calls come from any thread, with locks held, and must not block.
pub trait Driver: Sync {
    /// A signal with this event has changed.
    fn interrupt(&self, event_id: u32);

    /// A kernel has changed a signal, and names its event.
    fn kernel_interrupt(&self, event_id: u32) {
        self.interrupt(event_id);
    }

    /// The GPU has halted for good.
    fn memory_fault(&self, gpu: &'static Gpu, fault: MemoryFault);

    /// The GPU has been reset, and has stopped for good.
    fn was_reset(&self, gpu: &'static Gpu);

    /// Describes the kernel or the buffer at an address, in a phrase for a fault's message.
    fn describe(&self, gpu: &Gpu, address: u64) -> Option<String>;
}

/// Why a queue has stopped. All but two of these are errors that a real command processor reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QueueError {
    Dimensions,
    GroupSegment,
    Code,
    PacketFormat,
    WorkgroupSize,
    IllegalInstruction,
    Exception,
    OutOfScratch,
}

/// Something that ends a queue's work, with a sentence for the user.
pub enum Failure {
    Memory(MemoryFault, String),
    Queue(QueueError, String),
}

impl From<MemoryFault> for Failure {
    fn from(fault: MemoryFault) -> Self {
        Self::Memory(fault, fault.to_string())
    }
}

impl From<Violation> for Failure {
    fn from(violation: Violation) -> Self {
        Self::Queue(QueueError::Exception, violation.to_string())
    }
}

pub struct Gpu {
    pub board: Board,
    pub core: ShaderCore,
    pub driver: &'static dyn Driver,
    /// Whether strict mode is on. Work then starts late and out of order, and the shader core
    /// checks waits and atomics, and fills fresh registers with junk.
    pub strict: bool,
    /// The GPU has one only while counting is on.
    pub meter: Option<BusMeter>,
    pub reports_instructions: bool,
    /// Checks strict mode's rules. Only the HSA front has one, since it must see the client's
    /// calls.
    pub inspector: Option<&'static Inspector>,
    halted: AtomicBool,
    was_reset: AtomicBool,
    /// Each thread that is touching memory for this GPU holds a read lock.
    running: RwLock<()>,
}

static STARTED: Mutex<Vec<&'static Gpu>> = Mutex::new(Vec::new());

impl Gpu {
    /// A GPU lasts as long as the process.
    pub fn new(
        board: Board,
        driver: &'static dyn Driver,
        settings: &Settings,
        inspector: Option<&'static Inspector>,
    ) -> &'static Self {
        let &Settings { strict, counts, reports_instructions, .. } = settings;
        if counts {
            crate::counts::start();
        }
        let mut core = ShaderCore::new(board.processor);
        if settings.avoids_avx512 {
            core.avoid_avx512();
        }
        if let Some(store) = &settings.code_store {
            core.keep_code_in(store.clone());
        }
        core.on_interrupt(Box::leak(Box::new(move |event_id| {
            crate::counts::Count::Interrupts.add(1);
            driver.kernel_interrupt(event_id);
        })));
        core.warm_up(board.processor.wave_size);

        let gpu = Box::leak(Box::new(Self {
            board,
            core,
            driver,
            strict,
            meter: counts.then(BusMeter::default),
            reports_instructions,
            inspector,
            halted: AtomicBool::new(false),
            was_reset: AtomicBool::new(false),
            running: RwLock::new(()),
        }));
        STARTED.lock().push(gpu);
        gpu
    }

    /// The GPU at a position in the list, once a front has started it.
    pub fn started(index: usize) -> Option<&'static Self> {
        STARTED.lock().iter().copied().find(|gpu| gpu.board.index == index)
    }

    pub fn memory(&self) -> &AddressSpace {
        self.core.memory()
    }

    /// Returns a guard to hold while touching memory, or `None` if the GPU has halted. Hold it only
    /// briefly, as `wait_until_stopped` waits for it.
    pub fn enter(&self) -> Option<RwLockReadGuard<'_, ()>> {
        let guard = self.running.read_recursive();
        if self.is_halted() { None } else { Some(guard) }
    }

    pub fn is_halted(&self) -> bool {
        self.halted.load(Ordering::SeqCst)
    }

    /// Returns once a halted GPU has stopped touching memory.
    pub fn wait_until_stopped(&self) {
        drop(self.running.write());
    }

    /// As under the kernel driver, a memory fault stops every queue of the GPU, and nothing more
    /// completes.
    pub fn halt(&'static self, fault: MemoryFault, message: &str) {
        if self.halted.swap(true, Ordering::SeqCst) {
            return;
        }
        match self.driver.describe(self, fault.address) {
            Some(description) => self.report(&format!("{message}; {description}")),
            None => self.report(message),
        }
        if let Some(inspector) = self.inspector {
            inspector.disable();
        }
        self.driver.memory_fault(self, fault);
    }

    /// Stops every queue and copy for good, and tells the driver.
    pub fn reset(&'static self) {
        if self.was_reset.swap(true, Ordering::SeqCst) {
            return;
        }
        self.halted.store(true, Ordering::SeqCst);
        if let Some(inspector) = self.inspector {
            inspector.disable();
        }
        self.wait_until_stopped();
        self.driver.was_reset(self);
    }

    /// The kernel driver refuses to create, change or destroy a queue while it resets a GPU. Here
    /// that time never ends, because a client cannot know when it has.
    pub fn was_reset(&self) -> bool {
        self.was_reset.load(Ordering::SeqCst)
    }

    /// Fails work that belongs to no queue. A memory fault is the only way to tell the client.
    pub fn fail(&'static self, failure: Failure) {
        match failure {
            Failure::Memory(fault, message) => self.halt(fault, &message),
            Failure::Queue(_, message) => self.halt(
                MemoryFault { address: 0, access: AccessKind::Read, read_only: false },
                &message,
            ),
        }
    }

    pub fn report(&self, message: &str) {
        crate::report(format_args!(
            "GPU {} ({}): {message}",
            self.board.index, self.board.processor.name
        ));
    }

    /// Returns an ending for a message that names the kernel at an address, or an empty string if
    /// the driver does not know it.
    pub(super) fn describe_code(&self, code: u64) -> String {
        self.driver.describe(self, code).map_or(String::new(), |kernel| format!(", {kernel}"))
    }

    pub(super) fn explain(&self, fault: Fault, kernel_object: u64) -> Failure {
        let code = fault.location.map_or(kernel_object, |location| location.pc);
        let message = format!("{fault}{}", self.describe_code(code));
        match fault.kind {
            FaultKind::Memory(fault) => Failure::Memory(fault, message),
            FaultKind::InvalidDispatch(_) => Failure::Queue(QueueError::Code, message),
            FaultKind::IllegalInstruction(_) | FaultKind::Unmodelled(_) => {
                Failure::Queue(QueueError::IllegalInstruction, message)
            }
            FaultKind::MissingWait(_) => Violation::new("missing-waitcnt", message).into(),
            FaultKind::UncarriedAtomic(_) => Violation::new("bus-atomic", message).into(),
            _ => Failure::Queue(QueueError::Exception, message),
        }
    }
}
