//! Gives a command's packets their kernarg memory, and hands their output to the host afterwards.

use std::sync::Arc;

use ochre_hsa::{Allocation, Apertures, Dispatch, HostSpan};
use smallvec::SmallVec;

use super::arena::Arena;
use super::check::CheckBuffer;
use super::printf::PrintfBuffer;
use super::replay::Replay;
use super::transfer::Transfer;
use super::{Command, Work};
use crate::device::{Gpu, Lease};
use crate::error::{Error, Result};
use crate::kernel::{DispatchAddresses, Launch};
use crate::memory::blit::{BlitKernels, Kernargs, Source};
use crate::memory::{Context, ContextDevice, Extent, Layout, Moment};

/// Work that a ring can carry out.
#[derive(Clone)]
pub(crate) enum Packets {
    Launch(Box<Launch>),
    /// A copy or a fill by the built-in kernels.
    Blit(&'static BlitKernels, Vec<(Dispatch, Kernargs)>),
    /// A small read or write, whose bytes pass through the ring's arena.
    Staged(&'static BlitKernels, Box<Transfer>),
    Replay(Arc<Replay>),
}

impl Packets {
    pub(super) fn blit(gpu: &Gpu, to: Layout, source: Source<'_>, extent: Extent) -> Result<Self> {
        let kernels = BlitKernels::of(gpu)?;
        Ok(Self::Blit(kernels, kernels.dispatches(to, source, extent).collect()))
    }
}

/// Why a command got no packets.
pub(crate) enum Refusal {
    /// It can try again when earlier commands have retired.
    NoRoom,
    Failed(Error),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// What a command's packets leave for the host to pick up.
pub(crate) enum Output<'a> {
    /// The packed rows of a staged read.
    Rows(HostSpan<'a>),
    /// What a kernel printed, and what its checks found.
    Reports(Option<PrintfBuffer>, Option<Box<CheckBuffer>>),
    /// The staging memory of a DMA copy.
    Staging(Lease<Allocation>),
}

#[derive(Default)]
pub(crate) struct Encoded<'a> {
    /// Empty for a command that only takes its place in the order.
    pub dispatches: SmallVec<[Dispatch; 1]>,
    pub output: Option<Output<'a>>,
}

/// Turns commands into dispatches for one ring, or for one replay.
pub(crate) struct Encoder<'a> {
    pub arena: Arena<'a>,
    pub apertures: Apertures,
    /// A kernarg segment is put together here, since Rust can hold no reference into the arena.
    segment: Vec<u8>,
}

type Attempt<T> = std::result::Result<T, Refusal>;

impl<'a> Encoder<'a> {
    pub fn new(kernargs: HostSpan<'a>, apertures: Apertures) -> Self {
        Self { arena: Arena::new(kernargs), apertures, segment: Vec::new() }
    }

    /// After a refusal, the caller puts the arena's head back where it was.
    pub fn encode(&mut self, command: &Command) -> Attempt<Encoded<'a>> {
        let mut encoded = Encoded::default();
        let Work::Packets(packets) = &command.work else { return Ok(encoded) };
        match packets {
            Packets::Launch(launch) => self.add_launch(launch, &mut encoded)?,
            Packets::Blit(_, dispatches) => self.add_blits(dispatches, &mut encoded)?,
            Packets::Staged(kernels, transfer) => {
                let rows = self.take(transfer.extent.bytes(), 1)?;
                let (to, from) = transfer.stage(rows)?;
                for (dispatch, kernargs) in
                    kernels.dispatches(to, Source::Memory(from), transfer.extent)
                {
                    self.add_blit(&dispatch, &kernargs, &mut encoded)?;
                }
                if transfer.is_read() {
                    encoded.output = Some(Output::Rows(rows));
                }
            }
            Packets::Replay(replay) => {
                replay.refresh();
                encoded.dispatches.extend_from_slice(&replay.dispatches);
            }
        }
        Ok(encoded)
    }

    fn add_launch(&mut self, launch: &Launch, encoded: &mut Encoded<'a>) -> Attempt<()> {
        self.add_blits(&launch.images.before, encoded)?;
        let (size, alignment) = launch.kernarg_layout();
        let kernargs = self.take(size, alignment)?;
        let mut addresses = DispatchAddresses {
            kernargs: kernargs.address() as u64,
            printf_buffer: 0,
            apertures: self.apertures,
        };
        let printf = launch.code.prints.then(|| PrintfBuffer::new(&launch.code)).transpose()?;
        addresses.printf_buffer = printf.as_ref().map_or(0, PrintfBuffer::address);
        self.segment.clear();
        self.segment.resize(size, 0);
        encoded.dispatches.push(launch.encode(&mut self.segment, &addresses));
        if launch.code.reports() {
            let checks = CheckBuffer::new(launch)?;
            if let Some(checks) = &checks {
                checks.announce(&mut self.segment);
            }
            encoded.output = Some(Output::Reports(printf, checks));
        }
        kernargs.write(0, &self.segment);
        self.add_blits(&launch.images.after, encoded)
    }

    fn add_blits(
        &mut self,
        blits: &[(Dispatch, Kernargs)],
        encoded: &mut Encoded<'a>,
    ) -> Attempt<()> {
        blits.iter().try_for_each(|(dispatch, kernargs)| self.add_blit(dispatch, kernargs, encoded))
    }

    fn add_blit(
        &mut self,
        dispatch: &Dispatch,
        kernargs: &Kernargs,
        encoded: &mut Encoded<'a>,
    ) -> Attempt<()> {
        let segment = self.take(size_of::<Kernargs>(), 1)?;
        segment.write(0, bytemuck::bytes_of(kernargs));
        let kernarg_address = segment.address() as u64;
        encoded.dispatches.push(Dispatch { kernarg_address, ..*dispatch });
        Ok(())
    }

    fn take(&mut self, size: usize, alignment: usize) -> Attempt<HostSpan<'a>> {
        self.arena.take(size, alignment).ok_or(Refusal::NoRoom)
    }
}

impl Command {
    /// The last time that the CPU or a DMA engine wrote anything that its dispatches read.
    pub(crate) fn last_outside_write(&self, device: ContextDevice<'_>) -> Moment {
        let Work::Packets(packets) = &self.work else { return Moment::NEVER };
        let besides_uses = match packets {
            // The host has just written the header of its `printf` buffer, its check buffer or its
            // family's memory.
            Packets::Launch(launch) if launch.code.reports() || launch.code.enqueues => {
                Moment::ALWAYS
            }
            Packets::Launch(launch) => {
                let loaded = launch.code.loaded.moment.max(launch.images.loaded_at());
                loaded.max(device.context.address_space.last_outside_write())
            }
            Packets::Staged(kernels, _) | Packets::Blit(kernels, _) => kernels.loaded_at,
            Packets::Replay(replay) => {
                let parts = replay.commands.iter().map(|part| part.last_outside_write(device));
                parts.fold(replay.refresh(), Moment::max)
            }
        };
        let uses = self.uses.iter().map(|used| used.backing().last_outside_write());
        uses.fold(besides_uses, Moment::max)
    }

    /// Hands the host what the command's packets left for it. They must have completed.
    pub(crate) fn deliver(&self, output: Output<'_>, context: &Arc<Context>) -> Result<()> {
        match (output, &self.work) {
            (Output::Reports(printf, checks), _) => {
                if let Some(printf) = printf {
                    printf.print(context);
                }
                drop(checks);
            }
            (Output::Rows(rows), Work::Packets(Packets::Staged(_, transfer))) => {
                transfer.unstage(rows)?;
            }
            (Output::Staging(staging), Work::Dma(dma)) => dma.finish(&staging)?,
            (Output::Rows(_) | Output::Staging(_), _) => {
                unreachable!("the output is another command's")
            }
        }
        Ok(())
    }
}
