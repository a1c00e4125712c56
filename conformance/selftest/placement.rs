//! Checks of where memory is put, and of how it gets from there to a kernel and back.

use std::ptr::{null, null_mut};

use ochre_conformance::sys::*;
use ochre_conformance::{Buffer, Event, Platform, Queue, Rig, Value, check};

use crate::memory::{self, Memory};
use crate::{Check, Coverage, same};

pub const CHECKS: &[Check] = &[
    Check::new("kernargs", kernargs),
    Check::new("in-place", in_place),
    Check::new("coarse-svm", coarse_svm),
    Check::new("pinned-maps", pinned_maps),
    Check::new("pipeline", pipeline),
    Check::new("two-gpus", two_gpus),
    Check::new("neighbours", neighbours),
    Check::new("large-buffer", large_buffer),
];

const INCREMENT: &str = "kernel void increment(global uint *p) { p[get_global_id(0)] += 1; }";
/// Counts of words that take different routes: through the CPU or a kernel, and through DMA.
const COUNTS: [usize; 2] = [256, 1 << 20];

fn counting_from(first: u32, count: usize) -> Vec<u32> {
    (first..).take(count).collect()
}

/// The GPU may cache arguments, and there are enough launches for their memory to be used again.
fn kernargs(rig: &Rig) -> Coverage {
    const WORDS: usize = 512;
    const LAUNCHES: u32 = 2000;
    let kernel = rig.kernel(
        "typedef struct { uint words[512]; } Table;
        kernel void count_stale(global uint *stale, Table table, uint first) {
            uint index = get_global_id(0) * 8;
            if (table.words[index] != first + index) atomic_inc(stale);
        }",
    );
    let stale = rig.zeros::<u32>(1);
    for first in 0..LAUNCHES {
        let table: [u32; WORDS] = std::array::from_fn(|index| first + index as u32);
        rig.launch(&kernel, &[&stale, &Value(table), &first], WORDS / 8);
    }
    assert_eq!(rig.download::<u32>(&stale), [0], "stale arguments");
    Coverage::Checked
}

/// Applications skip every map and transfer on a device that says it shares the host's memory.
fn in_place(rig: &Rig) -> Coverage {
    let is_unified = rig.device.info(CL_DEVICE_HOST_UNIFIED_MEMORY).expect("a query");
    if is_unified.value::<cl_bool>() == CL_FALSE {
        return Coverage::Needs("an APU");
    }
    let kernel = rig.kernel(INCREMENT);
    for count in COUNTS {
        let host = memory::whole_pages(count);
        let words = host.as_mut_ptr();
        let buffer = Buffer::over(&rig.context, 0, host).expect("creating a buffer");
        for round in 0..4 {
            // SAFETY: the memory is never freed, and no command is using it.
            unsafe { words.copy_from(counting_from(10 * round, count).as_ptr(), count) };
            rig.launch(&kernel, &[&buffer], count);
            rig.queue.finish().expect("finishing the kernel");
            // SAFETY: as above.
            let got = unsafe { std::slice::from_raw_parts(words, count) };
            same(got, &counting_from(10 * round + 1, count));
        }
    }
    Coverage::Checked
}

/// Values pass through a map, a kernel, a copy and a fill, and come back by a map and by a copy.
fn coarse_svm(rig: &Rig) -> Coverage {
    let (kernel, queue) = (rig.kernel(INCREMENT), rig.queue.raw());
    let run = |status| check(status).expect("enqueuing an SVM command");
    for count in COUNTS {
        let size = 4 * count;
        let [first, second] = [(); 2].map(|()| memory::allocate_svm(rig, 0, size));
        Memory::Svm(first).give_to(&kernel);
        for round in 0..4 {
            let (mut mapped, mut copied) = (vec![0u32; count], vec![0u32; count]);
            let (none, no_event) = (null(), null_mut());
            // SAFETY: every range has `size` bytes. The host touches SVM only while it is mapped,
            // and the commands that name the host's own memory block.
            unsafe {
                run(clEnqueueSVMMap(queue, CL_TRUE, CL_MAP_WRITE, first, size, 0, none, no_event));
                first.copy_from(counting_from(10 * round, count).as_ptr().cast(), size);
                run(clEnqueueSVMUnmap(queue, first, 0, none, no_event));
                rig.queue.enqueue().launch(&kernel, count).expect("launching a kernel");
                run(clEnqueueSVMMemcpy(queue, CL_FALSE, second, first, size, 0, none, no_event));
                let pattern = (&raw const round).cast();
                run(clEnqueueSVMMemFill(queue, first, pattern, 4, size, 0, none, no_event));
                run(clEnqueueSVMMap(queue, CL_TRUE, CL_MAP_READ, second, size, 0, none, no_event));
                second.copy_to(mapped.as_mut_ptr().cast(), size);
                run(clEnqueueSVMUnmap(queue, second, 0, none, no_event));
                let to = copied.as_mut_ptr().cast();
                run(clEnqueueSVMMemcpy(queue, CL_TRUE, to, first, size, 0, none, no_event));
            }
            same(&mapped, &counting_from(10 * round + 1, count));
            same(&copied, &vec![round; count]);
        }
    }
    Coverage::Checked
}

/// The host and a kernel take turns, and each map shows the pages that the last one showed.
fn pinned_maps(rig: &Rig) -> Coverage {
    let kernel = rig.kernel(INCREMENT);
    for (count, flags) in COUNTS.into_iter().flat_map(|n| [(n, 0), (n, CL_MEM_ALLOC_HOST_PTR)]) {
        let buffer = Buffer::copy_of(&rig.context, flags, &counting_from(0, count));
        let buffer = buffer.expect("creating a buffer");
        for round in 0..4 {
            rig.launch(&kernel, &[&buffer], count);
            let map = rig.queue.after(&[]).map(&buffer, CL_MAP_READ | CL_MAP_WRITE, 0, 4 * count);
            let mut mapping = map.expect("mapping a buffer");
            let words = bytemuck::cast_slice_mut(mapping.bytes());
            same(words, &counting_from(10 * round + 1, count));
            words.copy_from_slice(&counting_from(10 * round + 10, count));
            rig.queue.enqueue().unmap(mapping).expect("unmapping a buffer");
        }
    }
    Coverage::Checked
}

/// Uploads, kernels and downloads have a queue each and share two buffers. Only events order them,
/// so the DMA engines and the rings must wait for each other.
fn pipeline(rig: &Rig) -> Coverage {
    const ROUNDS: usize = 8;
    let kernel = rig.kernel(INCREMENT);
    let [up, down] = [(); 2].map(|()| rig.new_queue(0));
    let stream = |count: usize, is_pinned: bool| -> ochre_conformance::Result<()> {
        let size = 4 * count;
        let input = |round: usize| counting_from(10 * round as u32, count);
        let pinned = |values: &[u32]| Buffer::copy_of(&rig.context, CL_MEM_ALLOC_HOST_PTR, values);
        let buffers = [(); 2].map(|()| rig.zeros::<u32>(count));
        let (mut writes, mut reads, mut copies) = (Vec::new(), Vec::new(), Vec::new());
        let mut downloads: Vec<Event> = Vec::new();
        for round in 0..ROUNDS {
            let buffer = &buffers[round % 2];
            let is_free = Vec::from_iter(round.checked_sub(2).map(|before| &downloads[before]));
            let upload = if is_pinned {
                up.after(&is_free).copy((&pinned(&input(round))?, 0), (buffer, 0), size)?
            } else {
                writes.push(up.after(&is_free).start_write(buffer, 0, input(round))?);
                writes[round].event.clone()
            };
            kernel.set(0, buffer)?;
            let launch = rig.queue.after(&[&upload]).launch(&kernel, count)?;
            downloads.push(if is_pinned {
                copies.push(pinned(&vec![0; count])?);
                down.after(&[&launch]).copy((buffer, 0), (&copies[round], 0), size)?
            } else {
                reads.push(down.after(&[&launch]).start_read::<u32>(buffer, 0, count)?);
                reads[round].event.clone()
            });
            for queue in [&up, &rig.queue, &down] {
                queue.flush()?;
            }
        }
        let read = reads.into_iter().map(|read| read.wait());
        for (round, got) in read.chain(copies.iter().map(|copy| down.download(copy))).enumerate() {
            same(&got?, &counting_from(10 * round as u32 + 1, count));
        }
        Ok(())
    };
    for count in COUNTS {
        stream(count, false).expect("streaming from the host's own memory");
        stream(count, true).expect("streaming from pinned buffers");
    }
    Coverage::Checked
}

/// Values go to the next GPU by a copy, and come back when a kernel here needs them.
fn two_gpus(own: &Rig) -> Coverage {
    let devices = Platform::first().devices(CL_DEVICE_TYPE_ALL).expect("listing devices");
    let mut others = devices.iter().cycle().skip_while(|device| **device != own.device);
    let Some(&next) = others.nth(1).filter(|next| **next != own.device) else {
        return Coverage::Needs("a second GPU");
    };
    let rig = Rig::on(&[own.device, next]);
    let there = Queue::new(&rig.context, next, 0).expect("creating a queue");
    let kernel = rig.kernel(INCREMENT);
    let exchange = |count: usize| -> ochre_conformance::Result<()> {
        let (first, second) = (rig.upload(&counting_from(0, count)), rig.zeros::<u32>(count));
        for round in 1..=4 {
            kernel.set(0, &first)?;
            let launch = rig.queue.after(&[]).launch(&kernel, count)?;
            rig.queue.flush()?;
            there.after(&[&launch]).copy((&first, 0), (&second, 0), 4 * count)?;
            kernel.set(0, &second)?;
            let launch = there.after(&[]).launch(&kernel, count)?;
            there.flush()?;
            rig.queue.after(&[&launch]).launch(&kernel, count)?;
            rig.queue.enqueue().copy((&second, 0), (&first, 0), 4 * count)?;
            same(&rig.download(&first), &counting_from(3 * round, count));
        }
        Ok(())
    };
    for count in COUNTS {
        exchange(count).expect("passing buffers between two GPUs");
    }
    Coverage::Checked
}

/// Small buffers share pages. The host and kernels write neighbours at the same time, so a cache
/// that writes back more than a kernel stored would undo the host's part.
fn neighbours(rig: &Rig) -> Coverage {
    const BUFFERS: usize = 256;
    const WORDS: usize = 16;
    const ROUNDS: u32 = 4;
    let (kernel, for_host) = (rig.kernel(INCREMENT), rig.new_queue(0));
    for flags in [0, CL_MEM_ALLOC_HOST_PTR] {
        let values = |index: usize, round: u32| counting_from(100 * index as u32 + round, WORDS);
        let create = |index| Buffer::copy_of(&rig.context, flags, &values(index, 0));
        let buffers: Result<Vec<_>, _> = (0..BUFFERS).map(create).collect();
        let buffers = buffers.expect("creating buffers");
        for round in 1..=ROUNDS {
            for (index, buffer) in buffers.iter().enumerate() {
                if (index + round as usize).is_multiple_of(2) {
                    rig.launch(&kernel, &[buffer], WORDS);
                } else {
                    for_host.enqueue().write(buffer, 0, &values(index, round)).expect("writing");
                }
            }
            rig.queue.finish().expect("finishing the kernels");
        }
        for (index, buffer) in buffers.iter().enumerate() {
            same(&rig.download(buffer), &values(index, ROUNDS));
        }
    }
    Coverage::Checked
}

/// Only the ends of the buffer are touched, which keeps this quick.
fn large_buffer(rig: &Rig) -> Coverage {
    let bytes = |query| rig.device.info(query).expect("a query").value::<u64>() as usize;
    // The rest is for the display and for other programs.
    let size = (bytes(CL_DEVICE_MAX_MEM_ALLOC_SIZE) / 8 * 7).next_multiple_of(4);
    let buffer = Buffer::new(&rig.context, 0, size).expect("creating the buffer");
    let kernel = rig.kernel(
        "kernel void swap_ends(global uint *p, ulong last) {
            uint first = p[0];
            p[0] = p[last];
            p[last] = first;
        }",
    );
    for (offset, value) in [(0, 1u32), (size - 4, 2)] {
        let written = rig.queue.enqueue().write(&buffer, offset, &[value]);
        written.unwrap_or_else(|error| panic!("{error}: {:?}", rig.messages()));
    }
    rig.launch(&kernel, &[&buffer, &(size as u64 / 4 - 1)], 1);
    for (offset, expected) in [(0, 2u32), (size - 4, 1)] {
        let mut got = [0u32];
        rig.queue.enqueue().read(&buffer, offset, &mut got).expect("reading the buffer");
        assert_eq!(got, [expected], "at {offset}");
    }
    Coverage::Checked
}
