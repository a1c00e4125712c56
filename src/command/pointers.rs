//! Copies, fills and frees of SVM and USM, whose ends are pointers of any kind.

use std::sync::Arc;

use ochre_hsa::HostSpan;

use super::transfer::MOST_ON_ANY_THREAD;
use super::{Command, JobThread, Label};
use crate::error::Result;
use crate::memory::{Context, ContextDevice, Extent, Layout, Pattern, Region};

fn is_reachable(region: &Region, device: ContextDevice<'_>) -> bool {
    region.backing().is_reachable(device.index, device.gpu)
}

impl Command {
    /// A span is touched only if it proves to be host memory.
    pub fn copy_pointers(
        device: ContextDevice<'_>,
        from: HostSpan<'static>,
        to: HostSpan<'static>,
    ) -> Result<Self> {
        let (size, extent) = (to.len(), Extent::linear(to.len()));
        let ends = (device.context.region_in_vram(from)?, device.context.region_in_vram(to)?);
        let overlap = to.address().abs_diff(from.address()) < size;
        ensure!(!overlap, CL_MEM_COPY_OVERLAP, "the source and the destination overlap");
        match ends {
            (None, None) => Ok(Self::by_cpu("copy", size, move || to.copy_from(from))),
            (None, Some(to)) => Self::write(device, (from, Layout::linear(0)), to, extent),
            (Some(from), None) => Self::read(device, from, (to, Layout::linear(0)), extent),
            (Some(from), Some(to)) if is_reachable(&from, device) && is_reachable(&to, device) => {
                Self::copy(device, &from, &to, extent)
            }
            (Some(from), Some(to)) => {
                let index = device.index;
                Ok(Self::on_host(Label::Bytes("copy", size), JobThread::Transfer, move |_| {
                    let (target, source) = ((index, to.layout.offset), (index, from.range(extent)));
                    to.backing().relay(target, from.backing(), source)
                }))
            }
        }
    }

    pub fn fill_pointer(
        device: ContextDevice<'_>,
        to: HostSpan<'static>,
        pattern: Pattern,
    ) -> Result<Self> {
        let Some(region) = device.context.region_in_vram(to)? else {
            return Ok(Self::by_cpu("fill", to.len(), move || pattern.fill(to)));
        };
        let is_own = is_reachable(&region, device);
        ensure!(is_own, CL_INVALID_VALUE, "the allocation is another device's");
        Self::fill(device, &region, Extent::linear(to.len()), &pattern)
    }

    fn by_cpu(verb: &'static str, size: usize, work: impl Fn() + Send + Sync + 'static) -> Self {
        let thread = if size <= MOST_ON_ANY_THREAD { JobThread::Any } else { JobThread::Transfer };
        Self::on_host(Label::Bytes(verb, size), thread, move |_| {
            work();
            Ok(())
        })
    }

    /// An address that is no allocation by then is reported to the context's error callback.
    pub fn free_pointers(context: &Arc<Context>, addresses: Vec<usize>) -> Self {
        let context = context.clone();
        Self::on_host(Label::Order("free"), JobThread::Any, move |_| {
            for &address in addresses.iter().filter(|address| **address != 0) {
                if let Err(error) = context.free_pointer(address) {
                    context.report_later(format!("clEnqueueSVMFree: {error}"));
                }
            }
            Ok(())
        })
    }
}
