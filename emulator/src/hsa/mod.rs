//! The HSA front: the functions of `libhsa-runtime64.so`, with ROCr's checks, status codes and
//! quirks.
//!
//! Each function has its C name and arguments, and returns a `Result`. The `export` macro wraps it
//! for C and catches its panics. Where ROCr would abort the process, this front reports on stderr
//! and goes on.

mod agents;
mod blocks;
mod callbacks;
mod code_map;
mod copies;
mod executables;
mod image;
mod memory;
mod pools;
mod queues;
mod runtime;
mod signal_table;
mod signals;
mod system;
mod textures;

use std::ffi::{c_char, c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::slice;

use ochre_hsa_abi::*;

type Status<T = ()> = Result<T, hsa_status_t>;

/// Turns a function's result into its C return value.
trait IntoC<C> {
    const ON_PANIC: C;
    fn into_c(self) -> C;
}

impl IntoC<hsa_status_t> for Status {
    const ON_PANIC: hsa_status_t = HSA_STATUS_ERROR;
    fn into_c(self) -> hsa_status_t {
        self.err().unwrap_or(HSA_STATUS_SUCCESS)
    }
}

macro_rules! plain_outcomes {
    ($($type:ty = $on_panic:expr),*) => {$(
        impl IntoC<$type> for $type {
            const ON_PANIC: $type = $on_panic;
            fn into_c(self) -> $type {
                self
            }
        }
    )*};
}
plain_outcomes!(() = (), i64 = -1, u64 = 0, u32 = u32::MAX);

fn at_boundary<C, T: IntoC<C>>(function: impl FnOnce() -> T) -> C {
    catch_unwind(AssertUnwindSafe(function)).map_or(T::ON_PANIC, T::into_c)
}

mod functions {
    pub use super::{
        agents::*, copies::*, executables::*, memory::*, pools::*, queues::*, signals::*,
        system::*, textures::*,
    };
}

macro_rules! export {
    ($(fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {$(
        /// # Safety
        /// As for the function of this name in `functions`.
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) $(-> $result)? {
            let function: unsafe fn($($type),*) -> _ = functions::$name;
            // SAFETY: the arguments are passed on unchanged, to a function with the same contract.
            at_boundary(|| unsafe { function($($argument),*) })
        }
    )*};
}
for_each_hsa_function!(export);

fn require(holds: bool, otherwise: hsa_status_t) -> Status {
    if holds { Ok(()) } else { Err(otherwise) }
}

/// An output parameter of a C function, which is known not to be null.
struct Out<T>(*mut T);

impl<T> Out<T> {
    /// # Safety
    /// The pointer must be null, or have room for whatever is put through it.
    unsafe fn new(pointer: *mut T) -> Status<Self> {
        require(!pointer.is_null(), HSA_STATUS_ERROR_INVALID_ARGUMENT)?;
        Ok(Self(pointer))
    }

    fn set(self, value: T) -> Status {
        // SAFETY: `new` refused null, and its caller promised room for the value.
        unsafe { self.0.write_unaligned(value) };
        Ok(())
    }
}

impl Out<c_void> {
    /// Writes the value of an attribute, whose type the C signature does not give.
    fn put<T>(self, value: T) -> Status {
        Out(self.0.cast()).set(value)
    }

    fn put_bytes(self, bytes: &[u8]) -> Status {
        // SAFETY: `new` refused null, and its caller promised room for the bytes.
        unsafe { self.0.cast::<u8>().copy_from(bytes.as_ptr(), bytes.len()) };
        Ok(())
    }

    /// Fills a `char[64]`.
    fn put_name(self, name: &str) -> Status {
        self.put_bytes(format!("{name:\0<63.63}\0").as_bytes())
    }
}

/// Reads a list that must be null exactly when it is empty.
///
/// # Safety
/// Unless it is null, the pointer must be to `count` items that outlive the slice.
unsafe fn list<'a, T>(items: *const T, count: usize) -> Status<&'a [T]> {
    require(items.is_null() == (count == 0), HSA_STATUS_ERROR_INVALID_ARGUMENT)?;
    // SAFETY: the pointer is not null, so it points to `count` items.
    Ok(if count == 0 { &[] } else { unsafe { slice::from_raw_parts(items, count) } })
}

/// # Safety
/// The callback must be safe to call with `data`.
unsafe fn iterate<T>(
    items: impl IntoIterator<Item = T>,
    callback: hsa_iterate_callback_t<T>,
    data: *mut c_void,
) -> Status {
    let callback = callback.ok_or(HSA_STATUS_ERROR_INVALID_ARGUMENT)?;
    for item in items {
        // SAFETY: `callback` is safe to call with `data`.
        from_c(unsafe { callback(item, data) })?;
    }
    Ok(())
}

fn from_c(status: hsa_status_t) -> Status {
    require(status == HSA_STATUS_SUCCESS, status)
}

/// A pointer that a client wants handed to its callback.
#[derive(Clone, Copy)]
struct UserData(*mut c_void);

// SAFETY: the pointer is only handed back, and the interface says that callbacks come on another
// thread.
unsafe impl Send for UserData {}
// SAFETY: the emulator never reads or writes through the pointer.
unsafe impl Sync for UserData {}

impl UserData {
    fn get(self) -> *mut c_void {
        self.0
    }
}
