//! The processor that the emulator runs on.

use std::alloc::{Layout, alloc_zeroed, dealloc};
use std::arch::asm;
use std::ptr::NonNull;

/// The widest vector instructions that the host has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Vectors {
    /// Too old for the JIT: everything is interpreted.
    Sse2,
    Avx2,
    Avx512,
}

impl Vectors {
    pub fn detect() -> Self {
        macro_rules! has {
            ($($feature:tt)*) => { $(is_x86_feature_detected!($feature))&&* };
        }
        if !has!("avx2" "fma" "f16c" "bmi1" "bmi2" "lzcnt" "popcnt") {
            Vectors::Sse2
        } else if has!("avx512f" "avx512bw" "avx512cd" "avx512dq" "avx512vl") {
            Vectors::Avx512
        } else {
            Vectors::Avx2
        }
    }
}

/// Compiles a generic unsafe function once for each kind of [`Vectors`], as `sse2`, `avx2` and
/// `avx512`. Besides keeping the body's own contract, a caller must pick a version that the host
/// supports.
macro_rules! for_each_host {
    (fn [$($generics:tt)*] ($($parameters:tt)*) $(-> $result:ty)? $body:block) => {
        unsafe fn sse2<$($generics)*>($($parameters)*) $(-> $result)? $body

        #[target_feature(enable = "avx2,fma,f16c,bmi1,bmi2,lzcnt,popcnt")]
        unsafe fn avx2<$($generics)*>($($parameters)*) $(-> $result)? $body

        #[target_feature(enable = "avx512f,avx512bw,avx512cd,avx512dq,avx512vl")]
        #[target_feature(enable = "fma,f16c,bmi1,bmi2,lzcnt,popcnt")]
        unsafe fn avx512<$($generics)*>($($parameters)*) $(-> $result)? $body
    };
}
pub(crate) use for_each_host;

/// While this lives, the thread rounds to nearest, keeps subnormals and masks exceptions. An
/// application's thread may run kernels, and may have chosen another mode.
pub struct DefaultFloatMode {
    saved: u32,
}

impl DefaultFloatMode {
    const MXCSR: u32 = 0x1f80;

    pub fn enter() -> Self {
        let mut saved = 0_u32;
        // SAFETY: both operands are valid dwords, and the new mode is the one that Rust code
        // assumes.
        unsafe {
            asm!(
                "stmxcsr [{}]",
                "ldmxcsr [{}]",
                in(reg) &mut saved,
                in(reg) &Self::MXCSR,
                options(nostack),
            )
        };
        Self { saved }
    }
}

impl Drop for DefaultFloatMode {
    fn drop(&mut self) {
        // SAFETY: this restores the mode that the thread had before `enter`.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &self.saved, options(nostack)) };
    }
}

/// The monotonic clock, at 100 MHz.
pub fn real_time() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is writable.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as u64 * 100_000_000 + time.tv_nsec as u64 / 10
}

/// Bytes aligned to a cache line, which kernels reach through raw pointers. Pages cost nothing
/// until touched.
#[derive(Default)]
pub struct Storage {
    allocation: Option<(NonNull<u8>, Layout)>,
}

// SAFETY: it owns its bytes.
unsafe impl Send for Storage {}
// SAFETY: sharing it only shares a pointer.
unsafe impl Sync for Storage {}

impl Storage {
    const LINE: usize = 64;

    /// Makes room for `size` bytes, which may lose the contents. Returns false if the host has no
    /// memory.
    #[must_use]
    pub fn reserve(&mut self, size: usize) -> bool {
        if self.allocation.is_some_and(|(_, layout)| layout.size() >= size + Self::LINE) {
            return true;
        }
        // With a small alignment this is `calloc`, which leaves fresh pages untouched.
        let Ok(layout) = Layout::from_size_align(size + Self::LINE, 1) else { return false };
        // SAFETY: the size is not zero.
        let start = NonNull::new(unsafe { alloc_zeroed(layout) });
        *self = Self { allocation: start.map(|start| (start, layout)) };
        self.allocation.is_some()
    }

    pub fn start(&self) -> *mut u8 {
        let start = self.allocation.map_or(std::ptr::null_mut(), |(start, _)| start.as_ptr());
        start.map_addr(|address| address.next_multiple_of(Self::LINE))
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        if let Some((start, layout)) = self.allocation {
            // SAFETY: it was allocated with this layout.
            unsafe { dealloc(start.as_ptr(), layout) };
        }
    }
}
