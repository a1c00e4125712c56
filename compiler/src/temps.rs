//! `-save-temps`: keeps what each stage made.

use std::ffi::OsString;

use ochre_compiler_interface::options::Options;
use ochre_compiler_interface::{Request, Target};

use crate::report::{Outcome, Report};

pub struct Temps<'a> {
    /// Each file's path, up to its extension.
    stem: Option<OsString>,
    report: &'a Report,
}

impl<'a> Temps<'a> {
    pub fn new(request: &Request, options: &Options, target: &Target, report: &'a Report) -> Self {
        let stem = options.save_temps.clone().map(|prefix| {
            report.forbid_caching();
            let is_folder = prefix.as_os_str().is_empty() || prefix.is_dir();
            let mut stem = if is_folder { prefix.join("ochre") } else { prefix }.into_os_string();
            // The hash tells apart the many programs that an application builds with the same
            // options.
            stem.push(format!(
                "_{}_{}.",
                &blake3::hash(&request.to_bytes()).to_hex()[..8],
                target.processor
            ));
            stem
        });
        Self { stem, report }
    }

    /// Calls `content` and saves the result, but only under `-save-temps`. A file that cannot be
    /// written gives a warning.
    pub fn save(&self, extension: &str, content: impl FnOnce() -> Outcome<Vec<u8>>) -> Outcome<()> {
        let Some(mut path) = self.stem.clone() else { return Ok(()) };
        path.push(extension);
        match std::fs::write(&path, content()?) {
            Ok(()) => self.report.message("", "note", format!("saved {}", path.display())),
            Err(error) => self.report.message(
                "",
                "warning",
                format!("cannot write {}: {error}", path.display()),
            ),
        }
        Ok(())
    }
}
