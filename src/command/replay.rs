//! Joins a command buffer's commands into runs whose packets are made once and replayed.

use std::sync::Arc;

use ochre_hsa::{Apertures, Dispatch};

use super::{Command, Encoder, Label, Packets, Refusal, Work};
use crate::device::{Block, Gpu, Placement};
use crate::error::Result;
use crate::memory::Moment;

const SMALLEST_KERNARGS: usize = 4096;

/// Consecutive commands that go to a ring in one piece, with kernarg segments of their own.
pub(crate) struct Replay {
    pub(super) dispatches: Vec<Dispatch>,
    pub(super) commands: Vec<Command>,
    pub(super) encoded_at: Moment,
    _kernargs: Block,
}

impl Command {
    /// Whether the same packets do its work every time. That is not so if the host has a part in
    /// each run: filling or emptying a staging area, or printing.
    fn can_be_replayed(&self) -> bool {
        match &self.work {
            Work::None | Work::Packets(Packets::Blit(..)) => true,
            Work::Packets(Packets::Launch(_)) => !self.prints(),
            Work::Packets(Packets::Staged(..) | Packets::Replay(_))
            | Work::Dma(_)
            | Work::Host(..) => false,
        }
    }

    /// Returns commands that do the same as `commands`, with runs of up to `longest` joined.
    pub(crate) fn join_for_replay(
        commands: &[Command],
        longest: usize,
        gpu: &'static Gpu,
        apertures: Apertures,
    ) -> Result<Vec<Command>> {
        let runs = commands.chunk_by(|a, b| a.can_be_replayed() && b.can_be_replayed());
        let mut joined = Vec::new();
        for run in runs.flat_map(|run| run.chunks(longest)) {
            if run[0].can_be_replayed() {
                let replay = Arc::new(Replay::new(run, gpu, apertures)?);
                joined.push(Self::new(Label::Kernels, Work::Packets(Packets::Replay(replay))));
            } else {
                joined.push(run[0].clone());
            }
        }
        Ok(joined)
    }
}

impl Replay {
    /// The size of the kernarg memory is found by trying.
    fn new(commands: &[Command], gpu: &'static Gpu, apertures: Apertures) -> Result<Self> {
        let mut size = SMALLEST_KERNARGS;
        loop {
            let kernargs = gpu.allocate(Placement::HostCached, size)?;
            let bytes = kernargs.host_span().expect("kernarg memory is the host's");
            match encode_all(commands, Encoder::new(bytes, apertures)) {
                Ok(dispatches) => {
                    let (commands, encoded_at) = (commands.to_vec(), Moment::of_write());
                    return Ok(Self { dispatches, commands, encoded_at, _kernargs: kernargs });
                }
                Err(Refusal::NoRoom) => size *= 4,
                Err(Refusal::Failed(error)) => return Err(error),
            }
        }
    }
}

fn encode_all(
    commands: &[Command],
    mut encoder: Encoder<'_>,
) -> std::result::Result<Vec<Dispatch>, Refusal> {
    let mut dispatches = Vec::new();
    for command in commands {
        dispatches.extend(encoder.encode(command)?.dispatches);
    }
    Ok(dispatches)
}
