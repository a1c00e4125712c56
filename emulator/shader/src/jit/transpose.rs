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

    /// Takes what each lane of a chunk has loaded, and returns a vector for each dword of that.
    pub fn split_parts(&mut self, lanes: &[LlvmValue]) -> Vec<LlvmValue> {
        let ty = lanes[0].ty;
        if ty.count == 0 && ty.bits() == 64 {
            let all = self.assemble(lanes);
            return vec![self.half(all, false), self.half(all, true)];
        }
        if ty.count == 0 {
            let all = self.assemble(lanes);
            return vec![self.resize(all, 32)];
        }
        let of_eight = |eight: &[LlvmValue]| {
            let picks = || (0..8).map(|at| at / 4 * ty.count + at % 4 % ty.count);
            let pairs =
                [0, 1, 2, 3].map(|lane| self.shuffle(eight[lane], eight[lane + 4], picks()));
            self.transpose_halves(pairs)
        };
        let eights: Vec<_> = lanes.chunks(8).map(of_eight).collect();
        let join = |part: usize| {
            self.concatenate(&eights.iter().map(|parts| parts[part]).collect::<Vec<_>>())
        };
        (0..ty.count).map(join).collect()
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
