//! The small language in which instructions are defined, and which the interpreter and the JIT both
//! execute.
//!
//! A block of machine code becomes a list of nodes in SSA form. A node is *uniform* (one value for
//! the wave) or *varying* (one for each lane). Values are plain bits: an operation decides whether
//! they are floats.

mod access;
mod graph;
pub mod register;
mod simplify;
mod texture;
mod value;

pub use access::{Action, Atomic, BufferOperands, High, MemoryAccess, Space};
pub use graph::{Graph, Linear};
pub use register::{Register, RegisterSet};
pub use texture::{Dimensions, Geometry, ImageAction, ImageOperands, TextureOperands};
pub use value::Value;

use crate::FaultKind;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    /// Stored as 32 equal bits.
    Bool,
    B32,
    B64,
}

impl Type {
    pub fn bits(self) -> u32 {
        if self == Type::B64 { 64 } else { 32 }
    }

    pub fn ones(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    /// The type of a mask with one bit for each lane.
    pub fn mask(lanes: usize) -> Type {
        if lanes == 64 { Type::B64 } else { Type::B32 }
    }
}

/// A node's position in its block.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(pub u32);

impl Id {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// An operation. The comments call its inputs `a`, `b` and `c`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Constant(u64),
    /// A register as it was when the block began.
    Read(Register),
    /// What the hardware puts in this scalar register when a wave starts.
    Initial(u8),
    WorkItemId(u8),
    LaneId,

    Add,
    Sub,
    Mul,
    MulHighUnsigned,
    MulHighSigned,
    And,
    Or,
    Xor,
    /// Shift counts are taken modulo the width.
    Shl,
    ShrUnsigned,
    ShrSigned,
    /// The low half of `(a:b) >> c`.
    Funnel,
    MinUnsigned,
    MaxUnsigned,
    MinSigned,
    MaxSigned,
    LeadingZeros,
    TrailingZeros,
    CountOnes,
    ReverseBits,
    Eq,
    LessUnsigned,
    LessSigned,
    Select,

    ZeroExtend,
    SignExtend,
    Low,
    High,
    /// Joins a low and a high half.
    Pack,

    FAdd,
    FSub,
    FMul,
    FDiv,
    Fma,
    Sqrt,
    Floor,
    Ceil,
    Trunc,
    RoundEven,
    FEq,
    FLess,
    FLessEq,
    Unordered,
    /// From a 32-bit integer.
    SignedToFloat,
    UnsignedToFloat,
    /// To a 32-bit integer, saturating. NaN gives zero.
    FloatToSigned,
    FloatToUnsigned,
    /// Between `f32` and `f64`.
    FloatToFloat,
    HalfToFloat,
    FloatToHalf,

    /// Copies a uniform value to every lane.
    Splat,
    /// Turns a varying boolean into a mask with one bit for each lane. `FromMask` is the reverse.
    ToMask,
    FromMask,
    /// The value of `a` in lane `b`, for a uniform `b`, which is taken modulo the number of lanes.
    ReadLane,
    /// The same as `ReadLane`, for a varying `b`.
    Permute,
    /// Each lane where `c` holds sends `a` to lane `b`. The highest sender wins, and no sender
    /// means zero.
    Scatter,

    /// Performs the block's access with this number.
    Access(u32),
    /// A dword that the access `a` returned.
    Loaded(u8),
    /// Orders earlier stores before later loads.
    Fence,
    /// Interrupts the host, with the uniform `a`.
    Interrupt,
    /// The host's monotonic clock, at 100 MHz.
    Clock,
    /// The vector register numbered `a`, or the first if there is none such.
    ReadIndexed,
    /// Sets the vector register numbered `a`, if there is one, to `b`.
    WriteIndexed,
}

impl Op {
    pub fn arity(self) -> usize {
        use Op::*;
        match self {
            Constant(_) | Read(_) | Initial(_) | WorkItemId(_) | LaneId | Access(_) | Fence
            | Clock => 0,
            Funnel | Select | Fma | Scatter => 3,
            Add | Sub | Mul | MulHighUnsigned | MulHighSigned | And | Or | Xor | Shl
            | ShrUnsigned | ShrSigned => 2,
            MinUnsigned | MaxUnsigned | MinSigned | MaxSigned | Eq | LessUnsigned | LessSigned
            | Pack => 2,
            FAdd | FSub | FMul | FDiv | FEq | FLess | FLessEq | Unordered | ReadLane | Permute
            | WriteIndexed => 2,
            _ => 1,
        }
    }

    /// Whether each lane's result depends only on that lane's inputs.
    pub fn is_lanewise(self) -> bool {
        use Op::*;
        self.arity() > 0
            && !matches!(
                self,
                Splat
                    | ToMask
                    | FromMask
                    | ReadLane
                    | Permute
                    | Scatter
                    | Loaded(_)
                    | Interrupt
                    | ReadIndexed
                    | WriteIndexed
            )
    }

    /// Whether it must run, in order, even if nothing uses its value.
    pub fn has_effect(self) -> bool {
        matches!(self, Op::Access(_) | Op::Fence | Op::Interrupt | Op::WriteIndexed)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    pub op: Op,
    pub ty: Type,
    pub varying: bool,
    /// Only the first `op.arity()` of these are used.
    pub inputs: [Id; 3],
}

impl Node {
    pub fn inputs(&self) -> &[Id] {
        &self.inputs[..self.op.arity()]
    }
}

/// A register's new value, which it takes when the block ends.
#[derive(Clone, Copy, Debug)]
pub struct Write {
    pub register: Register,
    pub value: Id,
    /// Whether lanes that were inactive when the block began must keep their old value.
    pub masked: bool,
}

/// An address in the code, with a float mode. Code that is reached in two modes is lowered twice,
/// so every block has one known mode.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Label {
    pub address: u64,
    pub mode: u32,
}

/// How a block ends. `T` names another block.
#[derive(Clone, Debug)]
pub enum Terminator<T> {
    Jump(T),
    Branch {
        condition: Id,
        taken: T,
        otherwise: T,
    },
    Barrier(T),
    /// Lets other waves run first.
    Sleep(T),
    /// Goes to a computed address, in the mode that the mode register holds. A call is expected
    /// back at `resume`.
    Indirect {
        address: Id,
        resume: Option<T>,
    },
    End,
    Fault {
        kind: FaultKind,
        pc: u64,
    },
}

impl<T: Copy> Terminator<T> {
    /// The blocks that it names.
    pub fn targets(&self) -> impl Iterator<Item = T> + use<T> {
        let targets = match *self {
            Self::Jump(next) | Self::Barrier(next) | Self::Sleep(next) => [Some(next), None],
            Self::Branch { taken, otherwise, .. } => [Some(taken), Some(otherwise)],
            Self::Indirect { resume, .. } => [resume, None],
            Self::End | Self::Fault { .. } => [None, None],
        };
        targets.into_iter().flatten()
    }

    pub fn input(&self) -> Option<Id> {
        match *self {
            Self::Branch { condition: input, .. } | Self::Indirect { address: input, .. } => {
                Some(input)
            }
            _ => None,
        }
    }

    pub fn map<U>(self, rename: impl Fn(T) -> U) -> Terminator<U> {
        match self {
            Self::Jump(next) => Terminator::Jump(rename(next)),
            Self::Branch { condition, taken, otherwise } => {
                Terminator::Branch { condition, taken: rename(taken), otherwise: rename(otherwise) }
            }
            Self::Barrier(next) => Terminator::Barrier(rename(next)),
            Self::Sleep(next) => Terminator::Sleep(rename(next)),
            Self::Indirect { address, resume } => {
                Terminator::Indirect { address, resume: resume.map(rename) }
            }
            Self::End => Terminator::End,
            Self::Fault { kind, pc } => Terminator::Fault { kind, pc },
        }
    }
}

/// The straight-line part of a block. Every vector instruction in it runs under one value of EXEC.
#[derive(Debug, Default)]
pub struct Body {
    pub nodes: Vec<Node>,
    pub accesses: Vec<MemoryAccess<Id>>,
    pub writes: Vec<Write>,
    /// The lanes that are active, as a varying boolean.
    pub active: Id,
}

impl Body {
    pub fn node(&self, id: Id) -> &Node {
        &self.nodes[id.index()]
    }

    /// Calls `visit` for everything that a node reads.
    pub fn for_each_input(&self, node: &Node, mut visit: impl FnMut(Id)) {
        match node.op {
            // `map` is the one function that knows all of an access's operands.
            Op::Access(number) => _ = self.accesses[number as usize].map(visit),
            _ => {
                for &input in node.inputs() {
                    visit(input);
                }
            }
        }
    }

    /// Which nodes the effects and the `results` depend on.
    pub fn needed_by(&self, results: impl IntoIterator<Item = Id>) -> Vec<bool> {
        let mut needed = vec![false; self.nodes.len()];
        for id in results {
            needed[id.index()] = true;
        }
        for (index, node) in self.nodes.iter().enumerate().rev() {
            needed[index] |= node.op.has_effect();
            if needed[index] {
                self.for_each_input(node, |input| needed[input.index()] = true);
            }
        }
        needed
    }

    /// Drops the nodes that nothing depends on, and renumbers the rest, the terminator's input
    /// included.
    pub fn compact<T: Copy>(&mut self, terminator: &mut Terminator<T>) {
        let results = self
            .writes
            .iter()
            .map(|write| write.value)
            .chain([self.active])
            .chain(terminator.input());
        let needed = self.needed_by(results);
        let mut renamed = vec![Id::default(); needed.len()];
        let mut nodes = Vec::with_capacity(needed.iter().filter(|&&needed| needed).count());
        for (index, node) in self.nodes.iter().enumerate().filter(|(index, _)| needed[*index]) {
            renamed[index] = Id(nodes.len() as u32);
            nodes.push(Node { inputs: node.inputs.map(|input| renamed[input.index()]), ..*node });
        }
        self.nodes = nodes;
        for access in &mut self.accesses {
            *access = access.map(|id| renamed[id.index()]);
        }
        for write in &mut self.writes {
            write.value = renamed[write.value.index()];
        }
        self.active = renamed[self.active.index()];
        if let Terminator::Branch { condition: input, .. }
        | Terminator::Indirect { address: input, .. } = terminator
        {
            *input = renamed[input.index()];
        }
    }
}
