//! Memory set aside for when the host runs out. Rust ends the process if an allocation fails, so
//! one that would fail draws on the reserve, and calls that take memory are refused while the
//! reserve is low.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicUsize};

use crate::Result;

/// Never touched, so a piece costs addresses and one page.
const PIECE: Layout = Layout::new::<[u8; 4 << 20]>();
const PIECES: usize = 16;
/// These are for finishing and releasing what exists.
const FEWEST_PIECES: usize = PIECES / 2;

static RESERVE: [AtomicPtr<u8>; PIECES] = [const { AtomicPtr::new(null_mut()) }; PIECES];
static MISSING: AtomicUsize = AtomicUsize::new(PIECES);

#[inline]
pub fn is_full() -> bool {
    MISSING.load(Relaxed) == 0
}

/// Fails if too little can be had.
#[cold]
pub fn refill() -> Result<()> {
    for place in RESERVE.iter().filter(|place| place.load(Relaxed).is_null()) {
        // SAFETY: the layout has a size, and a piece that found no place is still this thread's.
        unsafe {
            let piece = System.alloc(PIECE);
            if piece.is_null() {
                // The HSA runtime cannot draw on the reserve, and needs room too.
                give_up_piece();
                break;
            }
            match place.compare_exchange(null_mut(), piece, AcqRel, Relaxed) {
                Ok(_) => _ = MISSING.fetch_sub(1, Relaxed),
                Err(_) => System.dealloc(piece, PIECE),
            }
        }
    }
    let held = RESERVE.iter().filter(|place| !place.load(Relaxed).is_null()).count();
    ensure!(held >= FEWEST_PIECES, CL_OUT_OF_HOST_MEMORY, "the host is out of memory");
    Ok(())
}

/// Makes sure that another library finds a little memory.
pub(crate) fn make_room() {
    drop(std::hint::black_box(Vec::<u8>::with_capacity(PIECE.size())));
}

#[cold]
fn give_up_piece() -> bool {
    let piece =
        RESERVE.iter().map(|place| place.swap(null_mut(), AcqRel)).find(|piece| !piece.is_null());
    let Some(piece) = piece else { return false };
    MISSING.fetch_add(1, Relaxed);
    // SAFETY: `refill` allocated it, and the swap made it this thread's.
    unsafe { System.dealloc(piece, PIECE) };
    true
}

#[inline]
fn insist(size: usize, allocate: impl Fn() -> *mut u8) -> *mut u8 {
    loop {
        let block = allocate();
        // A block that large is for the application's data, and its caller expects that it may
        // fail.
        if !block.is_null() || size > FEWEST_PIECES * PIECE.size() || !give_up_piece() {
            return block;
        }
    }
}

/// The system's allocator, backed by the reserve.
pub struct Allocator;

// SAFETY: every call goes to `System` unchanged, and is repeated only after a failure, which
// changes nothing.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        insist(layout.size(), || unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        insist(layout.size(), || unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promise.
        insist(size, || unsafe { System.realloc(block, layout, size) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}
