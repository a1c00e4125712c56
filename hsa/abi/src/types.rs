//! Handles, callbacks and the structures that cross the C interface.

use crate::*;
use bytemuck::{Pod, Zeroable};
use core::ffi::c_void;

macro_rules! handles {
    ($($name:ident)*) => {$(
        #[repr(C)]
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Pod, Zeroable)]
        pub struct $name {
            pub handle: u64,
        }
    )*};
}

handles! {
    hsa_agent_t hsa_signal_t hsa_isa_t hsa_amd_memory_pool_t hsa_code_object_reader_t
    hsa_executable_t hsa_loaded_code_object_t hsa_executable_symbol_t hsa_ext_image_t
    hsa_ext_sampler_t
}

pub type hsa_signal_value_t = i64;

/// What the `iterate` functions call for each item. Any status but success ends the iteration.
pub type hsa_iterate_callback_t<T> =
    Option<unsafe extern "C" fn(item: T, data: *mut c_void) -> hsa_status_t>;
pub type hsa_symbol_callback_t = Option<
    unsafe extern "C" fn(
        hsa_executable_t,
        hsa_executable_symbol_t,
        data: *mut c_void,
    ) -> hsa_status_t,
>;
pub type hsa_queue_callback_t =
    Option<unsafe extern "C" fn(hsa_status_t, source: *mut hsa_queue_t, data: *mut c_void)>;
pub type hsa_allocator_t = Option<unsafe extern "C" fn(size: usize) -> *mut c_void>;
/// Returns whether to stay registered.
pub type hsa_amd_signal_handler =
    Option<unsafe extern "C" fn(hsa_signal_value_t, data: *mut c_void) -> bool>;
pub type hsa_amd_system_event_callback_t =
    Option<unsafe extern "C" fn(event: *const hsa_amd_event_t, data: *mut c_void) -> hsa_status_t>;

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct hsa_dim3_t {
    pub x: u32,
    pub y: u32,
    pub z: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct hsa_pitched_ptr_t {
    pub base: *mut c_void,
    pub pitch: usize,
    pub slice: usize,
}

#[repr(C)]
#[derive(Debug)]
pub struct hsa_queue_t {
    pub r#type: hsa_queue_type_t,
    pub features: u32,
    pub base_address: *mut c_void,
    pub doorbell_signal: hsa_signal_t,
    /// In packets.
    pub size: u32,
    pub reserved1: u32,
    pub id: u64,
}

/// What an `hsa_queue_t` is the head of: the part that the command processor and kernels read.
#[repr(C, align(64))]
#[derive(Debug)]
pub struct amd_queue_t {
    pub hsa_queue: hsa_queue_t,
    pub reserved1: [u32; 4],
    pub write_dispatch_id: u64,
    pub group_segment_aperture_base_hi: u32,
    pub private_segment_aperture_base_hi: u32,
    pub max_cu_id: u32,
    pub max_wave_id: u32,
    pub max_legacy_doorbell_dispatch_id_plus_1: u64,
    pub legacy_doorbell_lock: u32,
    pub reserved2: [u32; 9],
    pub read_dispatch_id: u64,
    pub read_dispatch_id_field_base_byte_offset: u32,
    pub compute_tmpring_size: u32,
    pub scratch_resource_descriptor: [u32; 4],
    pub scratch_backing_memory_location: u64,
    pub scratch_backing_memory_byte_size: u64,
    pub scratch_wave64_lane_byte_size: u32,
    pub queue_properties: u32,
    pub reserved3: u64,
    pub queue_inactive_signal: hsa_signal_t,
    pub reserved4: [u32; 14],
}

pub const AMD_QUEUE_PROPERTIES_IS_PTR64: u32 = 1 << 1;
pub const AMD_QUEUE_PROPERTIES_ENABLE_PROFILING: u32 = 1 << 3;
pub const AMD_QUEUE_PROPERTIES_USE_SCRATCH_ONCE: u32 = 1 << 4;

/// What an `hsa_signal_t` points to.
#[repr(C, align(64))]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct amd_signal_t {
    pub kind: i64,
    /// For a doorbell, the address of its register.
    pub value: hsa_signal_value_t,
    pub event_mailbox_ptr: u64,
    pub event_id: u32,
    pub reserved1: u32,
    pub start_ts: u64,
    pub end_ts: u64,
    pub queue_ptr: u64,
    pub reserved3: [u32; 2],
}

pub const AMD_SIGNAL_KIND_INVALID: i64 = 0;
pub const AMD_SIGNAL_KIND_USER: i64 = 1;
pub const AMD_SIGNAL_KIND_DOORBELL: i64 = -1;

/// In ticks of `HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct hsa_amd_profiling_dispatch_time_t {
    pub start: u64,
    pub end: u64,
}

pub type hsa_amd_profiling_async_copy_time_t = hsa_amd_profiling_dispatch_time_t;

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct hsa_amd_memory_pool_link_info_t {
    pub min_latency: u32,
    pub max_latency: u32,
    pub min_bandwidth: u32,
    pub max_bandwidth: u32,
    pub atomic_support_32bit: bool,
    pub atomic_support_64bit: bool,
    pub coherent_support: bool,
    pub link_type: hsa_amd_link_info_type_t,
    pub numa_distance: u32,
}

/// Addresses are `u64`, so that it is plain data. The caller sets `size` to the structure's.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
#[allow(non_snake_case)]
pub struct hsa_amd_pointer_info_t {
    pub size: u32,
    pub r#type: hsa_amd_pointer_type_t,
    pub agentBaseAddress: u64,
    pub hostBaseAddress: u64,
    pub sizeInBytes: usize,
    pub userData: u64,
    pub agentOwner: hsa_agent_t,
    pub global_flags: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct hsa_amd_gpu_memory_fault_info_t {
    pub agent: hsa_agent_t,
    pub virtual_address: u64,
    pub fault_reason_mask: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct hsa_amd_gpu_hw_exception_info_t {
    pub agent: hsa_agent_t,
    pub reset_type: hsa_amd_hw_exception_reset_type_t,
    pub reset_cause: hsa_amd_hw_exception_reset_cause_t,
}

/// Anonymous in C.
#[repr(C)]
#[derive(Clone, Copy)]
pub union hsa_amd_event_info_t {
    pub memory_fault: hsa_amd_gpu_memory_fault_info_t,
    pub hw_exception: hsa_amd_gpu_hw_exception_info_t,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct hsa_amd_event_t {
    pub event_type: hsa_amd_event_type_t,
    pub info: hsa_amd_event_info_t,
}
