//! What the commands in flight say about a fault.

use std::fmt;

use crate::command::Command;

const MOST_KERNELS_NAMED: usize = 8;
/// Beyond this distance, a buffer says nothing about a faulting address.
const NEARBY: u64 = 1 << 36;

/// The kernels that had not completed, and their argument that is nearest to the faulting address.
pub(super) struct Suspects {
    address: Option<u64>,
    kernels: Vec<String>,
    /// Its distance and its description.
    nearest: Option<(u64, String)>,
}

impl Suspects {
    pub fn of_fault_at(address: Option<u64>) -> Self {
        Self { address, kernels: Vec::new(), nearest: None }
    }

    /// `device` is the lost device's place in the command's context.
    pub fn add(&mut self, command: &Command, device: usize) {
        for (launch, uses) in command.launches() {
            let kernel = &launch.code.metadata.name;
            if self.kernels.len() < MOST_KERNELS_NAMED && !self.kernels.contains(kernel) {
                self.kernels.push(kernel.clone());
            }
            let Some(address) = self.address else { continue };
            for used in uses {
                let start = used.backing().address(device) + used.range.start as u64;
                let end = start + used.range.len() as u64;
                let distance = start.saturating_sub(address).max(address.saturating_sub(end));
                if distance < self.nearest.as_ref().map_or(NEARBY, |(best, _)| *best)
                    && let Some(argument) = launch.argument_in(&(start..end))
                {
                    // The distance is left out, since hardware reports only the page.
                    let buffer = format!("{argument} of `{kernel}`, at {start:#x}..{end:#x}");
                    self.nearest = Some((distance, buffer));
                }
            }
        }
    }
}

impl fmt::Display for Suspects {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some((_, buffer)) = &self.nearest {
            write!(f, "; the nearest buffer is argument {buffer}")?;
        }
        if !self.kernels.is_empty() {
            write!(f, "; kernels in flight: {}", self.kernels.join(", "))?;
        }
        Ok(())
    }
}
