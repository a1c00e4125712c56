//! The host's cost for each launch of a sequence: enqueued one by one, and replayed from a command
//! buffer.

use std::time::Duration;

use ochre_conformance::sys::CL_COMPLETE;
use ochre_conformance::workloads::host::COUNT;
use ochre_conformance::workloads::{Benchmark, Session};
use ochre_conformance::{CommandBuffer, Result};

pub const RECORDED: &[Benchmark] = &[
    Benchmark::new("enqueue", |session| host_time(session, false)),
    Benchmark::new("replay", |session| host_time(session, true)),
];

const LAUNCHES: u32 = 100;
pub const BUSY: &str =
    "kernel void busy(global volatile uint *p, uint turns) { while (turns--) *p += 1; }";

/// The launches queue up behind a long kernel, so none of the device's work is counted. That kernel
/// is lengthened until it outlasts their submission.
fn host_time(session: &Session, replayed: bool) -> Duration {
    let rig = session.rig();
    let kernel = rig.kernel(COUNT);
    let busy = rig.kernel(BUSY);
    let [counter, spare] = [(); 2].map(|()| rig.zeros::<u32>(1));
    kernel.set(0, &counter).expect("setting the argument");
    let commands = CommandBuffer::new(&rig.queue).expect("creating a command buffer");
    for _ in 0..LAUNCHES {
        commands.launch(&[], &kernel, 1).expect("recording a launch");
    }
    commands.finalize().expect("finalising the command buffer");
    let submit = || {
        if replayed {
            return commands.replay(rig.queue.enqueue());
        }
        for _ in 0..LAUNCHES {
            rig.queue.enqueue().launch(&kernel, 1)?;
        }
        Ok(())
    };
    let (mut turns, mut expected) = (1000u32, 0);
    let time = session.median(|| -> Result<_> {
        loop {
            busy.set_all(&[&spare, &turns])?;
            let ahead = rig.queue.after(&[]).launch(&busy, 1)?;
            let time = session.once(|| submit().expect("submitting the launches"));
            let stayed_busy = ahead.status() > CL_COMPLETE;
            rig.queue.finish()?;
            expected += LAUNCHES;
            if stayed_busy {
                return Ok(time);
            }
            turns = turns.saturating_mul(2);
        }
    });
    assert_eq!(rig.download::<u32>(&counter), [expected], "launches that ran");
    time / LAUNCHES
}
