//! The `OpenCL.std` instruction set. Nearly every instruction has the name of its function in
//! OpenCL C.

use spirv::{OpenclStd100Op as Std, StorageClass};

use super::{BuiltinArgument, rounding_suffix};
use crate::Result;
use crate::body::Operation;
use crate::module::Translator;
use crate::types::{Type, TypeKind, Value, list, pointer_in};
use crate::words::Operands;

impl Translator<'_> {
    pub fn extended_instruction(
        &mut self,
        Operation { ty, mut operands, .. }: Operation,
    ) -> Result<Value> {
        let (_set, op) = (operands.word()?, operands.enumerant(Std::from_u32)?);
        let spelled = format!("{op:?}");
        match op {
            Std::prefetch => return Ok(ty.constant("")),
            Std::printf => {
                let (arguments, signature) =
                    (self.take_rest(operands)?, format!("({}, ...)", pointer_in(4)));
                let Some((format, rest)) = arguments.split_first() else {
                    refuse!("printf has no format")
                };
                let format = self.receive(
                    &format
                        .retyped(&Type::new(TypeKind::Pointer(StorageClass::UniformConstant, 0))),
                    &format.ty.to_string(),
                );
                self.library.insert("printf".into(), format!("declare i32 @printf{signature}"));
                let arguments = list([&format].into_iter().chain(rest));
                return Ok(self.emit(&ty, format!("call i32 {signature} @printf({arguments})")));
            }
            _ if spelled.starts_with("vload") => return self.vector_load(&spelled, &ty, operands),
            _ if spelled.starts_with("vstore") => {
                return self.vector_store(&spelled, &ty, operands);
            }
            _ => {}
        }
        let name = match op {
            Std::fclamp => "clamp",
            Std::fmax_common => "max",
            Std::fmin_common => "min",
            _ => spelled.strip_prefix("s_").or(spelled.strip_prefix("u_")).unwrap_or(&spelled),
        };
        let values = self.take_rest(operands)?;
        let is_signed = |index| match op {
            Std::s_upsample => index == 0,
            Std::shuffle | Std::shuffle2 => index + 1 < values.len(),
            _ => op != Std::nan && !spelled.starts_with("u_"),
        };
        let arguments: Vec<_> = values
            .iter()
            .enumerate()
            .map(|(index, value)| BuiltinArgument::new(value, is_signed(index)))
            .collect();
        let call = self.spell_call(name, &ty, &arguments)?;
        let accuracy = if op == Std::sqrt { self.accuracy(&ty, 3.0) } else { String::new() };
        Ok(self.emit(&ty, call + &accuracy))
    }

    fn vector_load(&mut self, spelled: &str, ty: &Type, mut operands: Operands) -> Result<Value> {
        let [offset, pointer] = self.take(&mut operands)?;
        let arguments = [
            BuiltinArgument::new(&offset, false),
            BuiltinArgument {
                pointee: element(spelled, ty),
                ..BuiltinArgument::pointer_to_const(&pointer)
            },
        ];
        self.call_builtin(&with_lanes(spelled, ty), ty, &arguments)
    }

    fn vector_store(
        &mut self,
        spelled: &str,
        void: &Type,
        mut operands: Operands,
    ) -> Result<Value> {
        let [data, offset, pointer] = self.take(&mut operands)?;
        let name = match spelled.strip_suffix("_r") {
            Some(stem) => with_lanes(stem, &data.ty) + rounding_suffix(operands.word()?)?,
            None => with_lanes(spelled, &data.ty),
        };
        self.call_builtin(
            &name,
            void,
            &[
                BuiltinArgument::new(&data, true),
                BuiltinArgument::new(&offset, false),
                BuiltinArgument {
                    pointee: element(spelled, &data.ty),
                    ..BuiltinArgument::new(&pointer, true)
                },
            ],
        )
    }
}

/// The type of the elements in memory. The pointer's own type cannot be trusted, since Clang 22 may
/// pass a pointer to a whole array.
fn element(spelled: &str, data: &Type) -> Option<Type> {
    Some(if spelled.contains("half") {
        Type::new(TypeKind::Float(16))
    } else {
        data.scalar().clone()
    })
}

/// `vload4` for `vloadn`.
fn with_lanes(spelled: &str, ty: &Type) -> String {
    match (spelled.strip_suffix('n').unwrap_or(spelled), ty.lanes()) {
        (stem, 1) => stem.replace("a_half", "_half"),
        (stem, lanes) => format!("{stem}{lanes}"),
    }
}
