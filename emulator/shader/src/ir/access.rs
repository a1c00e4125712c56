//! Memory accesses.

use smallvec::SmallVec;

use super::TextureOperands;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    /// At `base + scale * (high:index)`.
    Global,
    /// Like `Global`, except that addresses in the apertures reach local and private memory.
    Flat,
    /// At `index` in the work-group's local memory.
    Local,
    /// At `index` in the lane's private memory. `base` is the address of the wave's.
    Private,
    /// At offset `index` in the buffer whose descriptor starts with `base`.
    Buffer,
}

/// The upper half of an index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum High<T> {
    Zero,
    Sign,
    Varying(T),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Atomic {
    Swap,
    /// The operands are the new value, then the expected one.
    CompareSwap,
    Add,
    Sub,
    ReverseSub,
    /// Subtracts, stopping at zero.
    ClampedSub,
    /// Subtracts only if the result is not negative.
    ConditionalSub,
    MinSigned,
    MinUnsigned,
    MaxSigned,
    MaxUnsigned,
    And,
    Or,
    Xor,
    /// Clears the bits of the first operand and sets those of the second.
    MaskOr,
    Increment,
    Decrement,
    /// Subtracts the first operand if the result is not negative, and otherwise adds the second.
    Wrap,
    FloatAdd,
    /// Adds each half of a dword.
    PackedHalfAdd,
    PackedBf16Add,
    FloatMin,
    FloatMax,
    FloatCompareSwap,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// One load for the wave, from `base`, if the mask is not zero.
    ScalarLoad,
    Load,
    Store,
    Atomic(Atomic),
    /// Touches no memory. It shows M0, in `base`, and the `data` to a checked launch.
    Probe,
}

/// What a buffer access has beyond a base and an offset.
#[derive(Clone, Copy, Debug)]
pub struct BufferOperands<T> {
    /// The second half of the descriptor.
    pub format: T,
    pub scalar_offset: T,
    pub record: Option<T>,
}

/// A load, store or atomic by the lanes of a wave. `T` is what holds an operand: a value while the
/// block is built, a node's id afterwards, and a slot in the interpreter.
#[derive(Clone, Debug)]
pub struct MemoryAccess<T> {
    pub action: Action,
    pub space: Space,
    /// Each lane moves `parts` parts of this many bytes: 1, 2 or 4. A short part is zero-extended
    /// when it is loaded.
    pub part_size: u8,
    pub parts: u8,
    /// The lanes that take part.
    pub mask: T,
    /// A uniform 64-bit value. `Space` says how it and `index` make an address.
    pub base: T,
    /// A varying 32-bit value.
    pub index: T,
    pub high: High<T>,
    pub scale: u64,
    /// For a flat access, the address of the wave's private memory.
    pub private_base: Option<T>,
    pub buffer: Option<BufferOperands<T>>,
    pub texture: Option<Box<TextureOperands<T>>>,
    /// Varying dwords to store, or an atomic's operands.
    pub data: SmallVec<[T; 4]>,
    pub pc: u64,
}

impl<T: Copy> MemoryAccess<T> {
    /// Bytes for each lane.
    pub fn size(&self) -> usize {
        usize::from(self.part_size) * usize::from(self.parts)
    }

    pub fn writes(&self) -> bool {
        matches!(self.action, Action::Store | Action::Atomic(_))
    }

    pub fn map<U>(&self, mut rename: impl FnMut(T) -> U) -> MemoryAccess<U> {
        MemoryAccess {
            action: self.action,
            space: self.space,
            part_size: self.part_size,
            parts: self.parts,
            mask: rename(self.mask),
            base: rename(self.base),
            index: rename(self.index),
            high: match self.high {
                High::Zero => High::Zero,
                High::Sign => High::Sign,
                High::Varying(high) => High::Varying(rename(high)),
            },
            scale: self.scale,
            private_base: self.private_base.map(&mut rename),
            buffer: self.buffer.map(|buffer| BufferOperands {
                format: rename(buffer.format),
                scalar_offset: rename(buffer.scalar_offset),
                record: buffer.record.map(&mut rename),
            }),
            texture: self.texture.as_ref().map(|texture| Box::new(texture.map(&mut rename))),
            data: self.data.iter().map(|&data| rename(data)).collect(),
            pc: self.pc,
        }
    }
}
