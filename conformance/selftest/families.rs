//! Pipes and device-side enqueue, which rest on atomics between many waves and on fences between
//! kernels and the host.

use ochre_conformance::sys::*;
use ochre_conformance::{Buffer, Queue, Rig};

use crate::{Check, Coverage, same};

pub const CHECKS: &[Check] = &[Check::new("pipes", pipes), Check::new("enqueue", enqueue)];

fn pipes(rig: &Rig) -> Coverage {
    const PACKETS: u32 = 50_000;
    let program = rig.program(
        "kernel void put(write_only pipe uint p) { uint id = get_global_id(0); write_pipe(p, &id); }
        kernel void get(read_only pipe uint p, global uint *seen) {
            uint id;
            if (read_pipe(p, &id) == 0) atomic_inc(seen + id);
        }",
        "-cl-std=CL2.0",
    );
    let [put, get] = ["put", "get"].map(|name| program.kernel(name).expect("creating a kernel"));
    let pipe = Buffer::pipe(&rig.context, 4, PACKETS + 7).expect("creating a pipe");
    let seen = rig.zeros::<u32>(PACKETS as usize);
    for _ in 0..3 {
        rig.launch(&put, &[&pipe], PACKETS as usize);
        rig.launch(&get, &[&pipe, &seen], PACKETS as usize + 100);
    }
    same(&rig.download::<u32>(&seen), &vec![3; PACKETS as usize]);
    Coverage::Checked
}

fn enqueue(rig: &Rig) -> Coverage {
    let kernel = rig.kernel_with(
        "void grow(global uint *counts, uint depth) {
            atomic_inc(counts + depth);
            if (depth < 3)
                enqueue_kernel(get_default_queue(), CLK_ENQUEUE_FLAGS_WAIT_KERNEL, ndrange_1D(2),
                               ^{ grow(counts, depth + 1); });
        }
        kernel void k(global uint *counts) { grow(counts, 0); }",
        "-cl-std=CL2.0",
    );
    let _queue = Queue::on_device(&rig.context, rig.device, CL_QUEUE_ON_DEVICE_DEFAULT, 1 << 20)
        .expect("creating a device queue");
    same(&rig.output::<u32, 1>(&kernel, 4, 1000), &[1000, 2000, 4000, 8000]);
    Coverage::Checked
}
