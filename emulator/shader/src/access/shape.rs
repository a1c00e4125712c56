//! The patterns that the lanes' addresses form, and the record of which ones each access has had.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

/// A regular pattern of addresses. The lanes fall into rows of `row` lanes, and within a row each
/// lane's address is `stride` bytes past the one before. Each row may start anywhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    pub row: usize,
    pub stride: u64,
}

const MAX_STRIDE: u64 = 32;
const MAX_PITCH: u32 = 1 << 14;
const SCATTERED: u8 = 0xff;

impl Shape {
    /// Packs a shape into a byte of a site's history. Zero is left to mean that there is no entry.
    fn encode(shape: Option<Shape>) -> u8 {
        shape.map_or(SCATTERED, |shape| {
            (shape.row.ilog2() as u8 - 3) << 6 | (shape.stride as u8 + 1)
        })
    }

    fn decode(code: u8) -> Option<Shape> {
        (code != SCATTERED && code != 0)
            .then(|| Shape { row: 8 << (code >> 6), stride: u64::from(code & 63) - 1 })
    }

    /// How much the index grows from lane to lane.
    pub fn step(self, scale: u64) -> u32 {
        (if scale.is_power_of_two() {
            self.stride >> scale.trailing_zeros()
        } else {
            self.stride / scale.max(1)
        }) as u32
    }

    /// Whether the active lanes' indices have this shape.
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

    /// Finds the shape with the longest rows that fits. If only one lane is active, the stride is
    /// taken to be `size`.
    #[inline(always)]
    pub fn find<const N: usize>(
        indices: &[u32; N],
        mask: u64,
        scale: u64,
        size: u64,
    ) -> Option<Shape> {
        let first = mask.trailing_zeros() as usize;
        let second = (mask & (mask - 1)).trailing_zeros() as usize;
        let stride = match indices.get(second) {
            Some(index) => u64::from(index.wrapping_sub(indices[first]) / (second - first) as u32)
                .saturating_mul(scale),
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

/// The most versions of one access that are compiled, counting the one for any shape.
const MAX_PLANS: usize = 3;

/// What an access is compiled for.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct AccessPlan {
    /// The shapes, in the order that they are tried. `None` means any shape.
    pub shapes: Vec<Option<Shape>>,
    /// Whether the first lane of a row may be inactive.
    pub is_ragged: bool,
    /// The distance between the rows' first indices, if it is always the same.
    pub pitch: Option<u64>,
}

/// The profile of one memory access in the code, which tells the JIT what shapes to compile it for.
pub struct AccessSite {
    /// The index of the `Translator` window that it uses.
    pub window: usize,
    /// The last eight shapes, one in each byte.
    history: AtomicU64,
    /// Whether the first lane of a row has ever been inactive. Compiled code then cannot take a
    /// row's address from that lane.
    ragged: AtomicBool,
    /// One more than the distance between the rows' first indices. It is zero until that is known,
    /// and `u32::MAX` once it has varied.
    pitch: AtomicU32,
    /// How often compiled code was sampled while it handed this access to the interpreter.
    pub misses: AtomicU32,
    plan: Mutex<AccessPlan>,
}

impl AccessSite {
    pub fn new(window: usize) -> Self {
        Self {
            window,
            history: AtomicU64::new(0),
            ragged: AtomicBool::new(false),
            pitch: AtomicU32::new(0),
            misses: AtomicU32::new(0),
            plan: Mutex::default(),
        }
    }

    #[inline(always)]
    pub fn last_shape(&self) -> Option<Shape> {
        Shape::decode(self.history.load(Relaxed) as u8)
    }

    /// Adds a shape to the history. Nothing is written once the shape stops changing, so threads do
    /// not contend for the cache line.
    #[inline(always)]
    pub fn record(&self, shape: Option<Shape>, mask: u64, lanes: usize) {
        let history = self.history.load(Relaxed);
        let longer = history << 8 | u64::from(Shape::encode(shape));
        if longer != history {
            self.history.store(longer, Relaxed);
        }
        let starts_inactive =
            |shape: Shape| (0..lanes).step_by(shape.row).any(|lane| mask >> lane & 1 == 0);
        if mask.count_ones() as usize != lanes
            && !self.is_ragged()
            && shape.is_some_and(starts_inactive)
        {
            self.ragged.store(true, Relaxed);
        }
    }

    /// Notes the distance between rows of local memory, which is usually the width of an array.
    #[inline(always)]
    pub fn record_pitch(&self, indices: &[u32], row: usize) {
        let (pitch, known) = (indices[row].wrapping_sub(indices[0]), self.pitch.load(Relaxed));
        let is_even = (2 * row..indices.len())
            .step_by(row)
            .all(|lane| indices[lane].wrapping_sub(indices[lane - row]) == pitch);
        let new = if is_even && pitch < MAX_PITCH && (known == 0 || known == pitch + 1) {
            pitch + 1
        } else {
            u32::MAX
        };
        if new != known {
            self.pitch.store(new, Relaxed);
        }
    }

    fn pitch(&self) -> Option<u64> {
        self.pitch
            .load(Relaxed)
            .checked_sub(1)
            .filter(|&pitch| pitch < MAX_PITCH && !self.is_ragged())
            .map(u64::from)
    }

    fn is_ragged(&self) -> bool {
        self.ragged.load(Relaxed)
    }

    pub fn plan(&self) -> AccessPlan {
        self.plan.lock().clone()
    }

    /// Takes over the plan that an earlier process arrived at.
    pub fn adopt(&self, plan: AccessPlan) {
        self.ragged.fetch_or(plan.is_ragged, Relaxed);
        self.pitch.store(plan.pitch.map_or(u32::MAX, |pitch| pitch as u32 + 1), Relaxed);
        *self.plan.lock() = plan;
    }

    /// The misses that compiling for another shape might prevent.
    pub fn avoidable_misses(&self) -> u64 {
        if self.plan.lock().shapes.last() == Some(&None) {
            0
        } else {
            self.misses.load(Relaxed).into()
        }
    }

    /// Adds the shape that fills most of the history to the plan, if the plan is empty or has
    /// missed more than `tolerance` times. If there is no such new shape, or no room for it, adds
    /// `None`.
    pub fn revise(&self, tolerance: u64) {
        let has_missed = self.avoidable_misses() > tolerance;
        let AccessPlan { shapes: plan, is_ragged, pitch } = &mut *self.plan.lock();
        (*is_ragged, *pitch) = (self.is_ragged(), self.pitch());
        if plan.is_empty() || has_missed {
            let codes = self.history.load(Relaxed).to_le_bytes();
            let count =
                |wanted: &dyn Fn(u8) -> bool| codes.iter().filter(|&&code| wanted(code)).count();
            let usual = codes.into_iter().find(|&usual| {
                usual != 0 && 2 * count(&|code| code == usual) > count(&|code| code != 0)
            });
            let shape = usual
                .and_then(Shape::decode)
                .filter(|&shape| !plan.contains(&Some(shape)) && plan.len() + 1 < MAX_PLANS);
            plan.push(shape);
        }
        self.misses.store(0, Relaxed);
    }
}
