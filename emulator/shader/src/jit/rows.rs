//! Accesses whose lanes form rows of evenly spaced addresses. The code computes one address for
//! each row, and moves whole vectors.

use super::block::{BlockWriter, Lane};
use super::function::Chunks;
use super::memory::AccessAttempt;
use super::text::{I1, I32, LlvmType, LlvmValue};
use crate::access::Shape;
use crate::host::Vectors;
use crate::ir::{High, Id, MemoryAccess, Op};

/// How an index grows along the lanes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct IndexSteps {
    pub row: usize,
    pub per_lane: u64,
    /// If this is known, one origin serves all rows.
    pub per_row: Option<u64>,
}

impl IndexSteps {
    pub fn none(row: usize) -> Self {
        Self { row, per_lane: 0, per_row: None }
    }

    /// The number of lanes that share an origin.
    fn reach(self, lanes: usize) -> usize {
        if self.per_row.is_some() { lanes } else { self.row }
    }

    fn divided(self, divisor: u64) -> Option<Self> {
        let divides = self.per_lane.is_multiple_of(divisor)
            && self.per_row.unwrap_or(0).is_multiple_of(divisor);
        divides.then(|| Self {
            per_lane: self.per_lane / divisor,
            per_row: self.per_row.map(|step| step / divisor),
            ..self
        })
    }
}

impl BlockWriter<'_, '_> {
    /// Returns the *origins* of a varying dword: its value in the first lane of each row. Adds the
    /// condition that in the active lanes it grows by `steps`.
    ///
    /// A sum or shift with a uniform is applied to the origins and not to the lanes, so accesses
    /// that differ only by a uniform share one check.
    pub fn origins(
        &mut self,
        attempt: AccessAttempt,
        id: Id,
        steps: IndexSteps,
        conditions: &mut Vec<LlvmValue>,
    ) -> Chunks {
        let (body, lanes) = (&self.block.body, self.writer.target.lanes);
        let uniform =
            |id| Some(body.node(id)).filter(|node| node.op == Op::Splat).map(|node| node.inputs[0]);
        let node = body.node(id);
        let inner_steps =
            match (node.op, uniform(node.inputs[1]).map(|operand| body.node(operand).op)) {
                (Op::Splat, _) if steps == IndexSteps::none(steps.row) => {
                    return Chunks::from_elem(self.scalar(node.inputs[0]), lanes / steps.row);
                }
                (Op::Add | Op::Sub, Some(_)) => Some(steps),
                (Op::Shl, Some(Op::Constant(count @ ..8))) => steps.divided(1 << count),
                _ => None,
            };
        if let (Some(steps), Some(operand)) = (inner_steps, uniform(node.inputs[1])) {
            let inner = self.origins(attempt, node.inputs[0], steps, conditions);
            let operand = self.scalar(operand);
            return inner
                .into_iter()
                .map(|origin| self.writer.llvm.lanewise(node.op, node.ty, &[origin, operand]))
                .collect();
        }
        let key = (id, attempt.plan.is_ragged, steps);
        let known = self
            .known
            .origins
            .iter()
            .find(|(known, _)| *known == key)
            .map(|(_, found)| found.clone());
        let (origins, fits) = known.unwrap_or_else(|| {
            let found = self.test_steps(id, steps, key.1);
            self.known.origins.push((key, found.clone()));
            found
        });
        conditions.push(fits);
        origins
    }

    /// Returns the origins, and whether the active lanes grow from them by `steps`.
    fn test_steps(&mut self, id: Id, steps: IndexSteps, is_ragged: bool) -> (Chunks, LlvmValue) {
        let values = self.get(id);
        let chunk = self.writer.chunk;
        let row = steps.reach(self.writer.target.lanes);
        let ramp = self.table(|lane| {
            (lane % steps.row) as u64 * steps.per_lane
                + (lane / steps.row) as u64 * steps.per_row.unwrap_or(0)
        });
        let level: Chunks = values
            .iter()
            .zip(&ramp)
            .map(|(&value, &ramp)| self.writer.llvm.binary("sub", value, ramp))
            .collect();
        let origin = |start: usize| {
            if !is_ragged {
                return self.read_lane(&values, Lane::Constant(start));
            }
            let rest = self.row_mask(start, row);
            let first = self.writer.llvm.intrinsic("cttz", rest.ty, &[rest, I1.constant(0)]);
            let first = self.writer.llvm.resize(first, 32);
            let lane = self.writer.llvm.with("add", first, start as u64);
            self.read_lane(&level, Lane::Computed(lane))
        };
        let origins: Chunks = (0..chunk * values.len()).step_by(row).map(origin).collect();
        let mut differs = Chunks::new();
        for (index, &level) in level.iter().enumerate() {
            let pieces = self
                .pieces(index, row)
                .map(|(row, _, count)| (origins[row], count))
                .collect::<Vec<_>>();
            let pieces: Chunks = pieces
                .into_iter()
                .map(|(origin, count)| self.writer.llvm.splat(origin, count))
                .collect();
            let llvm = &mut self.writer.llvm;
            let expected = llvm.concatenate(&pieces);
            differs.push(llvm.compare("icmp ne", level, expected));
        }
        (origins, self.none_active(&differs))
    }

    /// The parts of rows that make up a chunk, as the row, the first lane within it, and the number
    /// of lanes.
    fn pieces(
        &self,
        index: usize,
        row: usize,
    ) -> impl Iterator<Item = (usize, usize, usize)> + use<> {
        let (chunk, count) = (self.writer.chunk, self.writer.chunk.min(row));
        (index * chunk..(index + 1) * chunk)
            .step_by(count)
            .map(move |lane| (lane / row, lane % row, count))
    }

    /// EXEC's bits for some lanes, as an integer of that width.
    fn row_mask(&mut self, start: usize, count: usize) -> LlvmValue {
        let exec = self.exec();
        let bits = self.writer.llvm.with("lshr", exec, start as u64);
        self.writer.llvm.resize(bits, count as u32)
    }

    /// Whether a store of these parts can leave out lanes or gaps.
    fn can_mask(&self, attempt: AccessAttempt) -> bool {
        !attempt.is_shared()
            || self.writer.target.host == Vectors::Avx512
            || attempt.access.part_size == 4
    }

    /// Adds the conditions for an access in rows, and returns a host address for each row.
    pub fn check_rows(
        &mut self,
        attempt: AccessAttempt,
        shape: Shape,
        pitch: Option<u64>,
        conditions: &mut Vec<LlvmValue>,
    ) -> Chunks {
        let (access, row) = (attempt.access, shape.row);
        let step = u64::from(shape.step(access.scale));
        let origins = self.origins(
            attempt,
            access.index,
            IndexSteps { row, per_lane: step, per_row: pitch },
            conditions,
        );
        let highs = match access.high {
            High::Varying(high) => {
                Some(self.origins(attempt, high, IndexSteps::none(row), conditions))
            }
            _ => None,
        };
        if access.writes() && !self.can_mask(attempt) {
            let exec = self.row_mask(0, self.writer.target.lanes);
            conditions.push(self.writer.llvm.compare("icmp eq", exec, exec.ty.constant(u64::MAX)));
            conditions.push(I1.constant((shape.stride == access.size() as u64).into()));
        }
        // A row covers a whole stride for each lane, and more if a lane's data is longer than the
        // stride.
        let (stride, size) = (shape.stride as usize, access.size());
        let span = if stride >= size { row * stride } else { row * stride + size };
        let rows = self.writer.target.lanes / row;
        let span = span + (rows - 1) * pitch.unwrap_or(0) as usize;
        let pointer = |(number, origin): (usize, LlvmValue)| {
            let mut of_row = Vec::new();
            if attempt.is_shared() && step > 0 {
                let (relation, most) = if access.high == High::Sign {
                    ("icmp sle", i32::MAX as u64)
                } else {
                    ("icmp ule", u32::MAX.into())
                };
                of_row.push(self.writer.llvm.compare(
                    relation,
                    origin,
                    I32.constant(most - step * (row as u64 - 1)),
                ));
            }
            let address = self.linear(access, origin, highs.as_ref().map(|highs| highs[number]));
            let host = self.translate(attempt, address, span, &mut of_row);
            self.note_stream(attempt, shape, address);
            if pitch.is_some() || !attempt.plan.is_ragged {
                conditions.append(&mut of_row);
                return host;
            }
            let (lanes, dummy) = (self.row_mask(number * row, row), self.dummy_memory());
            let llvm = &mut self.writer.llvm;
            let is_empty = llvm.compare("icmp eq", lanes, lanes.ty.constant(0));
            conditions.extend(of_row.into_iter().map(|holds| llvm.binary("or", holds, is_empty)));
            llvm.select(is_empty, dummy, host)
        };
        let pointers: Chunks = origins.into_iter().enumerate().map(pointer).collect();
        match pitch {
            Some(pitch) => (0..rows)
                .map(|number| self.writer.llvm.field(pointers[0], number * pitch as usize))
                .collect(),
            None => pointers,
        }
    }

    /// Loads each chunk whose rows lie close together as one vector, and picks the lanes' parts
    /// from that.
    pub fn load_close_rows(
        &mut self,
        access: &MemoryAccess<Id>,
        shape: Shape,
        pitch: usize,
        rows: &[LlvmValue],
    ) -> Option<Vec<Chunks>> {
        let chunk = self.writer.chunk;
        let part_size = usize::from(access.part_size);
        let stride = shape.stride as usize;
        let offset = |lane: usize| lane / shape.row * pitch + lane % shape.row * stride;
        let span = offset(chunk - 1) + access.size();
        if shape.row >= chunk
            || !span.is_power_of_two()
            || span > 8 * chunk
            || !pitch.is_multiple_of(part_size)
        {
            return None;
        }
        let llvm = &mut self.writer.llvm;
        let ty = LlvmType::int(8 * part_size as u32).times(span / part_size);
        let loaded: Chunks =
            rows.iter().step_by(chunk / shape.row).map(|&row| llvm.load(ty, row, 0)).collect();
        let mut pick = |all: LlvmValue, part: usize| {
            let picked =
                llvm.shuffle(all, all, (0..chunk).map(|lane| offset(lane) / part_size + part));
            llvm.resize(picked, 32)
        };
        Some(
            (0..access.parts.into())
                .map(|part| loaded.iter().map(|&all| pick(all, part)).collect())
                .collect(),
        )
    }

    fn is_transposed(&self, access: &MemoryAccess<Id>, shape: Shape) -> bool {
        (self.writer.chunk, access.parts, access.part_size, shape.stride) == (8, 4, 4, 16)
    }

    pub fn load_rows(
        &mut self,
        access: &MemoryAccess<Id>,
        shape: Shape,
        rows: &[LlvmValue],
    ) -> Vec<Chunks> {
        let part_size = usize::from(access.part_size);
        let stride = shape.stride as usize;
        let chunk = self.writer.chunk;
        let (element, spacing) = (LlvmType::int(8 * part_size as u32), stride / part_size);
        let chunks = rows.len() * shape.row / chunk;
        if self.is_transposed(access, shape) {
            let load = |lane: usize| {
                let pointer =
                    self.writer.llvm.field(rows[lane / shape.row], lane % shape.row * stride);
                self.writer.llvm.load_transposed(pointer)
            };
            let loaded: Vec<_> = (0..chunks * chunk).step_by(chunk).map(load).collect();
            return (0..4).map(|part| loaded.iter().map(|parts| parts[part]).collect()).collect();
        }
        let mut load = |part: usize, index: usize| {
            // Parts within one stride come from the same loads, which LLVM merges.
            let (skip, column) =
                if stride >= access.size() { (0, part) } else { (part * part_size, 0) };
            let pieces = self.pieces(index, shape.row);
            let llvm = &mut self.writer.llvm;
            let piece = |(row, lane, count): (usize, usize, usize)| {
                let loaded =
                    llvm.load(element.times(count * spacing), rows[row], lane * stride + skip);
                if spacing == 0 { llvm.splat(loaded, count) } else { loaded }
            };
            let pieces: Chunks = pieces.map(piece).collect();
            let all = llvm.concatenate(&pieces);
            let picked = if spacing > 1 {
                llvm.shuffle(all, all, (0..chunk).map(|lane| lane * spacing + column))
            } else {
                all
            };
            llvm.resize(picked, 32)
        };
        (0..access.parts.into())
            .map(|part| (0..chunks).map(|index| load(part, index)).collect())
            .collect()
    }

    pub fn store_rows(&mut self, attempt: AccessAttempt, shape: Shape, rows: &[LlvmValue]) {
        let data: Vec<_> = attempt.access.data.iter().map(|&data| self.get(data)).collect();
        if shape.stride != attempt.access.size() as u64 {
            return self.store_pieces(attempt, shape, rows, &data, true);
        }
        if !self.can_mask(attempt) {
            return self.store_pieces(attempt, shape, rows, &data, false);
        }
        // A masked store is slow on some hosts, and on all of them it delays a load that follows.
        // So a full wave gets plain stores.
        let exec = self.row_mask(0, self.writer.target.lanes);
        let is_full = self.writer.llvm.compare("icmp eq", exec, exec.ty.constant(u64::MAX));
        let [whole, masked, done] = [(); 3].map(|()| self.writer.llvm.label());
        self.writer.llvm.branch(is_full, whole, masked);
        for label in [whole, masked] {
            self.writer.llvm.start(label);
            self.store_pieces(attempt, shape, rows, &data, label == masked);
            self.writer.llvm.jump(done);
        }
        self.writer.llvm.start(done);
    }

    fn store_pieces(
        &mut self,
        attempt: AccessAttempt,
        shape: Shape,
        rows: &[LlvmValue],
        data: &[Chunks],
        masked: bool,
    ) {
        let part_size = usize::from(attempt.access.part_size);
        let stride = shape.stride as usize;
        let chunk = self.writer.chunk;
        let (spacing, parts) = (stride / part_size, data.len());
        let exec = self.row_mask(0, self.writer.target.lanes);
        for index in 0..self.writer.chunk_count() {
            let padded = data.iter().cycle().take(parts.next_power_of_two());
            let all: Chunks = padded
                .map(|part| self.writer.llvm.resize(part[index], 8 * part_size as u32))
                .collect();
            let interleaved = self
                .is_transposed(attempt.access, shape)
                .then(|| self.writer.llvm.interleave([0, 1, 2, 3].map(|part| all[part])));
            let all = self.writer.llvm.concatenate(&all);
            for ((row, lane, count), first) in
                self.pieces(index, shape.row).zip((0..).step_by(chunk.min(shape.row)))
            {
                let elements =
                    || (0..count * spacing).map(|element| (element / spacing, element % spacing));
                let values = interleaved.unwrap_or_else(|| {
                    self.writer.llvm.shuffle(
                        all,
                        all,
                        elements().map(|(lane, part)| part % parts * chunk + first + lane),
                    )
                });
                let pointer = self.writer.llvm.field(rows[row], lane * stride);
                if !masked {
                    self.writer.llvm.store(values, pointer, 0);
                    continue;
                }
                let active = self.booleans(exec, index * chunk + first, count);
                let llvm = &mut self.writer.llvm;
                let picks = elements().map(|(lane, part)| if part < parts { lane } else { count });
                let mask = llvm.shuffle(active, active.ty.constant(0), picks);
                if attempt.is_shared() {
                    llvm.statement(format_args!(
                        "call void @llvm.masked.store({values}, {pointer}, {mask})"
                    ));
                } else {
                    // No other thread sees this memory, so it can be read, merged and written back.
                    // The volatile load keeps LLVM from turning that into AVX2's slow masked store.
                    let kind =
                        if self.writer.target.host == Vectors::Avx512 { "" } else { "volatile" };
                    let old = llvm.value(
                        values.ty,
                        format_args!("load {kind} {}, {pointer}, align 1", values.ty),
                    );
                    let merged = llvm.select(mask, values, old);
                    llvm.store(merged, pointer, 0);
                }
            }
        }
    }
}
