//! Creating images, and every command on them.

use crate::support::*;

pub const RGBA8: cl_image_format =
    cl_image_format { image_channel_order: CL_RGBA, image_channel_data_type: CL_UNORM_INT8 };

/// Each type of image, with a size in the form of a command's region. In that form, the layers of a
/// 1D array are the second dimension.
const SHAPES: [(cl_mem_object_type, [usize; 3]); 6] = [
    (CL_MEM_OBJECT_IMAGE1D, [37, 1, 1]),
    (CL_MEM_OBJECT_IMAGE1D_ARRAY, [37, 5, 1]),
    (CL_MEM_OBJECT_IMAGE2D, [37, 5, 1]),
    (CL_MEM_OBJECT_IMAGE2D, [500, 301, 1]),
    (CL_MEM_OBJECT_IMAGE2D_ARRAY, [37, 5, 3]),
    (CL_MEM_OBJECT_IMAGE3D, [37, 5, 3]),
];

pub fn describe(
    image_type: cl_mem_object_type,
    [width, height, depth]: [usize; 3],
) -> cl_image_desc {
    cl_image_desc {
        image_type,
        image_width: width,
        image_height: height,
        image_depth: depth,
        image_array_size: if image_type == CL_MEM_OBJECT_IMAGE1D_ARRAY { height } else { depth },
        image_row_pitch: 0,
        image_slice_pitch: 0,
        num_mip_levels: 0,
        num_samples: 0,
        buffer: null_mut(),
    }
}

pub fn new_image(
    rig: &Rig,
    flags: cl_mem_flags,
    format: &cl_image_format,
    description: &cl_image_desc,
    pixels: &[u32],
) -> Result<Buffer> {
    let (flags, host) = if pixels.is_empty() {
        (flags, null())
    } else {
        (flags | CL_MEM_COPY_HOST_PTR, pixels.as_ptr())
    };
    let handle = create!(clCreateImage(
        rig.context.raw(),
        flags,
        format,
        description,
        host.cast_mut().cast()
    ))?;
    // SAFETY: the reference is ours.
    Ok(unsafe { Buffer::from_raw(handle) })
}

pub fn read(rig: &Rig, image: &Buffer, origin: [usize; 3], region: [usize; 3]) -> Result<Vec<u32>> {
    let mut pixels = vec![0u32; region.iter().product::<usize>().max(1)];
    let origin = origin.as_ptr();
    let region = region.as_ptr();
    let host = pixels.as_mut_ptr().cast();
    enqueue!(rig.queue, clEnqueueReadImage(image.raw(), CL_TRUE, origin, region, 0, 0, host))?;
    Ok(pixels)
}

/// An image of numbered pixels, the host's model of it, and a box for commands to work on. The box
/// keeps one pixel away from each edge, where the image is large enough for that.
struct TestImage {
    image: Buffer,
    model: Vec<u32>,
    size: [usize; 3],
    origin: [usize; 3],
    region: [usize; 3],
}

impl TestImage {
    fn all(rig: &Rig) -> impl Iterator<Item = Self> {
        SHAPES.into_iter().flat_map(move |(kind, size)| {
            [0, CL_MEM_ALLOC_HOST_PTR].map(|flags| {
                let model: Vec<u32> = (1..).take(size.iter().product()).collect();
                let image = new_image(rig, flags, &RGBA8, &describe(kind, size), &model).unwrap();
                let origin = size.map(|length| length.min(2) - 1);
                let region = size.map(|length| length.max(3) - 2);
                Self { image, model, size, origin, region }
            })
        })
    }

    /// The model's index for each pixel of the box.
    fn indices_in_box(&self) -> Vec<usize> {
        let [x, y, z] = self.origin;
        let [width, height, depth] = self.region;
        let rows = (z..z + depth)
            .flat_map(|z| (y..y + height).map(move |y| (z * self.size[1] + y) * self.size[0]));
        rows.flat_map(|row| row + x..row + x + width).collect()
    }

    fn pixels_in_box(&self) -> Vec<u32> {
        self.indices_in_box().into_iter().map(|index| self.model[index]).collect()
    }

    /// Checks that the box now holds `pixels`, and that the rest of the image has not changed.
    #[track_caller]
    fn expect_box(&mut self, rig: &Rig, pixels: impl IntoIterator<Item = u32>) {
        for (index, pixel) in self.indices_in_box().into_iter().zip(pixels) {
            self.model[index] = pixel;
        }
        same(&read(rig, &self.image, [0; 3], self.size).unwrap(), &self.model);
    }
}

#[test]
fn reads_writes_and_fills_touch_only_their_box() {
    let rig = Rig::default();
    for mut tested in TestImage::all(&rig) {
        let image = tested.image.raw();
        let origin = tested.origin;
        let region = tested.region;
        same(&read(&rig, &tested.image, origin, region).unwrap(), &tested.pixels_in_box());

        let pixels: Vec<u32> = tested.pixels_in_box().iter().map(|pixel| !pixel).collect();
        let origin = origin.as_ptr();
        let region = region.as_ptr();
        let host = pixels.as_ptr().cast();
        enqueue!(rig.queue, clEnqueueWriteImage(image, CL_TRUE, origin, region, 0, 0, host))
            .unwrap();
        tested.expect_box(&rig, pixels);

        let color = [0.5f32, 2.0, -1.0, f32::NAN];
        enqueue!(rig.queue, clEnqueueFillImage(image, color.as_ptr().cast(), origin, region))
            .unwrap();
        tested.expect_box(&rig, std::iter::repeat(u32::from_le_bytes([128, 255, 0, 0])));
    }
}

#[test]
fn boxes_are_copied_through_buffers_and_between_images() {
    let rig = Rig::default();
    for (source, mut target) in TestImage::all(&rig).zip(TestImage::all(&rig)) {
        let origin = source.origin.as_ptr();
        let region = source.region.as_ptr();
        let from = source.image.raw();
        let to = target.image.raw();
        let buffer = rig.zeros::<u32>(source.pixels_in_box().len() + 1);
        enqueue!(rig.queue, clEnqueueCopyImageToBuffer(from, buffer.raw(), origin, region, 4))
            .unwrap();
        same(&rig.download::<u32>(&buffer)[1..], &source.pixels_in_box());
        enqueue!(rig.queue, clEnqueueCopyBufferToImage(buffer.raw(), to, 0, origin, region))
            .unwrap();
        target.expect_box(&rig, [0].into_iter().chain(source.pixels_in_box()));
        enqueue!(rig.queue, clEnqueueCopyImage(from, to, origin, origin, region)).unwrap();
        target.expect_box(&rig, source.pixels_in_box());
    }
}

#[test]
fn the_layers_of_a_1d_array_pair_with_rows() {
    let rig = Rig::default();
    let (pixels, size, start): (Vec<u32>, _, _) = ((0..12).collect(), [4, 3, 1], [0; 3]);
    let array =
        new_image(&rig, 0, &RGBA8, &describe(CL_MEM_OBJECT_IMAGE1D_ARRAY, size), &pixels).unwrap();
    let plane =
        new_image(&rig, 0, &RGBA8, &describe(CL_MEM_OBJECT_IMAGE2D, [5, 3, 1]), &[0; 15]).unwrap();
    let from = array.raw();
    let to = plane.raw();
    let origin = start.as_ptr();
    enqueue!(rig.queue, clEnqueueCopyImage(from, to, origin, origin, size.as_ptr())).unwrap();
    assert_eq!(read(&rig, &plane, start, size).unwrap(), pixels);
}

#[test]
fn a_map_shows_its_box_at_the_pitches_that_it_reports() {
    let rig = Rig::default();
    for mut tested in TestImage::all(&rig) {
        let queue = rig.queue.raw();
        let image = tested.image.raw();
        let mut pitches = [0usize; 2];
        let origin = tested.origin.as_ptr();
        let region = tested.region.as_ptr();
        let [row, slice] = pitches.each_mut();
        let flags = CL_MAP_READ | CL_MAP_WRITE;
        let start = create!(clEnqueueMapImage(
            queue,
            image,
            CL_TRUE,
            flags,
            origin,
            region,
            row,
            slice,
            0,
            null(),
            null_mut()
        ))
        .unwrap();
        let mapped = Rectangle { origin: [0; 3], row_pitch: pitches[0], slice_pitch: pitches[1] };
        let [width, height, depth] = tested.region;
        for (offset, expected) in
            mapped.offsets([4 * width, height, depth]).step_by(4).zip(tested.pixels_in_box())
        {
            // SAFETY: the pixel is inside the map.
            let old = unsafe { start.byte_add(offset).cast::<u32>().replace(expected * 3) };
            assert_eq!(old, expected);
        }
        enqueue!(rig.queue, clEnqueueUnmapMemObject(image, start)).unwrap();
        tested.expect_box(&rig, tested.pixels_in_box().into_iter().map(|pixel| pixel * 3));
    }
}

#[test]
fn an_image_from_a_buffer_shows_its_bytes() {
    let rig = Rig::default();
    let buffer = rig.upload(&[0u32, 1, 2, 3, 4, 5]);
    let description = cl_image_desc {
        image_row_pitch: 12,
        buffer: buffer.raw(),
        ..describe(CL_MEM_OBJECT_IMAGE2D, [2, 2, 1])
    };
    let image = new_image(&rig, 0, &RGBA8, &description, &[]).unwrap();
    rig.launch(&rig.kernel(INCREMENT), &[&buffer], 6);
    drop(buffer);
    assert_eq!(read(&rig, &image, [0; 3], [2, 2, 1]).unwrap(), [1, 2, 4, 5]);
    refused(
        new_image(&rig, 0, &RGBA8, &cl_image_desc { image_height: 3, ..description }, &[]),
        CL_INVALID_IMAGE_SIZE,
    );
}

#[test]
fn bad_formats_sizes_and_boxes_are_refused() {
    let rig = Rig::default();
    let plane = |size| describe(CL_MEM_OBJECT_IMAGE2D, size);
    let with_format = |image_channel_order, image_channel_data_type| {
        new_image(
            &rig,
            0,
            &cl_image_format { image_channel_order, image_channel_data_type },
            &plane([4, 4, 1]),
            &[],
        )
    };
    refused(with_format(CL_RGB, CL_UNORM_SHORT_565), CL_IMAGE_FORMAT_NOT_SUPPORTED);
    refused(with_format(CL_RGB, CL_FLOAT), CL_INVALID_IMAGE_FORMAT_DESCRIPTOR);
    refused(with_format(0, CL_FLOAT), CL_INVALID_IMAGE_FORMAT_DESCRIPTOR);

    let widest = rig.device.info(CL_DEVICE_IMAGE2D_MAX_WIDTH).unwrap().value::<usize>();
    refused(new_image(&rig, 0, &RGBA8, &plane([widest + 1, 1, 1]), &[]), CL_INVALID_IMAGE_SIZE);
    refused(new_image(&rig, 0, &RGBA8, &plane([0, 1, 1]), &[]), CL_INVALID_IMAGE_DESCRIPTOR);
    let image = new_image(&rig, 0, &RGBA8, &plane([widest, 2, 1]), &[]).unwrap();
    for (origin, region) in [
        ([0, 1, 0], [1, 2, 1]),
        ([0, 0, 1], [1, 1, 1]),
        ([usize::MAX, 0, 0], [2, 1, 1]),
        ([0; 3], [1, 0, 1]),
    ] {
        refused(read(&rig, &image, origin, region), CL_INVALID_VALUE);
    }
    refused(read(&rig, &rig.zeros::<u32>(4), [0; 3], [1; 3]), CL_INVALID_MEM_OBJECT);
    refused(rig.kernel(INCREMENT).set(0, &image), CL_INVALID_MEM_OBJECT);
}

#[test]
fn an_image_parameter_takes_only_an_image_of_its_own_type() {
    let rig = Rig::default();
    let kernel = rig.kernel("kernel void k(image2d_t image) {}");
    for (kind, size) in SHAPES {
        let set = kernel.set(0, &new_image(&rig, 0, &RGBA8, &describe(kind, size), &[]).unwrap());
        if kind == CL_MEM_OBJECT_IMAGE2D {
            set.unwrap();
        } else {
            refused(set, CL_INVALID_MEM_OBJECT);
        }
    }
    refused(kernel.set(0, &rig.zeros::<u32>(1)), CL_INVALID_MEM_OBJECT);
    refused(
        call!(clSetKernelArg(kernel.raw(), 0, size_of::<cl_mem>(), null())),
        CL_INVALID_MEM_OBJECT,
    );
}
