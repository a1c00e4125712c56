//! Variables, addresses, loads and stores.

use spirv::{MemoryAccess, Op};

use super::Operation;
use crate::Result;
use crate::module::Translator;
use crate::types::{Type, TypeKind, Value, list};
use crate::words::Operands;

#[derive(Clone, Copy, Default)]
struct MemoryOperands {
    is_volatile: bool,
    alignment: Option<u32>,
}

impl MemoryOperands {
    fn read(operands: &mut Operands) -> Result<Option<Self>> {
        let Some(mask) = operands.optional().map(MemoryAccess::from_bits_truncate) else {
            return Ok(None);
        };
        let alignment =
            if mask.contains(MemoryAccess::ALIGNED) { Some(operands.word()?) } else { None };
        let scopes = MemoryAccess::ALIAS_SCOPE_INTEL_MASK | MemoryAccess::NO_ALIAS_INTEL_MASK;
        for _hint in mask & scopes {
            operands.word()?;
        }
        Ok(Some(Self {
            is_volatile: mask.contains(MemoryAccess::VOLATILE),
            alignment: alignment.filter(|&bytes| bytes > 0),
        }))
    }

    /// A load or a store, from its keyword and its operands.
    fn spell(self, keyword: &str, operands: String) -> String {
        let alignment = self.alignment.map_or(String::new(), |bytes| format!(", align {bytes}"));
        format!(
            "{keyword} {}{operands}{alignment}",
            if self.is_volatile { "volatile " } else { "" }
        )
    }
}

impl Translator<'_> {
    /// Makes a private variable for a pointer of this type.
    pub fn allocate(&mut self, pointer: &Type, alignment: &str) -> Result<Value> {
        let content = self.pointee(pointer)?;
        Ok(self.in_prologue(|this| {
            let private = this.emit(pointer, format!("alloca {content}{alignment}, addrspace(5)"));
            this.receive(&private, "ptr addrspace(5)")
        }))
    }

    pub(super) fn memory(
        &mut self,
        Operation { op, ty, id, mut operands }: Operation,
    ) -> Result<Value> {
        if op == Op::Variable {
            let variable = self.allocate(&ty, &self.alignment(id)?)?;
            if let Some(&initializer) = operands.0.get(1) {
                let initializer = self.value(initializer)?;
                self.statement(format!("store {initializer}, {variable}"));
            }
            return Ok(variable);
        }
        let [pointer] = self.take(&mut operands)?;
        let long = Type::int(64);
        Ok(match op {
            Op::Load => {
                let access = MemoryOperands::read(&mut operands)?.unwrap_or_default();
                let value = self.emit(&ty, access.spell("load", format!("{ty}, {pointer}")));
                if let Some(&number) = self.body.past_third_dimension.get(&pointer.text) {
                    self.body.past_third_dimension.insert(value.text.clone(), number);
                }
                value
            }
            Op::SizeOf => {
                self.resize(&long.constant(self.pointee(&pointer.ty)?.size()), &ty, false)?
            }
            Op::GenericPtrMemSemantics => {
                let is_local = self.is_in_segment(&pointer, "shared");
                self.emit(&ty, format!("select {is_local}, {ty} 256, {ty} 512"))
            }
            Op::PtrEqual | Op::PtrNotEqual => {
                let [other] = self.take(&mut operands)?;
                self.emit(
                    &ty,
                    format!(
                        "icmp {} {pointer}, {}",
                        if op == Op::PtrEqual { "eq" } else { "ne" },
                        other.text
                    ),
                )
            }
            Op::PtrDiff => {
                let [other] = self.take(&mut operands)?;
                let [to, from] = [&pointer, &other]
                    .map(|end| self.emit(&long, format!("ptrtoint {end} to i64")));
                let bytes = self.emit(&long, format!("sub {to}, {}", from.text));
                let elements = self
                    .emit(&long, format!("sdiv {bytes}, {}", self.pointee(&pointer.ty)?.size()));
                self.resize(&elements, &ty, true)?
            }
            _ => match self.take_rest(operands)? {
                // Zero indices change nothing. Using the pointer itself also lets `printf` see that
                // its format is a constant.
                indices if indices.iter().all(|index| index.number() == Some(0)) => pointer,
                indices => {
                    let (keywords, operands) = self.element_address(op, &pointer, &indices)?;
                    self.emit(&pointer.ty, format!("{keywords} {operands}"))
                }
            },
        })
    }

    /// Whether a flat pointer is to the `shared` or the `private` segment.
    pub fn is_in_segment(&mut self, pointer: &Value, segment: &str) -> Value {
        self.emit(
            &Type::new(TypeKind::Bool),
            format!("call i1 @llvm.amdgcn.is.{segment}({pointer})"),
        )
    }

    /// The keywords and the operands of the `getelementptr` for an access chain.
    pub fn element_address(
        &self,
        op: Op,
        base: &Value,
        indices: &[Value],
    ) -> Result<(&'static str, String)> {
        let content = self.pointee(&base.ty)?;
        let (first, inner) = match (op, indices) {
            (Op::PtrAccessChain | Op::InBoundsPtrAccessChain, [first, inner @ ..]) => {
                (first.clone(), inner)
            }
            _ => (Value::int32(0), indices),
        };
        let (mut steps, mut ty) = (vec![first], content.clone());
        for index in inner {
            let number = index.number().unwrap_or(u64::MAX);
            let is_member = matches!(ty.kind(), TypeKind::Struct { .. });
            ty = ty.member(number)?;
            steps.push(if is_member { Value::int32(number as u32) } else { index.clone() });
        }
        let is_in_bounds = matches!(op, Op::InBoundsAccessChain | Op::InBoundsPtrAccessChain);
        let keywords = if is_in_bounds { "getelementptr inbounds" } else { "getelementptr" };
        Ok((keywords, format!("{content}, {base}, {}", list(steps))))
    }

    pub(super) fn write_memory(&mut self, op: Op, mut operands: Operands) -> Result<()> {
        let [target, source] = self.take(&mut operands)?;
        let size = match op {
            Op::CopyMemorySized => Some(self.value(operands.word()?)?),
            Op::CopyMemory => Some(Type::int(64).constant(self.pointee(&target.ty)?.size())),
            _ => None,
        };
        let writing = MemoryOperands::read(&mut operands)?.unwrap_or_default();
        let Some(size) = size else {
            self.statement(writing.spell("store", format!("{source}, {target}")));
            return Ok(());
        };
        let reading = MemoryOperands::read(&mut operands)?.unwrap_or(writing);
        let [target, source] = [(target, writing), (source, reading)].map(|(pointer, access)| {
            format!("{} align {} {}", pointer.ty, access.alignment.unwrap_or(1), pointer.text)
        });
        let (size, is_volatile) = (
            self.resize(&size, &Type::int(64), false)?,
            writing.is_volatile || reading.is_volatile,
        );
        self.statement(format!(
            "call void @llvm.memcpy({target}, {source}, {size}, i1 {is_volatile})"
        ));
        Ok(())
    }
}
