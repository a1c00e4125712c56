//! The order in which blocks are translated: each after one that leads to it, and so after all that
//! dominate it.
//!
//! SPIR-V demands as much, but Khronos's translator keeps the order that LLVM's optimiser left, and
//! other drivers take that.

use std::collections::{BTreeMap, HashSet};

use spirv::Op;

use crate::module::Translator;
use crate::words::{Id, Operands};
use crate::{Error, Result};

type Block<'a> = Vec<(Op, Operands<'a>)>;

#[derive(Default)]
pub struct Order<'a> {
    reached: HashSet<Id>,
    /// Blocks that nothing led to when they came.
    postponed: BTreeMap<Id, Block<'a>>,
    /// The one of those that is still being read.
    reading: Option<Id>,
    /// Those that have been reached since.
    ready: Vec<Block<'a>>,
}

impl Order<'_> {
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

    fn catch_up(&mut self, with_unreachable: bool) -> Result<()> {
        loop {
            let order = &mut self.body.order;
            let unreachable = || {
                with_unreachable.then(|| order.postponed.pop_first()).flatten().map(|entry| entry.1)
            };
            let Some(block) = order.ready.pop().or_else(unreachable) else { return Ok(()) };
            for (op, operands) in block {
                self.op = op;
                self.in_function(op, operands)
                    .map_err(|fault| Error(format!("Op{op:?} in an earlier block: {fault}")))?;
            }
        }
    }
}
