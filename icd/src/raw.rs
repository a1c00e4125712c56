//! Reads and writes what applications pass by pointer.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::NonNull;

use ochre_runtime::error::Result;
use ochre_runtime::memory::HostSpan;

/// A list that may be left out, with a count of 0 and a null pointer. `None` if only one of the two
/// says so.
///
/// # Safety
/// `items` is null or has `count` entries, which stay as they are for `'a`.
pub unsafe fn optional_list<'a, T>(count: u32, items: *const T) -> Option<&'a [T]> {
    match (count, items.is_null()) {
        (0, true) => Some(&[]),
        (0, false) | (_, true) => None,
        // SAFETY: `items` is not null, and so has `count` entries.
        _ => Some(unsafe { std::slice::from_raw_parts(items, count as usize) }),
    }
}

/// A list that must have at least one item.
///
/// # Safety
/// As for [`optional_list`].
pub unsafe fn list<'a, T>(count: u32, items: *const T, what: &str) -> Result<&'a [T]> {
    // SAFETY: `items` is null or has `count` entries.
    let items = unsafe { optional_list(count, items) }.filter(|items| !items.is_empty());
    items.ok_or_else(|| error!(CL_INVALID_VALUE, "the list of {what} is null or empty"))
}

/// # Safety
/// `start` is null or has `size` bytes, which stay as they are for `'a`.
pub unsafe fn bytes<'a>(start: *const c_void, size: usize, what: &str) -> Result<&'a [u8]> {
    ensure!(!start.is_null(), CL_INVALID_VALUE, "{what} is null");
    ensure!(size <= isize::MAX as usize, CL_INVALID_VALUE, "{what} cannot have {size} bytes");
    // SAFETY: `start` is not null, and so has `size` bytes.
    Ok(unsafe { std::slice::from_raw_parts(start.cast(), size) })
}

/// Memory that the application leaves with us for as long as the call's specification says.
///
/// # Safety
/// `start` is null or has `size` bytes, for as long as the span is used.
pub unsafe fn span(start: *const c_void, size: usize) -> Result<HostSpan<'static>> {
    let Some(start) = NonNull::new(start.cast_mut().cast()) else {
        refuse!(CL_INVALID_VALUE, "the host pointer is null")
    };
    // SAFETY: the bytes outlast every use of the span, and they are the application's, not Rust's.
    Ok(unsafe { HostSpan::new(start, size) })
}

/// # Safety
/// `text` is null or a C string, which stays as it is for `'a`.
pub unsafe fn text<'a>(text: *const c_char) -> Option<&'a [u8]> {
    // SAFETY: `text` is not null, and so is a C string.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_bytes())
}

/// # Safety
/// `values` is null or has three values.
pub unsafe fn triple(values: *const usize, what: &str) -> Result<[usize; 3]> {
    ensure!(!values.is_null(), CL_INVALID_VALUE, "{what} is null");
    // SAFETY: `values` is not null, and so has three values.
    Ok(unsafe { values.cast::<[usize; 3]>().read_unaligned() })
}

/// Stores a result if the application asked for it.
///
/// # Safety
/// `place` is null or has room for a value.
pub unsafe fn give<T>(place: *mut T, value: T) {
    if !place.is_null() {
        // SAFETY: `place` is not null, and so has room.
        unsafe { place.write_unaligned(value) }
    }
}

/// Stores as many of the items as the application has room for, and their full count, each if it
/// asked.
///
/// # Safety
/// `list` is null or has `room` entries, and `count` is null or has room for a value.
pub unsafe fn give_list<T: Copy>(items: &[T], room: u32, list: *mut T, count: *mut u32) {
    // SAFETY: no more than `room` entries are written, and nothing through a null pointer.
    unsafe {
        if !list.is_null() {
            list.copy_from_nonoverlapping(items.as_ptr(), items.len().min(room as usize));
        }
        give(count, items.len() as u32);
    }
}

/// A list of names and values that ends with a 0, as the application gave it. It is empty if that
/// was null.
#[derive(Default)]
pub struct Properties(pub Vec<u64>);

impl Properties {
    /// # Safety
    /// `next` is null, or points to pairs of a name and a value up to a name of 0.
    pub unsafe fn read(mut next: *const u64) -> Self {
        let mut words = Vec::new();
        // SAFETY: reading stops at the name of 0, and every other name has a value.
        unsafe {
            while let Some(&name) = next.as_ref() {
                words.push(name);
                if name == 0 {
                    break;
                }
                words.push(*next.add(1));
                next = next.add(2);
            }
        }
        Self(words)
    }

    /// The value of each of the names. Fails with `code` if another name appears, or one does
    /// twice.
    pub fn values<const N: usize>(&self, names: [u32; N], code: i32) -> Result<[Option<u64>; N]> {
        let mut values = [None; N];
        for pair in self.0.chunks_exact(2) {
            let fault = match names.iter().position(|name| u64::from(*name) == pair[0]) {
                Some(index) if values[index].replace(pair[1]).is_none() => continue,
                Some(_) => "is given twice",
                None => "is not supported",
            };
            return Err(ochre_runtime::error::Error {
                code,
                message: format!("property {:#x} {fault}", pair[0]),
            });
        }
        Ok(values)
    }
}

/// A pointer that is only ever handed back to the application, perhaps on another thread.
#[derive(Clone, Copy)]
pub struct Opaque(usize);

impl Opaque {
    pub fn new(pointer: *mut c_void) -> Self {
        Self(pointer.expose_provenance())
    }

    pub fn get(self) -> *mut c_void {
        pointer(self.0)
    }
}

pub fn pointer(address: usize) -> *mut c_void {
    std::ptr::with_exposed_provenance_mut(address)
}
