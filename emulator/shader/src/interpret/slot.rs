//! Where the interpreter keeps values.

/// A stretch of memory that values live in.
#[derive(Clone, Copy)]
pub enum Area {
    /// The wave's registers.
    Frame,
    Temporaries,
    /// The block's constants.
    Constants,
    /// The scalar registers that the wave starts with.
    Initial,
    /// The wave's work-item ids, one axis after another.
    WorkItemIds,
}

/// Where each [`Area`] starts. There are eight entries so that a slot's three bits need no bounds
/// check.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Areas(pub [*mut u8; 8]);

impl Areas {
    pub const EMPTY: Self = Self([std::ptr::null_mut(); 8]);

    #[inline(always)]
    pub fn set(&mut self, area: Area, start: *mut u8) {
        self.0[area as usize] = start;
    }

    #[inline(always)]
    pub fn pointer<T>(&self, slot: ValueSlot) -> *mut T {
        self.0[slot.0 as usize & 7].wrapping_add(slot.offset()).cast()
    }

    /// # Safety
    /// The slot must lie within its area and hold a `T`.
    #[inline(always)]
    pub unsafe fn read<T>(&self, slot: ValueSlot) -> T {
        // SAFETY: the slot is within its area and holds a `T`.
        unsafe { self.pointer::<T>(slot).read_unaligned() }
    }

    /// # Safety
    /// The slot must lie within its area and have room for a `T`.
    #[inline(always)]
    pub unsafe fn write<T>(&self, slot: ValueSlot, value: T) {
        // SAFETY: the slot is within its area and has room for a `T`.
        unsafe { self.pointer::<T>(slot).write_unaligned(value) }
    }
}

/// Where a value is: an [`Area`] in the low three bits, and an offset in that area above them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ValueSlot(u32);

impl ValueSlot {
    pub const fn new(area: Area, offset: usize) -> Self {
        Self((offset as u32) << 3 | area as u32)
    }

    #[inline(always)]
    pub fn offset(self) -> usize {
        self.0 as usize >> 3
    }

    pub fn plus(self, bytes: usize) -> Self {
        Self(self.0 + ((bytes as u32) << 3))
    }
}

/// The result's slot, then the inputs'.
pub type ValueSlots = [ValueSlot; 4];

/// Computes one node.
///
/// # Safety
/// The slots must lie within their areas, and must have the types that the function was chosen for.
/// The host must have the [`Vectors`](crate::host::Vectors) that it was chosen for.
pub type Primitive = unsafe fn(&ValueSlots, &Areas);
