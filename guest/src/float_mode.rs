//! Keeps the application's floating-point mode away from our arithmetic.
//!
//! An application may round upward, flush denormals to zero or trap on underflow. Rust, LLVM and
//! C's number formatting all assume the default mode, and new threads inherit their creator's.

use std::ffi::c_int;

/// Room for C's `fenv_t`, which has at most 32 bytes.
type Environment = [u64; 8];

unsafe extern "C" {
    fn fegetenv(saved: *mut Environment) -> c_int;
    fn fesetenv(saved: *const Environment) -> c_int;
}

const FE_DFL_ENV: *const Environment = std::ptr::without_provenance(usize::MAX);

/// Keeps this thread in the default mode. Dropping it restores the mode that the thread had.
pub struct DefaultMode(Option<Environment>);

impl DefaultMode {
    #[inline]
    pub fn enter() -> Self {
        // Saving the whole environment would take longer than most OpenCL calls.
        if is_default() {
            return Self(None);
        }
        let mut saved = Environment::default();
        // SAFETY: `saved` has room for a `fenv_t`, and the default mode is the one Rust assumes.
        unsafe {
            fegetenv(&mut saved);
            fesetenv(FE_DFL_ENV);
        }
        Self(Some(saved))
    }
}

impl Drop for DefaultMode {
    #[inline]
    fn drop(&mut self) {
        if let Some(saved) = &self.0 {
            // SAFETY: `fegetenv` filled `saved`, so this is a mode that the thread had.
            unsafe { fesetenv(saved) };
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[inline]
fn is_default() -> bool {
    const DEFAULT_SSE: u32 = 0x1f80;
    const SSE_EXCEPTION_FLAGS: u32 = 0x3f;
    const DEFAULT_X87: u16 = 0x37f;
    let (mut sse, mut x87) = (0u32, 0u16);
    // SAFETY: the two instructions only store the control words in these variables.
    unsafe {
        std::arch::asm!(
            "stmxcsr [{}]",
            "fnstcw [{}]",
            in(reg) &raw mut sse,
            in(reg) &raw mut x87,
            options(nostack, preserves_flags),
        );
    }
    sse & !SSE_EXCEPTION_FLAGS == DEFAULT_SSE && x87 == DEFAULT_X87
}

#[cfg(not(target_arch = "x86_64"))]
fn is_default() -> bool {
    false
}
