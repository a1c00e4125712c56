//! Unified shared memory, and buffers with device addresses.

use std::ffi::c_void;

use crate::support::*;

pub type Pointer = *mut c_void;

pub fn allocate_on_host(rig: &Rig, size: usize) -> Result<Pointer> {
    create!(clHostMemAllocINTEL(rig.context.raw(), null(), size, 0))
}

pub fn allocate_on_device(rig: &Rig, device: Device, size: usize) -> Result<Pointer> {
    create!(clDeviceMemAllocINTEL(rig.context.raw(), device.raw(), null(), size, 0))
}

pub fn allocate_shared(rig: &Rig, device: Device, size: usize) -> Result<Pointer> {
    create!(clSharedMemAllocINTEL(rig.context.raw(), device.raw(), null(), size, 0))
}

pub fn free(rig: &Rig, pointer: Pointer) -> Result<()> {
    call!(clMemBlockingFreeINTEL(rig.context.raw(), pointer))
}

/// A blocking copy.
pub fn copy(queue: &Queue, to: Pointer, from: Pointer, size: usize) -> Result<()> {
    enqueue!(queue, clEnqueueMemcpyINTEL(CL_TRUE, to, from, size))
}

pub fn fill(queue: &Queue, to: Pointer, value: u32, size: usize) -> Result<()> {
    enqueue!(queue, clEnqueueMemFillINTEL(to, (&raw const value).cast(), 4, size))
}

fn increment(queue: &Queue, kernel: &Kernel, pointer: Pointer, count: usize) {
    call!(clSetKernelArgMemPointerINTEL(kernel.raw(), 0, pointer)).unwrap();
    queue.enqueue().launch(kernel, count).unwrap();
}

pub fn read_words(queue: &Queue, from: Pointer, count: usize) -> Vec<u32> {
    let mut words = vec![0u32; count];
    copy(queue, words.as_mut_ptr().cast(), from, 4 * count).unwrap();
    words
}

fn allocation_info(rig: &Rig, pointer: Pointer, name: u32) -> Info {
    // SAFETY: `Info::query` passes room for `room` bytes, and the pointer is only looked up.
    let query = |room, value, size| unsafe {
        clGetMemAllocInfoINTEL(rig.context.raw(), pointer, name, room, value, size)
    };
    Info::query(query).unwrap()
}

/// Runs `body` with a rig on two GPUs, the second of them, and a queue on that.
fn two_gpus(body: impl FnOnce(&Rig, Device, &Queue)) {
    in_child(|| {
        let devices = Platform::first().devices(CL_DEVICE_TYPE_ALL).unwrap();
        let rig = Rig::on(&devices);
        body(&rig, devices[1], &Queue::new(&rig.context, devices[1], 0).unwrap());
    });
    Child::default().gpus("gfx1030:small-bar,gfx1030:large-bar").run();
}

#[test]
fn bytes_pass_between_every_two_kinds_of_pointer() {
    let rig = Rig::default();
    let kernel = rig.kernel(INCREMENT);
    for count in [24, 300_000] {
        let size = 4 * count;
        let each_kind = || {
            [
                allocate_on_host(&rig, size),
                allocate_on_device(&rig, rig.device, size),
                allocate_shared(&rig, rig.device, size),
            ]
            .map(Result::unwrap)
        };
        let (sources, targets) = (each_kind(), each_kind());
        for (round, (from, to)) in
            sources.into_iter().flat_map(|from| targets.map(|to| (from, to))).enumerate()
        {
            let value = 10 * round as u32;
            fill(&rig.queue, from, value, size).unwrap();
            increment(&rig.queue, &kernel, from.wrapping_byte_add(4), 8);
            copy(&rig.queue, to, from, size).unwrap();
            increment(&rig.queue, &kernel, to, 1);
            same(
                &read_words(&rig.queue, to, count),
                &[vec![value + 1; 9], vec![value; count - 9]].concat(),
            );
        }
        for pointer in sources.into_iter().chain(targets) {
            free(&rig, pointer).unwrap();
        }
    }
}

#[test]
fn a_queue_copies_from_and_to_another_devices_allocation() {
    two_gpus(|rig, second, second_queue| {
        let near = allocate_on_device(rig, rig.device, 400).unwrap();
        let far = allocate_on_device(rig, second, 400).unwrap();
        let kernel = rig.kernel(INCREMENT);
        fill(&rig.queue, near, 5, 400).unwrap();
        copy(&rig.queue, far, near, 400).unwrap();
        increment(second_queue, &kernel, far, 100);
        second_queue.finish().unwrap();
        assert_eq!(read_words(&rig.queue, far, 100), [6; 100]);
        refused(fill(&rig.queue, far, 0, 400), CL_INVALID_VALUE);
    });
}

#[test]
fn a_pointer_tells_its_allocation_until_it_is_freed() {
    let rig = Rig::default();
    let pointer = allocate_on_device(&rig, rig.device, 1000).unwrap();
    let info = |name| allocation_info(&rig, pointer.wrapping_byte_add(999), name);
    assert_eq!(info(CL_MEM_ALLOC_TYPE_INTEL).value::<u32>(), CL_MEM_TYPE_DEVICE_INTEL);
    assert_eq!(info(CL_MEM_ALLOC_BASE_PTR_INTEL).handle(), pointer);
    assert_eq!(info(CL_MEM_ALLOC_SIZE_INTEL).value::<usize>(), 1000);
    assert_eq!(info(CL_MEM_ALLOC_DEVICE_INTEL).handle(), rig.device.raw());
    refused(free(&rig, pointer.wrapping_byte_add(4)), CL_INVALID_VALUE);
    free(&rig, pointer).unwrap();
    assert_eq!(info(CL_MEM_ALLOC_TYPE_INTEL).value::<u32>(), CL_MEM_TYPE_UNKNOWN_INTEL);
    refused(free(&rig, pointer), CL_INVALID_VALUE);
    refused(allocate_on_host(&rig, 0), CL_INVALID_BUFFER_SIZE);
}

#[test]
fn the_host_is_never_made_to_touch_vram() {
    two_gpus(|rig, _, second_queue| {
        let pointer = allocate_on_device(rig, rig.device, 64).unwrap();
        let buffer = rig.zeros::<u32>(16);
        let read =
            enqueue!(second_queue, clEnqueueReadBuffer(buffer.raw(), CL_TRUE, 0, 64, pointer));
        refused(read, CL_INVALID_VALUE);
        refused(
            create!(clCreateBuffer(rig.context.raw(), CL_MEM_COPY_HOST_PTR, 64, pointer)),
            CL_INVALID_HOST_PTR,
        );
        refused(fill(&rig.queue, pointer, 0, 68), CL_INVALID_VALUE);
    });
}

#[test]
fn a_buffer_that_is_used_by_address_moves_between_devices() {
    two_gpus(|rig, _, second_queue| {
        let properties = [CL_MEM_DEVICE_PRIVATE_ADDRESS_EXT, CL_TRUE.into(), 0];
        let handle = create!(clCreateBufferWithProperties(
            rig.context.raw(),
            properties.as_ptr(),
            0,
            16,
            null_mut()
        ))
        .unwrap();
        // SAFETY: the reference is ours.
        let buffer = unsafe { Buffer::from_raw(handle) };
        let addresses = buffer.info(CL_MEM_DEVICE_ADDRESS_EXT).unwrap().values::<u64>();
        rig.queue.enqueue().write(&buffer, 0, &[10u32, 20, 30, 40]).unwrap();

        let direct = rig.kernel(INCREMENT);
        call!(clSetKernelArgDevicePointerEXT(direct.raw(), 0, addresses[1] + 8)).unwrap();
        second_queue.enqueue().launch(&direct, 2).unwrap();
        second_queue.finish().unwrap();

        let indirect = rig.kernel(
            "kernel void k(ulong address) { ((global uint *)address)[get_global_id(0)] *= 2; }",
        );
        call!(clSetKernelExecInfo(
            indirect.raw(),
            CL_KERNEL_EXEC_INFO_DEVICE_PTRS_EXT,
            8,
            addresses.as_ptr().cast()
        ))
        .unwrap();
        rig.launch(&indirect, &[&addresses[0]], 4);
        rig.queue.finish().unwrap();
        assert_eq!(second_queue.download::<u32>(&buffer).unwrap(), [20, 40, 62, 82]);
        refused(rig.zeros::<u32>(1).info(CL_MEM_DEVICE_ADDRESS_EXT), CL_INVALID_OPERATION);
    });
}
