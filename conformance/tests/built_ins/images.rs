//! Pixel formats, addressing and filtering.

use bytemuck::Pod;
use ochre_conformance::sys::*;
use ochre_conformance::{Buffer, Rig};

/// A 2D image of one row, which starts as `pixels`.
fn row_image<T: Pod>(rig: &Rig, format: (u32, u32), width: usize, pixels: &[T]) -> Buffer {
    let is_srgb = [CL_sRGBA, CL_sBGRA].contains(&format.0);
    let access = if is_srgb { CL_MEM_READ_ONLY } else { CL_MEM_READ_WRITE };
    Buffer::image_2d(&rig.context, access, format, [width, 1], pixels).unwrap()
}

/// Reads the bytes of an image of one row.
fn read_row(rig: &Rig, image: &Buffer, width: usize, size: usize) -> Vec<u8> {
    let mut bytes = vec![0u8; size];
    let origin = [0; 3];
    let region = [width, 1, 1];
    let origin = origin.as_ptr();
    let region = region.as_ptr();
    let host = bytes.as_mut_ptr().cast();
    // SAFETY: the read blocks, and `size` is that of the row.
    let read = |queue, count, events, event| unsafe {
        clEnqueueReadImage(
            queue,
            image.raw(),
            CL_TRUE,
            origin,
            region,
            0,
            0,
            host,
            count,
            events,
            event,
        )
    };
    rig.queue.enqueue().submit(read).unwrap();
    bytes
}

/// A format, a pixel, its colour, and the border's alpha.
type Format = ((u32, u32), &'static [u8], [f32; 4], f32);

const FORMATS: &[Format] = &[
    ((CL_R, CL_UNORM_INT8), &[255], [1.0, 0.0, 0.0, 1.0], 1.0),
    ((CL_A, CL_SNORM_INT16), &[1, 0x80], [0.0, 0.0, 0.0, -1.0], 0.0),
    ((CL_RG, CL_HALF_FLOAT), &[0, 0x38, 0, 0xc0], [0.5, -2.0, 0.0, 1.0], 1.0),
    ((CL_RA, CL_FLOAT), &[0, 0, 0, 0x40, 0, 0, 0, 0x3f], [2.0, 0.0, 0.0, 0.5], 0.0),
    ((CL_BGRA, CL_UNORM_INT8), &[0, 51, 255, 102], [1.0, 0.2, 0.0, 0.4], 0.0),
    ((CL_ARGB, CL_SNORM_INT8), &[127, 0, 0x81, 0], [0.0, -1.0, 0.0, 1.0], 0.0),
    ((CL_RGBA, CL_UNORM_INT16), &[0, 0, 255, 255, 51, 51, 0, 0], [0.0, 1.0, 0.2, 0.0], 0.0),
    (
        (CL_RGBA, CL_FLOAT),
        &[0, 0, 0, 0x40, 0, 0, 0, 0, 0, 0, 0, 0xbf, 0, 0, 0, 0x41],
        [2.0, 0.0, -0.5, 8.0],
        0.0,
    ),
    ((CL_LUMINANCE, CL_UNORM_INT8), &[51], [0.2, 0.2, 0.2, 1.0], 1.0),
    ((CL_INTENSITY, CL_HALF_FLOAT), &[0, 0x38], [0.5; 4], 0.0),
    ((CL_sRGBA, CL_UNORM_INT8), &[255, 128, 1, 51], [1.0, 0.215_860_5, 0.000_303_527, 0.2], 0.0),
    ((CL_sBGRA, CL_UNORM_INT8), &[1, 128, 255, 51], [1.0, 0.215_860_5, 0.000_303_527, 0.2], 0.0),
    ((CL_RGBA, CL_UNORM_INT8), &[0, 51, 255, 102], [0.0, 0.2, 1.0, 0.4], 0.0),
    ((CL_R, CL_FLOAT), &[0, 0, 0, 0xbf], [-0.5, 0.0, 0.0, 1.0], 1.0),
];

#[track_caller]
fn assert_near(got: &[f32], want: &[f32], what: impl std::fmt::Debug) {
    assert!(
        got.iter().zip(want).all(|(got, want)| (got - want).abs() < 1e-6),
        "{what:x?}: {got:?}, not {want:?}"
    );
}

fn formats_decode_and_encode(options: &str) {
    let rig = Rig::default();
    let read = rig.kernel_with(
        "kernel void k(read_only image2d_t image, global float4 *out) {
             out[0] = read_imagef(image, (int2)0);
             out[1] = read_imagef(image, CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST, (int2)(-1, 0));
         }",
        options,
    );
    let write = rig.kernel_with(
        "kernel void k(write_only image2d_t image, global float4 *in) {
             write_imagef(image, (int2)(1, 0), *in);
         }",
        options,
    );
    for &(format, pixel, color, border_alpha) in FORMATS {
        let colors = rig.zeros::<f32>(8);
        rig.launch(&read, &[&row_image(&rig, format, 1, pixel), &colors], 1);
        assert_near(
            &rig.download(&colors),
            &[color, [0.0, 0.0, 0.0, border_alpha]].concat(),
            format,
        );

        if ![CL_sRGBA, CL_sBGRA].contains(&format.0) {
            let untouched = vec![0x11u8; pixel.len()];
            let image = row_image(&rig, format, 3, &untouched.repeat(3));
            rig.launch(&write, &[&image, &colors], 1);
            assert_eq!(
                read_row(&rig, &image, 3, 3 * pixel.len()),
                [&untouched, pixel, &untouched].concat(),
                "{format:x?}"
            );
        }
    }
}

fn normalized_channels_are_correctly_rounded(options: &str) {
    let rig = Rig::default();
    let kernel = rig.kernel_with(
        "kernel void k(read_only image2d_t image, global float4 *out) {
             out[get_global_id(0)] = read_imagef(image, (int2)(get_global_id(0), 0));
         }",
        options,
    );
    let levels: Vec<u16> = (0..16384).collect();
    let image = row_image(&rig, (CL_RGBA, CL_UNORM_INT16), 4096, &levels);
    let out = rig.zeros::<f32>(levels.len());
    rig.launch(&kernel, &[&image, &out], 4096);
    for (level, got) in levels.into_iter().zip(rig.download::<f32>(&out)) {
        assert_eq!(got, f32::from(level) / 65535.0);
    }
}

fn integers_saturate_when_written(options: &str) {
    let rig = Rig::default();
    let source = "
        kernel void k(read_write image2d_t narrow, read_write image2d_t wide, global int4 *out) {
            write_imagei(narrow, (int2)0, (int4)(-300, 300, -5, 5));
            write_imageui(wide, (int2)0, (uint4)(70000, 40000, 7, 7));
            atomic_work_item_fence(CLK_IMAGE_MEM_FENCE, memory_order_acq_rel,
                memory_scope_work_item);
            out[0] = read_imagei(narrow, (int2)0);
            out[1] = as_int4(read_imageui(wide, (int2)0));
        }";
    let narrow = row_image(&rig, (CL_RGBA, CL_SIGNED_INT8), 1, &[0u32]);
    let wide = row_image(&rig, (CL_RG, CL_UNSIGNED_INT16), 1, &[0u32]);
    let out = rig.zeros::<i32>(8);
    rig.launch(
        &rig.kernel_with(source, &format!("-cl-std=CL3.0 {options}")),
        &[&narrow, &wide, &out],
        1,
    );
    assert_eq!(rig.download::<i32>(&out), [-128, 127, -5, 5, 65535, 40000, 0, 1]);
}

fn samplers_address_and_filter(options: &str) {
    // Positions in an image of four pixels, and what each sampler finds there.
    let positions = [-0.375f32, 0.0, 0.3125, 1.125];
    let samplers = [
        ("CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_NEAREST", [1.0, 1.0, 2.0, 8.0]),
        ("CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST", [0.0, 1.0, 2.0, 0.0]),
        ("CLK_ADDRESS_REPEAT | CLK_FILTER_NEAREST", [4.0, 1.0, 2.0, 1.0]),
        ("CLK_ADDRESS_MIRRORED_REPEAT | CLK_FILTER_NEAREST", [2.0, 1.0, 2.0, 8.0]),
        ("CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_LINEAR", [1.0, 1.0, 1.75, 8.0]),
        ("CLK_ADDRESS_CLAMP | CLK_FILTER_LINEAR", [0.0, 0.5, 1.75, 0.0]),
        ("CLK_ADDRESS_REPEAT | CLK_FILTER_LINEAR", [4.0, 4.5, 1.75, 1.0]),
        ("CLK_ADDRESS_MIRRORED_REPEAT | CLK_FILTER_LINEAR", [2.0, 1.0, 1.75, 8.0]),
    ];
    let rig = Rig::default();
    let image = row_image(&rig, (CL_R, CL_FLOAT), 4, &[1f32, 2.0, 4.0, 8.0]);
    for (sampler, want) in samplers {
        let kernel = rig.kernel_with(
            format!(
                "constant sampler_t sampler = CLK_NORMALIZED_COORDS_TRUE | {sampler};
             kernel void k(read_only image2d_t image, global float *values) {{
                 values += get_global_id(0);
                 *values = read_imagef(image, sampler, (float2)(*values, 0.5f)).x;
             }}"
            ),
            options,
        );
        let values = rig.upload(&positions);
        rig.launch(&kernel, &[&image, &values], positions.len());
        assert_near(&rig.download(&values), &want, sampler);
    }
}

fn wild_coordinates_stay_inside_the_image(options: &str) {
    let rig = Rig::default();
    let kernel = rig.kernel_with(
        "kernel void k(read_only image2d_t from, write_only image2d_t to, global float *values) {
             float2 at = values[get_global_id(0)];
             int2 whole = convert_int2_sat(at) | 2;
             values[get_global_id(0)] = read_imagef(from, whole).x
                 + read_imagef(from, CLK_ADDRESS_NONE | CLK_FILTER_NEAREST, at).x;
             write_imagef(to, whole, 0);
         }",
        options,
    );
    let [from, to] = [(); 2].map(|()| row_image(&rig, (CL_R, CL_UNORM_INT8), 2, &[255u8; 2]));
    let values = rig.upload(&[-1.0, 2.0, 1e6, -3e9, 3e9, f32::INFINITY, f32::NAN]);
    rig.launch(&kernel, &[&from, &to, &values], 7);
    // Without a sampler, a texture unit gives zero where software gives the edge.
    let sum = if options.is_empty() { 1.0 } else { 2.0 };
    assert_eq!(rig.download::<f32>(&values), [sum; 7]);
    assert_eq!(read_row(&rig, &to, 2, 2), [255; 2]);
}

/// A coordinate just below a whole number is one that texture units would round up.
fn nearest_pixel_is_the_one_below_the_coordinate(options: &str) {
    let rig = Rig::default();
    let kernel = rig.kernel_with(
        "kernel void k(read_only image2d_t image, global float *values) {
             values[0] = read_imagef(image, CLK_FILTER_NEAREST, (float2)(values[0], 0)).x;
             values[1] = read_imagef(image, CLK_FILTER_NEAREST | CLK_NORMALIZED_COORDS_TRUE,
                 (float2)(values[1], 0)).x;
         }",
        options,
    );
    let image = row_image(&rig, (CL_R, CL_FLOAT), 4, &[1f32, 2.0, 4.0, 8.0]);
    let values = rig.upload(&[2_f32.next_down(), 0.75_f32.next_down()]);
    rig.launch(&kernel, &[&image, &values], 1);
    assert_eq!(rig.download::<f32>(&values), [2.0, 4.0]);
}

fn filter_blends_four_pixels_of_each_size(options: &str) {
    let rig = Rig::default();
    let kernel = rig.kernel_with(
        "kernel void k(read_only image2d_t image, global float *out) {
             *out = read_imagef(image, CLK_FILTER_LINEAR | CLK_ADDRESS_CLAMP_TO_EDGE,
                 (float2)(0.75f, 1.25f)).x;
         }",
        options,
    );
    let levels = [0_u8, 51, 102, 255];
    let wide = levels.map(|level| [f32::from(level) / 255.0; 4]);
    let context = &rig.context;
    for image in [
        Buffer::image_2d(context, 0, (CL_R, CL_UNORM_INT8), [2, 2], &levels),
        Buffer::image_2d(context, 0, (CL_RG, CL_UNORM_INT8), [2, 2], &levels.map(|it| [it; 2])),
        Buffer::image_2d(context, 0, (CL_RGBA, CL_UNORM_INT8), [2, 2], &levels.map(|it| [it; 4])),
        Buffer::image_2d(context, 0, (CL_RGBA, CL_UNORM_INT16), [2, 2], &levels.map(|it| [it; 8])),
        Buffer::image_2d(context, 0, (CL_RGBA, CL_FLOAT), [2, 2], &wide),
    ] {
        let out = rig.zeros::<f32>(1);
        rig.launch(&kernel, &[&image.unwrap(), &out], 1);
        assert_near(&rig.download(&out), &[0.25 * 0.05 + 0.75 * 0.55], options);
    }
}

/// Makes two tests of each function.
macro_rules! both_ways {
    ($($name:ident)*) => {$(
        mod $name {
            #[test]
            fn with_texture_units() {
                super::$name("");
            }

            #[test]
            fn in_software() {
                super::$name("-fsoftware-images");
            }
        }
    )*};
}
both_ways! {
    formats_decode_and_encode
    normalized_channels_are_correctly_rounded
    integers_saturate_when_written
    samplers_address_and_filter
    wild_coordinates_stay_inside_the_image
    nearest_pixel_is_the_one_below_the_coordinate
    filter_blends_four_pixels_of_each_size
}
