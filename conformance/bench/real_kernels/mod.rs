//! Compares the code that Ochre and AMD's OpenCL 7 make of darktable's and hashcat's kernels.

mod probe;
mod programs;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use ochre_conformance::child::output_within;
use ochre_conformance::stage::{Peers, Stage};
use ochre_conformance::table::markdown;
use serde::Deserialize;

use crate::Options;
use crate::launches::{self, Counter};
use crate::rocm7::{self, DRIVERS, Driver, mean};
use programs::RealProgram;

pub const NAME: &str = "real-kernels";
/// A kernel is listed if it executes more than this many times AMD's instructions.
const LISTED_ABOVE: f64 = 1.3;
/// Made-up arguments can keep a kernel from ending.
const TIME_LIMIT: Duration = Duration::from_secs(120);

/// The part of `ochre inspect --json` that matters here.
#[derive(Deserialize)]
struct Inspection {
    kernels: Vec<KernelFigures>,
}

#[derive(Deserialize)]
struct KernelFigures {
    name: String,
    vgprs: u32,
    scratch_bytes: u32,
    occupancy: Occupancy,
    /// `None` if it faulted on its made-up arguments.
    #[serde(skip)]
    instructions: Option<u64>,
}

#[derive(Deserialize)]
struct Occupancy {
    waves_per_simd: u32,
}

struct ProgramFigures {
    build_seconds: f64,
    kernels: Vec<KernelFigures>,
}

/// One kernel on Ochre and on AMD's driver.
struct Pair([KernelFigures; 2]);

impl Pair {
    fn instruction_ratio(&self) -> Option<f64> {
        Some(self.0[0].instructions? as f64 / self.0[1].instructions? as f64)
    }

    fn waves(&self) -> [u32; 2] {
        self.0.each_ref().map(|kernel| kernel.occupancy.waves_per_simd)
    }

    fn scratch(&self) -> [u32; 2] {
        self.0.each_ref().map(|kernel| kernel.scratch_bytes)
    }
}

/// Whether a word of the filter asks for some of these programs.
pub fn is_named(word: &str) -> bool {
    word == NAME || word.starts_with("darktable/") || word.starts_with("hashcat/")
}

/// Runs in a driver's process. The filter holds the program, its binary, and how many of its
/// kernels to skip.
pub fn probe_here(options: &Options) -> Result<(), String> {
    let (Some(peers), [name, binary, skipped]) = (&options.peers, &options.filter[..]) else {
        return Err("a probe takes --peers DIR PROGRAM BINARY SKIPPED".into());
    };
    let programs = programs::all(&Peers::new(peers).kernels())?;
    let program = programs.iter().find(|it| it.name == *name).ok_or("there is no such program")?;
    let skipped = skipped.parse().map_err(|_| "SKIPPED is no number")?;
    probe::run(program, binary.as_ref(), skipped).map_err(|error| error.to_string())
}

fn measure(
    options: &Options,
    peers: &Peers,
    counter: &Counter,
    driver: Driver,
    program: &RealProgram,
) -> Result<ProgramFigures, String> {
    let folder = tempfile::tempdir().map_err(|error| error.to_string())?;
    let binary = folder.path().join("program");
    let (mut build_seconds, mut counts, mut skipped) = (None, BTreeMap::new(), 0);
    // A kernel that faults takes its process with it, and the next process starts after it.
    loop {
        let mut command = driver.measure(options, peers, options.gpu.as_deref(), NAME)?;
        command.arg("--peers").args(&options.peers).arg(&program.name).arg(&binary);
        command.arg(skipped.to_string()).env("OCHRE_CACHE_DIR", "off");
        counter.attach(&mut command);
        let (status, output) =
            output_within(command.env("XDG_CACHE_HOME", folder.path()), TIME_LIMIT);
        build_seconds = build_seconds.or(output.stdout.trim().parse::<f64>().ok());
        if build_seconds.is_none() {
            return Err(format!(
                "{} does not build on {driver:?}:\n{}",
                program.name, output.stderr
            ));
        }
        let launches: Vec<_> = launches::in_order(&output.stderr).collect();
        skipped += launches.len();
        if launches.is_empty() {
            break;
        }
        counts.extend(launches.into_iter().map(|(name, count)| (name.to_owned(), count)));
        if status.is_some_and(|status| status.success()) {
            break;
        }
    }
    let mut kernels = inspect(options, &binary)?;
    for kernel in &mut kernels {
        kernel.instructions = counts.get(&kernel.name).copied().flatten();
    }
    kernels.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(ProgramFigures { build_seconds: build_seconds.unwrap_or_default(), kernels })
}

fn inspect(options: &Options, binary: &Path) -> Result<Vec<KernelFigures>, String> {
    let mut command = Stage::new(&options.stage).ochre();
    let output = command.args(["inspect", "--json"]).arg(binary).output();
    let output = output.map_err(|error| format!("cannot start ochre: {error}"))?;
    let failure = |_| format!("ochre inspect failed: {}", String::from_utf8_lossy(&output.stderr));
    let [inspection]: [Inspection; 1] = serde_json::from_slice(&output.stdout).map_err(failure)?;
    Ok(inspection.kernels)
}

fn summary(title: &str, pairs: &[Pair], [ours, theirs]: [f64; 2]) -> Vec<String> {
    let ratios = || pairs.iter().filter_map(Pair::instruction_ratio);
    let count = |holds: fn(&Pair) -> bool| pairs.iter().filter(|pair| holds(pair)).count();
    vec![
        title.into(),
        format!("{} of {}", ratios().count(), pairs.len()),
        mean(ratios()),
        mean(ratios().reduce(f64::max).into_iter()),
        mean(
            pairs.iter().map(|Pair([a, b])| f64::from(a.vgprs.max(1)) / f64::from(b.vgprs.max(1))),
        ),
        count(|pair| pair.waves()[0] > pair.waves()[1]).to_string(),
        count(|pair| pair.waves()[0] < pair.waves()[1]).to_string(),
        format!("{} / {}", count(|it| it.scratch()[0] > 0), count(|it| it.scratch()[1] > 0)),
        format!("{ours:.1} s / {theirs:.1} s"),
        format!("{:.2}×", ours / theirs),
    ]
}

fn loss(program: &str, pair: &Pair) -> Option<Vec<String>> {
    let ([ours, theirs], waves, scratch) = (&pair.0, pair.waves(), pair.scratch());
    let is_longer = pair.instruction_ratio().is_some_and(|ratio| ratio > LISTED_ABOVE);
    let both = |[a, b]: [u32; 2]| format!("{a} / {b}");
    (is_longer || waves[0] < waves[1] || scratch[0] > scratch[1]).then(|| {
        vec![
            format!("{program}/{}", ours.name),
            mean(pair.instruction_ratio().into_iter()),
            both([ours.vgprs, theirs.vgprs]),
            both(waves),
            both(scratch),
        ]
    })
}

/// Sums up each application, and lists the kernels that lose to AMD's.
pub fn compare(options: &Options) -> Result<(), String> {
    let Some(peers) = rocm7::peers(options, NAME) else { return Ok(()) };
    let (counter, mut programs) = (Counter::new()?, programs::all(&peers.kernels())?);
    programs.retain(|program| {
        let names_it = |word: &String| word == NAME || program.name.starts_with(word);
        options.filter.is_empty() || options.filter.iter().filter(|it| is_named(it)).any(names_it)
    });
    let titles = |text: &str| vec![text.split(", ").map(String::from).collect::<Vec<_>>()];
    let mut summaries = titles(
        "real-kernels, Launched, Instructions, At worst, VGPRs, More waves, Fewer waves, \
         With scratch, Build time, Ratio",
    );
    let mut losses = titles("Kernel, Instructions, VGPRs, Waves, Scratch");
    for programs in programs.chunk_by(|a, b| a.application == b.application) {
        let (mut pairs, mut seconds) = (Vec::new(), [0.0; 2]);
        for program in programs {
            let [ours, theirs] =
                DRIVERS.map(|driver| measure(options, &peers, &counter, driver, program));
            let (ours, theirs) = (ours?, theirs?);
            seconds = [seconds[0] + ours.build_seconds, seconds[1] + theirs.build_seconds];
            for pair in ours.kernels.into_iter().zip(theirs.kernels).map(|it| Pair(it.into())) {
                losses.extend(loss(&program.name, &pair));
                pairs.push(pair);
            }
        }
        summaries.push(summary(programs[0].application, &pairs, seconds));
    }
    print!("\n{}\n{}", markdown(&summaries), markdown(&losses));
    println!("\nEach figure is Ochre's against AMD's. Below 1, Ochre needs less.");
    Ok(())
}
