//! A kernel and the functions that it has called so far.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use ochre_hsa_abi::kernel_descriptor_t;
use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;

use super::descriptor::Descriptor;
use super::listing::{CodeSnapshot, Listing};
use super::routine::Routine;
use crate::decode::Decoder;
use crate::host::Vectors;
use crate::ir::Label;
use crate::isa::Target;
use crate::jit::{CodeStore, Profile, StoredCode};
use crate::{AccessKind, AddressSpace, FaultKind, Processor};

/// This is far more than any real kernel has. It limits the memory that jumps to junk addresses can
/// use.
const MAX_ROUTINES: usize = 16384;

/// A decoder for each wave size, made when first needed.
pub type Decoders = Mutex<[Option<Decoder>; 2]>;

/// A block of one of a kernel's routines.
#[derive(Clone, Copy, Debug, Default)]
pub struct BlockId {
    pub routine: u32,
    pub block: u32,
}

#[derive(Default)]
struct Routines {
    list: Vec<Arc<Routine>>,
    /// The blocks that computed jumps can lead to.
    entries: FxHashMap<Label, BlockId>,
    site_count: usize,
}

pub struct Kernel {
    /// A number that no other kernel in the process has had.
    pub serial: u64,
    pub memory: Arc<AddressSpace>,
    pub descriptor: Descriptor,
    pub target: Target,
    pub profile: Profile,
    descriptor_snapshot: CodeSnapshot,
    routines: RwLock<Routines>,
    decoders: Arc<Decoders>,
    store: Option<Arc<CodeStore>>,
}

impl Kernel {
    /// Where waves start.
    pub const START: BlockId = BlockId { routine: 0, block: 0 };

    pub fn load(
        address: u64,
        memory: &Arc<AddressSpace>,
        processor: &'static Processor,
        host: Vectors,
        strict: bool,
        decoders: Arc<Decoders>,
        store: Option<Arc<CodeStore>>,
    ) -> Result<Self, FaultKind> {
        static LOADED: AtomicU64 = AtomicU64::new(0);
        let mut raw = kernel_descriptor_t::default();
        memory
            .copy_out(address, bytemuck::bytes_of_mut(&mut raw), AccessKind::Execute)
            .map_err(FaultKind::Memory)?;
        let mut descriptor_snapshot = CodeSnapshot::default();
        descriptor_snapshot.add(address, bytemuck::bytes_of(&raw));
        let descriptor = Descriptor::new(&raw, address, processor);
        let Descriptor { lanes, vector_registers, entry, mode, .. } = descriptor;
        let target = Target { processor, lanes, vector_registers, entry, host, strict };
        let kernel = Self {
            serial: LOADED.fetch_add(1, Ordering::Relaxed),
            memory: memory.clone(),
            descriptor,
            target,
            profile: Profile::default(),
            descriptor_snapshot,
            routines: RwLock::default(),
            decoders,
            store,
        };
        kernel.add_routine(&mut kernel.routines.write(), Label { address: entry, mode });
        Ok(kernel)
    }

    fn add_routine(&self, routines: &mut Routines, entry: Label) -> BlockId {
        let listing = {
            let mut decoders = self.decoders.lock();
            let Target { processor, lanes, .. } = self.target;
            Listing::read(
                entry.address,
                &self.memory,
                decoders[lanes / 64].get_or_insert_with(|| Decoder::new(processor, lanes)),
                self.descriptor.first_accumulator,
            )
        };
        let prologue = routines.list.is_empty().then_some(self.descriptor.prologue);
        let mut routine = Routine::new(listing, entry, prologue, self.target, routines.site_count);
        let describe = |hasher: &mut blake3::Hasher| {
            let facts = [entry.mode as usize, routines.site_count, routine.has_prologue.into()];
            hasher.update(bytemuck::bytes_of(&facts));
            self.descriptor_snapshot.hash(self.target.entry, hasher);
            routine.snapshot.hash(self.target.entry, hasher);
        };
        routine.stored =
            self.store.as_ref().map(|store| StoredCode::find(store, self.target, describe));
        if routine.stored.as_ref().is_some_and(StoredCode::has_regions) {
            self.profile.note_stored_code();
        }
        let number = routines.list.len() as u32;
        for block in routine.return_points().chain(prologue.is_none().then_some(routine.entry)) {
            routines
                .entries
                .entry(routine.blocks[block as usize].label)
                .or_insert(BlockId { routine: number, block });
        }
        routines.site_count += routine.blocks.iter().map(|block| block.sites.len()).sum::<usize>();
        let block_id = BlockId { routine: number, block: routine.entry };
        routines.list.push(Arc::new(routine));
        block_id
    }

    /// Finds the block that a computed jump leads to. A new target is decoded as a new routine.
    pub fn resolve(&self, label: Label) -> Result<BlockId, FaultKind> {
        if let Some(&block_id) = self.routines.read().entries.get(&label) {
            return Ok(block_id);
        }
        let mut routines = self.routines.write();
        match routines.entries.get(&label) {
            Some(&block_id) => Ok(block_id),
            None if routines.list.len() < MAX_ROUTINES => {
                Ok(self.add_routine(&mut routines, label))
            }
            None => Err(FaultKind::IllegalInstruction(format!(
                "computed jumps to over {MAX_ROUTINES} places"
            ))),
        }
    }

    /// Appends the routines that `known` lacks.
    pub fn update_routines(&self, known: &mut Vec<Arc<Routine>>) {
        known.extend_from_slice(&self.routines.read().list[known.len()..]);
    }

    /// Whether memory still holds the descriptor and the code that were decoded.
    pub fn is_current(&self) -> bool {
        let memory = &*self.memory;
        self.descriptor_snapshot.is_current(memory)
            && self.routines.read().list.iter().all(|routine| routine.snapshot.is_current(memory))
    }
}
