//! Device-side enqueue. The functions are those that Clang calls for OpenCL C's built-ins.

use spirv::{Op, StorageClass};

use crate::Result;
use crate::functions::function_name;
use crate::module::Translator;
use crate::types::{Type, TypeKind, Value};
use crate::words::Operands;

fn generic_pointer() -> Type {
    Type::new(TypeKind::Pointer(StorageClass::Generic, 0))
}

impl Translator<'_> {
    pub fn enqueue_operation(
        &mut self,
        op: Op,
        ty: &Type,
        mut operands: Operands,
    ) -> Result<Value> {
        use Op::*;
        let mut arguments = Vec::new();
        if matches!(op, GetKernelNDrangeSubGroupCount | GetKernelNDrangeMaxSubGroupSize) {
            arguments.push(self.range_address(&mut operands)?);
        }
        let query = match op {
            BuildNDRange => return self.build_range(ty, operands),
            EnqueueKernel => return self.enqueue_kernel(ty, operands),
            GetKernelNDrangeSubGroupCount => "sub_group_count_for_ndrange",
            GetKernelNDrangeMaxSubGroupSize => "max_sub_group_size_for_ndrange",
            GetKernelWorkGroupSize => "work_group_size",
            GetKernelPreferredWorkGroupSizeMultiple => "preferred_work_group_size_multiple",
            _ => return self.event_operation(op, ty, operands),
        };
        arguments.extend(self.block(&mut operands)?);
        Ok(self.call_symbol(&format!("__get_kernel_{query}_impl"), ty, &arguments))
    }

    fn event_operation(&mut self, op: Op, ty: &Type, operands: Operands) -> Result<Value> {
        let symbol = match op {
            Op::EnqueueMarker => "_Z14enqueue_marker9ocl_queuejPK12ocl_clkeventPS0_",
            Op::RetainEvent => "_Z12retain_event12ocl_clkevent",
            Op::ReleaseEvent => "_Z13release_event12ocl_clkevent",
            Op::CreateUserEvent => "_Z17create_user_eventv",
            Op::IsValidEvent => "_Z14is_valid_event12ocl_clkevent",
            Op::SetUserEventStatus => "_Z21set_user_event_status12ocl_clkeventi",
            Op::CaptureEventProfilingInfo => {
                "_Z28capture_event_profiling_info12ocl_clkeventiPU3AS1v"
            }
            _ => "_Z17get_default_queuev",
        };
        let mut arguments = self.take_rest(operands)?;
        if op == Op::EnqueueMarker {
            for list in arguments.iter_mut().filter(|argument| argument.ty.is_pointer()) {
                *list = self.as_generic(list);
            }
        }
        Ok(self.call_symbol(symbol, ty, &arguments))
    }

    fn enqueue_kernel(&mut self, ty: &Type, mut operands: Operands) -> Result<Value> {
        let [queue, flags] = self.take(&mut operands)?;
        let range = self.range_address(&mut operands)?;
        let [count, awaited, event] = self.take(&mut operands)?;
        let mut arguments =
            vec![queue, flags, range, count, self.as_generic(&awaited), self.as_generic(&event)];
        arguments.extend(self.block(&mut operands)?);

        let (sizes, long) = (self.take_rest(operands)?, Type::int(64));
        let array = Type::new(TypeKind::Array(long.clone(), sizes.len() as u64));
        let mut list = array.constant("poison");
        for (index, mut size) in sizes.iter().cloned().enumerate() {
            // Khronos's translator gives each size's address.
            if size.ty.is_pointer() {
                let content = self.pointee(&size.ty)?;
                size = self.emit(&content, format!("load {content}, {size}"));
            }
            let size = self.resize(&size, &long, false)?;
            list = self.emit(&array, format!("insertvalue {list}, {size}, {index}"));
        }
        arguments.extend([Value::int32(sizes.len() as u32), self.spill(&list)]);
        Ok(self.call_symbol("__enqueue_kernel_events_varargs", ty, &arguments))
    }

    /// Reads the four operands that describe a block. Returns a handle of the kind that
    /// `shim/blocks.cpp` looks for, and the literal.
    fn block(&mut self, operands: &mut Operands) -> Result<[Value; 2]> {
        let invoke = function_name(operands.word()?);
        let [literal, size, _alignment] = self.take(operands)?;
        let Some(size) = size.number() else { refuse!("the block's size is not a constant") };
        let handle = format!("@block.{}", self.fresh_number());
        self.declare(format!(
            "{handle} = internal addrspace(1) constant {{ ptr, i64 }} \
             {{ ptr {invoke}, i64 {size} }}, section \"ochre.block\""
        ));
        let handle = format!("addrspacecast (ptr addrspace(1) {handle} to ptr)");
        Ok([generic_pointer().constant(handle), self.as_generic(&literal)])
    }

    /// The specification passes a range by value, and Khronos's translator by address.
    fn range_address(&mut self, operands: &mut Operands) -> Result<Value> {
        let [range] = self.take(operands)?;
        Ok(if range.ty.is_pointer() { self.as_generic(&range) } else { self.spill(&range) })
    }

    /// Puts a value in a new variable, and returns its address.
    fn spill(&mut self, value: &Value) -> Value {
        let allocate = format!("alloca {}, align 8, addrspace(5)", value.ty);
        let variable = self.in_prologue(|this| this.emit(&generic_pointer(), allocate));
        let address = self.receive(&variable, "ptr addrspace(5)");
        self.statement(format!("store {value}, {address}"));
        address
    }

    fn build_range(&mut self, ty: &Type, mut operands: Operands) -> Result<Value> {
        let [global, local, offset] = self.take(&mut operands)?;
        let dimensions = match global.ty.kind() {
            TypeKind::Array(_, length @ (2 | 3)) => *length,
            _ => 1,
        };
        let mut range =
            self.emit(ty, format!("insertvalue {ty} zeroinitializer, i32 {dimensions}, 0"));
        for (member, sizes) in [(1, offset), (2, global), (3, local)] {
            for axis in 0..dimensions {
                let size = match dimensions {
                    1 => sizes.clone(),
                    _ => {
                        self.emit(&sizes.ty.member(axis)?, format!("extractvalue {sizes}, {axis}"))
                    }
                };
                let size = self.resize(&size, &Type::int(64), false)?;
                range = self.emit(ty, format!("insertvalue {range}, {size}, {member}, {axis}"));
            }
        }
        Ok(range)
    }

    pub fn as_generic(&mut self, pointer: &Value) -> Value {
        self.receive(&pointer.retyped(&generic_pointer()), &pointer.ty.to_string())
    }
}
