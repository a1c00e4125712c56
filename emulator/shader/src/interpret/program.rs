//! Turns a block into steps, and runs them.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use super::across::across_lanes;
use super::primitives::{LANES, copy, lanewise};
use super::slot::{Area, Primitive, ValueSlot, ValueSlots};
use crate::access::AccessStep;
use crate::code::Block;
use crate::host::Storage;
use crate::ir::{Id, Node, Op, Register, Terminator, Type, Write};
use crate::isa::Target;
use crate::run::{Exit, WaveContext};

/// One operation of a program, with the slots that it reads and writes.
pub enum Step {
    Compute(Primitive, ValueSlots),
    Access(Box<AccessStep>),
    ReadIndexed { result: ValueSlot, number: ValueSlot },
    WriteIndexed { number: ValueSlot, value: ValueSlot },
    Interrupt(ValueSlot),
}

impl Step {
    /// Returns false if the step faulted.
    ///
    /// # Safety
    /// The context must be the running wave's. The step's slots must lie within the context's
    /// areas, and those of its inputs must hold them.
    #[inline(always)]
    pub unsafe fn run(&self, target: &Target, context: &mut WaveContext) -> bool {
        let areas = &context.areas;
        let register = |number: u32| {
            let exists = number < target.vector_registers.into();
            exists.then(|| {
                ValueSlot::new(Area::Frame, Register::Vector(number as u16).offset(target.lanes))
            })
        };
        // SAFETY: the slots are in the areas and hold the inputs. `register` gives only registers
        // that the wave's frame has.
        unsafe {
            let copy =
                |from, to| areas.pointer::<u32>(from).copy_to(areas.pointer(to), target.lanes);
            match *self {
                Step::Compute(primitive, ref slots) => primitive(slots, areas),
                Step::Access(ref access) => return (access.run)(access, context),
                Step::Interrupt(data) => (context.interrupt_handler)(areas.read(data)),
                Step::ReadIndexed { result, number } => {
                    if let Some(from) = register(areas.read(number)).or(register(0)) {
                        copy(from, result);
                    }
                }
                Step::WriteIndexed { number, value } => {
                    if let Some(to) = register(areas.read(number)) {
                        copy(value, to);
                    }
                }
            }
        }
        true
    }
}

/// A block in the form that the interpreter runs.
pub struct BlockProgram {
    steps: Vec<Step>,
    constants: Storage,
    temporaries_size: usize,
    /// The slot of the terminator's input.
    outcome: ValueSlot,
}

impl BlockProgram {
    /// With `all_active`, the program writes whole registers without merging, and so is right only
    /// when every lane is active.
    pub fn new(block: &Block, target: Target, all_active: bool) -> Self {
        Planner::new(block, target, all_active).plan()
    }

    /// # Safety
    /// The program must have been made from `block`, and the context must be set up for a wave of
    /// that block's kernel.
    #[inline]
    pub unsafe fn run(&self, block: &Block, target: &Target, context: &mut WaveContext) -> Exit {
        context.reserve_temporaries(self.temporaries_size);
        context.areas.set(Area::Constants, self.constants.start());
        // SAFETY: the planner gave every value a slot of its size, and lowering checked the
        // register numbers.
        unsafe {
            for step in &self.steps {
                if !step.run(target, context) {
                    return Exit::FAULT;
                }
            }
            match block.terminator {
                Terminator::Jump(next) => Exit::NEXT.to(next),
                Terminator::Branch { taken, otherwise, .. } => {
                    Exit::NEXT.to(if context.areas.read::<u32>(self.outcome) != 0 {
                        taken
                    } else {
                        otherwise
                    })
                }
                Terminator::Barrier(next) => Exit::BARRIER.to(next),
                Terminator::Sleep(next) => Exit::SLEEP.to(next),
                Terminator::Indirect { .. } => {
                    context.jump_address = context.areas.read(self.outcome);
                    Exit::INDIRECT
                }
                Terminator::End => Exit::END,
                Terminator::Fault { ref kind, pc } => {
                    context.fail(kind.clone(), pc, 0);
                    Exit::FAULT
                }
            }
        }
    }
}

/// The `last_use` of a node that nothing reads, and of one that is needed when the block ends.
const UNUSED: usize = 0;
const AT_THE_END: usize = usize::MAX;

/// Gives each node of a block a slot, and lists the steps that fill the slots.
struct Planner<'a> {
    block: &'a Block,
    target: Target,
    all_active: bool,
    steps: Vec<Step>,
    slots: Vec<ValueSlot>,
    /// For each node, the position of its last reader.
    last_use: Vec<usize>,
    /// The size of a node's slot, while it holds a temporary.
    held: Vec<Option<usize>>,
    /// Temporaries that can be reused, with their sizes.
    free: Vec<(usize, ValueSlot)>,
    temporaries_size: usize,
    constants: Vec<u8>,
    known_constants: FxHashMap<(u64, usize), ValueSlot>,
}

impl<'a> Planner<'a> {
    fn new(block: &'a Block, target: Target, all_active: bool) -> Self {
        let body = &block.body;
        let merges = !all_active && body.writes.iter().any(|write| write.masked);
        let results = body.writes.iter().map(|write| write.value).chain(block.terminator.input());
        let mut last_use = vec![UNUSED; body.nodes.len()];
        for id in results.chain(merges.then_some(body.active)) {
            last_use[id.index()] = AT_THE_END;
        }
        for (position, node) in body.nodes.iter().enumerate().rev() {
            if node.op.has_effect() || last_use[position] != UNUSED {
                body.for_each_input(node, |input| {
                    last_use[input.index()] = last_use[input.index()].max(position)
                });
            }
        }
        Self {
            block,
            target,
            all_active,
            steps: Vec::new(),
            slots: vec![ValueSlot::default(); body.nodes.len()],
            last_use,
            held: vec![None; body.nodes.len()],
            free: Vec::new(),
            temporaries_size: 0,
            constants: Vec::new(),
            known_constants: FxHashMap::default(),
        }
    }

    fn plan(mut self) -> BlockProgram {
        let body = &self.block.body;
        for (position, node) in body.nodes.iter().enumerate() {
            if node.op.has_effect() || self.last_use[position] != UNUSED {
                self.add(Id(position as u32), node);
                body.for_each_input(node, |input| {
                    if self.last_use[input.index()] == position
                        && let Some(size) = self.held[input.index()].take()
                    {
                        self.free.push((size, self.slots[input.index()]));
                    }
                });
            }
        }
        self.write_registers();
        let mut constants = Storage::default();
        assert!(constants.reserve(self.constants.len()), "out of memory");
        // SAFETY: `reserve` has just made room for these bytes.
        unsafe { constants.start().copy_from(self.constants.as_ptr(), self.constants.len()) };
        let outcome = self
            .block
            .terminator
            .input()
            .map_or(ValueSlot::default(), |input| self.slots[input.index()]);
        BlockProgram {
            steps: self.steps,
            constants,
            temporaries_size: self.temporaries_size,
            outcome,
        }
    }

    fn size(&self, node: &Node) -> usize {
        node.ty.bits() as usize / 8 * if node.varying { self.target.lanes } else { 1 }
    }

    fn register(&self, register: Register) -> ValueSlot {
        ValueSlot::new(Area::Frame, register.offset(self.target.lanes))
    }

    fn temporary(&mut self, size: usize) -> ValueSlot {
        if let Some(position) = self.free.iter().rposition(|&(free, _)| free == size) {
            return self.free.remove(position).1;
        }
        let offset = self.temporaries_size.next_multiple_of(size.min(64));
        self.temporaries_size = offset + size;
        ValueSlot::new(Area::Temporaries, offset)
    }

    fn append_constant(
        constants: &mut Vec<u8>,
        size: usize,
        bytes: impl Iterator<Item = u8>,
    ) -> ValueSlot {
        let offset = constants.len().next_multiple_of(size.min(64));
        constants.resize(offset, 0);
        constants.extend(bytes.take(size));
        ValueSlot::new(Area::Constants, offset)
    }

    fn constant(&mut self, bits: u64, node: &Node) -> ValueSlot {
        let size = self.size(node);
        match self.known_constants.entry((bits, size)) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => {
                let bytes =
                    bits.to_le_bytes().into_iter().take(node.ty.bits() as usize / 8).cycle();
                *new.insert(Self::append_constant(&mut self.constants, size, bytes))
            }
        }
    }

    /// Chooses the slot for a value that the step at `now` computes. That is the register that the
    /// value will be written to, if no later step reads the register. Otherwise it is a temporary.
    fn allocate_slot(&mut self, id: Id, now: usize) -> ValueSlot {
        let body = &self.block.body;
        let is_free = |write: &&Write| {
            let old = || body.nodes.iter().position(|node| node.op == Op::Read(write.register));
            write.value == id
                && (self.all_active || !write.masked)
                && old().is_none_or(|old| self.last_use[old] <= now)
        };
        let writes = if self.last_use[id.index()] == AT_THE_END { &body.writes[..] } else { &[] };
        self.slots[id.index()] = match writes.iter().find(is_free) {
            Some(write) => self.register(write.register),
            None => {
                let size = self.size(body.node(id));
                self.held[id.index()] = Some(size);
                self.temporary(size)
            }
        };
        self.slots[id.index()]
    }

    fn add(&mut self, id: Id, node: &Node) {
        let (body, lanes) = (&self.block.body, self.target.lanes);
        let [a, b, c] = node.inputs.map(|input| self.slots[input.index()]);
        let first_input = body.node(node.inputs[0]);
        self.slots[id.index()] = match (node.op, first_input.op) {
            (Op::Constant(bits), _) | (Op::Splat, Op::Constant(bits)) => self.constant(bits, node),
            (Op::Read(register), _) => self.register(register),
            (Op::Initial(number), _) => ValueSlot::new(Area::Initial, 4 * usize::from(number)),
            (Op::WorkItemId(axis), _) => {
                ValueSlot::new(Area::WorkItemIds, 4 * lanes * usize::from(axis))
            }
            (Op::LaneId, _) => Self::append_constant(
                &mut self.constants,
                4 * lanes,
                (0..).flat_map(u32::to_le_bytes),
            ),
            (Op::Loaded(_), _) => return,
            (Op::Access(number), _) => return self.add_access(id, number as usize),
            (Op::Interrupt, _) => return self.steps.push(Step::Interrupt(a)),
            (Op::WriteIndexed, _) => {
                return self.steps.push(Step::WriteIndexed { number: a, value: b });
            }
            (op, _) => {
                let result = self.allocate_slot(id, id.index());
                if op == Op::ReadIndexed {
                    self.steps.push(Step::ReadIndexed { result, number: a });
                } else if let Some(primitive) = across_lanes(op, node.ty, lanes, self.target.host) {
                    self.steps.push(Step::Compute(primitive, [result, a, b, c]));
                } else {
                    let [x, y, z] = node.inputs.map(|input| body.node(input).ty);
                    let primitive =
                        lanewise(op, x, node.ty, node.varying.then_some(self.target.host));
                    self.add_lanewise(
                        primitive,
                        node.varying,
                        [result, a, b, c],
                        [node.ty, x, y, z],
                    );
                }
                result
            }
        };
    }

    fn add_lanewise(
        &mut self,
        primitive: Primitive,
        varying: bool,
        slots: ValueSlots,
        types: [Type; 4],
    ) {
        let parts = if varying { self.target.lanes / LANES } else { 1 };
        for part in 0..parts {
            let advanced =
                |index: usize| slots[index].plus(part * LANES * types[index].bits() as usize / 8);
            self.steps.push(Step::Compute(primitive, std::array::from_fn(advanced)));
        }
    }

    fn add_access(&mut self, id: Id, number: usize) {
        let body = &self.block.body;
        let access = body.accesses[number].map(|input| self.slots[input.index()]);
        let mut results = vec![None; access.parts.into()];
        for (node, position) in body.nodes[id.index() + 1..].iter().zip(id.0 + 1..) {
            let Op::Loaded(part) = node.op else { break };
            results[usize::from(part)] = Some(self.allocate_slot(Id(position), id.index()));
        }
        let site = self.block.sites[number].clone();
        self.steps.push(Step::Access(Box::new(AccessStep::new(
            access,
            results,
            site,
            self.target,
        ))));
    }

    fn add_copy(&mut self, to: ValueSlot, from: ValueSlot, varying: bool) {
        let primitive = copy(varying.then_some(self.target.host));
        self.add_lanewise(primitive, varying, [to, from, from, from], [Type::B32; 4]);
    }

    /// Adds the steps that write the block's registers. The writes must act as if they were
    /// simultaneous, so a register that is copied to another is saved before it changes.
    fn write_registers(&mut self) {
        let body = &self.block.body;
        let mut pending = Vec::new();
        for write in &body.writes {
            let (node, mut value) = (body.node(write.value), self.slots[write.value.index()]);
            if value == self.register(write.register) {
                continue;
            }
            if body.writes.iter().any(|other| node.op == Op::Read(other.register)) {
                let saved = self.temporary(self.size(node));
                self.add_copy(saved, value, node.varying);
                value = saved;
            }
            pending.push((write, value));
        }
        for (write, value) in pending {
            let register = self.register(write.register);
            if write.masked && !self.all_active {
                let select = lanewise(Op::Select, Type::Bool, Type::B32, Some(self.target.host));
                self.add_lanewise(
                    select,
                    true,
                    [register, self.slots[body.active.index()], value, register],
                    [Type::B32; 4],
                );
            } else {
                self.add_copy(register, value, write.register.is_vector());
            }
        }
    }
}
