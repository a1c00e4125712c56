//! SPIR-V's types and values, each with its spelling in LLVM IR.
//!
//! Every pointer in SPIR-V has 64 bits, but AMDGPU's private and local pointers have 32. So those
//! two kinds become flat pointers, which keeps the layout of structures. LLVM's optimiser later
//! recovers their address spaces.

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
    kind: TypeKind,
    llvm: String,
    nesting: usize,
}

pub enum TypeKind {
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
    Image(ImageType),
    Sampler,
    SampledImage(Type),
    Event,
    Pipe(AccessQualifier),
    Queue,
    /// A device event or a reservation.
    Handle,
    /// A function type, or a structure that is only pointed to.
    Opaque,
}

#[derive(Clone, Copy)]
pub struct ImageType {
    pub dim: Dim,
    pub is_depth: bool,
    pub is_array: bool,
    pub access: AccessQualifier,
}

impl ImageType {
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
    /// A type with a given spelling. Arrays and structures are spelled by a name, so that nesting
    /// does not multiply the text.
    fn named(kind: TypeKind, llvm: String) -> Self {
        let nesting = match &kind {
            TypeKind::Array(element, _) => element.0.nesting + 1,
            TypeKind::Struct { members, .. } => {
                members.iter().map(|member| member.0.nesting + 1).max().unwrap_or(1)
            }
            _ => 0,
        };
        Self(Rc::new(Definition { kind, llvm, nesting }))
    }

    pub fn new(kind: TypeKind) -> Self {
        let llvm = kind.spell();
        Self::named(kind, llvm)
    }

    pub fn int(bits: u32) -> Self {
        Self::new(TypeKind::Int(bits))
    }

    pub fn kind(&self) -> &TypeKind {
        &self.0.kind
    }

    /// A vector's element, or else the type itself.
    pub fn scalar(&self) -> &Type {
        if let TypeKind::Vector(element, _) = self.kind() { element } else { self }
    }

    pub fn lanes(&self) -> u32 {
        if let TypeKind::Vector(_, lanes) = self.kind() { *lanes } else { 1 }
    }

    pub fn with_lanes(&self, lanes: u32) -> Type {
        if lanes == 1 {
            self.scalar().clone()
        } else {
            Self::new(TypeKind::Vector(self.scalar().clone(), lanes))
        }
    }

    /// The width of a number, or of each lane.
    pub fn bits(&self) -> Result<u32> {
        match self.scalar().kind() {
            TypeKind::Int(bits) | TypeKind::Float(bits) => Ok(*bits),
            TypeKind::Bool => Ok(1),
            _ => refuse!("a number is needed, not {self}"),
        }
    }

    pub fn is_float(&self) -> bool {
        matches!(self.scalar().kind(), TypeKind::Float(_))
    }

    pub fn is_void(&self) -> bool {
        matches!(self.kind(), TypeKind::Void)
    }

    pub fn pointer(&self) -> Result<(StorageClass, Id)> {
        let TypeKind::Pointer(class, pointee) = self.kind() else {
            refuse!("a pointer is needed, not {self}")
        };
        Ok((*class, *pointee))
    }

    pub fn is_pointer(&self) -> bool {
        matches!(self.kind(), TypeKind::Pointer(..))
    }

    /// The type of a composite's part.
    pub fn member(&self, index: u64) -> Result<Type> {
        match self.kind() {
            TypeKind::Vector(element, _) | TypeKind::Array(element, _) => Ok(element.clone()),
            TypeKind::Struct { members, .. } if index < members.len() as u64 => {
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
            TypeKind::Float(16) => "half",
            TypeKind::Float(32) => "float",
            TypeKind::Float(_) => "double",
            TypeKind::Int(8) => "char",
            TypeKind::Int(16) => "short",
            TypeKind::Int(32) => "int",
            TypeKind::Int(_) => "long",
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

impl TypeKind {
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
            Self::Pointer(StorageClass::CrossWorkgroup, _)
            | Self::Pipe(_)
            | Self::Queue
            | Self::Handle => pointer_in(1),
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
        match (self.ty.kind(), &*self.text) {
            (TypeKind::Int(_), "zeroinitializer") => Some(0),
            (TypeKind::Int(_), text) => text.parse().ok(),
            _ => None,
        }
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
        let ty = if matches!(kind, TypeKind::Array(..) | TypeKind::Struct { .. }) {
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

    fn read_kind(&mut self, op: Op, id: Id, operands: &mut Operands) -> Result<TypeKind> {
        Ok(match op {
            Op::TypeVoid => TypeKind::Void,
            Op::TypeBool => TypeKind::Bool,
            Op::TypeInt | Op::TypeFloat => match (op, operands.word()?) {
                (Op::TypeInt, bits @ (8 | 16 | 32 | 64)) => TypeKind::Int(bits),
                (Op::TypeFloat, bits @ (16 | 32 | 64)) => TypeKind::Float(bits),
                (_, bits) => refuse!("no such type has {bits} bits"),
            },
            Op::TypeVector => match (self.type_of(operands.word()?)?, operands.word()?) {
                (element, lanes @ (2 | 3 | 4 | 8 | 16))
                    if element.lanes() == 1 && element.bits().is_ok() =>
                {
                    TypeKind::Vector(element, lanes)
                }
                (element, lanes) => refuse!("no vector has {lanes} of {element}"),
            },
            Op::TypeArray => {
                let element = self.type_of(operands.word()?)?;
                let Some(length) = self.constant(operands.word()?)?.number() else {
                    refuse!("the length is not known")
                };
                TypeKind::Array(element, length)
            }
            Op::TypeStruct => TypeKind::Struct {
                members: operands
                    .0
                    .iter()
                    .map(|&member| self.type_of(member))
                    .collect::<Result<_>>()?,
                packed: self.decoration(id, Decoration::CPacked).is_some(),
            },
            Op::TypePointer => {
                TypeKind::Pointer(operands.enumerant(StorageClass::from_u32)?, operands.word()?)
            }
            Op::TypeForwardPointer => {
                TypeKind::Pointer(operands.enumerant(StorageClass::from_u32)?, 0)
            }
            Op::TypeImage => {
                let &[_, dim, depth, arrayed, 0, _, _, access] = operands.0 else {
                    refuse!("an image needs an access qualifier, and cannot be multisampled");
                };
                let dim = Operands(&[dim]).enumerant(Dim::from_u32)?;
                if !matches!(dim, Dim::Dim1D | Dim::Dim2D | Dim::Dim3D | Dim::DimBuffer) {
                    refuse!("OpenCL has no {dim:?} image");
                }
                let access = Operands(&[access]).enumerant(AccessQualifier::from_u32)?;
                TypeKind::Image(ImageType {
                    dim,
                    is_depth: depth == 1,
                    is_array: arrayed == 1,
                    access,
                })
            }
            Op::TypeSampler => TypeKind::Sampler,
            Op::TypeSampledImage => TypeKind::SampledImage(self.type_of(operands.word()?)?),
            Op::TypeEvent => TypeKind::Event,
            Op::TypePipe => TypeKind::Pipe(operands.enumerant(AccessQualifier::from_u32)?),
            Op::TypeQueue => TypeKind::Queue,
            Op::TypeDeviceEvent | Op::TypeReserveId => TypeKind::Handle,
            Op::TypeFunction | Op::TypeOpaque => TypeKind::Opaque,
            _ => refuse!("the device has no such type"),
        })
    }
}
