//! Constants, and their specialisation.

use spirv::{Decoration, Op};

use crate::Result;
use crate::body::{integer_comparison, integer_operation};
use crate::module::{Deferred, Translator};
use crate::types::{Type, TypeKind, Value, list};
use crate::words::{Id, Operands};

/// The limit on one constant's text. Shared parts are spelled out in full, so the text could double
/// at each level of nesting.
const MAX_TEXT: usize = 64 << 20;

impl<'a> Translator<'a> {
    pub fn constant(&self, id: Id) -> Result<Value> {
        match self.globals.get(&id) {
            Some(value) => Ok(value.clone()),
            None if self.deferred.contains_key(&id) => {
                refuse!("%{id} cannot be evaluated outside a function")
            }
            None => refuse!("%{id} is not defined"),
        }
    }

    pub fn define_constant(&mut self, op: Op, mut operands: Operands<'a>) -> Result<()> {
        let (ty, id) = (self.type_of(operands.word()?)?, operands.word()?);
        let text = match op {
            Op::Undef => "undef".into(),
            Op::ConstantNull => "zeroinitializer".into(),
            Op::ConstantTrue | Op::ConstantFalse | Op::SpecConstantTrue | Op::SpecConstantFalse => {
                let default = matches!(op, Op::ConstantTrue | Op::SpecConstantTrue);
                self.specialization(id).map_or(default, |bits| bits != 0).to_string()
            }
            Op::Constant | Op::SpecConstant => {
                number(&ty, self.specialization(id).unwrap_or(operands.literal(ty.bits()?)?))
            }
            // A sampler has the type of a pointer, but its value is OpenCL C's `CLK_*` bits.
            Op::ConstantSampler => {
                let (addressing, normalized, linear) =
                    (operands.word()? & 7, operands.word()? & 1, operands.word()? & 1);
                format!("inttoptr (i64 {} to {ty})", addressing << 1 | normalized | 0x10 << linear)
            }
            Op::ConstantComposite | Op::SpecConstantComposite => {
                if operands.0.iter().any(|part| self.deferred.contains_key(part)) {
                    self.deferred
                        .insert(id, Deferred::Operation(Op::CompositeConstruct, ty, operands));
                    return Ok(());
                }
                self.composite(&ty, operands)?
            }
            Op::SpecConstantOp => {
                let op = operands.enumerant(Op::from_u32)?;
                let Some(text) = self.fold(op, &ty, operands) else {
                    self.deferred.insert(id, Deferred::Operation(op, ty, operands));
                    return Ok(());
                };
                text
            }
            _ => refuse!("it cannot stand outside a function"),
        };
        if text.len() > MAX_TEXT {
            refuse!("the constant is too large");
        }
        self.globals.insert(id, ty.constant(text));
        Ok(())
    }

    fn specialization(&self, id: Id) -> Option<u64> {
        let wanted = self.decoration(id, Decoration::SpecId)?.optional()?;
        let (_, bytes) = self.options.constants.iter().find(|(given, _)| *given == wanted)?;
        Some(bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte)))
    }

    fn composite(&self, ty: &Type, operands: Operands) -> Result<String> {
        let parts =
            operands.0.iter().map(|&part| self.constant(part)).collect::<Result<Vec<_>>>()?;
        if parts.iter().map(|part| part.text.len()).sum::<usize>() > MAX_TEXT {
            refuse!("the constant is too large");
        }
        let (open, close) = match ty.kind() {
            TypeKind::Vector(..) => ("<", ">"),
            TypeKind::Array(..) => ("[", "]"),
            TypeKind::Struct { packed: true, .. } => ("<{", "}>"),
            _ => ("{", "}"),
        };
        Ok(format!("{open}{}{close}", list(parts)))
    }

    /// Evaluates what initialisers and array lengths need: addresses, and arithmetic on scalar
    /// integers.
    fn fold(&self, op: Op, ty: &Type, operands: Operands) -> Option<String> {
        let values: Vec<_> =
            operands.0.iter().map(|id| self.globals.get(id).cloned()).collect::<Option<_>>()?;
        let first = values.first()?;
        let cast = |name| Some(format!("{name} ({first} to {ty})"));
        match op {
            Op::AccessChain
            | Op::InBoundsAccessChain
            | Op::PtrAccessChain
            | Op::InBoundsPtrAccessChain => {
                let (keywords, operands) = self.element_address(op, first, &values[1..]).ok()?;
                Some(format!("{keywords} ({operands})"))
            }
            Op::Bitcast | Op::PtrCastToGeneric | Op::GenericCastToPtr
                if ty.is_pointer() && first.ty.is_pointer() =>
            {
                if ty.to_string() == first.ty.to_string() {
                    Some(first.text.to_string())
                } else {
                    cast("addrspacecast")
                }
            }
            Op::ConvertPtrToU => cast("ptrtoint"),
            Op::ConvertUToPtr => cast("inttoptr"),
            Op::Select => {
                Some(values.get(if first.text.parse().ok()? { 1 } else { 2 })?.text.to_string())
            }
            _ => fold_integers(op, ty, first, values.last()?),
        }
    }
}

fn fold_integers(op: Op, ty: &Type, left: &Value, right: &Value) -> Option<String> {
    let (a, b) = (left.number()?, right.number()?);
    let unused_bits = 64 - left.ty.bits().ok()?;
    let [signed_a, signed_b] = [a, b].map(|bits| (bits << unused_bits) as i64 >> unused_bits);
    if let Some(predicate) = integer_comparison(op) {
        let order = if predicate.starts_with('s') { signed_a.cmp(&signed_b) } else { a.cmp(&b) };
        let holds = match predicate.trim_start_matches(['s', 'u']) {
            "eq" => order.is_eq(),
            "ne" => order.is_ne(),
            "lt" => order.is_lt(),
            "le" => order.is_le(),
            "gt" => order.is_gt(),
            _ => order.is_ge(),
        };
        return Some(holds.to_string());
    }
    let bits = match (op, integer_operation(op).unwrap_or_default()) {
        (Op::UConvert, _) => a,
        (Op::SConvert, _) => signed_a as u64,
        (Op::SNegate, _) => a.wrapping_neg(),
        (Op::Not, _) => !a,
        (Op::ShiftLeftLogical, _) => a.wrapping_shl(b as u32),
        (Op::ShiftRightLogical, _) => a.wrapping_shr(b as u32),
        (Op::ShiftRightArithmetic, _) => signed_a.wrapping_shr(b as u32) as u64,
        (_, "add") => a.wrapping_add(b),
        (_, "sub") => a.wrapping_sub(b),
        (_, "mul") => a.wrapping_mul(b),
        (_, "udiv") => a.checked_div(b)?,
        (_, "urem") => a.checked_rem(b)?,
        (_, "sdiv") => signed_a.checked_div(signed_b)? as u64,
        (_, "srem") => signed_a.checked_rem(signed_b)? as u64,
        (_, "and") => a & b,
        (_, "or") => a | b,
        (_, "xor") => a ^ b,
        _ => return None,
    };
    Some(number(ty, bits & (u64::MAX >> (64 - ty.bits().ok()?))))
}

/// Spells a constant. A floating-point number is written as its bits, which preserves every NaN.
fn number(ty: &Type, bits: u64) -> String {
    match ty.kind() {
        TypeKind::Float(width) => format!("bitcast (i{width} {bits} to {ty})"),
        _ => bits.to_string(),
    }
}
