//! What the driver itself costs: starting, building and launching.

use std::time::{Duration, SystemTime};

use crate::{Kernel, Queue, Result};

use super::{Benchmark, Session};

pub const HOST_COSTS: &[Benchmark] = &[
    Benchmark::new("start", start),
    Benchmark::new("build", build),
    Benchmark::new(CACHED_BUILD, |session| source_to_result(session, 7)),
    Benchmark::new("round-trip", round_trip),
    Benchmark::new("crowded", crowded),
    Benchmark::new("burst", burst),
    Benchmark::new("chain", chain),
];

/// This benchmark needs an earlier process to have filled the cache.
pub const CACHED_BUILD: &str = "cached-build";

/// A process can measure these only once.
pub const ONE_SHOT: [&str; 3] = ["start", "build", CACHED_BUILD];

pub const BURST_LENGTH: u32 = 2000;
pub const CHAIN_LENGTH: u32 = 200;
pub const COUNT: &str = "kernel void count(global uint *p) { *p += 1; }";

/// Times the start, from the first OpenCL call, which loads the driver, to the first queue.
fn start(session: &Session) -> Duration {
    let time = session.once(|| session.rig().queue.finish().expect("finishing an empty queue"));
    source_to_result(session, 7);
    time
}

/// Times the first build in the process, of a source that no cache has seen.
fn build(session: &Session) -> Duration {
    source_to_result(
        session,
        SystemTime::UNIX_EPOCH.elapsed().expect("the clock is set").as_nanos() as u32,
    )
}

fn source_to_result(session: &Session, value: u32) -> Duration {
    let rig = session.rig();
    session.once(|| {
        let kernel = rig
            .kernel(format!("kernel void k(global uint *p) {{ p[get_global_id(0)] = {value}u; }}"));
        assert_eq!(rig.output::<u32, 1>(&kernel, 64, 64), [value; 64]);
    })
}

/// The time of one launch, where `work` makes `launches` of them and waits.
fn per_launch(
    session: &Session,
    launches: u32,
    work: impl Fn(&Queue, &Kernel) -> Result<()>,
) -> Duration {
    let rig = session.rig();
    let kernel = rig.kernel(COUNT);
    let counter = rig.zeros::<u32>(1);
    let mut expected = 0;
    kernel.set(0, &counter).expect("setting the argument");
    let time = session.typical(|| {
        expected += launches;
        work(&rig.queue, &kernel)
    });
    assert_eq!(rig.download::<u32>(&counter), [expected], "launches that ran");
    time / launches
}

fn round_trip(session: &Session) -> Duration {
    per_launch(session, 1, |queue, kernel| {
        queue.enqueue().launch(kernel, 1)?;
        queue.finish()
    })
}

/// The round trip again, beside a hundred other queues, and ten thousand buffers with a command
/// pending on each.
fn crowded(session: &Session) -> Duration {
    let rig = session.rig();
    let gate = rig.gate();
    let queues = [(); 100].map(|()| rig.new_queue(0));
    let pending = |queue: &Queue| queue.after(&[&gate]).fill(&rig.zeros::<u32>(1), &[1u32], 0, 4);
    let fills: Result<Vec<_>> = queues.iter().cycle().take(10_000).map(pending).collect();
    let time = round_trip(session);
    gate.complete();
    for fill in fills.expect("enqueuing the pending commands") {
        fill.wait().expect("the pending commands complete");
    }
    time
}

fn burst(session: &Session) -> Duration {
    per_launch(session, BURST_LENGTH, |queue, kernel| {
        for _ in 0..BURST_LENGTH {
            queue.enqueue().launch(kernel, 1)?;
        }
        queue.finish()
    })
}

/// Each launch waits for the one before, which is on the other of two queues.
fn chain(session: &Session) -> Duration {
    let second = session.rig().new_queue(0);
    per_launch(session, CHAIN_LENGTH, |first, kernel| {
        let mut last = first.after(&[]).launch(kernel, 1)?;
        for queue in [&second, first].into_iter().cycle().take(CHAIN_LENGTH as usize - 1) {
            last = queue.after(&[&last]).launch(kernel, 1)?;
        }
        first.flush()?;
        second.flush()?;
        last.wait()
    })
}
