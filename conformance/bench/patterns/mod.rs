//! Compares what typical host patterns would cost on a discrete GPU, under Ochre and under AMD's
//! OpenCL 7. The figures are the emulator's counts, and not times.

mod counter;
mod jobs;

use std::path::Path;
use std::time::Duration;

use ochre_conformance::child::output_within;
use ochre_conformance::stage::Peers;
use ochre_conformance::table::markdown;

use crate::Options;
use crate::rocm7::{self, DRIVERS, Driver};
pub use jobs::PATTERNS;
use jobs::Pattern;

pub const NAME: &str = "patterns";
const TIME_LIMIT: Duration = Duration::from_secs(120);
/// This count depends on how long the emulator takes, so a difference in it is not marked.
const DEPENDS_ON_TIMING: &str = "driver waits";

/// Runs in a driver's process. Prints a line for each count: its total, and then its name.
pub fn count_here(pattern: &Pattern) -> Result<(), String> {
    let counts = (pattern.count)().map_err(|error| error.to_string())?;
    for (name, total) in counts {
        println!("{total} {name}");
    }
    Ok(())
}

/// With a large BAR a driver may move data with the CPU, which the emulator cannot count. So only
/// peers get one, as they cannot reach each other without it.
fn gpus(options: &Options, pattern: &Pattern) -> String {
    let default = if pattern.gpus == 1 { "gfx1030:small-bar" } else { "gfx1030:large-bar" };
    vec![options.gpu.as_deref().unwrap_or(default); pattern.gpus].join(",")
}

fn counts(
    options: &Options,
    peers: &Peers,
    driver: Driver,
    pattern: &Pattern,
    cache: &Path,
) -> Result<Vec<(String, u64)>, String> {
    let gpus = gpus(options, pattern);
    let mut command = driver.measure(options, peers, Some(&gpus), pattern.name)?;
    command.env("OCHRE_COUNT", "totals").env("XDG_CACHE_HOME", cache).env_remove("OCHRE_CACHE_DIR");
    let (status, output) = output_within(&mut command, TIME_LIMIT);
    let parse = |line: &str| {
        let (total, name) = line.split_once(' ')?;
        Some((name.to_owned(), total.parse().ok()?))
    };
    let counts: Vec<_> = output.stdout.lines().filter_map(parse).collect();
    if status.is_some_and(|status| status.success()) && !counts.is_empty() {
        return Ok(counts);
    }
    let ending = status.map_or("it hung".into(), |status| status.to_string());
    Err(format!("{} failed on {driver:?}: {ending}\n{}", pattern.name, output.stderr.trim_end()))
}

/// Prints the table of the patterns that the options ask for, and says whether all of them ran.
pub fn compare(options: &Options, cache: &Path) -> bool {
    let is_wanted = |pattern: &&Pattern| {
        options.filter.is_empty()
            || options.filter.iter().any(|word| [NAME, pattern.name].contains(&&**word))
    };
    let wanted: Vec<_> = PATTERNS.iter().filter(is_wanted).collect();
    if wanted.is_empty() {
        return true;
    }
    let Some(peers) = rocm7::peers(options, NAME) else { return true };
    let mut lines = vec![[NAME, "Count", "Ochre", "AMD", "Worse"].map(String::from).to_vec()];
    let (mut all_ran, mut worse) = (true, 0);
    for pattern in wanted {
        let [ours, theirs] = DRIVERS.map(|driver| {
            counts(options, &peers, driver, pattern, cache).inspect_err(|why| eprintln!("{why}"))
        });
        let (Ok(ours), Ok(theirs)) = (ours, theirs) else {
            all_ran = false;
            continue;
        };
        let mut title = pattern.name;
        for ((name, ours), (_, theirs)) in ours.into_iter().zip(theirs) {
            if ours == 0 && theirs == 0 {
                continue;
            }
            let is_worse = ours > theirs && name != DEPENDS_ON_TIMING;
            worse += usize::from(is_worse);
            let mark = if is_worse { "worse" } else { "" };
            let title = std::mem::take(&mut title).into();
            lines.push(vec![title, name, ours.to_string(), theirs.to_string(), mark.into()]);
        }
    }
    println!("\n{}\nOchre is worse on {worse} of {} counts.", markdown(&lines), lines.len() - 1);
    all_ran
}
