//! Under an analysis each program is built twice. The application gets the ordinary binary, and
//! the GPU runs its *twin*, which has checks or source lines. So a binary that the application
//! stores is the same as in any other run.
//!
//! A twin is kept under the hash of the ordinary binary, in the run's folder and in the kernel
//! cache. That is how a program that is made from a stored binary finds its twin again.

use std::ops::Range;
use std::sync::Once;

use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol};
use ochre_analysis::journal::{self, Entry};
use ochre_analysis::sites::{self, Table};
use ochre_analysis::{Analysis, Settings};
use ochre_compiler_interface::{Action, Request, Response};
use ochre_hsa::code_object;

use super::cache::{self, Cache};
use crate::installation;
use crate::settings;
use ochre_cache::Key;

fn caches(run: &Settings) -> impl Iterator<Item = Cache> {
    [&run.folder].into_iter().chain(&settings::get().cache_folder).map(|root| Cache::new(root))
}

fn key(binary: &[u8], analysis: Analysis) -> Key {
    let request = Request {
        target: "twin".into(),
        options: analysis.build_option().as_bytes().to_vec().into(),
        action: Action::Finish { binary: binary.to_vec().into() },
    };
    cache::key(installation::compiler_build_id().unwrap_or_default(), &request)
}

/// `None` in an ordinary run, and for a binary that was not built under this analysis.
pub(super) fn of(binary: &[u8]) -> Option<Vec<u8>> {
    let run = ochre_analysis::settings()?;
    let key = key(binary, run.analysis);
    Some(caches(run).find_map(|cache| cache.load(key))?.binary.ok()?.into_vec())
}

/// Makes the twin of the binary that a request gave. Does nothing in an ordinary run.
pub(super) fn make(
    mut request: Request,
    binary: &[u8],
    respond: impl FnOnce(&Request) -> Result<Response, String>,
) {
    let Some(run) = ochre_analysis::settings() else { return };
    request.options.extend([" ", run.analysis.build_option()].concat().bytes());
    let inputs = match &mut request.action {
        Action::Link { inputs } => &mut inputs[..],
        Action::Finish { binary } => std::slice::from_mut(binary),
        _ => &mut [],
    };
    for input in inputs {
        if let Some(twin) = of(input) {
            *input = twin.into();
        }
    }
    let log = match respond(&request) {
        Ok(response) if response.binary.is_ok() => {
            let twin = Response { log: String::new(), dependencies: Vec::new(), ..response };
            let key = key(binary, run.analysis);
            return caches(run).for_each(|cache| cache.store(key, &twin));
        }
        Ok(response) => response.log,
        Err(cause) => cause,
    };
    let cause = log.lines().find(|line| line.contains("error")).unwrap_or(log.trim());
    journal::write(Entry::Gap(format!("a program could not be built for the analysis: {cause}")));
}

/// What an analysis knows of one loaded code object.
pub(crate) struct AnalysedCode {
    /// Only checked code has one.
    pub table: Option<Table>,
    /// The name of its copy in the run's folder.
    file_name: String,
    size: u64,
    /// The offset of each kernel's descriptor, and whether the journal has named the kernel.
    descriptors: Vec<(String, u64, Once)>,
}

impl AnalysedCode {
    /// `None` for ordinary code in an ordinary run.
    pub(super) fn read(bytes: &[u8]) -> Option<Self> {
        let file = object::File::parse(bytes).ok()?;
        let section = file.section_by_name(sites::SECTION);
        let table = section.and_then(|section| Table::parse(section.data().ok()?));
        let run = ochre_analysis::settings();
        if run.is_none() && table.is_none() {
            return None;
        }
        let file_name = blake3::hash(bytes).to_string();
        if let Some(run) = run {
            // Without the copy, the report only lacks source lines.
            let _ = tempfile::NamedTempFile::new_in(&run.folder).and_then(|copy| {
                ochre_guest::file::append(copy.as_file(), bytes)?;
                Ok(copy.persist(run.folder.join(&file_name))?)
            });
        }
        let ends = file.segments().map(|segment| segment.address().saturating_add(segment.size()));
        let descriptors = file.dynamic_symbols().filter_map(|symbol| {
            let name = symbol.name().ok().filter(|name| name.ends_with(".kd"))?;
            Some((name.into(), symbol.address(), Once::new()))
        });
        Some(Self { table, file_name, size: ends.max()?, descriptors: descriptors.collect() })
    }

    /// Names a kernel in the journal, the first time. Its descriptor is at `address`. Returns where
    /// the whole code object is.
    pub fn introduce(&self, kernel: &code_object::Kernel, address: u64) -> Range<u64> {
        let mut descriptors = self.descriptors.iter();
        let Some((_, offset, once)) = descriptors.find(|(name, ..)| *name == kernel.symbol) else {
            return 0..0;
        };
        let base = address.wrapping_sub(*offset);
        once.call_once(|| {
            let (name, code) = (kernel.name.clone(), self.file_name.clone());
            journal::write(Entry::Kernel { kernel: address, name, code, base });
        });
        base..base.saturating_add(self.size)
    }
}
