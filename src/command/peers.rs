//! Copies between buffers of different contexts.

use std::sync::Arc;

use super::{Command, JobThread, Label};
use crate::error::Result;
use crate::memory::{Context, ContextDevice, Extent, Region, Writer, check_mutable};

impl Command {
    /// Each end comes with its context, and at least one of those is the queue's.
    pub fn copy_across_contexts(
        device: ContextDevice<'_>,
        (from_context, from): (Arc<Context>, Region),
        (to_context, to): (Arc<Context>, Region),
        size: usize,
    ) -> Result<Self> {
        check_mutable(to.flags())?;
        let extent = Extent::linear(size);
        let are_local =
            [&from_context, &to_context].map(|context| Arc::ptr_eq(context, device.context));
        match are_local {
            [true, true] => return Self::copy(device, &from, &to, extent),
            [false, false] => {
                refuse!(CL_INVALID_CONTEXT, "neither buffer is from the queue's context")
            }
            _ if size == 0 => return Ok(Self::marker()),
            _ => {}
        }
        let [from_device, to_device] =
            are_local.map(|is_local| if is_local { device.index } else { 0 });
        // Uses are always on the queue's device, so the job sees to both ends' copies itself.
        Ok(Self::on_host(Label::Bytes("copy", size), JobThread::Transfer, move |_| {
            let (source, target) = (from.backing(), to.backing());
            let from_device = source.holder_of(from.range(extent), from_device);
            let to_device = target.holder_of(to.range(extent), to_device);
            source.allocate_on(from_device)?;
            target.allocate_on(to_device)?;
            source.fetch(from_device, from.range(extent))?;
            target.note_write(to_device, to.range(extent), Writer::Command);
            target.relay((to_device, to.layout.offset), source, (from_device, from.range(extent)))
        }))
    }
}
