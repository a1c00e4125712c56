//! Command queues: their order, and what holds them up.

use crate::support::*;

const OUT_OF_ORDER: u64 = CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;

#[test]
fn queue_reports_how_it_was_made() {
    let rig = Rig::default();
    let properties = OUT_OF_ORDER | CL_QUEUE_PROFILING_ENABLE;
    let queue = rig.new_queue(properties);
    assert_eq!(queue.info(CL_QUEUE_CONTEXT).unwrap().handle(), rig.context.raw());
    assert_eq!(queue.info(CL_QUEUE_DEVICE).unwrap().handle(), rig.device.raw());
    assert_eq!(queue.info(CL_QUEUE_PROPERTIES).unwrap().value::<u64>(), properties);
    assert_eq!(
        queue.info(CL_QUEUE_PROPERTIES_ARRAY).unwrap().values::<u64>(),
        [CL_QUEUE_PROPERTIES.into(), properties, 0]
    );
    refused(queue.info(CL_QUEUE_SIZE), CL_INVALID_COMMAND_QUEUE);
    let old = create!(clCreateCommandQueue(rig.context.raw(), rig.device.raw(), 0)).unwrap();
    // SAFETY: the new reference is ours.
    let old = unsafe { Queue::from_raw(old) };
    assert!(old.info(CL_QUEUE_PROPERTIES_ARRAY).unwrap().values::<u64>().is_empty());
}

#[test]
fn bad_queues_are_refused() {
    let Rig { context, device, .. } = Rig::default();
    refused(Queue::new(&context, device, 1 << 20), CL_INVALID_VALUE);
    refused(Queue::with_properties(&context, device, &[0x7777, 1]), CL_INVALID_VALUE);
    refused(Queue::new(&context, device, CL_QUEUE_ON_DEVICE), CL_INVALID_VALUE);
}

#[test]
fn more_launches_than_a_ring_holds_run_in_order() {
    let rig = Rig::default();
    let kernel = rig.kernel(APPEND);
    let buffer = rig.zeros::<u32>(1);
    for digit in 0..20_000u32 {
        rig.launch(&kernel, &[&buffer, &digit], 1);
    }
    assert_eq!(rig.download::<u32>(&buffer), [appended(0..20_000)]);
}

#[test]
fn more_live_events_than_the_hardware_has_signals_all_complete() {
    let rig = Rig::default();
    let kernel = rig.kernel(INCREMENT);
    let buffer = rig.zeros::<u32>(1);
    let gate = rig.gate();
    let queue = rig.new_queue(CL_QUEUE_PROFILING_ENABLE);
    kernel.set(0, &buffer).unwrap();
    let events: Vec<_> =
        (0..6000).map(|_| queue.after(&[&gate]).launch(&kernel, 1).unwrap()).collect();
    gate.complete();
    Event::wait_for_all(&events.iter().collect::<Vec<_>>()).unwrap();
    assert!(events.iter().all(|event| event.status() == CL_COMPLETE));
    assert_eq!(rig.download::<u32>(&buffer), [6000]);
}

#[test]
fn chain_across_many_queues_runs_in_order() {
    let rig = Rig::default();
    let queues: Vec<_> = (0..40).map(|index| rig.new_queue([0, OUT_OF_ORDER][index % 2])).collect();
    let kernel = rig.kernel(APPEND);
    let buffer = rig.zeros::<u32>(1);
    let mut last = rig.queue.after(&[]).marker().unwrap();
    for digit in 0..1000u32 {
        kernel.set_all(&[&buffer, &digit]).unwrap();
        last = queues[digit as usize * 7 % 40].after(&[&last]).launch(&kernel, 1).unwrap();
    }
    let read = rig.queue.after(&[&last]).start_read::<u32>(&buffer, 0, 1).unwrap();
    assert_eq!(read.wait().unwrap(), [appended(0..1000)]);
}

#[test]
fn command_waits_for_a_long_list_of_other_queues() {
    let rig = Rig::default();
    let buffer = rig.zeros::<u8>(23 << 12);
    let fills: Vec<_> = (0..23)
        .map(|part| rig.new_queue(0).after(&[]).fill(&buffer, &[1u8], part << 12, 1 << 12).unwrap())
        .collect();
    let read = rig
        .queue
        .after(&fills.iter().collect::<Vec<_>>())
        .start_read::<u8>(&buffer, 0, 23 << 12)
        .unwrap();
    same(&read.wait().unwrap(), &[1; 23 << 12]);
}

#[test]
fn held_queues_do_not_hold_up_others() {
    let rig = Rig::default();
    let (kernel, gate) = (rig.kernel(INCREMENT), rig.gate());
    let held = [(); 20].map(|()| {
        let (queue, buffer) = (rig.new_queue(0), rig.zeros::<u32>(1));
        kernel.set(0, &buffer).unwrap();
        queue.after(&[&gate]).launch(&kernel, 1).unwrap();
        queue.flush().unwrap();
        (queue, buffer)
    });
    assert_eq!(rig.output::<u32, 1>(&kernel, 1, 1), [1]);
    gate.complete();
    for (queue, buffer) in held {
        assert_eq!(queue.download::<u32>(&buffer).unwrap(), [1]);
    }
}

#[test]
fn out_of_order_command_overtakes_a_held_one_but_not_a_barrier() {
    let rig = Rig::default();
    let queue = rig.new_queue(OUT_OF_ORDER);
    let buffer = rig.zeros::<u32>(2);
    let gate = rig.gate();
    let held = queue.after(&[&gate]).fill(&buffer, &[1u32], 0, 4).unwrap();
    let marker = queue.after(&[]).marker().unwrap();
    queue.after(&[]).fill(&buffer, &[2u32], 4, 4).unwrap().wait().unwrap();
    queue.enqueue().barrier().unwrap();
    let read = queue.after(&[]).start_read::<u32>(&buffer, 0, 2).unwrap();
    queue.flush().unwrap();
    pause();
    assert!([&held, &marker, &read.event].iter().all(|event| event.status() > CL_COMPLETE));
    gate.complete();
    assert_eq!(read.wait().unwrap(), [1, 2]);
}

#[test]
fn barrier_with_a_wait_list_waits_only_for_it() {
    let rig = Rig::default();
    let queue = rig.new_queue(OUT_OF_ORDER);
    let buffer = rig.zeros::<u32>(2);
    let gates = [rig.gate(), rig.gate()];
    queue.after(&[&gates[0]]).fill(&buffer, &[1u32], 0, 4).unwrap();
    queue.after(&[&gates[1]]).barrier().unwrap();
    let later = queue.after(&[]).fill(&buffer, &[2u32], 4, 4).unwrap();
    queue.flush().unwrap();
    pause();
    assert!(later.status() > CL_COMPLETE);
    gates[1].complete();
    later.wait().unwrap();
    gates[0].complete();
    queue.finish().unwrap();
    assert_eq!(rig.download::<u32>(&buffer), [1, 2]);
}

#[test]
fn finish_waits_for_every_out_of_order_command() {
    let rig = Rig::default();
    let queue = rig.new_queue(OUT_OF_ORDER);
    let kernel = rig.kernel(INCREMENT);
    let buffers = [100_000, 1, 5000, 64].map(|count| rig.zeros::<u32>(count));
    for buffer in &buffers {
        kernel.set(0, buffer).unwrap();
        queue.enqueue().launch(&kernel, buffer.size() / 4).unwrap();
    }
    queue.finish().unwrap();
    assert!(
        buffers.iter().all(|buffer| rig.download::<u32>(buffer).iter().all(|value| *value == 1))
    );
}

#[test]
fn markers_and_barriers_of_opencl_1_1_order_commands() {
    let rig = Rig::default();
    let queue = rig.new_queue(OUT_OF_ORDER);
    let buffer = rig.zeros::<u32>(1);
    let gate = rig.gate();
    call!(clEnqueueWaitForEvents(queue.raw(), 1, &mut gate.raw())).unwrap();
    let first = queue.after(&[]).fill(&buffer, &[1u32], 0, 4).unwrap();
    call!(clEnqueueBarrier(queue.raw())).unwrap();
    queue.enqueue().fill(&buffer, &[2u32], 0, 4).unwrap();
    // SAFETY: the last argument has room for the event.
    let marker = queue
        .after(&[])
        .submit(|queue, _, _, event| unsafe { clEnqueueMarker(queue, event) })
        .unwrap();
    assert!(first.status() > CL_COMPLETE);
    gate.complete();
    marker.wait().unwrap();
    assert_eq!(rig.download::<u32>(&buffer), [2]);
    refused(call!(clEnqueueMarker(queue.raw(), null_mut())), CL_INVALID_VALUE);
}
