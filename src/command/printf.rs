//! The buffer in which one launch collects its `printf` records.

use std::sync::Arc;

use ochre_compiler_interface::printf::Header;
use ochre_hsa::{Allocation, HostSpan};

use crate::device::{Lease, Placement, Spares};
use crate::error::Result;
use crate::limits::PRINTF_BUFFER_SIZE;
use crate::memory::Context;
use crate::process;
use crate::program::KernelCode;

pub(crate) struct PrintfBuffer {
    memory: Lease<Allocation>,
    code: Arc<KernelCode>,
}

impl PrintfBuffer {
    pub(super) fn new(code: &Arc<KernelCode>) -> Result<Self> {
        static SPARE_BUFFERS: Spares<Allocation> = Spares::new();
        // The memory is cached, because the kernel reserves its records with an atomic operation
        // that PCIe may not carry.
        let allocate = || code.gpu.allocate_whole(Placement::HostCached, PRINTF_BUFFER_SIZE);
        let buffer = Self { memory: SPARE_BUFFERS.lease(code.gpu, allocate)?, code: code.clone() };
        buffer.bytes().write(0, bytemuck::bytes_of(&Header::new(PRINTF_BUFFER_SIZE)));
        Ok(buffer)
    }

    fn bytes(&self) -> HostSpan<'_> {
        self.memory.host_span().expect("a printf buffer is in host memory")
    }

    pub(super) fn address(&self) -> u64 {
        self.memory.address()
    }

    pub(super) fn print(&self, context: &Arc<Context>) {
        let mut header = Header::new(PRINTF_BUFFER_SIZE);
        self.bytes().read(0, bytemuck::bytes_of_mut(&mut header));
        if header.used > 0 {
            let end = (size_of::<Header>() + header.used as usize).min(PRINTF_BUFFER_SIZE);
            process::print(&self.code.loaded.formats.render(&self.bytes().part(0, end).to_vec()));
        }
        if header.overflowed() {
            let message = format!(
                "`{}` filled its {PRINTF_BUFFER_SIZE}-byte printf buffer, so some output is missing",
                self.code.metadata.name
            );
            tracing::error!("{message}");
            context.report_later(message);
        }
    }
}
