//! Translates the lanewise operations, for scalars and vectors alike. Between operations every
//! value has an integer type.

use super::text::{Function, I1, I32, LlvmValue, list};
use crate::ir::{Op, Type};

impl Function {
    /// One half of each 64-bit element.
    pub fn half(&mut self, value: LlvmValue, is_high: bool) -> LlvmValue {
        let count = value.ty.count;
        if count == 0 {
            let shifted = self.with("lshr", value, if is_high { 32 } else { 0 });
            return self.resize(shifted, 32);
        }
        let halves = self.cast("bitcast", value, I32.times(2 * count));
        self.shuffle(halves, halves, (0..count).map(|index| 2 * index + usize::from(is_high)))
    }

    pub fn pack(&mut self, low: LlvmValue, high: LlvmValue) -> LlvmValue {
        let count = low.ty.count;
        if count == 0 {
            let (low, high) = (self.resize(low, 64), self.resize(high, 64));
            let high = self.with("shl", high, 32);
            return self.binary("or", low, high);
        }
        let halves =
            self.shuffle(low, high, (0..2 * count).map(|index| index / 2 + index % 2 * count));
        self.cast("bitcast", halves, low.ty.ints(64))
    }

    /// Ties two chunks of eight doubles together with an empty `asm`, so that both must be ready at
    /// this point. With AVX2's few registers, LLVM would otherwise evaluate a polynomial for one
    /// chunk at a time, and each step would wait for the one before.
    pub fn keep_in_step(&mut self, chunks: [LlvmValue; 2]) -> [LlvmValue; 2] {
        let chunks = chunks.map(|chunk| self.float(chunk));
        let registers =
            [0, 4, 8, 12].map(|first| self.shuffle(chunks[0], chunks[1], first..first + 4));
        let ty = registers[0].ty;
        let all = format!("{{{}}}", list(registers.map(|register| register.ty)));
        let arguments = list(registers);
        let tied = self.value(
            ty,
            format_args!("call {all} asm \"\", \"=x,=x,=x,=x,0,1,2,3\"({arguments}) memory(none)"),
        );
        [[0, 1], [2, 3]].map(|halves| {
            let halves = halves
                .map(|half| self.value(ty, format_args!("extractvalue {all} {tied:#}, {half}")));
            let chunk = self.concatenate(&halves);
            self.bits(chunk)
        })
    }

    fn float(&mut self, bits: LlvmValue) -> LlvmValue {
        self.cast("bitcast", bits, bits.ty.floats(bits.ty.bits()))
    }

    fn bits(&mut self, float: LlvmValue) -> LlvmValue {
        self.cast("bitcast", float, float.ty.ints(float.ty.bits()))
    }

    pub fn lanewise(&mut self, op: Op, result: Type, inputs: &[LlvmValue]) -> LlvmValue {
        let [a, b, c] = [0, 1, 2].map(|index| inputs[index.min(inputs.len() - 1)]);
        let ty = a.ty;
        let mut shift = |operation| {
            let count = self.with("and", b, u64::from(ty.bits()) - 1);
            self.binary(operation, a, count)
        };
        match op {
            Op::Shl => shift("shl"),
            Op::ShrUnsigned => shift("lshr"),
            Op::ShrSigned => shift("ashr"),
            Op::Add => self.binary("add", a, b),
            Op::Sub => self.binary("sub", a, b),
            Op::Mul => self.binary("mul", a, b),
            Op::And => self.binary("and", a, b),
            Op::Or => self.binary("or", a, b),
            Op::Xor => self.binary("xor", a, b),
            Op::MulHighUnsigned | Op::MulHighSigned => {
                let extension = if op == Op::MulHighSigned { "sext" } else { "zext" };
                let [a, b] = [a, b].map(|factor| self.cast(extension, factor, ty.ints(64)));
                let product = self.binary("mul", a, b);
                let high = self.with("lshr", product, 32);
                self.resize(high, 32)
            }
            Op::Funnel => self.intrinsic("fshr", ty, inputs),
            Op::MinUnsigned => self.intrinsic("umin", ty, inputs),
            Op::MaxUnsigned => self.intrinsic("umax", ty, inputs),
            Op::MinSigned => self.intrinsic("smin", ty, inputs),
            Op::MaxSigned => self.intrinsic("smax", ty, inputs),
            Op::LeadingZeros => self.intrinsic("ctlz", ty, &[a, I1.constant(0)]),
            Op::TrailingZeros => self.intrinsic("cttz", ty, &[a, I1.constant(0)]),
            Op::CountOnes => self.intrinsic("ctpop", ty, inputs),
            Op::ReverseBits => self.intrinsic("bitreverse", ty, inputs),
            Op::Eq => self.compare("icmp eq", a, b),
            Op::LessUnsigned => self.compare("icmp ult", a, b),
            Op::LessSigned => self.compare("icmp slt", a, b),
            Op::Select => self.select(a, b, c),
            Op::ZeroExtend => self.resize(a, 64),
            Op::SignExtend => self.cast("sext", a, ty.ints(64)),
            Op::Low => self.half(a, false),
            Op::High => self.half(a, true),
            Op::Pack => self.pack(a, b),
            _ => {
                let value = self.float_operation(op, result, inputs);
                self.bits(value)
            }
        }
    }

    fn float_operation(&mut self, op: Op, result: Type, inputs: &[LlvmValue]) -> LlvmValue {
        let floats: Vec<_> = inputs.iter().map(|&input| self.float(input)).collect();
        let (a, b, ty) = (floats[0], floats[floats.len() - 1], floats[0].ty);
        match op {
            Op::FAdd => self.binary("fadd", a, b),
            Op::FSub => self.binary("fsub", a, b),
            Op::FMul => self.binary("fmul", a, b),
            Op::FDiv => self.binary("fdiv", a, b),
            Op::Fma => self.intrinsic("fma", ty, &floats),
            Op::Sqrt => self.intrinsic("sqrt", ty, &floats),
            Op::Floor => self.intrinsic("floor", ty, &floats),
            Op::Ceil => self.intrinsic("ceil", ty, &floats),
            Op::Trunc => self.intrinsic("trunc", ty, &floats),
            Op::RoundEven => self.intrinsic("roundeven", ty, &floats),
            Op::FEq => self.compare("fcmp oeq", a, b),
            Op::FLess => self.compare("fcmp olt", a, b),
            Op::FLessEq => self.compare("fcmp ole", a, b),
            Op::Unordered => self.compare("fcmp uno", a, b),
            Op::SignedToFloat => self.cast("sitofp", inputs[0], ty.floats(result.bits())),
            Op::UnsignedToFloat => self.cast("uitofp", inputs[0], ty.floats(result.bits())),
            Op::FloatToSigned => {
                self.saturating_conversion(a, "fptosi", i32::MIN.into(), i32::MAX.into())
            }
            Op::FloatToUnsigned => self.saturating_conversion(a, "fptoui", 0, u32::MAX.into()),
            Op::FloatToFloat if result == Type::B64 => self.cast("fpext", a, ty.floats(64)),
            Op::FloatToFloat => self.cast("fptrunc", a, ty.floats(32)),
            Op::HalfToFloat => {
                let bits = self.resize(inputs[0], 16);
                let half = self.float(bits);
                self.cast("fpext", half, ty)
            }
            Op::FloatToHalf => {
                let half = self.cast("fptrunc", a, ty.floats(16));
                let bits = self.bits(half);
                self.resize(bits, 32)
            }
            _ => unreachable!("{op:?} is not lanewise"),
        }
    }

    /// LLVM's own saturating conversions are not vectorised on x86.
    fn saturating_conversion(
        &mut self,
        value: LlvmValue,
        conversion: &str,
        least: i64,
        most: i64,
    ) -> LlvmValue {
        let (wide, integers) = (value.ty.bits() == 64, value.ty.ints(32));
        let [below, above] = [least, most + 1].map(|limit| {
            let bits =
                if wide { (limit as f64).to_bits() } else { (limit as f32).to_bits().into() };
            self.float(value.ty.ints(value.ty.bits()).constant(bits))
        });
        let mut result = self.cast(conversion, value, integers);
        let cases = [("fcmp ule", below, least), ("fcmp oge", above, most), ("fcmp uno", value, 0)];
        for (relation, limit, outcome) in cases.into_iter().take(if least == 0 { 2 } else { 3 }) {
            let applies = self.compare(relation, value, limit);
            result = self.select(applies, integers.constant(outcome as u64), result);
        }
        result
    }
}
