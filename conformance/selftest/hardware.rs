//! Checks of what a real GPU may do differently from the emulated one: caches, scratch memory, the
//! bus and clocks.

use std::time::{Duration, Instant};

use ochre_conformance::sys::*;
use ochre_conformance::workloads::{Benchmark, Session};
use ochre_conformance::{Buffer, Range, Result, Rig};

pub const CHECKS: &[Benchmark] = &[
    Benchmark::new("coherence", |session| timed(session, coherence)),
    Benchmark::new("atomics", |session| timed(session, atomics)),
    Benchmark::new("scratch", |session| timed(session, scratch)),
    Benchmark::new("wave64", |session| timed(session, wave64)),
    Benchmark::new("clock", |session| timed(session, clock)),
    Benchmark::new(PRINTF, |session| timed(session, printf)),
];

/// The one check that is judged by what it prints.
pub const PRINTF: &str = "printf";
pub const PRINTED: &str = "7 1.50,-2.00 text\n";

fn timed(session: &Session, check: fn(&Rig)) -> Duration {
    session.once(|| check(session.rig()))
}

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
fn coherence(rig: &Rig) {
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
}

/// Runs atomics on each kind of buffer, because some atomics do not cross PCI Express.
fn atomics(rig: &Rig) {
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
}

/// Each launch needs more private memory than the last, which the HSA runtime must find while the
/// queue stalls.
fn scratch(rig: &Rig) {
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
}

fn wave64(rig: &Rig) {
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
}

/// The device's time stamps must advance at the host's rate.
fn clock(rig: &Rig) {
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
}

fn printf(rig: &Rig) {
    let source = r#"kernel void speak(int n) {
        printf("%d %.2v2hlf %s\n", n, (float2)(1.5f, -2), "text");
    }"#;
    rig.launch(&rig.kernel(source), &[&7], 1);
    rig.queue.finish().expect("finishing the kernel");
}
