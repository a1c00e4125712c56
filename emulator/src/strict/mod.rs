//! Strict mode's inspector, which checks that a client keeps HSA's rules.

mod caches;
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

use crate::device::{DmaRequest, Gpu, Packet, Transfer};
use caches::{Caches, Hazards};
use regions::Regions;
pub use regions::{Region, Sharing};
pub use rules::check_doorbell;

/// How long work waits after its doorbell. A client that reads a result without waiting for it then
/// gets there first.
pub const START_DELAY: Duration = Duration::from_micros(50);

/// A broken rule. `docs/emulator.md` lists the rules by name.
#[derive(Debug)]
pub struct Breach {
    rule: &'static str,
    detail: String,
}

impl Breach {
    pub fn new(rule: &'static str, detail: impl Into<String>) -> Self {
        Self { rule, detail: detail.into() }
    }
}

impl fmt::Display for Breach {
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
struct Needs {
    gpu: &'static Gpu,
    /// The packet as it was submitted, or `None` for a copy.
    packet: Option<Packet>,
    /// The kernel arguments as they were when the packet was submitted.
    kernargs: Vec<u8>,
    completion_signal: Option<u64>,
    /// The signals that it waits for, and that the GPU has not yet seen at zero.
    dependencies: Vec<u64>,
    /// What the packet's kernel must not touch. This is set when the packet starts.
    hazards: Option<Hazards>,
}

impl Needs {
    fn dispatch(&self) -> Option<hsa_kernel_dispatch_packet_t> {
        self.packet
            .filter(|packet| packet.kind() == HSA_PACKET_TYPE_KERNEL_DISPATCH)
            .map(|packet| packet.dispatch())
    }
}

/// The result of checking one of the client's calls. A violation comes with the GPU whose work it
/// affects.
pub type Verdict = Result<(), (&'static Gpu, Breach)>;

/// Follows every packet and copy, and reports the first rule that a client breaks.
///
/// Queues and DMA rings call the inspector when an operation is submitted, starts and finishes. The
/// HSA front calls it when the client allocates or frees memory, and changes or destroys a signal.
/// Each call is checked against the unfinished operations and against the model in `Caches`.
pub struct Inspector {
    state: Mutex<State>,
    /// Checking ends at the first failure. The client then abandons its packets, and the rules no
    /// longer say what it may do.
    has_stood_down: AtomicBool,
}

struct State {
    regions: Regions,
    caches: Caches,
    unfinished: HashMap<Operation, Needs>,
}

impl Inspector {
    pub fn new(gpu_count: usize) -> Self {
        let state = State {
            regions: Regions::default(),
            caches: Caches::new(gpu_count),
            unfinished: HashMap::new(),
        };
        Self { state: Mutex::new(state), has_stood_down: AtomicBool::new(false) }
    }

    pub fn stand_down(&self) {
        self.has_stood_down.store(true, Ordering::SeqCst);
    }

    fn with_state<E>(&self, check: impl FnOnce(&mut State) -> Result<(), E>) -> Result<(), E> {
        let mut state = self.state.lock();
        if self.has_stood_down.load(Ordering::SeqCst) {
            state.caches.abandon();
            return Ok(());
        }
        check(&mut state)
    }

    pub fn allocated(&self, region: Region) {
        self.state.lock().regions.insert(region);
    }

    pub fn freeing(&self, address: u64) -> Verdict {
        self.with_state(|state| {
            let Some(region) = state.regions.remove(address) else { return Ok(()) };
            // Memory that is locked twice stays in the caches until its last unlock.
            for range in state.regions.unlisted(region.host_range()) {
                state.caches.forget(range);
            }
            let range = region.address..region.address + region.size;
            state.find_breach(|needs| match needs.dispatch()? {
                packet if range.contains(&packet.kernel_object) => Some(Breach::new(
                    "code-freed",
                    "an executable was destroyed before its dispatch finished",
                )),
                packet if range.contains(&packet.kernarg_address) => Some(Breach::new(
                    "kernarg-reused",
                    "kernargs were freed before their dispatch finished",
                )),
                _ => None,
            })
        })
    }

    pub fn destroying_signal(&self, signal: u64) -> Verdict {
        self.with_state(|state| {
            state.find_breach(|needs| {
                let is_needed =
                    needs.completion_signal == Some(signal) || needs.dependencies.contains(&signal);
                is_needed.then(|| {
                    Breach::new("signal-freed", format!("the GPU still needs signal {signal:#x}"))
                })
            })
        })
    }

    /// The host is about to change a signal from `old` to `new`, with a store or with arithmetic.
    pub fn changing_signal(&self, signal: u64, old: i64, new: i64, is_store: bool) -> Verdict {
        self.with_state(|state| {
            state.find_breach(|needs| {
                let why = if old == 0 && new != 0 && needs.dependencies.contains(&signal) {
                    "before a barrier or a copy that waits for it had seen zero"
                } else if is_store && new > 0 && needs.completion_signal == Some(signal) {
                    "while a packet or a copy has yet to complete it"
                } else {
                    return None;
                };
                Some(Breach::new(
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
    ) -> Result<(), Breach> {
        self.with_state(|state| {
            let is_dispatch = packet.kind() == HSA_PACKET_TYPE_KERNEL_DISPATCH;
            let needs = Needs {
                gpu,
                packet: Some(*packet),
                kernargs: if is_dispatch {
                    rules::check_dispatch(gpu, &state.regions, packet)?
                } else {
                    Vec::new()
                },
                completion_signal: packet.completion_signal(),
                dependencies: packet.dependencies().collect(),
                hazards: None,
            };
            state.add(operation, needs)
        })
    }

    pub fn dependency_seen(&self, operation: Operation, signal: u64) {
        if let Some(needs) = self.state.lock().unfinished.get_mut(&operation) {
            needs.dependencies.retain(|&other| other != signal);
        }
    }

    pub fn packet_starting(&self, operation: Operation, packet: &Packet) -> Result<(), Breach> {
        self.with_state(|state| {
            let Some(needs) = state.unfinished.get_mut(&operation) else { return Ok(()) };
            if needs.packet != Some(*packet) {
                return Err(Breach::new(
                    "packet-modified",
                    "a packet changed after its header was made valid",
                ));
            }
            needs.hazards = Some(state.caches.begin(needs.gpu.board.index, packet.acquire())?);
            rules::check_kernargs_unchanged(needs.gpu, packet, &needs.kernargs)
        })
    }

    pub fn packet_finishing(
        &self,
        operation: Operation,
        touched: &[Touched],
    ) -> Result<(), Breach> {
        self.with_state(|state| {
            let needs = state.unfinished.remove(&operation);
            let Some(Needs { gpu, packet: Some(packet), kernargs, hazards: Some(hazards), .. }) =
                needs
            else {
                return Ok(());
            };
            rules::check_kernargs_unchanged(gpu, &packet, &kernargs)?;
            for access in touched {
                let range = access.address..access.address + access.size;
                rules::check_still_mapped(gpu, access.address)?;
                for piece in state.regions.coarse_pieces(range) {
                    hazards.check(&piece, access.read, access.written, "a kernel")?;
                    state.caches.record(gpu.board.index, &piece, access.written);
                }
            }
            state.caches.end(gpu.board.index, packet.release());
            Ok(())
        })
    }

    pub fn forget_queue(&self, ring: u64) {
        let state = &mut *self.state.lock();
        for (_, needs) in state.unfinished.extract_if(|operation, _| operation.ring == ring) {
            if needs.hazards.is_some() {
                state.caches.end(needs.gpu.board.index, HSA_FENCE_SCOPE_NONE);
            }
        }
    }

    pub fn copy_submitted(
        &self,
        gpu: &'static Gpu,
        operation: Operation,
        request: &DmaRequest,
    ) -> Result<(), Breach> {
        self.with_state(|state| {
            rules::check_copy(&request.transfer)?;
            let (completion_signal, dependencies) =
                (Some(request.completion_signal), request.dependencies.clone());
            let kernargs = Vec::new();
            state.add(
                operation,
                Needs {
                    gpu,
                    packet: None,
                    kernargs,
                    completion_signal,
                    dependencies,
                    hazards: None,
                },
            )
        })
    }

    pub fn copy_starting(&self, transfer: &Transfer) -> Result<(), Breach> {
        self.with_state(|state| {
            let hazards = state.caches.hazards_for_dma();
            for run in transfer.runs(0..transfer.size()) {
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
        transfer: &Transfer,
    ) -> Result<(), Breach> {
        self.with_state(|state| {
            if let Some(operation) = operation {
                state.unfinished.remove(&operation);
            }
            for run in transfer.runs(0..transfer.size()) {
                for piece in state.regions.coarse_pieces(span(run.destination, run.size)) {
                    state.caches.written_from_outside(piece.host);
                }
            }
            Ok(())
        })
    }
}

impl State {
    fn add(&mut self, operation: Operation, needs: Needs) -> Result<(), Breach> {
        for &signal in needs.dependencies.iter().chain(&needs.completion_signal) {
            rules::check_signal(needs.gpu, signal)?;
        }
        self.unfinished.insert(operation, needs);
        Ok(())
    }

    fn find_breach(&self, test: impl Fn(&Needs) -> Option<Breach>) -> Verdict {
        for needs in self.unfinished.values() {
            if let Some(breach) = test(needs) {
                return Err((needs.gpu, breach));
            }
        }
        Ok(())
    }
}

fn span(address: u64, size: u64) -> Range<u64> {
    address..address.saturating_add(size)
}
