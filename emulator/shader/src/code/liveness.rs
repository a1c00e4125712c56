//! Works out which registers are live at the start and end of each block.
//!
//! A vector write changes only the active lanes, so the active and the inactive lanes each have
//! their own set of live registers. A write that no active lane will read is dropped. A write to a
//! register that no inactive lane will read may overwrite all lanes, which saves merging it with
//! the old value.

use crate::ir::register::{EXEC, MODE};
use crate::ir::{Op, Register, RegisterSet, Terminator, Write};
use crate::isa::{ExecChange, Lowered};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Live {
    /// Scalar registers count as active.
    active: RegisterSet,
    inactive: RegisterSet,
}

impl Live {
    fn any(self) -> RegisterSet {
        self.active | self.inactive
    }

    /// What is live just before EXEC changes.
    fn before(self, change: ExecChange) -> Live {
        let either = self.any() & RegisterSet::VECTORS;
        match change {
            ExecChange::None => self,
            ExecChange::Narrows => Live { active: self.any(), ..self },
            ExecChange::Widens => Live { inactive: either, ..self },
            ExecChange::Any => Live { active: self.any(), inactive: either },
        }
    }

    fn needs(self, write: &Write, is_whole: bool) -> bool {
        self.active.contains(write.register) || is_whole && self.inactive.contains(write.register)
    }
}

/// Drops dead writes and needless merges, and returns the registers that are live into each block.
/// `targets` gives each block's successors.
pub fn prune(blocks: &mut [Lowered], targets: &[Vec<usize>]) -> Vec<RegisterSet> {
    let mut predecessors = vec![Vec::new(); blocks.len()];
    for (index, targets) in targets.iter().enumerate() {
        for &target in targets {
            predecessors[target].push(index);
        }
    }
    let live_out = |live_in: &[Live], block: &Lowered, index: usize| {
        let start = match block.terminator {
            Terminator::Indirect { .. } => {
                Live { active: RegisterSet::ALL, inactive: RegisterSet::VECTORS }
            }
            _ => Live::default(),
        };
        let successors = targets[index].iter().map(|&target| live_in[target]);
        let join = |a: Live, b: Live| Live {
            active: a.active | b.active,
            inactive: a.inactive | b.inactive,
        };
        successors.fold(start, join).before(block.exec_change)
    };
    let mut live_in = vec![Live::default(); blocks.len()];
    let mut pending: std::collections::BTreeSet<_> = (0..blocks.len()).collect();
    let summaries: Vec<_> = blocks.iter().map(Summary::of).collect();
    while let Some(index) = pending.pop_last() {
        let (out, summary) = (live_out(&live_in, &blocks[index], index), &summaries[index]);
        let live = Live {
            active: (out.active - summary.written) | summary.read,
            inactive: (out.inactive - summary.written_whole) | blocks[index].read_whole,
        };
        if std::mem::replace(&mut live_in[index], live) != live {
            pending.extend(&predecessors[index]);
        }
    }
    for (index, block) in blocks.iter_mut().enumerate() {
        let out = live_out(&live_in, block, index);
        block.body.writes.retain(|write| out.needs(write, !write.masked));
        for write in &mut block.body.writes {
            write.masked &= out.inactive.contains(write.register);
        }
        block.body.compact(&mut block.terminator);
    }
    live_in.into_iter().map(Live::any).collect()
}

struct Summary {
    read: RegisterSet,
    written: RegisterSet,
    written_whole: RegisterSet,
}

impl Summary {
    fn of(block: &Lowered) -> Self {
        let body = &block.body;
        let needed = body
            .needed_by(body.writes.iter().map(|write| write.value).chain(block.terminator.input()));
        let nodes = body.nodes.iter().zip(needed).filter(|(_, needed)| *needed);
        let reads =
            nodes.filter_map(
                |(node, _)| if let Op::Read(register) = node.op { Some(register) } else { None },
            );
        // These are always live, because the code that runs waves reads them between blocks.
        let always = [EXEC, EXEC + 1, MODE].map(Register::Scalar);
        Self {
            read: reads.chain(always).collect::<RegisterSet>() | block.read_whole,
            written: body.writes.iter().map(|write| write.register).collect(),
            written_whole: body
                .writes
                .iter()
                .filter(|write| !write.masked)
                .map(|write| write.register)
                .collect(),
        }
    }
}
