//! The open maps of a memory object.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Extent, Layout, Memory, Owner, Region};
use crate::error::Result;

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
    /// Whether to forget that any of the host view is current.
    pub(super) starts_afresh: bool,
}

/// It does not hold its region, since that would keep the memory object alive.
#[derive(Clone, Copy)]
struct OpenMap {
    layout: Layout,
    extent: Extent,
    access: MapAccess,
}

/// The open maps of one object, by the address that each returned.
#[derive(Default)]
pub(super) struct Mappings {
    open: BTreeMap<usize, Vec<OpenMap>>,
    count: usize,
}

impl Mappings {
    fn add(&mut self, address: usize, map: OpenMap) {
        self.open.entry(address).or_default().push(map);
        self.count += 1;
    }

    /// Removes the latest map at this address, since applications close maps in nested order.
    fn remove(&mut self, address: usize) -> Option<OpenMap> {
        let at_address = self.open.get_mut(&address)?;
        let map = at_address.pop()?;
        if at_address.is_empty() {
            self.open.remove(&address);
        }
        self.count -= 1;
        Some(map)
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
        let layout = region.layout;
        let address = self.backing.host_view()?.address() + layout.offset;
        let starts_afresh = self.backing.open_map();
        if let Err(error) = enqueue(Mapping { region, extent, access, starts_afresh }) {
            self.backing.close_map();
            return Err(error);
        }
        self.mappings.lock().add(address, OpenMap { layout, extent, access });
        Ok(address)
    }

    /// Closes the map that returned this address, if `enqueue` succeeds.
    pub fn unmap(
        self: &Arc<Self>,
        address: usize,
        enqueue: impl FnOnce(Mapping) -> Result<()>,
    ) -> Result<()> {
        let Some(map) = self.mappings.lock().remove(address) else {
            refuse!(CL_INVALID_VALUE, "{address:#x} is not an open map of this memory object");
        };
        let OpenMap { layout, extent, access } = map;
        let region = Region { owner: Owner::Object(self.clone()), layout };
        let outcome = enqueue(Mapping { region, extent, access, starts_afresh: false });
        match outcome {
            Ok(()) => self.backing.close_map(),
            Err(_) => self.mappings.lock().add(address, map),
        }
        outcome
    }

    pub fn map_count(&self) -> usize {
        self.mappings.lock().count
    }

    /// For an object that is destroyed while it is mapped. Its backing may live on.
    pub(super) fn close_all_maps(&mut self) {
        for _ in 0..self.mappings.get_mut().count {
            self.backing.close_map();
        }
    }
}
