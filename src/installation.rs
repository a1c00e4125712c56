//! Finds Ochre's other libraries, relative to the code that is running.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

pub const DRIVER: &str = "libochre.so";
pub const COMPILER: &str = ochre_compiler_interface::LIBRARY_NAME;

/// The folder of `libochre.so`: beside this code, or in `../lib/ochre` from the `ochre` command.
pub fn library_folder() -> &'static Path {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        let folder =
            own_file().and_then(|file| Some(file.parent()?.to_owned())).unwrap_or_default();
        let installed = folder.with_file_name("lib").join("ochre");
        if folder.ends_with("bin") { installed } else { folder }
    });
    &FOLDER
}

pub fn library(name: &str) -> PathBuf {
    library_folder().join(name)
}

/// The shared library or program that holds this function.
fn own_file() -> Option<PathBuf> {
    let object_at = |address: usize| {
        // SAFETY: zeroes are a valid `Dl_info`, and `dladdr` only looks the address up.
        unsafe {
            let mut info: libc::Dl_info = std::mem::zeroed();
            (libc::dladdr(address as *const _, &mut info) != 0 && !info.dli_fname.is_null())
                .then_some(info)
        }
    };
    let own = object_at(own_file as *const () as usize)?;
    // SAFETY: `getauxval` has no preconditions.
    let program = object_at(unsafe { libc::getauxval(libc::AT_ENTRY) } as usize);
    if program.is_some_and(|program| program.dli_fbase == own.dli_fbase) {
        // For the program itself, `dladdr` only repeats `argv[0]`.
        return std::env::current_exe().ok();
    }
    // SAFETY: the name is a C string that lives as long as the library.
    let name = unsafe { CStr::from_ptr(own.dli_fname) };
    Path::new(OsStr::from_bytes(name.to_bytes())).canonicalize().ok()
}

/// Identifies the compiler without loading it. `None` when it is not installed.
pub fn compiler_build_id() -> Option<&'static [u8]> {
    static ID: LazyLock<Option<Vec<u8>>> =
        LazyLock::new(|| ochre_cache::build_id(&library(COMPILER)));
    ID.as_deref()
}
