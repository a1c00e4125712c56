//! The blocks that are compiled together, and where their registers live.
//!
//! A register lives in the wave's frame unless its block belongs to a *scope*: a loop, or the whole
//! of a small region. A scope keeps its registers in variables, loading them on the way in and
//! storing them on the way out.

use std::collections::{BTreeMap, BTreeSet};

use crate::code::{Block, Routine};
use crate::ir::{Body, Id, Op, Register, RegisterSet, Terminator};

/// In a larger scope most variables would be spilled, and would only slow LLVM down.
const MAX_SCOPE_NODES: usize = 1200;

#[derive(Default)]
pub struct Scope {
    pub registers: RegisterSet,
    pub written: RegisterSet,
    /// The low registers of pairs that hold 64-bit lanes, and share one variable.
    pub pairs: RegisterSet,
}

pub struct Region<'a> {
    pub routine: &'a Routine,
    /// The scope of each block. Scope 0 is empty.
    pub blocks: BTreeMap<u32, usize>,
    pub scopes: Vec<Scope>,
    /// The blocks where a wave can come in.
    pub entries: BTreeSet<u32>,
}

impl<'a> Region<'a> {
    pub fn new(routine: &'a Routine, members: &[u32]) -> Self {
        let blocks: BTreeMap<_, _> = members.iter().map(|&block| (block, 0)).collect();
        let mut entries = BTreeSet::from([routine.entry]);
        let mut spans = vec![(0, u32::MAX)];
        for (block, number) in routine.blocks.iter().zip(0..) {
            let is_direct =
                matches!(block.terminator, Terminator::Jump(_) | Terminator::Branch { .. });
            for target in block.terminator.targets() {
                // A wave leaves at a backward edge when its fuel is spent.
                if !is_direct || target <= number || !blocks.contains_key(&number) {
                    entries.insert(target);
                }
                if target <= number {
                    spans.push((target, number));
                }
            }
        }
        entries.retain(|entry| blocks.contains_key(entry));
        let mut region = Self { routine, blocks, scopes: vec![Scope::default()], entries };
        spans.sort_by_key(|(first, last)| std::cmp::Reverse(last - first));
        for (first, last) in spans {
            region.try_scope(first, last);
        }
        region
    }

    pub fn block(&self, number: u32) -> &'a Block {
        &self.routine.blocks[number as usize]
    }

    /// The number of nodes in the region's blocks from `first` to `last`.
    pub fn weight(&self, first: u32, last: u32) -> usize {
        self.blocks
            .range(first..=last)
            .map(|(&number, _)| self.block(number).body.nodes.len())
            .sum()
    }

    /// Makes the blocks from `first` to `last` a scope, unless they are too large, already in one,
    /// or need their registers in the frame.
    fn try_scope(&mut self, first: u32, last: u32) {
        let members =
            || self.blocks.range(first..=last).map(|(&number, &scope)| (self.block(number), scope));
        let needs_frame = |block: &Block| {
            matches!(
                block.terminator,
                Terminator::Barrier(_) | Terminator::Indirect { resume: Some(_), .. }
            ) || block
                .body
                .nodes
                .iter()
                .any(|node| matches!(node.op, Op::ReadIndexed | Op::WriteIndexed))
        };
        if self.weight(first, last) > MAX_SCOPE_NODES
            || members().any(|(block, scope)| scope != 0 || needs_frame(block))
        {
            return;
        }
        let mut scope = Scope::default();
        for (Block { body, .. }, _) in members() {
            for write in &body.writes {
                scope.written.insert(write.register);
            }
            for (node, id) in body.nodes.iter().zip(0..) {
                if let Op::Read(register) = node.op {
                    scope.registers.insert(register);
                }
                let overlaps = |low: u16| {
                    [low.saturating_sub(1), low + 1]
                        .iter()
                        .any(|&other| scope.pairs.contains(Register::Vector(other)))
                };
                if let Some(low) = read_pair(body, Id(id)).filter(|&low| !overlaps(low)) {
                    scope.pairs.insert(Register::Vector(low));
                }
            }
        }
        scope.registers |= scope.written;
        self.scopes.push(scope);
        for (_, scope) in self.blocks.range_mut(first..=last) {
            *scope = self.scopes.len() - 1;
        }
    }
}

/// If a node joins two neighbouring vector registers, the first one's number.
pub fn read_pair(body: &Body, id: Id) -> Option<u16> {
    let node = body.node(id);
    match (node.op, body.node(node.inputs[0]).op, body.node(node.inputs[1]).op) {
        (Op::Pack, Op::Read(Register::Vector(low)), Op::Read(Register::Vector(high)))
            if high == low + 1 =>
        {
            Some(low)
        }
        _ => None,
    }
}
