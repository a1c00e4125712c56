//! Pipes. The functions are those that Clang calls for OpenCL C's built-ins.

use spirv::{AccessQualifier, Op, Scope};

use super::atomics::scope_of;
use crate::Result;
use crate::module::Translator;
use crate::types::{Type, TypeKind, Value};
use crate::words::Operands;

impl Translator<'_> {
    pub fn pipe_operation(&mut self, op: Op, ty: &Type, mut operands: Operands) -> Result<Value> {
        use Op::*;
        let is_for_group = (GroupReserveReadPipePackets as u32..=GroupCommitWritePipe as u32)
            .contains(&(op as u32));
        let mut group = "";
        if is_for_group {
            let [execution] = self.take(&mut operands)?;
            group =
                if scope_of(&execution) == Scope::Subgroup { "sub_group_" } else { "work_group_" };
        }
        let mut arguments = self.take_rest(operands)?;
        if op == IsValidReserveId {
            return Ok(self.call_symbol("_Z19is_valid_reserve_id13ocl_reserveid", ty, &arguments));
        }
        let Some(TypeKind::Pipe(access)) = arguments.first().map(|pipe| pipe.ty.kind()) else {
            refuse!("a pipe is needed")
        };
        let suffix = if *access == AccessQualifier::ReadOnly { "ro" } else { "wo" };
        let name = match op {
            ReadPipe => "read_pipe_2".into(),
            WritePipe => "write_pipe_2".into(),
            ReservedReadPipe => "read_pipe_4".into(),
            ReservedWritePipe => "write_pipe_4".into(),
            ReserveReadPipePackets | GroupReserveReadPipePackets => "reserve_read_pipe".into(),
            ReserveWritePipePackets | GroupReserveWritePipePackets => "reserve_write_pipe".into(),
            CommitReadPipe | GroupCommitReadPipe => "commit_read_pipe".into(),
            CommitWritePipe | GroupCommitWritePipe => "commit_write_pipe".into(),
            GetNumPipePackets => format!("get_pipe_num_packets_{suffix}"),
            _ => format!("get_pipe_max_packets_{suffix}"),
        };
        for packet in arguments.iter_mut().filter(|argument| argument.ty.is_pointer()) {
            *packet = self.as_generic(packet);
        }
        Ok(self.call_symbol(&format!("__{group}{name}"), ty, &arguments))
    }
}
