//! Images in kernels: every shape and layout, with texture units and without.

use ochre_conformance::child::{loaded_library, under_rocr};

use crate::image_commands::{RGBA8, describe, new_image, read};
use crate::support::*;

const BOTH_WAYS: [&str; 2] = ["", "-fsoftware-images"];
const WORDS: cl_image_format =
    cl_image_format { image_channel_order: CL_R, image_channel_data_type: CL_UNSIGNED_INT32 };
const PACKED: cl_image_format =
    cl_image_format { image_channel_order: CL_RGB, image_channel_data_type: CL_UNORM_INT_101010 };

/// Each type of image with its name in OpenCL C, its coordinates, and a size as a region gives it.
const SHAPES: [(cl_mem_object_type, &str, &str, [usize; 3]); 7] = [
    (CL_MEM_OBJECT_IMAGE1D, "image1d_t", "x", [37, 1, 1]),
    (CL_MEM_OBJECT_IMAGE1D_ARRAY, "image1d_array_t", "(int2)(x, y)", [70, 5, 1]),
    (CL_MEM_OBJECT_IMAGE2D, "image2d_t", "(int2)(x, y)", [70, 5, 1]),
    (CL_MEM_OBJECT_IMAGE2D, "image2d_t", "(int2)(x, y)", [128, 3, 1]),
    (CL_MEM_OBJECT_IMAGE2D, "image2d_t", "(int2)(x, y)", [9001, 2, 1]),
    (CL_MEM_OBJECT_IMAGE2D_ARRAY, "image2d_array_t", "(int4)(x, y, z, 0)", [70, 5, 3]),
    (CL_MEM_OBJECT_IMAGE3D, "image3d_t", "(int4)(x, y, z, 0)", [20, 5, 3]),
];

/// Adds the odd pixels of one image to a constant, and writes them to the other.
fn add_to_odd_pixels(rig: &Rig, image_type: &str, at: &str, options: &str) -> Kernel {
    let source = format!(
        "kernel void k(read_only {image_type} from, write_only {image_type} to) {{
             int x = get_global_id(0), y = get_global_id(1), z = get_global_id(2);
             uint4 pixel = read_imageui(from, {at});
             if (pixel.x & 1) write_imageui(to, {at}, pixel + 1000000);
         }}"
    );
    rig.kernel_with(source, &format!("-cl-std=CL3.0 {options}"))
}

fn with_odd_pixels_added(pixels: &[u32]) -> Vec<u32> {
    pixels.iter().map(|pixel| if pixel & 1 != 0 { pixel + 1_000_000 } else { *pixel }).collect()
}

/// An image over the application's memory, which starts at an address that texture units refuse.
fn over_host_memory(rig: &Rig, description: &cl_image_desc, pixels: &[u32]) -> Buffer {
    let memory = [&[0], pixels].concat().leak();
    let host = memory[1..].as_mut_ptr().cast();
    let flags = CL_MEM_USE_HOST_PTR;
    let handle = create!(clCreateImage(rig.context.raw(), flags, &WORDS, description, host));
    // SAFETY: the reference is ours.
    unsafe { Buffer::from_raw(handle.unwrap()) }
}

#[test]
fn kernels_reach_every_pixel_of_every_shape_and_layout() {
    let rig = Rig::default();
    for (kind, image_type, at, size) in SHAPES {
        let pixels: Vec<u32> = (1..).take(size.iter().product()).collect();
        let description = describe(kind, size);
        for options in BOTH_WAYS {
            let kernel = add_to_odd_pixels(&rig, image_type, at, options);
            let own = || new_image(&rig, 0, &WORDS, &description, &pixels).unwrap();
            let borrowed = || over_host_memory(&rig, &description, &pixels);
            for [from, to] in [[own(), borrowed()], [borrowed(), own()]] {
                rig.launch(&kernel, &[&from, &to], Range::new(size));
                let got = read(&rig, &to, [0; 3], size).unwrap();
                assert!(got == with_odd_pixels_added(&pixels), "{image_type} {size:?} {options}");
            }
        }
    }
}

#[test]
fn image_shows_its_buffer_at_any_pitch_and_after_every_change() {
    let rig = Rig::default();
    let kernel = add_to_odd_pixels(&rig, "image2d_t", "(int2)(x, y)", "");
    let (width, height) = (10, 4);
    for pitch in [10, 13, 64, 256] {
        let buffers = [(); 2].map(|()| rig.zeros::<u32>(pitch * height));
        let [from, to] = buffers.each_ref().map(|buffer| {
            let description = cl_image_desc {
                image_row_pitch: 4 * pitch,
                buffer: buffer.raw(),
                ..describe(CL_MEM_OBJECT_IMAGE2D, [width, height, 1])
            };
            new_image(&rig, 0, &WORDS, &description, &[]).unwrap()
        });
        for first in [1, 500] {
            let words: Vec<u32> = (first..).take(pitch * height).collect();
            for buffer in &buffers {
                rig.queue.enqueue().write(buffer, 0, &words).unwrap();
            }
            rig.launch(&kernel, &[&from, &to], Range::new([width, height]));
            let want = words.chunks(pitch).flat_map(|row| {
                with_odd_pixels_added(&row[..width]).into_iter().chain(row[width..].to_vec())
            });
            assert_eq!(rig.download::<u32>(&buffers[1]), want.collect::<Vec<_>>(), "{pitch}");
        }
    }
}

#[test]
fn buffer_image_ends_at_its_width() {
    let rig = Rig::default();
    let source = "kernel void k(write_only image1d_buffer_t image) {
        write_imageui(image, (int)get_global_id(0) - 4, 7);
    }";
    for options in BOTH_WAYS {
        let buffer = rig.zeros::<u32>(64);
        let shape = describe(CL_MEM_OBJECT_IMAGE1D_BUFFER, [10, 1, 1]);
        let description = cl_image_desc { buffer: buffer.raw(), ..shape };
        let image = new_image(&rig, 0, &WORDS, &description, &[]).unwrap();
        rig.launch(&rig.kernel_with(source, options), &[&image], 64);
        assert_eq!(rig.download::<u32>(&buffer), [&[7; 10][..], &[0; 54]].concat(), "{options}");
    }
}

const READ_FIRST_PIXEL: &str = "kernel void k(read_only image2d_t image, global float4 *out) {
    *out = read_imagef(image, (int2)0);
}";

#[test]
fn packed_pixels_are_filled_and_read_but_only_with_texture_units() {
    let rig = Rig::default();
    let image = new_image(&rig, 0, &PACKED, &describe(CL_MEM_OBJECT_IMAGE2D, [1; 3]), &[]).unwrap();
    let (color, origin, region) = ([2.0_f32, 1.0 / 3.0, -1.0, 0.0], [0; 3], [1; 3]);
    let (color, origin, region) = (color.as_ptr().cast(), origin.as_ptr(), region.as_ptr());
    enqueue!(rig.queue, clEnqueueFillImage(image.raw(), color, origin, region)).unwrap();
    assert_eq!(read(&rig, &image, [0; 3], [1; 3]).unwrap(), [1023 << 20 | 341 << 10]);
    let out = rig.zeros::<f32>(4);
    rig.launch(&rig.kernel(READ_FIRST_PIXEL), &[&image, &out], 1);
    assert_eq!(rig.download::<f32>(&out), [1.0, 1.0 / 3.0, 0.0, 1.0]);

    let kernel = rig.kernel_with(READ_FIRST_PIXEL, "-fsoftware-images");
    kernel.set_all(&[&image, &out]).unwrap();
    refused(rig.queue.enqueue().launch(&kernel, 1), CL_IMAGE_FORMAT_NOT_SUPPORTED);
    rig.message_with("built without texture units");
}

/// Stands for a kernel that was built with AMD's library, which takes both descriptors by pointer.
const FOREIGN: &str = r#"
float4 sample(uint, float, float, uint8, uint4, bool, int, int)
    __asm("llvm.amdgcn.image.sample.lz.2d.v4f32.f32.v8i32.v4i32");
kernel void k(read_only image2d_t image, sampler_t sampler, global float *out) {
    constant uint *words = __builtin_astype(image, constant uint *);
    uint4 state = *__builtin_astype(sampler, constant uint4 *);
    out[0] = sample(15, 0.0f, 0.5f, *(constant uint8 *)words, state, false, 0, 0).x;
    out[1] = words[10];
}"#;

#[test]
fn another_compilers_code_takes_images_and_samplers() {
    let rig = Rig::default();
    samples_rightly(&rig, &stock_clang(&processor(&rig), FOREIGN, "-O2"));
}

#[test]
fn stock_clang_with_ochres_built_ins_takes_images_and_samplers() {
    let (rig, folder) = (Rig::default(), tempfile::tempdir().unwrap());
    let source = "kernel void k(read_only image2d_t image, sampler_t sampler, global float *out) {
        out[0] = read_imagef(image, sampler, (float2)(0, 0.5f)).x;
        out[1] = get_image_width(image);
    }";
    std::fs::write(folder.path().join("k.cl"), source).unwrap();
    let ochre = loaded_library("libochre.so").unwrap().with_file_name("../../bin/ochre");
    let script = r#"eval "clang-22 $("$0" build --clang-flags --gpu "$1") -O2 k.cl -o out""#;
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", script]).arg(ochre).arg(processor(&rig)).current_dir(&folder);
    assert!(shell.env("OCHRE_CACHE_DIR", folder.path()).status().unwrap().success());
    samples_rightly(&rig, &std::fs::read(folder.path().join("out")).unwrap());
}

/// The kernel samples at the left edge, and then gives the image's width.
#[track_caller]
fn samples_rightly(rig: &Rig, binary: &[u8]) {
    let program = Program::from_binary(&rig.context, rig.device, binary).unwrap();
    program.build("").unwrap();
    let kernel = program.kernel("k").unwrap();
    let pixels = [1.0_f32, 2.0, 5.0];
    let image = Buffer::image_2d(&rig.context, 0, (CL_R, CL_FLOAT), [3, 1], &pixels).unwrap();
    let out = rig.zeros::<f32>(2);
    for (addressing, want) in [(CL_ADDRESS_REPEAT, 3.0), (CL_ADDRESS_CLAMP, 0.5)] {
        let context = rig.context.raw();
        let sampler = create!(clCreateSampler(context, CL_TRUE, addressing, CL_FILTER_LINEAR));
        rig.launch(&kernel, &[&image, &Value(sampler.unwrap() as usize), &out], 1);
        assert_eq!(rig.download::<f32>(&out), [want, 3.0]);
    }
}

#[test]
fn without_texture_units_source_works_and_their_binaries_are_refused() {
    isolated(&[("OCHRE_IMAGES", "software")], || {
        let rig = Rig::default();
        let description = describe(CL_MEM_OBJECT_IMAGE2D, [1; 3]);
        let image = new_image(&rig, 0, &RGBA8, &description, &[0xff00_33ff]).unwrap();
        let out = rig.zeros::<f32>(4);
        rig.launch(&rig.kernel(READ_FIRST_PIXEL), &[&image, &out], 1);
        assert_eq!(rig.download::<f32>(&out), [1.0, 0.2, 0.0, 1.0]);
        refused(new_image(&rig, 0, &PACKED, &description, &[]), CL_IMAGE_FORMAT_NOT_SUPPORTED);

        let binary = stock_clang(&processor(&rig), FOREIGN, "-O2");
        refused(Program::from_binary(&rig.context, rig.device, &binary), CL_INVALID_BINARY);
        rig.message_with("needs texture units");
    });
}

#[test]
fn one_image_serves_gpus_that_align_rows_differently() {
    let gpus = if under_rocr() { "gfx906,gfx90a,gfx1010" } else { "gfx1201,gfx942,gfx803,gfx1010" };
    in_child(|| {
        let devices = Platform::first().devices(CL_DEVICE_TYPE_ALL).unwrap();
        let rig = Rig::on(&devices);
        for (kind, image_type, at, size) in [SHAPES[2], SHAPES[6]] {
            let pixels: Vec<u32> = (1..).take(size.iter().product()).collect();
            let image = || new_image(&rig, 0, &WORDS, &describe(kind, size), &pixels).unwrap();
            let (from, kernel) = (image(), add_to_odd_pixels(&rig, image_type, at, ""));
            for &device in &devices {
                let (queue, to) = (Queue::new(&rig.context, device, 0).unwrap(), image());
                kernel.set_all(&[&from, &to]).unwrap();
                queue.enqueue().launch(&kernel, Range::new(size)).unwrap();
                queue.finish().unwrap();
                let got = read(&rig, &to, [0; 3], size).unwrap();
                assert!(got == with_odd_pixels_added(&pixels), "{image_type} {}", device.name());
            }
        }
    });
    Child::default().gpus(gpus).run();
}

#[test]
fn queries_give_the_pitch_that_was_asked_for_and_another_image_can_show_the_pixels() {
    let rig = Rig::default();
    let (size, pixels) = ([3, 2, 1], [1, 2, 3, 4, 5, 6]);
    let description = describe(CL_MEM_OBJECT_IMAGE2D, size);
    let image = new_image(&rig, 0, &RGBA8, &description, &pixels).unwrap();
    // SAFETY: `query` passes room of the size that it says.
    let pitch = Info::query(|room, value, size| unsafe {
        clGetImageInfo(image.raw(), CL_IMAGE_ROW_PITCH, room, value, size)
    });
    assert_eq!(pitch.unwrap().value::<usize>(), 12);
    for image_row_pitch in [0, 12] {
        let description = cl_image_desc { buffer: image.raw(), image_row_pitch, ..description };
        let view = new_image(&rig, 0, &RGBA8, &description, &[]).unwrap();
        assert_eq!(read(&rig, &view, [0; 3], size).unwrap(), pixels);
    }
}
