//! A sampler's descriptor, and which texels it blends.

use super::{Image, Texel, Unmodelled, field};

/// Coordinates are rounded to this fraction of a texel, so filter weights have eight bits.
const STEPS: i64 = 256;

/// What lies beyond an edge.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Edge {
    Repeat,
    Mirror,
    LastTexel,
    /// The coordinate stops at the edge, where a filter takes half of the border.
    HalfBorder,
    Border,
}

#[derive(Clone, Copy)]
struct Axis {
    edge: Edge,
    /// Whether negative coordinates are mirrored before the edge applies.
    mirrors_once: bool,
    blends: bool,
}

/// A texel's index on one axis, which is out of range for the border, and its weight.
type Tap = (u32, f32);

pub struct Sampler {
    axes: [Axis; 3],
    is_normalized: bool,
    /// Whether the nearest texel is chosen without rounding the coordinate first.
    truncates: bool,
    border: Texel,
}

impl Sampler {
    /// An instruction can ask for `unnormalized` coordinates whatever the descriptor says.
    pub fn new(words: [u32; 4], image: &Image, unnormalized: bool) -> Result<Self, Unmodelled> {
        let (filter, depth_filter) = (field(words[2], 20, 2), field(words[2], 24, 2));
        let border = field(words[3], 30, 2);
        let blends = filter == 1;
        let blends_depth = if depth_filter == 0 { blends } else { depth_filter == 2 };
        let unmodelled = [
            (filter > 1, "an anisotropic filter"),
            (filter != field(words[2], 22, 2), "a sampler that minifies with another filter"),
            (field(words[0], 29, 2) != 0, "a filter that takes the minimum or maximum"),
            (field(words[0], 20, 1) != 0, "a sampler that forces sRGB"),
            (border % 2 == 1, "a border other than transparent black or opaque white"),
            ((blends || blends_depth) && image.format.is_integer(), "a linear filter on integers"),
        ];
        if let Some((_, what)) = unmodelled.iter().find(|(applies, _)| *applies) {
            return Err((*what).into());
        }
        let axis = |start, blends| {
            let mode = field(words[0], start, 3);
            let edge = match mode {
                0 => Edge::Repeat,
                1 => Edge::Mirror,
                2 | 3 => Edge::LastTexel,
                4 | 5 => Edge::HalfBorder,
                _ => Edge::Border,
            };
            Axis { edge, mirrors_once: matches!(mode, 3 | 5 | 7), blends }
        };
        Ok(Self {
            axes: [axis(0, blends), axis(3, blends), axis(6, blends_depth)],
            is_normalized: !unnormalized && field(words[0], 15, 1) == 0,
            truncates: field(words[0], 27, 1) != 0,
            border: [if border == 0 { 0 } else { image.format.one() }; 4],
        })
    }

    /// Returns the filtered channels. `fetch` gives those of the texel at an address.
    pub fn sample<E>(
        &self,
        image: &Image,
        coordinates: [f32; 3],
        mut fetch: impl FnMut(u64) -> Result<Texel, E>,
    ) -> Result<Texel, E> {
        let [xs, ys, zs] = std::array::from_fn(|axis| {
            let (coordinate, size) = (coordinates[axis], image.size[axis]);
            if axis < image.geometry.axes() {
                self.taps(self.axes[axis], coordinate, size)
            } else {
                [((coordinate.round_ties_even() as u32).min(size - 1), 1.0), (0, 0.0)]
            }
        });
        let counts = |tap: &&Tap| tap.1 != 0.0;
        let mut sum = [0_f64; 4];
        for z in zs.iter().filter(counts) {
            for y in ys.iter().filter(counts) {
                for x in xs.iter().filter(counts) {
                    let texel =
                        image.locate([x.0, y.0, z.0]).map_or(Ok(self.border), &mut fetch)?;
                    let weight = x.1 * y.1 * z.1;
                    if weight == 1.0 {
                        return Ok(texel);
                    }
                    for (sum, channel) in sum.iter_mut().zip(texel) {
                        *sum += f64::from(weight) * f64::from(f32::from_bits(channel));
                    }
                }
            }
        }
        Ok(sum.map(|sum| (sum as f32).to_bits()))
    }

    fn taps(&self, axis: Axis, coordinate: f32, size: u32) -> [Tap; 2] {
        let scale = if self.is_normalized { size.into() } else { 1.0 };
        let exact = f64::from(coordinate) * scale * STEPS as f64;
        let rounded =
            if self.truncates && !axis.blends { exact.floor() } else { exact.round_ties_even() };
        // The limit keeps the arithmetic below from overflowing. NaN becomes zero.
        let mut position = (rounded as i64).clamp(-1 << 60, 1 << 60);
        let size = i64::from(size);
        if axis.edge == Edge::HalfBorder {
            let end = size * STEPS - i64::from(!axis.blends);
            position = position.clamp(if axis.mirrors_once { -end } else { 0 }, end);
        }
        let wrap = |index: i64| {
            let index = if axis.mirrors_once && index < 0 { !index } else { index };
            let index = match axis.edge {
                _ if (0..size).contains(&index) => index,
                Edge::Repeat => index.rem_euclid(size),
                Edge::Mirror => index.rem_euclid(2 * size).min((!index).rem_euclid(2 * size)),
                Edge::LastTexel => index.clamp(0, size - 1),
                Edge::HalfBorder | Edge::Border => size,
            };
            index as u32
        };
        if !axis.blends {
            return [(wrap(position.div_euclid(STEPS)), 1.0), (0, 0.0)];
        }
        let from_centre = position - STEPS / 2;
        let first = from_centre.div_euclid(STEPS);
        let weight = from_centre.rem_euclid(STEPS) as f32 / STEPS as f32;
        [(wrap(first), 1.0 - weight), (wrap(first + 1), weight)]
    }
}
