//! Which atomics are one instruction, and which have a loop beside it for memory across the bus.

use crate::support::assembly;

const GPUS: [&str; 6] = ["gfx906", "gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201"];

/// The atomic instructions that a call on `p`, a pointer to `pointee`, becomes.
fn instructions(gpu: &str, pointee: &str, call: &str) -> Vec<String> {
    let source = format!(
        "kernel void k({pointee} *p, global int *out) {{
            int x = get_local_id(0); p += x; out[x] = {call};
        }}"
    );
    let code = assembly(gpu, &source, "-cl-std=CL2.0");
    let names = code.lines().filter_map(|line| line.split_whitespace().next());
    let is_atomic = |name: &&str| name.contains("_atomic_") || name.starts_with("ds_");
    names.filter(is_atomic).map(String::from).collect()
}

/// The loop comes last, because it is the unlikely way.
#[track_caller]
fn is_instruction_then_loop(gpu: &str, pointee: &str, call: &str) {
    let found = instructions(gpu, pointee, call);
    let loops: Vec<_> = found.iter().map(|name| name.contains("cmpswap")).collect();
    assert_eq!(loops, [false, true], "{gpu} {pointee} {call}: {found:?}");
}

#[test]
fn an_operation_that_pcie_lacks_is_one_instruction_by_default() {
    for gpu in GPUS {
        for name in ["min", "max", "and", "or", "xor"] {
            is_instruction_then_loop(gpu, "global int", &format!("atomic_{name}(p, x)"));
            let call = format!("atomic_fetch_{name}(p, (ulong)x)");
            is_instruction_then_loop(gpu, "global atomic_ulong", &call);
        }
    }
}

#[test]
fn floating_point_is_one_instruction_where_the_gpu_has_one() {
    for (ty, name, gpus) in [
        ("float", "add", &["gfx942", "gfx1100", "gfx1201"][..]),
        ("float", "sub", &["gfx942", "gfx1100", "gfx1201"]),
        ("float", "min", &["gfx1030", "gfx1100", "gfx1201"]),
        ("double", "add", &["gfx90a", "gfx942"]),
        ("double", "max", &["gfx90a", "gfx942", "gfx1030"]),
    ] {
        let pointee = format!("global atomic_{ty}");
        let call = format!("atomic_fetch_{name}(p, ({ty})x)");
        for gpu in GPUS {
            if gpus.contains(&gpu) {
                is_instruction_then_loop(gpu, &pointee, &call);
            } else {
                assert_eq!(instructions(gpu, &pointee, &call).len(), 1, "{gpu} {call}");
            }
        }
    }
}

#[test]
fn the_others_need_no_loop() {
    for gpu in GPUS {
        for (pointee, call, expected) in [
            ("global int", "atomic_dec(p)", "global_atomic_add"),
            ("global atomic_int", "atomic_fetch_sub(p, x)", "global_atomic_add"),
            ("global atomic_float", "atomic_exchange(p, (float)x)", "global_atomic_swap"),
            ("local atomic_int", "atomic_fetch_min(p, x)", "ds_min"),
            ("local int", "atomic_sub(p, x)", "ds_sub"),
        ] {
            let found = instructions(gpu, pointee, call);
            assert!(found.len() == 1 && found[0].starts_with(expected), "{gpu} {call}: {found:?}");
        }
    }
}
