//! Accesses whose lanes go anywhere within one window.

use std::mem::offset_of;

use super::block::BlockWriter;
use super::function::Chunks;
use super::memory::Attempt;
use super::text::{I1, I32, I64, POINTER, Val};
use crate::access::Window;
use crate::ir::High;

/// Whether the host can take the indices as they are, 32 bits each.
fn is_narrow(attempt: Attempt) -> bool {
    !attempt.is_private()
        && !matches!(attempt.access.high, High::Varying(_))
        && attempt.access.scale.is_power_of_two()
        && attempt.access.scale <= 8
}

impl BlockWriter<'_, '_> {
    /// Adds the conditions that every active lane's index is within the window, and returns the
    /// host address of index 0.
    fn check_indices(&mut self, attempt: Attempt, span: usize, conditions: &mut Vec<Val>) -> Val {
        let (access, window) = (attempt.access, attempt.window());
        let (base, indices) = (self.scalar(access.base), self.get(access.index));
        let (f, context) = (&mut self.w.f, self.w.context);
        let [start, size] = [offset_of!(Window, start), offset_of!(Window, size)]
            .map(|field| f.load(I64, context, window + field));
        // Find the first and the last index at which `span` bytes fit in the window.
        let (to_start, room) = (f.binary("sub", start, base), f.with("sub", size, span as u64));
        let least = if access.high == High::Sign { i64::from(i32::MIN) } else { 0 };
        let [first, last] =
            [(I64.constant(access.scale - 1), "smax", least), (room, "smin", i32::MAX.into())].map(
                |(more, limiter, limit)| {
                    let distance = f.intrinsic("sadd.sat", I64, &[to_start, more]);
                    let index = f.with("ashr", distance, access.scale.trailing_zeros().into());
                    f.intrinsic(limiter, I64, &[index, I64.constant(limit as u64)])
                },
            );
        conditions.push(f.compare("icmp sle", first, last));
        let [first, last] = [first, last].map(|index| f.resize(index, 32));
        let width = f.binary("sub", last, first);
        let [first, width] = [first, width].map(|value| f.splat(value, self.w.chunk));
        let is_outside = |index| {
            let position = f.binary("sub", index, first);
            f.compare("icmp ugt", position, width)
        };
        let outside: Chunks = indices.into_iter().map(is_outside).collect();
        conditions.push(self.none_active(&outside));
        self.translate(attempt, base, 1, &mut Vec::new())
    }

    /// Adds the conditions for a gather. Returns a host address for each lane or, for narrow
    /// indices, one base for all.
    pub fn check_gather(&mut self, attempt: Attempt, conditions: &mut Vec<Val>) -> Chunks {
        let (access, chunk) = (attempt.access, self.w.chunk);
        // Short loads fetch a whole dword.
        let span = self.part_distance(attempt) * (usize::from(access.parts) - 1) + 4;
        if is_narrow(attempt) {
            return Chunks::from_elem(
                self.check_indices(attempt, span, conditions),
                self.w.chunk_count(),
            );
        }
        let indices = self.get(access.index);
        let highs = if let High::Varying(high) = access.high { Some(self.get(high)) } else { None };
        let base = attempt.is_private().then(|| self.private_base(access, conditions));
        let mut failures = Chunks::new();
        let place = |index: usize| {
            let mut of_lanes = Vec::new();
            let address = match base {
                None => {
                    self.linear(access, indices[index], highs.as_ref().map(|highs| highs[index]))
                }
                Some(base) => {
                    let columns = self
                        .w
                        .f
                        .vector(I64, (0..chunk).map(|lane| 4 * (index * chunk + lane) as u64));
                    let base = self.w.f.splat(base, chunk);
                    let base = self.w.f.binary("add", base, columns);
                    let (address, byte) = self.swizzle(access, base, indices[index], &mut of_lanes);
                    let byte = self.w.f.resize(byte, 64);
                    self.w.f.binary("add", address, byte)
                }
            };
            let host = self.translate(attempt, address, span, &mut of_lanes);
            let f = &mut self.w.f;
            let holds = of_lanes
                .into_iter()
                .fold(I1.times(chunk).constant(1), |all, holds| f.binary("and", all, holds));
            failures.push(f.with("xor", holds, 1));
            host
        };
        let places = (0..indices.len()).map(place).collect();
        conditions.push(self.none_active(&failures));
        places
    }

    fn part_distance(&self, attempt: Attempt) -> usize {
        if attempt.is_private() { 4 * self.w.target.lanes } else { 4 }
    }

    /// Gathers or scatters one part.
    pub fn gather(&mut self, attempt: Attempt, part: usize, places: &[Val]) -> Chunks {
        let (access, ty) = (attempt.access, I32.times(self.w.chunk));
        let (active, distance) =
            (self.get(self.block.body.active), part * self.part_distance(attempt));
        let data = access.data.get(part).map(|&data| self.get(data));
        let (indices, f) = (self.get(access.index), &mut self.w.f);
        let move_chunk = |(index, &places): (usize, &Val)| {
            let (mut places, active) =
                (f.offset(places, places.ty.ints(64).constant(distance as u64)), active[index]);
            if is_narrow(attempt) {
                let (scale, indices) = (access.scale, indices[index]);
                places = f.value(
                    POINTER.times(ty.count),
                    format_args!("getelementptr [{scale} x i8], {places}, {indices}"),
                );
            }
            if let Some(data) = &data {
                f.statement(format_args!(
                    "call void @llvm.masked.scatter({}, {places}, {active})",
                    data[index]
                ));
                return None;
            }
            let dwords = f.intrinsic("masked.gather", ty, &[places, active, ty.constant(0)]);
            Some(f.with("and", dwords, u64::MAX >> (64 - 8 * access.part_size)))
        };
        places.iter().enumerate().filter_map(move_chunk).collect()
    }
}
