//! What a client sees when its GPU is reset.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::{io, ptr};

use ochre_conformance::child::{in_child, under_rocr};
use ochre_hsa_abi::*;

use crate::client::*;
use crate::{EVERY_FRONT, Front, child_on, run_on};

const TWO_GPUS: &str = "gfx1030,gfx1030";

fn reset(index: u32) {
    // SAFETY: this is the function's type.
    let reset: extern "C" fn(u32) = unsafe { emulator_function("ochre_emulator_reset_gpu") };
    reset(index);
}

/// ROCr 5 does not listen for resets. It also lacks this attribute, which came soon after.
fn hears_of_resets(client: &Client) -> bool {
    let (mut properties, attribute) = (0u64, HSA_AMD_AGENT_INFO_MEMORY_PROPERTIES);
    let place = (&raw mut properties).cast();
    hsa!(client, hsa_agent_get_info(client.gpus[0], attribute, place)) == HSA_STATUS_SUCCESS
}

#[test]
fn a_reset_stops_one_gpu_for_good() {
    run_on(EVERY_FRONT, TWO_GPUS, |client| {
        let queues = [0, 1].map(|gpu| client.queue(gpu));
        let [(healthy, go), (lost, stop)] =
            queues.each_ref().map(|queue| queue.start_spinning(client.buffer(Memory::Fine, 0)));
        let (gate, vram) = (client.signal(1), client.allocate(Memory::Vram(1), BYTES));
        let copied = client.copy_between((client.gpus[1], vram), (client.cpu, stop), 4, &[gate]);
        reset(1);
        if hears_of_resets(client) {
            assert_eq!(client.failure(), Failure::Reset(client.gpus[1]));
        }
        write(stop, &[1]);
        write(go, &[1]);
        client.store(gate, 0);
        eventually(|| (client.load(healthy.completion_signal) == 0).then_some(()));
        assert_eq!(client.wait_once(lost.completion_signal, 20_000_000), 1);
        assert_eq!(client.load(copied), 1);
    });
}

#[test]
fn a_gpu_that_was_reset_gives_no_queue() {
    run_on(&[Front::Plain, Front::Rocr], TWO_GPUS, |client| {
        let old = client.queue(0);
        reset(0);
        let priority = HSA_AMD_QUEUE_PRIORITY_HIGH;
        let status = hsa!(client, hsa_amd_queue_set_priority(old.raw, priority));
        assert_eq!(status, HSA_STATUS_ERROR_OUT_OF_RESOURCES);
        client.queue(1);
        // ROCr 7 fails an assertion while it cleans up after the refusal.
        if under_rocr() {
            return;
        }
        let (gpu, kind, mut new) = (client.gpus[0], HSA_QUEUE_TYPE_MULTI, ptr::null_mut());
        let status =
            hsa!(client, hsa_queue_create(gpu, 64, kind, None, ptr::null_mut(), 0, 0, &mut new));
        assert_eq!(status, HSA_STATUS_ERROR_OUT_OF_RESOURCES);
    });
}

#[test]
fn stopping_a_queue_after_a_reset_is_reported() {
    let stderr = run_on(&[Front::Plain], "gfx1030", |client| {
        let queue = client.queue(0);
        reset(0);
        ok!(client, hsa_queue_inactivate(queue.raw));
    });
    assert!(stderr[0].contains("ROCr would have aborted"), "{stderr:?}");
}

/// Makes a request of the kernel driver, with an argument that it may read and write.
fn request<const N: usize>(file: &File, number: u64, words: &mut [u32; N]) -> io::Result<()> {
    let code = 0xc000_4b00 | (size_of_val(words) as u64) << 16 | number;
    // SAFETY: the code holds the argument's size, and any pointers in it are the test's own.
    let result = unsafe { libc::ioctl(file.as_raw_fd(), code, words.as_mut_ptr()) };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

#[test]
fn the_kernel_driver_raises_its_event_and_refuses_requests_for_queues() {
    const CREATE_QUEUE: u64 = 2;
    const DESTROY_QUEUE: u64 = 3;
    const CREATE_EVENT: u64 = 8;
    const WAIT_EVENTS: u64 = 12;
    const HARDWARE_EXCEPTION: u32 = 3;
    in_child(|| {
        assert!(under_rocr());
        Client::start().queue(0);
        let kfd = File::open("/dev/kfd").unwrap();
        let mut created = [0, 0, 0, HARDWARE_EXCEPTION, 0, 0, 0, 0];
        request(&kfd, CREATE_EVENT, &mut created).unwrap();
        reset(0);

        let mut event = [0u64, 0, 0, 0, 0, created[6].into()];
        let address = event.as_mut_ptr() as u64;
        let mut wait = [address as u32, (address >> 32) as u32, 1, 0, 10_000, u32::MAX];
        request(&kfd, WAIT_EVENTS, &mut wait).unwrap();
        let (result, memory_lost, gpu_id) = (wait[5], event[1] as u32, event[1] >> 32);
        assert_eq!((result, memory_lost, gpu_id), (0, 1, 0xa001));
        let error = request(&kfd, DESTROY_QUEUE, &mut [0, 0]).unwrap_err();
        assert_eq!(error.raw_os_error(), Some(libc::EIO));
        let mut queue = [0; 14];
        queue[9] = gpu_id as u32;
        let error = request(&kfd, CREATE_QUEUE, &mut queue).unwrap_err();
        assert_eq!(error.raw_os_error(), Some(libc::EIO));
    });
    child_on(Front::Rocr, "gfx1030").run();
}
