//! Reads the emulator's counts around a job.

use ochre_conformance::Result;
pub use ochre_conformance::counts::Counts;
use ochre_conformance::counts::totals;

const SAMPLES: usize = 3;

/// The median of each count for one run of `job`, once it is warm. Each run gets its number, so
/// that it can use data which no earlier run has left behind.
pub fn steady(mut job: impl FnMut(u32) -> Result<()>) -> Result<Counts> {
    job(1)?;
    let mut readings = vec![totals()];
    for run in (2..).take(SAMPLES) {
        job(run)?;
        readings.push(totals());
    }
    let median = |(index, &(name, _)): (usize, &(&'static str, u64))| {
        let mut samples: Vec<_> =
            readings.windows(2).map(|pair| pair[1][index].1 - pair[0][index].1).collect();
        samples.sort_unstable();
        (name, samples[SAMPLES / 2])
    };
    Ok(readings[0].iter().enumerate().map(median).collect())
}
