//! How a checked kernel tells the emulator what its source does.
//!
//! A *probe* is `s_ttracedata`, the instruction with which code adds to a GPU's thread trace. With
//! no trace running, hardware does nothing. M0 holds a [`Probe`], and the first vector registers
//! hold each active lane's operands. `compiler/checks/probes.cpp` emits them.

/// The vector registers, by what they hold.
pub mod operand {
    pub const ADDRESS_LOW: usize = 0;
    pub const ADDRESS_HIGH: usize = 1;
    /// The linear local id in the low [`ITEM_BITS`](super::ITEM_BITS), and the size above them.
    pub const ITEM_AND_SIZE: usize = 2;
    pub const GROUP: usize = 3;
    pub const VALUE: usize = 4;
    pub const OBJECT: usize = 5;
    pub const OFFSET: usize = 6;
    pub const COUNT: usize = 7;
}

pub const ITEM_BITS: u32 = 10;
pub const SITE_BITS: u32 = 18;

/// The bits of a barrier's value. The first two are OpenCL's.
pub const ORDERS_LOCAL: u32 = 1;
pub const ORDERS_GLOBAL: u32 = 2;
pub const REACHES_DEVICE: u32 = 1 << 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// A wave starts. The address is that of the [`Findings`](crate::buffer::Findings), and the
    /// size is the work-group's. The value is not zero if all writes to local memory have probes.
    Start,
    End,
    Read,
    /// The value is a hash of what is written.
    Write,
    AtomicRead,
    AtomicWrite,
    AtomicUpdate,
    /// A fence, or the acquiring half of an atomic that has just been performed.
    Fence,
    Barrier,
    SubGroupBarrier,
}

#[derive(Clone, Copy, Debug)]
pub struct Probe {
    pub event: Event,
    pub site: u32,
    /// Whether an atomic or a fence reaches past the work-group.
    pub reaches_device: bool,
    /// Whether the address is an offset in local memory, and not a flat address.
    pub is_local: bool,
    pub releases: bool,
    pub acquires: bool,
}

impl Probe {
    /// `None` for other uses of the instruction.
    pub fn decode(m0: u32) -> Option<Self> {
        use Event::*;
        const TAG: u32 = 0xc;
        const EVENTS: [Event; 10] = [
            Start,
            End,
            Read,
            Write,
            AtomicRead,
            AtomicWrite,
            AtomicUpdate,
            Fence,
            Barrier,
            SubGroupBarrier,
        ];
        let bit = |number: u32| m0 >> number & 1 != 0;
        Some(Self {
            event: *EVENTS.get((m0 >> SITE_BITS & 0xf) as usize).filter(|_| m0 >> 28 == TAG)?,
            site: m0 & ((1 << SITE_BITS) - 1),
            reaches_device: bit(22),
            is_local: bit(23),
            releases: bit(24),
            acquires: bit(25),
        })
    }
}
