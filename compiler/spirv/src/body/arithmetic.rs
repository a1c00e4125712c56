//! Arithmetic, comparisons and bit operations.

// The glob import below would otherwise shadow this with `Op::String`.
use std::string::String;

use spirv::Op::{self, *};
use spirv::{Decoration, FPFastMathMode};

use super::Operation;
use crate::Result;
use crate::builtins::BuiltinArgument;
use crate::module::Translator;
use crate::types::{Type, TypeKind, Value};
use crate::words::Id;

pub fn integer_operation(op: Op) -> Option<&'static str> {
    Some(match op {
        IAdd => "add",
        ISub => "sub",
        IMul => "mul",
        UDiv => "udiv",
        SDiv => "sdiv",
        UMod => "urem",
        SRem => "srem",
        BitwiseAnd | LogicalAnd => "and",
        BitwiseOr | LogicalOr => "or",
        BitwiseXor => "xor",
        ShiftLeftLogical => "shl",
        ShiftRightLogical => "lshr",
        ShiftRightArithmetic => "ashr",
        _ => return None,
    })
}

pub fn integer_comparison(op: Op) -> Option<&'static str> {
    Some(match op {
        IEqual | LogicalEqual => "eq",
        INotEqual | LogicalNotEqual => "ne",
        UGreaterThan => "ugt",
        SGreaterThan => "sgt",
        UGreaterThanEqual => "uge",
        SGreaterThanEqual => "sge",
        ULessThan => "ult",
        SLessThan => "slt",
        ULessThanEqual => "ule",
        SLessThanEqual => "sle",
        _ => return None,
    })
}

fn float_operation(op: Op) -> Option<(&'static str, &'static str)> {
    let comparison = |predicate| ("fcmp", predicate);
    Some(match op {
        FAdd => ("fadd", ""),
        FSub => ("fsub", ""),
        FMul => ("fmul", ""),
        FDiv => ("fdiv", ""),
        Ordered => comparison("ord"),
        Unordered => comparison("uno"),
        FOrdEqual => comparison("oeq"),
        FUnordEqual => comparison("ueq"),
        FOrdNotEqual | LessOrGreater => comparison("one"),
        FUnordNotEqual => comparison("une"),
        FOrdLessThan => comparison("olt"),
        FUnordLessThan => comparison("ult"),
        FOrdGreaterThan => comparison("ogt"),
        FUnordGreaterThan => comparison("ugt"),
        FOrdLessThanEqual => comparison("ole"),
        FUnordLessThanEqual => comparison("ule"),
        FOrdGreaterThanEqual => comparison("oge"),
        FUnordGreaterThanEqual => comparison("uge"),
        _ => return None,
    })
}

impl Translator<'_> {
    pub(super) fn arithmetic(
        &mut self,
        Operation { op, ty, id, operands }: Operation,
    ) -> Result<Value> {
        let values = self.take_rest(operands)?;
        match (op, &values[..]) {
            (_, [value]) => self.unary(op, &ty, id, value),
            (_, [left, right]) => self.binary(op, &ty, id, left, right),
            (Select, [condition, yes, no]) => {
                Ok(self.emit(&ty, format!("select {condition}, {yes}, {no}")))
            }
            (BitFieldInsert | BitFieldSExtract | BitFieldUExtract, [bits @ .., offset, count]) => {
                let int = Type::int(32);
                let mut arguments: Vec<_> =
                    bits.iter().map(|bits| BuiltinArgument::new(bits, false)).collect();
                for number in [offset, count] {
                    arguments.push(BuiltinArgument::new(&self.resize(number, &int, false)?, false));
                }
                let name = match op {
                    BitFieldInsert => "bitfield_insert",
                    BitFieldSExtract => "bitfield_extract_signed",
                    _ => "bitfield_extract_unsigned",
                };
                self.call_builtin(name, &ty, &arguments)
            }
            _ => refuse!("the device has no such instruction with {} operands", values.len()),
        }
    }

    fn unary(&mut self, op: Op, ty: &Type, id: Id, value: &Value) -> Result<Value> {
        // LLVM's masks for classes of floating-point numbers.
        let is_class = |mask: u32| format!("call {ty} @llvm.is.fpclass({value}, i32 {mask})");
        let text = match op {
            SNegate => format!("sub {}{ty} zeroinitializer, {}", self.wrap_flags(id), value.text),
            FNegate => format!("fneg {}{value}", self.math_flags(id)),
            Not | LogicalNot => format!("xor {value}, {}", ty.splat(-1).text),
            Any => format!("call i1 @llvm.vector.reduce.or({value})"),
            All => format!("call i1 @llvm.vector.reduce.and({value})"),
            IsNan => is_class(0x003),
            IsInf => is_class(0x204),
            IsFinite => is_class(0x1f8),
            IsNormal => is_class(0x108),
            SignBitSet => {
                let bits = self.cast(
                    "bitcast",
                    value,
                    &Type::int(value.ty.bits()?).with_lanes(value.ty.lanes()),
                );
                format!("icmp slt {bits}, zeroinitializer")
            }
            BitReverse => format!("call {ty} @llvm.bitreverse({value})"),
            BitCount => {
                let count = self.emit(&value.ty, format!("call {} @llvm.ctpop({value})", value.ty));
                return self.resize(&count, ty, false);
            }
            _ => refuse!("the device has no such instruction with one operand"),
        };
        Ok(self.emit(ty, text))
    }

    fn binary(&mut self, op: Op, ty: &Type, id: Id, left: &Value, right: &Value) -> Result<Value> {
        if let Some(name) = integer_operation(op) {
            // A shift's count may be of any width.
            let right = self.resize(right, &left.ty, false)?;
            let flags = if matches!(name, "add" | "sub" | "mul" | "shl") {
                self.wrap_flags(id)
            } else {
                String::new()
            };
            return Ok(self.emit(ty, format!("{name} {flags}{left}, {}", right.text)));
        }
        if let Some(predicate) = integer_comparison(op) {
            return Ok(self.emit(ty, format!("icmp {predicate} {left}, {}", right.text)));
        }
        if let Some((name, predicate)) = float_operation(op) {
            let accuracy = if op == FDiv { self.accuracy(ty, 2.5) } else { String::new() };
            return Ok(self.emit(
                ty,
                format!(
                    "{name} {}{predicate} {left}, {}{accuracy}",
                    self.math_flags(id),
                    right.text
                ),
            ));
        }
        match op {
            VectorTimesScalar => {
                let factor = self.construct(ty, &vec![right.clone(); ty.lanes() as usize]);
                self.binary(FMul, ty, id, left, &factor)
            }
            Dot => self.dot(ty, id, left, right),
            FRem => self.call_builtin(
                "fmod",
                ty,
                &[left, right].map(|value| BuiltinArgument::new(value, true)),
            ),
            SMod | FMod => self.modulo(op, ty, left, right),
            IAddCarry | ISubBorrow | UMulExtended | SMulExtended => {
                self.extended(op, ty, left, right)
            }
            _ => refuse!("the device has no such instruction with two operands"),
        }
    }

    /// OpenCL C's `dot` stops at four lanes, so a longer one is a sum of those.
    fn dot(&mut self, ty: &Type, id: Id, left: &Value, right: &Value) -> Result<Value> {
        let lanes = left.ty.lanes();
        let (left, right) = (self.parts(left, lanes)?, self.parts(right, lanes)?);
        let mut terms = Vec::new();
        for pieces in left.chunks(4).zip(right.chunks(4)).map(<[_; 2]>::from) {
            let vectors = pieces.map(|piece| {
                BuiltinArgument::new(&self.construct(&ty.with_lanes(lanes.min(4)), piece), true)
            });
            terms.push(self.call_builtin("dot", ty, &vectors)?);
        }
        let mut sum = terms[0].clone();
        for term in &terms[1..] {
            sum = self.binary(FAdd, ty, id, &sum, term)?;
        }
        Ok(sum)
    }

    /// The remainder that has the divisor's sign.
    fn modulo(&mut self, op: Op, ty: &Type, left: &Value, right: &Value) -> Result<Value> {
        let [remainder, add, less, differs] = match op {
            SMod => [SRem, IAdd, SLessThan, INotEqual],
            _ => [FRem, FAdd, FOrdLessThan, FOrdNotEqual],
        };
        let (flags, zero) =
            (Type::new(TypeKind::Bool).with_lanes(ty.lanes()), ty.constant("zeroinitializer"));
        let rest = self.binary(remainder, ty, 0, left, right)?;
        let signs = (
            self.binary(less, &flags, 0, &rest, &zero)?,
            self.binary(less, &flags, 0, right, &zero)?,
        );
        let is_opposed = self.binary(LogicalNotEqual, &flags, 0, &signs.0, &signs.1)?;
        let is_not_zero = self.binary(differs, &flags, 0, &rest, &zero)?;
        let needs_adjusting = self.binary(LogicalAnd, &flags, 0, &is_opposed, &is_not_zero)?;
        let adjusted = self.binary(add, ty, 0, &rest, right)?;
        let result = self.emit(ty, format!("select {needs_adjusting}, {adjusted}, {rest}"));
        Ok(if op == FMod {
            self.emit(ty, format!("call {ty} @llvm.copysign({result}, {right})"))
        } else {
            result
        })
    }

    /// The low and the high half of a result that is computed at twice the width.
    fn extended(&mut self, op: Op, ty: &Type, left: &Value, right: &Value) -> Result<Value> {
        let (narrow, bits) = (&left.ty, left.ty.bits()?);
        let wide = Type::int(2 * bits).with_lanes(narrow.lanes());
        let (left, right) = (
            self.resize(left, &wide, op == SMulExtended)?,
            self.resize(right, &wide, op == SMulExtended)?,
        );
        let (operation, shift) = match op {
            IAddCarry => (IAdd, bits),
            ISubBorrow => (ISub, 2 * bits - 1),
            _ => (IMul, bits),
        };
        let whole = self.binary(operation, &wide, 0, &left, &right)?;
        let high = self.binary(ShiftRightLogical, &wide, 0, &whole, &wide.splat(shift))?;
        let halves = [self.resize(&whole, narrow, false)?, self.resize(&high, narrow, false)?];
        Ok(self.construct(ty, &halves))
    }

    pub(super) fn integer_dot(
        &mut self,
        Operation { op, ty, mut operands, .. }: Operation,
    ) -> Result<Value> {
        let signs = [!matches!(op, UDot | UDotAccSat), matches!(op, SDot | SDotAccSat)];
        let [left, right] = self.take(&mut operands)?;
        let mut widen = |vector: Value, signed| {
            let is_packed = vector.ty.lanes() == 1;
            let vector = if is_packed {
                self.cast("bitcast", &vector, &Type::int(8).with_lanes(4))
            } else {
                vector
            };
            self.resize(&vector, &ty.with_lanes(vector.ty.lanes()), signed)
        };
        let (left, right) = (widen(left, signs[0])?, widen(right, signs[1])?);
        let products = self.binary(IMul, &left.ty, 0, &left, &right)?;
        let sum = self.emit(&ty, format!("call {ty} @llvm.vector.reduce.add({products})"));
        if matches!(op, SDot | UDot | SUDot) {
            return Ok(sum);
        }
        let [accumulator] = self.take(&mut operands)?;
        Ok(self.emit(
            &ty,
            format!(
                "call {ty} @llvm.{}add.sat({sum}, {accumulator})",
                if signs[0] { 's' } else { 'u' }
            ),
        ))
    }

    fn wrap_flags(&self, id: Id) -> String {
        let flags = [(Decoration::NoUnsignedWrap, "nuw "), (Decoration::NoSignedWrap, "nsw ")];
        flags
            .into_iter()
            .filter(|&(kind, _)| self.decoration(id, kind).is_some())
            .map(|(_, flag)| flag)
            .collect()
    }

    fn math_flags(&self, id: Id) -> String {
        let mode = self
            .decoration(id, Decoration::FPFastMathMode)
            .and_then(|mut operands| operands.optional());
        let mode = FPFastMathMode::from_bits_truncate(mode.unwrap_or_default());
        let flags = [
            (mode.contains(FPFastMathMode::FAST), "fast "),
            (mode.contains(FPFastMathMode::NOT_NAN), "nnan "),
            (mode.contains(FPFastMathMode::NOT_INF), "ninf "),
            (mode.contains(FPFastMathMode::NSZ), "nsz "),
            (mode.contains(FPFastMathMode::ALLOW_RECIP), "arcp "),
            (self.options.unsafe_math, "reassoc nsz arcp contract afn "),
            (self.may_contract, "contract "),
        ];
        flags.into_iter().filter(|&(is_set, _)| is_set).map(|(_, flag)| flag).collect()
    }

    /// The metadata that lets a single-precision division or root be wrong by so many ulps.
    pub fn accuracy(&self, ty: &Type, ulps: f32) -> String {
        let is_relaxed =
            matches!(ty.scalar().kind(), TypeKind::Float(32)) && !self.options.correctly_rounded;
        if is_relaxed { format!(", !fpmath !{{float {ulps:.1}}}") } else { String::new() }
    }
}
