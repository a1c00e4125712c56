//! `cl_khr_command_buffer`.

use crate::pointers::{self, Pointer};
use crate::support::*;
use crate::two_gpus::on_two_gpus;

#[test]
fn a_replay_uses_the_arguments_as_they_were_recorded() {
    let rig = Rig::default();
    let kernel = rig.kernel(APPEND);
    let sum = rig.zeros::<u32>(1);
    let copy = rig.zeros::<u32>(1);
    // The last count is more than a ring takes at once.
    for count in [1, 3, 2500] {
        let commands = CommandBuffer::new(&rig.queue).unwrap();
        commands.fill(&[], &sum, 0u32).unwrap();
        for digit in 0..count {
            kernel.set_all(&[&sum, &digit]).unwrap();
            commands.launch(&[], &kernel, 1).unwrap();
        }
        commands.copy(&[], &sum, &copy).unwrap();
        commands.finalize().unwrap();
        kernel.set(1, &99u32).unwrap();
        for _ in 0..2 {
            rig.queue.enqueue().fill(&copy, &[7u32], 0, 4).unwrap();
            commands.replay(rig.queue.enqueue()).unwrap();
            assert_eq!(rig.download::<u32>(&copy), [appended(0..count)]);
        }
    }
}

#[test]
fn replays_wait_for_events_and_outlive_their_objects() {
    let rig = Rig::default();
    let queue = rig.new_queue(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE | CL_QUEUE_PROFILING_ENABLE);
    let gate = rig.gate();
    let kernel = rig.kernel(INCREMENT);
    let values = rig.zeros::<u32>(1000);
    kernel.set(0, &values).unwrap();
    let commands = CommandBuffer::new(&queue).unwrap();
    let first = commands.launch(&[], &kernel, 1000).unwrap();
    commands.launch(&[first], &kernel, 1000).unwrap();
    commands.finalize().unwrap();

    let earlier = commands.replay(queue.after(&[&gate])).unwrap();
    let later = commands.replay(rig.queue.after(&[&earlier])).unwrap();
    drop((commands, kernel));
    pause();
    assert!(earlier.status() > CL_COMPLETE);
    gate.complete();
    later.wait().unwrap();
    assert_eq!(rig.download::<u32>(&values), [4; 1000]);
    let times = [CL_PROFILING_COMMAND_QUEUED, CL_PROFILING_COMMAND_START, CL_PROFILING_COMMAND_END];
    let [queued, started, ended] =
        times.map(|name| earlier.profiling_info(name).unwrap().value::<u64>());
    assert!(queued < started && started < ended, "{queued} {started} {ended}");
}

#[test]
fn each_replay_prints() {
    let output = isolated(&[], || {
        let rig = Rig::default();
        let count = rig.kernel(INCREMENT);
        let show = rig.kernel(r#"kernel void show(global uint *p) { printf("%u,", *p); }"#);
        let value = rig.zeros::<u32>(1);
        let commands = CommandBuffer::new(&rig.queue).unwrap();
        for kernel in [&count, &show, &count] {
            kernel.set(0, &value).unwrap();
            commands.launch(&[], kernel, 1).unwrap();
        }
        commands.finalize().unwrap();
        for _ in 0..3 {
            commands.replay(rig.queue.enqueue()).unwrap();
        }
        rig.queue.finish().unwrap();
    });
    assert_eq!(output.stdout, "1,3,5,");
}

#[test]
fn calls_in_the_wrong_state_are_refused() {
    let rig = Rig::default();
    let buffer = rig.zeros::<u32>(4);
    let commands = CommandBuffer::new(&rig.queue).unwrap();
    refused(commands.replay(rig.queue.enqueue()), CL_INVALID_OPERATION);
    let point = commands.fill(&[], &buffer, 5u32).unwrap();
    refused(commands.fill(&[point + 1], &buffer, 6u32), CL_INVALID_SYNC_POINT_WAIT_LIST_KHR);
    commands.finalize().unwrap();
    refused(commands.fill(&[], &buffer, 7u32), CL_INVALID_OPERATION);
    refused(commands.finalize(), CL_INVALID_OPERATION);
    refused(commands.replay(Rig::default().queue.enqueue()), CL_INVALID_CONTEXT);
    commands.replay(rig.queue.enqueue()).unwrap();
    assert_eq!(rig.download::<u32>(&buffer), [5; 4]);
}

/// Records a copy from the host to a device allocation and one back, and checks that each replay
/// moves the bytes that are there when it runs.
fn check_recorded_round_trip(rig: &Rig, queue: &Queue, owner: Device) {
    for count in [1, 10_000, 600_000] {
        let size = 4 * count;
        let on_device = pointers::allocate_on_device(rig, owner, size).unwrap();
        let (mut input, mut output) = (vec![1u32; count], vec![0u32; count]);
        let commands = CommandBuffer::new(queue).unwrap();
        let [from, to]: [Pointer; 2] = [input.as_mut_ptr().cast(), output.as_mut_ptr().cast()];
        // SAFETY: the vectors and the allocation outlive the last replay, which is waited for.
        unsafe {
            let written = commands.copy_memory(&[], from, on_device, size).unwrap();
            commands.copy_memory(&[written], on_device, to, size).unwrap();
        }
        commands.finalize().unwrap();
        queue.finish().unwrap();
        same(&output, &vec![0; count]);

        for value in [2, 3] {
            input.fill(value);
            commands.replay(queue.after(&[])).unwrap().wait().unwrap();
            same(&output, &vec![value; count]);
        }
        // A replay that is held must take the bytes of the moment at which it runs.
        let gate = rig.gate();
        let held = commands.replay(queue.after(&[&gate])).unwrap();
        input.fill(4);
        gate.complete();
        held.wait().unwrap();
        same(&output, &vec![4; count]);
        pointers::free(rig, on_device).unwrap();
    }
}

#[test]
fn copies_between_host_and_device_memory_move_the_bytes_of_each_replay() {
    let rig = Rig::default();
    check_recorded_round_trip(&rig, &rig.queue, rig.device);
}

#[test]
fn copies_through_another_devices_memory_move_the_bytes_of_each_replay() {
    on_two_gpus(|rig, queues| check_recorded_round_trip(rig, &queues[1], rig.device));
}
