//! Builds a block's nodes, sharing equal ones and simplifying as it goes.

use std::cell::RefCell;

use rustc_hash::FxHashMap;

use super::simplify::simplify;
use super::{Action, Body, High, Id, MemoryAccess, Node, Op, Type, Value, Write};
use crate::interpret::evaluate;

/// A varying 64-bit integer as `base + scale * (high:index)`, with a uniform base. Addresses are
/// kept in this form so that accesses need no 64-bit arithmetic on lanes.
#[derive(Clone, Copy)]
pub struct Linear<T> {
    pub base: T,
    pub scale: u64,
    pub index: T,
    pub high: High<T>,
}

impl<T> Linear<T> {
    fn map<U>(self, rename: impl Fn(T) -> U) -> Linear<U> {
        let high = match self.high {
            High::Zero => High::Zero,
            High::Sign => High::Sign,
            High::Varying(high) => High::Varying(rename(high)),
        };
        Linear { base: rename(self.base), scale: self.scale, index: rename(self.index), high }
    }
}

impl<'a> Linear<Value<'a>> {
    pub fn plus(self, uniform: Value<'a>) -> Self {
        Self { base: self.base + uniform, ..self }
    }

    pub fn times(self, factor: u64) -> Self {
        Self { base: self.base * factor as i64, scale: self.scale.wrapping_mul(factor), ..self }
    }
}

#[derive(Default)]
pub struct Graph {
    nodes: RefCell<Vec<Node>>,
    known: RefCell<FxHashMap<Node, Id>>,
    accesses: RefCell<Vec<MemoryAccess<Id>>>,
    /// The linear forms that are known, by the ids of the value's low and high halves.
    linear_forms: RefCell<FxHashMap<(Id, Id), Linear<Id>>>,
}

impl Graph {
    pub fn size(&self) -> usize {
        self.nodes.borrow().len()
    }

    pub fn node(&self, id: Id) -> Node {
        self.nodes.borrow()[id.index()]
    }

    pub fn value(&self, id: Id) -> Value<'_> {
        Value { graph: self, id }
    }

    pub fn constant(&self, ty: Type, bits: u64) -> Value<'_> {
        self.shared(Op::Constant(bits & ty.ones()), ty, false, &[])
    }

    /// Adds a node without simplifying it, or returns an equal one that exists.
    pub fn shared(&self, op: Op, ty: Type, varying: bool, inputs: &[Value<'_>]) -> Value<'_> {
        let node = node(op, ty, varying, inputs);
        self.value(*self.known.borrow_mut().entry(node).or_insert_with(|| self.push(node)))
    }

    /// Adds a node that is never shared with an equal one, for an effect or a value that changes.
    pub fn unique(&self, op: Op, ty: Type, varying: bool, inputs: &[Value<'_>]) -> Value<'_> {
        self.value(self.push(node(op, ty, varying, inputs)))
    }

    fn push(&self, node: Node) -> Id {
        let mut nodes = self.nodes.borrow_mut();
        nodes.push(node);
        Id(nodes.len() as u32 - 1)
    }

    /// An operation that treats each lane alone. It is uniform if its inputs are.
    pub fn lanewise<'a, const N: usize>(
        &'a self,
        op: Op,
        ty: Type,
        inputs: [Value<'a>; N],
    ) -> Value<'a> {
        let constants = inputs.map(Value::constant);
        if constants.iter().all(Option::is_some) {
            let bits =
                std::array::from_fn(|index| constants.get(index).copied().flatten().unwrap_or(0));
            return self.constant(ty, evaluate(op, inputs[0].ty(), ty, bits));
        }
        let mut inputs = inputs;
        if let Some(simpler) = simplify(op, ty, &mut inputs) {
            return simpler;
        }
        let varying = inputs.iter().any(|input| input.is_varying());
        self.shared(
            op,
            ty,
            varying,
            &inputs.map(|input| if varying { input.splat() } else { input }),
        )
    }

    /// Performs an access, and returns the dwords that it yields.
    pub fn access<'a>(&'a self, access: &MemoryAccess<Value<'a>>) -> Vec<Value<'a>> {
        let mut access = access.clone();
        access.index = access.index.splat();
        for data in &mut access.data {
            *data = data.splat();
        }
        if let Some(buffer) = &mut access.buffer {
            buffer.record = buffer.record.map(Value::splat);
        }
        let number = self.accesses.borrow().len() as u32;
        self.accesses.borrow_mut().push(access.map(|value| value.id));
        let effect = self.unique(Op::Access(number), Type::B32, false, &[]);
        let results = if access.action == Action::Store { 0 } else { access.parts };
        let varying = access.action != Action::ScalarLoad;
        (0..results)
            .map(|part| self.unique(Op::Loaded(part), Type::B32, varying, &[effect]))
            .collect()
    }

    /// Records that the 64-bit value with these halves has this linear form.
    pub fn note_linear(&self, low: Value<'_>, high: Value<'_>, form: Linear<Value<'_>>) {
        if low.is_varying() {
            self.linear_forms.borrow_mut().insert((low.id, high.id), form.map(|value| value.id));
        }
    }

    /// The linear form of the 64-bit value with these halves: the recorded one, or else one with a
    /// scale of 1.
    pub fn linear<'a>(&'a self, low: Value<'a>, high: Value<'a>) -> Linear<Value<'a>> {
        if let Some(form) = self.linear_forms.borrow().get(&(low.id, high.id)) {
            return form.map(|id| self.value(id));
        }
        let zero = self.constant(Type::B32, 0);
        let (base, index, high) = match (low.is_varying(), high.is_varying()) {
            (false, false) => (low.pack(high), zero, High::Zero),
            (true, false) => (zero.pack(high), low, High::Zero),
            _ if high.id == low.shr_signed(31).id => (zero.zero_extend(), low, High::Sign),
            _ => (zero.zero_extend(), low, High::Varying(high)),
        };
        Linear { base, scale: 1, index, high }
    }

    /// Makes a block's body from the first `size` nodes.
    pub fn finish(&self, size: usize, writes: Vec<Write>, active: Id) -> Body {
        let (mut nodes, mut accesses) = (self.nodes.take(), self.accesses.take());
        nodes.truncate(size);
        accesses.truncate(nodes.iter().filter(|node| matches!(node.op, Op::Access(_))).count());
        Body { nodes, accesses, writes, active }
    }
}

fn node(op: Op, ty: Type, varying: bool, inputs: &[Value<'_>]) -> Node {
    Node {
        op,
        ty,
        varying,
        inputs: std::array::from_fn(|index| inputs.get(index).map_or(Id(0), |input| input.id)),
    }
}
