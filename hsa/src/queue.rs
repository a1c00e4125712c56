//! AQL queues: the rings from which a GPU takes packets.

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;
use std::sync::atomic::{self, AtomicU32};

use ochre_hsa_abi::*;

use crate::runtime::call;
use crate::{Agent, Result, Runtime, Signal};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Priority {
    Low,
    #[default]
    Normal,
    High,
}

/// How far a packet's memory fence reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Scope {
    None = HSA_FENCE_SCOPE_NONE,
    Agent = HSA_FENCE_SCOPE_AGENT,
    System = HSA_FENCE_SCOPE_SYSTEM,
}

/// How a packet relates to those around it.
#[derive(Clone, Copy, Debug)]
pub struct Ordering {
    /// Whether it waits for all earlier packets of its ring to complete.
    pub barrier: bool,
    pub acquire: Scope,
    pub release: Scope,
}

#[derive(Clone, Copy, Debug)]
pub struct Dispatch {
    pub kernel_object: u64,
    pub kernarg_address: u64,
    pub dimensions: u16,
    /// In work-items.
    pub grid: [u32; 3],
    pub group: [u16; 3],
    pub group_segment_size: u32,
    pub private_segment_size: u32,
}

/// What kernels before gfx9 need to turn local and private addresses into flat ones.
#[derive(Clone, Copy, Debug)]
pub struct Apertures {
    pub queue_address: u64,
    pub shared_base: u32,
    pub private_base: u32,
}

/// A ring with one producer. It lives as long as the process.
pub struct Queue {
    runtime: &'static Runtime,
    raw: *mut hsa_queue_t,
    slots: *mut [u32; 16],
    size: u64,
    doorbell: hsa_signal_t,
    apertures: Apertures,
    write_index: u64,
    /// The last read index seen. The GPU writes the real one, which makes it costly to load.
    read_index: u64,
}

// SAFETY: HSA queues may be used from any thread, and writing takes `&mut self`.
unsafe impl Send for Queue {}

impl Queue {
    /// Creates a ring of `size` packets, a power of two, that records dispatch times.
    ///
    /// After an error the ring stays stopped. `on_error` runs on the runtime's thread, where it
    /// must not block.
    pub fn new(
        gpu: Agent,
        size: u32,
        priority: Priority,
        on_error: impl Fn(String) + Send + Sync + 'static,
    ) -> Result<Self> {
        type Listener = (&'static Runtime, Box<dyn Fn(String) + Send + Sync>);

        unsafe extern "C" fn deliver(
            status: hsa_status_t,
            _: *mut hsa_queue_t,
            listener: *mut c_void,
        ) {
            // SAFETY: the listener was leaked below.
            let (runtime, on_error) = unsafe { &*listener.cast::<Listener>() };
            if status != HSA_STATUS_SUCCESS && status != HSA_STATUS_INFO_BREAK {
                let _ = catch_unwind(AssertUnwindSafe(|| on_error(runtime.describe(status))));
            }
        }

        let runtime = gpu.runtime;
        let listener: *mut Listener = Box::into_raw(Box::new((runtime, Box::new(on_error))));
        let (mut raw, unknown) = (ptr::null_mut(), u32::MAX);
        // SAFETY: the listener outlives the queue, which is never destroyed. AMD's runtime puts an
        // `amd_queue_t` behind every `hsa_queue_t`, and the fields that are read here never change.
        unsafe {
            let (kind, data) = (HSA_QUEUE_TYPE_MULTI, listener.cast());
            let created = call!(
                runtime,
                hsa_queue_create(
                    gpu.handle,
                    size,
                    kind,
                    Some(deliver),
                    data,
                    unknown,
                    unknown,
                    &mut raw
                )
            );
            if created.is_err() {
                drop(Box::from_raw(listener));
            }
            created?;
            call!(runtime, hsa_amd_profiling_set_profiler_enabled(raw, 1))?;
            // A priority is only a hint, so a refusal is no reason to fail.
            match priority {
                Priority::Low => {
                    (runtime.functions.hsa_amd_queue_set_priority)(raw, HSA_AMD_QUEUE_PRIORITY_LOW)
                }
                Priority::High => {
                    (runtime.functions.hsa_amd_queue_set_priority)(raw, HSA_AMD_QUEUE_PRIORITY_HIGH)
                }
                Priority::Normal => HSA_STATUS_SUCCESS,
            };
            let amd = raw.cast::<amd_queue_t>();
            Ok(Self {
                runtime,
                raw,
                slots: (*raw).base_address.cast(),
                size: (*raw).size.into(),
                doorbell: (*raw).doorbell_signal,
                apertures: Apertures {
                    queue_address: raw as u64,
                    shared_base: (*amd).group_segment_aperture_base_hi,
                    private_base: (*amd).private_segment_aperture_base_hi,
                },
                write_index: (runtime.functions.hsa_queue_load_write_index_relaxed)(raw),
                read_index: (runtime.functions.hsa_queue_load_read_index_relaxed)(raw),
            })
        }
    }

    pub fn size(&self) -> usize {
        self.size as usize
    }

    pub fn apertures(&self) -> Apertures {
        self.apertures
    }

    /// Whether that many more packets fit. One slot always stays spare.
    pub fn has_room(&mut self, packets: usize) -> bool {
        let end = self.write_index + packets as u64;
        if end - self.read_index >= self.size {
            // SAFETY: the queue is live.
            self.read_index =
                unsafe { (self.runtime.functions.hsa_queue_load_read_index_scacquire)(self.raw) };
        }
        end - self.read_index < self.size
    }

    /// Writes a kernel dispatch. The caller has checked for room, and rings the doorbell
    /// afterwards.
    ///
    /// # Safety
    /// The kernel, its kernarg segment, the memory that it uses and the signal must stay allocated
    /// until the packet has completed or the ring is stopped. Rust must hold no reference to that
    /// memory.
    pub unsafe fn push_dispatch(
        &mut self,
        dispatch: &Dispatch,
        ordering: Ordering,
        completion: Option<&Signal>,
    ) {
        self.push(bytemuck::cast(hsa_kernel_dispatch_packet_t {
            header: header(HSA_PACKET_TYPE_KERNEL_DISPATCH, ordering),
            setup: dispatch.dimensions,
            workgroup_size_x: dispatch.group[0],
            workgroup_size_y: dispatch.group[1],
            workgroup_size_z: dispatch.group[2],
            grid_size_x: dispatch.grid[0],
            grid_size_y: dispatch.grid[1],
            grid_size_z: dispatch.grid[2],
            private_segment_size: dispatch.private_segment_size,
            group_segment_size: dispatch.group_segment_size,
            kernel_object: dispatch.kernel_object,
            kernarg_address: dispatch.kernarg_address,
            completion_signal: completion.map(|signal| signal.handle).unwrap_or_default(),
            ..Default::default()
        }));
    }

    /// The most signals that one barrier packet waits for.
    pub const SIGNALS_PER_BARRIER: usize = 5;

    /// Writes a packet that holds back all later ones until every one of `awaited` is 0.
    ///
    /// # Safety
    /// All the signals must stay allocated until the packet has completed or the ring is stopped.
    pub unsafe fn push_barrier<'a>(
        &mut self,
        awaited: impl IntoIterator<Item = &'a Signal>,
        ordering: Ordering,
        completion: Option<&Signal>,
    ) {
        let mut packet = hsa_barrier_and_packet_t {
            header: header(HSA_PACKET_TYPE_BARRIER_AND, ordering),
            completion_signal: completion.map(|signal| signal.handle).unwrap_or_default(),
            ..Default::default()
        };
        for (index, signal) in awaited.into_iter().enumerate() {
            packet.dep_signal[index] = signal.handle;
        }
        self.push(bytemuck::cast(packet));
    }

    fn push(&mut self, packet: [u32; 16]) {
        assert!(self.has_room(1), "a packet was written to a full ring");
        let index = self.write_index;
        self.write_index += 1;
        // SAFETY: the slot is inside the ring, and the read index has passed it, so its header is
        // INVALID. The GPU may look at any time, so the first word, which makes the packet valid,
        // is released last.
        unsafe {
            (self.runtime.functions.hsa_queue_store_write_index_relaxed)(
                self.raw,
                self.write_index,
            );
            let slot = self.slots.add((index & (self.size - 1)) as usize).cast::<u32>();
            ptr::copy_nonoverlapping(packet[1..].as_ptr(), slot.add(1), 15);
            AtomicU32::from_ptr(slot).store(packet[0], atomic::Ordering::Release);
        }
    }

    /// Tells the GPU about the packets written so far.
    pub fn ring_doorbell(&mut self) {
        // SAFETY: the doorbell is live, and gets the index of the last packet written.
        unsafe {
            (self.runtime.functions.hsa_signal_store_screlease)(
                self.doorbell,
                self.write_index as i64 - 1,
            )
        }
    }

    /// Stops the ring for good, with whatever it is running.
    pub fn stop(&mut self) {
        // SAFETY: the queue is live.
        unsafe { (self.runtime.functions.hsa_queue_inactivate)(self.raw) };
    }
}

fn header(kind: hsa_packet_type_t, ordering: Ordering) -> u16 {
    packet_header(kind, ordering.barrier, ordering.acquire as u32, ordering.release as u32)
}
