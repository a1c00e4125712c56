//! Images: linear memory with a format and a shape.

use std::sync::{Arc, OnceLock};

use ochre_compiler_interface::image::{ChannelLayout, ImageDescriptor};
use ochre_hsa::{HostBuffer, HostSpan};
use opencl_sys::*;

use super::{Context, Extent, Format, FormatNeeds, InitialContent, Layout, Memory, Region};
use crate::error::Result;
use crate::limits;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum ImageKind {
    Line = CL_MEM_OBJECT_IMAGE1D,
    LineBuffer = CL_MEM_OBJECT_IMAGE1D_BUFFER,
    LineArray = CL_MEM_OBJECT_IMAGE1D_ARRAY,
    Plane = CL_MEM_OBJECT_IMAGE2D,
    PlaneArray = CL_MEM_OBJECT_IMAGE2D_ARRAY,
    Volume = CL_MEM_OBJECT_IMAGE3D,
}

impl ImageKind {
    /// From a `cl_mem_object_type`.
    pub fn from_type(image_type: u32) -> Option<Self> {
        let all = [
            Self::Line,
            Self::LineBuffer,
            Self::LineArray,
            Self::Plane,
            Self::PlaneArray,
            Self::Volume,
        ];
        all.into_iter().find(|kind| *kind as u32 == image_type)
    }

    pub fn has_rows(self) -> bool {
        matches!(self, Self::Plane | Self::PlaneArray | Self::Volume)
    }

    pub fn is_array(self) -> bool {
        matches!(self, Self::LineArray | Self::PlaneArray)
    }

    pub fn has_slices(self) -> bool {
        self.is_array() || self == Self::Volume
    }

    fn max_size(self) -> [usize; 3] {
        let (side, layers) = (limits::MAX_IMAGE_2D_SIZE, limits::MAX_IMAGE_LAYERS);
        match self {
            Self::Line => [side, 1, 1],
            Self::LineBuffer => [limits::MAX_IMAGE_BUFFER_PIXELS, 1, 1],
            Self::LineArray => [side, 1, layers],
            Self::Plane => [side, side, 1],
            Self::PlaneArray => [side, side, layers],
            Self::Volume => [limits::MAX_IMAGE_3D_SIZE; 3],
        }
    }

    /// The API puts a 1D array's layer second. Here layers are always third.
    fn axes(self, [x, y, z]: [usize; 3]) -> [usize; 3] {
        if self == Self::LineArray { [x, z, y] } else { [x, y, z] }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Image {
    pub kind: ImageKind,
    pub format: Format,
    /// Width, height, and depth or layers. Unused axes are 1.
    pub size: [usize; 3],
    pub row_pitch: usize,
    pub slice_pitch: usize,
    /// The row and slice pitches that queries give: the application's, before any padding.
    pub declared_pitches: [usize; 2],
}

impl Image {
    /// Checks the description, and fills in pitches of 0.
    pub fn checked(mut self, context: &Context, kernels_write: bool) -> Result<Self> {
        self.format.check(FormatNeeds::new(context, self.kind, kernels_write))?;
        let (size, most) = (self.size, self.kind.max_size());
        ensure!(
            !size.contains(&0),
            CL_INVALID_IMAGE_DESCRIPTOR,
            "the image's size {size:?} has a 0"
        );
        let fits = size.iter().zip(most).all(|(size, most)| *size <= most);
        ensure!(fits, CL_INVALID_IMAGE_SIZE, "the image's size {size:?} exceeds {most:?}");
        let slice_pitch = if self.kind.has_slices() { self.slice_pitch } else { 0 };
        let layout = Layout::pitched([0; 3], self.row_pitch, slice_pitch, self.extent())
            .and_then(|layout| layout.span(self.extent()).and(Ok(layout)))
            .map_err(|cause| error!(CL_INVALID_IMAGE_DESCRIPTOR, "{cause}"))?;
        let pixel = self.format.pixel_size();
        ensure!(
            layout.row_pitch.is_multiple_of(pixel) && layout.slice_pitch.is_multiple_of(pixel),
            CL_INVALID_IMAGE_DESCRIPTOR,
            "the pitches are no multiples of the pixel size, {pixel}"
        );
        (self.row_pitch, self.slice_pitch) = (layout.row_pitch, layout.slice_pitch);
        self.declared_pitches = [layout.row_pitch, layout.slice_pitch];
        Ok(self)
    }

    pub(super) fn extent(&self) -> Extent {
        Extent {
            row_bytes: self.size[0] * self.format.pixel_size(),
            rows: self.size[1],
            slices: self.size[2],
        }
    }

    pub(super) fn layout(&self) -> Layout {
        Layout { offset: 0, row_pitch: self.row_pitch, slice_pitch: self.slice_pitch }
    }

    /// Bytes from the first pixel to the last.
    pub fn span(&self) -> usize {
        self.layout().span(self.extent()).unwrap_or(usize::MAX)
    }

    /// With the padding after the last row.
    pub(super) fn bytes(&self) -> usize {
        self.slice_pitch.saturating_mul(self.size[2])
    }

    /// The same image with the pitches that suit texture units, where those are Ochre's to choose.
    fn as_stored(self, context: &Context, content: InitialContent) -> Self {
        let keeps_pitches = match content {
            InitialContent::Undefined => false,
            // The CPU may be unable to read SVM and USM.
            InitialContent::Copy(pixels) => context.allocation_at(pixels.address()).is_some(),
            InitialContent::Use(_) => true,
        };
        let gpu = context.gpus().iter().find(|gpu| gpu.has_texture_units && !keeps_pitches);
        gpu.map_or(self, |gpu| self.aligned_for(gpu))
    }

    /// Gives pixels that have another layout this image's.
    fn rearrange(&self, pixels: HostSpan<'_>, layout: Layout) -> Result<HostBuffer> {
        let Some(buffer) = HostBuffer::new(self.span(), 1) else {
            refuse!(CL_OUT_OF_HOST_MEMORY, "there is no host memory for {} bytes", self.span());
        };
        for (offset, row) in self.layout().pair_rows(pixels, layout, self.extent()) {
            buffer.span().part(offset, row.len()).copy_from(row);
        }
        Ok(buffer)
    }

    pub(super) fn descriptor(&self, address: u64) -> ImageDescriptor {
        ImageDescriptor {
            address,
            row_pitch: self.row_pitch as u64,
            slice_pitch: self.slice_pitch as u64,
            width: self.size[0] as u32,
            height: self.size[1] as u32,
            depth: self.size[2] as u32,
            channel_order: self.format.order,
            channel_type: self.format.data_type,
            pixel_size: self.format.pixel_size() as u32,
            channels: ChannelLayout::new(self.format.order, self.format.data_type),
            ..Default::default()
        }
    }
}

impl Memory {
    /// `image` has been through [`Image::checked`], and any content is laid out as it says.
    pub fn new_image(
        context: &Arc<Context>,
        flags: u64,
        image: Image,
        content: InitialContent,
    ) -> Result<Arc<Self>> {
        let given = image;
        let image = given.as_stored(context, content);
        let (size, limit) = (image.bytes(), context.max_allocation());
        ensure!(
            size <= limit,
            CL_MEM_OBJECT_ALLOCATION_FAILURE,
            "the image takes {size} bytes, and the limit is {limit}"
        );
        let rearranged;
        let content = match content {
            InitialContent::Copy(pixels) if image.layout() != given.layout() => {
                rearranged = image.rearrange(pixels, given.layout())?;
                InitialContent::Copy(rearranged.span())
            }
            _ => content,
        };
        let mut memory = Self::allocate(context, flags, size, content, false)?;
        memory.become_image(image);
        Ok(Arc::new(memory))
    }

    pub(super) fn become_image(&mut self, image: Image) {
        self.image = Some(image);
        self.textures = self.context.gpus().iter().map(|_| OnceLock::new()).collect();
    }

    /// Makes an image that shows the bytes of this buffer or 2D image.
    pub fn new_derived_image(self: &Arc<Self>, flags: u64, mut image: Image) -> Result<Arc<Self>> {
        match &self.image {
            None => {
                let is_allowed = self.is_buffer()
                    && matches!(image.kind, ImageKind::LineBuffer | ImageKind::Plane);
                ensure!(
                    is_allowed,
                    CL_INVALID_IMAGE_DESCRIPTOR,
                    "only 1D buffer and 2D images can show a buffer"
                );
                let (needed, size) = (image.bytes(), self.size);
                ensure!(
                    needed <= size,
                    CL_INVALID_IMAGE_SIZE,
                    "the image takes {needed} bytes; the buffer has {size}"
                );
            }
            Some(parent) => {
                let is_alike = [image.kind, parent.kind] == [ImageKind::Plane; 2]
                    && (image.size, image.row_pitch) == (parent.size, parent.declared_pitches[0]);
                ensure!(
                    is_alike,
                    CL_INVALID_IMAGE_DESCRIPTOR,
                    "an image can only show a 2D image of the same shape"
                );
                let is_related = image.format.can_view(parent.format);
                ensure!(
                    is_related,
                    CL_INVALID_IMAGE_FORMAT_DESCRIPTOR,
                    "the two images' formats are not compatible"
                );
                image = Image { format: image.format, ..*parent };
            }
        }
        Ok(self.child(flags, 0, image.bytes(), Some(image)))
    }

    pub fn as_image(&self) -> Result<&Image> {
        self.image
            .as_ref()
            .ok_or_else(|| error!(CL_INVALID_MEM_OBJECT, "the memory object is not an image"))
    }

    /// The pixels at an origin and region as the API gives them.
    pub fn locate(
        self: &Arc<Self>,
        origin: [usize; 3],
        region: [usize; 3],
    ) -> Result<(Region, Extent)> {
        let image = self.as_image()?;
        let ([x, y, z], [width, rows, slices]) = (image.kind.axes(origin), image.kind.axes(region));
        let fits = |start: usize, length: usize, axis: usize| {
            length > 0 && start.saturating_add(length) <= image.size[axis]
        };
        ensure!(
            fits(x, width, 0) && fits(y, rows, 1) && fits(z, slices, 2),
            CL_INVALID_VALUE,
            "the region {region:?} at {origin:?} is empty or outside an image of {:?}",
            image.kind.axes(image.size)
        );
        let pixel = image.format.pixel_size();
        let extent = Extent { row_bytes: width * pixel, rows, slices };
        Ok((Region::new(self.clone(), image.layout().at([x * pixel, y, z]), extent)?, extent))
    }
}
