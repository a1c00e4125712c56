//! The KFD front: version 1.11 of AMD's kernel driver, emulated in user space for an unmodified
//! ROCr.
//!
//! `libochre_kfd.so` brings a process's calls here. As in the kernel, a failure is returned as a
//! negated error number.

mod events;
mod files;
mod host_ranges;
mod ioctl;
mod memory;
mod poller;
mod queues;
mod sdma;
mod topology;

use std::ffi::{CStr, c_char, c_int, c_void};
use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{LazyLock, OnceLock};
use std::{process, ptr};

use ochre_shader::MemoryFault;

use crate::device::{Board, Driver, Gpu, scheduler};
use crate::settings::Settings;

/// An `errno` value.
type Errno = c_int;
type KfdResult<T = ()> = Result<T, Errno>;

static SETTINGS: LazyLock<Settings> = LazyLock::new(|| match Settings::for_kfd_front() {
    Ok(settings) => settings,
    Err(why) => {
        crate::report(why);
        Settings::default()
    }
});

/// What the driver keeps for a process, from its first request on.
struct Kfd {
    process: u32,
    gpus: Vec<&'static Gpu>,
    /// The file behind the device nodes.
    file: File,
    memory: memory::BufferObjects,
    host_ranges: host_ranges::HostRanges,
    events: events::Events,
    queues: queues::Queues,
    poller: poller::Poller,
}

static KFD: OnceLock<KfdResult<Kfd>> = OnceLock::new();

impl Kfd {
    /// A forked child has none of the GPU's threads, and so cannot use it.
    fn get() -> KfdResult<&'static Self> {
        let kfd = KFD.get_or_init(Self::new).as_ref().map_err(|errno| *errno)?;
        if kfd.process == process::id() { Ok(kfd) } else { Err(libc::ENODEV) }
    }

    fn new() -> KfdResult<Self> {
        let gpus: Vec<_> =
            SETTINGS.boards.iter().map(|&board| Gpu::new(board, &Front, &SETTINGS, None)).collect();
        // ROCr's own kernels use wave64 on every GPU. Their decoders are set up in the background,
        // while ROCr is still starting.
        let to_warm_up = gpus.clone();
        scheduler::spawn("decoders", move || {
            for gpu in to_warm_up {
                gpu.core.warm_up(64);
            }
        });

        Ok(Self {
            process: process::id(),
            gpus,
            file: files::device_file()?,
            memory: memory::BufferObjects::default(),
            host_ranges: host_ranges::HostRanges::default(),
            events: events::Events::default(),
            queues: queues::Queues::default(),
            poller: poller::Poller::default(),
        })
    }

    fn gpu(&self, gpu_id: u32) -> KfdResult<&'static Gpu> {
        self.gpus.iter().copied().find(|gpu| gpu.board.gpu_id() == gpu_id).ok_or(libc::EINVAL)
    }
}

/// The driver's state, for callers that hold one of its objects, which proves that it has started.
fn kfd() -> &'static Kfd {
    KFD.get().and_then(|kfd| kfd.as_ref().ok()).expect("the driver has started")
}

struct Front;

impl Driver for Front {
    fn interrupt(&self, event_id: u32) {
        // Hardware raises the interrupt whether or not the event still exists.
        let _ = kfd().events.set(event_id);
        kfd().poller.wake();
    }

    fn kernel_interrupt(&self, event_id: u32) {
        kfd().events.set_by_low_byte(event_id as u8);
        kfd().poller.wake();
    }

    fn memory_fault(&self, gpu: &'static Gpu, fault: MemoryFault) {
        kfd().events.memory_fault(gpu, fault);
    }

    fn was_reset(&self, gpu: &'static Gpu) {
        kfd().events.was_reset(gpu);
    }

    fn describe(&self, gpu: &Gpu, address: u64) -> Option<String> {
        kfd().memory.describe(gpu, address)
    }
}

fn at_boundary(function: impl FnOnce() -> KfdResult<c_int>) -> c_int {
    catch_unwind(AssertUnwindSafe(function))
        .unwrap_or(Err(libc::EIO))
        .unwrap_or_else(|errno| -errno)
}

fn board(index: c_int) -> KfdResult<&'static Board> {
    SETTINGS.boards.get(index as usize).ok_or(libc::ENODEV)
}

/// Opens one of the driver's files. With `O_DIRECTORY`, the result is a file that lists the
/// directory's names, one on each line.
///
/// # Safety
/// `path` must be a C string.
#[unsafe(no_mangle)]
unsafe extern "C" fn ochre_kfd_open(path: *const c_char, flags: c_int) -> c_int {
    // SAFETY: `path` is a C string.
    at_boundary(|| files::open(&unsafe { CStr::from_ptr(path) }.to_string_lossy(), flags))
}

/// # Safety
/// The argument, and the arrays that it points to, must be what the request says.
#[unsafe(no_mangle)]
unsafe extern "C" fn ochre_kfd_ioctl(request: u32, argument: *mut c_void) -> c_int {
    // SAFETY: the argument and its arrays are what the request says.
    at_boundary(|| unsafe { ioctl::perform(Kfd::get()?, request, argument) }.map(|()| 0))
}

/// # Safety
/// The argument, and the memory that it points to, must be what the request says.
#[unsafe(no_mangle)]
unsafe extern "C" fn ochre_kfd_render_ioctl(
    index: c_int,
    request: u32,
    argument: *mut c_void,
) -> c_int {
    at_boundary(|| {
        // SAFETY: the argument and its memory are what the request says.
        unsafe { ioctl::perform_on_render_node(board(index)?, request, argument) }.map(|()| 0)
    })
}

/// The index of the GPU whose render node this is.
#[unsafe(no_mangle)]
extern "C" fn ochre_kfd_gpu_of(descriptor: c_int) -> c_int {
    at_boundary(|| files::gpu_of(descriptor))
}

#[unsafe(no_mangle)]
extern "C" fn ochre_kfd_open_gpu(index: c_int) -> c_int {
    at_boundary(|| files::open_render_node(board(index)?))
}

#[unsafe(no_mangle)]
extern "C" fn ochre_kfd_gpu_name(index: c_int) -> *const c_char {
    static NAMES: LazyLock<Vec<String>> =
        LazyLock::new(|| SETTINGS.boards.iter().map(|board| board.product_name() + "\0").collect());
    NAMES.get(index as usize).map_or(ptr::null(), |name| name.as_ptr().cast())
}

/// # Safety
/// `info` must be valid to write, and point to libdrm's `amdgpu_gpu_info`.
#[unsafe(no_mangle)]
unsafe extern "C" fn ochre_kfd_gpu_info(index: c_int, info: *mut topology::DrmInfo) -> c_int {
    at_boundary(|| {
        let board = board(index)?;
        // SAFETY: `info` points to an `amdgpu_gpu_info`, which starts with a `DrmInfo`.
        unsafe { info.write(topology::drm_info(board)) };
        Ok(0)
    })
}
