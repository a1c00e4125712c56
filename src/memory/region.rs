//! The parts of memory that commands work on.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use super::{Backing, Extent, Layout, Memory, Writer};
use crate::error::Result;

/// What keeps a backing alive for a command.
///
/// A command holds the memory object, and not just its backing, because the object's destructor
/// callback tells the application that no command needs the memory any more.
#[derive(Clone)]
pub(crate) enum Owner {
    Object(Arc<Memory>),
    Pointer(Arc<Backing>),
}

impl Owner {
    pub fn backing(&self) -> &Backing {
        match self {
            Self::Object(memory) => &memory.backing,
            Self::Pointer(backing) => backing,
        }
    }
}

/// Where a box of bytes lies in a backing. The box is known to fit.
#[derive(Clone)]
pub struct Region {
    pub(crate) owner: Owner,
    /// Counted from the start of the backing.
    pub(crate) layout: Layout,
}

impl Region {
    pub fn new(memory: Arc<Memory>, layout: Layout, extent: Extent) -> Result<Self> {
        memory.check_range(layout.offset, layout.span(extent)?)?;
        let layout = Layout { offset: layout.offset + memory.origin, ..layout };
        Ok(Self { owner: Owner::Object(memory), layout })
    }

    pub(crate) fn backing(&self) -> &Backing {
        self.owner.backing()
    }

    /// The `cl_mem_flags` of its memory object.
    pub fn flags(&self) -> u64 {
        match &self.owner {
            Owner::Object(memory) => memory.flags,
            Owner::Pointer(_) => 0,
        }
    }

    /// Other bytes of the same backing.
    pub(crate) fn with_layout(&self, layout: Layout) -> Self {
        Self { owner: self.owner.clone(), layout }
    }

    /// For a box of one row in each slice: the same bytes as rows of one slice.
    pub fn with_slices_as_rows(self) -> Self {
        Self { layout: Layout { row_pitch: self.layout.slice_pitch, ..self.layout }, ..self }
    }

    /// Its layout, with the offset counted from address 0 on the device.
    pub(crate) fn on_device(&self, device: usize) -> Layout {
        let offset = self.backing().address(device) as usize + self.layout.offset;
        Layout { offset, ..self.layout }
    }

    /// From its first byte in the backing to its last.
    pub(crate) fn range(&self, extent: Extent) -> Range<usize> {
        self.layout.offset..self.layout.offset + self.layout.span(extent).unwrap_or(0)
    }

    /// Whether the two have a byte in common.
    pub(crate) fn overlaps(&self, other: &Region, extent: Extent) -> bool {
        std::ptr::eq(self.backing(), other.backing()) && self.layout.overlaps(other.layout, extent)
    }
}

/// A range of a backing that a command reads or writes.
#[derive(Clone)]
pub(crate) struct Use {
    pub owner: Owner,
    pub range: Range<usize>,
    /// False only when the command replaces every byte of the range.
    pub needs_content: bool,
    /// `None` if the command only reads.
    pub writer: Option<Writer>,
}

pub(crate) type Uses = SmallVec<[Use; 3]>;

impl Use {
    pub fn reading(region: &Region, extent: Extent) -> Self {
        let (owner, range) = (region.owner.clone(), region.range(extent));
        Self { owner, range, needs_content: true, writer: None }
    }

    pub fn writing(region: &Region, extent: Extent, writer: Writer) -> Self {
        let (owner, range) = (region.owner.clone(), region.range(extent));
        // The gaps between rows keep their bytes.
        Self { owner, needs_content: range.len() != extent.bytes(), range, writer: Some(writer) }
    }

    /// A use of all that the owner shows, as by a kernel.
    pub fn whole(owner: Owner, writes: bool) -> Self {
        let range = match &owner {
            Owner::Object(memory) => memory.origin..memory.origin + memory.size,
            Owner::Pointer(backing) => 0..backing.size,
        };
        Self { owner, range, needs_content: true, writer: writes.then_some(Writer::Command) }
    }

    pub fn backing(&self) -> &Backing {
        self.owner.backing()
    }

    /// The bytes that must be current on the command's device before it starts.
    pub fn needed(&self) -> Range<usize> {
        if self.needs_content { self.range.clone() } else { 0..0 }
    }
}
