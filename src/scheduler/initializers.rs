//! Runs the constructors of a C++ program's global objects.

use std::sync::Arc;

use opencl_sys::CL_COMMAND_TASK;

use super::queue::{Queue, QueueOptions, Submission};
use crate::command::Command;
use crate::error::Result;
use crate::kernel::{Grid, Kernel};
use crate::program::Program;

/// Call this after a build or a link. It waits, so that no queue of the application's need be
/// ordered after the constructors.
pub fn run_initializers(program: &Arc<Program>) -> Result<()> {
    let grid = Grid { dimensions: 1, offset: [0; 3], global: [1; 3], local: Some([1; 3]) };
    for kernel in Kernel::initializers(program) {
        let device = kernel.codes()[0].gpu.device();
        let queue = Queue::new(&program.context, device, QueueOptions::default())?;
        let submission = Submission {
            command_type: CL_COMMAND_TASK,
            is_blocking: true,
            ..Submission::default()
        };
        queue.enqueue(Command::launch(queue.device(), &kernel, &grid)?, submission)?;
    }
    Ok(())
}
