//! The timeline that `OCHRE_TRACE` asks for, in the JSON trace format that Perfetto opens.
//!
//! Each event is one appended line, so processes can share the file and a crash loses nothing. The
//! format lets the array stay open.

use std::fs::File;
use std::sync::LazyLock;

use ochre_guest::file::append;
use serde_json::{Value, json};

use crate::settings;

static FILE: LazyLock<Option<File>> = LazyLock::new(|| {
    let path = settings::get().trace_file.as_ref()?;
    let open = || {
        let file = File::options().create(true).append(true).open(path)?;
        if file.metadata()?.len() == 0 {
            append(&file, b"[\n")?;
        }
        std::io::Result::Ok(file)
    };
    let file = open();
    if let Err(error) = &file {
        tracing::error!("the trace cannot be written to {}: {error}", path.display());
    }
    file.ok()
});

pub fn is_on() -> bool {
    FILE.is_some()
}

/// Nanoseconds on the timeline's clock.
pub(crate) fn now() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is a place for the result.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

fn write(event: &Value) {
    if let Some(file) = FILE.as_ref() {
        let _ = append(file, format!("{event},\n").as_bytes());
    }
}

/// A row of the timeline: a thread or a command queue.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Track(u32);

impl Track {
    /// Makes a row whose id no thread can have.
    pub fn new(number: u32, name: &str) -> Self {
        const PAST_THREAD_IDS: u32 = 1 << 23;
        let id = PAST_THREAD_IDS + number;
        write(&json!({
            "ph": "M", "name": "thread_name", "pid": std::process::id(), "tid": id,
            "args": {"name": name},
        }));
        Self(id)
    }

    pub fn record(self, category: &str, name: &str, [start, end]: [u64; 2], details: Value) {
        let microseconds = |nanoseconds| nanoseconds as f64 / 1e3;
        write(&json!({
            "ph": "X", "cat": category, "name": name, "pid": std::process::id(), "tid": self.0,
            "ts": microseconds(start), "dur": microseconds(end.saturating_sub(start)),
            "args": details,
        }));
    }
}

/// Runs `work`, and records it on the calling thread's row.
#[inline]
pub fn span<T>(category: &str, name: &str, work: impl FnOnce() -> T) -> T {
    let start = is_on().then(now);
    let result = work();
    if let Some(start) = start {
        // SAFETY: `gettid` has no preconditions.
        Track(unsafe { libc::gettid() } as u32).record(category, name, [start, now()], json!({}));
    }
    result
}
