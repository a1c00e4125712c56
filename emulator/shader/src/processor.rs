//! The processors that can be emulated.

/// A family of processors with one instruction set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Generation {
    /// RDNA 2.
    Gfx10,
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
    pub const ALL: &[Processor] = &[Processor {
        name: "gfx1030",
        generation: Generation::Gfx10,
        version: [10, 3, 0],
        elf_machine: 0x36,
        wave_size: 32,
        group_segment_size: 65536,
        simds_per_compute_unit: 2,
        waves_per_simd: 16,
    }];

    pub fn named(name: &str) -> Option<&'static Processor> {
        Self::ALL.iter().find(|processor| processor.name == name)
    }
}
