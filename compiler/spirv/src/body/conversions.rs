//! Conversions between numbers and between pointers.

use std::cmp::Ordering;

use spirv::{Decoration, Op, StorageClass};

use super::Operation;
use crate::Result;
use crate::builtins::{BuiltinArgument, rounding_suffix};
use crate::module::Translator;
use crate::types::{Type, Value};

impl Translator<'_> {
    /// Makes an integer as wide as `ty`.
    pub fn resize(&mut self, value: &Value, ty: &Type, signed: bool) -> Result<Value> {
        let name = match value.ty.bits()?.cmp(&ty.bits()?) {
            Ordering::Equal => return Ok(value.clone()),
            Ordering::Greater => "trunc",
            Ordering::Less if signed => "sext",
            Ordering::Less => "zext",
        };
        Ok(self.cast(name, value, ty))
    }

    pub fn cast(&mut self, name: &str, value: &Value, ty: &Type) -> Value {
        self.emit(ty, format!("{name} {value} to {ty}"))
    }

    pub(super) fn conversion(
        &mut self,
        Operation { op, ty, id, mut operands }: Operation,
    ) -> Result<Value> {
        use Op::*;
        let [value] = self.take(&mut operands)?;
        let saturates = matches!(op, SatConvertSToU | SatConvertUToS)
            || self.decoration(id, Decoration::SaturatedConversion).is_some();
        let rounding = self
            .decoration(id, Decoration::FPRoundingMode)
            .map(|mut mode| rounding_suffix(mode.word()?))
            .transpose()?;
        if saturates || rounding.is_some() {
            let to_signed = matches!(op, ConvertFToS | SConvert | SatConvertUToS);
            let from_signed = matches!(op, ConvertSToF | SConvert | SatConvertSToU);
            let saturation = if saturates && !ty.is_float() { "_sat" } else { "" };
            let name = format!(
                "convert_{}{saturation}{}",
                ty.opencl_name(to_signed),
                rounding.unwrap_or_default()
            );
            return self.call_builtin(&name, &ty, &[BuiltinArgument::new(&value, from_signed)]);
        }
        let name = match op {
            UConvert | SConvert => return self.resize(&value, &ty, op == SConvert),
            ConvertFToU => "fptoui",
            ConvertFToS => "fptosi",
            ConvertSToF => "sitofp",
            ConvertUToF => "uitofp",
            ConvertPtrToU => "ptrtoint",
            ConvertUToPtr => "inttoptr",
            FConvert if value.ty.bits()? < ty.bits()? => "fpext",
            FConvert if value.ty.bits()? > ty.bits()? => "fptrunc",
            FConvert | Bitcast | PtrCastToGeneric | GenericCastToPtr => {
                return Ok(self.reinterpret(&value, &ty));
            }
            GenericCastToPtrExplicit => return self.checked_cast(&value, &ty),
            _ => refuse!("the device has no such conversion"),
        };
        Ok(self.cast(name, &value, &ty))
    }

    fn reinterpret(&mut self, value: &Value, ty: &Type) -> Value {
        let long = Type::int(64);
        match (value.ty.is_pointer(), ty.is_pointer()) {
            (true, true) => self.receive(&value.retyped(ty), &value.ty.to_string()),
            (false, false) => self.cast("bitcast", value, ty),
            (true, false) => {
                let bits = self.cast("ptrtoint", value, &long);
                self.cast("bitcast", &bits, ty)
            }
            (false, true) => {
                let bits = self.cast("bitcast", value, &long);
                self.cast("inttoptr", &bits, ty)
            }
        }
    }

    /// Casts a generic pointer to `ty`, or gives null if it points to another kind of memory.
    fn checked_cast(&mut self, pointer: &Value, ty: &Type) -> Result<Value> {
        let [local, private] =
            ["shared", "private"].map(|segment| self.is_in_segment(pointer, segment));
        let cast = self.reinterpret(pointer, ty);
        let choice = match ty.pointer()?.0 {
            StorageClass::Workgroup => format!("{local}, {cast}, {ty} null"),
            StorageClass::Function => format!("{private}, {cast}, {ty} null"),
            _ => format!(
                "{}, {ty} null, {cast}",
                self.emit(&local.ty, format!("or {local}, {}", private.text))
            ),
        };
        Ok(self.emit(ty, format!("select {choice}")))
    }
}
