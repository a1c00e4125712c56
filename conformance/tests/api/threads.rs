//! Many threads on one context, queue or program.

use crate::support::*;

const THREADS: u32 = 8;

fn on_every_thread(work: impl Fn(u32) + Sync) {
    let work = &work;
    let start = &std::sync::Barrier::new(THREADS as usize);
    std::thread::scope(|scope| {
        for thread in 0..THREADS {
            scope.spawn(move || {
                start.wait();
                work(thread);
            });
        }
    });
}

#[test]
fn one_queue_takes_launches_from_many_threads() {
    let rig = Rig::default();
    let program = rig.program(INCREMENT, "");
    let shared = rig.zeros::<u32>(40);
    on_every_thread(|_| {
        let kernel = program.kernel("increment").unwrap();
        let own = rig.zeros::<u32>(1);
        for round in 1..=300 {
            rig.launch(&kernel, &[&shared], 40);
            rig.launch(&kernel, &[&own], 1);
            if round % 50 == 0 {
                assert_eq!(rig.download::<u32>(&own), [round]);
            }
        }
    });
    assert_eq!(rig.download::<u32>(&shared), [THREADS * 300; 40]);
}

#[test]
fn threads_create_and_release_objects_at_once() {
    let rig = Rig::default();
    let program = rig.program(APPEND, "");
    on_every_thread(|thread| {
        for round in 0..60 {
            let queue = rig.new_queue(0);
            let kernel = program.kernel("append").unwrap();
            let gate = rig.gate();
            let buffer = rig.upload(&[thread]);
            kernel.set_all(&[&buffer, &round]).unwrap();
            queue.after(&[&gate]).launch(&kernel, 1).unwrap();
            drop(kernel);
            gate.complete();
            assert_eq!(queue.download::<u32>(&buffer).unwrap(), [appended([thread, round])]);
        }
    });
}

#[test]
fn first_use_of_the_driver_may_come_from_many_threads() {
    isolated(&[("OCHRE_CACHE_DIR", "off")], || {
        on_every_thread(|thread| {
            let rig = Rig::default();
            let program =
                rig.program(format!("kernel void k(global int *p) {{ *p = {thread}; }}"), "");
            assert_eq!(answer(&rig, &program), thread as i32);
        });
    });
}

#[test]
fn every_waiter_of_one_event_wakes() {
    let rig = Rig::default();
    let (buffer, gate) = (rig.zeros::<u8>(1 << 20), rig.gate());
    let fill = rig.queue.after(&[&gate]).fill(&buffer, &[3u8], 0, 1 << 20).unwrap();
    on_every_thread(|thread| {
        if thread == 0 {
            pause();
            gate.complete();
        }
        if thread % 2 == 0 {
            fill.wait().unwrap();
        } else {
            rig.queue.finish().unwrap();
        }
        assert_eq!(fill.status(), CL_COMPLETE);
    });
}

#[test]
fn commands_work_on_a_stack_of_32_kib() {
    isolated(&[], || {
        let rig = Rig::default();
        let program = rig.program(INCREMENT, "");
        let commands = || {
            let kernel = program.kernel("increment").unwrap();
            // Each size takes another route to the device.
            for count in [16, 1 << 14, 1 << 20] {
                let buffer = Buffer::new(&rig.context, 0, 4 * count).unwrap();
                rig.queue.enqueue().write(&buffer, 0, &vec![1u32; count]).unwrap();
                rig.launch(&kernel, &[&buffer], count);
                let copy = rig.zeros::<u32>(count);
                rig.queue.enqueue().copy((&buffer, 0), (&copy, 0), 4 * count).unwrap();
                let mut mapping =
                    rig.queue.after(&[]).map(&copy, CL_MAP_WRITE, 0, 4 * count).unwrap();
                mapping.bytes()[0] += 1;
                rig.queue.enqueue().unmap(mapping).unwrap();
                same(&rig.download::<u32>(&copy), &[vec![3], vec![2; count - 1]].concat());

                let (packed, mut bytes) = (Rectangle::default(), vec![0; 4 * count]);
                let region = [16, count / 4, 1];
                rig.queue
                    .enqueue()
                    .read_rectangle((&buffer, packed), (&mut bytes, packed), region)
                    .unwrap();
                same(&bytes, &2u32.to_le_bytes().repeat(count));
            }
        };
        std::thread::scope(|scope| {
            let small = std::thread::Builder::new().stack_size(32 << 10);
            small.spawn_scoped(scope, commands).unwrap();
        });
    });
}
