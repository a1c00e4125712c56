//! The report as a person reads it: a table for each kernel, with a column for each file and GPU.

use std::collections::HashSet;

use super::report::{ArgumentReport, Counts, FunctionReport, KernelReport, ProgramReport};

type Row = (&'static str, fn(&KernelReport) -> String);

const ROWS: &[Row] = &[
    ("code (bytes)", |kernel| kernel.code_bytes.to_string()),
    ("wave size", |kernel| kernel.wave_size.to_string()),
    ("largest work-group", |kernel| kernel.max_work_group_size.to_string()),
    ("SGPRs", |kernel| kernel.sgprs.to_string()),
    ("VGPRs", |kernel| match kernel.agprs {
        0 => kernel.vgprs.to_string(),
        agprs => format!("{} ({agprs} AGPRs)", kernel.vgprs),
    }),
    ("LDS (bytes)", |kernel| kernel.lds_bytes.to_string()),
    ("scratch (bytes)", |kernel| kernel.scratch_bytes.to_string()),
    ("spilled SGPRs", |kernel| kernel.sgpr_spills.to_string()),
    ("spilled VGPRs", |kernel| kernel.vgpr_spills.to_string()),
    ("occupancy (waves per SIMD)", |KernelReport { occupancy, .. }| {
        format!("{} of {}", occupancy.waves_per_simd, occupancy.most_waves_per_simd)
    }),
    ("limited by", |kernel| match &kernel.occupancy.limited_by[..] {
        [] => "nothing".into(),
        resources => resources.join(", "),
    }),
    ("scalar instructions", |kernel| counted(kernel, |counts| counts.scalar)),
    ("vector instructions", |kernel| counted(kernel, |counts| counts.vector)),
    ("memory instructions", |kernel| counted(kernel, |counts| counts.memory)),
];

fn counted(kernel: &KernelReport, pick: fn(Counts) -> u32) -> String {
    kernel.instructions.map_or("?".into(), |counts| pick(counts).to_string())
}

pub fn render(programs: &[ProgramReport]) -> String {
    let mut seen = HashSet::new();
    let kernels = programs
        .iter()
        .flat_map(|program| &program.kernels)
        .filter(|kernel| seen.insert(&kernel.name));
    let mut sections: Vec<_> = kernels.map(|kernel| table(kernel, programs)).collect();
    if sections.is_empty() {
        sections.push("There are no kernels.\n".into());
    }
    for program in programs {
        sections
            .extend(program.assembly.iter().flatten().map(|function| assembly(function, program)));
    }
    // Names and source lines come from the input file, so control characters must not reach the
    // terminal.
    sections.join("\n").replace(|c: char| c.is_control() && c != '\n' && c != '\t', "\u{fffd}")
}

fn table(kernel: &KernelReport, programs: &[ProgramReport]) -> String {
    let labels = ["", ""].into_iter().chain(ROWS.iter().map(|&(label, _)| label));
    let mut lines: Vec<_> = labels.map(|label| format!("  {label:26}")).collect();
    for program in programs {
        let version = program.kernels.iter().find(|other| other.name == kernel.name);
        let values = ROWS.iter().map(|(_, value)| version.map_or("-".into(), value));
        let cells: Vec<_> =
            [program.file.clone(), program.gpu.clone()].into_iter().chain(values).collect();
        let width = cells.iter().map(|cell| cell.chars().count()).max().unwrap_or_default();
        for (line, cell) in lines.iter_mut().zip(cells) {
            line.push_str(&format!("  {cell:>width$}"));
        }
    }
    let arguments: Vec<_> = kernel.arguments.iter().map(declaration).collect();
    format!("kernel {}({})\n{}\n", kernel.name, arguments.join(", "), lines.join("\n"))
}

fn declaration(argument: &ArgumentReport) -> String {
    let type_name =
        argument.type_name.clone().unwrap_or_else(|| format!("<{} bytes>", argument.size));
    let is_const = argument.is_const && argument.address_space.as_deref() != Some("constant");
    let words = [
        argument.address_space.as_deref(),
        is_const.then_some("const"),
        Some(&type_name),
        argument.name.as_deref(),
    ];
    words.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

fn assembly(function: &FunctionReport, program: &ProgramReport) -> String {
    let mut text = format!("{}: ; {}, {}\n", function.name, program.file, program.gpu);
    if function.instructions.is_empty() {
        text.push_str(
            "  ; LLVM cannot disassemble for this GPU. `ochre build --emit asm` shows its code.\n",
        );
    }
    let mut shown = None;
    for instruction in &function.instructions {
        if let Some(source) = instruction.source.as_ref().filter(|&source| Some(source) != shown) {
            text.push_str(&format!("  ; {}:{}: {}\n", source.file, source.line, source.text));
            shown = Some(source);
        }
        text.push_str(&format!("  {:6x}  {}\n", instruction.address, instruction.text));
    }
    text
}
