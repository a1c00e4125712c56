//! The bytes behind every kind of memory: buffers, images, SVM and USM.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use ochre_hsa::{Allocation, HostBuffer, HostSpan};

use super::currency::Currency;
use super::visibility::{LastWrite, Moment};
use super::{Context, Extent, Layout, Mapping, dma};
use crate::device::{Gpu, Placement};
use crate::error::Result;
use crate::limits;
use crate::lock::{Mutex, Rank};

/// What a new memory object starts with.
#[derive(Clone, Copy)]
pub enum InitialContent {
    Undefined,
    /// A copy of these bytes, which are not needed after the call.
    Copy(HostSpan<'static>),
    /// These bytes, where maps will show the object for all its life.
    Use(HostSpan<'static>),
}

/// Where the host sees the bytes when they are mapped.
enum HostView {
    /// In the very allocation that kernels use.
    InPlace,
    /// In the memory that the application gave with `CL_MEM_USE_HOST_PTR`.
    Application(HostSpan<'static>),
    /// In host memory that is allocated at the first map.
    Mirror(OnceLock<HostBuffer>),
}

/// The allocation that one device of the context uses.
struct DeviceCopy {
    /// The GPU that allocates it, and whose DMA engine reaches it.
    gpu: &'static Gpu,
    /// Made at the first use on that device, and never moved.
    allocation: OnceLock<Arc<Allocation>>,
}

/// Where the bytes that a command puts in a backing come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Writer {
    Command,
    /// The application wrote them in the host view, and the command is the unmap.
    Map,
}

/// Knows where some bytes are, how the host sees them, and what a launch must acquire.
///
/// A backing has a copy for each device of its context, and perhaps another in its host view. A
/// command [fetches](Self::fetch) what is stale on its device, and then [notes](Self::note_write)
/// what it will write. Commands that OpenCL does not order never use the same bytes, unless both
/// only read, so it is enough to do that as each command is submitted.
pub(crate) struct Backing {
    pub size: usize,
    /// In the order of the context's devices.
    copies: Box<[DeviceCopy]>,
    host_view: HostView,
    /// Whether the application holds it by pointer. All devices then share one allocation.
    pub is_pointer: bool,
    /// False while there is only one copy, and then `currency` is not kept.
    has_several_copies: AtomicBool,
    currency: Mutex<Currency>,
    /// Held while a map copies, so that a second map of those bytes does not complete too soon.
    refreshing: Mutex<()>,
    open_maps: AtomicUsize,
    /// Memory that kernels can reach by address alone shares this with its whole address space.
    last_outside_write: Arc<LastWrite>,
}

impl Backing {
    /// For a buffer or an image.
    pub(super) fn new(
        context: &Context,
        size: usize,
        prefers_host: bool,
        content: InitialContent,
        last_outside_write: Arc<LastWrite>,
    ) -> Result<Self> {
        let gpus = context.gpus();
        // Cached host memory admits one writing agent at a time, so devices cannot share it.
        let is_alone = gpus.len() == 1;
        let placement =
            if prefers_host && is_alone { Placement::HostCached } else { Placement::Device };
        let home = gpus.iter().position(|gpu| size <= gpu.max_allocation()).unwrap_or(0);
        let allocation = gpus[home].allocate(placement, size)?;
        let (host_view, currency) = match content {
            InitialContent::Use(bytes) => {
                (HostView::Application(bytes), Currency::only_on_host(bytes.len()))
            }
            _ if is_alone && allocation.host_span().is_some() => {
                (HostView::InPlace, Currency::default())
            }
            _ => (HostView::Mirror(OnceLock::new()), Currency::default()),
        };
        let mut copies: Box<[_]> =
            gpus.iter().map(|&gpu| DeviceCopy { gpu, allocation: OnceLock::new() }).collect();
        copies[home].allocation = Arc::new(allocation).into();
        let backing = Self {
            size,
            copies,
            is_pointer: false,
            has_several_copies: (!is_alone || matches!(host_view, HostView::Application(_))).into(),
            host_view,
            currency: Mutex::new(Rank::Currency, currency),
            refreshing: Mutex::new(Rank::HostView, ()),
            open_maps: 0.into(),
            last_outside_write,
        };
        if let InitialContent::Copy(bytes) = content {
            backing.write(home, 0, bytes)?;
            backing.note_write(home, 0..size, Writer::Command);
        }
        Ok(backing)
    }

    /// For an SVM or USM allocation that `gpu` made.
    pub(super) fn for_pointer(
        context: &Context,
        gpu: &'static Gpu,
        allocation: Allocation,
        last_outside_write: Arc<LastWrite>,
    ) -> Self {
        let allocation = Arc::new(allocation);
        let copy = |_| DeviceCopy { gpu, allocation: allocation.clone().into() };
        Self {
            size: allocation.size(),
            copies: context.gpus().iter().map(copy).collect(),
            host_view: HostView::InPlace,
            is_pointer: true,
            has_several_copies: false.into(),
            currency: Mutex::new(Rank::Currency, Currency::default()),
            refreshing: Mutex::new(Rank::HostView, ()),
            open_maps: 0.into(),
            last_outside_write,
        }
    }

    /// Makes sure that the device has its allocation.
    pub fn allocate_on(&self, device: usize) -> Result<()> {
        let DeviceCopy { gpu, allocation } = &self.copies[device];
        if allocation.get().is_none() {
            // If another thread was quicker, this allocation is freed again.
            let _ = allocation.set(Arc::new(gpu.allocate(Placement::Device, self.size)?));
        }
        Ok(())
    }

    fn allocation(&self, device: usize) -> &Allocation {
        let allocation = self.copies[device].allocation.get();
        allocation.expect("a backing is allocated when a command that uses it is made")
    }

    pub fn address(&self, device: usize) -> u64 {
        self.allocation(device).address()
    }

    /// The device's copy, if it is in host memory.
    pub fn host_span(&self, device: usize) -> Option<HostSpan<'_>> {
        self.allocation(device).host_span()
    }

    /// Whether the device's kernels can use it. Only another device's USM allocation is not.
    pub fn is_reachable(&self, device: usize, gpu: &Gpu) -> bool {
        self.copies[device].gpu == gpu || self.host_span(device).is_some()
    }

    /// A dispatch that uses the backing must acquire at system scope once after this moment.
    pub fn last_outside_write(&self) -> Moment {
        self.last_outside_write.get()
    }

    /// Runs `write`, which changes a device's copy by means other than a kernel.
    fn write_outside<T>(&self, write: impl FnOnce() -> T) -> T {
        let outcome = write();
        self.last_outside_write.raise_to(Moment::of_write());
        outcome
    }

    fn vram(&self, device: usize, offset: usize) -> dma::Vram {
        dma::Vram { gpu: self.copies[device].gpu, address: self.address(device) + offset as u64 }
    }

    /// Copies bytes into the device's copy, and waits for that.
    pub fn write(&self, device: usize, offset: usize, from: HostSpan<'_>) -> Result<()> {
        let (layout, extent) = (Layout::linear(offset), Extent::linear(from.len()));
        self.write_rows(device, layout, from, Layout::linear(0), extent)
    }

    /// Copies rows into the device's copy, and waits for that. In VRAM each row is a DMA copy.
    pub fn write_rows(
        &self,
        device: usize,
        layout: Layout,
        from: HostSpan<'_>,
        from_layout: Layout,
        extent: Extent,
    ) -> Result<()> {
        self.write_outside(|| {
            for (offset, row) in layout.pair_rows(from, from_layout, extent) {
                match self.host_span(device) {
                    Some(own) => own.part(offset, row.len()).copy_from(row),
                    None => dma::upload(self.vram(device, offset), row)?,
                }
            }
            Ok(())
        })
    }

    /// Copies rows out of the device's copy, and waits for that.
    pub fn read_rows(
        &self,
        device: usize,
        layout: Layout,
        to: HostSpan<'_>,
        to_layout: Layout,
        extent: Extent,
    ) -> Result<()> {
        for (offset, row) in layout.pair_rows(to, to_layout, extent) {
            match self.host_span(device) {
                Some(own) => row.copy_from(own.part(offset, row.len())),
                None => dma::download(self.vram(device, offset), row)?,
            }
        }
        Ok(())
    }

    /// Copies a range of one device's copy of `source` into a copy of this backing, and waits for
    /// that. It goes through host memory, which works whether or not the GPUs can reach each other.
    pub fn relay(
        &self,
        (device, offset): (usize, usize),
        source: &Backing,
        (source_device, range): (usize, Range<usize>),
    ) -> Result<()> {
        if let Some(bytes) = source.host_span(source_device) {
            return self.write(device, offset, bytes.part(range.start, range.len()));
        }
        let from = source.vram(source_device, range.start);
        self.write_outside(|| match self.host_span(device) {
            Some(own) => dma::download(from, own.part(offset, range.len())),
            None => dma::relay(self.vram(device, offset), from, range.len()),
        })
    }
}

/// Keeping the copies current.
impl Backing {
    fn has_several_copies(&self) -> bool {
        self.has_several_copies.load(Ordering::Acquire)
    }

    /// Whether a command on the device can go ahead without [`Self::fetch`]. It cannot while
    /// another thread is fetching, since an enqueue call must not wait for that.
    pub fn is_ready_on(&self, device: usize, needed: Range<usize>) -> bool {
        if !self.has_several_copies() {
            return true;
        }
        let Some(currency) = self.currency.try_lock() else { return false };
        needed.is_empty() || currency.stale_on(device, needed).next().is_none()
    }

    /// Brings the device's copy of the range up to date. Its writers must have completed.
    pub fn fetch(&self, device: usize, range: Range<usize>) -> Result<()> {
        if !self.has_several_copies() || range.is_empty() {
            return Ok(());
        }
        let mut currency = self.currency.lock();
        let stale: Vec<_> = currency.stale_on(device, range).collect();
        for (part, holders) in stale {
            let sources = (0..self.copies.len()).filter(|source| holders.has(*source));
            match sources.min_by_key(|source| self.copies[*source].gpu.is_lost()) {
                Some(source) => {
                    tracing::debug!(
                        "moving bytes {part:?} from device {source} to device {device}"
                    );
                    self.relay((device, part.start), self, (source, part.clone()))?;
                }
                None => {
                    let bytes = self.host_view()?.part(part.start, part.len());
                    self.write(device, part.start, bytes)?;
                }
            }
            currency.copied_to(device, part, holders);
        }
        Ok(())
    }

    /// Records that the range changes on this device, which makes its other copies stale.
    pub fn note_write(&self, device: usize, range: Range<usize>, writer: Writer) {
        if writer == Writer::Map && self.maps_in_place() {
            self.last_outside_write.raise_to(Moment::of_write());
        }
        if self.has_several_copies() && !range.is_empty() {
            let mut currency = self.currency.lock();
            currency.written_on(device, range.clone());
            if writer == Writer::Command {
                currency.outdate_host_view(range);
            }
        }
    }
}

/// Showing the bytes to the host.
impl Backing {
    /// Whether mapping shows the very bytes that kernels use.
    pub fn maps_in_place(&self) -> bool {
        matches!(self.host_view, HostView::InPlace)
    }

    /// The address that the application already knows the bytes by, if any.
    pub(super) fn application_address(&self) -> Option<usize> {
        match self.host_view {
            HostView::Application(bytes) => Some(bytes.address()),
            _ if self.is_pointer => Some(self.address(0) as usize),
            _ => None,
        }
    }

    /// Where maps show the bytes.
    pub fn host_view(&self) -> Result<HostSpan<'_>> {
        let view = match &self.host_view {
            HostView::InPlace => self.host_span(0),
            HostView::Application(bytes) => Some(*bytes),
            HostView::Mirror(mirror) => {
                if mirror.get().is_none()
                    && let Some(new) = HostBuffer::new(self.size, limits::BUFFER_ALIGNMENT)
                {
                    let _ = mirror.set(new);
                    self.has_several_copies.store(true, Ordering::Release);
                }
                mirror.get().map(HostBuffer::span)
            }
        };
        let size = self.size;
        view.ok_or_else(|| {
            error!(CL_MAP_FAILURE, "there is no host memory to map {size} bytes into")
        })
    }

    /// Counts a new map. Returns whether the host view should be taken as stale throughout.
    ///
    /// A mirror is trusted only while a map holds it open, and might hold the host's writes. That
    /// way a map is right even after a kernel wrote to a buffer that was declared read-only.
    pub(super) fn open_map(&self) -> bool {
        let is_first = self.open_maps.fetch_add(1, Ordering::Relaxed) == 0;
        is_first && matches!(self.host_view, HostView::Mirror(_))
    }

    pub(super) fn close_map(&self) {
        self.open_maps.fetch_sub(1, Ordering::Relaxed);
    }

    /// Calls `copy` for each part of the map's rows that is stale in the host view. Leaving the
    /// rest alone keeps what the host has written through another map.
    pub fn refresh_host_view(
        &self,
        mapping: &Mapping,
        mut copy: impl FnMut(Layout, Extent) -> Result<()>,
    ) -> Result<()> {
        let _refreshing = self.refreshing.lock();
        let mut currency = self.currency.lock();
        if mapping.starts_afresh {
            currency.outdate_host_view(0..self.size);
        }
        let stale = currency.claim_for_host_view(mapping.region.layout, mapping.extent);
        drop(currency);
        for (layout, extent) in stale {
            if let Err(error) = copy(layout, extent) {
                self.currency.lock().outdate_host_view(mapping.region.range(mapping.extent));
                return Err(error);
            }
        }
        Ok(())
    }
}
