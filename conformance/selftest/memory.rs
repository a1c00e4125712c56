//! Each kind of memory that a device offers to its kernels.

use std::ffi::c_void;
use std::ptr::null;

use ochre_conformance::sys::*;
use ochre_conformance::{Buffer, Kernel, Rig, check, create};

/// An allocation. One that is no buffer stays until the check's process ends.
pub enum Memory {
    Buffer(Buffer),
    Svm(*mut c_void),
    Usm(*mut c_void),
}

impl Memory {
    /// Makes it the kernel's first argument.
    pub fn give_to(&self, kernel: &Kernel) {
        let given = match self {
            Self::Buffer(buffer) => kernel.set(0, buffer),
            // SAFETY: the pointer is from `clSVMAlloc`.
            Self::Svm(at) => check(unsafe { clSetKernelArgSVMPointer(kernel.raw(), 0, *at) }),
            // SAFETY: the pointer is from one of USM's allocators.
            Self::Usm(at) => check(unsafe { clSetKernelArgMemPointerINTEL(kernel.raw(), 0, *at) }),
        };
        given.expect("setting an argument");
    }
}

pub fn has(rig: &Rig, query: cl_device_info, capability: u64) -> bool {
    rig.device.info(query).is_ok_and(|info| info.value::<u64>() & capability != 0)
}

pub fn allocate_svm(rig: &Rig, flags: cl_svm_mem_flags, size: usize) -> *mut c_void {
    // SAFETY: the context is alive.
    let start = unsafe { clSVMAlloc(rig.context.raw(), CL_MEM_READ_WRITE | flags, size, 0) };
    assert!(!start.is_null(), "allocating SVM: {:?}", rig.messages());
    start
}

/// One allocation of each kind in which the device says that atomics work, with the kind's name.
pub fn each_kind(rig: &Rig, size: usize) -> Vec<(&'static str, Memory)> {
    let buffers = [
        ("a buffer", Buffer::new(&rig.context, 0, size)),
        ("ALLOC_HOST_PTR", Buffer::new(&rig.context, CL_MEM_ALLOC_HOST_PTR, size)),
        ("USE_HOST_PTR", Buffer::over(&rig.context, 0, whole_pages(size.div_ceil(4)))),
    ];
    let mut kinds = Vec::new();
    for (name, buffer) in buffers {
        kinds.push((name, Memory::Buffer(buffer.expect("creating a buffer"))));
    }

    let fine = CL_MEM_SVM_FINE_GRAIN_BUFFER;
    for (name, capability, flags) in [
        ("coarse-grained SVM", CL_DEVICE_SVM_COARSE_GRAIN_BUFFER, 0),
        ("fine-grained SVM", CL_DEVICE_SVM_FINE_GRAIN_BUFFER, fine),
        ("SVM with atomics", CL_DEVICE_SVM_ATOMICS, fine | CL_MEM_SVM_ATOMICS),
    ] {
        if has(rig, CL_DEVICE_SVM_CAPABILITIES, capability) {
            kinds.push((name, Memory::Svm(allocate_svm(rig, flags, size))));
        }
    }

    let (context, device) = (rig.context.raw(), rig.device.raw());
    let mut add_usm = |name, query, allocate: &dyn Fn(*mut cl_int) -> *mut c_void| {
        if has(rig, query, CL_UNIFIED_SHARED_MEMORY_ATOMIC_ACCESS_INTEL) {
            kinds.push((name, Memory::Usm(create(allocate).expect("allocating USM"))));
        }
    };
    // SAFETY: the handles are alive, and there are no properties.
    unsafe {
        add_usm("host USM", CL_DEVICE_HOST_MEM_CAPABILITIES_INTEL, &|status| {
            clHostMemAllocINTEL(context, null(), size, 0, status)
        });
        add_usm("device USM", CL_DEVICE_DEVICE_MEM_CAPABILITIES_INTEL, &|status| {
            clDeviceMemAllocINTEL(context, device, null(), size, 0, status)
        });
        add_usm("shared USM", CL_DEVICE_SINGLE_DEVICE_SHARED_MEM_CAPABILITIES_INTEL, &|status| {
            clSharedMemAllocINTEL(context, device, null(), size, 0, status)
        });
    }
    kinds
}

/// At least that many zeros, in pages that hold nothing else.
pub fn whole_pages(words: usize) -> &'static mut [u32] {
    const PAGE_WORDS: usize = 1024;
    let words = words.next_multiple_of(PAGE_WORDS);
    let room = vec![0; words + PAGE_WORDS].leak();
    let start = room.as_ptr().align_offset(4 * PAGE_WORDS);
    &mut room[start..][..words]
}
