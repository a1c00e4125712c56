//! Buffer objects, and mapping them into GPUs.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::ptr;
use std::sync::Arc;

use ochre_shader::{AccessKind, Mapping, Route};
use parking_lot::Mutex;

use super::ioctl::Allocate;
use super::{Kfd, KfdResult, queues};
use crate::counts;
use crate::device::{Gpu, PAGE, Usage, can_pin};

const VRAM: u32 = 1;
const GTT: u32 = 1 << 1;
const USERPTR: u32 = 1 << 2;
const DOORBELL: u32 = 1 << 3;
const UNCACHED: u32 = 1 << 25;
const COHERENT: u32 = 1 << 26;
/// Marks a ring from before gfx9. Its request asks for twice the ring's size, to map it twice.
const AQL_QUEUE_MEM: u32 = 1 << 27;
const PUBLIC: u32 = 1 << 29;
const WRITABLE: u32 = 1 << 31;

/// The device file's offsets below this one are for the doorbell pages.
const FIRST_BUFFER_OFFSET: u64 = 1 << 40;

/// The emulator's own view of a range of the device file, whose memory is given back when the view
/// is dropped.
pub struct View {
    pub address: u64,
    size: u64,
}

impl View {
    pub fn new(file: &File, offset: u64, size: u64) -> KfdResult<Self> {
        let (protection, descriptor) = (libc::PROT_READ | libc::PROT_WRITE, file.as_raw_fd());
        // SAFETY: a new mapping at an address of the system's choice disturbs no other.
        match unsafe {
            libc::mmap(
                ptr::null_mut(),
                size as usize,
                protection,
                libc::MAP_SHARED,
                descriptor,
                offset as i64,
            )
        } {
            libc::MAP_FAILED => Err(libc::ENOMEM),
            address => Ok(Self { address: address as u64, size }),
        }
    }
}

impl Drop for View {
    fn drop(&mut self) {
        // SAFETY: the range is this view's, and its users hold the view.
        unsafe {
            libc::madvise(self.address as _, self.size as usize, libc::MADV_REMOVE);
            libc::munmap(self.address as _, self.size as usize);
        }
    }
}

struct BufferObject {
    /// Its route is set for each GPU that maps it.
    mapping: Mapping,
    is_fine_grained: bool,
    /// The GPU whose VRAM it takes.
    home: Option<&'static Gpu>,
}

#[derive(Default)]
pub struct BufferObjects(Mutex<Table>);

#[derive(Default)]
struct Table {
    /// A buffer's handle is its offset in the device file.
    by_handle: BTreeMap<u64, BufferObject>,
    offsets_used: u64,
    usage: Usage,
}

impl BufferObjects {
    pub fn allocate(&self, kfd: &Kfd, request: &mut Allocate) -> KfdResult {
        let (gpu, has) = (kfd.gpu(request.gpu_id)?, |flag| request.flags & flag != 0);
        let size = (request.size >> u8::from(has(AQL_QUEUE_MEM)))
            .checked_next_multiple_of(PAGE)
            .filter(|size| request.address.checked_add(*size).is_some())
            .ok_or(libc::EINVAL)?;
        if size == 0 || (has(VRAM) && has(PUBLIC) && !gpu.board.vram_is_visible()) {
            return Err(libc::EINVAL);
        }
        if has(USERPTR) && has(WRITABLE) && !can_pin(request.mmap_offset, size) {
            return Err(libc::EFAULT);
        }

        let mut table = self.0.lock();
        let handle = FIRST_BUFFER_OFFSET + table.offsets_used;
        let offset = if has(DOORBELL) { queues::doorbell_page_offset(gpu) } else { handle };
        let view = if has(USERPTR) || has(DOORBELL) {
            None
        } else {
            Some(View::new(&kfd.file, offset, size)?)
        };
        let host = match &view {
            Some(view) => view.address,
            None if has(DOORBELL) => request.address,
            None => request.mmap_offset,
        };
        let owner = view.map(|view| Arc::new(view) as _);
        let mapping = Mapping {
            address: request.address,
            size,
            host: host as *mut u8,
            writable: has(WRITABLE),
            route: Route::LOCAL,
            owner,
        };
        let home = has(VRAM).then_some(gpu);
        if !table.usage.take(home, size) {
            return Err(libc::ENOMEM);
        }
        table.offsets_used += size;
        if has(USERPTR) || has(GTT) {
            counts::page_lock(size);
        }
        let is_fine_grained = has(COHERENT) || has(UNCACHED);
        table.by_handle.insert(handle, BufferObject { mapping, is_fine_grained, home });
        (request.handle, request.mmap_offset) = (handle, offset);
        Ok(())
    }

    pub fn free(&self, kfd: &Kfd, handle: u64) -> KfdResult {
        let mut table = self.0.lock();
        let buffer = table.by_handle.remove(&handle).ok_or(libc::EINVAL)?;
        for gpu in &kfd.gpus {
            gpu.memory().unmap(buffer.mapping.address);
        }
        table.usage.give_back(buffer.home, buffer.mapping.size);
        Ok(())
    }

    pub fn set_mapped(&self, handle: u64, gpu: &Gpu, is_mapped: bool) -> KfdResult {
        let table = self.0.lock();
        let buffer = table.by_handle.get(&handle).ok_or(libc::EINVAL)?;
        if !is_mapped {
            gpu.memory().unmap(buffer.mapping.address);
            return Ok(());
        }
        if buffer.home.is_some_and(|home| {
            home.board.index != gpu.board.index && !home.board.shares_with(&gpu.board)
        }) {
            return Err(libc::EINVAL);
        }
        let route = gpu.board.route_to(buffer.home.map(|home| &home.board), buffer.is_fine_grained);
        // The buffer's addresses may have been a host range's, before the process freed those.
        // SAFETY: a view keeps its memory alive, and ROCr keeps pinned memory until it has unmapped
        // it. `allocate` has checked the range.
        unsafe { gpu.memory().map_over(Mapping { route, ..buffer.mapping.clone() }) };
        Ok(())
    }

    pub fn overlaps(&self, address: u64, size: u64) -> bool {
        let overlaps = |other: &Mapping| other.address < address + size && address < other.end();
        self.0.lock().by_handle.values().any(|buffer| overlaps(&buffer.mapping))
    }

    pub fn free_vram(&self, gpu: &Gpu) -> u64 {
        self.0.lock().usage.free(Some(gpu))
    }

    pub fn describe(&self, gpu: &Gpu, address: u64) -> Option<String> {
        let table = self.0.lock();
        let holds_address = |buffer: &BufferObject| {
            address.wrapping_sub(buffer.mapping.address) < buffer.mapping.size
        };
        if !table.by_handle.values().any(holds_address) {
            return None;
        }
        let is_mapped = gpu.memory().find(address, AccessKind::Read).is_ok();
        (!is_mapped).then(|| "this GPU has not been allowed access to that memory".into())
    }
}
