//! Maps and unmaps. The host gets the bytes in place where it can reach them, and otherwise a copy.

use super::transfer::{Direction, HostMemory, Transfer};
use super::{Command, JobThread, Label, Work};
use crate::error::Result;
use crate::memory::{ContextDevice, MapAccess, Mapping, Use, Writer};

impl Command {
    /// Hands memory to the host without moving it.
    pub fn map_in_place() -> Self {
        Self { ends_on_host: true, ..Self::new(Label::Order("map"), Work::None) }
    }

    /// Takes back SVM in host memory. Kernels always acquire that, so nothing need be recorded.
    pub fn unmap_svm() -> Self {
        Self::new(Label::Order("unmap"), Work::None)
    }

    pub fn map(device: ContextDevice<'_>, mapping: Mapping) -> Result<Self> {
        if mapping.region.backing().maps_in_place() {
            return Ok(Self::map_in_place());
        }
        mapping.region.backing().pin_host_view(device.context.gpus(), mapping.extent.bytes())?;
        let needs_content = mapping.access != MapAccess::Overwrite;
        let mut label = Label::Order("map");
        if needs_content {
            mapping.region.backing().allocate_on(device.index)?;
            label = Label::Bytes("read", mapping.extent.bytes());
        }
        let whole = host_view_transfer(device, &mapping, Direction::ToHost);
        // What must be copied is known only when the commands before the map have run. So the job
        // fetches for itself, and the command declares no use.
        Ok(Self::on_host(label, JobThread::Transfer, move |ring| {
            let backing = mapping.region.backing();
            backing.refresh_host_view(&mapping, |layout, extent| {
                if !needs_content {
                    return Ok(());
                }
                let region = mapping.region.with_layout(layout);
                backing.fetch(whole.device, region.range(extent))?;
                Transfer { host_layout: layout, region, extent, ..whole.clone() }.run(ring)
            })
        }))
    }

    /// Publishes what the host wrote through the map.
    pub fn unmap(device: ContextDevice<'_>, mapping: Mapping) -> Result<Self> {
        let Mapping { region, extent, access, .. } = &mapping;
        let mut command = Self::new(Label::Order("unmap"), Work::None);
        if *access == MapAccess::Read {
            return Ok(command);
        }
        if region.backing().maps_in_place() {
            command.uses.push(Use::writing(region, *extent, Writer::Map));
            return Ok(command);
        }
        host_view_transfer(device, &mapping, Direction::ToDevice(Writer::Map)).lower(device)
    }
}

fn host_view_transfer(
    device: ContextDevice<'_>,
    mapping: &Mapping,
    direction: Direction,
) -> Transfer {
    Transfer {
        direction,
        host: HostMemory::HostView,
        host_layout: mapping.region.layout,
        region: mapping.region.clone(),
        extent: mapping.extent,
        gpu: device.gpu,
        device: device.index,
    }
}
