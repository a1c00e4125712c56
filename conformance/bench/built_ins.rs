//! Counts the instructions of kernels that each call one built-in, on Ochre and on AMD's OpenCL 7.

use ochre_conformance::stage::Peers;
use ochre_conformance::table::markdown;
use ochre_conformance::{Range, Rig};

use crate::Options;
use crate::launches::{self, Counter};
use crate::rocm7::{self, Driver};

pub const NAME: &str = "built-ins";
const ITEMS: usize = 64;
/// Calls that take up to this many times AMD's instructions are left out of the table.
const LISTED_ABOVE: f64 = 1.3;
const RELAXED: &str = "-cl-fast-relaxed-math";

const OF_ONE_REAL: &str = "acos acosh acospi asin asinh asinpi atan atanh atanpi cbrt ceil cos \
    cosh cospi degrees erf erfc exp exp2 exp10 expm1 floor lgamma log log2 log10 log1p logb rint \
    round rsqrt sign sin sinh sinpi sqrt tan tanh tanpi tgamma trunc";
const OF_TWO_REALS: &str =
    "atan2 atan2pi copysign fdim fmax fmod hypot maxmag nextafter pow powr remainder step";
const OF_THREE_REALS: &str = "clamp fma mad mix smoothstep";
const OF_TWO_INTEGERS: &str = "abs_diff add_sat hadd max mul_hi rhadd rotate sub_sat";
const OF_THREE_INTEGERS: &str = "clamp mad_hi mad_sat";
const ROUNDINGS: [&str; 5] = ["", "_rte", "_rtz", "_rtp", "_rtn"];

/// An expression of `x`, `y` and `z`, which have the type `input`.
struct Call {
    input: &'static str,
    expression: String,
    options: &'static str,
}

fn calls() -> Vec<Call> {
    let mut calls = Vec::new();
    let mut add = |input, options, expression| calls.push(Call { input, expression, options });
    let each = |names: &'static str, arguments: &'static str| {
        names.split_whitespace().map(move |name| format!("{name}({arguments})"))
    };
    for (input, options) in [("float", ""), ("double", ""), ("float", RELAXED)] {
        let with_integer = each("ldexp pown rootn", "x, (int)(8 * y)");
        let reals = each(OF_ONE_REAL, "x").chain(each(OF_TWO_REALS, "x, y"));
        for expression in reals.chain(each(OF_THREE_REALS, "x, y, z")).chain(with_integer) {
            add(input, options, expression.replace("acosh(x", "acosh(1 + x"));
        }
    }
    for input in ["int", "uint", "long", "ulong"] {
        let integers = each("abs clz popcount", "x").chain(each(OF_TWO_INTEGERS, "x, y"));
        for expression in integers.chain(each(OF_THREE_INTEGERS, "x, y, z")) {
            add(input, "", expression);
        }
        for rounding in ROUNDINGS {
            add(input, "", format!("convert_float{rounding}(x)"));
            add(input, "", format!("convert_double{rounding}(x)"));
        }
    }
    for input in ["float", "double"] {
        add(input, "", "vload_half(i, (global half *)in)".into());
        for rounding in ROUNDINGS {
            add(input, "", format!("(vstore_half{rounding}(x, i, (global half *)in + 4096), 0)"));
            add(input, "", format!("convert_int_sat{rounding}(x)"));
            add(input, "", format!("convert_float{rounding}(x)"));
        }
    }
    for input in ["float", "int"] {
        let names =
            "sub_group_reduce_add sub_group_scan_inclusive_add sub_group_scan_exclusive_max";
        for expression in each(names, "x") {
            add(input, "", expression);
        }
    }
    calls
}

/// Stores a result of any type without converting it.
const PUT: &str = "#define PUT(T) static __attribute__((overloadable)) \
    void put(global ulong *out, size_t i, T value) { ((global T *)out)[i] = value; }
    PUT(int) PUT(uint) PUT(long) PUT(ulong) PUT(float) PUT(double)\n";

fn kernel(number: usize, Call { input, expression, .. }: &Call) -> String {
    format!(
        "kernel void k{number}(global ulong *out, global {input} *in) {{
             size_t i = get_global_id(0);
             {input} x = in[i], y = in[i + 1], z = in[i + 2];
             put(out, i, {expression});
         }}\n"
    )
}

/// Runs in a driver's process. Launches each call's kernel once.
pub fn launch_all() {
    let (rig, calls) = (Rig::default(), calls());
    let programs = ["", RELAXED].map(|options| {
        let chosen = calls.iter().enumerate().filter(|(_, call)| call.options == options);
        let source: String = chosen.map(|(number, call)| kernel(number, call)).collect();
        rig.program(PUT.to_owned() + &source, &format!("-cl-std=CL2.0 {options}"))
    });
    // These are spread over 0 to 1, which is inside every function's domain. The integer functions
    // take the bits of the doubles.
    let fractions = || (1..=4096).map(|index| (f64::from(index) * 0.618_034).fract());
    let floats = rig.upload(&fractions().map(|value| value as f32).collect::<Vec<_>>());
    let (doubles, out) = (rig.upload(&fractions().collect::<Vec<_>>()), rig.zeros::<u64>(ITEMS));
    for (number, call) in calls.iter().enumerate() {
        let program = &programs[usize::from(call.options == RELAXED)];
        let kernel = program.kernel(&format!("k{number}")).expect("creating a kernel");
        let input = if call.input == "float" { &floats } else { &doubles };
        rig.launch(&kernel, &[&out, input], Range::new([ITEMS]).local([ITEMS]));
    }
    rig.queue.finish().expect("finishing the last kernel");
}

/// The instructions that each call's kernel executes.
fn counts(options: &Options, peers: &Peers, driver: Driver) -> Result<Vec<u64>, String> {
    let mut command = driver.measure(options, peers, options.gpu.as_deref(), NAME)?;
    let counter = Counter::new()?;
    counter.attach(&mut command);
    let output = command.output().map_err(|error| format!("cannot start {NAME}: {error}"))?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    let counts: Option<Vec<_>> = launches::in_order(&stderr).map(|(_, count)| count).collect();
    let counts = counts.filter(|_| output.status.success());
    counts.ok_or_else(|| format!("{NAME} failed: {}\n{stderr}", output.status))
}

/// Lists the calls for which Ochre needs many more instructions, and sums up all of them.
pub fn table(options: &Options) -> Result<String, String> {
    let Some(peers) = rocm7::peers(options, NAME) else { return Ok(String::new()) };
    let ours = counts(options, &peers, Driver::Ochre)?;
    let theirs = counts(options, &peers, Driver::Amd)?;
    let mut lines = vec![[NAME, "Type", "Ochre", "AMD", "Ochre / AMD"].map(String::from).to_vec()];
    let mut logarithms = 0.0;
    for ((call, ours), theirs) in calls().into_iter().zip(&ours).zip(theirs) {
        let ratio = *ours as f64 / theirs as f64;
        logarithms += ratio.ln();
        if ratio > LISTED_ABOVE {
            let kind = if call.options == RELAXED { "float, relaxed" } else { call.input };
            let figures = [ours.to_string(), theirs.to_string(), format!("{ratio:.2}×")];
            lines.push([call.expression, kind.into()].into_iter().chain(figures).collect());
        }
    }
    let (title, mean) =
        (format!("geometric mean of all {}", ours.len()), logarithms / ours.len() as f64);
    lines.push([&title, "", "", "", &format!("{:.2}×", mean.exp())].map(String::from).into());
    Ok(markdown(&lines))
}
