//! What each instruction does. An instruction is defined once, as a lowering to [`crate::ir`],
//! which both the interpreter and the JIT run.

mod compare;
mod control;
mod convert;
mod division;
mod float;
mod integer;
mod kind;
mod lanes;
mod matrix;
mod memory;
mod numeric;
mod operands;
mod scalar;
mod texture;
mod transcendental;
mod vector;
mod wave;

pub use control::{flow, long_branch_target};
pub use wave::Mode;
use wave::Wave;

use crate::decode::Instruction;
use crate::host::Vectors;
use crate::ir::register::{EXEC, FLAT_SCRATCH, GROUP_ID_X, GROUP_ID_YZ, M0, MODE, SCC, WAVE_ID};
use crate::ir::{Body, Graph, Label, Op, Register, RegisterSet, Terminator, Type, Value};
use crate::{FaultKind, Generation, Processor};

/// Longer blocks are split. LLVM's time grows faster than a block's length, and the interpreter's
/// temporaries should fit in the host's cache.
const MAX_BLOCK_NODES: usize = 1200;

/// What translating a kernel needs to know besides its code.
#[derive(Clone, Copy)]
pub struct Target {
    pub processor: &'static Processor,
    pub lanes: usize,
    pub vector_registers: u16,
    /// The address of the kernel's first instruction.
    pub entry: u64,
    pub host: Vectors,
    pub strict: bool,
}

/// The registers that the hardware fills before a wave starts.
#[derive(Clone, Copy)]
pub struct Prologue {
    pub scalar_registers: u8,
    pub work_item_ids: u8,
}

/// How EXEC after a block relates to EXEC before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExecChange {
    None,
    Narrows,
    Widens,
    Any,
}

pub struct Lowered {
    pub body: Body,
    pub terminator: Terminator<Label>,
    pub exec_change: ExecChange,
    /// Vector registers whose inactive lanes it reads.
    pub read_whole: RegisterSet,
    pub instruction_count: u32,
}

/// Lowers one block. `fetch` yields the instruction at an address, the fault that reaching it
/// causes, or nothing if another block starts there.
pub fn lower<'c>(
    target: Target,
    start: Label,
    prologue: Option<Prologue>,
    fetch: impl Fn(u64) -> Option<Result<&'c Instruction, FaultKind>>,
) -> Lowered {
    let graph = Graph::default();
    let source = |number| {
        if prologue.is_some() { Op::Initial(number) } else { Op::Read(Register::Scalar(number)) }
    };
    let wave = Wave::new(&graph, target, Mode(start.mode), source);
    if let Some(prologue) = prologue {
        start_wave(&wave, prologue);
    }
    let mut address = start.address;
    let mut follows_indexing = false;
    let mut instruction_count = 0;
    let mut lowered = Vec::new();
    let terminator = loop {
        let here = Label { address, mode: wave.mode.get().0 };
        let size = graph.size();
        let count_before = instruction_count;
        let fault = |kind| Lowered {
            body: graph.finish(size, Vec::new(), wave.active.id),
            terminator: Terminator::Fault { kind, pc: address },
            exec_change: ExecChange::None,
            read_whole: wave.read_whole.get(),
            instruction_count: count_before,
        };
        let instruction = match fetch(address) {
            Some(Ok(instruction)) => instruction,
            Some(Err(kind)) => return fault(kind),
            None => break Terminator::Jump(here),
        };
        // An indexed move reads and writes the frame directly, where other writes arrive only at
        // the end of a block. So it gets a block to itself.
        let indexes = lanes::indexes_registers(&wave, instruction);
        let is_first = address == start.address && prologue.is_none();
        let has_lanes = !instruction.text.starts_with("s_") || instruction.name() == "s_ttracedata";
        let needs_new_exec = has_lanes && wave.changed_exec().is_some();
        if !is_first && (indexes || follows_indexing || needs_new_exec || size > MAX_BLOCK_NODES) {
            break Terminator::Jump(here);
        }
        let terminator = execute(&wave, instruction);
        instruction_count += 1;
        lowered.push(instruction);
        if let Some(kind) = wave.take_failure(instruction) {
            return fault(kind);
        }
        match terminator {
            Some(Terminator::Indirect { address, .. })
                if instruction.mnemonic() == "s_setpc_b64" =>
            {
                let known = lowered.last_chunk().and_then(|&last| long_branch_target(last));
                let known = known.filter(|&target| fetch(target).is_none());
                let jump = known.map(|address| Terminator::Jump(Label { address, ..here }));
                break jump.unwrap_or(Terminator::Indirect { address, resume: None });
            }
            Some(terminator) => break terminator,
            None => {}
        }
        (address, follows_indexing) = (instruction.next_address(), indexes);
    };
    let exec_change =
        wave.changed_exec().map_or(ExecChange::None, |new| exec_change(wave.exec, new));
    let mut writes = wave.writes();
    if prologue.is_some() {
        // A new wave's inactive lanes hold nothing that must be kept.
        for write in &mut writes {
            write.masked = false;
        }
    }
    let body = graph.finish(graph.size(), writes, wave.active.id);
    Lowered { body, terminator, exec_change, read_whole: wave.read_whole.get(), instruction_count }
}

fn start_wave(wave: &Wave, prologue: Prologue) {
    let exec = (EXEC..).take(wave.target.lanes / 32);
    for number in (0..prologue.scalar_registers).chain(exec).chain([
        FLAT_SCRATCH,
        FLAT_SCRATCH + 1,
        M0,
        MODE,
        SCC,
    ]) {
        wave.set_sgpr(number, wave.graph.shared(Op::Initial(number), Type::B32, false, &[]));
    }
    let ids = |axis| wave.graph.shared(Op::WorkItemId(axis), Type::B32, true, &[]);
    if wave.target.processor.packs_work_item_ids() {
        wave.set_vgpr(0, ids(0) & ((1 << (10 * prologue.work_item_ids)) - 1));
    } else {
        for axis in 0..prologue.work_item_ids {
            wave.set_vgpr(axis.into(), ids(axis));
        }
    }
    if wave.generation() == Generation::Gfx12 {
        for number in [GROUP_ID_X, GROUP_ID_YZ] {
            wave.set_sgpr(number, wave.graph.shared(Op::Initial(number), Type::B32, false, &[]));
        }
        wave.set_sgpr(WAVE_ID, ids(1).read_lane(wave.constant(0)) << 25);
    }
}

fn exec_change(old: Value, new: Value) -> ExecChange {
    let keeps_old = new.inputs()[..2].iter().any(|input| input.id == old.id);
    match new.op() {
        Op::And if keeps_old => ExecChange::Narrows,
        Op::Or if keeps_old => ExecChange::Widens,
        _ => ExecChange::Any,
    }
}

/// Adds an instruction to the block, and returns its terminator if it ends the block.
fn execute(wave: &Wave, instruction: &Instruction) -> Option<Terminator<Label>> {
    let (unit, name) = instruction.name().split_once('_').unwrap_or_default();
    let modelled = match unit {
        // This is how LLVM marks a field whose value means nothing.
        _ if instruction.text.contains("/*") => {
            wave.fail(FaultKind::IllegalInstruction);
            Some(())
        }
        "s" => match control::execute(wave, instruction, name) {
            Some(terminator) => return terminator,
            None => memory::scalar(wave, instruction, name)
                .or_else(|| scalar::execute(wave, instruction, name)),
        },
        "v" => match &instruction.partner {
            Some(partner) => wave.at_once(
                || vector::execute(wave, instruction, name),
                || vector::execute(wave, partner, &partner.name()[2..]),
            ),
            None => vector::execute(wave, instruction, name),
        },
        "ds" => lanes::exchange(wave, instruction, name)
            .or_else(|| memory::local(wave, instruction, name)),
        "flat" | "global" | "scratch" | "buffer" => memory::vector(wave, instruction, unit, name),
        "image" => texture::image(wave, instruction, name),
        _ => None,
    };
    if modelled.is_none() {
        wave.fail(FaultKind::Unmodelled);
    }
    None
}
