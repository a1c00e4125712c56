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

/// Where each [`Area`] starts.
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
    pub fn pointer<T>(&self, slot: Slot) -> *mut T {
        self.0[slot.0 as usize & 7].wrapping_add(slot.offset()).cast()
    }

    /// # Safety
    /// The slot must lie within its area and hold a `T`.
    #[inline(always)]
    pub unsafe fn read<T>(&self, slot: Slot) -> T {
        // SAFETY: the caller's promise.
        unsafe { self.pointer::<T>(slot).read_unaligned() }
    }

    /// # Safety
    /// The slot must lie within its area and have room for a `T`.
    #[inline(always)]
    pub unsafe fn write<T>(&self, slot: Slot, value: T) {
        // SAFETY: the caller's promise.
        unsafe { self.pointer::<T>(slot).write_unaligned(value) }
    }
}

/// An offset in an area.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Slot(u32);

impl Slot {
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
pub type Slots = [Slot; 4];

/// Computes one node. The slots must hold values of the types that the function was chosen for.
pub type Primitive = unsafe fn(&Slots, &Areas);
