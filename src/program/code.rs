//! A kernel as one device has it, with its argument layout worked out once.

use std::ffi::CString;
use std::ops::Range;
use std::sync::Arc;

use ochre_analysis::sites::Table;
use ochre_compiler_interface::binary::sub_groups;
use ochre_compiler_interface::hidden;
use ochre_compiler_interface::image::ImageConvention;
use ochre_compiler_interface::printf::Formats;
use ochre_hsa::{Executable, code_object};

use super::twin::AnalysedCode;
use crate::device::Gpu;
use crate::error::Result;
use crate::limits;
use crate::memory::{ImageKind, Moment};

/// What the kernels of one code object share.
pub(crate) struct Loaded {
    pub executable: Executable,
    /// When the code and its variables were written to the GPU's memory.
    pub moment: Moment,
    pub formats: Formats,
    pub sub_groups: sub_groups::ByKernel,
    /// Whether the kernels read Ochre's own hidden arguments.
    pub knows_own_arguments: bool,
    pub images: ImageConvention,
    pub analysed: Option<AnalysedCode>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ImageAccess {
    Read,
    Write,
    ReadWrite,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParameterKind {
    Value,
    Buffer,
    Local,
    Image(ImageAccess),
    Sampler,
    Pipe(ImageAccess),
    Queue,
}

/// A declared argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parameter {
    pub kind: ParameterKind,
    pub size: usize,
    pub(crate) offset: usize,
    /// The one type of image that it takes, if its type name says.
    pub(crate) image_kind: Option<ImageKind>,
}

/// A hidden argument that the runtime fills. The others stay zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Hidden {
    GlobalOffset(usize),
    FullGroups(usize),
    GroupSize(usize),
    Remainder(usize),
    Dimensions,
    PrintfBuffer,
    DynamicLocalSize,
    PrivateBase,
    SharedBase,
    Queue,
}

pub struct KernelCode {
    pub gpu: &'static Gpu,
    pub metadata: code_object::Kernel,
    pub parameters: Box<[Parameter]>,
    pub required_sub_groups: sub_groups::Required,
    /// Each with its offset.
    pub(crate) hidden: Box<[(Hidden, usize)]>,
    /// The offset that Ochre's own hidden arguments count from, if the kernel has room for them.
    pub(crate) hidden_start: Option<usize>,
    /// For each parameter, whether the kernel may write to the memory that it names.
    pub(crate) may_write: Box<[bool]>,
    /// The address of its kernel descriptor, which a dispatch packet gives.
    pub(crate) object: u64,
    pub(crate) prints: bool,
    /// Whether it uses device queues or events.
    pub(crate) enqueues: bool,
    /// The kernels of its program's blocks, by their numbers. A block's own kernel has none.
    pub(crate) blocks: Arc<[Arc<KernelCode>]>,
    pub(crate) loaded: Arc<Loaded>,
}

impl KernelCode {
    pub(crate) fn new(
        gpu: &'static Gpu,
        loaded: &Arc<Loaded>,
        metadata: code_object::Kernel,
        blocks: Arc<[Arc<KernelCode>]>,
    ) -> Result<Self> {
        let object = CString::new(&*metadata.symbol)
            .ok()
            .and_then(|symbol| loaded.executable.kernel_object(&symbol).ok());
        let Some(object) = object.filter(|object| *object != 0) else {
            refuse!(
                CL_INVALID_BINARY,
                "the code object has no descriptor for kernel `{}`",
                metadata.name
            );
        };
        let hidden: Box<[_]> = metadata
            .arguments
            .iter()
            .filter_map(|argument| Some((hidden(argument)?, argument.offset)))
            .collect();
        let first = hidden.iter().find(|(hidden, _)| *hidden == Hidden::FullGroups(0));
        let has_room = |start: &usize| start + hidden::END <= metadata.kernarg_size;
        let hidden_start = first.map(|(_, offset)| *offset).filter(has_room);
        let is_only_read = |argument: &code_object::Argument| {
            // Reading from a pipe changes it.
            argument.kind != "pipe"
                && [&argument.access, &argument.actual_access]
                    .iter()
                    .any(|access| access.as_deref() == Some("read_only"))
                || argument.address_space.as_deref() == Some("constant")
        };
        Ok(Self {
            gpu,
            parameters: parameters_of(&metadata)?,
            required_sub_groups: loaded.sub_groups.get(&metadata.name).copied().unwrap_or_default(),
            may_write: declared(&metadata).map(|argument| !is_only_read(argument)).collect(),
            prints: hidden.iter().any(|(hidden, _)| *hidden == Hidden::PrintfBuffer),
            enqueues: loaded.knows_own_arguments
                && hidden_start.is_some()
                && metadata
                    .arguments
                    .iter()
                    .any(|argument| argument.kind == "hidden_default_queue"),
            blocks,
            hidden,
            hidden_start,
            object,
            loaded: loaded.clone(),
            metadata,
        })
    }

    /// `None` unless it was built with checks.
    pub(crate) fn check_table(&self) -> Option<&Table> {
        self.loaded.analysed.as_ref()?.table.as_ref()
    }

    /// Whether a launch leaves output or findings in a buffer of its own.
    pub(crate) fn reports(&self) -> bool {
        self.prints || self.check_table().is_some()
    }

    /// Under an analysis, names it in the journal and returns the addresses of its code object.
    pub(crate) fn introduce(&self) -> Option<Range<u64>> {
        Some(self.loaded.analysed.as_ref()?.introduce(&self.metadata, self.object))
    }

    /// The metadata of each declared argument.
    pub fn declared_arguments(&self) -> impl Iterator<Item = &code_object::Argument> {
        declared(&self.metadata)
    }

    /// The most work-items in a group that it was compiled for.
    pub fn max_group_size(&self) -> usize {
        self.metadata.max_work_group_size as usize
    }

    pub fn required_group_size(&self) -> Option<[usize; 3]> {
        self.metadata.required_work_group_size.map(|size| size.map(|length| length as usize))
    }

    /// Whether the last group in a dimension may be smaller. Only OpenCL C before 2.0 and an option
    /// forbid it.
    pub(crate) fn allows_partial_groups(&self) -> bool {
        self.metadata.uniform_work_groups == 0
            && self.metadata.language_version.is_none_or(|[major, _]| major >= 2)
    }

    pub fn private_segment_size(&self) -> u32 {
        let stack = if self.metadata.uses_dynamic_stack { limits::DYNAMIC_STACK_SIZE } else { 0 };
        self.metadata.private_segment_size.saturating_add(stack)
    }
}

fn declared(kernel: &code_object::Kernel) -> impl Iterator<Item = &code_object::Argument> {
    kernel.arguments.iter().filter(|argument| !argument.is_hidden())
}

pub(crate) fn parameters_of(kernel: &code_object::Kernel) -> Result<Box<[Parameter]>> {
    let parameter = |argument: &code_object::Argument| {
        let access = match argument.access.as_deref() {
            Some("write_only") => ImageAccess::Write,
            Some("read_write") => ImageAccess::ReadWrite,
            _ => ImageAccess::Read,
        };
        let kind = match (argument.kind.as_str(), argument.size) {
            ("by_value", _) => ParameterKind::Value,
            ("global_buffer", 8) => ParameterKind::Buffer,
            ("dynamic_shared_pointer", 4) => ParameterKind::Local,
            ("image", 8) => ParameterKind::Image(access),
            ("sampler", 8) => ParameterKind::Sampler,
            ("pipe", 8) => ParameterKind::Pipe(access),
            ("queue", 8) => ParameterKind::Queue,
            (kind, size) => refuse!(
                CL_INVALID_BINARY,
                "kernel `{}` takes a {kind} argument of {size} bytes, which Ochre cannot pass",
                kernel.name
            ),
        };
        let image_kind = match argument.type_name.as_deref() {
            Some("image1d_t") => Some(ImageKind::Line),
            Some("image1d_buffer_t") => Some(ImageKind::LineBuffer),
            Some("image1d_array_t") => Some(ImageKind::LineArray),
            Some("image2d_t" | "image2d_depth_t") => Some(ImageKind::Plane),
            Some("image2d_array_t" | "image2d_array_depth_t") => Some(ImageKind::PlaneArray),
            Some("image3d_t") => Some(ImageKind::Volume),
            _ => None,
        };
        Ok(Parameter { kind, size: argument.size, offset: argument.offset, image_kind })
    };
    declared(kernel).map(parameter).collect()
}

fn hidden(argument: &code_object::Argument) -> Option<Hidden> {
    let name = argument.kind.strip_prefix("hidden_")?;
    let (name, axis) = match name.rsplit_once('_') {
        Some((name, "x")) => (name, 0),
        Some((name, "y")) => (name, 1),
        Some((name, "z")) => (name, 2),
        _ => (name, 0),
    };
    Some(match (name, argument.size) {
        ("global_offset", 8) => Hidden::GlobalOffset(axis),
        ("block_count", 4) => Hidden::FullGroups(axis),
        ("group_size", 2) => Hidden::GroupSize(axis),
        ("remainder", 2) => Hidden::Remainder(axis),
        ("grid_dims", 2) => Hidden::Dimensions,
        ("printf_buffer", 8) => Hidden::PrintfBuffer,
        ("dynamic_lds_size", 4) => Hidden::DynamicLocalSize,
        ("private_base", 4) => Hidden::PrivateBase,
        ("shared_base", 4) => Hidden::SharedBase,
        ("queue_ptr", 8) => Hidden::Queue,
        _ => return None,
    })
}
