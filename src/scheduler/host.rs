//! Commands that the CPU carries out or drives: large transfers, and work on shared virtual memory.

use std::collections::VecDeque;
use std::sync::Arc;

use super::arena::ARENA_SIZE;
use super::pending::Pending;
use super::{Command, HostPlace, Queue, note_outside_write};
use crate::memory::copy_rows;
use crate::{Extent, Place, Result};

/// Transfers up to this size ride on the ring, in kernarg memory. That spares them a thread and the
/// DMA engine.
const MOST_ON_RING: usize = 16 << 10;
/// Copies within host memory up to this size take less time than waking a thread would.
const MOST_BRIEF: usize = 64 << 10;
/// Rows this long get a DMA copy each. Shorter ones are packed, and a kernel puts them in their
/// places.
const SHORTEST_DMA_ROW: usize = 64 << 10;
const PACKED_PIECE: usize = ARENA_SIZE / 8;

/// The device's end of a read or write, and the extent.
fn transfer(command: &Command) -> Option<(&Place, Extent)> {
    match command {
        Command::Read { from: place, extent, .. } | Command::Write { to: place, extent, .. } => {
            Some((place, *extent))
        }
        _ => None,
    }
}

/// Whether the command needs the CPU once its dependencies have completed, and so cannot be a
/// packet.
pub(super) fn must_run(command: &Command, queue: &Queue) -> bool {
    match transfer(command) {
        Some((place, extent)) => {
            // A write on the ring takes its bytes early, while a kernel could still be writing them
            // in SVM.
            let may_be_early = matches!(command, Command::Write { .. })
                && queue.context.pointers.shares_host_memory();
            extent.bytes() > MOST_ON_RING
                || may_be_early
                || place.memory.storage.direct_span(queue.device).is_some()
        }
        None => matches!(
            command,
            Command::Migrate { .. }
                | Command::HostCopy { .. }
                | Command::HostFill { .. }
                | Command::Transfer(_)
                | Command::Call(_)
        ),
    }
}

/// Whether any thread may run it in passing: it is small, and waits for nothing.
pub(super) fn is_brief(command: &Command, queue: &Queue) -> bool {
    match command {
        Command::HostCopy { to, .. } | Command::HostFill { to, .. } => to.len() <= MOST_BRIEF,
        Command::Transfer(_) => false,
        _ if queue.shares_memory() => false,
        _ => transfer(command).is_none_or(|(place, extent)| {
            extent.bytes() <= MOST_BRIEF && place.memory.storage.direct_span(queue.device).is_some()
        }),
    }
}

/// Its dependencies have completed, and its buffers are on the queue's device.
pub(super) fn run(command: &Command, queue: &Arc<Queue>) -> Result<()> {
    match command {
        Command::Read { from, to, extent } => {
            return move_rows(queue, from, *to, *extent, Direction::ToHost);
        }
        Command::Write { from, to, extent } => {
            return move_rows(queue, to, *from, *extent, Direction::ToDevice);
        }
        Command::HostCopy { from, to } => to.copy_from(*from),
        Command::HostFill { to, pattern } => {
            let pattern = pattern.repeated();
            (0..to.len())
                .step_by(pattern.len())
                .for_each(|at| to.write(at, &pattern[..pattern.len().min(to.len() - at)]));
        }
        Command::Transfer(transfer) => transfer()?,
        Command::Call(call) => call(),
        _ => return Ok(()),
    }
    note_outside_write();
    Ok(())
}

#[derive(Clone, Copy)]
enum Direction {
    ToHost,
    ToDevice,
}

fn move_rows(
    queue: &Arc<Queue>,
    place: &Place,
    host: HostPlace,
    extent: Extent,
    direction: Direction,
) -> Result<()> {
    let storage = &place.memory.storage;
    let (bytes, layout) = host.resolve(place)?;
    if let Some(direct) = storage.direct_span(queue.device) {
        match direction {
            Direction::ToHost => copy_rows(bytes, layout, direct, place.layout, extent),
            Direction::ToDevice => {
                copy_rows(direct, place.layout, bytes, layout, extent);
                note_outside_write();
            }
        }
        return Ok(());
    }
    let (simple, [on_host, on_device]) = extent.simplify([layout, place.layout]);
    if !simple.is_linear() && simple.row_bytes < SHORTEST_DMA_ROW {
        return move_packed(queue, place, host, extent, direction);
    }
    on_host.rows(simple).zip(on_device.rows(simple)).try_for_each(|(row, offset)| match direction {
        Direction::ToHost => storage.read(queue.device, offset, bytes.part(row, simple.row_bytes)),
        Direction::ToDevice => {
            storage.write(queue.device, offset, bytes.part(row, simple.row_bytes))
        }
    })
}

/// Sends the rows over the ring, two pieces at a time.
fn move_packed(
    queue: &Arc<Queue>,
    place: &Place,
    host: HostPlace,
    extent: Extent,
    direction: Direction,
) -> Result<()> {
    let rows = (PACKED_PIECE / extent.row_bytes).max(1);
    let most = Extent { row_bytes: extent.row_bytes, rows, slices: (rows / extent.rows).max(1) };
    let mut in_flight = VecDeque::new();
    let mut outcome = Ok(());
    for (position, extent) in extent.pieces(most) {
        let (place, host) =
            (Place { layout: place.layout.at(position), ..place.clone() }, host.at(position));
        let piece = Pending::piece(
            queue,
            match direction {
                Direction::ToHost => Command::Read { from: place, to: host, extent },
                Direction::ToDevice => Command::Write { from: host, to: place, extent },
            },
        );
        in_flight.push_back(piece.event.clone());
        piece.start(false);
        if in_flight.len() == 2 {
            outcome = in_flight.pop_front().map_or(Ok(()), |event| event.wait());
        }
        if outcome.is_err() {
            break;
        }
    }
    // Even after a failure: a piece in flight may still write to the application's memory.
    in_flight.iter().map(|event| event.wait()).fold(outcome, Result::and)
}
