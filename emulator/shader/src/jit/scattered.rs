//! Accesses whose lanes go anywhere within one window.
//!
//! The lanes' addresses go through the stack, and each lane is moved by scalar instructions. That
//! works for parts of any size and for atomics, and AVX2 has no scatter.

use std::mem::offset_of;

use super::block::{BlockWriter, call_slot};
use super::function::Chunks;
use super::memory::AccessAttempt;
use super::text::{I1, I32, I64, LlvmType, LlvmValue, POINTER};
use crate::access::Window;
use crate::interpret::Area;
use crate::ir::{Action, Atomic, High, Id, MemoryAccess, Op, Space, Type};

/// The operation of an atomic that compiled code performs itself. No other thread sees local
/// memory, so a plain load and store will do there.
pub fn local_update(access: &MemoryAccess<Id>) -> Option<Op> {
    let (Action::Atomic(operation), Space::Local, 1) = (access.action, access.space, access.parts)
    else {
        return None;
    };
    Some(match operation {
        Atomic::Add => Op::Add,
        Atomic::Sub => Op::Sub,
        Atomic::And => Op::And,
        Atomic::Or => Op::Or,
        Atomic::Xor => Op::Xor,
        Atomic::MinSigned => Op::MinSigned,
        Atomic::MinUnsigned => Op::MinUnsigned,
        Atomic::MaxSigned => Op::MaxSigned,
        Atomic::MaxUnsigned => Op::MaxUnsigned,
        _ => return None,
    })
}

/// Whether the host can take the indices as they are, 32 bits each.
fn is_narrow(attempt: AccessAttempt) -> bool {
    !attempt.is_private()
        && !matches!(attempt.access.high, High::Varying(_))
        && attempt.access.scale.is_power_of_two()
        && attempt.access.scale <= 8
}

impl BlockWriter<'_, '_> {
    /// Adds the conditions that every active lane's index is within the window, and returns the
    /// host address of index 0, then an index that is within the window.
    fn check_indices(
        &mut self,
        attempt: AccessAttempt,
        span: usize,
        conditions: &mut Vec<LlvmValue>,
    ) -> Chunks {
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
            let is_outside = llvm.compare("icmp ugt", position, width);
            if local_update(access).is_none() {
                return is_outside;
            }
            let byte = llvm.with("and", index, 3);
            let is_misaligned = llvm.compare("icmp ne", byte, byte.ty.constant(0));
            llvm.binary("or", is_outside, is_misaligned)
        };
        let outside: Chunks = indices.into_iter().map(is_outside).collect();
        conditions.push(self.none_active(&outside));
        Chunks::from_slice(&[self.translate(attempt, base, 1, &mut Vec::new()), first])
    }

    /// Adds the conditions for an access. Returns a host address for each lane or, for narrow
    /// indices, what `check_indices` does.
    pub fn check_scattered(
        &mut self,
        attempt: AccessAttempt,
        conditions: &mut Vec<LlvmValue>,
    ) -> Chunks {
        let (access, chunk) = (attempt.access, self.writer.chunk);
        // A short load from private memory fetches a whole dword.
        let last = if attempt.is_private() { 4 } else { access.part_size.into() };
        let span = self.part_distance(attempt) * (usize::from(access.parts) - 1) + last;
        if is_narrow(attempt) {
            return self.check_indices(attempt, span, conditions);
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

    /// Moves the data, and returns each part that was loaded. `checked` is from `check_scattered`.
    pub fn move_scattered(&mut self, attempt: AccessAttempt, checked: &[LlvmValue]) -> Vec<Chunks> {
        let (access, lanes) = (attempt.access, self.writer.target.lanes);
        if attempt.is_private() && !access.writes() {
            let gather = |part| self.gather_private(attempt, part, checked);
            return (0..access.parts.into()).map(gather).collect();
        }
        self.list_lanes(attempt, checked);
        if access.writes() {
            return self.write_lanes(attempt, checked);
        }
        let element = match access.parts {
            1 | 2 => LlvmType::int(8 * access.size() as u32),
            parts => I32.times(parts.into()),
        };
        let mut parts = vec![Chunks::new(); access.parts.into()];
        let chunk = self.writer.chunk;
        for first in (0..lanes).step_by(chunk) {
            let load = |lane: usize| {
                let pointer = self.listed_pointer(attempt, checked, I64.constant(lane as u64));
                self.writer.llvm.load(element, pointer, 0)
            };
            let loaded: Vec<_> = (first..first + chunk).map(load).collect();
            for (part, values) in parts.iter_mut().zip(self.writer.llvm.split_parts(&loaded)) {
                part.push(values);
            }
        }
        parts
    }

    /// Puts each lane's index or address on the stack. A load's inactive lanes get a harmless one.
    fn list_lanes(&mut self, attempt: AccessAttempt, checked: &[LlvmValue]) {
        let (mut places, harmless) = if is_narrow(attempt) {
            (self.get(attempt.access.index), checked[1])
        } else {
            let dummy = self.dummy_memory();
            (Chunks::from_slice(checked), self.writer.llvm.splat(dummy, self.writer.chunk))
        };
        if !attempt.access.writes() {
            places = self.merge(&places, &Chunks::from_elem(harmless, places.len()));
        }
        self.writer.store_chunks(&places, self.writer.spare, 0);
    }

    /// The host address of a lane that `list_lanes` has listed.
    fn listed_pointer(
        &mut self,
        attempt: AccessAttempt,
        checked: &[LlvmValue],
        lane: LlvmValue,
    ) -> LlvmValue {
        let (llvm, ty) = (&mut self.writer.llvm, if is_narrow(attempt) { I32 } else { POINTER });
        let entry = llvm.element(self.writer.spare, ty.bits() as u64 / 8, lane);
        let place = llvm.reload(ty, entry);
        if is_narrow(attempt) {
            llvm.element(checked[0], attempt.access.scale, place)
        } else {
            place
        }
    }

    /// Stores or updates each active lane in turn, and returns what an atomic found.
    fn write_lanes(&mut self, attempt: AccessAttempt, checked: &[LlvmValue]) -> Vec<Chunks> {
        let access = attempt.access;
        let slots: Vec<_> =
            access.data.iter().zip(0..).map(|(&data, number)| self.pass(data, number)).collect();
        let (exec, temporaries) = (self.exec(), self.writer.area(Area::Temporaries));
        let (lanes_left, llvm) = (self.writer.lanes_left, &mut self.writer.llvm);
        let [test, body, done] = [(); 3].map(|()| llvm.label());
        let exec = llvm.resize(exec, 64);
        llvm.store(exec, lanes_left, 0);
        llvm.jump(test);
        llvm.start(test);
        let left = llvm.load(I64, lanes_left, 0);
        let has_more = llvm.compare("icmp ne", left, I64.constant(0));
        llvm.branch(has_more, body, done);
        llvm.start(body);
        let lane = llvm.intrinsic("cttz", I64, &[left, I1.constant(1)]);
        let below = llvm.with("sub", left, 1);
        let rest = llvm.binary("and", left, below);
        llvm.store(rest, lanes_left, 0);
        let column = llvm.element(temporaries, 4, lane);
        let pointer = self.listed_pointer(attempt, checked, lane);
        let (distance, llvm) = (self.part_distance(attempt), &mut self.writer.llvm);
        for (part, slot) in slots.into_iter().enumerate() {
            let mut value =
                llvm.load(LlvmType::int(8 * u32::from(access.part_size)), column, slot.offset());
            if let Some(operation) = local_update(access) {
                let old = llvm.load(I32, pointer, 0);
                llvm.store(old, column, slot.offset());
                value = llvm.lanewise(operation, Type::B32, &[old, value]);
            }
            llvm.store(value, pointer, part * distance);
        }
        llvm.jump(test);
        llvm.start(done);
        match access.action {
            Action::Atomic(_) => {
                vec![self.receive(self.block.body.node(access.index), call_slot(0))]
            }
            _ => Vec::new(),
        }
    }

    /// Gathers one part from private memory, where a lane's parts do not lie together.
    fn gather_private(
        &mut self,
        attempt: AccessAttempt,
        part: usize,
        pointers: &[LlvmValue],
    ) -> Chunks {
        let (ty, active) = (I32.times(self.writer.chunk), self.get(self.block.body.active));
        let (distance, llvm) = (part * self.part_distance(attempt), &mut self.writer.llvm);
        let gather = |(&pointers, active): (&LlvmValue, LlvmValue)| {
            let pointers = llvm.offset(pointers, pointers.ty.ints(64).constant(distance as u64));
            let dwords = llvm.intrinsic("masked.gather", ty, &[pointers, active, ty.constant(0)]);
            llvm.with("and", dwords, u64::MAX >> (64 - 8 * attempt.access.part_size))
        };
        pointers.iter().zip(active).map(gather).collect()
    }
}
