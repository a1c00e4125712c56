//! `cl_khr_command_buffer`.

use crate::support::*;

#[test]
fn a_replay_uses_the_arguments_as_they_were_recorded() {
    let rig = Rig::default();
    let (kernel, sum, copy) = (rig.kernel(APPEND), rig.zeros::<u32>(1), rig.zeros::<u32>(1));
    // More than any ring takes at once.
    for count in [1, 3, 2500] {
        let recording = Recording::new(&rig.queue).unwrap();
        recording.fill(&[], &sum, 0u32).unwrap();
        for digit in 0..count {
            kernel.set_all(&[&sum, &digit]).unwrap();
            recording.launch(&[], &kernel, 1).unwrap();
        }
        recording.copy(&[], &sum, &copy).unwrap();
        recording.finalize().unwrap();
        kernel.set(1, &99u32).unwrap();
        for _ in 0..2 {
            rig.queue.enqueue().fill(&copy, &[7u32], 0, 4).unwrap();
            recording.replay(rig.queue.enqueue()).unwrap();
            assert_eq!(rig.download::<u32>(&copy), [appended(0..count)]);
        }
    }
}

#[test]
fn replays_wait_for_events_and_outlive_their_objects() {
    let rig = Rig::default();
    let (queue, gate) = (
        rig.new_queue(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE | CL_QUEUE_PROFILING_ENABLE),
        rig.gate(),
    );
    let (kernel, values) = (rig.kernel(INCREMENT), rig.zeros::<u32>(1000));
    kernel.set(0, &values).unwrap();
    let recording = Recording::new(&queue).unwrap();
    let first = recording.launch(&[], &kernel, 1000).unwrap();
    recording.launch(&[first], &kernel, 1000).unwrap();
    recording.finalize().unwrap();

    let earlier = recording.replay(queue.after(&[&gate])).unwrap();
    let later = recording.replay(rig.queue.after(&[&earlier])).unwrap();
    drop((recording, kernel));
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
        let (count, show) = (
            rig.kernel(INCREMENT),
            rig.kernel(r#"kernel void show(global uint *p) { printf("%u,", *p); }"#),
        );
        let (value, recording) = (rig.zeros::<u32>(1), Recording::new(&rig.queue).unwrap());
        for kernel in [&count, &show, &count] {
            kernel.set(0, &value).and_then(|()| recording.launch(&[], kernel, 1)).unwrap();
        }
        recording.finalize().unwrap();
        (0..3).try_for_each(|_| recording.replay(rig.queue.enqueue())).unwrap();
        rig.queue.finish().unwrap();
    });
    assert_eq!(output.stdout, "1,3,5,");
}

#[test]
fn calls_in_the_wrong_state_are_refused() {
    let rig = Rig::default();
    let (buffer, recording) = (rig.zeros::<u32>(4), Recording::new(&rig.queue).unwrap());
    refused(recording.replay(rig.queue.enqueue()), CL_INVALID_OPERATION);
    let point = recording.fill(&[], &buffer, 5u32).unwrap();
    refused(recording.fill(&[point + 1], &buffer, 6u32), CL_INVALID_SYNC_POINT_WAIT_LIST_KHR);
    recording.finalize().unwrap();
    refused(recording.fill(&[], &buffer, 7u32), CL_INVALID_OPERATION);
    refused(recording.finalize(), CL_INVALID_OPERATION);
    refused(recording.replay(Rig::default().queue.enqueue()), CL_INVALID_CONTEXT);
    recording.replay(rig.queue.enqueue()).unwrap();
    assert_eq!(rig.download::<u32>(&buffer), [5; 4]);
}
