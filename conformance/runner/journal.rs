//! The results so far, one line of JSON each, so that an interrupted run loses nothing.

use std::collections::HashMap;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::job::Outcome;

#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub name: String,
    pub outcome: Outcome,
    pub seconds: f32,
    /// The fingerprint of the build of Ochre that was tested.
    build: u64,
}

pub struct Journal {
    folder: PathBuf,
    file: File,
    build: u64,
    latest: HashMap<String, Entry>,
}

/// A hash of the sizes and times of Ochre's libraries, which changes when they are rebuilt.
fn fingerprint(stage: &Path) -> io::Result<u64> {
    let mut fingerprint = 0;
    for library in fs::read_dir(stage.join("lib/ochre"))? {
        let file = library?.metadata()?;
        let mut hasher = DefaultHasher::new();
        (file.len(), file.modified()?).hash(&mut hasher);
        fingerprint ^= hasher.finish();
    }
    Ok(fingerprint)
}

impl Journal {
    pub fn open(folder: &Path, stage: &Path) -> Result<Self> {
        let build = fingerprint(stage)
            .map_err(|error| format!("no Ochre in {}: {error}", stage.display()))?;
        fs::create_dir_all(folder.join("logs"))?;
        let path = folder.join("results.jsonl");
        let file = File::options().create(true).append(true).open(&path)?;
        let lines = fs::read_to_string(path)?;
        let entries = lines.lines().filter_map(|line| serde_json::from_str::<Entry>(line).ok());
        Ok(Self {
            folder: folder.into(),
            file,
            build,
            latest: entries.map(|it| (it.name.clone(), it)).collect(),
        })
    }

    pub fn latest(&self, name: &str) -> Option<&Entry> {
        self.latest.get(name)
    }

    /// Whether the test has a result from the build that is under test now.
    pub fn has_current(&self, name: &str) -> bool {
        self.latest(name).is_some_and(|entry| entry.build == self.build)
    }

    /// Keeps an old result out of this run's summary.
    pub fn forget(&mut self, name: &str) {
        self.latest.remove(name);
    }

    pub fn record(&mut self, name: String, outcome: Outcome, seconds: f32) -> io::Result<()> {
        let entry = Entry { name, outcome, seconds, build: self.build };
        self.file.write_all((serde_json::to_string(&entry)? + "\n").as_bytes())?;
        self.latest.insert(entry.name.clone(), entry);
        Ok(())
    }

    pub fn log(&self, name: &str) -> PathBuf {
        self.folder.join("logs").join(name.replace(['/', ' '], "-") + ".log")
    }
}
