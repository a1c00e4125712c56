//! The symbols and line table of loaded code. They are used only in the messages of faults.

use gimli::{Dwarf, EndianSlice, LineRow, SectionId, Unit};
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection};

use super::image::Symbol;

type Bytes<'a> = EndianSlice<'a, gimli::LittleEndian>;

pub struct CodeMap {
    pub symbols: Vec<Symbol>,
    /// The whole code object, if it has a line table.
    pub debug_file: Option<Vec<u8>>,
}

impl CodeMap {
    pub fn describe(&self, offset: u64) -> Option<String> {
        let symbol =
            self.symbols.iter().find(|symbol| offset.wrapping_sub(symbol.offset) < symbol.size)?;
        if let Some(kernel) = symbol.name.strip_suffix(b".kd") {
            return Some(format!("in {}", kernel.escape_ascii()));
        }
        let line = self.source_line(offset).map_or(String::new(), |line| format!(" at {line}"));
        Some(format!("in {}+{:#x}{line}", symbol.name.escape_ascii(), offset - symbol.offset))
    }

    fn source_line(&self, offset: u64) -> Option<String> {
        let file = ElfFile64::<LittleEndian>::parse(self.debug_file.as_deref()?).ok()?;
        let section = |id: SectionId| {
            let bytes =
                file.section_by_name(id.name()).map_or(Ok(&[][..]), |section| section.data());
            bytes.map(|bytes| Bytes::new(bytes, gimli::LittleEndian))
        };
        let dwarf = Dwarf::load(section).ok()?;
        let mut headers = dwarf.units();
        let mut units = std::iter::from_fn(|| dwarf.unit(headers.next().ok()??).ok());
        units.find_map(|unit| line_in_unit(&dwarf, &unit, offset))
    }
}

fn line_in_unit(dwarf: &Dwarf<Bytes>, unit: &Unit<Bytes>, offset: u64) -> Option<String> {
    let (mut rows, mut previous) = (unit.line_program.clone()?.rows(), None::<LineRow>);
    while let Some((header, row)) = rows.next_row().ok()? {
        if let Some(found) =
            previous.filter(|previous| (previous.address()..row.address()).contains(&offset))
        {
            let name = dwarf.attr_string(unit, found.file(header)?.path_name()).ok()?;
            return Some(format!("{}:{}", name.to_string_lossy().escape_debug(), found.line()?));
        }
        previous = Some(*row).filter(|row| !row.end_sequence());
    }
    None
}
