//! Compiled objects and libraries. They are bitcode in LLVM's own wrapper format, so that
//! `llvm-dis` can read them.

use std::mem::offset_of;

use bytemuck::{Pod, Zeroable};

use super::{Binary, CONVENTIONS, Error, Kind, Seal, Unfinished, damaged};
use crate::Target;
use crate::image::ImageConvention;

const WRAPPER_MAGIC: u32 = 0x0b17_c0de;
const OWNER: [u8; 8] = *b"Ochre\0\0\0";

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct WrapperHeader {
    // The first five fields are LLVM's. It skips everything between them and `offset`, which leaves
    // room for ours.
    magic: u32,
    version: u32,
    offset: u32,
    size: u32,
    cpu_type: u32,

    owner: [u8; 8],
    seal: Seal,
    is_library: u32,
    /// The target id, padded with zeros.
    target: [u8; 32],
}

/// Wraps and seals a compiled object or a library.
pub fn seal(bitcode: &[u8], target: &Target, is_library: bool) -> Vec<u8> {
    let mut header = WrapperHeader {
        magic: WRAPPER_MAGIC,
        offset: size_of::<WrapperHeader>() as u32,
        size: bitcode.len() as u32,
        owner: OWNER,
        is_library: is_library.into(),
        ..WrapperHeader::zeroed()
    };
    let id = target.to_string();
    header.target[..id.len()].copy_from_slice(id.as_bytes());
    let mut binary = [bytemuck::bytes_of(&header), bitcode].concat();
    Seal::write(&mut binary, offset_of!(WrapperHeader, seal), CONVENTIONS);
    binary
}

pub(super) fn inspect(bytes: &[u8]) -> Result<Binary, Error> {
    let header: WrapperHeader = bytemuck::pod_read_unaligned(
        bytes.get(..size_of::<WrapperHeader>()).ok_or(damaged("it ends inside its header"))?,
    );
    // Another compiler's wrapper differs in both fields. If only one differs, this is ours and
    // damaged, and the seal says so.
    if header.owner != OWNER && header.offset as usize != size_of::<WrapperHeader>() {
        return Ok(Binary::foreign(Unfinished::Bitcode));
    }
    Seal::check(bytes, offset_of!(WrapperHeader, seal))?;
    let target =
        String::from_utf8_lossy(&header.target).trim_end_matches('\0').parse().map_err(damaged)?;
    let kind = if header.is_library == 0 { Kind::Object } else { Kind::Library };
    Ok(Binary {
        kind,
        target: Some(target),
        sealed: true,
        knows_own_arguments: false,
        images: ImageConvention::Software,
    })
}
