//! C11 and floating-point atomics, generic pointers and program-scope variables.

use ochre_conformance::{Range, Rig};

use crate::support::PRELUDE;

fn run(source: &str, outputs: usize, items: usize) -> Vec<f64> {
    let rig = Rig::default();
    let kernel = rig.kernel_with(format!("{PRELUDE}{source}"), "-cl-std=CL3.0");
    rig.output(&kernel, outputs, Range::new([items]).local([items]))
}

#[test]
fn float_atomics_lose_no_update() {
    let source = "
        #define MIX(p, T) atomic_fetch_add(p, (T)3); \
            atomic_fetch_sub_explicit(p, (T)1, memory_order_relaxed);
        #define TEST(T, out) \
            local atomic_##T T##_local[2]; \
            if (i == 0) atomic_store(T##_local, (T)0), atomic_store(T##_local + 1, (T)0); \
            barrier(CLK_LOCAL_MEM_FENCE); \
            MIX(T##_local, T) atomic_fetch_max(T##_local + 1, (T)i); \
            MIX(T##_global, T) atomic_fetch_min(T##_global + 1, -(T)i); \
            barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE); \
            if (i == 0) *(out) = (double4)( \
                atomic_load(T##_local), atomic_exchange(T##_local + 1, (T)0), \
                atomic_load(T##_global), atomic_load(T##_global + 1));
        global atomic_half half_global[2];
        global atomic_float float_global[2];
        global atomic_double double_global[2];
        kernel void k(global double4 *out) {
            int i = get_local_id(0);
            TEST(half, out) TEST(float, out + 1) TEST(double, out + 2)
        }";
    assert_eq!(run(source, 12, 200), [400.0, 199.0, 400.0, -199.0].repeat(3));
}

#[test]
fn compare_exchange_compares_bits() {
    let source = "
        kernel void k(global double *out) {
            local atomic_float cell;
            float expected = -0.0f;
            atomic_init(&cell, 0.0f);
            out[0] = atomic_compare_exchange_strong(&cell, &expected, NAN);
            out[1] = atomic_compare_exchange_strong(&cell, &expected, NAN);
            expected = NAN;
            out[2] = atomic_compare_exchange_strong(&cell, &expected, 5.0f);
            out[3] = atomic_load(&cell);
        }";
    assert_eq!(run(source, 4, 1), [0.0, 1.0, 1.0, 5.0]);
}

#[test]
fn generic_pointers_know_their_space() {
    let source = "
        kernel void k(global double *out) {
            local double shared;
            double own;
            int i = get_local_id(0);
            double *pointer = i == 0 ? (double *)out : i == 1 ? (double *)&shared : (double *)&own;
            fract(10.5 * (i + 1), pointer);
            out[i] = *pointer + (to_global(pointer) ? 100 : 0) + (to_local(pointer) ? 200 : 0)
                              + (to_private(pointer) ? 400 : 0);
        }";
    assert_eq!(run(source, 3, 3), [110.0, 221.0, 431.0]);
}
