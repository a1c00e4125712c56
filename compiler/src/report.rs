//! What a job tells its caller besides the binary. It outlives a job that is abandoned.

use std::cell::{Cell, RefCell};
use std::fmt::Display;
use std::path::Path;

use ochre_compiler_interface::{Dependency, Failure, Response};

use crate::limits;

pub type Outcome<T> = Result<T, Failure>;

#[derive(Default)]
pub struct Report {
    log: RefCell<Vec<u8>>,
    dependencies: RefCell<Vec<Dependency>>,
    uncacheable: Cell<bool>,
}

impl Report {
    pub fn write(&self, text: &[u8]) {
        let mut log = self.log.borrow_mut();
        if log.len() < limits::LOG_SIZE {
            let room = limits::LOG_SIZE - log.len();
            log.extend_from_slice(&text[..text.len().min(room)]);
            if text.len() >= room {
                log.extend_from_slice(b"\nnote: the rest of the log is left out\n");
            }
        }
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
        let dependency = Dependency { path: path.into(), content: content.map(|bytes| blake3::hash(bytes).into()) };
        self.dependencies.borrow_mut().push(dependency);
    }

    pub fn forbid_caching(&self) {
        self.uncacheable.set(true);
    }

    pub fn into_response(self, binary: Outcome<Vec<u8>>) -> Response {
        Response {
            log: to_text(&self.log.into_inner()),
            binary: binary.map(Into::into),
            dependencies: self.dependencies.into_inner(),
            cacheable: !self.uncacheable.get(),
        }
    }

    /// The response of a job that will never resume.
    pub fn to_abandoned(&self, reason: &[u8]) -> Response {
        // SAFETY: if the job had the log borrowed, it stopped before an allocation, which leaves a vector whole.
        let log = unsafe { &*self.log.as_ptr() };
        let log = to_text(&[log, &b"error: "[..], reason.trim_ascii_end(), b"\n"].concat());
        Response { log, binary: Err(Failure::Program), dependencies: Vec::new(), cacheable: false }
    }
}

/// Applications read the log as a C string.
fn to_text(log: &[u8]) -> String {
    String::from_utf8_lossy(log).replace('\0', "\u{fffd}")
}
