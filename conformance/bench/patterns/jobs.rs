//! The patterns, each written as an application would write it. Each checks its results.

use std::ffi::c_void;
use std::slice;

use bytemuck::cast_slice_mut;
use ochre_conformance::sys::*;
use ochre_conformance::{Buffer, Event, Kernel, Platform, Queue, Result, Rig, Value, check};

use super::counter::{Counts, steady};

pub struct Pattern {
    pub name: &'static str,
    pub gpus: usize,
    /// Panics if a result is wrong.
    pub count: fn() -> Result<Counts>,
}

const fn on_one_gpu(name: &'static str, count: fn() -> Result<Counts>) -> Pattern {
    Pattern { name, gpus: 1, count }
}

pub const PATTERNS: &[Pattern] = &[
    on_one_gpu("svm-map", svm_map),
    on_one_gpu("svm-copy", svm_copy),
    on_one_gpu("pipeline-pageable", pipeline_pageable),
    on_one_gpu("pipeline-pinned", pipeline_pinned),
    on_one_gpu("map-loop", || map_loop(|rig| Buffer::new(&rig.context, 0, BYTES))),
    on_one_gpu("map-loop-alloc", || {
        map_loop(|rig| Buffer::new(&rig.context, CL_MEM_ALLOC_HOST_PTR, BYTES))
    }),
    on_one_gpu("map-loop-use", || map_loop(|rig| Buffer::over(&rig.context, 0, whole_pages()))),
    on_one_gpu("small-buffers", small_buffers),
    Pattern { name: "two-gpus", gpus: 2, count: two_gpus },
    on_one_gpu("events-kept", || events(false)),
    on_one_gpu("events-awaited", || events(true)),
    on_one_gpu("by-value", by_value),
];

/// The size of a large buffer.
const BYTES: usize = 2 << 20;
const WORDS: usize = BYTES / 4;
const SMALL_WORDS: usize = 256;
/// How many kernels, chunks or maps a job with large buffers has.
const STEPS: u32 = 8;
/// How many buffers or launches a job with small buffers has.
const SMALL_STEPS: u32 = 256;

/// Each work-item does four words.
const INCREMENT: &str = "kernel void increment(global const uint4 *in, global uint4 *out) {
    out[get_global_id(0)] = in[get_global_id(0)] + 1;
}";

fn count_up(words: &mut [u32], first: u32) {
    for (word, value) in words.iter_mut().zip(first..) {
        *word = value;
    }
}

fn counting_up(count: usize, first: u32) -> Vec<u32> {
    (first..).take(count).collect()
}

#[track_caller]
fn assert_counts_up(words: &[u32], first: u32) {
    assert!(words.iter().zip(first..).all(|(word, value)| *word == value), "wrong contents");
}

fn whole_pages() -> &'static mut [u32] {
    let words = vec![0u32; WORDS + 1024].leak();
    let start = words.as_ptr().align_offset(4096);
    &mut words[start..][..WORDS]
}

/// Coarse-grained SVM, and a kernel that increments it in place.
struct Svm {
    rig: Rig,
    kernel: Kernel,
    /// This has `BYTES` bytes, and is never freed.
    pointer: *mut c_void,
}

impl Svm {
    fn new() -> Result<Self> {
        let rig = Rig::default();
        let kernel = rig.kernel(INCREMENT);
        // SAFETY: the context is alive.
        let pointer = unsafe { clSVMAlloc(rig.context.raw(), CL_MEM_READ_WRITE, BYTES, 0) };
        assert!(!pointer.is_null(), "allocating SVM");
        for index in 0..2 {
            // SAFETY: the kernel is alive, and the pointer is SVM of its context.
            check(unsafe { clSetKernelArgSVMPointer(kernel.raw(), index, pointer) })?;
        }
        Ok(Self { rig, kernel, pointer })
    }

    fn stream(&self) -> Result<()> {
        for _ in 0..STEPS {
            self.rig.queue.enqueue().launch(&self.kernel, WORDS / 4)?;
        }
        Ok(())
    }

    fn mapped(&self, flags: cl_map_flags, visit: impl FnOnce(&mut [u32])) -> Result<()> {
        // SAFETY: the pointer is SVM of `BYTES` bytes.
        self.rig.queue.enqueue().submit(|queue, count, events, event| unsafe {
            clEnqueueSVMMap(queue, CL_TRUE, flags, self.pointer, BYTES, count, events, event)
        })?;
        // SAFETY: the map was blocking, and the slice is gone before the unmap.
        visit(unsafe { slice::from_raw_parts_mut(self.pointer.cast(), WORDS) });
        // SAFETY: the pointer is mapped.
        self.rig.queue.enqueue().submit(|queue, count, events, event| unsafe {
            clEnqueueSVMUnmap(queue, self.pointer, count, events, event)
        })
    }

    /// A blocking copy.
    ///
    /// # Safety
    /// Each pointer must be this SVM, or `BYTES` bytes of host memory.
    unsafe fn copy(&self, to: *mut c_void, from: *const c_void) -> Result<()> {
        // SAFETY: both sides have `BYTES` bytes, and the copy ends before the call returns.
        self.rig.queue.enqueue().submit(|queue, count, events, event| unsafe {
            clEnqueueSVMMemcpy(queue, CL_TRUE, to, from, BYTES, count, events, event)
        })
    }
}

fn svm_map() -> Result<Counts> {
    let svm = Svm::new()?;
    steady(|run| {
        svm.mapped(CL_MAP_WRITE_INVALIDATE_REGION, |words| count_up(words, run))?;
        svm.stream()?;
        svm.mapped(CL_MAP_READ, |words| assert_counts_up(words, run + STEPS))?;
        svm.rig.queue.finish()
    })
}

fn svm_copy() -> Result<Counts> {
    let (svm, mut words) = (Svm::new()?, vec![0; WORDS]);
    steady(|run| {
        count_up(&mut words, run);
        // SAFETY: one side is the SVM, and `words` has `BYTES` bytes.
        unsafe { svm.copy(svm.pointer, words.as_ptr().cast()) }?;
        svm.stream()?;
        // SAFETY: one side is the SVM, and `words` has `BYTES` bytes.
        unsafe { svm.copy(words.as_mut_ptr().cast(), svm.pointer) }?;
        assert_counts_up(&words, run + STEPS);
        Ok(())
    })
}

fn pipeline_pageable() -> Result<Counts> {
    let [mut input, mut output] = [(); 2].map(|()| vec![0; STEPS as usize * WORDS]);
    pipeline(&Rig::default(), &mut input, &mut output)
}

/// The usual way to get pinned memory is to keep a buffer in host memory mapped.
fn pipeline_pinned() -> Result<Counts> {
    let (rig, size) = (Rig::default(), STEPS as usize * BYTES);
    let pinned = || {
        let buffer = Buffer::new(&rig.context, CL_MEM_ALLOC_HOST_PTR, size)?;
        rig.queue.after(&[]).map(&buffer, CL_MAP_READ | CL_MAP_WRITE, 0, size)
    };
    let (mut input, mut output) = (pinned()?, pinned()?);
    pipeline(&rig, cast_slice_mut(input.bytes()), cast_slice_mut(output.bytes()))
}

/// Uploads, kernels and downloads each have a queue, and chunks take turns in two pairs of buffers.
fn pipeline(rig: &Rig, input: &mut [u32], output: &mut [u32]) -> Result<Counts> {
    let kernel = rig.kernel(INCREMENT);
    let queues = [(); 3].map(|()| rig.new_queue(0));
    let [uploads, kernels, downloads] = &queues;
    let buffer = || Buffer::new(&rig.context, 0, BYTES);
    let pairs = [(buffer()?, buffer()?), (buffer()?, buffer()?)];
    steady(|run| {
        count_up(input, run);
        // The last kernel and the last download of each pair.
        let mut last: [Option<(Event, Event)>; 2] = [None, None];
        for (step, (from, to)) in input.chunks(WORDS).zip(output.chunks_mut(WORDS)).enumerate() {
            let ((source, target), last) = (&pairs[step % 2], &mut last[step % 2]);
            let (from, to) = (from.as_ptr().cast(), to.as_mut_ptr().cast());
            let waits = Vec::from_iter(last.iter().map(|(computed, _)| computed));
            // SAFETY: the chunk has `BYTES` bytes, and is left alone until the queues finish.
            let uploaded = uploads.after(&waits).submit(|queue, count, events, event| unsafe {
                clEnqueueWriteBuffer(
                    queue,
                    source.raw(),
                    CL_FALSE,
                    0,
                    BYTES,
                    from,
                    count,
                    events,
                    event,
                )
            })?;
            let waits =
                Vec::from_iter(last.iter().map(|(_, downloaded)| downloaded).chain([&uploaded]));
            kernel.set_all(&[source, target])?;
            let computed = kernels.after(&waits).launch(&kernel, WORDS / 4)?;
            // SAFETY: the chunk has `BYTES` bytes, and is left alone until the queues finish.
            let downloaded =
                downloads.after(&[&computed]).submit(|queue, count, events, event| unsafe {
                    clEnqueueReadBuffer(
                        queue,
                        target.raw(),
                        CL_FALSE,
                        0,
                        BYTES,
                        to,
                        count,
                        events,
                        event,
                    )
                })?;
            *last = Some((computed, downloaded));
            for queue in &queues {
                queue.flush()?;
            }
        }
        for queue in &queues {
            queue.finish()?;
        }
        assert_counts_up(output, run + 1);
        Ok(())
    })
}

fn map_loop(create: fn(&Rig) -> Result<Buffer>) -> Result<Counts> {
    let rig = Rig::default();
    let (kernel, buffer) = (rig.kernel(INCREMENT), create(&rig)?);
    let mapped = |flags, visit: &dyn Fn(&mut [u32])| {
        let mut mapping = rig.queue.after(&[]).map(&buffer, flags, 0, BYTES)?;
        visit(cast_slice_mut(mapping.bytes()));
        rig.queue.enqueue().unmap(mapping)
    };
    steady(|run| {
        for first in (0..STEPS).map(|step| 100 * run + 10 * step) {
            mapped(CL_MAP_WRITE_INVALIDATE_REGION, &|words| count_up(words, first))?;
            rig.launch(&kernel, &[&buffer, &buffer], WORDS / 4);
            mapped(CL_MAP_READ, &|words| assert_counts_up(words, first + 1))?;
        }
        rig.queue.finish()
    })
}

fn small_buffers() -> Result<Counts> {
    let rig = Rig::default();
    let kernel = rig.kernel(INCREMENT);
    steady(|run| {
        let firsts = || (run..).take(SMALL_STEPS as usize);
        let buffers: Vec<_> =
            firsts().map(|first| rig.upload(&counting_up(SMALL_WORDS, first))).collect();
        for buffer in &buffers {
            rig.launch(&kernel, &[buffer, buffer], SMALL_WORDS / 4);
        }
        for (buffer, first) in buffers.iter().zip(firsts()) {
            assert_counts_up(&rig.download(buffer), first + 1);
        }
        Ok(())
    })
}

fn two_gpus() -> Result<Counts> {
    let devices = Platform::first().devices(CL_DEVICE_TYPE_ALL)?;
    let rig = Rig::on(&devices[..2]);
    let queues = [&rig.queue, &Queue::new(&rig.context, devices[1], 0)?];
    let (kernel, buffer) = (rig.kernel(INCREMENT), Buffer::new(&rig.context, 0, BYTES)?);
    kernel.set_all(&[&buffer, &buffer])?;
    let mut words = vec![0; WORDS];
    steady(|run| {
        count_up(&mut words, run);
        let mut last = queues[0].after(&[]).write(&buffer, 0, &words)?;
        for queue in queues.iter().cycle().take(STEPS as usize) {
            last = queue.after(&[&last]).launch(&kernel, WORDS / 4)?;
            queue.flush()?;
        }
        queues[1].after(&[&last]).read(&buffer, 0, &mut words)?;
        assert_counts_up(&words, run + STEPS);
        Ok(())
    })
}

fn events(awaits_each: bool) -> Result<Counts> {
    let rig = Rig::default();
    let (kernel, buffer) = (rig.kernel(INCREMENT), rig.upload(&counting_up(SMALL_WORDS, 0)));
    kernel.set_all(&[&buffer, &buffer])?;
    steady(|run| {
        let mut events = Vec::new();
        for _ in 0..SMALL_STEPS {
            let event = rig.queue.after(&[]).launch(&kernel, SMALL_WORDS / 4)?;
            if awaits_each {
                event.wait()?;
            }
            events.push(event);
        }
        assert_counts_up(&rig.download(&buffer), run * SMALL_STEPS);
        assert!(events.iter().all(|event| event.status() == CL_COMPLETE), "an unfinished event");
        Ok(())
    })
}

fn by_value() -> Result<Counts> {
    const ITEMS: usize = 1 << 16;
    let rig = Rig::default();
    let kernel = rig.kernel(
        "typedef struct { uint words[64]; } table;
        kernel void look_up(global uint *out, table t) {
            out[get_global_id(0)] = t.words[get_global_id(0) % 64];
        }",
    );
    let buffer = rig.zeros::<u32>(ITEMS);
    steady(|run| {
        let mut table = [0; 64];
        for step in 1..=STEPS {
            count_up(&mut table, run * step);
            rig.launch(&kernel, &[&buffer, &Value(table)], ITEMS);
        }
        assert!(rig.download::<u32>(&buffer).chunks(64).all(|row| row == table), "wrong contents");
        Ok(())
    })
}
