//! The state that the running wave's code, interpreted or compiled, works with.

use super::launch::InterruptHandler;
use crate::FaultKind;
use crate::access::{Footprint, TrafficLog, Translator, Window};
use crate::host::Storage;
use crate::interpret::{Area, Areas};
use crate::ir::register::SCALAR_COUNT;
use crate::jit::TimeSampler;
use crate::observe::{Checker, Tally};
use crate::texture::DecodedDescriptors;

/// Why a wave left the code that it was running, in the low bits, and the block at which it
/// continues.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Exit(pub u32);

impl Exit {
    const BLOCK_SHIFT: u32 = 3;
    pub const NEXT: Self = Self(0);
    pub const BARRIER: Self = Self(1);
    pub const SLEEP: Self = Self(2);
    /// The wave jumps to the context's `jump_address`.
    pub const INDIRECT: Self = Self(3);
    pub const END: Self = Self(4);
    /// The context's `fault` says why.
    pub const FAULT: Self = Self(5);

    pub fn to(self, block: u32) -> Self {
        Self(self.0 | block << Self::BLOCK_SHIFT)
    }

    pub fn reason(self) -> Self {
        Self(self.0 & ((1 << Self::BLOCK_SHIFT) - 1))
    }

    pub fn block(self) -> u32 {
        self.0 >> Self::BLOCK_SHIFT
    }
}

pub struct WaveFault {
    pub kind: FaultKind,
    pub pc: u64,
    pub lane: usize,
}

#[repr(C)]
pub struct WaveContext {
    pub areas: Areas,
    /// The estimated nanoseconds that waves may still run before the thread checks its budget.
    /// Running code subtracts from it, which is cheaper than reading a clock.
    pub fuel: i64,
    pub jump_address: u64,
    /// How many of the work-group's next waves differ from this one only in their work-item ids.
    /// When a wave ends, compiled code may go straight on to one of them.
    pub chainable_waves: u32,
    pub local: Window,
    pub private: Window,
    /// The scalar registers that the next wave starts with.
    pub initial: [u32; SCALAR_COUNT],
    pub translator: Translator,
    pub descriptors: DecodedDescriptors,
    pub sampler: TimeSampler,
    pub instructions_interpreted: u64,
    pub footprint: Footprint,
    pub is_counted: bool,
    pub traffic: TrafficLog,
    pub checker: Option<Box<Checker>>,
    pub tally: Option<Box<Tally>>,
    pub fault: Option<WaveFault>,
    pub interrupt_handler: InterruptHandler,
    temporaries: Storage,
    temporaries_size: usize,
}

// SAFETY: its pointers are only followed during a call of `Launch::work`, which sets them.
unsafe impl Send for WaveContext {}

impl Default for WaveContext {
    fn default() -> Self {
        Self {
            areas: Areas::EMPTY,
            fuel: 0,
            jump_address: 0,
            instructions_interpreted: 0,
            chainable_waves: 0,
            local: Window::EMPTY,
            private: Window::EMPTY,
            initial: [0; SCALAR_COUNT],
            translator: Translator::default(),
            descriptors: DecodedDescriptors::default(),
            sampler: TimeSampler::default(),
            footprint: Footprint::default(),
            is_counted: false,
            traffic: TrafficLog::default(),
            checker: None,
            tally: None,
            fault: None,
            interrupt_handler: &|_| {},
            temporaries: Storage::default(),
            temporaries_size: 0,
        }
    }
}

impl WaveContext {
    #[inline(always)]
    pub fn reserve_temporaries(&mut self, size: usize) {
        if size > self.temporaries_size {
            self.grow_temporaries(size.next_power_of_two());
        }
    }

    #[cold]
    fn grow_temporaries(&mut self, size: usize) {
        self.temporaries_size = 0;
        assert!(self.temporaries.reserve(size), "out of memory");
        self.temporaries_size = size;
        self.areas.set(Area::Temporaries, self.temporaries.start());
    }

    #[cold]
    pub fn fail(&mut self, kind: FaultKind, pc: u64, lane: usize) {
        self.fault = Some(WaveFault { kind, pc, lane });
    }
}
