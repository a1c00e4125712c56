//! Turns a command into dispatches, and does its host step when they have run.

use ochre_compiler_interface::printf;
use ochre_hsa::{Allocation, Apertures, Dispatch, HostSpan};
use smallvec::SmallVec;

use super::Command;
use super::arena::Arena;
use super::blit::Source;
use crate::device::Placement;
use crate::kernel::Surroundings;
use crate::memory::copy_rows;
use crate::{Gpu, Launch, Layout, Place, Queue, Result, limits, process};

/// Why a command got no packets.
pub(super) enum Refusal {
    /// It can try again when earlier commands have retired.
    NoRoom,
    Failed(crate::Error),
}

impl From<crate::Error> for Refusal {
    fn from(error: crate::Error) -> Self {
        Self::Failed(error)
    }
}

/// What the GPU leaves for the host to pick up.
#[derive(Default)]
pub(super) enum Output<'a> {
    #[default]
    None,
    /// The packed rows of a read.
    Rows(HostSpan<'a>),
    Printf(PrintfBuffer),
}

#[derive(Default)]
pub(super) struct Encoded<'a> {
    /// None for a command that only takes its place in the order.
    pub dispatches: SmallVec<[Dispatch; 1]>,
    /// Whether they read host memory besides their kernarg segments.
    pub reads_host_memory: bool,
    pub output: Output<'a>,
}

pub(super) struct Encoder<'a> {
    pub arena: Arena<'a>,
    pub apertures: Apertures,
    /// A kernarg segment is put together here, and then copied in one piece.
    scratch: Vec<u8>,
}

impl<'a> Encoder<'a> {
    pub fn new(kernargs: &'a Allocation, apertures: Apertures) -> Self {
        Self { arena: Arena::new(kernargs), apertures, scratch: Vec::new() }
    }

    /// After a refusal, the caller takes back what was taken from the arena.
    pub fn encode(
        &mut self,
        command: &Command,
        queue: &Queue,
    ) -> std::result::Result<Encoded<'a>, Refusal> {
        let on_gpu = |place: &Place| Layout {
            offset: place.memory.storage.address(queue.device) as usize + place.layout.offset,
            ..place.layout
        };
        // AMD's own driver acquires at system scope before every dispatch on gfx12.0.
        let always =
            matches!(queue.gpu.version, [12, 0, _]) || queue.context.pointers.shares_host_memory();
        let mut encoded = Encoded { reads_host_memory: always, ..Encoded::default() };
        let (to, source, extent) = match command {
            Command::Launch(launch) => return self.encode_launch(launch, queue.gpu, encoded),
            Command::Copy { from, to, extent } => {
                (on_gpu(to), Source::Memory(on_gpu(from)), *extent)
            }
            Command::Fill { to, extent, pattern } => {
                (on_gpu(to), Source::Pattern(pattern), *extent)
            }
            Command::Read { from, extent, .. } => {
                let rows = self.take(extent.bytes(), 1)?;
                encoded.output = Output::Rows(rows);
                (Layout::packed(rows.address(), *extent), Source::Memory(on_gpu(from)), *extent)
            }
            Command::Write { from, to, extent } => {
                let (rows, (bytes, layout)) = (self.take(extent.bytes(), 1)?, from.resolve(to)?);
                copy_rows(rows, Layout::packed(0, *extent), bytes, layout, *extent);
                encoded.reads_host_memory = true;
                (on_gpu(to), Source::Memory(Layout::packed(rows.address(), *extent)), *extent)
            }
            Command::Replay(replay) => {
                encoded.dispatches.extend_from_slice(&replay.dispatches);
                encoded.reads_host_memory |= replay.reads_host_memory;
                return Ok(encoded);
            }
            _ => return Ok(encoded),
        };
        for (dispatch, kernargs) in queue.gpu.blit()?.dispatches(to, source, extent) {
            let segment = self.take(size_of_val(&kernargs), 1)?;
            segment.write(0, bytemuck::bytes_of(&kernargs));
            encoded
                .dispatches
                .push(Dispatch { kernarg_address: segment.address() as u64, ..dispatch });
        }
        Ok(encoded)
    }

    fn encode_launch(
        &mut self,
        launch: &Launch,
        gpu: &'static Gpu,
        mut encoded: Encoded<'a>,
    ) -> std::result::Result<Encoded<'a>, Refusal> {
        let (size, alignment) = launch.kernarg_layout();
        let segment = self.take(size, alignment)?;
        let mut surroundings = Surroundings {
            kernarg_address: segment.address() as u64,
            printf_buffer: 0,
            apertures: self.apertures,
        };
        if launch.prints() {
            let buffer = PrintfBuffer::new(gpu)?;
            surroundings.printf_buffer = buffer.bytes().address() as u64;
            encoded.output = Output::Printf(buffer);
        }
        encoded.reads_host_memory |= launch.prints() || launch.has_images();
        self.scratch.clear();
        self.scratch.resize(size, 0);
        encoded.dispatches.push(launch.encode(&mut self.scratch, &surroundings));
        segment.write(0, &self.scratch);
        Ok(encoded)
    }

    fn take(
        &mut self,
        size: usize,
        alignment: usize,
    ) -> std::result::Result<HostSpan<'a>, Refusal> {
        self.arena.take(size, alignment).ok_or(Refusal::NoRoom)
    }
}

impl Output<'_> {
    /// The command's packets have completed.
    pub fn deliver(self, command: &Command, queue: &Queue) -> Result<()> {
        match (self, command) {
            (Self::Rows(rows), Command::Read { from, to, extent }) => {
                let (bytes, layout) = to.resolve(from)?;
                copy_rows(bytes, layout, rows, Layout::packed(0, *extent), *extent);
            }
            (Self::Printf(buffer), Command::Launch(launch)) => buffer.print(launch, queue),
            _ => {}
        }
        Ok(())
    }
}

/// One launch's `printf` records. It returns to the device's pool when dropped.
pub(super) struct PrintfBuffer {
    gpu: &'static Gpu,
    memory: Option<Allocation>,
}

impl PrintfBuffer {
    fn new(gpu: &'static Gpu) -> Result<Self> {
        let spare = gpu.spare_printf_buffers.lock().pop();
        // Cached memory, because the kernel reserves its records with an atomic that PCIe may not
        // carry.
        let memory = spare.map_or_else(
            || gpu.try_allocate(Placement::HostCached, limits::PRINTF_BUFFER_SIZE),
            Ok,
        )?;
        let buffer = Self { gpu, memory: Some(memory) };
        buffer
            .bytes()
            .write(0, bytemuck::bytes_of(&printf::Header::new(limits::PRINTF_BUFFER_SIZE)));
        Ok(buffer)
    }

    fn bytes(&self) -> HostSpan<'_> {
        self.memory
            .as_ref()
            .and_then(Allocation::host_span)
            .expect("a printf buffer is host memory until it is dropped")
    }

    fn print(&self, launch: &Launch, queue: &Queue) {
        let mut header = printf::Header::new(limits::PRINTF_BUFFER_SIZE);
        self.bytes().read(0, bytemuck::bytes_of_mut(&mut header));
        if header.used > 0 {
            let end = (size_of_val(&header) + header.used as usize).min(limits::PRINTF_BUFFER_SIZE);
            process::print(&launch.render_printf(&self.bytes().part(0, end).to_vec()));
        }
        if header.overflowed() {
            let (name, size) = (&launch.code().metadata.name, limits::PRINTF_BUFFER_SIZE);
            let message =
                format!("`{name}` filled its {size}-byte printf buffer, so some output is missing");
            tracing::error!("{message}");
            queue.context.report_later(message);
        }
    }
}

impl Drop for PrintfBuffer {
    fn drop(&mut self) {
        self.gpu.spare_printf_buffers.lock().extend(self.memory.take());
    }
}
