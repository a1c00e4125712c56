//! Device-side enqueue: the kernels of blocks, and which kernels need a family.

use std::collections::HashSet;

use inkwell::attributes::AttributeLoc;
use inkwell::module::Module;
use ochre_compiler_interface::features::DEFAULT_WORK_GROUP_SIZE;

use super::{CodeSettings, calls};
use crate::job::Job;
use crate::llvm::{FunctionExt, called_function};
use crate::shim::{self, BlockSettings};

/// Returns whether the program enqueues any block.
pub fn lower_blocks(job: &Job, module: &Module, settings: &CodeSettings) -> bool {
    let settings = BlockSettings {
        largest_group: job.options.max_work_group_size.unwrap_or(DEFAULT_WORK_GROUP_SIZE as _) as _,
        wave_size: settings.wave_size,
        has_uniform_groups: settings.uniform_groups,
    };
    // SAFETY: the module is alive.
    unsafe { shim::ochre_lower_blocks(module.as_mut_ptr(), settings) }
}

/// Lets the functions that use queues or events ask for `hidden_default_queue`. The runtime gives a
/// family to the kernels that list that argument.
pub fn mark_users(module: &Module) {
    let Some(family) = module.get_function("__ochre_family") else { return };
    let mut users = HashSet::from([family]);
    for function in calls::callees_first(module).unwrap_or_default() {
        if function.instructions().filter_map(called_function).any(|callee| users.contains(&callee))
        {
            users.insert(function);
        }
    }
    for function in users {
        function.remove_string_attribute(AttributeLoc::Function, "amdgpu-no-default-queue");
        function.set_attribute("ochre-enqueues", "");
    }
}
