//! Events, user events, failure and profiling.

use crate::support::*;

const STAMPS: [u32; 5] = [
    CL_PROFILING_COMMAND_QUEUED,
    CL_PROFILING_COMMAND_SUBMIT,
    CL_PROFILING_COMMAND_START,
    CL_PROFILING_COMMAND_END,
    CL_PROFILING_COMMAND_COMPLETE,
];

/// One command of every kind, in order, each with the type that its event must report.
fn every_command(rig: &Rig, queue: &Queue) -> Vec<(Event, cl_command_type)> {
    let kernel = rig.kernel(INCREMENT);
    let [a, b] = [(); 2].map(|()| rig.zeros::<u32>(1 << 16));
    kernel.set(0, &a).unwrap();
    let next = || queue.after(&[]);
    let whole = Rectangle::default();
    let region = [4, 2, 1];
    let mapping = next().map(&a, CL_MAP_WRITE, 0, 64).unwrap();
    let commands = [
        (Ok(mapping.event.clone()), CL_COMMAND_MAP_BUFFER),
        (next().unmap(mapping), CL_COMMAND_UNMAP_MEM_OBJECT),
        (next().launch(&kernel, 1 << 16), CL_COMMAND_NDRANGE_KERNEL),
        (next().copy((&a, 0), (&b, 0), 1 << 18), CL_COMMAND_COPY_BUFFER),
        (next().fill(&a, &[1u8], 0, 1 << 18), CL_COMMAND_FILL_BUFFER),
        (next().marker(), CL_COMMAND_MARKER),
        (next().copy_rectangle((&a, whole), (&b, whole), region), CL_COMMAND_COPY_BUFFER_RECT),
        (next().migrate(&a, 0), CL_COMMAND_MIGRATE_MEM_OBJECTS),
        (next().barrier(), CL_COMMAND_BARRIER),
        (next().write(&a, 0, &[0u8; 1 << 18]), CL_COMMAND_WRITE_BUFFER),
        (next().read(&a, 0, &mut [0u8; 1 << 18]), CL_COMMAND_READ_BUFFER),
        (
            next().write_rectangle((&[0; 8], whole), (&a, whole), region),
            CL_COMMAND_WRITE_BUFFER_RECT,
        ),
        (
            next().read_rectangle((&a, whole), (&mut [0; 8], whole), region),
            CL_COMMAND_READ_BUFFER_RECT,
        ),
    ];
    queue.finish().unwrap();
    commands.into_iter().map(|(event, kind)| (event.unwrap(), kind)).collect()
}

#[test]
fn events_describe_their_commands() {
    let rig = Rig::default();
    for (event, kind) in every_command(&rig, &rig.queue) {
        assert_eq!(event.info(CL_EVENT_COMMAND_TYPE).unwrap().value::<u32>(), kind);
        assert_eq!(event.info(CL_EVENT_COMMAND_QUEUE).unwrap().handle(), rig.queue.raw());
        assert_eq!(event.info(CL_EVENT_CONTEXT).unwrap().handle(), rig.context.raw());
        assert_eq!(event.status(), CL_COMPLETE);
        refused(event.profiling_info(CL_PROFILING_COMMAND_END), CL_PROFILING_INFO_NOT_AVAILABLE);
    }
}

#[test]
fn time_stamps_follow_the_order_of_events() {
    let rig = Rig::default();
    let started = std::time::Instant::now();
    let commands = every_command(&rig, &rig.new_queue(CL_QUEUE_PROFILING_ENABLE));
    let elapsed = started.elapsed().as_nanos() as u64;
    let stamps =
        |event: &Event| STAMPS.map(|name| event.profiling_info(name).unwrap().value::<u64>());
    let (first, mut previous_end) = (stamps(&commands[0].0)[0], 0);
    for (event, kind) in commands {
        let stamps @ [.., start, end, _] = stamps(&event);
        assert!(
            stamps.is_sorted() && start >= previous_end,
            "{kind:#x}: {stamps:?} after {previous_end}"
        );
        assert!(end > start || kind != CL_COMMAND_NDRANGE_KERNEL);
        previous_end = end;
    }
    assert!(previous_end - first <= elapsed, "the stamps are nanoseconds");
}

#[test]
fn time_stamps_exist_only_for_complete_commands() {
    let rig = Rig::default();
    let gate = rig.gate();
    let marker = rig.new_queue(CL_QUEUE_PROFILING_ENABLE).after(&[&gate]).marker().unwrap();
    refused(marker.profiling_info(CL_PROFILING_COMMAND_QUEUED), CL_PROFILING_INFO_NOT_AVAILABLE);
    pause();
    gate.complete();
    marker.wait().unwrap();
    let [queued, _, start, ..] =
        STAMPS.map(|name| marker.profiling_info(name).unwrap().value::<u64>());
    assert!(start - queued > 20_000_000, "the pause lies between the two");
    refused(gate.profiling_info(CL_PROFILING_COMMAND_END), CL_PROFILING_INFO_NOT_AVAILABLE);
    refused(marker.profiling_info(0), CL_INVALID_VALUE);
}

#[test]
fn polling_alone_sees_a_flushed_command_complete() {
    let rig = Rig::default();
    let kernel = rig.kernel(INCREMENT);
    let buffer = rig.zeros::<u32>(64);
    rig.launch(&kernel, &[&buffer], 64);
    let read = rig.queue.after(&[]).start_read::<u32>(&buffer, 0, 64).unwrap();
    rig.queue.flush().unwrap();
    while read.event.status() > CL_COMPLETE {
        std::thread::yield_now();
    }
    assert_eq!(read.wait().unwrap(), [1; 64]);
}

#[test]
fn user_event_is_set_once() {
    let rig = Rig::default();
    let gate = rig.gate();
    assert_eq!(gate.status(), CL_SUBMITTED);
    assert_eq!(gate.info(CL_EVENT_COMMAND_TYPE).unwrap().value::<u32>(), CL_COMMAND_USER);
    assert!(gate.info(CL_EVENT_COMMAND_QUEUE).unwrap().handle().is_null());
    refused(gate.set(CL_RUNNING), CL_INVALID_VALUE);
    gate.complete();
    refused(gate.set(-1), CL_INVALID_OPERATION);
    assert_eq!(gate.status(), CL_COMPLETE);
    refused(
        call!(clSetUserEventStatus(rig.queue.after(&[]).marker().unwrap().raw(), CL_COMPLETE)),
        CL_INVALID_EVENT,
    );
}

#[test]
fn inconsistent_wait_lists_are_refused() {
    let rig = Rig::default();
    let (queue, gate) = (rig.queue.raw(), rig.gate());
    refused(
        call!(clEnqueueMarkerWithWaitList(queue, 1, null(), null_mut())),
        CL_INVALID_EVENT_WAIT_LIST,
    );
    refused(
        call!(clEnqueueMarkerWithWaitList(queue, 0, &gate.raw(), null_mut())),
        CL_INVALID_EVENT_WAIT_LIST,
    );
    refused(call!(clWaitForEvents(2, [gate.raw(), queue].as_ptr())), CL_INVALID_EVENT);
}

#[test]
fn failure_ends_the_commands_that_depend_on_it_and_no_others() {
    let rig = Rig::default();
    let (buffer, gate) = (rig.zeros::<u32>(3), rig.gate());
    let direct = rig.new_queue(0).after(&[&gate]).fill(&buffer, &[1u32], 0, 4).unwrap();
    let indirect = rig.new_queue(0).after(&[&direct]).fill(&buffer, &[1u32], 4, 4).unwrap();
    gate.set(-1234).unwrap();
    assert_eq!(gate.status(), -1234);
    for event in [&*gate, &direct, &indirect] {
        refused(event.wait(), CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
        assert!(event.status() < 0);
    }
    let late = rig.new_queue(0).after(&[&gate]).write(&buffer, 0, &[1u32]);
    refused(late, CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
    rig.queue.enqueue().fill(&buffer, &[2u32], 8, 4).unwrap();
    assert_eq!(rig.download::<u32>(&buffer), [0, 0, 2]);
}

#[test]
fn failure_wakes_a_blocked_thread() {
    let rig = Rig::default();
    let (buffer, gate) = (rig.zeros::<u32>(1), rig.gate());
    std::thread::scope(|scope| {
        let reader = scope.spawn(|| rig.queue.after(&[&gate]).read(&buffer, 0, &mut [0u32]));
        pause();
        gate.set(-1).unwrap();
        refused(reader.join().unwrap(), CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
    });
}

#[test]
fn chain_a_million_deep_completes_or_fails_on_a_small_stack() {
    let chain = |status| {
        let rig = Rig::default();
        let queue = rig.new_queue(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
        let gate = rig.gate();
        let last =
            (0..1_000_000).fold((*gate).clone(), |last, _| queue.after(&[&last]).marker().unwrap());
        gate.set(status).unwrap();
        last.wait().is_ok()
    };
    let small = std::thread::Builder::new().stack_size(256 << 10);
    assert_eq!(
        small.spawn(move || [CL_COMPLETE, -1].map(chain)).unwrap().join().unwrap(),
        [true, false]
    );
}
