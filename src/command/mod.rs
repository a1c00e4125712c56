//! Commands, lowered to what the scheduler needs to know.
//!
//! Each constructor here takes one kind of OpenCL command. It gets the memory and kernels that the
//! command needs, while an error can still be returned, and decides how the work is best done. The
//! result is the ranges that the command uses, and its work: packets, a DMA copy, or a job for the
//! host.

mod arena;
mod check;
mod dma;
mod encode;
mod family;
mod gl;
mod launch;
mod map;
mod mistakes;
mod peers;
mod pointers;
mod printf;
mod replay;
mod transfer;

use std::sync::Arc;

pub(crate) use arena::{ARENA_SIZE, ArenaPosition};
use dma::DmaTransfer;
pub(crate) use dma::{CopyHold, DmaCopy};
pub(crate) use encode::{Encoded, Encoder, Output, Packets, Refusal};
pub use gl::Handover;

use ochre_analysis::journal::{self, Entry};
use serde_json::json;

use crate::device::Gpu;
use crate::error::Result;
use crate::kernel::Launch;
use crate::memory::blit::Source;
use crate::memory::{
    ContextDevice, Extent, Memory, Owner, Pattern, Region, Use, Uses, Writer, check_mutable,
};

#[derive(Clone)]
pub struct Command {
    uses: Uses,
    pub(crate) work: Work,
    /// Whether the host gets its result only when it is retired. No later command may then be
    /// submitted on the strength of this one being submitted.
    pub(crate) ends_on_host: bool,
    label: Label,
}

#[derive(Clone)]
pub(crate) enum Work {
    /// The command only takes its place in the order.
    None,
    Packets(Packets),
    /// One copy by a DMA engine. If the engine cannot take it, it is run like a host job.
    Dma(Box<DmaTransfer>),
    /// Runs once the command's dependencies have completed, and its memory is on its device.
    Host(JobThread, HostJob),
}

pub(crate) type HostJob = Arc<dyn Fn(&dyn PieceRunner) -> Result<()> + Send + Sync>;

/// Lets a host job put commands on its queue's ring. The scheduler implements it.
///
/// The pieces wait for nothing. A call returns when none is in flight any more, even after a
/// failure.
pub(crate) trait PieceRunner {
    /// Runs them a few at a time.
    fn run(&self, pieces: &mut dyn Iterator<Item = Command>) -> Result<()>;

    /// Runs them all at once. Returns when each started and ended, if `is_timed` or the queue is.
    fn run_together(&self, pieces: Vec<Command>, is_timed: bool) -> Result<Vec<[u64; 2]>>;

    /// Says when the job's kernel itself started and ended, without its children.
    fn note_own_run(&self, ran: [u64; 2]);

    /// Whether a DMA copy in this direction might have to wait for another queue's kernel.
    fn is_engine_held_up(&self, to_host: bool) -> bool;
}

/// Which thread should run a host job.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum JobThread {
    /// The job waits for nothing, and takes less time than waking a thread would.
    Any,
    /// A transfer thread, or the caller if the call is blocking.
    Transfer,
    /// The job may take any time, because it calls the application or waits for its kernels or for
    /// OpenGL. So it gets a thread of its own.
    Separate,
}

/// What a command is called in a trace.
#[derive(Clone, Copy)]
enum Label {
    Kernels,
    /// A verb and a number of bytes.
    Bytes(&'static str, usize),
    Order(&'static str),
}

impl Command {
    fn new(label: Label, work: Work) -> Self {
        Self { uses: Uses::new(), work, ends_on_host: false, label }
    }

    fn on_host(
        label: Label,
        thread: JobThread,
        job: impl Fn(&dyn PieceRunner) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self::new(label, Work::Host(thread, Arc::new(job)))
    }

    pub fn marker() -> Self {
        Self::new(Label::Order("marker"), Work::None)
    }

    pub fn copy(
        device: ContextDevice<'_>,
        from: &Region,
        to: &Region,
        extent: Extent,
    ) -> Result<Self> {
        check_mutable(to.flags())?;
        let overlap = from.overlaps(to, extent);
        ensure!(!overlap, CL_MEM_COPY_OVERLAP, "the source and the destination overlap");
        if extent.bytes() == 0 {
            return Ok(Self::marker());
        }
        from.backing().allocate_on(device.index)?;
        to.backing().allocate_on(device.index)?;
        if let Some(command) = Self::copy_across_bus(device, from, to, extent) {
            return Ok(command);
        }
        let source = Source::Memory(from.on_device(device.index));
        let mut command = Self::blit("copy", device, source, to, extent)?;
        command.uses.push(Use::reading(from, extent));
        Ok(command)
    }

    pub fn fill(
        device: ContextDevice<'_>,
        to: &Region,
        extent: Extent,
        pattern: &Pattern,
    ) -> Result<Self> {
        check_mutable(to.flags())?;
        if extent.bytes() == 0 {
            return Ok(Self::marker());
        }
        Self::blit("fill", device, Source::Pattern(pattern), to, extent)
    }

    fn blit(
        verb: &'static str,
        device: ContextDevice<'_>,
        source: Source<'_>,
        to: &Region,
        extent: Extent,
    ) -> Result<Self> {
        to.backing().allocate_on(device.index)?;
        let packets = Packets::blit(device.gpu, to.on_device(device.index), source, extent)?;
        let mut command = Self::new(Label::Bytes(verb, extent.bytes()), Work::Packets(packets));
        command.uses.push(Use::writing(to, extent, Writer::Command));
        Ok(command)
    }

    /// Makes the objects current on the device. That happens to whatever a command uses, so it
    /// needs no work of its own.
    pub fn migrate(
        device: ContextDevice<'_>,
        memories: Vec<Arc<Memory>>,
        keeps_content: bool,
    ) -> Result<Self> {
        let mut command = Self::new(Label::Order("migrate"), Work::None);
        for memory in memories {
            memory.backing.allocate_on(device.index)?;
            let whole = Use::whole(Owner::Object(memory), !keeps_content);
            command.uses.push(Use { needs_content: keeps_content, ..whole });
        }
        Ok(command)
    }

    /// Calls the application, and completes when that returns.
    pub fn callback(callback: impl Fn() + Send + Sync + 'static) -> Self {
        Self::on_host(Label::Order("callback"), JobThread::Separate, move |_| {
            callback();
            Ok(())
        })
    }

    /// Itself, or the commands that it replays.
    fn parts(&self) -> &[Command] {
        match &self.work {
            Work::Packets(Packets::Replay(replay)) => &replay.commands,
            _ => std::slice::from_ref(self),
        }
    }

    /// All that it reads and writes, in the order in which it does.
    pub(crate) fn uses(&self) -> impl Iterator<Item = &Use> {
        self.parts().iter().flat_map(|part| &part.uses)
    }

    fn as_launch(&self) -> Option<&Launch> {
        match &self.work {
            Work::Packets(Packets::Launch(launch)) => Some(launch),
            _ => None,
        }
    }

    /// Each of the application's kernels that it runs, with the memory that the kernel uses.
    pub(crate) fn launches(&self) -> impl Iterator<Item = (&Launch, &[Use])> {
        self.parts().iter().filter_map(|part| Some((part.as_launch()?, &part.uses[..])))
    }

    /// Whether it takes bytes from the application's memory when it is submitted, and not when its
    /// dependencies have completed.
    pub(crate) fn reads_host_early(&self) -> bool {
        match &self.work {
            Work::Packets(Packets::Staged(_, transfer)) => !transfer.is_read(),
            Work::Dma(dma) => dma.is_staged && !dma.transfer.is_read(),
            // An unmap in place publishes what the host has written by then.
            Work::None => self.uses.iter().any(|used| used.writer == Some(Writer::Map)),
            _ => false,
        }
    }

    /// Whether it writes to the application's own memory.
    pub(crate) fn writes_host(&self, gpu: &Gpu) -> bool {
        let in_place = |used: &Use| used.writer.is_some() && used.backing().is_application_memory();
        self.dma_reads() == Some(true)
            || self.is_staged_read()
            || (gpu.properties.is_apu && self.uses().any(in_place))
    }

    pub(crate) fn has_dispatches(&self) -> bool {
        match &self.work {
            Work::Packets(Packets::Replay(replay)) => !replay.dispatches.is_empty(),
            work => matches!(work, Work::Packets(_)),
        }
    }

    fn is_staged_read(&self) -> bool {
        matches!(&self.work, Work::Packets(Packets::Staged(_, transfer)) if transfer.is_read())
    }

    /// Whether its packets leave something that the host picks up when it is retired.
    pub(crate) fn has_output(&self) -> bool {
        self.reports() || self.is_staged_read()
    }

    /// For a DMA transfer, whether it goes to the host.
    pub(crate) fn dma_reads(&self) -> Option<bool> {
        match &self.work {
            Work::Dma(dma) => Some(dma.transfer.is_read()),
            _ => None,
        }
    }

    /// Does its work on this thread, unless that is packets.
    pub(crate) fn run_on_host(&self, ring: &dyn PieceRunner) -> Result<()> {
        match &self.work {
            Work::Host(_, job) => job(ring),
            Work::Dma(dma) => dma.transfer.run(ring),
            Work::None | Work::Packets(_) => Ok(()),
        }
    }

    /// Whether it is a kernel that prints, or that has checks.
    pub(crate) fn reports(&self) -> bool {
        self.as_launch().is_some_and(|launch| launch.code.reports())
    }

    /// The sizes that its entry in a trace shows.
    pub(crate) fn sizes(&self) -> serde_json::Value {
        match (self.label, self.as_launch().map(Launch::sizes)) {
            (_, Some((global, local, bytes))) => {
                json!({"global_size": global, "local_size": local, "local_bytes": bytes})
            }
            (Label::Bytes(_, bytes), _) => json!({"bytes": bytes}),
            _ => json!({}),
        }
    }

    /// Tells the journal of an analysis that it has run. A transfer counts once, and not again for
    /// each piece.
    pub(crate) fn add_to_journal(&self, nanoseconds: u64, is_piece: bool) {
        if let Some(launch) = self.as_launch() {
            let (global_size, local_size, local_bytes) = launch.sizes();
            journal::write(Entry::Launch(journal::Launch {
                kernel: launch.code.object,
                is_checked: launch.code.check_table().is_some(),
                global_size,
                local_size,
                local_bytes,
                nanoseconds,
            }));
        } else if !is_piece && let Label::Bytes(verb, bytes) = self.label {
            journal::write(Entry::Transfer { verb: verb.into(), bytes: bytes as u64, nanoseconds });
        }
    }

    /// The category and name of its entry in a trace.
    pub(crate) fn describe(&self) -> (&'static str, String) {
        match (self.label, self.as_launch()) {
            (Label::Kernels, Some(launch)) => ("kernel", launch.code.metadata.name.clone()),
            (Label::Kernels, None) => {
                ("kernel", format!("{} recorded commands", self.parts().len()))
            }
            (Label::Bytes(verb, bytes), _) => ("copy", format!("{verb} {bytes} bytes")),
            (Label::Order(name), _) => ("order", name.into()),
        }
    }
}
