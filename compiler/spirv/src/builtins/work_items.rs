//! Built-in variables. Each function has its own copy, which the optimiser reduces to the parts
//! that are read.

use spirv::BuiltIn::{self, *};

use super::Argument;
use crate::Result;
use crate::module::Translator;
use crate::types::{Type, Value};

enum Shape {
    /// A `size_t` for each dimension.
    Sizes,
    Size,
    Uint,
    Mask,
}

impl Translator<'_> {
    pub fn built_in_variable(&mut self, pointer: &Type, built_in: BuiltIn) -> Result<Value> {
        let (name, shape) = match built_in {
            GlobalInvocationId => ("get_global_id", Shape::Sizes),
            LocalInvocationId => ("get_local_id", Shape::Sizes),
            WorkgroupId => ("get_group_id", Shape::Sizes),
            GlobalSize => ("get_global_size", Shape::Sizes),
            WorkgroupSize => ("get_local_size", Shape::Sizes),
            EnqueuedWorkgroupSize => ("get_enqueued_local_size", Shape::Sizes),
            NumWorkgroups => ("get_num_groups", Shape::Sizes),
            GlobalOffset => ("get_global_offset", Shape::Sizes),
            GlobalLinearId => ("get_global_linear_id", Shape::Size),
            LocalInvocationIndex => ("get_local_linear_id", Shape::Size),
            WorkDim => ("get_work_dim", Shape::Uint),
            SubgroupSize => ("get_sub_group_size", Shape::Uint),
            SubgroupMaxSize => ("get_max_sub_group_size", Shape::Uint),
            NumSubgroups => ("get_num_sub_groups", Shape::Uint),
            NumEnqueuedSubgroups => ("get_enqueued_num_sub_groups", Shape::Uint),
            SubgroupId => ("get_sub_group_id", Shape::Uint),
            SubgroupLocalInvocationId => ("get_sub_group_local_id", Shape::Uint),
            SubgroupEqMask => ("get_sub_group_eq_mask", Shape::Mask),
            SubgroupGeMask => ("get_sub_group_ge_mask", Shape::Mask),
            SubgroupGtMask => ("get_sub_group_gt_mask", Shape::Mask),
            SubgroupLeMask => ("get_sub_group_le_mask", Shape::Mask),
            SubgroupLtMask => ("get_sub_group_lt_mask", Shape::Mask),
            _ => refuse!("OpenCL has no built-in variable {built_in:?}"),
        };
        let (uint, size) = (Type::int(32), Type::int(64));
        let value = match shape {
            Shape::Sizes => {
                let sizes = (0..3)
                    .map(|dimension| self.call_builtin(name, &size, &[Argument::uint(dimension)]));
                let sizes = sizes.collect::<Result<Vec<_>>>()?;
                self.construct(&size.with_lanes(3), &sizes)
            }
            Shape::Size => self.call_builtin(name, &size, &[])?,
            Shape::Uint => self.call_builtin(name, &uint, &[])?,
            Shape::Mask => self.call_builtin(name, &uint.with_lanes(4), &[])?,
        };
        let value = self.resize(&value, &self.pointee(pointer)?, false)?;
        let variable = self.allocate(pointer, "")?;
        self.statement(format!("store {value}, {variable}"));
        if matches!(shape, Shape::Sizes) {
            let is_count = matches!(
                built_in,
                GlobalSize | WorkgroupSize | EnqueuedWorkgroupSize | NumWorkgroups
            );
            self.body.beyond_dimensions.insert(variable.text.clone(), is_count.into());
        }
        Ok(variable)
    }
}
