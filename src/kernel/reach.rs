//! The memory that a checked launch may reach through each of its arguments.

use std::ops::Range;

use super::Binding;
use crate::memory::{ContextDevice, Memory, kernels_may_write, quarantine};
use crate::program::{Parameter, ParameterKind};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Target {
    Buffer,
    SubBuffer,
    /// SVM or USM.
    Allocation,
    Freed,
    Local,
    Null,
    /// An address that is in no allocation.
    Stray,
    /// A value, an image, a sampler or a queue.
    Other,
}

#[derive(Clone)]
pub(crate) struct Reach {
    pub target: Target,
    /// What the kernel is given.
    pub pointer: u64,
    /// For local memory these start at 0.
    pub addresses: Range<u64>,
    pub is_writable: bool,
}

impl Reach {
    /// `bytes` are the launch's finished arguments, and the launch holds the memory that they name.
    pub(super) fn of(
        parameter: &Parameter,
        binding: &Binding,
        bytes: &[u8],
        device: ContextDevice<'_>,
    ) -> Self {
        let is_pointer = matches!(parameter.kind, ParameterKind::Buffer | ParameterKind::Pipe(_));
        let pointer = if is_pointer {
            bytemuck::pod_read_unaligned(&bytes[parameter.offset..][..8])
        } else {
            0
        };
        let reach = |target, addresses| Self { target, pointer, addresses, is_writable: true };
        let of_buffer = |memory: &Memory| {
            let target = if memory.parent.is_some() { Target::SubBuffer } else { Target::Buffer };
            let start = memory.address(device.index);
            let is_writable = kernels_may_write(memory.flags);
            Self { is_writable, ..reach(target, start..start + memory.size() as u64) }
        };
        let known = match binding {
            Binding::Local(size) => Some(reach(Target::Local, 0..*size as u64)),
            _ if !is_pointer => Some(reach(Target::Other, 0..u64::MAX)),
            Binding::Memory(memory) | Binding::Inside(memory) => {
                memory.upgrade().as_deref().map(of_buffer)
            }
            _ if pointer == 0 => Some(reach(Target::Null, 0..0)),
            _ => match quarantine::freed_at(pointer) {
                Some(addresses) => Some(reach(Target::Freed, addresses)),
                None => device.context.allocation_near(pointer as usize).map(|allocation| Self {
                    is_writable: allocation.is_writable(),
                    ..reach(Target::Allocation, allocation.backing.addresses(0))
                }),
            },
        };
        known.unwrap_or(reach(Target::Stray, pointer..pointer))
    }

    /// How many bytes the kernel may touch.
    pub fn size(&self) -> u64 {
        if self.target == Target::Freed { 0 } else { self.addresses.end - self.addresses.start }
    }

    /// Whether it names global memory that may be used.
    pub fn is_global(&self) -> bool {
        matches!(self.target, Target::Buffer | Target::SubBuffer | Target::Allocation)
    }
}
