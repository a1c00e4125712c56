//! Reads, writes, copies, fills and migrations.

use crate::support::*;

#[test]
fn reads_and_writes_of_any_size_and_offset_touch_only_their_bytes() {
    let rig = Rig::default();
    let mut expected = random_bytes(9 << 20, 1);
    let buffer = rig.upload(&expected);
    for (offset, size) in
        [(0, 1), (1, 2), (3, 4093), (4096, 65536), (7, (1 << 20) + 5), (12345, (8 << 20) + 77)]
    {
        let bytes = random_bytes(size, size as u64);
        rig.queue.enqueue().write(&buffer, offset, &bytes).unwrap();
        expected[offset..][..size].copy_from_slice(&bytes);
        let mut read = vec![0xeeu8; size + 3];
        rig.queue.enqueue().read(&buffer, offset, &mut read[1..size + 2]).unwrap();
        assert!(read[1..size + 2] == expected[offset..][..size + 1], "{size} bytes at {offset}");
        assert_eq!([read[0], read[size + 2]], [0xee; 2]);
    }
    same(&rig.download(&buffer), &expected);
}

#[test]
fn non_blocking_transfers_keep_queue_order() {
    let rig = Rig::default();
    let kernel = rig.kernel(INCREMENT);
    for (count, held) in [(5, false), (300_000, false), (5, true), (300_000, true)] {
        let (buffer, gate) = (rig.zeros::<u32>(count), rig.gate());
        if held {
            rig.queue.after(&[&gate]).marker().unwrap();
        }
        let round = |value: u32| {
            let write = rig.queue.after(&[]).start_write(&buffer, 0, vec![value; count]).unwrap();
            rig.launch(&kernel, &[&buffer], count);
            (value, write, rig.queue.after(&[]).start_read::<u32>(&buffer, 0, count).unwrap())
        };
        let rounds = [10, 20, 30].map(round);
        gate.complete();
        for (value, _write, read) in rounds {
            same(&read.wait().unwrap(), &vec![value + 1; count]);
        }
    }
}

#[test]
fn write_reads_host_memory_only_once_its_turn_comes() {
    let rig = Rig::default();
    let from = rig.upload(&[3u32; 16]);
    let to = rig.zeros::<u32>(16);
    let gate = rig.gate();
    let (queue, mut host) = (rig.queue.raw(), [0u32; 16]);
    let host = host.as_mut_ptr().cast();
    call!(clEnqueueReadBuffer(
        queue,
        from.raw(),
        CL_FALSE,
        0,
        64,
        host,
        1,
        &gate.raw(),
        null_mut()
    ))
    .unwrap();
    enqueue!(rig.queue, clEnqueueWriteBuffer(to.raw(), CL_FALSE, 0, 64, host)).unwrap();
    gate.complete();
    assert_eq!(rig.download::<u32>(&to), [3; 16]);
}

#[test]
fn copies_of_any_alignment_touch_only_their_bytes() {
    let rig = Rig::default();
    let source = random_bytes(3 << 20, 2);
    let mut expected = random_bytes(3 << 20, 3);
    let (from, to) = (rig.upload(&source), rig.upload(&expected));
    let mut random = fastrand::Rng::with_seed(4);
    for size in [2 << 20, 70_001, 4096, 255, 64, 17, 16, 4, 3, 1] {
        for step in [1, 4, 16] {
            let [a, b] = [(); 2].map(|()| random.usize(..60_000) * step);
            rig.queue.enqueue().copy((&from, a), (&to, b), size).unwrap();
            expected[b..][..size].copy_from_slice(&source[a..][..size]);
        }
    }
    rig.queue.enqueue().copy((&to, 0), (&to, 1000), 1000).unwrap();
    expected.copy_within(..1000, 1000);
    same(&rig.download(&to), &expected);
}

#[test]
fn overlapping_copies_are_refused() {
    let rig = Rig::default();
    let step = rig.device.alignment();
    let buffer = rig.zeros::<u8>(4 * step);
    let [first, second] = [0, step].map(|origin| buffer.sub_buffer(0, origin, 2 * step).unwrap());
    refused(rig.queue.enqueue().copy((&buffer, 0), (&buffer, 7), 8), CL_MEM_COPY_OVERLAP);
    refused(rig.queue.enqueue().copy((&buffer, 7), (&buffer, 0), 8), CL_MEM_COPY_OVERLAP);
    refused(rig.queue.enqueue().copy((&first, step), (&second, 0), 1), CL_MEM_COPY_OVERLAP);
    rig.queue.after(&[]).copy((&first, 0), (&second, 0), step).unwrap().wait().unwrap();
}

#[test]
fn fills_repeat_patterns_of_every_size() {
    let rig = Rig::default();
    let mut expected = random_bytes(1 << 20, 5);
    let buffer = rig.upload(&expected);
    for width in (0..8).map(|power| 1 << power) {
        let pattern = random_bytes(width, width as u64);
        for (first, count) in [(3, 8001), (1, 1), (0, 7)] {
            rig.queue.enqueue().fill(&buffer, &pattern, first * width, count * width).unwrap();
            expected[first * width..][..count * width].copy_from_slice(&pattern.repeat(count));
        }
        same(&rig.download(&buffer), &expected);
    }
}

#[test]
fn fill_keeps_the_pattern_that_it_was_given() {
    let rig = Rig::default();
    let buffer = rig.zeros::<u32>(4);
    let gate = rig.gate();
    let mut pattern = [1u32];
    rig.queue.after(&[&gate]).fill(&buffer, &pattern, 0, 16).unwrap();
    std::hint::black_box(&mut pattern).fill(2);
    gate.complete();
    assert_eq!(rig.download::<u32>(&buffer), [1; 4]);
}

#[test]
fn transfers_out_of_bounds_are_refused() {
    let rig = Rig::default();
    let buffer = rig.upload(&[9u8; 512]);
    let other = rig.zeros::<u8>(1024);
    for offset in [505, 512, usize::MAX - 7, usize::MAX] {
        refused(rig.queue.enqueue().read(&buffer, offset, &mut [0u8; 8]), CL_INVALID_VALUE);
        refused(rig.queue.enqueue().write(&buffer, offset, &[0u8; 8]), CL_INVALID_VALUE);
        refused(rig.queue.enqueue().copy((&buffer, offset), (&other, 0), 8), CL_INVALID_VALUE);
        refused(rig.queue.enqueue().copy((&other, 0), (&buffer, offset), 8), CL_INVALID_VALUE);
        refused(rig.queue.enqueue().fill(&buffer, &[0u8], offset, 8), CL_INVALID_VALUE);
        refused(rig.queue.after(&[]).map(&buffer, CL_MAP_READ, offset, 8), CL_INVALID_VALUE);
    }
    for (width, offset, size) in [(0, 0, 4), (3, 0, 6), (256, 0, 256), (4, 2, 4), (4, 0, 6)] {
        refused(
            rig.queue.enqueue().fill(&buffer, &vec![0u8; width], offset, size),
            CL_INVALID_VALUE,
        );
    }
    let into_null =
        enqueue!(rig.queue, clEnqueueReadBuffer(buffer.raw(), CL_TRUE, 0, 4, null_mut()));
    refused(into_null, CL_INVALID_VALUE);
    same(&rig.download::<u8>(&buffer), &[9; 512]);
}

#[test]
fn migration_keeps_the_contents() {
    let rig = Rig::default();
    let buffer = rig.zeros::<u32>(64);
    let kernel = rig.kernel(INCREMENT);
    for flags in [0, CL_MIGRATE_MEM_OBJECT_HOST, 0] {
        rig.launch(&kernel, &[&buffer], 64);
        rig.queue.enqueue().migrate(&buffer, flags).unwrap();
    }
    same(&rig.download::<u32>(&buffer), &[3; 64]);
    refused(rig.queue.enqueue().migrate(&buffer, 1 << 10), CL_INVALID_VALUE);
}
