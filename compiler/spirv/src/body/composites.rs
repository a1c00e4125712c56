//! Vectors, arrays and structures as values.

use spirv::Op;

use super::Operation;
use crate::Result;
use crate::module::Translator;
use crate::types::{Type, TypeKind, Value, list};

/// `OpCopyLogical` takes an instruction for each part, so their number is limited.
const MAX_COPIED_PARTS: u64 = 1 << 16;

impl Translator<'_> {
    pub(super) fn composite_operation(
        &mut self,
        Operation { op, ty, mut operands, .. }: Operation,
    ) -> Result<Value> {
        match op {
            Op::VectorExtractDynamic => {
                let [vector, index] = self.take(&mut operands)?;
                let element = self.emit(&ty, format!("extractelement {vector}, {index}"));
                // Khronos's translator turns `get_global_size(n)` into this instruction, without
                // testing that `n` is below 3.
                let Some(&beyond) = self.body.past_third_dimension.get(&vector.text) else {
                    return Ok(element);
                };
                let exists = self.emit(&Type::new(TypeKind::Bool), format!("icmp ult {index}, 3"));
                Ok(self.emit(&ty, format!("select {exists}, {element}, {ty} {beyond}")))
            }
            Op::VectorInsertDynamic => {
                let [vector, element, index] = self.take(&mut operands)?;
                Ok(self.emit(&ty, format!("insertelement {vector}, {element}, {index}")))
            }
            Op::VectorShuffle => {
                let [first, second] = self.take(&mut operands)?;
                Ok(self.shuffle(&ty, &first, &second, operands.0))
            }
            Op::CompositeConstruct => {
                let mut parts = Vec::new();
                for given in self.take_rest(operands)? {
                    if ty.lanes() > 1 && given.ty.lanes() > 1 {
                        parts.extend(self.parts(&given, given.ty.lanes())?);
                    } else {
                        parts.push(given);
                    }
                }
                Ok(self.construct(&ty, &parts))
            }
            Op::CompositeExtract => {
                let [whole] = self.take(&mut operands)?;
                let mut part = whole;
                for &index in operands.0 {
                    part = self.extract(&part, index)?;
                }
                Ok(part)
            }
            Op::CompositeInsert => {
                let [part, mut inner] = self.take(&mut operands)?;
                let mut enclosing = Vec::new();
                for &index in operands.0 {
                    enclosing.push((inner.clone(), index));
                    inner = self.extract(&inner, index)?;
                }
                let mut result = part;
                for (whole, index) in enclosing.iter().rev() {
                    result = self.insert(whole, &result, *index);
                }
                Ok(result)
            }
            _ => {
                let [source] = self.take(&mut operands)?;
                self.copy_logically(&source, &ty, MAX_COPIED_PARTS)
            }
        }
    }

    pub fn extract(&mut self, whole: &Value, index: u32) -> Result<Value> {
        let ty = whole.ty.member(index.into())?;
        Ok(match whole.ty.lanes() {
            1 => self.emit(&ty, format!("extractvalue {whole}, {index}")),
            _ => self.emit(&ty, format!("extractelement {whole}, i32 {index}")),
        })
    }

    fn insert(&mut self, whole: &Value, part: &Value, index: u32) -> Value {
        match whole.ty.lanes() {
            1 => self.emit(&whole.ty, format!("insertvalue {whole}, {part}, {index}")),
            _ => self.emit(&whole.ty, format!("insertelement {whole}, {part}, i32 {index}")),
        }
    }

    /// The first `count` parts. A scalar is its own only part.
    pub fn parts(&mut self, whole: &Value, count: u32) -> Result<Vec<Value>> {
        if whole.ty.lanes() == 1 && whole.ty.bits().is_ok() {
            return Ok(vec![whole.clone()]);
        }
        (0..count).map(|index| self.extract(whole, index)).collect()
    }

    pub fn construct(&mut self, ty: &Type, parts: &[Value]) -> Value {
        match parts {
            [scalar] if ty.lanes() == 1 && ty.bits().is_ok() => scalar.clone(),
            _ => {
                let mut whole = ty.constant("poison");
                for (part, index) in parts.iter().zip(0..) {
                    whole = self.insert(&whole, part, index);
                }
                whole
            }
        }
    }

    /// LLVM's shuffle takes two vectors of one length, and SPIR-V's takes any two.
    fn shuffle(&mut self, ty: &Type, first: &Value, second: &Value, picks: &[u32]) -> Value {
        let mask = |picks: &mut dyn Iterator<Item = Option<u32>>| {
            let lanes: Vec<_> = picks
                .map(|pick| pick.map_or("i32 poison".into(), |lane| format!("i32 {lane}")))
                .collect();
            format!("<{} x i32> <{}>", lanes.len(), list(&lanes))
        };
        let (split, width) = (first.ty.lanes(), first.ty.lanes().max(second.ty.lanes()));
        let [first, second] = [first, second].map(|vector| match vector.ty.lanes() {
            lanes if lanes == width => vector.clone(),
            lanes => {
                let mask = mask(&mut (0..width).map(|lane| (lane < lanes).then_some(lane)));
                self.emit(
                    &vector.ty.with_lanes(width),
                    format!("shufflevector {vector}, {} poison, {mask}", vector.ty),
                )
            }
        });
        let lane = |&pick: &u32| {
            (pick != u32::MAX)
                .then(|| if pick < split { pick } else { (pick - split).saturating_add(width) })
        };
        self.emit(
            ty,
            format!("shufflevector {first}, {second}, {}", mask(&mut picks.iter().map(lane))),
        )
    }

    fn copy_logically(&mut self, source: &Value, ty: &Type, allowance: u64) -> Result<Value> {
        let count = match ty.kind() {
            _ if source.ty.to_string() == ty.to_string() => return Ok(source.clone()),
            TypeKind::Array(_, length) => *length,
            TypeKind::Struct { members, .. } => members.len() as u64,
            _ => refuse!("{} does not match {ty}", source.ty),
        };
        if count > allowance {
            refuse!("it copies more than {MAX_COPIED_PARTS} parts");
        }
        let mut copies = Vec::new();
        for (part, index) in self.parts(source, count as u32)?.iter().zip(0..) {
            copies.push(self.copy_logically(part, &ty.member(index)?, allowance / count.max(1))?);
        }
        Ok(self.construct(ty, &copies))
    }
}
