//! Runs the long suites against a staged Ochre. docs/conformance.md describes them.

mod job;
mod journal;
mod pool;
mod suites;
mod summary;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use clap::Parser;
use glob::Pattern;
use ochre_conformance::spirv::Producer;
use ochre_conformance::stage::Stage;

use job::{Job, Outcome};
use journal::Journal;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Runs outside suites and applications on Ochre, each test in a process of its own
///
/// Results are kept, so a run that was interrupted goes on where it stopped until Ochre is rebuilt.
#[derive(Parser)]
struct Options {
    /// Tests to run: a group (piglit, cts, api, soak, random, applications), a suite (cts/api), a
    /// name or a glob
    filter: Vec<Pattern>,
    /// Tests to leave out, named in the same way
    #[arg(long, value_name = "FILTER")]
    except: Vec<Pattern>,
    /// Run only every Nth test of each suite
    #[arg(long, value_name = "N", default_value = "1")]
    every: std::num::NonZeroUsize,
    /// Print the names of the tests, and run nothing
    #[arg(long)]
    list: bool,

    /// The staged or installed tree to test
    #[arg(long, value_name = "DIR", default_value = "target/stage")]
    stage: PathBuf,
    /// The emulated GPUs, as `ochre run --gpu` takes them
    #[arg(long, value_name = "LIST")]
    gpu: Option<String>,
    /// Test in strict mode
    #[arg(long)]
    strict: bool,
    /// Test under AMD's HSA runtime
    #[arg(long)]
    rocr: bool,
    /// Build each program from the SPIR-V that this compiler makes of its source
    #[arg(long, value_name = "PRODUCER")]
    spirv: Option<Producer>,

    /// A folder that holds the Khronos CTS's programs, at any depth
    #[arg(long, value_name = "DIR")]
    cts: Option<PathBuf>,
    /// The reduction factor, a power of two, for the CTS's bruteforce, conversions and half
    #[arg(long, value_name = "FACTOR")]
    reduce: Option<u32>,
    /// Cut down the CTS's costliest tests: c11_atomics, image_streams on 3D images and 2D arrays,
    /// and the largest test of thread_dimensions
    #[arg(long)]
    brief: bool,
    /// The folder of unpacked peers, for the API tests under newer HSA runtimes
    #[arg(long, value_name = "DIR")]
    peers: Option<PathBuf>,
    /// Run the CTS on AMD's OpenCL 7 from the peers, to check the emulator and not Ochre
    #[arg(long, requires_all = ["peers", "rocr"], conflicts_with = "spirv")]
    amd: bool,
    /// The program that holds the API tests
    #[arg(long, value_name = "FILE", default_value = "target/release/api-tests")]
    api_tests: PathBuf,
    /// The folder of scripts that check applications
    #[arg(long, value_name = "DIR", default_value = "conformance/runner/applications")]
    applications: PathBuf,

    /// How many tests run at once. The default is the number of cores, or half of it with --rocr
    #[arg(long, short)]
    jobs: Option<std::num::NonZeroUsize>,
    /// Seconds after which a test is stopped, and counts as failed
    #[arg(long, value_name = "SECONDS", default_value_t = 3600)]
    timeout: u64,
    /// Seconds after which the whole run stops. Unfinished tests count as not run
    #[arg(long, value_name = "SECONDS")]
    budget: Option<u64>,
    /// Where results and the logs of failures go, in a folder for each choice of GPU and mode
    #[arg(long, value_name = "DIR", default_value = "target/conformance")]
    out: PathBuf,
    /// Run tests that already have a result too
    #[arg(long, conflicts_with = "retry")]
    fresh: bool,
    /// Run only tests that have not passed yet, with this build or an earlier one
    #[arg(long)]
    retry: bool,
}

/// Whether `pattern` names the test, or a group or suite that holds it.
fn selects(pattern: &Pattern, test: &str) -> bool {
    test.match_indices('/')
        .map(|(end, _)| &test[..end])
        .chain([test])
        .any(|name| pattern.matches(name))
}

impl Options {
    fn wants(&self, test: &str) -> bool {
        let any = |patterns: &[Pattern]| patterns.iter().any(|pattern| selects(pattern, test));
        let is_chosen = (self.filter.is_empty() || any(&self.filter)) && !any(&self.except);
        is_chosen && (!self.amd || test.starts_with("cts/"))
    }

    /// Whether a test of this group could be wanted. If not, the slow listing of it is skipped.
    fn wants_some_of(&self, group: &str) -> bool {
        let may_match = |pattern: &Pattern| {
            let head = pattern.as_str().split('/').next().unwrap_or_default();
            head == group || head.contains(['*', '?', '['])
        };
        self.filter.is_empty() || self.filter.iter().any(may_match)
    }

    /// The command that starts `program` on Ochre, with `flags` for `ochre run` beyond those of the
    /// whole run.
    fn on_ochre(&self, flags: &[&str], program: impl AsRef<std::ffi::OsStr>) -> Command {
        let modes = self.modes().filter(|mode| !flags.contains(mode));
        let flags: Vec<_> = modes.chain(flags.iter().copied()).collect();
        let mut command = Stage::new(&self.stage).run(self.gpus().as_deref(), &flags, program);
        if let Some(producer) = self.spirv {
            producer.preload_into(&mut command);
        }
        command
    }

    /// AMD's driver can lock one address twice with different sizes. Without HMM, ROCr then cannot
    /// unlock it, and fails an assertion.
    fn gpus(&self) -> Option<String> {
        if !self.amd {
            return self.gpu.clone();
        }
        Some(self.gpu.as_deref().unwrap_or("gfx1030").replace(',', ":hmm,") + ":hmm")
    }

    /// The software, other than the suite, whose own faults may fail a test.
    fn outsider(&self) -> Option<String> {
        self.spirv.map(Producer::name).or(self.amd.then(|| "amd".into()))
    }

    /// Under ROCr a test's thread spins while the emulator works, so each test needs two cores.
    fn jobs_at_once(&self) -> std::io::Result<usize> {
        let cores = std::thread::available_parallelism()?.get();
        Ok(self.jobs.map_or(if self.rocr { (cores / 2).max(1) } else { cores }, usize::from))
    }

    fn modes<'a>(&self) -> impl Iterator<Item = &'a str> {
        [(self.strict, "--strict"), (self.rocr, "--rocr")]
            .into_iter()
            .filter_map(|(set, flag)| set.then_some(flag))
    }

    fn results_folder(&self) -> PathBuf {
        let modes: String = self.modes().map(|flag| &flag[1..]).collect();
        let producer = self.spirv.map_or(String::new(), |producer| format!("-{}", producer.name()));
        let (gpu, driver) = (self.gpu.as_deref(), if self.amd { "-amd" } else { "" });
        self.out.join(gpu.unwrap_or("default").to_owned() + &modes + &producer + driver)
    }
}

/// The wanted jobs, taking one from each suite in turn so that a run that is cut short has seen
/// them all.
fn select(options: &Options) -> Result<Vec<Job>> {
    let (mut wanted, mut counts) = (Vec::new(), BTreeMap::new());
    for job in suites::all(options)?.into_iter().filter(|job| options.wants(&job.name)) {
        let count = counts.entry(job.suite().to_owned()).or_insert(0usize);
        if *count % options.every == 0 {
            wanted.push((*count, job));
        }
        *count += 1;
    }
    wanted.sort_by_key(|(turn, _)| *turn);
    if wanted.is_empty() {
        Err("no test matches the filter".into())
    } else {
        Ok(wanted.into_iter().map(|it| it.1).collect())
    }
}

/// Returns whether every test ran with the expected result.
fn run(options: &Options) -> Result<bool> {
    let mut jobs = select(options)?;
    let mut names: Vec<_> = jobs.iter().map(|job| job.name.clone()).collect();
    names.sort_unstable();
    if options.list {
        for name in names.iter() {
            println!("{name}");
        }
        return Ok(true);
    }
    let mut journal = Journal::open(&options.results_folder(), &options.stage)?;
    if options.retry {
        jobs.retain(|job| {
            journal.latest(&job.name).is_none_or(|entry| entry.outcome != Outcome::Passed)
        });
    } else if !options.fresh {
        jobs.retain(|job| !journal.has_current(&job.name));
    }
    // A test that was slow last time starts early, so that it does not run on alone at the end.
    jobs.sort_by_key(|job| {
        Reverse(journal.latest(&job.name).map_or(0, |entry| entry.seconds as u32 / 10))
    });
    for job in jobs.iter() {
        journal.forget(&job.name);
    }
    println!("Running {} tests; {} have a result already.", jobs.len(), names.len() - jobs.len());
    pool::run(options, jobs, &mut journal)?;
    let (report, as_expected) = summary::report(&names, &journal, options.outsider().as_deref());
    print!("{report}");
    std::fs::write(options.results_folder().join("summary.md"), report)?;
    Ok(as_expected)
}

fn main() -> ExitCode {
    match run(&Options::parse()) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("ochre-conformance: {error}");
            ExitCode::FAILURE
        }
    }
}
