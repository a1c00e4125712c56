//! Products, bit fields, dot products and AMD's media operations, on the two halves of two longs.

use fastrand::Rng;

use crate::support::{Expressions, all_pairs};

/// The words `a` and `b` make up `x`, and `c` is the low word of `y`.
const WORDS: &str = "-Da=(uint)x -Db=(uint)(x>>32) -Dc=(uint)y";

type WordCase = (&'static str, fn(u32, u32, u32) -> u32);
type LongCase = (&'static str, fn(u64, u64) -> u64);

fn byte_pairs(a: u32, b: u32) -> impl Iterator<Item = (u8, u8)> {
    a.to_le_bytes().into_iter().zip(b.to_le_bytes())
}

/// The sum of the absolute differences of the bytes.
fn sad(a: u32, b: u32) -> u32 {
    byte_pairs(a, b).map(|(a, b)| u32::from(a.abs_diff(b))).sum()
}

fn masked_sad(a: u32, b: u32) -> u32 {
    byte_pairs(a, b).filter(|&(_, b)| b != 0).map(|(a, b)| u32::from(a.abs_diff(b))).sum()
}

/// What `amd_qsad` and `amd_mqsad` compute: four sums, over four windows of `x`.
fn quad(x: u64, y: u64, sad: fn(u32, u32) -> u32) -> u64 {
    let sum = |n: u32| {
        u64::from(
            ((y >> (16 * n)) as u16).wrapping_add(sad((x >> (8 * n)) as u32, y as u32) as u16),
        )
    };
    (0..4).map(|n| sum(n) << (16 * n)).sum()
}

fn dot(a: u32, b: u32, widen_a: fn(u8) -> i32, widen_b: fn(u8) -> i32) -> i32 {
    byte_pairs(a, b).map(|(a, b)| widen_a(a) * widen_b(b)).sum()
}

fn signed(byte: u8) -> i32 {
    (byte as i8).into()
}

fn joined(high: u32, low: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

const WORD_CASES: &[WordCase] = &[
    ("mad24((int)a >> 8, (int)b >> 8, (int)c)", |a, b, c| {
        ((a as i32 >> 8).wrapping_mul(b as i32 >> 8) as u32).wrapping_add(c)
    }),
    ("mad_sat((int)a, (int)b, (int)c)", |a, b, c| {
        let [a, b, c] = [a, b, c].map(|word| i64::from(word as i32));
        (a * b + c).clamp(i32::MIN.into(), i32::MAX.into()) as u32
    }),
    ("bit_reverse((uchar)a)", |a, _, _| (a as u8).reverse_bits().into()),
    ("bitfield_insert(a, b, c & 7, 25)", |a, b, c| {
        a & !(0x1ff_ffff << (c & 7)) | (b & 0x1ff_ffff) << (c & 7)
    }),
    ("bitfield_insert(a, b, 0, c & 32)", |a, b, c| if c & 32 == 0 { a } else { b }),
    ("bitfield_extract_signed((ushort)a, 4, c & 8)", |a, _, c| {
        if c & 8 == 0 { 0 } else { (a >> 4) as i8 as u32 }
    }),
    ("dot_4x8packed_uu_uint(a, b)", |a, b, _| dot(a, b, i32::from, i32::from) as u32),
    ("dot(as_char4(a), as_uchar4(b))", |a, b, _| dot(a, b, signed, i32::from) as u32),
    ("dot_acc_sat_4x8packed_ss_int(a, b, c)", |a, b, c| {
        dot(a, b, signed, signed).saturating_add(c as i32) as u32
    }),
    ("amd_bitalign(a, b, c)", |a, b, c| (joined(a, b) >> (c & 31)) as u32),
    ("amd_bytealign((uint3)a, (uint3)b, (uint3)c).z", |a, b, c| {
        (joined(a, b) >> (8 * (c & 3))) as u32
    }),
    ("amd_lerp(a, b, c)", |a, b, c| {
        let average = |n: u32| ((a >> n & 255) + (b >> n & 255) + (c >> n & 1)) >> 1 << n;
        [0, 8, 16, 24].map(average).iter().sum()
    }),
    ("amd_sad(a, b, c)", |a, b, c| c.wrapping_add(sad(a, b))),
    ("amd_sad4((uint4)(a, b, c, 0), (uint4)b, c)", |a, b, c| {
        c.wrapping_add(sad(a, b) + sad(c, b) + sad(0, b))
    }),
    ("amd_sadhi(a, b, c)", |a, b, c| c.wrapping_add(sad(a, b) << 16)),
    ("amd_msad(a, b, c)", |a, b, c| c.wrapping_add(masked_sad(a, b))),
    ("amd_sadw(a, b, c)", |a, b, c| {
        c.wrapping_add((a & 0xffff).abs_diff(b & 0xffff) + (a >> 16).abs_diff(b >> 16))
    }),
    ("amd_sadd(a, b, c)", |a, b, c| c.wrapping_add(a.abs_diff(b))),
    ("amd_bfm(a, b)", |a, b, _| ((1 << (a & 31)) - 1) << (b & 31)),
    ("amd_bfe(a, b, c)", |a, b, c| a >> (b & 31) & ((1 << (c & 31)) - 1)),
    ("amd_bfe((int)a, b, 8u)", |a, b, _| (a as i32 >> (b & 31)) as i8 as u32),
    ("amd_median3(a, b, c)", |a, b, c| c.clamp(a.min(b), a.max(b))),
    ("amd_min3((int)a, (int)b, (int)c)", |a, b, c| (a as i32).min(b as i32).min(c as i32) as u32),
    ("amd_max3(amd_unpack0(a), amd_unpack1(a), amd_unpack2(a))", |a, _, _| {
        (a & 255).max(a >> 8 & 255).max(a >> 16 & 255)
    }),
    (
        "amd_pack((float4)(amd_unpack3(a), amd_unpack2(a), amd_unpack1(a), amd_unpack0(a)))",
        |a, _, _| a.swap_bytes(),
    ),
];

const LONG_CASES: &[LongCase] = &[
    ("mul_hi(x, y)", |x, y| ((u128::from(x) * u128::from(y)) >> 64) as u64),
    ("mad_sat((long)x, (long)y, (long)x)", |x, y| {
        let [x, y] = [x, y].map(|long| i128::from(long as i64));
        (x * y + x).clamp(i64::MIN.into(), i64::MAX.into()) as u64
    }),
    ("bitfield_extract_unsigned(x, c & 31, 33)", |x, y| x >> (y & 31) & ((1 << 33) - 1)),
    ("amd_qsad(x, c, y)", |x, y| quad(x, y, sad)),
    ("amd_mqsad(x, c, y)", |x, y| quad(x, y, masked_sad)),
];

fn arguments() -> Vec<[u64; 2]> {
    let mut rng = Rng::with_seed(2);
    let edges =
        [0, 1, u64::MAX, 1 << 63, (1 << 63) - 1, 0x8000_0000_7fff_ffff, 0x7fff_ffff_8000_0000];
    all_pairs(
        &edges.into_iter().chain((0..25).map(|_| rng.u64(..) >> rng.u8(0..24))).collect::<Vec<_>>(),
    )
}

#[test]
fn operations_on_words_match_the_host() {
    let expressions =
        Expressions::new("ulong", "uint", WORD_CASES.iter().map(|case| case.0), WORDS);
    let arguments = arguments();
    for (number, (expression, reference)) in WORD_CASES.iter().enumerate() {
        for (&[x, y], got) in
            arguments.iter().zip(expressions.evaluate::<_, u32>(number, &arguments))
        {
            assert_eq!(
                got,
                reference(x as u32, (x >> 32) as u32, y as u32),
                "{expression} at {x:#x}, {y:#x}"
            );
        }
    }
}

#[test]
fn operations_on_longs_match_the_host() {
    let expressions =
        Expressions::new("ulong", "ulong", LONG_CASES.iter().map(|case| case.0), WORDS);
    let arguments = arguments();
    for (number, (expression, reference)) in LONG_CASES.iter().enumerate() {
        for (&[x, y], got) in
            arguments.iter().zip(expressions.evaluate::<_, u64>(number, &arguments))
        {
            assert_eq!(got, reference(x, y), "{expression} at {x:#x}, {y:#x}");
        }
    }
}
