//! Functions, and the wrappers through which kernels are launched and other objects are linked.
//!
//! Each function of the module becomes an internal one that takes flat pointers. A kernel, an
//! export or an import also gets a wrapper, whose parameters have the types that OpenCL C would
//! give them. Those are called the *native* types here.

use std::collections::HashSet;

use spirv::{
    AccessQualifier, Decoration, ExecutionMode, FunctionControl,
    FunctionParameterAttribute as Attribute,
};
use spirv::{LinkageType, Op, StorageClass};

use crate::Result;
use crate::body::Body;
use crate::module::{Translator, quoted};
use crate::types::{Type, TypeKind, Value, address_space, list, pointer_in};
use crate::words::{self, Id, Operands};

const DEFAULT_MAX_WORK_GROUP_SIZE: u64 = 256;

pub struct Signature {
    id: Id,
    result: Type,
    control: FunctionControl,
    parameters: Vec<(Id, Value)>,
}

pub fn function_name(id: Id) -> String {
    format!("@spirv.{id}")
}

fn access_name(access: AccessQualifier) -> &'static str {
    match access {
        AccessQualifier::ReadOnly => "read_only",
        AccessQualifier::WriteOnly => "write_only",
        AccessQualifier::ReadWrite => "read_write",
    }
}

/// Whether the module was built at `-O0`. Clang then marks every function `DontInline`, even a
/// kernel, and nothing else has a reason to mark a kernel so.
pub fn is_unoptimised(module: &[u32]) -> Result<bool> {
    let (mut kernels, mut found) = (HashSet::new(), false);
    words::for_each_instruction(module, |op, operands| {
        match (op, operands.0) {
            (Op::EntryPoint, &[_, kernel, ..]) => {
                kernels.insert(kernel);
            }
            (Op::Function, &[_, id, control, ..]) if kernels.contains(&id) => {
                found |= FunctionControl::from_bits_truncate(control)
                    .contains(FunctionControl::DONT_INLINE);
            }
            _ => {}
        }
        Ok(())
    })?;
    Ok(found)
}

impl Translator<'_> {
    pub fn begin_function(&mut self, mut operands: Operands) -> Result<()> {
        let (result, id) = (self.type_of(operands.word()?)?, operands.word()?);
        let control = FunctionControl::from_bits_truncate(operands.word()?);
        self.body = Body::new(Signature { id, result, control, parameters: Vec::new() });
        Ok(())
    }

    pub fn add_parameter(&mut self, ty: Type, id: Id) -> Result<Value> {
        let given = ty.constant(format!("%p{id}"));
        if let Some(signature) = &mut self.body.signature {
            signature.parameters.push((id, given.clone()));
        }
        if !self.has_attribute(id, Attribute::ByVal) {
            return Ok(given);
        }
        let content = self.pointee(&ty)?;
        let copy = self.allocate(&ty, &self.alignment(id)?)?;
        self.statement(format!(
            "call void @llvm.memcpy({copy}, {given}, i64 {}, i1 false)",
            content.size()
        ));
        Ok(copy)
    }

    fn has_attribute(&self, parameter: Id, attribute: Attribute) -> bool {
        self.decorations(parameter, Decoration::FuncParamAttr)
            .any(|operands| operands.0 == [attribute as u32])
    }

    pub fn end_function(&mut self) -> Result<()> {
        let Some(signature) = self.body.signature.take() else { refuse!("no function is open") };
        if self.intrinsic(signature.id)?.is_some() {
            return self.finish_body().map(drop);
        }
        let linkage = self.linkage(signature.id)?;
        let kernel_names = self.entry_points.remove(&signature.id).unwrap_or_default();
        if let Some((name, LinkageType::Import)) = &linkage {
            self.import(&signature, name);
        }
        // Khronos's translator makes the entry point a wrapper, and exports the body under the
        // kernel's name.
        let is_kernel = !kernel_names.is_empty()
            || linkage.as_ref().is_some_and(|(name, _)| self.kernel_names.contains(name));
        let inlining = match signature.control {
            control if is_kernel || control.contains(FunctionControl::INLINE) => "alwaysinline",
            control if control.contains(FunctionControl::DONT_INLINE) && self.heeds_dont_inline => {
                "noinline"
            }
            _ => "",
        };
        let parameters = list(signature.parameters.iter().map(|(_, value)| value));
        let head =
            format!("internal {} {}({parameters})", signature.result, function_name(signature.id));
        let body = self.finish_body()?;
        self.declare(format!("define {head} convergent nounwind {inlining} {{\n{body}}}"));

        for name in &kernel_names {
            self.define_kernel(&signature, name)?;
        }
        // The kernel itself has the name, so its body is exported under the name that Clang uses to
        // call a kernel from another.
        let rename = |name| {
            if self.kernel_names.contains(&name) {
                format!("__clang_ocl_kern_imp_{name}")
            } else {
                name
            }
        };
        match linkage.map(|(name, kind)| (rename(name), kind)) {
            Some((name, LinkageType::Export)) => self.export(&signature, &name, "hidden"),
            Some((name, LinkageType::LinkOnceODR)) => {
                self.export(&signature, &name, "weak_odr hidden")
            }
            _ => Ok(()),
        }
    }

    /// A parameter's or a result's type as OpenCL C passes it, and how a narrow integer is widened.
    fn native(&self, id: Id, ty: &Type) -> (String, &'static str) {
        let is_narrow = matches!(ty.kind(), TypeKind::Int(8 | 16) | TypeKind::Bool);
        let extension = [(Attribute::Zext, "zeroext"), (Attribute::Sext, "signext")]
            .into_iter()
            .find(|&(attribute, _)| is_narrow && self.has_attribute(id, attribute));
        (ty.native(), extension.map_or("", |(_, name)| name))
    }

    fn native_head(&self, signature: &Signature, name: &str) -> String {
        let parameters = signature.parameters.iter().map(|(id, value)| {
            let (ty, extension) = self.native(*id, &value.ty);
            format!("{ty} {extension} {}", value.text)
        });
        let (result, extension) = self.native(signature.id, &signature.result);
        format!("{extension} {result} @{}({})", quoted(name), list(parameters))
    }

    /// Fills the open body with a call of the function in another object.
    fn import(&mut self, signature: &Signature, name: &str) {
        if self.linked.insert(name.into()) {
            self.declare(format!(
                "declare {} convergent nounwind",
                self.native_head(signature, name)
            ));
        }
        let arguments: Vec<_> =
            signature.parameters.iter().map(|(_, value)| self.pass_natively(value)).collect();
        let call =
            format!("call {} @{}({})", signature.result.native(), quoted(name), list(arguments));
        let result = self.emit(&signature.result, call);
        let result = self.receive(&result, &signature.result.native());
        self.statement(if result.ty.is_void() {
            "ret void".into()
        } else {
            format!("ret {result}")
        });
    }

    fn export(&mut self, signature: &Signature, name: &str, linkage: &str) -> Result<()> {
        self.linked.insert(name.into());
        let arguments: Vec<_> = signature
            .parameters
            .iter()
            .map(|(_, value)| self.receive(value, &value.ty.native()))
            .collect();
        let body = self.forward(signature, &arguments)?;
        self.declare(format!(
            "define {linkage} {} convergent nounwind {{\n{body}}}",
            self.native_head(signature, name)
        ));
        Ok(())
    }

    /// Ends a wrapper's body with a call of the function.
    fn forward(&mut self, signature: &Signature, arguments: &[Value]) -> Result<String> {
        let call = format!(
            "call {} {}({})",
            signature.result,
            function_name(signature.id),
            list(arguments)
        );
        let result = self.emit(&signature.result, call);
        let result = if result.ty.is_void() { "void".into() } else { self.pass_natively(&result) };
        self.statement(format!("ret {result}"));
        self.finish_body()
    }

    fn define_kernel(&mut self, signature: &Signature, name: &str) -> Result<()> {
        let (mut parameters, mut arguments, mut descriptions) =
            (Vec::new(), Vec::new(), Vec::new());
        for &(id, ref value) in &signature.parameters {
            let has = |attribute| self.has_attribute(id, attribute);
            let (ty, attributes) = if has(Attribute::ByVal) {
                (
                    pointer_in(4),
                    format!(
                        "byref({}) {}",
                        self.pointee(&value.ty)?,
                        self.alignment(id)?.replace(',', "")
                    ),
                )
            } else if let Ok((class, _)) = value.ty.pointer() {
                // The runtime aligns a local memory argument by this. The pointee's type alone may
                // ask for too little.
                let alignment = if class == StorageClass::Workgroup {
                    self.local_alignment(id, value)?
                } else {
                    String::new()
                };
                (
                    value.ty.native(),
                    format!("{alignment} {}", if has(Attribute::NoAlias) { "noalias" } else { "" }),
                )
            } else {
                (value.ty.to_string(), String::new())
            };
            parameters.push(format!("{ty} {attributes} {}", value.text));
            descriptions.push(self.describe_argument(id, &value.ty)?);
            arguments.push(self.receive(value, &ty));
        }
        let kinds = ["addr_space", "access_qual", "type", "base_type", "type_qual", "name"]
            .into_iter()
            .enumerate();
        let metadata: String = kinds
            .map(|(index, kind)| {
                format!(
                    " !kernel_arg_{kind} !{{{}}}",
                    list(descriptions.iter().map(|all| &all[index]))
                )
            })
            .collect();
        let (modes, body) =
            (self.execution_modes(signature.id)?, self.forward(signature, &arguments)?);
        let head = format!("protected amdgpu_kernel void @{}({})", quoted(name), list(parameters));
        self.declare(format!("define {head} convergent nounwind {modes}{metadata} {{\n{body}}}"));
        Ok(())
    }

    fn local_alignment(&self, id: Id, pointer: &Value) -> Result<String> {
        let stated = self.alignment(id)?.replace(',', "");
        let content = self.pointee(&pointer.ty)?;
        let natural = content
            .bits()
            .map_or(128, |bits| bits.div_ceil(8) * content.lanes().next_power_of_two())
            .max(16);
        Ok(if stated.is_empty() { format!("align {natural}") } else { stated })
    }

    /// An argument's entry in each of the `kernel_arg_` lists.
    fn describe_argument(&self, id: Id, ty: &Type) -> Result<[String; 6]> {
        let has = |attribute| self.has_attribute(id, attribute);
        let name_of = |id: Id, ty: &Type| match ty.kind() {
            TypeKind::Struct { .. } | TypeKind::Opaque => {
                self.names.get(&id).map_or("struct".into(), |name| name.replace('.', " "))
            }
            _ => ty.opencl_name(true),
        };
        let (space, access, type_name) = match ty.kind() {
            TypeKind::Pointer(_, content) if has(Attribute::ByVal) => {
                (0, "none", name_of(*content, &self.type_of(*content)?))
            }
            TypeKind::Pointer(class, content) => {
                // The metadata numbers constant memory as SPIR does.
                let space =
                    if *class == StorageClass::UniformConstant { 2 } else { address_space(*class) };
                (space, "none", name_of(*content, &self.type_of(*content)?) + "*")
            }
            TypeKind::Image(image) => (1, access_name(image.access), image.name() + "_t"),
            TypeKind::Pipe(access) => (1, access_name(*access), "void".into()),
            TypeKind::Queue => (0, "none", "queue_t".into()),
            TypeKind::Sampler => (0, "none", "sampler_t".into()),
            _ => (0, "none", name_of(0, ty)),
        };
        let is_volatile = self.decoration(id, Decoration::Volatile).is_some();
        let qualifiers = [
            (has(Attribute::NoWrite), "const"),
            (has(Attribute::NoAlias), "restrict"),
            (is_volatile, "volatile"),
            (matches!(ty.kind(), TypeKind::Pipe(_)), "pipe"),
        ];
        let qualifiers: Vec<_> = qualifiers
            .iter()
            .filter(|(holds, _)| *holds && space != 0)
            .map(|(_, word)| *word)
            .collect();
        let name = self.names.get(&id).map_or("", String::as_str);
        let [access, type_name, qualifiers, name] =
            [access, &type_name, &qualifiers.join(" "), name]
                .map(|text| format!("!{}", quoted(text)));
        Ok([format!("i32 {space}"), access, type_name.clone(), type_name, qualifiers, name])
    }

    /// The attributes, and then the metadata, that say how a kernel may be launched.
    fn execution_modes(&self, kernel: Id) -> Result<String> {
        let sizes = |literal, by_id| -> Result<Option<Vec<u64>>> {
            let number = |&id: &Id| Ok(self.constant(id)?.number().unwrap_or_default());
            match (self.modes.get(&(kernel, literal)), self.modes.get(&(kernel, by_id))) {
                (Some(sizes), _) => Ok(Some(sizes.0.iter().map(|&size| size.into()).collect())),
                (None, ids) => ids.map(|ids| ids.0.iter().map(number).collect()).transpose(),
            }
        };
        let required = sizes(ExecutionMode::LocalSize, ExecutionMode::LocalSizeId)?;
        let hint = sizes(ExecutionMode::LocalSizeHint, ExecutionMode::LocalSizeHintId)?;
        let total = required
            .as_ref()
            .map(|sizes| sizes.iter().fold(1, |total: u64, &size| total.saturating_mul(size)));
        let (least, most) = total.map_or((1, DEFAULT_MAX_WORK_GROUP_SIZE), |total| (total, total));
        let uniform = self.options.uniform_work_groups;
        let mut text = format!(
            "\"amdgpu-flat-work-group-size\"=\"{least},{most}\" \
             \"uniform-work-group-size\"=\"{uniform}\""
        );
        if !self.may_contract {
            text += &format!(" \"{}\"", crate::CONTRACTION_OFF);
        }
        let size = self.modes.get(&(kernel, ExecutionMode::SubgroupSize));
        let size = size.map(|operands| operands.0.iter().map(|&size| size.into()).collect());
        let count =
            sizes(ExecutionMode::SubgroupsPerWorkgroup, ExecutionMode::SubgroupsPerWorkgroupId)?;
        for (name, sizes) in [
            ("reqd_work_group_size", required),
            ("work_group_size_hint", hint),
            (crate::SUB_GROUP_SIZE, size),
            (crate::SUB_GROUP_COUNT, count),
        ] {
            if let Some(sizes) = sizes {
                let sizes = list(sizes.iter().map(|size| format!("i32 {size}")));
                text += &format!(" !{name} !{{{sizes}}}");
            }
        }
        if let Some(&[hint]) =
            self.modes.get(&(kernel, ExecutionMode::VecTypeHint)).map(|operands| operands.0)
        {
            let scalar = Type::new(match hint & 0xffff {
                code @ 0..=3 => TypeKind::Int(8 << code),
                code => TypeKind::Float(16 << (code - 4).min(2)),
            });
            text += &format!(
                " !vec_type_hint !{{{} undef, i32 1}}",
                scalar.with_lanes((hint >> 16).clamp(1, 16))
            );
        }
        Ok(text)
    }
}
