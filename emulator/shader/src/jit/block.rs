//! Translates one block's nodes, and its writes to registers, to LLVM IR.

use std::mem::offset_of;

use super::function::{Chunks, Writer};
use super::region::read_pair;
use super::rows::IndexSteps;
use super::text::{I1, I32, I64, LlvmType, LlvmValue};
use crate::code::Block;
use crate::host::Vectors;
use crate::interpret::{Area, Step, ValueSlot, across_lanes, evaluate};
use crate::ir::{Id, Node, Op, Register, Type, Write};
use crate::run::WaveContext;

/// Identifies a check of a shape: the index's node, whether its rows may start with an inactive
/// lane, and how it should grow.
type OriginKey = (Id, bool, IndexSteps);

/// What the code at the current point has computed already.
#[derive(Clone)]
pub struct Known {
    pub values: Vec<Option<Chunks>>,
    /// The checks of shapes that have been made, each with the rows' first values and whether the
    /// shape fits.
    pub origins: Vec<(OriginKey, (Chunks, LlvmValue))>,
    /// For each load of consecutive dwords, the address that a later wave will probably load from.
    pub streams: Vec<(Id, LlvmValue)>,
}

/// The number of a lane.
pub enum Lane {
    Constant(usize),
    Computed(LlvmValue),
}

pub struct BlockWriter<'a, 'r> {
    pub writer: &'a mut Writer<'r>,
    pub block: &'a Block,
    scope: usize,
    pub known: Known,
}

impl<'a, 'r> BlockWriter<'a, 'r> {
    pub fn new(writer: &'a mut Writer<'r>, block: &'a Block, scope: usize) -> Self {
        Self {
            writer,
            block,
            scope,
            known: Known {
                values: vec![None; block.body.nodes.len()],
                origins: Vec::new(),
                streams: Vec::new(),
            },
        }
    }

    /// Writes the block, and returns the terminator's input.
    pub fn write(mut self) -> Option<LlvmValue> {
        let body = &self.block.body;
        // Nodes are written in the order that the GPU's compiler chose. Those that only feed
        // addresses are left until an access asks for them, since most accesses need only one
        // lane's address.
        let mut eager = vec![false; body.nodes.len()];
        let data = body.accesses.iter().flat_map(|access| access.data.iter().copied());
        let results =
            body.writes.iter().map(|write| write.value).chain(self.block.terminator.input());
        for id in results.chain(data) {
            eager[id.index()] = true;
        }
        for (position, node) in body.nodes.iter().enumerate().rev() {
            eager[position] |=
                node.op.has_effect() || matches!(node.op, Op::Clock | Op::ReadIndexed);
            if eager[position] {
                for input in node.inputs() {
                    eager[input.index()] = true;
                }
            }
        }
        for (node, id) in body.nodes.iter().zip(0..).filter(|(_, id)| eager[*id as usize]) {
            if !matches!(node.op, Op::Read(_) | Op::Splat) {
                self.get(Id(id));
            }
        }
        let input = self.block.terminator.input().map(|input| self.scalar(input));
        let writes: Vec<_> = body.writes.iter().filter_map(|write| self.new_value(write)).collect();
        for (register, value) in writes {
            self.writer.assign(self.scope, register, &value);
        }
        input
    }

    /// If both registers of a pair get the halves of one 64-bit value, returns the low register and
    /// that value.
    fn pair_write(&self, write: &Write) -> Option<(Register, Id)> {
        let body = &self.block.body;
        let (low @ Register::Vector(number), _) =
            self.writer.pair_of(self.scope, write.register)?
        else {
            return None;
        };
        let whole = |register, op| {
            let half = body
                .writes
                .iter()
                .find(|other| other.register == register && other.masked == write.masked)?;
            Some(body.node(half.value)).filter(|node| node.op == op).map(|node| node.inputs[0])
        };
        whole(low, Op::Low)
            .filter(|&value| whole(Register::Vector(number + 1), Op::High) == Some(value))
            .map(|value| (low, value))
    }

    fn new_value(&mut self, write: &Write) -> Option<(Register, Chunks)> {
        let pair = self.pair_write(write);
        if pair.is_some_and(|(low, _)| low != write.register) {
            return None;
        }
        let mut value = self.get(pair.map_or(write.value, |(_, whole)| whole));
        if write.masked {
            let old = match pair {
                Some((low, _)) => self.writer.read_pair(self.scope, low),
                None => self.writer.read(self.scope, write.register),
            };
            value = self.merge(&value, &old);
        }
        Some((write.register, value))
    }

    /// Takes `new` in the active lanes, and `old` in the others.
    pub fn merge(&mut self, new: &[LlvmValue], old: &[LlvmValue]) -> Chunks {
        let active = self.get(self.block.body.active);
        (0..new.len()).map(|index| self.blend(active[index], new[index], old[index])).collect()
    }

    /// A select that LLVM cannot turn into AVX2's masked store, which is very slow on AMD's
    /// processors.
    fn blend(&mut self, booleans: LlvmValue, yes: LlvmValue, no: LlvmValue) -> LlvmValue {
        let (llvm, ty) = (&mut self.writer.llvm, I32.times(8));
        if yes.ty != ty {
            return llvm.select(booleans, yes, no);
        }
        let signs = llvm.cast("sext", booleans, ty);
        let arguments = [no, yes, signs].map(|value| llvm.cast("bitcast", value, ty.floats(32)));
        let blended = llvm.intrinsic("x86.avx.blendv.ps.256", ty.floats(32), &arguments);
        llvm.cast("bitcast", blended, ty)
    }

    pub fn scalar(&mut self, id: Id) -> LlvmValue {
        self.get(id)[0]
    }

    pub fn get(&mut self, id: Id) -> Chunks {
        if let Some(known) = &self.known.values[id.index()] {
            return known.clone();
        }
        let value = self.compute(id, self.block.body.node(id));
        self.known.values[id.index()] = Some(value.clone());
        value
    }

    /// The type and the number of a node's chunks.
    fn chunk_layout(&self, node: &Node) -> (LlvmType, usize) {
        let element = if node.ty == Type::Bool { I1 } else { LlvmType::int(node.ty.bits()) };
        if node.varying {
            (element.times(self.writer.chunk), self.writer.chunk_count())
        } else {
            (element, 1)
        }
    }

    fn compute(&mut self, id: Id, node: &Node) -> Chunks {
        let ((ty, count), [a, b, _]) = (self.chunk_layout(node), node.inputs);
        let (chunk, lanes) = (self.writer.chunk, self.writer.target.lanes);
        let pair = read_pair(&self.block.body, id).map(Register::Vector);
        if let Some(low) =
            pair.filter(|&low| self.writer.pair_of(self.scope, low) == Some((low, false)))
        {
            return self.writer.read_pair(self.scope, low);
        }
        match node.op {
            Op::Constant(bits) => Chunks::from_elem(ty.constant(bits), 1),
            Op::Read(register) => self.writer.read(self.scope, register),
            Op::Initial(number) => self.writer.load_chunks(
                I32,
                1,
                self.writer.context,
                offset_of!(WaveContext, initial) + 4 * usize::from(number),
            ),
            Op::WorkItemId(axis) => {
                let ids = self.writer.area(Area::WorkItemIds);
                self.writer.load_chunks(ty, count, ids, 4 * lanes * usize::from(axis))
            }
            Op::LaneId => self.table(|lane| lane as u64),
            Op::Splat => {
                let scalar = self.scalar(a);
                Chunks::from_elem(self.writer.llvm.splat(scalar, chunk), count)
            }
            Op::ToMask => {
                let booleans = self.get(a);
                Chunks::from_elem(self.mask_of(&booleans), 1)
            }
            Op::FromMask => {
                let mask = self.scalar(a);
                (0..count).map(|index| self.booleans(mask, index * chunk, chunk)).collect()
            }
            Op::ReadLane => {
                let values = self.get(a);
                let lane = match self.block.body.node(b).op {
                    Op::Constant(lane) => Lane::Constant(lane as usize),
                    _ => Lane::Computed(self.scalar(b)),
                };
                Chunks::from_elem(self.read_lane(&values, lane), 1)
            }
            Op::Permute => self.permute(node),
            Op::Scatter | Op::Clock => self.interpret(node),
            Op::Access(number) => {
                self.access(id, number as usize);
                Chunks::new()
            }
            Op::Fence => {
                self.writer.llvm.statement(format_args!("fence seq_cst"));
                Chunks::new()
            }
            Op::Interrupt => {
                let data = self.pass(a, 0);
                self.writer.call(Step::Interrupt(data));
                Chunks::new()
            }
            Op::ReadIndexed => {
                let first =
                    self.writer.llvm.field(self.writer.frame, Register::Vector(0).offset(lanes));
                let register = self.indexed(a, first);
                self.writer.load_chunks(ty, count, register, 0)
            }
            Op::WriteIndexed => {
                let (register, value) = (self.indexed(a, self.writer.spare), self.get(b));
                self.writer.store_chunks(&value, register, 0);
                Chunks::new()
            }
            op => {
                let inputs: Vec<_> = node.inputs().iter().map(|&input| self.get(input)).collect();
                let of_chunk =
                    |index: usize| inputs.iter().map(|input| input[index]).collect::<Chunks>();
                let results: Chunks = (0..count)
                    .map(|index| self.writer.llvm.lanewise(op, node.ty, &of_chunk(index)))
                    .collect();
                if op == Op::Fma && ty == I64.times(8) {
                    return results
                        .chunks(2)
                        .flat_map(|pair| self.writer.llvm.keep_in_step([pair[0], pair[1]]))
                        .collect();
                }
                results
            }
        }
    }

    /// A constant dword for each lane.
    pub fn table(&mut self, of_lane: impl Fn(usize) -> u64) -> Chunks {
        let chunk = self.writer.chunk;
        (0..self.writer.chunk_count())
            .map(|index| {
                self.writer.llvm.vector(I32, (index * chunk..(index + 1) * chunk).map(&of_lane))
            })
            .collect()
    }

    pub fn mask_of(&mut self, booleans: &[LlvmValue]) -> LlvmValue {
        let llvm = &mut self.writer.llvm;
        let chunk = self.writer.chunk as u32;
        let lanes = self.writer.target.lanes as u32;
        booleans.iter().zip(0..).fold(
            LlvmType::int(lanes).constant(0),
            |mask, (&booleans, index)| {
                let bits = llvm.cast("bitcast", booleans, LlvmType::int(chunk));
                let bits = llvm.resize(bits, lanes);
                let bits = llvm.with("shl", bits, u64::from(index * chunk));
                llvm.binary("or", mask, bits)
            },
        )
    }

    /// Turns `count` bits of a mask, from `start` on, into a vector of booleans.
    pub fn booleans(&mut self, mask: LlvmValue, start: usize, count: usize) -> LlvmValue {
        let llvm = &mut self.writer.llvm;
        if self.writer.target.host == Vectors::Avx512 {
            let bits = llvm.with("lshr", mask, start as u64);
            let bits = llvm.resize(bits, count as u32);
            return llvm.cast("bitcast", bits, I1.times(count));
        }
        // Without mask registers LLVM would move the bits one by one, so each is shifted into its
        // lane's sign.
        let half = llvm.with("lshr", mask, (start & 32) as u64);
        let half = llvm.resize(half, 32);
        let shifts = llvm.vector(I32, (start..start + count).map(|lane| 31 - lane as u64 % 32));
        let copies = llvm.splat(half, count);
        let signs = llvm.binary("shl", copies, shifts);
        llvm.compare("icmp slt", signs, signs.ty.constant(0))
    }

    pub fn exec(&mut self) -> LlvmValue {
        self.scalar(self.block.body.node(self.block.body.active).inputs[0])
    }

    /// Whether no active lane has failed a check.
    pub fn none_active(&mut self, failures: &[LlvmValue]) -> LlvmValue {
        let failed = if self.writer.target.host == Vectors::Avx512 {
            let (active, llvm) = (self.get(self.block.body.active), &mut self.writer.llvm);
            let any = failures.iter().zip(active).fold(
                failures[0].ty.constant(0),
                |any, (&failed, active)| {
                    let matters = llvm.binary("and", failed, active);
                    llvm.binary("or", any, matters)
                },
            );
            llvm.cast("bitcast", any, LlvmType::int(any.ty.count as u32))
        } else {
            let (failed, exec) = (self.mask_of(failures), self.exec());
            self.writer.llvm.binary("and", failed, exec)
        };
        self.writer.llvm.compare("icmp eq", failed, failed.ty.constant(0))
    }

    /// Extracts one lane's value.
    pub fn read_lane(&mut self, values: &[LlvmValue], lane: Lane) -> LlvmValue {
        let (chunk, lanes) = (self.writer.chunk, self.writer.target.lanes);
        match lane {
            Lane::Constant(lane) => self
                .writer
                .llvm
                .extract(values[lane % lanes / chunk], I32.constant((lane % chunk) as u64)),
            Lane::Computed(lane) => {
                self.writer.store_chunks(values, self.writer.spare, 0);
                let lane = self.writer.llvm.with("and", lane, lanes as u64 - 1);
                let offset = self.writer.llvm.with("shl", lane, 2);
                let element = self.writer.llvm.offset(self.writer.spare, offset);
                self.writer.llvm.load(I32, element, 0)
            }
        }
    }

    /// A node's value in one lane, if it depends on nothing but the lane's number.
    fn fixed_value(&self, id: Id, lane: usize, depth: u32) -> Option<u64> {
        let node = self.block.body.node(id);
        let input = |index: usize| {
            node.inputs()
                .get(index)
                .map_or(Some(0), |&input| self.fixed_value(input, lane, depth - 1))
        };
        match node.op {
            Op::Constant(bits) => Some(bits),
            Op::LaneId => Some(lane as u64),
            _ if depth == 0 => None,
            Op::Splat => input(0),
            op if op.is_lanewise() => Some(evaluate(
                op,
                self.block.body.node(node.inputs[0]).ty,
                node.ty,
                [input(0)?, input(1)?, input(2)?],
            )),
            _ => None,
        }
    }

    fn permute(&mut self, node: &Node) -> Chunks {
        let chunk = self.writer.chunk;
        let lanes = self.writer.target.lanes;
        let values = self.get(node.inputs[0]);
        if let Some(sources) = (0..lanes)
            .map(|lane| self.fixed_value(node.inputs[1], lane, 8))
            .collect::<Option<Vec<_>>>()
        {
            let all = self.writer.llvm.concatenate(&values);
            let pick = |sources: &[u64]| {
                self.writer.llvm.shuffle(
                    all,
                    all,
                    sources.iter().map(|&source| source as usize % lanes),
                )
            };
            return sources.chunks(chunk).map(pick).collect();
        }
        let sources = self.get(node.inputs[1]);
        let (llvm, ty) = (&mut self.writer.llvm, values[0].ty);
        let permutation = if chunk == 16 { "x86.avx512.permvar.si.512" } else { "x86.avx2.permd" };
        let pick = |source: LlvmValue| {
            let origin = llvm.with("and", source, (lanes - chunk) as u64);
            values.iter().zip((0..).step_by(chunk)).fold(
                ty.constant(0),
                |picked, (&values, start)| {
                    let is_here = llvm.compare("icmp eq", origin, ty.constant(start));
                    let candidate = llvm.intrinsic(permutation, ty, &[values, source]);
                    llvm.select(is_here, candidate, picked)
                },
            )
        };
        sources.into_iter().map(pick).collect()
    }

    /// The address of the vector register with a computed number, or `otherwise` if there is none
    /// such.
    fn indexed(&mut self, number: Id, otherwise: LlvmValue) -> LlvmValue {
        let number = self.scalar(number);
        let target = self.writer.target;
        let llvm = &mut self.writer.llvm;
        let exists = llvm.compare("icmp ult", number, I32.constant(target.vector_registers.into()));
        let offset = llvm.with("mul", number, 4 * target.lanes as u64);
        let offset = llvm.with("add", offset, Register::Vector(0).offset(target.lanes) as u64);
        let register = llvm.offset(self.writer.frame, offset);
        llvm.select(exists, register, otherwise)
    }

    /// Passes a value to the interpreter, in the call slot with this number.
    pub fn pass(&mut self, id: Id, number: usize) -> ValueSlot {
        let (slot, temporaries) = (call_slot(number), self.writer.area(Area::Temporaries));
        let mut value = self.get(id);
        for chunk in value.iter_mut().filter(|chunk| chunk.ty.bits() == 1) {
            *chunk = self.writer.llvm.cast("sext", *chunk, chunk.ty.ints(32));
        }
        self.writer.store_chunks(&value, temporaries, slot.offset());
        slot
    }

    /// Loads a result that the interpreter has left in a slot.
    pub fn receive(&mut self, node: &Node, slot: ValueSlot) -> Chunks {
        let (ty, count) = self.chunk_layout(node);
        let temporaries = self.writer.area(Area::Temporaries);
        self.writer.load_chunks(ty, count, temporaries, slot.offset())
    }

    fn interpret(&mut self, node: &Node) -> Chunks {
        for (&input, number) in node.inputs().iter().zip(1..) {
            self.pass(input, number);
        }
        let primitive =
            across_lanes(node.op, node.ty, self.writer.target.lanes, self.writer.target.host);
        self.writer.call(Step::Compute(
            primitive.expect("it works across lanes"),
            std::array::from_fn(call_slot),
        ));
        self.receive(node, call_slot(0))
    }
}

pub fn call_slot(number: usize) -> ValueSlot {
    ValueSlot::new(Area::Temporaries, 256 * number)
}
