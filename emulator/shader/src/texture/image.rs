//! An image's descriptor, and where its texels are.

use super::{Format, Unmodelled, each, field};
use crate::Generation::*;
use crate::Processor;
use crate::ir::Geometry;

/// The entry of gfx8's table of tilings that the kernel driver makes linear.
const GFX8_LINEAR: u32 = 8;

/// The height of a band in the opaque layout.
const BAND: u64 = 8;

#[derive(Clone, Copy)]
enum Layout {
    /// The pitches count texels.
    Linear { row_pitch: u32, slice_pitch: u32 },
    /// Stands for every tiling. Each slice is cut into bands, which hold their columns from right
    /// to left. That needs no padding, so it fits wherever the hardware's tiling does.
    Opaque,
}

#[derive(Clone, Copy)]
pub struct Image {
    pub format: Format,
    pub geometry: Geometry,
    /// The width, the height, and the depth or the number of layers.
    pub size: [u32; 3],
    address: u64,
    first_layer: u32,
    layout: Layout,
}

impl Image {
    pub fn new(words: &[u32; 8], processor: &Processor) -> Result<Self, Unmodelled> {
        let generation = processor.generation;
        let get = |word: usize, start, width| field(words[word], start, width);
        let geometry = match get(3, 28, 4) {
            8 => Geometry::Line,
            9 => Geometry::Plane,
            10 => Geometry::Volume,
            12 => Geometry::Lines,
            13 => Geometry::Planes,
            other => return Err(format!("an image descriptor of type {other}")),
        };
        let levels = match generation {
            Gfx8 => get(3, 12, 8),
            Gfx9 => get(3, 12, 8) | get(5, 28, 4),
            Gfx10 => get(3, 12, 8) | get(5, 4, 4),
            Gfx11 => get(3, 12, 8),
            Gfx12 => get(1, 25, 5) | get(3, 15, 5),
        };
        if levels != 0 {
            return Err("an image with mipmaps".into());
        }
        if generation < Gfx12 && get(6, 21, 1) != 0 {
            return Err("a compressed image".into());
        }
        let format = Format::of_image(words, generation)?;
        let (last_x, last_y, last_z) = match generation {
            Gfx8 | Gfx9 => (get(2, 0, 14), get(2, 14, 14), get(4, 0, 13)),
            Gfx10 | Gfx11 => (get(1, 30, 2) | get(2, 0, 12) << 2, get(2, 14, 14), get(4, 0, 13)),
            Gfx12 => (get(1, 30, 2) | get(2, 0, 14) << 2, get(2, 14, 16), get(4, 0, 14)),
        };
        let (first_layer, last_layer) = match (geometry, generation) {
            (Geometry::Line | Geometry::Plane, _) => (0, 0),
            (Geometry::Volume, _) => (0, last_z),
            (_, Gfx8) => (get(5, 0, 13), get(5, 13, 13)),
            (_, Gfx9) => (get(5, 0, 13), last_z),
            _ => (get(4, 16, 13), last_z),
        };
        let height = if geometry.axes() == 1 { 1 } else { last_y + 1 };
        let size = [last_x + 1, height, last_layer.saturating_sub(first_layer) + 1];
        let is_linear = get(3, 20, 5) == if generation == Gfx8 { GFX8_LINEAR } else { 0 };
        let layout = if is_linear {
            let padded = |bytes: u32| size[0].next_multiple_of(bytes / format.size() as u32);
            // From RDNA 2 on, an image with one slice may have a pitch in place of its depth.
            let custom = |width| {
                let has_one_slice = matches!(geometry, Geometry::Line | Geometry::Plane);
                Some(get(4, 0, width) + 1).filter(|&pitch| has_one_slice && pitch > 1)
            };
            let row_pitch = match generation {
                Gfx8 => get(4, 13, 14) + 1,
                Gfx9 => get(4, 13, 16) + 1,
                Gfx10 if processor.version[1] < 3 => padded(256),
                Gfx10 | Gfx11 => custom(14).unwrap_or(padded(256)),
                Gfx12 => custom(16).unwrap_or(padded(128)),
            };
            // RDNA 4 pads its rows less, but spaces its slices as before.
            let slice_row = if generation == Gfx12 { padded(256) } else { row_pitch };
            Layout::Linear { row_pitch, slice_pitch: slice_row.saturating_mul(height) }
        } else {
            Layout::Opaque
        };
        let address = u64::from(words[0]) << 8 | u64::from(get(1, 0, 8)) << 40;
        Ok(Self { format, geometry, size, address, first_layer, layout })
    }

    /// Says which of an instruction's coordinates are x, y, the slice and the level. `given` is the
    /// geometry that they are for. Those that the image has no use for are `None`.
    pub fn arrange(&self, given: Geometry) -> [Option<usize>; 4] {
        let (y, slice, level) = match given {
            Geometry::Line => (None, None, 1),
            Geometry::Plane => (Some(1), None, 2),
            Geometry::Lines => (None, Some(1), 2),
            Geometry::Volume | Geometry::Planes => (Some(1), Some(2), 3),
        };
        let has_rows = self.geometry.axes() > 1;
        [Some(0), y.filter(|_| has_rows), slice.filter(|_| self.has_slices()), Some(level)]
    }

    pub fn has_slices(&self) -> bool {
        !matches!(self.geometry, Geometry::Line | Geometry::Plane)
    }

    /// What `image_get_resinfo` returns.
    pub fn describe(&self, given: Geometry, level: u32) -> [u32; 4] {
        let [width, height, slices] = if level == 0 { self.size } else { [0; 3] };
        [width, if given == Geometry::Lines { slices } else { height }, slices, 1]
    }

    /// A bit for each lane that is inside the image.
    #[inline(always)]
    pub fn contains<const N: usize>(&self, [x, y, z]: [&[u32; N]; 3]) -> u64 {
        let [width, height, slices] = self.size;
        let is_inside = |lane: usize| (x[lane] < width) & (y[lane] < height) & (z[lane] < slices);
        let half = |start: usize| {
            (0..32).fold(0, |bits, at| bits | u32::from(is_inside(start + at)) << at)
        };
        u64::from(half(0)) | if N > 32 { u64::from(half(32)) << 32 } else { 0 }
    }

    /// The address and size of all its texels, if it is linear and offsets into it have 32 bits.
    #[inline(always)]
    pub fn compact_range(&self) -> Option<(u64, u64)> {
        let Layout::Linear { row_pitch, slice_pitch } = self.layout else { return None };
        let [width, height, slices] = self.size.map(u64::from);
        let last_slice = (slices - 1 + u64::from(self.first_layer)) * u64::from(slice_pitch);
        let size =
            (last_slice + (height - 1) * u64::from(row_pitch) + width) * self.format.size() as u64;
        (size <= u32::MAX.into()).then_some((self.address, size))
    }

    /// Each lane's offset into the [compact range](Self::compact_range). A lane that is outside
    /// gets that of a texel at the edge.
    #[inline(always)]
    pub fn offsets<const N: usize>(&self, [x, y, z]: [&[u32; N]; 3]) -> [u32; N] {
        let Layout::Linear { row_pitch, slice_pitch } = self.layout else { return [0; N] };
        let ([width, height, slices], shift) = (self.size, self.format.size().ilog2());
        each(|lane| {
            let slice = (z[lane].min(slices - 1) + self.first_layer) * slice_pitch;
            (slice + y[lane].min(height - 1) * row_pitch + x[lane].min(width - 1)) << shift
        })
    }

    /// Each lane's address, in any layout.
    #[inline(always)]
    pub fn addresses<const N: usize>(&self, [x, y, z]: [&[u32; N]; 3]) -> [u64; N] {
        let [width, height, _] = self.size;
        let slice = |lane: usize| u64::from(z[lane].wrapping_add(self.first_layer));
        // A lane that is outside may overflow, and its address is not used.
        let index: [u64; N] = match self.layout {
            Layout::Linear { row_pitch, slice_pitch } => each(|lane| {
                let in_slice = u64::from(y[lane]) * u64::from(row_pitch) + u64::from(x[lane]);
                in_slice.wrapping_add(slice(lane) * u64::from(slice_pitch))
            }),
            Layout::Opaque => each(|lane| {
                let [x, y] = [x[lane].min(width - 1), y[lane].min(height - 1)].map(u64::from);
                let (top, width, height) = (y - y % BAND, u64::from(width), u64::from(height));
                let band = (slice(lane) * height + top).wrapping_mul(width);
                band.wrapping_add((width - 1 - x) * BAND.min(height - top) + y % BAND)
            }),
        };
        let shift = self.format.size().ilog2();
        each(|lane| self.address.wrapping_add(index[lane] << shift))
    }
}
