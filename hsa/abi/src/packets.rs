//! AQL packets. Addresses are `u64`, so that a packet is plain data.

use crate::*;
use bytemuck::{Pod, Zeroable};

pub const AQL_PACKET_BYTES: usize = 64;

/// The first 16 bits of a packet.
pub const fn packet_header(
    kind: hsa_packet_type_t,
    barrier: bool,
    acquire: hsa_fence_scope_t,
    release: hsa_fence_scope_t,
) -> u16 {
    (kind << HSA_PACKET_HEADER_TYPE
        | (barrier as u32) << HSA_PACKET_HEADER_BARRIER
        | acquire << HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE
        | release << HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE) as u16
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct hsa_kernel_dispatch_packet_t {
    pub header: u16,
    /// The number of dimensions.
    pub setup: u16,
    pub workgroup_size_x: u16,
    pub workgroup_size_y: u16,
    pub workgroup_size_z: u16,
    pub reserved0: u16,
    pub grid_size_x: u32,
    pub grid_size_y: u32,
    pub grid_size_z: u32,
    pub private_segment_size: u32,
    pub group_segment_size: u32,
    pub kernel_object: u64,
    pub kernarg_address: u64,
    pub reserved2: u64,
    pub completion_signal: hsa_signal_t,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct hsa_barrier_and_packet_t {
    pub header: u16,
    pub reserved0: u16,
    pub reserved1: u32,
    pub dep_signal: [hsa_signal_t; 5],
    pub reserved2: u64,
    pub completion_signal: hsa_signal_t,
}

pub type hsa_barrier_or_packet_t = hsa_barrier_and_packet_t;

/// A vendor packet that waits until `signal & mask` meets a condition.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct hsa_amd_barrier_value_packet_t {
    /// The packet header, with `HSA_AMD_PACKET_TYPE_BARRIER_VALUE` in the third byte.
    pub header: u32,
    pub reserved0: u32,
    pub signal: hsa_signal_t,
    pub value: hsa_signal_value_t,
    pub mask: hsa_signal_value_t,
    pub cond: hsa_signal_condition_t,
    pub reserved1: u32,
    pub reserved2: u64,
    pub reserved3: u64,
    pub completion_signal: hsa_signal_t,
}
