//! Contexts, memory objects, and the bytes behind them.
//!
//! A [`Memory`] is what OpenCL calls a buffer, an image or a pipe. It shows a range of a `Backing`,
//! which holds the allocations and knows which of them is current. SVM and USM allocations are
//! backings too, found by address. Commands name the part that they work on with a [`Region`].

mod address_space;
mod backing;
pub(crate) mod blit;
mod context;
mod currency;
mod device_queue;
mod dma;
mod format;
pub mod gl;
mod host_view;
mod image;
mod layout;
mod mapping;
mod pattern;
mod pins;
pub(crate) mod quarantine;
mod region;
mod texture;
mod visibility;
mod warm_up;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use ochre_compiler_interface::pipe::Pipe;
use ochre_hsa::HostBuffer;
use opencl_sys::*;

pub use address_space::{PointerAllocation, PointerKind};
pub use backing::InitialContent;
pub(crate) use backing::{Backing, Writer};
pub use context::{Context, ContextDevice};
pub use device_queue::DeviceQueue;
pub(crate) use dma::{MOST_LOCKED, WORTH_LOCKING};
pub use format::{Format, FormatNeeds};
pub use image::{Image, ImageKind};
pub use layout::{Extent, Layout};
use mapping::Mappings;
pub use mapping::{MapAccess, Mapping};
pub use ochre_hsa::HostSpan;
pub use pattern::Pattern;
pub(crate) use pins::Pin;
pub use region::Region;
pub(crate) use region::{Owner, Use, Uses};
pub(crate) use texture::StandIn;
use texture::Texture;
use visibility::LastWrite;
pub(crate) use visibility::{Moment, OutsideWrite};
pub(crate) use warm_up::warm_up_during;

use crate::attachment::Attachment;
use crate::error::Result;
use crate::limits;

/// AMD's driver has long used this bit for `CL_MEM_USE_PERSISTENT_MEM_AMD`, a hint that Ochre
/// ignores. It is taken for that hint wherever an immutable object would be an error.
pub const IMMUTABLE: u64 = 1 << 6;

pub fn is_immutable(flags: u64) -> bool {
    flags & IMMUTABLE != 0
        && flags & (CL_MEM_USE_HOST_PTR | CL_MEM_COPY_HOST_PTR) != 0
        && flags & (CL_MEM_READ_WRITE | CL_MEM_WRITE_ONLY | CL_MEM_HOST_WRITE_ONLY) == 0
}

pub fn check_mutable(flags: u64) -> Result<()> {
    ensure!(!is_immutable(flags), CL_INVALID_OPERATION, "the memory object is immutable");
    Ok(())
}

pub fn kernels_may_write(flags: u64) -> bool {
    flags & CL_MEM_READ_ONLY == 0 && !is_immutable(flags)
}

/// A buffer, sub-buffer, image or pipe.
pub struct Memory {
    pub(crate) backing: Arc<Backing>,
    /// Where it starts in the backing.
    origin: usize,
    size: usize,
    /// The `cl_mem_flags`, with those that it inherits.
    pub flags: u64,
    pub image: Option<Image>,
    pub pipe: Option<Pipe>,
    gl: Option<Box<gl::GlObject>>,
    /// For an image, one for each device. Each is made at the first launch there.
    textures: Box<[OnceLock<Texture>]>,
    mappings: Mappings,
    /// Whether the application asked to know its address on each device.
    is_addressed: bool,
    pub attachment: Attachment,
    pub parent: Option<Arc<Memory>>,
    pub context: Arc<Context>,
}

impl Memory {
    /// With `is_addressed`, kernels may be given its device addresses in place of the buffer.
    pub fn new_buffer(
        context: &Arc<Context>,
        flags: u64,
        size: usize,
        content: InitialContent,
        is_addressed: bool,
    ) -> Result<Arc<Self>> {
        let limit = context.max_allocation();
        ensure!(
            (1..=limit).contains(&size),
            CL_INVALID_BUFFER_SIZE,
            "the size is {size}, not from 1 to {limit} bytes"
        );
        let mut buffer = Self::allocate(context, flags, size, content, is_addressed)?;
        if !is_addressed {
            return Ok(Arc::new(buffer));
        }
        for device in 0..context.gpus().len() {
            buffer.backing.allocate_on(device)?;
        }
        buffer.is_addressed = true;
        let buffer = Arc::new(buffer);
        context.address_space.add_buffer(&buffer);
        Ok(buffer)
    }

    pub fn new_pipe(context: &Arc<Context>, flags: u64, pipe: Pipe) -> Result<Arc<Self>> {
        let (largest, size) = (limits::MAX_PIPE_PACKET_SIZE, pipe.size());
        ensure!(
            (1..=largest).contains(&pipe.packet_size) && pipe.capacity > 0,
            CL_INVALID_PIPE_SIZE,
            "a pipe holds at least one packet of 1 to {largest} bytes, not {} of {}",
            pipe.capacity,
            pipe.packet_size
        );
        let limit = context.max_allocation();
        ensure!(
            size <= limit,
            CL_MEM_OBJECT_ALLOCATION_FAILURE,
            "the pipe takes {size} bytes, and the limit is {limit}"
        );
        let Some(header) = HostBuffer::new(pipe.header().len(), 1) else {
            refuse!(CL_OUT_OF_HOST_MEMORY, "there is no host memory for the pipe");
        };
        header.span().write(0, &pipe.header());
        let mut memory =
            Self::allocate(context, flags, size, InitialContent::Copy(header.span()), false)?;
        memory.pipe = Some(pipe);
        Ok(Arc::new(memory))
    }

    pub fn is_buffer(&self) -> bool {
        self.image.is_none() && self.pipe.is_none()
    }

    fn allocate(
        context: &Arc<Context>,
        flags: u64,
        size: usize,
        content: InitialContent,
        is_addressed: bool,
    ) -> Result<Self> {
        if let InitialContent::Use(bytes) | InitialContent::Copy(bytes) = content
            && let Err(cause) = context.check_host_pointer(bytes.address())
        {
            refuse!(CL_INVALID_HOST_PTR, "{cause}");
        }
        if let InitialContent::Use(bytes) = content
            && let Some(shared) = context.allocation_at(bytes.address())
        {
            let origin = bytes.address() - shared.start();
            let fits = size <= shared.size() - origin;
            ensure!(fits, CL_INVALID_BUFFER_SIZE, "the size exceeds the shared allocation");
            return Ok(Self::over(context, flags, shared.backing, origin..origin + size));
        }
        let prefers_host = flags & CL_MEM_ALLOC_HOST_PTR != 0;
        let last_write =
            if is_addressed { context.address_space.last_write() } else { LastWrite::new() };
        let in_svm = match content {
            InitialContent::Copy(bytes) => {
                context.region_in_vram(bytes)?.map(|svm| (svm, bytes.len()))
            }
            InitialContent::Use(_) | InitialContent::Undefined => None,
        };
        let content = if in_svm.is_some() { InitialContent::Undefined } else { content };
        let backing = Backing::new(context, size, prefers_host, content, last_write)?;
        if let Some((svm, length)) = in_svm {
            backing.relay((0, 0), svm.backing(), (0, svm.range(Extent::linear(length))))?;
        }
        Ok(Self::over(context, flags, Arc::new(backing), 0..size))
    }

    fn over(
        context: &Arc<Context>,
        flags: u64,
        backing: Arc<Backing>,
        range: Range<usize>,
    ) -> Self {
        Self {
            backing,
            origin: range.start,
            size: range.len(),
            flags,
            image: None,
            pipe: None,
            gl: None,
            textures: Box::default(),
            mappings: Mappings::new(),
            is_addressed: false,
            attachment: Attachment::default(),
            parent: None,
            context: context.clone(),
        }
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
        Ok(self.child(flags, origin, size, None))
    }

    /// Another object that shows some of this one's bytes.
    fn child(
        self: &Arc<Self>,
        flags: u64,
        offset: usize,
        size: usize,
        image: Option<Image>,
    ) -> Arc<Self> {
        let start = self.origin + offset;
        let mut child = Self::over(&self.context, flags, self.backing.clone(), start..start + size);
        if let Some(image) = image {
            child.become_image(image);
        }
        child.parent = Some(self.clone());
        Arc::new(child)
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// Where a sub-buffer starts in its parent.
    pub fn offset(&self) -> usize {
        self.parent.as_ref().map_or(0, |parent| self.origin - parent.origin)
    }

    /// The application's memory that it was created to use.
    pub fn host_address(&self) -> Option<usize> {
        self.backing.application_address().map(|address| address + self.origin)
    }

    pub fn uses_svm(&self) -> bool {
        self.backing.is_pointer
    }

    /// Its address on one of the context's devices, where it must have been allocated.
    pub(crate) fn address(&self, device: usize) -> u64 {
        self.backing.address(device) + self.origin as u64
    }

    /// In the order of the context's devices.
    pub fn device_addresses(&self) -> Result<Vec<u64>> {
        ensure!(
            self.parent.as_deref().unwrap_or(self).is_addressed,
            CL_INVALID_OPERATION,
            "the buffer was created without CL_MEM_DEVICE_PRIVATE_ADDRESS_EXT"
        );
        Ok(self.addresses().collect())
    }

    fn addresses(&self) -> impl Iterator<Item = u64> {
        (0..self.context.gpus().len()).map(|device| self.address(device))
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

impl Drop for Memory {
    fn drop(&mut self) {
        if self.is_addressed {
            self.context.address_space.remove_buffer(self);
        }
        self.mappings.abandon(&self.backing);
    }
}
