//! What the dynamic loader knows about where libraries are.

use std::ffi::{CStr, CString, OsStr, c_char, c_uint, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::ptr;

/// The head of the C library's `link_map`.
#[repr(C)]
struct LinkMap {
    base: usize,
    path: *const c_char,
}

/// `Dl_serpath`. `Dl_serinfo` is a head of the same layout, followed by these and by their text.
#[repr(C)]
#[derive(Clone, Copy, Default)]
struct SearchEntry {
    /// The folder's name or, in the head, the size of the whole.
    name_or_size: usize,
    /// Unused flags or, in the head, the number of folders.
    count: c_uint,
}

/// The file of a library that is in this process already, by its path or its soname.
pub fn loaded_file(library: &OsStr) -> Option<PathBuf> {
    let name = CString::new(library.as_bytes()).ok()?;
    // SAFETY: nothing is loaded. The map and its path are read before the handle is closed.
    unsafe {
        let handle = libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        if handle.is_null() {
            return None;
        }
        let mut map: *const LinkMap = ptr::null();
        let found = libc::dlinfo(handle, libc::RTLD_DI_LINKMAP, (&raw mut map).cast()) == 0;
        let file = found.then(|| path_at((*map).path));
        libc::dlclose(handle);
        file
    }
}

/// The folders that the loader searches, in order, apart from those that only its cache names.
pub fn search_path() -> Vec<PathBuf> {
    // SAFETY: the handle is the program's own, which is never unloaded. The first request gives
    // the room that the second needs, and the second points at names within that room.
    unsafe {
        let program = libc::dlopen(ptr::null(), libc::RTLD_LAZY);
        let ask = |request, place: *mut SearchEntry| {
            !program.is_null() && libc::dlinfo(program, request, place.cast::<c_void>()) == 0
        };
        let mut head = SearchEntry::default();
        if !ask(libc::RTLD_DI_SERINFOSIZE, &mut head) {
            return Vec::new();
        }
        let mut room = vec![head; 1 + head.name_or_size.div_ceil(size_of::<SearchEntry>())];
        if !ask(libc::RTLD_DI_SERINFO, room.as_mut_ptr()) {
            return Vec::new();
        }
        let folders = &room[1..][..head.count as usize];
        folders.iter().map(|folder| path_at(folder.name_or_size as *const c_char)).collect()
    }
}

/// # Safety
/// `text` must be a C string.
unsafe fn path_at(text: *const c_char) -> PathBuf {
    // SAFETY: it is a C string.
    OsStr::from_bytes(unsafe { CStr::from_ptr(text) }.to_bytes()).into()
}
