//! The processors that can be emulated.

/// A family of processors with one instruction set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Generation {
    /// Fiji and Polaris.
    Gfx8,
    /// Vega and Instinct.
    Gfx9,
    /// RDNA 1 and 2.
    Gfx10,
    /// RDNA 3.
    Gfx11,
    /// RDNA 4.
    Gfx12,
}

/// The facts about a processor that follow from its name.
#[derive(Debug, PartialEq, Eq)]
pub struct Processor {
    /// LLVM's name, such as `gfx1030`.
    pub name: &'static str,
    pub generation: Generation,
    /// Major, minor and stepping.
    pub version: [u32; 3],
    /// The `EF_AMDGPU_MACH` field of its code objects.
    pub elf_machine: u32,
    /// The wave size that the agent reports. A kernel's descriptor picks its own.
    pub wave_size: u32,
    /// The most local memory that one work-group can have.
    pub group_segment_size: u32,
    pub simds_per_compute_unit: u32,
    pub waves_per_simd: u32,
}

impl Processor {
    pub const ALL: &[Processor] = &[
        Self::new("gfx803", [8, 0, 3], 0x2a),
        Self::new("gfx900", [9, 0, 0], 0x2c),
        Self::new("gfx902", [9, 0, 2], 0x2d),
        Self::new("gfx906", [9, 0, 6], 0x2f),
        Self::new("gfx908", [9, 0, 8], 0x30),
        Self::new("gfx90a", [9, 0, 10], 0x3f),
        Self::new("gfx90c", [9, 0, 12], 0x32),
        Self::new("gfx942", [9, 4, 2], 0x4c),
        Self::new("gfx1010", [10, 1, 0], 0x33),
        Self::new("gfx1011", [10, 1, 1], 0x34),
        Self::new("gfx1012", [10, 1, 2], 0x35),
        Self::new("gfx1030", [10, 3, 0], 0x36),
        Self::new("gfx1031", [10, 3, 1], 0x37),
        Self::new("gfx1032", [10, 3, 2], 0x38),
        Self::new("gfx1033", [10, 3, 3], 0x39),
        Self::new("gfx1034", [10, 3, 4], 0x3e),
        Self::new("gfx1035", [10, 3, 5], 0x3d),
        Self::new("gfx1036", [10, 3, 6], 0x45),
        Self::new("gfx1100", [11, 0, 0], 0x41),
        Self::new("gfx1101", [11, 0, 1], 0x46),
        Self::new("gfx1102", [11, 0, 2], 0x47),
        Self::new("gfx1103", [11, 0, 3], 0x44),
        Self::new("gfx1150", [11, 5, 0], 0x43),
        Self::new("gfx1151", [11, 5, 1], 0x4a),
        Self::new("gfx1200", [12, 0, 0], 0x48),
        Self::new("gfx1201", [12, 0, 1], 0x4e),
    ];

    const fn new(name: &'static str, version: [u32; 3], elf_machine: u32) -> Self {
        let generation = match version[0] {
            8 => Generation::Gfx8,
            9 => Generation::Gfx9,
            10 => Generation::Gfx10,
            11 => Generation::Gfx11,
            _ => Generation::Gfx12,
        };
        let (wave_size, simds_per_compute_unit, waves_per_simd) = match version {
            [9, 0, 10] | [9, 4, _] => (64, 4, 8),
            [8 | 9, ..] => (64, 4, 10),
            [10, 1, _] => (32, 2, 20),
            _ => (32, 2, 16),
        };
        Self {
            name,
            generation,
            version,
            elf_machine,
            wave_size,
            group_segment_size: 65536,
            simds_per_compute_unit,
            waves_per_simd,
        }
    }

    pub fn named(name: &str) -> Option<&'static Processor> {
        Self::ALL.iter().find(|processor| processor.name == name)
    }

    /// Whether accumulation registers are the upper part of the vector registers.
    pub(crate) fn unifies_accumulators(&self) -> bool {
        matches!(self.version, [9, 0, 10] | [9, 4, _])
    }

    /// Whether all three work-item ids arrive in one register.
    pub(crate) fn packs_work_item_ids(&self) -> bool {
        self.unifies_accumulators() || self.generation >= Generation::Gfx11
    }

    /// Whether the hardware, and not the kernel, points FLAT_SCRATCH at the wave's private memory.
    pub(crate) fn sets_flat_scratch(&self) -> bool {
        matches!(self.version, [9, 4, _]) || self.generation >= Generation::Gfx11
    }
}
