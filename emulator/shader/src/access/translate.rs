//! A thread's cache of the page table, and strict mode's record of the bytes touched.

use std::ops::Range;
use std::sync::Arc;

use crate::{AccessKind, AddressSpace, Mapping, MemoryFault, Route, Touched};

/// A range of GPU addresses and the host memory behind it. Compiled code reads these fields.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Window {
    pub start: u64,
    pub size: u64,
    pub host: *mut u8,
}

impl Window {
    pub const EMPTY: Self = Self { start: 0, size: 0, host: std::ptr::null_mut() };

    #[inline(always)]
    pub fn find(&self, address: u64, size: u64) -> Option<*mut u8> {
        let offset = address.wrapping_sub(self.start);
        (offset < self.size && size <= self.size - offset)
            .then(|| self.host.wrapping_add(offset as usize))
    }
}

const WINDOW_COUNT: usize = 1024;
/// Limits on the mappings that a thread keeps from one launch to the next. They are low because a
/// kept mapping holds on to its memory even after it is unmapped.
const KEPT_MAPPINGS: usize = 8;
const LARGEST_KEPT_MAPPING: u64 = 2 << 20;

/// Chooses the window for the access with this number. Reads get even windows and writes odd ones,
/// so a write never uses a mapping that was checked only for reading.
pub fn window_for(number: usize, writes: bool) -> usize {
    (2 * number + usize::from(writes)) % WINDOW_COUNT
}

/// A thread's equivalent of a TLB. It has a window on the mapping that each access last used, and
/// keeps those mappings alive.
#[repr(C)]
pub struct Translator {
    pub windows: [Window; WINDOW_COUNT],
    /// The route of each window that is not empty.
    pub routes: [Route; WINDOW_COUNT],
    /// The indices of the windows that are not empty.
    opened: Vec<usize>,
    pinned: Vec<Arc<Mapping>>,
    memory: Option<Arc<AddressSpace>>,
    /// The address space's epoch, read before any of the mappings was found.
    epoch: u64,
}

impl Default for Translator {
    fn default() -> Self {
        Self {
            windows: [Window::EMPTY; WINDOW_COUNT],
            routes: [Route::LOCAL; WINDOW_COUNT],
            opened: Vec::new(),
            pinned: Vec::new(),
            memory: None,
            epoch: 0,
        }
    }
}

impl Translator {
    /// Starts to use an address space. The cache is emptied if that is a different one, or if
    /// anything has been unmapped.
    pub fn enter(&mut self, memory: &Arc<AddressSpace>) {
        let epoch = memory.epoch();
        if self.epoch != epoch
            || !self.memory.as_ref().is_some_and(|last| Arc::ptr_eq(last, memory))
        {
            self.close_windows();
            self.pinned.clear();
            (self.memory, self.epoch) = (Some(memory.clone()), epoch);
        }
    }

    /// Releases all but a few small mappings.
    pub fn leave(&mut self) {
        let count = self.pinned.len();
        self.pinned
            .retain(|mapping| count <= KEPT_MAPPINGS && mapping.size <= LARGEST_KEPT_MAPPING);
        if self.pinned.len() < count {
            self.close_windows();
        }
    }

    fn close_windows(&mut self) {
        for index in self.opened.drain(..) {
            self.windows[index] = Window::EMPTY;
        }
    }

    /// Returns the host address of `size` bytes, or `None` if they run past the end of the mapping
    /// that they start in.
    #[inline(always)]
    pub fn find(
        &mut self,
        window: usize,
        address: u64,
        size: u64,
    ) -> Result<Option<*mut u8>, MemoryFault> {
        match self.windows[window].find(address, size) {
            None => self.open(window, address).map(|window| window.find(address, size)),
            found => Ok(found),
        }
    }

    #[cold]
    fn open(&mut self, index: usize, address: u64) -> Result<Window, MemoryFault> {
        let access = if index % 2 == 1 { AccessKind::Write } else { AccessKind::Read };
        let serves = |mapping: &&Arc<Mapping>| {
            address.wrapping_sub(mapping.address) < mapping.size
                && (mapping.writable || access == AccessKind::Read)
        };
        let window_of = |mapping: &Mapping| {
            (
                Window { start: mapping.address, size: mapping.size, host: mapping.host },
                mapping.route,
            )
        };
        let (window, route) = match self.pinned.iter().rev().take(16).find(serves) {
            Some(mapping) => window_of(mapping),
            None => {
                let memory = self.memory.as_ref().ok_or(MemoryFault {
                    address,
                    access,
                    read_only: false,
                })?;
                let mapping = memory.find(address, access)?;
                let window = window_of(&mapping);
                self.pinned.push(mapping);
                window
            }
        };
        if self.windows[index].size == 0 {
            self.opened.push(index);
        }
        self.windows[index] = window;
        self.routes[index] = route;
        Ok(window)
    }
}

/// The bytes that a strict launch has read, and those that it has written.
#[derive(Default)]
pub struct Footprint {
    /// The ranges that were read, then those that were written.
    ranges: [Vec<Range<u64>>; 2],
}

impl Footprint {
    pub fn add(&mut self, range: Range<u64>, written: bool) {
        let ranges = &mut self.ranges[usize::from(written)];
        if let Some(near) = ranges
            .iter_mut()
            .rev()
            .take(8)
            .find(|old| old.start <= range.end && range.start <= old.end)
        {
            *near = near.start.min(range.start)..near.end.max(range.end);
            return;
        }
        if ranges.len() == ranges.capacity() {
            coalesce(ranges);
            ranges.reserve(ranges.len());
        }
        ranges.push(range);
    }

    /// Moves all of `other`'s ranges into this footprint.
    pub fn absorb(&mut self, other: &mut Footprint) {
        for (ranges, written) in other.ranges.iter_mut().zip([false, true]) {
            for range in ranges.drain(..) {
                self.add(range, written);
            }
        }
    }

    pub fn touched(&mut self) -> Vec<Touched> {
        for ranges in &mut self.ranges {
            coalesce(ranges);
        }
        let kinds = self.ranges.iter().zip([false, true]);
        let touched = |range: &Range<u64>, written: bool| Touched {
            address: range.start,
            size: range.end - range.start,
            read: !written,
            written,
        };
        kinds
            .flat_map(|(ranges, written)| ranges.iter().map(move |range| touched(range, written)))
            .collect()
    }
}

fn coalesce(ranges: &mut Vec<Range<u64>>) {
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, kept| {
        let joins = next.start <= kept.end;
        if joins {
            kept.end = kept.end.max(next.end);
        }
        joins
    });
}
