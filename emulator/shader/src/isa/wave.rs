//! A wave's registers, as seen while a block is being lowered.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use super::Target;
use crate::decode::{Instruction, Operand, ParsedOperand};
use crate::ir::register::{EXEC, KERNEL_ENTRY, MODE, SCALAR_COUNT, SCC, VCC};
use crate::ir::{Graph, Op, Register, RegisterSet, Type, Value, Write};
use crate::{FaultKind, Generation};

/// The MODE register's float controls.
#[derive(Clone, Copy)]
pub struct Mode(pub u32);

impl Mode {
    /// The hardware's bits that affect results.
    pub const FLOAT_CONTROLS: u32 = 0x3ff;
    /// Above those bits, the emulator keeps which operands `s_set_gpr_idx_on` has made relative to
    /// M0.
    pub const INDEXING_SHIFT: u32 = 10;
    pub const MODELLED: u32 = Self::FLOAT_CONTROLS | 0xf << Self::INDEXING_SHIFT;

    /// Which operands are relative to M0: a bit for each of three sources, then one for the result.
    pub fn indexed_operands(self) -> u32 {
        self.0 >> Self::INDEXING_SHIFT
    }

    fn pair(self, first: u32, bits: u32) -> u32 {
        self.0 >> (first + if bits == 32 { 0 } else { 2 }) & 3
    }

    pub fn rounds_to_nearest(self, bits: u32) -> bool {
        self.pair(0, bits) == 0
    }

    pub fn flushes_inputs(self, bits: u32) -> bool {
        self.pair(4, bits) & 1 == 0
    }

    pub fn flushes_outputs(self, bits: u32) -> bool {
        self.pair(4, bits) & 2 == 0
    }

    pub fn clamps_nan_to_zero(self) -> bool {
        self.0 & 0x100 != 0
    }

    pub fn is_ieee(self) -> bool {
        self.0 & 0x200 != 0
    }
}

/// What the block has written to a vector register.
#[derive(Clone, Copy, Default)]
struct Written<'a> {
    /// The value written to every lane.
    whole: Option<Value<'a>>,
    /// The value written to the active lanes after that.
    active: Option<Value<'a>>,
}

/// Makes a fault from an instruction's text.
type MakeFault = fn(String) -> FaultKind;

pub struct Wave<'a> {
    pub graph: &'a Graph,
    pub target: Target,
    pub mode: Cell<Mode>,
    /// EXEC at the start of the block. `exec` is the mask, and `active` a varying boolean.
    pub exec: Value<'a>,
    pub active: Value<'a>,
    scalars: [Cell<Option<Value<'a>>>; SCALAR_COUNT],
    vectors: RefCell<BTreeMap<u16, Written<'a>>>,
    /// Vector registers whose inactive lanes the block reads.
    pub read_whole: Cell<RegisterSet>,
    failure: RefCell<Option<MakeFault>>,
}

impl<'a> Wave<'a> {
    /// `scalar` gives the starting value of a scalar register.
    pub fn new(graph: &'a Graph, target: Target, mode: Mode, scalar: impl Fn(u8) -> Op) -> Self {
        let half = |number| graph.shared(scalar(number), Type::B32, false, &[]);
        let exec = if target.lanes == 64 { half(EXEC).pack(half(EXEC + 1)) } else { half(EXEC) };
        Self {
            graph,
            target,
            mode: Cell::new(mode),
            exec,
            active: graph.shared(Op::FromMask, Type::Bool, true, &[exec]),
            scalars: std::array::from_fn(|_| Cell::new(None)),
            vectors: RefCell::default(),
            read_whole: Cell::default(),
            failure: RefCell::default(),
        }
    }

    pub fn generation(&self) -> Generation {
        self.target.processor.generation
    }

    /// Runs the two halves of a dual-issue instruction, so that neither sees the vector registers
    /// that the other writes.
    pub fn at_once(
        &self,
        first: impl FnOnce() -> Option<()>,
        second: impl FnOnce() -> Option<()>,
    ) -> Option<()> {
        let before = self.vectors.borrow().clone();
        first()?;
        let mut changes = self.vectors.replace(before.clone());
        second()?;
        let id = |written: &Written| written.active.map(|value| value.id);
        changes
            .retain(|number, written| before.get(number).is_none_or(|old| id(old) != id(written)));
        self.vectors.borrow_mut().extend(changes);
        Some(())
    }

    pub fn constant(&self, bits: i64) -> Value<'a> {
        self.graph.constant(Type::B32, bits as u64)
    }

    pub fn constant64(&self, bits: u64) -> Value<'a> {
        self.graph.constant(Type::B64, bits)
    }

    /// An address in the code. It is not a constant, so that a kernel lowers to the same nodes
    /// wherever it is loaded, and its host code can serve another process.
    pub fn code_address(&self, address: u64) -> Value<'a> {
        let [low, high] = [KERNEL_ENTRY, KERNEL_ENTRY + 1]
            .map(|number| self.graph.shared(Op::Initial(number), Type::B32, false, &[]));
        low.pack(high) + self.constant64(address.wrapping_sub(self.target.entry))
    }

    pub fn boolean(&self, boolean: bool) -> Value<'a> {
        self.graph.constant(Type::Bool, if boolean { u64::MAX } else { 0 })
    }

    pub fn lane_id(&self) -> Value<'a> {
        self.graph.shared(Op::LaneId, Type::B32, true, &[])
    }

    /// Marks the current instruction as one that faults, and returns a stand-in for whatever was
    /// wanted.
    pub fn fail(&self, kind: MakeFault) -> Value<'a> {
        self.failure.borrow_mut().get_or_insert(kind);
        self.constant(0)
    }

    pub fn take_failure(&self, instruction: &Instruction) -> Option<FaultKind> {
        self.failure.take().map(|kind| kind(instruction.text.to_string()))
    }

    pub fn sgpr(&self, number: u8) -> Value<'a> {
        match self.scalars.get(usize::from(number)).map(Cell::get) {
            Some(Some(value)) => value,
            Some(None) => {
                self.graph.shared(Op::Read(Register::Scalar(number)), Type::B32, false, &[])
            }
            None => self.fail(FaultKind::IllegalInstruction),
        }
    }

    pub fn set_sgpr(&self, number: u8, value: Value<'a>) {
        match self.scalars.get(usize::from(number)) {
            Some(register) if !value.is_varying() => register.set(Some(value)),
            _ => _ = self.fail(FaultKind::IllegalInstruction),
        }
    }

    pub fn scc(&self) -> Value<'a> {
        self.sgpr(SCC).ne(0)
    }

    pub fn set_scc(&self, boolean: Value<'a>) {
        self.set_sgpr(SCC, boolean.as_number());
    }

    pub fn set_mode(&self, mode: u32) {
        self.mode.set(Mode(mode & Mode::MODELLED));
        self.set_sgpr(MODE, self.constant((mode & Mode::MODELLED).into()));
    }

    fn written(&self, number: u16) -> Written<'a> {
        if number >= self.target.vector_registers {
            self.fail(|text| {
                FaultKind::IllegalInstruction(format!(
                    "`{text}` names a register beyond the wave's"
                ))
            });
            return Written { whole: Some(self.constant(0)), active: None };
        }
        self.vectors.borrow().get(&number).copied().unwrap_or_default()
    }

    fn original(&self, number: u16) -> Value<'a> {
        self.graph.shared(Op::Read(Register::Vector(number)), Type::B32, true, &[])
    }

    /// A value that is right in the active lanes.
    pub fn vgpr(&self, number: u16) -> Value<'a> {
        let written = self.written(number);
        written.active.or(written.whole).unwrap_or_else(|| self.original(number))
    }

    /// A value that is right in every lane.
    pub fn whole_vgpr(&self, number: u16) -> Value<'a> {
        let written = self.written(number);
        let beneath = written.whole.unwrap_or_else(|| {
            self.read_whole
                .set(self.read_whole.get() | [Register::Vector(number)].into_iter().collect());
            self.original(number)
        });
        written.active.map_or(beneath, |value| self.active.select(value, beneath))
    }

    pub fn set_vgpr(&self, number: u16, value: Value<'a>) {
        let written = Written { active: Some(value), ..self.written(number) };
        self.vectors.borrow_mut().insert(number, written);
    }

    pub fn set_whole_vgpr(&self, number: u16, value: Value<'a>) {
        self.written(number);
        self.vectors.borrow_mut().insert(number, Written { whole: Some(value), active: None });
    }

    /// One dword of an integer operand.
    pub fn dword(&self, operand: Operand, index: u16) -> Value<'a> {
        match operand {
            Operand::Sgpr(first) => self.sgpr(first.saturating_add(index as u8)),
            Operand::Vgpr(first) => self.vgpr(first + index),
            Operand::Integer(value) => self.constant(value >> (32 * index.min(1))),
            Operand::Literal(bits) => self.constant((bits >> (32 * index.min(1))) as i64),
            Operand::Float(value) => self.constant(0).like(value),
            Operand::Aperture(address) => self.constant((address >> (32 * index.min(1))) as i64),
            Operand::VccIsZero | Operand::ExecIsZero if index > 0 => self.constant(0),
            Operand::VccIsZero => self.mask(Operand::Sgpr(VCC)).eq(0).as_number(),
            Operand::ExecIsZero => self.mask(Operand::Sgpr(EXEC)).eq(0).as_number(),
            Operand::Null => self.constant(0),
            Operand::Other => self.fail(FaultKind::Unmodelled),
        }
    }

    pub fn read(&self, operand: Operand, ty: Type) -> Value<'a> {
        match (operand, ty) {
            (Operand::Float(value), Type::B64) => self.constant64(value.to_bits()),
            (Operand::Sgpr(SCC), Type::B64) => self.sgpr(SCC).zero_extend(),
            (_, Type::B64) => self.dword(operand, 0).pack(self.dword(operand, 1)),
            _ => self.dword(operand, 0),
        }
    }

    /// Reads an operand that only a scalar may fill.
    pub fn uniform(&self, operand: Operand, ty: Type) -> Value<'a> {
        if matches!(operand, Operand::Vgpr(_)) {
            self.fail(FaultKind::IllegalInstruction);
            return self.graph.constant(ty, 0);
        }
        self.read(operand, ty)
    }

    pub fn set_dword(&self, operand: Operand, index: u16, value: Value<'a>) {
        match operand {
            Operand::Sgpr(first) if first != SCC => {
                self.set_sgpr(first.saturating_add(index as u8), value)
            }
            Operand::Vgpr(first) => self.set_vgpr(first + index, value),
            Operand::Null => {}
            _ => _ = self.fail(FaultKind::IllegalInstruction),
        }
    }

    pub fn write(&self, operand: Operand, value: Value<'a>) {
        self.set_dword(operand, 0, value.low());
        if value.ty() == Type::B64 {
            self.set_dword(operand, 1, value.high());
        }
    }

    /// An operand with one bit for each lane.
    pub fn mask(&self, operand: Operand) -> Value<'a> {
        self.uniform(operand, Type::mask(self.target.lanes))
    }

    /// Turns a mask into a varying boolean that is right in the active lanes. If the block computed
    /// the mask from booleans, those are used directly.
    pub fn booleans_of(&self, mask: Value<'a>) -> Value<'a> {
        self.recover_booleans(mask, 4)
            .unwrap_or_else(|| self.graph.shared(Op::FromMask, Type::Bool, true, &[mask]))
    }

    fn recover_booleans(&self, mask: Value<'a>, depth: u32) -> Option<Value<'a>> {
        let [a, b, c] = mask.inputs();
        let inner = |mask| self.recover_booleans(mask, depth - 1);
        match mask.op() {
            _ if mask.id == self.exec.id => Some(self.boolean(true)),
            Op::Constant(bits) if bits == 0 || bits == mask.ty().ones() => {
                Some(self.boolean(bits != 0))
            }
            Op::ToMask => Some(a),
            _ if depth == 0 => None,
            Op::Select => Some(a.select(inner(b)?, inner(c)?)),
            op @ (Op::And | Op::Or | Op::Xor) => {
                Some(self.graph.lanewise(op, Type::Bool, [inner(a)?, inner(b)?]))
            }
            _ => None,
        }
    }

    /// The mask of the active lanes where a boolean holds.
    pub fn mask_of(&self, boolean: Value<'a>) -> Value<'a> {
        if boolean.is_varying() {
            self.graph.shared(Op::ToMask, self.exec.ty(), false, &[boolean]) & self.exec
        } else {
            boolean.select(self.exec, 0)
        }
    }

    /// EXEC as it is now, if the block has changed it.
    pub fn changed_exec(&self) -> Option<Value<'a>> {
        let halves = &self.scalars[usize::from(EXEC)..][..self.target.lanes / 32];
        let current =
            halves.iter().any(|half| half.get().is_some()).then(|| self.mask(Operand::Sgpr(EXEC)));
        current.filter(|current| current.id != self.exec.id)
    }

    pub fn writes(&self) -> Vec<Write> {
        let scalars = self.scalars.iter().enumerate().filter_map(|(number, value)| {
            Some(Write {
                register: Register::Scalar(number as u8),
                value: value.get()?.id,
                masked: false,
            })
        });
        let vectors = self.vectors.borrow().clone().into_iter().map(|(number, written)| {
            let masked = written.whole.is_none();
            let value = if masked { self.vgpr(number) } else { self.whole_vgpr(number) };
            Write { register: Register::Vector(number), value: value.splat().id, masked }
        });
        scalars.chain(vectors).collect()
    }
}

impl Instruction {
    pub fn parsed_operand(&self, index: usize) -> ParsedOperand {
        let missing = ParsedOperand {
            value: Operand::Other,
            count: 1,
            negate: false,
            absolute: false,
            sign_extend: false,
            upper: false,
        };
        self.operands.get(index).copied().unwrap_or(missing)
    }

    pub fn operand(&self, index: usize) -> Operand {
        self.parsed_operand(index).value
    }
}
