//! A sampler's descriptor, and which texels it blends.

use super::{Image, Texels, Unmodelled, each, field, to_integer};
use crate::access::lanes_of;

/// Coordinates are rounded to this fraction of a texel, so filter weights have eight bits.
const STEPS: f64 = 256.0;
/// Within this many steps of the origin, the arithmetic on positions is exact.
const FARTHEST: f64 = (1_u64 << 50) as f64;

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

/// The texels that each lane blends on one axis.
struct Taps<const N: usize> {
    /// 1 or 2.
    count: usize,
    /// An index is out of range for the border.
    indices: [[u32; N]; 2],
    upper_weight: [f32; N],
}

impl<const N: usize> Taps<N> {
    #[inline(always)]
    fn one(indices: [u32; N]) -> Self {
        Self { count: 1, indices: [indices; 2], upper_weight: [0.0; N] }
    }

    #[inline(always)]
    fn weight(&self, tap: usize, lane: usize) -> f32 {
        if tap == 0 { 1.0 - self.upper_weight[lane] } else { self.upper_weight[lane] }
    }
}

#[derive(Clone, Copy)]
pub struct Sampler {
    axes: [Axis; 3],
    is_normalized: bool,
    /// Whether the nearest texel is chosen without rounding the coordinate first.
    truncates: bool,
    /// Every channel of the border.
    border: u32,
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
            border: if border == 0 { 0 } else { image.format.one() },
        })
    }

    /// Returns the filtered channels. `fetch` loads the words at the positions of some lanes.
    #[inline(always)]
    pub fn sample<const N: usize, E>(
        &self,
        image: &Image,
        coordinates: [&[u32; N]; 3],
        mask: u64,
        mut fetch: impl FnMut([&[u32; N]; 3], u64, &mut Texels<N>) -> Result<(), E>,
    ) -> Result<Texels<N>, E> {
        let xs = self.taps(image, 0, coordinates[0]);
        let ys = self.taps(image, 1, coordinates[1]);
        let zs = self.taps(image, 2, coordinates[2]);
        let corners = xs.count * ys.count * zs.count;
        if corners == 1 {
            let position = [&xs.indices[0], &ys.indices[0], &zs.indices[0]];
            return self.texels(image, position, mask, &mut fetch);
        }
        // Starting from -0 keeps the sign of a texel that is -0.
        let mut sums = [[-0_f64; N]; 4];
        for corner in 0..corners {
            let (x, rest) = (corner % xs.count, corner / xs.count);
            let (y, z) = (rest % ys.count, rest / ys.count);
            let position = [&xs.indices[x], &ys.indices[y], &zs.indices[z]];
            let channels = self.texels(image, position, mask, &mut fetch)?;
            let weights: [f64; N] =
                each(|lane| (xs.weight(x, lane) * ys.weight(y, lane) * zs.weight(z, lane)).into());
            for (sum, values) in sums.iter_mut().zip(&channels) {
                // A texel without weight does not count, even if it is infinite.
                *sum = each(|lane| {
                    let term = weights[lane] * f64::from(f32::from_bits(values[lane]));
                    if weights[lane] == 0.0 { sum[lane] } else { sum[lane] + term }
                });
            }
        }
        let mut channels = [[0; N]; 4];
        for (values, sum) in channels.iter_mut().zip(&sums) {
            *values = each(|lane| (sum[lane] as f32).to_bits());
        }
        Ok(channels)
    }

    /// The channels at each lane's position, or the border's.
    #[inline(always)]
    fn texels<const N: usize, E>(
        &self,
        image: &Image,
        position: [&[u32; N]; 3],
        mask: u64,
        fetch: &mut impl FnMut([&[u32; N]; 3], u64, &mut Texels<N>) -> Result<(), E>,
    ) -> Result<Texels<N>, E> {
        let (inside, mut words) = (image.contains(position), [[0; N]; 4]);
        fetch(position, mask & inside, &mut words)?;
        let mut channels = image.format.decode(&words);
        for lane in lanes_of(mask & !inside) {
            channels.iter_mut().for_each(|values| values[lane] = self.border);
        }
        Ok(channels)
    }

    /// The commonest sampler takes the nearest texel to unnormalised coordinates. Single precision
    /// is exact for that, and twice as fast.
    #[inline(always)]
    fn nearest<const N: usize>(&self, edge: Edge, size: u32, bits: &[u32; N]) -> [u32; N] {
        const STEPS: f32 = self::STEPS as f32;
        // Adding this leaves an integer in the low bits.
        const SHIFTER: f32 = (3 << 22) as f32;
        let (lowest, highest) =
            if edge == Edge::Border { (-1.0, size as f32) } else { (0.0, size as f32 - 1.0) };
        each(|lane| {
            let given = f32::from_bits(bits[lane]);
            let given = if given.is_nan() { 0.0 } else { given };
            let rounded =
                if self.truncates { given } else { (given * STEPS).round_ties_even() / STEPS };
            let index = rounded.floor();
            let index = if index < lowest { lowest } else { index };
            let index = if index > highest { highest } else { index };
            (index + SHIFTER).to_bits().wrapping_sub(SHIFTER.to_bits())
        })
    }

    #[inline(always)]
    fn taps<const N: usize>(&self, image: &Image, number: usize, bits: &[u32; N]) -> Taps<N> {
        let (axis, size) = (self.axes[number], f64::from(image.size[number]));
        let coordinate = |lane: usize| {
            let given = f32::from_bits(bits[lane]);
            f64::from(if given.is_nan() { 0.0 } else { given })
        };
        if number >= image.geometry.axes() {
            let is_layer = number == 2 && image.has_slices();
            let layer = |lane| to_integer(coordinate(lane).clamp(0.0, size - 1.0));
            return Taps::one(if is_layer { each(layer) } else { [0; N] });
        }
        let is_plain = !(self.is_normalized || axis.blends || axis.mirrors_once);
        if is_plain && matches!(axis.edge, Edge::LastTexel | Edge::Border) {
            return Taps::one(self.nearest(axis.edge, image.size[number], bits));
        }
        let scale = if self.is_normalized { size * STEPS } else { STEPS };
        let (lowest, highest) = match axis.edge {
            Edge::HalfBorder => {
                let end = size * STEPS - f64::from(!axis.blends);
                (if axis.mirrors_once { -end } else { 0.0 }, end)
            }
            _ => (-FARTHEST, FARTHEST),
        };
        let exact = |lane| (coordinate(lane) * scale).clamp(lowest, highest);
        let steps: [f64; N] = if self.truncates && !axis.blends {
            each(exact)
        } else {
            each(|lane| exact(lane).round_ties_even())
        };
        let centre = if axis.blends { 0.5 } else { 0.0 };
        let position = |lane: usize| steps[lane] / STEPS - centre;
        let first: [f64; N] = each(|lane| position(lane).floor());
        let lower = axis.wrap(&first, size);
        if !axis.blends {
            return Taps::one(lower);
        }
        let upper = axis.wrap(&each(|lane| first[lane] + 1.0), size);
        let upper_weight = each(|lane| (position(lane) - first[lane]) as f32);
        Taps { count: 2, indices: [lower, upper], upper_weight }
    }
}

impl Axis {
    /// Brings whole numbers into the image, or just outside it for the border.
    #[inline(always)]
    fn wrap<const N: usize>(self, indices: &[f64; N], size: f64) -> [u32; N] {
        let index = |lane: usize| {
            let index = indices[lane];
            if self.mirrors_once && index < 0.0 { -1.0 - index } else { index }
        };
        let modulo = |lane, period: f64| index(lane) - period * (index(lane) / period).floor();
        match self.edge {
            Edge::Repeat => each(|lane| to_integer(modulo(lane, size))),
            Edge::Mirror => each(|lane| {
                let forward = modulo(lane, 2.0 * size);
                to_integer(if forward < size { forward } else { 2.0 * size - 1.0 - forward })
            }),
            Edge::LastTexel => each(|lane| to_integer(index(lane).clamp(0.0, size - 1.0))),
            Edge::HalfBorder | Edge::Border => {
                each(|lane| to_integer(index(lane).clamp(-1.0, size)))
            }
        }
    }
}
