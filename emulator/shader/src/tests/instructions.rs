//! Instructions that compilers seldom emit, against values worked out from AMD's manuals.

use super::bench::{Bench, CodeObject};

/// The code, and what it leaves in each lane's v2. It starts with the lane's number in v0, 100 more
/// in v1, 0xdeadbeef in v2, and four times the lane's number in v3.
type Case = (&'static str, fn(u32) -> u32);

const OLD: u32 = 0xdead_beef;

fn check(processor: &str, lanes: usize, cases: &[Case]) {
    let body = |(code, _): &Case| {
        let exec = if lanes == 64 { "s_mov_b64 exec" } else { "s_mov_b32 exec_lo" };
        let store = match processor {
            "gfx803" => {
                "v_mov_b32 v5, s7; v_add_u32 v4, vcc, s6, v3; v_addc_u32 v5, vcc, 0, v5, vcc; \
                 flat_store_dword v[4:5], v2"
            }
            _ => "global_store_dword v3, v2, s[6:7]",
        };
        format!(
            "s_load_dwordx4 s[4:7], s[0:1], 0; v_mad_u32_u24 v1, 50, 2, v0; v_mov_b32 v2, {OLD}; \
             v_lshlrev_b32 v3, 2, v0
            s_waitcnt 0; {code}; {exec}, -1; s_waitcnt 0; {store}"
        )
    };
    let code = CodeObject::assemble(processor, lanes, &cases.iter().map(body).collect::<Vec<_>>());
    let mut bench = Bench::new(&code);
    for compiles in [false, true] {
        bench.compiles = compiles;
        for (number, (code, expected)) in cases.iter().enumerate() {
            let found: Vec<u32> =
                bench.map(&format!("k{number}"), &(1000..1064).collect::<Vec<u32>>(), lanes);
            assert_eq!(found, (0..lanes as u32).map(expected).collect::<Vec<_>>(), "{code}");
        }
    }
}

#[test]
#[rustfmt::skip]
fn lanes_exchange_data() {
    let cases: &[Case] = &[
        ("v_mov_b32_dpp v2, v1 quad_perm:[1,0,3,3]",
            |lane| 100 + (lane & !3) + [1, 0, 3, 3][lane as usize % 4]),
        ("v_mov_b32_dpp v2, v1 row_shr:3", |lane| if lane % 16 < 3 { OLD } else { 97 + lane }),
        ("v_mov_b32_dpp v2, v1 row_shl:1 bound_ctrl:1",
            |lane| if lane % 16 == 15 { 0 } else { 101 + lane }),
        ("v_add_nc_u32_dpp v2, v1, v0 row_ror:1 row_mask:2 bank_mask:1",
            |lane| match lane { 16 => 147, 17..20 => 99 + 2 * lane, _ => OLD }),
        ("s_bitset0_b32 exec_lo, 1; v_mov_b32_dpp v2, v1 row_xmask:1",
            |lane| if lane < 2 { OLD } else { 100 + (lane ^ 1) }),
        ("s_bitset0_b32 exec_lo, 1; v_mov_b32_dpp v2, v1 row_xmask:1 fi:1",
            |lane| if lane == 1 { OLD } else { 100 + (lane ^ 1) }),
        ("v_mov_b32_dpp v2, v1 dpp8:[7,6,5,4,3,2,1,0]", |lane| 100 + (lane ^ 7)),
        ("s_mov_b32 s8, 0x76543210; v_permlanex16_b32 v2, v1, s8, s8",
            |lane| 100 + (lane & !8 ^ 16)),
        ("ds_swizzle_b32 v2, v1 offset:swizzle(SWAP,4)", |lane| 100 + (lane ^ 4)),
        ("v_mul_u32_u24 v4, 12, v0; ds_bpermute_b32 v2, v4, v1 offset:4",
            |lane| 100 + (lane & 32) + (3 * lane + 1) % 32),
        ("v_and_b32 v4, -8, v3; ds_permute_b32 v2, v4, v1",
            |lane| if lane % 2 == 0 { 101 + lane } else { 0 }),
        ("v_readlane_b32 s8, v1, 9; s_mov_b32 exec_lo, 1; v_writelane_b32 v2, s8, 4",
            |lane| if lane == 4 { 109 } else { OLD }),
        ("s_mov_b32 exec_lo, 0x60; v_readfirstlane_b32 s8, v1; s_mov_b32 exec_lo, -1; \
          v_mov_b32 v2, s8",
            |_| 105),
        ("v_mbcnt_lo_u32_b32 v2, -1, 0; v_mbcnt_hi_u32_b32 v2, -1, v2", |lane| lane),
        ("s_mov_b32 m0, 1; v_movreld_b32 v8, v1; s_mov_b32 m0, 4; v_movrels_b32 v2, v5",
            |lane| 100 + lane),
        ("v_swap_b32 v2, v1; v_sub_nc_u32 v2, v1, v2", |lane| OLD - 100 - lane),
    ];
    check("gfx1030", 32, cases);
    check("gfx1030", 64, cases);
}

#[test]
#[rustfmt::skip]
fn vector_corners() {
    check("gfx1030", 32, &[
        ("v_add_nc_u32_sdwa v2, sext(v2), v0 dst_sel:BYTE_1 dst_unused:UNUSED_SEXT src0_sel:BYTE_3",
            |lane| ((lane as i32 - 0x22) << 8) as u32),
        ("v_mov_b32_sdwa v2, v1 dst_sel:WORD_1 dst_unused:UNUSED_PRESERVE",
            |lane| (100 + lane) << 16 | 0xbeef),
        ("v_add_nc_u16 v2, v2, v1 op_sel:[1,0,0]", |lane| 0xdead_dead + 100 + lane),
        ("v_pk_sub_u16 v2, v2, v1 op_sel:[1,0] op_sel_hi:[0,0]",
            |lane| 0xbeef_dead - (100 + lane) * 0x10001),
        ("v_mov_b32 v2, 0x40003c00; v_pk_fma_f16 v2, v2, v2, 1.0 op_sel_hi:[1,1,0] neg_hi:[1,0,0]",
            |_| 0xc200_4000),
        ("v_mov_b32 v2, 0x40003c00; \
          v_fma_mix_f32 v2, v2, 4.0, -v2 op_sel:[1,0,0] op_sel_hi:[1,0,1]",
            |_| 7_f32.to_bits()),
        ("v_perm_b32 v2, v2, v1, 0x0b0c0700", |lane| 0xff00_de00 + 100 + lane),
        ("v_bfe_i32 v2, v2, 4, v0",
            |lane| (0xfdea_dbee_u32 as i32).checked_shl(32 - lane)
                .map_or(0, |bits| bits >> (32 - lane)) as u32),
        ("v_sub_nc_u32 v2, v0, 5 clamp", |lane| lane.saturating_sub(5)),
        ("v_dot4_i32_i8 v2, v2, 0x01020304, v0",
            |lane| lane.wrapping_add_signed(-0x22 - 2 * 0x53 - 3 * 0x42 - 4 * 0x11)),
        ("v_msad_u8 v2, v2, 0x00ff00f0, v0", |lane| 0x52 + 1 + lane),
        ("v_ffbh_i32 v2, v0", |lane| if lane == 0 { u32::MAX } else { lane.leading_zeros() }),
        ("v_cvt_pkrtz_f16_f32 v2, 0x4fffffff, 1.0", |_| 0x3c00_7bff),
        ("v_cvt_i32_f32 v2, 0x7fc00000; v_cvt_u32_f32 v4, 0x5f000000; v_xor_b32 v2, v2, v4",
            |_| u32::MAX),
        ("v_mov_b32 v4, 0x7f800001; v_max_f32 v2, 1.0, v4", |_| 0x7fc0_0001),
        ("v_mov_b32 v4, 0x7fc00000; v_max_f32 v2, 1.0, v4", |_| 1_f32.to_bits()),
        ("v_mov_b32 v4, 0x80000000; v_min_f32 v2, 0, v4", |_| 0x8000_0000),
        ("v_fmaak_f32 v2, 1.0, v0, 0xc1", |lane| 0xc1 + lane),
        ("v_fmaak_f16 v2, 1.0, v0, 0xff", |lane| 0xdead_00ff + lane),
        ("v_fract_f32 v2, 0x80000001", |_| 0x3f7f_ffff),
        ("v_frexp_exp_i32_f32 v2, v0",
            |lane| if lane == 0 { 0 } else { lane.ilog2().wrapping_sub(148) }),
        ("v_lshlrev_b32 v4, v0, 1; v_cmp_class_f32 vcc_lo, 0x80000001, v4; v_mov_b32 v2, vcc_lo",
            |_| 1 << 4),
        ("v_trig_preop_f64 v[4:5], 1.0, 0; v_mov_b32 v2, v5", |_| 0x3fe4_5f30),
        ("s_denorm_mode 0; v_add_f32 v2, v1, v1", |_| 0),
        ("v_readfirstlane_b32 s8, v0; s_setreg_b32 hwreg(HW_REG_MODE, 4, 2), s8; \
          v_add_f32 v2, v1, v1",
            |_| 0),
    ]);
}

#[test]
#[rustfmt::skip]
fn what_other_generations_do_differently() {
    check("gfx803", 64, &[
        ("v_add_u16 v2, v2, v0", |lane| 0xbeef + lane),
        ("v_mov_b32_dpp v2, v1 wave_shr:1", |lane| if lane == 0 { OLD } else { 99 + lane }),
        ("v_mov_b32_dpp v2, v1 row_bcast:15 row_mask:0xa",
            |lane| if lane & 16 == 0 { OLD } else { 99 + (lane & !15) }),
        ("v_xor_b32 v4, 128, v3; ds_bpermute_b32 v2, v4, v1", |lane| 100 + (lane ^ 32)),
        ("v_mad_f32 v2, v1, 1.0, 0", |_| 0),
    ]);
    check("gfx90a", 64, &[
        ("v_accvgpr_write_b32 a2, v1; v_mov_b32 v2, 0; v_accvgpr_read_b32 v2, a2",
            |lane| 100 + lane),
        ("v_pk_add_f32 v[4:5], v[0:1], v[0:1] op_sel_hi:[0,1]; v_mov_b32 v2, v5",
            |lane| 100 + 2 * lane),
        ("s_set_gpr_idx_on 1, gpr_idx(SRC0); v_mov_b32 v2, v0; s_set_gpr_idx_off",
            |lane| 100 + lane),
        ("s_set_gpr_idx_on 1, gpr_idx(SRC0); v_cmp_eq_u32_e64 vcc, 1, 1; s_set_gpr_idx_off; \
          v_cndmask_b32 v2, v0, v1, vcc", |lane| 100 + lane),
        ("v_mad_u16 v2, v0, 1, 1", |lane| 0xdead_0001 + lane),
    ]);
    check("gfx1100", 32, &[
        ("v_dual_mov_b32 v2, v1 :: v_dual_add_nc_u32 v1, v2, v0; v_xor_b32 v2, v2, v1",
            |lane| (100 + lane) ^ (OLD + lane)),
        ("v_mov_b16 v2.h, v1.l", |lane| (100 + lane) << 16 | 0xbeef),
        ("v_dot4_i32_iu8 v2, v2, 1, 0 neg_lo:[0,1,0]", |_| 0xef),
        ("v_mov_b32 v4, 0x40003fc0; v_dot2_f32_bf16 v2, v4, v4, 1.0", |_| 7.25_f32.to_bits()),
        ("v_mov_b32 v4, 0x40003fc0; v_dot2_bf16_bf16 v2.l, v4, v4, v4.h",
            |_| 0xdead_0000 | 8.25_f32.to_bits() >> 16),
        ("v_maxmin_u32 v2, v0, 5, 9", |lane| lane.clamp(5, 9)),
    ]);
    check("gfx1201", 32, &[
        ("s_mov_b32 s8, 3; s_cvt_f32_u32 s8, s8; s_fmaak_f32 s8, s8, s8, 0x3f000000; \
          v_mov_b32 v2, s8",
            |_| 9.5_f32.to_bits()),
        ("v_mov_b32 v4, 0x40003c00; ds_store_b32 v3, v4; ds_pk_add_f16 v3, v4; ds_load_b32 v2, v3",
            |_| 0x4400_4000),
        ("v_mov_b32 v4, 0x40003fc0; ds_store_b32 v3, v4; ds_pk_add_rtn_bf16 v5, v3, v4; \
          ds_load_b32 v2, v3", |_| 0x4080_4040),
        ("v_mov_b32 v4, 9; ds_store_b32 v3, v4; ds_cond_sub_u32 v3, v0; ds_load_b32 v2, v3",
            |lane| 9_u32.checked_sub(lane).unwrap_or(9)),
        ("s_load_u8 s8, s[4:5], 5; s_wait_kmcnt 0; v_mov_b32 v2, s8", |_| 3),
        ("v_mov_b32 v4, 0x7f800001; v_max_num_f32 v2, 1.0, v4", |_| 1_f32.to_bits()),
        ("v_mov_b32 v4, 0x7fc00000; v_maximum_f32 v2, 1.0, v4", |_| 0x7fc0_0000),
    ]);
}

/// Each of these differs from the manuals, or is not in them.
#[test]
#[rustfmt::skip]
fn what_was_measured_on_hardware() {
    check("gfx1100", 32, &[
        ("v_div_scale_f32 v4, vcc_lo, 0, 0, 1.0; v_cndmask_b32 v2, 0, v4, vcc_lo", |_| 0xffc0_0000),
        ("v_div_scale_f32 v4, vcc_lo, 0, 1.0, 0; v_mov_b32 v2, vcc_lo", |_| u32::MAX),
        ("v_mov_b32 v4, 0x7e800000; v_div_scale_f32 v2, vcc_lo, v4, v4, v4", |_| 0x5e80_0000),
        ("v_cvt_floor_i32_f32 v2, 0x7fc00000", |_| 0x7fff_ffff),
        ("v_cvt_nearest_i32_f32 v2, 0xffc00000", |_| 0x8000_0000),
        ("v_mov_b32 v4, 0xfc007d00; v_pack_b32_f16 v2, v4.l, v4.h", |_| 0xfc00_7f00),
        ("v_floor_f32 v2, 0x7fa00000", |_| 0x7fe0_0000),
        ("s_or_b32 s8, s2, 0x7fa00000; v_rndne_f32 v2, s8", |_| 0x7fe0_0000),
        ("v_add_f32 v2, 1.0, 2.0 mul:2", |_| 3_f32.to_bits()),
        ("v_sin_f32 v2, 0x30000000", |_| 0x3149_0fd5),
        ("v_rcp_f32 v2, 0x3fffffff", |_| 0x3f00_0001),
    ]);
    check("gfx1201", 32, &[
        ("v_add_f32 v2, 1.0, 2.0 mul:2", |_| 6_f32.to_bits()),
        ("v_add_f32 v2, v1, v1 mul:4", |_| 0),
    ]);
}

#[test]
#[rustfmt::skip]
fn unused_fields_are_ignored() {
    check("gfx1030", 32, &[
        // v_cmpx_gt_u32_e64 5, v0, as LLVM 15 encodes it.
        (".long 0xd4d40000, 0x00020085; v_mov_b32 v2, 1", |lane| if lane < 5 { 1 } else { OLD }),
        // v_mov_b32_e64 v2, v1, with a second and a third source.
        (".long 0xd5810002, 0x04160d01", |lane| 100 + lane),
        // ds_add_u32 v3, v1, with second data and a result in v2.
        ("ds_write_b32 v3, v0; .long 0xd8000000, 0x02090103; ds_read_b32 v4, v3; s_waitcnt 0; \
          v_xor_b32 v2, v2, v4", |lane| OLD ^ (100 + 2 * lane)),
        // global_load_dword v2, v3, s[4:5], with data.
        (".long 0xdc308000, 0x02040903", |lane| 1000 + lane),
        // s_barrier with a constant, and v_nop with operands.
        (".long 0xbf8a0005, 0x7e040101", |_| OLD),
    ]);
    // v_mov_b32_e64 v2, v1 again.
    check("gfx906", 64, &[(".long 0xd1410002, 0x04160d01", |lane| 100 + lane)]);
}

#[test]
#[rustfmt::skip]
fn matrices_are_multiplied() {
    check("gfx90a", 64, &[
        ("v_cvt_f32_u32 v4, v1; v_cvt_f32_u32 v5, v0; v_mfma_f32_16x16x4f32 a[0:3], v4, v5, 1.0; \
          v_accvgpr_read_b32 v2, a1; v_cvt_u32_f32 v2, v2",
            |lane| 1 + (0..4)
                .map(|k| (100 + lane / 16 * 4 + 1 + 16 * k) * (lane % 16 + 16 * k)).sum::<u32>()),
        ("v_mfma_i32_32x32x4i8 a[0:31], v0, v0, 0; v_accvgpr_read_b32 v2, a21",
            |lane| (32 + 9 + lane / 32 * 4) * (32 + lane % 32)),
    ]);
    check("gfx1100", 32, &[
        ("v_and_b32 v4, 15, v0; v_add_nc_u32 v5, 100, v4; v_mov_b32 v6, 0; v_mov_b32 v7, 0; \
          v_wmma_i32_16x16x16_iu8 v[8:15], v[4:7], v[4:7], 0; v_mov_b32 v2, v11",
            |lane| (6 + lane / 16) * (lane % 16) + (106 + lane / 16) * (100 + lane % 16)),
        ("\n.irp r,8,9,10,11,12,13,14,15; v_mov_b32 v\\r, 0x3fc03fc0; .endr; \
          v_wmma_bf16_16x16x16_bf16 v[16:23], v[8:15], v[8:15], v[8:15]; v_and_b32 v2, 0xffff, v17",
            |_| (16.0 * 1.5 * 1.5 + 1.5_f32).to_bits() >> 16),
    ]);
    check("gfx1201", 32, &[
        ("v_wmma_i32_16x16x16_iu8 v[8:15], v[0:1], v[0:1], 0; v_mov_b32 v2, v11",
            |lane| [0, 16, 100, 116]
                .map(|k| (k + 3 + lane / 16 * 8) * (k + lane % 16)).iter().sum()),
    ]);
}

#[test]
#[rustfmt::skip]
fn scalar_and_memory_corners() {
    check("gfx1030", 32, &[
        ("s_mov_b32 s8, 0xf00; s_bfe_i32 s8, s8, 0x40009; v_mov_b32 v2, s8", |_| 7),
        ("s_bitreplicate_b64_b32 s[8:9], 0x80010000; v_mov_b32 v2, s9", |_| 0xc000_0003),
        ("s_quadmask_b32 s8, 0x80000120; s_wqm_b32 s8, s8; v_mov_b32 v2, s8", |_| 0xff),
        ("s_add_i32 s8, 0x7fffffff, 1; s_addc_u32 s8, s8, 4; v_mov_b32 v2, s8", |_| 0x8000_0005),
        ("s_mov_b32 m0, 3; s_movreld_b32 s8, 9; s_mov_b32 m0, 1; s_movrels_b32 s8, s10; \
          v_mov_b32 v2, s8",
            |_| 9),
        ("s_call_b64 s[8:9], 1; s_branch 2; v_mov_b32 v2, 5; s_setpc_b64 s[8:9]", |_| 5),
        ("s_memrealtime s[8:9]; s_waitcnt 0; s_sleep 1; s_memrealtime s[10:11]; s_waitcnt 0; \
          s_sub_u32 s8, s10, s8; s_lshr_b32 s8, s8, 31; v_mov_b32 v2, s8",
            |_| 0),
        ("ds_write_b32 v3, v1 offset:4032; ds_read_b32 v2, v3 offset:4032",
            |lane| if lane < 16 { 100 + lane } else { 0 }),
        ("v_mov_b32 v4, 0; ds_write_b32 v4, v4; v_mov_b32 v5, 4; ds_inc_rtn_u32 v2, v4, v5",
            |lane| lane % 5),
        ("ds_write_b32 v3, v1; v_mov_b32 v4, 103; ds_cmpst_b32 v3, v4, v0; ds_read_b32 v2, v3",
            |lane| if lane == 3 { 3 } else { 100 + lane }),
        ("ds_write2_b32 v3, v1, v0 offset1:64; ds_read_i8_d16_hi v2, v3",
            |lane| ((100 + lane) as i8 as u32) << 16 | 0xbeef),
        ("s_mov_b64 s[8:9], s[4:5]; s_mov_b32 s10, 40; s_mov_b32 s11, 0x31016fac; \
          buffer_load_dword v2, v3, s[8:11], 0 offen offset:8",
            |lane| if lane < 8 { 1002 + lane } else { 0 }),
        ("global_load_dword v2, v3, s[4:5] offset:1",
            |lane| (1000 + lane) >> 8 | (1001 + lane) << 24),
    ]);
}
