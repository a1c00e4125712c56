//! Strict mode's inspector, which checks that a client keeps HSA's rules.

mod caches;
mod kernargs;
mod regions;
mod rules;

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use ochre_hsa_abi::*;
use ochre_shader::Touched;
use parking_lot::Mutex;

use crate::device::{CopyGeometry, DmaRequest, Gpu, Packet};
use caches::{Caches, Hazards};
use kernargs::{KernargCache, KernargLines};
use regions::ClientRegions;
pub use regions::{ClientRegion, Coherence};
pub use rules::check_doorbell;

/// How long work waits after its doorbell. A client that reads a result without waiting for it then
/// gets there first.
pub const START_DELAY: Duration = Duration::from_micros(50);

/// A broken rule. `docs/emulator.md` lists the rules by name.
#[derive(Debug)]
pub struct Violation {
    rule: &'static str,
    detail: String,
}

impl Violation {
    pub fn new(rule: &'static str, detail: impl Into<String>) -> Self {
        Self { rule, detail: detail.into() }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "strict rule `{}` broken: {}", self.rule, self.detail)
    }
}

/// Identifies a packet or a copy by its ring and its index there.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Operation {
    pub ring: u64,
    pub index: u64,
}

/// A packet or a copy that has been submitted and has not finished.
struct PendingOperation {
    gpu: &'static Gpu,
    /// The packet as it was submitted, or `None` for a copy.
    packet: Option<Packet>,
    /// The kernel arguments as they were when the packet was submitted.
    kernargs: Vec<u8>,
    /// This is empty unless the kernel arguments are in coarse-grained memory.
    kernarg_lines: KernargLines,
    completion_signal: Option<u64>,
    /// The signals that it waits for, and that the GPU has not yet seen at zero.
    dependencies: Vec<u64>,
    /// What the packet's kernel must not touch. This is set when the packet starts.
    hazards: Option<Hazards>,
}

impl PendingOperation {
    fn dispatch(&self) -> Option<hsa_kernel_dispatch_packet_t> {
        self.packet
            .filter(|packet| packet.kind() == HSA_PACKET_TYPE_KERNEL_DISPATCH)
            .map(|packet| packet.dispatch())
    }
}

/// The result of checking one of the client's calls. A violation comes with the GPU whose work it
/// affects.
pub type CallCheck = Result<(), (&'static Gpu, Violation)>;

/// Follows every packet and copy, and reports the first rule that a client breaks.
///
/// Queues and DMA rings call the inspector when an operation is submitted, starts and finishes. The
/// HSA front calls it when the client allocates or frees memory, and changes or destroys a signal.
/// Each call is checked against the unfinished operations and against the model in `Caches`.
pub struct Inspector {
    state: Mutex<State>,
    /// Checking ends at the first failure. The client then abandons its packets, and the rules no
    /// longer say what it may do.
    is_disabled: AtomicBool,
}

struct State {
    regions: ClientRegions,
    caches: Caches,
    /// One for each GPU.
    kernarg_caches: Vec<KernargCache>,
    unfinished: HashMap<Operation, PendingOperation>,
}

impl Inspector {
    pub fn new(gpu_count: usize) -> Self {
        let state = State {
            regions: ClientRegions::default(),
            caches: Caches::new(gpu_count),
            kernarg_caches: (0..gpu_count).map(|_| KernargCache::default()).collect(),
            unfinished: HashMap::new(),
        };
        Self { state: Mutex::new(state), is_disabled: AtomicBool::new(false) }
    }

    pub fn disable(&self) {
        self.is_disabled.store(true, Ordering::SeqCst);
    }

    fn with_state<E>(&self, check: impl FnOnce(&mut State) -> Result<(), E>) -> Result<(), E> {
        let mut state = self.state.lock();
        if self.is_disabled.load(Ordering::SeqCst) {
            state.caches.abandon();
            return Ok(());
        }
        check(&mut state)
    }

    pub fn allocated(&self, region: ClientRegion) {
        self.state.lock().regions.insert(region);
    }

    pub fn freeing(&self, address: u64) -> CallCheck {
        self.with_state(|state| {
            let Some(region) = state.regions.remove(address) else { return Ok(()) };
            // Memory that is locked twice stays in the caches until its last unlock.
            for range in state.regions.unlisted(region.host_range()) {
                state.caches.forget(range);
            }
            let range = region.address..region.address + region.size;
            for cache in &mut state.kernarg_caches {
                cache.forget(&range);
            }
            state.find_violation(|pending| match pending.dispatch()? {
                packet if range.contains(&packet.kernel_object) => Some(Violation::new(
                    "code-freed",
                    "an executable was destroyed before its dispatch finished",
                )),
                packet if range.contains(&packet.kernarg_address) => Some(Violation::new(
                    "kernarg-reused",
                    "kernargs were freed before their dispatch finished",
                )),
                _ => None,
            })
        })
    }

    pub fn destroying_signal(&self, signal: u64) -> CallCheck {
        self.with_state(|state| {
            state.find_violation(|pending| {
                let is_needed = pending.completion_signal == Some(signal)
                    || pending.dependencies.contains(&signal);
                is_needed.then(|| {
                    Violation::new(
                        "signal-freed",
                        format!("the GPU still needs signal {signal:#x}"),
                    )
                })
            })
        })
    }

    /// The host is about to change a signal from `old` to `new`, with a store or with arithmetic.
    pub fn changing_signal(&self, signal: u64, old: i64, new: i64, is_store: bool) -> CallCheck {
        self.with_state(|state| {
            state.find_violation(|pending| {
                let why = if old == 0 && new != 0 && pending.dependencies.contains(&signal) {
                    "before a barrier or a copy that waits for it had seen zero"
                } else if is_store && new > 0 && pending.completion_signal == Some(signal) {
                    "while a packet or a copy has yet to complete it"
                } else {
                    return None;
                };
                Some(Violation::new(
                    "signal-reused",
                    format!("signal {signal:#x} was set to {new} {why}"),
                ))
            })
        })
    }

    pub fn packet_submitted(
        &self,
        gpu: &'static Gpu,
        operation: Operation,
        packet: &Packet,
    ) -> Result<(), Violation> {
        self.with_state(|state| {
            let is_dispatch = packet.kind() == HSA_PACKET_TYPE_KERNEL_DISPATCH;
            let kernargs =
                if is_dispatch { rules::check_dispatch(gpu, packet)? } else { Vec::new() };
            let (address, size) = (packet.dispatch().kernarg_address, kernargs.len() as u64);
            let is_cached = !state.regions.coarse_pieces(span(address, size)).is_empty();
            let pending = PendingOperation {
                gpu,
                packet: Some(*packet),
                kernargs,
                kernarg_lines: if is_cached {
                    KernargLines::read(gpu, address, size)
                } else {
                    KernargLines::default()
                },
                completion_signal: packet.completion_signal(),
                dependencies: packet.dependencies().collect(),
                hazards: None,
            };
            state.add(operation, pending)
        })
    }

    pub fn dependency_seen(&self, operation: Operation, signal: u64) {
        if let Some(pending) = self.state.lock().unfinished.get_mut(&operation) {
            pending.dependencies.retain(|&other| other != signal);
        }
    }

    /// A ring's packets start in order, barrier bit or not. So as in HSA, a packet's acquire fence
    /// is complete before any later packet of its ring launches.
    pub fn packet_starting(&self, operation: Operation, packet: &Packet) -> Result<(), Violation> {
        self.with_state(|state| {
            let Some(pending) = state.unfinished.get_mut(&operation) else { return Ok(()) };
            if pending.packet != Some(*packet) {
                return Err(Violation::new(
                    "packet-modified",
                    "a packet changed after its header was made valid",
                ));
            }
            pending.hazards = Some(state.caches.begin(pending.gpu.board.index, packet.acquire())?);
            rules::check_kernargs_unchanged(pending.gpu, packet, &pending.kernargs)?;
            let cache = &mut state.kernarg_caches[pending.gpu.board.index];
            if packet.acquire() == HSA_FENCE_SCOPE_SYSTEM {
                cache.acquire();
            }
            cache.fetch(&pending.kernarg_lines)
        })
    }

    pub fn packet_finishing(
        &self,
        operation: Operation,
        touched: &[Touched],
    ) -> Result<(), Violation> {
        self.with_state(|state| {
            let pending = state.unfinished.remove(&operation);
            let Some(PendingOperation {
                gpu,
                packet: Some(packet),
                kernargs,
                kernarg_lines,
                hazards: Some(hazards),
                ..
            }) = pending
            else {
                return Ok(());
            };
            rules::check_kernargs_unchanged(gpu, &packet, &kernargs)?;
            for access in touched {
                let range = access.address..access.address + access.size;
                rules::check_still_mapped(gpu, access.address)?;
                let is_of_kernargs = !access.written && kernarg_lines.cover(&range);
                for piece in state.regions.coarse_pieces(range) {
                    hazards.check(&piece, access.read, access.written, "a kernel")?;
                    if !is_of_kernargs {
                        state.caches.record(gpu.board.index, &piece, access.written);
                    }
                }
            }
            state.caches.end(gpu.board.index, packet.release());
            Ok(())
        })
    }

    pub fn forget_queue(&self, ring: u64) {
        let state = &mut *self.state.lock();
        for (_, pending) in state.unfinished.extract_if(|operation, _| operation.ring == ring) {
            if pending.hazards.is_some() {
                state.caches.end(pending.gpu.board.index, HSA_FENCE_SCOPE_NONE);
            }
        }
    }

    pub fn copy_submitted(
        &self,
        gpu: &'static Gpu,
        operation: Operation,
        request: &DmaRequest,
    ) -> Result<(), Violation> {
        self.with_state(|state| {
            rules::check_copy(&request.geometry)?;
            let completion_signal = Some(request.completion_signal);
            let dependencies = request.dependencies.clone();
            let kernargs = Vec::new();
            state.add(
                operation,
                PendingOperation {
                    gpu,
                    packet: None,
                    kernargs,
                    kernarg_lines: KernargLines::default(),
                    completion_signal,
                    dependencies,
                    hazards: None,
                },
            )
        })
    }

    pub fn copy_starting(&self, geometry: &CopyGeometry) -> Result<(), Violation> {
        self.with_state(|state| {
            let hazards = state.caches.hazards_for_dma();
            for run in geometry.runs(0..geometry.size()) {
                for (address, written) in [(run.source, false), (run.destination, true)] {
                    for piece in state.regions.coarse_pieces(span(address, run.size)) {
                        hazards.check(&piece, !written, written, "a copy")?;
                    }
                }
            }
            Ok(())
        })
    }

    pub fn copy_finishing(
        &self,
        operation: Option<Operation>,
        geometry: &CopyGeometry,
    ) -> Result<(), Violation> {
        self.with_state(|state| {
            if let Some(operation) = operation {
                state.unfinished.remove(&operation);
            }
            for run in geometry.runs(0..geometry.size()) {
                for piece in state.regions.coarse_pieces(span(run.destination, run.size)) {
                    state.caches.written_from_outside(piece.host);
                }
            }
            Ok(())
        })
    }
}

impl State {
    fn add(&mut self, operation: Operation, pending: PendingOperation) -> Result<(), Violation> {
        for &signal in pending.dependencies.iter().chain(&pending.completion_signal) {
            rules::check_signal(pending.gpu, signal)?;
        }
        self.unfinished.insert(operation, pending);
        Ok(())
    }

    fn find_violation(&self, test: impl Fn(&PendingOperation) -> Option<Violation>) -> CallCheck {
        for pending in self.unfinished.values() {
            if let Some(violation) = test(pending) {
                return Err((pending.gpu, violation));
            }
        }
        Ok(())
    }
}

fn span(address: u64, size: u64) -> Range<u64> {
    address..address.saturating_add(size)
}
