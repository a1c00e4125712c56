//! Reads the emulator's counts of what would cost time on hardware.

use std::ffi::{CStr, c_char, c_void};
use std::time::Duration;
use std::{mem, thread};

/// A driver's threads may go on working for a moment after a job has ended.
const SETTLING_TIME: Duration = Duration::from_millis(20);

pub type Counts = Vec<(&'static str, u64)>;

/// Each count's name, and its total so far.
pub fn totals() -> Counts {
    type Count = unsafe extern "C" fn(u32, *mut u64) -> *const c_char;
    thread::sleep(SETTLING_TIME);
    // SAFETY: the names are C strings, and `Count` is the function's documented type.
    let count = unsafe {
        let flags = libc::RTLD_NOW | libc::RTLD_NOLOAD;
        let emulator = libc::dlopen(c"libochre_emulator.so".as_ptr(), flags);
        assert!(!emulator.is_null(), "the GPU is not emulated");
        let address = libc::dlsym(emulator, c"ochre_emulator_count".as_ptr());
        mem::transmute::<*mut c_void, Option<Count>>(address).expect("the emulator counts")
    };
    let read = |index| {
        let mut total = 0;
        // SAFETY: `total` is valid to write, and a name that is not null is a static C string.
        let name = unsafe { count(index, &mut total).as_ref().map(|name| CStr::from_ptr(name)) }?;
        Some((name.to_str().ok()?, total))
    };
    let totals: Counts = (0..).map_while(read).collect();
    assert!(!totals.is_empty(), "counting is off; set OCHRE_COUNT=totals");
    totals
}
