//! Lists the driver's folders, which are on no file system. Each listing borrows the stream of a
//! real folder.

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
/// Spares everybody else's folders the lock.
static LISTING_COUNT: AtomicUsize = AtomicUsize::new(0);

fn lock() -> MutexGuard<'static, Vec<Listing>> {
    LISTINGS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn listings() -> Option<MutexGuard<'static, Vec<Listing>>> {
    (LISTING_COUNT.load(Ordering::SeqCst) > 0).then(lock)
}

fn entry(name: &str) -> dirent64 {
    // SAFETY: the structure is plain data.
    let mut entry =
        dirent64 { d_ino: 1, d_reclen: size_of::<dirent64>() as u16, ..unsafe { mem::zeroed() } };
    entry.d_name.iter_mut().zip(name.bytes()).for_each(|(place, byte)| *place = byte as c_char);
    entry
}

#[unsafe(no_mangle)]
unsafe extern "C" fn opendir(path: *const c_char) -> *mut DIR {
    // SAFETY: the path is passed on as it came, and the descriptor is a new one.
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

fn next_entry(stream: *mut DIR) -> Option<*mut dirent64> {
    let mut listings = listings()?;
    let listing = listings.iter_mut().find(|listing| listing.stream == stream as usize)?;
    listing.next += 1;
    Some(listing.entries.get_mut(listing.next - 1).map_or(ptr::null_mut(), ptr::from_mut))
}

macro_rules! readers {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(stream: *mut DIR) -> *mut dirent64 {
            // SAFETY: the stream is passed on as it came. On 64-bit systems both functions return
            // the same type.
            next_entry(stream).unwrap_or_else(|| unsafe { next!($name: fn(*mut DIR) -> *mut dirent64)(stream) })
        }
    )*};
}
readers!(readdir readdir64);

#[unsafe(no_mangle)]
unsafe extern "C" fn closedir(stream: *mut DIR) -> c_int {
    if let Some(mut listings) = listings() {
        let closed = listings.extract_if(.., |listing| listing.stream == stream as usize).count();
        LISTING_COUNT.fetch_sub(closed, Ordering::SeqCst);
    }
    // SAFETY: the stream is a real one.
    unsafe { next!(closedir: fn(*mut DIR) -> c_int)(stream) }
}
