//! What a job tells its caller besides the binary.

use std::cell::{Cell, RefCell};
use std::fmt::Display;
use std::path::Path;

use ochre_compiler_interface::{Dependency, Failure, Response};

use crate::shim;

pub type Outcome<T> = Result<T, Failure>;

#[derive(Default)]
pub struct Report {
    dependencies: RefCell<Vec<Dependency>>,
    uncacheable: Cell<bool>,
}

impl Report {
    /// Appends to the build log. The shim holds the log, so that it survives a job that crashes.
    pub fn write(&self, text: &[u8]) {
        shim::ochre_log(text.into());
    }

    /// Logs a line as Clang would. The location may be empty.
    pub fn message(&self, location: &str, severity: &str, message: impl Display) {
        let separator = if location.is_empty() { "" } else { ": " };
        self.write(format!("{location}{separator}{severity}: {message}\n").as_bytes());
    }

    /// Logs an error, and returns the failure for `?`.
    pub fn fail(&self, failure: Failure, message: impl Display) -> Failure {
        self.message("", "error", message);
        failure
    }

    pub fn depends_on(&self, path: &Path, content: Option<&[u8]>) {
        let dependency = Dependency {
            path: path.into(),
            content: content.map(|bytes| blake3::hash(bytes).into()),
        };
        self.dependencies.borrow_mut().push(dependency);
    }

    pub fn forbid_caching(&self) {
        self.uncacheable.set(true);
    }

    pub fn into_response(self, binary: Outcome<Vec<u8>>) -> Response {
        Response {
            log: String::new(),
            binary: binary.map(Into::into),
            dependencies: self.dependencies.into_inner(),
            cacheable: !self.uncacheable.get(),
        }
    }
}
