//! The patterns that the lanes' addresses form, and what each access has been seen to do.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

/// The lanes fall into rows, and within a row each lane's address is `stride` bytes past the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub row: usize,
    pub stride: u64,
}

const MAX_STRIDE: u64 = 32;
const SCATTERED: u8 = 0xff;

impl Shape {
    fn encode(shape: Option<Shape>) -> u8 {
        shape.map_or(SCATTERED, |shape| (shape.row.ilog2() as u8 - 3) << 6 | (shape.stride as u8 + 1))
    }

    fn decode(code: u8) -> Option<Shape> {
        (code != SCATTERED && code != 0).then(|| Shape { row: 8 << (code >> 6), stride: u64::from(code & 63) - 1 })
    }

    /// How much the index grows from lane to lane.
    pub fn step(self, scale: u64) -> u32 {
        (if scale.is_power_of_two() { self.stride >> scale.trailing_zeros() } else { self.stride / scale.max(1) })
            as u32
    }

    #[inline(always)]
    pub fn fits<const N: usize>(self, indices: &[u32; N], mask: u64, scale: u64) -> bool {
        let step = self.step(scale);
        let mut expected = [0; N];
        let origin = |lane: usize| indices[lane % N].wrapping_sub(lane as u32 * step);
        if self.row == N {
            expected = [origin(mask.trailing_zeros() as usize); N];
        } else {
            for (eight, lanes) in expected.chunks_exact_mut(8).enumerate() {
                let start = (8 * eight) & !(self.row - 1);
                lanes.fill(origin(start + (mask >> start).trailing_zeros() as usize));
            }
        }
        let mut differences = 0;
        for (lane, expected) in expected.into_iter().enumerate() {
            let active = (mask >> (lane & 32)) as u32 & 1 << (lane & 31) != 0;
            differences |= (origin(lane) ^ expected) & u32::from(active).wrapping_neg();
        }
        differences == 0
    }

    /// The shape with the longest rows that fits. `size` is the stride to assume if the lanes do not tell.
    #[inline(always)]
    pub fn find<const N: usize>(indices: &[u32; N], mask: u64, scale: u64, size: u64) -> Option<Shape> {
        let first = mask.trailing_zeros() as usize;
        let second = (mask & (mask - 1)).trailing_zeros() as usize;
        let stride = match indices.get(second) {
            Some(index) => {
                u64::from(index.wrapping_sub(indices[first]) / (second - first) as u32).saturating_mul(scale)
            }
            None if size.is_multiple_of(scale) => size,
            None => 0,
        };
        if stride <= MAX_STRIDE {
            for row in [N, 32, 16, 8] {
                if (Shape { row, stride }).fits(indices, mask, scale) {
                    return Some(Shape { row, stride });
                }
            }
        }
        None
    }
}

/// One access of a block, as it runs.
pub struct Site {
    /// Which of a worker's windows it uses.
    pub window: usize,
    /// The last eight shapes, one in each byte.
    history: AtomicU64,
    /// How often compiled code has met a shape that it was not made for.
    #[expect(dead_code)]
    pub misses: AtomicU32,
}

impl Site {
    pub fn new(window: usize) -> Self {
        Self { window, history: AtomicU64::new(0), misses: AtomicU32::new(0) }
    }

    #[inline(always)]
    pub fn last_shape(&self) -> Option<Shape> {
        Shape::decode(self.history.load(Relaxed) as u8)
    }

    /// A steady site writes nothing, so that threads do not fight over it.
    #[inline(always)]
    pub fn record(&self, shape: Option<Shape>) {
        let history = self.history.load(Relaxed);
        let longer = history << 8 | u64::from(Shape::encode(shape));
        if longer != history {
            self.history.store(longer, Relaxed);
        }
    }
}
