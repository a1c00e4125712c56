//! Writes one function of LLVM IR, as text. Parsing it takes a small fraction of the time that
//! compiling it does.

use std::fmt::{self, Display, Write};

use super::native::TABLE;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    Int(u32),
    Float(u32),
    Pointer,
}

/// A scalar, or a vector if `count` is not zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LlvmType {
    pub element: Element,
    pub count: usize,
}

pub const I1: LlvmType = LlvmType::int(1);
pub const I32: LlvmType = LlvmType::int(32);
pub const I64: LlvmType = LlvmType::int(64);
pub const POINTER: LlvmType = LlvmType { element: Element::Pointer, count: 0 };

impl LlvmType {
    pub const fn int(bits: u32) -> LlvmType {
        LlvmType { element: Element::Int(bits), count: 0 }
    }

    pub fn times(self, count: usize) -> LlvmType {
        LlvmType { count, ..self }
    }

    pub fn bits(self) -> u32 {
        match self.element {
            Element::Int(bits) | Element::Float(bits) => bits,
            Element::Pointer => 64,
        }
    }

    /// The same number of integers of this size.
    pub fn ints(self, bits: u32) -> LlvmType {
        LlvmType { element: Element::Int(bits), ..self }
    }

    pub fn floats(self, bits: u32) -> LlvmType {
        LlvmType { element: Element::Float(bits), ..self }
    }

    /// An integer constant, the same in every element.
    pub fn constant(self, bits: u64) -> LlvmValue {
        LlvmValue { ty: self, name: Name::Constant(bits & u64::MAX >> (64 - self.bits())) }
    }
}

impl Display for LlvmType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.count, self.element) {
            (0, Element::Int(bits)) => write!(f, "i{bits}"),
            (0, Element::Float(16)) => f.write_str("half"),
            (0, Element::Float(32)) => f.write_str("float"),
            (0, Element::Float(_)) => f.write_str("double"),
            (0, Element::Pointer) => f.write_str("ptr"),
            (count, _) => write!(f, "<{count} x {}>", self.times(0)),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Name {
    Numbered(u32),
    Constant(u64),
}

/// A value in LLVM IR. It is displayed with its type, or without for `{:#}`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LlvmValue {
    pub ty: LlvmType,
    name: Name,
}

impl Display for LlvmValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !f.alternate() {
            write!(f, "{} ", self.ty)?;
        }
        match self.name {
            Name::Numbered(number) => write!(f, "%v{number}"),
            Name::Constant(bits) if self.ty.count == 0 => write!(f, "{bits}"),
            Name::Constant(bits) => write!(f, "splat ({} {bits})", self.ty.times(0)),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LlvmLabel(u32);

impl Display for LlvmLabel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "label %b{}", self.0)
    }
}

/// Formats items with commas between them.
pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut text = String::new();
    for item in items {
        let separator = if text.is_empty() { "" } else { ", " };
        write!(text, "{separator}{item}").expect("strings grow");
    }
    text
}

#[derive(Default)]
pub struct Function {
    body: String,
    names: u32,
    current: u32,
}

impl Function {
    pub fn fresh(&mut self, ty: LlvmType) -> LlvmValue {
        self.names += 1;
        LlvmValue { ty, name: Name::Numbered(self.names) }
    }

    pub fn statement(&mut self, text: fmt::Arguments) {
        writeln!(self.body, "{text}").expect("strings grow");
    }

    pub fn value(&mut self, ty: LlvmType, text: fmt::Arguments) -> LlvmValue {
        let value = self.fresh(ty);
        self.statement(format_args!("{value:#} = {text}"));
        value
    }

    pub fn label(&mut self) -> LlvmLabel {
        self.names += 1;
        LlvmLabel(self.names)
    }

    pub fn start(&mut self, label: LlvmLabel) {
        self.current = label.0;
        self.statement(format_args!("b{}:", label.0));
    }

    /// Ends the current block with a jump, and returns that block's label.
    pub fn jump(&mut self, to: LlvmLabel) -> LlvmLabel {
        self.statement(format_args!("br {to}"));
        LlvmLabel(self.current)
    }

    pub fn branch(&mut self, condition: LlvmValue, yes: LlvmLabel, no: LlvmLabel) {
        self.statement(format_args!("br {condition}, {yes}, {no}"));
    }

    /// Goes on in a new block if the condition holds, as it nearly always does.
    pub fn require(&mut self, condition: LlvmValue, otherwise: LlvmLabel) {
        let next = self.label();
        self.statement(format_args!("br {condition}, {next}, {otherwise}, !prof !0"));
        self.start(next);
    }

    pub fn phi(&mut self, sources: &[(LlvmValue, LlvmLabel)]) -> LlvmValue {
        let ty = sources[0].0.ty;
        let sources =
            list(sources.iter().map(|(value, from)| format!("[{value:#}, %b{}]", from.0)));
        self.value(ty, format_args!("phi {ty} {sources}"))
    }

    pub fn binary(&mut self, operation: &str, a: LlvmValue, b: LlvmValue) -> LlvmValue {
        self.value(a.ty, format_args!("{operation} {a}, {b:#}"))
    }

    /// An operation with a constant.
    pub fn with(&mut self, operation: &str, a: LlvmValue, bits: u64) -> LlvmValue {
        self.binary(operation, a, a.ty.constant(bits))
    }

    pub fn compare(&mut self, relation: &str, a: LlvmValue, b: LlvmValue) -> LlvmValue {
        self.value(a.ty.ints(1), format_args!("{relation} {a}, {b:#}"))
    }

    pub fn select(&mut self, condition: LlvmValue, yes: LlvmValue, no: LlvmValue) -> LlvmValue {
        self.value(yes.ty, format_args!("select {condition}, {yes}, {no}"))
    }

    pub fn cast(&mut self, operation: &str, value: LlvmValue, ty: LlvmType) -> LlvmValue {
        if value.ty == ty {
            value
        } else {
            self.value(ty, format_args!("{operation} {value} to {ty}"))
        }
    }

    /// Truncates or zero-extends each element.
    pub fn resize(&mut self, value: LlvmValue, bits: u32) -> LlvmValue {
        self.cast(if bits < value.ty.bits() { "trunc" } else { "zext" }, value, value.ty.ints(bits))
    }

    pub fn intrinsic(&mut self, name: &str, ty: LlvmType, arguments: &[LlvmValue]) -> LlvmValue {
        self.value(ty, format_args!("call {ty} @llvm.{name}({})", list(arguments)))
    }

    /// A pointer, or a vector of them, some bytes further on.
    pub fn offset(&mut self, pointer: LlvmValue, bytes: LlvmValue) -> LlvmValue {
        self.value(
            POINTER.times(bytes.ty.count),
            format_args!("getelementptr i8, {pointer}, {bytes}"),
        )
    }

    /// A pointer to an element of an array. The index is signed.
    pub fn element(&mut self, array: LlvmValue, size: u64, index: LlvmValue) -> LlvmValue {
        self.value(POINTER, format_args!("getelementptr [{size} x i8], {array}, {index}"))
    }

    /// Loads an element of a vector that was just stored. That takes one instruction, and
    /// extracting it takes more. `volatile` keeps LLVM from turning the one into the other.
    pub fn reload(&mut self, ty: LlvmType, pointer: LlvmValue) -> LlvmValue {
        self.value(ty, format_args!("load volatile {ty}, {pointer}"))
    }

    pub fn field(&mut self, pointer: LlvmValue, bytes: usize) -> LlvmValue {
        if bytes == 0 { pointer } else { self.offset(pointer, I64.constant(bytes as u64)) }
    }

    pub fn load(&mut self, ty: LlvmType, pointer: LlvmValue, bytes: usize) -> LlvmValue {
        let pointer = self.field(pointer, bytes);
        self.value(ty, format_args!("load {ty}, {pointer}, align 1"))
    }

    /// Loads an address from the table that comes with the code.
    pub fn outside_address(&mut self, index: usize) -> LlvmValue {
        self.value(
            POINTER,
            format_args!("load ptr, ptr getelementptr (ptr, ptr @{TABLE}, i64 {index})"),
        )
    }

    pub fn store(&mut self, value: LlvmValue, pointer: LlvmValue, bytes: usize) {
        let pointer = self.field(pointer, bytes);
        self.statement(format_args!("store {value}, {pointer}, align 1"));
    }

    pub fn extract(&mut self, vector: LlvmValue, index: LlvmValue) -> LlvmValue {
        self.value(vector.ty.times(0), format_args!("extractelement {vector}, {index}"))
    }

    /// Picks from the elements of `a` and then `b`.
    pub fn shuffle(
        &mut self,
        a: LlvmValue,
        b: LlvmValue,
        picks: impl ExactSizeIterator<Item = usize>,
    ) -> LlvmValue {
        let count = picks.len();
        let picks = list(picks.map(|pick| I32.constant(pick as u64)));
        self.value(
            a.ty.times(count),
            format_args!("shufflevector {a}, {b}, <{count} x i32> <{picks}>"),
        )
    }

    pub fn splat(&mut self, scalar: LlvmValue, count: usize) -> LlvmValue {
        let ty = scalar.ty.times(count);
        if let Name::Constant(bits) = scalar.name {
            return ty.constant(bits);
        }
        let first = self.value(ty, format_args!("insertelement {ty} poison, {scalar}, i32 0"));
        self.value(
            ty,
            format_args!("shufflevector {first}, {ty} poison, <{count} x i32> zeroinitializer"),
        )
    }

    pub fn vector(
        &mut self,
        element: LlvmType,
        values: impl ExactSizeIterator<Item = u64>,
    ) -> LlvmValue {
        let ty = element.times(values.len());
        self.value(
            ty,
            format_args!(
                "bitcast {ty} <{}> to {ty}",
                list(values.map(|bits| element.constant(bits)))
            ),
        )
    }

    /// Makes a vector of scalars.
    pub fn assemble(&mut self, scalars: &[LlvmValue]) -> LlvmValue {
        let ty = scalars[0].ty.times(scalars.len());
        scalars.iter().enumerate().fold(ty.constant(0), |vector, (index, scalar)| {
            self.value(ty, format_args!("insertelement {vector}, {scalar}, i32 {index}"))
        })
    }

    /// Joins vectors of one type, whose number is a power of two.
    pub fn concatenate(&mut self, parts: &[LlvmValue]) -> LlvmValue {
        if let [only] = *parts {
            return only;
        }
        let (first, second) = parts.split_at(parts.len() / 2);
        let (first, second) = (self.concatenate(first), self.concatenate(second));
        self.shuffle(first, second, 0..2 * first.ty.count)
    }

    /// The whole module.
    pub fn finish(self, signature: &str) -> String {
        // Without `alignstack`, LLVM spills vectors across cache lines.
        let attributes = concat!(
            r#"nounwind alignstack(64) "min-legal-vector-width"="512" "#,
            r#""prefer-vector-width"="512" "probe-stack"="inline-asm""#
        );
        let weights = r#"!0 = !{!"branch_weights", i32 10000, i32 1}"#;
        let table = format!("@{TABLE} = external hidden constant [0 x ptr]");
        format!("{table}\ndefine {signature} {attributes} {{\n{}}}\n{weights}\n", self.body)
    }
}
