//! The driver's files. All are anonymous memory files, so nothing is left on a disk.
//!
//! One sparse file stands for `/dev/kfd` and every render node. Buffers and doorbells are ranges of
//! it, so that ROCr's `mmap` calls need no interception.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::c_int;
use std::fs::File;
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{FromRawFd, IntoRawFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::process;
use std::sync::LazyLock;

use parking_lot::Mutex;

use super::{Errno, KfdResult, SETTINGS, topology};
use crate::device::Board;

/// The file is this large so that no offset in it ever has to be reused.
const DEVICE_FILE_BYTES: u64 = 1 << 62;
const TOPOLOGY_FOLDERS: [&str; 2] =
    ["/sys/class/kfd/kfd/topology", "/sys/devices/virtual/kfd/kfd/topology"];

/// The device file and the id of the process that made it. A forked child must not share its
/// parent's file.
static DEVICE_FILE: Mutex<Option<(u32, File)>> = Mutex::new(None);
/// The GPU of each descriptor that was last opened as a render node.
static RENDER_NODES: Mutex<BTreeMap<c_int, usize>> = Mutex::new(BTreeMap::new());

pub fn errno(error: io::Error) -> Errno {
    error.raw_os_error().unwrap_or(libc::EIO)
}

fn anonymous_file() -> KfdResult<File> {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` is valid to write, the name is a C string, and the descriptor is new.
    unsafe {
        // Growing a file past this limit would end the process with SIGXFSZ.
        if libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) == 0
            && limit.rlim_cur < DEVICE_FILE_BYTES
        {
            crate::report(
                "the emulated kernel driver needs an unlimited file size; \
                 run `ulimit -f unlimited`",
            );
            return Err(libc::EFBIG);
        }
        match libc::memfd_create(c"ochre-kfd".as_ptr(), libc::MFD_CLOEXEC) {
            -1 => Err(errno(io::Error::last_os_error())),
            descriptor => Ok(File::from_raw_fd(descriptor)),
        }
    }
}

pub fn device_file() -> KfdResult<File> {
    let mut cached = DEVICE_FILE.lock();
    let file = match cached.take() {
        Some((maker, file)) if maker == process::id() => file,
        inherited => {
            drop(inherited);
            let file = anonymous_file()?;
            file.set_len(DEVICE_FILE_BYTES).map_err(errno)?;
            file
        }
    };
    let (_, file) = cached.insert((process::id(), file));
    file.try_clone().map_err(errno)
}

pub fn open_render_node(board: &Board) -> KfdResult<c_int> {
    let descriptor = device_file()?.into_raw_fd();
    RENDER_NODES.lock().insert(descriptor, board.index);
    Ok(descriptor)
}

pub fn gpu_of(descriptor: c_int) -> KfdResult<c_int> {
    let index = *RENDER_NODES.lock().get(&descriptor).ok_or(libc::ENODEV)?;
    let identity = |file: &File| file.metadata().map(|it| (it.dev(), it.ino())).map_err(errno);
    // SAFETY: the `File` is used only for `fstat`, and `ManuallyDrop` keeps it from closing the
    // descriptor.
    let file = ManuallyDrop::new(unsafe { File::from_raw_fd(descriptor) });
    if identity(&file)? == identity(&device_file()?)? {
        Ok(index as c_int)
    } else {
        Err(libc::ENODEV)
    }
}

pub fn open(path: &str, flags: c_int) -> KfdResult<c_int> {
    if path == "/dev/kfd" {
        return Ok(device_file()?.into_raw_fd());
    }
    if let Some(minor) = path.strip_prefix("/dev/dri/renderD") {
        let board =
            SETTINGS.boards.iter().find(|board| topology::render_minor(board).to_string() == minor);
        return open_render_node(board.ok_or(libc::ENOENT)?);
    }
    let text = read(path, flags & libc::O_DIRECTORY != 0).ok_or(libc::ENOENT)?;
    let file = anonymous_file()?;
    file.write_all_at(text.as_bytes(), 0).map_err(errno)?;
    Ok(file.into_raw_fd())
}

fn read(path: &str, is_folder: bool) -> Option<String> {
    static TOPOLOGY: LazyLock<BTreeMap<String, String>> =
        LazyLock::new(|| topology::files(&SETTINGS.boards));
    if path == "/sys/module/amdgpu/initstate" {
        return Some("live\n".into());
    }
    let path =
        TOPOLOGY_FOLDERS.iter().find_map(|folder| path.strip_prefix(folder))?.trim_end_matches('/');
    if !is_folder {
        return TOPOLOGY.get(path).cloned();
    }
    let inside = TOPOLOGY
        .keys()
        .filter_map(|file| file.strip_prefix(path)?.strip_prefix('/')?.split('/').next());
    let names: BTreeSet<_> = inside.collect();
    (!names.is_empty()).then(|| Vec::from_iter(names).join("\n"))
}
