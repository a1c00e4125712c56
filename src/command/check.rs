//! The buffer through which one checked launch gets its bounds and returns its mistakes.

use std::mem::offset_of;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use ochre_analysis::buffer::{
    self, BadAccess, Bounds, Finding, Findings, Header, MOST_FINDINGS, NEVER_WRITTEN,
};
use ochre_analysis::journal::{self, Entry, Mistake};
use ochre_analysis::sites::Table;
use ochre_compiler_interface::hidden;
use ochre_hsa::{Allocation, HostSpan};

use super::mistakes::Narrator;
use crate::device::Placement;
use crate::error::Result;
use crate::kernel::{Launch, Reach};

/// Reports what it holds when it is dropped, since a launch that lost its device has a story too.
pub(crate) struct CheckBuffer {
    memory: Allocation,
    launch: Launch,
    counts: usize,
    examples: usize,
    findings: usize,
}

impl CheckBuffer {
    /// `None` if the kernel has no checks.
    pub(super) fn new(launch: &Launch) -> Result<Option<Box<Self>>> {
        let Some(table) = launch.code.check_table() else { return Ok(None) };
        let (bounds, allocations) = (bounds_of(launch, table), allocations_of(launch));
        let mut end = size_of::<Header>() + size_of_val(&bounds[..]);
        let mut place = |size: usize| {
            end += size;
            end - size
        };
        let allocations_start = place(size_of_val(&allocations[..]));
        let counts = place(table.sites.len() * size_of::<u64>());
        let findings = place(size_of::<Findings>());
        let examples = place((table.sites.len() + 1) * size_of::<BadAccess>());
        // The memory is cached, so that the kernel's atomics need not cross the bus.
        let memory = launch.code.gpu.allocate_whole(Placement::HostCached, end)?;
        let address = |offset: usize| memory.address() + offset as u64;
        let header = Header {
            allocations: address(allocations_start),
            allocation_count: allocations.len() as u64,
            counts: address(counts),
            examples: address(examples),
            findings: address(findings),
        };
        let mut start = [
            bytemuck::bytes_of(&header),
            bytemuck::cast_slice(&bounds),
            bytemuck::cast_slice(&allocations),
        ]
        .concat();
        start.resize(findings + offset_of!(Findings, list), 0);
        let buffer = Self { memory, launch: launch.clone(), counts, examples, findings };
        buffer.bytes().write(0, &start);
        Ok(Some(Box::new(buffer)))
    }

    /// Puts its address among the launch's hidden arguments.
    pub(super) fn announce(&self, kernargs: &mut [u8]) {
        if let Some(start) = self.launch.code.hidden_start {
            kernargs[start + hidden::CHECK_BUFFER..][..8]
                .copy_from_slice(&self.memory.address().to_le_bytes());
        }
    }

    fn bytes(&self) -> HostSpan<'_> {
        self.memory.host_span().expect("a check buffer is in host memory")
    }

    fn read<T: Pod>(&self, offset: usize, count: usize) -> Vec<T> {
        let mut values = vec![T::zeroed(); count];
        self.bytes().read(offset, bytemuck::cast_slice_mut(&mut values));
        values
    }

    fn mistakes(&self, table: &Table) -> Vec<Mistake> {
        let narrator = Narrator { launch: &self.launch, table };
        let mut mistakes = Vec::new();
        let counts = self.read::<u64>(self.counts, table.sites.len());
        for (site, count) in counts.into_iter().enumerate().filter(|(_, count)| *count > 0) {
            let example = self.read(self.examples + (site + 1) * size_of::<BadAccess>(), 1);
            mistakes.push(narrator.bad_access(&table.sites[site], &example[0], count));
        }
        let [count, is_incomplete] = self.read::<[u32; 2]>(self.findings, 1)[0];
        let list = self.findings + offset_of!(Findings, list);
        let findings = self.read::<Finding>(list, MOST_FINDINGS.min(count as usize));
        let is_in_race = |site| {
            let mut races = findings.iter().filter(|finding| finding.kind == Finding::RACE);
            races.any(|race| race.site == site || race.other_site == site)
        };
        // A read that overtakes its write is one mistake, and the race describes it better.
        let worth_telling = findings
            .iter()
            .filter(|finding| finding.kind != Finding::UNWRITTEN_READ || !is_in_race(finding.site));
        mistakes.extend(worth_telling.filter_map(|finding| narrator.finding(finding)));
        if is_incomplete != 0 {
            let name = &self.launch.code.metadata.name;
            journal::write(Entry::Gap(format!(
                "`{name}` met a limit of the search for races, so some may be missing"
            )));
        }
        mistakes
    }
}

impl Drop for CheckBuffer {
    fn drop(&mut self) {
        let table = self.launch.code.check_table();
        for mistake in table.map(|table| self.mistakes(table)).unwrap_or_default() {
            journal::write(Entry::Mistake(Box::new(mistake)));
        }
    }
}

fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start < b.end && b.start < a.end
}

fn bounds_of(launch: &Launch, table: &Table) -> Vec<Bounds> {
    let written = table.written_arguments.get(&launch.code.metadata.name);
    // Two arguments may name the same memory.
    let may_be_written = |reach: &Reach| {
        let is_alias =
            |other: &Reach| other.is_global() && overlap(&other.addresses, &reach.addresses);
        !reach.is_global()
            || written.is_none_or(|written| {
                written.iter().filter_map(|&index| launch.reaches.get(index)).any(is_alias)
            })
    };
    let bounds = launch.reaches.iter().zip(0..).map(|(reach, index)| Bounds {
        offset: reach.pointer.wrapping_sub(reach.addresses.start) as i64,
        size: reach.size(),
        writable_size: if reach.is_writable { reach.size() } else { 0 },
        object: (index | if may_be_written(reach) { 0 } else { NEVER_WRITTEN }).into(),
    });
    bounds.collect()
}

/// The launch's buffers, all that its context names by address, and the program's own variables.
fn allocations_of(launch: &Launch) -> Vec<buffer::Allocation> {
    let arguments = launch.reaches.iter().filter(|reach| reach.is_global());
    let mut ranges = launch.context.address_space.reachable();
    ranges.extend(arguments.map(|reach| (reach.addresses.clone(), reach.is_writable)));
    ranges.extend(launch.code.introduce().map(|program| (program, true)));
    ranges.sort_by_key(|(range, _)| range.start);
    let mut allocations = vec![buffer::Allocation::zeroed()];
    for (Range { start, end }, is_writable) in ranges {
        let writable_end = if is_writable { end } else { start };
        match allocations.last_mut() {
            Some(last) if start < last.end => {
                last.end = last.end.max(end);
                last.writable_end = last.writable_end.max(if is_writable { end } else { 0 });
            }
            _ => allocations.push(buffer::Allocation { start, end, writable_end }),
        }
    }
    allocations
}
