//! OpenCL C's built-in functions, as small modules of AMDGPU bitcode. This crate links no LLVM.
//!
//! Definitions are `linkonce_odr`, so linking a module copies only what is wanted. That may leave
//! new symbols undefined: other built-ins, and the control constants that
//! `opencl/include/controls.h` lists.

use std::collections::BTreeSet;

/// What programs need beyond `opencl-c-base.h`, which it follows.
pub const EXTENSION_HEADER: &str = include_str!("../opencl/include/extensions.h");

/// Every module and every symbol's name.
static DATA: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/data"));

/// An [`IndexEntry`] for each symbol, sorted by name.
static INDEX: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/index"));

/// Where a symbol's name is, and where its module is.
type IndexEntry = [DataRange; 2];

/// A start and an end in [`DATA`], each a little-endian `u32`.
type DataRange = [[u8; 4]; 2];

fn entries() -> &'static [IndexEntry] {
    INDEX.as_chunks().0.as_chunks().0.as_chunks().0
}

fn bytes(range: DataRange) -> &'static [u8] {
    let [start, end] = range.map(|offset| u32::from_le_bytes(offset) as usize);
    &DATA[start..end]
}

/// The module that defines this symbol.
pub fn find(symbol: &str) -> Option<&'static [u8]> {
    let position =
        entries().binary_search_by_key(&symbol.as_bytes(), |&[name, _]| bytes(name)).ok()?;
    Some(bytes(entries()[position][1]))
}

/// Every module, once.
pub fn modules() -> impl Iterator<Item = &'static [u8]> {
    entries().iter().map(|&[_, module]| module).collect::<BTreeSet<_>>().into_iter().map(bytes)
}
