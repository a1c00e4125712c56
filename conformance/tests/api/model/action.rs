//! What one command does: in the model, on a queue, and in a command buffer.

use std::ops::Range;

use super::memory::{Kind, Memory};
use crate::support::*;

const SOURCE: &str = r#"
kernel void mix_in(global uint *to, const global uint *from, uint salt) {
    size_t i = get_global_id(0);
    to[i] = to[i] * 33 + (from[i] ^ salt);
}

kernel void print(const global uint *words, uint count, uint label) {
    printf("%x: %x %x\n", label, words[0], words[count - 1]);
}"#;

/// A run of words in one of the graph's memories.
#[derive(Clone, Debug)]
pub struct Area {
    pub memory: usize,
    pub words: Range<usize>,
}

impl Area {
    pub fn overlaps(&self, other: &Self) -> bool {
        self.memory == other.memory
            && self.words.start < other.words.end
            && other.words.start < self.words.end
    }

    pub fn offset(&self) -> usize {
        4 * self.words.start
    }

    pub fn size(&self) -> usize {
        4 * self.words.len()
    }
}

#[derive(Clone, Debug)]
pub enum Action {
    Fill { to: Area, value: u32 },
    Copy { to: Area, from: Area },
    Mix { to: Area, from: Area, salt: u32 },
    Print { from: Area, label: u32 },
    Migrate(Area),
    Marker,
}

/// What the memories must hold, and what must have been printed, once all commands have run.
#[derive(Default)]
pub struct Model {
    pub memories: Vec<Vec<u32>>,
    pub lines: Vec<String>,
}

impl Model {
    pub fn words(&self, area: &Area) -> &[u32] {
        &self.memories[area.memory][area.words.clone()]
    }

    pub fn apply(&mut self, action: &Action) {
        let (to, new) = match action {
            Action::Fill { to, value } => (to, vec![*value; to.words.len()]),
            Action::Copy { to, from } => (to, self.words(from).to_vec()),
            Action::Mix { to, from, salt } => {
                let mix = |(to, from): (&u32, &u32)| to.wrapping_mul(33).wrapping_add(from ^ salt);
                (to, self.words(to).iter().zip(self.words(from)).map(mix).collect())
            }
            Action::Print { from, label } => {
                let words = self.words(from);
                self.lines.push(format!("{label:x}: {:x} {:x}", words[0], words[words.len() - 1]));
                return;
            }
            Action::Migrate(_) | Action::Marker => return,
        };
        self.memories[to.memory][to.words.clone()].copy_from_slice(&new);
    }
}

impl Action {
    pub fn reads(&self) -> Option<&Area> {
        match self {
            Self::Copy { from, .. } | Self::Mix { from, .. } | Self::Print { from, .. } => {
                Some(from)
            }
            Self::Fill { .. } | Self::Migrate(_) | Self::Marker => None,
        }
    }

    pub fn writes(&self) -> Option<&Area> {
        match self {
            Self::Fill { to, .. } | Self::Copy { to, .. } | Self::Mix { to, .. } => Some(to),
            Self::Migrate(area) => Some(area),
            Self::Print { .. } | Self::Marker => None,
        }
    }

    /// Whether the two must run in the order in which they were enqueued.
    pub fn conflicts_with(&self, other: &Self) -> bool {
        [
            (self.writes(), other.writes()),
            (self.writes(), other.reads()),
            (self.reads(), other.writes()),
        ]
        .into_iter()
        .any(|pair| matches!(pair, (Some(a), Some(b)) if a.overlaps(b)))
    }

    /// Whether OpenCL has a command for this, given the kind of each memory. Only the device that
    /// owns a device allocation can fill it or run kernels on it.
    pub fn is_possible(&self, kinds: &[Kind], on_owner: bool, recorded: bool) -> bool {
        let reachable = |area: &Area| match kinds[area.memory] {
            Kind::Ordinary => false,
            Kind::UsmDevice => on_owner,
            _ => true,
        };
        match self {
            Self::Fill { to: area, .. } | Self::Print { from: area, .. } => reachable(area),
            Self::Mix { to, from, .. } => reachable(to) && reachable(from),
            Self::Copy { to, from } => {
                let (to, from) = (kinds[to.memory], kinds[from.memory]);
                let is_read_or_write = to.is_on_host() || from.is_on_host();
                to.is_buffer() == from.is_buffer() || is_read_or_write && !recorded
            }
            Self::Migrate(area) => kinds[area.memory].is_buffer() && !recorded,
            Self::Marker => !recorded,
        }
    }
}

/// The OpenCL objects that actions work with.
pub struct Objects {
    pub memories: Vec<Memory>,
    mix: Kernel,
    print: Kernel,
}

/// Calls a `clEnqueue...` function with the queue, wait list and event of a `Command`.
macro_rules! submit {
    ($command:ident, $function:ident($($argument:expr),*)) => {
        // SAFETY: areas lie inside their memories, and a graph frees those after its commands end.
        $command.submit(|queue, count, events, event| unsafe {
            $function(queue, $($argument,)* count, events, event)
        })
    };
}

impl Objects {
    pub fn new(rig: &Rig) -> Self {
        let program = rig.program(SOURCE, "");
        let [mix, print] = ["mix_in", "print"].map(|name| program.kernel(name).unwrap());
        Self { memories: Vec::new(), mix, print }
    }

    fn part(&self, area: &Area) -> Memory {
        self.memories[area.memory].part(area.offset(), area.size())
    }

    /// Sets the arguments of the action's kernel. `launch` gets the kernel and its work-items.
    fn with_kernel<T>(&self, action: &Action, launch: impl FnOnce(&Kernel, usize) -> T) -> T {
        match action {
            Action::Mix { to, from, salt } => {
                let parts = [self.part(to), self.part(from)];
                parts[0].set_as_argument(&self.mix, 0);
                parts[1].set_as_argument(&self.mix, 1);
                self.mix.set(2, salt).unwrap();
                launch(&self.mix, to.words.len())
            }
            Action::Print { from, label } => {
                let part = self.part(from);
                part.set_as_argument(&self.print, 0);
                self.print.set(1, &(from.words.len() as u32)).unwrap();
                self.print.set(2, label).unwrap();
                launch(&self.print, 1)
            }
            _ => unreachable!("{action:?} is no kernel"),
        }
    }

    pub fn enqueue<R: Receipt>(&self, command: Command<R>, action: &Action) -> Result<R> {
        match action {
            Action::Fill { to, value } => self.enqueue_fill(command, to, *value),
            Action::Copy { to, from } => self.enqueue_copy(command, to, from),
            Action::Mix { .. } | Action::Print { .. } => {
                self.with_kernel(action, |kernel, items| command.launch(kernel, items))
            }
            Action::Migrate(area) => match self.part(area) {
                Memory::Buffer(part) => command.migrate(&part, 0),
                Memory::Pointer(..) => unreachable!("only buffers migrate"),
            },
            Action::Marker => command.marker(),
        }
    }

    fn enqueue_fill<R: Receipt>(&self, command: Command<R>, to: &Area, value: u32) -> Result<R> {
        let (offset, size) = (to.offset(), to.size());
        let pattern = (&raw const value).cast();
        match self.memories[to.memory] {
            Memory::Buffer(ref buffer) => command.fill(buffer, &[value], offset, size),
            Memory::Pointer(kind, start) if kind.is_usm() => {
                submit!(command, clEnqueueMemFillINTEL(start.byte_add(offset), pattern, 4, size))
            }
            Memory::Pointer(_, start) => {
                submit!(command, clEnqueueSVMMemFill(start.byte_add(offset), pattern, 4, size))
            }
        }
    }

    fn enqueue_copy<R: Receipt>(&self, command: Command<R>, to: &Area, from: &Area) -> Result<R> {
        let (to_offset, from_offset) = (to.offset(), from.offset());
        let size = to.size();
        match (&self.memories[to.memory], &self.memories[from.memory]) {
            (Memory::Buffer(to), Memory::Buffer(from)) => {
                command.copy((from, from_offset), (to, to_offset), size)
            }
            (Memory::Buffer(to), Memory::Pointer(_, from)) => {
                let from = from.wrapping_byte_add(from_offset);
                submit!(command, clEnqueueWriteBuffer(to.raw(), CL_FALSE, to_offset, size, from))
            }
            (Memory::Pointer(_, to), Memory::Buffer(from)) => {
                let to = to.wrapping_byte_add(to_offset);
                submit!(command, clEnqueueReadBuffer(from.raw(), CL_FALSE, from_offset, size, to))
            }
            (Memory::Pointer(to_kind, to), Memory::Pointer(from_kind, from)) => {
                let to = to.wrapping_byte_add(to_offset);
                let from = from.wrapping_byte_add(from_offset);
                if to_kind.is_usm() || from_kind.is_usm() {
                    submit!(command, clEnqueueMemcpyINTEL(CL_FALSE, to, from, size))
                } else {
                    submit!(command, clEnqueueSVMMemcpy(CL_FALSE, to, from, size))
                }
            }
        }
    }

    /// Records the action behind these sync points, and returns its own.
    pub fn record(&self, commands: &CommandBuffer, after: &[u32], action: &Action) -> Result<u32> {
        match action {
            Action::Fill { to, value } => match self.part(to) {
                Memory::Buffer(part) => commands.fill(after, &part, *value),
                // SAFETY: a graph frees its memories after its commands end.
                Memory::Pointer(_, start) => unsafe {
                    commands.fill_memory(after, start, *value, to.size())
                },
            },
            Action::Copy { to: area, from } => match (self.part(area), self.part(from)) {
                (Memory::Buffer(to), Memory::Buffer(from)) => commands.copy(after, &from, &to),
                // SAFETY: a graph frees its memories after its commands end.
                (Memory::Pointer(_, to), Memory::Pointer(_, from)) => unsafe {
                    commands.copy_memory(after, from, to, area.size())
                },
                _ => unreachable!("reads and writes cannot be recorded"),
            },
            _ => self.with_kernel(action, |kernel, items| commands.launch(after, kernel, items)),
        }
    }
}
