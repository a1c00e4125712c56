//! Random graphs of commands, on several queues and devices, against a model that runs them one
//! after another.
//!
//! Each command names the earlier ones that touch the same blocks of memory, unless its queue
//! already implies the order. Any schedule that honours the graph must then give the model's
//! result.

use std::ops::Range as Span;

use fastrand::Rng;

use crate::support::*;
use crate::two_gpus::on_two_gpus;

const BUFFERS: usize = 3;
const BLOCKS: usize = 4;
const MIX: &str = "kernel void mix_in(global uint *to, const global uint *from, uint salt) {
    size_t i = get_global_id(0);
    to[i] = to[i] * 33 + (from[i] ^ salt);
}";

/// A run of blocks in one buffer.
#[derive(Clone, Debug)]
struct Area {
    buffer: usize,
    blocks: Span<usize>,
}

#[derive(Debug)]
enum Action {
    Fill(u32),
    Write(u32),
    Copy { from: Area },
    Mix { from: Area, salt: u32 },
    Read,
    Migrate,
    Marker,
}

struct Lane {
    queue: Queue,
    in_order: bool,
}

struct Issued {
    event: Event,
    lane: usize,
    reads: Option<Area>,
    writes: Option<Area>,
}

struct Graph<'a> {
    rig: &'a Rig,
    lanes: &'a [Lane],
    kernel: &'a Kernel,
    random: Rng,
    block_words: usize,
    buffers: [Buffer; BUFFERS],
    model: [Vec<u32>; BUFFERS],
    issued: Vec<Issued>,
    gates: Vec<(UserEvent, cl_int)>,
    doomed: Vec<Event>,
    /// Each with what its host memory must hold in the end.
    transfers: Vec<(Transfer<u32>, Vec<u32>)>,
}

fn overlap(a: &Option<Area>, b: &Option<Area>) -> bool {
    let (Some(a), Some(b)) = (a, b) else { return false };
    a.buffer == b.buffer && a.blocks.start < b.blocks.end && b.blocks.start < a.blocks.end
}

impl Graph<'_> {
    fn area(&mut self, buffer: usize, blocks: usize) -> Area {
        let first = self.random.usize(..=BLOCKS - blocks);
        Area { buffer: buffer % BUFFERS, blocks: first..first + blocks }
    }

    fn words(&self, area: &Area) -> Span<usize> {
        area.blocks.start * self.block_words..area.blocks.end * self.block_words
    }

    fn choose(&mut self) -> (Action, Area) {
        let (buffer, blocks) = (self.random.usize(..BUFFERS), self.random.usize(1..=BLOCKS));
        let (other, value) = (buffer + self.random.usize(1..BUFFERS), self.random.u32(..));
        let from = self.area(other, blocks);
        let action = match self.random.u8(..12) {
            0 => Action::Fill(value),
            1 => Action::Write(value),
            2 | 3 => Action::Copy { from },
            4 | 5 => Action::Read,
            6 => Action::Migrate,
            7 => Action::Marker,
            _ => Action::Mix { from, salt: value },
        };
        (action, self.area(buffer, blocks))
    }

    fn apply_to_model(&mut self, action: &Action, area: &Area) {
        let source = |from: &Area| self.model[from.buffer][self.words(from)].to_vec();
        let old = source(area);
        let new = match action {
            Action::Fill(value) | Action::Write(value) => vec![*value; old.len()],
            Action::Copy { from } => source(from),
            Action::Mix { from, salt } => old
                .iter()
                .zip(source(from))
                .map(|(to, from)| to.wrapping_mul(33).wrapping_add(from ^ salt))
                .collect(),
            Action::Read | Action::Migrate | Action::Marker => old,
        };
        let words = self.words(area);
        self.model[area.buffer][words].copy_from_slice(&new);
    }

    fn enqueue(&mut self, command: Command<Event>, action: &Action, area: &Area) -> Result<Event> {
        let words = self.words(area);
        let (offset, size) = (words.start * 4, words.len() * 4);
        let place = |area: &Area| (&self.buffers[area.buffer], self.words(area).start * 4);
        let part = |area: &Area| place(area).0.sub_buffer(0, place(area).1, size);
        let buffer = &self.buffers[area.buffer];
        let transfer = match action {
            Action::Fill(value) => return command.fill(buffer, &[*value], offset, size),
            Action::Copy { from } => return command.copy(place(from), place(area), size),
            Action::Mix { from, salt } => {
                let parts = [part(area)?, part(from)?];
                self.kernel.set_all(&[&parts[0], &parts[1], salt])?;
                return command.launch(self.kernel, words.len());
            }
            Action::Migrate => return command.migrate(&part(area)?, 0),
            Action::Marker => return command.marker(),
            Action::Write(value) => {
                command.start_write(buffer, offset, vec![*value; words.len()])?
            }
            Action::Read => command.start_read(buffer, offset, words.len())?,
        };
        let event = transfer.event.clone();
        self.transfers.push((transfer, self.model[area.buffer][words].to_vec()));
        Ok(event)
    }

    fn add_command(&mut self) {
        let ((action, area), lane) = (self.choose(), self.random.usize(..self.lanes.len()));
        let (reads, writes) = match &action {
            Action::Copy { from } | Action::Mix { from, .. } => {
                (Some(from.clone()), Some(area.clone()))
            }
            Action::Fill(_) | Action::Write(_) | Action::Migrate => (None, Some(area.clone())),
            Action::Read => (Some(area.clone()), None),
            Action::Marker => (None, None),
        };
        let Lane { queue, in_order } = &self.lanes[lane];
        let mut after = Vec::new();
        for earlier in &self.issued {
            let conflicts = overlap(&earlier.writes, &reads)
                || overlap(&earlier.writes, &writes)
                || overlap(&earlier.reads, &writes);
            if conflicts && !(*in_order && earlier.lane == lane) || self.random.u8(..40) == 0 {
                after.push(earlier.event.clone());
            }
        }
        if self.random.u8(..8) == 0 {
            after.push(self.new_gate(CL_COMPLETE));
        }
        self.apply_to_model(&action, &area);
        let event =
            self.enqueue(queue.after(&after.iter().collect::<Vec<_>>()), &action, &area).unwrap();
        queue.flush().unwrap();
        self.issued.push(Issued { event, lane, reads, writes });
    }

    /// A command that must never run. It has a queue to itself: what a failure does to a queue is
    /// not specified.
    fn add_doomed_command(&mut self) {
        let cause = match self.doomed.last() {
            Some(doomed) if self.random.bool() => doomed.clone(),
            _ => self.new_gate(-7),
        };
        let after: Vec<_> =
            self.issued.last().map(|issued| &issued.event).into_iter().chain([&cause]).collect();
        let buffer = &self.buffers[self.random.usize(..BUFFERS)];
        let queue = self.rig.new_queue(0);
        self.doomed.push(queue.after(&after).fill(buffer, &[0xdeadu32], 0, buffer.size()).unwrap());
    }

    fn new_gate(&mut self, outcome: cl_int) -> Event {
        let gate = self.rig.gate();
        self.gates.push((gate.clone(), outcome));
        (*gate).clone()
    }

    fn open_a_gate(&mut self) {
        let (gate, outcome) = self.gates.swap_remove(self.random.usize(..self.gates.len()));
        gate.set(outcome).unwrap();
    }

    fn check(mut self) {
        while !self.gates.is_empty() {
            self.open_a_gate();
        }
        self.lanes.iter().for_each(|lane| lane.queue.finish().unwrap());
        assert!(self.issued.iter().all(|issued| issued.event.status() == CL_COMPLETE));
        assert!(self.doomed.iter().all(|event| event.wait().is_err()));
        for (transfer, expected) in self.transfers {
            same(&transfer.wait().unwrap(), &expected);
        }
        for (buffer, expected) in self.buffers.iter().zip(&self.model) {
            same(
                &self.lanes[self.random.usize(..self.lanes.len())].queue.download(buffer).unwrap(),
                expected,
            );
        }
    }
}

fn check_random_graphs(rig: &Rig, devices: &[Device], seeds: Span<u64>) {
    let kinds = [0, CL_QUEUE_PROFILING_ENABLE, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE];
    let lane = |device: Device, kind| Lane {
        queue: Queue::new(&rig.context, device, kind).unwrap(),
        in_order: kind != kinds[2],
    };
    let lanes: Vec<_> =
        devices.iter().flat_map(|device| kinds.map(|kind| lane(*device, kind))).collect();
    let kernel = rig.kernel(MIX);
    for seed in seeds {
        println!("seed {seed}");
        let block_words = rig.device.alignment() / 4 * [1, 3, 64][seed as usize % 3];
        let mut random = Rng::with_seed(seed);
        let model = [(); BUFFERS]
            .map(|()| (0..BLOCKS * block_words).map(|_| random.u32(..)).collect::<Vec<_>>());
        let mut graph = Graph {
            rig,
            lanes: &lanes,
            kernel: &kernel,
            random,
            block_words,
            buffers: model.each_ref().map(|words| rig.upload(words)),
            model,
            issued: Vec::new(),
            gates: Vec::new(),
            doomed: Vec::new(),
            transfers: Vec::new(),
        };
        for _ in 0..80 {
            match graph.random.u8(..20) {
                0 => graph.add_doomed_command(),
                1..=4 if !graph.gates.is_empty() => graph.open_a_gate(),
                _ => graph.add_command(),
            }
        }
        graph.check();
    }
}

#[test]
fn random_graphs_on_one_gpu_agree_with_the_model() {
    let rig = Rig::default();
    check_random_graphs(&rig, &[rig.device], 0..60);
}

#[test]
fn random_graphs_on_two_gpus_agree_with_the_model() {
    on_two_gpus(|rig, _| {
        check_random_graphs(rig, &Platform::first().devices(CL_DEVICE_TYPE_ALL).unwrap(), 100..130)
    });
}
