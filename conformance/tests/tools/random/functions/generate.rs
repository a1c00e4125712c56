//! Makes random functions.
//!
//! A compiler's faults hide where it knows some bits of the operands and combines two or three
//! operations. So operands are often masked, shifted or narrowed, constants lie at the edges of
//! bytes, and common idioms come whole.

use std::array::from_fn;

use fastrand::Rng;

use super::operators::*;
use super::tree::*;
use super::types::{Class, MAX_COMPONENTS, Type};

const MASKS: &[u64] = &[
    1,
    3,
    15,
    31,
    63,
    0x7f,
    0xff,
    0xff,
    0xff,
    0xfff,
    0x7fff,
    0xffff,
    0xffff,
    0xff00,
    0xff_0000,
    0xff_00ff,
    0x3f_ffff,
    0x7f_ffff,
    0xff_ffff,
    0xff_ffff,
    0xff00_0000,
    0xffff_0000,
    0x7fff_ffff,
    0x8000_0000,
    0xffff_ffff,
    0xffff_ffc0,
    0xffff_ffff_0000_0000,
];

pub const EDGE_REALS: &[f64] = &[
    0.0,
    0.0,
    0.0,
    -0.0,
    -0.0,
    1.0,
    1.0,
    -1.0,
    2.0,
    -2.0,
    0.5,
    4.0,
    3.7,
    255.0,
    -128.5,
    65504.0,
    2147483648.0,
    1e-7,
    1e-40,
    f64::INFINITY,
    f64::NEG_INFINITY,
    f64::NAN,
];

pub fn function(seed: u64) -> Function {
    let mut rng = Rng::with_seed(seed);
    // Most of a function keeps to one family of types and one kind of input, so that its operations
    // can combine.
    let real_percent = pick(&mut rng, &[0, 0, 0, 30, 90]);
    let group_percent = pick(&mut rng, &[0, 25, 25, 60, 100]);
    let placeholder = Array { element: Type::UINT, length: 1, of_group: false };
    let vector_percent = pick(&mut rng, &[0, 0, 10, 70]);
    let mut generator = Generator {
        rng,
        real_percent,
        group_percent,
        vector_percent,
        variables: Vec::new(),
        array: placeholder,
        uses_array: false,
        maze_size: 0,
    };
    generator.function()
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

struct Generator {
    rng: Rng,
    real_percent: u32,
    group_percent: u32,
    vector_percent: u32,
    variables: Vec<Type>,
    array: Array,
    uses_array: bool,
    /// The number of blocks while a maze is being made, or else zero.
    maze_size: usize,
}

impl Generator {
    fn chance(&mut self, percent: u32) -> bool {
        self.rng.u32(..100) < percent
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        pick(&mut self.rng, choices)
    }

    fn one_of<T>(&mut self, choices: &'static [T]) -> &'static T {
        &choices[self.rng.usize(..choices.len())]
    }

    fn integer_type(&mut self) -> Type {
        let class = self.pick(&[Class::Signed, Class::Unsigned]);
        Type::scalar(class, self.pick(&[8, 16, 16, 32, 32, 32, 32, 32, 64, 64]))
    }

    fn scalar_type(&mut self) -> Type {
        if self.chance(self.real_percent) {
            Type::scalar(Class::Real, self.pick(&[16, 32, 32, 64]))
        } else {
            self.integer_type()
        }
    }

    fn vector_of(&mut self, scalar: Type) -> Type {
        scalar.with_components(self.pick(&[2, 4]).min(RESULT_SIZE / scalar.size()))
    }

    fn any_type(&mut self) -> Type {
        let scalar = self.scalar_type();
        if self.chance(self.vector_percent) { self.vector_of(scalar) } else { scalar }
    }

    /// A type with as many components, to convert from.
    fn conversion_source(&mut self, ty: Type) -> Type {
        let peer = self.scalar_type().with_components(ty.components);
        if peer.size() > RESULT_SIZE { ty } else { peer }
    }

    fn number(&mut self, ty: Type) -> u64 {
        if ty.is_real() {
            return ty.round(self.pick(EDGE_REALS));
        }
        ty.wrap(match self.rng.u8(..5) {
            0 => self.rng.i128(-3..10),
            1 => self.pick(MASKS).into(),
            2 => i128::from(self.pick(MASKS)) + 1,
            3 => self.pick(&[8, 16, 24, 32, 255, 1_000_003]),
            _ => (self.rng.i64(..) >> self.rng.u32(..64)).into(),
        })
    }

    fn constant(&mut self, ty: Type) -> Expression {
        let components = if self.chance(70) {
            [self.number(ty); MAX_COMPONENTS]
        } else {
            from_fn(|_| self.number(ty))
        };
        Expression::new(ty, Kind::Constant(components), [])
    }

    fn input(&mut self, ty: Type) -> Expression {
        let of_group = self.chance(self.group_percent);
        // Only a few inputs are used, so that the same one often appears twice.
        let index = self.rng.usize(..(RECORD_SIZE / ty.size()).min(4));
        Expression::new(ty, Kind::Input { of_group, index }, [])
    }

    fn leaf(&mut self, ty: Type) -> Expression {
        let fitting: Vec<_> = (0..self.variables.len())
            .filter(|&at| self.variables[at].components == ty.components)
            .collect();
        if !fitting.is_empty() && self.chance(60) {
            let recent = self.rng.usize(..fitting.len()).max(self.rng.usize(..fitting.len()));
            return self.variable(fitting[recent]).convert(ty);
        }
        match self.rng.u8(..20) {
            0 if ty.components == 1 => Expression::new(Type::UINT, Kind::LocalId, []).convert(ty),
            1..8 if !ty.is_real() => {
                self.input(Type::UINT.with_components(ty.components)).convert(ty)
            }
            _ => self.input(ty),
        }
    }

    fn variable(&self, number: usize) -> Expression {
        Expression::new(self.variables[number], Kind::Variable(number), [])
    }

    fn shift_count(&mut self, ty: Type) -> u64 {
        u64::from(if self.chance(70) {
            self.rng.u32(..ty.bits / 8) * 8
        } else {
            self.rng.u32(..ty.bits)
        })
    }

    /// Masks, shifts or narrows an integer, so that the compiler knows some of its bits.
    fn constrain(&mut self, value: Expression) -> Expression {
        let ty = value.ty;
        let class = self.pick(&[Class::Signed, Class::Unsigned]);
        match self.rng.u8(..9) {
            0..3 => value.with(&AND, self.pick(MASKS)),
            3 | 4 => {
                value.convert(Type { class, ..ty }).with(&RIGHT, self.shift_count(ty)).convert(ty)
            }
            5 => value.with(&LEFT, self.shift_count(ty)),
            6 | 7 => value
                .convert(Type { class, bits: self.pick(&[8, 16, 32]).min(ty.bits), ..ty })
                .convert(ty),
            _ => value.with(self.one_of(&[OR, ADD]), 1),
        }
    }

    fn operand(&mut self, ty: Type, depth: u32) -> Expression {
        let value = self.expression(ty, depth);
        if !ty.is_real() && self.chance(50) { self.constrain(value) } else { value }
    }

    fn operand_or_constant(&mut self, ty: Type, depth: u32) -> Expression {
        if self.chance(if ty.is_real() { 40 } else { 25 }) {
            self.constant(ty)
        } else {
            self.operand(ty, depth)
        }
    }

    fn expression(&mut self, ty: Type, depth: u32) -> Expression {
        if depth == 0 || self.chance(15) {
            return self.leaf(ty);
        }
        let depth = depth - 1;
        match self.rng.u8(..24) {
            0..3 => {
                let from = self.conversion_source(ty);
                let saturates = !ty.is_real() && self.chance(20);
                Expression::new(ty, Kind::Convert { saturates }, [self.operand(from, depth + 1)])
            }
            3..5 => self.choice(ty, depth),
            5 => self.reinterpretation(ty, depth),
            6 if self.chance(self.vector_percent + 10) => self.vector_operation(ty, depth),
            7..10 if self.uses_array && ty.components == 1 => {
                let kind = Kind::Load(self.pick(&[Indexing::Wrapped, Indexing::Guarded]));
                Expression::new(self.array.element, kind, [self.operand(Type::UINT, depth)])
                    .convert(ty)
            }
            10..16 if !ty.is_real() => self.idiom(ty, depth),
            _ => self.operation(ty, depth),
        }
    }

    fn operation(&mut self, ty: Type, depth: u32) -> Expression {
        let family = if ty.is_real() { REAL } else { self.pick(&[COMMON, COMMON, INTEGER]) };
        let operator = self.one_of(family);
        let mut operands = vec![self.operand(ty, depth)];
        operands.extend((1..operator.arity()).map(|_| self.operand_or_constant(ty, depth)));
        if self.chance(25) {
            operands.reverse();
        }
        Expression::new(ty, Kind::Apply(operator), operands)
    }

    fn comparison(&mut self, ty: Type, depth: u32) -> [Expression; 2] {
        [self.operand(ty, depth), self.operand_or_constant(ty, 0)]
    }

    /// Often one of the compared values is also chosen, as in a minimum or a test for zero.
    fn choice(&mut self, ty: Type, depth: u32) -> Expression {
        let compared = if ty.components > 1 || self.chance(70) { ty } else { self.scalar_type() };
        let sides = self.comparison(compared, depth);
        let [yes, no] = from_fn(|_| match self.rng.usize(..4) {
            side @ ..2 if compared == ty => sides[side].clone(),
            _ => self.operand_or_constant(ty, depth),
        });
        let [left, right] = sides;
        Expression::new(ty, Kind::Choose(self.one_of(RELATIONS)), [left, right, yes, no])
    }

    /// An `as_type` of another type of the same size.
    fn reinterpretation(&mut self, ty: Type, depth: u32) -> Expression {
        let scalar = self.scalar_type();
        let from = scalar.with_components(ty.size() / scalar.size());
        if !matches!(from.components, 1 | 2 | 4) {
            return self.operation(ty, depth);
        }
        Expression::new(ty, Kind::Reinterpret, [self.operand(from, depth)])
    }

    /// Builds a vector from scalars, or takes a scalar out of a vector.
    fn vector_operation(&mut self, ty: Type, depth: u32) -> Expression {
        if ty.components > 1 {
            let parts: Vec<_> = (0..ty.components)
                .map(|_| self.operand_or_constant(ty.with_components(1), depth))
                .collect();
            return Expression::new(ty, Kind::Vector, parts);
        }
        let vector = if self.chance(20) {
            let words = Type::UINT.with_components(4);
            Expression::new(
                words,
                Kind::ThroughUnion(self.rng.usize(..UNION_MEMBERS.len())),
                [self.leaf(words)],
            )
        } else {
            let vector = self.vector_of(ty);
            self.expression(vector, depth + 1)
        };
        Expression::new(
            vector.ty.with_components(1),
            Kind::Component(self.rng.usize(..vector.ty.components)),
            [vector],
        )
        .convert(ty)
    }

    fn constrained_leaf(&mut self, ty: Type) -> Expression {
        let leaf = self.leaf(ty);
        self.constrain(leaf)
    }

    /// A pattern that GPU compilers recognise and turn into one instruction.
    fn idiom(&mut self, ty: Type, depth: u32) -> Expression {
        match self.rng.u8(..5) {
            0 => self.byte_packing(ty),
            1 => self.sum_of_products(ty, depth),
            2 => self.carry(ty),
            3 => {
                self.constrained_leaf(ty).apply(self.one_of(&[DIVIDE, REMAINDER]), self.divisor(ty))
            }
            _ => self
                .constrained_leaf(ty)
                .apply(&MULTIPLY, self.operand_or_constant(ty, 0))
                .apply(&ADD, self.operand(ty, depth)),
        }
    }

    fn divisor(&mut self, ty: Type) -> Expression {
        match self.rng.u8(..4) {
            0 => self.constant(ty),
            1 => self.leaf(ty).with(&AND, self.pick(&[3, 63, 0xff])).with(&ADD, 1),
            _ => self.constrained_leaf(ty),
        }
    }

    /// Fills each byte or pair of bytes from one of two sources.
    fn byte_packing(&mut self, ty: Type) -> Expression {
        let sources: [_; 2] = from_fn(|_| self.operand(ty, 0));
        let width = self.pick(&[8, 8, 16]).min(ty.bits);
        let parts = (0..ty.bits).step_by(width as usize).map(|place| {
            let source = sources[self.rng.usize(..2)]
                .clone()
                .with(&RIGHT, u64::from(self.rng.u32(..ty.bits / 8) * 8));
            source.with(&AND, (1 << width) - 1).with(&LEFT, place.into())
        });
        parts.reduce(|whole, part| whole.apply(&OR, part)).expect("a type has a byte")
    }

    fn sum_of_products(&mut self, ty: Type, depth: u32) -> Expression {
        let class = self.pick(&[Class::Signed, Class::Unsigned]);
        let mut sum = self.operand_or_constant(ty, depth);
        for _ in 0..self.rng.u8(2..5) {
            let [left, right] = from_fn(|_| match self.chance(75) {
                true => self.operand(ty, 0).convert(Type { class, bits: 8, ..ty }).convert(ty),
                false => self.constrained_leaf(ty),
            });
            let operator = if self.chance(80) { &ADD } else { self.one_of(COMMON) };
            sum = left.apply(&MULTIPLY, right).apply(operator, sum);
        }
        sum
    }

    /// One step of a long addition or subtraction: the sum with a carry in, or the carry out of
    /// that.
    fn carry(&mut self, ty: Type) -> Expression {
        let ty_unsigned = Type { class: Class::Unsigned, ..ty };
        let [a, b, c, d] = from_fn(|_| self.leaf(ty_unsigned));
        let adds = self.chance(60);
        let step = |left: Expression, right: Expression| {
            let result = left.clone().apply(if adds { &ADD } else { &SUBTRACT }, right.clone());
            let (less, more) = if adds { (result.clone(), left) } else { (left, right) };
            let [one, zero] = [1, 0].map(|bits| Expression::constant(ty_unsigned, bits));
            (result, Expression::new(ty_unsigned, Kind::Choose(&LESS), [less, more, one, zero]))
        };
        let (total, carry_out) = step(step(a, b).0, step(c, d).1);
        match self.rng.u8(..3) {
            0 => total.convert(ty),
            1 => carry_out.convert(ty),
            _ => total.apply(self.one_of(&[XOR, ADD]), carry_out).convert(ty),
        }
    }

    fn declare(&mut self, ty: Type) -> usize {
        self.variables.push(ty);
        self.variables.len() - 1
    }

    fn block(&mut self, depth: u32, in_loop: bool) -> Vec<Statement> {
        (0..self.rng.u8(1..3)).map(|_| self.statement(depth, in_loop)).collect()
    }

    fn statement(&mut self, depth: u32, in_loop: bool) -> Statement {
        let compared = self.scalar_type();
        let (action, operands, blocks) = match self.rng.u8(..20) {
            3..10 if self.maze_size > 0 && self.chance(80) => {
                let action =
                    Action::JumpIf(self.one_of(RELATIONS), self.rng.usize(..=self.maze_size));
                (action, self.comparison(compared, 0).into(), vec![])
            }
            0 | 1 if depth < 2 => {
                let operands = self.comparison(compared, 1).into();
                let blocks = vec![self.block(depth + 1, in_loop), self.block(depth + 1, in_loop)];
                (Action::If(self.one_of(RELATIONS)), operands, blocks)
            }
            2 if depth < 2 => {
                let count = self.operand(Type::UINT, 0);
                (
                    Action::Loop(self.declare(Type::UINT)),
                    vec![count],
                    vec![self.block(depth + 1, true)],
                )
            }
            3..8 if in_loop => (
                Action::BreakIf(self.one_of(RELATIONS)),
                self.comparison(compared, 1).into(),
                vec![],
            ),
            8..16 if self.uses_array => {
                let operands = vec![
                    self.operand(Type::UINT, 0),
                    self.operand_or_constant(self.array.element, 1),
                ];
                (
                    Action::Store(self.pick(&[Indexing::Wrapped, Indexing::Guarded])),
                    operands,
                    vec![],
                )
            }
            // A block assigns to an earlier variable, so that its value depends on the path taken.
            _ if depth > 0 && !self.variables.is_empty() => {
                let number = self.rng.usize(..self.variables.len());
                let height = self.rng.u32(..3);
                (
                    Action::Assign(number),
                    vec![self.operand_or_constant(self.variables[number], height)],
                    vec![],
                )
            }
            _ => {
                let ty = match self.variables.last().copied() {
                    Some(last) if self.chance(60) => last,
                    _ => self.any_type(),
                };
                let value = self.expression(ty, 2);
                (Action::Assign(self.declare(ty)), vec![value], vec![])
            }
        };
        Statement { action, operands, blocks }
    }

    /// Jumps make loops that overlap or have several entries, which a GPU's compiler must rebuild
    /// as nested ones.
    fn maze(&mut self) -> Statement {
        self.maze_size = self.rng.usize(2..8);
        let blocks = (0..self.maze_size).map(|_| self.block(1, false)).collect();
        self.maze_size = 0;
        Statement { action: Action::Maze, operands: Vec::new(), blocks }
    }

    fn function(&mut self) -> Function {
        let element = self.scalar_type();
        let length = self.pick(&[2, 2, 3, 4, 5, 8, 9, 15, 16]);
        self.array = Array { element, length, of_group: self.chance(self.group_percent) };
        self.uses_array = self.chance(20);
        let mut statements: Vec<_> =
            (0..self.rng.u8(2..7)).map(|_| self.statement(0, false)).collect();
        if self.chance(15) && !self.variables.is_empty() {
            statements.push(self.maze());
        }
        let mut results: Vec<_> = (0..self.variables.len())
            .rev()
            .take(self.rng.usize(1..MAX_RESULTS))
            .map(|at| self.variable(at))
            .collect();
        results.push(if self.uses_array {
            Expression::new(
                element,
                Kind::Load(Indexing::Wrapped),
                [Expression::new(Type::UINT, Kind::LocalId, [])],
            )
        } else {
            let ty = self.any_type();
            self.expression(ty, 2)
        });
        Function {
            variables: self.variables.clone(),
            array: self.array,
            statements,
            results,
            has_required_size: self.chance(30),
        }
    }
}
