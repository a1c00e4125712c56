//! The shuffles of `SPV_INTEL_subgroups`, and its blocks in buffers and local memory.

use spirv::Op;

use super::BuiltinArgument;
use crate::Result;
use crate::body::Operation;
use crate::module::Translator;
use crate::types::{Type, TypeKind, Value};
use crate::words::Operands;

impl Translator<'_> {
    pub fn intel_shuffle(
        &mut self,
        Operation { op, mut operands, .. }: Operation,
    ) -> Result<Value> {
        if matches!(op, Op::SubgroupShuffleINTEL | Op::SubgroupShuffleXorINTEL) {
            let [data, lane] = self.take(&mut operands)?;
            let suffix = if op == Op::SubgroupShuffleXorINTEL { "_xor" } else { "" };
            return self.shuffle_lanes(&format!("sub_group_shuffle{suffix}"), &data, &lane);
        }
        // The two values make one row of twice the sub-group's size. A shift down reads from the
        // lower value onwards, and a shift up from the upper value backwards.
        let [lower, upper, delta] = self.take(&mut operands)?;
        let (uint, [lane, size]) = (Type::int(32), self.lane_and_size()?);
        let place = if op == Op::SubgroupShuffleDownINTEL {
            self.emit(&uint, format!("add {lane}, {}", delta.text))
        } else {
            let own = self.emit(&uint, format!("add {lane}, {}", size.text));
            self.emit(&uint, format!("sub {own}, {}", delta.text))
        };
        let source = self.emit(&uint, format!("urem {place}, {}", size.text));
        let is_lower =
            self.emit(&Type::new(TypeKind::Bool), format!("icmp ult {place}, {}", size.text));
        let lower = self.shuffle_lanes("sub_group_shuffle", &lower, &source)?;
        let upper = self.shuffle_lanes("sub_group_shuffle", &upper, &source)?;
        Ok(self.emit(&lower.ty, format!("select {is_lower}, {lower}, {upper}")))
    }

    /// Calls one of OpenCL C's shuffles, which take only scalars, on each element.
    fn shuffle_lanes(&mut self, name: &str, data: &Value, lane: &Value) -> Result<Value> {
        let mut results = Vec::new();
        for element in self.parts(data, data.ty.lanes())? {
            let arguments =
                [BuiltinArgument::new(&element, true), BuiltinArgument::new(lane, false)];
            results.push(self.call_builtin(name, data.ty.scalar(), &arguments)?);
        }
        Ok(self.construct(&data.ty, &results))
    }

    pub fn read_block(&mut self, ty: &Type, mut operands: Operands) -> Result<Value> {
        let [block] = self.take(&mut operands)?;
        let mut elements = Vec::new();
        for address in self.addresses_in_block(&block, ty)? {
            elements.push(self.emit(ty.scalar(), format!("load {}, {address}", ty.scalar())));
        }
        Ok(self.construct(ty, &elements))
    }

    pub fn write_block(&mut self, mut operands: Operands) -> Result<()> {
        let [block, data] = self.take(&mut operands)?;
        let elements = self.parts(&data, data.ty.lanes())?;
        for (element, address) in elements.iter().zip(self.addresses_in_block(&block, &data.ty)?) {
            self.statement(format!("store {element}, {address}"));
        }
        Ok(())
    }

    /// Where this work-item's elements lie. A block holds the first element of every work-item in
    /// the sub-group, then the second of each, and so on.
    fn addresses_in_block(&mut self, block: &Value, ty: &Type) -> Result<Vec<Value>> {
        let [lane, size] = self.lane_and_size()?;
        let (mut step, mut addresses) = (lane, Vec::<Value>::new());
        for _ in 0..ty.lanes() {
            let previous = addresses.last().unwrap_or(block);
            let next = format!("getelementptr inbounds {}, {previous}, {step}", ty.scalar());
            addresses.push(self.emit(&block.ty, next));
            step = size.clone();
        }
        Ok(addresses)
    }

    fn lane_and_size(&mut self) -> Result<[Value; 2]> {
        let uint = Type::int(32);
        Ok([
            self.call_builtin("get_sub_group_local_id", &uint, &[])?,
            self.call_builtin("get_max_sub_group_size", &uint, &[])?,
        ])
    }
}
