//! The driver's requests, and the structures of `kfd_ioctl.h` that they carry.

use std::ffi::c_void;
use std::slice;

use bytemuck::{Pod, Zeroable};
use ochre_shader::{GROUP_APERTURE, PRIVATE_APERTURE};

use super::{Kfd, KfdResult, topology};
use crate::counts::Count;
use crate::device::{Board, TICKS_PER_SECOND, now};

const VERSION: [u32; 2] = [1, 11];

const GET_VERSION: u8 = 0x01;
const CREATE_QUEUE: u8 = 0x02;
const DESTROY_QUEUE: u8 = 0x03;
const SET_MEMORY_POLICY: u8 = 0x04;
const GET_CLOCK_COUNTERS: u8 = 0x05;
const UPDATE_QUEUE: u8 = 0x07;
const CREATE_EVENT: u8 = 0x08;
const DESTROY_EVENT: u8 = 0x09;
const SET_EVENT: u8 = 0x0a;
const RESET_EVENT: u8 = 0x0b;
const WAIT_EVENTS: u8 = 0x0c;
const SET_SCRATCH_BACKING_VA: u8 = 0x11;
const GET_TILE_CONFIG: u8 = 0x12;
const SET_TRAP_HANDLER: u8 = 0x13;
const GET_PROCESS_APERTURES_NEW: u8 = 0x14;
const ACQUIRE_VM: u8 = 0x15;
const ALLOC_MEMORY_OF_GPU: u8 = 0x16;
const FREE_MEMORY_OF_GPU: u8 = 0x17;
const MAP_MEMORY_TO_GPU: u8 = 0x18;
const UNMAP_MEMORY_FROM_GPU: u8 = 0x19;
const SET_CU_MASK: u8 = 0x1a;
const SVM: u8 = 0x20;
const SET_XNACK_MODE: u8 = 0x21;
const AVAILABLE_MEMORY: u8 = 0x23;

/// A render node's `DRM_IOCTL_AMDGPU_INFO`, and its query `AMDGPU_INFO_DEV_INFO`.
const RENDER_QUERY: u8 = 0x45;
const DEVICE_INFO: u32 = 0x16;

macro_rules! structures {
    ($($(#[$doc:meta])* $name:ident { $($field:ident: $type:ty),* })*) => {$(
        $(#[$doc])*
        #[repr(C)]
        #[derive(Clone, Copy, Default, Pod, Zeroable)]
        pub struct $name { $(pub $field: $type),* }
    )*};
}

structures! {
    /// Later versions of the driver have added fields at its end.
    CreateQueue {
        ring_address: u64, write_pointer_address: u64, read_pointer_address: u64,
        doorbell_offset: u64, ring_size: u32, gpu_id: u32, queue_type: u32, percentage: u32,
        priority: u32, queue_id: u32
    }
    ClockCounters { gpu: u64, cpu: u64, system: u64, system_frequency: u64 }
    CreateEvent {
        page_offset: u64, trigger_data: u32, event_type: u32, auto_reset: u32, node: u32,
        event_id: u32, slot: u32
    }
    WaitEvents { events: u64, count: u32, wait_for_all: u32, timeout_ms: u32, result: u32 }
    /// One of the events of a wait, with room for the details of a memory fault.
    EventData {
        not_present: u32, read_only: u32, no_execute: u32, imprecise: u32, address: u64,
        gpu_id: u32, error_type: u32, extension: u64, event_id: u32, padding: u32
    }
    /// What the start of an `EventData` holds after a reset.
    HardwareException { reset_type: u32, reset_cause: u32, memory_lost: u32, gpu_id: u32 }
    UpdateQueue { ring_address: u64, queue_id: u32, ring_size: u32 }
    TileConfig {
        tables: [u64; 2], table_sizes: [u32; 2], gpu_id: u32, address_config: u32, banks: u32,
        ranks: u32
    }
    GetApertures { apertures: u64, count: u32, padding: u32 }
    /// Each range is its first and last address.
    Apertures { group: [u64; 2], private: [u64; 2], global: [u64; 2], gpu_id: u32, padding: u32 }
    Allocate { address: u64, size: u64, handle: u64, mmap_offset: u64, gpu_id: u32, flags: u32 }
    Map { handle: u64, gpu_ids: u64, count: u32, done: u32 }
    /// The request's attributes follow it.
    HostRange { address: u64, size: u64, operation: u32, count: u32 }
    RangeAttribute { kind: u32, value: u32 }
    AvailableMemory { bytes: u64, gpu_id: u32, padding: u32 }
    /// The head of a render node's `drm_amdgpu_info`.
    RenderQuery { answer: u64, room: u32, query: u32 }
}

/// A request's argument.
struct Argument<'a>(&'a mut [u8]);

impl Argument<'_> {
    fn with<T: Pod>(self, handle: impl FnOnce(&mut T) -> KfdResult) -> KfdResult {
        let bytes = self.0.get_mut(..size_of::<T>()).ok_or(libc::EINVAL)?;
        let mut value = bytemuck::pod_read_unaligned(bytes);
        let outcome = handle(&mut value);
        bytes.copy_from_slice(bytemuck::bytes_of(&value));
        outcome
    }

    fn update<T: Pod>(self, update: impl FnOnce(&mut T)) -> KfdResult {
        self.with(|value| {
            update(value);
            Ok(())
        })
    }
}

/// # Safety
/// Unless `count` is zero, `address` must point to `count` items that outlive the slice.
unsafe fn array<'a, T>(address: u64, count: u32) -> &'a mut [T] {
    if count == 0 {
        return &mut [];
    }
    // SAFETY: `count` is not zero, so `address` points to that many items.
    unsafe { slice::from_raw_parts_mut(address as *mut T, count as usize) }
}

/// # Safety
/// The argument, and the arrays that it points to, must be what the request says.
pub unsafe fn perform(kfd: &'static Kfd, request: u32, argument: *mut c_void) -> KfdResult {
    // SAFETY: the argument has the size that the request's code gives.
    let argument = Argument(unsafe { array(argument as u64, request >> 16 & 0x3fff) });
    let count = if request as u8 == WAIT_EVENTS { Count::DriverWaits } else { Count::DriverCalls };
    count.add(1);
    kfd.poller.wake();
    match request as u8 {
        GET_VERSION => argument.update(|version| *version = VERSION),
        // These set up caches, trap handlers, scratch and scheduling, in which the emulated GPU
        // needs no help.
        SET_MEMORY_POLICY
        | SET_SCRATCH_BACKING_VA
        | SET_TRAP_HANDLER
        | ACQUIRE_VM
        | SET_CU_MASK => Ok(()),
        SET_XNACK_MODE => {
            argument.with(
                |is_on: &mut i32| if std::mem::take(is_on) > 0 { Err(libc::EPERM) } else { Ok(()) },
            )
        }
        GET_CLOCK_COUNTERS => argument.update(|counters| {
            let now = now();
            *counters = ClockCounters {
                gpu: now,
                cpu: now,
                system: now,
                system_frequency: TICKS_PER_SECOND,
            };
        }),
        GET_TILE_CONFIG => argument.update(|config: &mut TileConfig| {
            // ROCr's address library needs a valid layout even if no image is ever made. This one
            // has four pipes.
            for (index, table) in [&gfx8_tilings()[..], &[GFX8_BANKS; 16]].into_iter().enumerate() {
                let size = config.table_sizes[index].min(table.len() as u32);
                // SAFETY: the request points to two tables, and gives their sizes.
                let entries = unsafe { array(config.tables[index], size) };
                entries.copy_from_slice(&table[..size as usize]);
                config.table_sizes[index] = size;
            }
            *config = TileConfig { address_config: 2, banks: 0, ranks: 0, ..*config };
        }),
        GET_PROCESS_APERTURES_NEW => argument.update(|request: &mut GetApertures| {
            // SAFETY: the request points to `count` apertures.
            describe_apertures(kfd, unsafe { array(request.apertures, request.count) });
            request.count = kfd.gpus.len() as u32;
        }),

        ALLOC_MEMORY_OF_GPU => argument.with(|request| kfd.memory.allocate(kfd, request)),
        FREE_MEMORY_OF_GPU => argument.with(|handle| kfd.memory.free(kfd, *handle)),
        number @ (MAP_MEMORY_TO_GPU | UNMAP_MEMORY_FROM_GPU) => {
            argument.with(|request: &mut Map| {
                // SAFETY: the request points to `count` ids.
                for &mut gpu_id in unsafe { array(request.gpu_ids, request.count) } {
                    kfd.memory.set_mapped(
                        request.handle,
                        kfd.gpu(gpu_id)?,
                        number == MAP_MEMORY_TO_GPU,
                    )?;
                }
                request.done = request.count;
                Ok(())
            })
        }
        SVM => {
            let (range, rest) =
                argument.0.split_at_checked(size_of::<HostRange>()).ok_or(libc::EINVAL)?;
            let range: HostRange = bytemuck::pod_read_unaligned(range);
            let attributes =
                bytemuck::try_cast_slice(rest).ok().and_then(|all| all.get(..range.count as usize));
            kfd.host_ranges.set(kfd, range, attributes.ok_or(libc::EINVAL)?)
        }
        AVAILABLE_MEMORY => argument.with(|request: &mut AvailableMemory| {
            request.bytes = kfd.memory.free_vram(kfd.gpu(request.gpu_id)?);
            Ok(())
        }),

        CREATE_QUEUE => argument.with(|request| kfd.queues.create(kfd, request)),
        UPDATE_QUEUE => {
            argument.with(|request: &mut UpdateQueue| kfd.queues.update(request.queue_id))
        }
        DESTROY_QUEUE => argument.with(|id| kfd.queues.destroy(*id)),

        CREATE_EVENT => argument.with(|request| kfd.events.create(request)),
        DESTROY_EVENT => argument.with(|id| kfd.events.destroy(*id)),
        RESET_EVENT => argument.with(|id| kfd.events.reset(*id)),
        SET_EVENT => argument.with(|id| kfd.events.set(*id)),
        WAIT_EVENTS => argument.with(|request: &mut WaitEvents| {
            // SAFETY: the request points to `count` events.
            kfd.events.wait(unsafe { array(request.events, request.count) }, request)
        }),
        _ => Err(libc::EINVAL),
    }
}

/// Performs a request on a GPU's render node.
///
/// # Safety
/// The argument, and the memory that it points to, must be what the request says.
pub unsafe fn perform_on_render_node(
    board: &Board,
    request: u32,
    argument: *mut c_void,
) -> KfdResult {
    if request as u8 != RENDER_QUERY {
        return Err(libc::EINVAL);
    }
    // SAFETY: the argument has the size that the request's code gives.
    let argument: &[u8] = unsafe { array(argument as u64, request >> 16 & 0x3fff) };
    // The request's code says that the argument is only read, so `Argument` would not do.
    let argument = argument.get(..size_of::<RenderQuery>()).ok_or(libc::EINVAL)?;
    let RenderQuery { answer, room, query } = bytemuck::pod_read_unaligned(argument);
    if query != DEVICE_INFO || answer == 0 || room == 0 {
        return Err(libc::EINVAL);
    }
    let info = topology::device_info(board);
    let size = room.min(size_of_val(&info) as u32);
    // SAFETY: the request points to `room` bytes.
    unsafe { array(answer, size) }.copy_from_slice(&bytemuck::bytes_of(&info)[..size as usize]);
    Ok(())
}

fn describe_apertures(kfd: &Kfd, apertures: &mut [Apertures]) {
    let four_gib_from = |start: u64| [start, start + u64::from(u32::MAX)];
    let (group, private) = (four_gib_from(GROUP_APERTURE), four_gib_from(PRIVATE_APERTURE));
    for (entry, gpu) in apertures.iter_mut().zip(&kfd.gpus) {
        *entry = Apertures {
            group,
            private,
            global: [0x1_0000, (1 << 47) - 1],
            gpu_id: gpu.board.gpu_id(),
            padding: 0,
        };
    }
}

/// A GB_MACROTILE_MODE with sixteen banks, each one tile wide and high.
const GFX8_BANKS: u32 = 3 << 6;

/// The GB_TILE_MODE registers, from which ROCr chooses an image's layout on gfx8. Later GPUs need
/// no table. Entry 8 is linear, three are tiled in one level and the rest in two.
fn gfx8_tilings() -> [u32; 32] {
    const FOUR_PIPES: u32 = 5 << 6;
    const THIN: u32 = 1 << 22;
    std::array::from_fn(|index| {
        let array_mode = match index {
            8 => 1,
            5 | 9 | 13 => 2,
            _ => 4,
        };
        array_mode << 2 | FOUR_PIPES | THIN
    })
}
