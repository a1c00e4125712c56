//! Runs one wave from block to block.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::context::{Exit, WaveContext};

use crate::code::{Block, BlockId, Kernel, Routine};
use crate::interpret::{Area, BlockProgram, ValueSlot};
use crate::ir::register::{EXEC, MODE};
use crate::ir::{Label, Op, Register};
use crate::isa::{Mode, Target};
use crate::jit::Entry;

const JUMP_CACHE_SIZE: usize = 256;

/// Runs waves on one thread. It keeps its own list of the last kernel's routines, so that going
/// from block to block takes no lock.
#[derive(Default)]
pub struct WaveRunner {
    /// The `serial` of that kernel.
    kernel: u64,
    routines: Vec<Arc<Routine>>,
    /// Recent computed jumps.
    jumps: Vec<Option<(Label, BlockId)>>,
}

fn scalar(number: u8) -> ValueSlot {
    ValueSlot::new(Area::Frame, Register::Scalar(number).offset(0))
}

impl WaveRunner {
    pub fn switch_to(&mut self, kernel: &Kernel) {
        if std::mem::replace(&mut self.kernel, kernel.serial) != kernel.serial {
            self.routines.clear();
            self.jumps.clear();
        }
    }

    /// Runs the wave until it ends, faults, meets a barrier or sleeps. Running out of fuel counts
    /// as sleeping.
    ///
    /// # Safety
    /// The context must be set up for a wave of this kernel, which is at `block_id`.
    #[inline(always)]
    pub unsafe fn run(
        &mut self,
        kernel: &Kernel,
        block_id: &mut BlockId,
        context: &mut WaveContext,
    ) -> Exit {
        loop {
            let Some(routine) = self.routines.get(block_id.routine as usize) else {
                kernel.update_routines(&mut self.routines);
                continue;
            };
            let block = &routine.blocks[block_id.block as usize];
            // SAFETY: the context is set up for a wave that is at this block. `native` is null, or
            // is the entry of code that the routine keeps alive.
            let exit = unsafe {
                match std::mem::transmute::<*mut u8, Option<Entry>>(
                    block.native.load(Ordering::Acquire),
                ) {
                    Some(entry) => {
                        context.fuel -= block.body.nodes.len() as i64 / 4 + 8;
                        let frame = context.areas.pointer(scalar(0));
                        entry(context, frame, block_id.block)
                    }
                    None => interpret(block, &kernel.target, context),
                }
            };
            block_id.block = exit.block();
            match exit.reason() {
                Exit::NEXT => {}
                Exit::INDIRECT => {
                    // SAFETY: the frame has the scalar registers.
                    let mode = unsafe { context.areas.read::<u32>(scalar(MODE)) } & Mode::MODELLED;
                    let label = Label { address: context.jump_address & !3, mode };
                    let Some(target) = self.follow(label, kernel, context) else {
                        return Exit::FAULT;
                    };
                    *block_id = target;
                }
                reason => return reason,
            }
            if context.fuel < 0 {
                return Exit::SLEEP;
            }
        }
    }

    /// Finds the target of a computed jump. Returns `None` after recording a fault in the context.
    fn follow(
        &mut self,
        label: Label,
        kernel: &Kernel,
        context: &mut WaveContext,
    ) -> Option<BlockId> {
        self.jumps.resize(JUMP_CACHE_SIZE, None);
        let cached =
            &mut self.jumps[(label.address >> 2 ^ label.address >> 10) as usize % JUMP_CACHE_SIZE];
        if cached.is_none_or(|(known, _)| known != label) {
            match kernel.resolve(label) {
                Ok(block_id) => *cached = Some((label, block_id)),
                Err(kind) => {
                    context.fail(kind, label.address, 0);
                    return None;
                }
            }
        }
        cached.map(|(_, block_id)| block_id)
    }
}

/// # Safety
/// The context must be set up for a wave of the block's kernel.
#[inline(never)]
unsafe fn interpret(block: &Block, target: &Target, context: &mut WaveContext) -> Exit {
    let time = (3 * block.body.nodes.len() + 40 * block.sites.len()) as i64;
    context.fuel -= time;
    context.instructions_interpreted += u64::from(block.instruction_count);
    if context.sampler.spend(time) {
        block.samples.fetch_add(1, Ordering::Relaxed);
    }
    // SAFETY: the context is a wave's, and the program is the block's.
    unsafe {
        let exec = context.areas.read::<u64>(scalar(EXEC));
        let all_active = (!exec).trailing_zeros() as usize >= target.lanes;
        if let Some(tally) = &mut context.tally {
            // A wave's first block takes EXEC from the context, and not from its frame.
            let initial = ValueSlot::new(Area::Initial, 4 * usize::from(EXEC));
            let is_first = block.body.nodes.iter().any(|node| node.op == Op::Initial(EXEC));
            let exec = if is_first { context.areas.read(initial) } else { exec };
            let lanes = (exec << (64 - target.lanes)).count_ones();
            tally.add_block(block.label.address, block.instruction_count, lanes);
        }
        let program = block.programs[usize::from(all_active)]
            .get_or_init(|| BlockProgram::new(block, *target, all_active));
        program.run(block, target, context)
    }
}
