//! An AQL packet, as fetched from a ring.

use bytemuck::{Pod, cast};
use ochre_hsa_abi::*;

use super::{Board, Failure, QueueError};

const MAX_WORK_ITEMS: u64 = 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Packet(pub [u64; 8]);

impl Packet {
    fn header_field(&self, shift: u32, width: u32) -> u32 {
        (self.0[0] as u32 >> shift) & ((1 << width) - 1)
    }

    pub fn kind(&self) -> hsa_packet_type_t {
        self.header_field(HSA_PACKET_HEADER_TYPE, 8)
    }

    pub fn has_barrier_bit(&self) -> bool {
        self.header_field(HSA_PACKET_HEADER_BARRIER, 1) != 0
    }

    pub fn acquire(&self) -> hsa_fence_scope_t {
        self.header_field(HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE, 2)
    }

    pub fn release(&self) -> hsa_fence_scope_t {
        self.header_field(HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE, 2)
    }

    /// Which vendor packet this is.
    pub fn vendor_format(&self) -> hsa_amd_packet_type_t {
        self.header_field(16, 8)
    }

    pub fn completion_signal(&self) -> Option<u64> {
        Some(self.0[7]).filter(|&address| address != 0)
    }

    /// The signals that a barrier packet names.
    pub fn dependencies(&self) -> impl Iterator<Item = u64> {
        let is_barrier =
            matches!(self.kind(), HSA_PACKET_TYPE_BARRIER_AND | HSA_PACKET_TYPE_BARRIER_OR);
        let signals = self.view::<hsa_barrier_and_packet_t>().dep_signal;
        signals
            .into_iter()
            .map(|signal| signal.handle)
            .filter(move |&address| is_barrier && address != 0)
    }

    pub fn view<T: Pod>(&self) -> T {
        cast(self.0)
    }

    pub fn dispatch(&self) -> hsa_kernel_dispatch_packet_t {
        self.view()
    }

    pub fn dimensions(&self) -> usize {
        usize::from(self.dispatch().setup & 3)
    }

    pub fn grid_size(&self) -> [u32; 3] {
        let packet = self.dispatch();
        [packet.grid_size_x, packet.grid_size_y, packet.grid_size_z]
    }

    pub fn workgroup_size(&self) -> [u16; 3] {
        let packet = self.dispatch();
        [packet.workgroup_size_x, packet.workgroup_size_y, packet.workgroup_size_z]
    }

    /// Makes the checks that a real command processor makes of a dispatch.
    pub(super) fn check_dispatch(&self, board: &Board) -> Result<(), Failure> {
        let (packet, group) = (self.dispatch(), self.workgroup_size());
        let (error, message) = if self.dimensions() == 0 {
            (QueueError::Dimensions, "a dispatch has no dimensions".into())
        } else if !(1..=MAX_WORK_ITEMS).contains(&group.map(u64::from).iter().product()) {
            (QueueError::WorkgroupSize, format!("a dispatch has work-groups of {group:?}"))
        } else if packet.group_segment_size > board.processor.group_segment_size {
            (
                QueueError::GroupSegment,
                format!("a dispatch wants {} bytes of local memory", packet.group_segment_size),
            )
        } else if packet.kernel_object == 0 {
            (QueueError::Code, "a dispatch has no kernel".into())
        } else {
            return Ok(());
        };
        Err(Failure::Queue(error, message))
    }
}
