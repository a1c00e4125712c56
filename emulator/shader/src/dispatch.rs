//! What the packet processor hands to the shader core.

/// Flat addresses with the same upper 32 bits as this reach local memory. The kernel driver uses
/// the same value.
pub const GROUP_APERTURE: u64 = 1 << 48;
/// Flat addresses with the same upper 32 bits as this reach private memory. The kernel driver uses
/// the same value.
pub const PRIVATE_APERTURE: u64 = 2 << 48;

/// One AQL kernel dispatch packet, and where it came from. Every address is a GPU address.
#[derive(Clone, Copy, Debug, Default)]
pub struct Dispatch {
    /// The address of the kernel descriptor.
    pub kernel_object: u64,
    pub kernarg_address: u64,
    /// The size of the grid, in work-items.
    pub grid_size: [u32; 3],
    pub workgroup_size: [u16; 3],
    pub group_segment_size: u32,
    /// The bytes of private memory for each work-item. Nothing else can see that memory, so the
    /// core allocates it itself.
    pub private_segment_size: u32,
    /// Kernels read their packet, so it must stay mapped and unchanged until the launch completes.
    pub packet_address: u64,
    /// The address of the `amd_queue_t`.
    pub queue_address: u64,
    /// The packet's index in its queue.
    pub dispatch_id: u64,
    /// Whether to fill fresh registers, local and private memory with junk, check `s_waitcnt` and
    /// the atomics that cross the bus, and record the bytes touched.
    pub strict: bool,
    /// Whether to count the instructions executed, and the traffic across the bus. Only the
    /// interpreter counts, so a kernel's counts are right only if all of its launches are counted.
    pub counted: bool,
    /// A check follows the kernel's probes. A profile counts by instruction, in the interpreter.
    pub analysis: Option<ochre_analysis::Analysis>,
    /// How long a launch under an analysis may run.
    pub time_limit: Option<std::time::Duration>,
}
