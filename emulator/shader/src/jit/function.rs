//! Translates a region to one LLVM function: its entries, the edges between its blocks, and its
//! registers.

use std::collections::BTreeMap;
use std::mem::offset_of;
use std::pin::Pin;

use smallvec::SmallVec;

use super::block::BlockWriter;
use super::interpreter_call::InterpreterCall;
use super::region::Region;
use super::text::{Function, I32, I64, LlvmLabel, LlvmType, LlvmValue, POINTER, list};
use crate::host::Vectors;
use crate::interpret::{Area, Step};
use crate::ir::{Register, RegisterSet, Terminator};
use crate::isa::Target;
use crate::run::{Exit, WaveContext};

/// A node's value: one scalar, or the lanes in chunks that fill a host register each.
pub type Chunks = SmallVec<[LlvmValue; 4]>;

pub struct Writer<'a> {
    pub llvm: Function,
    pub region: &'a Region<'a>,
    pub target: Target,
    /// The number of lanes in a chunk.
    pub chunk: usize,
    pub context: LlvmValue,
    pub frame: LlvmValue,
    /// Room on the stack for one varying value.
    pub spare: LlvmValue,
    /// The variable of a loop over lanes.
    pub lanes_left: LlvmValue,
    fault: LlvmLabel,
    /// By scope and register, a variable for each chunk.
    variables: BTreeMap<(usize, Register), Chunks>,
    labels: BTreeMap<u32, LlvmLabel>,
    /// These are pinned because the compiled code's table holds their addresses.
    calls: Vec<Pin<Box<InterpreterCall>>>,
}

/// Returns the module's text, and the interpreter calls that must outlive its code.
pub fn write(region: &Region, target: Target) -> (String, Vec<Pin<Box<InterpreterCall>>>) {
    let mut llvm = Function::default();
    let [context, frame, entry] = [POINTER, POINTER, I32].map(|ty| llvm.fresh(ty));
    let [start, fault] = [(); 2].map(|()| llvm.label());
    llvm.start(start);
    let spare = llvm.value(POINTER, format_args!("alloca [64 x i64], align 64"));
    let lanes_left = llvm.value(POINTER, format_args!("alloca i64"));
    let labels = region.blocks.keys().map(|&block| (block, llvm.label())).collect();
    let chunk = if target.host == Vectors::Avx512 { 16 } else { 8 };

    let mut writer = Writer {
        llvm,
        region,
        target,
        chunk,
        context,
        frame,
        spare,
        lanes_left,
        fault,
        variables: BTreeMap::new(),
        labels,
        calls: Vec::new(),
    };
    writer.declare_variables();
    writer.dispatch(entry);
    for &block in region.blocks.keys() {
        writer.block(block);
    }
    (writer.llvm.finish(&format!("i32 @wave({context}, {frame}, {entry})")), writer.calls)
}

impl Writer<'_> {
    pub fn chunk_count(&self) -> usize {
        self.target.lanes / self.chunk
    }

    fn declare_variables(&mut self) {
        for (number, scope) in self.region.scopes.iter().enumerate() {
            for register in scope.registers.iter() {
                let (ty, count) = match self.pair_of(number, register) {
                    Some((_, true)) => continue,
                    Some(_) => (I64.times(self.chunk), self.chunk_count()),
                    None => self.chunk_layout(register),
                };
                let variables = (0..count)
                    .map(|_| self.llvm.value(POINTER, format_args!("alloca {ty}")))
                    .collect();
                self.variables.insert((number, register), variables);
            }
        }
    }

    /// Writes the jump to the block that the caller asks for, and the exit for faults.
    fn dispatch(&mut self, entry: LlvmValue) {
        let entry_labels: Vec<_> =
            self.region.entries.iter().map(|&block| (block, self.llvm.label())).collect();
        let cases = entry_labels[1..]
            .iter()
            .map(|(block, label)| format!("i32 {block}, {label} "))
            .collect::<String>();
        self.llvm.statement(format_args!("switch {entry}, {} [{cases}]", entry_labels[0].1));
        for (block, label) in entry_labels {
            self.llvm.start(label);
            self.go_to(0, block);
        }
        self.llvm.start(self.fault);
        self.llvm.statement(format_args!("ret i32 {}", Exit::FAULT.0));
    }

    fn block(&mut self, number: u32) {
        let (block, scope) = (self.region.block(number), self.region.blocks[&number]);
        self.llvm.start(self.labels[&number]);
        let input = BlockWriter::new(self, block, scope).write();
        let live_at = |next: u32| self.region.block(next).live_in;
        match (&block.terminator, input) {
            (&Terminator::Jump(next), _) => self.edge(number, next),
            (&Terminator::Branch { taken, otherwise, .. }, Some(condition)) => {
                let [yes, no] = [(); 2].map(|()| self.llvm.label());
                self.llvm.branch(condition, yes, no);
                for (label, next) in [(yes, taken), (no, otherwise)] {
                    self.llvm.start(label);
                    self.edge(number, next);
                }
            }
            (&Terminator::Barrier(next), _) => {
                self.leave(scope, live_at(next), Exit::BARRIER.to(next))
            }
            (&Terminator::Sleep(next), _) => self.leave(scope, live_at(next), Exit::SLEEP.to(next)),
            (Terminator::Indirect { .. }, Some(address)) => {
                self.llvm.store(address, self.context, offset_of!(WaveContext, jump_address));
                self.leave(scope, RegisterSet::ALL, Exit::INDIRECT);
            }
            (Terminator::End, _) => self.end(),
            _ => unreachable!("blocks that fault are not compiled"),
        }
    }

    /// Ends the wave. If the next wave differs only in its work-item ids, the code goes straight on
    /// to it.
    fn end(&mut self) {
        let routine = self.region.routine;
        if routine.has_prologue && self.region.blocks.contains_key(&routine.entry) {
            let left = self.llvm.load(I32, self.context, offset_of!(WaveContext, chainable_waves));
            let has_next = self.llvm.compare("icmp ne", left, I32.constant(0));
            let [next, last] = [(); 2].map(|()| self.llvm.label());
            self.llvm.branch(has_next, next, last);
            self.llvm.start(next);
            let (left, ids) = (self.llvm.with("sub", left, 1), self.area(Area::WorkItemIds));
            let ids = self.llvm.field(ids, 3 * 4 * self.target.lanes);
            self.llvm.store(left, self.context, offset_of!(WaveContext, chainable_waves));
            self.llvm.store(ids, self.context, area_offset(Area::WorkItemIds));
            self.llvm.jump(self.labels[&routine.entry]);
            self.llvm.start(last);
        }
        self.leave(0, RegisterSet::default(), Exit::END);
    }

    fn edge(&mut self, from: u32, to: u32) {
        let (scope, live) = (self.region.blocks[&from], self.region.block(to).live_in);
        if !self.region.blocks.contains_key(&to) {
            return self.leave(scope, live, Exit::NEXT.to(to));
        }
        if to > from {
            return self.go_to(scope, to);
        }
        // A backward edge costs fuel, so that a wave that loops still gives its thread back.
        let fuel = self.llvm.load(I64, self.context, offset_of!(WaveContext, fuel));
        let fuel = self.llvm.with("sub", fuel, self.region.weight(to, from) as u64 / 4 + 1);
        self.llvm.store(fuel, self.context, offset_of!(WaveContext, fuel));
        let has_fuel = self.llvm.compare("icmp sge", fuel, I64.constant(0));
        let spent = self.llvm.label();
        self.llvm.require(has_fuel, spent);
        self.go_to(scope, to);
        self.llvm.start(spent);
        self.leave(scope, live, Exit::NEXT.to(to));
    }

    fn go_to(&mut self, scope: usize, block: u32) {
        let (new_scope, live) = (self.region.blocks[&block], self.region.block(block).live_in);
        if new_scope != scope {
            self.save(scope, live);
            for register in (self.region.scopes[new_scope].registers & live).iter() {
                let value = self.read(0, register);
                self.assign(new_scope, register, &value);
            }
        }
        self.llvm.jump(self.labels[&block]);
    }

    fn leave(&mut self, scope: usize, live: RegisterSet, exit: Exit) {
        self.save(scope, live);
        self.llvm.statement(format_args!("ret i32 {}", exit.0));
    }

    fn save(&mut self, scope: usize, live: RegisterSet) {
        for register in (self.region.scopes[scope].written & live).iter() {
            let value = self.read(scope, register);
            self.assign(0, register, &value);
        }
    }

    /// The type and the number of a register's chunks.
    fn chunk_layout(&self, register: Register) -> (LlvmType, usize) {
        if register.is_vector() { (I32.times(self.chunk), self.chunk_count()) } else { (I32, 1) }
    }

    /// The low register of the pair that this one belongs to, and whether this is the high one.
    pub fn pair_of(&self, scope: usize, register: Register) -> Option<(Register, bool)> {
        let Register::Vector(number) = register else { return None };
        let candidates = [(register, false), (Register::Vector(number.saturating_sub(1)), true)];
        candidates.into_iter().find(|(low, _)| self.region.scopes[scope].pairs.contains(*low))
    }

    pub fn load_chunks(
        &mut self,
        ty: LlvmType,
        count: usize,
        pointer: LlvmValue,
        offset: usize,
    ) -> Chunks {
        let size = ty.count.max(1) * ty.bits() as usize / 8;
        (0..count).map(|index| self.llvm.load(ty, pointer, offset + index * size)).collect()
    }

    pub fn store_chunks(&mut self, chunks: &[LlvmValue], pointer: LlvmValue, offset: usize) {
        let size = chunks[0].ty.count.max(1) * chunks[0].ty.bits() as usize / 8;
        for (index, &chunk) in chunks.iter().enumerate() {
            self.llvm.store(chunk, pointer, offset + index * size);
        }
    }

    pub fn read_pair(&mut self, scope: usize, low: Register) -> Chunks {
        let ty = I64.times(self.chunk);
        self.variables[&(scope, low)]
            .iter()
            .map(|&variable| self.llvm.load(ty, variable, 0))
            .collect()
    }

    pub fn read(&mut self, scope: usize, register: Register) -> Chunks {
        if let Some((low, is_high)) = self.pair_of(scope, register) {
            return self
                .read_pair(scope, low)
                .into_iter()
                .map(|pair| self.llvm.half(pair, is_high))
                .collect();
        }
        let (ty, count) = self.chunk_layout(register);
        match self.variables.get(&(scope, register)) {
            Some(variables) => {
                variables.iter().map(|&variable| self.llvm.load(ty, variable, 0)).collect()
            }
            None => self.load_chunks(ty, count, self.frame, register.offset(self.target.lanes)),
        }
    }

    /// Gives a register, or with 64-bit chunks its pair, a new value.
    pub fn assign(&mut self, scope: usize, register: Register, value: &[LlvmValue]) {
        if let Some((low, is_high)) =
            self.pair_of(scope, register).filter(|_| value[0].ty.bits() == 32)
        {
            let old = self.read_pair(scope, low);
            let join = |(old, &new): (LlvmValue, &LlvmValue)| {
                let other = self.llvm.half(old, !is_high);
                if is_high { self.llvm.pack(other, new) } else { self.llvm.pack(new, other) }
            };
            let joined: Chunks = old.into_iter().zip(value).map(join).collect();
            return self.assign(scope, low, &joined);
        }
        match self.variables.get(&(scope, register)) {
            Some(variables) => {
                for (&variable, &chunk) in variables.iter().zip(value) {
                    self.llvm.store(chunk, variable, 0);
                }
            }
            None => self.store_chunks(value, self.frame, register.offset(self.target.lanes)),
        }
    }

    pub fn area(&mut self, area: Area) -> LlvmValue {
        self.llvm.load(POINTER, self.context, area_offset(area))
    }

    /// Writes a call that makes the interpreter run a step.
    pub fn call(&mut self, step: Step) {
        let call = Box::pin(InterpreterCall { step, target: self.target });
        let [thunk, argument] =
            [0, 1 + self.calls.len()].map(|index| self.llvm.outside_address(index));
        let arguments = list([self.context, argument]);
        let outcome = self.llvm.value(
            I32,
            format_args!("call i32 {thunk:#}({arguments}) \"no_caller_saved_registers\""),
        );
        let succeeded = self.llvm.compare("icmp ne", outcome, I32.constant(0));
        self.llvm.require(succeeded, self.fault);
        self.calls.push(call);
    }
}

fn area_offset(area: Area) -> usize {
    offset_of!(WaveContext, areas) + size_of::<usize>() * area as usize
}
