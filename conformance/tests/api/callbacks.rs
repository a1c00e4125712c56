//! Event callbacks.

use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};

use crate::support::*;

#[test]
fn each_callback_runs_once_with_the_status_that_it_asked_for() {
    let rig = Rig::default();
    let buffer = rig.zeros::<u8>(64);
    let gate = rig.gate();
    let (sender, calls) = channel();
    let fill = rig.queue.after(&[&gate]).fill(&buffer, &[1u8], 0, 64).unwrap();
    let register = || {
        for status in [CL_SUBMITTED, CL_RUNNING, CL_COMPLETE] {
            let sender = sender.clone();
            fill.on(status, move |given| sender.send((status, given)).unwrap()).unwrap();
        }
    };
    register();
    gate.complete();
    fill.wait().unwrap();
    register();
    drop(sender);
    let mut calls: Vec<_> = calls.iter().collect();
    calls.sort_unstable();
    assert_eq!(calls, [(0, 0), (0, 0), (1, 1), (1, 1), (2, 2), (2, 2)]);
    refused(fill.on(CL_QUEUED, drop), CL_INVALID_VALUE);
    refused(call!(clSetEventCallback(fill.raw(), CL_COMPLETE, None, null_mut())), CL_INVALID_VALUE);
}

#[test]
fn callback_runs_though_nobody_waits_or_holds_the_event() {
    let rig = Rig::default();
    let kernel = rig.kernel(INCREMENT);
    let buffer = rig.zeros::<u32>(1 << 16);
    let (sender, calls) = channel();
    kernel.set(0, &buffer).unwrap();
    let launch = rig.queue.after(&[]).launch(&kernel, 1 << 16).unwrap();
    launch.on(CL_COMPLETE, move |status| sender.send(status).unwrap()).unwrap();
    drop(launch);
    rig.queue.flush().unwrap();
    assert_eq!(received(&calls), CL_COMPLETE);
}

#[test]
fn callbacks_of_failed_events_get_the_error() {
    let rig = Rig::default();
    let (gate, (sender, calls)) = (rig.gate(), channel());
    for event in [&*gate, &rig.queue.after(&[&gate]).marker().unwrap()] {
        let sender = sender.clone();
        event.on(CL_COMPLETE, move |status| sender.send(status).unwrap()).unwrap();
    }
    gate.set(-5).unwrap();
    drop(gate);
    assert!(received(&calls) < 0 && received(&calls) < 0);
}

#[test]
fn callback_may_release_the_last_reference_to_its_event() {
    let (rig, (sender, calls)) = (Rig::default(), channel());
    for round in 0..1000 {
        let (event, sender) = (rig.gate(), sender.clone());
        let (handle, set_first) = (event.raw(), round % 2 == 0);
        if set_first {
            event.complete();
        }
        // SAFETY: this second owner is never dropped, and is last used to register the callback
        // that releases the event.
        let borrowed = std::mem::ManuallyDrop::new(unsafe { Event::from_raw(handle) });
        let release = move |_| {
            drop(event);
            sender.send(()).unwrap();
        };
        borrowed.on(CL_COMPLETE, release).unwrap();
        if !set_first {
            call!(clSetUserEventStatus(handle, CL_COMPLETE)).unwrap();
        }
    }
    for _ in 0..1000 {
        received(&calls);
    }
}

#[test]
fn callbacks_may_enqueue_the_next_command() {
    fn step(rig: Arc<Rig>, buffer: Buffer, count: u32, done: Sender<()>) {
        if count == 200 {
            return done.send(()).unwrap();
        }
        let fill = rig.queue.after(&[]).fill(&buffer, &[count], count as usize * 4, 4).unwrap();
        rig.queue.flush().unwrap();
        fill.on(CL_COMPLETE, move |_| step(rig, buffer, count + 1, done)).unwrap();
    }
    let rig = Arc::new(Rig::default());
    let (sender, done) = channel();
    let buffer = rig.zeros::<u32>(200);
    step(rig.clone(), buffer.clone(), 0, sender);
    received(&done);
    same(&rig.download::<u32>(&buffer), &(0..200).collect::<Vec<_>>());
}

#[test]
fn callback_may_block_on_the_device_and_release_other_commands() {
    let rig = Rig::default();
    let buffer = rig.zeros::<u32>(1);
    let gates = [rig.gate(), rig.gate()];
    let (sender, reads) = channel();
    let fill = rig.queue.after(&[&gates[0]]).fill(&buffer, &[9u32], 0, 4).unwrap();
    let held = rig.queue.after(&[&gates[1]]).marker().unwrap();
    let other_queue = rig.new_queue(0);
    let second_gate = gates[1].clone();
    let callback = move |_| {
        sender.send(other_queue.download::<u32>(&buffer)).unwrap();
        second_gate.complete();
    };
    fill.on(CL_COMPLETE, callback).unwrap();
    gates[0].complete();
    held.wait().unwrap();
    assert_eq!(received(&reads), Ok(vec![9]));
}
