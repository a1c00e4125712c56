//! Checks an AMDGPU code object, and reads the metadata that describes its kernels.

mod host_calls;
mod layout;

use std::fmt;

use object::elf::{EM_AMDGPU, FileHeader64, PF_W, PT_LOAD};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol, SectionKind, SymbolKind};
use serde::Deserialize;

/// The most bytes of arguments, hidden ones included, that a kernel may take.
pub const MAX_KERNARG_SIZE: usize = 128 << 10;
const MAX_KERNARG_ALIGNMENT: usize = 4096;
const MAX_WORK_GROUP_SIZE: u32 = 1024;
const MAX_METADATA_DEPTH: usize = 32;
const NT_AMDGPU_METADATA: u32 = 32;

/// Why some bytes are not a usable code object.
#[derive(Clone, Debug)]
pub struct Malformed(String);

impl fmt::Display for Malformed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the code object is damaged: {}", self.0)
    }
}

impl std::error::Error for Malformed {}

impl From<object::Error> for Malformed {
    fn from(error: object::Error) -> Self {
        Self(error.to_string())
    }
}

/// What a code object says about its program. LLVM's AMDGPUUsage defines the keys.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Metadata {
    #[serde(rename = "amdhsa.kernels")]
    pub kernels: Vec<Kernel>,
    #[serde(rename = "amdhsa.printf", default)]
    pub printf_formats: Vec<String>,
    /// Bytes in the program's writable global variables.
    #[serde(skip)]
    pub variables_size: u64,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Kernel {
    #[serde(rename = ".name")]
    pub name: String,
    /// The symbol of its descriptor.
    #[serde(rename = ".symbol")]
    pub symbol: String,
    /// `init` for a kernel that constructs the program's variables, and `fini` for one that
    /// destroys them.
    #[serde(rename = ".kind", default)]
    pub kind: Option<String>,
    /// Another compiler gives this to the kernel of a block that is enqueued.
    #[serde(rename = ".device_enqueue_symbol", default)]
    pub enqueue_symbol: Option<String>,
    /// The declared arguments, then the hidden ones.
    #[serde(rename = ".args", default)]
    pub arguments: Vec<Argument>,
    #[serde(rename = ".kernarg_segment_size")]
    pub kernarg_size: usize,
    #[serde(rename = ".kernarg_segment_align")]
    pub kernarg_alignment: usize,
    #[serde(rename = ".group_segment_fixed_size")]
    pub group_segment_size: u32,
    #[serde(rename = ".private_segment_fixed_size")]
    pub private_segment_size: u32,
    #[serde(rename = ".uses_dynamic_stack", default)]
    pub uses_dynamic_stack: bool,
    #[serde(rename = ".wavefront_size")]
    pub wave_size: u32,
    #[serde(rename = ".max_flat_workgroup_size")]
    pub max_work_group_size: u32,
    #[serde(rename = ".reqd_workgroup_size", default)]
    pub required_work_group_size: Option<[u32; 3]>,
    #[serde(rename = ".workgroup_size_hint", default)]
    pub work_group_size_hint: Option<[u32; 3]>,
    #[serde(rename = ".vec_type_hint", default)]
    pub vector_type_hint: Option<String>,
    /// 1 when partial work-groups are not allowed. Code objects before v5 do not say.
    #[serde(rename = ".uniform_work_group_size", default)]
    pub uniform_work_groups: u32,
    #[serde(rename = ".language_version", default)]
    pub language_version: Option<[u32; 2]>,
    #[serde(rename = ".sgpr_count", default)]
    pub sgprs: u32,
    #[serde(rename = ".vgpr_count", default)]
    pub vgprs: u32,
    #[serde(rename = ".agpr_count", default)]
    pub agprs: u32,
    #[serde(rename = ".sgpr_spill_count", default)]
    pub sgpr_spills: u32,
    #[serde(rename = ".vgpr_spill_count", default)]
    pub vgpr_spills: u32,
    /// Whether it needs a thread on the host to serve its requests, as HIP's `printf` does.
    #[serde(skip)]
    pub calls_host: bool,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Argument {
    #[serde(rename = ".name", default)]
    pub name: Option<String>,
    #[serde(rename = ".type_name", default)]
    pub type_name: Option<String>,
    #[serde(rename = ".offset")]
    pub offset: usize,
    #[serde(rename = ".size")]
    pub size: usize,
    /// Such as `by_value`, `global_buffer` or `hidden_grid_dims`.
    #[serde(rename = ".value_kind")]
    pub kind: String,
    #[serde(rename = ".address_space", default)]
    pub address_space: Option<String>,
    /// An image's access qualifier.
    #[serde(rename = ".access", default)]
    pub access: Option<String>,
    /// What the compiler proved that the kernel does with the memory.
    #[serde(rename = ".actual_access", default)]
    pub actual_access: Option<String>,
    #[serde(rename = ".pointee_align", default)]
    pub pointee_alignment: Option<u32>,
    #[serde(rename = ".is_const", default)]
    pub is_const: bool,
    #[serde(rename = ".is_restrict", default)]
    pub is_restrict: bool,
    #[serde(rename = ".is_volatile", default)]
    pub is_volatile: bool,
}

impl Argument {
    pub fn is_hidden(&self) -> bool {
        self.kind.starts_with("hidden_")
    }
}

/// Reads a linked code object of version 3 or later. Every offset and size in the result has been
/// checked, and so has everything that AMD's loader would follow blindly.
pub fn read(bytes: &[u8]) -> Result<Metadata, Malformed> {
    let header = FileHeader64::<LittleEndian>::parse(bytes)?;
    if header.e_machine(LittleEndian) != EM_AMDGPU {
        return Err(Malformed("it is not for an AMD GPU".into()));
    }
    layout::check(header, bytes)?;
    let mut metadata = Metadata::default();
    let mut has_data = false;
    for segment in header.program_headers(LittleEndian, bytes)? {
        has_data |=
            segment.p_type(LittleEndian) == PT_LOAD && segment.p_flags(LittleEndian).contains(PF_W);
        let Some(notes) = segment.notes(LittleEndian, bytes)? else { continue };
        for note in notes {
            let note = note?;
            // A program that was linked from several objects has a note from each.
            if note.name() == b"AMDGPU" && note.n_type(LittleEndian).0 == NT_AMDGPU_METADATA {
                let part = read_note(note.desc())?;
                metadata.kernels.extend(part.kernels);
                metadata.printf_formats.extend(part.printf_formats);
            }
        }
    }
    if has_data {
        metadata.variables_size = variables_size(&object::File::parse(bytes)?);
    }
    host_calls::mark(&mut metadata.kernels, bytes);
    Ok(metadata)
}

/// Reads and checks one metadata note, which is in MessagePack. Leaves `variables_size` at zero.
pub fn read_note(note: &[u8]) -> Result<Metadata, Malformed> {
    let mut reader = rmp_serde::Deserializer::from_read_ref(note);
    reader.set_max_depth(MAX_METADATA_DEPTH);
    let mut metadata = Metadata::deserialize(&mut reader)
        .map_err(|error| Malformed(format!("metadata: {error}")))?;
    for kernel in &mut metadata.kernels {
        // A size of all zeros means that the kernel requires none.
        if kernel.required_work_group_size == Some([0; 3]) {
            kernel.required_work_group_size = None;
        }
        kernel.kernarg_alignment = kernel.kernarg_alignment.max(1);
        check(kernel).map_err(|fault| Malformed(format!("kernel `{}` {fault}", kernel.name)))?;
    }
    Ok(metadata)
}

fn check(kernel: &Kernel) -> Result<(), String> {
    let fits =
        |argument: &Argument| argument.offset.saturating_add(argument.size) <= kernel.kernarg_size;
    let is_aligned =
        |argument: &Argument| argument.pointee_alignment.is_none_or(u32::is_power_of_two);
    if kernel.kernarg_size > MAX_KERNARG_SIZE {
        Err(format!(
            "takes {} bytes of arguments, and the limit is {MAX_KERNARG_SIZE}",
            kernel.kernarg_size
        ))
    } else if !kernel.kernarg_alignment.is_power_of_two()
        || kernel.kernarg_alignment > MAX_KERNARG_ALIGNMENT
    {
        Err(format!("aligns its arguments to {} bytes", kernel.kernarg_alignment))
    } else if !kernel.arguments.iter().all(|argument| fits(argument) && is_aligned(argument)) {
        Err("has a misplaced argument".into())
    } else if !matches!(kernel.wave_size, 32 | 64) {
        Err(format!("has waves of {} work-items", kernel.wave_size))
    } else if !(1..=MAX_WORK_GROUP_SIZE).contains(&kernel.max_work_group_size) {
        Err(format!("allows work-groups of {} work-items", kernel.max_work_group_size))
    } else if kernel.required_work_group_size.is_some_and(|size| size.contains(&0)) {
        Err("requires an empty work-group".into())
    } else {
        Ok(())
    }
}

fn variables_size(file: &object::File<'_>) -> u64 {
    let is_writable = |index| {
        file.section_by_index(index).is_ok_and(|section| {
            matches!(section.kind(), SectionKind::Data | SectionKind::UninitializedData)
        })
    };
    file.symbols()
        .filter(|symbol| {
            symbol.kind() == SymbolKind::Data && symbol.section_index().is_some_and(is_writable)
        })
        .fold(0, |total, symbol| total.saturating_add(symbol.size()))
}
