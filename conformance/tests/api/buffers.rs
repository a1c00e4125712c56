//! Creating buffers and sub-buffers, and running out of memory.

use std::sync::mpsc::channel;

use crate::support::*;

#[test]
fn buffer_reports_how_it_was_made() {
    let rig = Rig::default();
    let flags = CL_MEM_READ_ONLY | CL_MEM_ALLOC_HOST_PTR | CL_MEM_HOST_WRITE_ONLY;
    let buffer = Buffer::new(&rig.context, flags, 1001).unwrap();
    let info = |name| buffer.info(name).unwrap();
    assert_eq!(info(CL_MEM_TYPE).value::<u32>(), CL_MEM_OBJECT_BUFFER);
    assert_eq!(
        [CL_MEM_FLAGS, CL_MEM_SIZE, CL_MEM_OFFSET].map(|name| info(name).value::<u64>()),
        [flags, 1001, 0]
    );
    assert_eq!(info(CL_MEM_CONTEXT).handle(), rig.context.raw());
    assert_eq!(
        [CL_MEM_HOST_PTR, CL_MEM_ASSOCIATED_MEMOBJECT].map(|name| info(name).handle()),
        [null_mut(); 2]
    );
    assert_eq!(
        [CL_MEM_MAP_COUNT, CL_MEM_USES_SVM_POINTER].map(|name| info(name).value::<u32>()),
        [0; 2]
    );
    assert!(info(CL_MEM_PROPERTIES).values::<u64>().is_empty());
}

#[test]
fn buffer_keeps_its_list_of_properties() {
    let rig = Rig::default();
    let with = |list: &[u64]| {
        create!(clCreateBufferWithProperties(rig.context.raw(), list.as_ptr(), 0, 8, null_mut()))
    };
    // SAFETY: the new reference is ours.
    let buffer = unsafe { Buffer::from_raw(with(&[0]).unwrap()) };
    assert_eq!(buffer.info(CL_MEM_PROPERTIES).unwrap().values::<u64>(), [0]);
    refused(with(&[0x7777, 1, 0]), CL_INVALID_PROPERTY);
}

#[test]
fn bad_buffers_are_refused() {
    let rig = Rig::default();
    let largest = rig.device.info(CL_DEVICE_MAX_MEM_ALLOC_SIZE).unwrap().value::<usize>();
    for size in [0, largest + 1, usize::MAX] {
        refused(Buffer::new(&rig.context, 0, size), CL_INVALID_BUFFER_SIZE);
    }
    for flags in [
        CL_MEM_READ_ONLY | CL_MEM_WRITE_ONLY,
        CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_NO_ACCESS,
        1 << 50,
    ] {
        refused(Buffer::new(&rig.context, flags, 4), CL_INVALID_VALUE);
    }
    for flags in [CL_MEM_COPY_HOST_PTR, CL_MEM_ALLOC_HOST_PTR] {
        refused(Buffer::over(&rig.context, flags, vec![0u8; 4].leak()), CL_INVALID_VALUE);
    }
    for flags in [CL_MEM_COPY_HOST_PTR, CL_MEM_USE_HOST_PTR] {
        refused(Buffer::new(&rig.context, flags, 4), CL_INVALID_HOST_PTR);
    }
    refused(
        create!(clCreateBuffer(rig.context.raw(), 0, 4, [0u8; 4].as_mut_ptr().cast())),
        CL_INVALID_HOST_PTR,
    );
}

#[test]
fn kernels_see_every_kind_of_buffer() {
    let rig = Rig::default();
    let kernel = rig.kernel(INCREMENT);
    let values: Vec<u32> = (0..3000).collect();
    let unaligned = &mut [&[0], &values[..]].concat().leak()[1..];
    for buffer in [
        Buffer::copy_of(&rig.context, 0, &values),
        Buffer::copy_of(&rig.context, CL_MEM_ALLOC_HOST_PTR, &values),
        Buffer::over(&rig.context, 0, values.clone().leak()),
        Buffer::over(&rig.context, 0, unaligned),
    ] {
        let buffer = buffer.unwrap();
        rig.launch(&kernel, &[&buffer], values.len());
        same(&rig.download::<u32>(&buffer), &(1..=3000).collect::<Vec<_>>());
    }
}

#[test]
fn buffers_are_aligned_as_the_device_says() {
    let rig = Rig::default();
    let kernel = rig.kernel("kernel void k(global ulong *p) { *p = (ulong)p; }");
    let buffers = [1, 3, 17, 129].map(|count| rig.zeros::<u64>(count));
    for buffer in &buffers {
        rig.launch(&kernel, &[buffer], 1);
        assert_eq!(rig.download::<usize>(buffer)[0] % rig.device.alignment(), 0);
    }
}

#[test]
fn host_access_flags_are_enforced() {
    let rig = Rig::default();
    for (flags, reads, writes) in [
        (CL_MEM_HOST_READ_ONLY, true, false),
        (CL_MEM_HOST_WRITE_ONLY, false, true),
        (CL_MEM_HOST_NO_ACCESS, false, false),
    ] {
        let buffer = Buffer::new(&rig.context, flags, 4).unwrap();
        let verdict = |allowed| if allowed { Ok(()) } else { Err(Error(CL_INVALID_OPERATION)) };
        let map = |flags| {
            rig.queue
                .after(&[])
                .map(&buffer, flags, 0, 4)
                .and_then(|it| rig.queue.enqueue().unmap(it))
        };
        assert_eq!(rig.queue.enqueue().read(&buffer, 0, &mut [0u32]), verdict(reads));
        assert_eq!(rig.queue.enqueue().write(&buffer, 0, &[0u32]), verdict(writes));
        assert_eq!([CL_MAP_READ, CL_MAP_WRITE].map(map), [reads, writes].map(verdict));
        rig.queue.enqueue().fill(&buffer, &[1u8], 0, 4).unwrap();
    }
    rig.queue.finish().unwrap();
}

#[test]
fn sub_buffer_is_a_window_on_its_parent() {
    let rig = Rig::default();
    let step = rig.device.alignment();
    let mut expected: Vec<u32> = (0..step as u32).collect();
    let parent = rig.upload(&expected);
    let kernel = rig.kernel(INCREMENT);
    for (origin, size) in [(step, 2 * step), (2 * step, 12)] {
        let part = parent.sub_buffer(0, origin, size).unwrap();
        assert_eq!(part.info(CL_MEM_OFFSET).unwrap().value::<usize>(), origin);
        assert_eq!(part.info(CL_MEM_ASSOCIATED_MEMOBJECT).unwrap().handle(), parent.raw());
        rig.launch(&kernel, &[&part], size / 4);
        let window = &mut expected[origin / 4..][..size / 4];
        for value in window.iter_mut() {
            *value += 1;
        }
        same(&rig.download(&part), window);
    }
    same(&rig.download(&parent), &expected);
}

#[test]
fn sub_buffer_inherits_flags_and_host_memory() {
    let rig = Rig::default();
    let step = rig.device.alignment();
    let host = vec![0u8; 2 * step].leak();
    let address = host.as_ptr().addr();
    let flags = CL_MEM_READ_ONLY | CL_MEM_HOST_READ_ONLY;
    let part = Buffer::over(&rig.context, flags, host).unwrap().sub_buffer(0, step, 4).unwrap();
    assert_eq!(part.info(CL_MEM_FLAGS).unwrap().value::<u64>(), flags | CL_MEM_USE_HOST_PTR);
    assert_eq!(part.info(CL_MEM_HOST_PTR).unwrap().value::<usize>(), address + step);
}

#[test]
fn bad_sub_buffers_are_refused() {
    let rig = Rig::default();
    let step = rig.device.alignment();
    let parent =
        Buffer::new(&rig.context, CL_MEM_READ_ONLY | CL_MEM_HOST_NO_ACCESS, 2 * step).unwrap();
    refused(parent.sub_buffer(0, 4, 4), CL_MISALIGNED_SUB_BUFFER_OFFSET);
    refused(parent.sub_buffer(0, 0, 0), CL_INVALID_BUFFER_SIZE);
    refused(parent.sub_buffer(0, step, step + 1), CL_INVALID_VALUE);
    refused(parent.sub_buffer(0, step, usize::MAX), CL_INVALID_VALUE);
    for flags in
        [CL_MEM_READ_WRITE, CL_MEM_WRITE_ONLY, CL_MEM_HOST_READ_ONLY, CL_MEM_ALLOC_HOST_PTR]
    {
        refused(parent.sub_buffer(flags, 0, 4), CL_INVALID_VALUE);
    }
    refused(parent.sub_buffer(0, 0, step).unwrap().sub_buffer(0, 0, 4), CL_INVALID_MEM_OBJECT);
    refused(
        create!(clCreateSubBuffer(parent.raw(), 0, CL_BUFFER_CREATE_TYPE_REGION, null())),
        CL_INVALID_VALUE,
    );
}

#[test]
fn destructors_wait_for_commands_and_run_last_first() {
    let rig = Rig::default();
    let (buffer, gate) = (rig.zeros::<u8>(64), rig.gate());
    let (sender, destroyed) = channel();
    for number in 0..3 {
        let sender = sender.clone();
        buffer.on_destruction(move || sender.send(number).unwrap()).unwrap();
    }
    rig.queue.after(&[&gate]).fill(&buffer, &[1u8], 0, 64).unwrap();
    drop(buffer);
    pause();
    assert!(destroyed.try_recv().is_err());
    gate.complete();
    rig.queue.finish().unwrap();
    assert_eq!([(); 3].map(|()| received(&destroyed)), [2, 1, 0]);
}

#[test]
fn context_stays_usable_after_running_out_of_device_memory() {
    isolated(&[], || {
        let rig = Rig::default();
        let [total, largest] = [CL_DEVICE_GLOBAL_MEM_SIZE, CL_DEVICE_MAX_MEM_ALLOC_SIZE]
            .map(|name| rig.device.info(name).unwrap().value::<usize>());
        let kernel = rig.kernel(INCREMENT);
        let claim = || {
            let buffer = Buffer::new(&rig.context, 0, largest)?;
            kernel.set(0, &buffer)?;
            rig.queue.after(&[]).launch(&kernel, 1)?.wait()?;
            Ok(buffer)
        };
        let claims: Result<Vec<_>> = (0..total / largest + 2).map(|_| claim()).collect();
        refused(claims, CL_MEM_OBJECT_ALLOCATION_FAILURE);
        assert_eq!(rig.output::<u32, 1>(&kernel, 2, 2), [1, 1]);
        claim().unwrap();
    });
}

/// OpenCL does not promise this, but applications rely on it, because other drivers do it.
#[test]
fn host_memory_may_be_filled_between_a_buffers_creation_and_its_first_use() {
    let rig = Rig::default();
    let kernel = rig.kernel(
        "kernel void k(global uint *to, global uint *from) {
            to[get_global_id(0)] = from[get_global_id(0)];
        }",
    );
    for count in [16, 1 << 19] {
        for first_use in ["kernel", "kernel on a sub-buffer", "copy", "read"] {
            println!("{first_use} of {count} words");
            let mut host = vec![0u32; count];
            let (size, start) = (4 * count, host.as_mut_ptr().cast());
            let handle =
                create!(clCreateBuffer(rig.context.raw(), CL_MEM_USE_HOST_PTR, size, start));
            // SAFETY: the new reference is ours.
            let buffer = unsafe { Buffer::from_raw(handle.unwrap()) };
            let part = buffer.sub_buffer(0, 0, size).unwrap();
            host.fill(7);
            buffer.on_destruction(move || drop(host)).unwrap();

            let mut result = rig.zeros::<u32>(count);
            match first_use {
                "kernel" => rig.launch(&kernel, &[&result, &buffer], count),
                "kernel on a sub-buffer" => rig.launch(&kernel, &[&result, &part], count),
                "copy" => rig.queue.enqueue().copy((&buffer, 0), (&result, 0), size).unwrap(),
                _ => result = buffer.clone(),
            }
            same(&rig.download::<u32>(&result), &vec![7; count]);
        }
    }
}

#[test]
fn nothing_changes_an_immutable_buffer() {
    const IMMUTABLE: cl_mem_flags = 1 << 6;
    let rig = Rig::default();
    let (whole, other) =
        (Buffer::copy_of(&rig.context, IMMUTABLE, &[7]).unwrap(), rig.zeros::<i32>(1));
    let kernel =
        rig.kernel("kernel void k(const global int *from, global int *to) { *to = *from; }");
    refused(whole.sub_buffer(CL_MEM_READ_WRITE, 0, 4), CL_INVALID_VALUE);
    for buffer in [whole.sub_buffer(0, 0, 4).unwrap(), whole] {
        refused(rig.queue.enqueue().write(&buffer, 0, &[1]), CL_INVALID_OPERATION);
        refused(rig.queue.enqueue().fill(&buffer, &[1], 0, 4), CL_INVALID_OPERATION);
        refused(rig.queue.enqueue().copy((&other, 0), (&buffer, 0), 4), CL_INVALID_OPERATION);
        refused(kernel.set(1, &buffer), CL_INVALID_ARG_VALUE);
        rig.launch(&kernel, &[&buffer, &other], 1);
        assert_eq!(rig.download::<i32>(&other), [7]);
    }
}
