//! Results do not depend on the floating-point mode of the thread that calls OpenCL.

use std::arch::asm;

use crate::image_commands::{describe, new_image};
use crate::support::*;

// The fields of x86's MXCSR register. An exception traps when its mask bit is clear.
const DEFAULT: u32 = 0x1f80;
const ROUND_DOWN: u32 = 0x2000;
const ROUND_UP: u32 = 0x4000;
const ROUND_TO_ZERO: u32 = 0x6000;
const FLUSH_TO_ZERO: u32 = 0x8040;
const ONLY_INEXACT_MASKED: u32 = 0x1000;
const STATUS_FLAGS: u32 = 0x3f;

const OTHER_MODES: [u32; 4] =
    [DEFAULT | ROUND_DOWN, DEFAULT | ROUND_UP, DEFAULT | ROUND_TO_ZERO, DEFAULT | FLUSH_TO_ZERO];

/// Runs `calls` in this mode, and checks that they leave it as it was. Rust assumes the default
/// mode, so `calls` must do no floating-point arithmetic of its own.
fn in_mode<T>(mode: u32, calls: impl FnOnce() -> T) -> T {
    let mut afterwards = 0u32;
    // SAFETY: the instruction reads one word, and no Rust code computes with floats in this mode.
    unsafe { asm!("ldmxcsr [{}]", in(reg) &mode) };
    let result = calls();
    // SAFETY: the instructions write one word and read another, and restore the default mode.
    unsafe { asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &mut afterwards, in(reg) &DEFAULT) };
    assert_eq!(afterwards & !STATUS_FLAGS, mode, "the caller's mode");
    result
}

/// The bytes of one pixel, after a fill that was enqueued in this mode.
fn filled_pixel(rig: &Rig, format: &cl_image_format, color: [f32; 4], mode: u32) -> [u8; 16] {
    let image = new_image(rig, 0, format, &describe(CL_MEM_OBJECT_IMAGE2D, [1; 3]), &[]).unwrap();
    let (origin, region) = ([0; 3], [1; 3]);
    let (origin, region) = (origin.as_ptr(), region.as_ptr());
    in_mode(mode, || {
        enqueue!(rig.queue, clEnqueueFillImage(image.raw(), color.as_ptr().cast(), origin, region))
            .unwrap();
    });
    let mut pixel = [0; 16];
    let host = pixel.as_mut_ptr().cast();
    enqueue!(rig.queue, clEnqueueReadImage(image.raw(), CL_TRUE, origin, region, 0, 0, host))
        .unwrap();
    pixel
}

#[test]
fn image_fill_gives_the_same_pixel_and_never_traps() {
    isolated(&[], || {
        let rig = Rig::default();
        let colors = [[0.1, 0.9, 2.5 / 255.0, -0.3], [1e-40, 3e-8, 1e30, f32::NAN]];
        for image_channel_data_type in
            [CL_UNORM_INT8, CL_SNORM_INT8, CL_UNORM_INT16, CL_SNORM_INT16, CL_HALF_FLOAT, CL_FLOAT]
        {
            let format = cl_image_format { image_channel_order: CL_RGBA, image_channel_data_type };
            for color in colors {
                let expected = filled_pixel(&rig, &format, color, DEFAULT);
                for mode in OTHER_MODES.into_iter().chain([ONLY_INEXACT_MASKED]) {
                    assert_eq!(
                        filled_pixel(&rig, &format, color, mode),
                        expected,
                        "{color:?} as type {image_channel_data_type:#x} in mode {mode:#x}"
                    );
                }
            }
        }
    });
}

/// The mode is set before the driver is loaded, so the driver's threads inherit it too.
#[test]
fn builds_kernels_and_printf_give_the_same_results() {
    // The first line is computed by the compiler, and the second by the GPU, which keeps at it for
    // long enough that the emulator compiles it.
    let source = r#"kernel void k(global float *in) {
        float third = in[0] / 3, tiny = in[1] * 0.75f, sum = 0;
        for (int i = 0; i < 200000; i++) sum += third;
        printf("%a %a %a\n", 1.0f / 3, __builtin_exp(0.3), 1e-40f * 0.75f);
        printf("%a %x %a\n", third, as_uint(tiny), sum);
        printf("%.2f %.1e %g %v2hlg\n", third, -third, tiny, (float2)(tiny, third));
    }"#;
    in_child(|| {
        in_mode(std::env::var("MODE").unwrap().parse().unwrap(), || {
            let rig = Rig::default();
            rig.launch(&rig.kernel(source), &[&rig.upload(&[1f32, 1e-40])], 1);
            rig.queue.finish().unwrap();
        });
    });
    let output = |mode: u32| {
        Child::default().env("OCHRE_CACHE_DIR", "off").env("MODE", mode.to_string()).run().stdout
    };
    let expected = output(DEFAULT);
    assert_eq!(expected.lines().count(), 3);
    for mode in OTHER_MODES {
        assert_eq!(output(mode), expected, "in mode {mode:#x}");
    }
}
