//! Translates memory accesses.
//!
//! Each access is compiled for the shapes that it has had so far. The code for a shape first checks
//! the lanes' addresses and their bounds. If no shape passes, the access goes to the interpreter,
//! which also reports any fault.

use std::mem::offset_of;

use super::block::{BlockWriter, service_slot};
use super::function::Chunks;
use super::rows::Steps;
use super::text::{I1, I32, I64, Label, POINTER, Val};
use crate::access::{
    BUFFER_ADDRESS, Shape, Site, Transfer, Translator, Window, private_descriptor,
};
use crate::host::Vectors;
use crate::interpret::{Area, Step};
use crate::ir::{Access, Action, High, Id, Op, Space};
use crate::run::Context;

/// One way of performing an access.
#[derive(Clone, Copy)]
enum Path {
    Scalar,
    /// Rows of evenly spaced lanes, with the distance between the rows if that is fixed.
    Rows(Shape, Option<u64>),
    /// Every lane at one offset in its private memory.
    Private,
    Gather,
}

/// An access, while the code for one of its paths is being written.
#[derive(Clone, Copy)]
pub struct Attempt<'a> {
    pub id: Id,
    pub access: &'a Access<Id>,
    pub site: &'a Site,
    /// Where to go if a check fails.
    pub otherwise: Label,
}

impl Attempt<'_> {
    pub fn is_private(&self) -> bool {
        matches!(self.access.space, Space::Private | Space::Buffer)
    }

    /// The offset of the access's window in the context.
    pub fn window(&self) -> usize {
        match self.access.space {
            Space::Local => offset_of!(Context, local),
            Space::Private | Space::Buffer => offset_of!(Context, private),
            Space::Global | Space::Flat => {
                offset_of!(Context, translator)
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
    fn paths(&self, access: &Access<Id>, site: &Site) -> Vec<Path> {
        let target = self.w.target;
        let (stores, size) = (access.action == Action::Store, access.size() as u64);
        let has_scatter = target.host == Vectors::Avx512 && access.part_size == 4;
        let path = |shape: Option<Shape>| match (access.space, shape) {
            (Space::Private | Space::Buffer, Some(Shape { row, stride: 0 }))
                if row == target.lanes =>
            {
                Some(Path::Private)
            }
            (Space::Global | Space::Flat | Space::Local, Some(shape))
                if shape.stride.is_multiple_of(access.part_size.into())
                    && (!stores || shape.stride >= size) =>
            {
                Some(Path::Rows(shape, site.pitch().filter(|_| shape.row < target.lanes)))
            }
            _ => (!stores || has_scatter).then_some(Path::Gather),
        };
        match access.action {
            // A strict launch records every byte touched, which only the interpreter does.
            _ if target.strict && matches!(access.space, Space::Global | Space::Flat) => Vec::new(),
            _ if access.buffer.is_some_and(|buffer| buffer.record.is_some()) => Vec::new(),
            Action::Atomic(_) => Vec::new(),
            Action::ScalarLoad => vec![Path::Scalar],
            Action::Load | Action::Store => site.plan().into_iter().filter_map(path).collect(),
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
        let done = self.w.f.label();
        let mut outcomes: Vec<(Vec<Chunks>, Label)> = Vec::new();
        // Only what the first path computes before its first branch is known on every path.
        let mut common = None;
        for path in self.paths(access, site) {
            let attempt = Attempt { id, access, site, otherwise: self.w.f.label() };
            let places = self.check(path, attempt);
            let known = common.get_or_insert_with(|| self.known.clone()).clone();
            let parts = self.move_data(path, attempt, places);
            outcomes.push((
                results.iter().map(|&(part, _)| parts[part].clone()).collect(),
                self.w.f.jump(done),
            ));
            self.known = known;
            self.w.f.start(attempt.otherwise);
        }
        let known = self.known.clone();
        let mut count = 0;
        let passed = access.map(|operand| {
            count += 1;
            self.pass(operand, count)
        });
        let mut slots = vec![None; access.parts.into()];
        for &(part, _) in &results {
            slots[part] = Some(service_slot(count + 1 + part));
        }
        self.w.call(Step::Transfer(Box::new(Transfer::new(
            passed,
            slots,
            site.clone(),
            self.w.target,
        ))));
        let received = results
            .iter()
            .map(|&(part, id)| self.receive(body.node(id), service_slot(count + 1 + part)));
        outcomes.push((received.collect(), self.w.f.jump(done)));
        self.known = known;
        self.w.f.start(done);
        for (position, (_, id)) in results.into_iter().enumerate() {
            let join = |chunk: usize| {
                self.w.f.phi(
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
    fn check(&mut self, path: Path, attempt: Attempt) -> Chunks {
        let mut conditions = Vec::new();
        let places = match path {
            Path::Scalar => {
                let (address, mask) =
                    (self.scalar(attempt.access.base), self.scalar(attempt.access.mask));
                conditions.push(self.w.f.compare("icmp ne", mask, mask.ty.constant(0)));
                Chunks::from_elem(
                    self.translate(attempt, address, attempt.access.size(), &mut conditions),
                    1,
                )
            }
            Path::Rows(shape, pitch) => self.check_rows(attempt, shape, pitch, &mut conditions),
            Path::Private => self.check_private(attempt, &mut conditions),
            Path::Gather => self.check_gather(attempt, &mut conditions),
        };
        let holds = conditions
            .into_iter()
            .fold(I1.constant(1), |all, condition| self.w.f.binary("and", all, condition));
        self.w.f.require(holds, attempt.otherwise);
        places
    }

    /// Moves the data, and returns each part that was loaded.
    fn move_data(&mut self, path: Path, attempt: Attempt, places: Chunks) -> Vec<Chunks> {
        let parts = 0..usize::from(attempt.access.parts);
        match path {
            Path::Scalar => {
                parts.map(|part| self.w.load_chunks(I32, 1, places[0], 4 * part)).collect()
            }
            Path::Rows(shape, pitch) => {
                self.prefetch_stream(attempt, shape, places[0]);
                if attempt.access.writes() {
                    self.store_rows(attempt, shape, &places);
                    return Vec::new();
                }
                let close = pitch.and_then(|pitch| {
                    self.load_close_rows(attempt.access, shape, pitch as usize, &places)
                });
                close.unwrap_or_else(|| self.load_rows(attempt.access, shape, &places))
            }
            Path::Private => parts
                .map(|part| self.move_private(attempt.access, part, places[0], places[1]))
                .collect(),
            Path::Gather => {
                self.prefetch_gather(attempt);
                parts.map(|part| self.gather(attempt, part, &places)).collect()
            }
        }
    }

    /// Translates a GPU address, or a vector of them, to the host's. Adds the condition that the
    /// window holds `span` bytes there.
    pub fn translate(
        &mut self,
        attempt: Attempt,
        address: Val,
        span: usize,
        conditions: &mut Vec<Val>,
    ) -> Val {
        let window = attempt.window();
        let (f, context) = (&mut self.w.f, self.w.context);
        let start = match attempt.access.space {
            Space::Local => I64.constant(0),
            _ => f.load(I64, context, window + offset_of!(Window, start)),
        };
        let size = f.load(I64, context, window + offset_of!(Window, size));
        let host = f.load(POINTER, context, window + offset_of!(Window, host));
        let limit = f.intrinsic("usub.sat", I64, &[size, I64.constant(span as u64 - 1)]);
        let [start, limit] = [start, limit].map(|value| {
            if address.ty.count > 0 { f.splat(value, address.ty.count) } else { value }
        });
        let offset = f.binary("sub", address, start);
        conditions.push(f.compare("icmp ult", offset, limit));
        f.offset(host, offset)
    }

    /// `base + scale * (high:index)`, for a scalar or a chunk.
    pub fn linear(&mut self, access: &Access<Id>, index: Val, high: Option<Val>) -> Val {
        let (base, f) = (self.scalar(access.base), &mut self.w.f);
        let wide = match (access.high, high) {
            (_, Some(high)) => f.pack(index, high),
            (High::Sign, _) => f.cast("sext", index, index.ty.ints(64)),
            _ => f.resize(index, 64),
        };
        let scaled = f.with("mul", wide, access.scale);
        let base = if index.ty.count > 0 { f.splat(base, index.ty.count) } else { base };
        f.binary("add", scaled, base)
    }

    /// The address of the wave's private memory, as the access gives it.
    pub fn private_base(&mut self, access: &Access<Id>, conditions: &mut Vec<Val>) -> Val {
        let base = self.scalar(access.base);
        let Some(buffer) = access.buffer else { return base };
        let (format, offset) = (self.scalar(buffer.format), self.scalar(buffer.scalar_offset));
        let (f, [expected_base, expected_format]) =
            (&mut self.w.f, private_descriptor(self.w.target.lanes));
        conditions.push(f.compare("icmp eq", format, I64.constant(expected_format)));
        // Any other flags leave an address far outside the window.
        let address = f.with("xor", base, expected_base & !BUFFER_ADDRESS);
        let offset = f.resize(offset, 64);
        f.binary("add", address, offset)
    }

    /// The address of lane 0's dword at an offset in private memory, and the offset within that
    /// dword.
    pub fn swizzle(
        &mut self,
        access: &Access<Id>,
        base: Val,
        offset: Val,
        conditions: &mut Vec<Val>,
    ) -> (Val, Val) {
        let f = &mut self.w.f;
        let byte = f.with("and", offset, 3);
        conditions.push(f.compare(
            "icmp ule",
            byte,
            byte.ty.constant(4 - u64::from(access.part_size)),
        ));
        let dword = f.binary("xor", offset, byte);
        let dword = f.resize(dword, 64);
        let distance = f.with("mul", dword, self.w.target.lanes as u64);
        (f.binary("add", base, distance), byte)
    }

    /// Returns the host address of the first dwords, and the position in them in bits.
    fn check_private(&mut self, attempt: Attempt, conditions: &mut Vec<Val>) -> Chunks {
        let (access, lanes) = (attempt.access, self.w.target.lanes);
        let offset = self.origins(attempt, access.index, Steps::none(lanes), conditions)[0];
        let base = self.private_base(access, conditions);
        let (address, byte) = self.swizzle(access, base, offset, conditions);
        let host =
            self.translate(attempt, address, 4 * lanes * usize::from(access.parts), conditions);
        Chunks::from_slice(&[host, self.w.f.with("shl", byte, 3)])
    }

    fn move_private(
        &mut self,
        access: &Access<Id>,
        part: usize,
        host: Val,
        position: Val,
    ) -> Chunks {
        let (chunk, offset) = (self.w.chunk, 4 * self.w.target.lanes * part);
        let old = self.w.load_chunks(I32.times(chunk), self.w.chunk_count(), host, offset);
        let position =
            self.w.f.splat(if access.part_size == 4 { I32.constant(0) } else { position }, chunk);
        let field = position.ty.constant(u64::MAX >> (64 - 8 * access.part_size));
        let Some(&data) = access.data.get(part) else {
            let extract = |old| {
                let shifted = self.w.f.binary("lshr", old, position);
                self.w.f.binary("and", shifted, field)
            };
            return old.into_iter().map(extract).collect();
        };
        let (data, f) = (self.get(data), &mut self.w.f);
        let field = f.binary("shl", field, position);
        let others = f.with("xor", field, u64::MAX);
        let insert = |(&old, data): (&Val, Val)| {
            let (kept, shifted) = (f.binary("and", old, others), f.binary("shl", data, position));
            let placed = f.binary("and", shifted, field);
            f.binary("or", kept, placed)
        };
        let new: Chunks = old.iter().zip(data).map(insert).collect();
        let merged = self.merge(&new, &old);
        self.w.store_chunks(&merged, host, offset);
        Chunks::new()
    }

    /// A valid address for a row with no active lanes, whose own address may be junk.
    pub fn harmless_memory(&mut self) -> Val {
        self.w.area(Area::Temporaries)
    }
}
