//! Translates memory accesses.
//!
//! Each access is compiled for the shapes that it has had so far. The code for a shape first checks
//! the lanes' addresses and their bounds. If no shape passes, the access goes to the interpreter,
//! which also reports any fault.

use std::mem::offset_of;

use super::block::{BlockWriter, call_slot};
use super::function::Chunks;
use super::rows::IndexSteps;
use super::scattered::local_update;
use super::text::{I1, I32, I64, LlvmLabel, LlvmValue, POINTER};
use crate::access::{
    AccessPlan, AccessSite, AccessStep, BUFFER_ADDRESS, Shape, Translator, Window,
    private_descriptor,
};
use crate::interpret::{Area, Step};
use crate::ir::{Action, High, Id, MemoryAccess, Op, Space};
use crate::run::WaveContext;

/// One way of performing an access.
#[derive(Clone, Copy)]
enum Path {
    Scalar,
    /// Rows of evenly spaced lanes, with the distance between the rows if that is fixed.
    Rows(Shape, Option<u64>),
    /// Every lane at one offset in its private memory.
    Private,
    Scattered,
}

/// An access, while the code for one of its paths is being written.
#[derive(Clone, Copy)]
pub struct AccessAttempt<'a> {
    pub id: Id,
    pub access: &'a MemoryAccess<Id>,
    pub site: &'a AccessSite,
    pub plan: &'a AccessPlan,
    /// Where to go if a check fails.
    pub otherwise: LlvmLabel,
}

impl AccessAttempt<'_> {
    pub fn is_private(&self) -> bool {
        matches!(self.access.space, Space::Private | Space::Buffer)
    }

    /// The offset of the access's window in the context.
    pub fn window(&self) -> usize {
        match self.access.space {
            Space::Local => offset_of!(WaveContext, local),
            Space::Private | Space::Buffer => offset_of!(WaveContext, private),
            Space::Global | Space::Flat => {
                offset_of!(WaveContext, translator)
                    + offset_of!(Translator, windows)
                    + self.site.window * size_of::<Window>()
            }
        }
    }

    /// Whether other threads may be using the same memory.
    pub fn is_shared(&self) -> bool {
        matches!(self.access.space, Space::Global | Space::Flat)
    }
}

impl BlockWriter<'_, '_> {
    fn paths(&self, access: &MemoryAccess<Id>, plan: &AccessPlan) -> Vec<Path> {
        let target = self.writer.target;
        let (stores, size) = (access.action == Action::Store, access.size() as u64);
        let path = |shape: Option<Shape>| match (access.space, shape) {
            (Space::Private | Space::Buffer, Some(Shape { row, stride: 0 }))
                if row == target.lanes =>
            {
                Path::Private
            }
            (Space::Global | Space::Flat | Space::Local, Some(shape))
                if shape.stride.is_multiple_of(access.part_size.into())
                    && (!stores || shape.stride >= size) =>
            {
                Path::Rows(shape, plan.pitch.filter(|_| shape.row < target.lanes))
            }
            _ => Path::Scattered,
        };
        match access.action {
            // A strict launch records every byte touched, which only the interpreter does.
            _ if target.strict && matches!(access.space, Space::Global | Space::Flat) => Vec::new(),
            _ if access.buffer.is_some_and(|buffer| buffer.record.is_some()) => Vec::new(),
            _ if access.texture.is_some() => Vec::new(),
            Action::Atomic(_) if local_update(access).is_some() => vec![Path::Scattered],
            Action::Atomic(_) | Action::Probe => Vec::new(),
            Action::ScalarLoad => vec![Path::Scalar],
            Action::Load | Action::Store => plan.shapes.iter().copied().map(path).collect(),
        }
    }

    pub fn access(&mut self, id: Id, number: usize) {
        let (body, site) = (&self.block.body, &self.block.sites[number]);
        let access = &body.accesses[number];
        let following = body.nodes[id.index() + 1..].iter().zip(id.0 + 1..);
        let results: Vec<_> = following
            .map_while(|(node, id)| {
                if let Op::Loaded(part) = node.op {
                    Some((usize::from(part), Id(id)))
                } else {
                    None
                }
            })
            .collect();
        let done = self.writer.llvm.label();
        let mut outcomes: Vec<(Vec<Chunks>, LlvmLabel)> = Vec::new();
        // Only what the first path computes before its first branch is known on every path.
        let mut common = None;
        let plan = &site.plan();
        for path in self.paths(access, plan) {
            let attempt =
                AccessAttempt { id, access, site, plan, otherwise: self.writer.llvm.label() };
            let pointers = self.check(path, attempt);
            let known = common.get_or_insert_with(|| self.known.clone()).clone();
            let parts = self.move_data(path, attempt, pointers);
            outcomes.push((
                results.iter().map(|&(part, _)| parts[part].clone()).collect(),
                self.writer.llvm.jump(done),
            ));
            self.known = known;
            self.writer.llvm.start(attempt.otherwise);
        }
        let known = self.known.clone();
        let mut count = 0;
        let passed = access.map(|operand| {
            count += 1;
            self.pass(operand, count)
        });
        let mut slots = vec![None; access.parts.into()];
        for &(part, _) in &results {
            slots[part] = Some(call_slot(count + 1 + part));
        }
        self.writer.call(Step::Access(Box::new(AccessStep::new(
            passed,
            slots,
            site.clone(),
            self.writer.target,
        ))));
        let received = results
            .iter()
            .map(|&(part, id)| self.receive(body.node(id), call_slot(count + 1 + part)));
        outcomes.push((received.collect(), self.writer.llvm.jump(done)));
        self.known = known;
        self.writer.llvm.start(done);
        for (position, (_, id)) in results.into_iter().enumerate() {
            let join = |chunk: usize| {
                self.writer.llvm.phi(
                    &outcomes
                        .iter()
                        .map(|(parts, from)| (parts[position][chunk], *from))
                        .collect::<Vec<_>>(),
                )
            };
            self.known.values[id.index()] =
                Some((0..outcomes[0].0[position].len()).map(join).collect());
        }
    }

    /// Branches away unless the path applies, and returns the host addresses for it.
    fn check(&mut self, path: Path, attempt: AccessAttempt) -> Chunks {
        let mut conditions = Vec::new();
        let pointers = match path {
            Path::Scalar => {
                let address = self.scalar(attempt.access.base);
                let mask = self.scalar(attempt.access.mask);
                conditions.push(self.writer.llvm.compare("icmp ne", mask, mask.ty.constant(0)));
                Chunks::from_elem(
                    self.translate(attempt, address, attempt.access.size(), &mut conditions),
                    1,
                )
            }
            Path::Rows(shape, pitch) => self.check_rows(attempt, shape, pitch, &mut conditions),
            Path::Private => self.check_private(attempt, &mut conditions),
            Path::Scattered => self.check_scattered(attempt, &mut conditions),
        };
        let holds = conditions
            .into_iter()
            .fold(I1.constant(1), |all, condition| self.writer.llvm.binary("and", all, condition));
        self.writer.llvm.require(holds, attempt.otherwise);
        pointers
    }

    /// Moves the data, and returns each part that was loaded.
    fn move_data(&mut self, path: Path, attempt: AccessAttempt, pointers: Chunks) -> Vec<Chunks> {
        let parts = 0..usize::from(attempt.access.parts);
        match path {
            Path::Scalar => {
                parts.map(|part| self.writer.load_chunks(I32, 1, pointers[0], 4 * part)).collect()
            }
            Path::Rows(shape, pitch) => {
                self.prefetch_stream(attempt, shape, pointers[0]);
                if attempt.access.writes() {
                    self.store_rows(attempt, shape, &pointers);
                    return Vec::new();
                }
                let close = pitch.and_then(|pitch| {
                    self.load_close_rows(attempt.access, shape, pitch as usize, &pointers)
                });
                close.unwrap_or_else(|| self.load_rows(attempt.access, shape, &pointers))
            }
            Path::Private => parts
                .map(|part| self.move_private(attempt.access, part, pointers[0], pointers[1]))
                .collect(),
            Path::Scattered => {
                self.prefetch_gather(attempt);
                self.move_scattered(attempt, &pointers)
            }
        }
    }

    /// Translates a GPU address, or a vector of them, to the host's. Adds the condition that the
    /// window holds `span` bytes there.
    pub fn translate(
        &mut self,
        attempt: AccessAttempt,
        address: LlvmValue,
        span: usize,
        conditions: &mut Vec<LlvmValue>,
    ) -> LlvmValue {
        let window = attempt.window();
        let (llvm, context) = (&mut self.writer.llvm, self.writer.context);
        let start = match attempt.access.space {
            Space::Local => I64.constant(0),
            _ => llvm.load(I64, context, window + offset_of!(Window, start)),
        };
        let size = llvm.load(I64, context, window + offset_of!(Window, size));
        let host = llvm.load(POINTER, context, window + offset_of!(Window, host));
        let limit = llvm.intrinsic("usub.sat", I64, &[size, I64.constant(span as u64 - 1)]);
        let [start, limit] = [start, limit].map(|value| {
            if address.ty.count > 0 { llvm.splat(value, address.ty.count) } else { value }
        });
        let offset = llvm.binary("sub", address, start);
        conditions.push(llvm.compare("icmp ult", offset, limit));
        llvm.offset(host, offset)
    }

    /// `base + scale * (high:index)`, for a scalar or a chunk.
    pub fn linear(
        &mut self,
        access: &MemoryAccess<Id>,
        index: LlvmValue,
        high: Option<LlvmValue>,
    ) -> LlvmValue {
        let (base, llvm) = (self.scalar(access.base), &mut self.writer.llvm);
        let wide = match (access.high, high) {
            (_, Some(high)) => llvm.pack(index, high),
            (High::Sign, _) => llvm.cast("sext", index, index.ty.ints(64)),
            _ => llvm.resize(index, 64),
        };
        let scaled = llvm.with("mul", wide, access.scale);
        let base = if index.ty.count > 0 { llvm.splat(base, index.ty.count) } else { base };
        llvm.binary("add", scaled, base)
    }

    /// The address of the wave's private memory, as the access gives it.
    pub fn private_base(
        &mut self,
        access: &MemoryAccess<Id>,
        conditions: &mut Vec<LlvmValue>,
    ) -> LlvmValue {
        let base = self.scalar(access.base);
        let Some(buffer) = access.buffer else { return base };
        let (format, offset) = (self.scalar(buffer.format), self.scalar(buffer.scalar_offset));
        let llvm = &mut self.writer.llvm;
        let [expected_base, expected_format] = private_descriptor(self.writer.target.lanes);
        conditions.push(llvm.compare("icmp eq", format, I64.constant(expected_format)));
        // Any other flags leave an address far outside the window.
        let address = llvm.with("xor", base, expected_base & !BUFFER_ADDRESS);
        let offset = llvm.resize(offset, 64);
        llvm.binary("add", address, offset)
    }

    /// The address of lane 0's dword at an offset in private memory, and the offset within that
    /// dword.
    pub fn swizzle(
        &mut self,
        access: &MemoryAccess<Id>,
        base: LlvmValue,
        offset: LlvmValue,
        conditions: &mut Vec<LlvmValue>,
    ) -> (LlvmValue, LlvmValue) {
        let llvm = &mut self.writer.llvm;
        let byte = llvm.with("and", offset, 3);
        conditions.push(llvm.compare(
            "icmp ule",
            byte,
            byte.ty.constant(4 - u64::from(access.part_size)),
        ));
        let dword = llvm.binary("xor", offset, byte);
        let dword = llvm.resize(dword, 64);
        let distance = llvm.with("mul", dword, self.writer.target.lanes as u64);
        (llvm.binary("add", base, distance), byte)
    }

    /// Returns the host address of the first dwords, and the position in them in bits.
    fn check_private(&mut self, attempt: AccessAttempt, conditions: &mut Vec<LlvmValue>) -> Chunks {
        let (access, lanes) = (attempt.access, self.writer.target.lanes);
        let offset = self.origins(attempt, access.index, IndexSteps::none(lanes), conditions)[0];
        let base = self.private_base(access, conditions);
        let (address, byte) = self.swizzle(access, base, offset, conditions);
        let host =
            self.translate(attempt, address, 4 * lanes * usize::from(access.parts), conditions);
        Chunks::from_slice(&[host, self.writer.llvm.with("shl", byte, 3)])
    }

    fn move_private(
        &mut self,
        access: &MemoryAccess<Id>,
        part: usize,
        host: LlvmValue,
        position: LlvmValue,
    ) -> Chunks {
        let (chunk, offset) = (self.writer.chunk, 4 * self.writer.target.lanes * part);
        let old =
            self.writer.load_chunks(I32.times(chunk), self.writer.chunk_count(), host, offset);
        let position = self
            .writer
            .llvm
            .splat(if access.part_size == 4 { I32.constant(0) } else { position }, chunk);
        let field = position.ty.constant(u64::MAX >> (64 - 8 * access.part_size));
        let Some(&data) = access.data.get(part) else {
            let extract = |old| {
                let shifted = self.writer.llvm.binary("lshr", old, position);
                self.writer.llvm.binary("and", shifted, field)
            };
            return old.into_iter().map(extract).collect();
        };
        let (data, llvm) = (self.get(data), &mut self.writer.llvm);
        let field = llvm.binary("shl", field, position);
        let others = llvm.with("xor", field, u64::MAX);
        let insert = |(&old, data): (&LlvmValue, LlvmValue)| {
            let kept = llvm.binary("and", old, others);
            let shifted = llvm.binary("shl", data, position);
            let placed = llvm.binary("and", shifted, field);
            llvm.binary("or", kept, placed)
        };
        let new: Chunks = old.iter().zip(data).map(insert).collect();
        let merged = self.merge(&new, &old);
        self.writer.store_chunks(&merged, host, offset);
        Chunks::new()
    }

    /// A valid address for a row with no active lanes, whose own address may be junk.
    pub fn dummy_memory(&mut self) -> LlvmValue {
        self.writer.area(Area::Temporaries)
    }
}
