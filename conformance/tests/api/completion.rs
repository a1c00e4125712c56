//! What must follow from a command's completion, however the application learns of it, and even if
//! it never asks: `printf` output appears, and released objects are destroyed.

use std::sync::mpsc::channel;
use std::time::Duration;

use crate::support::*;

/// This kernel is slow, so that it is still running when the call that enqueues it returns.
const SLOW: &str = r#"kernel void slow(global volatile uint *p, int number) {
    for (int i = 0; i < 100000; i++) *p += 1;
#ifdef PRINT
    printf("launch %d\n", number);
#endif
}"#;

const LARGE: usize = 32 << 20;

/// What a launch has to wait for. Each case gets to the GPU by another route in the driver.
#[derive(Clone, Copy, Debug)]
enum Behind {
    Nothing,
    LargeWrite,
    UserEvent,
    OtherQueue,
}

const EVERY_CASE: [Behind; 4] =
    [Behind::Nothing, Behind::LargeWrite, Behind::UserEvent, Behind::OtherQueue];

/// Calls `launch` to enqueue work on the rig's queue behind something else, and then lets it all
/// run. Nothing is waited for.
fn enqueue_behind<T>(rig: &Rig, behind: Behind, buffer: &Buffer, launch: impl FnOnce() -> T) -> T {
    println!("behind {behind:?}");
    let gate = rig.gate();
    match behind {
        Behind::Nothing => {}
        Behind::LargeWrite => {
            let zeros = vec![0u8; LARGE].leak().as_ptr().cast();
            enqueue!(rig.queue, clEnqueueWriteBuffer(buffer.raw(), CL_FALSE, 0, LARGE, zeros))
                .unwrap();
        }
        Behind::UserEvent => {
            rig.queue.after(&[&gate]).marker().unwrap();
        }
        Behind::OtherQueue => {
            let fill = rig.new_queue(0).after(&[]).fill(buffer, &[0u8], 0, 1 << 20).unwrap();
            rig.queue.after(&[&fill]).marker().unwrap();
        }
    }
    let launched = launch();
    rig.queue.flush().unwrap();
    gate.complete();
    launched
}

/// Runs `check` for each case in a child process. It is given a kernel whose arguments are set, its
/// buffer, and a function that tells whether the kernel's line has been printed.
fn check_printing(check: impl Fn(&Rig, Behind, &Kernel, &Buffer, &dyn Fn() -> bool)) {
    isolated(&[], || {
        fail_if_this_hangs();
        let rig = Rig::default();
        let kernel = rig.kernel_with(SLOW, "-DPRINT");
        let buffer = rig.zeros::<u8>(LARGE);
        for (number, behind) in (0i32..).zip(EVERY_CASE) {
            kernel.set_all(&[&buffer, &number]).unwrap();
            let printed = Printed::from_now();
            let line = format!("launch {number}\n");
            check(&rig, behind, &kernel, &buffer, &|| printed.text().contains(&line));
        }
    });
}

#[test]
fn output_appears_though_nobody_waits() {
    check_printing(|rig, behind, kernel, buffer, has_printed| {
        enqueue_behind(rig, behind, buffer, || rig.queue.enqueue().launch(kernel, 1).unwrap());
        eventually("the kernel's output appears", has_printed);
    });
}

#[test]
fn output_appears_though_the_event_is_only_held() {
    check_printing(|rig, behind, kernel, buffer, has_printed| {
        let _event =
            enqueue_behind(rig, behind, buffer, || rig.queue.after(&[]).launch(kernel, 1).unwrap());
        eventually("the kernel's output appears", has_printed);
    });
}

#[test]
fn output_of_a_replay_appears_though_nobody_waits() {
    check_printing(|rig, behind, kernel, buffer, has_printed| {
        let commands = CommandBuffer::new(&rig.queue).unwrap();
        commands.launch(&[], kernel, 1).unwrap();
        commands.finalize().unwrap();
        enqueue_behind(rig, behind, buffer, || commands.replay(rig.queue.enqueue()).unwrap());
        eventually("the kernel's output appears", has_printed);
    });
}

#[test]
fn output_is_there_once_polling_sees_the_launch_complete() {
    check_printing(|rig, behind, kernel, buffer, has_printed| {
        let launch =
            enqueue_behind(rig, behind, buffer, || rig.queue.after(&[]).launch(kernel, 1).unwrap());
        while launch.status() != CL_COMPLETE {
            std::thread::yield_now();
        }
        assert!(has_printed());
    });
}

#[test]
fn output_appears_when_only_another_queue_waits() {
    check_printing(|rig, behind, kernel, buffer, has_printed| {
        let other = rig.new_queue(0);
        let launch =
            enqueue_behind(rig, behind, buffer, || rig.queue.after(&[]).launch(kernel, 1).unwrap());
        other.after(&[&launch]).read(buffer, 0, &mut [0u32]).unwrap();
        eventually("the kernel's output appears", has_printed);
    });
}

#[test]
fn released_buffer_is_destroyed_though_nobody_waits() {
    // Another test's wait could retire the launch, if the two queues shared a ring.
    isolated(&[], || {
        let rig = Rig::default();
        let kernel = rig.kernel(SLOW);
        for behind in EVERY_CASE {
            let buffer = rig.zeros::<u8>(LARGE);
            let (sender, destroyed) = channel();
            buffer.on_destruction(move || sender.send(()).unwrap()).unwrap();
            kernel.set_all(&[&buffer, &0]).unwrap();
            enqueue_behind(&rig, behind, &buffer, || {
                rig.queue.enqueue().launch(&kernel, 1).unwrap()
            });
            drop(buffer);
            received(&destroyed);
        }
    });
}

/// A queue has no destructor callback. It keeps its context alive, so the context's covers both.
#[test]
fn released_queue_and_context_are_destroyed_though_nobody_waits() {
    isolated(&[], || {
        for behind in EVERY_CASE {
            let rig = Rig::default();
            let (sender, destroyed) = channel();
            rig.context.on_destruction(move || sender.send(()).unwrap()).unwrap();
            let kernel = rig.kernel(SLOW);
            let buffer = rig.zeros::<u8>(LARGE);
            kernel.set_all(&[&buffer, &0]).unwrap();
            enqueue_behind(&rig, behind, &buffer, || {
                rig.queue.enqueue().launch(&kernel, 1).unwrap()
            });
            drop((rig, kernel, buffer));
            received(&destroyed);
        }
    });
}

/// The state of each other thread of this process, and how often it has been switched out.
fn activity_of_other_threads() -> Vec<String> {
    let own = std::fs::read_link("/proc/thread-self").unwrap();
    let mut activity = Vec::new();
    for thread in std::fs::read_dir("/proc/self/task").unwrap() {
        let thread = thread.unwrap().path();
        if thread.file_name() != own.file_name() {
            // A thread may end at any moment.
            let status = std::fs::read_to_string(thread.join("status")).unwrap_or_default();
            let telling = |line: &&str| line.starts_with("State") || line.contains("ctxt_switches");
            activity.extend(status.lines().filter(telling).map(String::from));
        }
    }
    activity
}

#[test]
fn driver_falls_asleep_after_work_that_nobody_waited_for() {
    // Under AMD's runtime, the emulator has to poll for doorbells.
    if child::under_rocr() {
        return;
    }
    isolated(&[], || {
        let rig = Rig::default();
        let kernel = rig.kernel(SLOW);
        let buffer = rig.zeros::<u8>(LARGE);
        kernel.set_all(&[&buffer, &0]).unwrap();
        for behind in EVERY_CASE {
            enqueue_behind(&rig, behind, &buffer, || {
                rig.queue.enqueue().launch(&kernel, 1).unwrap()
            });
        }
        eventually("no thread runs for half a second", || {
            let before = activity_of_other_threads();
            std::thread::sleep(Duration::from_millis(500));
            let is_running = before.iter().any(|line| line.contains("running"));
            !is_running && activity_of_other_threads() == before
        });
    });
}
