//! Device-side enqueue.
//!
//! A kernel only records the commands that it enqueues, and a host job launches them. The job works
//! in rounds. It launches children that wait for nothing, all at once, and when they have ended it
//! reads what they have recorded in turn. So the GPU is asked for nothing but ordinary dispatches,
//! and the host and the GPU never use the family's memory at the same time.
//!
//! An event completes when its command and all that command's descendants have. So each command
//! counts against an *owner*: its own event if it has one, and otherwise its parent's owner. The
//! first kernel's owner is the host's event.

mod memory;

use std::collections::{BTreeMap, HashMap};

use ochre_compiler_interface::family::Record;
use opencl_sys::CL_COMPLETE;

use super::{Command, JobThread, Label, Packets, PieceRunner, Work};
use crate::error::Result;
use crate::kernel::Launch;
use crate::memory::blit::{BlitKernels, Source};
use crate::memory::{ContextDevice, Extent, Layout, Pattern, Uses};
use memory::{Child, FamilyMemory, damaged};

/// Enough to fill a GPU. The newest go first, which keeps few commands waiting in a recursion.
const MOST_IN_ROUND: usize = 128;
const HOST_EVENT: u32 = 0;

struct Owner {
    /// The owner that waits for this one.
    parent: u32,
    /// The commands and other owners that count against it.
    unfinished: usize,
    status: i32,
    /// When its own command started and ended.
    ran: Option<[u64; 2]>,
}

/// One run of a family.
struct Run<'a> {
    first: Launch,
    device: usize,
    /// Children can reach all that the first kernel can.
    uses: &'a Uses,
    ring: &'a dyn PieceRunner,
    is_timed: bool,
    memory: FamilyMemory,
    owners: HashMap<u32, Owner>,
    ready: Vec<Child>,
    /// By the event that holds them back.
    held: BTreeMap<u32, Vec<Child>>,
    /// Commands that store what `capture_event_profiling_info` asked for.
    captures: Vec<Command>,
}

impl Command {
    /// For a kernel that uses device queues or events.
    pub(super) fn family(device: ContextDevice<'_>, launch: Box<Launch>, uses: Uses) -> Self {
        let (device, own_uses) = (device.index, uses.clone());
        let job =
            Self::on_host(Label::Order("kernel and children"), JobThread::Separate, move |ring| {
                Run::new(Launch::clone(&launch), device, &own_uses, ring)?.complete()
            });
        Self { uses, ..job }
    }
}

impl<'a> Run<'a> {
    fn new(
        mut first: Launch,
        device: usize,
        uses: &'a Uses,
        ring: &'a dyn PieceRunner,
    ) -> Result<Self> {
        let mut family = first.family.take().unwrap_or_default();
        let memory = FamilyMemory::new(&first, &family)?;
        memory.announce(&mut family);
        let is_timed = family.queues.iter().any(|queue| queue.profiling);
        first.family = Some(family);
        let host = Owner { parent: HOST_EVENT, unfinished: 1, status: CL_COMPLETE, ran: None };
        Ok(Self {
            first,
            device,
            uses,
            ring,
            is_timed,
            memory,
            owners: HashMap::from([(HOST_EVENT, host)]),
            ready: Vec::new(),
            held: BTreeMap::new(),
            captures: Vec::new(),
        })
    }

    fn complete(mut self) -> Result<()> {
        // Children may write to the stand-ins of images too.
        let copies_back = std::mem::take(&mut self.first.images.after);
        let ran = self.round(vec![self.first.clone()])?;
        self.ring.note_own_run(ran[0]);
        while !self.ready.is_empty() {
            self.launch_children()?;
        }
        if !copies_back.is_empty() {
            let packets = Packets::Blit(BlitKernels::of(self.first.code.gpu)?, copies_back);
            self.ring.run_together(vec![self.piece(packets)], false)?;
        }
        if let Some(family) = &self.first.family {
            self.memory.keep_for(family);
        }
        let name = &self.first.code.metadata.name;
        ensure!(
            self.held.is_empty(),
            CL_INVALID_OPERATION,
            "`{name}` enqueued a command that waits for an event that nothing will ever complete"
        );
        let status = self.owners[&HOST_EVENT].status;
        ensure!(
            status == CL_COMPLETE,
            CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST,
            "`{name}` enqueued a command that waited for an event with the status {status}"
        );
        Ok(())
    }

    fn piece(&self, packets: Packets) -> Command {
        let label = if matches!(packets, Packets::Launch(_)) {
            Label::Kernels
        } else {
            Label::Order("copy")
        };
        Command { uses: self.uses.clone(), ..Command::new(label, Work::Packets(packets)) }
    }

    fn launch_children(&mut self) -> Result<()> {
        let children = self.ready.split_off(self.ready.len().saturating_sub(MOST_IN_ROUND));
        let (context, gpu) = (self.first.context.clone(), self.first.code.gpu);
        let device = ContextDevice { context: &context, index: self.device, gpu };
        let mut launches = Vec::new();
        for child in &children {
            self.memory.free_room(child);
            let code =
                self.first.code.blocks.get(child.record.block as usize).ok_or_else(damaged)?;
            let arguments = (&child.literal[..], &child.local_sizes[..]);
            let launch =
                self.first.child(device, code, arguments, &child.grid(), owner_of(child))?;
            launches.push(launch.ok_or_else(damaged)?);
        }
        self.round(launches)?;
        Ok(())
    }

    /// Runs the launches, and settles all that follows from their end. Returns when each started
    /// and ended.
    fn round(&mut self, launches: Vec<Launch>) -> Result<Vec<[u64; 2]>> {
        let (mut commands, mut members) = (Vec::new(), Vec::new());
        for launch in launches {
            let start = commands.len();
            let owner = launch.family.as_ref().map_or(HOST_EVENT, |family| family.owner);
            let as_command = |launch| self.piece(Packets::Launch(Box::new(launch)));
            if launch.must_be_split() {
                commands.extend(launch.pieces().map(as_command));
            } else {
                commands.push(as_command(launch));
            }
            members.push((owner, start..commands.len()));
        }
        self.memory.open_queues();
        let times = self.ring.run_together(commands, self.is_timed)?;

        let children = self.memory.take_children()?;
        children.iter().try_for_each(|child| self.count(&child.record))?;
        let mut runs = Vec::new();
        for (owner, pieces) in members {
            let span =
                |all: [u64; 2], piece: &[u64; 2]| [all[0].min(piece[0]), all[1].max(piece[1])];
            let ran = times[pieces].iter().fold([u64::MAX, 0], span);
            self.finish(owner, CL_COMPLETE, ran)?;
            runs.push(ran);
        }
        self.place_all(children)?;
        self.ring.run_together(std::mem::take(&mut self.captures), false)?;
        Ok(runs)
    }

    /// Counts a new command against its owner.
    fn count(&mut self, record: &Record) -> Result<()> {
        self.owners.get_mut(&record.owner).ok_or_else(damaged)?.unfinished += 1;
        if record.event != HOST_EVENT {
            let own = Owner { parent: record.owner, unfinished: 1, status: CL_COMPLETE, ran: None };
            if self.owners.insert(record.event, own).is_some() {
                return Err(damaged());
            }
        }
        Ok(())
    }

    /// Places new children, and then those whose events have ended, until nothing changes.
    fn place_all(&mut self, mut children: Vec<Child>) -> Result<()> {
        loop {
            children.into_iter().try_for_each(|child| self.place(child))?;
            children = Vec::new();
            for (event, held) in &mut self.held {
                if self.memory.status_of(*event)? <= CL_COMPLETE {
                    children.append(held);
                }
            }
            self.held.retain(|_, held| !held.is_empty());
            if children.is_empty() {
                return Ok(());
            }
        }
    }

    /// Holds a command, makes it ready, or finishes it if it has nothing to run.
    fn place(&mut self, mut child: Child) -> Result<()> {
        let mut status = CL_COMPLETE;
        while let Some(&event) = child.awaited.last() {
            let awaited = self.memory.status_of(event)?;
            if awaited > CL_COMPLETE && status == CL_COMPLETE {
                self.held.entry(event).or_default().push(child);
                return Ok(());
            }
            status = status.min(awaited);
            self.memory.release(event, |_| {})?;
            child.awaited.pop();
        }
        let Record { block, global_size, .. } = child.record;
        if status == CL_COMPLETE && block != Record::MARKER && !global_size.contains(&0) {
            self.ready.push(child);
            return Ok(());
        }
        self.memory.free_room(&child);
        self.finish(owner_of(&child), status, [self.first.code.gpu.now(); 2])
    }

    /// Notes the end of one command, and completes each event that has nothing left to wait for.
    fn finish(&mut self, mut event: u32, mut status: i32, ran: [u64; 2]) -> Result<()> {
        loop {
            let owner = self.owners.get_mut(&event).ok_or_else(damaged)?;
            // An owner's own command always ends before its descendants.
            let [started, ended] = *owner.ran.get_or_insert(ran);
            owner.unfinished = owner.unfinished.checked_sub(1).ok_or_else(damaged)?;
            owner.status = owner.status.min(status);
            if owner.unfinished > 0 || event == HOST_EVENT {
                return Ok(());
            }
            let parent = owner.parent;
            status = owner.status;
            self.owners.remove(&event);
            let completed = self.first.code.gpu.now().max(ended);
            let durations = [ended, completed].map(|time| time.saturating_sub(started));
            let mut capture = 0;
            self.memory.release(event, |event| {
                (event.status, event.durations, capture) = (status, durations, event.capture);
            })?;
            if capture != 0 {
                self.store(capture, durations)?;
            }
            event = parent;
        }
    }

    fn store(&mut self, address: u64, values: [u64; 2]) -> Result<()> {
        for (offset, value) in [0, 8].into_iter().zip(values) {
            let (to, value) =
                ((address as usize).wrapping_add(offset), Pattern::new(&value.to_le_bytes())?);
            let (to, value) = (Layout::linear(to), Source::Pattern(&value));
            let fill = Packets::blit(self.first.code.gpu, to, value, Extent::linear(8))?;
            self.captures.push(self.piece(fill));
        }
        Ok(())
    }
}

fn owner_of(child: &Child) -> u32 {
    if child.record.event == HOST_EVENT { child.record.owner } else { child.record.event }
}
