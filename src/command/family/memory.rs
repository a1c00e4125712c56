//! The host's side of the memory in which a family's kernels record commands and keep events.
//!
//! The host touches it only while none of the family's kernels runs. A kernel may have overwritten
//! any of it, so nothing here is trusted.

use bytemuck::{Pod, Zeroable};
use ochre_compiler_interface::family::{Event, Header, MOST_EVENTS, Queue, Record};
use ochre_hsa::HostSpan;

use crate::device::{Block, Placement};
use crate::error::{Error, Result};
use crate::kernel::{Family, Grid, Launch};

const EVENTS: usize = size_of::<Header>();
const DESCRIPTORS: usize = EVENTS + MOST_EVENTS * size_of::<Event>();

pub(super) fn damaged() -> Error {
    error!(CL_OUT_OF_RESOURCES, "a kernel overwrote its device queue, or released an event twice")
}

/// A command that a kernel has enqueued.
pub(super) struct Child {
    pub record: Record,
    /// The index of its queue.
    pub queue: usize,
    /// The events that it still waits for.
    pub awaited: Vec<u32>,
    pub local_sizes: Vec<u32>,
    pub literal: Vec<u8>,
}

impl Child {
    /// Takes one from the start of `bytes`.
    fn parse(bytes: &mut &[u8], queue: usize) -> Option<Self> {
        let record: Record = bytemuck::pod_read_unaligned(bytes.get(..size_of::<Record>())?);
        let mut rest = bytes.split_off(..record.size as usize)?.get(size_of::<Record>()..)?;
        let mut words = |count: u32| {
            let words = rest.split_off(..4 * count as usize)?.chunks_exact(4);
            Some(words.map(bytemuck::pod_read_unaligned).collect())
        };
        let (awaited, local_sizes) = (words(record.awaited_count)?, words(record.local_count)?);
        let literal = rest.get(..record.literal_size as usize)?.to_vec();
        Some(Self { record, queue, awaited, local_sizes, literal })
    }

    pub fn grid(&self) -> Grid {
        let Record { dimensions, offset, global_size, local_size, .. } = self.record;
        Grid {
            dimensions: dimensions.clamp(1, 3) as usize,
            offset: offset.map(|offset| offset as usize),
            global: global_size.map(|size| size as usize),
            local: Some(local_size.map(|size| size as usize)),
        }
    }
}

struct QueueState {
    /// Where its records start in the memory.
    start: usize,
    /// Its size, less that of the commands that have not started.
    room: usize,
}

pub(super) struct FamilyMemory {
    block: Block,
    queues: Vec<QueueState>,
    default_queue: u64,
}

impl FamilyMemory {
    pub fn new(launch: &Launch, family: &Family) -> Result<Self> {
        let descriptors = launch.images.descriptors();
        let mut end = DESCRIPTORS + descriptors.len();
        let mut queues = Vec::new();
        for queue in &family.queues {
            let start = end.next_multiple_of(align_of::<Record>());
            queues.push(QueueState { start, room: queue.size });
            end = start + queue.size;
        }
        let spare = family.queues.first().and_then(|queue| queue.spare.lock().take());
        let block = match spare {
            Some(spare) if spare.host_span().is_some_and(|bytes| bytes.len() >= end) => spare,
            // The memory is cached, so that the kernels' atomics need not cross the bus.
            _ => launch.code.gpu.allocate(Placement::HostCached, end)?,
        };
        let memory = Self { block, queues, default_queue: family.default_queue };
        memory.bytes().write(0, &vec![0; DESCRIPTORS]);
        memory.bytes().write(DESCRIPTORS, descriptors);
        Ok(memory)
    }

    /// Leaves the memory for the family's next run.
    pub fn keep_for(self, family: &Family) {
        if let Some(queue) = family.queues.first() {
            let unused = queue.spare.lock().replace(self.block);
            drop(unused);
        }
    }

    fn bytes(&self) -> HostSpan<'_> {
        self.block.host_span().expect("a family's memory is the host's")
    }

    fn read<T: Pod>(&self, offset: usize) -> T {
        let mut value = T::zeroed();
        self.bytes().read(offset, bytemuck::bytes_of_mut(&mut value));
        value
    }

    /// Tells a family where its memory is.
    pub fn announce(&self, family: &mut Family) {
        family.address = self.block.address();
        family.descriptors = family.address + DESCRIPTORS as u64;
    }

    /// Empties the queues for the kernels that are about to start.
    pub fn open_queues(&self) {
        let mut header = Header {
            default_queue: self.default_queue,
            queue_count: self.queues.len() as u64,
            next_event: self.read::<Header>(0).next_event,
            ..Header::zeroed()
        };
        for (shared, own) in header.queues.iter_mut().zip(&self.queues) {
            let records = self.block.address() + own.start as u64;
            *shared = Queue { used: 0, first_refused: u64::MAX, room: own.room as u64, records };
        }
        self.bytes().write(0, bytemuck::bytes_of(&header));
    }

    /// The commands that were recorded since the queues were opened. Each keeps its room in its
    /// queue until [`Self::free_room`].
    pub fn take_children(&mut self) -> Result<Vec<Child>> {
        let mut children = Vec::new();
        for (index, shared) in self.read::<Header>(0).queues[..self.queues.len()].iter().enumerate()
        {
            let used = shared.used.min(shared.first_refused) as usize;
            let queue = &mut self.queues[index];
            queue.room = queue.room.checked_sub(used).ok_or_else(damaged)?;
            let start = queue.start;
            let mut records = &self.bytes().part(start, used).to_vec()[..];
            while !records.is_empty() {
                children.push(Child::parse(&mut records, index).ok_or_else(damaged)?);
            }
        }
        Ok(children)
    }

    pub fn free_room(&mut self, child: &Child) {
        self.queues[child.queue].room += child.record.size as usize;
    }

    fn place_of(event: u32) -> Result<usize> {
        let index = (event as usize).checked_sub(1).filter(|index| *index < MOST_EVENTS);
        Ok(EVENTS + index.ok_or_else(damaged)? * size_of::<Event>())
    }

    pub fn status_of(&self, event: u32) -> Result<i32> {
        Ok(self.read::<Event>(Self::place_of(event)?).status)
    }

    /// Makes a last change to an event, and gives up a command's reference to it.
    pub fn release(&self, event: u32, change: impl FnOnce(&mut Event)) -> Result<()> {
        let place = Self::place_of(event)?;
        let mut event: Event = self.read(place);
        change(&mut event);
        event.references = event.references.checked_sub(1).ok_or_else(damaged)?;
        self.bytes().write(place, bytemuck::bytes_of(&event));
        Ok(())
    }
}
