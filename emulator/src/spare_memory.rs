//! A GPU does not stop when its host is out of memory, so the emulator keeps some for itself.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr::null_mut;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};

const SPARE_BYTES: usize = 16 << 20;

static SPARE: AtomicPtr<libc::c_void> = AtomicPtr::new(null_mut());

fn exchange(new: *mut libc::c_void) -> bool {
    let old = SPARE.swap(new, AcqRel);
    // SAFETY: the block is null or `malloc`'s, and the swap made it this thread's.
    unsafe { libc::free(old) };
    !old.is_null()
}

/// Takes the spare memory again if it was used, and if the host has it.
#[inline]
pub fn restore() {
    if SPARE.load(Relaxed).is_null() {
        // SAFETY: `malloc` has no preconditions.
        exchange(unsafe { libc::malloc(SPARE_BYTES) });
    }
}

#[inline]
fn or_from_spare(allocate: impl Fn() -> *mut u8) -> *mut u8 {
    let mut block = allocate();
    while block.is_null() && exchange(null_mut()) {
        block = allocate();
    }
    block
}

struct WithSpare;

#[global_allocator]
static ALLOCATOR: WithSpare = WithSpare;

// SAFETY: `System` gets the callers' arguments, and a failed call may be repeated.
unsafe impl GlobalAlloc for WithSpare {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        or_from_spare(|| unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        or_from_spare(|| unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promise.
        or_from_spare(|| unsafe { System.realloc(block, layout, size) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}
