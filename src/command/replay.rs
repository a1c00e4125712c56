//! Joins a command buffer's commands into runs whose packets are made once and replayed.

use std::sync::{Arc, OnceLock};

use ochre_compiler_interface::hidden::CoherentMemory;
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
    kernargs: Block,
    apertures: Apertures,
    encoded_at: Moment,
    /// What its kernels were told then.
    coherent_memory: Option<CoherentMemory>,
    refreshed_at: OnceLock<Moment>,
}

impl Command {
    /// Whether the same packets do its work every time. That is not so if the host has a part in
    /// each run: filling or emptying a staging area, or printing. An analysis wants to see each
    /// launch by itself.
    fn can_be_replayed(&self) -> bool {
        match &self.work {
            Work::None | Work::Packets(Packets::Blit(..)) => true,
            Work::Packets(Packets::Launch(_)) if ochre_analysis::settings().is_some() => false,
            // With the copies of stand-ins, a run might not fit in a ring.
            Work::Packets(Packets::Launch(launch)) => {
                !self.reports() && launch.images.before.is_empty()
            }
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
        let coherent_memory = coherent_memory(commands);
        let mut size = SMALLEST_KERNARGS;
        loop {
            let kernargs = gpu.allocate(Placement::HostCached, size)?;
            let bytes = kernargs.host_span().expect("kernarg memory is the host's");
            match encode_all(commands, Encoder::new(bytes, apertures)) {
                Ok(dispatches) => {
                    let (commands, encoded_at) = (commands.to_vec(), Moment::of_write());
                    return Ok(Self {
                        dispatches,
                        commands,
                        kernargs,
                        apertures,
                        encoded_at,
                        coherent_memory,
                        refreshed_at: OnceLock::new(),
                    });
                }
                Err(Refusal::NoRoom) => size *= 4,
                Err(Refusal::Failed(error)) => return Err(error),
            }
        }
    }

    /// Writes the kernarg segments again if the context has got its first coherent memory since
    /// they were made. Returns when they were last written.
    ///
    /// A replay in flight comes to no harm. Only that one word changes in each, and either value is
    /// right for it.
    pub(super) fn refresh(&self) -> Moment {
        if coherent_memory(&self.commands) == self.coherent_memory {
            return self.encoded_at;
        }
        *self.refreshed_at.get_or_init(|| {
            let bytes = self.kernargs.host_span().expect("kernarg memory is the host's");
            let encoded = encode_all(&self.commands, Encoder::new(bytes, self.apertures));
            assert!(encoded.is_ok(), "the same commands fit in the same memory");
            Moment::of_write()
        })
    }
}

/// All the launches share a context and a GPU, so the first speaks for them.
fn coherent_memory(commands: &[Command]) -> Option<CoherentMemory> {
    Some(commands.iter().find_map(Command::as_launch)?.coherent_memory())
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
