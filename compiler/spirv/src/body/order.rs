//! Translates blocks in an order where each follows one that branches to it, and so follows all
//! that dominate it. A value is then always defined before it is used.
//!
//! SPIR-V requires modules to be in such an order already. But Khronos's translator keeps the order
//! that LLVM's optimiser left, and other drivers accept that.

use std::collections::{BTreeMap, HashSet};

use spirv::Op;

use crate::module::Translator;
use crate::words::{Id, Operands};
use crate::{Error, Result};

type Block<'a> = Vec<(Op, Operands<'a>)>;

#[derive(Default)]
pub struct BlockOrder<'a> {
    reached: HashSet<Id>,
    /// Blocks that were read before any branch to them.
    postponed: BTreeMap<Id, Block<'a>>,
    /// The postponed block that is still being read.
    reading: Option<Id>,
    /// Postponed blocks that a branch has since reached.
    ready: Vec<Block<'a>>,
}

impl BlockOrder<'_> {
    pub fn reach(&mut self, block: Id) {
        self.reached.insert(block);
        self.ready.extend(self.postponed.remove(&block));
    }
}

impl<'a> Translator<'a> {
    pub fn in_order(&mut self, op: Op, operands: Operands<'a>) -> Result<()> {
        if matches!(op, Op::Label | Op::FunctionEnd) {
            self.body.order.reading = None;
            self.catch_up(op == Op::FunctionEnd)?;
            self.op = op;
        }
        let order = &mut self.body.order;
        if let (Op::Label, &[id, ..]) = (op, operands.0)
            && self.body.flow.first_block.is_some()
            && !order.reached.contains(&id)
        {
            order.reading = Some(id);
        }
        match order.reading {
            Some(block) => order.postponed.entry(block).or_default().push((op, operands)),
            None => self.in_function(op, operands)?,
        }
        Ok(())
    }

    /// Translates the blocks that are ready and, if asked, those that nothing reaches.
    fn catch_up(&mut self, with_unreachable: bool) -> Result<()> {
        loop {
            let order = &mut self.body.order;
            let block = if let Some(block) = order.ready.pop() {
                block
            } else if with_unreachable && let Some((_, block)) = order.postponed.pop_first() {
                block
            } else {
                return Ok(());
            };
            for (op, operands) in block {
                self.op = op;
                self.in_function(op, operands)
                    .map_err(|fault| Error(format!("Op{op:?} in an earlier block: {fault}")))?;
            }
        }
    }
}
