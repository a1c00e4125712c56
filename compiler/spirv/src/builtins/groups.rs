//! Operations that a work-group or a sub-group performs together.

// The glob import below would otherwise shadow this with `Op::String`.
use std::string::String;

use spirv::Op::{self, *};
use spirv::{GroupOperation, Scope, StorageClass};

use super::BuiltinArgument;
use super::atomics::scope_of;
use crate::Result;
use crate::body::Operation;
use crate::module::Translator;
use crate::types::{Type, TypeKind, Value};
use crate::words::Operands;

/// OpenCL C's name for what combines the values, and whether integers are signed for it.
fn combiner(op: Op) -> Option<(&'static str, bool)> {
    Some(match op {
        GroupIAdd | GroupFAdd | GroupNonUniformIAdd | GroupNonUniformFAdd => ("add", true),
        GroupIMulKHR | GroupFMulKHR | GroupNonUniformIMul | GroupNonUniformFMul => ("mul", true),
        GroupSMin | GroupFMin | GroupNonUniformSMin | GroupNonUniformFMin => ("min", true),
        GroupSMax | GroupFMax | GroupNonUniformSMax | GroupNonUniformFMax => ("max", true),
        GroupUMin | GroupNonUniformUMin => ("min", false),
        GroupUMax | GroupNonUniformUMax => ("max", false),
        GroupBitwiseAndKHR | GroupNonUniformBitwiseAnd => ("and", true),
        GroupBitwiseOrKHR | GroupNonUniformBitwiseOr => ("or", true),
        GroupBitwiseXorKHR | GroupNonUniformBitwiseXor => ("xor", true),
        GroupLogicalAndKHR | GroupNonUniformLogicalAnd => ("logical_and", true),
        GroupLogicalOrKHR | GroupNonUniformLogicalOr => ("logical_or", true),
        GroupLogicalXorKHR | GroupNonUniformLogicalXor => ("logical_xor", true),
        _ => return None,
    })
}

impl Translator<'_> {
    pub fn group_operation(
        &mut self,
        Operation { op, ty, mut operands, .. }: Operation,
    ) -> Result<Value> {
        let [execution] = self.take(&mut operands)?;
        if op == GroupAsyncCopy {
            return self.copy_asynchronously(&ty, operands);
        }
        let group =
            if scope_of(&execution) == Scope::Subgroup { "sub_group" } else { "work_group" };
        let (name, signed) = match combiner(op) {
            Some((combiner, signed)) => {
                (format!("{}_{combiner}", pattern(op, group, &mut operands)?), signed)
            }
            None => (plain_name(op, &mut operands)?.into(), true),
        };
        let name = format!("{group}_{name}");
        let values = self.take_rest(operands)?;
        let Some((first, rest)) = values.split_first() else {
            return self.call_with_flags(&name, &ty, &[]);
        };

        let mut others = Vec::new();
        for value in rest {
            // A work-item is named by a `size_t` for each dimension, and everything else by a
            // `uint`.
            let (bits, signed) = (
                if group == "work_group" { 64 } else { 32 },
                op == GroupNonUniformRotateKHR && others.is_empty(),
            );
            for part in self.parts(value, value.ty.lanes())? {
                others.push(BuiltinArgument::new(
                    &self.resize(&part, &Type::int(bits), false)?,
                    signed,
                ));
            }
        }
        if (GroupNonUniformBallot as u32..=GroupNonUniformBallotFindMSB as u32)
            .contains(&(op as u32))
        {
            let first = BuiltinArgument::new(first, op == GroupNonUniformBallot);
            let result = if op == GroupNonUniformBallot || ty.bits()? == 1 {
                ty.clone()
            } else {
                Type::int(32)
            };
            let answer = self.call_with_flags(&name, &result, &[&[first], &others[..]].concat())?;
            return self.resize(&answer, &ty, false);
        }
        // OpenCL C has most of these only for scalars.
        let mut results = Vec::new();
        for lane in self.parts(first, first.ty.lanes())? {
            results.push(self.call_with_flags(
                &name,
                ty.scalar(),
                &[&[BuiltinArgument::new(&lane, signed)], &others[..]].concat(),
            )?);
        }
        if op != GroupNonUniformAllEqual {
            return Ok(self.construct(&ty, &results));
        }
        let mut all = results[0].clone();
        for next in &results[1..] {
            all = self.emit(&ty, format!("and {all}, {}", next.text));
        }
        Ok(all)
    }

    /// Calls a function that takes and gives truth values as `int`.
    fn call_with_flags(
        &mut self,
        name: &str,
        result: &Type,
        arguments: &[BuiltinArgument],
    ) -> Result<Value> {
        let (int, is_flag) = (Type::int(32), |ty: &Type| matches!(ty.kind(), TypeKind::Bool));
        let mut arguments = arguments.to_vec();
        for argument in arguments.iter_mut().filter(|argument| is_flag(&argument.value.ty)) {
            argument.value = self.cast("zext", &argument.value, &int);
        }
        if !is_flag(result) {
            return self.call_builtin(name, result, &arguments);
        }
        let answer = self.call_builtin(name, &int, &arguments)?;
        Ok(self.emit(result, format!("icmp ne {answer}, 0")))
    }

    fn copy_asynchronously(&mut self, event: &Type, mut operands: Operands) -> Result<Value> {
        let [target, source, count, stride, earlier] = self.take(&mut operands)?;
        if ![&target, &source]
            .iter()
            .any(|end| matches!(end.ty.pointer(), Ok((StorageClass::Workgroup, _))))
        {
            refuse!("one end of the copy must be in local memory");
        }
        let [count, stride] = [count, stride].map(|number| BuiltinArgument::new(&number, false));
        let arguments = [
            BuiltinArgument::new(&target, true),
            BuiltinArgument::pointer_to_const(&source),
            count,
            stride,
            BuiltinArgument::new(&earlier, true),
        ];
        self.call_builtin("async_work_group_strided_copy", event, &arguments)
    }
}

/// The part of a name between the group and the combiner.
fn pattern(op: Op, group: &str, operands: &mut Operands) -> Result<String> {
    // For sub-groups, OpenCL C has the newer combiners only in the form for any set of lanes.
    let is_non_uniform = group == "sub_group" && op as u32 > GroupSMax as u32;
    let uniformity = if is_non_uniform { "non_uniform_" } else { "" };
    Ok(match operands.enumerant(GroupOperation::from_u32)? {
        GroupOperation::Reduce => format!("{uniformity}reduce"),
        GroupOperation::InclusiveScan => format!("{uniformity}scan_inclusive"),
        GroupOperation::ExclusiveScan => format!("{uniformity}scan_exclusive"),
        GroupOperation::ClusteredReduce => "clustered_reduce".into(),
        other => refuse!("the device lacks {other:?}"),
    })
}

fn plain_name(op: Op, operands: &mut Operands) -> Result<&'static str> {
    Ok(match op {
        GroupAll => "all",
        GroupAny => "any",
        GroupBroadcast => "broadcast",
        GroupNonUniformElect => "elect",
        GroupNonUniformAll => "non_uniform_all",
        GroupNonUniformAny => "non_uniform_any",
        GroupNonUniformAllEqual => "non_uniform_all_equal",
        GroupNonUniformBroadcast => "non_uniform_broadcast",
        GroupNonUniformBroadcastFirst => "broadcast_first",
        GroupNonUniformBallot => "ballot",
        GroupNonUniformInverseBallot => "inverse_ballot",
        GroupNonUniformBallotBitExtract => "ballot_bit_extract",
        GroupNonUniformBallotBitCount => match operands.enumerant(GroupOperation::from_u32)? {
            GroupOperation::InclusiveScan => "ballot_inclusive_scan",
            GroupOperation::ExclusiveScan => "ballot_exclusive_scan",
            _ => "ballot_bit_count",
        },
        GroupNonUniformBallotFindLSB => "ballot_find_lsb",
        GroupNonUniformBallotFindMSB => "ballot_find_msb",
        GroupNonUniformShuffle => "shuffle",
        GroupNonUniformShuffleXor => "shuffle_xor",
        GroupNonUniformShuffleUp => "shuffle_up",
        GroupNonUniformShuffleDown => "shuffle_down",
        GroupNonUniformRotateKHR if operands.0.len() > 2 => "clustered_rotate",
        GroupNonUniformRotateKHR => "rotate",
        _ => refuse!("it has no result"),
    })
}
