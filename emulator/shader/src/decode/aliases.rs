//! Renames other generations' instructions to RDNA 2's mnemonics, under which `isa` defines them.

use crate::Generation;

/// Each pair is a part of a mnemonic and its replacement.
type Aliases = &'static [(&'static str, &'static str)];

const GFX8: Aliases = &[
    ("v_add_u32", "v_add_co_u32"),
    ("v_sub_u32", "v_sub_co_u32"),
    ("v_subrev_u32", "v_subrev_co_u32"),
    ("v_addc_u32", "v_add_co_ci_u32"),
    ("v_subb_u32", "v_sub_co_ci_u32"),
    ("v_subbrev_u32", "v_subrev_co_ci_u32"),
];

const GFX8_AND_9: Aliases = &[
    ("v_addc_co", "v_add_co_ci"),
    ("v_subb_co", "v_sub_co_ci"),
    ("v_subbrev_co", "v_subrev_co_ci"),
    ("v_exp_legacy", "v_exp"),
    ("v_log_legacy", "v_log"),
    ("_legacy_f16", "_f16"),
    ("_legacy_u16", "_u16"),
    ("_legacy_i16", "_i16"),
    ("accvgpr_read", "mov"),
    ("accvgpr_write", "mov"),
    ("accvgpr_mov", "mov"),
];

const GFX11_ON: Aliases = &[
    ("v_dual_", "v_"),
    ("ds_load", "ds_read"),
    ("ds_storexchg", "ds_wrxchg"),
    ("ds_store", "ds_write"),
    ("_2addr_stride64", "2st64"),
    ("_2addr", "2"),
    ("ds_cmpstore", "ds_cmpswap"),
    ("_not0", "n1"),
    ("_not1", "n2"),
    ("s_ctz", "s_ff1"),
    ("s_clz_i32_u", "s_flbit_i32_b"),
    ("s_cls", "s_flbit"),
    ("v_ctz_i32", "v_ffbl"),
    ("v_clz_i32", "v_ffbh"),
    ("v_cls", "v_ffbh"),
    ("cvt_floor", "cvt_flr"),
    ("cvt_nearest", "cvt_rpi"),
    ("pk_norm", "pknorm"),
    ("pk_rtz", "pkrtz"),
    ("dx9_zero", "legacy"),
    ("dot2acc", "dot2c"),
    ("_iu", "_i"),
];

const GFX12: Aliases = &[
    ("s_add_co_ci", "s_addc"),
    ("s_sub_co_ci", "s_subb"),
    ("s_add_co", "s_add"),
    ("s_sub_co", "s_sub"),
    ("s_addk_co", "s_addk"),
    ("v_mad_co", "v_mad"),
    ("v_s_", "v_"),
    ("_num", ""),
    ("sub_clamp", "csub"),
];

/// A mnemonic in RDNA 2's spelling, without the suffix that names its encoding.
pub fn canonical(mnemonic: &str, generation: Generation) -> Box<str> {
    let tables: [Aliases; 2] = match generation {
        Generation::Gfx8 => [GFX8, GFX8_AND_9],
        Generation::Gfx9 => [GFX8_AND_9, &[]],
        Generation::Gfx10 => [&[], &[]],
        Generation::Gfx11 => [GFX11_ON, &[]],
        Generation::Gfx12 => [GFX11_ON, GFX12],
    };
    let bare = ["_dpp", "_sdwa", "_e32", "_e64"]
        .iter()
        .fold(mnemonic, |name, end| name.trim_end_matches(end));
    let rename = |name: String, (old, new): &(&str, &str)| {
        if name.contains(old) { name.replacen(old, new, 1) } else { name }
    };
    tables.into_iter().flatten().fold(bare.to_owned(), rename).into()
}
