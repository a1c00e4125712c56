//! What the packet processor hands to the shader core.

/// Flat addresses whose upper half equals this one's reach local memory. The value is the kernel
/// driver's.
pub const GROUP_APERTURE: u64 = 1 << 48;
/// Flat addresses whose upper half equals this one's reach private memory. The value is the kernel
/// driver's.
pub const PRIVATE_APERTURE: u64 = 2 << 48;

/// One AQL kernel dispatch packet, and where it came from. Every address is a GPU address.
#[derive(Clone, Copy, Debug, Default)]
pub struct Dispatch {
    /// The address of the kernel descriptor.
    pub kernel_object: u64,
    pub kernarg_address: u64,
    /// In work-items.
    pub grid_size: [u32; 3],
    pub workgroup_size: [u16; 3],
    pub group_segment_size: u32,
    /// Bytes for each work-item. No one else can see private memory, so the core supplies it.
    pub private_segment_size: u32,
    /// Kernels read their packet, so it must stay mapped and unchanged until the launch completes.
    pub packet_address: u64,
    /// The address of the `amd_queue_t`.
    pub queue_address: u64,
    /// The packet's index in its queue.
    pub dispatch_id: u64,
    /// Puts junk in fresh registers, local and private memory, checks `s_waitcnt`, and records the
    /// bytes touched.
    pub strict: bool,
    /// Counts the instructions executed. Only the interpreter can, so all launches of a kernel
    /// should say the same.
    pub counted: bool,
}
