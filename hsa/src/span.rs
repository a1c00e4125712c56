//! Host memory that others may use too.

use std::alloc::{self, Layout};
use std::marker::PhantomData;
use std::ptr::{self, NonNull};

const HUGE_PAGE: usize = 2 << 20;

/// Bytes in host memory that an application or a GPU may also use, so that Rust holds no reference
/// to them.
#[derive(Clone, Copy, Debug)]
pub struct HostSpan<'a> {
    start: NonNull<u8>,
    len: usize,
    memory: PhantomData<&'a [u8]>,
}

// SAFETY: a span only copies bytes in and out, and the protocols that share the memory order those
// copies.
unsafe impl Send for HostSpan<'_> {}
// SAFETY: as above.
unsafe impl Sync for HostSpan<'_> {}

impl<'a> HostSpan<'a> {
    /// # Safety
    /// The bytes must stay valid for as long as they are copied through the span, and writable if
    /// it is written.
    pub unsafe fn new(start: NonNull<u8>, len: usize) -> Self {
        Self { start, len, memory: PhantomData }
    }

    pub fn address(self) -> usize {
        self.start.as_ptr().expose_provenance()
    }

    pub fn len(self) -> usize {
        self.len
    }

    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    /// Panics when the part lies outside the span.
    pub fn part(self, offset: usize, len: usize) -> Self {
        assert!(
            offset <= self.len && len <= self.len - offset,
            "{len} bytes at {offset} exceed {}",
            self.len
        );
        // SAFETY: the part was just checked to lie inside this span.
        unsafe { Self::new(self.start.add(offset), len) }
    }

    /// Copies all of `source`, which may overlap, to the start of this span.
    pub fn copy_from(self, source: HostSpan<'_>) {
        // SAFETY: both spans are valid for that many bytes.
        unsafe {
            ptr::copy(source.start.as_ptr(), self.part(0, source.len).start.as_ptr(), source.len)
        }
    }

    pub fn write(self, offset: usize, bytes: &[u8]) {
        // SAFETY: the part is valid for that many bytes.
        unsafe {
            ptr::copy(bytes.as_ptr(), self.part(offset, bytes.len()).start.as_ptr(), bytes.len())
        }
    }

    pub fn read(self, offset: usize, bytes: &mut [u8]) {
        // SAFETY: the part is valid for that many bytes.
        unsafe {
            ptr::copy(
                self.part(offset, bytes.len()).start.as_ptr(),
                bytes.as_mut_ptr(),
                bytes.len(),
            )
        }
    }

    pub fn to_vec(self) -> Vec<u8> {
        let mut bytes = vec![0; self.len];
        self.read(0, &mut bytes);
        bytes
    }
}

/// Ordinary host memory to lend to an application. Large ones cost nothing until they are touched.
pub struct HostBuffer {
    span: HostSpan<'static>,
    layout: Layout,
}

impl HostBuffer {
    /// `None` when memory has run out. The content is unspecified.
    pub fn new(len: usize, alignment: usize) -> Option<Self> {
        let is_large = len >= 2 * HUGE_PAGE;
        let layout =
            Layout::from_size_align(len.max(1), if is_large { HUGE_PAGE } else { alignment })
                .ok()?;
        // SAFETY: the layout is not empty, and the span is lent out only while `self` owns the
        // memory.
        let span = unsafe { HostSpan::new(NonNull::new(alloc::alloc(layout))?, len) };
        if is_large {
            // SAFETY: the range is ours. Huge pages are quicker both to fault in and to lock, and
            // this only asks.
            unsafe { libc::madvise(span.start.as_ptr().cast(), len, libc::MADV_HUGEPAGE) };
        }
        Some(Self { span, layout })
    }

    pub fn span(&self) -> HostSpan<'_> {
        self.span
    }
}

impl Drop for HostBuffer {
    fn drop(&mut self) {
        // SAFETY: the memory was allocated with this layout.
        unsafe { alloc::dealloc(self.span.start.as_ptr(), self.layout) }
    }
}
