//! Transposes between eight lanes of four dwords in memory and a register for each dword. With
//! AVX2, LLVM would use twice as many shuffles, and take long to find them.

use super::text::{Function, I32, LlvmValue};

impl Function {
    pub fn load_transposed(&mut self, pointer: LlvmValue) -> [LlvmValue; 4] {
        let pairs = [0, 1, 2, 3].map(|lane| {
            let halves = [lane, lane + 4].map(|lane| self.load(I32.times(4), pointer, 16 * lane));
            self.concatenate(&halves)
        });
        self.transpose_halves(pairs)
    }

    /// Returns the 32 dwords in the order that they have in memory.
    pub fn interleave(&mut self, parts: [LlvmValue; 4]) -> LlvmValue {
        let [a, b, c, d] = self.transpose_halves(parts);
        let quarters = [(a, b, 0), (c, d, 0), (a, b, 4), (c, d, 4)].map(|(first, second, half)| {
            self.shuffle(first, second, (0..8).map(|at| at / 4 * 8 + half + at % 4))
        });
        self.concatenate(&quarters)
    }

    /// Transposes the 4 by 4 matrix in the vectors' low halves, and that in their high halves.
    fn transpose_halves(&mut self, [a, b, c, d]: [LlvmValue; 4]) -> [LlvmValue; 4] {
        let mut mix = |first, second, picks: [usize; 4]| {
            self.shuffle(first, second, (0..8).map(|at| picks[at % 4] + at / 4 * 4))
        };
        let [[ab_low, ab_high], [cd_low, cd_high]] = [(a, b), (c, d)].map(|(first, second)| {
            [[0, 8, 1, 9], [2, 10, 3, 11]].map(|picks| mix(first, second, picks))
        });
        let [[x, y], [z, w]] = [(ab_low, cd_low), (ab_high, cd_high)].map(|(first, second)| {
            [[0, 1, 8, 9], [2, 3, 10, 11]].map(|picks| mix(first, second, picks))
        });
        [x, y, z, w]
    }
}
