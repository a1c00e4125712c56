//! Measures Ochre beside other OpenCL drivers. docs/benchmarks.md gives the method.

mod contender;
mod host;
mod kernels;
mod report;
mod session;
mod transfers;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Parser, ValueEnum};

use contender::Contender;
use report::{Ratio, Row};
use session::{Benchmark, Session};

/// Measures Ochre beside other OpenCL drivers, checking every result
#[derive(Parser)]
struct Options {
    /// Benchmarks to run, by name or by group (kernels, host, transfers). The default is all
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
    /// How many processes measure each benchmark on each contender
    #[arg(long, default_value_t = 5, default_value_if("quick", "true", "1"))]
    rounds: usize,
    /// One short round, for tuning
    #[arg(long)]
    quick: bool,
    /// Count the CPU time of all threads and not wall time, which is steadier on a busy machine
    #[arg(long)]
    cpu_time: bool,
    /// Run one benchmark in this process, on the loader's first platform, and print its seconds (for a profiler)
    #[arg(long, value_name = "NAME")]
    measure: Option<String>,
    /// With --measure, run the benchmark's floor
    #[arg(long, requires = "measure")]
    floor: bool,
}

struct Group {
    name: &'static str,
    benchmarks: &'static [Benchmark],
    ratios: &'static [Ratio],
}

const AGAINST_POCL: Ratio = ("Against PoCL", Row::against_pocl);
const AGAINST_AMD: Ratio = ("Against AMD", Row::against_amd);

const GROUPS: [Group; 3] = [
    Group { name: "kernels", benchmarks: kernels::KERNELS, ratios: &[AGAINST_POCL, AGAINST_AMD] },
    Group { name: "host", benchmarks: host::HOST_COSTS, ratios: &[AGAINST_POCL, AGAINST_AMD] },
    Group {
        name: "transfers",
        benchmarks: transfers::TRANSFERS,
        ratios: &[AGAINST_POCL, AGAINST_AMD, ("Against memcpy", Row::against_floor)],
    },
];

fn measure_here(options: &Options, name: &str) -> Result<(), String> {
    let benchmark = GROUPS.iter().flat_map(|group| group.benchmarks).find(|benchmark| benchmark.name == name);
    let measure = benchmark.and_then(|it| if options.floor { it.floor } else { Some(it.measure) });
    let measure = measure.ok_or_else(|| format!("there is no such benchmark as {name}"))?;
    println!("{}", measure(&Session::new(options.quick, options.cpu_time)).as_secs_f64());
    Ok(())
}

/// Takes one sample in a new process. `cache` is the home of every driver's kernel cache.
fn sample(options: &Options, contender: Contender, name: &str, cache: &Path) -> Result<f64, String> {
    let mut command = contender.command(options, &std::env::current_exe().map_err(|error| error.to_string())?)?;
    let flags =
        [(options.quick, "--quick"), (options.cpu_time, "--cpu-time"), (contender == Contender::Floor, "--floor")];
    command.args(["--measure", name]).args(flags.iter().filter(|(set, _)| *set).map(|(_, flag)| flag));
    command
        .env("XDG_CACHE_HOME", cache.join(contender.title()))
        .env_remove("OCHRE_CACHE_DIR")
        .env_remove("POCL_CACHE_DIR");
    let output = command.output().map_err(|error| format!("cannot start {:?}: {error}", command.get_program()))?;
    let seconds = String::from_utf8_lossy(&output.stdout).trim().parse().ok().filter(|_| output.status.success());
    seconds.ok_or_else(|| format!("{}\n{}", output.status, String::from_utf8_lossy(&output.stderr).trim_end()))
}

fn measure_row(options: &Options, contenders: &[Contender], benchmark: &Benchmark, cache: &Path) -> Row {
    let name = benchmark.name;
    let mut running: Vec<_> =
        contenders.iter().copied().filter(|it| *it != Contender::Floor || benchmark.floor.is_some()).collect();
    let mut row = Row { name, samples: running.iter().map(|contender| (*contender, Vec::new())).collect() };
    let warming_rounds = usize::from(name == host::CACHED_BUILD);
    for round in 0..warming_rounds + options.rounds {
        running.retain(|&contender| {
            let samples = row.samples.entry(contender).or_default();
            let sampled = sample(options, contender, name, cache);
            match &sampled {
                Ok(seconds) => samples.extend((round >= warming_rounds).then_some(seconds)),
                Err(reason) => {
                    eprintln!("{name} failed on {}: {reason}", contender.title());
                    samples.clear();
                }
            }
            sampled.is_ok()
        });
        // Nobody always goes first.
        running.reverse();
    }
    row
}

fn compare(options: &Options) -> Result<(), String> {
    let names = || GROUPS.iter().flat_map(|group| group.benchmarks.iter().map(|it| it.name).chain([group.name]));
    if let Some(unknown) = options.filter.iter().find(|word| !names().any(|name| name == *word)) {
        return Err(format!("{unknown} is not one of: {}", names().collect::<Vec<_>>().join(" ")));
    }
    let mut contenders = if options.only.is_empty() { Contender::value_variants() } else { &options.only }.to_vec();
    contenders.retain(|contender| {
        let command = contender.command(options, Path::new(""));
        command.inspect_err(|lack| println!("Skipped: {} {lack}.", contender.title())).is_ok()
    });
    let cache = tempfile::tempdir().map_err(|error| format!("cannot create a folder for caches: {error}"))?;
    let mut failed = false;
    for group in &GROUPS {
        let wanted = |it: &&Benchmark| {
            options.filter.is_empty() || options.filter.iter().any(|word| [group.name, it.name].contains(&&**word))
        };
        let measure = |benchmark| measure_row(options, &contenders, benchmark, cache.path());
        let rows: Vec<_> = group.benchmarks.iter().filter(wanted).map(measure).collect();
        if !rows.is_empty() {
            print!("\n{}", report::table(group.name, &rows, group.ratios, group.name == "kernels"));
        }
        failed |= rows.iter().any(|row| row.samples.values().any(Vec::is_empty));
    }
    println!("\nTimes are medians over {} processes. A ratio above 1 means that Ochre is faster.", options.rounds);
    if failed { Err("some measurements failed".into()) } else { Ok(()) }
}

fn main() -> ExitCode {
    let options = Options::parse();
    let outcome = match &options.measure {
        Some(name) => measure_here(&options, name),
        None => compare(&options),
    };
    outcome.inspect_err(|reason| eprintln!("ochre-bench: {reason}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
