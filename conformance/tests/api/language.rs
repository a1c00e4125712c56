//! Kernels that need the whole stack to agree: barriers, atomics, private memory, calls and
//! doubles.

use crate::support::*;

/// Runs `test` on the kernel as built for each wave size, and as built without optimisation.
fn each_build(source: &str, test: impl Fn(&Rig, &Kernel)) {
    let rig = Rig::default();
    for options in ["", "-mwavefrontsize64", "-cl-opt-disable"] {
        println!("with options {options:?}");
        test(&rig, &rig.kernel_with(source, options));
    }
}

#[test]
fn barriers_in_a_loop_order_local_memory() {
    let source = "kernel void sum(global uint *out) {
        local uint partial[256];
        uint me = get_local_id(0);
        partial[me] = get_global_id(0);
        for (uint step = 128; step; step /= 2) {
            barrier(CLK_LOCAL_MEM_FENCE);
            if (me < step) partial[me] += partial[me + step];
        }
        if (me == 0) out[get_group_id(0)] = partial[0];
    }";
    let sums: Vec<u32> = (0..20).map(|group| (group * 256..).take(256).sum()).collect();
    each_build(source, |rig, kernel| {
        same(&rig.output(kernel, 20, Range::new([20 * 256]).local([256])), &sums)
    });
}

#[test]
fn atomics_lose_no_update() {
    let source = "#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
    kernel void count(global ulong *wide) {
        global uint *narrow = (global uint *)(wide + 1);
        local uint in_group;
        uint me = get_global_id(0);
        if (get_local_id(0) == 0) in_group = 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        atomic_inc(&in_group);
        atom_add(wide, 1UL << 31);
        atomic_max(narrow, me);
        atomic_xor(narrow + 1, me * me);
        for (uint seen = 0, was; (was = atomic_cmpxchg(narrow + 2, seen, seen + 3)) != seen;)
            seen = was;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (get_local_id(0) == 0) atomic_add(narrow + 3, in_group);
    }";
    let squares = (0..1920u32).fold(0, |all, item| all ^ (item * item));
    each_build(source, |rig, kernel| {
        assert_eq!(
            rig.output::<u32, 1>(kernel, 6, Range::new([1920]).local([96])),
            [0, 960, 1919, squares, 5760, 1920]
        );
    });
}

#[test]
fn divergent_loops_and_calls_keep_each_item_apart() {
    let source = "__attribute__((noinline)) uint next(uint n) { return n & 1 ? 3 * n + 1 : n / 2; }
    kernel void collatz(global uint *out) {
        for (uint n = get_global_id(0) + 1; n != 1; n = next(n)) out[get_global_id(0)]++;
    }";
    let next = |&n: &u32| (n != 1).then_some(if n % 2 == 1 { 3 * n + 1 } else { n / 2 });
    let steps: Vec<_> =
        (1..=200).map(|n| std::iter::successors(Some(n), next).count() as u32 - 1).collect();
    each_build(source, |rig, kernel| same(&rig.output(kernel, 200, 200), &steps));
}

#[test]
fn doubles_round_as_the_host_does() {
    let source = "kernel void k(global double *out) {
        double x = get_global_id(0) + 0.1;
        out[get_global_id(0)] = fma(sqrt(x), 1 / x, 0x1p-1060 * x * 0x1p1000);
    }";
    let on_host = |x: f64| x.sqrt().mul_add(1.0 / x, f64::from_bits(1 << 14) * x * 2f64.powi(1000));
    let expected: Vec<_> = (0..300).map(|item| on_host(f64::from(item) + 0.1)).collect();
    each_build(source, |rig, kernel| same(&rig.output(kernel, 300, 300), &expected));
}

#[test]
fn large_private_array_survives_a_barrier_at_the_largest_group_size() {
    let rig = Rig::default();
    let kernel = rig.kernel(
        "kernel void k(global uint *out) {
            uint squares[4096], me = get_global_id(0);
            for (uint i = 0; i < 4096; i++) squares[i] = i * i + me;
            barrier(CLK_GLOBAL_MEM_FENCE);
            out[me] = squares[4095 - me - out[me]];
        }",
    );
    for group in [1, kernel.group_info(rig.device, CL_KERNEL_WORK_GROUP_SIZE).unwrap().value()] {
        let expected: Vec<_> =
            (0..2 * group as u32).map(|item| (4095 - item).pow(2) + item).collect();
        same(&rig.output(&kernel, 2 * group, Range::new([2 * group]).local([group])), &expected);
    }
}

#[test]
fn asynchronous_copies_move_whole_blocks() {
    let source = "kernel void reverse(global int *data) {
        local int block[100];
        data += get_group_id(0) * 100;
        event_t copied = async_work_group_copy(block, data, 100, 0);
        wait_group_events(1, &copied);
        for (int i = get_local_id(0); i < 100; i += get_local_size(0)) data[i] = block[99 - i];
    }";
    let values: Vec<i32> = (0..300).collect();
    let reversed: Vec<_> =
        values.chunks(100).flat_map(|block| block.iter().rev().copied()).collect();
    each_build(source, |rig, kernel| {
        let buffer = rig.upload(&values);
        rig.launch(kernel, &[&buffer], Range::new([210]).local([70]));
        same(&rig.download(&buffer), &reversed);
    });
}

/// The compiler flattens a long chain of `else if`, to keep the build short.
#[test]
fn long_chain_of_conditions_takes_each_item_to_its_own_arm() {
    let arms: String = (0..300)
        .map(|arm| format!("if (i * i <= {}) sum += out[{}] + {arm}; else ", arm * arm, 512 + arm))
        .collect();
    let source = format!(
        "kernel void k(global uint *out) {{ uint i = get_global_id(0), sum = i;
             {arms} sum = 7; out[i] = sum; }}"
    );
    let expected: Vec<_> = (0..320).map(|item| if item < 300 { 2 * item } else { 7 }).collect();
    each_build(&source, |rig, kernel| {
        same(&rig.output::<u32, 1>(kernel, 1024, 320)[..320], &expected)
    });
}

/// The compiler cuts a long run of stores into blocks, to keep the build short.
#[test]
fn long_run_of_stores_keeps_its_order() {
    let places = || (0..300).map(|line| (line * 7 % 50, line * 11 % 50, line as u32));
    let lines: String = places()
        .map(|(to, from, add)| format!("p[{to}] = p[{from} + zero] * 3 + {add};"))
        .collect();
    let source =
        format!("kernel void k(global uint *p) {{ uint zero = get_global_id(0); {lines} }}");
    let mut expected = [0u32; 50];
    for (to, from, add) in places() {
        expected[to] = expected[from].wrapping_mul(3).wrapping_add(add);
    }
    each_build(&source, |rig, kernel| same(&rig.output(kernel, 50, 1), &expected));
}

/// The compiler takes a short cut in telling this arithmetic from the loops' execution masks.
#[test]
fn unrolled_hash_in_divergent_loops_keeps_each_items_own_trips() {
    let rounds: String = (0..400).map(|round| format!("h += (h >> 7) ^ {round};")).collect();
    let source = format!(
        "kernel void k(global uint *out) {{
            uint i = get_global_id(0), h = i;
            for (uint outer = 0; outer < i % 4; outer++) {{
                for (uint inner = 0; inner < i % 5; inner++) {{ {rounds} if (h % 3 == 0) break; }}
                if (h & 1) h *= 5; else out[128 + i] = h++;
            }}
            out[i] = h;
        }}"
    );
    let hash = |item: u32| {
        (0..item % 4).fold(item, |mut h, _| {
            for _ in 0..item % 5 {
                h = (0..400).fold(h, |h, round| h.wrapping_add((h >> 7) ^ round));
                if h % 3 == 0 {
                    break;
                }
            }
            if h & 1 == 1 { h.wrapping_mul(5) } else { h + 1 }
        })
    };
    let expected: Vec<_> = (0..128).map(hash).collect();
    each_build(&source, |rig, kernel| {
        same(&rig.output::<u32, 1>(kernel, 256, 128)[..128], &expected)
    });
}

#[test]
fn every_kernel_clock_advances() {
    let rig = Rig::default();
    let source = "kernel void k(global ulong *out) {
        out[0] = clock_read_device(), out[1] = clock_read_work_group();
        out[2] = clock_read_sub_group(), out[3] = as_ulong(clock_read_hilo_device());
    }";
    // Debian 12's validator does not know a work-group's clock.
    let options = "-cl-std=CL3.0 -Dclock_read_work_group=clock_read_device";
    let il = ochre_conformance::spirv::Producer::Clang.compile(source, options).unwrap();
    let from_spirv = crate::spirv::built(&rig, Program::from_il(&rig.context, &il).unwrap());
    for program in [rig.program(source, ""), rig.program(source, "-cl-std=CL3.0"), from_spirv] {
        let [first, second] =
            [(); 2].map(|()| rig.output::<u64, 1>(&program.kernel("k").unwrap(), 4, 1));
        assert!(first.iter().zip(&second).all(|(a, b)| a < b), "{first:?} {second:?}");
        assert!((first[0]..second[0]).contains(&first[3]), "{first:?} {second:?}");
    }
}
