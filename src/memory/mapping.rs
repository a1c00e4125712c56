//! The open maps of a memory object or an SVM allocation.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::{Backing, Extent, Layout, Memory, Owner, PointerAllocation, Region};
use crate::error::Result;
use crate::lock::Mutex;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MapAccess {
    Read,
    ReadWrite,
    /// The old content is not needed.
    Overwrite,
}

/// A map that is being opened or closed, from which the command for that is made.
pub struct Mapping {
    pub(crate) region: Region,
    pub(crate) extent: Extent,
    pub(crate) access: MapAccess,
    /// The ranges of the host view that count as stale, whatever has been noted.
    pub(super) untrusted: Vec<Range<usize>>,
}

/// It does not hold its region, since that would keep the memory object alive.
#[derive(Clone)]
struct OpenMap {
    layout: Layout,
    extent: Extent,
    access: MapAccess,
    span: Range<usize>,
}

/// The open maps of one object, by the address that each returned.
pub(super) struct Mappings(Mutex<BTreeMap<usize, Vec<OpenMap>>>);

impl Mappings {
    pub fn new() -> Self {
        Self(Mutex::leaf(BTreeMap::new()))
    }

    fn add(&self, address: usize, map: OpenMap) {
        self.0.lock().entry(address).or_default().push(map);
    }

    /// Removes the latest map at this address, since applications close maps in nested order.
    fn remove(&self, address: usize) -> Option<OpenMap> {
        let mut open = self.0.lock();
        let at_address = open.get_mut(&address)?;
        let map = at_address.pop();
        if at_address.is_empty() {
            open.remove(&address);
        }
        map
    }

    pub fn count(&self) -> usize {
        self.0.lock().values().map(Vec::len).sum()
    }

    fn open(
        &self,
        region: Region,
        extent: Extent,
        access: MapAccess,
        enqueue: impl FnOnce(Mapping) -> Result<()>,
    ) -> Result<usize> {
        let (owner, layout, span) = (region.owner.clone(), region.layout, region.range(extent));
        let address = owner.backing().mapped_address()? + layout.offset;
        let untrusted = owner.backing().open_map(&span);
        if let Err(error) = enqueue(Mapping { region, extent, access, untrusted }) {
            owner.backing().close_map(&span);
            return Err(error);
        }
        self.add(address, OpenMap { layout, extent, access, span });
        Ok(address)
    }

    fn close(
        &self,
        owner: Owner,
        address: usize,
        enqueue: impl FnOnce(Mapping) -> Result<()>,
    ) -> Result<()> {
        let Some(map) = self.remove(address) else {
            refuse!(CL_INVALID_VALUE, "{address:#x} is not an open map of this memory");
        };
        let OpenMap { layout, extent, access, .. } = map;
        let region = Region { owner: owner.clone(), layout };
        let outcome = enqueue(Mapping { region, extent, access, untrusted: Vec::new() });
        match outcome {
            Ok(()) => owner.backing().close_map(&map.span),
            Err(_) => self.add(address, map),
        }
        outcome
    }

    /// For an object that is destroyed while it is mapped. Its backing may live on.
    pub fn abandon(&mut self, backing: &Backing) {
        for map in self.0.get_mut().values().flatten() {
            backing.close_map(&map.span);
        }
    }
}

impl Memory {
    /// Opens a map of a region of this object, if `enqueue` succeeds, and returns its address.
    pub fn map(
        &self,
        region: Region,
        extent: Extent,
        access: MapAccess,
        enqueue: impl FnOnce(Mapping) -> Result<()>,
    ) -> Result<usize> {
        self.mappings.open(region, extent, access, enqueue)
    }

    /// Closes the map that returned this address, if `enqueue` succeeds.
    pub fn unmap(
        self: &Arc<Self>,
        address: usize,
        enqueue: impl FnOnce(Mapping) -> Result<()>,
    ) -> Result<()> {
        self.mappings.close(Owner::Object(self.clone()), address, enqueue)
    }

    pub fn map_count(&self) -> usize {
        self.mappings.count()
    }
}

/// Only an allocation that is not mapped in place needs to keep track of its maps.
impl PointerAllocation {
    pub fn maps_in_place(&self) -> bool {
        self.backing.maps_in_place()
    }

    /// Opens a map of a range that is known to fit, if `enqueue` succeeds.
    pub fn map(
        &self,
        address: usize,
        size: usize,
        access: MapAccess,
        enqueue: impl FnOnce(Mapping) -> Result<()>,
    ) -> Result<()> {
        self.mappings.open(self.region_from(address), Extent::linear(size), access, enqueue)?;
        Ok(())
    }

    pub fn unmap(&self, address: usize, enqueue: impl FnOnce(Mapping) -> Result<()>) -> Result<()> {
        self.mappings.close(Owner::Pointer(self.backing.clone()), address, enqueue)
    }

    pub fn has_open_maps(&self) -> bool {
        !self.mappings.0.lock().is_empty()
    }
}
