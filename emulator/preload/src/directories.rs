//! Lists the driver's directories, which exist on no file system.
//!
//! A listing needs a `DIR` that the C library accepts, so it opens `/` and answers `readdir` on
//! that stream with entries of its own.

use std::ffi::{c_char, c_int};
use std::fs::File;
use std::io::read_to_string;
use std::os::fd::FromRawFd;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{mem, ptr};

use libc::{DIR, dirent64};

use crate::{next, open_emulated};

struct Listing {
    stream: usize,
    entries: Vec<dirent64>,
    next: usize,
}

static LISTINGS: Mutex<Vec<Listing>> = Mutex::new(Vec::new());
/// The length of `LISTINGS`. While it is zero, reading a real directory takes no lock.
static LISTING_COUNT: AtomicUsize = AtomicUsize::new(0);

fn lock() -> MutexGuard<'static, Vec<Listing>> {
    LISTINGS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn listings() -> Option<MutexGuard<'static, Vec<Listing>>> {
    if LISTING_COUNT.load(Ordering::SeqCst) > 0 { Some(lock()) } else { None }
}

fn entry(name: &str) -> dirent64 {
    // SAFETY: the structure is plain data, so all zeros is a valid value.
    let mut entry: dirent64 = unsafe { mem::zeroed() };
    entry.d_ino = 1;
    entry.d_reclen = size_of::<dirent64>() as u16;
    for (character, byte) in entry.d_name.iter_mut().zip(name.bytes()) {
        *character = byte as c_char;
    }
    entry
}

/// # Safety
/// `path` must be a C string.
#[unsafe(no_mangle)]
unsafe extern "C" fn opendir(path: *const c_char) -> *mut DIR {
    // SAFETY: `path` is a C string, and nothing else owns the new descriptor.
    let (stream, names) = unsafe {
        let open = next!(opendir: fn(*const c_char) -> *mut DIR);
        match open_emulated(path, libc::O_DIRECTORY) {
            None => return open(path),
            Some(-1) => return ptr::null_mut(),
            Some(descriptor) => {
                (open(c"/".as_ptr()), read_to_string(File::from_raw_fd(descriptor)))
            }
        }
    };
    if !stream.is_null() {
        let entries = names.unwrap_or_default().lines().map(entry).collect();
        LISTING_COUNT.fetch_add(1, Ordering::SeqCst);
        lock().push(Listing { stream: stream as usize, entries, next: 0 });
    }
    stream
}

/// Returns `None` for a real directory's stream, and a null pointer at the end of a listing.
fn next_entry(stream: *mut DIR) -> Option<*mut dirent64> {
    let mut listings = listings()?;
    let listing = listings.iter_mut().find(|listing| listing.stream == stream as usize)?;
    listing.next += 1;
    Some(listing.entries.get_mut(listing.next - 1).map_or(ptr::null_mut(), ptr::from_mut))
}

macro_rules! readers {
    ($($name:ident)*) => {$(
        /// # Safety
        /// `stream` must be open.
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(stream: *mut DIR) -> *mut dirent64 {
            match next_entry(stream) {
                Some(entry) => entry,
                // SAFETY: `stream` is open. On 64-bit systems both functions return the same type.
                None => unsafe { next!($name: fn(*mut DIR) -> *mut dirent64)(stream) },
            }
        }
    )*};
}
readers!(readdir readdir64);

/// # Safety
/// `stream` must be open, and must not be used again.
#[unsafe(no_mangle)]
unsafe extern "C" fn closedir(stream: *mut DIR) -> c_int {
    if let Some(mut listings) = listings() {
        let closed = listings.extract_if(.., |listing| listing.stream == stream as usize).count();
        LISTING_COUNT.fetch_sub(closed, Ordering::SeqCst);
    }
    // SAFETY: `stream` is open, and even a listing's stream is one of the C library's.
    unsafe { next!(closedir: fn(*mut DIR) -> c_int)(stream) }
}
