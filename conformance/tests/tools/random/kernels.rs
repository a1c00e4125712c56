//! Large random kernels of integer arithmetic, control flow and local memory. Each piece is made as
//! OpenCL C together with a closure that does the same on the host.
//!
//! A kernel runs in phases. Before each, the work-items exchange a word through local memory.

use fastrand::Rng;

/// The work-group has three dimensions, and ends in a partial wave in either wave size.
pub const GROUP: [usize; 3] = [7, 5, 2];
pub const ITEMS: usize = GROUP[0] * GROUP[1] * GROUP[2];
pub const VARIABLES: usize = 4;
const PRIVATE_WORDS: usize = 20;
const PHASES: usize = 2;

/// The state of one work-item on the host.
struct Item {
    id: [u32; 3],
    variables: [u32; VARIABLES],
    /// Another item's input, as a vector.
    lanes: [u32; VARIABLES],
    private: [u32; PRIVATE_WORDS],
    /// Local memory changes only between phases.
    shared: [u32; ITEMS],
}

#[derive(Clone, Copy, PartialEq)]
enum Flow {
    Next,
    Break,
    Continue,
}

/// A piece of a kernel: its text, and what it does to a work-item on the host.
struct Code<T> {
    text: String,
    run: Box<dyn Fn(&mut Item) -> T>,
}

fn code<T>(text: String, run: impl Fn(&mut Item) -> T + 'static) -> Code<T> {
    Code { text, run: Box::new(run) }
}

/// `$` and `@` stand for the operands.
type Operator = (&'static str, fn(u32, u32) -> u32);

const OPERATORS: &[Operator] = &[
    ("($ + @)", u32::wrapping_add),
    ("($ - @)", u32::wrapping_sub),
    ("($ * @)", u32::wrapping_mul),
    ("($ ^ @)", |a, b| a ^ b),
    ("($ & ~@)", |a, b| a & !b),
    ("($ | @)", |a, b| a | b),
    ("($ << @)", u32::wrapping_shl),
    ("($ >> @)", u32::wrapping_shr),
    ("(uint)((int)$ >> @)", |a, b| (a as i32).wrapping_shr(b) as u32),
    ("($ / (@ | 1))", |a, b| a / (b | 1)),
    ("(uint)((int)$ % (int)(@ >> 9 | 1))", |a, b| (a as i32 % (b >> 9 | 1) as i32) as u32),
    ("(uint)(((ulong)$ * 0x9e3779b97f4a7c15ul) >> @)", |a, b| {
        u64::from(a).wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_shr(b) as u32
    }),
    ("(uint)((char)$ * (ushort)@)", |a, b| (i32::from(a as i8) * i32::from(b as u16)) as u32),
    ("(uint)add_sat((short)$, (short)@)", |a, b| (a as i16).saturating_add(b as i16) as u32),
    ("sub_sat($, @)", u32::saturating_sub),
    ("mul_hi($, @)", |a, b| ((u64::from(a) * u64::from(b)) >> 32) as u32),
    ("rotate($, @)", u32::rotate_left),
    ("min($, @)", u32::min),
    ("(uint)max((int)$, (int)@)", |a, b| (a as i32).max(b as i32) as u32),
    ("(popcount($) + clz(@))", |a, b| a.count_ones() + b.leading_zeros()),
    ("(uint)($ < @)", |a, b| (a < b).into()),
];

fn leaf(rng: &mut Rng) -> Code<u32> {
    match rng.u8(0..6) {
        0 => {
            let value = rng.u32(..) >> rng.u32(0..32);
            code(format!("{value}u"), move |_| value)
        }
        1 => {
            let dimension = rng.usize(0..3);
            code(format!("(uint)get_local_id({dimension})"), move |item| item.id[dimension])
        }
        2 => {
            let lane = rng.usize(0..VARIABLES);
            code(format!("lanes.s{lane}"), move |item| item.lanes[lane])
        }
        _ => {
            let variable = rng.usize(0..VARIABLES);
            code(format!("v{variable}"), move |item| item.variables[variable])
        }
    }
}

fn expression(rng: &mut Rng, depth: u32) -> Code<u32> {
    if depth == 0 || rng.u8(0..4) == 0 {
        return leaf(rng);
    }
    let Code { text, run: a } = expression(rng, depth - 1);
    match rng.u8(0..10) {
        0 => code(format!("shared[{text} % {ITEMS}]"), move |item| {
            item.shared[a(item) as usize % ITEMS]
        }),
        1 => code(format!("own[{text} % {PRIVATE_WORDS}]"), move |item| {
            item.private[a(item) as usize % PRIVATE_WORDS]
        }),
        2 => code(format!("(uint)get_local_id({text} % 4)"), move |item| {
            let dimension = a(item) as usize % 4;
            item.id.get(dimension).copied().unwrap_or(0)
        }),
        _ => {
            let b = expression(rng, depth - 1);
            let (pattern, operate) = OPERATORS[rng.usize(..OPERATORS.len())];
            code(pattern.replace('$', &text).replace('@', &b.text), move |item| {
                operate(a(item), (b.run)(item))
            })
        }
    }
}

/// A number below `limit`. Variable 0 starts the same in every item, so some branches are uniform.
fn choice(rng: &mut Rng, limit: u32) -> Code<u32> {
    let Code { text, run } = expression(rng, 1);
    code(format!("{text} % {limit}"), move |item| run(item) % limit)
}

fn assignment(rng: &mut Rng) -> Code<Flow> {
    let depth = rng.u32(0..4);
    let variable = rng.usize(0..VARIABLES);
    let value = expression(rng, depth);
    if rng.u8(0..6) == 0 {
        let index = choice(rng, PRIVATE_WORDS as u32);
        return code(format!("own[{}] = {};\n", index.text, value.text), move |item| {
            let (index, value) = ((index.run)(item), (value.run)(item));
            item.private[index as usize] = value;
            Flow::Next
        });
    }
    let (operator, kept) = if rng.bool() { ("+=", 1) } else { ("=", 0) };
    code(format!("v{variable} {operator} {};\n", value.text), move |item| {
        item.variables[variable] = (value.run)(item).wrapping_add(kept * item.variables[variable]);
        Flow::Next
    })
}

fn sequence(statements: &[Code<Flow>], item: &mut Item) -> Flow {
    for statement in statements {
        let flow = (statement.run)(item);
        if flow != Flow::Next {
            return flow;
        }
    }
    Flow::Next
}

fn jump(text: &str, flow: Flow) -> Code<Flow> {
    code(text.into(), move |_| flow)
}

fn join(statements: Vec<Code<Flow>>) -> Code<Flow> {
    code(statements.iter().map(|statement| statement.text.as_str()).collect(), move |item| {
        sequence(&statements, item)
    })
}

fn block(rng: &mut Rng, depth: u32, in_loop: bool) -> Code<Flow> {
    join((0..rng.u8(1..3)).map(|_| statement(rng, depth, in_loop)).collect())
}

fn branch(rng: &mut Rng, depth: u32, in_loop: bool) -> Code<Flow> {
    let condition = choice(rng, 3);
    let taken = block(rng, depth, in_loop);
    let other = match rng.u8(0..4) {
        0 if in_loop => jump("break;\n", Flow::Break),
        1 if in_loop => jump("continue;\n", Flow::Continue),
        _ => block(rng, depth, in_loop),
    };
    let text = format!("if ({}) {{\n{}}} else {{\n{}}}\n", condition.text, taken.text, other.text);
    code(
        text,
        move |item| if (condition.run)(item) != 0 { (taken.run)(item) } else { (other.run)(item) },
    )
}

fn repeat(rng: &mut Rng, depth: u32) -> Code<Flow> {
    let (count, body) = (choice(rng, 6), block(rng, depth, true));
    code(
        format!("for (uint left = {}; left; left--) {{\n{}}}\n", count.text, body.text),
        move |item| {
            for _ in 0..(count.run)(item) {
                if (body.run)(item) == Flow::Break {
                    break;
                }
            }
            Flow::Next
        },
    )
}

fn copy(rng: &mut Rng, variable: usize) -> Code<Flow> {
    let value = leaf(rng);
    code(format!("v{variable} = {};\n", value.text), move |item| {
        item.variables[variable] = (value.run)(item);
        Flow::Next
    })
}

/// Some cases fall through, and one value has no case. Half of the switches only choose one
/// variable's value, which leaves blocks with next to nothing in them.
fn switch(rng: &mut Rng, depth: u32, in_loop: bool) -> Code<Flow> {
    let count = rng.u32(2..5);
    let selector = choice(rng, count + 1);
    let copied_to = rng.bool().then(|| rng.usize(0..VARIABLES));
    let mut case = || {
        let ending =
            if rng.u8(0..4) == 0 { jump("", Flow::Next) } else { jump("break;\n", Flow::Break) };
        let body = match copied_to {
            Some(variable) => copy(rng, variable),
            None => statement(rng, depth, in_loop),
        };
        join(vec![body, ending])
    };
    let cases: Vec<_> = (0..count).map(|_| case()).collect();
    let text: String = cases
        .iter()
        .enumerate()
        .map(|(label, case)| format!("case {label}: {}", case.text))
        .collect();
    code(format!("switch ({}) {{\n{text}}}\n", selector.text), move |item| {
        match sequence(&cases[(selector.run)(item) as usize..], item) {
            Flow::Continue => Flow::Continue,
            _ => Flow::Next,
        }
    })
}

fn statement(rng: &mut Rng, depth: u32, in_loop: bool) -> Code<Flow> {
    match if depth == 0 { 3 } else { rng.u8(0..4) } {
        0 => branch(rng, depth - 1, in_loop),
        1 => repeat(rng, depth - 1),
        2 => switch(rng, depth - 1, in_loop),
        _ => assignment(rng),
    }
}

/// A kernel, with the input and the expected output of one work-group. Every group gets the same
/// input, so a launch may have any number of them.
pub struct RandomKernel {
    pub source: String,
    pub input: Vec<[u32; VARIABLES]>,
    pub output: Vec<[u32; VARIABLES]>,
}

impl RandomKernel {
    pub fn new(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let phases: Vec<_> =
            (0..PHASES).map(|_| join((0..3).map(|_| statement(rng, 3, false)).collect())).collect();
        let uniform = rng.u32(..);
        let input: Vec<_> =
            (0..ITEMS).map(|_| [uniform, rng.u32(..), rng.u32(..), rng.u32(..9)]).collect();
        Self { source: source(&phases), output: evaluate(&phases, &input), input }
    }
}

fn source(phases: &[Code<Flow>]) -> String {
    let exchange =
        "barrier(CLK_LOCAL_MEM_FENCE);\nshared[place] = v1 ^ v2;\nbarrier(CLK_LOCAL_MEM_FENCE);\n";
    let body: String = phases.iter().map(|phase| format!("{exchange}{}", phase.text)).collect();
    let [width, height, _] = GROUP;
    format!(
        "kernel void k(global uint4 *out, global const uint4 *in) {{
local uint shared[{ITEMS}];
uint place = (get_local_id(2) * {height} + get_local_id(1)) * {width} + get_local_id(0), \
    own[{PRIVATE_WORDS}] = {{0}};
uint v0 = in[0].x, v1 = in[place].y, v2 = in[place].z, v3 = in[place].w;
uint4 lanes = in[{ITEMS} - 1 - place];
{body}out[get_group_id(0) * {ITEMS} + place] = (uint4)(v0, v1, v2, v3);
}}\n"
    )
}

fn evaluate(phases: &[Code<Flow>], input: &[[u32; VARIABLES]]) -> Vec<[u32; VARIABLES]> {
    let start = |(place, &variables)| Item {
        id: [place % GROUP[0], place / GROUP[0] % GROUP[1], place / GROUP[0] / GROUP[1]]
            .map(|id: usize| id as u32),
        variables,
        lanes: input[ITEMS - 1 - place],
        private: [0; PRIVATE_WORDS],
        shared: [0; ITEMS],
    };
    let mut items: Vec<Item> = input.iter().enumerate().map(start).collect();
    for phase in phases {
        let shared =
            std::array::from_fn(|place| items[place].variables[1] ^ items[place].variables[2]);
        for item in &mut items {
            item.shared = shared;
            (phase.run)(item);
        }
    }
    items.iter().map(|item| item.variables).collect()
}
