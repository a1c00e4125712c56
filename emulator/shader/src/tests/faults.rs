//! What goes wrong, and how it is reported.

use super::bench::{Bench, CodeObject, finish};
use crate::{AccessKind, Fault, FaultKind, MemoryFault, Touched};

const LOAD_ARGUMENTS: &str =
    "s_load_dwordx4 s[4:7], s[0:1]; s_waitcnt lgkmcnt(0); v_lshlrev_b32 v1, 2, v0;";

/// Runs each body after `LOAD_ARGUMENTS` on 64 work-items, with a buffer of 64 dwords in s[4:5].
fn outcomes(strict: bool, bodies: &[&str]) -> Vec<Result<Vec<u32>, Fault>> {
    let code = CodeObject::assemble(
        "gfx1030",
        32,
        &bodies.iter().map(|body| LOAD_ARGUMENTS.to_owned() + body).collect::<Vec<_>>(),
    );
    let mut bench = Bench::new(&code);
    bench.strict = strict;
    let run = |number| {
        let buffer = bench.buffer(&[0_u32; 64]);
        bench.run(&format!("k{number}"), 64, &[buffer]).map(|()| bench.read(buffer, 64))
    };
    (0..bodies.len()).map(run).collect()
}

fn assert_faults(strict: bool, cases: &[(&str, &str)]) {
    for ((body, expected), outcome) in
        cases.iter().zip(outcomes(strict, &cases.iter().map(|case| case.0).collect::<Vec<_>>()))
    {
        let found = outcome.map_or_else(|fault| fault.to_string(), |_| "success".into());
        assert!(found.contains(expected), "{body}: {found}");
    }
}

#[test]
fn a_bad_address_names_its_work_item_in_both_tiers() {
    let code = CodeObject::compile(
        "gfx1030",
        32,
        &[],
        "kernel void k(global uint *out) { out[GID] = 1; }",
    );
    let mut bench = Bench::new(&code);
    let out = bench.buffer(&[0_u32; 100]);
    bench.run("k", 100, &[out]).unwrap();
    bench.map_at(0x1000, &[0_u32; 100], false);
    for compiles in [false, true] {
        bench.compiles = compiles;
        let fault = bench.run("k", 128, &[out]).unwrap_err();
        assert_eq!(
            fault.kind,
            FaultKind::Memory(MemoryFault {
                address: out + 400,
                access: AccessKind::Write,
                read_only: false
            })
        );
        assert_eq!(
            fault.location.map(|at| (at.workgroup, at.work_item)),
            Some(([1, 0, 0], [36, 0, 0]))
        );
        assert!(
            bench
                .run("k", 64, &[0x1000])
                .unwrap_err()
                .to_string()
                .starts_with("write to read-only address 0x1000")
        );
    }
}

#[test]
fn bad_code_fails_by_name_and_only_if_it_is_reached() {
    assert_faults(
        false,
        &[
            (
                "image_load_pck v[0:3], v0, s[8:15] dmask:15 dim:SQ_RSRC_IMG_1D",
                "does not model `image_load_pck",
            ),
            ("s_round_mode 3; v_add_f32 v0, v0, v0", "directed rounding"),
            (".long 0xffffffff", "0xffffffff is not an instruction"),
            ("s_branch 1; .long 0xffffffff", "success"),
            // This is v_add_f32_e64, whose second source is in use and names nothing.
            (".long 0xd5030002, 0x0001a301", "is not an instruction"),
            ("s_trap 2", "s_trap 2"),
            ("s_trap 3", "success"),
            (
                "s_mov_b64 s[8:9], 64; s_setpc_b64 s[8:9]",
                "instruction fetch from unmapped address 0x40",
            ),
            ("global_atomic_add v1, v0, s[4:5] offset:2", "misaligned"),
            ("s_mov_b64 s[8:9], 0; s_load_dword s8, s[8:9], 16", "read from unmapped address 0x10"),
            ("scratch_load_dword v0, v1, off", "unmapped"),
        ],
    );
}

#[test]
fn impossible_dispatches_are_refused() {
    let code = CodeObject::compile("gfx1030", 32, &["-O0"], "kernel void k(int a) {}");
    let mut bench = Bench::new(&code);
    let good = bench.dispatch("k", 64, &[]);
    let bad = [
        crate::Dispatch { workgroup_size: [64, 32, 1], ..good },
        crate::Dispatch { workgroup_size: [64, 0, 1], ..good },
        crate::Dispatch { group_segment_size: 65537, ..good },
        crate::Dispatch { private_segment_size: u32::MAX, ..good },
    ];
    for dispatch in bad {
        assert!(matches!(bench.submit(&dispatch).unwrap_err().kind, FaultKind::InvalidDispatch(_)));
    }
    assert!(matches!(
        bench.submit(&crate::Dispatch { kernel_object: 64, ..good }).unwrap_err().kind,
        FaultKind::Memory(_)
    ));
}

#[test]
fn new_code_takes_effect_after_an_invalidation_or_an_unmapping() {
    let bench_code = CodeObject::assemble("gfx1030", 32, &[String::new()]);
    let mut bench = Bench::new(&bench_code);
    let mut dispatch = bench.dispatch("k0", 1, &[]);
    let mut image = bench.read::<u32>(dispatch.kernel_object, 16);
    (image[4], image[5]) = (256, 0);
    image.resize(65, 0xbf92_0005);
    dispatch.kernel_object = 0x1000;
    bench.map_at(0x1000, &image, true);
    let trap = |bench: &Bench| bench.submit(&dispatch).unwrap_err().kind;
    assert_eq!(trap(&bench), FaultKind::Trap(5));
    bench.core.memory().write(0x1100, &[6]).unwrap();
    assert_eq!(trap(&bench), FaultKind::Trap(5));
    bench.core.invalidate_code();
    assert_eq!(trap(&bench), FaultKind::Trap(6));
    bench.core.memory().unmap(0x1000);
    bench.map_at(0x1000, &image, true);
    assert_eq!(trap(&bench), FaultKind::Trap(5));
}

#[test]
fn strict_mode_reports_a_register_used_before_its_wait() {
    let two_loads =
        "global_load_dword v2, v1, s[4:5]; global_load_dword v3, v1, s[4:5]; s_waitcnt vmcnt(1);";
    let early = "global_load_dword v2, v1, s[4:5]; v_mov_b32 v3, v2";
    assert_faults(
        true,
        &[
            (
                early,
                "`v_mov_b32_e32 v3, v2` uses v2 before a wait on vmcnt covers \
                 `global_load_dword v2, v1, s[4:5]`",
            ),
            (&format!("{two_loads} v_mov_b32 v4, v2"), "success"),
            (&format!("{two_loads} v_mov_b32 v4, v3"), "uses v3"),
            (
                "v_mov_b32 v2, s4; v_mov_b32 v3, s5; flat_load_dword v2, v[2:3]; \
                 s_waitcnt vmcnt(0); v_mov_b32 v3, v2",
                "success",
            ),
            (
                "v_mov_b32 v2, s4; v_mov_b32 v3, s5; flat_load_dword v4, v[2:3]; \
                 global_load_dword v4, v1, s[4:5]; s_waitcnt vmcnt(0); v_mov_b32 v3, v4",
                "success",
            ),
            (
                "ds_read_b32 v2, v1; s_waitcnt vmcnt(0); v_mov_b32 v3, v2",
                "uses v2 before a wait on lgkmcnt",
            ),
            (
                "s_load_dword s8, s[0:1]; s_load_dword s9, s[0:1]; s_waitcnt lgkmcnt(1); \
                 s_mov_b32 s3, s8",
                "uses s8",
            ),
            (
                "s_mov_b32 s8, 2; 1: v_mov_b32 v3, v2; ds_read_b32 v2, v1; s_sub_u32 s8, s8, 1; \
                 s_cbranch_scc0 1b",
                "uses v2",
            ),
        ],
    );
    assert_faults(false, &[(early, "success")]);
}

#[test]
fn strict_mode_leaves_junk_in_registers_and_local_memory() {
    let store = "global_store_dword v1, v9, s[4:5]";
    let bodies = [
        store,
        &format!("v_mov_b32 v9, s20; {store}"),
        &format!("ds_read_b32 v9, v1; s_waitcnt 0; {store}"),
    ];
    for outcome in outcomes(true, &bodies) {
        assert!(outcome.unwrap().into_iter().all(|bits| f32::from_bits(bits).is_nan()));
    }
}

#[test]
fn strict_mode_records_the_bytes_touched() {
    let code = CodeObject::compile(
        "gfx1030",
        32,
        &[],
        "kernel void k(global uint *in, global uchar *out) { out[GID + 3] = in[GID + 1]; }",
    );
    let mut bench = Bench::new(&code);
    bench.strict = true;
    let [input, output] = [(); 2].map(|()| bench.buffer(&[0_u32; 200]));
    let dispatch = bench.dispatch("k", 150, &[input, output]);
    for compiles in [false, true] {
        bench.compiles = compiles;
        let launch = bench.prepare(&dispatch).unwrap();
        finish(&launch).unwrap();
        let touched =
            |address, size, written: bool| Touched { address, size, read: !written, written };
        let expected = [
            touched(input + 4, 600, false),
            touched(dispatch.kernarg_address, 16, false),
            touched(output + 3, 150, true),
        ];
        assert_eq!(launch.touched(), expected);
    }
}
