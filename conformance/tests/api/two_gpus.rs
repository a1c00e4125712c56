//! Two GPUs in one context, in each pairing of the ways in which a GPU's memory can be arranged.

use crate::support::*;

pub const PAIRS: [&str; 3] = [
    "gfx1030:small-bar,gfx1030:small-bar",
    "gfx1030:large-bar,gfx1030:small-bar",
    "gfx1030:apu,gfx1030:large-bar",
];

/// Runs `test` with a queue on each of two emulated GPUs, in a child process for each pairing.
pub fn on_two_gpus(test: impl FnOnce(&Rig, [Queue; 2])) {
    in_child(|| {
        let devices = Platform::first().devices(CL_DEVICE_TYPE_ALL).unwrap();
        let rig = Rig::on(&devices);
        test(&rig, [0, 1].map(|index| Queue::new(&rig.context, devices[index], 0).unwrap()));
    });
    for pair in PAIRS {
        println!("on {pair}");
        Child::default().gpus(pair).run();
    }
}

fn devices() -> [Device; 2] {
    Platform::first().devices(CL_DEVICE_TYPE_ALL).unwrap().try_into().unwrap()
}

#[test]
fn buffer_follows_its_commands_from_gpu_to_gpu() {
    on_two_gpus(|rig, queues| {
        let (kernel, count) = (rig.kernel(INCREMENT), 70_000);
        let in_host_memory = Buffer::over(&rig.context, 0, vec![0u32; count].leak()).unwrap();
        for buffer in [rig.zeros::<u32>(count), in_host_memory] {
            kernel.set(0, &buffer).unwrap();
            let mut last = queues[1].after(&[]).migrate(&buffer, 0).unwrap();
            for turn in 0..9 {
                last = queues[turn % 2].after(&[&last]).launch(&kernel, count).unwrap();
            }
            let mut mapping = queues[1].after(&[&last]).map(&buffer, CL_MAP_WRITE, 4, 4).unwrap();
            mapping.bytes()[0] += 1;
            queues[1].after(&[]).unmap(mapping).unwrap().wait().unwrap();
            let mut expected = vec![9u32; count];
            expected[1] = 10;
            same(&queues[0].download(&buffer).unwrap(), &expected);
        }
    });
}

#[test]
fn gpus_write_disjoint_sub_buffers_at_once() {
    on_two_gpus(|rig, queues| {
        let kernel = rig.kernel(INCREMENT);
        let step = rig.device.alignment();
        let whole = rig.zeros::<u8>(8 * step);
        let parts: Vec<_> =
            (0..8).map(|part| whole.sub_buffer(0, part * step, step).unwrap()).collect();
        for round in 0..3 {
            for (index, part) in parts.iter().enumerate() {
                kernel.set(0, part).unwrap();
                queues[(index + round) % 2].enqueue().launch(&kernel, step / 4).unwrap();
            }
            for queue in queues.iter() {
                queue.finish().unwrap();
            }
        }
        for queue in queues {
            same(&queue.download::<u32>(&whole).unwrap(), &vec![3; 2 * step]);
        }
    });
}

#[test]
fn program_is_built_for_each_gpu_separately() {
    on_two_gpus(|rig, queues| {
        let program = rig.source("kernel void k(global int *p) { *p = VALUE; }");
        let buffer = rig.zeros::<i32>(1);
        let run = |queue: &Queue| {
            let kernel = program.kernel("k")?;
            kernel.set(0, &buffer)?;
            queue.enqueue().launch(&kernel, 1)?;
            queue.download::<i32>(&buffer)
        };
        program.build_for(&devices()[1..], "-DVALUE=2").unwrap();
        assert_eq!(
            queues.each_ref().map(run),
            [Err(Error(CL_INVALID_PROGRAM_EXECUTABLE)), Ok(vec![2])]
        );
        assert!(program.binaries().unwrap()[0].is_empty());
        program.build_for(&devices()[..1], "-DVALUE=1").unwrap();
        assert_eq!(queues.each_ref().map(run), [Ok(vec![1]), Ok(vec![2])]);
    });
}

#[test]
fn gpu_outside_the_context_is_refused() {
    on_two_gpus(|_, _| {
        let [inside, outside] = devices();
        let rig = Rig::on(&[inside]);
        refused(Queue::new(&rig.context, outside, 0), CL_INVALID_DEVICE);
        refused(rig.source(INCREMENT).build_for(&[outside], ""), CL_INVALID_DEVICE);
    });
}
