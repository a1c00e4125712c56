//! Sub-group and work-group functions, in both wave sizes, with a partial wave and a partial group.

use std::ops::Range as Span;

use ochre_conformance::{Range, Rig};

const GROUP: usize = 168;
const ITEMS: usize = GROUP + 37;

/// A work-item, with the global ids that its wave and its group cover.
struct Item {
    id: usize,
    wave: Span<usize>,
    group: Span<usize>,
}

/// The `x` of each work-item. It uses both halves of a long.
fn value(id: usize) -> i64 {
    ((id * 37 % 101) as i64 - 50) * 0x1_0000_0003
}

fn values(ids: Span<usize>) -> impl Iterator<Item = i64> {
    ids.map(value)
}

/// The values of the items that take the kernel's divergent branch.
fn chosen(ids: Span<usize>) -> impl Iterator<Item = i64> {
    ids.filter(|id| id % 3 != 0).map(value)
}

fn cluster(item: &Item) -> Span<usize> {
    item.id / 8 * 8..(item.id / 8 * 8 + 8).min(item.wave.end)
}

/// An expression, and its value in a given work-item.
type Case = (&'static str, fn(&Item) -> i64);

const UNIFORM: &[Case] = &[
    ("get_sub_group_local_id()", |item| (item.id - item.wave.start) as i64),
    ("get_sub_group_size()", |item| item.wave.len() as i64),
    ("get_sub_group_id() * get_max_sub_group_size()", |item| {
        (item.wave.start - item.group.start) as i64
    }),
    ("get_local_size(0)", |item| item.group.len() as i64),
    ("sub_group_broadcast((long3)x, 3).z", |item| value(item.wave.start + 3)),
    ("sub_group_shuffle(x, get_sub_group_size() - 1 - get_sub_group_local_id())", |item| {
        value(item.wave.end - 1 - (item.id - item.wave.start))
    }),
    ("sub_group_reduce_add(x)", |item| values(item.wave.clone()).sum()),
    ("sub_group_reduce_max((double)x)", |item| values(item.wave.clone()).max().unwrap()),
    ("sub_group_scan_inclusive_add((int)x)", |item| {
        values(item.wave.start..item.id + 1).map(|x| x as i32 as i64).sum()
    }),
    ("sub_group_scan_exclusive_min((short)x)", |item| {
        values(item.wave.start..item.id).map(|x| x as i16).min().unwrap_or(i16::MAX).into()
    }),
    ("sub_group_clustered_reduce_add(x, 8)", |item| values(cluster(item)).sum()),
    ("sub_group_ballot_bit_count(sub_group_ballot(x > 0))", |item| {
        values(item.wave.clone()).filter(|&x| x > 0).count() as i64
    }),
    ("work_group_reduce_add(x)", |item| values(item.group.clone()).sum()),
    ("work_group_scan_exclusive_add(x)", |item| values(item.group.start..item.id).sum()),
    ("work_group_scan_inclusive_max(x)", |item| {
        values(item.group.start..item.id + 1).max().unwrap()
    }),
    ("work_group_broadcast(x, 35)", |item| value(item.group.start + 35)),
    ("work_group_any(i == 100) + 2 * work_group_all(i != 100)", |item| {
        if item.group.start == 0 { 1 } else { 2 }
    }),
];

const DIVERGENT: &[Case] = &[
    ("sub_group_elect()", |item| (chosen(item.wave.start..item.id).count() == 0).into()),
    ("sub_group_broadcast_first(x)", |item| chosen(item.wave.clone()).next().unwrap()),
    ("sub_group_non_uniform_reduce_xor(x)", |item| {
        chosen(item.wave.clone()).fold(0, |all, x| all ^ x)
    }),
    ("sub_group_non_uniform_scan_exclusive_add(x)", |item| chosen(item.wave.start..item.id).sum()),
    ("sub_group_clustered_reduce_min(x, 8)", |item| chosen(cluster(item)).min().unwrap()),
    ("sub_group_non_uniform_scan_inclusive_logical_xor(x > 0)", |item| {
        chosen(item.wave.start..item.id + 1).filter(|&x| x > 0).count() as i64 % 2
    }),
];

fn check(wave_size: usize, options: &str) {
    let stores = |cases: &[Case]| {
        cases.iter().map(|case| format!("*out++ = {};\n", case.0)).collect::<String>()
    };
    let count = UNIFORM.len() + DIVERGENT.len();
    let source = format!(
        "kernel void k(global long *out, global long *in) {{
             size_t i = get_global_id(0);
             long x = in[i];
             out += i * {count};
             {} if (i % 3) {{ {} }}
         }}",
        stores(UNIFORM),
        stores(DIVERGENT)
    );
    let rig = Rig::default();
    let kernel = rig.kernel_with(source, &format!("-cl-std=CL3.0 {options}"));
    let out = rig.zeros::<i64>(ITEMS * count);
    let input = rig.upload(&values(0..ITEMS).collect::<Vec<_>>());
    rig.launch(&kernel, &[&out, &input], Range::new([ITEMS]).local([GROUP]));

    for (id, results) in rig.download::<i64>(&out).chunks(count).enumerate() {
        let group = if id < GROUP { 0..GROUP } else { GROUP..ITEMS };
        let first = id - (id - group.start) % wave_size;
        let item = Item { id, wave: first..(first + wave_size).min(group.end), group };
        let cases = UNIFORM.iter().chain(if id % 3 == 0 { &[] } else { DIVERGENT });
        for ((expression, reference), &got) in cases.zip(results) {
            assert_eq!(got, reference(&item), "{expression} in item {id}");
        }
    }
}

#[test]
fn collectives_in_the_default_wave_size() {
    let rig = Rig::default();
    let kernel = rig.kernel_with(
        "kernel void k(global uint *size) { *size = get_max_sub_group_size(); }",
        "-cl-std=CL3.0",
    );
    let wave_size = rig.output::<u32, 1>(&kernel, 1, 1)[0] as usize;
    check(wave_size, "");
    check(wave_size, "-cl-opt-disable");
}

#[test]
fn collectives_in_waves_of_64() {
    check(64, "-mwavefrontsize64");
}
