//! A command between its enqueue call and its execution.

use std::collections::VecDeque;
use std::sync::Arc;

use opencl_sys::CL_COMPLETE;
use smallvec::SmallVec;

use super::fence::Fence;
use super::ring::RingPosition;
use super::ring_pool::RingPool;
use super::{Event, Queue, Submission};
use crate::command::{Command, JobThread, Work};
use crate::error::{Error, Result};

pub(super) type Dependencies = SmallVec<[Arc<Event>; 2]>;

/// Past this many, a command waits on the host and not behind a row of barrier packets.
const MOST_AWAITED_FENCES: usize = 20;
/// The same for a DMA copy.
const MOST_AWAITED_BY_COPY: usize = 5;
/// The command type of a piece, whose event no application sees.
pub(super) const PIECE: u32 = 0;

/// Commands that a change of status has just let go of.
///
/// They are gathered here while locks are held, and advanced afterwards. Working through a list,
/// and not by recursion, lets a chain of dependencies be of any length.
#[derive(Default)]
pub(super) struct Unblocked(VecDeque<Box<Pending>>);

impl Unblocked {
    pub fn extend(&mut self, commands: impl IntoIterator<Item = Box<Pending>>) {
        self.0.extend(commands);
    }

    /// The caller holds no lock of the scheduler's.
    pub fn advance_all(&mut self) {
        while let Some(pending) = self.0.pop_front() {
            pending.advance(self);
        }
    }
}

/// Where a command goes next, and how far its dependencies must be for that.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Route {
    /// To its ring. A dependency that it [can follow](Pending::can_follow) need only be submitted.
    Ring,
    /// To its ring, once all its dependencies have completed.
    RingAfterCompletion,
    /// To a transfer thread, which makes its memory current and sends it on to the ring.
    Fetch,
    /// To the thread that is to run its host job.
    Host(JobThread),
    /// Nowhere: a dependency has failed. It fails too, after the commands before it in its queue.
    Fail,
}

/// A command that is held on the host.
///
/// It looks at its dependencies in turn, and is [held](Event::hold) by the first that is not far
/// enough for its route. When that one's status changes, it goes on from there.
pub(super) struct Pending {
    pub event: Arc<Event>,
    pub command: Command,
    /// Whether someone may wait for this very command, which then needs a signal of its own.
    pub is_observed: bool,
    /// First those that its queue's order adds, and then its wait list.
    dependencies: Dependencies,
    /// How many of the dependencies come from its queue's order.
    from_queue: usize,
    /// How many of the dependencies are known to be far enough for its route.
    cleared: usize,
    route: Route,
    /// Whether its memory has been made current, and its writes have been noted.
    has_its_memory: bool,
}

/// What a command's packets must wait for on the GPU.
#[derive(Default)]
pub(super) struct Predecessors {
    pub on_own_ring: bool,
    /// Of those on other rings. A DMA engine has no barrier bit, so for a copy that is all of them.
    pub fences: SmallVec<[Arc<Fence>; 1]>,
    /// Whether any [writes to the host](RingPosition::writes_host).
    pub write_host: bool,
    /// Whether any [needs an acquire](RingPosition::needs_acquire).
    pub need_acquire: bool,
}

impl Pending {
    pub fn new(
        event: Arc<Event>,
        command: Command,
        earlier_in_queue: Dependencies,
        submission: &Submission<'_>,
    ) -> Self {
        let (from_queue, mut dependencies) = (earlier_in_queue.len(), earlier_in_queue);
        dependencies.extend(submission.wait_list.iter().cloned());
        let route = match command.work {
            Work::None | Work::Packets(_) | Work::Dma(_) => Route::Ring,
            Work::Host(thread, _) => Route::Host(thread),
        };
        Self {
            event,
            command,
            is_observed: submission.is_observed || submission.is_blocking,
            dependencies,
            from_queue,
            cleared: 0,
            route,
            has_its_memory: false,
        }
    }

    /// Starts a piece of a host job. The job's command has seen to its order and its memory.
    pub fn start_piece(queue: &Arc<Queue>, piece: Command) -> Arc<Event> {
        let submission = Submission { is_observed: true, ..Submission::default() };
        let event = Event::new_command(queue, PIECE);
        let pending = Self::new(event.clone(), piece, Dependencies::new(), &submission);
        Self { has_its_memory: true, ..pending }.start(false);
        event
    }

    pub fn queue(&self) -> &Arc<Queue> {
        self.event.command_queue()
    }

    /// Takes a new command as far as it can go. A caller that will wait anyway does all itself, if
    /// the GPU has no part in the command.
    pub fn start(mut self, is_blocking: bool) {
        let mut unblocked = Unblocked::default();
        let runs_here = is_blocking && matches!(self.command.work, Work::None | Work::Host(..));
        if runs_here && self.dependencies.iter().all(|event| event.wait().is_ok()) {
            self.run_on_host(&mut unblocked);
        } else if self.next_obstacle().is_none() {
            self.follow_route(&mut unblocked);
        } else {
            Box::new(self).advance(&mut unblocked);
        }
        unblocked.advance_all();
    }

    fn advance(mut self: Box<Self>, unblocked: &mut Unblocked) {
        while let Some(obstacle) = self.next_obstacle() {
            self.event.note_obstacle(&obstacle);
            match obstacle.hold(self) {
                Some(pending) => self = pending,
                None => return,
            }
        }
        self.follow_route(unblocked);
    }

    /// Whether it can go to its ring before this dependency completes, and wait for it there.
    pub fn can_follow(&self, dependency: &Event) -> bool {
        let Some(position) = dependency.position() else { return false };
        self.route == Route::Ring
            && position.ring.gpu == self.queue().gpu
            && !position.ends_on_host
            && (!position.has_output_pending || self.shares_packet_ring_with(position))
            && !(position.writes_host && self.command.reads_host_early())
    }

    fn shares_packet_ring_with(&self, position: RingPosition) -> bool {
        std::ptr::eq(position.ring, self.queue().ring) && self.command.dma_reads().is_none()
    }

    /// The first dependency that still holds it back.
    fn next_obstacle(&mut self) -> Option<Arc<Event>> {
        while let Some(dependency) = self.dependencies.get(self.cleared) {
            let status = dependency.known_status();
            if status < CL_COMPLETE && self.route != Route::Fail {
                self.dependencies.truncate(self.from_queue);
                self.reroute(Route::Fail);
            } else if status <= CL_COMPLETE || self.can_follow(dependency) {
                self.cleared += 1;
            } else {
                return Some(dependency.clone());
            }
        }
        None
    }

    fn reroute(&mut self, route: Route) {
        (self.route, self.cleared) = (route, 0);
    }

    /// Has it look at its dependencies again, for another route.
    fn divert(mut self, route: Route, unblocked: &mut Unblocked) {
        self.reroute(route);
        unblocked.extend([Box::new(self)]);
    }

    /// For a transfer that the DMA engine's ring cannot take.
    pub fn divert_to_host(self, unblocked: &mut Unblocked) {
        self.divert(Route::Host(JobThread::Transfer), unblocked);
    }

    /// Its dependencies are as far as its route needs.
    fn follow_route(self, unblocked: &mut Unblocked) {
        match self.route {
            Route::Ring | Route::RingAfterCompletion => self.submit(unblocked),
            Route::Fetch => self.on_transfer_thread(Self::fetch_for_ring),
            Route::Host(JobThread::Any) if self.has_current_memory() => {
                self.run_on_host(unblocked);
            }
            Route::Host(JobThread::Any | JobThread::Transfer) => {
                self.on_transfer_thread(Self::run_on_host);
            }
            Route::Host(JobThread::Separate) => {
                let callbacks = self.queue().context.callbacks.clone();
                callbacks.run_beside(self.into_job(Self::run_on_host));
            }
            Route::Fail => {
                let error = self.queue().gpu.loss().cloned().unwrap_or_else(|| {
                    let cause = "a command that it waited for failed";
                    error!(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST, "{cause}")
                });
                self.fail(error, unblocked);
            }
        }
    }

    fn on_transfer_thread(self, step: fn(Self, &mut Unblocked)) {
        RingPool::of(self.queue().gpu).transfer_threads.run(self.into_job(step));
    }

    /// Wraps a step for another thread, which then also advances whatever the step unblocks.
    fn into_job(self, step: fn(Self, &mut Unblocked)) -> impl FnOnce() + Send {
        move || {
            let mut unblocked = Unblocked::default();
            step(self, &mut unblocked);
            unblocked.advance_all();
        }
    }

    fn submit(mut self, unblocked: &mut Unblocked) {
        if !self.has_its_memory {
            if !self.has_current_memory() {
                return self.divert(Route::Fetch, unblocked);
            }
            self.note_writes();
        }
        let is_complete = |event: &Arc<Event>| event.known_status() == CL_COMPLETE;
        if matches!(self.command.work, Work::None) && self.dependencies.iter().all(is_complete) {
            return self.run_on_host(unblocked);
        }
        let Some(predecessors) = self.predecessors() else {
            return self.divert(Route::RingAfterCompletion, unblocked);
        };
        let Some(to_host) = self.command.dma_reads() else {
            return self.queue().ring.submit(self, predecessors, unblocked);
        };
        match RingPool::of(self.queue().gpu).dma_ring(to_host) {
            Ok(ring) => ring.submit_copy(self, predecessors, unblocked),
            Err(_) => self.divert_to_host(unblocked),
        }
    }

    /// `None` when there are too many to wait for on the GPU.
    fn predecessors(&self) -> Option<Predecessors> {
        let most = if self.command.dma_reads().is_some() {
            MOST_AWAITED_BY_COPY
        } else {
            MOST_AWAITED_FENCES
        };
        let mut found = Predecessors::default();
        for position in self.dependencies.iter().filter_map(|event| event.position()) {
            found.need_acquire |= position.needs_acquire;
            found.write_host |= position.writes_host;
            if self.shares_packet_ring_with(position) {
                found.on_own_ring = true;
            } else if let Some(fence) = position.ring.unfinished_fence_of(position.number)
                && !found.fences.iter().any(|known| Arc::ptr_eq(known, &fence))
            {
                if found.fences.len() == most {
                    return None;
                }
                found.fences.push(fence);
            }
        }
        Some(found)
    }

    fn has_current_memory(&self) -> bool {
        let device = self.queue().device_index;
        self.command.uses().all(|used| used.backing().is_ready_on(device, used.needed()))
    }

    /// Makes its memory current on its device. The commands that wrote it have completed.
    fn fetch_memory(&mut self) -> Result<()> {
        if !self.has_its_memory {
            for used in self.command.uses() {
                used.backing().fetch(self.queue().device_index, used.needed())?;
            }
            self.note_writes();
        }
        Ok(())
    }

    fn note_writes(&mut self) {
        for used in self.command.uses() {
            if let Some(writer) = used.writer {
                used.backing().note_write(self.queue().device_index, used.range.clone(), writer);
            }
        }
        self.has_its_memory = true;
    }

    fn fetch_for_ring(mut self, unblocked: &mut Unblocked) {
        match self.fetch_memory() {
            Ok(()) => self.divert(Route::RingAfterCompletion, unblocked),
            Err(error) => self.fail(error, unblocked),
        }
    }

    fn run_on_host(mut self, unblocked: &mut Unblocked) {
        let started = self.queue().now();
        self.event.start_on_host(started);
        if let Err(error) = self.run_job() {
            return self.fail(error, unblocked);
        }
        let ran = [started, self.queue().now()];
        self.queue().trace(&self.event, &self.command, ran);
        // An application that sees the event end can count on the command's memory being free.
        drop(self.command);
        self.event.end(Ok(()), Some(ran), unblocked);
    }

    fn run_job(&mut self) -> Result<()> {
        self.queue().gpu.check_alive()?;
        self.fetch_memory()?;
        self.command.run_on_host(&*self.event)
    }

    pub fn fail(self, error: Error, unblocked: &mut Unblocked) {
        self.queue().note_failure(&error);
        drop(self.command);
        self.event.end(Err(error), None, unblocked);
    }
}
