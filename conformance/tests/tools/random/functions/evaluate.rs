//! Runs a function on the host, for one work-item.

use std::array::from_fn;

use super::operators::Relation;
use super::tree::*;
use super::types::{Component, MAX_COMPONENTS, Type, Value};

pub struct Inputs<'a> {
    pub item: &'a [u8; RECORD_SIZE],
    pub group: &'a [u8; RECORD_SIZE],
    pub local_id: u64,
}

/// Gives `None` if a branch or a store depended on an unspecified value.
pub fn results(function: &Function, inputs: &Inputs) -> Option<Vec<Value>> {
    let Array { element, length, of_group } = function.array;
    let first = |index| inputs.read(element, of_group, index % (RECORD_SIZE / element.size()))[0];
    let mut item = WorkItem {
        inputs,
        shape: function.array,
        variables: vec![[Some(0); MAX_COMPONENTS]; function.variables.len()],
        array: (0..length as usize).map(first).collect(),
        jumps: 0,
    };
    _ = item.run(&function.statements)?;
    Some(function.results.iter().map(|result| item.value(result)).collect())
}

impl Inputs<'_> {
    fn read(&self, ty: Type, of_group: bool, index: usize) -> Value {
        ty.read(&(if of_group { self.group } else { self.item })[index * ty.size()..])
    }
}

struct WorkItem<'a> {
    inputs: &'a Inputs<'a>,
    shape: Array,
    variables: Vec<Value>,
    array: Vec<Component>,
    jumps: u32,
}

/// Where a work-item goes after a statement.
enum Next {
    Statement,
    AfterLoop,
    Block(usize),
}

/// Gives `None` if a component is a NaN, because its bits are not specified.
fn reinterpret(value: Value, from: Type, to: Type) -> Option<Value> {
    let mut bytes = Vec::new();
    for component in &value[..from.components] {
        bytes.extend(
            &component.filter(|&bits| !from.is_nan(bits))?.to_le_bytes()[..from.bits as usize / 8],
        );
    }
    Some(to.read(&bytes))
}

impl WorkItem<'_> {
    fn value(&self, expression: &Expression) -> Value {
        let ty = expression.ty;
        let operands: [Value; MAX_COMPONENTS] = from_fn(|position| {
            expression
                .operands
                .get(position)
                .map_or([Some(0); MAX_COMPONENTS], |operand| self.value(operand))
        });
        let from = expression.operands.first().map_or(ty, |operand| operand.ty);
        let [a, b, c, d] = operands;
        let each = |compute: &dyn Fn(usize) -> Component| {
            from_fn(|at| if at < ty.components { compute(at) } else { None })
        };
        match expression.kind {
            Kind::Constant(components) => components.map(Some),
            Kind::Input { of_group, index } => self.inputs.read(ty, of_group, index),
            Kind::LocalId => [Some(self.inputs.local_id); MAX_COMPONENTS],
            Kind::Variable(number) => self.variables[number],
            Kind::Apply(operator) => each(&|at| operator.apply(ty, [a[at]?, b[at]?, c[at]?])),
            Kind::Convert { saturates } => each(&|at| ty.convert(from, a[at]?, saturates)),
            Kind::Reinterpret => reinterpret(a, from, ty).unwrap_or_default(),
            Kind::Choose(relation) => {
                each(&|at| if relation.holds(from, a[at]?, b[at]?) { c[at] } else { d[at] })
            }
            Kind::Component(index) => [a[index]; MAX_COMPONENTS],
            Kind::Vector => operands.map(|operand| operand[0]),
            Kind::Load(indexing) => {
                each(&|_| *self.array.get(self.index(a[0]?, indexing)).unwrap_or(&Some(0)))
            }
            Kind::ThroughUnion(_) => a,
        }
    }

    fn index(&self, number: u64, indexing: Indexing) -> usize {
        (number % self.shape.modulus(indexing)) as usize
    }

    fn holds(&self, relation: &Relation, operands: &[Expression]) -> Option<bool> {
        Some(relation.holds(
            operands[0].ty,
            self.value(&operands[0])[0]?,
            self.value(&operands[1])[0]?,
        ))
    }

    fn run(&mut self, statements: &[Statement]) -> Option<Next> {
        for statement in statements {
            match self.step(statement)? {
                Next::Statement => {}
                elsewhere => return Some(elsewhere),
            }
        }
        Some(Next::Statement)
    }

    fn step(&mut self, Statement { action, operands, blocks }: &Statement) -> Option<Next> {
        match *action {
            Action::Assign(number) => self.variables[number] = self.value(&operands[0]),
            Action::Store(indexing) => {
                let index = self.index(self.value(&operands[0])[0]?, indexing);
                let value = self.value(&operands[1]);
                if let Some(element) = self.array.get_mut(index) {
                    *element = value[0];
                }
            }
            Action::If(relation) => {
                return self.run(&blocks[usize::from(!self.holds(relation, operands)?)]);
            }
            Action::Loop(counter) => {
                for round in 0..self.value(&operands[0])[0]? % LOOP_MODULUS {
                    self.variables[counter][0] = Some(round);
                    match self.run(&blocks[0])? {
                        Next::Statement => {}
                        Next::AfterLoop => break,
                        jump => return Some(jump),
                    }
                }
            }
            Action::BreakIf(relation) if self.holds(relation, operands)? => {
                return Some(Next::AfterLoop);
            }
            Action::Maze => {
                let mut at = 0;
                while let Some(block) = blocks.get(at) {
                    at = if let Next::Block(to) = self.run(block)? { to } else { at + 1 };
                }
            }
            Action::JumpIf(relation, to)
                if self.jumps < MAX_JUMPS && self.holds(relation, operands)? =>
            {
                self.jumps += 1;
                return Some(Next::Block(to));
            }
            Action::BreakIf(_) | Action::JumpIf(..) => {}
        }
        Some(Next::Statement)
    }
}
