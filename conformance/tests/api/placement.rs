//! Where memory lives and how it moves, judged by results and by the emulator's counts.

use std::ffi::c_void;
use std::sync::atomic::{AtomicU32, Ordering};

use ochre_conformance::counts;

use crate::image_commands::{RGBA8, describe, new_image, read};
use crate::support::*;
use crate::two_gpus::on_two_gpus;

const MIB: usize = 1 << 20;
/// One size for each route that a linear transfer can take.
const TRANSFER_SIZES: [usize; 3] = [4096, 200 << 10, 2 * MIB];

/// Runs `test` in a child process on these GPUs, with the emulator counting.
fn counting(gpus: &str, test: impl FnOnce(&Rig)) {
    in_child(|| test(&Rig::on(&Platform::first().devices(CL_DEVICE_TYPE_ALL).unwrap())));
    Child::default().gpus(gpus).env("OCHRE_COUNT", "totals").run();
}

/// How much `work` adds to each of these counts.
fn cost_of<const N: usize>(names: [&str; N], work: impl FnOnce()) -> [u64; N] {
    let before = counts::totals();
    work();
    let after = counts::totals();
    let index = |name| after.iter().position(|(known, _)| *known == name).expect(name);
    names.map(index).map(|index| after[index].1 - before[index].1)
}

fn device_size(rig: &Rig, name: u32) -> usize {
    rig.device.info(name).unwrap().value()
}

fn svm(rig: &Rig, flags: cl_svm_mem_flags, size: usize) -> *mut c_void {
    // SAFETY: the context is alive.
    let start = unsafe { clSVMAlloc(rig.context.raw(), flags, size, 0) };
    assert!(!start.is_null(), "{:?}", rig.messages());
    start
}

/// Maps some words of SVM, gives them to `work`, and unmaps them.
fn mapped_svm(rig: &Rig, start: *mut c_void, words: usize, work: impl FnOnce(&mut [u32])) {
    let flags = CL_MAP_READ | CL_MAP_WRITE;
    enqueue!(rig.queue, clEnqueueSVMMap(CL_TRUE, flags, start, 4 * words)).unwrap();
    // SAFETY: the words are mapped until the next line.
    work(unsafe { std::slice::from_raw_parts_mut(start.cast(), words) });
    enqueue!(rig.queue, clEnqueueSVMUnmap(start)).unwrap();
}

#[test]
fn a_million_small_buffers_take_few_mappings() {
    isolated(&[], || {
        let rig = Rig::default();
        let buffers: Vec<_> =
            (0..1_000_000).map(|_| Buffer::new(&rig.context, 0, 64).unwrap()).collect();
        let mappings = std::fs::read_to_string("/proc/self/maps").unwrap().lines().count();
        assert!(mappings < 1000, "{mappings} mappings");
        let sample = || (0u32..).zip(buffers.iter().step_by(9973));
        for (value, buffer) in sample() {
            rig.queue.enqueue().fill(buffer, &[value], 0, 64).unwrap();
        }
        for (value, buffer) in sample() {
            assert_eq!(rig.download::<u32>(buffer), [value; 16]);
        }
    });
}

#[test]
fn large_image_with_padded_rows_moves_in_one_step_each_way() {
    counting("gfx1030:small-bar", |rig| {
        let size = [1001, 700, 1];
        let image = new_image(rig, 0, &RGBA8, &describe(CL_MEM_OBJECT_IMAGE2D, size), &[]).unwrap();
        // The same pages hold new pixels in each round.
        let mut pixels = vec![0_u32; size[0] * size[1]];
        for round in 0..3 {
            pixels.iter_mut().zip(round << 24..).for_each(|(pixel, value)| *pixel = value);
            let (origin, region, host) =
                ([0; 3].as_ptr(), size.as_ptr(), pixels.as_mut_ptr().cast());
            let [releases] = cost_of(["system releases"], || {
                let image_handle = image.raw();
                enqueue!(
                    rig.queue,
                    clEnqueueWriteImage(image_handle, CL_TRUE, origin, region, 0, 0, host)
                )
                .unwrap();
                same(&read(rig, &image, [0; 3], size).unwrap(), &pixels);
            });
            assert!(round == 0 || releases <= 4, "{releases} releases");
        }
    });
}

#[test]
fn neighbouring_small_buffers_keep_their_own_bytes() {
    let rig = Rig::default();
    let sizes = [1, 255, 256, 257, 4096, 256 << 10, (256 << 10) + 1];
    for flags in [0, CL_MEM_ALLOC_HOST_PTR] {
        let create = |(seed, size)| {
            let bytes = random_bytes(size, seed);
            (Buffer::copy_of(&rig.context, flags, &bytes).unwrap(), bytes)
        };
        let mut live: Vec<_> = (0..).zip(sizes.repeat(10)).map(create).collect();
        live.retain(|(_, bytes)| bytes[0] % 2 == 0);
        live.extend((100..).zip(sizes.repeat(10)).map(create));
        for (buffer, bytes) in &live {
            same(&rig.download::<u8>(buffer), bytes);
        }
    }
}

#[test]
fn one_buffer_takes_nearly_all_memory_after_small_ones_have_gone() {
    in_child(|| {
        let rig = Rig::default();
        let most = device_size(&rig, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
        let percent = most * 100 / device_size(&rig, CL_DEVICE_GLOBAL_MEM_SIZE) + 1;
        assert_eq!(percent.to_string(), std::env::var("EXPECTED").unwrap());
        let sizes = (8..19).flat_map(|bits| [1 << bits; 100]);
        drop(sizes.map(|size| Buffer::new(&rig.context, 0, size).unwrap()).collect::<Vec<_>>());
        let (buffer, mut last) = (Buffer::new(&rig.context, 0, most).unwrap(), [0u32]);
        rig.queue.enqueue().fill(&buffer, &[7u32], most - 4, 4).unwrap();
        rig.queue.enqueue().read(&buffer, most - 4, &mut last).unwrap();
        assert_eq!(last, [7]);
    });
    // AMD's newer runtimes keep too much for themselves to allow the highest setting.
    let highest = Some(("100", "98")).filter(|_| !child::under_rocr());
    for (setting, expected) in [("", "91"), ("50", "50")].into_iter().chain(highest) {
        let child = Child::default().gpus("gfx1030").env("EXPECTED", expected);
        child.env("GPU_SINGLE_ALLOC_PERCENT", setting).run();
    }
}

#[test]
fn kernels_find_coarse_svm_in_vram() {
    counting("gfx1030:small-bar", |rig| {
        let (kernel, words) = (rig.kernel(INCREMENT), 1 << 16);
        let start = svm(rig, CL_MEM_READ_WRITE, 4 * words);
        mapped_svm(rig, start, words, |words| words.fill(5));
        call!(clSetKernelArgSVMPointer(kernel.raw(), 0, start)).unwrap();
        let [read, written] = cost_of(["kernel bytes to device", "kernel bytes to host"], || {
            rig.queue.enqueue().launch(&kernel, words).unwrap();
            rig.queue.finish().unwrap();
        });
        assert!(read < 4096 && written == 0, "{read} and {written} bytes crossed the bus");
        mapped_svm(rig, start, words, |got| same(got, &vec![6; words]));
    });
}

#[test]
fn an_svm_map_shows_what_a_kernel_wrote_through_a_stored_pointer() {
    let rig = Rig::default();
    let kernel = rig.kernel("kernel void k(global ulong *p) { *(global uint *)*p += 1; }");
    let start = svm(&rig, CL_MEM_READ_WRITE, 8192);
    let second_half = start.wrapping_byte_add(4096);
    let holder = rig.upload(&[second_half.addr()]);
    kernel.set(0, &holder).unwrap();
    let list = (&raw const start).cast();
    call!(clSetKernelExecInfo(kernel.raw(), CL_KERNEL_EXEC_INFO_SVM_PTRS, 8, list)).unwrap();
    mapped_svm(&rig, start, 2048, |words| words.fill(0));
    // The first half stays mapped throughout.
    mapped_svm(&rig, start, 1024, |first_half| {
        first_half[0] = 9;
        for round in 1..4 {
            rig.queue.enqueue().launch(&kernel, 1).unwrap();
            mapped_svm(&rig, second_half, 1024, |words| assert_eq!(words[0], round));
        }
    });
    mapped_svm(&rig, start, 2048, |words| assert_eq!((words[0], words[1024]), (9, 3)));
}

#[test]
fn coarse_svm_serves_as_a_host_pointer_whether_mapped_or_not() {
    let rig = Rig::default();
    for size in TRANSFER_SIZES {
        let (start, words) = (svm(&rig, CL_MEM_READ_WRITE, size), size / 4);
        let buffer = rig.upload(&vec![1u32; words]);
        enqueue!(rig.queue, clEnqueueReadBuffer(buffer.raw(), CL_TRUE, 0, size, start)).unwrap();
        mapped_svm(&rig, start, words, |mapped| {
            same(mapped, &vec![1; words]);
            mapped.fill(2);
            rig.queue.enqueue().write(&buffer, 0, mapped).unwrap();
            same(&rig.download::<u32>(&buffer), &vec![2; words]);
            mapped.fill(3);
        });
        enqueue!(rig.queue, clEnqueueWriteBuffer(buffer.raw(), CL_TRUE, 0, size, start)).unwrap();
        same(&rig.download::<u32>(&buffer), &vec![3; words]);
        enqueue!(rig.queue, clEnqueueSVMMemFill(start, [4u32].as_ptr().cast(), 4, size)).unwrap();
        rig.queue.finish().unwrap();
        // SAFETY: the allocation has that many words, and no command is using it.
        let unmapped = unsafe { std::slice::from_raw_parts(start.cast::<u32>(), words) };
        let copy = Buffer::copy_of(&rig.context, 0, unmapped).unwrap();
        same(&rig.download::<u32>(&copy), &vec![4; words]);
    }
}

#[test]
fn an_apu_uses_the_applications_memory_in_place() {
    in_child(|| {
        let rig = Rig::default();
        let kernel = rig.kernel(INCREMENT);
        // The two halves share a page.
        let (first, second) = vec![0u32; 64].leak().split_at_mut(32);
        let addresses = [first.as_mut_ptr(), second.as_mut_ptr()];
        let buffers = [first, second].map(|half| Buffer::over(&rig.context, 0, half).unwrap());
        for round in 0..3 {
            for (buffer, address) in buffers.iter().zip(addresses) {
                // SAFETY: the memory is leaked, and no command is running.
                let word = unsafe { AtomicU32::from_ptr(address) };
                word.store(10 * round, Ordering::Relaxed);
                rig.launch(&kernel, &[buffer], 32);
                rig.queue.finish().unwrap();
                assert_eq!(word.load(Ordering::Relaxed), 10 * round + 1);
            }
        }
    });
    Child::default().gpus("gfx1030:apu").run();
}

#[test]
fn a_map_loop_locks_pages_only_once() {
    counting("gfx1030:small-bar", |rig| {
        let (kernel, words) = (rig.kernel(INCREMENT), MIB / 2);
        let over_host = Buffer::over(&rig.context, 0, vec![0u32; words].leak()).unwrap();
        for buffer in [rig.zeros::<u32>(words), over_host] {
            let round = |value: u8| {
                let flags = CL_MAP_READ | CL_MAP_WRITE;
                let mut map = rig.queue.after(&[]).map(&buffer, flags, 0, 4 * words).unwrap();
                assert_eq!(map.bytes()[0], value);
                map.bytes()[0] += 1;
                rig.queue.enqueue().unmap(map).unwrap();
                rig.launch(&kernel, &[&buffer], 1);
            };
            round(0);
            let locks = cost_of(["page locks"], || {
                for value in [2, 4, 6] {
                    round(value);
                }
            });
            assert_eq!(locks, [0]);
        }
    });
}

#[test]
fn a_copy_from_a_pinned_buffer_goes_by_dma() {
    counting("gfx1030:small-bar", |rig| {
        let bytes = random_bytes(MIB, 1);
        let [from, to] = [&bytes, &vec![0; MIB]]
            .map(|bytes| Buffer::copy_of(&rig.context, CL_MEM_ALLOC_HOST_PTR, bytes).unwrap());
        let in_vram = Buffer::new(&rig.context, 0, MIB).unwrap();
        let moved = cost_of(["DMA bytes to device", "DMA bytes to host"], || {
            rig.queue.enqueue().copy((&from, 0), (&in_vram, 0), MIB).unwrap();
            rig.queue.enqueue().copy((&in_vram, 0), (&to, 0), MIB).unwrap();
            rig.queue.finish().unwrap();
        });
        assert_eq!(moved, [MIB as u64; 2]);
        same(&rig.download::<u8>(&to), &bytes);
    });
}

#[test]
fn a_write_takes_the_bytes_that_an_earlier_read_left_on_the_host() {
    let rig = Rig::default();
    let (kernel, words) = (rig.kernel(INCREMENT), 2 * MIB / 4);
    for read_size in TRANSFER_SIZES {
        for write_size in TRANSFER_SIZES.into_iter().filter(|size| *size <= read_size) {
            let (from, to) = (rig.zeros::<u32>(words), rig.zeros::<u32>(write_size / 4));
            let (mut host, gate) = (vec![u32::MAX; words], rig.gate());
            let start = host.as_mut_ptr().cast();
            rig.queue.after(&[&gate]).marker().unwrap();
            rig.launch(&kernel, &[&from], read_size / 4);
            enqueue!(rig.queue, clEnqueueReadBuffer(from.raw(), CL_FALSE, 0, read_size, start))
                .unwrap();
            rig.launch(&kernel, &[&from], 1);
            enqueue!(rig.queue, clEnqueueWriteBuffer(to.raw(), CL_FALSE, 0, write_size, start))
                .unwrap();
            rig.launch(&kernel, &[&to], write_size / 4);
            gate.complete();
            same(&rig.download::<u32>(&to), &vec![2; write_size / 4]);
        }
    }
}

/// A kernel that runs until the host sets the first word of its argument.
const WAIT_FOR_HOST: &str = "kernel void k(global atomic_uint *flag) {
    while (!atomic_load_explicit(flag, memory_order_acquire, memory_scope_all_svm_devices)) {}
}";

#[test]
fn transfers_wait_for_a_kernel_on_the_gpu_and_hold_up_no_other_queue() {
    in_child(|| {
        let rig = Rig::default();
        let flag = svm(&rig, CL_MEM_SVM_FINE_GRAIN_BUFFER | CL_MEM_SVM_ATOMICS, 4);
        // SAFETY: the allocation has one word, and is never freed.
        let go = unsafe { AtomicU32::from_ptr(flag.cast()) };
        go.store(0, Ordering::Release);
        let (kernel, increment) =
            (rig.kernel_with(WAIT_FOR_HOST, "-cl-std=CL2.0"), rig.kernel(INCREMENT));
        let (chained, free) = (rig.zeros::<u32>(MIB), rig.zeros::<u8>(2 * MIB));
        call!(clSetKernelArgSVMPointer(kernel.raw(), 0, flag)).unwrap();
        rig.queue.enqueue().launch(&kernel, 1).unwrap();
        let write = rig.queue.after(&[]).start_write(&chained, 0, vec![1u32; MIB]).unwrap();
        rig.launch(&increment, &[&chained], MIB);
        let read = rig.queue.after(&[]).start_read::<u32>(&chained, 0, MIB).unwrap();
        assert_eq!(read.event.status(), CL_SUBMITTED, "the host has a part in the chain");

        let other = rig.new_queue(0);
        for size in TRANSFER_SIZES {
            let (bytes, mut got) = (random_bytes(size, size as u64), vec![0u8; size]);
            other.enqueue().write(&free, 0, &bytes).unwrap();
            other.enqueue().read(&free, 0, &mut got).unwrap();
            same(&got, &bytes);
        }
        go.store(1, Ordering::Release);
        same(&read.wait().unwrap(), &vec![2; MIB]);
        write.wait().unwrap();
    });
    Child::default().gpus("gfx1030").run();
}

#[test]
fn a_buffer_takes_memory_only_on_the_gpus_that_use_it() {
    counting("gfx1030,gfx1030", |rig| {
        let devices = Platform::first().devices(CL_DEVICE_TYPE_ALL).unwrap();
        let queues = [0, 1].map(|index| Queue::new(&rig.context, devices[index], 0).unwrap());
        let size = device_size(rig, CL_DEVICE_GLOBAL_MEM_SIZE) / 5 * 2;
        let buffers = [(); 5].map(|()| Buffer::new(&rig.context, 0, size).unwrap());
        for (index, buffer) in buffers.iter().enumerate() {
            let (queue, mut got) = (&queues[index % 2], [0]);
            let [across_bus] = cost_of(["kernel bytes to host"], || {
                queue.after(&[]).fill(buffer, &[index], 0, 4096).unwrap().wait().unwrap();
            });
            // Each GPU has room for two, and the fifth goes to host memory.
            assert_eq!(across_bus > 0, index == 4, "buffer {index}");
            queue.enqueue().read(buffer, 0, &mut got).unwrap();
            assert_eq!(got, [index]);
        }
    });
}

#[test]
fn peers_copy_directly() {
    const CL_DEVICE_P2P_DEVICES_AMD: u32 = 0x4089;
    counting("gfx1030:large-bar,gfx1030:large-bar", |rig| {
        let devices = Platform::first().devices(CL_DEVICE_TYPE_ALL).unwrap();
        assert_eq!(devices[0].info(CL_DEVICE_P2P_DEVICES_AMD).unwrap().handle(), devices[1].raw());
        let queues = [0, 1].map(|index| Queue::new(&rig.context, devices[index], 0).unwrap());
        let buffer = Buffer::new(&rig.context, 0, MIB).unwrap();
        queues[0].after(&[]).fill(&buffer, &[3u8], 0, MIB).unwrap().wait().unwrap();
        let moved = cost_of(["DMA bytes between peers", "DMA bytes to host"], || {
            queues[1].after(&[]).migrate(&buffer, 0).unwrap().wait().unwrap();
        });
        assert_eq!(moved, [MIB as u64, 0]);
        same(&queues[1].download::<u8>(&buffer).unwrap(), &vec![3; MIB]);
    });
}

#[test]
fn a_buffer_is_copied_to_one_of_another_context() {
    on_two_gpus(|both, _| {
        let devices = Platform::first().devices(CL_DEVICE_TYPE_ALL).unwrap();
        let rigs = [Rig::on(&devices[..1]), Rig::on(&devices[1..])];
        let copy = |rig: &Rig, from: &Buffer, to: &Buffer, size| {
            enqueue!(rig.queue, clEnqueueCopyBufferP2PAMD(from.raw(), to.raw(), 8, 4, size))
        };
        for (source, target) in [(&rigs[0], &rigs[1]), (&rigs[1], &rigs[0]), (both, &rigs[1])] {
            for (size, queue) in TRANSFER_SIZES.into_iter().zip([source, target, source]) {
                let bytes = random_bytes(size, 2);
                let (from, to) = (source.upload(&bytes), target.zeros::<u8>(size - 4));
                copy(queue, &from, &to, size - 8).unwrap();
                queue.queue.finish().unwrap();
                same(&target.download::<u8>(&to), &[&[0; 4], &bytes[8..]].concat());
            }
        }
        let [from, to] = rigs.each_ref().map(|rig| rig.zeros::<u8>(64));
        refused(copy(both, &from, &to, 8), CL_INVALID_CONTEXT);
        refused(copy(&rigs[0], &from, &to, 64), CL_INVALID_VALUE);
    });
}

#[test]
fn the_hint_for_persistent_memory_makes_an_ordinary_buffer() {
    const CL_MEM_USE_PERSISTENT_MEM_AMD: cl_mem_flags = 1 << 6;
    let rig = Rig::default();
    let buffer = Buffer::copy_of(&rig.context, CL_MEM_USE_PERSISTENT_MEM_AMD, &[5u32]).unwrap();
    assert_eq!(rig.download::<u32>(&buffer), [5]);
}
