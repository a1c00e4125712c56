//! Shared virtual memory.

use std::ffi::c_void;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::pointers;
use crate::support::*;

const FINE: cl_svm_mem_flags = CL_MEM_READ_WRITE | CL_MEM_SVM_FINE_GRAIN_BUFFER;

/// An SVM allocation of 32-bit words.
struct Svm<'a> {
    rig: &'a Rig,
    words: &'a [AtomicU32],
}

fn allocate(rig: &Rig, flags: cl_svm_mem_flags, size: usize, alignment: u32) -> *mut c_void {
    // SAFETY: the context is alive.
    unsafe { clSVMAlloc(rig.context.raw(), flags, size, alignment) }
}

impl<'a> Svm<'a> {
    fn new(rig: &'a Rig, flags: cl_svm_mem_flags, count: usize) -> Self {
        let start = allocate(rig, flags, 4 * count, 0);
        assert!(!start.is_null(), "{:?}", rig.messages());
        // SAFETY: the allocation has that many words, until `self` is dropped.
        Self { rig, words: unsafe { std::slice::from_raw_parts(start.cast(), count) } }
    }

    fn at(&self, index: usize) -> *mut c_void {
        self.words[index].as_ptr().cast()
    }

    /// Runs `work` while the memory is mapped.
    fn mapped<T>(&self, work: impl FnOnce(&[AtomicU32]) -> T) -> T {
        let size = size_of_val(self.words);
        let flags = CL_MAP_READ | CL_MAP_WRITE;
        enqueue!(self.rig.queue, clEnqueueSVMMap(CL_TRUE, flags, self.at(0), size)).unwrap();
        let result = work(self.words);
        enqueue!(self.rig.queue, clEnqueueSVMUnmap(self.at(0))).unwrap();
        result
    }

    fn values(&self) -> Vec<u32> {
        self.mapped(|words| words.iter().map(|word| word.load(Ordering::Relaxed)).collect())
    }

    fn fill(&self, value: u32) {
        let size = size_of_val(self.words);
        enqueue!(
            self.rig.queue,
            clEnqueueSVMMemFill(self.at(0), (&raw const value).cast(), 4, size)
        )
        .unwrap();
    }

    fn launch(&self, kernel: &Kernel, index: usize, items: usize) {
        call!(clSetKernelArgSVMPointer(kernel.raw(), 0, self.at(index))).unwrap();
        self.rig.queue.enqueue().launch(kernel, items).unwrap();
    }
}

impl Drop for Svm<'_> {
    fn drop(&mut self) {
        let _ = self.rig.queue.finish();
        // SAFETY: the allocation is ours, and no command uses it any more.
        unsafe { clSVMFree(self.rig.context.raw(), self.at(0)) };
    }
}

#[test]
fn kernels_and_the_host_take_turns() {
    let rig = Rig::default();
    let kernel = rig.kernel(INCREMENT);
    for flags in [CL_MEM_READ_WRITE, FINE] {
        let shared = Svm::new(&rig, flags, 100);
        let copy = Svm::new(&rig, flags, 100);
        shared.fill(10);
        shared.launch(&kernel, 0, 100);
        shared.mapped(|words| words[99].fetch_add(100, Ordering::Relaxed));
        shared.launch(&kernel, 50, 50);
        enqueue!(rig.queue, clEnqueueSVMMemcpy(CL_FALSE, copy.at(0), shared.at(0), 400)).unwrap();
        same(&copy.values(), &[&[11; 50][..], &[12; 49], &[112]].concat());
    }
}

#[test]
fn a_kernel_follows_a_pointer_that_the_host_stored() {
    let rig = Rig::default();
    let link = Svm::new(&rig, FINE, 2);
    let target = Svm::new(&rig, FINE, 1);
    let address = target.at(0).addr();
    link.words[0].store(address as u32, Ordering::Relaxed);
    link.words[1].store((address >> 32) as u32, Ordering::Relaxed);
    link.launch(
        &rig.kernel("kernel void k(global ulong *link) { *(global uint *)*link = 42; }"),
        0,
        1,
    );
    rig.queue.finish().unwrap();
    assert_eq!(target.words[0].load(Ordering::Relaxed), 42);
}

#[test]
fn a_write_from_shared_memory_sees_the_kernel_before_it() {
    let rig = Rig::default();
    let shared = Svm::new(&rig, FINE, 16);
    let buffer = rig.zeros::<u32>(16);
    let gate = rig.gate();
    shared.fill(1);
    rig.queue.after(&[&gate]).marker().unwrap();
    shared.launch(&rig.kernel(INCREMENT), 0, 16);
    enqueue!(rig.queue, clEnqueueWriteBuffer(buffer.raw(), CL_FALSE, 0, 64, shared.at(0))).unwrap();
    gate.complete();
    assert_eq!(rig.download::<u32>(&buffer), [2; 16]);
}

#[test]
fn large_transfers_leave_shared_memory_usable() {
    const COUNT: usize = 1 << 19;
    let rig = Rig::default();
    let shared = Svm::new(&rig, FINE, COUNT);
    let buffer = rig.upload(&vec![5u32; COUNT]);
    enqueue!(rig.queue, clEnqueueReadBuffer(buffer.raw(), CL_TRUE, 0, 4 * COUNT, shared.at(0)))
        .unwrap();
    shared.launch(&rig.kernel(INCREMENT), 0, 64);
    enqueue!(rig.queue, clEnqueueWriteBuffer(buffer.raw(), CL_TRUE, 0, 4 * COUNT, shared.at(0)))
        .unwrap();
    same(&rig.download::<u32>(&buffer), &[vec![6; 64], vec![5; COUNT - 64]].concat());
}

#[test]
fn a_buffer_over_shared_memory_is_that_memory() {
    let rig = Rig::default();
    let shared = Svm::new(&rig, CL_MEM_READ_WRITE, 64);
    shared.fill(3);
    let handle =
        create!(clCreateBuffer(rig.context.raw(), CL_MEM_USE_HOST_PTR, 128, shared.at(32)))
            .unwrap();
    // SAFETY: the reference is ours.
    let buffer = unsafe { Buffer::from_raw(handle) };
    assert_eq!(buffer.info(CL_MEM_USES_SVM_POINTER).unwrap().value::<u32>(), CL_TRUE);
    rig.launch(&rig.kernel(INCREMENT), &[&buffer], 32);
    same(&shared.values(), &[[3; 32], [4; 32]].concat());
}

#[test]
fn bad_requests_are_refused() {
    let rig = Rig::default();
    for (flags, size, alignment) in [
        (0, 0, 0),
        (0, usize::MAX, 0),
        (0, 64, 3),
        (CL_MEM_SVM_ATOMICS, 64, 0),
        (CL_MEM_USE_HOST_PTR, 64, 0),
    ] {
        assert!(allocate(&rig, flags, size, alignment).is_null(), "{flags:#x} {size} {alignment}");
    }
    let shared = Svm::new(&rig, 0, 16);
    let ordinary = [0u32; 32];
    refused(
        call!(clSetKernelArgSVMPointer(rig.kernel(INCREMENT).raw(), 0, ordinary.as_ptr().cast())),
        CL_INVALID_ARG_VALUE,
    );
    let copy = |to, from, size| enqueue!(rig.queue, clEnqueueSVMMemcpy(CL_TRUE, to, from, size));
    refused(copy(shared.at(0), shared.at(4), 32), CL_MEM_COPY_OVERLAP);
    refused(copy(shared.at(0), ordinary.as_ptr().cast(), 128), CL_INVALID_VALUE);
}

/// OpenCL does not promise this, but other drivers allow it, as for an array indexed from 1.
#[test]
fn an_argument_may_point_just_outside_the_allocation_that_it_is_used_for() {
    isolated(&[], || {
        let rig = Rig::default();
        let kernel = rig.kernel("kernel void k(global uint *p, int first) { p[first] = first; }");
        let array = Svm::new(&rig, CL_MEM_READ_WRITE, 16);
        let start = array.at(0);
        for first in [1i32, 100, -16] {
            let biased = start.wrapping_byte_offset(-4 * first as isize);
            call!(clSetKernelArgSVMPointer(kernel.raw(), 0, biased)).unwrap();
            kernel.set(1, &first).unwrap();
            let used = (&raw const start).cast();
            call!(clSetKernelExecInfo(kernel.raw(), CL_KERNEL_EXEC_INFO_SVM_PTRS, 8, used))
                .unwrap();
            rig.queue.enqueue().launch(&kernel, 1).unwrap();
            assert_eq!(array.values()[0], first as u32);
        }
    });
}

#[test]
fn launch_with_a_freed_argument_is_refused_and_the_device_lives() {
    isolated(&[], || {
        let rig = Rig::default();
        let kernel = rig.kernel(INCREMENT);
        let size = 4 << 20;
        let check_refusal = || {
            refused(rig.queue.enqueue().launch(&kernel, 1), CL_INVALID_KERNEL_ARGS);
            assert_eq!(rig.output::<u32, 1>(&kernel, 1, 1), [1]);
        };

        let svm = Svm::new(&rig, CL_MEM_READ_WRITE, size / 4);
        svm.launch(&kernel, 100, 1);
        drop(svm);
        check_refusal();

        let mut pointer = allocate(&rig, FINE, size, 0);
        call!(clSetKernelArgSVMPointer(kernel.raw(), 0, pointer)).unwrap();
        enqueue!(rig.queue, clEnqueueSVMFree(1, &raw mut pointer as _, None, null_mut())).unwrap();
        rig.queue.finish().unwrap();
        check_refusal();

        let pointer = pointers::allocate_on_device(&rig, rig.device, size).unwrap();
        call!(clSetKernelArgMemPointerINTEL(kernel.raw(), 0, pointer)).unwrap();
        pointers::free(&rig, pointer).unwrap();
        check_refusal();
    });
}
