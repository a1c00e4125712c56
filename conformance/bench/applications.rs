//! Runs darktable and ffmpeg whole on Ochre and on AMD's OpenCL 7, and counts the instructions that
//! their kernels execute.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use ochre_conformance::stage::Peers;
use ochre_conformance::table::markdown;

use crate::Options;
use crate::rocm7::{self, DRIVERS, Driver, mean};

pub const NAME: &str = "applications";
pub const APPLICATIONS: [&str; 2] = ["darktable", "ffmpeg"];
/// The same scripts check these applications' results in `make conformance`.
const SCRIPTS: &str = "conformance/runner/applications";
/// The start of the names of AMD's kernels for copies and fills, and the names of Ochre's.
const DRIVERS_OWN: (&str, [&str; 3]) = ("__amd_rocclr_", ["copy", "fill", "fill_wide"]);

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
    let mut counts = BTreeMap::new();
    for test in tests.split_whitespace() {
        let mut command = driver.script(options, peers, options.gpu.as_deref(), script);
        command.args(["--through".as_ref(), peers.with_rocm7().as_os_str(), test.as_ref()]);
        let stderr = match stdout_and_stderr(command.env("OCHRE_COUNT", "1")) {
            Ok([_, stderr]) => stderr,
            Err(_) if driver == Driver::Amd => {
                println!("Left out: {test} fails on AMD's OpenCL.");
                continue;
            }
            Err(reason) => return Err(reason),
        };
        for (kernel, [instructions, launches]) in rocm7::instructions_by_kernel(&stderr) {
            if !kernel.starts_with(DRIVERS_OWN.0) && !DRIVERS_OWN.1.contains(&&*kernel) {
                counts.insert(format!("{test}/{kernel}"), instructions as f64 / launches as f64);
            }
        }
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
