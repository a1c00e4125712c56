//! The waits and cache operations around barriers, fences and atomics.
//!
//! An emulator on coherent memory gives right answers without them, so these tests compare the
//! assembly with the memory model tables in LLVM's AMDGPUUsage. A table may allow a shorter
//! sequence when no access is outstanding. To rule that out, each operation here follows a global
//! and a local store, and comes before a global and a local load.

use crate::support::{assembly, kernel};

/// What one family's tables ask for.
struct Family {
    processor: &'static str,
    /// Before a release of global memory to the work-group, the device and the system.
    release: [&'static [&'static str]; 3],
    /// After an acquire from each of them.
    acquire: [&'static [&'static str]; 3],
    /// On an atomic load at device scope, so that it passes the caches of a compute unit.
    bypass: &'static str,
    wait_for_load: &'static str,
    wait_for_local: &'static str,
}

const GCN_RELEASE: [&[&str]; 3] = [&[], &["vmcnt(0)"], &["vmcnt(0)"]];
const GCN_ACQUIRE: [&[&str]; 3] = [&[], &["buffer_wbinvl1_vol"], &["buffer_wbinvl1_vol"]];
const RDNA_RELEASE: [&[&str]; 3] = [&["s_waitcnt_vscnt null, 0x0"]; 3];
const RDNA_ALL: &[&str] = &["buffer_gl1_inv", "buffer_gl0_inv"];
const RDNA_ACQUIRE: [&[&str]; 3] = [&["buffer_gl0_inv"], RDNA_ALL, RDNA_ALL];

const GFX803: Family = Family {
    processor: "gfx803",
    release: GCN_RELEASE,
    acquire: GCN_ACQUIRE,
    bypass: "glc",
    wait_for_load: "vmcnt(0)",
    wait_for_local: "lgkmcnt(0)",
};

const FAMILIES: &[Family] = &[
    GFX803,
    Family { processor: "gfx906", ..GFX803 },
    Family {
        processor: "gfx90a",
        release: [&[], &["vmcnt(0)"], &["buffer_wbl2", "vmcnt(0)"]],
        acquire: [&[], &["buffer_wbinvl1_vol"], &["buffer_invl2", "buffer_wbinvl1_vol"]],
        ..GFX803
    },
    Family {
        processor: "gfx942",
        release: [&[], &["buffer_wbl2 sc1", "vmcnt(0)"], &["buffer_wbl2 sc0 sc1", "vmcnt(0)"]],
        acquire: [&[], &["buffer_inv sc1"], &["buffer_inv sc0 sc1"]],
        bypass: "sc1",
        ..GFX803
    },
    Family {
        processor: "gfx1030",
        release: RDNA_RELEASE,
        acquire: RDNA_ACQUIRE,
        bypass: "glc dlc",
        ..GFX803
    },
    Family { processor: "gfx1100", release: RDNA_RELEASE, acquire: RDNA_ACQUIRE, ..GFX803 },
    Family {
        processor: "gfx1201",
        release: [
            &["s_wait_storecnt"],
            &["s_wait_storecnt"],
            &["global_wb scope:SCOPE_SYS", "s_wait_storecnt"],
        ],
        acquire: [
            &["global_inv scope:SCOPE_SE"],
            &["global_inv scope:SCOPE_DEV"],
            &["global_inv scope:SCOPE_SYS"],
        ],
        bypass: "scope:SCOPE_DEV",
        wait_for_load: "s_wait_loadcnt",
        wait_for_local: "dscnt",
    },
];

const GROUP: usize = 0;
const DEVICE: usize = 1;
const SCOPES: [&str; 3] =
    ["memory_scope_work_group", "memory_scope_device", "memory_scope_all_svm_devices"];

/// Checks that each operation's code has the expected pieces, in order.
fn check(family: &Family, cases: &[(String, Vec<&str>)]) {
    let mark = |name| format!("__asm volatile(\"; {name}\" ::: \"memory\");");
    let (start, end) = (mark("operation"), mark("end of operation"));
    let kernel = |(number, (operation, _)): (usize, &(String, _))| {
        format!(
            "kernel void k{number}(global int *p, global atomic_int *a, local int *l) {{
                int i = get_local_id(0), x = i;
                a += i; p[i] = 1; l[i] = 2;
                {start} {operation}; {end}
                p[i + 512] = p[i ^ 1] + l[i ^ 1] + x;
            }}\n"
        )
    };
    let code = assembly(
        family.processor,
        &cases.iter().enumerate().map(kernel).collect::<String>(),
        "-cl-std=CL2.0",
    );
    let bodies: Vec<_> = code
        .split("; operation")
        .skip(1)
        .filter_map(|rest| rest.split("; end of op").next())
        .collect();
    assert_eq!(bodies.len(), cases.len());
    for (body, (operation, expected)) in bodies.into_iter().zip(cases) {
        let mut rest = body;
        for piece in expected {
            let Some((_, after)) = rest.split_once(piece) else {
                panic!("{} `{operation}` lacks `{piece}` of {expected:?}:{body}", family.processor)
            };
            rest = after;
        }
    }
}

#[test]
fn barriers_release_before_and_acquire_after() {
    for family in FAMILIES {
        let around =
            |scope: usize| [family.release[scope], &["s_barrier"], family.acquire[scope]].concat();
        let copy = "event_t e = async_work_group_copy(p, l, 64, 0); wait_group_events(1, &e)";
        check(
            family,
            &[
                ("barrier(CLK_LOCAL_MEM_FENCE)".into(), vec![family.wait_for_local, "s_barrier"]),
                ("barrier(CLK_GLOBAL_MEM_FENCE)".into(), around(GROUP)),
                ("barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)".into(), around(GROUP)),
                (
                    "work_group_barrier(CLK_GLOBAL_MEM_FENCE, memory_scope_device)".into(),
                    around(DEVICE),
                ),
                (copy.into(), around(GROUP)),
            ],
        );
    }
}

#[test]
fn fences_order_memory_at_their_scope() {
    for family in FAMILIES {
        let both = |scope: usize| [family.release[scope], family.acquire[scope]].concat();
        // Kernels written for OpenCL 1 rely on `mem_fence` between work-groups.
        let legacy_scope = if family.processor == "gfx942" { GROUP } else { DEVICE };
        let mut cases = vec![
            ("mem_fence(CLK_LOCAL_MEM_FENCE)".into(), vec![family.wait_for_local]),
            ("mem_fence(CLK_GLOBAL_MEM_FENCE)".into(), both(legacy_scope)),
        ];
        for (scope, name) in SCOPES.iter().enumerate() {
            let fence = |order| {
                format!(
                    "atomic_work_item_fence(CLK_GLOBAL_MEM_FENCE, memory_order_{order}, {name})"
                )
            };
            cases.push((fence("release"), family.release[scope].to_vec()));
            cases.push((fence("acquire"), family.acquire[scope].to_vec()));
            cases.push((fence("seq_cst"), both(scope)));
        }
        check(family, &cases);
    }
}

#[test]
fn the_fences_of_opencl_1_leave_the_l2_cache_of_gfx942_alone() {
    for fence in ["mem_fence", "read_mem_fence", "write_mem_fence"] {
        let body = format!("p[1] = x; {fence}(CLK_GLOBAL_MEM_FENCE); p[2] = p[x];");
        let code = assembly("gfx942", &kernel(&body), "");
        assert!(!code.contains("buffer_wbl2") && !code.contains("buffer_inv"), "{code}");
    }
}

#[test]
fn atomics_order_memory_at_their_scope() {
    for family in FAMILIES {
        let relaxed = "x = atomic_load_explicit(a, memory_order_relaxed, memory_scope_device)";
        let mut cases = vec![(relaxed.into(), vec!["_load_", family.bypass])];
        for (scope, name) in SCOPES.iter().enumerate() {
            let release = family.release[scope];
            let acquire = match family.acquire[scope] {
                [] => Vec::new(),
                invalidations => [&[family.wait_for_load], invalidations].concat(),
            };
            cases.extend([
                (
                    format!("atomic_store_explicit(a, 1, memory_order_release, {name})"),
                    [release, &["_store_"]].concat(),
                ),
                (
                    format!("x = atomic_load_explicit(a, memory_order_acquire, {name})"),
                    [&["_load_"], &acquire[..]].concat(),
                ),
                (
                    format!("x = atomic_fetch_add_explicit(a, x, memory_order_acq_rel, {name})"),
                    [release, &["_atomic_add"], &acquire].concat(),
                ),
            ]);
        }
        check(family, &cases);
    }
}
