//! A command between its enqueue call and its execution.

use std::collections::VecDeque;
use std::sync::Arc;

use opencl_sys::CL_COMPLETE;
use smallvec::SmallVec;

use super::fence::Fence;
use super::{Command, Event, Queue, Submission, host};
use crate::{Error, Gpu, Result};

pub(super) type Dependencies = SmallVec<[Arc<Event>; 2]>;

/// Past this, a command waits on the host and not behind a row of barrier packets.
const MOST_AWAITED_FENCES: usize = 20;

/// Commands that something has just freed. Working through a list, not by recursion, lets chains be
/// of any depth.
#[derive(Default)]
pub(super) struct Released(VecDeque<Box<Pending>>);

impl Released {
    pub fn extend(&mut self, freed: impl Iterator<Item = Box<Pending>>) {
        self.0.extend(freed);
    }

    /// The caller holds no lock.
    pub fn advance_all(&mut self) {
        while let Some(pending) = self.0.pop_front() {
            pending.advance(self);
        }
    }
}

/// Where a command goes once its dependencies allow.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Route {
    /// To its ring, as soon as its dependencies on this device are submitted.
    Ring,
    /// To its ring, once they have completed.
    RingAfterCompletion,
    /// To a transfer thread, which brings its buffers from other devices and sends it on.
    Fetch,
    Host,
    /// Nowhere: it fails when the commands before it in its queue have ended.
    Fail,
}

pub(super) struct Pending {
    pub event: Arc<Event>,
    pub command: Command,
    /// Whether someone may wait for this very command, which then needs a signal of its own.
    pub is_observed: bool,
    /// First those that its queue's order adds, then its wait list.
    dependencies: Dependencies,
    from_queue: usize,
    /// How many of the dependencies are known to be far enough for its route.
    cleared: usize,
    route: Route,
    has_its_buffers: bool,
    gpu: &'static Gpu,
}

/// How a command's dependencies turn into packets.
#[derive(Default)]
pub(super) struct Predecessors {
    pub on_own_ring: bool,
    pub on_other_rings: SmallVec<[Arc<Fence>; 1]>,
}

impl Pending {
    pub fn new(
        queue: &Queue,
        event: Arc<Event>,
        command: Command,
        earlier: Dependencies,
        submission: &Submission<'_>,
    ) -> Self {
        let (from_queue, mut dependencies) = (earlier.len(), earlier);
        dependencies.extend(submission.wait_list.iter().cloned());
        Self {
            event,
            is_observed: submission.is_observed || submission.is_blocking,
            route: if host::must_run(&command, queue) { Route::Host } else { Route::Ring },
            command,
            dependencies,
            from_queue,
            cleared: 0,
            has_its_buffers: !queue.shares_memory(),
            gpu: queue.gpu,
        }
    }

    /// A piece of a larger command, which goes straight to the ring.
    pub fn piece(queue: &Arc<Queue>, command: Command) -> Self {
        let submission = Submission { is_observed: true, ..Submission::default() };
        let pending = Self::new(
            queue,
            Event::new_command(queue, 0),
            command,
            Dependencies::new(),
            &submission,
        );
        Self { route: Route::Ring, has_its_buffers: true, ..pending }
    }

    pub fn queue(&self) -> &Arc<Queue> {
        self.event.queue().expect("a command's event has a queue")
    }

    /// Takes a new command as far as it can go. A caller that will wait anyway does the host's part
    /// itself.
    pub fn start(mut self, may_block: bool) {
        let mut released = Released::default();
        if may_block
            && self.route == Route::Host
            && self.dependencies.iter().all(|event| event.wait().is_ok())
        {
            self.command.skip_needless_map();
            self.run_on_host(&mut released);
        } else if self.next_obstacle().is_none() {
            self.proceed(&mut released);
        } else {
            Box::new(self).advance(&mut released);
        }
        released.advance_all();
    }

    fn advance(mut self: Box<Self>, released: &mut Released) {
        while let Some(obstacle) = self.next_obstacle() {
            match obstacle.park(self, |pending| pending.can_follow(&obstacle)) {
                Some(pending) => self = pending,
                None => return,
            }
        }
        self.proceed(released);
    }

    fn can_follow(&self, dependency: &Event) -> bool {
        self.route == Route::Ring
            && dependency
                .slot()
                .is_some_and(|slot| slot.may_be_followed && slot.ring.gpu == self.gpu)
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

    /// Sends it round again by another route.
    fn divert(mut self, route: Route, released: &mut Released) {
        self.reroute(route);
        released.0.push_back(Box::new(self));
    }

    /// Its dependencies are as far as its route needs.
    fn proceed(mut self, released: &mut Released) {
        self.command.skip_needless_map();
        match self.route {
            Route::Ring | Route::RingAfterCompletion => self.submit(released),
            Route::Fetch => {
                self.in_background(|mut pending, released| match pending.fetch_buffers() {
                    Ok(()) => pending.divert(Route::RingAfterCompletion, released),
                    Err(error) => pending.fail(error, released),
                })
            }
            Route::Host if matches!(self.command, Command::Call(_)) => {
                crate::call_back(move || self.alone(Self::run_on_host))
            }
            Route::Host if host::is_brief(&self.command, self.queue()) => {
                self.run_on_host(released)
            }
            Route::Host => self.in_background(Self::run_on_host),
            Route::Fail => {
                let error = error!(
                    CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST,
                    "a command that it waited for failed"
                );
                let error = self.gpu.loss().cloned().unwrap_or(error);
                self.fail(error, released);
            }
        }
    }

    fn in_background(self, work: impl FnOnce(Self, &mut Released) + Send + 'static) {
        self.gpu.transfer_threads.run(move || self.alone(work));
    }

    fn alone(self, work: impl FnOnce(Self, &mut Released)) {
        let mut released = Released::default();
        work(self, &mut released);
        released.advance_all();
    }

    fn submit(mut self, released: &mut Released) {
        if !self.has_its_buffers {
            let (device, mut is_ready) = (self.queue().device, true);
            self.command.for_each_use(|used| {
                is_ready &= !used.needs_content || used.storage.is_ready_on(device, &used.range)
            });
            if !is_ready {
                return self.divert(Route::Fetch, released);
            }
            self.note_writes();
        }
        let Some(predecessors) = self.predecessors() else {
            return self.divert(Route::RingAfterCompletion, released);
        };
        if matches!(self.command, Command::Unmap) {
            super::note_outside_write();
        }
        let has_no_work = matches!(self.command, Command::Marker | Command::Map | Command::Unmap);
        if has_no_work && self.dependencies.iter().all(|event| event.known_status() == CL_COMPLETE)
        {
            return self.run_on_host(released);
        }
        self.queue().ring.submit(self, predecessors, released);
    }

    /// `None` when there are too many to wait for on the device.
    fn predecessors(&self) -> Option<Predecessors> {
        let (own_ring, mut found) = (self.queue().ring, Predecessors::default());
        for slot in self
            .dependencies
            .iter()
            .filter(|event| !event.has_ended())
            .filter_map(|event| event.slot())
        {
            if std::ptr::eq(slot.ring, own_ring) {
                found.on_own_ring = true;
            } else if let Some(fence) = slot.ring.fence_after(slot.sequence)
                && !found.on_other_rings.iter().any(|known| Arc::ptr_eq(known, &fence))
            {
                (found.on_other_rings.len() < MOST_AWAITED_FENCES)
                    .then(|| found.on_other_rings.push(fence))?;
            }
        }
        Some(found)
    }

    fn fetch_buffers(&mut self) -> Result<()> {
        if !self.has_its_buffers {
            let device = self.queue().device;
            self.command.try_for_each_use(|used| {
                if used.needs_content { used.storage.fetch(device, &used.range) } else { Ok(()) }
            })?;
            self.note_writes();
        }
        Ok(())
    }

    fn note_writes(&mut self) {
        let device = self.queue().device;
        self.command.for_each_use(|used| {
            if used.writes {
                used.storage.note_write(device, used.range);
            }
        });
        self.has_its_buffers = true;
    }

    fn run_on_host(mut self, released: &mut Released) {
        let queue = self.queue().clone();
        let started = queue.now();
        self.event.start_on_host(started);
        let outcome = queue
            .gpu
            .check_alive()
            .and_then(|()| self.fetch_buffers())
            .and_then(|()| host::run(&self.command, &queue));
        match outcome {
            Ok(()) => {
                let ran = [started, queue.now()];
                queue.trace(&self.command, ran);
                drop(self.command);
                self.event.end(Ok(()), Some(ran), released);
            }
            Err(error) => self.fail(error, released),
        }
    }

    pub fn fail(self, error: Error, released: &mut Released) {
        self.queue().note_failure(&error);
        drop(self.command);
        self.event.end(Err(error), None, released);
    }
}
