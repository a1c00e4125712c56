//! Identifies a library without loading it, so that a key can cover the code that made an entry.

use std::fs::File;
use std::path::Path;

use object::LittleEndian;
use object::elf::{ELF_NOTE_GNU, FileHeader64, NT_GNU_BUILD_ID};
use object::read::elf::{FileHeader, ProgramHeader};

/// Reads only the program headers and notes. Parsing the whole file would read megabytes of
/// symbols.
pub fn build_id(library: &Path) -> Option<Vec<u8>> {
    let file = &object::ReadCache::new(File::open(library).ok()?);
    let segments =
        FileHeader64::<LittleEndian>::parse(file).ok()?.program_headers(LittleEndian, file).ok()?;
    let mut notes = segments
        .iter()
        .filter_map(|segment| segment.notes(LittleEndian, file).ok()?)
        .flatten()
        .map_while(Result::ok);
    let note = notes
        .find(|note| note.name() == ELF_NOTE_GNU && note.n_type(LittleEndian) == NT_GNU_BUILD_ID)?;
    Some(note.desc().to_vec())
}
