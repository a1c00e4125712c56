//! Code objects. Ochre's own hold their seal in an ELF note.

use std::borrow::Cow;
use std::ops::Range;

use object::LittleEndian as LE;
use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader};

use super::{
    Binary, Error, Kind, Seal, USES_TEXTURE_UNITS, Unfinished, damaged, refuse, stock_libclc,
};
use crate::Target;
use crate::image::ImageConvention;

pub const NOTE_SECTION: &str = ".note.ochre";
const NOTE_OWNER: &[u8] = b"Ochre";
const NOTE_TYPE: u32 = 1;

const OS_ABI_HSA: u8 = 64;
const ABI_V3: u8 = 1;
const ABI_V4: u8 = 2;
const ABI_V5: u8 = 3;
const ABI_V6: u8 = 4;

/// The content of [`NOTE_SECTION`], for [`seal`] to fill in after linking.
pub fn blank_note() -> Vec<u8> {
    note(NOTE_OWNER, &[0; size_of::<Seal>()])
}

pub(super) fn note(owner: &[u8], content: &[u8]) -> Vec<u8> {
    let header = [owner.len() as u32 + 1, content.len() as u32, NOTE_TYPE];
    let mut note = [bytemuck::bytes_of(&header), owner, b"\0"].concat();
    note.resize(note.len().next_multiple_of(4), 0);
    note.extend(content);
    note.resize(note.len().next_multiple_of(4), 0);
    note
}

/// The bytes of an executable to give the HSA runtime.
///
/// ROCr before 6.3 refuses version 6, which for an exact target differs from 5 only in its number.
/// Version 3 differs from 4 only in its flags. Some programs overwrite those with the flags of a
/// later version, so they are written afresh.
pub fn for_loader(executable: &[u8]) -> Cow<'_, [u8]> {
    let mut bytes = Cow::Borrowed(executable);
    let Ok(mut header) = FileHeader64::<LE>::parse(executable).copied() else { return bytes };
    match (header.e_ident.abi_version, target_of(&header)) {
        (ABI_V6, _) => header.e_ident.abi_version = ABI_V5,
        (ABI_V3, Some(target)) => {
            let flags = header.e_flags(LE).0 & 0xff | target.settings_as_elf_flags();
            header.e_flags.set(LE, elf::FileFlags(flags));
            header.e_ident.abi_version = ABI_V4;
        }
        _ => return bytes,
    }
    bytes.to_mut()[..size_of_val(&header)].copy_from_slice(object::bytes_of(&header));
    bytes
}

fn target_of(header: &FileHeader64<LE>) -> Option<Target> {
    match header.e_ident.abi_version {
        ABI_V3 => Target::from_v3_elf_flags(header.e_flags(LE).0),
        _ => Target::from_elf_flags(header.e_flags(LE).0),
    }
}

/// Fills in a code object's blank note, if it has one.
pub fn seal(executable: &mut [u8], conventions: u32) {
    if let Ok(Some(offset)) = find_seal(executable) {
        Seal::write(executable, offset, conventions);
    }
}

/// The bytes of the note that holds the kernels' metadata.
pub fn metadata_range(executable: &[u8]) -> Option<Range<usize>> {
    find_note(executable, b"AMDGPU").ok()?
}

fn find_seal(bytes: &[u8]) -> object::Result<Option<usize>> {
    Ok(find_note(bytes, NOTE_OWNER)?
        .filter(|range| range.len() >= size_of::<Seal>())
        .map(|range| range.start))
}

pub(super) fn find_note(bytes: &[u8], owner: &[u8]) -> object::Result<Option<Range<usize>>> {
    for segment in FileHeader64::<LE>::parse(bytes)?.program_headers(LE, bytes)? {
        for note in segment.notes(LE, bytes)?.into_iter().flatten() {
            let note = note?;
            if note.name() == owner && !note.desc().is_empty() {
                let start = note.desc().as_ptr().addr() - bytes.as_ptr().addr();
                return Ok(Some(start..start + note.desc().len()));
            }
        }
    }
    Ok(None)
}

pub(super) fn inspect(bytes: &[u8]) -> Result<Binary, Error> {
    let seal = find_seal(bytes);
    let conventions = match seal {
        Ok(Some(offset)) => Some(Seal::check(bytes, offset)?),
        _ => None,
    };
    let knows_own_arguments = conventions.is_some_and(|version| version & !USES_TEXTURE_UNITS >= 2);
    let images = match conventions.map(|version| version & USES_TEXTURE_UNITS) {
        None => ImageConvention::Amd,
        Some(0) => ImageConvention::Software,
        Some(_) => ImageConvention::TextureUnits,
    };
    check_machine(bytes)?;
    let sealed = seal.map_err(damaged)?.is_some();
    let header = FileHeader64::<LE>::parse(bytes).map_err(damaged)?;
    check_abi(header.e_ident())?;
    let sections = header.sections(LE, bytes).map_err(damaged)?;
    let kind = match header.e_type(LE) {
        elf::ET_DYN
            if !sealed && sections.section_by_name(LE, NOTE_SECTION.as_bytes()).is_some() =>
        {
            return Err(damaged("its checksum is missing"));
        }
        elf::ET_DYN => Kind::Executable,
        elf::ET_REL => Kind::Unfinished(Unfinished::Relocatable),
        _ => {
            return refuse(
                "is neither a shared nor a relocatable object; link it with ld.lld -shared",
            );
        }
    };
    let Some(target) = target_of(header) else {
        return refuse(
            "is for a generic target or an unknown processor; \
             build it with -mcpu= this device's name",
        );
    };
    if kind == Kind::Executable && !sealed {
        stock_libclc::check(bytes, &target)?;
    }
    Ok(Binary { kind, target: Some(target), sealed, knows_own_arguments, images })
}

/// Reads `e_machine` directly, because AMD's old formats are 32-bit files that the ELF reader would
/// refuse with a less helpful message.
fn check_machine(bytes: &[u8]) -> Result<(), Error> {
    let Some(&[low, high]) = bytes.get(18..20) else {
        return Err(damaged("it ends inside its header"));
    };
    match u16::from_le_bytes([low, high]) {
        machine if machine == elf::EM_AMDGPU.0 => Ok(()),
        125 | 1001..=1100 | 0xaf5a | 0xaf5b => refuse(
            "is in the AMDOCL format of AMD's Catalyst and AMDGPU-PRO drivers; \
             build it again from its source",
        ),
        _ => refuse(
            "is an ELF file, but not for an AMD GPU; build it with --target=amdgcn-amd-amdhsa",
        ),
    }
}

fn check_abi(ident: &elf::Ident) -> Result<(), Error> {
    if ident.os_abi.0 != OS_ABI_HSA {
        return refuse(
            "is for Mesa, PAL or no runtime at all; build it with --target=amdgcn-amd-amdhsa",
        );
    }
    if !(ABI_V3..=ABI_V6).contains(&ident.abi_version) {
        let version = u32::from(ident.abi_version) + 2;
        return refuse(format!(
            "is a code object v{version}, and Ochre takes v3 to v6; \
             build it with -mcode-object-version=5"
        ));
    }
    Ok(())
}
