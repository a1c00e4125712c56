//! Compiled kernels, against the same computation on the host.

use super::bench::{Bench, CodeObject, FAMILIES, Random, finish};
use crate::host::Vectors;

/// Runs a check on every family, strictly and then leniently, and on some of them compiled.
fn on_every_gpu(options: &[&str], source: &str, check: impl Fn(&mut Bench)) {
    for (processor, lanes) in FAMILIES {
        let code = CodeObject::compile(processor, lanes, options, source);
        let mut bench = Bench::new(&code);
        if lanes == 64 {
            bench.core.host = bench.core.host.min(Vectors::Avx2);
        }
        let tiers = if processor == "gfx1030" { 3 } else { 2 };
        for tier in [(true, false), (false, false), (false, true)].into_iter().take(tiers) {
            println!("{processor}, {lanes} lanes, strict and compiled: {tier:?}");
            (bench.strict, bench.compiles) = tier;
            check(&mut bench);
        }
    }
}

fn awkward_pairs(count: usize) -> Vec<[u64; 2]> {
    let mut random = Random(1);
    (0..count).map(|_| [random.awkward(), random.awkward()]).collect()
}

/// Checks `expression` of `a` and `b`, which have the C type `ty`, on bits that `expected` sees
/// too.
type Case = (&'static str, &'static str, fn(u64, u64) -> u64);

fn check_expressions(options: &[&str], count: usize, cases: &[Case]) {
    let kernel = |(number, (ty, expression, _)): (usize, &Case)| {
        format!(
            "kernel void k{number}(global ulong *in, global {ty} *out) {{
                {ty} a = *(global {ty} *)&in[2 * GID], b = *(global {ty} *)&in[2 * GID + 1];
                *(global {ty} *)((global ulong *)out + GID) = {expression};
            }}"
        )
    };
    let source = "#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n".to_owned()
        + &cases.iter().enumerate().map(kernel).collect::<String>();
    let input = awkward_pairs(count);
    on_every_gpu(options, &source, |bench| {
        for (number, (ty, expression, expected)) in cases.iter().enumerate() {
            let canonical = |bits: u64| match *ty {
                "half" if bits & 0x7fff > 0x7c00 => 0,
                "float" if f32::from_bits(bits as u32).is_nan() => 0,
                "double" if f64::from_bits(bits).is_nan() => 0,
                _ => bits ^ 1 << 40,
            };
            let output: Vec<u64> = bench.map(&format!("k{number}"), &input, input.len());
            for (&[a, b], found) in input.iter().zip(output) {
                let wanted = expected(a, b);
                assert!(
                    canonical(found) == canonical(wanted),
                    "{ty} {expression} of {a:#x}, {b:#x}: {found:#x}, not {wanted:#x}"
                );
            }
        }
    });
}

#[test]
fn integer_arithmetic_is_exact() {
    check_expressions(
        &[],
        4001,
        &[
            ("uint", "b ? a / b : 0", |a, b| (a as u32).checked_div(b as u32).unwrap_or(0).into()),
            ("int", "b > 0 ? a % b : 0", |a, b| {
                if b as i32 > 0 { ((a as i32 % b as i32) as u32).into() } else { 0 }
            }),
            ("ushort", "b ? a / b : 0", |a, b| {
                (a as u16).checked_div(b as u16).unwrap_or(0).into()
            }),
            ("char", "a * b + (a >> (b & 7))", |a, b| {
                (a as u8).wrapping_mul(b as u8).wrapping_add((a as i8 >> (b & 7)) as u8).into()
            }),
            ("ulong", "b ? a / b : 0", |a, b| a.checked_div(b).unwrap_or(0)),
            ("long", "a * b - (a >> b) + (a < b)", |a, b| {
                let (x, y) = (a as i64, b as i64);
                x.wrapping_mul(y).wrapping_sub(x >> (b & 63)).wrapping_add((x < y).into()) as u64
            }),
            ("ulong", "(a << 13 | a >> 51) ^ __builtin_bswap64(b)", |a, b| {
                a.rotate_left(13) ^ b.swap_bytes()
            }),
            ("ulong", "__builtin_clzl(a | 1) + __builtin_popcountl(b)", |a, b| {
                ((a | 1).leading_zeros() + b.count_ones()).into()
            }),
            ("short", "__builtin_elementwise_add_sat(a, b)", |a, b| {
                ((a as i16).saturating_add(b as i16) as u16).into()
            }),
            ("uint", "__builtin_elementwise_sub_sat(a, b)", |a, b| {
                (a as u32).saturating_sub(b as u32).into()
            }),
        ],
    );
}

#[test]
fn float_arithmetic_is_correctly_rounded() {
    use half::f16;
    fn half(a: u64, b: u64, operation: fn(f64, f64) -> f64) -> u64 {
        let exact = operation(f16::from_bits(a as u16).into(), f16::from_bits(b as u16).into());
        // Rounding to odd on the way keeps the second rounding right.
        let near = exact as f32;
        let inexact = f64::from(near) != exact && near.is_finite();
        let odd =
            (near.to_bits() - u32::from(f64::from(near).abs() > exact.abs())) | u32::from(inexact);
        f16::from_f32(f32::from_bits(odd)).to_bits().into()
    }
    fn single(a: u64, b: u64, operation: fn(f32, f32) -> f32) -> u64 {
        operation(f32::from_bits(a as u32), f32::from_bits(b as u32)).to_bits().into()
    }
    fn double(a: u64, b: u64, operation: fn(f64, f64) -> f64) -> u64 {
        operation(f64::from_bits(a), f64::from_bits(b)).to_bits()
    }
    check_expressions(
        &["-cl-fp32-correctly-rounded-divide-sqrt"],
        8001,
        &[
            ("float", "a / b", |a, b| single(a, b, |a, b| a / b)),
            ("float", "__builtin_sqrtf(a)", |a, b| single(a, b, |a, _| a.sqrt())),
            ("float", "__builtin_ldexpf(a, (char)__builtin_astype(b, int) * 2)", |a, b| {
                ((f64::from(f32::from_bits(a as u32)) * 2_f64.powi(i32::from(b as i8) * 2)) as f32)
                    .to_bits()
                    .into()
            }),
            ("float", "(float)__builtin_astype(a, int) + __builtin_floorf(b)", |a, b| {
                single(a, b, |a, b| a.to_bits() as i32 as f32 + b.floor())
            }),
            ("double", "a / b", |a, b| double(a, b, |a, b| a / b)),
            ("double", "__builtin_sqrt(a)", |a, b| double(a, b, |a, _| a.sqrt())),
            ("double", "__builtin_fma(a, b, (double)(float)a)", |a, b| {
                double(a, b, |a, b| a.mul_add(b, (a as f32).into()))
            }),
            ("double", "(double)__builtin_astype(a, ulong)", |a, _| (a as f64).to_bits()),
            ("half", "a * b", |a, b| half(a, b, |a, b| a * b)),
            ("half", "a / b", |a, b| half(a, b, |a, b| a / b)),
            ("half", "__builtin_fmaf16(a, a, b)", |a, b| half(a, b, |a, b| a.mul_add(a, b))),
        ],
    );
}

#[test]
fn approximate_instructions_err_both_ways_as_hardware_does() {
    type Reference = fn(f64) -> f64;
    // The hardware's worst errors in ulp, toward zero and away from it.
    let cases: [(&str, Reference, [f64; 2]); 5] = [
        ("rcpf", f64::recip, [0.84, 0.89]),
        ("sqrtf", f64::sqrt, [0.93, 0.55]),
        ("rsqf", |x| x.sqrt().recip(), [0.87, 0.80]),
        ("exp2f", f64::exp2, [0.79, 0.74]),
        ("logf", f64::log2, [1.0, 1.0]),
    ];
    let kernel = |name| {
        format!(
            "kernel void {name}_(global float *in, global float *out) {{
                out[GID] = __builtin_amdgcn_{name}(in[GID]);
            }}"
        )
    };
    let source: String =
        cases.iter().map(|(name, ..)| *name).chain(["sinf", "cosf"]).map(kernel).collect();
    let code = CodeObject::compile("gfx1030", 32, &[], &source);
    let mut bench = Bench::new(&code);
    let near_one = (0x3e00_0000..0x4340_0000).step_by(199).flat_map(|bits| [bits, bits | 1 << 31]);
    let input: Vec<f32> =
        (0..u32::MAX).step_by(1 << 15).chain(near_one).map(f32::from_bits).collect();
    let flush = |x: f64| if x.abs() < f32::MIN_POSITIVE.into() { 0.0_f64.copysign(x) } else { x };
    for (name, reference, limits) in cases {
        let mut worst = [0.0_f64; 2];
        for (&x, found) in
            input.iter().zip(bench.map::<f32, f32>(&format!("{name}_"), &input, input.len()))
        {
            let exact = flush(reference(flush(x.into())));
            if found.to_bits() != (exact as f32).to_bits() && !(found.is_nan() && exact.is_nan()) {
                let ulp = f64::from_bits(exact.to_bits() & 0x7ff << 52) * f64::from(f32::EPSILON);
                let error = (f64::from(found) - exact).abs() / ulp;
                assert!(
                    error <= 1.0 && f64::from(exact as f32) != exact,
                    "{name}({x:e}) is {found:e}, not {exact:e}"
                );
                let side = usize::from(f64::from(found).abs() > exact.abs());
                worst[side] = worst[side].max(error);
            }
        }
        let is_close = |side: usize| (-0.15..=0.04).contains(&(worst[side] - limits[side]));
        assert!(is_close(0) && is_close(1), "{name} errs by {worst:?} ulp");
    }
    for (name, reference) in [("sinf_", f64::sin as Reference), ("cosf_", f64::cos)] {
        for (&x, found) in input.iter().zip(bench.map::<f32, f32>(name, &input, input.len())) {
            let exact = reference(f64::from(x).fract() * std::f64::consts::TAU);
            // Small results keep their digits. The reference is not exactly zero at a half turn.
            let limit = (5e-7 * exact.abs() + 1e-15).min(1.5e-7);
            assert!(
                (f64::from(found) - exact).abs() < limit || found.is_nan() && exact.is_nan(),
                "{name}({x:e}) is {found:e}"
            );
        }
    }
}

/// Integer division starts from a reciprocal that must not be too large. These divisors leave it
/// the least room.
#[test]
fn the_reciprocal_is_good_enough_for_integer_division() {
    let source = "kernel void k(global ulong *in, global ulong *out) {
        ulong divisor = in[GID];
        out[GID] = divisor >> 32 ? -1ul / divisor : -1u / (uint)divisor;
    }";
    let code = CodeObject::compile("gfx1030", 32, &[], source);
    let beyond = |quotient| [u32::MAX.into(), u64::MAX].map(|most| most / quotient + 1);
    let divisors: Vec<u64> = (2..1 << 16).flat_map(beyond).collect();
    let quotients = Bench::new(&code).map::<u64, u64>("k", &divisors, divisors.len());
    for (divisor, quotient) in divisors.into_iter().zip(quotients) {
        let most = if divisor >> 32 == 0 { u32::MAX.into() } else { u64::MAX };
        assert_eq!(quotient, most / divisor, "{most} / {divisor}");
    }
}

#[test]
fn work_groups_that_wait_hold_a_bounded_amount_of_private_memory() {
    let source = "kernel void k(global uint *started) {
        volatile uint own[2];
        own[LID % 2] = 1;
        if (LID == 0) __atomic_fetch_add(started, 1, __ATOMIC_RELAXED);
        while (!__atomic_load_n(started + 1, __ATOMIC_RELAXED)) {}
    }";
    let code = CodeObject::compile("gfx1030", 32, &[], source);
    let mut bench = Bench::new(&code);
    let started = bench.buffer(&[0_u32; 2]);
    let mut dispatch = bench.dispatch("k", 64 * 100, &[started]);
    // A work-group has 8 MiB.
    dispatch.private_segment_size = 128 << 10;
    let (launch, mut worker) = (bench.prepare(&dispatch).unwrap(), crate::Worker::default());
    for _ in 0..80 {
        assert_eq!(launch.work(&mut worker, crate::Budget::Slice), crate::Progress::Paused);
    }
    assert_eq!(bench.read::<u32>(started, 1), [32]);
    bench.core.memory().write(started + 4, &[1]).unwrap();
    finish(&launch).unwrap();
    assert_eq!(bench.read::<u32>(started, 1), [100]);
}

#[test]
fn subnormals_follow_the_descriptor() {
    let source = "kernel void k(global float *in, global float *out) { out[GID] = in[0] * in[1]; }";
    for (options, expected) in
        [(&[][..], 1e-40_f32), (&["-Xclang", "-fdenormal-fp-math-f32=preserve-sign"][..], 0.0)]
    {
        on_every_gpu(options, source, |bench| {
            assert_eq!(bench.map::<f32, f32>("k", &[1e-40, 1.0], 1), [expected])
        });
    }
}

const CONTROL: &str = "
__attribute__((noinline)) uint steps(uint n) {
        uint count = 0;
        for (; n > 1; count++) n = n & 1 ? 3 * n + 1 : n / 2;
        return count;
    }
__attribute__((noinline)) uint sum(uint *values, uint count) {
        uint s = 0;
        while (count--) s += values[count];
        return s;
    }
kernel void k(global uint *in, global uint *out) {
    uint own[37]; uchar bytes[41]; local uint shared[64];
    for (uint i = 0; i < 37; i++) own[(i + in[GID]) % 37] = i * GID, bytes[(i * 7 + LID) % 41] = i;
    shared[LID] = steps(in[GID]);
    BARRIER;
    uint *any = LID % 3 == 0 ? (uint *)own : LID % 3 == 1 ? (uint *)shared : (uint *)in;
    uint16 table = *(global uint16 *)&in[16 * LID];
    table[in[GROUP] % 16] = 5;
    out[GID] = sum(any, LID % 11) + shared[63 - LID] + bytes[(LID + 14) % 41]
            + table[in[GROUP + 1] % 16];
}";

#[test]
fn calls_private_arrays_generic_pointers_and_barriers() {
    let input: Vec<u32> = (0..1024).map(|index| index * 7 % 501).collect();
    let steps = |n: u32| {
        std::iter::successors(Some(n), |&n| {
            (n > 1).then(|| if n & 1 == 1 { 3 * n + 1 } else { n / 2 })
        })
        .count() as u32
            - 1
    };
    let expected = |item: usize| {
        let (lane, group) = (item % 64, item / 64);
        let element = |index: usize| match lane % 3 {
            0 => (index as u32 + 37 - input[item] % 37) % 37 * item as u32,
            1 => steps(input[group * 64 + index]),
            _ => input[index],
        };
        let picked = input[group + 1] as usize % 16;
        let table =
            if picked == input[group] as usize % 16 { 5 } else { input[16 * lane + picked] };
        (0..lane % 11).map(element).sum::<u32>() + steps(input[group * 64 + 63 - lane]) + 2 + table
    };
    let expected: Vec<u32> = (0..1024).map(expected).collect();
    on_every_gpu(&[], CONTROL, |bench| {
        assert_eq!(bench.map::<u32, u32>("k", &input, 1024), expected)
    });
    // For gfx8, LLVM has a function that makes a generic pointer look for the apertures at address
    // 0xc0.
    on_every_gpu(&["-O0"], CONTROL, |bench| {
        if bench.core.processor().name != "gfx803" {
            assert_eq!(bench.map::<u32, u32>("k", &input, 1024), expected);
        }
    });
}

#[test]
fn indices_are_read_ahead_only_within_their_buffer() {
    let source = "kernel void k(global uint *in, global uint *out) {
        out[GID] = in[in[GID + 599000] >> 13];
    }";
    let mut random = Random(5);
    let input: Vec<u32> = (0..600_000).map(|_| random.next() as u32).collect();
    let expected: Vec<u32> =
        input[599_000..].iter().map(|&index| input[index as usize >> 13]).collect();
    on_every_gpu(&[], source, |bench| {
        assert_eq!(bench.map::<u32, u32>("k", &input, 1000), expected)
    });
}

#[test]
fn atomics_are_atomic_across_threads() {
    let source = "kernel void k(global uint *out) {
        local uint most; if (LID == 0) most = 0; BARRIER;
        __atomic_fetch_max(&most, GID * 77 % 1000, __ATOMIC_RELAXED); BARRIER;
        __atomic_fetch_add(&out[GID % 3], most, __ATOMIC_RELAXED);
        __atomic_fetch_xor((global ulong *)&out[4], (ulong)GID * GID * GID, __ATOMIC_RELAXED);
    }";
    let items = 64 * 900_u64;
    let most =
        |item: u64| (item / 64 * 64..).take(64).map(|item| item * 77 % 1000).max().unwrap() as u32;
    let sums = [0, 1, 2].map(|first| (first..items).step_by(3).map(most).sum::<u32>());
    on_every_gpu(&[], source, |bench| {
        let out = bench.buffer(&[0_u32; 6]);
        let dispatch = bench.dispatch("k", items as usize, &[out]);
        let launch = bench.prepare(&dispatch).unwrap();
        let work = || {
            let mut worker = crate::Worker::default();
            std::iter::repeat_with(|| launch.work(&mut worker, crate::Budget::Brief))
                .find(|progress| *progress != crate::Progress::Paused)
        };
        let endings = std::thread::scope(|scope| {
            [(); 3].map(|()| scope.spawn(work)).map(|thread| thread.join().unwrap())
        });
        assert_eq!(
            endings
                .iter()
                .filter(|ending| **ending == Some(crate::Progress::Complete(Ok(()))))
                .count(),
            1
        );
        assert_eq!(bench.read::<u32>(out, 3), sums);
        assert_eq!(
            bench.read::<u64>(out + 16, 1),
            [(0..items).fold(0, |bits, item| bits ^ item.pow(3))]
        );
    });
}

#[test]
fn waves_and_work_groups_that_wait_for_later_ones_make_progress() {
    let source = "kernel void k(global uint *turn) {
        if (GID % 64 == 0) {
            while (__atomic_load_n(turn, __ATOMIC_ACQUIRE) != GID / 64) {}
            __atomic_store_n(turn, GID / 64 - 1, __ATOMIC_RELEASE);
        }
    }";
    on_every_gpu(&[], &source.replace("GID", "(GROUP * 128 + LID)"), |bench| {
        let turn = bench.buffer(&[7_u32]);
        let mut dispatch = bench.dispatch("k", 512, &[turn]);
        dispatch.workgroup_size[0] = 128;
        bench.submit(&dispatch).unwrap();
        assert_eq!(bench.read::<u32>(turn, 1), [u32::MAX]);
    });
}

#[test]
fn partial_work_groups_in_three_dimensions_get_their_ids() {
    let source = "#define ID(a, size) \
        (__builtin_amdgcn_workgroup_id_##a() * size + __builtin_amdgcn_workitem_id_##a())
        kernel void k(global uint *out) { out[(ID(z, 3) * 11 + ID(y, 4)) * 13 + ID(x, 5)] += 1; }";
    on_every_gpu(&[], source, |bench| {
        let out = bench.buffer(&[0_u32; 13 * 11 * 7]);
        let mut dispatch = bench.dispatch("k", 0, &[out]);
        (dispatch.grid_size, dispatch.workgroup_size) = ([13, 11, 7], [5, 4, 3]);
        bench.submit(&dispatch).unwrap();
        assert_eq!(bench.read::<u32>(out, 13 * 11 * 7), [1; 13 * 11 * 7]);
    });
}

#[test]
fn a_long_kernel_is_compiled_while_it_runs_and_a_short_one_never() {
    let source = "kernel void k(global uint *out, ulong rounds) {
        uint state = GID;
        for (uint round = 0; round < (uint)rounds; round++)
            state = state * 5 + (state >> 7) + round;
        out[GID] = state;
    }";
    let code = CodeObject::compile("gfx1030", 32, &[], source);
    let mut bench = Bench::new(&code);
    let out = bench.buffer(&[0_u32; 40]);
    for (rounds, is_compiled) in [(1000, false), (3_000_000, Vectors::detect() != Vectors::Sse2)] {
        let dispatch = bench.dispatch("k", 40, &[out, rounds.into()]);
        let launch = bench.core.prepare(&dispatch).unwrap();
        finish(&launch).unwrap();
        let expected = (0..rounds).fold(39_u32, |state, round| {
            state.wrapping_mul(5).wrapping_add(state >> 7).wrapping_add(round)
        });
        assert_eq!(bench.read::<u32>(out, 40)[39], expected);
        let mut routines = Vec::new();
        launch.grid.kernel.update_routines(&mut routines);
        assert_eq!(!routines[0].compiled.lock().is_empty(), is_compiled);
    }
}
