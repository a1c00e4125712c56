//! Works out which memory a lane's operands refer to, in every address space.

use crate::interpret::{Areas, ValueSlot};
use crate::ir::{High, MemoryAccess, Space};
use crate::{GROUP_APERTURE, PRIVATE_APERTURE};

/// The GPU address of the waves' private memory. It fits in the 48 bits of a buffer descriptor, and
/// lies above every address that a process can have.
pub const PRIVATE_MEMORY: u64 = 0xf000_0000_0000;

/// The bits of a buffer descriptor's first half that hold its address.
pub const BUFFER_ADDRESS: u64 = (1 << 48) - 1;
const SWIZZLED: u64 = 1 << 63;
const ADDS_LANE: u64 = 1 << 55;

/// The two halves of the descriptor that kernels get for their private memory.
pub fn private_descriptor(lanes: usize) -> [u64; 2] {
    // The identity swizzle, 32-bit unsigned elements, and no range check.
    let fixed = 0xfac | 20 << 12 | 1 << 24 | 2 << 28;
    let index_stride = u64::from(lanes.ilog2() - 3) << 21;
    [PRIVATE_MEMORY | SWIZZLED, (fixed | index_stride) << 32 | ADDS_LANE | u64::from(u32::MAX)]
}

/// An address in one of the segments of memory.
#[derive(Clone, Copy)]
pub enum SegmentAddress {
    Global(u64),
    Local(u32),
    Private(u64),
    /// Out of a buffer's range: loads give zero, and stores are dropped.
    Nowhere,
}

/// A copy of an access's address operands for `N` lanes. They are copied because the access's
/// results may overwrite the originals.
pub struct Addresses<const N: usize> {
    pub space: Space,
    pub base: u64,
    pub scale: u64,
    pub indices: [u32; N],
    /// The upper half of each index, or for a buffer each record number.
    pub highs: [u32; N],
    private_base: u64,
    /// The second half of a buffer's descriptor.
    pub format: u64,
    scalar_offset: u32,
}

impl<const N: usize> Addresses<N> {
    /// # Safety
    /// The access's slots must hold its operands.
    #[inline(always)]
    pub unsafe fn read(access: &MemoryAccess<ValueSlot>, areas: &Areas) -> Self {
        // SAFETY: only the access's slots are read, and they hold its operands.
        unsafe {
            let indices: [u32; N] = areas.read(access.index);
            let mut highs = [0; N];
            match (access.high, access.buffer.and_then(|buffer| buffer.record)) {
                (High::Varying(slot), _) | (_, Some(slot)) => highs = areas.read(slot),
                (High::Sign, _) => {
                    for lane in 0..N {
                        highs[lane] = (indices[lane] as i32 >> 31) as u32;
                    }
                }
                (High::Zero, _) => {}
            }
            let mut addresses = Self {
                space: access.space,
                base: areas.read(access.base),
                scale: access.scale,
                indices,
                highs,
                private_base: access.private_base.map_or(0, |slot| areas.read(slot)),
                format: access.buffer.map_or(0, |buffer| areas.read(buffer.format)),
                scalar_offset: access.buffer.map_or(0, |buffer| areas.read(buffer.scalar_offset)),
            };
            // A buffer access through the private segment's descriptor is treated as a scratch
            // access.
            let is_private = [addresses.base & !BUFFER_ADDRESS | PRIVATE_MEMORY, addresses.format]
                == private_descriptor(N);
            if is_private && access.buffer.is_some_and(|buffer| buffer.record.is_none()) {
                addresses.space = Space::Private;
                addresses.base =
                    (addresses.base & BUFFER_ADDRESS) + u64::from(addresses.scalar_offset);
            }
            addresses
        }
    }

    /// A lane's `base + scale * (high:index)`.
    #[inline(always)]
    pub fn linear(&self, lane: usize) -> u64 {
        let index = u64::from(self.highs[lane]) << 32 | u64::from(self.indices[lane]);
        self.base.wrapping_add(index.wrapping_mul(self.scale))
    }

    /// Locates the byte that is `skip` bytes into a lane's data. Private memory is interleaved: it
    /// holds one dword of every lane, then the next.
    #[inline(always)]
    pub fn locate(&self, lane: usize, skip: u32) -> SegmentAddress {
        let offset = self.indices[lane].wrapping_add(skip);
        let private = |base: u64, offset: u32| {
            SegmentAddress::Private(base.wrapping_add(
                u64::from(offset & !3) * N as u64 + 4 * lane as u64 + u64::from(offset & 3),
            ))
        };
        let address = self.linear(lane).wrapping_add(skip.into());
        match self.space {
            Space::Flat if address >> 32 == GROUP_APERTURE >> 32 => {
                SegmentAddress::Local(address as u32)
            }
            Space::Flat if address >> 32 == PRIVATE_APERTURE >> 32 => {
                private(self.private_base, address as u32)
            }
            Space::Flat | Space::Global => SegmentAddress::Global(address),
            Space::Local => SegmentAddress::Local(offset),
            Space::Private => private(self.base, offset),
            Space::Buffer => self.in_buffer(lane, offset.into()),
        }
    }

    /// The distance between a buffer's records.
    pub fn stride(&self) -> u64 {
        self.base >> 48 & 0x3fff
    }

    pub fn is_swizzled(&self) -> bool {
        self.base & SWIZZLED != 0
    }

    fn in_buffer(&self, lane: usize, offset: u64) -> SegmentAddress {
        let (stride, records) = (self.stride(), self.format & u64::from(u32::MAX));
        let record = u64::from(self.highs[lane])
            + if self.format & ADDS_LANE != 0 { lane as u64 } else { 0 };
        let (swizzled, scalar_offset) = (self.is_swizzled(), u64::from(self.scalar_offset));
        // This field of the descriptor is OOB_SELECT, which chooses the range check.
        let in_range = match self.format >> 60 & 3 {
            0 => record < records && offset < stride,
            1 => record < records,
            2 => records != 0,
            _ if swizzled && stride != 0 => record < records && offset < stride,
            _ => offset + scalar_offset < records,
        };
        let within = if swizzled {
            let interleaved = 8 << (self.format >> 53 & 3);
            (record / interleaved * stride + (offset & !3)) * interleaved
                + record % interleaved * 4
                + (offset & 3)
        } else {
            record * stride + offset
        };
        match (self.base & BUFFER_ADDRESS) + scalar_offset + within {
            _ if !in_range => SegmentAddress::Nowhere,
            address @ PRIVATE_MEMORY.. => SegmentAddress::Private(address),
            address => SegmentAddress::Global(address),
        }
    }
}
