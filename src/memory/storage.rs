//! The allocations behind a memory object, and which of them holds the current bytes.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use ochre_hsa::{Allocation, HostBuffer, HostSpan};
use parking_lot::Mutex;
use rangemap::RangeMap;

use super::dma;
use crate::device::Placement;
use crate::scheduler::note_outside_write;
use crate::{Context, Gpu, Result, limits};

/// What a new memory object starts with.
#[derive(Clone, Copy)]
pub enum BufferContent {
    Undefined,
    /// A copy of these bytes, which are not needed after the call.
    Copy(HostSpan<'static>),
    /// These bytes, where maps will show the object for all its life.
    Use(HostSpan<'static>),
}

/// Where the host sees the storage when it is mapped.
enum HostView {
    /// In the allocation itself.
    Direct,
    /// In the shared virtual memory that the application gave.
    Svm,
    /// In the application's memory, with whether a command other than an unmap has been given the
    /// storage to write.
    Application(HostSpan<'static>, AtomicBool),
    Mirror(OnceLock<HostBuffer>),
}

/// For each range that was ever written, a bit for each device whose copy is current.
type Validity = RangeMap<usize, u64>;

/// A device, and its allocation once it has one.
type DeviceCopy = (&'static Gpu, OnceLock<Arc<Allocation>>);

pub(crate) struct Storage {
    pub size: usize,
    /// One for each device of the context, allocated at its first use there and never moved.
    copies: Box<[DeviceCopy]>,
    /// Where the storage starts in each allocation.
    start: usize,
    /// `None` when all devices use one allocation.
    validity: Option<Mutex<Validity>>,
    view: HostView,
}

impl Storage {
    pub fn new(
        context: &Context,
        size: usize,
        prefers_host: bool,
        content: BufferContent,
    ) -> Result<Self> {
        let gpus = context.gpus();
        if let BufferContent::Use(bytes) | BufferContent::Copy(bytes) = content {
            context
                .check_host_pointer(bytes.address())
                .map_err(|cause| error!(CL_INVALID_HOST_PTR, "{cause}"))?;
        }
        if let BufferContent::Use(bytes) = content
            && let Some(shared) = context.allocation_at(bytes.address())
        {
            let start = bytes.address() - shared.start();
            ensure!(
                size <= shared.size() - start,
                CL_INVALID_BUFFER_SIZE,
                "the size exceeds the shared allocation"
            );
            return Ok(Self::over(context, &shared.memory, start, size));
        }

        // Cached memory admits one writing agent at a time, so several devices cannot share it.
        let is_alone = gpus.len() == 1;
        let placement =
            if prefers_host && is_alone { Placement::HostCached } else { Placement::Device };
        let home = gpus.iter().position(|gpu| size <= gpu.max_allocation()).unwrap_or(0);
        let allocation = Arc::new(gpus[home].allocate(placement, size)?);
        let view = match content {
            BufferContent::Use(bytes) => HostView::Application(bytes, false.into()),
            _ if is_alone && allocation.host_span().is_some() => HostView::Direct,
            _ => HostView::Mirror(OnceLock::new()),
        };
        let mut copies: Box<[_]> = gpus.iter().map(|gpu| (*gpu, OnceLock::new())).collect();
        copies[home].1 = allocation.into();
        let storage =
            Self { size, copies, start: 0, validity: (!is_alone).then(Mutex::default), view };
        if let BufferContent::Copy(bytes) | BufferContent::Use(bytes) = content {
            storage.write(home, 0, bytes)?;
            storage.note_write(home, 0..size);
        }
        Ok(storage)
    }

    /// Part of an allocation that the application holds by pointer.
    pub fn over(
        context: &Context,
        allocation: &Arc<Allocation>,
        start: usize,
        size: usize,
    ) -> Self {
        let copies = context.gpus().iter().map(|gpu| (*gpu, allocation.clone().into())).collect();
        Self { size, copies, start, validity: None, view: HostView::Svm }
    }

    /// Makes sure that the device has its allocation.
    pub fn allocate_on(&self, device: usize) -> Result<()> {
        let (gpu, copy) = &self.copies[device];
        if copy.get().is_none() {
            let _ = copy.set(Arc::new(gpu.allocate(Placement::Device, self.size)?));
        }
        Ok(())
    }

    fn allocation(&self, device: usize) -> &Allocation {
        self.copies[device]
            .1
            .get()
            .expect("storage is allocated when a command that uses it is enqueued")
    }

    pub fn address(&self, device: usize) -> u64 {
        self.allocation(device).address() + self.start as u64
    }

    /// The device's copy, if the CPU can reach it.
    pub fn direct_span(&self, device: usize) -> Option<HostSpan<'_>> {
        Some(self.allocation(device).host_span()?.part(self.start, self.size))
    }

    /// Whether mapping shows the very bytes that kernels use.
    pub fn maps_in_place(&self) -> bool {
        matches!(self.view, HostView::Direct | HostView::Svm)
    }

    /// Whether a map can leave the application's memory alone. That may be read-only, and nothing
    /// has outdated it.
    pub fn host_view_is_current(&self) -> bool {
        matches!(&self.view, HostView::Application(_, is_outdated) if !is_outdated.load(Ordering::Acquire))
    }

    pub fn outdate_host_view(&self) {
        if let HostView::Application(_, is_outdated) = &self.view {
            is_outdated.store(true, Ordering::Release);
        }
    }

    pub fn is_svm(&self) -> bool {
        matches!(self.view, HostView::Svm)
    }

    pub fn application_address(&self) -> Option<usize> {
        match self.view {
            HostView::Application(bytes, _) => Some(bytes.address()),
            HostView::Svm => Some(self.address(0) as usize),
            HostView::Direct | HostView::Mirror(_) => None,
        }
    }

    /// Where maps show the storage.
    pub fn host_view(&self) -> Result<HostSpan<'_>> {
        let view = match &self.view {
            HostView::Direct | HostView::Svm => self.direct_span(0),
            HostView::Application(bytes, _) => Some(*bytes),
            HostView::Mirror(mirror) => {
                let create = || {
                    HostBuffer::new(self.size, limits::BUFFER_ALIGNMENT)
                        .map(|new| mirror.get_or_init(|| new))
                };
                mirror.get().or_else(create).map(HostBuffer::span)
            }
        };
        view.ok_or_else(|| {
            error!(CL_MAP_FAILURE, "there is no host memory to map {} bytes into", self.size)
        })
    }

    /// Copies bytes into the device's copy, and waits for that.
    pub fn write(&self, device: usize, offset: usize, from: HostSpan<'_>) -> Result<()> {
        let written = match self.direct_span(device) {
            Some(direct) => {
                direct.part(offset, from.len()).copy_from(from);
                Ok(())
            }
            None => dma::upload(self.copies[device].0, self.address(device) + offset as u64, from),
        };
        note_outside_write();
        written
    }

    /// Copies bytes out of the device's copy, and waits for that.
    pub fn read(&self, device: usize, offset: usize, to: HostSpan<'_>) -> Result<()> {
        match self.direct_span(device) {
            Some(direct) => {
                to.copy_from(direct.part(offset, to.len()));
                Ok(())
            }
            None => dma::download(self.copies[device].0, self.address(device) + offset as u64, to),
        }
    }

    /// Records that only this device's copy of the range is current.
    pub fn note_write(&self, device: usize, range: Range<usize>) {
        if let Some(validity) = self.validity.as_ref().filter(|_| !range.is_empty()) {
            validity.lock().insert(range, 1 << device);
        }
    }

    /// Whether the device can use the range at once. It cannot while another thread moves this
    /// storage.
    pub fn is_ready_on(&self, device: usize, range: &Range<usize>) -> bool {
        self.validity.as_ref().is_none_or(|validity| {
            validity.try_lock().is_some_and(|validity| {
                validity.overlapping(range).all(|(_, on)| on >> device & 1 != 0)
            })
        })
    }

    /// Brings the device's copy of the range up to date. The commands that wrote it must have
    /// completed.
    pub fn fetch(&self, device: usize, range: &Range<usize>) -> Result<()> {
        let Some(validity) = &self.validity else { return Ok(()) };
        let mut validity = validity.lock();
        let stale: Vec<_> = (validity.overlapping(range))
            .filter(|(_, on)| *on >> device & 1 == 0)
            .map(|(part, on)| (part.start.max(range.start)..part.end.min(range.end), *on))
            .collect();
        for (part, on) in stale {
            let holders = || (0..self.copies.len()).filter(|holder| on >> holder & 1 != 0);
            let source =
                holders().min_by_key(|holder| self.copies[*holder].0.is_lost()).unwrap_or(device);
            tracing::debug!("moving bytes {part:?} from device {source} to device {device}");
            self.relay(source, device, part.clone())?;
            validity.insert(part, on | 1 << device);
        }
        Ok(())
    }

    /// Goes through host memory, which works whether or not the GPUs can reach each other.
    fn relay(&self, source: usize, target: usize, range: Range<usize>) -> Result<()> {
        if let Some(direct) = self.direct_span(source) {
            return self.write(target, range.start, direct.part(range.start, range.len()));
        }
        if let Some(direct) = self.direct_span(target) {
            return self
                .read(source, range.start, direct.part(range.start, range.len()))
                .inspect(|()| note_outside_write());
        }
        let end =
            |device: usize| (self.copies[device].0, self.address(device) + range.start as u64);
        dma::relay(end(target), end(source), range.len()).inspect(|()| note_outside_write())
    }
}
