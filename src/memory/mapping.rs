//! Mapping: the host gets the bytes in place where it can reach them, and a copy where it cannot.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Extent, Layout, Memory, Place};
use crate::{Command, HostPlace, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MapAccess {
    Read,
    ReadWrite,
    /// The old content is not needed.
    Overwrite,
}

#[derive(Clone, Copy)]
struct Mapping {
    layout: Layout,
    extent: Extent,
    access: MapAccess,
}

/// The open maps of one object, by the address that each returned.
#[derive(Default)]
pub(super) struct Mappings {
    open: BTreeMap<usize, Vec<Mapping>>,
    count: usize,
}

impl Mappings {
    fn add(&mut self, address: usize, mapping: Mapping) {
        self.open.entry(address).or_default().push(mapping);
        self.count += 1;
    }

    fn remove(&mut self, address: usize) -> Option<Mapping> {
        let at_address = self.open.get_mut(&address)?;
        let mapping = at_address.pop()?;
        if at_address.is_empty() {
            self.open.remove(&address);
        }
        self.count -= 1;
        Some(mapping)
    }
}

impl Place {
    /// Opens a map, has `enqueue` enqueue the command that fills it, and returns its address.
    pub fn map(
        self,
        extent: Extent,
        access: MapAccess,
        enqueue: impl FnOnce(Command) -> Result<()>,
    ) -> Result<usize> {
        let (memory, layout) = (self.memory.clone(), self.layout);
        let address = memory.storage.host_view()?.address() + layout.offset;
        enqueue(match access {
            _ if memory.storage.maps_in_place() => Command::Map,
            MapAccess::Overwrite => Command::Map,
            MapAccess::Read | MapAccess::ReadWrite => {
                Command::Read { from: self, to: HostPlace::Mapped, extent }
            }
        })?;
        memory.mappings.lock().add(address, Mapping { layout, extent, access });
        Ok(address)
    }
}

impl Memory {
    /// Closes a map, and has `enqueue` enqueue the command that publishes what the host wrote.
    pub fn unmap(
        self: &Arc<Self>,
        address: usize,
        enqueue: impl FnOnce(Command) -> Result<()>,
    ) -> Result<()> {
        let Some(mapping) = self.mappings.lock().remove(address) else {
            refuse!(CL_INVALID_VALUE, "{address:#x} is not an open map of this memory object");
        };
        let Mapping { layout, extent, access } = mapping;
        enqueue(match access {
            MapAccess::Read => Command::Marker,
            _ if self.storage.maps_in_place() => Command::Unmap,
            _ => Command::Write {
                from: HostPlace::Mapped,
                to: Place { memory: self.clone(), layout },
                extent,
            },
        })
        .inspect_err(|_| self.mappings.lock().add(address, mapping))
    }

    pub fn map_count(&self) -> usize {
        self.mappings.lock().count
    }
}
