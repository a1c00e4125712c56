//! Measures the machine code that a real GPU would be given for the benchmark's kernels. It
//! compares Ochre's code with that of AMD's compiler, and with what Ochre makes from SPIR-V.

use clap::ValueEnum;
use ochre_conformance::spirv::{Producer, built_only_spirv};
use ochre_conformance::table::markdown;
use ochre_conformance::workloads::kernels::KERNELS;
use ochre_conformance::{Result, Rig};
use ochre_hsa::code_object;

use crate::Options;
use crate::contender::Contender;

pub const NAME: &str = "code";
pub const SPIRV: &str = "spirv";
/// The emulator reports every dispatch on stderr. This mark sets the kernel's launch apart from the
/// driver's own fills and copies.
const MARK: &str = "[launch]";

struct Figures {
    instructions: u64,
    vgprs: u32,
    spills: u32,
}

/// Runs in a contender's process. Prints the kernel's registers and spills, and launches it once
/// between two marks.
pub fn examine(rig: &Rig, source: &str, launch: &dyn Fn() -> Result<()>) {
    let binaries = rig.program(source, "").binaries().expect("getting the program's binary");
    let kernel = &code_object::read(&binaries[0]).expect("reading the code object").kernels[0];
    println!("{} {}", kernel.vgprs, kernel.vgpr_spills + kernel.sgpr_spills);
    rig.queue.finish().expect("finishing the set-up");
    eprintln!("{MARK}");
    launch().expect("launching");
    eprintln!("{MARK}");
}

fn parse(stdout: &str, stderr: &str) -> Option<Figures> {
    let (vgprs, spills) = stdout.lines().next()?.split_once(' ')?;
    let instructions =
        stderr.split(MARK).nth(1)?.split_once(" wave instructions")?.0.rsplit(' ').next()?;
    Some(Figures {
        instructions: instructions.parse().ok()?,
        vgprs: vgprs.parse().ok()?,
        spills: spills.parse().ok()?,
    })
}

fn figures(
    options: &Options,
    contender: Contender,
    producer: Option<Producer>,
    kernel: &str,
) -> std::result::Result<Figures, String> {
    let mut command =
        contender.command(options, &std::env::current_exe().map_err(|error| error.to_string())?)?;
    command.args(["--measure", kernel, NAME]).env("OCHRE_COUNT", "1");
    if let Some(producer) = producer {
        producer.preload_into(&mut command);
    }
    let output = command
        .output()
        .map_err(|error| format!("cannot start {:?}: {error}", command.get_program()))?;
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    let figures = parse(&stdout, &stderr)
        .filter(|_| output.status.success() && (producer.is_none() || built_only_spirv(&stderr)));
    figures.ok_or_else(|| {
        format!("{kernel} failed on {}: {}\n{stderr}", contender.title(), output.status)
    })
}

/// Each ratio is AMD's figure over Ochre's, so that above 1 Ochre needs less.
pub fn table(options: &Options) -> std::result::Result<String, String> {
    let titles = [
        NAME,
        "Instructions",
        "AMD's",
        "Against AMD",
        "VGPRs",
        "AMD's",
        "Against AMD",
        "Spills",
        "AMD's",
    ];
    let mut lines = vec![titles.map(String::from).to_vec()];
    let mut logarithms = [0.0; 2];
    let times = |ratio: f64| format!("{ratio:.2}×");
    for name in KERNELS.iter().map(|kernel| kernel.name) {
        let ours = figures(options, Contender::OchreRocr, None, name)?;
        let theirs = figures(options, Contender::Amd, None, name)?;
        let mut line = vec![name.to_owned()];
        let pairs =
            [[ours.instructions, theirs.instructions], [ours.vgprs, theirs.vgprs].map(u64::from)];
        for ([ours, theirs], sum) in pairs.into_iter().zip(&mut logarithms) {
            let ratio = theirs as f64 / ours as f64;
            *sum += ratio.ln();
            line.extend([ours.to_string(), theirs.to_string(), times(ratio)]);
        }
        line.extend([ours.spills, theirs.spills].map(|count| count.to_string()));
        lines.push(line);
    }
    let [instructions, vgprs] = logarithms.map(|sum| times((sum / KERNELS.len() as f64).exp()));
    lines.push(
        ["geometric mean", "", "", &instructions, "", "", &vgprs, "", ""].map(String::from).into(),
    );
    Ok(markdown(&lines))
}

/// Each ratio is the instructions executed from a producer's SPIR-V over those from source.
pub fn spirv_table(options: &Options) -> std::result::Result<String, String> {
    let producers = Producer::value_variants();
    let titles = [SPIRV.into(), "From source".into()]
        .into_iter()
        .chain(producers.iter().map(|it| it.name()));
    let mut lines = vec![titles.collect::<Vec<_>>()];
    for name in KERNELS.iter().map(|kernel| kernel.name) {
        let count =
            |producer| figures(options, Contender::Ochre, producer, name).map(|it| it.instructions);
        let from_source = count(None)?;
        let mut line = vec![name.to_owned(), from_source.to_string()];
        for &producer in producers {
            line.push(format!("{:.3}×", count(Some(producer))? as f64 / from_source as f64));
        }
        lines.push(line);
    }
    Ok(markdown(&lines))
}
