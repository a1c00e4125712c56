//! Strict mode's rule for atomics that cross the bus. It holds under both fronts.

use crate::client::*;
use crate::{Front, everywhere, run_on};

const PEERS: &str = "gfx1030:large-bar,gfx1030:large-bar";

/// An atomic by the first GPU.
fn atomic(client: &Client, queue: &Queue, name: &str, memory: Memory) -> Dispatch {
    let address = client.allocate(memory, BYTES);
    client.allow(&client.gpus, address);
    queue.dispatch(&format!("atomic_{name}"), address, 0, 1)
}

#[track_caller]
fn is_lost(gpus: &str, name: &str, memory: Memory) {
    for stderr in run_on(&[Front::Strict, Front::StrictRocr], gpus, |client| {
        let queue = client.queue(0);
        queue.submit(atomic(client, &queue, name, memory));
        client.failure();
    }) {
        assert!(stderr.contains("strict rule `bus-atomic` broken"), "{stderr}");
    }
}

#[track_caller]
fn are_carried(gpus: &str, names: &[&str], memories: &[Memory]) {
    everywhere(gpus, |client| {
        let queue = client.queue(0);
        for name in names {
            for &memory in memories {
                queue.run(atomic(client, &queue, name, memory));
            }
        }
    });
}

#[test]
fn pcie_carries_add_swap_and_compare_and_swap() {
    are_carried(PEERS, &["add", "add_x2", "swap", "cmpswap"], &[Memory::Fine, Memory::Vram(1)]);
}

#[test]
fn the_cache_performs_every_atomic_in_coarse_grained_memory() {
    are_carried("gfx1030:no-atomics", &["add", "or"], &[Memory::Coarse, Memory::Vram(0)]);
}

#[test]
fn an_apu_has_every_atomic() {
    are_carried("gfx1030:apu", &["sub", "or"], &[Memory::Fine]);
}

#[test]
fn pcie_carries_no_subtraction() {
    is_lost("gfx1030", "sub", Memory::Fine);
}

#[test]
fn pcie_carries_no_increment() {
    is_lost("gfx1030", "inc", Memory::Kernarg);
}

#[test]
fn a_peers_memory_is_across_pcie() {
    is_lost(PEERS, "or", Memory::Vram(1));
}

#[test]
fn some_links_carry_no_atomics() {
    is_lost("gfx1030:no-atomics", "add", Memory::Fine);
}
