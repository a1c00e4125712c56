//! Runs darktable and ffmpeg whole on Ochre and on AMD's OpenCL 7, and counts the instructions that
//! their kernels execute.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use ochre_conformance::stage::Peers;
use ochre_conformance::table::markdown;

use crate::Options;
use crate::launches::{self, Counter};
use crate::rocm7::{self, DRIVERS, Driver, mean};

pub const NAME: &str = "applications";
pub const APPLICATIONS: [&str; 2] = ["darktable", "ffmpeg"];
/// The same scripts check these applications' results in `make conformance`.
const SCRIPTS: &str = "conformance/runner/applications";
/// Without `:hmm`, AMD's driver aborts in some image transfers, depending on the heap's layout.
const DEFAULT_GPU: &str = "gfx1030:hmm";

fn stdout_and_stderr(command: &mut Command) -> Result<[String; 2], String> {
    let output = command.output().map_err(|error| format!("cannot start {command:?}: {error}"))?;
    let text = [output.stdout, output.stderr].map(|it| String::from_utf8_lossy(&it).into_owned());
    if output.status.success() { Ok(text) } else { Err(format!("{command:?}: {}", text[1])) }
}

/// The instructions for one launch of each kernel, on average, by test and kernel.
fn count(
    options: &Options,
    peers: &Peers,
    driver: Driver,
    script: &Path,
) -> Result<BTreeMap<String, f64>, String> {
    let [tests, _] = stdout_and_stderr(Command::new(script).arg("--list"))?;
    let (counter, mut counts) = (Counter::new()?, BTreeMap::new());
    let gpu = options.gpu.as_deref().unwrap_or(DEFAULT_GPU);
    for test in tests.split_whitespace() {
        let mut command = driver.script(options, peers, Some(gpu), script);
        command.args(["--through".as_ref(), peers.with_rocm7().as_os_str(), test.as_ref()]);
        counter.attach(&mut command);
        let stderr = match stdout_and_stderr(&mut command) {
            Ok([_, stderr]) => stderr,
            Err(reason) if driver == Driver::Amd => {
                println!("Left out: {test} fails on AMD's OpenCL.");
                eprintln!("{reason}");
                continue;
            }
            Err(reason) => return Err(reason),
        };
        let kernels = launches::by_kernel(&stderr).into_iter();
        counts.extend(kernels.map(|(kernel, count)| (format!("{test}/{kernel}"), count)));
    }
    Ok(counts)
}

pub fn compare(options: &Options) -> Result<(), String> {
    let Some(peers) = rocm7::peers(options, NAME) else { return Ok(()) };
    let titles = [NAME, "Kernels", "Instructions", "At worst", "In"];
    let mut lines = vec![titles.map(String::from).to_vec()];
    for application in
        APPLICATIONS.into_iter().filter(|it| options.wants(NAME) || options.wants(it))
    {
        let script = Path::new(SCRIPTS).join(format!("{application}.py"));
        let [ours, theirs] = DRIVERS.map(|driver| count(options, &peers, driver, &script));
        let (ours, theirs) = (ours?, theirs?);
        let ratios: Vec<_> =
            ours.iter().filter_map(|(name, ours)| Some((name, ours / theirs.get(name)?))).collect();
        let worst = ratios.iter().max_by(|a, b| a.1.total_cmp(&b.1));
        let (name, worst) = worst.ok_or_else(|| format!("{application} ran no kernel on both"))?;
        lines.push(vec![
            application.into(),
            ratios.len().to_string(),
            mean(ratios.iter().map(|(_, ratio)| *ratio)),
            format!("{worst:.2}×"),
            name.to_string(),
        ]);
    }
    print!("\n{}", markdown(&lines));
    Ok(())
}
