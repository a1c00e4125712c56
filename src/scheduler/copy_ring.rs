//! A DMA engine as a ring, so that transfers and kernels wait for each other without the host.
//!
//! A GPU has one such ring for each direction. Each of its commands is one copy and one batch. The
//! engine waits for the signals of the copy's predecessors, and a later kernel waits for the
//! copy's signal with a barrier packet.
//!
//! An engine works in order, so a copy that waits for a long kernel holds up all behind it. To keep
//! that within one in-order queue, other queues' transfers avoid the engine meanwhile.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::Queue;
use super::fence::Fence;
use super::pending::{Pending, Predecessors, Unblocked};
use super::ring::Ring;
use super::ring_pool::RingPool;
use crate::command::{CopyHold, DmaCopy};
use crate::error::Result;
use crate::lock::{Mutex, Rank};

/// Bounds the host memory that is locked or staged for one direction.
const MOST_COPIES: usize = 16;

/// What the copies in flight hold: their locks on the application's memory, and their writes that
/// have yet to be recorded.
///
/// These are not kept with the copy's entry, because a command that followed the copy may be
/// retired first, on its own ring. The application may then free the memory, or launch a kernel on
/// the bytes.
pub(super) struct CopiesInFlight {
    holds: Mutex<Vec<(Arc<Fence>, CopyHold)>>,
    has_any: AtomicBool,
}

impl CopiesInFlight {
    pub fn new() -> Self {
        Self { holds: Mutex::new(Rank::CopiesInFlight, Vec::new()), has_any: false.into() }
    }

    fn add(&self, fence: Arc<Fence>, hold: CopyHold) {
        let mut holds = self.holds.lock();
        holds.push((fence, hold));
        self.has_any.store(true, Ordering::Release);
    }

    /// Every ring calls this before it ends any event.
    pub fn release_completed(&self) {
        if self.has_any.load(Ordering::Acquire) {
            let mut holds = self.holds.lock();
            holds.retain(|(fence, _)| !fence.is_done());
            self.has_any.store(!holds.is_empty(), Ordering::Release);
        }
    }
}

impl Ring {
    /// Whether a transfer of this queue might sit behind a copy that it does not depend on.
    pub fn is_held_up_for(&self, queue: &Arc<Queue>) -> bool {
        self.state.lock().entries.iter().any(|entry| {
            let is_dependency =
                !queue.options.out_of_order && Arc::ptr_eq(entry.event.command_queue(), queue);
            !is_dependency && entry.awaited.iter().any(|fence| !fence.is_done())
        })
    }

    /// Starts the command's copy or, if there is no room, keeps it until there is.
    pub fn submit_copy(
        &'static self,
        pending: Pending,
        predecessors: Predecessors,
        unblocked: &mut Unblocked,
    ) {
        if self.is_held_up_for(pending.queue()) {
            return pending.divert_to_host(unblocked);
        }
        let state = self.state.lock();
        if state.entries.len() >= MOST_COPIES {
            return self.keep_until_there_is_room(state, pending);
        }
        // Locking or staging the host's memory is slow, and other threads may submit meanwhile.
        drop(state);
        let prepared = Fence::new(self.gpu)
            .and_then(|fence| Ok(pending.command.prepare_dma()?.map(|copy| (fence, copy))));
        let (fence, copy) = match prepared {
            Ok(Some(prepared)) => prepared,
            Ok(None) => return pending.divert_to_host(unblocked),
            Err(error) => return pending.fail(error, unblocked),
        };

        let (mut state, now) = (self.state.lock(), pending.queue().now());
        let _activity = state.early_activity(self.gpu);
        if let Err(error) = self.start_copy(&copy, &fence, &predecessors) {
            drop(state);
            return pending.fail(self.gpu.loss().cloned().unwrap_or(error), unblocked);
        }
        RingPool::of(self.gpu).copies.add(fence.clone(), copy.hold);
        state.add_whole_batch(fence);
        self.add_entry(state, pending, predecessors, copy.output, now, unblocked);
    }

    fn start_copy(&self, copy: &DmaCopy, fence: &Fence, predecessors: &Predecessors) -> Result<()> {
        ensure!(!self.gpu.is_lost(), CL_OUT_OF_RESOURCES, "the device is lost");
        let awaited = predecessors.fences.iter().map(|fence| &*fence.signal);
        // SAFETY: the command's entry holds its VRAM and its staging memory, and `CopiesInFlight`
        // its lock, until the fence is done. Signals are pooled, and never freed. Rust reaches that
        // memory only through spans.
        Ok(unsafe { fence.signal.start_copy(copy.to, copy.from, copy.size, awaited) }?)
    }
}
