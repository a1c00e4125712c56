//! Memory set aside for when the host runs out.
//!
//! Rust ends the process if an allocation fails. This allocator holds some pieces of memory that
//! it never touches, and when an allocation fails it frees one and tries again.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicUsize};

pub const PIECE_SIZE: usize = 4 << 20;
const PIECE: Layout = Layout::new::<[u8; PIECE_SIZE]>();
/// A larger block is for the application's data, and its caller expects that it may fail.
const LARGEST_RESCUED: usize = 32 << 20;

/// The system's allocator, backed by a reserve that is empty until the first [`Self::refill`].
pub struct Reserve<const PIECES: usize> {
    pieces: [AtomicPtr<u8>; PIECES],
    missing: AtomicUsize,
}

impl<const PIECES: usize> Reserve<PIECES> {
    pub const fn empty() -> Self {
        Self {
            pieces: [const { AtomicPtr::new(null_mut()) }; PIECES],
            missing: AtomicUsize::new(PIECES),
        }
    }

    /// Takes as many of the missing pieces as the host has. Returns the number now held.
    #[inline]
    pub fn refill(&self) -> usize {
        if self.missing.load(Relaxed) == 0 { PIECES } else { self.take_missing() }
    }

    #[cold]
    fn take_missing(&self) -> usize {
        for place in self.pieces.iter().filter(|place| place.load(Relaxed).is_null()) {
            // SAFETY: the layout is not empty.
            let piece = unsafe { System.alloc(PIECE) };
            if piece.is_null() {
                // Libraries written in C cannot draw on the reserve, and they need room too.
                self.free_piece();
                break;
            }
            match place.compare_exchange(null_mut(), piece, AcqRel, Relaxed) {
                Ok(_) => _ = self.missing.fetch_sub(1, Relaxed),
                // SAFETY: another thread filled the place, so the piece is still this thread's.
                Err(_) => unsafe { System.dealloc(piece, PIECE) },
            }
        }
        self.pieces.iter().filter(|place| !place.load(Relaxed).is_null()).count()
    }

    #[cold]
    fn free_piece(&self) -> bool {
        for place in &self.pieces {
            let piece = place.swap(null_mut(), AcqRel);
            if !piece.is_null() {
                self.missing.fetch_add(1, Relaxed);
                // SAFETY: `take_missing` allocated it, and the swap made it this thread's.
                unsafe { System.dealloc(piece, PIECE) };
                return true;
            }
        }
        false
    }

    #[inline]
    fn retry(&self, size: usize, allocate: impl Fn() -> *mut u8) -> *mut u8 {
        loop {
            let block = allocate();
            if !block.is_null() || size > LARGEST_RESCUED || !self.free_piece() {
                return block;
            }
        }
    }
}

// SAFETY: every call goes to `System` unchanged. It is repeated only after a failure, which changes
// nothing.
unsafe impl<const PIECES: usize> GlobalAlloc for Reserve<PIECES> {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: `GlobalAlloc` demands a layout that is not empty.
        self.retry(layout.size(), || unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: `GlobalAlloc` demands a layout that is not empty.
        self.retry(layout.size(), || unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the block came from this allocator, and so from `System`, with this layout.
        self.retry(size, || unsafe { System.realloc(block, layout, size) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the block came from this allocator, and so from `System`, with this layout.
        unsafe { System.dealloc(block, layout) }
    }
}
