//! The facts that `ochre run --profile` gathers. The rows are also its JSON.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use ochre_analysis::journal::{AccessCounts, BlockCounts, Counts, Entry, Launch};
use serde::Serialize;
use serde_json::json;

use super::kernels::{Disassembly, KernelId, Kernels};
use super::{Reader, Report, table};
use crate::Result;
use crate::inspect::Occupancy;

/// Roughly how many instructions a GPU executes in the time that memory takes for one line.
const TRANSACTION_COST: u64 = 8;
const MOST_SIZES: usize = 64;

#[derive(Default)]
pub struct Profile {
    kernels: BTreeMap<KernelId, KernelTotals>,
    transfers: BTreeMap<String, TransferRow>,
    /// The emulator's counts wait here for their launch. Those of a driver's own kernels get none.
    unclaimed: BTreeMap<(u32, u64), CodeCounts>,
    gaps: BTreeSet<String>,
}

/// By address, or within a kernel's totals by offset in its code object.
#[derive(Default)]
struct CodeCounts {
    blocks: BTreeMap<(u64, u32), BlockCounts>,
    accesses: BTreeMap<u64, AccessCounts>,
}

impl CodeCounts {
    fn add(&mut self, counts: Counts, base: u64) {
        for ((address, length), more) in counts.blocks {
            *self.blocks.entry((address.wrapping_sub(base), length)).or_default() += more;
        }
        for (address, more) in counts.accesses {
            *self.accesses.entry(address.wrapping_sub(base)).or_default() += more;
        }
    }
}

#[derive(Default)]
struct KernelTotals {
    launches: u64,
    nanoseconds: u64,
    sizes: Vec<Sizes>,
    counts: CodeCounts,
}

#[derive(Serialize)]
pub struct Sizes {
    pub global_size: Vec<u32>,
    pub local_size: Vec<u32>,
    pub local_bytes: u32,
    pub launches: u64,
}

#[derive(Serialize)]
pub struct KernelRow {
    pub name: String,
    pub launches: u64,
    pub nanoseconds: u64,
    /// The commonest first. The occupancy is for that one.
    pub sizes: Vec<Sizes>,
    pub vgprs: u32,
    pub sgprs: u32,
    pub scratch_bytes: u32,
    pub occupancy: Occupancy,
    /// Only the emulator counts.
    pub work: Option<Work>,
    /// The costliest first.
    pub lines: Vec<LineRow>,
}

#[derive(Serialize)]
pub struct LineRow {
    pub file: String,
    /// 0 for code that belongs to no line.
    pub line: u32,
    pub text: String,
    #[serde(flatten)]
    pub work: Work,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Work {
    pub cost: u64,
    pub instructions: u64,
    /// Both are sums over the vector instructions.
    pub active_lanes: u64,
    pub lanes: u64,
    #[serde(flatten)]
    pub memory: AccessCounts,
}

#[derive(Default, Serialize)]
pub struct TransferRow {
    pub kind: String,
    pub count: u64,
    pub bytes: u64,
    pub nanoseconds: u64,
}

impl Work {
    fn add(&mut self, instructions: u64, [active_lanes, lanes]: [u64; 2], memory: AccessCounts) {
        self.cost += instructions + TRANSACTION_COST * memory.transactions + memory.bank_conflicts;
        self.instructions += instructions;
        self.active_lanes += active_lanes;
        self.lanes += lanes;
        self.memory += memory;
    }
}

impl KernelTotals {
    fn add(&mut self, launch: Launch) {
        self.launches += 1;
        self.nanoseconds += launch.nanoseconds;
        let Launch { global_size, local_size, local_bytes, .. } = launch;
        let is_same = |it: &&mut Sizes| {
            (&it.global_size, &it.local_size, it.local_bytes)
                == (&global_size, &local_size, local_bytes)
        };
        if let Some(known) = self.sizes.iter_mut().find(is_same) {
            known.launches += 1;
        } else if self.sizes.len() < MOST_SIZES {
            self.sizes.push(Sizes { global_size, local_size, local_bytes, launches: 1 });
        }
    }
}

/// The kernel's work as a whole, and line by line.
fn share_out(counts: &CodeCounts, code: &Disassembly, wave_size: u32) -> (Work, Vec<LineRow>) {
    let (mut total, mut lines) = (Work::default(), BTreeMap::new());
    let mut add = |line: &Option<_>, instructions, lanes, memory| {
        total.add(instructions, lanes, memory);
        lines.entry(line.clone()).or_insert_with(Work::default).add(instructions, lanes, memory);
    };
    for (&(offset, length), block) in &counts.blocks {
        for instruction in code.split_at(offset).1.iter().take(length as usize) {
            let lanes = [block.active_lanes, block.runs * u64::from(wave_size)];
            let lanes = if instruction.text.starts_with("s_") { [0; 2] } else { lanes };
            add(&instruction.line, block.runs, lanes, AccessCounts::default());
        }
    }
    for (&offset, &memory) in &counts.accesses {
        add(code.split_at(offset).1.first().map_or(&None, |it| &it.line), 0, [0; 2], memory);
    }
    let row = |(line, work): (Option<_>, Work)| {
        let text = line.as_ref().and_then(|line| code.text_of(line)).unwrap_or_default().into();
        let (file, line) = line.map_or((String::new(), 0), |line| (line.file, line.number));
        LineRow { file, line, text, work }
    };
    let mut rows: Vec<_> = lines.into_iter().map(row).collect();
    rows.sort_by_key(|row| Reverse(row.work.cost));
    (total, rows)
}

impl Reader for Profile {
    fn read(&mut self, process: u32, entry: Entry, kernels: &mut Kernels) {
        match entry {
            Entry::Counts { kernel, counts } => {
                self.unclaimed.entry((process, kernel)).or_default().add(counts, 0);
            }
            Entry::Launch(launch) => {
                let Some((kernel, base)) = kernels.find(process, launch.kernel) else { return };
                let totals = self.kernels.entry(kernel).or_default();
                if let Some(CodeCounts { blocks, accesses }) =
                    self.unclaimed.remove(&(process, launch.kernel))
                {
                    let (blocks, accesses) = (Vec::from_iter(blocks), Vec::from_iter(accesses));
                    totals.counts.add(Counts { blocks, accesses }, base);
                }
                totals.add(launch);
            }
            Entry::Transfer { verb, bytes, nanoseconds } => {
                let new = TransferRow { kind: verb.clone(), ..TransferRow::default() };
                let row = self.transfers.entry(verb).or_insert(new);
                row.count += 1;
                row.bytes += bytes;
                row.nanoseconds += nanoseconds;
            }
            Entry::Gap(gap) => _ = self.gaps.insert(gap),
            _ => {}
        }
    }

    fn report(self: Box<Self>, kernels: &mut Kernels) -> Result<Report> {
        let Self { kernels: totals, transfers, mut gaps, .. } = *self;
        let mut totals: Vec<_> = totals.into_iter().collect();
        // The kernels of one program share its disassembly.
        totals.sort_by(|(a, _), (b, _)| a.code.cmp(&b.code));
        let mut disassembled: Option<(String, Disassembly)> = None;
        let mut row_of = |id: &KernelId, mut totals: KernelTotals| -> Result<KernelRow> {
            let (mut metadata, target) = kernels.metadata(id)?;
            totals.sizes.sort_by_key(|sizes| Reverse(sizes.launches));
            metadata.group_segment_size = totals.sizes[0].local_bytes;
            metadata.max_work_group_size = totals.sizes[0].local_size.iter().product();
            let (mut work, mut lines) = (None, Vec::new());
            if !totals.counts.blocks.is_empty() {
                let code = match disassembled.take().filter(|(code, _)| *code == id.code) {
                    Some(known) => known,
                    None => (id.code.clone(), kernels.disassemble(id)?),
                };
                let shares =
                    share_out(&totals.counts, &disassembled.insert(code).1, metadata.wave_size);
                (work, lines) = (Some(shares.0), shares.1);
            }
            Ok(KernelRow {
                name: id.name.clone(),
                launches: totals.launches,
                nanoseconds: totals.nanoseconds,
                sizes: totals.sizes,
                vgprs: metadata.vgprs,
                sgprs: metadata.sgprs,
                scratch_bytes: metadata.private_segment_size,
                occupancy: Occupancy::of(&metadata, target),
                work,
                lines,
            })
        };
        let mut rows = Vec::new();
        for (id, totals) in totals {
            match row_of(&id, totals) {
                Ok(row) => rows.push(row),
                Err(cause) => _ = gaps.insert(format!("`{}` is left out: {cause}", id.name)),
            }
        }
        // The emulator's times say nothing about a GPU's.
        rows.sort_by_key(|row| Reverse(row.work.map_or(row.nanoseconds, |work| work.cost)));
        let transfers: Vec<_> = transfers.into_values().collect();
        let mut text = table::render(&rows, &transfers);
        text.extend(gaps.iter().map(|gap| format!("ochre: note: {gap}\n")));
        let json = json!({"kernels": rows, "transfers": transfers, "notes": gaps});
        Ok(Report { text, json, is_failure: false })
    }
}
