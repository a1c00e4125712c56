//! A random function as a tree.

use super::operators::{Operator, Relation};
use super::types::{MAX_COMPONENTS, Type};

/// Each work-item has a record of input, and so has each group.
pub const RECORD_SIZE: usize = 32;
/// The room for one result of one work-item.
pub const RESULT_SIZE: usize = 16;
pub const MAX_RESULTS: usize = 3;
pub const GROUP_SIZE: usize = 64;
/// A loop runs its count modulo this many times.
pub const LOOP_MODULUS: u64 = 6;
/// How often a work-item may jump in a maze.
pub const MAX_JUMPS: u32 = 12;

/// The types that share a union with four words. The union is passed to a function and returned.
pub const UNION_MEMBERS: &[&str] = &[
    "float3",
    "struct { char c; long l; }",
    "struct { short s; int i; char c; }",
    "double2",
    "ushort3",
];

#[derive(Clone)]
pub struct Expression {
    pub ty: Type,
    pub kind: Kind,
    pub operands: Vec<Expression>,
}

#[derive(Clone, Copy)]
pub enum Kind {
    Constant([u64; MAX_COMPONENTS]),
    /// An element of the record, taken as an array of the expression's type. The group's is the
    /// same across a wave.
    Input {
        of_group: bool,
        index: usize,
    },
    LocalId,
    Variable(usize),
    Apply(&'static Operator),
    Convert {
        saturates: bool,
    },
    Reinterpret,
    /// Compares two operands, and gives the third or else the fourth.
    Choose(&'static Relation),
    Component(usize),
    Vector,
    /// An element of the function's array.
    Load(Indexing),
    /// The operand, a `uint4`, after it has been passed in a union with `UNION_MEMBERS[index]`.
    ThroughUnion(usize),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Indexing {
    /// Modulo the array's length.
    Wrapped,
    /// The index may be a little too large, and a test then skips the access.
    Guarded,
}

#[derive(Clone)]
pub struct Statement {
    pub action: Action,
    pub operands: Vec<Expression>,
    pub blocks: Vec<Vec<Statement>>,
}

#[derive(Clone, Copy)]
pub enum Action {
    Assign(usize),
    /// The operands are the index and the value.
    Store(Indexing),
    /// Compares the operands, and runs the first block or else the second.
    If(&'static Relation),
    /// A counted loop, which keeps its counter in this variable.
    Loop(usize),
    BreakIf(&'static Relation),
    /// A maze is a row of labelled blocks with `goto`s between them. A function has at most one.
    Maze,
    /// Jumps to a block of the maze, or past the last one, while the work-item has jumps left.
    JumpIf(&'static Relation, usize),
}

#[derive(Clone, Copy)]
pub struct Array {
    pub element: Type,
    pub length: u64,
    /// Whether the array starts as a copy of the group's record, and not of the work-item's.
    pub of_group: bool,
}

impl Array {
    pub fn modulus(self, indexing: Indexing) -> u64 {
        if indexing == Indexing::Guarded { self.length + 2 } else { self.length }
    }
}

#[derive(Clone)]
pub struct Function {
    /// Each variable starts as zero.
    pub variables: Vec<Type>,
    pub array: Array,
    pub statements: Vec<Statement>,
    pub results: Vec<Expression>,
    pub has_required_size: bool,
}

impl Expression {
    pub fn new(ty: Type, kind: Kind, operands: impl Into<Vec<Self>>) -> Self {
        Self { ty, kind, operands: operands.into() }
    }

    pub fn constant(ty: Type, bits: u64) -> Self {
        Self::new(ty, Kind::Constant([ty.wrap(bits.into()); MAX_COMPONENTS]), [])
    }

    pub fn apply(self, operator: &'static Operator, other: Self) -> Self {
        Self::new(self.ty, Kind::Apply(operator), [self, other])
    }

    pub fn with(self, operator: &'static Operator, bits: u64) -> Self {
        let constant = Self::constant(self.ty, bits);
        self.apply(operator, constant)
    }

    pub fn convert(self, ty: Type) -> Self {
        if self.ty == ty { self } else { Self::new(ty, Kind::Convert { saturates: false }, [self]) }
    }
}
