//! What a guest in someone else's process must mind: its log, its panics and `fork`.

mod repeats;

use std::io::{IsTerminal, Write};
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Layer, Registry};

use crate::settings;
use repeats::DropRepeats;

/// Starts the log. It is private to this library, and by default shows only lost devices and
/// Ochre's own bugs.
pub(crate) fn start_log() {
    let filter = settings::get().log.as_deref().map(str::parse::<Targets>);
    let is_invalid = matches!(filter, Some(Err(_)));
    let filter = filter
        .and_then(Result::ok)
        .unwrap_or_else(|| Targets::new().with_default(LevelFilter::ERROR));
    let is_brief = Layer::<Registry>::max_level_hint(&filter) <= Some(LevelFilter::WARN);
    let repeats = is_brief.then(DropRepeats::default);
    let output = tracing_subscriber::fmt().with_writer(std::io::stderr).log_internal_errors(false);
    let _ = tracing::subscriber::set_global_default(
        output.with_max_level(LevelFilter::TRACE).finish().with(filter).with(repeats),
    );
    if is_invalid {
        tracing::error!("OCHRE_LOG is not a filter; try OCHRE_LOG=debug");
    }
}

/// Tells a person at a terminal why a device is missing. Elsewhere it only reaches the log.
pub(crate) fn advise(cause_and_cure: &str) {
    if std::io::stderr().is_terminal() {
        let _ = writeln!(std::io::stderr(), "ochre: {cause_and_cure}");
    } else {
        tracing::warn!("{cause_and_cure}");
    }
}

static IS_FORKED: AtomicBool = AtomicBool::new(false);

/// Whether this is a child of a process that had started a device. It has neither our threads nor
/// the GPU's mappings.
pub fn is_forked() -> bool {
    IS_FORKED.load(Ordering::Relaxed)
}

pub(crate) fn watch_for_fork() {
    extern "C" fn in_child() {
        IS_FORKED.store(true, Ordering::Relaxed);
    }
    static REGISTERED: Once = Once::new();
    // SAFETY: the handler only stores a flag, and this library is never unloaded.
    REGISTERED.call_once(|| unsafe {
        libc::pthread_atfork(None, None, Some(in_child));
    });
}

/// Writes a kernel's output through C's `stdout`, so that it keeps its place among the
/// application's own.
pub(crate) fn print(bytes: &[u8]) {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
    }
    // SAFETY: the bytes are readable, and C's streams lock themselves.
    unsafe {
        libc::fwrite(bytes.as_ptr().cast(), 1, bytes.len(), stdout);
        libc::fflush(stdout);
    }
}
