//! Mapping buffers.

use crate::support::*;

fn every_kind_of_buffer(rig: &Rig, bytes: &[u8]) -> [Buffer; 3] {
    [
        Buffer::copy_of(&rig.context, 0, bytes),
        Buffer::copy_of(&rig.context, CL_MEM_ALLOC_HOST_PTR, bytes),
        Buffer::over(&rig.context, 0, bytes.to_vec().leak()),
    ]
    .map(Result::unwrap)
}

#[test]
fn host_and_kernels_see_each_others_writes() {
    let rig = Rig::default();
    let kernel = rig.kernel("kernel void k(global uchar *p) { p[get_global_id(0)] += 1; }");
    for buffer in every_kind_of_buffer(&rig, &[0; 20_000]) {
        let mut expected = vec![0u8; 20_000];
        for (flags, window) in [
            (CL_MAP_READ, 0..20_000),
            (CL_MAP_WRITE, 101..9000),
            (CL_MAP_READ | CL_MAP_WRITE, 4096..19_999),
            (CL_MAP_WRITE_INVALIDATE_REGION, 3..77),
        ] {
            rig.launch(&kernel, &[&buffer], expected.len());
            for byte in expected.iter_mut() {
                *byte += 1;
            }
            let mut mapping =
                rig.queue.after(&[]).map(&buffer, flags, window.start, window.len()).unwrap();
            let expected = &mut expected[window];
            if flags == CL_MAP_WRITE_INVALIDATE_REGION {
                mapping.bytes().copy_from_slice(expected);
            }
            same(mapping.bytes(), expected);
            if flags != CL_MAP_READ {
                expected[..50].fill(flags as u8 * 20);
                mapping.bytes()[..50].copy_from_slice(&expected[..50]);
            }
            rig.queue.enqueue().unmap(mapping).unwrap();
        }
        same(&rig.download(&buffer), &expected);
    }
}

#[test]
fn host_memory_is_mapped_in_place() {
    let rig = Rig::default();
    let step = rig.device.alignment();
    let host = vec![0u8; 2 * step].leak();
    let address = host.as_ptr().addr();
    let part = Buffer::over(&rig.context, 0, host).unwrap().sub_buffer(0, step, step).unwrap();
    rig.queue.enqueue().fill(&part, &[6u8], 0, step).unwrap();
    let mut mapping = rig.queue.after(&[]).map(&part, CL_MAP_READ, 5, 3).unwrap();
    assert_eq!(mapping.address(), address + step + 5);
    assert_eq!(mapping.bytes(), [6; 3]);
    rig.queue.after(&[]).unmap(mapping).unwrap().wait().unwrap();
}

#[test]
fn several_mappings_are_counted_and_kept_apart() {
    let rig = Rig::default();
    for buffer in every_kind_of_buffer(&rig, &[0; 300]) {
        let count = || buffer.info(CL_MEM_MAP_COUNT).unwrap().value::<u32>();
        let mappings = [0, 1, 2].map(|part| {
            let mut mapping =
                rig.queue.after(&[]).map(&buffer, CL_MAP_WRITE, part * 100, 100).unwrap();
            mapping.bytes().fill(part as u8 + 1);
            mapping
        });
        assert_eq!(count(), 3);
        for mapping in mappings.into_iter().rev() {
            rig.queue.enqueue().unmap(mapping).unwrap();
        }
        same(&rig.download::<u8>(&buffer), [[1; 100], [2; 100], [3; 100]].as_flattened());
        let twice =
            [(); 2].map(|()| rig.queue.after(&[]).map(&buffer, CL_MAP_READ, 0, 300).unwrap());
        for mapping in twice {
            rig.queue.enqueue().unmap(mapping).unwrap();
        }
        rig.queue.finish().unwrap();
        assert_eq!(count(), 0);
    }
}

#[test]
fn held_map_returns_its_address_at_once_and_its_contents_later() {
    let rig = Rig::default();
    let (buffer, gate) = (rig.zeros::<u8>(64), rig.gate());
    rig.queue.after(&[&gate]).fill(&buffer, &[8u8], 0, 64).unwrap();
    let mut mapping = rig.queue.after(&[]).map(&buffer, CL_MAP_READ, 0, 64).unwrap();
    assert!(mapping.event.status() > CL_COMPLETE);
    gate.complete();
    assert_eq!(mapping.bytes(), [8; 64]);
    rig.queue.after(&[]).unmap(mapping).unwrap().wait().unwrap();
}

#[test]
fn bad_maps_are_refused() {
    let rig = Rig::default();
    let buffer = rig.zeros::<u8>(64);
    for (flags, size) in
        [(CL_MAP_READ, 0), (CL_MAP_READ | CL_MAP_WRITE_INVALIDATE_REGION, 4), (1 << 9, 4)]
    {
        refused(rig.queue.after(&[]).map(&buffer, flags, 0, size), CL_INVALID_VALUE);
    }
    let unmap = |address| enqueue!(rig.queue, clEnqueueUnmapMemObject(buffer.raw(), address as _));
    let address = rig.queue.after(&[]).map(&buffer, CL_MAP_READ, 0, 8).unwrap().address();
    refused(unmap(address + 16), CL_INVALID_VALUE);
    unmap(address).unwrap();
    rig.queue.finish().unwrap();
    refused(unmap(address), CL_INVALID_VALUE);
}

#[test]
fn a_buffer_over_read_only_memory_can_be_mapped() {
    static TABLE: [u32; 10_000] = [7; 10_000];
    isolated(&[], || {
        let rig = Rig::default();
        let flags = CL_MEM_READ_ONLY | CL_MEM_USE_HOST_PTR;
        let host = TABLE.as_ptr().cast_mut().cast();
        let handle =
            create!(clCreateBuffer(rig.context.raw(), flags, size_of_val(&TABLE), host)).unwrap();
        // SAFETY: the reference is ours.
        let table = unsafe { Buffer::from_raw(handle) };
        let copy = rig.zeros::<u32>(1);
        rig.launch(
            &rig.kernel("kernel void k(global uint *to, global uint *from) { *to = from[9999]; }"),
            &[&copy, &table],
            1,
        );
        for size in [4, size_of_val(&TABLE)] {
            let mapping = rig.queue.after(&[]).map(&table, CL_MAP_READ, 0, size).unwrap();
            mapping.event.wait().unwrap();
            assert_eq!(mapping.address(), TABLE.as_ptr().addr());
            rig.queue.enqueue().unmap(mapping).unwrap();
        }
        assert_eq!(rig.download::<u32>(&copy), [7]);
    });
}

/// A map may be refused if it overlaps one for writing. If it is not, it must lose nothing.
#[test]
fn overlapping_map_keeps_what_the_host_wrote() {
    let rig = Rig::default();
    let kernel = rig.kernel(INCREMENT);
    for second_flags in [CL_MAP_READ, CL_MAP_WRITE] {
        for through_a_sub_buffer in [false, true] {
            for buffer in every_kind_of_buffer(&rig, &[0; 4096]) {
                // After this launch the host's copy is stale, so a map has to fetch the contents.
                rig.launch(&kernel, &[&buffer], 1024);
                let mut first = rig.queue.after(&[]).map(&buffer, CL_MAP_WRITE, 0, 4096).unwrap();
                first.bytes().fill(5);

                let part = buffer.sub_buffer(0, 0, 512).unwrap();
                let overlapping = if through_a_sub_buffer { &part } else { &buffer };
                match rig.queue.after(&[]).map(overlapping, second_flags, 100, 200) {
                    Ok(second) => rig.queue.enqueue().unmap(second).unwrap(),
                    Err(error) => assert_eq!(error, Error(CL_INVALID_OPERATION)),
                }
                rig.queue.enqueue().unmap(first).unwrap();
                same(&rig.download::<u8>(&buffer), &[5; 4096]);
            }
        }
    }
}
