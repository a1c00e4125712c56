//! How many of a kernel's waves one SIMD can hold.

use ochre_compiler_interface::Target;
use ochre_hsa::code_object::Kernel;
use serde::Serialize;

/// The SIMDs that share one local memory: those of a compute unit or, from gfx10 on, of a
/// work-group processor.
const SIMDS: u32 = 4;
/// Local memory is allocated in steps of this many bytes.
const LDS_GRANULE: u32 = 512;

#[derive(Serialize)]
pub struct Occupancy {
    pub waves_per_simd: u32,
    pub most_waves_per_simd: u32,
    /// The resources that limit it. Empty if the kernel reaches the hardware's maximum.
    pub limited_by: Vec<&'static str>,
}

impl Occupancy {
    /// Assumes the kernel's largest work-group, and leaves out local memory that is passed as an
    /// argument.
    pub fn of(kernel: &Kernel, target: Target) -> Self {
        let most = target.max_waves_per_simd();
        let limits = [
            ("VGPRs", by_vgprs(kernel, target)),
            ("SGPRs", by_sgprs(kernel, target)),
            ("LDS", by_lds(kernel, target)),
        ];
        let waves = limits.iter().fold(most, |waves, &(_, limit)| waves.min(limit));
        let limited_by = limits
            .iter()
            .filter(|&&(_, limit)| limit == waves && waves < most)
            .map(|&(name, _)| name);
        Self { waves_per_simd: waves, most_waves_per_simd: most, limited_by: limited_by.collect() }
    }
}

fn by_vgprs(kernel: &Kernel, target: Target) -> u32 {
    // The size of the register file, and the step in which it is shared out, for waves of 64.
    let (file, granule) = match target.version() {
        [9, 0, 10] | [9, 4 | 5, _] => (512, 8),
        [0..=9, _, _] => (256, 4),
        [10, 1, _] => (512, 4),
        [11, 0, 0 | 1] | [11, 5, 1] | [12, 0, _] => (768, 12),
        _ => (512, 8),
    };
    let scale = 64 / kernel.wave_size;
    file * scale / kernel.vgprs.max(1).div_ceil(granule * scale) / (granule * scale)
}

fn by_sgprs(kernel: &Kernel, target: Target) -> u32 {
    match target.version()[0] {
        0..=7 => 512 / kernel.sgprs.max(1).div_ceil(8) / 8,
        8 | 9 => 800 / kernel.sgprs.max(1),
        // Every wave has a full set.
        _ => u32::MAX,
    }
}

fn by_lds(kernel: &Kernel, target: Target) -> u32 {
    let size: u32 = match target.version() {
        [9, 5, _] => 160 << 10,
        [0..=9, _, _] => 64 << 10,
        [12, 5, _] => 320 << 10,
        _ => 128 << 10,
    };
    let Some(groups) =
        (size / LDS_GRANULE).checked_div(kernel.group_segment_size.div_ceil(LDS_GRANULE))
    else {
        return u32::MAX;
    };
    (groups * kernel.max_work_group_size.div_ceil(kernel.wave_size)).div_ceil(SIMDS)
}
