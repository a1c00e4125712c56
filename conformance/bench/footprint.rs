//! The CPU time that waiting for the device costs.

use std::time::{Duration, Instant};

use ochre_conformance::workloads::{Benchmark, Session, read_clock};

use crate::recorded::BUSY;

pub const FOOTPRINT: &[Benchmark] = &[Benchmark::new("wait", wait)];

/// The CPU time of a thread that waits for a long kernel, for each second that it waits.
fn wait(session: &Session) -> Duration {
    let rig = session.rig();
    let busy = rig.kernel(BUSY);
    let counter = rig.zeros::<u32>(1);
    let mut turns = 1000u32;
    loop {
        let started = Instant::now();
        let before = read_clock(libc::CLOCK_THREAD_CPUTIME_ID);
        rig.launch(&busy, &[&counter, &turns], 1);
        rig.queue.finish().expect("waiting for the kernel");
        let waited = started.elapsed();
        let used = read_clock(libc::CLOCK_THREAD_CPUTIME_ID) - before;
        // The first launch may be long only because the driver compiles.
        if waited.as_millis() > 300 && turns > 1000 {
            return used.div_f64(waited.as_secs_f64());
        }
        turns = turns.saturating_mul(3);
    }
}
