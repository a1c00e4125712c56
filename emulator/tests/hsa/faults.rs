//! How a GPU fails, on every front.

use ochre_hsa_abi::*;

use crate::client::*;
use crate::{EVERY_FRONT, Front, run_on};

#[track_caller]
fn queue_error(expected: hsa_status_t, spoil: impl FnOnce(&Queue, Dispatch) -> Dispatch) {
    run_on(EVERY_FRONT, "gfx1030", |client| {
        let queue = client.queue(0);
        let other = client.queue(0);
        let out = client.buffer(Memory::Fine, 0);
        let packet = spoil(&queue, queue.dispatch("fill", out, 0, 1));
        queue.submit(packet);
        assert_eq!(client.failure(), Failure::Queue(expected));
        assert_eq!(client.load(packet.completion_signal), 1);

        other.submit(other.dispatch("fill", out, 0, 2));
        eventually(|| (read(out, WORDS) == [2; WORDS]).then_some(()));
    });
}

#[test]
fn a_trap_stops_only_its_queue() {
    queue_error(HSA_STATUS_ERROR_EXCEPTION, |queue, _| queue.dispatch("trap", 0, 0, 0));
}

#[test]
fn an_unknown_packet_is_refused() {
    queue_error(HSA_STATUS_ERROR_INVALID_PACKET_FORMAT, |_, packet| Dispatch {
        header: 77,
        ..packet
    });
}

#[test]
fn too_much_local_memory_is_refused() {
    queue_error(HSA_STATUS_ERROR_INVALID_ALLOCATION, |_, packet| Dispatch {
        group_segment_size: 1 << 20,
        ..packet
    });
}

#[test]
fn too_large_a_work_group_is_refused() {
    queue_error(HSA_STATUS_ERROR_INVALID_ARGUMENT, |_, packet| Dispatch {
        workgroup_size_x: 2048,
        grid_size_x: 2048,
        ..packet
    });
}

#[test]
fn too_much_scratch_is_refused() {
    queue_error(HSA_STATUS_ERROR_OUT_OF_RESOURCES, |queue, _| Dispatch {
        private_segment_size: 1 << 28,
        ..queue.dispatch("use_scratch", 0, 0, 0)
    });
}

#[test]
fn a_memory_fault_halts_the_gpu_and_the_process_goes_on() {
    let reports = run_on(EVERY_FRONT, "gfx1030", |client| {
        let queue = client.queue(0);
        let other = client.queue(0);
        let out = client.buffer(Memory::Fine, 0);
        let bad = queue.dispatch("fill", 0x1234, 0, 1);
        let later = other.dispatch("fill", out, 0, 1);
        queue.submit(bad);
        assert_eq!(
            client.failure(),
            Failure::Memory { address: 0x1000, reason: HSA_AMD_MEMORY_FAULT_PAGE_NOT_PRESENT }
        );
        other.submit(later);
        assert_eq!(client.wait_once(later.completion_signal, 20_000_000), 1);
        assert_eq!(client.load(bad.completion_signal), 1);
        assert_eq!(read(out, 1), [0]);
    });
    assert!(
        reports.iter().all(|report| report.contains("write to unmapped address 0x1234")),
        "{reports:?}"
    );
}

#[test]
fn an_overrun_names_the_kernel_the_line_the_work_item_and_the_buffer() {
    let reports = run_on(&[Front::Plain], "gfx1030", |client| {
        let (queue, out) = (client.queue(0), client.allocate(Memory::Vram(0), 4096));
        queue.submit(queue.dispatch("fill", out + 4096 - 40, 0, 1));
        client.failure();
    });
    for part in [
        "in fill+",
        "kernels.cl:9",
        "work-item [10, 0, 0]",
        "0 bytes past the end of the 4096-byte allocation",
    ] {
        assert!(reports[0].contains(part), "{reports:?}");
    }
}
