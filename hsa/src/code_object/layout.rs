//! Checks the parts of an ELF file that AMD's loader trusts. Given a damaged one, the loader would
//! abort the process or write out of bounds.

use std::ops::Range;

use object::elf::{self, FileHeader64, SectionHeader64};
use object::read::elf::{
    FileHeader, NoteIterator, ProgramHeader, Rela, SectionHeader, SectionTable, Sym, SymbolTable,
};
use object::{LittleEndian as LE, SectionIndex, SymbolIndex};

use super::Malformed;

type ElfHeader = FileHeader64<LE>;

const KERNEL_DESCRIPTOR_SIZE: u64 = 64;
/// `R_AMDGPU_ABS64` and `R_AMDGPU_RELATIVE64`.
const WIDE_RELOCATIONS: [u32; 2] = [3, 13];

fn require(holds: bool, fault: &str) -> Result<(), Malformed> {
    if holds { Ok(()) } else { Err(Malformed(fault.into())) }
}

/// Whether `size` bytes from `start` all lie in `range`.
fn contains(range: &Range<u64>, start: u64, size: u64) -> bool {
    range.contains(&start) && size <= range.end - start
}

pub fn check(header: &ElfHeader, bytes: &[u8]) -> Result<(), Malformed> {
    let (loaded, sections) = (loaded_range(header, bytes)?, header.sections(LE, bytes)?);
    let has = |kind| sections.iter().any(|section| section.sh_type(LE) == kind);
    require(has(elf::SHT_NOTE), "it has no section of notes")?;
    require(
        has(elf::SHT_SYMTAB) && has(elf::SHT_DYNSYM),
        "it lacks a table of symbols; do not strip it",
    )?;
    let names = sections.section(SectionIndex(header.e_shstrndx(LE).0.into()))?;
    let is_listed =
        names.sh_type(LE) == elf::SHT_STRTAB && usize::from(header.e_shnum(LE)) == sections.len();
    require(is_listed, "its header miscounts its sections")?;
    let file = ElfFile { bytes, loaded, sections };
    for (index, section) in file.sections.enumerate() {
        let data = section.data(LE, bytes)?;
        file.sections.section_name(LE, section)?;
        require(section.sh_offset(LE) <= bytes.len() as u64, "a section lies outside the file")?;
        require(
            (section.sh_type(LE) == elf::SHT_NULL) == (index.0 == 0),
            "a section has the wrong type",
        )?;
        require(
            (section.sh_link(LE) as usize) < file.sections.len(),
            "a section is linked to a missing one",
        )?;
        match section.sh_type(LE) {
            elf::SHT_STRTAB => require(data.ends_with(&[0]), "a table of names has no end")?,
            elf::SHT_NOTE => {
                for note in NoteIterator::<ElfHeader>::new(LE, 4, data)? {
                    note?;
                }
            }
            elf::SHT_SYMTAB | elf::SHT_DYNSYM => file.check_symbols(index)?,
            elf::SHT_RELA => file.check_relocations(section)?,
            _ => {}
        }
    }
    Ok(())
}

/// The addresses that the loader allocates, from the start of the first segment to the end of the
/// last.
fn loaded_range(header: &ElfHeader, bytes: &[u8]) -> Result<Range<u64>, Malformed> {
    let mut loaded: Option<Range<u64>> = None;
    for segment in header.program_headers(LE, bytes)? {
        require(segment.data(LE, bytes).is_ok(), "a segment lies outside the file")?;
        if segment.p_type(LE) == elf::PT_LOAD {
            let (start, size) = (segment.p_vaddr(LE), segment.p_memsz(LE));
            let loaded = loaded.get_or_insert(start..start);
            let fits = segment.p_filesz(LE) <= size && start.checked_add(size).is_some();
            require(fits && start >= loaded.end, "its segments overlap")?;
            loaded.end = start + size;
        }
    }
    loaded.ok_or_else(|| Malformed("it has no segment to load".into()))
}

struct ElfFile<'a> {
    bytes: &'a [u8],
    loaded: Range<u64>,
    sections: SectionTable<'a, ElfHeader>,
}

impl<'a> ElfFile<'a> {
    fn symbols(&self, table: SectionIndex) -> Result<SymbolTable<'a, ElfHeader>, Malformed> {
        Ok(self.sections.symbol_table_by_index(LE, self.bytes, table)?)
    }

    fn check_symbols(&self, table: SectionIndex) -> Result<(), Malformed> {
        let symbols = self.symbols(table)?;
        for (index, symbol) in symbols.enumerate() {
            let name = symbols.symbol_name(LE, symbol)?;
            require(
                symbol.st_type().0 != elf::STT_LOOS,
                "it has a kernel in the format of version 2",
            )?;
            if ![elf::STT_OBJECT, elf::STT_COMMON].contains(&symbol.st_type()) {
                continue;
            }
            let undefined =
                || Malformed(format!("`{}` is not defined", String::from_utf8_lossy(name)));
            let section = symbols.symbol_section(LE, symbol, index)?;
            let section = self.sections.section(section.ok_or_else(undefined)?)?;
            let (address, start) = (symbol.st_value(LE), section.sh_addr(LE));
            let extent = start..start.saturating_add(section.sh_size(LE));
            let is_whole = !name.ends_with(b".kd")
                || (section.sh_type(LE) == elf::SHT_PROGBITS
                    && contains(&extent, address, KERNEL_DESCRIPTOR_SIZE));
            require(
                self.loaded.contains(&address) && is_whole,
                "a symbol lies outside its section",
            )?;
        }
        Ok(())
    }

    fn check_relocations(&self, section: &SectionHeader64<LE>) -> Result<(), Malformed> {
        let Some((relocations, table)) = section.rela(LE, self.bytes)? else { return Ok(()) };
        let (symbols, target) = (self.symbols(table)?, section.sh_info(LE) as usize);
        require(target < self.sections.len(), "relocations apply to a missing section")?;
        // Relocations that name a section are left over from the link, and the loader skips them.
        if target != 0 {
            return Ok(());
        }
        for relocation in relocations {
            let is_placed = match relocation.r_sym(LE, false) as usize {
                0 => true,
                index => {
                    let symbol = symbols.symbol(SymbolIndex(index))?;
                    symbol.st_type() == elf::STT_NOTYPE
                        || self.loaded.contains(&symbol.st_value(LE))
                }
            };
            let size =
                if WIDE_RELOCATIONS.contains(&relocation.r_type(LE, false).0) { 8 } else { 4 };
            let is_inside =
                self.loaded.start == 0 && contains(&self.loaded, relocation.r_offset(LE), size);
            require(is_placed && is_inside, "a relocation lies outside the segments")?;
        }
        Ok(())
    }
}
