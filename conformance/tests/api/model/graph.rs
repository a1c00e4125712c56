//! Enqueues one random graph in a context of its own, and checks what comes of it.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::mpsc::channel;

use fastrand::Rng;

use super::action::{Action, Area, Model, Objects};
use super::memory::{Kind, Memory};
use crate::support::*;

const STEPS: usize = 80;
/// A graph's commands choose among this many buffers, as many allocations of SVM or USM, and one
/// piece of ordinary memory. Others are made for a single command.
const BUFFERS: usize = 3;
const COMMON_MEMORIES: usize = 2 * BUFFERS + 1;
/// Each of those memories has this many blocks, and commands work on whole blocks.
const BLOCKS: usize = 4;

/// How the application learns that its commands have ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Waiting {
    /// It calls `clFinish` on every queue.
    Finish,
    /// It only asks events for their status.
    Poll,
    /// It waits only for a queue that has no part in the graph.
    OtherQueue,
    /// It makes no call at all, and sets no event callback. It sees a last kernel's output.
    Never,
}

struct GraphQueue {
    queue: Queue,
    in_order: bool,
    /// Whether the queue's device is the one that has the device allocations.
    on_owner: bool,
}

/// A command that has been enqueued. A replay has several actions.
struct Node {
    queue: usize,
    actions: Vec<Action>,
    /// A command on an in-order queue may have asked for no event.
    event: Option<Event>,
}

struct Recorded {
    commands: CommandBuffer,
    queue: usize,
    actions: Vec<Action>,
}

/// Counts callbacks that have been set and have not run. Each holds a clone until it runs.
#[derive(Clone, Default)]
struct PendingCallbacks(Arc<()>);

impl PendingCallbacks {
    fn count(&self) -> usize {
        Arc::strong_count(&self.0) - 1
    }
}

pub struct Graph {
    rig: Rig,
    waiting: Waiting,
    random: Rng,
    block_words: usize,
    queues: Vec<GraphQueue>,
    objects: Objects,
    kinds: Vec<Kind>,
    /// The allocations that are to be freed once all commands have ended.
    to_free: Vec<Memory>,
    model: Model,
    nodes: Vec<Node>,
    recorded: Vec<Rc<Recorded>>,
    /// The user events that are not set yet, each with the status that it will get.
    gates: Vec<(UserEvent, cl_int)>,
    /// The commands that must fail, because a user event that they depend on will.
    doomed: Vec<Event>,
    callbacks: PendingCallbacks,
    printed: Printed,
}

impl Graph {
    pub fn build(devices: &[Device], seed: u64, waiting: Waiting) -> Self {
        let mut graph = Self::new(devices, seed, waiting);
        for _ in 0..STEPS {
            match graph.random.u8(..40) {
                0..2 => graph.add_doomed_command(),
                2..10 if !graph.gates.is_empty() => graph.open_a_gate(),
                10..13 => graph.add_read(),
                13..15 => graph.add_write(),
                15..18 => graph.add_use_of_released_memory(),
                18..22 => graph.add_replay(),
                22 if graph.gates.is_empty() => graph.wait_for_a_command(),
                _ => graph.add_random_command(),
            }
        }
        for memory in 0..COMMON_MEMORIES {
            graph.read(Area { memory, words: 0..BLOCKS * graph.block_words });
        }
        graph
    }

    fn new(devices: &[Device], seed: u64, waiting: Waiting) -> Self {
        let rig = Rig::on(devices);
        let mut random = Rng::with_seed(seed);
        // The sizes cover each route that a transfer can take. The largest is slow, and so rare.
        let scale = if random.u8(..16) == 0 { 1024 } else { [1, 3, 64][random.usize(..3)] };
        let mut queues = Vec::new();
        for &device in devices {
            for properties in [0, CL_QUEUE_PROFILING_ENABLE, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE]
            {
                queues.push(GraphQueue {
                    queue: Queue::new(&rig.context, device, properties).unwrap(),
                    in_order: properties != CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE,
                    on_owner: device == rig.device,
                });
            }
        }
        let mut graph = Self {
            waiting,
            random,
            block_words: rig.device.alignment() / 4 * scale,
            queues,
            objects: Objects::new(&rig),
            kinds: Vec::new(),
            to_free: Vec::new(),
            model: Model::default(),
            nodes: Vec::new(),
            recorded: Vec::new(),
            gates: Vec::new(),
            doomed: Vec::new(),
            callbacks: PendingCallbacks::default(),
            printed: Printed::from_now(),
            rig,
        };
        for index in 0..COMMON_MEMORIES {
            let kind = match index / BUFFERS {
                0 => graph.pick(&Kind::BUFFERS),
                1 => graph.pick(&Kind::POINTERS),
                _ => Kind::Ordinary,
            };
            graph.add_memory(kind, BLOCKS * graph.block_words);
        }
        graph
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())].clone()
    }

    fn random_queue(&mut self) -> usize {
        self.random.usize(..self.queues.len())
    }

    /// Makes a memory of random words, and returns the whole of it.
    fn add_memory(&mut self, kind: Kind, count: usize) -> Area {
        let words: Vec<_> = (0..count).map(|_| self.random.u32(..)).collect();
        let memory = Memory::new(&self.rig, kind, &words);
        match &memory {
            Memory::Buffer(buffer) => {
                let pending = self.callbacks.clone();
                buffer.on_destruction(move || drop(pending)).unwrap();
            }
            Memory::Pointer(..) => self.to_free.push(memory.clone()),
        }
        self.objects.memories.push(memory);
        self.kinds.push(kind);
        self.model.memories.push(words);
        Area { memory: self.kinds.len() - 1, words: 0..count }
    }

    fn area_in(&mut self, memory: usize, blocks: usize) -> Area {
        let first = self.random.usize(..=BLOCKS - blocks);
        Area { memory, words: first * self.block_words..(first + blocks) * self.block_words }
    }

    fn random_area(&mut self) -> Area {
        let memory = self.random.usize(..COMMON_MEMORIES);
        let blocks = self.random.usize(1..=BLOCKS);
        self.area_in(memory, blocks)
    }

    fn random_action(&mut self, queue: usize, recorded: bool) -> Action {
        loop {
            let to = self.random_area();
            let other = (to.memory + self.random.usize(1..COMMON_MEMORIES)) % COMMON_MEMORIES;
            let from = self.area_in(other, to.words.len() / self.block_words);
            let value = self.random.u32(..);
            let action = match self.random.u8(..16) {
                0..2 => Action::Fill { to, value },
                2..7 => Action::Copy { to, from },
                7..9 => Action::Print { from, label: value },
                9..11 => Action::Migrate(to),
                11 => Action::Marker,
                _ => Action::Mix { to, from, salt: value },
            };
            if action.is_possible(&self.kinds, self.queues[queue].on_owner, recorded) {
                return action;
            }
        }
    }

    /// An event that completes no earlier than the command. If the command has none, that of a
    /// marker behind it serves.
    fn event_of(&mut self, node: usize) -> Event {
        let Node { queue, event, .. } = &mut self.nodes[node];
        let queue = &self.queues[*queue].queue;
        if event.is_none() {
            *event = Some(queue.after(&[]).marker().unwrap());
            queue.flush().unwrap();
        }
        event.clone().unwrap()
    }

    /// The events that a new command must wait for, and now and then one that it need not.
    fn wait_list(&mut self, queue: usize, actions: &[Action]) -> Vec<Event> {
        let mut events = Vec::new();
        for index in 0..self.nodes.len() {
            let earlier = &self.nodes[index];
            let is_implied = self.queues[queue].in_order && earlier.queue == queue;
            let conflicts = |old: &Action| actions.iter().any(|new| new.conflicts_with(old));
            if !is_implied && earlier.actions.iter().any(conflicts) || self.random.u8(..80) == 0 {
                events.push(self.event_of(index));
            }
        }
        if self.random.u8(..8) == 0 {
            events.push(self.new_gate(CL_COMPLETE));
        }
        events
    }

    /// Enqueues a single action, or a replay of all of them.
    fn add_node(&mut self, queue: usize, actions: Vec<Action>, replay: Option<&CommandBuffer>) {
        fn enqueue<R: Receipt>(
            command: Command<R>,
            objects: &Objects,
            actions: &[Action],
            replay: Option<&CommandBuffer>,
        ) -> R {
            match replay {
                Some(commands) => commands.replay(command),
                None => objects.enqueue(command, &actions[0]),
            }
            .unwrap_or_else(|error| panic!("{error} for {actions:?}"))
        }

        let wait_list = self.wait_list(queue, &actions);
        let target = &self.queues[queue];
        let event = if target.in_order && wait_list.is_empty() && self.random.bool() {
            enqueue(target.queue.enqueue(), &self.objects, &actions, replay);
            None
        } else {
            let command = target.queue.after(&Vec::from_iter(&wait_list));
            Some(enqueue(command, &self.objects, &actions, replay))
        };
        target.queue.flush().unwrap();

        let wants_callback = self.random.u8(..10) == 0 && self.waiting == Waiting::Finish;
        if wants_callback && let Some(event) = &event {
            let pending = self.callbacks.clone();
            event.on(CL_COMPLETE, move |_| drop(pending)).unwrap();
        }
        for action in &actions {
            self.model.apply(action);
        }
        self.nodes.push(Node { queue, actions, event });
    }

    fn add_random_command(&mut self) {
        let queue = self.random_queue();
        let action = self.random_action(queue, false);
        self.add_node(queue, vec![action], None);
    }

    /// Copies an area to new ordinary memory, which `check` compares with the model.
    fn read(&mut self, from: Area) {
        let to = self.add_memory(Kind::Ordinary, from.words.len());
        let queue = self.random_queue();
        self.add_node(queue, vec![Action::Copy { to, from }], None);
    }

    fn add_read(&mut self) {
        let from = self.random_area();
        self.read(from);
    }

    fn add_write(&mut self) {
        let to = self.random_area();
        let from = self.add_memory(Kind::Ordinary, to.words.len());
        let queue = self.random_queue();
        self.add_node(queue, vec![Action::Copy { to, from }], None);
    }

    /// A kernel reads new memory, which is released or freed while the kernel is still pending.
    fn add_use_of_released_memory(&mut self) {
        let kind = self.pick(&[Kind::Buffer(0), Kind::Buffer(CL_MEM_USE_HOST_PTR), Kind::FineSvm]);
        let buffer = self.random.usize(..BUFFERS);
        let to = self.area_in(buffer, 1);
        let from = self.add_memory(kind, to.words.len());
        let (queue, memory) = (self.random_queue(), from.memory);
        self.add_node(queue, vec![Action::Mix { to, from, salt: 0 }], None);

        let released = std::mem::replace(&mut self.objects.memories[memory], Memory::RELEASED);
        if let Memory::Pointer(_, mut start) = released {
            self.to_free.pop();
            let launch = self.event_of(self.nodes.len() - 1);
            let queue = self.random_queue();
            let command = self.queues[queue].queue.after(&[&launch]);
            // SAFETY: the list holds one SVM allocation, and `launch` is the last to use it.
            let free = command.submit(|queue, count, events, event| unsafe {
                clEnqueueSVMFree(
                    queue,
                    1,
                    &raw mut start as _,
                    None,
                    null_mut(),
                    count,
                    events,
                    event,
                )
            });
            self.queues[queue].queue.flush().unwrap();
            self.nodes.push(Node { queue, actions: Vec::new(), event: Some(free.unwrap()) });
        }
    }

    /// Replays a command buffer, which is a new one about half of the time.
    fn add_replay(&mut self) {
        if self.recorded.is_empty() || self.random.bool() {
            let queue = self.random_queue();
            let count = self.random.usize(1..=4);
            let actions: Vec<_> = (0..count).map(|_| self.random_action(queue, true)).collect();
            let commands = CommandBuffer::new(&self.queues[queue].queue).unwrap();
            let mut last = None;
            for action in &actions {
                last = Some(self.objects.record(&commands, last.as_slice(), action).unwrap());
            }
            commands.finalize().unwrap();
            self.recorded.push(Rc::new(Recorded { commands, queue, actions }));
        }
        let recorded = self.pick(&self.recorded.clone());
        self.add_node(recorded.queue, recorded.actions.clone(), Some(&recorded.commands));
    }

    /// Adds a command that must never run. It has a queue to itself, because OpenCL does not say
    /// what a failure does to a queue.
    fn add_doomed_command(&mut self) {
        let cause = match self.doomed.last() {
            Some(doomed) if self.random.bool() => doomed.clone(),
            _ => self.new_gate(-7),
        };
        let latest = self.nodes.last().and_then(|node| node.event.clone());
        let memory = self.random.usize(..2 * BUFFERS);
        let to = self.area_in(memory, BLOCKS);
        let queue = self.rig.new_queue(0);
        let command = queue.after(&Vec::from_iter(latest.iter().chain([&cause])));
        let fill = self.objects.enqueue(command, &Action::Fill { to, value: 0xdead });
        self.doomed.push(fill.unwrap());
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

    /// Waits in the middle of the graph. No gate may be closed, or the wait might never end.
    fn wait_for_a_command(&mut self) {
        if self.nodes.is_empty() {
            return;
        }
        let node = self.random.usize(..self.nodes.len());
        let event = self.event_of(node);
        match self.waiting {
            Waiting::Finish => event.wait().unwrap(),
            Waiting::Poll => poll(&event),
            Waiting::OtherQueue => self.wait_on_other_queue(&[event]),
            Waiting::Never => {}
        }
    }

    /// The rig's queue has no part in the graph. It waits with a read, which the GPU can order
    /// behind the events without the host's help.
    fn wait_on_other_queue(&self, events: &[Event]) {
        let command = self.rig.queue.after(&Vec::from_iter(events));
        command.read(&self.rig.zeros::<u32>(1), 0, &mut [0u32]).unwrap();
    }

    /// Adds a kernel that prints once all these events are complete.
    fn print_after(&mut self, events: &[Event]) {
        let action = Action::Print { from: self.area_in(0, 1), label: 0 };
        self.objects.enqueue(self.rig.queue.after(&Vec::from_iter(events)), &action).unwrap();
        self.rig.queue.flush().unwrap();
        self.model.apply(&action);
    }

    /// Lets all commands run, and releases the graph's objects while they do. Then checks the
    /// output, the destructors and the memory, before any call could prompt the driver.
    pub fn check(mut self) {
        let events: Vec<_> = (0..self.nodes.len()).map(|node| self.event_of(node)).collect();
        if self.waiting == Waiting::Never {
            self.print_after(&events);
        }
        self.recorded.clear();
        for memory in &mut self.objects.memories {
            if let Memory::Buffer(_) = memory {
                *memory = Memory::RELEASED;
            }
        }
        while !self.gates.is_empty() {
            self.open_a_gate();
        }

        self.wait_for_all(&events);
        self.check_output();
        eventually("every callback and destructor runs", || self.callbacks.count() == 0);
        self.check_ordinary_memory();
        for event in &events {
            assert_eq!(event.status(), CL_COMPLETE);
        }
        for event in &self.doomed {
            assert!(event.wait().is_err());
        }

        for memory in self.to_free.drain(..) {
            // SAFETY: the list holds whole allocations, and every command has ended.
            unsafe { memory.free(&self.rig) };
        }
        let (sender, destroyed) = channel();
        self.rig.context.on_destruction(move || sender.send(()).unwrap()).unwrap();
        drop((self, events));
        received(&destroyed);
    }

    fn wait_for_all(&self, events: &[Event]) {
        match self.waiting {
            Waiting::Finish => {
                for GraphQueue { queue, .. } in &self.queues {
                    queue.finish().unwrap();
                }
            }
            Waiting::Poll => {
                for event in events {
                    poll(event);
                }
            }
            Waiting::OtherQueue => self.wait_on_other_queue(events),
            // The output that `check_output` waits for includes the line of the last kernel.
            Waiting::Never => {}
        }
    }

    /// Lines may come in any order. They must be there already if the application has seen their
    /// own commands complete.
    fn check_output(&mut self) {
        if matches!(self.waiting, Waiting::OtherQueue | Waiting::Never) {
            let count = || self.printed.text().matches('\n').count();
            eventually("every line is printed", || count() >= self.model.lines.len());
        }
        let mut lines: Vec<_> = self.printed.text().lines().map(String::from).collect();
        lines.sort_unstable();
        self.model.lines.sort_unstable();
        assert_eq!(lines, self.model.lines);
    }

    /// The graph ends with a read of each other memory, so this checks those too.
    fn check_ordinary_memory(&self) {
        for (memory, expected) in self.objects.memories.iter().zip(&self.model.memories) {
            if let Memory::Pointer(Kind::Ordinary, start) = memory {
                // SAFETY: the memory has the size of its model, and every command has ended.
                same(unsafe { std::slice::from_raw_parts(start.cast(), expected.len()) }, expected);
            }
        }
    }
}

fn poll(event: &Event) {
    while event.status() > CL_COMPLETE {
        std::thread::yield_now();
    }
}
