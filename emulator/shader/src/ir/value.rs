//! Operators and methods for building nodes, so that an instruction's definition reads as
//! arithmetic.

use super::{Graph, Id, Op, Type};

#[derive(Clone, Copy)]
pub struct Value<'a> {
    pub graph: &'a Graph,
    pub id: Id,
}

/// A value, or a number that takes the width of the value beside it.
pub trait IntoValue<'a>: Copy {
    fn known_type(self) -> Option<Type> {
        None
    }

    fn to_value(self, graph: &'a Graph, ty: Type) -> Value<'a>;
}

impl<'a> IntoValue<'a> for Value<'a> {
    fn known_type(self) -> Option<Type> {
        Some(self.ty())
    }

    fn to_value(self, _: &'a Graph, _: Type) -> Value<'a> {
        self
    }
}

impl<'a> IntoValue<'a> for i64 {
    fn to_value(self, graph: &'a Graph, ty: Type) -> Value<'a> {
        graph.constant(ty, self as u64)
    }
}

impl<'a> IntoValue<'a> for f64 {
    fn to_value(self, graph: &'a Graph, ty: Type) -> Value<'a> {
        graph.constant(
            ty,
            if ty == Type::B64 { self.to_bits() } else { (self as f32).to_bits().into() },
        )
    }
}

macro_rules! unary {
    ($($name:ident: $op:ident $(-> $ty:ident)?,)*) => {$(
        pub fn $name(self) -> Self {
            self.graph.lanewise(Op::$op, [$(Type::$ty,)? self.ty()][0], [self])
        }
    )*};
}

macro_rules! binary {
    ($($name:ident: $op:ident $(-> $ty:ident)?,)*) => {$(
        pub fn $name(self, other: impl IntoValue<'a>) -> Self {
            self.graph.lanewise(Op::$op, [$(Type::$ty,)? self.ty()][0], [self, self.like(other)])
        }
    )*};
}

macro_rules! operators {
    ($($trait:ident $name:ident: $op:ident,)*) => {$(
        impl<'a, T: IntoValue<'a>> std::ops::$trait<T> for Value<'a> {
            type Output = Self;
            fn $name(self, other: T) -> Self {
                self.graph.lanewise(Op::$op, self.ty(), [self, self.like(other)])
            }
        }
    )*};
}

operators! {
    Add add: Add,
    Sub sub: Sub,
    Mul mul: Mul,
    BitAnd bitand: And,
    BitOr bitor: Or,
    BitXor bitxor: Xor,
    Shl shl: Shl,
    Shr shr: ShrUnsigned,
}

impl std::ops::Not for Value<'_> {
    type Output = Self;
    fn not(self) -> Self {
        self ^ -1
    }
}

impl<'a> Value<'a> {
    pub fn op(self) -> Op {
        self.graph.node(self.id).op
    }

    pub fn ty(self) -> Type {
        self.graph.node(self.id).ty
    }

    pub fn is_varying(self) -> bool {
        self.graph.node(self.id).varying
    }

    pub fn constant(self) -> Option<u64> {
        if let Op::Constant(bits) = self.op() { Some(bits) } else { None }
    }

    /// Its inputs, with uniform ones as they were before being spread over the lanes.
    pub fn inputs(self) -> [Self; 3] {
        self.graph.node(self.id).inputs.map(|input| {
            let node = self.graph.node(input);
            self.graph.value(if node.op == Op::Splat { node.inputs[0] } else { input })
        })
    }

    /// `other` as a value of this one's type. A narrower value is zero-extended.
    pub fn like(self, other: impl IntoValue<'a>) -> Self {
        let other = other.to_value(self.graph, self.ty());
        if (self.ty(), other.ty()) == (Type::B64, Type::B32) { other.zero_extend() } else { other }
    }

    pub fn splat(self) -> Self {
        if self.is_varying() {
            self
        } else {
            self.graph.shared(Op::Splat, self.ty(), true, &[self])
        }
    }

    unary! {
        leading_zeros: LeadingZeros,
        trailing_zeros: TrailingZeros,
        count_ones: CountOnes,
        reverse_bits: ReverseBits,
        zero_extend: ZeroExtend -> B64,
        sign_extend: SignExtend -> B64,
        sqrt: Sqrt,
        floor: Floor,
        ceil: Ceil,
        trunc: Trunc,
        round_even: RoundEven,
        float_to_signed: FloatToSigned -> B32,
        float_to_unsigned: FloatToUnsigned -> B32,
        half_to_float: HalfToFloat,
        float_to_half: FloatToHalf,
    }

    binary! {
        mul_high_unsigned: MulHighUnsigned,
        mul_high_signed: MulHighSigned,
        shr_signed: ShrSigned,
        min_unsigned: MinUnsigned,
        max_unsigned: MaxUnsigned,
        min_signed: MinSigned,
        max_signed: MaxSigned,
        eq: Eq -> Bool,
        less_unsigned: LessUnsigned -> Bool,
        less_signed: LessSigned -> Bool,
        pack: Pack -> B64,
        fadd: FAdd,
        fsub: FSub,
        fmul: FMul,
        fdiv: FDiv,
        feq: FEq -> Bool,
        fless: FLess -> Bool,
        fless_eq: FLessEq -> Bool,
        unordered: Unordered -> Bool,
    }

    /// The low 32 bits, of either width.
    pub fn low(self) -> Self {
        if self.ty() == Type::B64 { self.graph.lanewise(Op::Low, Type::B32, [self]) } else { self }
    }

    /// The top 32 bits, of either width.
    pub fn high(self) -> Self {
        if self.ty() == Type::B64 { self.graph.lanewise(Op::High, Type::B32, [self]) } else { self }
    }

    pub fn ne(self, other: impl IntoValue<'a>) -> Self {
        !self.eq(other)
    }

    pub fn less(self, other: impl IntoValue<'a>, signed: bool) -> Self {
        if signed { self.less_signed(other) } else { self.less_unsigned(other) }
    }

    pub fn min(self, other: impl IntoValue<'a>, signed: bool) -> Self {
        if signed { self.min_signed(other) } else { self.min_unsigned(other) }
    }

    pub fn max(self, other: impl IntoValue<'a>, signed: bool) -> Self {
        if signed { self.max_signed(other) } else { self.max_unsigned(other) }
    }

    pub fn clamp(self, least: i64, most: i64) -> Self {
        self.max_signed(least).min_signed(most)
    }

    pub fn shift_right(self, count: impl IntoValue<'a>, signed: bool) -> Self {
        if signed { self.shr_signed(count) } else { self >> count }
    }

    pub fn mul_high(self, other: Self, signed: bool) -> Self {
        if signed { self.mul_high_signed(other) } else { self.mul_high_unsigned(other) }
    }

    pub fn extend(self, signed: bool) -> Self {
        if signed { self.sign_extend() } else { self.zero_extend() }
    }

    /// The `width` bits from bit `start` up, extended.
    pub fn field(self, start: u32, width: u32, signed: bool) -> Self {
        let bits = self.ty().bits();
        if signed || start + width == bits {
            (self << i64::from(bits - start - width)).shift_right(i64::from(bits - width), signed)
        } else {
            (self >> i64::from(start)) & ((1 << width) - 1)
        }
    }

    /// Whether this bit is set.
    pub fn bit(self, position: impl IntoValue<'a>) -> Self {
        (self & (self.like(1) << position)).ne(0)
    }

    /// The low half of `(self:low) >> count`.
    pub fn funnel(self, low: Self, count: impl IntoValue<'a>) -> Self {
        self.graph.lanewise(Op::Funnel, Type::B32, [self, low, self.like(count)])
    }

    /// `yes` where this boolean holds, and `no` elsewhere. If both are plain numbers the result has
    /// 32 bits.
    pub fn select(self, yes: impl IntoValue<'a>, no: impl IntoValue<'a>) -> Self {
        let ty = yes.known_type().or(no.known_type()).unwrap_or(Type::B32);
        self.graph.lanewise(
            Op::Select,
            ty,
            [self, yes.to_value(self.graph, ty), no.to_value(self.graph, ty)],
        )
    }

    /// This boolean as zero or one.
    pub fn as_number(self) -> Self {
        self.select(1, 0)
    }

    pub fn fma(self, factor: impl IntoValue<'a>, addend: impl IntoValue<'a>) -> Self {
        self.graph.lanewise(Op::Fma, self.ty(), [self, self.like(factor), self.like(addend)])
    }

    pub fn fgreater(self, other: impl IntoValue<'a>) -> Self {
        self.like(other).fless(self)
    }

    pub fn integer_to_float(self, ty: Type, signed: bool) -> Self {
        self.graph.lanewise(
            if signed { Op::SignedToFloat } else { Op::UnsignedToFloat },
            ty,
            [self],
        )
    }

    pub fn float_to_float(self, ty: Type) -> Self {
        if ty == self.ty() { self } else { self.graph.lanewise(Op::FloatToFloat, ty, [self]) }
    }

    pub fn read_lane(self, lane: Self) -> Self {
        if self.is_varying() {
            self.graph.shared(Op::ReadLane, Type::B32, false, &[self, lane])
        } else {
            self
        }
    }

    /// For each lane, the value in the lane that `source` names.
    pub fn permute(self, source: Self) -> Self {
        if self.is_varying() && source.is_varying() {
            self.graph.shared(Op::Permute, Type::B32, true, &[self, source])
        } else {
            self.read_lane(source)
        }
    }
}
