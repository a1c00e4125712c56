//! Counts the instructions that each of a program's launches executes, on any driver.

use std::collections::BTreeMap;
use std::process::Command;

use tempfile::TempDir;

const START: &str = "[launch] ";
const END: &str = "[done]";

/// The layer of `mark_launches.c`, built.
pub struct Counter(TempDir);

impl Counter {
    pub fn new() -> Result<Self, String> {
        let build = || {
            let folder = tempfile::tempdir()?;
            std::fs::write(folder.path().join("layer.c"), include_str!("mark_launches.c"))?;
            let mut cc = Command::new("cc");
            cc.args(["-shared", "-fPIC", "layer.c", "-o", "layer.so"]).current_dir(&folder);
            let is_built = cc.status()?.success();
            is_built.then_some(Self(folder)).ok_or(std::io::Error::other("cc failed"))
        };
        build().map_err(|error| format!("cannot build the layer that marks launches: {error}"))
    }

    pub fn attach(&self, command: &mut Command) {
        command.env("OPENCL_LAYERS", self.0.path().join("layer.so")).env("OCHRE_COUNT", "1");
    }
}

/// Each launch that began, with its kernel's name and, if it ended, its instructions.
pub fn in_order(stderr: &str) -> impl Iterator<Item = (&str, Option<u64>)> {
    let count = |line: &str| {
        line.split_once(" wave instructions")?.0.rsplit(' ').next()?.parse::<u64>().ok()
    };
    stderr.split(START).skip(1).map(move |text| {
        let total = text.split_once(END).map(|(report, _)| report.lines().filter_map(count).sum());
        (text.lines().next().unwrap_or_default(), total)
    })
}

/// The instructions of one launch of each kernel, on average.
pub fn by_kernel(stderr: &str) -> BTreeMap<&str, f64> {
    let mut launches = BTreeMap::<_, Vec<u64>>::new();
    for (name, instructions) in in_order(stderr) {
        launches.entry(name).or_default().extend(instructions);
    }
    let ended = launches.into_iter().filter(|(_, counts)| !counts.is_empty());
    ended.map(|(name, all)| (name, all.iter().sum::<u64>() as f64 / all.len() as f64)).collect()
}
