//! Reads a code object as a loader does: segments, relocations and symbols, but no metadata.

use std::ops::Range;

use object::elf::{self, FileHeader64};
use object::read::elf::{ElfFile64, FileHeader, ProgramHeader};
use object::{
    LittleEndian, Object, ObjectSymbol, ObjectSymbolTable, RelocationFlags, RelocationTarget,
    SymbolKind,
};
use ochre_hsa_abi::*;

use super::code_map::CodeMap;
use super::{Status, require};
use crate::device::Board;

const INVALID: hsa_status_t = HSA_STATUS_ERROR_INVALID_CODE_OBJECT;
const ELFOSABI_AMDGPU_HSA: u8 = 64;
/// `EI_ABIVERSION` of code objects v4 to v6.
const ABI_VERSIONS: Range<u8> = 2..5;
const MACHINE_MASK: u32 = 0xff;
const XNACK_SHIFT: u32 = 8;
const SRAMECC_SHIFT: u32 = 10;

const R_AMDGPU_ABS32_LO: u32 = 1;
const R_AMDGPU_ABS32_HI: u32 = 2;
const R_AMDGPU_ABS64: u32 = 3;
const R_AMDGPU_ABS32: u32 = 6;
const R_AMDGPU_RELATIVE64: u32 = 13;

pub struct ElfImage<'data> {
    file: ElfFile64<'data, LittleEndian>,
    /// The bytes that it takes when it is loaded.
    pub size: u64,
}

#[derive(Clone)]
pub struct Symbol {
    pub name: Vec<u8>,
    /// The distance from the start of the loaded image.
    pub offset: u64,
    pub size: u64,
}

impl<'data> ElfImage<'data> {
    pub fn parse(bytes: &'data [u8], board: &Board) -> Status<Self> {
        let file = ElfFile64::<LittleEndian>::parse(bytes).map_err(|_| INVALID)?;
        check_header(file.elf_header(), board)?;
        let ends = segments(&file)
            .map(|it| it.p_vaddr(LittleEndian).saturating_add(it.p_memsz(LittleEndian)));
        let size = ends.max().filter(|&size| size > 0).ok_or(INVALID)?;
        Ok(Self { file, size })
    }

    /// Fills zeroed memory of `self.size` bytes, which the GPU will see at `base`.
    pub fn load(&self, memory: &mut [u8], base: u64) -> Status {
        let mut write = |offset: u64, bytes: &[u8]| {
            let rest = memory.get_mut(offset as usize..).ok_or(INVALID)?;
            rest.get_mut(..bytes.len()).ok_or(INVALID)?.copy_from_slice(bytes);
            Ok(())
        };
        for segment in segments(&self.file) {
            write(
                segment.p_vaddr(LittleEndian),
                segment.data(LittleEndian, self.file.data()).map_err(|()| INVALID)?,
            )?;
        }
        for (offset, relocation) in self.file.dynamic_relocations().into_iter().flatten() {
            let value = self
                .target(relocation.target(), base)?
                .wrapping_add_signed(relocation.addend())
                .to_le_bytes();
            let RelocationFlags::Elf { r_type } = relocation.flags() else { return Err(INVALID) };
            match r_type.0 {
                R_AMDGPU_ABS32_LO | R_AMDGPU_ABS32 => write(offset, &value[..4]),
                R_AMDGPU_ABS32_HI => write(offset, &value[4..]),
                R_AMDGPU_ABS64 | R_AMDGPU_RELATIVE64 => write(offset, &value),
                _ => Err(INVALID),
            }?;
        }
        Ok(())
    }

    fn target(&self, target: RelocationTarget, base: u64) -> Status<u64> {
        let RelocationTarget::Symbol(index) = target else { return Ok(base) };
        let symbol = self
            .file
            .dynamic_symbol_table()
            .and_then(|table| table.symbol_by_index(index).ok())
            .ok_or(INVALID)?;
        require(!symbol.is_undefined(), HSA_STATUS_ERROR_VARIABLE_UNDEFINED)?;
        Ok(base.wrapping_add(symbol.address()))
    }

    /// The symbols that a client can look up: kernel descriptors and variables.
    pub fn exports(&self) -> Vec<Symbol> {
        self.defined(self.file.dynamic_symbols(), SymbolKind::Data)
    }

    pub fn code_map(&self) -> CodeMap {
        let mut symbols =
            self.defined(self.file.symbols().chain(self.file.dynamic_symbols()), SymbolKind::Text);
        symbols.extend(self.exports());
        CodeMap {
            symbols,
            debug_file: self.file.section_by_name(".debug_line").map(|_| self.file.data().into()),
        }
    }

    fn defined(
        &self,
        symbols: impl Iterator<Item = impl ObjectSymbol<'data>>,
        kind: SymbolKind,
    ) -> Vec<Symbol> {
        let is_inside = |offset: u64, size: u64| offset.saturating_add(size) <= self.size;
        let wanted = symbols.filter(|it| {
            it.is_definition() && it.kind() == kind && is_inside(it.address(), it.size())
        });
        wanted
            .filter_map(|it| {
                Some(Symbol {
                    name: it.name_bytes().ok()?.into(),
                    offset: it.address(),
                    size: it.size(),
                })
            })
            .collect()
    }
}

fn segments<'a>(
    file: &'a ElfFile64<LittleEndian>,
) -> impl Iterator<Item = &'a elf::ProgramHeader64<LittleEndian>> {
    file.elf_program_headers().iter().filter(|segment| segment.p_type(LittleEndian) == elf::PT_LOAD)
}

fn check_header(header: &FileHeader64<LittleEndian>, board: &Board) -> Status {
    let is_loadable = header.e_machine(LittleEndian) == elf::EM_AMDGPU
        && header.e_type(LittleEndian) == elf::ET_DYN
        && header.e_ident.os_abi.0 == ELFOSABI_AMDGPU_HSA
        && ABI_VERSIONS.contains(&header.e_ident.abi_version);
    require(is_loadable, INVALID)?;
    let flags = header.e_flags(LittleEndian).0;
    // The two bits of a feature mean: 0 unsupported, 1 any setting, 2 off, 3 on.
    let suits = |shift: u32, setting: Option<bool>| match flags >> shift & 3 {
        0 | 1 => true,
        wanted => setting == Some(wanted == 3),
    };
    let is_compatible = flags & MACHINE_MASK == board.processor.elf_machine
        && suits(XNACK_SHIFT, board.xnack())
        && suits(SRAMECC_SHIFT, board.sramecc());
    require(is_compatible, HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS)
}
