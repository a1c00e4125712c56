//! Strict mode's check that no register is used before the `s_waitcnt` that covers its load.
//!
//! The check follows every path through the code once, as a compiler does when it inserts the
//! waits, so it costs nothing while the kernel runs. An instruction that comes too early is
//! replaced by a fault, which a wave raises if it gets there.

use std::collections::{BTreeMap, BTreeSet};

use super::listing::Listing;
use crate::decode::{Instruction, Operand, ParsedOperand};
use crate::ir::Register;
use crate::isa::flow;
use crate::{FaultKind, Generation};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Unit {
    /// Vector memory, whose loads return in order.
    Vector,
    /// RDNA 4's samples, which return in order. Earlier GPUs count them with vector memory.
    Sample,
    /// Local memory, whose loads return in order.
    Local,
    /// Scalar memory, whose loads return in any order.
    Scalar,
}

impl Unit {
    fn counter(self, generation: Generation) -> &'static str {
        let names = if generation == Generation::Gfx12 {
            ["loadcnt", "samplecnt", "dscnt", "kmcnt"]
        } else {
            ["vmcnt", "vmcnt", "lgkmcnt", "lgkmcnt"]
        };
        names[self as usize]
    }

    /// How many of this unit's operations a wait lets stay in flight, if it waits for them at all.
    fn allowed_by(self, wait: &Instruction, generation: Generation) -> Option<i64> {
        let (counter, counts) = (self.counter(generation), i64::from(wait.immediate()));
        match wait.mnemonic().split('_').collect::<Vec<_>>()[2..] {
            [] if generation == Generation::Gfx12 => Some(0),
            [] => wait.number(counter),
            ["idle"] => Some(0),
            [first, _] if first == counter => Some(counts >> 8 & 63),
            [.., last] if last == counter => Some(counts & 63),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Load {
    /// How many later operations are sure to finish after it.
    followers: i64,
    address: u64,
}

/// The loads that may be in flight.
type Pending = BTreeMap<(Register, Unit), Load>;

/// The counters hold no more than this, so an older load has finished.
const MAX_COUNT: i64 = 63;

pub fn check(listing: &mut Listing, entry: u64, generation: Generation) {
    let mut states = BTreeMap::from([(entry, Pending::new())]);
    let mut changed = BTreeSet::from([entry]);
    let mut reports = BTreeMap::new();
    while let Some(mut address) = changed.pop_first() {
        let mut pending = states[&address].clone();
        let mut reach = |target, pending: &Pending| {
            let is_new = !states.contains_key(&target);
            if merge(states.entry(target).or_default(), pending) || is_new {
                changed.insert(target);
            }
        };
        while let Some(Ok(instruction)) = listing.instructions.get(&address) {
            if let Some(((register, unit), load)) = step(instruction, &mut pending, generation) {
                let source =
                    listing.instructions[&load.address].as_ref().map_or("", |load| &load.text);
                let (text, counter) = (&instruction.text, unit.counter(generation));
                reports.insert(
                    address,
                    format!(
                        "`{text}` uses {register} before a wait on {counter} covers `{source}`"
                    ),
                );
            }
            let flow = flow(instruction);
            if let Some(target) = flow.target {
                reach(target, &pending);
            }
            address = instruction.next_address();
            if !flow.falls_through {
                break;
            }
            if listing.leaders.contains(&address) {
                reach(address, &pending);
                break;
            }
        }
    }
    listing.instructions.extend(
        reports.into_iter().map(|(address, text)| (address, Err(FaultKind::MissingWait(text)))),
    );
}

fn merge(into: &mut Pending, from: &Pending) -> bool {
    let mut changed = false;
    for (key, load) in from {
        if into.get(key).is_none_or(|known| load.followers < known.followers) {
            into.insert(*key, *load);
            changed = true;
        }
    }
    changed
}

fn registers(operand: &ParsedOperand) -> impl Iterator<Item = Register> + use<> {
    let ParsedOperand { value, count, .. } = *operand;
    (0..count).filter_map(move |index| match value {
        Operand::Sgpr(first) => Some(Register::Scalar(first + index as u8)),
        Operand::Vgpr(first) => Some(Register::Vector(first + index)),
        _ => None,
    })
}

/// The units that count an instruction among their loads, and whether it fills its first operand.
fn classify(instruction: &Instruction, generation: Generation) -> (&'static [Unit], bool) {
    let name = instruction.name();
    let mentions = |words: &[&str]| words.iter().any(|word| name.contains(word));
    let returns = mentions(&["_load", "image_sample", "image_get"])
        || name.contains("_atomic") && instruction.returns_old_value();
    // Stores have had a counter of their own since RDNA.
    let is_counted = returns || generation < Generation::Gfx10 || name == "global_inv";
    match name.split('_').next() {
        Some("s") if returns || mentions(&["memtime", "memrealtime", "sendmsg_rtn"]) => {
            (&[Unit::Scalar], true)
        }
        Some("ds") => {
            (&[Unit::Local], mentions(&["read", "rtn", "permute", "swizzle", "append", "consume"]))
        }
        Some("flat") if is_counted => (&[Unit::Vector, Unit::Local], returns),
        Some("flat") => (&[Unit::Local], false),
        Some("image") if generation == Generation::Gfx12 && name.contains("_sample") => {
            (&[Unit::Sample], true)
        }
        Some("global" | "scratch" | "buffer" | "image") if is_counted => (&[Unit::Vector], returns),
        _ => (&[], false),
    }
}

/// Drops a load under every counter that it has.
fn forget(pending: &mut Pending, register: Register, load: Load) {
    pending.retain(|(other, _), twin| (*other, twin.address) != (register, load.address));
}

/// Moves past one instruction, and returns a load that it should have waited for.
fn step(
    instruction: &Instruction,
    pending: &mut Pending,
    generation: Generation,
) -> Option<((Register, Unit), Load)> {
    let name = instruction.name();
    if name.starts_with("s_wait") {
        let before = pending.clone();
        let allowed = [Unit::Vector, Unit::Sample, Unit::Local, Unit::Scalar]
            .map(|unit| unit.allowed_by(instruction, generation));
        pending.retain(|(_, unit), load| {
            allowed[*unit as usize].is_none_or(|allowed| load.followers < allowed)
        });
        // Which counter a flat load needs depends on its addresses, so either will do.
        for (key @ (register, _), load) in before {
            if !pending.contains_key(&key) {
                forget(pending, register, load);
            }
        }
        return None;
    }
    let (units, fills) = classify(instruction, generation);
    let used = instruction
        .operands
        .iter()
        .skip(fills.into())
        .chain(instruction.partner.iter().flat_map(|partner| &partner.operands))
        .flat_map(registers);
    let early = used
        .flat_map(|register| pending.range((register, Unit::Vector)..=(register, Unit::Scalar)))
        .next();
    let early = early.map(|(key, load)| (*key, *load));
    if name == "s_swappc_b64" || name == "s_call_b64" {
        // By the calling convention, the callee waits for everything.
        pending.clear();
    }
    for &unit in units {
        pending.retain(|key, load| {
            load.followers += i64::from(key.1 == unit && unit != Unit::Scalar);
            load.followers < MAX_COUNT
        });
        for register in instruction.operands.iter().take(fills.into()).flat_map(registers) {
            let load = Load { followers: 0, address: instruction.address };
            // A wait that covers this load covers the one before it too, even if that is flat.
            if let Some(earlier) = pending.insert((register, unit), load)
                && earlier.address != load.address
            {
                forget(pending, register, earlier);
            }
        }
    }
    early
}
