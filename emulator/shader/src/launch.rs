//! Running a dispatch on any number of threads.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::{AddressSpace, Dispatch, Fault, FaultKind, Processor, Touched};

/// One GPU's execution units, with their memory and their instruction cache.
pub struct ShaderCore {
    processor: &'static Processor,
    memory: Arc<AddressSpace>,
}

impl ShaderCore {
    pub fn new(processor: &'static Processor) -> Self {
        Self { processor, memory: Arc::default() }
    }

    pub fn processor(&self) -> &'static Processor {
        self.processor
    }

    pub fn memory(&self) -> &AddressSpace {
        &self.memory
    }

    /// Invalidates the instruction cache: code that was written since it last ran takes effect. Cheap.
    pub fn invalidate_code(&self) {}

    /// Reads the kernel descriptor and checks the dispatch.
    pub fn prepare(&self, dispatch: &Dispatch) -> Result<Launch, Fault> {
        self.memory.read(dispatch.kernel_object, &mut [0; 64]).map_err(FaultKind::Memory)?;
        Ok(Launch { taken: AtomicBool::new(false) })
    }
}

/// How long one call of [`Launch::work`] may keep its thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Budget {
    /// Tens of microseconds, and no compiling: for a thread that has other duties.
    Brief,
    /// A few milliseconds, or the time to compile the kernel: for a worker thread.
    Slice,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Progress {
    /// The budget is spent and work is left. This thread or another must call again.
    Paused,
    /// Nothing is left for this thread. Others hold the rest, and will see `Paused` or `Complete`.
    Drained,
    /// The launch is over and no thread is running it. Exactly one call returns this.
    Complete(Result<(), Fault>),
}

/// A thread's reusable registers, local and private memory. It may serve any launch of any GPU.
#[derive(Default)]
pub struct Worker {}

/// A dispatch in progress. Threads share it, and it hands out the work-groups.
pub struct Launch {
    taken: AtomicBool,
}

impl Launch {
    /// Runs work-groups. One that is unfinished when the budget ends is put aside for any thread to resume.
    pub fn work(&self, _worker: &mut Worker, _budget: Budget) -> Progress {
        if self.taken.swap(true, Ordering::AcqRel) {
            return Progress::Drained;
        }
        Progress::Complete(Err(FaultKind::Unmodelled("any instruction".into()).into()))
    }

    /// How many more threads could find something to do now.
    pub fn available_work(&self) -> u64 {
        u64::from(!self.taken.load(Ordering::Relaxed))
    }

    /// Makes the launch complete soon, with [`FaultKind::Cancelled`]. `work` must still be called until it does.
    pub fn cancel(&self) {}

    /// The mappings that a strict launch has read or written.
    pub fn touched(&self) -> Vec<Touched> {
        Vec::new()
    }
}
