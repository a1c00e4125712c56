//! Writes functions as OpenCL C.

use std::fmt::{self, Write};

use super::tree::*;
use super::types::{Class, Type};

/// Each function becomes a kernel, named `k` and its position.
pub fn program(functions: &[Function]) -> String {
    let kernels: String = functions
        .iter()
        .enumerate()
        .map(|(position, function)| kernel(function, position))
        .collect();
    let mut text = String::from(
        "#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n#pragma OPENCL FP_CONTRACT OFF\n",
    );
    for (shape, member) in UNION_MEMBERS.iter().enumerate() {
        if kernels.contains(&format!("through_union{shape}(")) {
            text += &union_functions(shape, member);
        }
    }
    text + &kernels
}

fn union_functions(shape: usize, member: &str) -> String {
    let inlining = if shape % 2 == 1 { "__attribute__((noinline)) " } else { "" };
    format!(
        "typedef union {{ {member} other; uint words[4]; }} Union{shape};
{inlining}Union{shape} pass{shape}(Union{shape} u) {{ return u; }}
uint4 through_union{shape}(uint4 v) {{
    Union{shape} u;
    vstore4(v, 0, u.words);
    u = pass{shape}(u);
    return vload4(0, u.words);
}}\n"
    )
}

fn kernel(function: &Function, position: usize) -> String {
    let writer = Writer { array: function.array };
    let mut body = writer.block(&function.statements, 1);
    for (slot, result) in function.results.iter().enumerate() {
        let value = writer.expression(result);
        _ = writeln!(
            body,
            "    *(global {} *)&out[get_global_id(0) * {MAX_RESULTS} + {slot}] = {value};",
            result.ty
        );
    }
    let size = format!("__attribute__((reqd_work_group_size({GROUP_SIZE}, 1, 1))) ");
    let size = if function.has_required_size { &size } else { "" };
    let mut text = format!(
        "kernel {size}void k{position}(global uint4 *restrict out, \
         global const uint8 *restrict items, global const uint8 *restrict groups) {{
    global const void *item = items + get_global_id(0), *group = groups + get_group_id(0);\n"
    );
    for (number, ty) in function
        .variables
        .iter()
        .enumerate()
        .filter(|(number, _)| body.contains(&format!("v{number}_")))
    {
        _ = writeln!(text, "    {ty} v{number}_ = 0;");
    }
    if body.contains("array[") {
        let Array { element, length, of_group } = function.array;
        let first = format!("{}[i % {}]", record(element, of_group), RECORD_SIZE / element.size());
        _ = writeln!(text, "    {element} array[{length}];");
        _ = writeln!(text, "    for (int i = 0; i < {length}; i++) array[i] = {first};");
    }
    text + &body + "}\n"
}

fn record(ty: Type, of_group: bool) -> String {
    format!("((global const {ty} *){})", if of_group { "group" } else { "item" })
}

/// Puts the operands in the place of `$0`, `$1` and so on.
fn fill(pattern: &str, operands: &[String]) -> String {
    let each = operands.iter().enumerate();
    each.fold(pattern.into(), |text, (position, operand)| {
        text.replace(&format!("${position}"), operand)
    })
}

fn constant(ty: Type, components: &[u64]) -> String {
    let literals: Vec<_> =
        components[..ty.components].iter().map(|&bits| ty.literal(bits)).collect();
    if ty.components == 1 {
        literals.concat()
    } else {
        format!("(({ty})({}))", literals.join(", "))
    }
}

/// Expands `#T`, `#U` and `#M` in an operator's pattern. Scalars are promoted to `int` and need a
/// cast back. Vectors allow no cast, so they use `as_type`.
fn with_casts(pattern: &str, ty: Type) -> String {
    let cast = |to: Type| if ty.components == 1 { format!("({to})") } else { format!("as_{to}") };
    let bits = if ty.components == 1 { ty.bits.max(32) } else { ty.bits };
    let pattern = pattern
        .replace("#T", &cast(ty))
        .replace("#U", &cast(Type { class: Class::Unsigned, bits, ..ty }));
    pattern.replace("#M", &constant(ty, &[u64::from(ty.bits) - 1; 4]))
}

struct Writer {
    array: Array,
}

impl Writer {
    fn expressions(&self, expressions: &[Expression]) -> Vec<String> {
        expressions.iter().map(|expression| self.expression(expression)).collect()
    }

    fn expression(&self, expression: &Expression) -> String {
        let ty = expression.ty;
        let operands = self.expressions(&expression.operands);
        let pattern = match expression.kind {
            Kind::Constant(components) => constant(ty, &components),
            Kind::Input { of_group, index } => format!("{}[{index}]", record(ty, of_group)),
            Kind::LocalId => "(uint)get_local_id(0)".into(),
            Kind::Variable(number) => format!("v{number}_"),
            Kind::Apply(operator) => with_casts(operator.pattern, ty),
            Kind::Convert { saturates: true } => format!("convert_{ty}_sat($0)"),
            Kind::Convert { .. } if ty.components == 1 => format!("({ty})$0"),
            Kind::Convert { .. } => format!("convert_{ty}($0)"),
            Kind::Reinterpret => format!("as_{ty}($0)"),
            Kind::Choose(relation) if ty.components == 1 => {
                format!("({ty})({} ? $2 : $3)", relation.pattern)
            }
            Kind::Choose(relation) => format!("({} ? $2 : $3)", relation.pattern),
            Kind::Component(index) => format!("($0).s{index}"),
            Kind::Vector => return format!("(({ty})({}))", operands.join(", ")),
            Kind::Load(Indexing::Wrapped) => format!("array[{}]", self.index(Indexing::Wrapped)),
            Kind::Load(Indexing::Guarded) => {
                let index = self.index(Indexing::Guarded);
                format!("({ty})({index} < {} ? array[{index}] : ({ty})0)", self.array.length)
            }
            Kind::ThroughUnion(shape) => format!("through_union{shape}($0)"),
        };
        fill(&pattern, &operands)
    }

    fn index(&self, indexing: Indexing) -> impl fmt::Display {
        format!("$0 % {}", self.array.modulus(indexing))
    }

    fn block(&self, statements: &[Statement], depth: usize) -> String {
        statements.iter().map(|statement| self.statement(statement, depth)).collect()
    }

    fn statement(&self, statement: &Statement, depth: usize) -> String {
        let indent = "    ".repeat(depth);
        let block = |position: usize| {
            format!("{{\n{}{indent}}}", self.block(&statement.blocks[position], depth + 1))
        };
        let pattern = match statement.action {
            Action::Assign(number) => format!("v{number}_ = $0;"),
            Action::Store(Indexing::Wrapped) => {
                format!("array[{}] = $1;", self.index(Indexing::Wrapped))
            }
            Action::Store(Indexing::Guarded) => {
                let index = self.index(Indexing::Guarded);
                let length = self.array.length;
                format!("{{ uint at = {index}; if (at < {length}) array[at] = $1; }}")
            }
            Action::If(relation) => {
                format!("if ({}) {} else {}", relation.pattern, block(0), block(1))
            }
            Action::Loop(number) => format!(
                "for (uint count = $0 % {LOOP_MODULUS}, i = 0; i < count && \
                     (v{number}_ = i, true); i++) {}",
                block(0)
            ),
            Action::Maze => {
                let count = statement.blocks.len();
                let blocks: String =
                    (0..count).map(|at| format!("block{at}: {}\n{indent}", block(at))).collect();
                format!("int jumps = {MAX_JUMPS};\n{indent}{blocks}block{count}:;")
            }
            Action::JumpIf(relation, to) => {
                format!("if (({}) && jumps-- > 0) goto block{to};", relation.pattern)
            }
            Action::BreakIf(relation) => format!("if ({}) break;", relation.pattern),
        };
        format!("{indent}{}\n", fill(&pattern, &self.expressions(&statement.operands)))
    }
}
