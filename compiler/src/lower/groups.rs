//! The sizes of work-groups and sub-groups that each kernel is compiled for.

use inkwell::module::Module;
use inkwell::values::{AsValueRef, FunctionValue};
use ochre_compiler_interface::Failure;
use ochre_compiler_interface::binary::sub_groups::{ByKernel, Required};
use ochre_compiler_interface::features::{DEFAULT_WORK_GROUP_SIZE, MAX_WORK_GROUP_SIZE};

use crate::job::Job;
use crate::llvm::{FunctionExt, ModuleExt, function_number};
use crate::report::Outcome;
use crate::shim;

/// The least and the most work-items in a group, with a comma between them.
const GROUP_SIZES: &str = "amdgpu-flat-work-group-size";

fn kernels<'a>(module: &Module<'a>) -> impl Iterator<Item = (FunctionValue<'a>, Required)> {
    let required = |kernel| Required {
        size: function_number(kernel, ochre_spirv::SUB_GROUP_SIZE),
        count: function_number(kernel, ochre_spirv::SUB_GROUP_COUNT),
    };
    let kernels = module.definitions().filter(|function| function.is_kernel());
    kernels.map(move |kernel| (kernel, required(kernel)))
}

pub fn required_sub_groups(module: &Module) -> ByKernel {
    kernels(module)
        .filter(|(_, required)| *required != Required::default())
        .map(|(kernel, required)| (kernel.get_name().to_string_lossy().into(), required))
        .collect()
}

/// The wave size that every kernel requires, if there is one that the GPU has.
pub fn common_wave_size(job: &Job, module: &Module) -> Option<u32> {
    let is_common = |size: &u32| {
        let mut sizes = kernels(module).map(|(_, required)| required.size).peekable();
        sizes.peek().is_some() && sizes.all(|required| required == Some(*size))
    };
    job.target.wave_sizes().iter().copied().find(is_common)
}

/// Applies `-mmax-work-group-size` to a function that has the default.
pub fn record_largest(job: &Job, function: FunctionValue) {
    if let Some(size) = job.options.max_work_group_size
        && function.attribute(GROUP_SIZES) == Some(format!("1,{DEFAULT_WORK_GROUP_SIZE}"))
    {
        function.set_attribute(GROUP_SIZES, &format!("1,{size}"));
    }
}

/// Gives each kernel the sub-groups that it requires. The whole module starts with `wave_size`.
pub fn fit_sub_groups(job: &Job, module: &Module, wave_size: u32) -> Outcome<()> {
    let (sizes, mut others) = (job.target.wave_sizes(), Vec::new());
    for (kernel, required) in kernels(module) {
        let refuse = |fault: String| {
            let message = format!("'{}' requires {fault}", kernel.source_name());
            job.report.message(&kernel.location(), "error", message);
            Err(Failure::Program)
        };
        let size = required.size.unwrap_or(wave_size);
        if required.size.is_some() && !sizes.contains(&size) {
            let sizes = sizes.iter().map(u32::to_string).collect::<Vec<_>>().join(" or ");
            let processor = job.target.processor;
            return refuse(format!("sub-groups of {size}, and those of {processor} have {sizes}"));
        }
        if size != wave_size {
            others.push(kernel.as_value_ref());
        }
        let Some(count) = required.count else { continue };
        let items = count as usize * size as usize;
        if !(1..=MAX_WORK_GROUP_SIZE).contains(&items) {
            return refuse(format!(
                "{count} sub-groups of {size}, and a work-group has 1 to {MAX_WORK_GROUP_SIZE} \
                 work-items"
            ));
        }
        if function_number(kernel, "reqd_work_group_size").is_none() {
            kernel.set_attribute(GROUP_SIZES, &format!("1,{items}"));
        }
    }
    if !others.is_empty() {
        let other_size = if wave_size == 32 { 64 } else { 32 };
        // SAFETY: the list holds this many kernels of a live module.
        unsafe { shim::ochre_change_wave_size(others.as_ptr(), others.len(), other_size) };
    }
    Ok(())
}
