//! The kinds of memory that a graph works on.

use std::ffi::c_void;

use crate::pointers::{self, Pointer};
use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Buffer(cl_mem_flags),
    CoarseSvm,
    FineSvm,
    UsmHost,
    UsmShared,
    UsmDevice,
    /// Memory that the driver does not know. Only copies can use it.
    Ordinary,
}

impl Kind {
    pub const BUFFERS: [Self; 4] = [
        Self::Buffer(0),
        Self::Buffer(0),
        Self::Buffer(CL_MEM_ALLOC_HOST_PTR),
        Self::Buffer(CL_MEM_USE_HOST_PTR),
    ];
    pub const POINTERS: [Self; 6] = [
        Self::CoarseSvm,
        Self::FineSvm,
        Self::UsmHost,
        Self::UsmShared,
        Self::UsmDevice,
        Self::UsmDevice,
    ];

    pub fn is_buffer(self) -> bool {
        matches!(self, Self::Buffer(_))
    }

    pub fn is_usm(self) -> bool {
        matches!(self, Self::UsmHost | Self::UsmShared | Self::UsmDevice)
    }

    /// Whether it can be the host's side of a buffer's read or write.
    pub fn is_on_host(self) -> bool {
        matches!(self, Self::FineSvm | Self::UsmHost | Self::Ordinary)
    }
}

/// Some memory, or a part of it.
#[derive(Clone)]
pub enum Memory {
    Buffer(Buffer),
    /// Whoever made the allocation must call `free`.
    Pointer(Kind, Pointer),
}

impl Memory {
    /// Stands in the place of memory that no later command uses.
    pub const RELEASED: Self = Self::Pointer(Kind::Buffer(0), null_mut());

    /// New memory that holds `words`. A device allocation is on the rig's device.
    pub fn new(rig: &Rig, kind: Kind, words: &[u32]) -> Self {
        let size = size_of_val(words);
        // SAFETY: the context is alive.
        let svm = |flags| unsafe { clSVMAlloc(rig.context.raw(), flags, size, 0) };
        let start = match kind {
            Kind::Buffer(CL_MEM_USE_HOST_PTR) => {
                let mut storage = words.to_vec();
                let host = storage.as_mut_ptr().cast();
                let handle =
                    create!(clCreateBuffer(rig.context.raw(), CL_MEM_USE_HOST_PTR, size, host));
                // SAFETY: the new reference is ours.
                let buffer = unsafe { Buffer::from_raw(handle.unwrap()) };
                buffer.on_destruction(move || drop(storage)).unwrap();
                return Self::Buffer(buffer);
            }
            Kind::Buffer(flags) => {
                return Self::Buffer(Buffer::copy_of(&rig.context, flags, words).unwrap());
            }
            Kind::CoarseSvm => svm(CL_MEM_READ_WRITE),
            Kind::FineSvm => svm(CL_MEM_READ_WRITE | CL_MEM_SVM_FINE_GRAIN_BUFFER),
            Kind::UsmHost => pointers::allocate_on_host(rig, size).unwrap(),
            Kind::UsmShared => pointers::allocate_shared(rig, rig.device, size).unwrap(),
            Kind::UsmDevice => pointers::allocate_on_device(rig, rig.device, size).unwrap(),
            // SAFETY: the call takes no pointers.
            Kind::Ordinary => unsafe { libc::malloc(size) },
        };
        assert!(!start.is_null());
        let from = words.as_ptr().cast::<c_void>();
        match kind {
            Kind::CoarseSvm => {
                enqueue!(rig.queue, clEnqueueSVMMemcpy(CL_TRUE, start, from, size)).unwrap();
            }
            Kind::UsmDevice => pointers::copy(&rig.queue, start, from.cast_mut(), size).unwrap(),
            // SAFETY: the host may write the other kinds directly, and this is the size of each.
            _ => unsafe { start.copy_from(from, size) },
        }
        Self::Pointer(kind, start)
    }

    /// The `size` bytes at `offset`, as a sub-buffer or a pointer.
    pub fn part(&self, offset: usize, size: usize) -> Self {
        match self {
            Self::Buffer(buffer) => Self::Buffer(buffer.sub_buffer(0, offset, size).unwrap()),
            Self::Pointer(kind, start) => Self::Pointer(*kind, start.wrapping_byte_add(offset)),
        }
    }

    pub fn set_as_argument(&self, kernel: &Kernel, index: u32) {
        match *self {
            Self::Buffer(ref buffer) => kernel.set(index, buffer),
            Self::Pointer(kind, start) if kind.is_usm() => {
                call!(clSetKernelArgMemPointerINTEL(kernel.raw(), index, start))
            }
            Self::Pointer(_, start) => call!(clSetKernelArgSVMPointer(kernel.raw(), index, start)),
        }
        .unwrap();
    }

    /// # Safety
    /// This is the result of `new`, and no command uses it any more.
    pub unsafe fn free(self, rig: &Rig) {
        match self {
            Self::Buffer(_) => {}
            Self::Pointer(kind, start) if kind.is_usm() => pointers::free(rig, start).unwrap(),
            // SAFETY: `new` got the memory from `malloc`, and no command uses it.
            Self::Pointer(Kind::Ordinary, start) => unsafe { libc::free(start) },
            // SAFETY: `new` got the memory from `clSVMAlloc`, and no command uses it.
            Self::Pointer(_, start) => unsafe { clSVMFree(rig.context.raw(), start) },
        }
    }
}
