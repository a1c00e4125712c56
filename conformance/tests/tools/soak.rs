//! Makes ten million launches from eight threads that keep creating and releasing objects. It fails
//! if the process's memory, descriptors or threads keep growing.

use std::process::ExitCode;

use ochre_conformance::sys::*;
use ochre_conformance::{Context, Program, Result, Rig};

const THREADS: usize = 8;
const PHASES: usize = 10;
const BATCHES: usize = 250;
const BATCH_LAUNCHES: u32 = 500;

/// Pools and the allocator's arenas reach their sizes during these phases.
const WARM_PHASES: usize = 3;
const MEMORY_SLACK_KIB: usize = 16 << 10;

const SOURCE: &str = "kernel void add(global uint *p, uint amount) { *p += amount; }";

#[derive(Clone, Copy, Debug, Default)]
struct Footprint {
    resident_kib: usize,
    descriptors: usize,
    threads: usize,
}

impl Footprint {
    fn now() -> Self {
        let count = |folder| std::fs::read_dir(folder).expect("reading /proc").count();
        let status = std::fs::read_to_string("/proc/self/status").expect("reading /proc");
        let resident = status
            .lines()
            .find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next()?.parse().ok());
        Self {
            resident_kib: resident.expect("a resident size"),
            descriptors: count("/proc/self/fd"),
            threads: count("/proc/self/task"),
        }
    }
}

/// Makes `BATCH_LAUNCHES` launches on new queues, behind a new user event, and checks their sum.
fn batch(rig: &Rig, shared: &Program, number: usize) -> Result<()> {
    let program = if number.is_multiple_of(25) { rig.program(SOURCE, "") } else { shared.clone() };
    drop(Context::new(&[rig.device])?);
    let queues = [0, CL_QUEUE_PROFILING_ENABLE].map(|properties| rig.new_queue(properties));
    let kernel = program.kernel("add")?;
    let gate = rig.gate();
    let whole = rig.zeros::<u32>(1 << (number % 14));
    let counter = whole.sub_buffer(0, 0, 4)?;
    let mut last = queues[0].after(&[&gate]).fill(&counter, &[7u32], 0, 4)?;
    last.on(CL_COMPLETE, drop)?;
    for (part, queue) in queues.iter().cycle().take(10).enumerate() {
        kernel.set_all(&[&counter, &3u32])?;
        queue.after(&[&last]).launch(&kernel, 1)?;
        for _ in 2..BATCH_LAUNCHES / 10 {
            queue.enqueue().launch(&kernel, 1)?;
        }
        last = queue.after(&[]).launch(&kernel, 1)?;
        if part == number % 3 {
            gate.complete();
        }
    }
    let read = rig.queue.after(&[&last]).start_read::<u32>(&whole, 0, 1)?;
    assert_eq!(read.wait()?, [7 + 3 * BATCH_LAUNCHES]);
    Ok(())
}

fn main() -> ExitCode {
    let rig = Rig::default();
    let program = rig.program(SOURCE, "");
    let mut warm = Footprint::default();
    for phase in 1..=PHASES {
        std::thread::scope(|scope| {
            for _ in 0..THREADS {
                scope.spawn(|| {
                    for number in 0..BATCHES {
                        batch(&rig, &program, number).expect("a batch succeeds");
                    }
                });
            }
        });
        // The threads above, and idle threads of the driver, need a moment to leave the process.
        std::thread::sleep(std::time::Duration::from_millis(200));
        let now = Footprint::now();
        println!("after {} launches: {now:?}", phase * THREADS * BATCHES * BATCH_LAUNCHES as usize);
        if phase <= WARM_PHASES {
            warm = Footprint {
                resident_kib: warm.resident_kib.max(now.resident_kib),
                descriptors: warm.descriptors.max(now.descriptors),
                threads: warm.threads.max(now.threads),
            };
        } else if now.resident_kib > warm.resident_kib + MEMORY_SLACK_KIB
            || now.descriptors > warm.descriptors
            || now.threads > warm.threads
        {
            println!("That has grown from {warm:?}.");
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}
