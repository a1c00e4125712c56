//! Instructions that become calls into the built-in library, and the mangling of its names.

mod atomics;
mod enqueue;
mod groups;
mod images;
mod intel;
mod opencl_std;
mod pipes;
mod work_items;

use spirv::{AccessQualifier, Scope, StorageClass};

use crate::Result;
use crate::module::Translator;
use crate::types::{Type, TypeKind, Value, address_space, list};

/// A value, with what OpenCL C's overloads know about it and SPIR-V's types do not.
#[derive(Clone)]
pub struct BuiltinArgument {
    value: Value,
    signed: bool,
    points_to_const: bool,
    /// What a pointer is taken to point to, whatever its own type says.
    pointee: Option<Type>,
    enumeration: Option<&'static str>,
}

impl BuiltinArgument {
    pub fn new(value: &Value, signed: bool) -> Self {
        Self {
            value: value.clone(),
            signed,
            points_to_const: false,
            pointee: None,
            enumeration: None,
        }
    }

    fn uint(number: u32) -> Self {
        Self::new(&Value::int32(number), false)
    }

    fn enumerator(enumeration: &'static str, number: u32) -> Self {
        Self { enumeration: Some(enumeration), ..Self::uint(number) }
    }

    fn pointer_to_const(pointer: &Value) -> Self {
        Self { points_to_const: true, ..Self::new(pointer, true) }
    }
}

pub fn rounding_suffix(mode: u32) -> Result<&'static str> {
    let Some(suffix) = ["_rte", "_rtz", "_rtp", "_rtn"].get(mode as usize) else {
        refuse!("{mode} is no rounding mode")
    };
    Ok(suffix)
}

impl Translator<'_> {
    /// Declares a built-in function, and returns the text of a call without emitting it.
    fn spell_call(
        &mut self,
        name: &str,
        result: &Type,
        arguments: &[BuiltinArgument],
    ) -> Result<String> {
        let mut mangled =
            format!("_Z{}{name}{}", name.len(), if arguments.is_empty() { "v" } else { "" });
        let mut seen = Vec::new();
        for argument in arguments {
            mangled += &substitute(&self.mangle(argument)?, &mut seen);
        }
        let types = list(arguments.iter().map(|argument| argument.value.ty.native()));
        self.library.insert(
            mangled.clone(),
            format!("declare {result} @{mangled}({types}) convergent nounwind"),
        );
        let values: Vec<_> =
            arguments.iter().map(|argument| self.pass_natively(&argument.value)).collect();
        Ok(format!("call {result} @{mangled}({})", list(values)))
    }

    pub fn call_builtin(
        &mut self,
        name: &str,
        result: &Type,
        arguments: &[BuiltinArgument],
    ) -> Result<Value> {
        let call = self.spell_call(name, result, arguments)?;
        Ok(self.emit(result, call))
    }

    /// Calls a function of the library by its symbol, with the arguments as they are.
    fn call_symbol(&mut self, symbol: &str, result: &Type, arguments: &[Value]) -> Value {
        let types = list(arguments.iter().map(|argument| &argument.ty));
        let declaration = format!("declare {result} @{symbol}({types}) convergent nounwind");
        self.library.insert(symbol.into(), declaration);
        self.emit(result, format!("call {result} @{symbol}({})", list(arguments)))
    }

    pub fn read_clock(&mut self, result: &Type, scope: &Value) -> Result<Value> {
        let scope = match atomics::scope_of(scope) {
            Scope::Subgroup => "sub_group",
            Scope::Workgroup => "work_group",
            _ => "device",
        };
        let halves = if result.lanes() == 2 { "hilo_" } else { "" };
        self.call_builtin(&format!("clock_read_{halves}{scope}"), result, &[])
    }

    /// A type's mangled name in layers, outermost first: `P`, `U3AS1K`, `Dv4_`, `f`.
    fn mangle(&self, argument: &BuiltinArgument) -> Result<Vec<String>> {
        let named = |name: &str| format!("{}{name}", name.len());
        if let Some(enumeration) = argument.enumeration {
            return Ok(vec![named(enumeration)]);
        }
        let (mut ty, mut layers) = (argument.value.ty.clone(), Vec::new());
        if let Ok((class, _)) = ty.pointer() {
            let space = if class == StorageClass::Generic {
                String::new()
            } else {
                format!("U3AS{}", address_space(class))
            };
            let qualifiers = space + if argument.points_to_const { "K" } else { "" };
            layers.extend(["P".into(), qualifiers].into_iter().filter(|layer| !layer.is_empty()));
            ty = argument.pointee.clone().map_or_else(|| self.pointee(&ty), Ok)?;
        }
        if ty.lanes() > 1 {
            layers.push(format!("Dv{}_", ty.lanes()));
        }
        let integer = |letters: [&str; 2]| letters[usize::from(argument.signed)].into();
        layers.push(match ty.scalar().kind() {
            TypeKind::Int(8) => integer(["h", "c"]),
            TypeKind::Int(16) => integer(["t", "s"]),
            TypeKind::Int(32) => integer(["j", "i"]),
            TypeKind::Int(_) => integer(["m", "l"]),
            TypeKind::Float(16) => "Dh".into(),
            TypeKind::Float(32) => "f".into(),
            TypeKind::Float(_) => "d".into(),
            TypeKind::Sampler => named("ocl_sampler"),
            TypeKind::Event => named("ocl_event"),
            TypeKind::Image(image) => {
                let access = match image.access {
                    AccessQualifier::ReadOnly => "ro",
                    AccessQualifier::WriteOnly => "wo",
                    AccessQualifier::ReadWrite => "rw",
                };
                named(&format!("ocl_{}_{access}", image.name()))
            }
            _ => refuse!("no built-in function takes {ty}"),
        });
        Ok(layers)
    }
}

/// Applies the Itanium ABI's substitutions: a type that has appeared before is named by its
/// position in `seen`. Scalar types are always spelled out.
fn substitute(layers: &[String], seen: &mut Vec<String>) -> String {
    let whole = layers.concat();
    if layers.is_empty() || layers.len() == 1 && whole.len() <= 2 {
        return whole;
    }
    match seen.iter().position(|earlier| *earlier == whole) {
        Some(0) => "S_".into(),
        Some(place) => format!("S{}_", place - 1),
        None => {
            let inner = substitute(&layers[1..], seen);
            seen.push(whole);
            layers[0].clone() + &inner
        }
    }
}
