//! Branches, barriers, traps and the hardware registers.

use super::{Mode, Wave};
use crate::decode::{Instruction, Operand};
use crate::ir::register::{EXEC, FLAT_SCRATCH, M0, MODE, VCC};
use crate::ir::{Label, Op, Terminator, Type, Value};
use crate::{FaultKind, Generation};
use crate::{GROUP_APERTURE, PRIVATE_APERTURE};

/// The trap that `llvm.debugtrap` raises. With no debugger attached, the handler returns.
const DEBUG_TRAP: u8 = 3;

/// The prefixes of instructions that affect only timing or caches, and so do nothing here. Strict
/// mode checks the waits separately.
const HINTS: &[&str] = &[
    "nop",
    "wait",
    "delay_alu",
    "clause",
    "singleuse",
    "setprio",
    "wakeup",
    "version",
    "prefetch",
    "inst_prefetch",
    "set_inst_prefetch",
    "buffer_prefetch",
    "atc_probe",
    "icache_",
    "dcache_",
    "gl1_inv",
    "incperflevel",
    "decperflevel",
    "ttracedata",
];

/// Where control can go from an instruction, as far as its bits tell.
pub struct Flow {
    pub falls_through: bool,
    pub target: Option<u64>,
}

pub fn flow(instruction: &Instruction) -> Flow {
    let name = instruction.mnemonic();
    let stops = matches!(name, "s_branch" | "s_endpgm" | "s_setpc_b64" | "s_code_end")
        || name == "s_trap" && instruction.immediate() as u8 != DEBUG_TRAP;
    let branches = name == "s_branch" || name.starts_with("s_cbranch");
    Flow { falls_through: !stops, target: branches.then(|| relative_target(instruction)) }
}

fn relative_target(instruction: &Instruction) -> u64 {
    instruction.next_address().wrapping_add_signed(4 * i64::from(instruction.immediate() as i16))
}

/// The target of the sequence that compilers emit for a branch too long for `s_branch`.
pub fn long_branch_target([get, low, high, set]: [&Instruction; 4]) -> Option<u64> {
    let names = [get, low, high, set].map(Instruction::name);
    let Operand::Sgpr(pair) = set.operand(0) else { return None };
    let addend = |add: &Instruction, register| match add.operand(2) {
        _ if [add.operand(0), add.operand(1)] != [Operand::Sgpr(register); 2] => None,
        Operand::Literal(bits) => Some(bits as u32),
        Operand::Integer(value) => Some(value as u32),
        _ => None,
    };
    let offset = u64::from(addend(low, pair)?) | u64::from(addend(high, pair + 1)?) << 32;
    (names == ["s_getpc_b64", "s_add_u32", "s_addc_u32", "s_setpc_b64"]
        && get.operand(0) == set.operand(0))
    .then(|| get.next_address().wrapping_add(offset))
}

/// Executes a control instruction. Returns `None` if this is not one, `Some(None)` if the block
/// goes on, and otherwise the block's terminator.
pub fn execute(
    wave: &Wave,
    instruction: &Instruction,
    name: &str,
) -> Option<Option<Terminator<Label>>> {
    let label = |address| Label { address, mode: wave.mode.get().0 };
    let next = label(instruction.next_address());
    let immediate = u32::from(instruction.immediate());
    let link = || wave.write(instruction.operand(0), wave.code_address(next.address));
    let branch = |condition: Value| {
        let taken = label(relative_target(instruction));
        Terminator::Branch { condition: condition.id, taken, otherwise: next }
    };
    let terminator = match name {
        "endpgm" => Terminator::End,
        "branch" => Terminator::Jump(label(relative_target(instruction))),
        "cbranch_scc0" => branch(!wave.scc()),
        "cbranch_scc1" => branch(wave.scc()),
        "cbranch_vccz" => branch(wave.mask(Operand::Sgpr(VCC)).eq(0)),
        "cbranch_vccnz" => branch(wave.mask(Operand::Sgpr(VCC)).ne(0)),
        "cbranch_execz" => branch(wave.mask(Operand::Sgpr(EXEC)).eq(0)),
        "cbranch_execnz" => branch(wave.mask(Operand::Sgpr(EXEC)).ne(0)),
        "barrier" => Terminator::Barrier(next),
        // RDNA 4 splits the work-group's barrier into a signal and a wait. Here the wait does the
        // work of both.
        "barrier_wait" if immediate == 0xffff => Terminator::Barrier(next),
        "sleep" | "sleep_var" => Terminator::Sleep(next),
        "trap" if immediate as u8 != DEBUG_TRAP => {
            Terminator::Fault { kind: FaultKind::Trap(immediate as u8), pc: instruction.address }
        }
        "code_end" => Terminator::Fault {
            kind: FaultKind::IllegalInstruction(
                "s_code_end: execution ran off the end of the code".into(),
            ),
            pc: instruction.address,
        },
        "setpc_b64" => {
            let address = wave.uniform(instruction.operand(0), Type::B64);
            Terminator::Indirect { address: address.id, resume: None }
        }
        "swappc_b64" | "call_b64" => {
            let address = match name {
                "call_b64" => wave.code_address(relative_target(instruction)),
                _ => wave.uniform(instruction.operand(1), Type::B64),
            };
            link();
            Terminator::Indirect { address: address.id, resume: Some(next) }
        }
        "setreg_b32" | "setreg_imm32_b32" => {
            let value = wave.uniform(instruction.operand(1), Type::B32);
            return set_hardware_register(wave, immediate, value, next.address);
        }
        _ => {
            match name {
                "getpc_b64" => link(),
                "getreg_b32" => {
                    let (register, start, width) = hardware_field(immediate);
                    wave.write(
                        instruction.operand(0),
                        hardware_register(wave, register)?.field(start, width, false),
                    );
                }
                "round_mode" => wave.set_mode(next.mode & !0xf | immediate & 0xf),
                "denorm_mode" => wave.set_mode(next.mode & !0xf0 | (immediate & 0xf) << 4),
                // No debugger is ever attached.
                "trap" | "cbranch_cdbgsys" | "cbranch_cdbguser" => {}
                "cbranch_cdbgsys_or_user" | "cbranch_cdbgsys_and_user" => {}
                "barrier_signal" if instruction.operand(0) == Operand::Integer(-1) => {}
                "set_gpr_idx_on" | "set_gpr_idx_idx" | "set_gpr_idx_off" => {
                    set_indexing(wave, instruction, name)
                }
                "sendmsg" if instruction.text.ends_with("(MSG_DEALLOC_VGPRS)") => {}
                "sendmsg" if instruction.text.ends_with("(MSG_INTERRUPT)") => {
                    wave.graph.unique(Op::Interrupt, Type::B32, false, &[wave.sgpr(M0)]);
                }
                "sendmsg_rtn_b32" | "sendmsg_rtn_b64"
                    if instruction.text.ends_with("(MSG_RTN_GET_REALTIME)") =>
                {
                    let time = super::memory::real_time(wave);
                    wave.write(
                        instruction.operand(0),
                        if name.ends_with("64") { time } else { time.low() },
                    );
                }
                "ttracedata" => super::memory::probe(wave, instruction),
                _ if HINTS.iter().any(|hint| name.starts_with(hint)) => {}
                _ => return None,
            }
            return Some(None);
        }
    };
    Some(Some(terminator))
}

fn set_indexing(wave: &Wave, instruction: &Instruction, name: &str) {
    let (mode, operands) = (wave.mode.get().0 & Mode::FLOAT_CONTROLS, instruction.word >> 8 & 0xf);
    if name == "set_gpr_idx_off" {
        return wave.set_mode(mode);
    }
    let mut m0 = wave.sgpr(M0) & !0xff | wave.uniform(instruction.operand(0), Type::B32) & 0xff;
    if name == "set_gpr_idx_on" {
        m0 = m0 & !0xf000 | i64::from(operands << 12);
        wave.set_mode(mode | operands << Mode::INDEXING_SHIFT);
    }
    wave.set_sgpr(M0, m0);
}

const HW_MODE: u32 = 1;
const HW_MEMORY_BASES: u32 = 15;
const HW_FLAT_SCRATCH_LOW: u32 = 20;
const HW_FLAT_SCRATCH_HIGH: u32 = 21;
const HW_SHADER_CYCLES: u32 = 29;
const HW_SHADER_CYCLES_HIGH: u32 = 30;

/// The register, first bit and width that `hwreg(...)` encodes.
fn hardware_field(immediate: u32) -> (u32, u32, u32) {
    let start = immediate >> 6 & 31;
    (immediate & 63, start, ((immediate >> 11) + 1).min(32 - start))
}

fn hardware_register<'a>(wave: &Wave<'a>, register: u32) -> Option<Value<'a>> {
    Some(match register {
        HW_MODE => wave.constant((wave.mode.get().0 & Mode::FLOAT_CONTROLS).into()),
        HW_MEMORY_BASES => wave.constant((GROUP_APERTURE >> 32 | PRIVATE_APERTURE >> 48) as i64),
        HW_FLAT_SCRATCH_LOW => wave.sgpr(FLAT_SCRATCH),
        HW_FLAT_SCRATCH_HIGH => wave.sgpr(FLAT_SCRATCH + 1),
        HW_SHADER_CYCLES if wave.generation() == Generation::Gfx12 => {
            super::memory::shader_clock(wave).low()
        }
        HW_SHADER_CYCLES_HIGH => super::memory::shader_clock(wave).high(),
        HW_SHADER_CYCLES => super::memory::shader_clock(wave).low() & 0xf_ffff,
        _ => return None,
    })
}

fn set_hardware_register<'a>(
    wave: &Wave<'a>,
    immediate: u32,
    value: Value<'a>,
    next: u64,
) -> Option<Option<Terminator<Label>>> {
    let (register, start, width) = hardware_field(immediate);
    let field = ((1 << width) - 1) << start;
    let new = hardware_register(wave, register)? & !field | (value << i64::from(start)) & field;
    match (register, new.constant()) {
        (HW_MODE, Some(mode)) => wave.set_mode(mode as u32 & Mode::FLOAT_CONTROLS),
        (HW_MODE, None) => {
            wave.set_sgpr(MODE, new & i64::from(Mode::FLOAT_CONTROLS));
            return Some(Some(Terminator::Indirect {
                address: wave.code_address(next).id,
                resume: None,
            }));
        }
        (HW_FLAT_SCRATCH_LOW, _) => wave.set_sgpr(FLAT_SCRATCH, new),
        (HW_FLAT_SCRATCH_HIGH, _) => wave.set_sgpr(FLAT_SCRATCH + 1, new),
        _ => return None,
    }
    Some(None)
}
