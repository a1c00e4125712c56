//! The disk cache. The driver keeps compiled programs in it, and the emulator keeps host code. It
//! knows nothing about either.

mod build_id;
mod folder;

use std::env::var_os;
use std::path::PathBuf;

pub use build_id::build_id;
pub use folder::{Folder, Key};

/// `OCHRE_CACHE_DIR`, or its default. `None` when the cache is off.
pub fn root() -> Option<PathBuf> {
    match var_os("OCHRE_CACHE_DIR").filter(|value| !value.is_empty()) {
        Some(off) if off == "off" => None,
        Some(folder) => std::path::absolute(folder).ok(),
        None => Some(user_cache_folder()?.join("ochre")),
    }
}

fn user_cache_folder() -> Option<PathBuf> {
    let chosen = var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    chosen.or_else(|| Some(std::env::home_dir()?.join(".cache")))
}
