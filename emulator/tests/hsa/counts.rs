//! The totals of what would cost time on hardware.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char};

use ochre_conformance::child::{in_child, under_rocr};
use ochre_hsa_abi::*;

use crate::client::*;
use crate::{Front, child_on, run_on};

const LINE: u64 = 64;
const SIZE: u64 = BYTES as u64;

type Counts = BTreeMap<&'static str, u64>;

fn totals() -> Counts {
    // SAFETY: this is the function's type.
    let count: extern "C" fn(u32, &mut u64) -> *const c_char =
        unsafe { emulator_function("ochre_emulator_count") };
    let read = |index| {
        let mut total = 0;
        let name = count(index, &mut total);
        // SAFETY: a name that is not null is a static C string.
        (!name.is_null()).then(|| (unsafe { CStr::from_ptr(name) }.to_str().unwrap(), total))
    };
    (0..).map_while(read).collect()
}

fn cost(work: impl FnOnce()) -> Counts {
    let before = totals();
    work();
    totals().into_iter().map(|(name, total)| (name, total - before[name])).collect()
}

/// The bytes to the device, to the host and between peers, that "kernel" or "DMA" moved.
fn bytes(counts: &Counts, mover: &str) -> [u64; 3] {
    ["to device", "to host", "between peers"].map(|way| counts[&*format!("{mover} bytes {way}")])
}

/// Runs a client under both fronts, with counting on.
#[track_caller]
fn counting(gpus: &str, body: impl FnOnce(&'static Client)) -> [String; 2] {
    in_child(|| body(Client::start()));
    [Front::Plain, Front::Rocr]
        .map(|front| child_on(front, gpus).env("OCHRE_COUNT", "totals").run().stderr)
}

fn kernel_bytes(queue: &Queue, packet: Dispatch) -> [u64; 3] {
    bytes(&cost(|| queue.run(packet)), "kernel")
}

#[test]
fn counting_is_off_unless_it_is_asked_for() {
    let stderr = run_on(&[Front::Plain, Front::Rocr], "gfx1030", |_| assert!(totals().is_empty()));
    assert_eq!(stderr, ["", ""]);
}

#[test]
fn the_totals_are_printed_at_exit() {
    for stderr in counting("gfx1030", |client| {
        let vram = client.allocate(Memory::Vram(0), BYTES);
        client.wait(client.copy(vram, client.buffer(Memory::Fine, 0), 100, &[]));
    }) {
        assert!(stderr.contains("ochre emulator: total DMA bytes to device: 100\n"), "{stderr}");
    }
}

#[test]
fn fine_grained_memory_costs_every_access() {
    counting("gfx1030", |client| {
        let (queue, host) = (client.queue(0), client.buffer(Memory::Fine, 0));
        let vram = client.allocate(Memory::Vram(0), BYTES);
        // The kernargs take one line, which the two waves share.
        assert_eq!(kernel_bytes(&queue, queue.dispatch("fill", vram, 0, 1)), [LINE, 0, 0]);
        for _ in 0..2 {
            let packet = fenced(queue.dispatch("add", host, host, 1), AGENT, AGENT);
            assert_eq!(kernel_bytes(&queue, packet), [LINE + SIZE, SIZE, 0]);
        }
        let packet = queue.dispatch("reread", vram, host, 10);
        assert_eq!(kernel_bytes(&queue, packet), [LINE + 2 * 10 * LINE, 0, 0]);
    });
}

#[test]
fn coarse_grained_memory_costs_a_line_once_between_system_fences() {
    counting("gfx1030", |client| {
        let (queue, host) = (client.queue(0), client.buffer(Memory::Coarse, 0));
        let kernargs = client.allocate(Memory::Coarse, 512);
        let add = |acquire, release| {
            let packet = queue.with_kernargs_at(kernargs, queue.dispatch("add", host, host, 1));
            kernel_bytes(&queue, fenced(packet, acquire, release))
        };
        assert_eq!(add(SYSTEM, AGENT), [LINE + SIZE, SIZE, 0]);
        assert_eq!(add(AGENT, SYSTEM), [0, 0, 0]);
        assert_eq!(add(AGENT, AGENT), [0, SIZE, 0]);
        assert_eq!(add(SYSTEM, SYSTEM), [LINE + SIZE, 0, 0]);
    });
}

#[test]
fn an_apu_has_no_bus() {
    counting("gfx1030:apu", |client| {
        let (queue, host) = (client.queue(0), client.buffer(Memory::Fine, 0));
        assert_eq!(kernel_bytes(&queue, queue.dispatch("add", host, host, 1)), [0; 3]);
    });
}

#[test]
fn copies_and_peers_are_counted_by_direction() {
    counting("gfx1030,gfx1030", |client| {
        let host = (client.cpu, client.buffer(Memory::Coarse, 0));
        let [own, peer] =
            [0, 1].map(|gpu| (client.gpus[gpu], client.allocate(Memory::Vram(gpu), BYTES)));
        for (_, address) in [own, peer] {
            client.allow(&client.gpus, address);
        }
        for (to, from, expected) in
            [(own, host, [SIZE, 0, 0]), (host, own, [0, SIZE, 0]), (peer, own, [0, 0, SIZE])]
        {
            let counts = cost(|| client.wait(client.copy_between(to, from, BYTES, &[])));
            assert_eq!(bytes(&counts, "DMA"), expected);
        }
        let queue = client.queue(0);
        assert_eq!(kernel_bytes(&queue, queue.dispatch("add", own.1, peer.1, 1)), [LINE, 0, SIZE]);
    });
}

#[test]
fn system_fences_and_interrupts_are_counted() {
    counting("gfx1030", |client| {
        let (queue, vram) = (client.queue(0), client.allocate(Memory::Vram(0), BYTES));
        let (mut polled, none) = (NO_SIGNAL, std::ptr::null());
        ok!(
            client,
            hsa_amd_signal_create(1, 0, none, HSA_AMD_SIGNAL_AMD_GPU_ONLY.into(), &mut polled)
        );
        let packet = queue.dispatch("fill", vram, 0, 1);
        let counts = cost(|| {
            queue.submit(Dispatch { completion_signal: NO_SIGNAL, ..packet });
            queue.submit(Dispatch { completion_signal: polled, ..fenced(packet, SYSTEM, AGENT) });
            queue.run(fenced(packet, AGENT, AGENT));
        });
        let found = ["system acquires", "system releases", "interrupts"].map(|name| counts[name]);
        assert_eq!(found, [2, 1, 1]);
    });
}

#[test]
fn page_locks_and_driver_calls_are_counted() {
    counting("gfx1030", |client| {
        let host = (vec![1u8; 5 << 12].leak().as_mut_ptr() as u64).next_multiple_of(4096);
        let counts = cost(|| _ = client.lock(host, 3 << 12));
        assert_eq!((counts["page locks"], counts["locked bytes"]), (1, 3 << 12));
        assert_eq!(counts["driver calls"] > 0, under_rocr());
    });
}
