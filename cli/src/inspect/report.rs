//! The facts that `ochre inspect` shows. These types are also its JSON.

use std::collections::HashMap;
use std::path::Path;

use ochre_compiler_interface::Target;
use ochre_compiler_interface::listing::{self, Listing};
use ochre_hsa::code_object;
use serde::Serialize;

use super::occupancy::Occupancy;

/// One file, for one GPU.
#[derive(Serialize)]
pub struct ProgramReport {
    pub file: String,
    pub gpu: String,
    pub kernels: Vec<KernelReport>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub assembly: Option<Vec<FunctionReport>>,
}

#[derive(Serialize)]
pub struct KernelReport {
    pub name: String,
    pub arguments: Vec<ArgumentReport>,
    pub code_bytes: u64,
    pub wave_size: u32,
    pub max_work_group_size: u32,
    pub sgprs: u32,
    pub vgprs: u32,
    pub agprs: u32,
    pub lds_bytes: u32,
    /// For each work-item.
    pub scratch_bytes: u32,
    pub sgpr_spills: u32,
    pub vgpr_spills: u32,
    pub occupancy: Occupancy,
    /// `None` for a GPU that cannot be disassembled.
    pub instructions: Option<Counts>,
}

#[derive(Serialize)]
pub struct ArgumentReport {
    pub name: Option<String>,
    #[serde(rename = "type")]
    pub type_name: Option<String>,
    pub kind: String,
    pub address_space: Option<String>,
    pub is_const: bool,
    pub offset: usize,
    pub size: usize,
}

/// Instructions in the kernel's own code, each counted once.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Counts {
    pub scalar: u32,
    pub vector: u32,
    pub memory: u32,
}

#[derive(Serialize)]
pub struct FunctionReport {
    pub name: String,
    pub instructions: Vec<InstructionReport>,
}

#[derive(Serialize)]
pub struct InstructionReport {
    pub address: u64,
    pub text: String,
    pub source: Option<SourceLine>,
}

#[derive(PartialEq, Serialize)]
pub struct SourceLine {
    pub file: String,
    pub line: u32,
    pub text: String,
}

impl ProgramReport {
    pub fn new(
        file: &Path,
        target: Target,
        kernels: &[code_object::Kernel],
        listing: &Listing,
        with_assembly: bool,
    ) -> Self {
        let functions: HashMap<_, _> =
            listing.functions.iter().map(|function| (&function.name, function)).collect();
        Self {
            file: file.display().to_string(),
            gpu: target.to_string(),
            kernels: kernels
                .iter()
                .map(|kernel| {
                    KernelReport::new(kernel, functions.get(&kernel.name).copied(), target)
                })
                .collect(),
            assembly: with_assembly.then(|| with_source(listing)),
        }
    }
}

impl KernelReport {
    fn new(kernel: &code_object::Kernel, code: Option<&listing::Function>, target: Target) -> Self {
        let declared = kernel.arguments.iter().filter(|argument| !argument.is_hidden());
        let argument = |argument: &code_object::Argument| ArgumentReport {
            name: argument.name.clone(),
            type_name: argument.type_name.clone(),
            kind: argument.kind.clone(),
            address_space: argument
                .address_space
                .clone()
                .filter(|_| !matches!(&*argument.kind, "image" | "sampler")),
            is_const: argument.is_const,
            offset: argument.offset,
            size: argument.size,
        };
        Self {
            name: kernel.name.clone(),
            arguments: declared.map(argument).collect(),
            code_bytes: code.map_or(0, |code| code.size),
            wave_size: kernel.wave_size,
            max_work_group_size: kernel.max_work_group_size,
            sgprs: kernel.sgprs,
            vgprs: kernel.vgprs,
            agprs: kernel.agprs,
            lds_bytes: kernel.group_segment_size,
            scratch_bytes: kernel.private_segment_size,
            sgpr_spills: kernel.sgpr_spills,
            vgpr_spills: kernel.vgpr_spills,
            occupancy: Occupancy::of(kernel, target),
            instructions: code.filter(|code| !code.instructions.is_empty()).map(count),
        }
    }
}

fn count(code: &listing::Function) -> Counts {
    const SCALAR_MEMORY: &[&str] =
        &["s_load", "s_store", "s_buffer", "s_atomic", "s_scratch", "s_dcache", "s_prefetch"];
    let mut counts = Counts::default();
    for listing::Instruction { text, .. } in &code.instructions {
        match text.split_once('_') {
            // Padding, and words that are no instruction.
            None | Some(("s", "code_end")) => {}
            Some(("v", _)) => counts.vector += 1,
            Some(("s", _)) if !SCALAR_MEMORY.iter().any(|start| text.starts_with(start)) => {
                counts.scalar += 1
            }
            Some(_) => counts.memory += 1,
        }
    }
    counts
}

fn with_source(listing: &Listing) -> Vec<FunctionReport> {
    // Stock Clang does not embed the source, but the file may still be on disk.
    let text_of = |file: &String, embedded: &String| {
        if embedded.is_empty() && Path::new(file).is_file() {
            String::from_utf8_lossy(&std::fs::read(file).unwrap_or_default()).into_owned()
        } else {
            embedded.clone()
        }
    };
    let lines_of =
        |text: String| text.lines().map(|line| line.trim().to_owned()).collect::<Vec<_>>();
    let files: HashMap<_, _> =
        listing.sources.iter().map(|(file, text)| (file, lines_of(text_of(file, text)))).collect();
    let source = |line: &listing::Line| {
        let text = files.get(&line.file).and_then(|lines| lines.get(line.number as usize - 1));
        SourceLine {
            file: line.file.clone(),
            line: line.number,
            text: text.cloned().unwrap_or_default(),
        }
    };
    let instruction = |instruction: &listing::Instruction| InstructionReport {
        address: instruction.address,
        text: instruction.text.clone(),
        source: instruction.line.as_ref().map(source),
    };
    let function = |function: &listing::Function| FunctionReport {
        name: function.name.clone(),
        instructions: function.instructions.iter().map(instruction).collect(),
    };
    listing.functions.iter().map(function).collect()
}
