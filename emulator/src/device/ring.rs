//! An AQL queue's memory: its `amd_queue_t` and its packets.

use std::array;
use std::mem::offset_of;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use ochre_hsa_abi::*;
use ochre_shader::MemoryFault;

use super::{AtomicView, Gpu, Packet, Pages};

/// How far the packet processor runs ahead of the oldest unfinished packet.
pub const LOOKAHEAD: u64 = 16;

pub struct Ring {
    gpu: &'static Gpu,
    /// The GPU address of the `amd_queue_t`.
    pub address: u64,
    /// The number of packets that the ring holds.
    pub size: u64,
    pub fields: AtomicView,
    packets_address: u64,
    packets: AtomicView,
    /// Copies of the running packets, for their kernels to read. Only strict mode needs them,
    /// because it may hand a slot back to the client while the slot's kernel still runs.
    copies: Option<Arc<Pages>>,
}

impl Ring {
    pub fn open(gpu: &'static Gpu, address: u64) -> Result<Self, MemoryFault> {
        let fields = AtomicView::open(gpu.memory(), address, size_of::<amd_queue_t>())?;
        let size = fields.u32(offset_of!(hsa_queue_t, size)).load(Relaxed).max(1);
        let packets_address = fields.u64(offset_of!(hsa_queue_t, base_address)).load(Relaxed);
        let packets =
            AtomicView::open(gpu.memory(), packets_address, size as usize * AQL_PACKET_BYTES)?;
        let copies = match gpu.inspector {
            Some(_) => Pages::zeroed(LOOKAHEAD * AQL_PACKET_BYTES as u64).map(Arc::new),
            None => None,
        };
        if let Some(copies) = &copies {
            copies.map_into(gpu.memory());
        }
        Ok(Self { gpu, address, size: size.into(), fields, packets_address, packets, copies })
    }

    fn offset(&self, index: u64) -> usize {
        (index & (self.size - 1)) as usize * AQL_PACKET_BYTES
    }

    /// The packet at an index, once its producer has written its header.
    pub fn packet(&self, index: u64) -> Option<Packet> {
        let offset = self.offset(index);
        let is_valid = self.packets.u32(offset).load(Acquire) & 0xff != HSA_PACKET_TYPE_INVALID;
        is_valid.then(|| {
            Packet(array::from_fn(|word| self.packets.u64(offset + 8 * word).load(Relaxed)))
        })
    }

    /// Marks a packet as taken, and returns the address at which its kernel can read it.
    pub fn consume(&self, index: u64, packet: &Packet) -> Result<u64, MemoryFault> {
        let offset = self.offset(index);
        self.packets
            .u32(offset)
            .store(packet.0[0] as u32 & !0xffff | HSA_PACKET_TYPE_INVALID, Relaxed);
        let Some(copies) = &self.copies else { return Ok(self.packets_address + offset as u64) };
        let address = copies.address + index % LOOKAHEAD * AQL_PACKET_BYTES as u64;
        self.gpu.memory().write(address, bytemuck::bytes_of(&packet.0))?;
        Ok(address)
    }

    pub fn read_index(&self) -> u64 {
        self.fields.u64(offset_of!(amd_queue_t, read_dispatch_id)).load(Relaxed)
    }

    pub fn write_index(&self) -> u64 {
        self.fields.u64(offset_of!(amd_queue_t, write_dispatch_id)).load(Acquire)
    }

    /// Advances the read index, which hands slots back to the producers. Packets before `finished`
    /// have finished, and those before `fetched` have started.
    ///
    /// The specification ties the read index to neither, so strict mode tries both extremes. On
    /// even laps of the ring the index moves as soon as a packet is fetched. On odd laps it moves
    /// only when the queue is idle or half of the ring is being held back.
    pub fn advance_read_index(&self, finished: u64, fetched: u64, is_idle: bool) {
        let published = self.read_index();
        let index = match &self.copies {
            None => finished,
            Some(_) if (published / self.size).is_multiple_of(2) => fetched,
            Some(_) if is_idle || finished >= published + self.size / 2 => finished,
            Some(_) => published,
        };
        if index > published {
            self.fields.u64(offset_of!(amd_queue_t, read_dispatch_id)).store(index, Release);
        }
    }

    pub fn is_profiled(&self) -> bool {
        let properties = self.fields.u32(offset_of!(amd_queue_t, queue_properties)).load(Relaxed);
        properties & AMD_QUEUE_PROPERTIES_ENABLE_PROFILING != 0
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        if let Some(copies) = &self.copies {
            self.gpu.memory().unmap(copies.address);
        }
    }
}
