//! Event callbacks, and what a callback that blocks may hold up.

use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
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

/// A driver that looks through the earlier callbacks to add one seems to hang on this many.
#[test]
fn one_event_takes_a_million_callbacks() {
    const COUNT: usize = 1_000_000;
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    isolated(&[], || {
        fail_if_this_hangs();
        let gate = Rig::default().gate();
        for _ in 0..COUNT {
            gate.on(CL_COMPLETE, |_| _ = CALLS.fetch_add(1, Ordering::Relaxed)).unwrap();
        }
        gate.complete();
        eventually("every callback runs", || CALLS.load(Ordering::Relaxed) == COUNT);
    });
}

/// Starts a command's callback in the rig's context, which blocks until the result is dropped.
fn block_a_callback(rig: &Rig) -> Sender<()> {
    let (entered, has_entered) = channel();
    let (release, released) = channel();
    let gate = rig.gate();
    let fill = rig.queue.after(&[&gate]).fill(&rig.zeros::<u8>(64), &[1u8], 0, 64).unwrap();
    let block = move |_| {
        entered.send(()).unwrap();
        _ = released.recv();
    };
    fill.on(CL_COMPLETE, block).unwrap();
    gate.complete();
    received(&has_entered);
    release
}

type FreeCallback = extern "C" fn(cl_command_queue, cl_uint, *const *const c_void, *mut c_void);

/// Allocates SVM, frees it with `clEnqueueSVMFree`, and waits for that.
fn enqueue_free_and_finish(rig: &Rig, callback: Option<FreeCallback>) {
    // SAFETY: the context is alive.
    let mut pointer = unsafe { clSVMAlloc(rig.context.raw(), CL_MEM_READ_WRITE, 64, 0) };
    enqueue!(rig.queue, clEnqueueSVMFree(1, &raw mut pointer as _, callback, null_mut())).unwrap();
    rig.queue.finish().unwrap();
}

#[test]
fn blocked_callback_does_not_hold_up_commands() {
    isolated(&[], || {
        fail_if_this_hangs();
        let (blocked, other) = (Rig::default(), Rig::default());
        let _release = block_a_callback(&blocked);
        for rig in [&other, &blocked] {
            let buffer = rig.zeros::<u32>(1 << 20);
            let write = rig.queue.after(&[]).start_write(&buffer, 0, vec![1u32; 1 << 20]).unwrap();
            rig.launch(&rig.kernel(INCREMENT), &[&buffer], 1);
            assert_eq!(rig.download::<u32>(&buffer)[..2], [2, 1]);
            write.wait().unwrap();
            enqueue_free_and_finish(rig, None);
        }
    });
}

#[test]
fn blocked_callbacks_do_not_hold_up_those_of_another_context() {
    static FREES: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn count_free(_: cl_command_queue, _: u32, _: *const *const c_void, _: *mut c_void) {
        FREES.fetch_add(1, Ordering::Relaxed);
    }
    isolated(&[], || {
        fail_if_this_hangs();
        // There are several, so that a small pool of threads does not pass.
        let _releases = [(); 8].map(|()| block_a_callback(&Rig::default()));

        let rig = Rig::default();
        enqueue_free_and_finish(&rig, Some(count_free));
        assert_eq!(FREES.load(Ordering::Relaxed), 1);

        let (sender, calls) = channel();
        let [on_event, on_buffer, on_context] = [(); 3].map(|()| sender.clone());
        let marker = rig.queue.after(&[]).marker().unwrap();
        marker.on(CL_COMPLETE, move |_| on_event.send("event").unwrap()).unwrap();
        assert_eq!(received(&calls), "event");
        rig.zeros::<u8>(1).on_destruction(move || on_buffer.send("buffer").unwrap()).unwrap();
        assert_eq!(received(&calls), "buffer");
        rig.context.on_destruction(move || on_context.send("context").unwrap()).unwrap();
        drop((rig, marker));
        assert_eq!(received(&calls), "context");
    });
}

/// Makes every later attempt to start a thread in this process fail, as a container's limit on
/// processes does. `RLIMIT_NPROC` would not do, because it does not bind root.
fn forbid_new_threads() {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W};
    let step = |code: u32, k: u32, jt| libc::sock_filter { code: code as u16, jt, jf: 0, k };
    let mut steps = [
        // Load the number of the system call, and go to the last step if it is one of the two.
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ, libc::SYS_clone as u32, 2),
        step(BPF_JMP | BPF_JEQ, libc::SYS_clone3 as u32, 1),
        step(BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
        step(BPF_RET, libc::SECCOMP_RET_ERRNO | libc::EAGAIN as u32, 0),
    ];
    let filter = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    let (mode, on_all_threads) = (libc::SECCOMP_SET_MODE_FILTER, libc::SECCOMP_FILTER_FLAG_TSYNC);
    // SAFETY: the only pointer is to the filter, which outlives the call.
    unsafe {
        assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1u64, 0u64, 0u64, 0u64), 0);
        assert_eq!(libc::syscall(libc::SYS_seccomp, mode, on_all_threads, &filter), 0);
    }
    assert!(std::thread::Builder::new().spawn(|| {}).is_err());
}

#[test]
fn callbacks_run_and_may_call_the_api_when_no_thread_can_be_started() {
    isolated(&[], || {
        fail_if_this_hangs();
        let rig = Rig::default();
        let buffer = rig.zeros::<u8>(64);
        let held_fill = || {
            let gate = rig.gate();
            (rig.queue.after(&[&gate]).fill(&buffer, &[1u8], 0, 64).unwrap(), gate)
        };
        // The device is started, and no callback has needed a thread yet.
        let (fill, gate) = held_fill();
        gate.complete();
        fill.wait().unwrap();
        forbid_new_threads();

        let (sender, statuses) = channel();
        let ask_from_a_callback = |event: &Event| {
            let (sender, asked) = (sender.clone(), event.clone());
            // Setting a second callback changes the event, so it needs whatever lock the event has.
            let callback = move |_| {
                let status = asked.status();
                asked.on(CL_COMPLETE, move |_| sender.send(status).unwrap()).unwrap();
            };
            event.on(CL_COMPLETE, callback).unwrap();
        };
        let (fill, gate) = held_fill();
        ask_from_a_callback(&gate);
        ask_from_a_callback(&fill);
        gate.complete();
        fill.wait().unwrap();
        ask_from_a_callback(&fill);
        assert_eq!([(); 3].map(|()| received(&statuses)), [CL_COMPLETE; 3]);

        buffer.on_destruction(move || sender.send(fill.status()).unwrap()).unwrap();
        drop(buffer);
        assert_eq!(received(&statuses), CL_COMPLETE);
    });
}
