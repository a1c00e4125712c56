//! Whether an out-of-order queue stays quick after it has held very many commands.

use std::time::Duration;

use ochre_conformance::sys::CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;
use ochre_conformance::workloads::{Benchmark, Session};

pub const OUT_OF_ORDER: &[Benchmark] = &[
    Benchmark::new("new-queue", |session| round_trip(session, 0)),
    Benchmark::new("after-burst", |session| round_trip(session, 100_000)),
];

/// The time of a launch and a `clFinish`, on a queue that once held `burst` launches together.
fn round_trip(session: &Session, burst: usize) -> Duration {
    let rig = session.rig();
    let queue = rig.new_queue(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    let kernel = rig.kernel("kernel void count(global uint *p) { atomic_inc(p); }");
    let counter = rig.zeros::<u32>(1);
    kernel.set(0, &counter).expect("setting the argument");

    let gate = rig.gate();
    for _ in 0..burst {
        queue.after(&[&gate]).launch(&kernel, 1).expect("enqueuing the burst");
    }
    gate.complete();
    queue.finish().expect("finishing the burst");

    let mut expected = burst as u32;
    let time = session.typical(|| {
        expected += 1;
        queue.enqueue().launch(&kernel, 1)?;
        queue.finish()
    });
    assert_eq!(rig.download::<u32>(&counter), [expected], "launches that ran");
    time
}
