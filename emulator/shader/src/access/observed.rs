//! Shows accesses and probes to the launch's analysis.

use ochre_analysis::probe::{Probe, operand};

use super::locate::{Addresses, SegmentAddress};
use super::{AccessStep, lanes_of};
use crate::observe::Tally;
use crate::run::WaveContext;

impl AccessStep {
    /// # Safety
    /// As for [`Self::perform`].
    #[inline(never)]
    pub(super) unsafe fn probe<const N: usize>(&self, mask: u64, context: &mut WaveContext) {
        let (Some(checker), access) = (&mut context.checker, &self.access) else { return };
        // SAFETY: the base is a uniform 64-bit value.
        let m0 = unsafe { context.areas.read::<u64>(access.base) };
        let Some(probe) = Probe::decode(m0 as u32) else { return };
        let mut operands = [[0; N]; operand::COUNT];
        for (lanes, &slot) in operands.iter_mut().zip(&access.data) {
            // SAFETY: each of the data is a varying dword.
            *lanes = unsafe { context.areas.read(slot) };
        }
        checker.probe(probe, mask, &operands);
    }

    #[inline(never)]
    pub(super) fn count<const N: usize>(&self, at: &Addresses<N>, mask: u64, tally: &mut Tally) {
        let access = &self.access;
        let (mut global, mut local) = (Vec::new(), Vec::new());
        let per_cycle = Tally::lanes_per_cycle(access.size());
        for first in (0..N).step_by(per_cycle) {
            for lane in lanes_of(mask & ((1 << per_cycle) - 1) << first) {
                for part in 0..u32::from(access.parts) {
                    match at.locate(lane, 4 * part) {
                        SegmentAddress::Global(address) | SegmentAddress::Private(address) => {
                            global.push(address)
                        }
                        SegmentAddress::Local(offset) => local.push(offset.into()),
                        SegmentAddress::Nowhere => {}
                    }
                }
            }
            if !local.is_empty() {
                tally.add_local(access.pc, &mut local);
                local.clear();
            }
        }
        if !global.is_empty() {
            tally.add_global(access.pc, &mut global, access.part_size.into());
        }
    }
}
