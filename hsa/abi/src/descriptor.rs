//! The kernel descriptor, as LLVM's AMDGPUUsage lays it out for code objects from v3 on.

use bytemuck::{Pod, Zeroable};

/// What a dispatch packet's `kernel_object` points to.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct kernel_descriptor_t {
    pub group_segment_fixed_size: u32,
    pub private_segment_fixed_size: u32,
    pub kernarg_size: u32,
    pub reserved0: [u8; 4],
    pub kernel_code_entry_byte_offset: i64,
    pub reserved1: [u8; 20],
    pub compute_pgm_rsrc3: u32,
    pub compute_pgm_rsrc1: u32,
    pub compute_pgm_rsrc2: u32,
    pub kernel_code_properties: u16,
    pub kernarg_preload: u16,
    pub reserved3: [u8; 4],
}

pub const KERNEL_CODE_PROPERTY_ENABLE_WAVEFRONT_SIZE32: u16 = 1 << 10;
pub const KERNEL_CODE_PROPERTY_USES_DYNAMIC_STACK: u16 = 1 << 11;
