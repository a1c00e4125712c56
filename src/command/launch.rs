//! Launches of the application's kernels.

use super::{Command, JobThread, Label, Packets, Work};
use crate::error::Result;
use crate::kernel::{Grid, Kernel, Launch};
use crate::memory::{ContextDevice, Uses};

impl Command {
    /// Runs the kernel with the arguments that it has now.
    pub fn launch(device: ContextDevice<'_>, kernel: &Kernel, grid: &Grid) -> Result<Self> {
        ensure!(
            !kernel.codes().iter().any(|code| code.metadata.calls_host),
            CL_INVALID_OPERATION,
            "kernel `{}` makes host calls, as HIP's `printf` does, and Ochre serves none",
            kernel.name()
        );
        let mut uses = Uses::new();
        Ok(match kernel.launch(device, grid, &mut uses)? {
            None => Self::marker(),
            Some(launch) if launch.family.is_some() => Self::family(device, launch, uses),
            Some(launch) if launch.must_be_split() => Self::split_launch(launch, uses),
            Some(launch) => Self::one_dispatch(launch, uses),
        })
    }

    fn one_dispatch(launch: Box<Launch>, uses: Uses) -> Self {
        Self { uses, ..Self::new(Label::Kernels, Work::Packets(Packets::Launch(launch))) }
    }

    /// A host job feeds the pieces to the ring, since there may be more than a ring holds.
    fn split_launch(launch: Box<Launch>, uses: Uses) -> Self {
        let piece_uses = uses.clone();
        let job = Self::on_host(Label::Order("split launch"), JobThread::Transfer, move |ring| {
            let as_command = |piece| Self::one_dispatch(Box::new(piece), piece_uses.clone());
            ring.run(&mut launch.pieces().map(as_command))
        });
        Self { uses, ..job }
    }
}
