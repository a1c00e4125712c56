//! Transfers that are given to a DMA engine ahead of time, like packets to a ring.

use ochre_hsa::{Allocation, CopyEnd};
use smallvec::SmallVec;

use super::transfer::Transfer;
use super::{Command, Output, Work};
use crate::device::{Placement, Spares};
use crate::error::Result;
use crate::memory::{OutsideWrite, Pin, WORTH_LOCKING};

/// A linear transfer between host memory and VRAM.
#[derive(Clone)]
pub(crate) struct DmaTransfer {
    pub transfer: Transfer,
    /// Whether it goes through staging memory, because it is too small to be worth a lock.
    pub(super) is_staged: bool,
}

/// What a DMA engine is told to do, and what must be held until it has done that.
pub(crate) struct DmaCopy {
    pub to: CopyEnd,
    pub from: CopyEnd,
    pub size: usize,
    pub hold: CopyHold,
    pub output: Option<Output<'static>>,
}

/// It is dropped as soon as the copy has completed, before any command that follows is retired.
pub(crate) struct CopyHold {
    _pin: Option<Pin>,
    _writes: SmallVec<[OutsideWrite; 1]>,
}

impl Command {
    /// Gets the host's end of a DMA transfer ready. Returns `None` if the GPU cannot be given that
    /// memory, and the transfer must be run as a host job.
    pub(crate) fn prepare_dma(&self) -> Result<Option<DmaCopy>> {
        static SPARE_STAGING: Spares<Allocation> = Spares::new();
        let Work::Dma(dma) = &self.work else { return Ok(None) };
        let (transfer, gpu) = (&dma.transfer, dma.transfer.gpu);
        let bytes = transfer.linear_host_bytes()?;
        let (mut pin, mut staging) = (None, None);
        let address = if dma.is_staged {
            let allocate = || gpu.allocate_whole(Placement::HostCoherent, WORTH_LOCKING);
            let memory = staging.insert(SPARE_STAGING.lease(gpu, allocate)?);
            if !transfer.is_read() {
                memory.host_span().expect("staging memory is the host's").copy_from(bytes);
            }
            memory.address()
        } else {
            let Some(pinned) = Pin::new(&[gpu], bytes) else { return Ok(None) };
            pin.insert(pinned).address
        };
        let on_host = CopyEnd { address, owner: gpu.host_agent() };
        let address = transfer.region.on_device(transfer.device).offset as u64;
        let on_device = CopyEnd { address, owner: gpu.agent };
        let (to, from) =
            if transfer.is_read() { (on_host, on_device) } else { (on_device, on_host) };
        let written = self.uses.iter().filter(|used| used.writer.is_some());
        let _writes = written.map(|used| used.backing().begin_outside_write()).collect();
        let (hold, output) = (CopyHold { _pin: pin, _writes }, staging.map(Output::Staging));
        Ok(Some(DmaCopy { to, from, size: bytes.len(), hold, output }))
    }
}

impl DmaTransfer {
    /// Gives the host the bytes of a staged read.
    pub(super) fn finish(&self, staging: &Allocation) -> Result<()> {
        match staging.host_span() {
            Some(bytes) if self.transfer.is_read() => self.transfer.unstage(bytes),
            _ => Ok(()),
        }
    }
}
