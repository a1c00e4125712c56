//! Where the host sees a backing's bytes when they are mapped.

use std::ops::Range;
use std::sync::OnceLock;

use ochre_hsa::{HostBuffer, HostSpan};
use rangemap::RangeMap;

use super::pins::Pin;
use super::{Backing, Extent, Layout, Mapping};
use crate::device::Gpu;
use crate::error::Result;
use crate::limits::BUFFER_ALIGNMENT;
use crate::lock::{Mutex, Rank};

const PAGE: usize = 4096;
/// Smaller maps go through the ring, and need no lock.
const SMALLEST_PINNED_MAP: usize = 16 << 10;
/// A larger view stays locked only if a map shows a good part of it, since locking commits it all.
const LARGEST_FREELY_PINNED: usize = 64 << 20;

pub(super) enum ViewKind {
    /// In the very allocation that kernels use.
    InPlace,
    /// In the memory that the application gave with `CL_MEM_USE_HOST_PTR`.
    Application(HostSpan<'static>),
    /// In host memory that is allocated when it is first needed.
    Mirror(OnceLock<HostBuffer>),
    /// In host pages at the addresses of the allocation in VRAM, as coarse-grained SVM needs.
    SameAddress,
}

pub(super) struct HostView {
    /// Keeps the view locked for DMA from its first large map on. It is dropped before the view.
    pin: OnceLock<Option<Pin>>,
    pub kind: ViewKind,
    /// How many open maps have each range within their span.
    open_maps: Mutex<RangeMap<usize, u32>>,
    /// Held while a map copies, so that a second map of those bytes does not complete too soon.
    refreshing: Mutex<()>,
}

impl HostView {
    pub fn new(kind: ViewKind) -> Self {
        Self {
            pin: OnceLock::new(),
            kind,
            open_maps: Mutex::leaf(RangeMap::new()),
            refreshing: Mutex::new(Rank::HostView, ()),
        }
    }
}

/// Changes the count of every part of the range that has one.
fn recount(counts: &mut RangeMap<usize, u32>, range: &Range<usize>, change: i32) {
    let parts: Vec<_> = counts.overlapping(range).map(|(part, n)| (part.clone(), *n)).collect();
    for (part, count) in parts {
        let part = part.start.max(range.start)..part.end.min(range.end);
        match count.saturating_add_signed(change) {
            0 => counts.remove(part),
            count => counts.insert(part, count),
        }
    }
}

impl Backing {
    /// Whether mapping shows the very bytes that kernels use.
    pub fn maps_in_place(&self) -> bool {
        matches!(self.view.kind, ViewKind::InPlace)
    }

    /// The bytes of the host view.
    pub fn host_view(&self) -> Result<HostSpan<'_>> {
        let view = match &self.view.kind {
            ViewKind::InPlace => self.host_span(0),
            ViewKind::Application(bytes) => Some(*bytes),
            ViewKind::SameAddress => self.host_pages(),
            ViewKind::Mirror(mirror) => {
                let alignment = PAGE.min(self.size.next_power_of_two());
                if mirror.get().is_none()
                    && let Some(new) = HostBuffer::new(self.size, alignment.max(BUFFER_ALIGNMENT))
                {
                    let _ = mirror.set(new);
                }
                mirror.get().map(HostBuffer::span)
            }
        };
        let size = self.size;
        view.ok_or_else(|| {
            error!(CL_MAP_FAILURE, "there is no host memory to map {size} bytes into")
        })
    }

    /// The address by which the application knows the host view.
    pub(super) fn mapped_address(&self) -> Result<usize> {
        match self.application_address() {
            Some(address) => Ok(address),
            None => Ok(self.host_view()?.address()),
        }
    }

    /// Counts a new map. Returns the parts of it that must be copied, whatever seems current.
    ///
    /// A kernel may write SVM that it finds by following pointers, or a buffer that was declared
    /// read-only, and no command notes that. So only the application's own memory, and what
    /// another map holds open, is trusted.
    pub(super) fn open_map(&self, span: &Range<usize>) -> Vec<Range<usize>> {
        if self.maps_in_place() {
            return Vec::new();
        }
        self.start_keeping_currency();
        let mut counts = self.view.open_maps.lock();
        let unmapped: Vec<_> = counts.gaps(span).collect();
        recount(&mut counts, span, 1);
        counts.extend(unmapped.iter().map(|gap| (gap.clone(), 1)));
        if matches!(self.view.kind, ViewKind::Application(_)) { Vec::new() } else { unmapped }
    }

    pub(super) fn close_map(&self, span: &Range<usize>) {
        recount(&mut self.view.open_maps.lock(), span, -1);
    }

    pub(super) fn is_mapped_at(&self, offset: usize) -> bool {
        self.view.open_maps.lock().contains_key(&offset)
    }

    /// Locks the host view for good, if maps of this size make that worth it.
    pub fn pin_host_view(&self, gpus: &[&'static Gpu], mapped_bytes: usize) -> Result<()> {
        let shows_enough = self.size <= LARGEST_FREELY_PINNED || mapped_bytes >= self.size / 4;
        if mapped_bytes > SMALLEST_PINNED_MAP && shows_enough {
            let view = self.host_view()?;
            self.view.pin.get_or_init(|| Pin::new(gpus, view));
        }
        Ok(())
    }

    /// Calls `copy` for each part of the map's rows that is stale in the host view. Leaving the
    /// rest alone keeps what the host has written through another map.
    pub fn refresh_host_view(
        &self,
        mapping: &Mapping,
        mut copy: impl FnMut(Layout, Extent) -> Result<()>,
    ) -> Result<()> {
        let _refreshing = self.view.refreshing.lock();
        let mut currency = self.currency.lock();
        for range in &mapping.untrusted {
            currency.outdate_host_view(range.clone());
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
