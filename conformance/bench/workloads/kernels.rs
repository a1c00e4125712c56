//! The benchmark's kernels, each with its inputs and with the host's own answer.

use std::time::Duration;

use crate::{Argument, Buffer, Range};
use bytemuck::Pod;
use fastrand::Rng;

use super::{Benchmark, Session};

/// Pairs each function below with the source file of the same name.
macro_rules! kernels {
    ($($name:ident),*) => {
        &[$(Benchmark::new(stringify!($name), |session| {
            let source = include_str!(concat!("../kernels/", stringify!($name), ".cl"));
            $name(Job { session, source })
        })),*]
    };
}

pub const KERNELS: &[Benchmark] = kernels![
    stream, stencil, reduction, matrix, divergent, hash, math, fp64, gather, gemm, photo, md5
];

const MATRIX_SIZE: usize = 512;

trait Element: Pod + std::fmt::Debug {
    fn agrees_with(self, expected: Self) -> bool;
}

impl Element for u32 {
    fn agrees_with(self, expected: Self) -> bool {
        self == expected
    }
}

impl Element for f32 {
    fn agrees_with(self, expected: Self) -> bool {
        (self - expected).abs() <= 1e-5 * expected.abs().max(1.0)
    }
}

impl Element for f64 {
    fn agrees_with(self, expected: Self) -> bool {
        (self - expected).abs() <= 1e-13 * expected.abs()
    }
}

struct Job<'a> {
    session: &'a Session,
    source: &'static str,
}

impl Job<'_> {
    /// The time of one launch. The kernel's arguments are its output, then `inputs`.
    fn time<T: Element, const N: usize>(
        self,
        inputs: &[&[u32]],
        range: Range<N>,
        expected: &[T],
    ) -> Duration {
        let rig = self.session.rig();
        // AMD's compiler, unpacked and not installed, cannot find the header that defines this
        // flag.
        let source = self.source.replace("CLK_LOCAL_MEM_FENCE", "1");
        let kernel = rig.kernel(&source);
        let output = rig.zeros::<T>(expected.len());
        let inputs: Vec<Buffer> = inputs.iter().map(|words| rig.upload(words)).collect();
        let arguments: Vec<_> =
            [&output].into_iter().chain(&inputs).map(|buffer| buffer as &dyn Argument).collect();
        kernel.set_all(&arguments).expect("setting the arguments");
        let launch = || {
            rig.queue.enqueue().launch(&kernel, range)?;
            rig.queue.finish()
        };
        let time = match self.session.examine_kernel {
            Some(examine) => self.session.once(|| examine(rig, &source, &launch)),
            None => self.session.typical(launch),
        };

        // The emulator interprets early launches and compiles later ones. Clearing the output makes
        // sure that the results below are those of a late launch.
        rig.queue.enqueue().fill(&output, &[0u8], 0, output.size()).expect("clearing the output");
        launch().expect("launching again");
        for (index, (got, expected)) in
            rig.download::<T>(&output).into_iter().zip(expected).enumerate()
        {
            assert!(
                got.agrees_with(*expected),
                "wrong result at {index}: {got:?}, not {expected:?}"
            );
        }
        time
    }
}

fn tabulate<T>(count: usize, entry: impl FnMut(usize) -> T) -> Vec<T> {
    (0..count).map(entry).collect()
}

fn floats(count: usize, seed: u64) -> Vec<f32> {
    let mut random = Rng::with_seed(seed);
    tabulate(count, |_| random.f32())
}

fn integers(count: usize) -> Vec<u32> {
    let mut random = Rng::with_seed(0);
    tabulate(count, |_| random.u32(..))
}

fn words(values: &[f32]) -> &[u32] {
    bytemuck::cast_slice(values)
}

fn stream(job: Job) -> Duration {
    let count = 1 << 23;
    let (x, y) = (floats(count, 1), floats(count, 2));
    job.time(&[words(&x), words(&y)], count.into(), &tabulate(count, |i| 2.5 * x[i] + y[i]))
}

fn stencil(job: Job) -> Duration {
    let side = 2048;
    let heat = floats(side * side, 1);
    let at = |x: usize, y: usize| heat[y.min(side - 1) * side + x.min(side - 1)];
    let expected = tabulate(side * side, |i| {
        let (x, y) = (i % side, i / side);
        0.5 * at(x, y)
            + 0.125 * (at(x.max(1) - 1, y) + at(x + 1, y) + at(x, y.max(1) - 1) + at(x, y + 1))
    });
    job.time(&[words(&heat)], Range::new([side, side]), &expected)
}

fn reduction(job: Job) -> Duration {
    let values = integers(1 << 22);
    let sums: Vec<_> =
        values.chunks(256).map(|group| group.iter().copied().fold(0, u32::wrapping_add)).collect();
    job.time(&[&values], Range::new([values.len()]).local([256]), &sums)
}

fn product(a: impl Fn(usize, usize) -> f32, b: &[f32]) -> Vec<f32> {
    let mut product = vec![0.0; b.len()];
    for (row, sums) in product.chunks_mut(MATRIX_SIZE).enumerate() {
        for (k, terms) in b.chunks(MATRIX_SIZE).enumerate() {
            let factor = a(row, k);
            for (sum, term) in sums.iter_mut().zip(terms) {
                *sum += factor * term;
            }
        }
    }
    product
}

fn matrix(job: Job) -> Duration {
    let [a, b] = [1, 2].map(|seed| floats(MATRIX_SIZE * MATRIX_SIZE, seed));
    let expected = product(|row, k| a[row * MATRIX_SIZE + k], &b);
    job.time(&[words(&a), words(&b)], Range::new([MATRIX_SIZE; 2]).local([16, 16]), &expected)
}

fn gemm(job: Job) -> Duration {
    let [a, b] = [1, 2].map(|seed| floats(MATRIX_SIZE * MATRIX_SIZE, seed));
    let expected = product(|row, k| a[k * MATRIX_SIZE + row], &b);
    job.time(&[words(&a), words(&b)], Range::new([MATRIX_SIZE / 4; 2]).local([8, 8]), &expected)
}

fn divergent(job: Job) -> Duration {
    let (width, height) = (768, 512);
    let expected = tabulate(width * height, |i| {
        let c = ((i % width) as f32 / 256.0 - 2.0, (i / width) as f32 / 256.0 - 1.0);
        let orbit = std::iter::successors(Some((0f32, 0f32)), |(x, y)| {
            Some((x * x - y * y + c.0, 2.0 * x * y + c.1))
        });
        orbit.take(200).take_while(|(x, y)| x * x + y * y < 4.0).count() as u32
    });
    job.time(&[], Range::new([width, height]), &expected)
}

fn hash(job: Job) -> Duration {
    let round = |h: u32, round: u32| {
        let h = (h ^ h >> 15).wrapping_mul(0x2c1b_3c6d).wrapping_add(round);
        h.rotate_left(7) ^ h << 3
    };
    job.time(&[], (1 << 21).into(), &tabulate(1 << 21, |i| (0..32).fold(i as u32, round)))
}

fn math(job: Job) -> Duration {
    let inputs = floats(1 << 19, 1);
    let expected = tabulate(inputs.len(), |i| {
        let x = inputs[i];
        (-x).exp()
            + (x + 1.0).ln()
            + (10.0 * x).sin() * (3.0 * x).cos()
            + (x + 0.5).powf(1.7)
            + x.sqrt() / (x + 2.0)
    });
    job.time(&[words(&inputs)], inputs.len().into(), &expected)
}

fn fp64(job: Job) -> Duration {
    let inputs = floats(1 << 20, 1);
    let expected = tabulate(inputs.len(), |i| {
        let x = f64::from(inputs[i]);
        (1..=64).fold(0.0, |sum, term| sum * x + f64::from(term)).sqrt() / (1.0 + x)
    });
    job.time(&[words(&inputs)], inputs.len().into(), &expected)
}

fn gather(job: Job) -> Duration {
    let (values, places) = (floats(1 << 20, 1), integers(1 << 22));
    job.time(
        &[words(&values), &places],
        places.len().into(),
        &tabulate(places.len(), |i| values[places[i] as usize >> 12]),
    )
}

fn photo(job: Job) -> Duration {
    const MATRIX: [[f32; 3]; 3] = [[0.8, 0.2, 0.1], [0.1, 0.9, 0.1], [0.05, 0.15, 0.9]];
    let (width, height) = (1280, 800);
    let noise = floats(width * height * 4, 1);
    let curve = tabulate(1025, |i| (i as f32 / 1023.0).powf(0.45));
    // As in a photograph, the highlights lie together.
    let pixels = tabulate(noise.len(), |i| {
        (i / 4 % width) as f32 / width as f32 * 0.9 + 0.05 + noise[i] * 0.05
    });
    let tone = |x: f32| {
        let place = x * 1023.0;
        let between = |i: usize| curve[i] + (curve[i + 1] - curve[i]) * place.fract();
        if x >= 1.0 { x.powf(0.45) } else { between(place as usize) }
    };
    let expected = tabulate(pixels.len(), |i| match MATRIX.get(i % 4) {
        Some(row) => {
            tone(row.iter().zip(&pixels[i & !3..]).map(|(weight, channel)| weight * channel).sum())
        }
        None => pixels[i],
    });
    job.time(&[words(&pixels), words(&curve)], Range::new([width, height]), &expected)
}

fn md5(job: Job) -> Duration {
    const SHIFTS: [[u32; 4]; 4] =
        [[7, 12, 17, 22], [5, 9, 14, 20], [4, 11, 16, 23], [6, 10, 15, 21]];
    let sines = tabulate(64, |i| ((i as f64 + 1.0).sin().abs() * 2f64.powi(32)) as u32);
    let expected = tabulate(1 << 20, |candidate| {
        let words = [candidate as u32, 0x80, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 32, 0];
        let [mut a, mut b, mut c, mut d] = [0x6745_2301u32, 0xefcd_ab89, 0x98ba_dcfe, 0x1032_5476];
        for i in 0..64 {
            let (mixed, word) = match i / 16 {
                0 => (b & c | !b & d, i),
                1 => (d & b | !d & c, 5 * i + 1),
                2 => (b ^ c ^ d, 3 * i + 5),
                _ => (c ^ (b | !d), 7 * i),
            };
            let sum = [mixed, sines[i], words[word % 16]].into_iter().fold(a, u32::wrapping_add);
            (a, d, c, b) = (d, c, b, b.wrapping_add(sum.rotate_left(SHIFTS[i / 16][i % 4])));
        }
        a.wrapping_add(0x6745_2301)
    });
    job.time(&[&sines], expected.len().into(), &expected)
}
