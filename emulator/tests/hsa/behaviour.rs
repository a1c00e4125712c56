//! What a correct client sees.

use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use ochre_conformance::child::in_child;
use ochre_hsa_abi::*;

use crate::client::*;
use crate::{Front, child_on, everywhere, run_on};

const GPU: &str = "gfx1030";

/// Long enough for the GPU to do what it should not.
fn pause() {
    std::thread::sleep(Duration::from_millis(20));
}

#[test]
fn gpus_come_in_list_order_with_their_arrangements() {
    everywhere("gfx1030:small-bar, gfx1030:large-bar,gfx1030:large-bar", |client| {
        let access = |agent, memory| {
            let mut access = u32::MAX;
            let (pool, place) = (client.pool(memory), (&raw mut access).cast());
            ok!(
                client,
                hsa_amd_agent_memory_pool_get_info(
                    agent,
                    pool,
                    HSA_AMD_AGENT_MEMORY_POOL_INFO_ACCESS,
                    place
                )
            );
            access
        };
        let never = HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED;
        let on_request = HSA_AMD_MEMORY_POOL_ACCESS_DISALLOWED_BY_DEFAULT;
        assert_eq!(client.gpus.len(), 3);
        assert_eq!(client.processor(0), GPU);
        assert_eq!(client.agent_info::<u32>(client.gpus[2], HSA_AMD_AGENT_INFO_DRIVER_NODE_ID), 3);
        assert_eq!(access(client.cpu, Memory::Vram(0)), never);
        assert_eq!(access(client.cpu, Memory::Vram(1)), on_request);
        assert_eq!(access(client.gpus[1], Memory::Vram(0)), never);
        assert_eq!(access(client.gpus[2], Memory::Vram(1)), on_request);
        assert_eq!(access(client.gpus[0], Memory::Fine), on_request);
        assert_eq!(
            access(client.gpus[0], Memory::Vram(0)),
            HSA_AMD_MEMORY_POOL_ACCESS_ALLOWED_BY_DEFAULT
        );
    });
}

#[test]
fn a_link_says_whether_it_carries_atomics() {
    let gpus = "gfx1030:large-bar,gfx1030:no-atomics:large-bar,gfx1030:large-bar";
    everywhere(gpus, |client| {
        let has_atomics = |gpu: usize, memory| {
            let mut link = hsa_amd_memory_pool_link_info_t::default();
            let (pool, place) = (client.pool(memory), (&raw mut link).cast());
            let attribute = HSA_AMD_AGENT_MEMORY_POOL_INFO_LINK_INFO;
            ok!(
                client,
                hsa_amd_agent_memory_pool_get_info(client.gpus[gpu], pool, attribute, place)
            );
            assert_eq!(link.atomic_support_32bit, link.atomic_support_64bit);
            link.atomic_support_64bit
        };
        assert!(has_atomics(0, Memory::Fine) && has_atomics(0, Memory::Vram(2)));
        assert!(!has_atomics(1, Memory::Fine) && !has_atomics(0, Memory::Vram(1)));

        // Without atomics, ROCr completes a copy with plain stores.
        let to = (client.gpus[1], client.allocate(Memory::Vram(1), BYTES));
        let from = (client.cpu, client.buffer(Memory::Fine, 0));
        client.wait(client.copy_between(to, from, BYTES, &[]));
    });
}

#[test]
fn data_goes_from_host_through_dma_and_kernels_and_back() {
    everywhere("gfx1030:small-bar", |client| {
        const COUNT: usize = 1 << 18;
        let (queue, host) = (client.queue(0), client.allocate(Memory::Coarse, 4 * COUNT));
        let [first, second] = [(); 2].map(|()| client.allocate(Memory::Vram(0), 4 * COUNT));
        write(host, &Vec::from_iter(0..COUNT as u32));
        let large = |packet| Dispatch { grid_size_x: COUNT as u32, ..packet };
        let last = fenced(large(queue.dispatch("add", first, second, 20)), AGENT, SYSTEM);

        let uploaded = client.copy(first, host, 4 * COUNT, &[]);
        queue.submit(barrier(HSA_PACKET_TYPE_BARRIER_AND, &[uploaded], NO_SIGNAL));
        queue.submit(fenced(large(queue.dispatch("add", second, first, 1)), SYSTEM, AGENT));
        queue.submit(last);
        client.wait(client.copy(host, first, 4 * COUNT, &[last.completion_signal]));
        assert!(read(host, COUNT).into_iter().eq(21..COUNT as u32 + 21));
    });
}

#[test]
fn a_later_packet_can_supply_the_release_and_an_earlier_one_the_acquire() {
    everywhere(GPU, |client| {
        let (queue, data) = (client.queue(0), client.buffer(Memory::Coarse, 0));
        let fence = |acquire, release| {
            let header = packet_header(HSA_PACKET_TYPE_BARRIER_AND, true, acquire, release);
            let packet = hsa_barrier_and_packet_t {
                header,
                completion_signal: client.signal(1),
                ..Default::default()
            };
            queue.submit(packet);
            packet.completion_signal
        };
        for start in [100, 200] {
            write(data, &[start; WORDS]);
            fence(SYSTEM, NONE);
            for _ in 0..3 {
                queue.run(fenced(queue.dispatch("add", data, data, 1), AGENT, AGENT));
            }
            client.wait(fence(NONE, SYSTEM));
            assert_eq!(read(data, WORDS), [start + 3; WORDS]);
        }
    });
}

#[test]
fn an_acquire_serves_later_packets_that_overlap_its_own() {
    everywhere(GPU, |client| {
        let (queue, host) = (client.queue(0), client.buffer(Memory::Fine, 7));
        let vram = client.allocate(Memory::Vram(0), BYTES);
        let outs = [(); 2].map(|()| client.buffer(Memory::Fine, 0));
        let packets = [(outs[0], SYSTEM), (outs[1], NONE)].map(|(out, acquire)| Dispatch {
            header: packet_header(HSA_PACKET_TYPE_KERNEL_DISPATCH, false, acquire, SYSTEM),
            ..queue.dispatch("add", out, vram, 1)
        });
        let gate = queue.gate();
        for packet in packets {
            queue.submit(packet);
        }
        client.wait(client.copy(vram, host, BYTES, &[]));
        client.store(gate, 0);
        for (packet, out) in packets.into_iter().zip(outs) {
            client.wait(packet.completion_signal);
            assert_eq!(read(out, WORDS), [8; WORDS]);
        }
    });
}

#[test]
fn kernargs_may_be_cached_with_one_acquire_for_each_lap() {
    everywhere("gfx1030:large-bar", |client| {
        let (queue, out) = (client.queue(0), client.buffer(Memory::Fine, 0));
        for memory in [Memory::Coarse, Memory::Vram(0)] {
            let ring = client.allocate(memory, 4 * 512);
            client.allow(&[client.cpu, client.gpus[0]], ring);
            for value in 0..12 {
                let (slot, packet) = (u64::from(value % 4), queue.dispatch("fill", out, 0, value));
                let packet = queue.with_kernargs_at(ring + 512 * slot, packet);
                queue.run(fenced(packet, if slot == 0 { SYSTEM } else { AGENT }, SYSTEM));
                assert_eq!(read(out, 1), [value]);
            }
        }
    });
}

#[test]
fn a_waiting_upload_holds_up_no_download() {
    everywhere(GPU, |client| {
        let [first, second] = [(); 2].map(|()| client.allocate(Memory::Vram(0), BYTES));
        let (gate, host) = (client.signal(1), client.buffer(Memory::Coarse, 0));
        let upload = client.copy(first, client.buffer(Memory::Coarse, 1), BYTES, &[gate]);
        client.wait(client.copy_between((client.cpu, host), (client.gpus[0], second), BYTES, &[]));
        assert_eq!(client.load(upload), 1);
        client.store(gate, 0);
        client.wait(upload);
    });
}

#[test]
fn dma_copies_straight_to_a_peer_between_two_kernels() {
    everywhere("gfx1030:large-bar,gfx1030:large-bar", |client| {
        let queues = [0, 1].map(|gpu| client.queue(gpu));
        let [from, to] =
            [0, 1].map(|gpu| (client.gpus[gpu], client.allocate(Memory::Vram(gpu), BYTES)));
        for (_, address) in [from, to] {
            client.allow(&client.gpus, address);
        }
        let out = client.buffer(Memory::Coarse, 0);
        let producer = queues[0].dispatch("fill", from.1, 0, 40);
        queues[0].submit(producer);
        let copied = client.copy_between(to, from, BYTES, &[producer.completion_signal]);
        queues[1].submit(barrier(HSA_PACKET_TYPE_BARRIER_AND, &[copied], NO_SIGNAL));
        queues[1].run(queues[1].dispatch("add", out, to.1, 2));
        assert_eq!(read(out, WORDS), [42; WORDS]);
    });
}

#[test]
fn an_apu_and_the_host_take_turns_in_memory_that_stays_locked() {
    everywhere("gfx1030:apu", |client| {
        let (queue, host) = (client.queue(0), vec![0u32; WORDS].leak().as_mut_ptr() as u64);
        let locked = client.lock(host, BYTES);
        for value in [10, 20, 30] {
            write(host, &[value; WORDS]);
            queue.run(queue.dispatch("add", locked, locked, 1));
            assert_eq!(read(host, WORDS), [value + 1; WORDS]);
        }
    });
}

#[test]
fn parts_of_one_allocation_are_independent() {
    everywhere(GPU, |client| {
        let (queue, host) = (client.queue(0), client.buffer(Memory::Fine, 7));
        let (vram, half) = (client.allocate(Memory::Vram(0), 2 * BYTES), BYTES as u64);
        queue.run(fenced(queue.dispatch("fill", vram, 0, 1), AGENT, AGENT));
        client.wait(client.copy(vram + half, host, BYTES, &[]));
        queue.run(fenced(queue.dispatch("add", vram, vram, 1), AGENT, AGENT));
        client.wait(client.copy(host, vram + half, BYTES, &[]));
        assert_eq!(read(host, WORDS), [7; WORDS]);
    });
}

#[test]
fn the_ring_wraps_around() {
    everywhere(GPU, |client| {
        let (queue, data) = (client.queue(0), client.buffer(Memory::Fine, 0));
        let packet = queue.dispatch("add", data, data, 1);
        for _ in 0..299 {
            queue.submit(Dispatch { completion_signal: NO_SIGNAL, ..packet });
        }
        queue.run(packet);
        assert_eq!(read(data, WORDS), [300; WORDS]);
        eventually(|| (queue.read_index() == 300).then_some(()));
    });
}

#[test]
fn barriers_wait_for_all_or_for_any() {
    everywhere(GPU, |client| {
        let queue = client.queue(0);
        let [first, second, any, all] = [1; 4].map(|value| client.signal(value));
        queue.submit(barrier(HSA_PACKET_TYPE_BARRIER_OR, &[first, second], any));
        queue.submit(barrier(HSA_PACKET_TYPE_BARRIER_AND, &[first, NO_SIGNAL, second], all));
        pause();
        assert_eq!(client.load(any), 1);
        client.store(second, 0);
        client.wait(any);
        pause();
        assert_eq!(client.load(all), 1);
        hsa!(client, hsa_signal_silent_store_screlease(first, 0));
        client.wait(all);
    });
}

#[test]
fn a_spinning_kernel_holds_up_neither_its_doorbell_nor_other_queues() {
    everywhere(GPU, |client| {
        let queues = [(); 4].map(|()| client.queue(0));
        let spinners =
            queues[1..].iter().map(|queue| queue.start_spinning(client.buffer(Memory::Fine, 0)));
        for (packet, stop) in spinners.collect::<Vec<_>>() {
            assert_eq!(client.wait_once(packet.completion_signal, 1_000_000), 1);
            queues[0].run(queues[0].dispatch("fill", stop, 0, 1));
            client.wait(packet.completion_signal);
        }
    });
}

#[test]
fn destroying_a_queue_ends_its_kernel() {
    everywhere(GPU, |client| {
        let (queue, out) = (client.queue(0), client.buffer(Memory::Fine, 0));
        let (packet, stop) = queue.start_spinning(out);
        ok!(client, hsa_queue_destroy(queue.raw));
        write(stop, &[1]);
        pause();
        assert_eq!(client.load(packet.completion_signal), 1);
        ok!(client, hsa_signal_destroy(packet.completion_signal));
    });
}

#[test]
fn kernels_have_scratch_and_relocated_variables() {
    everywhere(GPU, |client| {
        let (queue, out) = (client.queue(0), client.buffer(Memory::Fine, 0));
        queue.run(queue.dispatch("use_scratch", out, 0, 5));
        assert!(read(out, WORDS).into_iter().eq((5..5 + WORDS as u32).map(|root| root * root)));
        queue.run(queue.dispatch("follow_relocation", out, 0, 0));
        assert_eq!(read(out, WORDS), [22; WORDS]);
    });
}

#[test]
fn scratch_grows_and_is_lent_again_when_it_is_large() {
    everywhere(GPU, |client| {
        let (queue, out) = (client.queue(0), client.buffer(Memory::Fine, 0));
        for (root, private_segment_size) in (0..).zip([2_000, 100_000, 100_000, 2_000, 200_000]) {
            queue.run(Dispatch {
                private_segment_size,
                ..queue.dispatch("use_scratch", out, 0, root)
            });
            assert_eq!(read(out, 1), [root * root]);
            pause();
        }
    });
}

#[test]
fn a_packet_waits_for_a_slower_producers_earlier_one() {
    everywhere(GPU, |client| {
        let (queue, list) = (client.queue(0), client.buffer(Memory::Fine, 0));
        let [first, second] = [1, 2].map(|value| queue.dispatch("append", list, 0, value));
        let reserved = hsa!(client, hsa_queue_add_write_index_relaxed(queue.raw, 1));
        queue.submit(second);
        pause();
        assert_eq!(read(list, 1), [0]);
        queue.write_at(reserved, first);
        client.store(queue.doorbell, reserved as i64);
        client.wait(second.completion_signal);
        assert_eq!(read(list, 3), [2, 1, 2]);
    });
}

#[test]
fn locked_memory_has_another_address() {
    everywhere(GPU, |client| {
        let (queue, host) = (client.queue(0), vec![3u32; WORDS + 1].leak().as_mut_ptr() as u64 + 4);
        let locked = client.lock(host, BYTES);
        assert_ne!(locked, host);
        queue.run(queue.dispatch("add", locked, locked, 4));
        ok!(client, hsa_amd_memory_unlock(host as _));
        assert_eq!(read(host, WORDS), [7; WORDS]);
    });
}

#[test]
fn pointers_are_told_apart() {
    everywhere(GPU, |client| {
        let describe = |address: u64| {
            let mut info = hsa_amd_pointer_info_t {
                size: size_of::<hsa_amd_pointer_info_t>() as u32,
                ..Default::default()
            };
            ok!(
                client,
                hsa_amd_pointer_info(
                    address as _,
                    &mut info,
                    None,
                    ptr::null_mut(),
                    ptr::null_mut()
                )
            );
            info
        };
        let plain = vec![0u8; BYTES].leak().as_mut_ptr() as u64;
        let pooled = client.buffer(Memory::Fine, 0);
        assert_eq!(describe(plain).r#type, HSA_EXT_POINTER_TYPE_UNKNOWN);
        let (locked, info) = (client.lock(plain, BYTES), describe(plain + 8));
        assert_eq!(
            (info.r#type, info.hostBaseAddress, info.agentBaseAddress),
            (HSA_EXT_POINTER_TYPE_LOCKED, plain, locked)
        );
        let info = describe(pooled + 8);
        assert_eq!(
            (info.r#type, info.hostBaseAddress, info.agentOwner),
            (HSA_EXT_POINTER_TYPE_HSA, pooled, client.cpu)
        );
    });
}

#[test]
fn two_gpus_share_vram() {
    everywhere("gfx1030:large-bar,gfx1030:large-bar", |client| {
        let vram = client.allocate(Memory::Vram(0), BYTES);
        let out = client.buffer(Memory::Coarse, 0);
        client.allow(&client.gpus, vram);
        let queues = [0, 1].map(|gpu| client.queue(gpu));
        let producer = queues[0].dispatch("fill", vram, 0, 40);
        queues[1].submit(barrier(
            HSA_PACKET_TYPE_BARRIER_AND,
            &[producer.completion_signal],
            NO_SIGNAL,
        ));
        queues[0].submit(producer);
        queues[1].run(queues[1].dispatch("add", out, vram, 2));
        assert_eq!(read(out, WORDS), [42; WORDS]);
    });
}

#[test]
fn fills_and_rectangular_and_synchronous_copies_move_the_right_bytes() {
    everywhere("gfx1030:small-bar", |client| {
        let vram = client.allocate(Memory::Vram(0), BYTES);
        let host = client.buffer(Memory::Fine, 0);
        write(host, &Vec::from_iter(0..WORDS as u32));
        ok!(client, hsa_amd_memory_fill(vram as _, 999, WORDS));
        let cube = |address| hsa_pitched_ptr_t { base: address as _, pitch: 16, slice: 64 };
        let [to, from, range] =
            [[0, 0, 0], [4, 2, 1], [8, 2, 2]].map(|[x, y, z]| hsa_dim3_t { x, y, z });
        let (gpu, done) = (client.gpus[0], client.signal(1));
        let copy = |destination: hsa_pitched_ptr_t| {
            let (source, way) = (cube(host), hsaHostToDevice);
            hsa!(
                client,
                hsa_amd_memory_async_copy_rect(
                    &destination,
                    &to,
                    &source,
                    &from,
                    &range,
                    gpu,
                    way,
                    0,
                    ptr::null(),
                    done
                )
            )
        };
        assert_eq!(copy(cube(vram + 2)), HSA_STATUS_ERROR_INVALID_ARGUMENT);
        assert_eq!(copy(cube(vram)), HSA_STATUS_SUCCESS);
        client.wait(done);

        let (mut found, mut expected) = ([0u32; WORDS], [999; WORDS]);
        ok!(client, hsa_memory_copy(found.as_mut_ptr().cast(), vram as _, BYTES));
        for index in [0, 1, 4, 5, 16, 17, 20, 21] {
            expected[index] = index as u32 + 25;
        }
        assert_eq!(found, expected);
    });
}

#[test]
fn copies_have_rocrs_sharp_edges() {
    everywhere(GPU, |client| {
        let vram = client.allocate(Memory::Vram(0), BYTES);
        let host = client.buffer(Memory::Fine, 0);
        let (empty, gpu, cpu) = (client.copy(vram, host, 0, &[]), client.gpus[0], client.cpu);
        let status = hsa!(
            client,
            hsa_amd_memory_async_copy(vram as _, gpu, host as _, cpu, 4, 0, &empty, empty)
        );
        assert_eq!(status, HSA_STATUS_ERROR_INVALID_ARGUMENT);

        let gate = client.signal(1);
        let _ = client.copy(vram, host, 4, &[gate]);
        let behind = client.copy(vram + 4, host, 4, &[]);
        pause();
        assert_eq!(client.load(behind), 1);
        client.store(gate, 0);
        client.wait(behind);
        assert_eq!(client.load(empty), 1);
    });
}

#[test]
fn profiled_work_has_ordered_timestamps() {
    everywhere(GPU, |client| {
        let now = || {
            let mut ticks = 0u64;
            ok!(client, hsa_system_get_info(HSA_SYSTEM_INFO_TIMESTAMP, (&raw mut ticks).cast()));
            ticks
        };
        let (queue, vram) = (client.queue(0), client.allocate(Memory::Vram(0), BYTES));
        let (packet, host) = (queue.dispatch("fill", vram, 0, 1), client.buffer(Memory::Fine, 0));
        ok!(client, hsa_amd_profiling_set_profiler_enabled(queue.raw, 1));
        ok!(client, hsa_amd_profiling_async_copy_enable(true));
        let before = now();
        pause();
        queue.run(packet);
        pause();
        let copied = client.copy(host, vram, BYTES, &[]);
        client.wait(copied);
        pause();

        let mut times = [hsa_amd_profiling_dispatch_time_t::default(); 2];
        let [kernel, copy] = times.each_mut().map(ptr::from_mut);
        ok!(
            client,
            hsa_amd_profiling_get_dispatch_time(client.gpus[0], packet.completion_signal, kernel)
        );
        ok!(client, hsa_amd_profiling_get_async_copy_time(copied, copy));
        let times = [before, times[0].start, times[0].end, times[1].start, times[1].end, now()];
        assert!(times.is_sorted(), "{times:?}");
    });
}

#[test]
fn handlers_and_waits_for_any_see_a_change() {
    static SEEN: AtomicI64 = AtomicI64::new(0);
    extern "C" fn handler(value: i64, _: *mut c_void) -> bool {
        SEEN.store(value, Ordering::SeqCst);
        false
    }
    everywhere(GPU, |client| {
        let mut signals = [10, 10].map(|value| client.signal(value));
        let (changed, less) = (signals[1], HSA_SIGNAL_CONDITION_LT);
        ok!(
            client,
            hsa_amd_signal_async_handler(changed, less, 10, Some(handler), ptr::null_mut())
        );
        std::thread::spawn(move || {
            pause();
            hsa!(client, hsa_signal_subtract_screlease(changed, 3));
        });
        let (mut conditions, mut limits, mut value) = ([less; 2], [10; 2], 0);
        let signals = signals.as_mut_ptr();
        let conditions = conditions.as_mut_ptr();
        let limits = limits.as_mut_ptr();
        let (state, place) = (HSA_WAIT_STATE_BLOCKED, &raw mut value);
        let wait = || {
            hsa!(
                client,
                hsa_amd_signal_wait_any(2, signals, conditions, limits, u64::MAX, state, place)
            )
        };
        assert_eq!(eventually(|| Some(wait()).filter(|&index| index != u32::MAX)), 1);
        assert_eq!(value, 7);
        eventually(|| (SEEN.load(Ordering::SeqCst) == 7).then_some(()));
    });
}

#[test]
fn memory_runs_out_and_comes_back() {
    everywhere(GPU, |client| {
        for memory in [Memory::Vram(0), Memory::Coarse] {
            let (pool, mut size, mut second) = (client.pool(memory), 0usize, ptr::null_mut());
            ok!(
                client,
                hsa_amd_memory_pool_get_info(
                    pool,
                    HSA_AMD_MEMORY_POOL_INFO_SIZE,
                    (&raw mut size).cast()
                )
            );
            let most = size / 5 * 3;
            let first = client.allocate_private(memory, most);
            let refusal = hsa!(client, hsa_amd_memory_pool_allocate(pool, most, 0, &mut second));
            assert_eq!(refusal, HSA_STATUS_ERROR_OUT_OF_RESOURCES);
            ok!(client, hsa_amd_memory_pool_free(first as _));
            ok!(client, hsa_amd_memory_pool_allocate(pool, most, 0, &mut second));
        }
    });
}

#[test]
fn each_waves_instructions_are_counted_on_request() {
    in_child(|| {
        let queue = Client::start().queue(0);
        for turns in [0, 1_000_000] {
            queue.run(queue.dispatch("count_down", 0, 0, turns));
        }
    });
    let stderr = child_on(Front::Plain, GPU).env("OCHRE_COUNT", "1").run().stderr;
    let count = |line: &str| {
        line.strip_suffix(" wave instructions, in count_down")?.rsplit(' ').next()?.parse().ok()
    };
    let counts: Vec<u64> = stderr.lines().filter_map(count).collect();
    // A work-group is two waves.
    assert_eq!(counts[1] - counts[0], 2 * 2 * 1_000_000, "{stderr}");
}

#[test]
fn the_loader_refuses_other_processors_and_survives_damage() {
    run_on(&[Front::Plain], GPU, |client| {
        let refusal = |bytes| client.load_code(&[(0, bytes)]).err();
        assert_eq!(refusal(code_object("gfx1031")), Some(HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS));
        assert_eq!(refusal(b"no code object".into()), Some(HSA_STATUS_ERROR_INVALID_CODE_OBJECT));
        let good = code_object(GPU);
        for offset in (0..good.len()).filter(|offset| *offset < 600 || good.len() - offset < 1600) {
            let mut damaged = good.clone();
            damaged[offset] ^= 1 << (offset % 8);
            match client.load_code(&[(0, damaged)]) {
                Ok(executable) => ok!(client, hsa_executable_destroy(executable)),
                Err(status) => assert_ne!(status, HSA_STATUS_ERROR, "a panic, for byte {offset}"),
            }
        }
    });
}

#[test]
fn a_kernel_can_wake_a_thread_that_sleeps_on_a_signal() {
    everywhere("gfx1030", |client| {
        let (queue, signal) = (client.queue(0), client.signal(1));
        let flags = client.buffer(Memory::Fine, 0);
        let packet = queue.dispatch("raise_signal", signal.handle, flags, 0);
        queue.submit(packet);
        let waiter = std::thread::spawn(move || while client.wait_once(signal, u64::MAX) != 0 {});
        // This gives the waiter time to fall asleep.
        std::thread::sleep(Duration::from_millis(30));
        write(flags, &[1]);
        eventually(|| waiter.is_finished().then_some(()));
        write(flags, &[1, 1]);
        client.wait(packet.completion_signal);
    });
}
