//! The facts about an emulated card that both fronts report.

use std::sync::LazyLock;

use ochre_shader::{Processor, Route, Side};

use super::scheduler;

/// How the CPU and other GPUs reach a GPU's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrangement {
    /// Only the GPU itself can reach its VRAM.
    SmallBar,
    /// The CPU and other GPUs can map the VRAM over PCIe.
    LargeBar,
    /// The VRAM is a part of system memory.
    Apu,
}

#[derive(Clone, Copy, Debug)]
pub struct Board {
    /// The GPU's position in the list of emulated GPUs.
    pub index: usize,
    pub processor: &'static Processor,
    pub arrangement: Arrangement,
    /// Whether its PCIe link carries atomics.
    pub has_link_atomics: bool,
    /// Whether the kernel driver can mirror the host's page table for it, as Linux's heterogeneous
    /// memory management does. Only the KFD front has a kernel driver.
    pub has_hmm: bool,
}

impl Board {
    pub const VRAM_BYTES: u64 = 2 << 30;
    pub const CLOCK_MHZ: u32 = 2000;
    /// The frequency of the counter that `s_memrealtime` reads.
    pub const WALL_CLOCK_HZ: u64 = 100_000_000;
    pub const MEMORY_CLOCK_MHZ: u32 = 1000;
    pub const MEMORY_BUS_BITS: u32 = 256;
    /// The sizes of the L1 and L2 caches.
    pub const CACHE_BYTES: [u32; 2] = [16 << 10, 4 << 20];
    pub const CACHE_LINE_BYTES: u32 = 64;

    /// The GPU's HSA node. Node 0 is the CPU.
    pub fn node(&self) -> u32 {
        self.index as u32 + 1
    }

    /// The id by which the kernel driver's requests name the GPU.
    pub fn gpu_id(&self) -> u32 {
        0xa000 + self.node()
    }

    pub fn unique_id(&self) -> u64 {
        u64::from_be_bytes(*b"ochre\0\0\0") + u64::from(self.node())
    }

    /// PCI bus, device and function.
    pub fn location(&self) -> u32 {
        self.node() << 8
    }

    /// The PCI device id of a product with this processor, or else an id that no product has. The
    /// id of a similar product would not do, because ROCr trusts an id that it knows over the
    /// version that the driver reports.
    pub fn device_id(&self) -> u32 {
        match self.processor.name {
            "gfx803" => 0x67df,
            "gfx900" => 0x687f,
            "gfx906" => 0x66af,
            "gfx90a" => 0x740f,
            "gfx942" => 0x74a1,
            "gfx1010" => 0x731f,
            "gfx1030" => 0x73bf,
            "gfx1100" => 0x744c,
            "gfx1201" => 0x7550,
            _ => 0x7fff,
        }
    }

    pub fn product_name(&self) -> String {
        format!("{} (emulated)", self.processor.name)
    }

    pub fn major_version(&self) -> u32 {
        self.processor.version[0]
    }

    /// There is one compute unit for each host thread. From RDNA on there are two, which make one
    /// work-group processor.
    pub fn compute_units(&self) -> u32 {
        scheduler::threads() as u32 * if self.major_version() >= 10 { 2 } else { 1 }
    }

    pub fn vram_is_visible(&self) -> bool {
        self.arrangement != Arrangement::SmallBar
    }

    /// Whether another GPU can map this one's memory.
    pub fn shares_with(&self, peer: &Board) -> bool {
        self.arrangement == Arrangement::LargeBar && peer.arrangement != Arrangement::Apu
    }

    /// Whether this GPU's atomics reach host memory or, with `Some`, a peer's.
    pub fn has_atomics_to(&self, peer: Option<&Board>) -> bool {
        self.has_link_atomics && peer.is_none_or(|peer| peer.has_link_atomics)
    }

    /// How this GPU reaches the VRAM of `home` or, for `None`, host memory.
    pub fn route_to(&self, home: Option<&Board>, is_fine_grained: bool) -> Route {
        let side = match home {
            Some(home) if home.index == self.index => return Route::LOCAL,
            None if self.arrangement == Arrangement::Apu => return Route::LOCAL,
            Some(_) => Side::Peer,
            None => Side::Host,
        };
        Route { side, is_cached: !is_fine_grained, has_atomics: self.has_atomics_to(home) }
    }

    /// Whether SRAM ECC is on, if the processor has it.
    pub fn sramecc(&self) -> Option<bool> {
        matches!(self.processor.version, [9, 0, 6 | 8 | 10] | [9, 4 | 5, _]).then_some(true)
    }

    /// Whether faulting accesses are retried, if the processor can do that.
    pub fn xnack(&self) -> Option<bool> {
        matches!(self.processor.version, [8, 0, 1] | [8, 1, _] | [9, ..] | [10, 1, _])
            .then_some(false)
    }

    pub fn isa_name(&self) -> String {
        let feature = |name, setting: Option<bool>| {
            setting.map_or(String::new(), |on| format!(":{name}{}", if on { '+' } else { '-' }))
        };
        let (sramecc, xnack) = (feature("sramecc", self.sramecc()), feature("xnack", self.xnack()));
        format!("amdgcn-amd-amdhsa--{}{sramecc}{xnack}", self.processor.name)
    }

    pub fn host_memory_bytes() -> u64 {
        static PAGES: LazyLock<u64> = LazyLock::new(|| {
            // SAFETY: `sysconf` has no preconditions.
            unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) as u64 }
        });
        *PAGES * super::PAGE
    }
}
