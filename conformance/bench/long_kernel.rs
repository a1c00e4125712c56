//! How the emulator copes with a kernel of 100,000 instructions.

use std::time::Duration;

use ochre_conformance::Result;
use ochre_conformance::workloads::{Benchmark, Session};

pub const LONG_KERNEL: &[Benchmark] = &[
    Benchmark::new("first-launch", |session| {
        time(session, |launch| session.once(|| launch().expect("launching")))
    }),
    Benchmark::new("later-launch", |session| time(session, |launch| session.typical(launch))),
];

const ITEMS: u32 = 4096;
const ROUNDS: u32 = 25_000;
const FACTOR: u32 = 0x2c1b_3c6d;

/// The kernel is in assembly, so that its length is exact and its build is quick.
fn source() -> String {
    let round = [
        "v_alignbit_b32 %0, %0, %0, 7",
        "v_xor_b32 %0, %0, %1",
        "v_mul_lo_u32 %1, %1, %2",
        "v_xor_b32 %1, %0, %1",
    ]
    .join(r"\n ");
    format!(
        r#"kernel void mix(global uint *out) {{
               uint x = get_global_id(0), y = 1;
               __asm(".rept {ROUNDS}\n {round}\n .endr" : "+&v"(x), "+&v"(y) : "v"({FACTOR}u));
               out[get_global_id(0)] = y;
           }}"#
    )
}

fn expected(item: u32) -> u32 {
    let round = |(x, y): (u32, u32), _| {
        let x = x.rotate_right(7) ^ y;
        (x, x ^ y.wrapping_mul(FACTOR))
    };
    (0..ROUNDS).fold((item, 1), round).1
}

fn time(session: &Session, clock: impl FnOnce(&dyn Fn() -> Result<()>) -> Duration) -> Duration {
    let rig = session.rig();
    let kernel = rig.kernel(source());
    let out = rig.zeros::<u32>(ITEMS as usize);
    kernel.set(0, &out).expect("setting the argument");
    let time = clock(&|| {
        rig.queue.enqueue().launch(&kernel, ITEMS as usize)?;
        rig.queue.finish()
    });
    assert!(
        rig.download::<u32>(&out).into_iter().eq((0..ITEMS).map(expected)),
        "the results are wrong"
    );
    time
}
