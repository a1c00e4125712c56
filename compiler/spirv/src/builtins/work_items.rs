//! Built-in variables. Each function has its own copy, which the optimiser reduces to the parts
//! that are read.

use spirv::BuiltIn::{self, *};

use super::BuiltinArgument;
use crate::Result;
use crate::module::Translator;
use crate::types::{Type, Value};

enum VariableType {
    /// A `size_t` for each dimension.
    Sizes,
    Size,
    Uint,
    Mask,
}

impl Translator<'_> {
    pub fn built_in_variable(&mut self, pointer: &Type, built_in: BuiltIn) -> Result<Value> {
        let (name, variable_type) = match built_in {
            GlobalInvocationId => ("get_global_id", VariableType::Sizes),
            LocalInvocationId => ("get_local_id", VariableType::Sizes),
            WorkgroupId => ("get_group_id", VariableType::Sizes),
            GlobalSize => ("get_global_size", VariableType::Sizes),
            WorkgroupSize => ("get_local_size", VariableType::Sizes),
            EnqueuedWorkgroupSize => ("get_enqueued_local_size", VariableType::Sizes),
            NumWorkgroups => ("get_num_groups", VariableType::Sizes),
            GlobalOffset => ("get_global_offset", VariableType::Sizes),
            GlobalLinearId => ("get_global_linear_id", VariableType::Size),
            LocalInvocationIndex => ("get_local_linear_id", VariableType::Size),
            WorkDim => ("get_work_dim", VariableType::Uint),
            SubgroupSize => ("get_sub_group_size", VariableType::Uint),
            SubgroupMaxSize => ("get_max_sub_group_size", VariableType::Uint),
            NumSubgroups => ("get_num_sub_groups", VariableType::Uint),
            NumEnqueuedSubgroups => ("get_enqueued_num_sub_groups", VariableType::Uint),
            SubgroupId => ("get_sub_group_id", VariableType::Uint),
            SubgroupLocalInvocationId => ("get_sub_group_local_id", VariableType::Uint),
            SubgroupEqMask => ("get_sub_group_eq_mask", VariableType::Mask),
            SubgroupGeMask => ("get_sub_group_ge_mask", VariableType::Mask),
            SubgroupGtMask => ("get_sub_group_gt_mask", VariableType::Mask),
            SubgroupLeMask => ("get_sub_group_le_mask", VariableType::Mask),
            SubgroupLtMask => ("get_sub_group_lt_mask", VariableType::Mask),
            _ => refuse!("OpenCL has no built-in variable {built_in:?}"),
        };
        let (uint, size) = (Type::int(32), Type::int(64));
        let value = match variable_type {
            VariableType::Sizes => {
                let sizes = (0..3).map(|dimension| {
                    self.call_builtin(name, &size, &[BuiltinArgument::uint(dimension)])
                });
                let sizes = sizes.collect::<Result<Vec<_>>>()?;
                self.construct(&size.with_lanes(3), &sizes)
            }
            VariableType::Size => self.call_builtin(name, &size, &[])?,
            VariableType::Uint => self.call_builtin(name, &uint, &[])?,
            VariableType::Mask => self.call_builtin(name, &uint.with_lanes(4), &[])?,
        };
        let value = self.resize(&value, &self.pointee(pointer)?, false)?;
        let variable = self.allocate(pointer, "")?;
        self.statement(format!("store {value}, {variable}"));
        if matches!(variable_type, VariableType::Sizes) {
            let is_count = matches!(
                built_in,
                GlobalSize | WorkgroupSize | EnqueuedWorkgroupSize | NumWorkgroups
            );
            self.body.past_third_dimension.insert(variable.text.clone(), is_count.into());
        }
        Ok(variable)
    }
}
