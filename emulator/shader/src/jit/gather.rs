//! Accesses whose lanes go anywhere within one window.

use std::mem::offset_of;

use super::block::BlockWriter;
use super::function::Chunks;
use super::memory::AccessAttempt;
use super::text::{I1, I32, I64, LlvmValue, POINTER};
use crate::access::Window;
use crate::ir::High;

/// Whether the host can take the indices as they are, 32 bits each.
fn is_narrow(attempt: AccessAttempt) -> bool {
    !attempt.is_private()
        && !matches!(attempt.access.high, High::Varying(_))
        && attempt.access.scale.is_power_of_two()
        && attempt.access.scale <= 8
}

impl BlockWriter<'_, '_> {
    /// Adds the conditions that every active lane's index is within the window, and returns the
    /// host address of index 0.
    fn check_indices(
        &mut self,
        attempt: AccessAttempt,
        span: usize,
        conditions: &mut Vec<LlvmValue>,
    ) -> LlvmValue {
        let (access, window) = (attempt.access, attempt.window());
        let (base, indices) = (self.scalar(access.base), self.get(access.index));
        let (llvm, context) = (&mut self.writer.llvm, self.writer.context);
        let [start, size] = [offset_of!(Window, start), offset_of!(Window, size)]
            .map(|field| llvm.load(I64, context, window + field));
        // Find the first and the last index at which `span` bytes fit in the window.
        let to_start = llvm.binary("sub", start, base);
        let room = llvm.with("sub", size, span as u64);
        let least = if access.high == High::Sign { i64::from(i32::MIN) } else { 0 };
        let mut index_at = |offset, limiter, limit: i64| {
            let distance = llvm.intrinsic("sadd.sat", I64, &[to_start, offset]);
            let index = llvm.with("ashr", distance, access.scale.trailing_zeros().into());
            llvm.intrinsic(limiter, I64, &[index, I64.constant(limit as u64)])
        };
        let first = index_at(I64.constant(access.scale - 1), "smax", least);
        let last = index_at(room, "smin", i32::MAX.into());
        conditions.push(llvm.compare("icmp sle", first, last));
        let [first, last] = [first, last].map(|index| llvm.resize(index, 32));
        let width = llvm.binary("sub", last, first);
        let [first, width] = [first, width].map(|value| llvm.splat(value, self.writer.chunk));
        let is_outside = |index| {
            let position = llvm.binary("sub", index, first);
            llvm.compare("icmp ugt", position, width)
        };
        let outside: Chunks = indices.into_iter().map(is_outside).collect();
        conditions.push(self.none_active(&outside));
        self.translate(attempt, base, 1, &mut Vec::new())
    }

    /// Adds the conditions for a gather. Returns a host address for each lane or, for narrow
    /// indices, one base for all.
    pub fn check_gather(
        &mut self,
        attempt: AccessAttempt,
        conditions: &mut Vec<LlvmValue>,
    ) -> Chunks {
        let (access, chunk) = (attempt.access, self.writer.chunk);
        // Short loads fetch a whole dword.
        let span = self.part_distance(attempt) * (usize::from(access.parts) - 1) + 4;
        if is_narrow(attempt) {
            return Chunks::from_elem(
                self.check_indices(attempt, span, conditions),
                self.writer.chunk_count(),
            );
        }
        let indices = self.get(access.index);
        let highs = if let High::Varying(high) = access.high { Some(self.get(high)) } else { None };
        let base = attempt.is_private().then(|| self.private_base(access, conditions));
        let mut failures = Chunks::new();
        let pointer = |index: usize| {
            let mut of_lanes = Vec::new();
            let address = match base {
                None => {
                    self.linear(access, indices[index], highs.as_ref().map(|highs| highs[index]))
                }
                Some(base) => {
                    let columns = self
                        .writer
                        .llvm
                        .vector(I64, (0..chunk).map(|lane| 4 * (index * chunk + lane) as u64));
                    let base = self.writer.llvm.splat(base, chunk);
                    let base = self.writer.llvm.binary("add", base, columns);
                    let (address, byte) = self.swizzle(access, base, indices[index], &mut of_lanes);
                    let byte = self.writer.llvm.resize(byte, 64);
                    self.writer.llvm.binary("add", address, byte)
                }
            };
            let host = self.translate(attempt, address, span, &mut of_lanes);
            let llvm = &mut self.writer.llvm;
            let holds = of_lanes
                .into_iter()
                .fold(I1.times(chunk).constant(1), |all, holds| llvm.binary("and", all, holds));
            failures.push(llvm.with("xor", holds, 1));
            host
        };
        let pointers = (0..indices.len()).map(pointer).collect();
        conditions.push(self.none_active(&failures));
        pointers
    }

    fn part_distance(&self, attempt: AccessAttempt) -> usize {
        if attempt.is_private() { 4 * self.writer.target.lanes } else { 4 }
    }

    /// Gathers or scatters one part.
    pub fn gather(
        &mut self,
        attempt: AccessAttempt,
        part: usize,
        pointers: &[LlvmValue],
    ) -> Chunks {
        let (access, ty) = (attempt.access, I32.times(self.writer.chunk));
        let active = self.get(self.block.body.active);
        let distance = part * self.part_distance(attempt);
        let data = access.data.get(part).map(|&data| self.get(data));
        let (indices, llvm) = (self.get(access.index), &mut self.writer.llvm);
        let move_chunk = |(index, &pointers): (usize, &LlvmValue)| {
            let mut pointers =
                llvm.offset(pointers, pointers.ty.ints(64).constant(distance as u64));
            let active = active[index];
            if is_narrow(attempt) {
                let (scale, indices) = (access.scale, indices[index]);
                pointers = llvm.value(
                    POINTER.times(ty.count),
                    format_args!("getelementptr [{scale} x i8], {pointers}, {indices}"),
                );
            }
            if let Some(data) = &data {
                llvm.statement(format_args!(
                    "call void @llvm.masked.scatter({}, {pointers}, {active})",
                    data[index]
                ));
                return None;
            }
            let dwords = llvm.intrinsic("masked.gather", ty, &[pointers, active, ty.constant(0)]);
            Some(llvm.with("and", dwords, u64::MAX >> (64 - 8 * access.part_size)))
        };
        pointers.iter().enumerate().filter_map(move_chunk).collect()
    }
}
