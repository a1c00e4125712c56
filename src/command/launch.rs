//! Launches of the application's kernels.

use super::{Command, Label, Packets, Work};
use crate::error::Result;
use crate::kernel::{Grid, Kernel};
use crate::memory::ContextDevice;

impl Command {
    /// Runs the kernel with the arguments that it has now.
    pub fn launch(device: ContextDevice<'_>, kernel: &Kernel, grid: &Grid) -> Result<Self> {
        let mut command = Self::marker();
        if let Some(launch) = kernel.launch(device, grid, &mut command.uses)? {
            (command.label, command.work) =
                (Label::Kernels, Work::Packets(Packets::Launch(launch)));
        }
        Ok(command)
    }
}
