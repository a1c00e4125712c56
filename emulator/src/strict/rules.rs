//! The rules that can be checked without knowing what happened before.

use std::mem::offset_of;

use bytemuck::bytes_of_mut;
use ochre_hsa_abi::*;
use ochre_shader::AccessKind;
use rangemap::RangeSet;

use super::{Violation, span};
use crate::device::{CopyGeometry, Gpu, Packet};

const KERNARG_ALIGNMENT: u64 = 16;
/// This is far above what compilers allow. It only limits what a descriptor full of junk can cost.
const MAX_KERNARG_BYTES: u32 = 1 << 20;

fn require(
    holds: bool,
    rule: &'static str,
    detail: impl FnOnce() -> String,
) -> Result<(), Violation> {
    if holds { Ok(()) } else { Err(Violation::new(rule, detail())) }
}

/// Checks a value that was written to a doorbell. `floor` is the least that the queue's type
/// allows.
pub fn check_doorbell(
    value: u64,
    floor: u64,
    read_index: u64,
    write_index: u64,
    size: u64,
) -> Result<(), Violation> {
    require(value < write_index, "doorbell", || {
        format!(
            "the doorbell was given {value}, which is no packet's index: \
             the write index is {write_index}"
        )
    })?;
    require(value >= floor, "doorbell", || {
        format!("a single-producer doorbell went back from {floor} to {value}")
    })?;
    require(value < read_index + size, "ring-overrun", || {
        format!("packet {value} was written to a ring of {size} whose read index is {read_index}")
    })
}

pub fn check_signal(gpu: &Gpu, signal: u64) -> Result<(), Violation> {
    let mut kind = AMD_SIGNAL_KIND_INVALID;
    let read = gpu
        .memory()
        .read(signal.wrapping_add(offset_of!(amd_signal_t, kind) as u64), bytes_of_mut(&mut kind));
    require(read.is_ok() && kind == AMD_SIGNAL_KIND_USER, "signal-freed", || {
        format!("{signal:#x} is not a signal")
    })
}

/// Checks a dispatch packet, and returns a copy of its kernel arguments.
pub fn check_dispatch(gpu: &Gpu, packet: &Packet) -> Result<Vec<u8>, Violation> {
    let (fields, grid, group) = (packet.dispatch(), packet.grid_size(), packet.workgroup_size());
    let is_right = |axis: usize| {
        grid[axis] >= group[axis].into() && (axis < packet.dimensions() || grid[axis] == 1)
    };
    require((0..3).all(is_right), "dispatch-shape", || {
        format!(
            "a dispatch of {} dimensions has a grid of {grid:?} in groups of {group:?}",
            packet.dimensions()
        )
    })?;

    let mut kernel = kernel_descriptor_t::default();
    require(
        gpu.memory().read(fields.kernel_object, bytes_of_mut(&mut kernel)).is_ok(),
        "code-freed",
        || {
            format!(
                "kernel object {:#x} is in no frozen executable of this GPU",
                fields.kernel_object
            )
        },
    )?;
    let has_stack = kernel.kernel_code_properties & KERNEL_CODE_PROPERTY_USES_DYNAMIC_STACK != 0;
    for (segment, given, needed) in [
        ("group", fields.group_segment_size, kernel.group_segment_fixed_size),
        (
            "private",
            fields.private_segment_size,
            kernel.private_segment_fixed_size.saturating_add(has_stack.into()),
        ),
    ] {
        require(given >= needed, "segment-size", || {
            format!(
                "a dispatch gives a {segment} segment of {given} bytes \
                 to a kernel that needs at least {needed}"
            )
        })?;
    }

    let address = fields.kernarg_address;
    let mut kernargs = vec![0; kernel.kernarg_size.min(MAX_KERNARG_BYTES) as usize];
    // A kernel that loads no argument has no use for the pointer, whatever size its descriptor
    // gives.
    if kernargs.is_empty() || address == 0 {
        return Ok(Vec::new());
    }
    require(address.is_multiple_of(KERNARG_ALIGNMENT), "kernarg-placement", || {
        format!("kernargs at {address:#x} are not at a multiple of {KERNARG_ALIGNMENT}")
    })?;
    require(gpu.memory().read(address, &mut kernargs).is_ok(), "kernarg-placement", || {
        format!("the GPU cannot reach {} bytes of kernargs at {address:#x}", kernel.kernarg_size)
    })?;
    Ok(kernargs)
}

pub fn check_kernargs_unchanged(
    gpu: &Gpu,
    packet: &Packet,
    submitted: &[u8],
) -> Result<(), Violation> {
    let (address, mut now) = (packet.dispatch().kernarg_address, vec![0; submitted.len()]);
    require(
        gpu.memory().read(address, &mut now).is_ok() && now == submitted,
        "kernarg-reused",
        || format!("kernargs at {address:#x} changed before their dispatch finished"),
    )
}

pub fn check_still_mapped(gpu: &Gpu, address: u64) -> Result<(), Violation> {
    require(gpu.memory().find(address, AccessKind::Read).is_ok(), "memory-freed", || {
        format!("memory at {address:#x} was freed while a kernel was using it")
    })
}

pub fn check_copy(geometry: &CopyGeometry) -> Result<(), Violation> {
    let runs = || geometry.runs(0..geometry.size());
    let read: RangeSet<u64> =
        runs().map(|run| span(run.source, run.size)).filter(|range| !range.is_empty()).collect();
    require(
        !runs().any(|run| read.overlaps(&span(run.destination, run.size))),
        "copy-overlap",
        || {
            format!(
                "a copy from {:#x} to {:#x} overlaps itself",
                geometry.source.address, geometry.destination.address
            )
        },
    )
}
