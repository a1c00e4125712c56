//! Counts what would cost time on a GPU, for each place in the code.

use ochre_analysis::journal::{AccessCounts, BlockCounts, Counts};
use rustc_hash::FxHashMap;

const LINE: u64 = 64;
const BANKS: usize = 32;
const BANK_WIDTH: u64 = 4;

#[derive(Default)]
pub struct Tally {
    blocks: FxHashMap<(u64, u32), BlockCounts>,
    accesses: FxHashMap<u64, AccessCounts>,
}

impl Tally {
    pub fn add_block(&mut self, address: u64, instructions: u32, active_lanes: u32) {
        *self.blocks.entry((address, instructions)).or_default() +=
            BlockCounts { runs: 1, active_lanes: active_lanes.into() };
    }

    /// Counts one instruction that moves `size` bytes at each of these addresses in global memory.
    pub fn add_global(&mut self, pc: u64, addresses: &mut Vec<u64>, size: u64) {
        addresses.sort_unstable();
        addresses.dedup();
        let counts = self.accesses.entry(pc).or_default();
        counts.transactions += addresses.chunk_by(|a, b| a / LINE == b / LINE).count() as u64;
        counts.fewest_transactions += (addresses.len() as u64 * size).div_ceil(LINE);
    }

    /// How many lanes local memory serves in one cycle, if each moves `size` bytes.
    pub fn lanes_per_cycle(size: usize) -> usize {
        BANKS / size.div_ceil(BANK_WIDTH as usize).next_power_of_two().min(BANKS)
    }

    /// Counts the offsets in local memory that one cycle should serve. Lanes that want the same
    /// word share it.
    pub fn add_local(&mut self, pc: u64, offsets: &mut Vec<u64>) {
        for offset in offsets.iter_mut() {
            *offset /= BANK_WIDTH;
        }
        offsets.sort_unstable();
        offsets.dedup();
        let mut loads = [0_u64; BANKS];
        for word in offsets {
            loads[*word as usize % BANKS] += 1;
        }
        let cycles = loads.into_iter().max().unwrap_or(0);
        self.accesses.entry(pc).or_default().bank_conflicts += cycles.saturating_sub(1);
    }

    pub fn absorb(&mut self, other: Self) {
        for (block, more) in other.blocks {
            *self.blocks.entry(block).or_default() += more;
        }
        for (pc, more) in other.accesses {
            *self.accesses.entry(pc).or_default() += more;
        }
    }

    pub fn into_counts(self) -> Counts {
        Counts {
            blocks: self.blocks.into_iter().collect(),
            accesses: self.accesses.into_iter().collect(),
        }
    }
}
