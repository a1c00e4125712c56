//! Buffers, sub-buffers and images.

mod addresses;
mod dma;
mod format;
mod image;
mod layout;
mod mapping;
mod pointers;
mod storage;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use ochre_hsa::HostSpan;
use parking_lot::Mutex;

pub(crate) use addresses::AddressedBuffers;
pub(crate) use dma::{Staging, start_engine};
pub use format::{Format, supported_formats};
pub use image::{Image, ImageKind};
pub use layout::{Extent, Layout};
pub use mapping::MapAccess;
pub(crate) use pointers::Pointers;
pub use pointers::{PointerAllocation, PointerKind};
pub use storage::BufferContent;
pub(crate) use storage::Storage;

use crate::{Attachment, Context, Result, limits};

/// A view of some storage: all of it for a buffer or image, and its parent's for a sub-buffer or a
/// derived image.
pub struct Memory {
    pub(crate) storage: Arc<Storage>,
    /// Where it starts in the storage.
    pub(crate) origin: usize,
    size: usize,
    /// The `cl_mem_flags`, with those that it inherits.
    pub flags: u64,
    pub image: Option<Image>,
    mappings: Mutex<mapping::Mappings>,
    /// On each device, if the application asked to know them.
    addresses: OnceLock<Box<[u64]>>,
    pub attachment: Attachment,
    pub parent: Option<Arc<Memory>>,
    pub context: Arc<Context>,
}

impl Memory {
    pub fn new_buffer(
        context: &Arc<Context>,
        flags: u64,
        size: usize,
        content: BufferContent,
    ) -> Result<Arc<Self>> {
        let limit = context.max_allocation();
        ensure!(
            (1..=limit).contains(&size),
            CL_INVALID_BUFFER_SIZE,
            "the size is {size}, not from 1 to {limit} bytes"
        );
        Self::with_storage(context, flags, size, None, content)
    }

    fn with_storage(
        context: &Arc<Context>,
        flags: u64,
        size: usize,
        image: Option<Image>,
        content: BufferContent,
    ) -> Result<Arc<Self>> {
        let prefers_host = flags & opencl_sys::CL_MEM_ALLOC_HOST_PTR != 0;
        Ok(Self::over(context, flags, image, Storage::new(context, size, prefers_host, content)?))
    }

    fn over(
        context: &Arc<Context>,
        flags: u64,
        image: Option<Image>,
        storage: Storage,
    ) -> Arc<Self> {
        Arc::new(Self {
            size: storage.size,
            storage: Arc::new(storage),
            origin: 0,
            flags,
            image,
            addresses: OnceLock::new(),
            mappings: Default::default(),
            attachment: Attachment::default(),
            parent: None,
            context: context.clone(),
        })
    }

    pub fn new_sub_buffer(
        self: &Arc<Self>,
        flags: u64,
        origin: usize,
        size: usize,
    ) -> Result<Arc<Self>> {
        ensure!(size > 0, CL_INVALID_BUFFER_SIZE, "the region is empty");
        self.check_range(origin, size)?;
        let alignment = limits::BUFFER_ALIGNMENT;
        ensure!(
            origin.is_multiple_of(alignment),
            CL_MISALIGNED_SUB_BUFFER_OFFSET,
            "the origin {origin} is no multiple of {alignment}"
        );
        Ok(self.view(flags, origin, size, None))
    }

    fn view(
        self: &Arc<Self>,
        flags: u64,
        offset: usize,
        size: usize,
        image: Option<Image>,
    ) -> Arc<Self> {
        Arc::new(Self {
            storage: self.storage.clone(),
            origin: self.origin + offset,
            addresses: OnceLock::new(),
            size,
            flags,
            image,
            mappings: Default::default(),
            attachment: Attachment::default(),
            parent: Some(self.clone()),
            context: self.context.clone(),
        })
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// Where a sub-buffer starts in its parent.
    pub fn offset(&self) -> usize {
        self.origin - self.parent.as_ref().map_or(0, |parent| parent.origin)
    }

    /// The application's memory that it was created to use.
    pub fn host_address(&self) -> Option<usize> {
        self.storage.application_address().map(|address| address + self.origin)
    }

    pub fn uses_svm(&self) -> bool {
        self.storage.is_svm()
    }

    /// Its bytes in the storage.
    pub(crate) fn range(&self) -> Range<usize> {
        self.origin..self.origin + self.size
    }

    fn check_range(&self, offset: usize, size: usize) -> Result<()> {
        ensure!(
            offset.checked_add(size).is_some_and(|end| end <= self.size),
            CL_INVALID_VALUE,
            "{size} bytes at offset {offset} do not fit in a buffer of {} bytes",
            self.size
        );
        Ok(())
    }
}

/// Rows and slices of a memory object that are known to lie inside it.
#[derive(Clone)]
pub struct Place {
    pub(crate) memory: Arc<Memory>,
    /// Counted from the start of the storage.
    pub(crate) layout: Layout,
}

impl Place {
    pub fn new(memory: &Arc<Memory>, layout: Layout, extent: Extent) -> Result<Self> {
        memory.check_range(layout.offset, layout.span(extent)?)?;
        Ok(Self {
            memory: memory.clone(),
            layout: Layout { offset: layout.offset + memory.origin, ..layout },
        })
    }

    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    /// For a box of one row in each slice: the same bytes as rows of one slice.
    pub fn with_slices_as_rows(self) -> Self {
        Self { layout: Layout { row_pitch: self.layout.slice_pitch, ..self.layout }, ..self }
    }

    /// From its first byte in the storage to its last.
    pub(crate) fn range(&self, extent: Extent) -> Range<usize> {
        self.layout.offset..self.layout.offset + self.layout.span(extent).unwrap_or(0)
    }

    /// Whether the two have a byte in common.
    pub fn overlaps(&self, other: &Place, extent: Extent) -> bool {
        Arc::ptr_eq(&self.memory.storage, &other.memory.storage)
            && self.layout.overlaps(other.layout, extent)
    }
}

/// Copies between two arrangements of the same rows in host memory.
pub(crate) fn copy_rows(
    to: HostSpan<'_>,
    to_layout: Layout,
    from: HostSpan<'_>,
    from_layout: Layout,
    extent: Extent,
) {
    let (extent, [to_layout, from_layout]) = extent.simplify([to_layout, from_layout]);
    for (target, source) in to_layout.rows(extent).zip(from_layout.rows(extent)) {
        to.part(target, extent.row_bytes).copy_from(from.part(source, extent.row_bytes));
    }
}
