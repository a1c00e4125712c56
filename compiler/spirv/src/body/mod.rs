//! A function's body: its values, its lines, and the choice of translation for each instruction.

mod arithmetic;
mod composites;
mod control;
mod conversions;
mod memory;
mod order;

use std::collections::HashMap;
use std::rc::Rc;

use spirv::Op;

use crate::Result;
use crate::functions::Signature;
use crate::module::{Deferred, Translator};
use crate::types::{Type, TypeKind, Value};
use crate::words::{Id, Operands};
pub use arithmetic::{integer_comparison, integer_operation};
use control::Flow;
use order::BlockOrder;

const MAX_DEFERRED_DEPTH: usize = 256;

#[derive(Default)]
pub struct Body<'a> {
    pub signature: Option<Signature>,
    values: HashMap<Id, Value>,
    /// An extra entry block, for variables and deferred values.
    prologue: Vec<String>,
    lines: Vec<String>,
    /// How deeply the deferred values now being computed are nested.
    deferred_depth: usize,
    flow: Flow<'a>,
    /// The vectors of work-item ids and sizes, and the pointers to them, by name. With each is the
    /// value that OpenCL C gives for a dimension past the third.
    pub past_third_dimension: HashMap<Rc<str>, u32>,
    order: BlockOrder<'a>,
}

impl Body<'_> {
    pub fn new(signature: Signature) -> Self {
        Self { signature: Some(signature), ..Self::default() }
    }

    pub fn is_open(&self) -> bool {
        self.signature.is_some()
    }
}

/// An instruction that has a result.
#[derive(Clone)]
pub struct Operation<'a> {
    pub op: Op,
    pub ty: Type,
    pub id: Id,
    pub operands: Operands<'a>,
}

impl<'a> Translator<'a> {
    /// Adds a line that has no result.
    pub fn statement(&mut self, text: String) {
        let body = &mut self.body;
        let lines = if body.deferred_depth > 0 || body.flow.block.is_none() {
            &mut body.prologue
        } else {
            &mut body.lines
        };
        lines.push(format!("  {text} ; Op{:?}\n", self.op));
    }

    /// Adds a line, and names its result unless that is void.
    pub fn emit(&mut self, ty: &Type, text: String) -> Value {
        let result = ty.constant(format!("%v{}", self.fresh_number()));
        self.statement(if ty.is_void() { text } else { format!("{} = {text}", result.text) });
        result
    }

    /// Runs `work` with its lines going to the entry block.
    pub fn in_prologue<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        self.body.deferred_depth += 1;
        let result = work(self);
        self.body.deferred_depth -= 1;
        result
    }

    pub fn value(&mut self, id: Id) -> Result<Value> {
        if let Some(value) = self.body.values.get(&id) {
            return Ok(value.clone());
        }
        let Some(deferred) = self.deferred.get(&id).cloned() else { return self.constant(id) };
        if self.body.deferred_depth > MAX_DEFERRED_DEPTH {
            refuse!("specialisations are nested more than {MAX_DEFERRED_DEPTH} deep");
        }
        let value = self.in_prologue(|this| match deferred {
            Deferred::Operation(op, ty, operands) => {
                this.compute(Operation { op, ty, id, operands })
            }
            Deferred::BuiltIn(ty, built_in) => this.built_in_variable(&ty, built_in),
        })?;
        self.body.values.insert(id, value.clone());
        Ok(value)
    }

    /// Reads the next operands as values.
    pub fn take<const N: usize>(&mut self, operands: &mut Operands) -> Result<[Value; N]> {
        let values = (0..N).map(|_| self.value(operands.word()?)).collect::<Result<Vec<_>>>()?;
        Ok(std::array::from_fn(|index| values[index].clone()))
    }

    pub fn take_rest(&mut self, operands: Operands) -> Result<Vec<Value>> {
        operands.0.iter().map(|&id| self.value(id)).collect()
    }

    /// The value with its type, as OpenCL C would pass it.
    pub fn pass_natively(&mut self, value: &Value) -> String {
        match value.ty.native() {
            native if native == value.ty.to_string() => value.to_string(),
            native => format!(
                "{native} {}",
                self.emit(&value.ty, format!("addrspacecast {value} to {native}")).text
            ),
        }
    }

    /// Casts a pointer that has the LLVM type `actual` to the type that `value` claims. This is the
    /// inverse of `pass_natively`.
    pub fn receive(&mut self, value: &Value, actual: &str) -> Value {
        if value.ty.to_string() == actual {
            return value.clone();
        }
        self.emit(&value.ty, format!("addrspacecast {actual} {} to {}", value.text, value.ty))
    }

    /// Closes the body, and returns its text.
    pub fn finish_body(&mut self) -> Result<String> {
        self.finish_flow()?;
        let body = std::mem::take(&mut self.body);
        let enter = body.flow.first_block.map(|first| format!("  br label %b{first}\n"));
        Ok(body.prologue.into_iter().chain(enter).chain(body.lines).collect())
    }

    fn in_function(&mut self, op: Op, mut operands: Operands<'a>) -> Result<()> {
        use Op::*;
        match op {
            FunctionEnd => self.end_function(),
            Label | Branch | BranchConditional | Switch | Return | ReturnValue | Unreachable
            | LoopMerge => self.control(op, operands),
            // These are only hints, and are dropped.
            SelectionMerge | LifetimeStart | LifetimeStop | AssumeTrueKHR => Ok(()),
            LoopControlINTEL | SubgroupBlockPrefetchINTEL => Ok(()),
            SubgroupBlockWriteINTEL => self.write_block(operands),
            Store | CopyMemory | CopyMemorySized => self.write_memory(op, operands),
            AtomicStore | AtomicFlagClear => self.atomic_store(op, operands),
            ControlBarrier | MemoryBarrier | GroupWaitEvents => self.synchronize(op, operands),
            ImageWrite => self.write_image(operands),
            CommitReadPipe | CommitWritePipe | GroupCommitReadPipe | GroupCommitWritePipe => {
                self.pipe_operation(op, &Type::new(TypeKind::Void), operands).map(drop)
            }
            RetainEvent | ReleaseEvent | SetUserEventStatus | CaptureEventProfilingInfo => {
                self.enqueue_operation(op, &Type::new(TypeKind::Void), operands).map(drop)
            }
            _ => {
                let (ty, id) = (self.type_of(operands.word()?)?, operands.word()?);
                let value = self.compute(Operation { op, ty: ty.clone(), id, operands })?;
                if value.ty.to_string() != ty.to_string() {
                    refuse!("it gives {}, not {ty}", value.ty);
                }
                self.body.values.insert(id, value.retyped(&ty));
                Ok(())
            }
        }
    }

    fn compute(&mut self, instruction: Operation<'a>) -> Result<Value> {
        use Op::*;
        let Operation { op, ref ty, id, mut operands } = instruction;
        // The opcodes of one family are mostly adjacent.
        let within = |first: Op, last: Op| (first as u32..=last as u32).contains(&(op as u32));
        match op {
            FunctionParameter => self.add_parameter(ty.clone(), id),
            Undef => Ok(ty.constant("undef")),
            CopyObject | ExpectKHR => self.value(operands.word()?),
            Phi => Ok(self.phi(ty, operands)),
            FunctionCall => self.call_function(ty, operands),
            ExtInst => self.extended_instruction(instruction),
            Variable
            | Load
            | SizeOf
            | GenericPtrMemSemantics
            | PtrEqual
            | PtrNotEqual
            | PtrDiff => self.memory(instruction),
            AccessChain | InBoundsAccessChain | PtrAccessChain | InBoundsPtrAccessChain => {
                self.memory(instruction)
            }
            CopyLogical => self.composite_operation(instruction),
            _ if within(VectorExtractDynamic, CompositeInsert) => {
                self.composite_operation(instruction)
            }
            _ if within(SampledImage, ImageQuerySamples) => self.image_operation(instruction),
            _ if within(ConvertFToU, Bitcast) => self.conversion(instruction),
            AtomicFlagTestAndSet | AtomicFAddEXT | AtomicFMinEXT | AtomicFMaxEXT => {
                self.atomic(instruction)
            }
            _ if within(AtomicLoad, AtomicXor) => self.atomic(instruction),
            GroupNonUniformRotateKHR => self.group_operation(instruction),
            _ if within(GroupAsyncCopy, GroupSMax) => self.group_operation(instruction),
            _ if within(GroupNonUniformElect, GroupNonUniformLogicalXor) => {
                self.group_operation(instruction)
            }
            _ if within(GroupIMulKHR, GroupLogicalXorKHR) => self.group_operation(instruction),
            _ if within(SubgroupShuffleINTEL, SubgroupShuffleXorINTEL) => {
                self.intel_shuffle(instruction)
            }
            SubgroupBlockReadINTEL => self.read_block(ty, operands),
            _ if within(SDot, SUDotAccSat) => self.integer_dot(instruction),
            _ if within(ReadPipe, GroupCommitWritePipe) => self.pipe_operation(op, ty, operands),
            _ if within(EnqueueMarker, BuildNDRange) => self.enqueue_operation(op, ty, operands),
            ReadClockKHR => {
                let [scope] = self.take(&mut operands)?;
                self.read_clock(ty, &scope)
            }
            _ => self.arithmetic(instruction),
        }
    }
}
