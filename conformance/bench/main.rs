//! Measures Ochre beside other OpenCL drivers. docs/benchmarks.md gives the method.

mod applications;
mod bare_hsa;
mod built_ins;
mod chart;
mod code;
mod contender;
mod footprint;
mod launches;
mod long_kernel;
mod out_of_order;
mod patterns;
mod real_kernels;
mod recorded;
mod report;
mod rocm7;
mod whole_runs;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Parser, ValueEnum};
use ochre_conformance::workloads::{Benchmark, Session, host, kernels, transfers};

use contender::Contender;
use report::{Ratio, Row};

/// Measures Ochre beside other OpenCL drivers, checking every result
#[derive(Parser)]
struct Options {
    /// Benchmarks to run, by name or by group (kernels, long-kernel, host, footprint, recorded,
    /// out-of-order, transfers, code, spirv, built-ins, patterns, real-kernels, applications,
    /// whole-runs). The default is all
    filter: Vec<String>,
    /// The staged or installed tree to measure
    #[arg(long, value_name = "DIR", default_value = "target/stage")]
    stage: PathBuf,
    /// The emulated GPU to measure, as `ochre run --gpu` takes it
    #[arg(long)]
    gpu: Option<String>,
    /// The folder of unpacked peers
    #[arg(long, value_name = "DIR")]
    peers: Option<PathBuf>,
    /// The contenders to measure. The default is all that are available
    #[arg(long, value_delimiter = ',', value_name = "LIST")]
    only: Vec<Contender>,
    /// How many processes measure each benchmark on each contender. Starts and builds get four
    /// times as many
    #[arg(long, default_value_t = 5, default_value_if("quick", "true", "1"))]
    rounds: usize,
    /// One short round, for tuning
    #[arg(long)]
    quick: bool,
    /// Count the CPU time of all threads and not wall time, which is steadier on a busy machine
    #[arg(long)]
    cpu_time: bool,
    /// Keep Ochre's emulator and PoCL to AVX2, on a host that has AVX-512
    #[arg(long)]
    avx2: bool,
    /// Also draw the emulator's speed against PoCL's, as SVG
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    /// Run one benchmark in this process, on the loader's first platform, and print its seconds
    /// or a pattern's counts (for a profiler)
    #[arg(long, value_name = "NAME")]
    measure: Option<String>,
}

impl Options {
    /// Whether the filter asks for the group or benchmark of this name.
    fn wants(&self, name: &str) -> bool {
        self.filter.is_empty() || self.filter.iter().any(|word| word == name)
    }
}

struct Group {
    name: &'static str,
    benchmarks: &'static [Benchmark],
    ratios: &'static [Ratio],
}

const AGAINST_POCL: Ratio = ("Against PoCL", Row::against_pocl);
const AGAINST_AMD: Ratio = ("Against AMD", Row::against_amd);

const GROUPS: &[Group] = &[
    Group { name: "kernels", benchmarks: kernels::KERNELS, ratios: &[AGAINST_POCL, AGAINST_AMD] },
    Group { name: "host", benchmarks: host::HOST_COSTS, ratios: &[AGAINST_AMD] },
    Group { name: "whole-runs", benchmarks: whole_runs::WHOLE_RUNS, ratios: &[AGAINST_POCL] },
    Group { name: "long-kernel", benchmarks: long_kernel::LONG_KERNEL, ratios: &[] },
    Group { name: "footprint", benchmarks: footprint::FOOTPRINT, ratios: &[] },
    Group { name: "recorded", benchmarks: recorded::RECORDED, ratios: &[] },
    Group { name: "out-of-order", benchmarks: out_of_order::OUT_OF_ORDER, ratios: &[] },
    Group {
        name: "transfers",
        benchmarks: transfers::TRANSFERS,
        ratios: &[AGAINST_POCL, AGAINST_AMD, ("Against memcpy", Row::against_memcpy)],
    },
];

fn measure_here(options: &Options, name: &str) -> Result<(), String> {
    if let Some(pattern) = patterns::PATTERNS.iter().find(|pattern| pattern.name == name) {
        return patterns::count_here(pattern);
    }
    if name == real_kernels::NAME {
        return real_kernels::probe_here(options);
    }
    if name == built_ins::NAME {
        built_ins::launch_all();
        return Ok(());
    }
    let contender = options.only.first().unwrap_or(&Contender::Ochre);
    let benchmark =
        contender.benchmark(name).ok_or_else(|| format!("there is no such benchmark as {name}"))?;
    let mut session = Session::new(0, options.quick, options.cpu_time);
    session.examine_kernel =
        options.filter.iter().any(|word| word == code::NAME).then_some(code::examine);
    println!("{}", (benchmark.measure)(&session).as_secs_f64());
    Ok(())
}

/// Takes one sample in a new process. `cache` is the home of every driver's kernel cache.
fn sample(
    options: &Options,
    contender: Contender,
    name: &str,
    cache: &Path,
) -> Result<f64, String> {
    let mut command =
        contender.command(options, &std::env::current_exe().map_err(|error| error.to_string())?)?;
    command.args([
        "--measure",
        name,
        "--only",
        contender.to_possible_value().unwrap_or_default().get_name(),
    ]);
    if options.quick {
        command.arg("--quick");
    }
    if options.cpu_time {
        command.arg("--cpu-time");
    }
    if options.avx2 {
        command.env("OCHRE_VECTORS", "avx2");
        command.env("POCL_KERNELLIB_NAME", "avx2").env("POCL_LLVM_CPU_NAME", "haswell");
    }
    // These time the interpreter, which compiled code from an earlier round would replace.
    let is_cold = long_kernel::LONG_KERNEL.iter().any(|benchmark| benchmark.name == name);
    command
        .env("XDG_CACHE_HOME", cache.join(contender.title()))
        .env("OCHRE_CACHE_DIR", if is_cold { "off" } else { "" })
        .env_remove("POCL_CACHE_DIR");
    let output = command
        .output()
        .map_err(|error| format!("cannot start {:?}: {error}", command.get_program()))?;
    let seconds = String::from_utf8_lossy(&output.stdout)
        .trim()
        .parse()
        .ok()
        .filter(|_| output.status.success());
    seconds.ok_or_else(|| {
        format!("{}\n{}", output.status, String::from_utf8_lossy(&output.stderr).trim_end())
    })
}

/// Samples one benchmark on each contender that has it. One that fails drops out of later rounds.
fn measure_row(
    options: &Options,
    contenders: &[Contender],
    name: &'static str,
    cache: &Path,
) -> Row {
    let mut running: Vec<_> =
        contenders.iter().copied().filter(|it| it.benchmark(name).is_some()).collect();
    let mut row =
        Row { name, samples: running.iter().map(|contender| (*contender, Vec::new())).collect() };
    let is_whole_run = whole_runs::WHOLE_RUNS.iter().any(|benchmark| benchmark.name == name);
    let warming_rounds = usize::from(name == host::CACHED_BUILD || is_whole_run);
    let rounds =
        options.rounds * if host::ONE_SHOT.contains(&name) && !options.quick { 4 } else { 1 };
    for round in 0..warming_rounds + rounds {
        running.retain(|&contender| {
            let samples = row.samples.entry(contender).or_default();
            let sampled = sample(options, contender, name, cache);
            match &sampled {
                Ok(_) if round < warming_rounds => {}
                Ok(seconds) => samples.push(*seconds),
                Err(reason) => {
                    eprintln!("{name} failed on {}: {reason}", contender.title());
                    samples.clear();
                }
            }
            sampled.is_ok()
        });
        // The order alternates, so that no contender always goes first.
        running.reverse();
    }
    row
}

fn is_installed(benchmark: &&Benchmark) -> bool {
    let Some(program) = whole_runs::missing_program(benchmark.name) else { return true };
    println!("Skipped: {} needs {program}.", benchmark.name);
    false
}

fn compare(options: &Options) -> Result<(), String> {
    let names = || {
        GROUPS
            .iter()
            .flat_map(|group| group.benchmarks.iter().map(|it| it.name).chain([group.name]))
            .chain(patterns::PATTERNS.iter().map(|pattern| pattern.name))
            .chain([
                code::NAME,
                code::SPIRV,
                built_ins::NAME,
                patterns::NAME,
                real_kernels::NAME,
                applications::NAME,
            ])
            .chain(applications::APPLICATIONS)
    };
    let is_known = |word: &str| names().any(|name| name == word) || real_kernels::is_named(word);
    if let Some(unknown) = options.filter.iter().find(|word| !is_known(word)) {
        return Err(format!("{unknown} is not one of: {}", names().collect::<Vec<_>>().join(" ")));
    }
    let mut contenders =
        if options.only.is_empty() { Contender::value_variants() } else { &options.only }.to_vec();
    contenders.retain(|contender| match contender.command(options, Path::new("")) {
        Ok(_) => true,
        Err(reason) => {
            println!("Skipped: {} {reason}.", contender.title());
            false
        }
    });
    let cache = tempfile::tempdir()
        .map_err(|error| format!("cannot create a folder for caches: {error}"))?;
    let (mut failed, mut has_times, mut bars) = (false, false, Vec::new());
    for group in GROUPS {
        let wanted = |it: &&Benchmark| options.wants(group.name) || options.wants(it.name);
        let measure =
            |benchmark: &Benchmark| measure_row(options, &contenders, benchmark.name, cache.path());
        let rows = group.benchmarks.iter().filter(wanted).filter(is_installed).map(measure);
        let rows: Vec<_> = rows.filter(|row| !row.samples.is_empty()).collect();
        if !rows.is_empty() {
            has_times = true;
            print!("\n{}", report::table(group.name, &rows, group.ratios, group.name == "kernels"));
        }
        let compared = rows.iter().filter(|_| ["kernels", "whole-runs"].contains(&group.name));
        bars.extend(compared.filter_map(|row| Some((row.name, row.against_pocl()?))));
        failed |= rows.iter().any(|row| row.samples.values().any(Vec::is_empty));
    }
    if options.wants(code::SPIRV) && contenders.contains(&Contender::Ochre) {
        print!("\n{}", code::spirv_table(options)?);
    }
    if options.wants(code::NAME) && contenders.contains(&Contender::Amd) {
        print!("\n{}", code::table(options)?);
    }
    if options.wants(built_ins::NAME) {
        print!("\n{}", built_ins::table(options)?);
    }
    if options.filter.is_empty() || options.filter.iter().any(|word| real_kernels::is_named(word)) {
        real_kernels::compare(options)?;
    }
    if applications::APPLICATIONS.iter().chain(&[applications::NAME]).any(|it| options.wants(it)) {
        applications::compare(options)?;
    }
    failed |= !patterns::compare(options, cache.path());
    if has_times {
        println!(
            "\nTimes are medians over {} rounds. A ratio above 1 means that Ochre is faster.",
            options.rounds
        );
    }
    if let Some(file) = &options.chart {
        std::fs::write(file, chart::svg(&bars))
            .map_err(|error| format!("cannot write {}: {error}", file.display()))?;
    }
    if failed { Err("some measurements failed".into()) } else { Ok(()) }
}

fn main() -> ExitCode {
    let options = Options::parse();
    let outcome = match &options.measure {
        Some(name) => measure_here(&options, name),
        None => compare(&options),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(reason) => {
            eprintln!("ochre-bench: {reason}");
            ExitCode::FAILURE
        }
    }
}
