//! Host memory that the kernel driver shares with a GPU by mirroring the host's page table.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;

use crate::client::*;
use crate::{Front, run_on};

const PAGE: usize = 4096;

#[track_caller]
fn with_hmm(body: impl FnOnce(&'static Client)) {
    run_on(&[Front::Rocr, Front::StrictRocr], "gfx1030:hmm", body);
}

/// Fresh pages that hold `value` in every word.
fn pages(bytes: usize, value: u32) -> u64 {
    let (protection, flags) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: a new mapping at an address of the system's choice disturbs no other.
    let address =
        unsafe { libc::mmap(std::ptr::null_mut(), bytes, protection, flags, -1, 0) } as u64;
    write(address, &vec![value; bytes / 4]);
    address
}

/// Makes the request with which ROCr 6 and later lock memory. ROCr 5.2 pins the pages instead.
fn share(address: u64, size: usize) -> Result<(), i32> {
    const AMDKFD_IOC_SVM_WITH_ONE_ATTRIBUTE: u64 = 0xc020_4b20;
    const ACCESS_IN_PLACE: u64 = 3;
    let gpu_id = fs::read_to_string("/sys/class/kfd/kfd/topology/nodes/1/gpu_id").unwrap();
    let attribute = ACCESS_IN_PLACE | gpu_id.trim().parse::<u64>().unwrap() << 32;
    let (driver, mut request) =
        (File::open("/dev/kfd").unwrap(), [address, size as u64, 1 << 32, attribute]);
    // SAFETY: the request has the size that its code gives.
    match unsafe {
        libc::ioctl(driver.as_raw_fd(), AMDKFD_IOC_SVM_WITH_ONE_ATTRIBUTE, &mut request)
    } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error().raw_os_error().unwrap()),
    }
}

#[test]
fn only_the_hosts_own_whole_pages_are_shared() {
    with_hmm(|client| {
        assert_eq!(share(pages(PAGE, 0) + 4, PAGE), Err(libc::EINVAL));
        assert_eq!(share(PAGE as u64, PAGE), Err(libc::EFAULT));
        assert_eq!(share(client.allocate(Memory::Vram(0), PAGE), PAGE), Err(libc::EADDRINUSE));
    });
}

#[test]
fn nothing_is_shared_without_hmm() {
    run_on(&[Front::Rocr], "gfx1030", |_| {
        assert_eq!(share(pages(PAGE, 0), PAGE), Err(libc::EPERM))
    });
}

#[test]
fn one_address_can_be_shared_with_two_sizes() {
    with_hmm(|client| {
        let (queue, host) = (client.queue(0), pages(3 * PAGE, 3));
        share(host, 3 * PAGE).unwrap();
        share(host, PAGE).unwrap();
        // This crosses the end of the smaller range.
        let words = host + PAGE as u64 - 8;
        queue.run(queue.dispatch("add", words, words, 4));
        assert_eq!(read(words, WORDS), [7; WORDS]);
    });
}

#[test]
fn read_only_pages_can_be_shared_and_read_but_not_written() {
    with_hmm(|client| {
        let (queue, host, out) = (client.queue(0), pages(PAGE, 3), client.buffer(Memory::Fine, 0));
        // SAFETY: the pages are this test's own.
        assert_eq!(unsafe { libc::mprotect(host as _, PAGE, libc::PROT_READ) }, 0);
        share(host, PAGE).unwrap();
        queue.run(queue.dispatch("add", out, host, 4));
        assert_eq!(read(out, WORDS), [7; WORDS]);

        queue.submit(queue.dispatch("fill", host, 0, 1));
        assert!(matches!(client.failure(), Failure::Memory { .. }));
        assert_eq!(read(host, WORDS), [3; WORDS]);
    });
}
