//! Recognises program binaries.
//!
//! Ochre's own binaries carry a *seal*: the version of its conventions and a checksum of the whole
//! file. A sealed binary is known to be undamaged, and to expect Ochre's `printf` buffer and image
//! descriptors.

pub mod bitcode;
pub mod elf;
pub mod stock_libclc;
pub mod sub_groups;

use std::fmt;

use bytemuck::{Pod, Zeroable};

use crate::Target;
use crate::image::ImageConvention;

/// The version of what a kernel and the runtime agree on beyond AMD's ABI: `printf` records,
/// image descriptors, and from version 2 [hidden arguments](crate::hidden) of its own.
pub const CONVENTIONS: u32 = 2;
/// The version for machine code that the compiler did not generate, which need not read those.
pub const ASSEMBLY_CONVENTIONS: u32 = 1;
/// Added to the version, for a code object whose built-ins use texture units.
pub const USES_TEXTURE_UNITS: u32 = 1 << 16;

/// What [`inspect`] found out about a program binary.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Binary {
    pub kind: Kind,
    /// `None` for foreign IR and assembly, whose target only the compiler can read.
    pub target: Option<Target>,
    /// Whether Ochre made it.
    pub sealed: bool,
    /// Whether it is a code object whose kernels read [Ochre's own hidden
    /// arguments](crate::hidden).
    pub knows_own_arguments: bool,
    /// It says something only of a code object.
    pub images: ImageConvention,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A code object that the HSA runtime can load.
    Executable,
    /// What `clCompileProgram` made.
    Object,
    /// What `clLinkProgram` made with `-create-library`.
    Library,
    /// Something that [`Action::Finish`](crate::Action::Finish) turns into a code object.
    Unfinished(Unfinished),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unfinished {
    /// A code object that was not linked.
    Relocatable,
    Bitcode,
    IrText,
    Assembly,
}

/// Why a binary was refused, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(String);

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "the binary {}", self.0)
    }
}

impl std::error::Error for Error {}

fn refuse<T>(reason: impl Into<String>) -> Result<T, Error> {
    Err(Error(reason.into()))
}

fn damaged(detail: impl fmt::Display) -> Error {
    Error(format!("is damaged or cut short ({detail}); build the program again"))
}

impl Binary {
    fn foreign(form: Unfinished) -> Self {
        Self {
            kind: Kind::Unfinished(form),
            target: None,
            sealed: false,
            knows_own_arguments: false,
            images: ImageConvention::Amd,
        }
    }

    /// Refuses the binary if it cannot run on the device whose target id is `device`.
    pub fn check_target(&self, device: &str) -> Result<(), Error> {
        match self.target {
            Some(target) if !device.parse().is_ok_and(|device| target.runs_on(&device)) => {
                refuse(format!(
                    "is for {target}, but the device is {device}; build the program for {device}"
                ))
            }
            _ => Ok(()),
        }
    }
}

/// Says what `bytes` are, after checking their seal if they have one.
pub fn inspect(bytes: &[u8]) -> Result<Binary, Error> {
    let unfinished = |form| Ok(Binary::foreign(form));
    match bytes {
        [] => refuse("is empty"),
        [0x7f, b'E', b'L', b'F', ..] => elf::inspect(bytes),
        [0xde, 0xc0, 0x17, 0x0b, ..] => bitcode::inspect(bytes),
        [b'B', b'C', 0xc0, 0xde, ..] => unfinished(Unfinished::Bitcode),
        _ if is_spirv(bytes) => refuse("is SPIR-V; give it to clCreateProgramWithIL"),
        _ if bytes.starts_with(b"__CLANG_OFFLOAD_BUNDLE__") || bytes.starts_with(b"CCOB") => {
            refuse(
                "is an offload bundle; \
                 take this GPU's code object out with clang-offload-bundler --unbundle",
            )
        }
        _ if is_assembly(bytes) => unfinished(Unfinished::Assembly),
        _ if has_line_starting(bytes, &["define ", "target triple"]) => {
            unfinished(Unfinished::IrText)
        }
        _ => refuse(
            "is not an AMDGPU code object, LLVM bitcode, LLVM IR or assembly; \
             give OpenCL C to clCreateProgramWithSource",
        ),
    }
}

/// Whether the bytes start with SPIR-V's magic number, in either byte order.
pub fn is_spirv(bytes: &[u8]) -> bool {
    matches!(bytes, [3, 2, 0x23, 7, ..] | [7, 0x23, 2, 3, ..])
}

/// Whether the text defines a kernel in AMDGPU assembly.
pub fn is_assembly(text: &[u8]) -> bool {
    has_line_starting(text, &[".amdhsa_kernel"])
}

fn has_line_starting(text: &[u8], starts: &[&str]) -> bool {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let mut lines = text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii_start);
    lines.any(|line| starts.iter().any(|start| line.starts_with(start.as_bytes())))
}

/// Marks a binary as Ochre's. A code object holds it in a note, and bitcode in its wrapper.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Seal {
    conventions: u32,
    /// BLAKE3 of every other byte of the binary.
    checksum: [u8; 32],
}

impl Seal {
    fn checksum(binary: &[u8], offset: usize) -> [u8; 32] {
        let checksum_offset = offset + std::mem::offset_of!(Seal, checksum);
        let mut hasher = blake3::Hasher::new();
        hasher.update(&binary[..checksum_offset]).update(&binary[offset + size_of::<Seal>()..]);
        hasher.finalize().into()
    }

    fn write(binary: &mut [u8], offset: usize, conventions: u32) {
        binary[offset..][..size_of::<u32>()].copy_from_slice(&conventions.to_le_bytes());
        let seal = Self { conventions, checksum: Self::checksum(binary, offset) };
        binary[offset..][..size_of::<Seal>()].copy_from_slice(bytemuck::bytes_of(&seal));
    }

    /// Returns the version of the conventions, with its flag.
    fn check(binary: &[u8], offset: usize) -> Result<u32, Error> {
        let stored: Seal = bytemuck::pod_read_unaligned(&binary[offset..][..size_of::<Seal>()]);
        if Self::checksum(binary, offset) != stored.checksum {
            return Err(damaged("its checksum is wrong"));
        }
        if stored.conventions & !USES_TEXTURE_UNITS > CONVENTIONS {
            return refuse(
                "was made by a later version of Ochre; update Ochre, or build the program again",
            );
        }
        Ok(stored.conventions)
    }
}
