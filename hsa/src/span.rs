//! Host memory that others may use too.

use std::alloc::{self, Layout};
use std::ffi::c_void;
use std::marker::PhantomData;
use std::ptr::{self, NonNull};

const HUGE_PAGE: usize = 2 << 20;

/// Bytes in host memory that an application or a GPU may also use.
///
/// It behaves like `&[AtomicU8]`: Rust holds no plain reference to the bytes, and every access is a
/// copy that the compiler cannot see into. Copies that race leave a mixture of their bytes, as they
/// do on the GPU, and nothing worse.
#[derive(Clone, Copy, Debug)]
pub struct HostSpan<'a> {
    start: NonNull<u8>,
    len: usize,
    memory: PhantomData<&'a [u8]>,
}

// SAFETY: the bytes are only reached through `copy_shared`, which tolerates races.
unsafe impl Send for HostSpan<'_> {}
// SAFETY: as above.
unsafe impl Sync for HostSpan<'_> {}

impl<'a> HostSpan<'a> {
    /// # Safety
    /// The bytes must stay valid for as long as they are copied through the span. They must be
    /// writable if it is written, and no Rust reference may point to them.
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
        let target = self.part(0, source.len);
        // SAFETY: both spans are valid for that many bytes.
        unsafe { copy_shared(target.start.as_ptr(), source.start.as_ptr(), source.len) }
    }

    pub fn write(self, offset: usize, bytes: &[u8]) {
        let target = self.part(offset, bytes.len());
        // SAFETY: the part and the slice are valid for that many bytes.
        unsafe { copy_shared(target.start.as_ptr(), bytes.as_ptr(), bytes.len()) }
    }

    pub fn read(self, offset: usize, bytes: &mut [u8]) {
        let source = self.part(offset, bytes.len());
        // SAFETY: the part and the slice are valid for that many bytes.
        unsafe { copy_shared(bytes.as_mut_ptr(), source.start.as_ptr(), bytes.len()) }
    }

    pub fn to_vec(self) -> Vec<u8> {
        let mut bytes = vec![0; self.len];
        self.read(0, &mut bytes);
        bytes
    }
}

/// Copies bytes that another thread or a GPU may be changing.
///
/// The compiler assumes that a `memmove` which it recognises is free of races. Called through a
/// volatile pointer it is just foreign machine code, which moves each byte atomically.
///
/// # Safety
/// `from` must be readable and `to` writable for `len` bytes.
unsafe fn copy_shared(to: *mut u8, from: *const u8, len: usize) {
    static MEMMOVE: unsafe extern "C" fn(*mut c_void, *const c_void, usize) -> *mut c_void =
        libc::memmove;
    // SAFETY: the static can be read, and both pointers are valid for `len` bytes.
    unsafe { ptr::read_volatile(&MEMMOVE)(to.cast(), from.cast(), len) };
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
