//! What a kernel descriptor asks of the hardware.

use ochre_hsa_abi::{KERNEL_CODE_PROPERTY_ENABLE_WAVEFRONT_SIZE32, kernel_descriptor_t};

use crate::access::{PRIVATE_MEMORY, private_descriptor};
use crate::isa::Prologue;
use crate::{Dispatch, Generation, Processor};

pub struct Descriptor {
    pub entry: u64,
    pub lanes: usize,
    pub vector_registers: u16,
    pub first_accumulator: u16,
    pub mode: u32,
    pub prologue: Prologue,
    /// The registers that get the work-group's id on each axis, its number of waves, and the wave's
    /// offset in private memory.
    pub group_id_registers: [Option<u8>; 3],
    pub group_info_register: Option<u8>,
    pub private_offset_register: Option<u8>,
    pub has_private_memory: bool,
    user_registers: u8,
    properties: u16,
    generation: Generation,
}

fn field(word: u32, start: u32, width: u32) -> u32 {
    word >> start & ((1 << width) - 1)
}

impl Descriptor {
    pub fn new(raw: &kernel_descriptor_t, address: u64, processor: &Processor) -> Self {
        let resources = raw.compute_pgm_rsrc1;
        let setup = raw.compute_pgm_rsrc2;
        let properties = raw.kernel_code_properties;
        let is_wave32 = processor.generation >= Generation::Gfx10
            && properties & KERNEL_CODE_PROPERTY_ENABLE_WAVEFRONT_SIZE32 != 0;
        let granule = if is_wave32 || processor.unifies_accumulators() { 8 } else { 4 };
        let allocated = (field(resources, 0, 6) as u16 + 1) * granule;
        let (vector_registers, first_accumulator) = match processor.version {
            _ if processor.unifies_accumulators() => {
                (allocated, (field(raw.compute_pgm_rsrc3, 0, 6) as u16 + 1) * 4)
            }
            [9, 0, 8] => (2 * allocated, allocated),
            _ => (allocated.min(256), 256),
        };
        // RDNA 4 has no bits for these modes. It always clamps NaN to zero, and its `min` and `max`
        // ignore a signalling NaN as they do a quiet one.
        let (clamps_nan, is_ieee) = match processor.generation {
            Generation::Gfx12 => (1, 0),
            _ => (field(resources, 21, 1), field(resources, 23, 1)),
        };
        let user_registers = field(setup, 1, 5) as u8;
        let mut next = user_registers;
        let mut allot = |bit| {
            let register = (field(setup, bit, 1) == 1).then_some(next);
            next += u8::from(register.is_some());
            register
        };
        let (group_id_registers, group_info_register) = ([7, 8, 9].map(&mut allot), allot(10));
        let private_offset_register = if processor.sets_flat_scratch() { None } else { allot(0) };
        Self {
            // The hardware's register holds the address without its low eight bits.
            entry: address.wrapping_add_signed(raw.kernel_code_entry_byte_offset) & !0xff,
            lanes: if is_wave32 { 32 } else { 64 },
            vector_registers,
            first_accumulator,
            mode: field(resources, 12, 8) | clamps_nan << 8 | is_ieee << 9,
            prologue: Prologue {
                scalar_registers: next,
                work_item_ids: field(setup, 11, 2).min(2) as u8 + 1,
            },
            group_id_registers,
            group_info_register,
            private_offset_register,
            has_private_memory: field(setup, 0, 1) == 1,
            user_registers,
            properties,
            generation: processor.generation,
        }
    }

    /// The scalar registers that the packet processor fills, the same for every wave.
    pub fn user_data(&self, dispatch: &Dispatch) -> [u32; 16] {
        let [buffer_start, buffer_format] = private_descriptor(self.lanes);
        let private_size = dispatch.private_segment_size.wrapping_add(3) & !3;
        let flat_scratch = if self.generation == Generation::Gfx8 {
            u64::from(private_size) << 32
        } else {
            PRIVATE_MEMORY
        };
        // The property bit that enables each value, and its size in registers.
        let values = [
            (0, buffer_start, 2),
            (0, buffer_format, 2),
            (1, dispatch.packet_address, 2),
            (2, dispatch.queue_address, 2),
            (3, dispatch.kernarg_address, 2),
            (4, dispatch.dispatch_id, 2),
            (5, flat_scratch, 2),
            (6, private_size.into(), 1),
        ];
        let (mut dwords, mut next) = ([0; 16], 0);
        for (bit, value, size) in values {
            if self.properties >> bit & 1 != 0 {
                dwords[next..next + 2].copy_from_slice(&[value as u32, (value >> 32) as u32]);
                next += size;
            }
        }
        dwords
    }

    /// How many of the `user_data` registers a wave gets.
    pub fn user_data_length(&self) -> usize {
        let has = |bit: u16| usize::from(self.properties >> bit & 1);
        (4 * has(0) + 2 * (1..=5).map(has).sum::<usize>() + has(6)).min(self.user_registers.into())
    }
}
