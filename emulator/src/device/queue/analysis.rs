//! Adds what the shader core saw of a dispatch to the journal of `ochre run`.

use ochre_analysis::journal::{self, Entry};
use ochre_shader::{Fault, FaultKind, Launch};

pub(super) fn record(launch: &Launch, kernel: u64, result: &Result<(), Fault>) {
    if let Some(counts) = launch.take_counts() {
        journal::write(Entry::Counts { kernel, counts });
    }
    if let Err(Fault { kind: FaultKind::TimeLimit, .. }) = result {
        journal::write(Entry::Stopped { kernel, waves: launch.stopped_waves() });
    }
}
