//! Types and values, as both languages see them.
//!
//! SPIR-V's pointers all have 64 bits, and AMDGPU's private and local ones have 32. So those two
//! are flat pointers here, which keeps the layout of structures. LLVM's optimiser finds their
//! address spaces again.

use std::fmt;
use std::rc::Rc;

use spirv::{AccessQualifier, Decoration, Dim, Op, StorageClass};

use crate::Result;
use crate::module::Translator;
use crate::words::{Id, Operands};

const MAX_NESTING: usize = 256;

#[derive(Clone)]
pub struct Type(Rc<Definition>);

struct Definition {
    kind: Kind,
    llvm: String,
    nesting: usize,
}

pub enum Kind {
    Void,
    Bool,
    Int(u32),
    Float(u32),
    Vector(Type, u32),
    Array(Type, u64),
    Struct {
        members: Vec<Type>,
        packed: bool,
    },
    /// The pointee may be defined later.
    Pointer(StorageClass, Id),
    Image(Image),
    Sampler,
    SampledImage(Type),
    Event,
    /// A function type, or a structure that is only pointed to.
    Opaque,
}

#[derive(Clone, Copy)]
pub struct Image {
    pub dim: Dim,
    pub is_depth: bool,
    pub is_array: bool,
    pub access: AccessQualifier,
}

impl Image {
    /// OpenCL C's name, without its `_t`.
    pub fn name(&self) -> String {
        let dim = match self.dim {
            Dim::Dim1D => "1d",
            Dim::Dim2D => "2d",
            Dim::Dim3D => "3d",
            _ => "1d_buffer",
        };
        format!(
            "image{dim}{}{}",
            if self.is_array { "_array" } else { "" },
            if self.is_depth { "_depth" } else { "" }
        )
    }
}

/// AMDGPU's address space for a storage class.
pub fn address_space(class: StorageClass) -> u32 {
    match class {
        StorageClass::CrossWorkgroup => 1,
        StorageClass::Workgroup => 3,
        StorageClass::UniformConstant => 4,
        StorageClass::Function | StorageClass::Input => 5,
        _ => 0,
    }
}

impl Type {
    /// An aggregate has a name, so that nesting does not multiply the text.
    fn named(kind: Kind, llvm: String) -> Self {
        let nesting = match &kind {
            Kind::Array(element, _) => element.0.nesting + 1,
            Kind::Struct { members, .. } => {
                members.iter().map(|member| member.0.nesting + 1).max().unwrap_or(1)
            }
            _ => 0,
        };
        Self(Rc::new(Definition { kind, llvm, nesting }))
    }

    pub fn new(kind: Kind) -> Self {
        let llvm = kind.spell();
        Self::named(kind, llvm)
    }

    pub fn int(bits: u32) -> Self {
        Self::new(Kind::Int(bits))
    }

    pub fn kind(&self) -> &Kind {
        &self.0.kind
    }

    /// A vector's element, or else the type itself.
    pub fn scalar(&self) -> &Type {
        if let Kind::Vector(element, _) = self.kind() { element } else { self }
    }

    pub fn lanes(&self) -> u32 {
        if let Kind::Vector(_, lanes) = self.kind() { *lanes } else { 1 }
    }

    pub fn with_lanes(&self, lanes: u32) -> Type {
        if lanes == 1 {
            self.scalar().clone()
        } else {
            Self::new(Kind::Vector(self.scalar().clone(), lanes))
        }
    }

    /// The width of a number, or of each lane.
    pub fn bits(&self) -> Result<u32> {
        match self.scalar().kind() {
            Kind::Int(bits) | Kind::Float(bits) => Ok(*bits),
            Kind::Bool => Ok(1),
            _ => refuse!("a number is needed, not {self}"),
        }
    }

    pub fn is_float(&self) -> bool {
        matches!(self.scalar().kind(), Kind::Float(_))
    }

    pub fn is_void(&self) -> bool {
        matches!(self.kind(), Kind::Void)
    }

    pub fn pointer(&self) -> Result<(StorageClass, Id)> {
        let Kind::Pointer(class, pointee) = self.kind() else {
            refuse!("a pointer is needed, not {self}")
        };
        Ok((*class, *pointee))
    }

    pub fn is_pointer(&self) -> bool {
        matches!(self.kind(), Kind::Pointer(..))
    }

    /// The type of a composite's part.
    pub fn member(&self, index: u64) -> Result<Type> {
        match self.kind() {
            Kind::Vector(element, _) | Kind::Array(element, _) => Ok(element.clone()),
            Kind::Struct { members, .. } if index < members.len() as u64 => {
                Ok(members[index as usize].clone())
            }
            _ => refuse!("{self} has no member {index}"),
        }
    }

    /// The type as OpenCL C passes it, with private and local pointers in their own address spaces.
    pub fn native(&self) -> String {
        self.pointer()
            .map_or_else(|_| self.to_string(), |(class, _)| pointer_in(address_space(class)))
    }

    /// A constant expression for the size in bytes.
    pub fn size(&self) -> String {
        format!("ptrtoint (ptr getelementptr ({self}, ptr null, i32 1) to i64)")
    }

    /// OpenCL C's name for a number or a vector.
    pub fn opencl_name(&self, signed: bool) -> String {
        let scalar = match self.scalar().kind() {
            Kind::Float(16) => "half",
            Kind::Float(32) => "float",
            Kind::Float(_) => "double",
            Kind::Int(8) => "char",
            Kind::Int(16) => "short",
            Kind::Int(32) => "int",
            Kind::Int(_) => "long",
            _ => return "void".into(),
        };
        let lanes = if self.lanes() > 1 { self.lanes().to_string() } else { String::new() };
        format!("{}{scalar}{lanes}", if signed || self.is_float() { "" } else { "u" })
    }

    pub fn constant(&self, text: impl ToString) -> Value {
        Value { ty: self.clone(), text: text.to_string().into() }
    }

    /// The same constant in every lane.
    pub fn splat(&self, scalar: impl fmt::Display) -> Value {
        if self.lanes() == 1 {
            self.constant(scalar)
        } else {
            self.constant(format!("splat ({} {scalar})", self.scalar()))
        }
    }
}

pub fn pointer_in(space: u32) -> String {
    if space == 0 { "ptr".into() } else { format!("ptr addrspace({space})") }
}

pub fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

impl Kind {
    fn spell(&self) -> String {
        match self {
            Self::Void => "void".into(),
            Self::Bool => "i1".into(),
            Self::Int(bits) => format!("i{bits}"),
            Self::Float(16) => "half".into(),
            Self::Float(32) => "float".into(),
            Self::Float(_) => "double".into(),
            Self::Vector(element, lanes) => format!("<{lanes} x {element}>"),
            Self::Array(element, length) => format!("[{length} x {element}]"),
            Self::Struct { members, packed: false } => format!("{{ {} }}", list(members)),
            Self::Struct { members, packed: true } => format!("<{{ {} }}>", list(members)),
            Self::Pointer(StorageClass::CrossWorkgroup, _) => pointer_in(1),
            Self::Pointer(StorageClass::UniformConstant, _) | Self::Image(_) | Self::Sampler => {
                pointer_in(4)
            }
            Self::Pointer(..) | Self::Event => pointer_in(0),
            Self::SampledImage(_) => format!("{{ {0}, {0} }}", pointer_in(4)),
            Self::Opaque => "{}".into(),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0.llvm)
    }
}

/// A register or a constant. It displays with its type, as LLVM wants most operands.
#[derive(Clone)]
pub struct Value {
    pub ty: Type,
    pub text: Rc<str>,
}

impl Value {
    pub fn int32(number: impl Into<i64>) -> Self {
        Type::int(32).constant(number.into())
    }

    /// Its value, if it is an integer constant.
    pub fn number(&self) -> Option<u64> {
        let is_integer = matches!(self.ty.kind(), Kind::Int(_));
        if &*self.text == "zeroinitializer" { Some(0) } else { self.text.parse().ok() }
            .filter(|_| is_integer)
    }

    pub fn retyped(&self, ty: &Type) -> Self {
        Self { ty: ty.clone(), text: self.text.clone() }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.ty, self.text)
    }
}

impl Translator<'_> {
    pub fn type_of(&self, id: Id) -> Result<Type> {
        let Some(ty) = self.types.get(&id) else { refuse!("%{id} is not a type") };
        Ok(ty.clone())
    }

    pub fn pointee(&self, pointer: &Type) -> Result<Type> {
        self.type_of(pointer.pointer()?.1)
    }

    pub fn define_type(&mut self, op: Op, mut operands: Operands) -> Result<()> {
        let id = operands.word()?;
        let kind = self.read_kind(op, id, &mut operands)?;
        let ty = if matches!(kind, Kind::Array(..) | Kind::Struct { .. }) {
            self.declare(format!("%t{id} = type {}", kind.spell()));
            Type::named(kind, format!("%t{id}"))
        } else {
            Type::new(kind)
        };
        if ty.0.nesting > MAX_NESTING {
            refuse!("types are nested more than {MAX_NESTING} deep");
        }
        self.types.insert(id, ty);
        Ok(())
    }

    fn read_kind(&mut self, op: Op, id: Id, operands: &mut Operands) -> Result<Kind> {
        Ok(match op {
            Op::TypeVoid => Kind::Void,
            Op::TypeBool => Kind::Bool,
            Op::TypeInt | Op::TypeFloat => match (op, operands.word()?) {
                (Op::TypeInt, bits @ (8 | 16 | 32 | 64)) => Kind::Int(bits),
                (Op::TypeFloat, bits @ (16 | 32 | 64)) => Kind::Float(bits),
                (_, bits) => refuse!("no such type has {bits} bits"),
            },
            Op::TypeVector => match (self.type_of(operands.word()?)?, operands.word()?) {
                (element, lanes @ (2 | 3 | 4 | 8 | 16))
                    if element.lanes() == 1 && element.bits().is_ok() =>
                {
                    Kind::Vector(element, lanes)
                }
                (element, lanes) => refuse!("no vector has {lanes} of {element}"),
            },
            Op::TypeArray => {
                let element = self.type_of(operands.word()?)?;
                let Some(length) = self.constant(operands.word()?)?.number() else {
                    refuse!("the length is not known")
                };
                Kind::Array(element, length)
            }
            Op::TypeStruct => Kind::Struct {
                members: operands
                    .0
                    .iter()
                    .map(|&member| self.type_of(member))
                    .collect::<Result<_>>()?,
                packed: self.decoration(id, Decoration::CPacked).is_some(),
            },
            Op::TypePointer => {
                Kind::Pointer(operands.enumerant(StorageClass::from_u32)?, operands.word()?)
            }
            Op::TypeForwardPointer => Kind::Pointer(operands.enumerant(StorageClass::from_u32)?, 0),
            Op::TypeImage => {
                let &[_, dim, depth, arrayed, 0, _, _, access] = operands.0 else {
                    refuse!("an image needs an access qualifier, and cannot be multisampled");
                };
                let dim = Operands(&[dim]).enumerant(Dim::from_u32)?;
                if !matches!(dim, Dim::Dim1D | Dim::Dim2D | Dim::Dim3D | Dim::DimBuffer) {
                    refuse!("OpenCL has no {dim:?} image");
                }
                let access = Operands(&[access]).enumerant(AccessQualifier::from_u32)?;
                Kind::Image(Image { dim, is_depth: depth == 1, is_array: arrayed == 1, access })
            }
            Op::TypeSampler => Kind::Sampler,
            Op::TypeSampledImage => Kind::SampledImage(self.type_of(operands.word()?)?),
            Op::TypeEvent => Kind::Event,
            Op::TypeFunction | Op::TypeOpaque => Kind::Opaque,
            _ => refuse!("the device has no such type"),
        })
    }
}
