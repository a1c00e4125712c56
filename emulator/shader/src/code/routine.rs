//! The blocks that direct branches reach from one entry: a kernel, or a function that it calls.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::listing::{CodeSnapshot, Listing};
use super::{liveness, waits};
use crate::FaultKind;
use crate::access::{AccessSite, window_for};
use crate::interpret::BlockProgram;
use crate::ir::{Body, Label, RegisterSet, Terminator};
use crate::isa::{Prologue, Target, lower};
use crate::jit::{Compiled, StoredCode};

pub struct Block {
    pub label: Label,
    pub body: Body,
    pub terminator: Terminator<u32>,
    pub live_in: RegisterSet,
    pub instruction_count: u32,
    /// One for each of the body's accesses.
    pub sites: Vec<Arc<AccessSite>>,
    /// The interpreter's programs, made on first use: one for when some lanes are inactive, and one
    /// for when all are active.
    pub programs: [OnceLock<BlockProgram>; 2],
    /// Compiled code that can start here, or null.
    pub native: AtomicPtr<u8>,
    /// Whether any compiled code has it.
    pub was_compiled: AtomicBool,
    /// How often it was sampled while being interpreted.
    pub samples: AtomicU32,
}

pub struct Routine {
    /// The kernel's prologue if there is one, then the other blocks in order of address.
    pub blocks: Vec<Block>,
    pub entry: u32,
    /// Whether waves start at its entry.
    pub has_prologue: bool,
    pub snapshot: CodeSnapshot,
    pub compiled: Mutex<Vec<Compiled>>,
    /// Its entry in the disk cache, if that is on.
    pub stored: Option<StoredCode>,
}

impl Routine {
    /// Lowers a listing to blocks. Accesses are numbered from `first_site`, so that a kernel's
    /// routines use different windows.
    pub fn new(
        mut listing: Listing,
        entry: Label,
        prologue: Option<Prologue>,
        target: Target,
        first_site: usize,
    ) -> Self {
        if target.strict {
            waits::check(&mut listing, entry.address, target.processor.generation);
        }
        // The prologue's block has no label, since a branch to the entry must not run it again.
        let first = prologue.is_none().then_some(entry);
        let mut lowered = BTreeMap::new();
        let mut pending = vec![first];
        while let Some(key) = pending.pop() {
            lowered.entry(key).or_insert_with(|| {
                let start = key.unwrap_or(entry);
                let fetch = |address| match listing.instructions.get(&address) {
                    _ if address != start.address && listing.leaders.contains(&address) => None,
                    Some(decoded) => Some(decoded.as_ref().map_err(Clone::clone)),
                    None => Some(Err(FaultKind::IllegalInstruction(
                        "an instruction that control cannot reach".into(),
                    ))),
                };
                let block = lower(target, start, prologue.filter(|_| key.is_none()), fetch);
                pending.extend(block.terminator.targets().map(Some));
                block
            });
        }
        let (keys, mut lowered): (Vec<_>, Vec<_>) = lowered.into_iter().unzip();
        let position = |key: Option<Label>| keys.partition_point(|other| *other < key);
        let targets: Vec<Vec<_>> = lowered
            .iter()
            .map(|block| block.terminator.targets().map(Some).map(position).collect())
            .collect();
        let live_in = liveness::prune(&mut lowered, &targets);
        let mut site_numbers = first_site..;
        let blocks =
            lowered.into_iter().zip(&keys).zip(live_in).map(|((block, key), live_in)| Block {
                label: key.unwrap_or(entry),
                sites: (block.body.accesses.iter().zip(&mut site_numbers))
                    .map(|(access, number)| {
                        Arc::new(AccessSite::new(window_for(number, access.writes())))
                    })
                    .collect(),
                body: block.body,
                terminator: block.terminator.map(|label| position(Some(label)) as u32),
                live_in,
                instruction_count: block.instruction_count,
                programs: Default::default(),
                native: AtomicPtr::default(),
                was_compiled: AtomicBool::default(),
                samples: AtomicU32::default(),
            });
        Self {
            blocks: blocks.collect(),
            entry: position(first) as u32,
            has_prologue: prologue.is_some(),
            snapshot: listing.snapshot,
            compiled: Mutex::default(),
            stored: None,
        }
    }

    /// The blocks where calls come back.
    pub fn return_points(&self) -> impl Iterator<Item = u32> {
        self.blocks.iter().filter_map(|block| match block.terminator {
            Terminator::Indirect { resume, .. } => resume,
            _ => None,
        })
    }
}
