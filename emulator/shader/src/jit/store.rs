//! Keeps compiled code in the disk cache, so that a later process neither interprets the kernel nor
//! loads LLVM.
//!
//! A routine has one entry, which lists its regions. Each has its blocks, the plans of its accesses
//! and its object file. A later process writes the region's LLVM IR again from those, which takes
//! little time and makes the interpreter calls that the code needs. It uses the object file only if
//! that was compiled from the very same text, so code for anything else can never run.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ochre_cache::{Folder, Key, build_id};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::region::Region;
use super::{Compiled, GENERATOR_LIBRARY, function, install};
use crate::access::{AccessPlan, AccessSite};
use crate::code::Routine;
use crate::isa::Target;

/// The emulator's folder of the disk cache.
pub struct CodeStore {
    folder: Folder,
    /// Identifies the emulator and the code generator.
    build: Vec<u8>,
}

impl CodeStore {
    /// Returns `None` if the libraries cannot be identified. This takes the dynamic loader's lock,
    /// so it is for the application's thread.
    pub fn open(root: &Path) -> Option<Self> {
        let emulator = process_path::get_dylib_path()?.canonicalize().ok()?;
        let generator = emulator.with_file_name(GENERATOR_LIBRARY);
        Some(Self::for_build(root, [build_id(&emulator)?, build_id(&generator)?].concat()))
    }

    pub(crate) fn for_build(root: &Path, build: Vec<u8>) -> Self {
        Self { folder: Folder::new(root, "ochre-host-code"), build }
    }
}

/// A routine's entry in the store.
pub struct StoredCode {
    store: Arc<CodeStore>,
    key: Key,
    /// The regions that were found there, until a worker restores them.
    found: Mutex<Vec<StoredRegion>>,
}

#[derive(Serialize, Deserialize)]
pub struct StoredRegion {
    blocks: Vec<u32>,
    plans: Vec<AccessPlan>,
    module_hash: [u8; blake3::OUT_LEN],
    #[serde(with = "serde_bytes")]
    pub object: Vec<u8>,
}

impl StoredRegion {
    pub fn new(region: &Region, module: &str, object: Vec<u8>) -> Self {
        Self {
            blocks: region.blocks.keys().copied().collect(),
            plans: sites(region).map(|site| site.plan()).collect(),
            module_hash: blake3::hash(module.as_bytes()).into(),
            object,
        }
    }
}

fn sites<'a>(region: &'a Region) -> impl Iterator<Item = &'a Arc<AccessSite>> {
    region.blocks.keys().flat_map(|&block| &region.block(block).sites)
}

impl StoredCode {
    /// Reads the entry of the routine that `describe` writes out.
    pub fn find(
        store: &Arc<CodeStore>,
        target: Target,
        describe: impl FnOnce(&mut blake3::Hasher),
    ) -> Self {
        let mut hasher = blake3::Hasher::new();
        hasher.update(&store.build).update(&[target.host as u8, target.strict.into()]);
        describe(hasher.update(&target.processor.elf_machine.to_le_bytes()));
        let key = Key(hasher.finalize());
        let found = store.folder.load(key).and_then(|bytes| rmp_serde::from_slice(&bytes).ok());
        Self { store: store.clone(), key, found: Mutex::new(found.unwrap_or_default()) }
    }

    pub fn has_regions(&self) -> bool {
        !self.found.lock().is_empty()
    }
}

/// Sends waves to the code that was found for a routine.
pub fn restore(routine: &Routine, target: Target) {
    let Some(entry) = &routine.stored else { return };
    for stored in std::mem::take(&mut *entry.found.lock()) {
        if stored.blocks.iter().any(|&block| block as usize >= routine.blocks.len()) {
            continue;
        }
        let region = Region::new(routine, &stored.blocks);
        for (site, plan) in sites(&region).zip(&stored.plans) {
            site.adopt(plan.clone());
        }
        let (module, calls) = function::write(&region, target);
        if blake3::hash(module.as_bytes()) == stored.module_hash {
            // If the host refuses executable memory, the interpreter still gives right results.
            let _ = install(&region, target, calls, stored);
        }
    }
}

/// Replaces a routine's entry with the regions that waves can still enter.
pub fn save(routine: &Routine) {
    let Some(entry) = &routine.stored else { return };
    let is_in_use = |compiled: &&Compiled| {
        let native = |&block: &u32| routine.blocks[block as usize].native.load(Relaxed);
        compiled.stored.blocks.iter().any(|block| native(block) == compiled.code.entry())
    };
    let compiled = routine.compiled.lock();
    let regions: Vec<_> = compiled.iter().filter(is_in_use).map(|it| &it.stored).collect();
    if let Ok(bytes) = rmp_serde::to_vec(&regions) {
        // A cache that cannot be written only costs a later process time.
        let _ = entry.store.folder.store(entry.key, &bytes);
    }
}
