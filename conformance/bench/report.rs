//! Turns samples into tables of medians and ratios.

use std::collections::BTreeMap;

use ochre_conformance::table::{duration, markdown};

use crate::contender::Contender;

/// One benchmark's times in seconds, a sample for each round. A contender that failed has none.
pub struct Row {
    pub name: &'static str,
    pub samples: BTreeMap<Contender, Vec<f64>>,
}

impl Row {
    fn sorted(&self, contender: Contender) -> Option<Vec<f64>> {
        let mut samples =
            self.samples.get(&contender).filter(|samples| !samples.is_empty())?.clone();
        samples.sort_by(f64::total_cmp);
        Some(samples)
    }

    fn median(&self, contender: Contender) -> Option<f64> {
        self.sorted(contender).map(|samples| samples[samples.len() / 2])
    }

    /// The median, and half the distance between the quartiles.
    fn cell(&self, contender: Contender) -> String {
        let Some(samples) = self.sorted(contender) else {
            return if self.samples.contains_key(&contender) { "failed" } else { "" }.into();
        };
        let quarter = samples.len() / 4;
        let median = samples[samples.len() / 2];
        let spread = (samples[samples.len() - 1 - quarter] - samples[quarter]) / 2.0 / median;
        if samples.len() == 1 {
            duration(median)
        } else {
            format!("{} ±{:.0}%", duration(median), spread * 100.0)
        }
    }

    /// How many times as fast Ochre is as the faster PoCL.
    pub fn against_pocl(&self) -> Option<f64> {
        let pocl = [Contender::Pocl, Contender::Pocl7]
            .into_iter()
            .filter_map(|it| self.median(it))
            .reduce(f64::min)?;
        Some(pocl / self.median(Contender::Ochre)?)
    }

    pub fn against_amd(&self) -> Option<f64> {
        Some(self.median(Contender::Amd)? / self.median(Contender::OchreRocr)?)
    }

    pub fn against_memcpy(&self) -> Option<f64> {
        Some(self.median(Contender::Memcpy)? / self.median(Contender::Ochre)?)
    }
}

/// A column of ratios: its title, and how to compute it.
pub type Ratio = (&'static str, fn(&Row) -> Option<f64>);

fn times(ratio: Option<f64>) -> String {
    ratio.map_or_else(String::new, |ratio| format!("{ratio:.2}×"))
}

/// `with_mean` adds the geometric mean of each ratio that every row has.
pub fn table(title: &str, rows: &[Row], ratios: &[Ratio], with_mean: bool) -> String {
    let mut contenders: Vec<_> = rows.iter().flat_map(|row| row.samples.keys().copied()).collect();
    contenders.sort_unstable();
    contenders.dedup();
    let ratios: Vec<_> =
        ratios.iter().filter(|(_, ratio)| rows.iter().any(|row| ratio(row).is_some())).collect();
    let line = |name: &str,
                cell: &dyn Fn(Contender) -> String,
                ratio: &dyn Fn(&Ratio) -> String|
     -> Vec<String> {
        let cells = contenders.iter().map(|it| cell(*it));
        let ratios = ratios.iter().map(|it| ratio(it));
        [name.to_owned()].into_iter().chain(cells).chain(ratios).collect()
    };
    let mut lines =
        vec![line(title, &|contender| contender.title().into(), &|ratio| ratio.0.into())];
    lines.extend(
        rows.iter().map(|row| line(row.name, &|it| row.cell(it), &|ratio| times(ratio.1(row)))),
    );
    if with_mean && !ratios.is_empty() {
        let mean = |ratio: &Ratio| {
            let logarithms: Option<f64> = rows.iter().map(|row| ratio.1(row).map(f64::ln)).sum();
            times(logarithms.map(|sum| (sum / rows.len() as f64).exp()))
        };
        lines.push(line("geometric mean", &|_| String::new(), &mean));
    }
    markdown(&lines)
}
