//! Checks of what a real GPU may do differently from the emulated one: caches, scratch memory, the
//! bus and clocks.

use std::time::{Duration, Instant};

use ochre_conformance::sys::*;
use ochre_conformance::{Buffer, Range, Rectangle, Result, Rig};

use crate::{Check, Coverage, same};

pub const CHECKS: &[Check] = &[
    Check::new("coherence", coherence),
    Check::new("atomics", atomics),
    Check::new("scratch", scratch),
    Check::new("wave64", wave64),
    Check::new("many-groups", many_groups),
    Check::new("clock", clock),
    Check::new(PRINTF, printf),
];

/// The one check that is judged by what it prints.
pub const PRINTF: &str = "printf";
pub const PRINTED: &str = "7 1.50,-2.00 text\n";

fn each_kind_of_buffer(rig: &Rig, count: usize) -> [Buffer; 3] {
    let in_host_memory = Buffer::copy_of(&rig.context, CL_MEM_ALLOC_HOST_PTR, &vec![0u32; count]);
    let over_host_memory = Buffer::over(&rig.context, 0, vec![0u32; count].leak());
    [Ok(rig.zeros::<u32>(count)), in_host_memory, over_host_memory]
        .map(|buffer| buffer.expect("creating a buffer"))
}

/// Sets every word to `round`. The rounds take turns at doing so by a write, a copy and a map.
fn overwrite(rig: &Rig, buffer: &Buffer, round: u32) -> Result<()> {
    let size = buffer.size();
    let values = vec![round; size / 4];
    match round % 3 {
        0 => rig.queue.enqueue().write(buffer, 0, &values),
        1 => rig.queue.enqueue().copy((&rig.upload(&values), 0), (buffer, 0), size),
        _ => {
            let mut mapping = rig.queue.after(&[]).map(buffer, CL_MAP_WRITE, 0, size)?;
            bytemuck::cast_slice_mut(mapping.bytes()).fill(round);
            rig.queue.enqueue().unmap(mapping)
        }
    }
}

/// The host, copies and distant work-groups take turns at the same addresses, so a stale cache line
/// shows.
fn coherence(rig: &Rig) -> Coverage {
    let reverse = rig.kernel(
        "kernel void reverse(global uint *to, const global uint *from) {
            to[get_global_id(0)] = from[get_global_size(0) - 1 - get_global_id(0)] + from[0];
        }",
    );
    for count in [256, 1 << 18] {
        for first in each_kind_of_buffer(rig, count) {
            let second = rig.zeros::<u32>(count);
            for round in 1..=12u32 {
                overwrite(rig, &first, round).expect("writing a buffer");
                rig.launch(&reverse, &[&second, &first], count);
                rig.launch(&reverse, &[&first, &second], count);
                let stale =
                    rig.download::<u32>(&first).iter().filter(|value| **value != 4 * round).count();
                assert_eq!(stale, 0, "stale values in round {round}, of {count}");
            }
        }
    }
    Coverage::Checked
}

/// Runs atomics on each kind of buffer, because some atomics do not cross PCI Express.
fn atomics(rig: &Rig) -> Coverage {
    let kernel = rig.kernel(
        "kernel void contend(global uint *p) {
            uint me = get_global_id(0);
            atomic_inc(p), atomic_max(p + 1, me),
            atomic_or(p + 2, 1u << me % 32), atomic_xor(p + 3, me + 1);
        }",
    );
    for buffer in each_kind_of_buffer(rig, 4) {
        rig.launch(&kernel, &[&buffer], 1 << 16);
        assert_eq!(rig.download::<u32>(&buffer), [1 << 16, (1 << 16) - 1, u32::MAX, 1 << 16]);
    }
    Coverage::Checked
}

/// Each launch needs more private memory than the last, which the HSA runtime must find while the
/// queue stalls.
fn scratch(rig: &Rig) -> Coverage {
    let source = "kernel void remember(global uint *out) {
        uint own[WORDS], me = get_global_id(0);
        for (uint i = 0; i < WORDS; i++) own[i] = i ^ me;
        out[me] = own[(me + out[me]) % WORDS];
    }";
    for words in [128, 1024, 4096] {
        let got =
            rig.output::<u32, 1>(&rig.kernel_with(source, &format!("-DWORDS={words}")), 4096, 4096);
        assert!(
            (0..).zip(got).all(|(item, got)| got == (item % words) ^ item),
            "with {words} words"
        );
    }
    Coverage::Checked
}

fn wave64(rig: &Rig) -> Coverage {
    let source = "kernel void mirror(global uint *out) {
        local uint ids[192];
        ids[get_local_id(0)] = get_global_id(0);
        barrier(CLK_LOCAL_MEM_FENCE);
        if (get_local_id(0) % 3) out[get_global_id(0)] = ids[191 - get_local_id(0)];
    }";
    let got = rig.output::<u32, 1>(
        &rig.kernel_with(source, "-mwavefrontsize64"),
        1920,
        Range::new([1920]).local([192]),
    );
    let expected =
        |item: u32| if item.is_multiple_of(3) { 0 } else { item / 192 * 192 + 191 - item % 192 };
    assert!((0..).zip(got).all(|(item, got)| got == expected(item)));
    Coverage::Checked
}

/// RDNA 4 has only 16 bits for a group's id in Y and in Z, so such a range is run in pieces.
fn many_groups(rig: &Rig) -> Coverage {
    const GROUPS: usize = 70_000;
    let kernel = rig.kernel(
        "kernel void place(global uint4 *out, uint axis) {
            out[get_global_id(axis)] += (uint4)(
                1, get_group_id(axis), get_num_groups(axis), get_global_size(axis));
        }",
    );
    for axis in [1, 2] {
        let mut size = [1; 3];
        size[axis] = GROUPS;
        let out = rig.zeros::<[u32; 4]>(GROUPS);
        rig.launch(&kernel, &[&out, &(axis as u32)], Range::new(size).local([1; 3]));
        let count = GROUPS as u32;
        same(&rig.download(&out), &Vec::from_iter((0..count).map(|id| [1, id, count, count])));

        // Each row or slice is the first word of a pair.
        size[0] = 4;
        let side =
            |pitch| Rectangle { origin: [0; 3], row_pitch: pitch, slice_pitch: pitch * size[1] };
        let from = rig.upload(&Vec::from_iter((0..count).map(|id| [id, 0])));
        let to = rig.zeros::<u32>(GROUPS);
        let copied = rig.queue.enqueue().copy_rectangle((&from, side(8)), (&to, side(4)), size);
        copied.expect("copying a rectangle");
        same(&rig.download(&to), &Vec::from_iter(0..count));
    }
    Coverage::Checked
}

/// The device's time stamps must advance at the host's rate.
fn clock(rig: &Rig) -> Coverage {
    let queue = rig.new_queue(CL_QUEUE_PROFILING_ENABLE);
    let buffer = rig.zeros::<u8>(4096);
    let stamp = || {
        let before = Instant::now();
        let fill = queue.after(&[]).fill(&buffer, &[1u8], 0, 4096).expect("enqueuing a fill");
        fill.wait().expect("waiting for the fill");
        let end = fill.profiling_info(CL_PROFILING_COMMAND_END).expect("a time stamp");
        (before, Duration::from_nanos(end.value()), Instant::now())
    };
    stamp();
    let first = stamp();
    std::thread::sleep(Duration::from_millis(200));
    let second = stamp();
    let on_host = (second.0 - first.2).mul_f32(0.98)..(second.2 - first.0).mul_f32(1.02);
    let on_device = second.1.saturating_sub(first.1);
    assert!(
        on_host.contains(&on_device),
        "{on_device:?} on the device, and {on_host:?} on the host"
    );
    Coverage::Checked
}

fn printf(rig: &Rig) -> Coverage {
    let source = r#"kernel void speak(int n) {
        printf("%d %.2v2hlf %s\n", n, (float2)(1.5f, -2), "text");
    }"#;
    rig.launch(&rig.kernel(source), &[&7], 1);
    rig.queue.finish().expect("finishing the kernel");
    Coverage::Checked
}
