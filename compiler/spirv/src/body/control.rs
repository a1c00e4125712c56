//! Blocks, branches, phis and calls. One block of SPIR-V is always one block of IR.

use std::collections::{HashMap, HashSet};

use spirv::{LoopControl, Op};

use crate::Result;
use crate::functions::function_name;
use crate::module::{Translator, quoted};
use crate::types::{Type, Value, list};
use crate::words::{Id, Operands};

#[derive(Default)]
pub struct Flow<'a> {
    pub first_block: Option<Id>,
    pub block: Option<Id>,
    /// How many edges lead from one block to another. LLVM wants an entry in a phi for each.
    edges: HashMap<(Id, Id), usize>,
    /// Phis are written last, because their operands may be defined later in the function.
    phis: Vec<Phi<'a>>,
    /// The metadata for the back edges to each loop header.
    loops: HashMap<Id, usize>,
}

struct Phi<'a> {
    line: usize,
    block: Id,
    result: Value,
    operands: Operands<'a>,
}

impl<'a> Translator<'a> {
    pub(super) fn control(&mut self, op: Op, mut operands: Operands) -> Result<()> {
        let (text, targets) = match op {
            Op::Label => {
                let (id, flow) = (operands.word()?, &mut self.body.flow);
                flow.block = Some(id);
                flow.first_block.get_or_insert(id);
                self.body.lines.push(format!("b{id}:\n"));
                return Ok(());
            }
            Op::LoopMerge => return self.note_loop(operands),
            Op::Return => ("ret void".into(), Vec::new()),
            Op::ReturnValue => (format!("ret {}", self.value(operands.word()?)?), Vec::new()),
            Op::Branch => {
                let target = operands.word()?;
                (format!("br label %b{target}"), vec![target])
            }
            Op::BranchConditional => {
                let (condition, yes, no) =
                    (self.value(operands.word()?)?, operands.word()?, operands.word()?);
                (format!("br {condition}, label %b{yes}, label %b{no}"), vec![yes, no])
            }
            Op::Switch => self.switch(operands)?,
            _ => ("unreachable".into(), Vec::new()),
        };
        let flow = &mut self.body.flow;
        let Some(block) = flow.block else { refuse!("it is in no block") };
        for &target in &targets {
            *flow.edges.entry((block, target)).or_default() += 1;
            self.body.order.reach(target);
        }
        let hint = targets.iter().find_map(|target| flow.loops.get(target));
        let hint = hint.map_or(String::new(), |node| format!(", !llvm.loop !{node}"));
        self.statement(text + &hint);
        Ok(())
    }

    fn switch(&mut self, mut operands: Operands) -> Result<(String, Vec<Id>)> {
        let (selector, default) = (self.value(operands.word()?)?, operands.word()?);
        let (mut cases, mut targets) = (String::new(), vec![default]);
        while !operands.is_empty() {
            let (literal, target) = (operands.literal(selector.ty.bits()?)?, operands.word()?);
            cases += &format!(" {} {literal}, label %b{target}", selector.ty);
            targets.push(target);
        }
        Ok((format!("switch {selector}, label %b{default} [{cases} ]"), targets))
    }

    fn note_loop(&mut self, mut operands: Operands) -> Result<()> {
        let (_merge, _continue, control) = (operands.word()?, operands.word()?, operands.word()?);
        let control = LoopControl::from_bits_truncate(control);
        // Each of these controls has one operand, and they come before the count.
        let earlier = LoopControl::DEPENDENCY_LENGTH
            | LoopControl::MIN_ITERATIONS
            | LoopControl::MAX_ITERATIONS
            | LoopControl::ITERATION_MULTIPLE
            | LoopControl::PEEL_COUNT;
        let hint = match operands.0.get((control & earlier).iter().count()) {
            _ if control.contains(LoopControl::DONT_UNROLL) => "disable\"".into(),
            Some(count) if control.contains(LoopControl::PARTIAL_COUNT) => {
                format!("count\", i32 {count}")
            }
            _ if control.contains(LoopControl::UNROLL) => "enable\"".into(),
            _ => return Ok(()),
        };
        let node = self.fresh_number();
        self.declare(format!("!{node} = distinct !{{!{node}, !{{!\"llvm.loop.unroll.{hint}}}}}"));
        if let Some(header) = self.body.flow.block {
            self.body.flow.loops.insert(header, node);
        }
        Ok(())
    }

    pub(super) fn phi(&mut self, ty: &Type, operands: Operands<'a>) -> Value {
        let result = ty.constant(format!("%v{}", self.fresh_number()));
        let body = &mut self.body;
        let (line, block) = (body.lines.len(), body.flow.block.unwrap_or_default());
        body.flow.phis.push(Phi { line, block, result: result.clone(), operands });
        body.lines.push(String::new());
        result
    }

    pub(super) fn finish_flow(&mut self) -> Result<()> {
        while let Some(Phi { line, block, result, operands }) = self.body.flow.phis.pop() {
            let (mut entries, mut seen) = (Vec::new(), HashSet::new());
            for &[value, parent] in operands.0.as_chunks().0 {
                if !seen.insert(parent) {
                    continue;
                }
                let edges = self.body.flow.edges.get(&(parent, block)).copied().unwrap_or_default();
                entries.extend(vec![format!("[ {}, %b{parent} ]", self.value(value)?.text); edges]);
            }
            self.body.lines[line] =
                format!("  {} = phi {} {} ; OpPhi\n", result.text, result.ty, list(entries));
        }
        Ok(())
    }

    pub(super) fn call_function(&mut self, ty: &Type, mut operands: Operands) -> Result<Value> {
        let (function, arguments) = (operands.word()?, self.take_rest(operands)?);
        // An intrinsic is called directly, because some of its arguments may have to be constants.
        let callee = match self.intrinsic(function)? {
            Some(name) => format!("@{}", quoted(&name)),
            None => function_name(function),
        };
        Ok(self.emit(ty, format!("call {ty} {callee}({})", list(arguments))))
    }
}
