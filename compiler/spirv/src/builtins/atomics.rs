//! Atomics, fences and barriers. A scope or an order that is not a constant is taken to be the
//! strongest.

use spirv::{MemorySemantics as Semantics, Op, Scope};

use super::BuiltinArgument;
use crate::Result;
use crate::body::Operation;
use crate::module::Translator;
use crate::types::{Type, TypeKind, Value};
use crate::words::Operands;

/// OpenCL C's `memory_order`, with its numbers.
#[derive(Clone, Copy, PartialEq)]
enum MemoryOrder {
    Relaxed = 0,
    Acquire = 2,
    Release = 3,
    AcquireRelease = 4,
    Sequential = 5,
}

impl MemoryOrder {
    fn of(semantics: &Value) -> Self {
        match flags(semantics) {
            flags if flags.contains(Semantics::SEQUENTIALLY_CONSISTENT) => Self::Sequential,
            flags if flags.contains(Semantics::ACQUIRE_RELEASE) => Self::AcquireRelease,
            flags if flags.contains(Semantics::ACQUIRE) => Self::Acquire,
            flags if flags.contains(Semantics::RELEASE) => Self::Release,
            _ => Self::Relaxed,
        }
    }

    /// LLVM's name for the order. A store cannot acquire and a load cannot release, so those parts
    /// are left out.
    fn keyword(self, reads: bool, writes: bool) -> &'static str {
        let acquires = reads && matches!(self, Self::Acquire | Self::AcquireRelease);
        let releases = writes && matches!(self, Self::Release | Self::AcquireRelease);
        match (acquires, releases) {
            _ if self == Self::Sequential => "seq_cst",
            (true, true) => "acq_rel",
            (true, false) => "acquire",
            (false, true) => "release",
            (false, false) => "monotonic",
        }
    }
}

fn flags(semantics: &Value) -> Semantics {
    semantics.number().map_or(Semantics::all(), |bits| Semantics::from_bits_truncate(bits as u32))
}

pub(super) fn scope_of(scope: &Value) -> Scope {
    scope.number().and_then(|number| Scope::from_u32(number as u32)).unwrap_or(Scope::CrossDevice)
}

/// LLVM's name for a scope, and OpenCL C's number.
fn spell_scope(scope: &Value) -> (&'static str, u32) {
    match scope_of(scope) {
        Scope::Invocation => ("syncscope(\"singlethread\")", 0),
        Scope::Subgroup => ("syncscope(\"wavefront\")", 4),
        Scope::Workgroup => ("syncscope(\"workgroup\")", 1),
        Scope::Device => ("syncscope(\"agent\")", 2),
        _ => ("", 3),
    }
}

/// OpenCL C's `cl_mem_fence_flags`.
fn fence_flags(semantics: &Value) -> BuiltinArgument {
    let kinds =
        [Semantics::WORKGROUP_MEMORY, Semantics::CROSS_WORKGROUP_MEMORY, Semantics::IMAGE_MEMORY];
    BuiltinArgument::uint(
        kinds
            .into_iter()
            .zip([1, 2, 4])
            .filter(|&(kind, _)| flags(semantics).contains(kind))
            .map(|(_, bit)| bit)
            .sum(),
    )
}

impl Translator<'_> {
    pub fn atomic(&mut self, Operation { op, ty, mut operands, .. }: Operation) -> Result<Value> {
        use Op::*;
        let [pointer, scope, semantics] = self.take(&mut operands)?;
        let (scope, order) = (spell_scope(&scope).0, MemoryOrder::of(&semantics));
        let name = match op {
            AtomicLoad => {
                let (order, alignment) = (order.keyword(true, false), ty.bits()? / 8);
                return Ok(self.emit(
                    &ty,
                    format!("load atomic {ty}, {pointer} {scope} {order}, align {alignment}"),
                ));
            }
            AtomicCompareExchange | AtomicCompareExchangeWeak => {
                let [on_failure, new, expected] = self.take(&mut operands)?;
                let orders = format!(
                    "{} {}",
                    order.keyword(true, true),
                    MemoryOrder::of(&on_failure).keyword(true, false)
                );
                let pair = Type::new(TypeKind::Struct {
                    members: vec![ty, Type::new(TypeKind::Bool)],
                    packed: false,
                });
                let outcome = self
                    .emit(&pair, format!("cmpxchg {pointer}, {expected}, {new} {scope} {orders}"));
                return self.extract(&outcome, 0);
            }
            AtomicExchange | AtomicFlagTestAndSet => "xchg",
            AtomicIAdd | AtomicIIncrement => "add",
            AtomicISub | AtomicIDecrement => "sub",
            AtomicSMin => "min",
            AtomicUMin => "umin",
            AtomicSMax => "max",
            AtomicUMax => "umax",
            AtomicAnd => "and",
            AtomicOr => "or",
            AtomicXor => "xor",
            AtomicFAddEXT => "fadd",
            AtomicFMinEXT => "fmin",
            AtomicFMaxEXT => "fmax",
            _ => refuse!("it has no result"),
        };
        let operand = match op {
            AtomicFlagTestAndSet => Value::int32(1),
            AtomicIIncrement | AtomicIDecrement => ty.constant(1),
            _ => self.value(operands.word()?)?,
        };
        let old = self.emit(
            &operand.ty,
            format!("atomicrmw {name} {pointer}, {operand} {scope} {}", order.keyword(true, true)),
        );
        Ok(if op == AtomicFlagTestAndSet {
            self.emit(&ty, format!("icmp ne {old}, 0"))
        } else {
            old
        })
    }

    pub fn atomic_store(&mut self, op: Op, mut operands: Operands) -> Result<()> {
        let [pointer, scope, semantics] = self.take(&mut operands)?;
        let value =
            if op == Op::AtomicFlagClear { Value::int32(0) } else { self.value(operands.word()?)? };
        let (scope, order) =
            (spell_scope(&scope).0, MemoryOrder::of(&semantics).keyword(false, true));
        self.statement(format!(
            "store atomic {value}, {pointer} {scope} {order}, align {}",
            value.ty.bits()? / 8
        ));
        Ok(())
    }

    pub fn synchronize(&mut self, op: Op, mut operands: Operands) -> Result<()> {
        let memory_scope =
            |scope: &Value| BuiltinArgument::enumerator("memory_scope", spell_scope(scope).1);
        let (name, arguments) = match op {
            Op::ControlBarrier => {
                let [execution, scope, semantics] = self.take(&mut operands)?;
                let name = if scope_of(&execution) == Scope::Subgroup {
                    "sub_group_barrier"
                } else {
                    "work_group_barrier"
                };
                (name, vec![fence_flags(&semantics), memory_scope(&scope)])
            }
            Op::MemoryBarrier => {
                let [scope, semantics] = self.take(&mut operands)?;
                // Translators turn OpenCL 1's `mem_fence` into a relaxed fence, which would order
                // nothing.
                let order = if MemoryOrder::of(&semantics) == MemoryOrder::Relaxed {
                    MemoryOrder::AcquireRelease
                } else {
                    MemoryOrder::of(&semantics)
                };
                let order = BuiltinArgument::enumerator("memory_order", order as u32);
                (
                    "atomic_work_item_fence",
                    vec![fence_flags(&semantics), order, memory_scope(&scope)],
                )
            }
            _ => {
                let [_execution, count, events] = self.take(&mut operands)?;
                (
                    "wait_group_events",
                    vec![BuiltinArgument::new(&count, true), BuiltinArgument::new(&events, true)],
                )
            }
        };
        self.call_builtin(name, &Type::new(TypeKind::Void), &arguments)?;
        Ok(())
    }
}
