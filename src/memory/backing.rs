//! The bytes behind every kind of memory: buffers, images, SVM and USM.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use ochre_hsa::HostSpan;

use super::currency::Currency;
use super::host_view::{HostView, ViewKind};
use super::pins::Pin;
use super::visibility::{LastWrite, Moment, OutsideWrite};
use super::{Context, Extent, Layout, dma};
use crate::device::{Block, Gpu, Placement};
use crate::error::Result;
use crate::lock::{Mutex, Rank};

/// What a new memory object starts with.
#[derive(Clone, Copy)]
pub enum InitialContent<'a> {
    Undefined,
    /// A copy of these bytes, which are not needed after the call.
    Copy(HostSpan<'a>),
    /// These bytes, where maps will show the object for all its life.
    Use(HostSpan<'static>),
}

/// The memory in which a device finds the bytes.
enum Storage {
    Allocated(Block),
    /// The application's own memory, which an APU uses in place.
    Application(HostSpan<'static>, Pin),
}

/// The copy that one device of the context uses.
struct DeviceCopy {
    /// The GPU that allocates it, and whose DMA engine reaches it.
    gpu: &'static Gpu,
    /// Made at the first use on that device, and never moved.
    storage: OnceLock<Arc<Storage>>,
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
    pub(super) view: HostView,
    /// Whether the application holds it by pointer. All devices then share one allocation.
    pub is_pointer: bool,
    /// False while there is only one copy, and then `currency` is not kept.
    has_several_copies: AtomicBool,
    pub(super) currency: Mutex<Currency>,
    /// Memory that kernels can reach by address alone shares this with its whole address space.
    last_outside_write: Arc<LastWrite>,
}

impl Backing {
    fn with_copies(
        size: usize,
        copies: impl Iterator<Item = DeviceCopy>,
        view: ViewKind,
        last_outside_write: Arc<LastWrite>,
    ) -> Self {
        Self {
            size,
            copies: copies.collect(),
            view: HostView::new(view),
            is_pointer: false,
            has_several_copies: false.into(),
            currency: Mutex::new(Rank::Currency, Currency::default()),
            last_outside_write,
        }
    }

    /// For a buffer or an image.
    pub(super) fn new(
        context: &Context,
        size: usize,
        prefers_host: bool,
        content: InitialContent,
        last_outside_write: Arc<LastWrite>,
    ) -> Result<Self> {
        // Among several devices, it is not yet known which will use it.
        let storage = match context.gpus() {
            [gpu] => Some(Storage::new(gpu, size, prefers_host, content)?),
            _ => None,
        };
        let view = match (&storage, content) {
            (Some(Storage::Application(..)), _) => {
                // Applications that ask for this expect kernels to see their writes without a map.
                last_outside_write.raise_to(Moment::ALWAYS);
                ViewKind::InPlace
            }
            (_, InitialContent::Use(bytes)) => ViewKind::Application(bytes),
            (Some(storage), _) if storage.host_span().is_some() => ViewKind::InPlace,
            _ => ViewKind::Mirror(OnceLock::new()),
        };
        let copies = context.gpus().iter().map(|&gpu| DeviceCopy { gpu, storage: OnceLock::new() });
        let mut backing = Self::with_copies(size, copies, view, last_outside_write);
        match storage {
            Some(storage) => backing.copies[0].storage = Arc::new(storage).into(),
            None => backing.start_keeping_currency(),
        }
        match content {
            InitialContent::Copy(bytes) if backing.copies.len() == 1 => {
                backing.write(0, 0, bytes)?
            }
            InitialContent::Copy(bytes) => {
                let Ok(mirror) = backing.host_view() else {
                    refuse!(CL_OUT_OF_HOST_MEMORY, "there is no host memory for {size} bytes");
                };
                mirror.copy_from(bytes);
                *backing.currency.get_mut() = Currency::only_on_host(bytes.len());
            }
            InitialContent::Use(bytes) if !backing.maps_in_place() => {
                backing.start_keeping_currency();
                *backing.currency.get_mut() = Currency::only_on_host(bytes.len());
            }
            InitialContent::Use(_) | InitialContent::Undefined => {}
        }
        Ok(backing)
    }

    /// For an SVM or USM allocation that `gpu` made.
    pub(super) fn for_pointer(
        context: &Context,
        gpu: &'static Gpu,
        block: Block,
        size: usize,
        last_outside_write: Arc<LastWrite>,
    ) -> Self {
        let view =
            if block.host_pages().is_some() { ViewKind::SameAddress } else { ViewKind::InPlace };
        let storage = Arc::new(Storage::Allocated(block));
        let copies =
            context.gpus().iter().map(|_| DeviceCopy { gpu, storage: storage.clone().into() });
        Self { is_pointer: true, ..Self::with_copies(size, copies, view, last_outside_write) }
    }

    /// Makes sure that the device has its copy, in host memory if its own is full.
    pub fn allocate_on(&self, device: usize) -> Result<()> {
        let DeviceCopy { gpu, storage } = &self.copies[device];
        if storage.get().is_none() {
            let block = match gpu.allocate(Placement::Device, self.size) {
                Ok(block) => block,
                Err(_) => gpu.allocate(Placement::HostCached, self.size)?,
            };
            // If another thread was quicker, this block is freed again.
            let _ = storage.set(Arc::new(Storage::Allocated(block)));
        }
        Ok(())
    }

    fn storage(&self, device: usize) -> &Storage {
        let storage = self.copies[device].storage.get();
        storage.expect("a backing is allocated when a command that uses it is made")
    }

    pub fn address(&self, device: usize) -> u64 {
        match self.storage(device) {
            Storage::Allocated(block) => block.address(),
            Storage::Application(_, pin) => pin.address,
        }
    }

    pub fn addresses(&self, device: usize) -> Range<u64> {
        self.address(device)..self.address(device) + self.size as u64
    }

    /// The device's copy, if it is in host memory.
    pub fn host_span(&self, device: usize) -> Option<HostSpan<'_>> {
        self.storage(device).host_span()
    }

    fn block(&self, device: usize) -> Option<&Block> {
        match &**self.copies[device].storage.get()? {
            Storage::Allocated(block) => Some(block),
            Storage::Application(..) => None,
        }
    }

    pub(super) fn host_pages(&self) -> Option<HostSpan<'_>> {
        self.block(0)?.host_pages()
    }

    /// Whether kernels use the memory that the application gave with `CL_MEM_USE_HOST_PTR`.
    pub fn is_application_memory(&self) -> bool {
        self.maps_in_place() && self.block(0).is_none()
    }

    /// The address that the application already knows the bytes by, if any.
    pub(super) fn application_address(&self) -> Option<usize> {
        match self.view.kind {
            ViewKind::Application(bytes) => Some(bytes.address()),
            _ if self.is_pointer => Some(self.address(0) as usize),
            _ if self.is_application_memory() => self.host_span(0).map(HostSpan::address),
            _ => None,
        }
    }

    /// Whether the device's kernels can use it. Only another device's USM allocation is not.
    pub fn is_reachable(&self, device: usize, gpu: &Gpu) -> bool {
        self.copies[device].gpu == gpu || self.host_span(device).is_some()
    }

    /// A dispatch that uses the backing must acquire at system scope once after this moment.
    pub fn last_outside_write(&self) -> Moment {
        self.last_outside_write.get()
    }

    /// Call it before the CPU or a DMA engine changes a device's copy, and drop the result after.
    pub fn begin_outside_write(&self) -> OutsideWrite {
        self.last_outside_write.begin()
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
        let _writing = self.begin_outside_write();
        for (offset, row) in layout.pair_rows(from, from_layout, extent) {
            match self.host_span(device) {
                Some(own) => own.part(offset, row.len()).copy_from(row),
                None => dma::upload(self.vram(device, offset), row)?,
            }
        }
        Ok(())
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
    /// that. The two may be on different GPUs.
    pub fn relay(
        &self,
        (device, offset): (usize, usize),
        source: &Backing,
        (source_device, range): (usize, Range<usize>),
    ) -> Result<()> {
        if let Some(bytes) = source.host_span(source_device) {
            return self.write(device, offset, bytes.part(range.start, range.len()));
        }
        let (_writing, from) =
            (self.begin_outside_write(), source.vram(source_device, range.start));
        if let Some(own) = self.host_span(device) {
            return dma::download(from, own.part(offset, range.len()));
        }
        let to = self.vram(device, offset);
        let are_peers =
            to.gpu.is_peer_of(from.gpu) && self.share(device) && source.share(source_device);
        if are_peers || to.gpu == from.gpu {
            dma::copy_directly(to, from, range.len())
        } else {
            dma::copy_through_host(to, from, range.len())
        }
    }

    fn share(&self, device: usize) -> bool {
        self.block(device).is_some_and(|block| self.copies[device].gpu.share(block))
    }
}

impl Storage {
    /// For the only device of a context.
    fn new(
        gpu: &'static Gpu,
        size: usize,
        prefers_host: bool,
        content: InitialContent,
    ) -> Result<Self> {
        if let InitialContent::Use(bytes) = content
            && gpu.properties.is_apu
            && let Some(pin) = Pin::new(&[gpu], bytes)
        {
            return Ok(Self::Application(bytes, pin));
        }
        let placement = if prefers_host { Placement::HostCached } else { Placement::Device };
        Ok(Self::Allocated(gpu.allocate(placement, size)?))
    }

    fn host_span(&self) -> Option<HostSpan<'_>> {
        match self {
            Self::Allocated(block) => block.host_span(),
            Self::Application(bytes, _) => Some(*bytes),
        }
    }
}

/// Keeping the copies current.
impl Backing {
    pub(super) fn start_keeping_currency(&self) {
        self.has_several_copies.store(true, Ordering::Release);
    }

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

    /// A device whose copy of the range is current, if there is one, and otherwise `preferred`.
    pub fn holder_of(&self, range: Range<usize>, preferred: usize) -> usize {
        let has_all = |device: &usize| {
            self.copies[*device].storage.get().is_some() && self.is_ready_on(*device, range.clone())
        };
        std::iter::once(preferred).chain(0..self.copies.len()).find(has_all).unwrap_or(preferred)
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
