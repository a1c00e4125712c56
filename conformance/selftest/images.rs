//! Holds the texture units against ordinary instructions, which find each pixel by its address.

use ochre_conformance::sys::*;
use ochre_conformance::{Buffer, Range, Rig, create};

use crate::{Check, Coverage};

pub const CHECKS: &[Check] =
    &[Check::new("image-reads", reads), Check::new("image-writes", writes)];

const BOTH_WAYS: [&str; 2] = ["-cl-std=CL3.0", "-cl-std=CL3.0 -fsoftware-images"];
/// The width makes RDNA 4 pad its rows and its slices differently.
const SIZE: [usize; 3] = [21, 5, 3];

/// Each type of image with its name, the swizzle that picks its coordinates, and its size.
const SHAPES: [(cl_mem_object_type, &str, &str, [usize; 3]); 5] = [
    (CL_MEM_OBJECT_IMAGE1D, "image1d_t", "x", [SIZE[0], 1, 1]),
    (CL_MEM_OBJECT_IMAGE1D_ARRAY, "image1d_array_t", "xz", [SIZE[0], 1, SIZE[2]]),
    (CL_MEM_OBJECT_IMAGE2D, "image2d_t", "xy", [SIZE[0], SIZE[1], 1]),
    (CL_MEM_OBJECT_IMAGE2D_ARRAY, "image2d_array_t", "xyzw", SIZE),
    (CL_MEM_OBJECT_IMAGE3D, "image3d_t", "xyzw", SIZE),
];

/// The last can only be read.
const FORMATS: [(cl_channel_order, cl_channel_type); 9] = [
    (CL_R, CL_UNORM_INT8),
    (CL_A, CL_SNORM_INT16),
    (CL_RA, CL_HALF_FLOAT),
    (CL_LUMINANCE, CL_FLOAT),
    (CL_BGRA, CL_UNORM_INT8),
    (CL_ARGB, CL_SNORM_INT8),
    (CL_RGBA, CL_UNORM_INT16),
    (CL_RGBA, CL_FLOAT),
    (CL_sBGRA, CL_UNORM_INT8),
];

/// Each work-item makes this many reads, at coordinates that reach past every edge.
const READS: usize = 6;
const READ: &str = "
kernel void k(read_only IMAGE image, global float4 *out) {
    int4 at = (int4)(get_global_id(0), get_global_id(1), get_global_id(2), 0);
    float4 place = convert_float4(at) * 1.37f - 1.71f, part = place / 7.3f;
    out += READS * get_global_linear_id();
    out[0] = read_imagef(image, at.AXES);
    out[1] = read_imagef(image, CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST, (2 * at - 1).AXES);
    out[2] = read_imagef(image, CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_NEAREST, place.AXES);
    out[3] = read_imagef(image, CLK_ADDRESS_CLAMP | CLK_FILTER_LINEAR, place.AXES);
    out[4] = read_imagef(image,
        CLK_NORMALIZED_COORDS_TRUE | CLK_ADDRESS_REPEAT | CLK_FILTER_LINEAR, part.AXES);
    out[5] = read_imagef(image,
        CLK_NORMALIZED_COORDS_TRUE | CLK_ADDRESS_MIRRORED_REPEAT | CLK_FILTER_LINEAR, part.AXES);
}";
const WRITE: &str = "
kernel void k(write_only IMAGE image) {
    int4 at = (int4)(get_global_id(0), get_global_id(1), get_global_id(2), 0);
    float seed = at.x + 23 * at.y + 131 * at.z;
    write_imagef(image, at.AXES, fabs(sin(seed * (float4)(1, 2, 3, 4))));
}";

/// An image whose channels all hold numbers between -1 and 1, whatever its format.
fn new_image(rig: &Rig, kind: u32, size: [usize; 3], (order, data_type): (u32, u32)) -> Buffer {
    let format = cl_image_format { image_channel_order: order, image_channel_data_type: data_type };
    let description = cl_image_desc {
        image_type: kind,
        image_width: size[0],
        image_height: size[1],
        image_depth: size[2],
        image_array_size: size[2],
        image_row_pitch: 0,
        image_slice_pitch: 0,
        num_mip_levels: 0,
        num_samples: 0,
        buffer: std::ptr::null_mut(),
    };
    let mut random = fastrand::Rng::with_seed(1);
    let word = |_| match data_type {
        CL_FLOAT => random.f32().to_bits(),
        CL_HALF_FLOAT => random.u32(..) & 0xbbff_bbff,
        _ => random.u32(..),
    };
    let mut words: Vec<u32> = (0..4 * size.iter().product::<usize>()).map(word).collect();
    let access = if order == CL_sBGRA { CL_MEM_READ_ONLY } else { CL_MEM_READ_WRITE };
    let (context, flags) = (rig.context.raw(), access | CL_MEM_COPY_HOST_PTR);
    let host = words.as_mut_ptr().cast();
    // SAFETY: there are 16 bytes for each pixel, and the new image has no other owner.
    unsafe {
        let image =
            create(|status| clCreateImage(context, flags, &format, &description, host, status));
        Buffer::from_raw(image.expect("creating an image"))
    }
}

/// Checks each format and shape, after writing to the images if `is_written`.
fn compare(rig: &Rig, is_written: bool) -> Coverage {
    for (kind, name, axes, size) in SHAPES {
        let build = |source, options| {
            rig.kernel_with(
                source,
                &format!("{options} -DIMAGE={name} -DAXES={axes} -DREADS={READS}"),
            )
        };
        let readers = BOTH_WAYS.map(|options| build(READ, options));
        let writers = is_written.then(|| BOTH_WAYS.map(|options| build(WRITE, options)));
        for &format in &FORMATS[..FORMATS.len() - usize::from(is_written)] {
            let [got, expected] = [0, 1].map(|way| {
                let image = new_image(rig, kind, size, format);
                let out = rig.zeros::<f32>(4 * READS * size.iter().product::<usize>());
                if let Some(writers) = &writers {
                    rig.launch(&writers[way], &[&image], Range::new(size));
                }
                // What texture units wrote is read without them.
                let reader = &readers[if is_written { 1 } else { way }];
                rig.launch(reader, &[&image, &out], Range::new(size));
                rig.download::<f32>(&out)
            });
            for (index, (got, expected)) in got.into_iter().zip(expected).enumerate() {
                // Filters have weights of 8 bits, and a write may round either way.
                let read = index / 4 % READS;
                let tolerance = if read >= 3 || is_written { 0.03 } else { 0.003 };
                assert!(
                    (got - expected).abs() <= tolerance,
                    "read {read} of {name} {format:x?} gave {got}, not {expected}"
                );
            }
        }
    }
    Coverage::Checked
}

fn reads(rig: &Rig) -> Coverage {
    compare(rig, false)
}

fn writes(rig: &Rig) -> Coverage {
    compare(rig, true)
}
