//! A kernel that touches unmapped memory. The device is then lost for good, so each test has its
//! own process.

use std::sync::mpsc::channel;

use crate::support::*;

const WILD_ADDRESS: u64 = 0x1234_5678_9000;

const WILD: &str =
    "kernel void wild_store(ulong address, global int *p) { *(global int *)address = 1; }
    kernel void wild_load(ulong address, global int *p) { *p = *(global int *)address; }";

fn wild_launch(rig: &Rig, name: &str, address: u64, after: &[&Event]) -> Event {
    let kernel = rig.program(WILD, "").kernel(name).unwrap();
    let buffer = rig.zeros::<u32>(1);
    kernel.set_all(&[&address, &buffer]).unwrap();
    rig.queue.after(after).launch(&kernel, 64).unwrap()
}

#[track_caller]
fn assert_fails(event: &Event) {
    refused(event.wait(), CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
    assert!(event.status() < 0);
}

#[test]
fn fault_fails_the_event_and_names_the_address_and_kernel() {
    let output = isolated(&[], || {
        let rig = Rig::default();
        assert_fails(&wild_launch(&rig, "wild_store", WILD_ADDRESS, &[]));
        let message = rig.message_with(&format!("{WILD_ADDRESS:#x}"));
        assert!(message.contains("wild_store"), "{message}");
        print!("the process goes on");
    });
    assert_eq!(output.stdout, "the process goes on");
}

#[test]
fn load_through_a_null_pointer_faults() {
    isolated(&[], || assert_fails(&wild_launch(&Rig::default(), "wild_load", 0, &[])));
}

#[test]
fn kernel_cannot_reach_host_memory_that_it_was_not_given() {
    isolated(&[], || {
        let private = std::hint::black_box(Box::new(0u32));
        assert_fails(&wild_launch(
            &Rig::default(),
            "wild_store",
            (&raw const *private) as u64,
            &[],
        ));
        assert_eq!(*std::hint::black_box(private), 0);
    });
}

#[test]
fn fault_wakes_every_waiter_and_fails_what_follows() {
    isolated(&[], || {
        let rig = Rig::default();
        let buffer = rig.zeros::<u32>(1);
        let gate = rig.gate();
        let (sender, calls) = channel();
        let wild = wild_launch(&rig, "wild_load", WILD_ADDRESS, &[&gate]);
        let behind = rig.queue.after(&[]).start_read::<u32>(&buffer, 0, 1).unwrap();
        let elsewhere = rig.new_queue(0).after(&[&wild]).fill(&buffer, &[1u8], 0, 4).unwrap();
        elsewhere.on(CL_COMPLETE, move |status| sender.send(status).unwrap()).unwrap();
        std::thread::scope(|scope| {
            for event in [&wild, &behind.event, &elsewhere] {
                scope.spawn(|| assert_fails(event));
            }
            scope.spawn(|| rig.queue.finish());
            pause();
            gate.complete();
        });
        assert!(received(&calls) < 0);
    });
}

#[test]
fn device_stays_lost() {
    isolated(&[], || {
        let rig = Rig::default();
        let kernel = rig.kernel(INCREMENT);
        let buffer = rig.zeros::<u32>(1);
        kernel.set(0, &buffer).unwrap();
        assert_fails(&wild_launch(&rig, "wild_store", WILD_ADDRESS, &[]));
        for _ in 0..3 {
            let queue = Queue::new(&rig.context, rig.device, 0);
            assert!(queue.and_then(|queue| queue.after(&[]).launch(&kernel, 1)?.wait()).is_err());
        }
        let fresh_start = || {
            let context = Context::new(&[rig.device])?;
            let queue = Queue::new(&context, rig.device, 0)?;
            let buffer = Buffer::new(&context, 0, 4)?;
            queue.after(&[]).fill(&buffer, &[1u8], 0, 4)?.wait()
        };
        assert!(fresh_start().is_err());
    });
}

#[test]
fn another_gpu_goes_on_and_its_own_unreported_fault_ends_its_waits() {
    in_child(|| {
        let devices = Platform::first().devices(CL_DEVICE_TYPE_ALL).unwrap();
        let [first, second] = [0, 1].map(|index| Rig::on(&devices[index..=index]));
        assert_fails(&wild_launch(&first, "wild_store", WILD_ADDRESS, &[]));
        assert_eq!(second.output::<u32, 1>(&second.kernel(INCREMENT), 4, 4), [1; 4]);
        assert_fails(&wild_launch(&second, "wild_load", WILD_ADDRESS, &[]));
        second.message_with("kernels in flight: wild_load");
    });
    Child::default().gpus("gfx1030,gfx1030").run();
}
