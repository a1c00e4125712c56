//! The limits that devices report and the runtime enforces, where the hardware does not set them.

pub use ochre_compiler_interface::features::{DEFAULT_WORK_GROUP_SIZE, MAX_WORK_GROUP_SIZE};
pub const MAX_PARAMETER_SIZE: usize = 4096;
/// In bytes: the size of `long16`.
pub const BUFFER_ALIGNMENT: usize = 128;
/// For one launch.
pub const PRINTF_BUFFER_SIZE: usize = 4 << 20;
/// Added to the private memory of a kernel that cannot say how much stack it needs.
pub const DYNAMIC_STACK_SIZE: u32 = 16 << 10;
pub use ochre_compiler_interface::features::MAX_GLOBAL_VARIABLE_SIZE;
/// The most private memory that the HSA runtime gives one wave.
pub const MAX_PRIVATE_MEMORY_PER_WAVE: usize = (8 << 20) - 1024;
/// From RDNA 4 on, a work-group's id in each of those dimensions has 16 bits.
pub const MOST_GROUPS_IN_Y_OR_Z: usize = 65535;
pub const MAX_DEVICES: usize = 64;
/// As many as AMD's driver uses. More would make the GPU's scheduler swap them in and out.
pub const RINGS_PER_PRIORITY: usize = 4;

pub const MAX_IMAGE_2D_SIZE: usize = 16384;
pub const MAX_IMAGE_3D_SIZE: usize = 2048;
pub const MAX_IMAGE_LAYERS: usize = 2048;
pub const MAX_IMAGE_BUFFER_PIXELS: usize = 1 << 27;

pub const MAX_PIPE_PACKET_SIZE: u32 = 1 << 20;
/// In bytes. Each launch that can enqueue sets the size of its queues aside in host memory. They
/// are emptied only when a kernel has ended, so they are larger than other drivers'.
pub const PREFERRED_DEVICE_QUEUE_SIZE: usize = 4 << 20;
pub const MAX_DEVICE_QUEUE_SIZE: usize = 32 << 20;
