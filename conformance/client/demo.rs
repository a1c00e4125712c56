//! Draws the Mandelbrot set with a kernel, through the system's ICD loader, and checks every point
//! on the host.

use std::process::ExitCode;

use ochre_conformance::{Platform, Range, Rig};

const WIDTH: usize = 72;
const HEIGHT: usize = 21;
const LIMIT: u32 = 64;
const SHADES: &[u8] = b"  ..::-==+*#";

const SOURCE: &str = "
#pragma OPENCL FP_CONTRACT OFF
kernel void mandelbrot(global uint *steps, uint limit) {
    float2 c = (float2)(get_global_id(0) * 0.04f - 2.1f, get_global_id(1) * 0.11f - 1.1f), z = 0;
    uint step = 0;
    for (; step < limit && z.x * z.x + z.y * z.y < 4; step++)
        z = (float2)(z.x * z.x - z.y * z.y, 2 * z.x * z.y) + c;
    steps[get_global_id(1) * get_global_size(0) + get_global_id(0)] = step;
}";

fn steps_on_host(point: usize) -> u32 {
    let c = ((point % WIDTH) as f32 * 0.04 - 2.1, (point / WIDTH) as f32 * 0.11 - 1.1);
    let orbit = std::iter::successors(Some((0f32, 0f32)), |(x, y)| {
        Some((x * x - y * y + c.0, 2.0 * x * y + c.1))
    });
    orbit.take(LIMIT as usize).take_while(|(x, y)| x * x + y * y < 4.0).count() as u32
}

fn main() -> ExitCode {
    let rig = Rig::default();
    let buffer = rig.zeros::<u32>(WIDTH * HEIGHT);
    rig.launch(&rig.kernel(SOURCE), &[&buffer, &LIMIT], Range::new([WIDTH, HEIGHT]));
    let steps = rig.download::<u32>(&buffer);

    let shade = |&step: &u32| {
        if step == LIMIT { '@' } else { SHADES[(step as usize).min(SHADES.len() - 1)].into() }
    };
    for row in steps.chunks(WIDTH) {
        println!("{}", row.iter().map(shade).collect::<String>());
    }
    let right =
        steps.iter().enumerate().filter(|&(point, &step)| step == steps_on_host(point)).count();
    let platform = Platform::first().name();
    let device = rig.device.name();
    println!(
        "{platform} ran the kernel on {device}: {right} of {} points equal the host's.",
        steps.len()
    );
    if right == steps.len() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
