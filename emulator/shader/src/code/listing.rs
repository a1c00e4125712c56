//! Finds and decodes the instructions that direct branches reach from one address.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::decode::{Decoder, FIRST_ACCUMULATOR, Instruction, MAX_INSTRUCTION_SIZE, Operand};
use crate::isa::{flow, long_branch_target};
use crate::{AccessKind, AddressSpace, FaultKind};

/// This is far more than any real kernel has. It stops a jump into data from decoding all of it.
const MAX_INSTRUCTIONS: usize = 2_000_000;

#[derive(Default)]
pub struct Listing {
    /// The instructions by address. An error is raised only if a wave reaches it.
    pub instructions: FxHashMap<u64, Result<Instruction, FaultKind>>,
    /// The addresses that control can reach other than from the instruction before.
    pub leaders: FxHashSet<u64>,
    pub snapshot: CodeSnapshot,
    /// The vector register that stands for accumulation register 0.
    first_accumulator: u16,
}

/// A copy of bytes that were decoded, as runs by address, to tell later whether they have changed.
#[derive(Default)]
pub struct CodeSnapshot(Vec<(u64, Vec<u8>)>);

impl CodeSnapshot {
    pub fn add(&mut self, address: u64, bytes: &[u8]) {
        match self.0.last_mut() {
            Some((start, run)) if start.wrapping_add(run.len() as u64) == address => {
                run.extend(bytes)
            }
            _ => self.0.push((address, bytes.to_vec())),
        }
    }

    /// Hashes the bytes, and where they are relative to `origin`.
    pub fn hash(&self, origin: u64, hasher: &mut blake3::Hasher) {
        for (address, bytes) in &self.0 {
            let place = [address.wrapping_sub(origin), bytes.len() as u64];
            hasher.update(bytemuck::bytes_of(&place)).update(bytes);
        }
    }

    pub fn is_current(&self, memory: &AddressSpace) -> bool {
        self.0.iter().all(|(address, bytes)| {
            let mut now = vec![0; bytes.len()];
            memory.copy_out(*address, &mut now, AccessKind::Execute).is_ok() && now == *bytes
        })
    }
}

impl Listing {
    pub fn read(
        entry: u64,
        memory: &AddressSpace,
        decoder: &mut Decoder,
        first_accumulator: u16,
    ) -> Self {
        let mut listing = Self { first_accumulator, ..Self::default() };
        let mut pending = vec![entry];
        while let Some(mut address) = pending.pop() {
            listing.leaders.insert(address);
            let mut recent = Vec::new();
            while !listing.instructions.contains_key(&address) {
                let decoded = listing.decode(address, memory, decoder);
                let next = decoded
                    .as_ref()
                    .ok()
                    .map(|instruction| (flow(instruction), instruction.next_address()));
                listing.instructions.insert(address, decoded);
                recent.push(address);
                let Some((flow, next)) = next else { break };
                pending.extend(flow.target);
                if !flow.falls_through {
                    pending.extend(listing.long_branch(&recent));
                    break;
                }
                address = next;
            }
        }
        listing
    }

    fn long_branch(&self, recent: &[u64]) -> Option<u64> {
        let [a, b, c, d] =
            recent.last_chunk()?.map(|address| self.instructions[&address].as_ref().ok());
        long_branch_target([a?, b?, c?, d?])
    }

    fn decode(
        &mut self,
        address: u64,
        memory: &AddressSpace,
        decoder: &mut Decoder,
    ) -> Result<Instruction, FaultKind> {
        if self.instructions.len() >= MAX_INSTRUCTIONS {
            return Err(FaultKind::IllegalInstruction(format!(
                "the code is over {MAX_INSTRUCTIONS} instructions long"
            )));
        }
        let mut bytes = [0; MAX_INSTRUCTION_SIZE];
        let bytes = match memory.copy_out(address, &mut bytes, AccessKind::Execute) {
            Ok(()) => &bytes[..],
            Err(fault) if fault.address.wrapping_sub(address) < 4 => {
                return Err(FaultKind::Memory(fault));
            }
            Err(fault) => &bytes[..fault.address.wrapping_sub(address) as usize],
        };
        let mut instruction = decoder.decode(bytes, address);
        for operand in instruction.iter_mut().flat_map(|instruction| &mut instruction.operands) {
            if let Operand::Vgpr(number @ FIRST_ACCUMULATOR..) = operand.value {
                operand.value = Operand::Vgpr(number - FIRST_ACCUMULATOR + self.first_accumulator);
            }
        }
        self.snapshot.add(
            address,
            &bytes[..instruction.as_ref().map_or(bytes.len(), |found| found.size as usize)],
        );
        let word = u32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]);
        instruction.ok_or_else(|| {
            FaultKind::IllegalInstruction(format!("{word:#010x} is not an instruction"))
        })
    }
}
