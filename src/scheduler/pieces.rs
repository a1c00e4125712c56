//! Runs the pieces that a host job puts on its queue's ring. The runner is the job's own event.

use std::collections::VecDeque;
use std::sync::Arc;

use super::pending::Pending;
use super::ring_pool::RingPool;
use super::{Event, Queue, QueueOptions};
use crate::command::{Command, PieceRunner};
use crate::error::Result;

/// The host packs or unpacks one piece of a transfer while the GPU copies another.
const PIECES_IN_FLIGHT: usize = 2;

impl PieceRunner for Event {
    fn run(&self, pieces: &mut dyn Iterator<Item = Command>) -> Result<()> {
        let mut in_flight = VecDeque::new();
        let mut outcome = Ok(());
        for piece in pieces {
            in_flight.push_back(Pending::start_piece(self.command_queue(), piece));
            if in_flight.len() == PIECES_IN_FLIGHT
                && let Some(oldest) = in_flight.pop_front()
            {
                outcome = oldest.wait();
            }
            if outcome.is_err() {
                break;
            }
        }
        outcome.and(wait_for_all(&in_flight))
    }

    fn run_together(&self, pieces: Vec<Command>, is_timed: bool) -> Result<Vec<[u64; 2]>> {
        let mut queue = self.command_queue().clone();
        if is_timed && !queue.is_timed() {
            let options = QueueOptions { profiling: true, ..queue.options };
            queue = Queue::new(&queue.context, queue.gpu.device(), options)?;
        }
        let events: Vec<_> =
            pieces.into_iter().map(|piece| Pending::start_piece(&queue, piece)).collect();
        // The latest goes first, so that one sleep usually covers all.
        wait_for_all(events.iter().rev())?;
        Ok(events.iter().map(|event| event.ran()).collect())
    }

    fn note_own_run(&self, ran: [u64; 2]) {
        self.set_own_run(ran);
    }

    fn is_engine_held_up(&self, to_host: bool) -> bool {
        let queue = self.command_queue();
        RingPool::of(queue.gpu).is_engine_held_up(to_host, queue)
    }
}

/// Even after a failure, a piece in flight may still write to the application's memory.
fn wait_for_all<'a>(events: impl IntoIterator<Item = &'a Arc<Event>>) -> Result<()> {
    let outcomes: Vec<_> = events.into_iter().map(|event| event.wait()).collect();
    outcomes.into_iter().collect()
}
