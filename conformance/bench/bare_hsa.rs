//! The floor under any OpenCL driver: the same host costs for a client that talks to the HSA
//! runtime directly.

use std::ffi::CString;
use std::time::Duration;

use ochre_conformance::workloads::host::{BURST_LENGTH, CHAIN_LENGTH, COUNT};
use ochre_conformance::workloads::{Benchmark, Session};
use ochre_hsa::{
    Agent, Dispatch, Executable, Ordering, PoolKind, Priority, Queue, Runtime, Scope, Signal,
    code_object,
};

pub const FLOORS: &[Benchmark] = &[
    Benchmark::new("start", |session| session.once(|| _ = new_queue(first_gpu()))),
    Benchmark::new("round-trip", |session| in_one_queue(session, 1)),
    Benchmark::new("burst", |session| in_one_queue(session, BURST_LENGTH)),
    // The cheapest way to run a chain is in one ring, whichever OpenCL queues its links came from.
    Benchmark::new("chain", |session| in_one_queue(session, CHAIN_LENGTH)),
];

const IN_ORDER: Ordering = Ordering { barrier: true, acquire: Scope::Agent, release: Scope::Agent };
const LAST: Ordering = Ordering { release: Scope::System, ..IN_ORDER };

fn first_gpu() -> Agent {
    Runtime::start("libhsa-runtime64.so.1".as_ref())
        .and_then(Runtime::gpus)
        .expect("starting the HSA runtime")[0]
}

fn new_queue(gpu: Agent) -> Queue {
    Queue::new(gpu, 4096, Priority::Normal, |error| eprintln!("{error}")).expect("creating a queue")
}

/// The time of one launch, where `work` makes `launches` of them and waits.
fn per_launch(
    session: &Session,
    gpu: Agent,
    launches: u32,
    mut work: impl FnMut(&Dispatch),
) -> Duration {
    let binary = session.rig().program(COUNT, "").binaries().expect("reading the binary").remove(0);
    let kernel = code_object::read(&binary).expect("reading the code object").kernels.remove(0);
    let executable = Executable::load(gpu, binary.into()).expect("loading the code object");
    let pools =
        gpu.runtime().cpus().and_then(|cpus| cpus[0].pools()).expect("listing the host's pools");
    let pool =
        pools.iter().find(|pool| pool.kind == PoolKind::Kernarg).expect("a pool for arguments");
    let [arguments, counter] = [(); 2].map(|()| pool.allocate(4096, &[gpu]).expect("allocating"));
    let [argument_bytes, count] =
        [&arguments, &counter].map(|memory| memory.host_span().expect("host memory"));
    argument_bytes.write(0, &counter.address().to_le_bytes());
    count.write(0, &[0; 4]);
    let symbol = CString::new(kernel.symbol).expect("a symbol holds no NUL");
    let dispatch = Dispatch {
        kernel_object: executable.kernel_object(&symbol).expect("finding the kernel"),
        kernarg_address: arguments.address(),
        dimensions: 1,
        grid: [1; 3],
        group: [1; 3],
        group_segment_size: 0,
        private_segment_size: 0,
    };
    let mut expected = 0u32;
    let time = session.typical(|| {
        expected += launches;
        work(&dispatch);
        Ok(())
    });
    assert_eq!(count.part(0, 4).to_vec(), expected.to_le_bytes(), "launches that ran");
    time / launches
}

fn in_one_queue(session: &Session, launches: u32) -> Duration {
    let gpu = first_gpu();
    let mut queue = new_queue(gpu);
    let done = Signal::new(gpu.runtime()).expect("creating a signal");
    per_launch(session, gpu, launches, |dispatch| {
        done.reset(1);
        for _ in 1..launches {
            // SAFETY: the kernel and its arguments outlive the wait below.
            unsafe { queue.push_dispatch(dispatch, IN_ORDER, None) };
            queue.ring_doorbell();
        }
        // SAFETY: the kernel, its arguments and the signal outlive the wait below.
        unsafe { queue.push_dispatch(dispatch, LAST, Some(&done)) };
        queue.ring_doorbell();
        while done.wait(Duration::from_secs(1)) > 0 {}
    })
}
