//! Memory that is used in a long cycle has left the cache by its next turn, and a launch would
//! stall on each piece.

/// Starts to fetch the cache line at any address, valid or not.
#[inline]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: it is only a hint, and never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
}
