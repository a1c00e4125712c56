//! Reads and writes: bytes that move between host memory and a backing.
//!
//! | The transfer | Goes |
//! |---|---|
//! | The backing is in host memory | By the CPU |
//! | Small | In one packet, through the ring's arena |
//! | Short rows with gaps | Through the arena too, piece by piece, or by a kernel on locked pages |
//! | Linear | As a DMA copy that waits for its predecessors' signals |
//! | Any other | By DMA copies that a host job starts and waits for |

use ochre_hsa::HostSpan;

use super::dma::DmaTransfer;
use super::{ARENA_SIZE, Command, JobThread, Label, Packets, PieceRunner, Work};
use crate::device::Gpu;
use crate::error::Result;
use crate::memory::blit::{BlitKernels, Source};
use crate::memory::{
    ContextDevice, Extent, Layout, MOST_LOCKED, Owner, Pin, Region, Use, WORTH_LOCKING, Writer,
};

/// Up to this size, going through the ring is quicker than a thread and the DMA engine.
const MOST_STAGED: usize = 16 << 10;
/// Copies within host memory up to this size take less time than waking a thread would.
pub(super) const MOST_ON_ANY_THREAD: usize = 64 << 10;
/// Rows this long get a DMA copy each.
const SHORTEST_DMA_ROW: usize = 64 << 10;
/// Several pieces of this size fit in an arena.
const PIECE_SIZE: usize = ARENA_SIZE / 8;

#[derive(Clone)]
pub(super) enum HostMemory {
    Application(HostSpan<'static>),
    /// Where maps show the transfer's backing.
    HostView,
    /// Another backing, which is in host memory.
    Backing(Owner),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Direction {
    ToHost,
    ToDevice(Writer),
}

#[derive(Clone)]
pub(crate) struct Transfer {
    pub(super) direction: Direction,
    pub(super) host: HostMemory,
    pub(super) host_layout: Layout,
    pub(super) region: Region,
    pub(super) extent: Extent,
    /// The queue's device, and its place in the context.
    pub(super) gpu: &'static Gpu,
    pub(super) device: usize,
}

impl Command {
    pub fn read(
        device: ContextDevice<'_>,
        from: Region,
        to: (HostSpan<'static>, Layout),
        extent: Extent,
    ) -> Result<Self> {
        if let Some(svm) = in_svm(device, to)? {
            return Self::copy_unless_same(device, &from, &svm, extent);
        }
        Transfer::with_application(device, Direction::ToHost, from, to, extent).lower(device)
    }

    pub fn write(
        device: ContextDevice<'_>,
        from: (HostSpan<'static>, Layout),
        to: Region,
        extent: Extent,
    ) -> Result<Self> {
        if let Some(svm) = in_svm(device, from)? {
            return Self::copy_unless_same(device, &svm, &to, extent);
        }
        let direction = Direction::ToDevice(Writer::Command);
        Transfer::with_application(device, direction, to, from, extent).lower(device)
    }

    /// A buffer may be read into, or written from, the very memory that it was created to use.
    fn copy_unless_same(
        device: ContextDevice<'_>,
        from: &Region,
        to: &Region,
        extent: Extent,
    ) -> Result<Self> {
        if std::ptr::eq(from.backing(), to.backing()) && from.range(extent) == to.range(extent) {
            return Ok(Self::marker());
        }
        Self::copy(device, from, to, extent)
    }

    /// For a large linear copy between a buffer in host memory and one in VRAM. A DMA engine does
    /// that while kernels run, and a blit would keep compute units waiting for the bus.
    pub(super) fn copy_across_bus(
        device: ContextDevice<'_>,
        from: &Region,
        to: &Region,
        extent: Extent,
    ) -> Option<Self> {
        let is_on_host = |region: &Region| region.backing().host_span(device.index).is_some();
        let (direction, on_host, in_vram, host_use) = match (is_on_host(from), is_on_host(to)) {
            _ if extent.bytes() <= MOST_STAGED => return None,
            (true, false) => {
                (Direction::ToDevice(Writer::Command), from, to, Use::reading(from, extent))
            }
            (false, true) => {
                (Direction::ToHost, to, from, Use::writing(to, extent, Writer::Command))
            }
            _ => return None,
        };
        let transfer = Transfer {
            direction,
            host: HostMemory::Backing(on_host.owner.clone()),
            host_layout: on_host.layout,
            region: in_vram.clone(),
            extent,
            gpu: device.gpu,
            device: device.index,
        };
        if !transfer.joined_extent().is_linear() {
            return None;
        }
        let mut command = transfer.into_dma(false);
        command.label = Label::Bytes("copy", extent.bytes());
        command.uses.push(host_use);
        Some(command)
    }
}

/// The application's rows as a region, if they are in SVM or USM whose bytes are in VRAM at
/// present. SYCL copies between its buffers and device allocations in this way.
fn in_svm(
    device: ContextDevice<'_>,
    (bytes, layout): (HostSpan<'_>, Layout),
) -> Result<Option<Region>> {
    let start = device.context.region_in_vram(bytes)?;
    let is_reachable = |start: &Region| start.backing().is_reachable(device.index, device.gpu);
    ensure!(
        start.as_ref().is_none_or(is_reachable),
        CL_INVALID_VALUE,
        "{:#x} is in another device's allocation",
        bytes.address()
    );
    Ok(start.map(|start| {
        start.with_layout(Layout { offset: start.layout.offset + layout.offset, ..layout })
    }))
}

impl Transfer {
    fn with_application(
        device: ContextDevice<'_>,
        direction: Direction,
        region: Region,
        (bytes, host_layout): (HostSpan<'static>, Layout),
        extent: Extent,
    ) -> Self {
        let (host, gpu) = (HostMemory::Application(bytes), device.gpu);
        Self { direction, host, host_layout, region, extent, gpu, device: device.index }
    }

    pub(super) fn lower(self, device: ContextDevice<'_>) -> Result<Command> {
        if self.extent.bytes() == 0 {
            return Ok(Command::marker());
        }
        self.region.backing().allocate_on(self.device)?;
        // Staging takes a write's bytes when it is submitted, and delivers a read's when it is
        // retired. If kernels can reach those bytes, that may be too early, or too late for the
        // next.
        let is_in_svm = device.context.allocation_at(self.host_bytes()?.address()).is_some();
        let ends_on_host = self.is_read() && (is_in_svm || device.gpu.properties.is_apu);
        let (size, may_stage) = (self.extent.bytes(), self.is_read() || !is_in_svm);
        if self.can_use_ring() && size <= MOST_STAGED && may_stage {
            let kernels = BlitKernels::of(self.gpu)?;
            return Ok(Command { ends_on_host, ..self.into_staged(kernels) });
        }
        if self.can_use_ring() && self.joined_extent().is_linear() {
            let is_pinned = Pin::existing(self.gpu, self.linear_host_bytes()?).is_some();
            if is_pinned || size <= MOST_LOCKED {
                return Ok(self.into_dma(may_stage && !is_pinned && size < WORTH_LOCKING));
            }
        }
        let is_quick = self.is_within_host() && self.extent.bytes() <= MOST_ON_ANY_THREAD;
        let thread = if is_quick { JobThread::Any } else { JobThread::Transfer };
        let (label, used) = (self.label(), self.as_use());
        let mut command = Command::on_host(label, thread, move |ring| self.run(ring));
        command.uses.push(used);
        Ok(command)
    }

    fn into_staged(self, kernels: &'static BlitKernels) -> Command {
        let (label, used) = (self.label(), self.as_use());
        let work = Work::Packets(Packets::Staged(kernels, Box::new(self)));
        Command { uses: smallvec::smallvec![used], ..Command::new(label, work) }
    }

    fn into_dma(self, is_staged: bool) -> Command {
        let (label, used, ends_on_host) =
            (self.label(), self.as_use(), is_staged && self.is_read());
        let work = Work::Dma(Box::new(DmaTransfer { transfer: self, is_staged }));
        Command { uses: smallvec::smallvec![used], work, ends_on_host, label }
    }

    /// Its extent, with the rows that touch on both sides joined.
    fn joined_extent(&self) -> Extent {
        self.extent.simplify([self.host_layout, self.region.layout]).0
    }

    /// The host's end of a transfer that is linear.
    pub(super) fn linear_host_bytes(&self) -> Result<HostSpan<'_>> {
        Ok(self.host_bytes()?.part(self.host_layout.offset, self.extent.bytes()))
    }

    fn label(&self) -> Label {
        Label::Bytes(if self.is_read() { "read" } else { "write" }, self.extent.bytes())
    }

    fn as_use(&self) -> Use {
        match self.direction {
            Direction::ToHost => Use::reading(&self.region, self.extent),
            Direction::ToDevice(writer) => Use::writing(&self.region, self.extent, writer),
        }
    }

    pub(super) fn is_read(&self) -> bool {
        self.direction == Direction::ToHost
    }

    fn is_within_host(&self) -> bool {
        self.region.backing().host_span(self.device).is_some()
    }

    fn can_use_ring(&self) -> bool {
        !self.is_within_host() && self.region.backing().is_reachable(self.device, self.gpu)
    }

    fn host_bytes(&self) -> Result<HostSpan<'_>> {
        match &self.host {
            HostMemory::Application(bytes) => Ok(*bytes),
            HostMemory::Backing(owner) => {
                Ok(owner.backing().host_span(self.device).expect("it was made for host memory"))
            }
            HostMemory::HostView => self.region.backing().host_view(),
        }
    }

    /// Packs a write's rows into `staging`. Returns where the kernel is to copy to, and from.
    pub(super) fn stage(&self, staging: HostSpan<'_>) -> Result<(Layout, Layout)> {
        let staged = Layout::packed(staging.address(), self.extent);
        let on_device = self.region.on_device(self.device);
        if self.is_read() {
            return Ok((staged, on_device));
        }
        for (offset, row) in self.packed_rows()? {
            staging.part(offset, row.len()).copy_from(row);
        }
        Ok((on_device, staged))
    }

    /// Gives the host the rows that a read's kernel packed into `staging`.
    pub(super) fn unstage(&self, staging: HostSpan<'_>) -> Result<()> {
        for (offset, row) in self.packed_rows()? {
            row.copy_from(staging.part(offset, row.len()));
        }
        Ok(())
    }

    /// Each of the host's rows, with its offset when they are packed.
    fn packed_rows(&self) -> Result<impl Iterator<Item = (usize, HostSpan<'_>)>> {
        let packed = Layout::packed(0, self.extent);
        Ok(packed.pair_rows(self.host_bytes()?, self.host_layout, self.extent))
    }

    /// Moves the bytes now, and waits for that.
    pub(super) fn run(&self, ring: &dyn PieceRunner) -> Result<()> {
        let Self { region, host_layout, extent, device, .. } = self;
        let _writing = match &self.host {
            HostMemory::Backing(owner) if self.is_read() => {
                Some(owner.backing().begin_outside_write())
            }
            _ => None,
        };
        let joined = self.joined_extent();
        let has_short_rows = !joined.is_linear() && joined.row_bytes < SHORTEST_DMA_ROW;
        let suits_ring = extent.bytes() <= MOST_STAGED;
        if self.can_use_ring() && has_short_rows {
            return self.pieces(MOST_LOCKED).try_for_each(|piece| piece.run_as_kernel(ring));
        }
        if self.can_use_ring() && (suits_ring || ring.is_engine_held_up(self.is_read())) {
            return self.run_through_arena(ring);
        }
        let (backing, host) = (region.backing(), self.host_bytes()?);
        if self.is_read() {
            backing.read_rows(*device, region.layout, host, *host_layout, *extent)
        } else {
            backing.write_rows(*device, region.layout, host, *host_layout, *extent)
        }
    }

    fn run_through_arena(&self, ring: &dyn PieceRunner) -> Result<()> {
        let kernels = BlitKernels::of(self.gpu)?;
        ring.run(&mut self.pieces(PIECE_SIZE).map(|piece| piece.into_staged(kernels)))
    }

    /// Lets one kernel move all the rows, if the host's pages are worth locking. An image whose
    /// rows are padded goes this way.
    fn run_as_kernel(&self, ring: &dyn PieceRunner) -> Result<()> {
        let (bytes, span) = (self.extent.bytes(), self.host_layout.span(self.extent)?);
        let host = self.host_bytes()?.part(self.host_layout.offset, span);
        let is_worth_it = bytes >= WORTH_LOCKING && span <= 2 * bytes;
        let Some(pin) = is_worth_it.then(|| Pin::new(&[self.gpu], host)).flatten() else {
            return self.run_through_arena(ring);
        };
        let on_host = Layout { offset: pin.address as usize, ..self.host_layout };
        let on_device = self.region.on_device(self.device);
        let (to, from) = if self.is_read() { (on_host, on_device) } else { (on_device, on_host) };
        // The GPU may have cached what those pages held before, so the kernel must acquire.
        drop(self.region.backing().begin_outside_write());
        let packets = Packets::blit(self.gpu, to, Source::Memory(from), self.extent)?;
        let mut command = Command::new(self.label(), Work::Packets(packets));
        command.uses.push(self.as_use());
        ring.run(&mut std::iter::once(command))
    }

    /// Cuts it into transfers of at most this many bytes.
    fn pieces(&self, size: usize) -> impl Iterator<Item = Transfer> {
        let row_bytes = self.extent.row_bytes.min(size);
        let rows = (size / row_bytes).max(1);
        let most = Extent { row_bytes, rows, slices: (rows / self.extent.rows).max(1) };
        self.extent.pieces(most).map(|(position, extent)| Self {
            host_layout: self.host_layout.at(position),
            region: self.region.with_layout(self.region.layout.at(position)),
            extent,
            ..self.clone()
        })
    }
}
