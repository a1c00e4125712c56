//! The operations that work across the lanes of a wave, and the clock and the fence.

use super::primitives::boolean;
use super::slot::{Areas, Primitive, ValueSlots};
use crate::host::{Vectors, for_each_host, real_time};
use crate::ir::{Op, Type};

const SPLAT: u8 = 0;
const SPLAT_WIDE: u8 = 1;
const TO_MASK: u8 = 2;
const FROM_MASK: u8 = 3;
const READ_LANE: u8 = 4;
const PERMUTE: u8 = 5;
const SCATTER: u8 = 6;
const CLOCK: u8 = 7;
const FENCE: u8 = 8;

/// # Safety
/// As for [`Primitive`]. `N` must be the wave size.
#[inline(always)]
unsafe fn run<const N: usize, const OP: u8>(&[result, a, b, c]: &ValueSlots, areas: &Areas) {
    // SAFETY: each slot has the type that `OP` reads or writes there. Every x86-64 has SSE2.
    unsafe {
        let lanes = |slot| areas.read::<[u32; N]>(slot);
        match OP {
            SPLAT => areas.write(result, [areas.read::<u32>(a); N]),
            SPLAT_WIDE => areas.write(result, [areas.read::<u64>(a); N]),
            TO_MASK => {
                use std::arch::x86_64::{
                    __m128i, _mm_movemask_epi8, _mm_packs_epi16, _mm_packs_epi32,
                };
                let sixteens = (0..N / 16).map(|index| {
                    let [w, x, y, z]: [__m128i; 4] = areas.read(a.plus(64 * index));
                    _mm_movemask_epi8(_mm_packs_epi16(_mm_packs_epi32(w, x), _mm_packs_epi32(y, z)))
                        as u64
                });
                let mask =
                    sixteens.enumerate().fold(0, |mask, (index, bits)| mask | bits << (16 * index));
                if N == 64 { areas.write(result, mask) } else { areas.write(result, mask as u32) }
            }
            FROM_MASK => {
                for half in 0..N / 32 {
                    let mask: u32 = areas.read(a.plus(4 * half));
                    let mut booleans = [0; 32];
                    for (lane, out) in booleans.iter_mut().enumerate() {
                        *out = boolean(mask & 1 << lane != 0);
                    }
                    areas.write(result.plus(128 * half), booleans);
                }
            }
            READ_LANE => areas
                .write(result, areas.read::<u32>(a.plus(areas.read::<u32>(b) as usize % N * 4))),
            PERMUTE => {
                let values = lanes(a);
                areas.write(result, lanes(b).map(|source| values[source as usize % N]));
            }
            SCATTER => {
                let (values, targets, sends, mut received) = (lanes(a), lanes(b), lanes(c), [0; N]);
                for lane in (0..N).filter(|&lane| sends[lane] != 0) {
                    received[targets[lane] as usize % N] = values[lane];
                }
                areas.write(result, received);
            }
            CLOCK => areas.write(result, real_time()),
            _ => std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst),
        }
    }
}

for_each_host! {
    fn [const N: usize, const OP: u8](slots: &ValueSlots, areas: &Areas) {
        // SAFETY: this function is a `Primitive`, and `run` has the same contract.
        unsafe { run::<N, OP>(slots, areas) }
    }
}

fn pick<const OP: u8>(lanes: usize, vectors: Vectors) -> Primitive {
    let versions: [[Primitive; 2]; 3] = [
        [sse2::<32, OP>, sse2::<64, OP>],
        [avx2::<32, OP>, avx2::<64, OP>],
        [avx512::<32, OP>, avx512::<64, OP>],
    ];
    versions[vectors as usize][lanes / 64]
}

/// The function for an operation that is not lanewise.
pub fn across_lanes(op: Op, result: Type, lanes: usize, vectors: Vectors) -> Option<Primitive> {
    let pick = match op {
        Op::Splat if result == Type::B64 => pick::<SPLAT_WIDE>,
        Op::Splat => pick::<SPLAT>,
        Op::ToMask => pick::<TO_MASK>,
        Op::FromMask => pick::<FROM_MASK>,
        Op::ReadLane => pick::<READ_LANE>,
        Op::Permute => pick::<PERMUTE>,
        Op::Scatter => pick::<SCATTER>,
        Op::Clock => pick::<CLOCK>,
        Op::Fence => pick::<FENCE>,
        _ => return None,
    };
    Some(pick(lanes, vectors))
}
