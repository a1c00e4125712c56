//! The built-in library's choice of instructions on each family.

use crate::support::{assembly, kernel};

/// Uses everything that branches on the processor or the wave size.
const PROCESSOR_SPECIFIC: &str = "
    p[1] = sub_group_shuffle(x, p[1]) + sub_group_scan_exclusive_add(x)
        + sub_group_clustered_reduce_max(x, 4);
    p[2] = dot(as_char4(x), as_char4(p[2])) + dot(as_uchar4(x), as_char4(p[2]))
        + dot(as_uchar4(x), as_uchar4(p[2]));";

#[test]
fn no_family_meets_an_instruction_that_it_lacks() {
    for gpu in ["gfx700", "gfx803", "gfx906", "gfx90c", "gfx942", "gfx1010", "gfx1100", "gfx1201"] {
        for options in ["", "-cl-opt-disable -mwavefrontsize64"] {
            let code = assembly(gpu, &kernel(PROCESSOR_SPECIFIC), options);
            let has_dot = !["gfx700", "gfx803", "gfx90c", "gfx1010"].contains(&gpu);
            assert_eq!(code.contains("v_dot4"), has_dot, "{gpu} {options}");
            assert_eq!(code.contains("ds_bpermute"), gpu != "gfx700", "{gpu} {options}");
        }
    }
}

#[test]
fn media_operations_are_their_instructions() {
    let cases = [
        ("amd_bitalign(a, b, c)", "v_alignbit_b32"),
        ("amd_bytealign(a, b, c)", "v_alignbyte_b32"),
        ("amd_lerp(a, b, c)", "v_lerp_u8"),
        ("amd_sad(a, b, c)", "v_sad_u8"),
        ("amd_sadhi(a, b, c)", "v_sad_hi_u8"),
        ("amd_sadw(a, b, c)", "v_sad_u16"),
        ("amd_sadd(a, b, c)", "v_sad_u32"),
        ("amd_msad(a, b, c)", "v_msad_u8"),
        ("amd_qsad((ulong)a, b, (ulong)c)", "v_qsad_pk_u16_u8"),
        ("amd_mqsad((ulong)a, b, (ulong)c)", "v_mqsad_pk_u16_u8"),
        ("amd_bfe(a, b, c)", "v_bfe_u32"),
        ("amd_bfe((int)a, b, c)", "v_bfe_i32"),
        ("amd_bfm(a, b)", "v_bfm_b32"),
        ("amd_min3(a, b, c)", "v_min3_u32"),
        ("amd_max3((int)a, (int)b, (int)c)", "v_max3_i32"),
        ("amd_median3(a, b, c)", "v_med3_u32"),
        ("amd_pack((float4)as_float(a))", "v_cvt_pk_u8_f32"),
        ("as_uint(amd_unpack2(a))", "v_cvt_f32_ubyte2"),
    ];
    for (expression, instruction) in cases {
        let body =
            format!("p += get_local_id(0); uint a = p[1], b = p[2], c = p[3]; *p = {expression};");
        assert!(assembly("gfx1030", &kernel(&body), "").contains(instruction), "{expression}");
    }
}

#[test]
fn saturation_survives_a_literal_operand_on_gfx8() {
    for expression in [
        "sub_sat(233239u, a)",
        "add_sat((uint3)a, (uint3)(1, 2, 233239)).z",
        "a > 999 ? a - 999 : 0",
    ] {
        let body = format!("p += get_local_id(0); uint a = p[1]; *p = {expression};");
        assert!(assembly("gfx803", &kernel(&body), "").contains(" clamp"), "{expression}");
    }
}

/// `v_mad_f32` and `v_mac_f32` flush denormals, and `mad` must round each step correctly.
#[test]
fn mad_is_one_instruction_on_gfx8_if_denormals_may_be_flushed() {
    let body = "global float *f = (global float *)p + get_local_id(0); *f = mad(f[1], f[2], f[3]);";
    for options in ["", "-cl-denorms-are-zero", "-cl-fast-relaxed-math"] {
        let code = assembly("gfx803", &kernel(body), options);
        let is_one = code.contains("v_mad_f32") || code.contains("v_mac_f32");
        assert_eq!(is_one, !options.is_empty(), "{options}");
    }
}
