//! Moving 64 MiB to, from and within the device.

use std::time::Duration;

use crate::Buffer;
use crate::sys::*;

use super::{Benchmark, Session};

pub const TRANSFERS: &[Benchmark] = &[
    Benchmark::new("write", write),
    Benchmark::new("read", read),
    Benchmark::new("copy", copy),
    Benchmark::new("map", |session| map(session, 0)),
    Benchmark::new("map-host", |session| map(session, CL_MEM_ALLOC_HOST_PTR)),
];

/// For comparison, the host alone moves the same amount.
pub const MEMCPY: &[Benchmark] = &[
    Benchmark::new("write", memcpy),
    Benchmark::new("read", memcpy),
    Benchmark::new("copy", memcpy),
];

const SIZE: usize = 64 << 20;

fn payload() -> Vec<u32> {
    (0..SIZE as u32 / 4).collect()
}

fn memcpy(session: &Session) -> Duration {
    let (from, mut to) = (payload(), vec![0; SIZE / 4]);
    session.typical(|| {
        std::hint::black_box(&mut to).copy_from_slice(&from);
        Ok(())
    })
}

fn write(session: &Session) -> Duration {
    let (rig, values) = (session.rig(), payload());
    let buffer = rig.zeros::<u8>(SIZE);
    let time = session.typical(|| {
        rig.queue.enqueue().write(&buffer, 0, &values)?;
        rig.queue.finish()
    });
    assert!(rig.download::<u32>(&buffer) == values, "wrong contents");
    time
}

fn read(session: &Session) -> Duration {
    let (rig, values) = (session.rig(), payload());
    let buffer = rig.zeros::<u8>(SIZE);
    let mut read = vec![0u32; SIZE / 4];
    rig.queue
        .enqueue()
        .copy((&rig.upload(&values), 0), (&buffer, 0), SIZE)
        .expect("writing on the device");
    let time = session.typical(|| rig.queue.enqueue().read(&buffer, 0, &mut read));
    assert!(read == values, "wrong contents");
    time
}

fn copy(session: &Session) -> Duration {
    let (rig, values) = (session.rig(), payload());
    let (from, to) = (rig.upload(&values), rig.zeros::<u8>(SIZE));
    let time = session.typical(|| {
        rig.queue.enqueue().copy((&from, 0), (&to, 0), SIZE)?;
        rig.queue.finish()
    });
    assert!(rig.download::<u32>(&to) == values, "wrong contents");
    time
}

/// Maps the whole buffer for reading and writing, changes one byte, and unmaps it.
fn map(session: &Session, flags: cl_mem_flags) -> Duration {
    let rig = session.rig();
    let buffer = Buffer::copy_of(&rig.context, flags, &vec![0u8; SIZE]).expect("creating a buffer");
    let mut rounds = 0u8;
    let time = session.typical(|| {
        let mut mapping = rig.queue.after(&[]).map(&buffer, CL_MAP_READ | CL_MAP_WRITE, 0, SIZE)?;
        let byte = &mut mapping.bytes()[SIZE / 2];
        (*byte, rounds) = (byte.wrapping_add(1), rounds.wrapping_add(1));
        rig.queue.enqueue().unmap(mapping)?;
        rig.queue.finish()
    });
    assert_eq!(rig.download::<u8>(&buffer)[SIZE / 2], rounds);
    time
}
