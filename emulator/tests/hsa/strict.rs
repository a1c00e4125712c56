//! Each rule of strict mode, broken on purpose.

use ochre_hsa_abi::*;

use crate::client::*;
use crate::{Front, run_on};

/// Runs a wrong client, which must be told of a failure, and checks the rule that stderr names.
#[track_caller]
fn breaks_on(gpus: &str, rule: &str, body: impl FnOnce(&'static Client, &Queue)) {
    let stderr = run_on(&[Front::Strict], gpus, |client| {
        body(client, &client.queue(0));
        client.failure();
    });
    assert!(stderr[0].contains(&format!("strict rule `{rule}` broken")), "{stderr:?}");
}

#[track_caller]
fn breaks(rule: &str, body: impl FnOnce(&'static Client, &Queue)) {
    breaks_on("gfx1030", rule, body);
}

/// Runs a client in strict mode, to test behaviour that breaks no rule but exposes a wrong
/// assumption.
#[track_caller]
fn in_strict_mode(body: impl FnOnce(&'static Client, &Queue)) {
    run_on(&[Front::Strict], "gfx1030", |client| body(client, &client.queue(0)));
}

fn vram(client: &Client) -> u64 {
    client.allocate(Memory::Vram(0), BYTES)
}

fn any_dispatch(client: &Client, queue: &Queue) -> Dispatch {
    queue.dispatch("fill", vram(client), 0, 1)
}

#[test]
fn the_cpu_cannot_touch_vram() {
    in_strict_mode(|client, _| {
        let (_reader, writer) = std::io::pipe().unwrap();
        let descriptor = std::os::fd::AsRawFd::as_raw_fd(&writer);
        // SAFETY: Linux checks the address, where a plain load would end the process.
        assert_eq!(unsafe { libc::write(descriptor, vram(client) as _, 4) }, -1);
        assert_eq!(std::io::Error::last_os_error().raw_os_error(), Some(libc::EFAULT));
    });
}

#[test]
fn host_memory_needs_access_rights() {
    breaks("no-access", |client, queue| {
        queue.submit(queue.dispatch("fill", client.allocate_private(Memory::Fine, BYTES), 0, 1))
    });
}

#[test]
fn a_new_access_list_replaces_the_old() {
    breaks_on("gfx1030,gfx1030", "no-access", |client, _| {
        let host = client.buffer(Memory::Fine, 0);
        client.allow(&client.gpus[1..], host);
        client.copy(vram(client), host, BYTES, &[]);
    });
}

#[test]
fn locked_memory_is_not_at_its_host_address() {
    breaks("locked-address", |client, queue| {
        let host = vec![0u32; WORDS].leak().as_mut_ptr() as u64;
        client.lock(host, BYTES);
        queue.submit(queue.dispatch("fill", host, 0, 1));
    });
}

#[test]
fn pool_memory_is_not_locked() {
    breaks("locked-allocation", |client, _| {
        let (host, mut locked) = (client.buffer(Memory::Fine, 0), std::ptr::null_mut());
        let status = hsa!(
            client,
            hsa_amd_memory_lock(host as _, BYTES, std::ptr::null_mut(), 0, &mut locked)
        );
        assert_eq!(status, HSA_STATUS_ERROR);
    });
}

#[test]
fn nothing_runs_inside_the_doorbell_call() {
    in_strict_mode(|client, queue| {
        let is_unfinished = |_| {
            let packet = any_dispatch(client, queue);
            queue.submit(packet);
            client.load(packet.completion_signal) == 1
        };
        // This thread may lose its core between the two calls, but hardly every time.
        assert!((0..20).any(is_unfinished));
    });
}

#[test]
fn packets_without_the_barrier_bit_finish_out_of_order() {
    in_strict_mode(|client, queue| {
        let (list, gate, done) = (client.buffer(Memory::Fine, 0), queue.gate(), client.signal(1));
        for value in 1..=3 {
            queue.submit(unordered(queue.dispatch("append", list, 0, value)));
        }
        queue.submit(barrier(HSA_PACKET_TYPE_BARRIER_AND, &[], done));
        client.store(gate, 0);
        client.wait(done);
        assert_eq!(read(list, 1), [3]);
        assert_ne!(read(list + 4, 3), [1, 2, 3]);
    });
}

#[test]
fn rings_are_small() {
    breaks("ring-overrun", |client, queue| {
        assert_eq!(client.agent_info::<u32>(client.gpus[0], HSA_AGENT_INFO_QUEUE_MAX_SIZE), 64);
        let packet = barrier(HSA_PACKET_TYPE_BARRIER_AND, &[client.signal(1)], NO_SIGNAL);
        for _ in 0..65 {
            client.store(queue.doorbell, queue.write(packet) as i64);
        }
    });
}

#[test]
fn the_read_index_is_early_on_one_lap_and_late_on_the_next() {
    in_strict_mode(|client, queue| {
        let (_, stop) = queue.start_spinning(client.buffer(Memory::Fine, 0));
        assert_eq!(queue.read_index(), 1);
        write(stop, &[1]);
        for _ in 1..64 {
            queue.submit(barrier(HSA_PACKET_TYPE_BARRIER_AND, &[], NO_SIGNAL));
        }
        eventually(|| (queue.read_index() == 64).then_some(()));

        let gate = queue.gate();
        let first = any_dispatch(client, queue);
        let out = client.buffer(Memory::Fine, 0);
        queue.submit(first);
        queue.submit(queue.dispatch("spin", out, client.buffer(Memory::Fine, 0), 0));
        client.store(gate, 0);
        client.wait(first.completion_signal);
        assert_eq!(queue.read_index(), 64);
    });
}

#[test]
fn waits_wake_early() {
    in_strict_mode(|client, _| assert_eq!(client.wait_once(client.signal(1), u64::MAX), 1));
}

#[test]
fn interrupt_signals_run_out() {
    breaks("interrupt-signals", |client, _| {
        let signals: Vec<_> = (0..=4096).map(|_| client.signal(1)).collect();
        client.wait_once(signals[4096], 1);
    });
}

#[test]
fn the_doorbell_takes_the_packets_own_index() {
    breaks("doorbell", |client, queue| {
        client.store(queue.doorbell, queue.write(any_dispatch(client, queue)) as i64 + 1)
    });
}

#[test]
fn a_single_producers_doorbell_rises() {
    breaks("doorbell", |client, _| {
        let queue = client.queue_of_type(0, HSA_QUEUE_TYPE_SINGLE);
        queue.gate();
        queue.gate();
        client.store(queue.doorbell, 0);
    });
}

#[test]
fn a_packet_is_final_once_its_header_is_valid() {
    breaks("packet-modified", |client, queue| {
        let gate = queue.gate();
        queue.submit(any_dispatch(client, queue));
        write(queue.ring + 64 + 12, &[128]);
        client.store(gate, 0);
    });
}

#[test]
fn unused_dimensions_are_one() {
    breaks("dispatch-shape", |client, queue| {
        queue.submit(Dispatch { grid_size_y: 2, ..any_dispatch(client, queue) })
    });
}

#[test]
fn segments_cover_the_kernels_fixed_sizes() {
    breaks("segment-size", |client, queue| {
        queue.submit(Dispatch {
            private_segment_size: 0,
            ..queue.dispatch("use_scratch", vram(client), 0, 0)
        });
    });
}

#[test]
fn kernargs_are_within_reach() {
    breaks("kernarg-placement", |client, queue| {
        queue.submit(Dispatch {
            kernarg_address: client.allocate_private(Memory::Coarse, 512),
            ..any_dispatch(client, queue)
        });
    });
}

#[test]
fn cached_kernargs_need_a_system_acquire_when_they_are_rewritten() {
    breaks("missing-acquire", |client, queue| {
        let (kernargs, out) = (client.allocate(Memory::Coarse, 512), vram(client));
        // The GPU is never idle, so only the kernargs' own model can see the host's write.
        let busy = client.queue(0);
        busy.start_spinning(client.buffer(Memory::Fine, 0));
        queue.run(queue.with_kernargs_at(kernargs, queue.dispatch("fill", out, 0, 1)));
        let second = queue.with_kernargs_at(kernargs, queue.dispatch("fill", out, 0, 2));
        queue.submit(fenced(second, AGENT, SYSTEM));
    });
}

#[test]
fn kernargs_are_cached_by_the_line() {
    breaks("missing-acquire", |client, queue| {
        let (kernargs, out) = (client.allocate(Memory::Coarse, 1024), vram(client));
        queue.run(queue.with_kernargs_at(kernargs + 32, queue.dispatch("fill", out, 0, 1)));
        let second = queue.with_kernargs_at(kernargs, queue.dispatch("fill", out, 0, 2));
        queue.submit(fenced(second, AGENT, SYSTEM));
    });
}

#[test]
fn kernargs_are_aligned() {
    breaks("kernarg-placement", |client, queue| {
        let packet = any_dispatch(client, queue);
        queue.submit(Dispatch { kernarg_address: packet.kernarg_address + 8, ..packet });
    });
}

#[test]
fn the_read_index_does_not_free_kernargs() {
    breaks("kernarg-reused", |client, queue| {
        let (packet, stop) = queue.start_spinning(client.buffer(Memory::Fine, 0));
        eventually(|| (queue.read_index() == 1).then_some(()));
        write(packet.kernarg_address, &[0]);
        write(stop, &[1]);
    });
}

#[test]
fn a_pending_completion_signal_is_not_reused() {
    breaks("signal-reused", |client, queue| {
        let (_gate, packet) = (queue.gate(), any_dispatch(client, queue));
        queue.submit(packet);
        client.store(packet.completion_signal, 1);
    });
}

#[test]
fn a_signal_is_not_reset_before_its_waiter_has_seen_zero() {
    breaks("signal-reused", |client, queue| {
        let (_first, second) = (queue.gate(), queue.gate());
        client.store(second, 0);
        client.store(second, 1);
    });
}

#[test]
fn an_awaited_signal_is_not_destroyed() {
    breaks("signal-freed", |client, _| {
        let gate = client.signal(1);
        client.copy(vram(client), client.buffer(Memory::Fine, 0), BYTES, &[gate]);
        ok!(client, hsa_signal_destroy(gate));
    });
}

#[test]
fn a_destroyed_signal_is_not_submitted() {
    breaks("signal-freed", |client, queue| {
        let packet = any_dispatch(client, queue);
        ok!(client, hsa_signal_destroy(packet.completion_signal));
        queue.submit(packet);
    });
}

#[test]
fn code_outlives_its_dispatches() {
    breaks("code-freed", |client, queue| {
        queue.gate();
        queue.submit(any_dispatch(client, queue));
        ok!(client, hsa_executable_destroy(client.executable()));
    });
}

#[test]
fn memory_outlives_a_waiting_kernel() {
    breaks("memory-freed", |client, queue| {
        let (gate, out) = (queue.gate(), vram(client));
        queue.submit(queue.dispatch("fill", out, 0, 1));
        ok!(client, hsa_amd_memory_pool_free(out as _));
        vram(client);
        client.store(gate, 0);
    });
}

#[test]
fn memory_outlives_a_running_kernel() {
    breaks("memory-freed", |client, queue| {
        let out = client.buffer(Memory::Fine, 0);
        let (_, stop) = queue.start_spinning(out);
        ok!(client, hsa_amd_memory_pool_free(out as _));
        write(stop, &[1]);
    });
}

#[test]
fn a_copy_does_not_overlap_itself() {
    breaks("copy-overlap", |client, _| {
        let host = client.buffer(Memory::Fine, 0);
        client.copy(host + 4, host, 8, &[]);
    });
}

#[test]
fn a_kernel_releases_to_the_next() {
    breaks("missing-release", |client, queue| {
        let data = vram(client);
        queue.submit(fenced(queue.dispatch("fill", data, 0, 1), SYSTEM, NONE));
        queue.submit(queue.dispatch("add", data, data, 1));
    });
}

#[test]
fn a_kernel_acquires_from_the_last() {
    breaks("missing-acquire", |client, queue| {
        let data = vram(client);
        queue.submit(queue.dispatch("fill", data, 0, 1));
        queue.submit(fenced(queue.dispatch("add", data, data, 1), NONE, SYSTEM));
    });
}

#[test]
fn dma_needs_a_system_release() {
    breaks("missing-release", |client, queue| {
        let data = vram(client);
        queue.run(fenced(queue.dispatch("fill", data, 0, 1), SYSTEM, AGENT));
        client.copy(client.buffer(Memory::Fine, 0), data, BYTES, &[]);
    });
}

#[test]
fn dma_needs_a_system_acquire() {
    breaks("missing-acquire", |client, queue| {
        let data = vram(client);
        client.wait(client.copy(data, client.buffer(Memory::Fine, 0), BYTES, &[]));
        queue.submit(fenced(queue.dispatch("add", data, data, 1), AGENT, SYSTEM));
    });
}

#[test]
fn a_host_write_needs_a_system_acquire() {
    breaks("missing-acquire", |client, queue| {
        let (data, out) = (client.buffer(Memory::Coarse, 1), vram(client));
        queue.run(queue.dispatch("add", out, data, 1));
        write(data + 8, &[2]);
        queue.submit(fenced(queue.dispatch("add", out, data, 1), AGENT, SYSTEM));
    });
}

#[test]
fn the_host_neither_sees_nor_overwrites_what_is_unreleased() {
    breaks("missing-release", |client, queue| {
        let data = client.buffer(Memory::Coarse, 0);
        queue.run(fenced(queue.dispatch("fill", data, 0, 1), SYSTEM, AGENT));
        assert_ne!(read(data, 1), [1]);
        write(data, &[2]);
        queue.submit(any_dispatch(client, queue));
    });
}

fn pass_between_gpus(rule: &str, release: hsa_fence_scope_t, acquire: hsa_fence_scope_t) {
    breaks_on("gfx1030:large-bar,gfx1030:large-bar", rule, |client, queue| {
        let (data, peer) = (vram(client), client.queue(1));
        client.allow(&client.gpus, data);
        queue.run(fenced(queue.dispatch("fill", data, 0, 1), SYSTEM, release));
        peer.submit(fenced(peer.dispatch("add", data, data, 1), acquire, SYSTEM));
    });
}

#[test]
fn a_peer_needs_a_system_release() {
    pass_between_gpus("missing-release", AGENT, SYSTEM);
}

#[test]
fn a_peer_needs_a_system_acquire() {
    pass_between_gpus("missing-acquire", SYSTEM, AGENT);
}

#[test]
fn fresh_memory_registers_and_local_memory_hold_junk() {
    in_strict_mode(|client, queue| {
        let out = client.allocate(Memory::Fine, BYTES);
        assert!(!read(out, WORDS).contains(&0));
        for kernel in ["read_fresh_register", "read_fresh_local_memory"] {
            write(out, &[0; WORDS]);
            queue.run(queue.dispatch(kernel, out, 0, 0));
            assert!(!read(out, WORDS).contains(&0), "{kernel}");
        }
    });
}

#[test]
fn a_load_is_waited_for() {
    breaks("missing-waitcnt", |client, queue| {
        queue.submit(queue.dispatch("forget_waitcnt", vram(client), vram(client), 1))
    });
}
